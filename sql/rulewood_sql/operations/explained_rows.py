"""One row, stored or given, in the form that conditions read."""

from collections.abc import Collection, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from rulewood.errors import RulewoodError, listing, suggestion
from rulewood.frames.schema import TableSchema
from rulewood.frames.targets import find_class
from rulewood.frames.times import read_times
from rulewood.rules import Label
from rulewood.rules.columns import as_numbers
from rulewood.rules.one_row import OneRow
from rulewood_sql.computed.definitions import Computed
from rulewood_sql.sources.columns import to_arrow
from rulewood_sql.store.model import StoredModel

_WHOLE_TYPES = ("BIGINT", "UBIGINT", "BOOLEAN")
_SOME_VALUES = 100
_MOST_DECIMALS = 6
_MOST_SCHEMAS = 8
# Loading a schema takes longer than explaining a row, and a model's folder never changes.
_schemas: dict[Path, TableSchema] = {}


class Row(OneRow):
    """A row beside the stored rows of its model."""

    def __init__(self, cells: Mapping[str, Any], stored: StoredModel) -> None:
        super().__init__(cells)
        self.stored = stored

    def decimals(self, name: str) -> int:
        stored_type = self.stored.record.column_types.get(self.stored.record.stored_name(name))
        if stored_type != "DOUBLE":
            return 0 if stored_type in _WHOLE_TYPES else _MOST_DECIMALS
        # pandas holds a count as floats once it has a gap.
        numbers = np.array(self.some_values(name), dtype=np.float64)
        numbers = numbers[np.abs(numbers) < 1e15]
        exact = (n for n in range(_MOST_DECIMALS) if np.array_equal(numbers.round(n), numbers))
        return next(exact, _MOST_DECIMALS)

    def some_values(self, column: str) -> list[Label]:
        """Some of the values that the model's rows have in a column."""
        return list(islice(next(self.stored.distinct_values(column)), _SOME_VALUES))


def given_row(
    model: StoredModel, values: Mapping[str, Any], columns: Collection[str]
) -> tuple[Row, list[str]]:
    """Read values as a batch's cells are read. Also returns those of `columns` that were not given."""
    named, types = {}, model.record.source_columns
    for key, value in values.items():
        name = key if key in types else model.record.source_name(key)
        if name not in types and not model.record.outputs_among([name]):
            raise RulewoodError(
                f"There is no column {key!r}.{suggestion(str(key), types)} "
                f"The rules read {listing(columns, 30)}."
            )
        named[name] = value
    schema, outputs = _schema_of(model), model.record.outputs_among(columns)
    given = {name: _given_output(model, name, named[name]) for name in outputs if name in named}
    if unknown := [name for name in outputs if name not in given and name not in model.new_outputs.names]:
        raise RulewoodError(f"The rules read {unknown[0]}, which cannot be computed here. Give its value.")
    scored = model.new_outputs.reads if len(given) < len(outputs) else ()
    columns = [name for name in dict.fromkeys([*columns, *scored]) if name not in outputs]
    missing = _to_compute(model.record.computed or Computed(), columns, named)
    inputs = [*(name for name in columns if name not in missing.names), *missing.source_columns]
    cells = {name: schema.read_value(name, named.get(name)) for name in inputs}
    absent = [name for name in cells if name not in named]
    if missing.columns:
        cells |= _computed_cells(model, missing, cells)
    return Row(cells | (model.new_outputs.of_row(cells) if scored else {}) | given, model), absent


def _given_output(model: StoredModel, name: str, value: Any) -> Any:
    if value is None:
        return None
    if name == "_predicted":
        return find_class(value, model.record.labels)
    return float(as_numbers(pd.Series([value], name=name))[0])


def _to_compute(computed: Computed, columns: Collection[str], given: Collection[str]) -> Computed:
    """The computed columns that are needed and not given. Raises if one of them needs earlier rows."""
    rest = tuple(column for column in computed.columns if column.name not in given)
    missing = computed.model_copy(update={"columns": rest}).needed_by(columns)
    # The hour and the weekday need only the row's time.
    past = [each.name for each in missing.history if each.entities or computed.time_column not in given]
    if past:
        raise RulewoodError(
            f"The rules read the history columns {listing(past, 30)}, which one row cannot tell. Give their values, "
            "with null for a missing one. Or give score_data the row, and explain it by its row_id."
        )
    return missing


def _computed_cells(model: StoredModel, computed: Computed, cells: Mapping[str, Any]) -> dict[str, Any]:
    # This brings DuckDB, which other rows are explained without.
    from rulewood_sql.computed.computing import compute

    types = model.source_types()
    table = pa.table({name: _as_stored(name, cells[name], types[name]) for name in computed.source_columns})
    frame = table.to_pandas(types_mapper=pd.ArrowDtype).reindex([0])
    times = None
    if computed.history and computed.time_column:
        times = read_times(
            pd.Series([cells[computed.time_column]], name=computed.time_column), model.date_order
        )
    values = compute(computed, frame, times)
    return {name: to_arrow(values[name])[0].as_py() for name in computed.names}


def _as_stored(name: str, cell: Any, stored: pa.DataType) -> pa.Array:
    """One cell in the type that an expression met in the model's rows, so that it means the same."""
    if pa.types.is_temporal(stored):
        return pa.array(read_times(pd.Series([cell], name=name)), from_pandas=True).cast(stored, safe=False)
    is_fraction = isinstance(cell, float) and not cell.is_integer()
    return pa.array([cell]) if is_fraction else pa.array([cell]).cast(stored, safe=False)


def _schema_of(model: StoredModel) -> TableSchema:
    if (schema := _schemas.get(model.path)) is None:
        if len(_schemas) >= _MOST_SCHEMAS:
            _schemas.clear()
        schema = _schemas[model.path] = model.schema()
    return schema
