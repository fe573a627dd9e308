"""`score_data` for a folder or glob of Parquet files, which are counted in place and not stored."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from rulewood.errors import RulewoodError, listing
from rulewood.frames.cells import means_missing
from rulewood.frames.targets import MAX_CLASSES
from rulewood.hashing import content_hash
from rulewood.rules import RuleSet
from rulewood_sql.sources.batch_reading import read_batch, target_mask
from rulewood_sql.sources.files.reading import Source
from rulewood_sql.sources.parquet.counting import AllRows
from rulewood_sql.sources.parquet.listing import check_unchanged
from rulewood_sql.sources.parquet.scanning import (
    Connection,
    check_read_as_stored,
    column_types,
    connected,
    fetch,
    known_sql,
    lookup_sql,
    mask_sql,
    scan_sql,
)
from rulewood_sql.sources.records import SourcePart
from rulewood_sql.sqltext.predicates import text_literal
from rulewood_sql.store.catalog import Entry
from rulewood_sql.store.columns import to_frame
from rulewood_sql.store.model import StoredModel

_CHECKED_ROWS = 20_000


def batch_id(entry: Entry, part: SourcePart, name: str) -> str:
    return content_hash(entry.fired_id, name, [file.digest for file in part.files])


def open_batch(
    model: StoredModel, part: SourcePart, name: str, rulesets: Sequence[RuleSet]
) -> tuple[AllRows, list[str]]:
    """The batch's rows, checked against the model's on a sample, and the notes on them."""
    record, renamed = model.record, model.record.renamed_columns
    known = model.source_types()
    read = {column for ruleset in rulesets for rule in ruleset for column in rule.columns}
    if absent := sorted(read - set(part.columns)):
        raise RulewoodError(
            f"The files lack {listing(absent)}, which rules read. They have {listing(part.columns)}."
        )
    if not part.n_rows:
        raise RulewoodError("The Parquet files have no rows. Give files with rows.")
    part = part.model_copy(update={"columns": tuple(each for each in part.columns if each in known)})
    scan = scan_sql([part], renamed)
    with connected() as connection:
        step = part.n_rows // _CHECKED_ROWS + 1
        some = fetch(connection, f"SELECT * EXCLUDE (row_id) FROM {scan} WHERE hash(row_id) % {step} = 0")
        some = some.set_axis(list(part.columns), axis="columns")
        as_read = read_batch(model, Source(some, False))
        own = to_frame(as_read.rows.select([renamed.get(each, each) for each in sorted(read)]))
        check_read_as_stored(some, own.set_axis(sorted(read), axis="columns"), read)
        code, notes = _code_sql(connection, model, part, scan, some)
    group = record.group_column if record.group_column in part.columns else None
    sampled = [f"In a sample of the batch: {note}" for note in as_read.notes]
    return AllRows(record, scan, code, text_literal(name), group, partial(check_unchanged, [part], name)), [
        *notes,
        *sampled,
    ]


def count_labelled(rows: AllRows) -> int:
    """The rows in one of the model's classes."""
    query = f"SELECT count(*) FROM {rows.scan} WHERE {rows.code_sql} < {len(rows.record.labels)}"
    with connected() as connection:
        return int(connection.execute(query).fetchall()[0][0])


def _code_sql(
    connection: Connection, model: StoredModel, part: SourcePart, scan: str, some: pd.DataFrame
) -> tuple[str, list[str]]:
    record, renamed = model.record, model.record.renamed_columns
    types, mask = column_types(connection, scan), target_mask(model)
    if not set(mask.columns if mask else [record.target]) <= set(part.columns):
        return lookup_sql("NULL", {}), []
    if mask:
        return f"CAST({mask_sql(mask, types, renamed)} AS INTEGER)", []
    target = known_sql(renamed.get(record.target, record.target), types)
    values = fetch(
        connection,
        f"SELECT DISTINCT {target} AS value, CAST({target} AS VARCHAR) AS text FROM {scan} "
        f"WHERE {target} IS NOT NULL ORDER BY text LIMIT {2 * MAX_CLASSES + 1}",
    )
    if len(values) > 2 * MAX_CLASSES:
        raise RulewoodError(
            f"The batch's {record.target!r} has too many values to be labels. Check that column."
        )
    if values.empty:
        return lookup_sql("NULL", {}), []
    # Each value is read as a stored batch would read it, in an otherwise ordinary row.
    rows = some.take(np.zeros(len(values), dtype=np.intp)).reset_index(drop=True)
    rows[record.target] = values["value"]
    labels = read_batch(model, Source(rows, False)).rows.column("_label").to_pylist()
    pairs = list(zip(values["text"], labels, strict=True))
    codes = {text: record.labels.index(label) for text, label in pairs if label is not None}
    unseen = [text for text, label in pairs if label is None and not means_missing(text)]
    if not unseen:
        return lookup_sql(target, codes), []
    # As in a stored batch, a new class is a miss, unless no row has a known one.
    misses = dict.fromkeys(unseen if codes else (), len(record.labels))
    note = (
        f"Rows with the target {listing((text[:40] for text in unseen), 5)} are in none of the model's classes, "
        f"and count as {'misses' if misses else 'unlabelled'}. If they mean no label yet, empty those cells."
    )
    return lookup_sql(target, codes | misses), [note]
