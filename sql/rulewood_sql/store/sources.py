"""Opening the source of a stored model's rows."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

import pandas as pd

from rulewood.arrays import Bools, Ints
from rulewood.errors import RulewoodError
from rulewood_sql.sources.base import RowSource, SourceRow
from rulewood_sql.sources.memory import MemoryRows, read_row
from rulewood_sql.store.model import StoredModel
from rulewood_sql.store.rows import ROWS_FILE

if TYPE_CHECKING:
    from rulewood_sql.sources.sql_rows import SqlRows


def open_source(model: StoredModel) -> RowSource:
    """Open all Train and Test rows of a model, wherever they lie."""
    record = model.record
    if record.large:
        return open_sql_source(model)

    def read(names: Collection[str]) -> tuple[pd.DataFrame, Ints, Bools, Bools]:
        return model.frame(names), model.label_codes(), model.is_train, model.is_test

    def copy_columns(kind: str) -> Sequence[str]:
        return model.copy_columns(_features(model)[kind])

    file = model.path / ROWS_FILE
    return MemoryRows(file, record.renamed_columns, record.labels, copy_columns, record.group_column, read)


def open_sql_source(model: StoredModel) -> "SqlRows":
    """Open the table of a model that the workspace holds only a sample of."""
    # These bring DuckDB, which explaining a stored row does without.
    from rulewood_sql.sources.opening import reopen_table
    from rulewood_sql.sources.sql_rows import SqlRows

    record, name = model.record, model.entry.name
    assert record.large is not None
    return SqlRows(
        reopen_table(record.large, record.renamed_columns, name, model.store.spark_address, record.computed),
        name,
        record.labels,
        record.large.label_sql,
        record.large.is_test_sql,
        record.group_column,
        _features(model),
        record.large.has_copies,
        is_gap_sql=record.large.is_gap_sql,
    )


def stored_row(model: StoredModel, row_id: int, columns: Collection[str]) -> SourceRow:
    """Read one row of the model or of a batch. A batch's comes without its label."""
    own, batches = range(model.record.n_rows), model.entry.batches
    if row_id in own:
        with model.reading():
            return open_source(model).row(row_id, columns)
    if batch := next((each for each in batches if row_id in each.row_ids), None):
        model.check_batch_holds(batch, columns)
        outputs = model.record.outputs_among(columns)
        read = [*columns, *(model.new_outputs.reads if outputs else ())]
        names = {name: model.record.stored_name(name) for name in read if name not in outputs}
        with model.batch(batch) as folder:
            cells = read_row(folder.path / ROWS_FILE, row_id - batch.first_row_id, names.values())
        cells = {name: cells[stored] for name, stored in names.items()}
        return SourceRow(cells | (model.new_outputs.of_row(cells) if outputs else {}), batch.name, None)
    spans = [own, *(each.row_ids for each in batches)]
    known = ", ".join(f"from {span.start} to {span.stop - 1}" for span in spans[:12])
    raise RulewoodError(f"{model.entry.name!r} has no row {row_id}. Give a row_id {known}.")


def _features(model: StoredModel) -> dict[str, tuple[str, ...]]:
    return {kind: each.features for kind, each in model.record.kinds.items()}
