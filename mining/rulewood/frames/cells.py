"""What a column's cells mean: numbers, booleans or labels, and which of them are missing."""

from collections.abc import Collection, Iterable
from typing import Any

import pandas as pd

from rulewood.errors import RulewoodError
from rulewood.frames.spellings import respelled
from rulewood.numerals.parsing import MISSING_WORDS, is_text, parse_numbers
from rulewood.numerals.written_numbers import (
    DecimalMark,
    NumberFormat,
    first_percentage,
    fit_either_mark,
    look_written,
)
from rulewood.rules import Label
from rulewood.rules.columns import Columns
from rulewood.rules.series import checked_lists, is_series
from rulewood.text import TEXT

_TRUTH = {"true": True, "false": False}
_HEAD = 100
_MANY_NUMBERS = 20
_FEW_WORDS = 3


def means_missing(cell: str) -> bool:
    return cell.strip() in MISSING_WORDS


def plain(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """A column of Python objects or Arrow values in the pandas type that holds it; text if none does."""
    if isinstance(column.dtype, pd.SparseDtype):
        return pd.Series(column.to_numpy(), name=column.name)
    if isinstance(column.dtype, pd.IntervalDtype):
        column = column.astype(pd.CategoricalDtype(ordered=True))
    if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.categories.dtype.kind == "O":
        return column.cat.rename_categories(labels) if (labels := _spelled_categories(column)) else column
    if column.dtype != object and not isinstance(column.dtype, pd.ArrowDtype):
        return column
    if is_series(column):
        return pd.Series(checked_lists(column).to_numpy(zero_copy_only=False), column.index, name=column.name)
    if pd.api.types.is_numeric_dtype(column) and "decimal" not in str(column.dtype):
        return column
    match pd.api.types.infer_dtype(column):
        case "boolean":
            return column.astype("boolean")
        case "integer":
            return parse_text(column.astype(TEXT), from_file=False)[0]
        case "floating" | "mixed-integer-float":
            return column.astype("Float64").astype("float64")
        case "date" | "datetime" | "datetime64" | "bytes":
            return column
    return column.astype(TEXT)


def parse_text(
    column: "pd.Series[Any]", *, from_file: bool, decimal: DecimalMark | None = None
) -> tuple["pd.Series[Any]", NumberFormat | None]:
    """Read text that spells only numbers as those numbers, exactly. In a file, true and false are booleans too.

    Among numbers `NA` is missing. Among labels it is one, as a country may be: only a file's blanks are missing.
    Given the file's `decimal` mark, numbers may be written as people do, and their format is returned too.
    """
    if not is_text(column):
        return column, None
    numbers, written = parse_numbers(column, decimal)
    if not from_file or not is_text(numbers):
        return numbers, written
    # The first cells settle it for most columns, which spares a pass over the rest.
    if _spell_booleans(column[:_HEAD]) and _spell_booleans(column):
        return column.str.strip().str.lower().map(_TRUTH).astype("boolean"), None
    return file_labels(column), None


def file_labels(column: "pd.Series[Any]", known: Collection[Label] | None = None) -> "pd.Series[Any]":
    """A file's text as labels. A model's `known` labels decide which of the words for missing are labels."""
    missing = (column == "") | column.str.isspace().eq(True)
    if known is not None:
        missing = (missing | column.isin(MISSING_WORDS)) & ~column.isin([str(label) for label in known])
    return respelled(column.mask(missing), known or ())


def check_percent_scale(
    cells: "pd.Series[Any]", read: "pd.Series[Any]", usual: "pd.Series[Any] | None"
) -> None:
    """`12%` is read as 0.12. Refuse that unless the `usual` values of the column are on the same scale."""
    example = first_percentage(cells) if is_text(cells) and pd.api.types.is_numeric_dtype(read) else None
    if example and (usual is None or usual.astype("float64").abs().mean() > 10 * read.abs().mean()):
        raise RulewoodError(
            f"Column {cells.name!r} holds {example!r}, and the model may know 12% as 12 or as 0.12. Save that "
            "column as plain numbers, on the scale that the model was trained on."
        )


def check_not_percent_points(read: "pd.Series[Any]", usual: "pd.Series[Any]") -> None:
    """Refuse plain numbers such as 12 for a column whose `usual` values were written as `12%`."""
    sizes, usual_sizes = read.astype("float64").abs(), usual.astype("float64").abs()
    size, largest = sizes.mean(), usual_sizes.max()
    if size > max(10 * usual_sizes.mean(), 2 * largest) or size > 1 >= largest:
        raise RulewoodError(
            f"Column {read.name!r} holds {sizes.max():g}, but the data has percentages, and 12% was read as "
            "0.12. Write these with a % sign, or divide them by 100."
        )


def without_blanks(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """Empty every word for missing, in a column of times or split values, where none can be a label."""
    if pd.api.types.is_numeric_dtype(column) or pd.api.types.is_datetime64_any_dtype(column):
        return column
    return column.mask(column.astype(TEXT).str.strip().isin({*MISSING_WORDS, "NaT"}))


def stray_words(column: "pd.Series[Any]") -> list[str]:
    """The few words that keep a column of numbers from being read as one, such as `?` or `unknown`."""
    distinct = column.dropna().unique() if is_text(column) else []
    if len(distinct) <= _MANY_NUMBERS or len(_words(distinct[:_HEAD])) > _HEAD // 2:
        return []
    words = _words(distinct)
    if len(words) > max(_FEW_WORDS, len(distinct) // 20):
        return []
    # With no word among them, the numbers may still be written in two ways.
    return words or _clashing(pd.Series(distinct, dtype=TEXT))


def _spelled_categories(column: "pd.Series[Any]") -> list[Label]:
    """The text of categories that are bins or the like. Empty if they are labels as they are."""
    if column.cat.categories.inferred_type == "string":
        return []
    labels = Columns(column.to_frame("cells")).labels("cells")[1]
    return labels if all(isinstance(label, str) for label in labels) else []


def _spell_booleans(column: "pd.Series[str]") -> bool:
    cells = set(column.dropna().unique()[:_HEAD]) - MISSING_WORDS
    return {cell.strip().lower() for cell in cells} <= {"", *_TRUTH}


def _clashing(cells: "pd.Series[str]") -> list[str]:
    if fit_either_mark(cells[~cells.str.strip().isin(MISSING_WORDS)]):
        return []
    written = cells[pd.to_numeric(cells.str.strip(), errors="coerce").isna() & look_written(cells)]
    return list(written[:_FEW_WORDS])


def _words(cells: Iterable[str]) -> list[str]:
    text = pd.Series(cells, dtype=TEXT).str.strip()
    return list(
        text[pd.to_numeric(text, errors="coerce").isna() & ~text.isin(MISSING_WORDS) & ~look_written(text)]
    )
