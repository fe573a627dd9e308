"""Turning a column of text into the numbers that it spells."""

from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rulewood.numerals.written_numbers import (
    DecimalMark,
    NumberFormat,
    look_written,
    may_group_by_points,
    plain_spelling,
)
from rulewood.text import TEXT

# What pandas reads as missing, and so what was missing to a model trained on the same file.
MISSING_WORDS = frozenset(
    {"", "NA", "N/A", "n/a", "#N/A", "#N/A N/A", "#NA", "<NA>", "NULL", "null", "None"}
    | {"NaN", "nan", "-NaN", "-nan", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"}
)
NO_NUMBER = MISSING_WORDS | {
    "?",
    "#DIV/0!",
    "#VALUE!",
    "#REF!",
    "#NAME?",
    "#NUM!",
    "#NULL!",
    "#SPILL!",
    "#CALC!",
}
"""The cells that are missing among numbers."""
_HEAD = 100
_EXACT_INTEGER = 2**53


def is_text(column: "pd.Series[Any]") -> bool:
    return isinstance(column.dtype, pd.StringDtype)


def parse_numbers(
    column: "pd.Series[Any]", decimal: DecimalMark | None
) -> tuple["pd.Series[Any]", NumberFormat | None]:
    """Read text as numbers, or return it as it is. With no `decimal` mark, only plain numbers are read."""
    numbers, written = _column_numbers(column, decimal)
    if numbers is None:
        return column, None
    mapper = {pa.int64(): pd.Int64Dtype()}.get if numbers.null_count else None
    return pd.Series(numbers.to_pandas(types_mapper=mapper).array, name=column.name), written


def _column_numbers(
    column: "pd.Series[Any]", decimal: DecimalMark | None
) -> tuple[pa.Array | None, NumberFormat | None]:
    cells = pa.array(column)
    # A cast reads every cell before it fails, so labels are told by their first few.
    head = _present(cells[:_HEAD])
    numbers = None if _numbers(head) is None else _numbers(_present(cells))
    if numbers is not None and (decimal in (".", "unknown") or pa.types.is_integer(numbers.type)):
        return numbers, None
    if decimal is None or not look_written(head.drop_null().to_pandas().astype(TEXT)).all():
        return numbers, None
    text = pd.Series(_present(cells), name=column.name, dtype=TEXT).dropna()
    if numbers is not None and not may_group_by_points(text, decimal):
        return numbers, None
    if (found := plain_spelling(text, decimal)) is None:
        return None, None
    spelled, written = found
    return _numbers(pa.array(spelled.reindex(range(len(column))))), written


def _present(cells: pa.Array) -> pa.Array:
    trimmed = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.is_in(trimmed, pa.array(sorted(MISSING_WORDS), trimmed.type)), None, trimmed)


def _numbers(cells: pa.Array) -> pa.Array | None:
    """None when a cell is no number, or is a code that a number would change: `007`, or one of 20 digits."""
    try:
        floats = cells.cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    if not pc.all(pc.equal(floats, pc.trunc(floats))).as_py():
        return floats
    if pc.any(pc.match_substring_regex(cells.filter(pc.starts_with(cells, "0")), r"^0\d")).as_py():
        return None
    try:
        return cells.cast(pa.int64())
    except pa.ArrowInvalid:
        is_long_code = pc.all(pc.ascii_is_decimal(cells)).as_py() and pc.max(floats).as_py() > _EXACT_INTEGER
        return None if is_long_code else floats
