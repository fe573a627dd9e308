"""Numbers that look like labels: `07`, `36 months`, or a column of numbers with a `?` or a dash in it."""

import re
from dataclasses import replace
from typing import Any

import pandas as pd

from rulewood.errors import RulewoodError
from rulewood.numerals.parsing import NO_NUMBER, is_text, parse_numbers
from rulewood.numerals.written_numbers import (
    CURRENCY,
    DecimalMark,
    NumberFormat,
    look_written,
    pass_for_decimal_points,
)
from rulewood.text import TEXT, fully_match

Reading = tuple["pd.Series[Any]", NumberFormat | None]

_HEAD = 100
_FEWEST_PADDED = 5
_CODE_NAME = re.compile(r"zip|post|code|fips|(^|[\W_])id$", re.IGNORECASE)
_DASH = f"(?:(?:{CURRENCY}) *)?[-\u2013\u2014](?: *(?:{CURRENCY}))?"
# Any other word before a number makes a label, as in `Q1` and `Store 5`.
_BEFORE = re.compile(r"(Rs\.?|kr\.?|Rp|RM|[A-Z]{1,2}\$|AUD|BRL|CAD|CNY|DKK|INR|JPY|MXN|NOK|PLN|SEK|ZAR) ?\d")
_AFTER = re.compile(r"[-+]?[\d.,' ]*\d ?((?:[^\W\d_]|°)(?:[^\W\d_]|[/. ])*)")
_NUMBER_LIKE = re.compile(
    rf"{_DASH}|(?!0\d{{3}})(?:{_BEFORE.pattern}|(?:\W|{CURRENCY})*\d)[\d.,'\u2019\s]*(?:[eE][-+]?\d+)?\D*"
)


def uncover_numbers(cells: "pd.Series[Any]", decimal: DecimalMark) -> Reading | None:
    """Read text that is no plain numbers as numbers, with their format. None if it does hold labels."""
    if not is_text(cells) or not _may_be_numbers(cells):
        return None
    text = pd.Series(cells.dropna().unique(), name=cells.name)
    if not _may_be_numbers(text):
        return None
    read = _read_as(cells, _find_format(text), decimal)
    return read if read and read[0].nunique() > 1 else None


def uncover_frame_numbers(cells: "pd.Series[Any]") -> Reading | None:
    """As `uncover_numbers`, for a typed table. Text that is ambiguous, or would be in fewer rows, holds labels."""
    try:
        read = uncover_numbers(cells, "unknown")
    except RulewoodError:
        return None
    return None if read and read[1] and _misleading_cells(cells, read[1]) else read


def read_written(cells: "pd.Series[Any]", known: NumberFormat) -> "pd.Series[Any] | None":
    """Read any rows of a column of numbers in its `known` format. None if they hold words."""
    if (read := _read_as(cells.astype(TEXT).reset_index(drop=True), known, known.decimal)) is None:
        return None
    numbers, written = read[0], read[1] or known
    if written.unit != known.unit and (written.unit or known.is_percent) and numbers.any():
        raise RulewoodError(
            f"Column {cells.name!r} was written with {known.unit or 'no sign'}, but these rows have "
            f"{written.unit or 'none'}. Write them in the same way, or convert them to numbers."
        )
    return numbers


def _read_as(cells: "pd.Series[str]", found: NumberFormat, decimal: DecimalMark) -> Reading | None:
    codes, distinct = pd.factorize(cells)
    # Row by row, so that an error about an unclear mark names the right row.
    bare = bare_numbers(pd.Series(distinct), found).array.take(codes, allow_fill=True)
    numbers, written = parse_numbers(pd.Series(bare, name=cells.name), decimal)
    if is_text(numbers):
        return None
    found = replace(found, decimal=written.decimal, unit=written.unit) if written else replace(found, unit="")
    return numbers, found if written or found != NumberFormat(".") else None


def _misleading_cells(cells: "pd.Series[str]", written: NumberFormat) -> list[str]:
    """The cells that alone would be read as another number than `written` makes of them."""
    if not written.zeros and not written.blanks and written.decimal == ".":
        return []
    text = pd.Series(cells.dropna().unique())
    dashes = text[text.str.strip().isin([*written.zeros, *written.blanks])]
    found = [
        cell
        for cell in dashes
        if bool(_find_format(pd.Series([cell], dtype=TEXT)).zeros) != bool(written.zeros)
    ]
    if written.decimal == ",":
        found += text[pass_for_decimal_points(bare_numbers(text, written).fillna(""))].tolist()
    return found


def bare_numbers(cells: "pd.Series[str]", written: NumberFormat) -> "pd.Series[str]":
    """Empty the marks for a missing number, and take off what `written` says is around the others."""
    text = cells.str.strip()
    text = text.mask(text.isin(written.zeros), "0").mask(text.isin({*NO_NUMBER, *written.blanks}))
    if written.words:
        word = "|".join(map(re.escape, sorted(written.words, key=len, reverse=True)))
        text = text.str.replace(f"^(?:{word}) ?| ?(?:{word})$", "", n=1, regex=True)
    return text.str.replace(r"^0+(\d)", r"\1", regex=True) if written.is_padded else text


def deciding_cell(cells: "pd.Series[Any]") -> str | None:
    """The first cell that keeps text which is mostly digits from being numbers. None for any other column."""
    if not is_text(cells):
        return None
    head = _present(cells[:_HEAD])
    if not fully_match(head, rf"(?:{CURRENCY})?[-+ ]*[\d.,]*\d(?: ?[^\d\s]+)?").sum() > len(head) / 2:
        return None
    for text in (head, _present(cells)):
        is_number = pd.to_numeric(text, errors="coerce").notna() & ~fully_match(text, r"0\d+|\d{19,}")
        for others in (text[~is_number & ~look_written(text)], text[~is_number]):
            if len(others):
                return str(others.iloc[0])
    return None


def _present(cells: "pd.Series[str]") -> "pd.Series[str]":
    text = cells.dropna().str.strip()
    return text[~text.isin(NO_NUMBER)]


def _may_be_numbers(cells: "pd.Series[str]") -> bool:
    """A quick look at the first cells, which spares most labels, dates and ids a pass over the rest."""
    head = (cell.strip() for cell in cells[:_HEAD].dropna().tolist())
    return all(cell in NO_NUMBER or _NUMBER_LIKE.fullmatch(cell) for cell in head)


def _find_format(distinct: "pd.Series[str]") -> NumberFormat:
    text = _present(distinct)
    is_dash = fully_match(text, _DASH)
    dashes, numbers = tuple(sorted(set(text[is_dash]))), text[~is_dash]
    found = NumberFormat(".", words=_unit_words(numbers), is_padded=_is_padded(numbers))
    # An accounting format shows zero as a dash, beside a currency or set in spaces, and never as a digit.
    is_accounting = text.str.contains(CURRENCY).any() or (distinct[text.index] != text)[is_dash].any()
    if dashes and is_accounting and numbers.str.contains("[1-9]").all():
        return replace(found, zeros=dashes)
    return replace(found, blanks=dashes)


def _unit_words(numbers: "pd.Series[str]") -> tuple[str, ...]:
    """The one unit that every number but zero has, in the singular, the plural or both."""
    words: set[str] = set()
    for cell in numbers[numbers != "0"]:
        if not (found := _BEFORE.match(cell) or _AFTER.fullmatch(cell)):
            return ()
        words.add(found[1])
        # `m` and `ms` are two units.
        if len({word.removesuffix("s") if len(word) > 2 else word for word in words}) > 1:
            return ()
    return tuple(sorted(words))


def _is_padded(numbers: "pd.Series[str]") -> bool:
    """Hours and months fill a short range that starts near zero. Postcodes and other codes leave gaps."""
    if len(numbers) < _FEWEST_PADDED or _CODE_NAME.search(str(numbers.name)):
        return False
    if not fully_match(numbers, "[0-9]{1,3}").all() or not numbers.str.match(r"0\d").any():
        return False
    values = numbers.drop_duplicates().astype(int)
    return bool(values.is_unique and len(values) >= 0.75 * values.max())
