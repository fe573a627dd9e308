"""A table's columns as conditions read them: as float64 numbers or as labels, each converted once."""

from collections.abc import Collection, Mapping, Sequence
from datetime import time
from typing import Any, TypeAlias
from uuid import UUID

import numpy as np
import pandas as pd

from rulewood.arrays import Bools, Floats, Ints
from rulewood.errors import RulewoodError, listing, suggestion
from rulewood.numerals.hidden_numbers import read_written
from rulewood.numerals.parsing import NO_NUMBER
from rulewood.numerals.written_numbers import NumberFormat
from rulewood.rules.series import as_matrix

Label = bool | int | float | str
NumberFormats = tuple[tuple[str, NumberFormat], ...]
"""The columns whose numbers the mined rows wrote as text, each with how."""

Row: TypeAlias = "Mapping[str, Any] | pd.Series[Any]"
"""One row: its cells by column name."""

_KNOWN_BY_TEXT = (pd.Interval, UUID, time)


def plain_label(value: Any) -> Label:
    """A label as a built-in type, which JSON and SQL can hold. A bin, a UUID or a time of day is its text."""
    if isinstance(value, _KNOWN_BY_TEXT):
        return str(value)
    plain = value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value
    if not isinstance(plain, Label):
        raise RulewoodError(
            f"The label {value!r} is a {type(value).__name__}. Labels must be text, numbers or booleans: "
            "convert the column, for example with astype(str)."
        )
    return plain


def label_order(label: Label) -> tuple[bool, Label]:
    """Sort key that puts numbers before text, so that mixed labels can be sorted."""
    return isinstance(label, str), label


def converted_table(rows: Any) -> Any:
    """A table of Arrow, Polars or DuckDB as a DataFrame. Anything else is returned as it is."""
    if isinstance(rows, pd.DataFrame):
        return rows
    # A relation answers to any attribute that names a column, so its type is asked.
    if hasattr(type(rows), "to_arrow_table"):
        rows = rows.to_arrow_table()
    return rows.to_pandas() if hasattr(rows, "to_pandas") else rows


def as_frame(rows: Any, names: Sequence[str] = ()) -> pd.DataFrame:
    """Any table as a DataFrame with text column names. An array takes `names`, or x0, x1, ..."""
    rows = converted_table(rows)
    if isinstance(rows, pd.DataFrame):
        if isinstance(rows.columns, pd.MultiIndex):
            joined = ["_".join(filter(None, map(str, levels))) for levels in rows.columns]
            rows = rows.set_axis(joined, axis="columns")
        named: pd.DataFrame = (
            rows if all(isinstance(name, str) for name in rows.columns.tolist()) else rows.rename(columns=str)
        )
        if named.columns.has_duplicates:
            repeated = listing(named.columns[named.columns.duplicated()].unique())
            raise RulewoodError(f"More than one column is named {repeated}. Give each its own name.")
        return named
    if hasattr(rows, "toarray"):
        rows = rows.toarray()
    # As objects, a list that mixes text and numbers keeps its numbers.
    array = np.asarray(rows, dtype=object if isinstance(rows, list) else None)
    if array.ndim != 2:
        raise RulewoodError(f"Rows must be a DataFrame or a 2-D array, but their shape is {array.shape}.")
    if names and len(names) != array.shape[1]:
        raise RulewoodError(
            f"The array has {array.shape[1]} columns, but {len(names)} are expected: {listing(names)}. "
            "Pass those in that order, or a DataFrame with their names."
        )
    columns = list(names) or [f"x{position}" for position in range(array.shape[1])]
    frame = pd.DataFrame(array, columns=columns, copy=False)
    return frame.infer_objects() if array.dtype == object else frame


def _is_one_row(rows: Any) -> bool:
    """A dict, or a Series with names for its index, as `frame.iloc[0]` gives."""
    return isinstance(rows, Mapping) or (isinstance(rows, pd.Series) and rows.index.inferred_type == "string")


def shaped_like(rows: Any, answers: Any) -> Any:
    """The answers for a table, or for a dict the answer for that one row, in Python's own types."""
    if not _is_one_row(rows):
        return answers
    return answers.tolist()[0] if isinstance(answers, np.ndarray) else answers[0]


def is_duration(column: "pd.Series[Any]") -> bool:
    return column.dtype.kind == "m" or (
        column.dtype == object and pd.api.types.infer_dtype(column) == "timedelta"
    )


def _is_plain_numbers(column: "pd.Series[Any]") -> bool:
    """Whether NumPy holds them, so that they need no search for missing cells."""
    return isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf"


def as_numbers(column: "pd.Series[Any]") -> Floats:
    """A column as float64 with NaN for missing. Text must spell numbers; a duration is its length in days."""
    if _is_plain_numbers(column):
        return column.to_numpy(dtype=np.float64)
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(dtype=np.float64, na_value=np.nan)
    if is_duration(column):
        return np.asarray(column.astype("timedelta64[us]").to_numpy() / np.timedelta64(1, "D"), np.float64)
    codes, cells = pd.factorize(column)
    numbers = np.full(len(cells) + 1, np.nan)
    for position, cell in enumerate(cells.tolist()):
        try:
            numbers[position] = np.nan if isinstance(cell, str) and cell.strip() in NO_NUMBER else float(cell)
        except (TypeError, ValueError):
            raise RulewoodError(
                f"Column {column.name!r} must hold numbers, but it holds {cell!r}. Correct or empty that cell."
            ) from None
    return numbers[codes]


def as_written_numbers(column: "pd.Series[Any]", known: NumberFormat | None) -> Floats:
    """As `as_numbers`, and text may also be written in the `known` format: `$1,200`, `12%`, `36 months`."""
    if known is None:
        return as_numbers(column)
    numbers = read_written(column, known) if _holds_only_text(column) else None
    return as_numbers(column if numbers is None else numbers)


def _holds_only_text(column: "pd.Series[Any]") -> bool:
    return pd.api.types.infer_dtype(column.dropna().unique().tolist()) == "string"


class Columns:
    """Reads a frame for many conditions, remembering each column's conversion."""

    def __init__(self, frame: pd.DataFrame, formats: NumberFormats = ()) -> None:
        self.frame, self._formats = frame, formats
        self._series: dict[str, pd.Series[Any]] = {}
        self._numbers: dict[str, Floats] = {}
        self._matrices: dict[str, Floats] = {}
        self._labels: dict[str, tuple[Ints, list[Label]]] = {}
        self._holds_text: dict[str, set[bool]] = {}
        self._code_of: dict[str, tuple[list[Label], dict[Label, int]]] = {}
        self.for_sql: dict[object, Any] = {}
        """Arrow arrays that expressions keep here: the columns that they read, and their own answers."""

    @classmethod
    def of(cls, rows: Any, names: Sequence[str] = (), formats: NumberFormats = ()) -> "Columns":
        """Wrap a DataFrame, an array whose columns are `names`, or one row as a dict or Series."""
        if _is_one_row(rows):
            return _OneRow(as_frame(pd.DataFrame([dict(rows)], index=[0])), formats)
        return rows if isinstance(rows, Columns) else cls(as_frame(rows, names), formats)

    def __len__(self) -> int:
        return len(self.frame)

    def take(self, positions: Ints) -> "Columns":
        """Some of the rows. Only the columns that are then read get copied."""
        return _SomeRows(self, positions)

    def series(self, name: str) -> "pd.Series[Any]":
        if name not in self._series:
            self._series[name] = self._read_series(name)
        return self._series[name]

    def _read_series(self, name: str) -> "pd.Series[Any]":
        if name not in self.frame.columns:
            hint = suggestion(name, self.frame.columns)
            raise RulewoodError(
                f"The rows have no column {name!r}, only {listing(self.frame.columns)}.{hint}"
            )
        return self.frame[name]

    def numbers(self, name: str) -> Floats:
        """The column as contiguous float64, with NaN for missing."""
        if name not in self._numbers:
            numbers = as_written_numbers(self.series(name), dict(self._formats).get(name))
            self._numbers[name] = np.ascontiguousarray(numbers)
        return self._numbers[name]

    def series_values(self, name: str) -> Floats:
        """A list column, shaped (rows, longest series). NaN pads the shorter ones and fills the missing."""
        if name not in self._matrices:
            self._matrices[name] = as_matrix(self.series(name))
        return self._matrices[name]

    def labels(self, name: str) -> tuple[Ints, list[Label]]:
        """A code per row, -1 for missing, and the label of each code."""
        if name not in self._labels:
            column = self.series(name)
            if isinstance(column.dtype, pd.CategoricalDtype):
                codes, distinct = column.array.codes, column.dtype.categories
            else:
                codes, distinct = pd.factorize(column)
            labels = distinct.tolist()
            if labels and isinstance(labels[0], _KNOWN_BY_TEXT):
                labels = [plain_label(label) for label in labels]
            self._labels[name] = codes, labels
        return self._labels[name]

    def order(self, name: str) -> tuple[Label, ...] | None:
        """An ordered category's labels, lowest first, else None. The codes of `labels` are places in it."""
        dtype = self.series(name).dtype
        is_ordered = isinstance(dtype, pd.CategoricalDtype) and dtype.ordered
        return tuple(self.labels(name)[1]) if is_ordered else None

    def ranks(self, name: str) -> Floats:
        """Values to cut with a threshold: an ordered category's places from 0, or else the numbers."""
        if self.order(name) is None:
            return self.numbers(name)
        codes, _ = self.labels(name)
        return np.where(codes < 0, np.nan, codes)

    def is_missing(self, name: str) -> Bools:
        if pd.api.types.is_numeric_dtype(self.series(name)):
            return np.isnan(self.numbers(name))
        return self.labels(name)[0] < 0

    def comparable_labels(self, name: str, wanted: Collection[Label]) -> tuple[Ints, list[Label]]:
        """As `labels`, but never of a type that would make every row differ from `wanted` unnoticed."""
        codes, labels = self.labels(name)
        if name not in self._holds_text:
            self._holds_text[name] = {isinstance(label, str) for label in labels}
        holds_text, wants_text = (
            self._holds_text[name],
            {issubclass(kind, str) for kind in set(map(type, wanted))},
        )
        if holds_text == {True} and wants_text == {False}:
            codes, numbers = pd.factorize(self.numbers(name))
            return codes, [*numbers.tolist()]
        if holds_text == {False} and wants_text == {True}:
            raise RulewoodError(
                f"Column {name!r} holds numbers such as {labels[0]!r}, but its labels are text such as "
                f"{next(iter(wanted))!r}. Read that column as text."
            )
        return codes, labels

    def label_codes(self, name: str, wanted: Collection[Label]) -> tuple[Ints, dict[Label, int]]:
        """As `comparable_labels`, with each label's code, so that a small set is quick on many labels."""
        codes, labels = self.comparable_labels(name, wanted)
        known = self._code_of.get(name)
        if known is None or known[0] is not labels:
            known = self._code_of[name] = labels, {label: code for code, label in enumerate(labels)}
        return codes, known[1]


class _OneRow(Columns):
    """A dict of cells. A list in it is a series, so a dict of whole columns is refused where it is read."""

    def numbers(self, name: str) -> Floats:
        self._refuse_list(name)
        return super().numbers(name)

    def labels(self, name: str) -> tuple[Ints, list[Label]]:
        self._refuse_list(name)
        return super().labels(name)

    def _refuse_list(self, name: str) -> None:
        if pd.api.types.is_list_like(self.series(name).iloc[0]):
            raise RulewoodError(
                f"A dict is one row, but {name!r} holds several values. Pass a DataFrame for several rows."
            )


class _SomeRows(Columns):
    def __init__(self, whole: Columns, positions: Ints) -> None:
        super().__init__(whole.frame, whole._formats)
        self._whole, self._positions = whole, positions

    def __len__(self) -> int:
        return len(self._positions)

    def _read_series(self, name: str) -> "pd.Series[Any]":
        return pd.Series(self._whole.series(name).array.take(self._positions), name=name, copy=False)

    def numbers(self, name: str) -> Floats:
        if name not in self._numbers and _is_plain_numbers(whole := self._whole.series(name)):
            self._numbers[name] = whole.to_numpy()[self._positions].astype(np.float64, copy=False)
        return super().numbers(name)

    def labels(self, name: str) -> tuple[Ints, list[Label]]:
        if name not in self._labels and isinstance(self._whole.series(name).dtype, pd.CategoricalDtype):
            codes, labels = self._whole.labels(name)
            self._labels[name] = codes[self._positions], labels
        return super().labels(name)

    def order(self, name: str) -> tuple[Label, ...] | None:
        return self._whole.order(name)
