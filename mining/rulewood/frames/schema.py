"""What each column of a table holds, and the one reader of cells.

`infer_column` decides from the data what a column is. From then on a `TableSchema` reads every other cell of that
column, whether it comes in a holdout, in a batch or alone, so that one row always gets one decision.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rulewood.arrays import Bools
from rulewood.errors import RulewoodError
from rulewood.frames.align import align_frame
from rulewood.frames.cells import (
    check_not_percent_points,
    check_percent_scale,
    file_labels,
    parse_text,
    plain,
    without_blanks,
)
from rulewood.frames.codes import as_whole_numbers, restored_codes
from rulewood.frames.features import Feature, feature_for
from rulewood.frames.orders import Orders
from rulewood.frames.spellings import MOST_LABELS, respelled, unified
from rulewood.frames.times import iso_times, read_times
from rulewood.numerals.hidden_numbers import bare_numbers, uncover_frame_numbers, uncover_numbers
from rulewood.numerals.parsing import is_text
from rulewood.numerals.written_numbers import DecimalMark, NumberFormat
from rulewood.rules import Label
from rulewood.rules.columns import as_numbers, is_duration
from rulewood.rules.series import checked_lists, is_series
from rulewood.text import TEXT, inferred_text

ColumnKind = Literal["number", "boolean", "text", "series", "other"]
"""`other` is for times and bytes, which no mined rule reads."""


@dataclass(frozen=True)
class CellFormat:
    """What a whole file says about its cells. The default is that of a DataFrame or a typed file."""

    is_text_file: bool = False
    """Whether no cell has a type yet, so that `NA` or `true` may stand for something else."""
    decimal: DecimalMark = "unknown"


@dataclass(frozen=True)
class Conversions:
    """What reading changed in one column of the data. A query on the user's own table must do the same."""

    from_text: bool = False
    """Numbers, booleans or times were parsed from text."""
    number_format: NumberFormat | None = None
    """How those numbers were written, if a plain cast cannot read them."""
    trimmed: bool = False
    """Some label lost its outer spaces."""
    respelled: Mapping[str, str] = field(default_factory=dict)
    """The label that each other spelling became, by the cell without its outer spaces."""
    missing_words: tuple[str, ...] = ()
    """The cells that were read as missing, without their outer spaces. A blank is the empty text."""
    from_duration: bool = False
    """Durations became their length in days of 86,400 seconds, to the microsecond."""
    other_spaces: str = ""
    """The characters, other than the plain space, that were trimmed."""
    marks: str = ""
    """The characters, other than digits, of the numbers that have a `number_format`."""
    minus_last: bool = False
    """Some of those numbers end in their minus."""
    is_needed: bool = False
    """False if loading the data into a database does as much: it types a file's plain numbers and empty cells."""


@dataclass(frozen=True)
class ColumnSchema:
    """One column, under the user's name for it."""

    name: str
    kind: ColumnKind
    labels: tuple[str, ...] | None = None
    """The text that the rows hold. None if it is not listed here, as when there are too many values."""
    model_labels: tuple[Label, ...] = ()
    """An imported model's labels, if any is text. They then decide each spelling, and whether `NA` is missing."""
    order: tuple[Label, ...] = ()
    """The labels, lowest first, if they have an order."""
    is_key: bool = False
    """Whether it is the id or the group column, in which letter case counts."""
    conversions: Conversions | None = None
    """None if they were not recorded."""

    @property
    def number_format(self) -> NumberFormat | None:
        return self.conversions.number_format if self.conversions else None

    @property
    def is_written_time(self) -> bool:
        """Whether it holds times that the data gave as text."""
        return self.kind == "other" and self.conversions is not None and self.conversions.from_text

    @property
    def is_percent(self) -> bool:
        return self.number_format is not None and self.number_format.is_percent


class TableSchema:
    """The columns of a typed table, and the reader of further cells for them.

    `rows` gives one column of that table. It is asked only for labels that are not listed, and for the scale of
    a column in which a percentage turns up.
    """

    def __init__(self, columns: Iterable[ColumnSchema], rows: Callable[[str], "pd.Series[Any]"]) -> None:
        self.columns = {column.name: column for column in columns}
        self._rows = rows
        self._labels: dict[str, Collection[str]] = {}
        self._texts: dict[str, pd.Series[str]] = {}

    @classmethod
    def of(
        cls,
        frame: pd.DataFrame,
        features: Sequence[Feature] = (),
        keys: Collection[str | None] = (),
        orders: Orders | None = None,
        conversions: Mapping[str, Conversions] | None = None,
    ) -> "TableSchema":
        """Describe rows that are typed already. `features` are an imported model's; `keys` name ids and groups."""
        model_labels = {feature.name: text_model_labels(feature) for feature in features}
        columns = [
            ColumnSchema(
                name=name,
                kind="text" if model_labels.get(name) else _kind(frame[name]),
                model_labels=model_labels.get(name, ()),
                order=tuple((orders or {}).get(name, ())),
                is_key=name in keys,
                conversions=(conversions or {}).get(name),
            )
            for name in frame.columns
        ]
        return cls(columns, frame.__getitem__)

    def needed_conversions(self) -> dict[str, dict[str, Any]]:
        """The conversions that an export must repeat, as JSON values. Clean data has none."""
        made = {name: column.conversions for name, column in self.columns.items()}
        return {name: asdict(each) for name, each in made.items() if each and each.is_needed}

    def listed_columns(self) -> list[ColumnSchema]:
        """The columns as they are stored: with the labels listed, wherever they are few."""

        def listed(column: ColumnSchema) -> ColumnSchema:
            if column.kind != "text" or self._rows(column.name)[: 2 * MOST_LABELS].nunique() > MOST_LABELS:
                return column
            labels = self.labels(column.name)
            return replace(column, labels=tuple(sorted(labels))) if len(labels) <= MOST_LABELS else column

        return [listed(column) for column in self.columns.values()]

    def labels(self, name: str) -> Collection[str]:
        """The distinct text that the rows hold in a column."""
        if name not in self._labels:
            self._labels[name] = dict.fromkeys(self._distinct(name).tolist())
        return self._labels[name]

    def _distinct(self, name: str) -> "pd.Series[str]":
        """As `labels`, without a Python object for each of what may be millions of ids."""
        if name not in self._texts:
            labels = self.columns[name].labels
            found = self._rows(name).unique() if labels is None else labels
            self._texts[name] = pd.Series(found).dropna().astype(TEXT)
        return self._texts[name]

    def read(self, cells: "pd.Series[Any]", form: CellFormat) -> "pd.Series[Any]":
        """Read new cells as the column of the same name was read. Raises if they do not fit its kind."""
        column = self.columns[str(cells.name)]
        if column.kind == "series":
            lists = checked_lists(cells.mask(cells == "") if is_text(cells) else cells)
            return pd.Series(lists.to_numpy(zero_copy_only=False), name=cells.name)
        if is_series(cells):
            raise RulewoodError(
                f"Column {cells.name!r} must hold one value in each cell, but it holds lists."
            )
        if column.conversions and column.conversions.from_duration:
            cells = _in_days(cells)
        cells = plain(cells)
        if column.model_labels:
            return read_model_labels(cells, column.model_labels, form)
        if column.kind == "text":
            return self._read_text(cells, column, form)
        if column.is_written_time:
            return _read_written_times(cells, form)
        return without_blanks(cells) if column.kind == "other" else self._read_numbers(cells, column, form)

    def read_value(self, name: str, value: Any) -> Any:
        """Read one cell into a built-in value. A blank, like None and NaN, is missing."""
        kind = self.columns[name].kind
        if kind == "series":
            return checked_lists(self.read(pd.Series([value], name=name), CellFormat()))[0].as_py()
        value = value.item() if isinstance(value, np.generic) else value
        if not pd.api.types.is_scalar(value) and not isinstance(value, UUID):
            raise RulewoodError(f"The value of {name!r} is a {type(value).__name__}. Give a single value.")
        if pd.isna(value):
            return None
        # A Series costs more than firing every rule does, so a cell that reading cannot change skips it.
        if (kind, type(value)) in {("number", int), ("number", float), ("boolean", bool)}:
            if self.columns[name].is_percent:
                check_not_percent_points(pd.Series([value], name=name), self._rows(name))
            return value
        if kind == "text" and isinstance(value, str) and value in self.labels(name):
            return value
        if not str(value).strip():
            return None
        (cell,) = self.read(pd.Series([value], name=name), CellFormat()).tolist()
        return None if pd.isna(cell) else cell if kind in ("number", "boolean") else str(cell)

    def _read_text(self, cells: "pd.Series[Any]", column: ColumnSchema, form: CellFormat) -> "pd.Series[Any]":
        name = column.name
        if is_typed := _kind(cells) in ("number", "boolean"):
            # A typed source may give the code "7" as a number, and "true" as a boolean.
            cells = as_whole_numbers(cells) if column.is_key else _align(cells, tuple(self.labels(name)))
            # Unlike pandas, Arrow writes 7.0 as "7".
            cells = pa.array(cells, from_pandas=True).cast(pa.string()).to_pandas().rename(name)
        if _kind(cells) != "text" or cells.dtype == object:
            cells = cells.astype(TEXT)
        if form.is_text_file:
            cells = file_labels(cells)
        if column.is_key and form.is_text_file:
            cells = tidy_labels(cells, is_key=True)
        cells = restored_codes(cells, lambda: self._distinct(name), were_numbers=is_typed)
        if column.is_key:
            return cells
        known = pa.array(list(self.labels(name)), pa.large_string())
        if _are_known(cells, known).all():
            return cells
        cells = respelled(cells, self.labels(name))
        return cells.where(_are_known(cells, known), tidy_labels(cells)) if form.is_text_file else cells

    def _read_numbers(
        self, cells: "pd.Series[Any]", column: ColumnSchema, form: CellFormat
    ) -> "pd.Series[Any]":
        if isinstance(cells.dtype, pd.CategoricalDtype):
            if _kind(cells) == column.kind:
                return cells
            cells = plain(cells.astype(object))
        if cells.dtype.kind in "Mm" and cells.notna().any():
            raise RulewoodError(f"Column {cells.name!r} must hold numbers, but it holds times.")
        if column.number_format and is_text(cells):
            cells = bare_numbers(cells, column.number_format)
        if column.number_format and not form.is_text_file and column.number_format.decimal == ",":
            # A frame proves no mark of its own, and `1.234` in it means what it did in the data.
            form = replace(form, decimal=",")
        numbers, written = parse_text(cells, from_file=True, decimal=form.decimal)
        if is_text(numbers):
            # The first `?` or spreadsheet error of a column may come in a later file.
            bare = bare_numbers(cells, NumberFormat("."))
            numbers, written = parse_text(bare, from_file=True, decimal=form.decimal)
        not_boolean = RulewoodError(
            f"Column {cells.name!r} must hold true or false, or 1 or 0. Correct the other cells."
        )
        if not pd.api.types.is_numeric_dtype(numbers):
            try:
                numbers = pd.Series(as_numbers(without_blanks(numbers)), name=cells.name)
            except RulewoodError as error:
                raise not_boolean if column.kind == "boolean" else error from None
        if written and written.is_percent:
            check_percent_scale(cells, numbers, self._rows(column.name))
        elif column.is_percent:
            check_not_percent_points(numbers, self._rows(column.name))
        if _kind(numbers) == column.kind:
            return numbers
        if column.kind == "number":
            return numbers.astype("Int64")
        if not numbers.dropna().astype("float64").isin([0, 1]).all():
            raise not_boolean
        return numbers.astype("boolean")


def infer_column(
    cells: "pd.Series[Any]", form: CellFormat, *, is_feature: bool = True, may_be_labels: bool = False
) -> tuple["pd.Series[Any]", NumberFormat | None]:
    """Give cells the type that they spell, with the format of any numbers. Labels keep their spelling.

    With `may_be_labels`, a model or an order may know `07` or `36 months` as a label, so those stay text.
    """
    cells = plain(_in_days(cells) if is_feature else cells)
    if not form.is_text_file and not is_feature:
        # Where the user chose a type, digits in a target or an id are labels and stay as they are.
        return cells, None
    decimal = form.decimal if form.is_text_file else None
    parsed = parse_text(cells, from_file=form.is_text_file, decimal=decimal)
    if is_feature and not may_be_labels and is_text(parsed[0]):
        return (uncover_numbers(cells, decimal) if decimal else uncover_frame_numbers(cells)) or parsed
    return parsed


def infer_feature(cells: "pd.Series[Any]") -> Feature:
    """Describe a column of a DataFrame that is mined as it is, with no workspace and no model."""
    cells = inferred_text(cells.reset_index(drop=True))
    read, written = infer_column(cells, CellFormat())
    # Text of nothing but digits is how a caller marks codes, unless zeros pad it, as they do hours.
    if written is None and is_text(cells) and not is_text(read) and cells.dropna().str.isdecimal().all():
        return feature_for(cells)
    return replace(feature_for(read), written=written)


def tidy_labels(cells: "pd.Series[Any]", *, is_key: bool = False) -> "pd.Series[Any]":
    """Trim a file's labels and, unless they are ids, give each its commonest spelling."""
    return cells.str.strip() if is_key and is_text(cells) else unified(cells)


def text_model_labels(feature: Feature) -> tuple[Label, ...]:
    """A model's labels for a column, if it knows that column by text."""
    return feature.labels if any(isinstance(label, str) for label in feature.labels) else ()


def read_model_labels(cells: "pd.Series[Any]", labels: Sequence[Label], form: CellFormat) -> "pd.Series[Any]":
    """Read cells as a model's text labels, whatever they look like."""
    is_untyped = form.is_text_file and is_text(cells)
    return _align(file_labels(cells, labels) if is_untyped else respelled(plain(cells), labels), labels)


def find_conversions(
    given: "pd.Series[Any]",
    read: "pd.Series[Any]",
    number_format: NumberFormat | None,
    *,
    is_text_file: bool = False,
) -> Conversions:
    """Compare a column's cells as they were given with what they were read as."""
    if is_duration(given):
        is_days = _kind(read) == "number"
        return Conversions(from_duration=is_days, is_needed=is_days)
    if _kind(given) != "text" or given.equals(read):
        return Conversions()
    given = given.astype(TEXT)
    emptied = given[read.isna().to_numpy()].dropna().unique() if read.hasnans else ()
    missing_words = tuple(sorted({cell.strip() for cell in emptied}))
    has_words = any(emptied) if is_text_file else bool(missing_words)
    if _kind(read) != "text":
        parsed = Conversions(from_text=True, number_format=number_format, missing_words=missing_words)
        # Loaders take no unusual space off a number.
        is_loaded = is_text_file and pc.all(pc.string_is_ascii(pa.array(given))).as_py() is not False
        if _kind(read) in ("number", "boolean") and (number_format or has_words or not is_loaded):
            return _with_marks(parsed, given, read)
        if read.dtype.kind == "M":
            marked = _with_marks(parsed, given, read)
            return marked if has_words or marked.other_spaces else parsed
        return parsed
    read = read.astype(TEXT)
    differs = ((given != read) & read.notna()).to_numpy()
    changes = pd.DataFrame({"cell": given[differs], "label": read[differs]}).drop_duplicates("cell")
    bare = changes["cell"].str.strip()
    is_respelled = bare != changes["label"]
    return Conversions(
        trimmed=bool((bare != changes["cell"]).any()),
        respelled=dict(zip(bare[is_respelled], changes["label"][is_respelled], strict=True)),
        missing_words=missing_words,
        other_spaces=_other_spaces([*changes["cell"], *emptied]),
        is_needed=has_words or len(changes) > 0,
    )


def _with_marks(parsed: Conversions, given: "pd.Series[str]", read: "pd.Series[Any]") -> Conversions:
    """Add what an export must know of the characters in a column of numbers or times."""
    filled = given.dropna()
    padded = filled[(filled != filled.str.strip()).to_numpy(dtype=bool)]
    parsed = replace(parsed, is_needed=True, other_spaces=_other_spaces(padded.unique()))
    if parsed.number_format is None:
        return parsed
    cells = pd.Series(given[read.notna().to_numpy()].unique(), dtype=TEXT).str.strip()
    shapes = cells[~cells.isin(parsed.number_format.zeros)].str.replace("[0-9]+", "0", regex=True).unique()
    return replace(
        parsed,
        marks="".join(sorted(set("".join(shapes)) - {"0"})),
        minus_last=any(set(shape.rpartition("0")[2]) & set("-\u2212\u2013") for shape in shapes),
    )


def _other_spaces(cells: Iterable[str]) -> str:
    outer = {char for cell in cells for char in cell.replace(cell.strip(), "", 1)}
    return "".join(sorted(outer - {" "}))


def _read_written_times(cells: "pd.Series[Any]", form: CellFormat) -> "pd.Series[Any]":
    if not is_text(cells):
        return read_times(cells)
    cells = without_blanks(file_labels(cells) if form.is_text_file else cells)
    return times if (times := iso_times(cells)) is not None else read_times(cells)


def _in_days(cells: "pd.Series[Any]") -> "pd.Series[Any]":
    return pd.Series(as_numbers(cells), cells.index, name=cells.name) if is_duration(cells) else cells


def _are_known(cells: "pd.Series[Any]", known: pa.Array) -> Bools:
    """As `isin`, which is slow for many labels, and true for a missing cell."""
    values = pa.array(cells.astype(TEXT))
    return np.asarray(pc.or_(pc.is_in(values, known), pc.is_null(values)))


def _align(cells: "pd.Series[Any]", labels: Sequence[Label]) -> "pd.Series[Any]":
    name = str(cells.name)
    return align_frame(cells.to_frame(), [Feature(name, "label", tuple(labels))])[name]


def _kind(column: "pd.Series[Any]") -> ColumnKind:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return _kind(plain(pd.Series(column.cat.categories)))
    if pd.api.types.is_bool_dtype(column):
        return "boolean"
    if pd.api.types.is_numeric_dtype(column):
        return "number"
    if is_series(column):
        return "series"
    return "text" if pd.api.types.infer_dtype(column) in ("string", "empty") else "other"
