"""Opening the source of a stored model's rows."""

from collections.abc import Collection

import pandas as pd

from rulewood.arrays import Bools, Ints
from rulewood_sql.sources.base import RowSource
from rulewood_sql.sources.memory import MemoryRows
from rulewood_sql.sources.opening import reopen_table
from rulewood_sql.sources.sql_rows import SqlRows
from rulewood_sql.store.model import StoredModel
from rulewood_sql.store.rows import ROWS_FILE


def open_source(model: StoredModel) -> RowSource:
    """Open all Train and Test rows of a model, wherever they lie."""
    record = model.record
    if record.large:
        return open_sql_source(model)

    def read(names: Collection[str]) -> tuple[pd.DataFrame, Ints, Bools]:
        return model.frame(names), model.label_codes(), model.is_test

    file = model.path / ROWS_FILE
    return MemoryRows(
        file, record.renamed_columns, record.labels, _features(model), record.group_column, read
    )


def open_sql_source(model: StoredModel) -> SqlRows:
    """Open the table of a model that the workspace holds only a sample of."""
    record, name = model.record, model.entry.name
    assert record.large is not None
    return SqlRows(
        reopen_table(record.large, record.renamed_columns, name),
        name,
        record.labels,
        record.large.label_sql,
        record.large.is_test_sql,
        record.group_column,
        _features(model),
        record.large.has_copies,
    )


def _features(model: StoredModel) -> dict[str, tuple[str, ...]]:
    return {kind: each.features for kind, each in model.record.kinds.items()}
