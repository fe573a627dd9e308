"""One row, stored or given, in the form that conditions read."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from rulewood.errors import RulewoodError, listing, suggestion
from rulewood.frames.schema import TableSchema
from rulewood.rules import Label
from rulewood.rules.one_row import OneRow
from rulewood_sql.store.model import StoredModel

_WHOLE_TYPES = ("BIGINT", "UBIGINT", "BOOLEAN")
_SOME_VALUES = 100
_MOST_SCHEMAS = 8
# Loading a schema takes longer than explaining a row, and a model's folder never changes.
_schemas: dict[Path, TableSchema] = {}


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
    """Read values as a batch's cells are read. Also returns those of `columns` that were not given."""
    named, types = {}, model.record.source_columns
    for key, value in values.items():
        name = key if key in types else model.record.source_name(key)
        if name not in types:
            raise RulewoodError(
                f"There is no column {key!r}.{suggestion(str(key), types)} "
                f"The rules read {listing(columns, 30)}."
            )
        named[name] = value
    schema = _schema_of(model)
    cells = {name: schema.read_value(name, named.get(name)) for name in columns}
    return Row(cells, model), [name for name in columns if name not in named]


def _schema_of(model: StoredModel) -> TableSchema:
    if (schema := _schemas.get(model.path)) is None:
        if len(_schemas) >= _MOST_SCHEMAS:
            _schemas.clear()
        schema = _schemas[model.path] = model.schema()
    return schema
