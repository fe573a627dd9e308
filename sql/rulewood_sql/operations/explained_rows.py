"""One row, stored or given, in the form that conditions read."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from rulewood.arrays import Bools, Floats, Ints
from rulewood.errors import RulewoodError, listing, suggestion
from rulewood.frames.align import label_meaning
from rulewood.frames.cells import means_missing
from rulewood.rules import Columns, Label
from rulewood.rules.columns import as_numbers
from rulewood.rules.series import checked_lists
from rulewood_sql.store.batches import damaged
from rulewood_sql.store.catalog import Entry
from rulewood_sql.store.checksums import is_whole
from rulewood_sql.store.columns import SERIES_SQL_TYPE
from rulewood_sql.store.folder import Store
from rulewood_sql.store.model import ROWS_FILE

_WHOLE_TYPES = ("BIGINT", "UBIGINT", "BOOLEAN")
_SOME_VALUES = 100
_NO_FRAME = pd.DataFrame()


class StoredRows:
    """A model's rows, read a row group at a time and under the user's column names."""

    def __init__(self, store: Store, entry: Entry) -> None:
        self._store, self._entry = store, entry
        self.record = store.record(entry)
        self._file = store.models / entry.content_id / ROWS_FILE
        source_names = {stored: name for name, stored in self.record.renamed_columns.items()}
        self.types = {source_names.get(name, name): kind for name, kind in self.record.column_types.items()}
        self._source_names = source_names

    def read(self, row_id: int, columns: Collection[str]) -> tuple["Row", str, Label | None]:
        """The row, its split, and its label if it is a Train row."""
        names = {name: self._stored_name(name) for name in columns}
        own = range(self.record.train_rows + self.record.test_rows)
        batch = next((each for each in self._entry.batches if row_id in each.row_ids), None)
        if batch:
            path = self._store.batches / batch.content_id / ROWS_FILE
            if not is_whole(path.parent):
                raise damaged(self._entry, batch)
            try:
                cells = {"_split": batch.name, **_read_row(path, row_id - batch.first_row_id, names.values())}
            except (OSError, ValueError):
                raise damaged(self._entry, batch) from None
        elif row_id in own:
            cells = _read_row(self._file, row_id, ["_split", "_label", *names.values()])
        else:
            spans = [own, *(each.row_ids for each in self._entry.batches)]
            known = ", ".join(f"from {span.start} to {span.stop - 1}" for span in spans[:12])
            raise RulewoodError(f"{self._entry.name!r} has no row {row_id}. Give a row_id {known}.")
        row = Row({name: cells[stored] for name, stored in names.items()}, self)
        return row, cells["_split"], cells.get("_label") if cells["_split"] == "train" else None

    def given(self, values: Mapping[str, Any], columns: Collection[str]) -> tuple["Row", list[str]]:
        """A row of these values, and those of `columns` that it lacks."""
        named = {}
        for key, value in values.items():
            name = key if key in self.types else self._source_names.get(key)
            if name is None:
                raise RulewoodError(
                    f"There is no column {key!r}.{suggestion(str(key), self.types)} "
                    f"The rules read {listing(columns, 30)}."
                )
            named[name] = value
        cells = {name: self._typed(name, named.get(name)) for name in columns}
        return Row(cells, self), [name for name in columns if name not in named]

    def has_seen(self, column: str, label: Label) -> bool:
        return any(label in values for values in self._values(column))

    def some_values(self, column: str) -> list[Label]:
        return list(next(self._values(column)))[:_SOME_VALUES]

    def _values(self, column: str) -> Iterator[Mapping[Label, None]]:
        for group in range(_n_groups(self._file)):
            yield _distinct(self._file, self._stored_name(column), group)

    def _stored_name(self, column: str) -> str:
        return self.record.renamed_columns.get(column, column)

    def _typed(self, column: str, value: Any) -> Any:
        if self.types[column] == SERIES_SQL_TYPE:
            return checked_lists(pd.Series([value], name=column))[0].as_py()
        value = value.item() if isinstance(value, np.generic) else value
        if not pd.api.types.is_scalar(value):
            raise RulewoodError(f"The value of {column!r} is a {type(value).__name__}. Give a single value.")
        if pd.isna(value):
            return None
        cell = value if isinstance(value, Label) else str(value)
        kind = self.types[column]
        if kind == "DOUBLE" or kind in _WHOLE_TYPES:
            return _number(column, cell, kind)
        if isinstance(cell, str):
            return cell if cell.strip() or self.has_seen(column, cell) else None
        # JSON gives the code "7" as a number, and "true" as a boolean.
        alike = {label for values in self._values(column) for label in values if label_meaning(label) == cell}
        if len(alike) > 1:
            raise RulewoodError(f"{cell!r} could be any of {listing(alike)} in {column!r}. Give it as text.")
        return alike.pop() if alike else str(cell)


class Row(Columns):
    """Reads one row without a DataFrame, which would cost more than all of its conditions."""

    def __init__(self, cells: Mapping[str, Any], stored: StoredRows) -> None:
        super().__init__(_NO_FRAME)
        self.cells, self.stored = cells, stored

    def __len__(self) -> int:
        return 1

    def series(self, name: str) -> "pd.Series[Any]":
        return pd.Series([self.cells[name]], name=name)

    def numbers(self, name: str) -> Floats:
        cell = self.cells[name]
        return as_numbers(self.series(name)) if isinstance(cell, str) else np.array([cell], dtype=np.float64)

    def labels(self, name: str) -> tuple[Ints, list[Label]]:
        cell = self.cells[name]
        return (np.array([-1]), []) if cell is None else (np.array([0]), [cell])

    def is_missing(self, name: str) -> Bools:
        return np.array([self.cells[name] is None])

    def holds_whole_numbers(self, name: str) -> bool:
        return self.stored.types[name] in _WHOLE_TYPES

    def changed(self, values: Mapping[str, Label | None]) -> "Row":
        return Row({**self.cells, **values}, self.stored)


def _read_row(path: Path, position: int, names: Iterable[str]) -> dict[str, Any]:
    with pq.ParquetFile(path) as file:
        group = 0
        while position >= (size := file.metadata.row_group(group).num_rows):
            position, group = position - size, group + 1
        table = file.read_row_group(group, list(names), use_threads=False)
    return {name: table.column(name)[position].as_py() for name in table.column_names}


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


# A model's folder never changes, so what was read from it stays true.
@lru_cache(maxsize=64)
def _n_groups(path: Path) -> int:
    return int(pq.read_metadata(path).num_row_groups)


@lru_cache(maxsize=1024)
def _distinct(path: Path, column: str, group: int) -> Mapping[Label, None]:
    with pq.ParquetFile(path, read_dictionary=[column]) as file:
        values = file.read_row_group(group, [column], use_threads=False).column(column)
    return dict.fromkeys(values.unique().drop_null().to_pylist())
