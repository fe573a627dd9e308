"""One row, stored or given, in the form that conditions read."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from rulewood.errors import RulewoodError, listing, suggestion
from rulewood.frames.align import label_meaning
from rulewood.frames.cells import means_missing
from rulewood.rules import Label
from rulewood.rules.one_row import OneRow
from rulewood.rules.series import checked_lists
from rulewood_sql.store.columns import SERIES_SQL_TYPE
from rulewood_sql.store.model import StoredModel

_WHOLE_TYPES = ("BIGINT", "UBIGINT", "BOOLEAN")
_SOME_VALUES = 100


class Row(OneRow):
    """A row beside the stored rows of its model."""

    def __init__(self, cells: Mapping[str, Any], stored: StoredModel) -> None:
        super().__init__(cells)
        self.stored = stored

    def holds_whole_numbers(self, name: str) -> bool:
        return self.stored.record.column_types[self.stored.record.stored_name(name)] in _WHOLE_TYPES

    def some_values(self, column: str) -> list[Label]:
        """Some of the values that the model's rows have in a column."""
        return list(next(self.stored.distinct_values(column)))[:_SOME_VALUES]

    def changed(self, values: Mapping[str, Label | None]) -> "Row":
        return Row({**self.cells, **values}, self.stored)


def given_row(
    model: StoredModel, values: Mapping[str, Any], columns: Collection[str]
) -> tuple[Row, list[str]]:
    """A row of these values, and those of `columns` that it lacks."""
    named, types = {}, model.record.source_columns
    for key, value in values.items():
        name = key if key in types else model.record.source_name(key)
        if name not in types:
            raise RulewoodError(
                f"There is no column {key!r}.{suggestion(str(key), types)} "
                f"The rules read {listing(columns, 30)}."
            )
        named[name] = value
    cells = {name: _typed(model, name, named.get(name)) for name in columns}
    return Row(cells, model), [name for name in columns if name not in named]


def _typed(model: StoredModel, column: str, value: Any) -> Any:
    if model.record.source_columns[column] == SERIES_SQL_TYPE:
        return checked_lists(pd.Series([value], name=column))[0].as_py()
    value = value.item() if isinstance(value, np.generic) else value
    if not pd.api.types.is_scalar(value):
        raise RulewoodError(f"The value of {column!r} is a {type(value).__name__}. Give a single value.")
    if pd.isna(value):
        return None
    cell = value if isinstance(value, Label) else str(value)
    kind = model.record.source_columns[column]
    if kind == "DOUBLE" or kind in _WHOLE_TYPES:
        return _number(column, cell, kind)
    if isinstance(cell, str):
        return cell if cell.strip() or model.has_seen(column, cell) else None
    # JSON gives the code "7" as a number, and "true" as a boolean.
    alike = {
        label for values in model.distinct_values(column) for label in values if label_meaning(label) == cell
    }
    if len(alike) > 1:
        raise RulewoodError(f"{cell!r} could be any of {listing(alike)} in {column!r}. Give it as text.")
    return alike.pop() if alike else str(cell)


def _number(column: str, cell: Label, kind: str) -> Label | None:
    if isinstance(cell, str) and means_missing(cell):
        return None
    number = label_meaning(cell)
    if isinstance(number, str) or (kind == "BOOLEAN" and number not in (0, 1)):
        wanted = "true or false" if kind == "BOOLEAN" else "a number"
        raise RulewoodError(
            f"Column {column!r} takes {wanted}, not {cell!r:.100}. Correct it, or leave it out."
        )
    return None if number != number else bool(number) if kind == "BOOLEAN" else number
