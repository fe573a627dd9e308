"""Opening a batch of Parquet files or in Spark. It is counted where it lies, unless columns are computed for it."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rulewood.errors import RulewoodError, listing
from rulewood.frames.targets import MAX_CLASSES, NO_LABEL
from rulewood.rules import RuleSet
from rulewood_sql.operations.batch_reading import read_batch, target_condition
from rulewood_sql.sources import limits
from rulewood_sql.sources.columns import to_frame
from rulewood_sql.sources.files.reading import Source
from rulewood_sql.sources.opening import open_table
from rulewood_sql.sources.sampling import check_read_as_stored
from rulewood_sql.sources.sql_rows import SqlRows
from rulewood_sql.sources.sql_table import SqlTable
from rulewood_sql.store.model import StoredModel

_CHECKED_ROWS = 20_000


@dataclass(frozen=True)
class ScannedBatch:
    rows: SqlRows
    n_labelled: int
    new_classes: dict[str, int]
    """The number of rows with each value of the target that is none of the model's classes."""
    notes: list[str]
    sample: pd.DataFrame
    """Some of its rows, read as a stored batch's would be."""


def fetch_batch(data: Any, spark_address: str | None) -> pd.DataFrame:
    """Bring all of a batch's rows into memory, in the order of their ids."""
    with closing(open_table(data, spark_address=spark_address)) as table:
        most = min(limits.EVENT_ROWS, limits.MAX_CELLS // len(table.columns))
        if table.n_rows > most:
            raise RulewoodError(
                f"The batch has {table.n_rows:,} rows. With computed columns it is read whole and stored, so it "
                f"may have at most {most:,}. Give it in several batches, or run the sql export on that table."
            )
        rows = table.fetch(", ".join(map(table.column, table.columns)), "ORDER BY row_id")
        table.check_unchanged("the batch")
    return rows.set_axis(list(table.columns), axis="columns")


def scan_batch(model: StoredModel, table: SqlTable, name: str, rulesets: Sequence[RuleSet]) -> ScannedBatch:
    """Check the batch against the model's rows on a sample, and read its labels on all rows."""
    record = model.record
    read = sorted({column for ruleset in rulesets for rule in ruleset for column in rule.columns})
    if outputs := record.outputs_among(read):
        raise RulewoodError(
            f"A rule reads {outputs[0]}, which is not computed for a batch that is counted in place. Give the "
            "batch as one file, or have the rule read a column of scores."
        )
    if absent := [column for column in read if column not in table.columns]:
        raise RulewoodError(
            f"The batch lacks {listing(absent)}, which rules read. It has {listing(table.columns)}."
        )
    columns = [column for column in table.columns if column in record.source_columns]
    step = table.n_rows // _CHECKED_ROWS + 1
    some = table.fetch(", ".join(map(table.column, columns)), f"WHERE {table.hash('row_id')} % {step} = 0")
    some = some.set_axis(columns, axis="columns")
    as_read = read_batch(model, Source(some, False))
    own = to_frame(as_read.rows.select([record.stored_name(column) for column in read]))
    check_read_as_stored(some, own.set_axis(read, axis="columns"), read)
    label_sql, new_classes = _label_sql(model, table, some)
    ((n_labelled,),) = table.ask("count(*)", f"WHERE {label_sql} < {len(record.labels)}")
    group = record.group_column if record.group_column in columns else None
    return ScannedBatch(
        SqlRows(table, name, record.labels, label_sql, "false", group, batch=name),
        n_labelled,
        new_classes,
        [f"In a sample of the batch: {note}" for note in as_read.notes],
        as_read.frame(record),
    )


def _label_sql(model: StoredModel, table: SqlTable, some: pd.DataFrame) -> tuple[str, dict[str, int]]:
    name, condition = model.record.target, target_condition(model)
    if not set(condition.columns if condition else [name]) <= set(table.columns):
        return table.lookup("NULL", {}), {}
    if condition:
        return f"CAST({table.condition(condition)} AS INTEGER)", {}
    target = table.known(name)
    values = table.fetch(
        f"{target} AS _label, {table.as_text(target)} AS _split, count(*) AS _score",
        f"WHERE {target} IS NOT NULL GROUP BY 1, 2 ORDER BY 2 LIMIT {2 * MAX_CLASSES + 1}",
    ).set_axis(["value", "text", "n"], axis="columns")
    if len(values) > 2 * MAX_CLASSES:
        raise RulewoodError(f"The batch's {name!r} has too many values to be labels. Check that column.")
    if values.empty:
        return table.lookup("NULL", {}), {}
    # Each value is read as a stored batch would read it, in an otherwise ordinary row.
    rows = some.take(np.zeros(len(values), dtype=np.intp)).reset_index(drop=True)
    rows[name] = values["value"]
    read = read_batch(model, Source(rows, False))
    codes = {text: code for text, code in zip(values["text"], read.labels, strict=True) if code != NO_LABEL}
    new = values[[str(value) in read.unseen_target_labels for value in values["value"]]]
    return table.lookup(target, codes), dict(zip(new["text"], new["n"].tolist(), strict=True))
