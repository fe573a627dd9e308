"""Numbers as people write them: `1.234,5`, `$1,200`, `(45)`, `12%`."""

import re
from dataclasses import dataclass
from typing import Any, Literal

import pandas as pd

from rulewood.errors import RulewoodError, listing
from rulewood.text import TEXT, fully_match

DecimalMark = Literal[".", ",", "unknown", "doubtful"]
"""A file's. When it is `unknown`, `1.234` has a decimal point; when it is `doubtful`, it may not."""

_SAMPLE = 200
CURRENCY = "[$€£¥₹₩₽₺]|R\\$|US\\$|USD|EUR|GBP|CHF"
_UNIT = f"%|{CURRENCY}"
# Those who write these put a point before the cents, so a comma before three digits groups them.
_POINT_CURRENCY = "^[^R]*[$£¥₹]|USD|GBP"
_GAP = " '\u2019"


@dataclass(frozen=True)
class NumberFormat:
    """How one column writes its numbers. The other mark, a space or an apostrophe may group the digits.

    A cell loses its outer spaces, is looked up in `zeros` and `blanks`, and then loses its word and its unit.
    """

    decimal: DecimalMark
    unit: str = ""
    """A currency sign, or `%`, which divides by 100."""
    words: tuple[str, ...] = ()
    """The spellings of any other unit, which stands first or last in the cell, with at most one space."""
    zeros: tuple[str, ...] = ()
    """The cells that stand for 0."""
    blanks: tuple[str, ...] = ()
    """The dashes that stand for a missing number."""
    is_padded: bool = False
    """Whether leading zeros only fill a width."""

    @property
    def is_percent(self) -> bool:
        return self.unit == "%"


def _digits(mark: str) -> str:
    """A number with this decimal mark. A leading zero makes a code, and India groups by two."""
    gap = f"[{',' if mark == '.' else '.'}{_GAP}]"
    whole = rf"0|[1-9]\d*|[1-9]\d{{0,2}}(?:{gap}\d{{3}})+|[1-9]\d?(?:{gap}\d\d)+{gap}\d{{3}}"
    return rf"-?(?:(?:{whole})(?:[{mark}]\d+(?:[eE][-+]?\d+)?)?|[{mark}]\d+)"


_NUMBER: dict[DecimalMark, str] = {".": _digits("."), ",": _digits(",")}
_EITHER = r"-?(?:\d{1,3}|[1-9]\d{0,2}\.\d{3})"


def decimal_mark(frame: pd.DataFrame, delimiter: str | None) -> DecimalMark:
    """The mark that the first rows prove. A sheet or JSON has no delimiter, and mixes real numbers with text."""
    sample = frame.head(min(_SAMPLE, 20_000 // max(frame.shape[1], 1) + 1)).to_numpy().ravel()
    cells = _bare(pd.Series(sample, dtype=TEXT))
    point, comma = (fully_match(cells, _NUMBER[mark]) for mark in _NUMBER)
    has_points, has_commas = (point & ~comma).any(), (comma & ~point).any()
    if has_commas and (has_points or delimiter in (",", None)):
        return "unknown" if has_points and delimiter == "," else "doubtful"
    if has_points or has_commas:
        return "," if has_commas else "."
    return "doubtful" if delimiter == ";" else "unknown"


def may_group_by_points(cells: "pd.Series[str]", mark: DecimalMark) -> bool:
    """Whether cells that a computer reads as numbers, such as `1.234`, may be a thousand times larger."""
    return mark in (",", "doubtful") and bool(
        fully_match(cells, _EITHER).all() and cells.str.contains(".", regex=False).any()
    )


def look_written(cells: "pd.Series[str]") -> "pd.Series[bool]":
    return fully_match(_bare(cells), "|".join(_NUMBER.values()))


def fit_either_mark(cells: "pd.Series[str]") -> bool:
    """Whether nothing in the cells, as in `1,234` and `950`, tells decimals from thousands."""
    bare = _bare(cells)
    fit_both = all(fully_match(bare, pattern).all() for pattern in _NUMBER.values())
    return fit_both and not pass_for_decimal_points(cells).any()


def pass_for_decimal_points(cells: "pd.Series[str]") -> "pd.Series[bool]":
    """Which cells, such as `1.234` and `$1,234`, are taken to have a decimal point if nothing proves a comma."""
    is_taken = cells.str.contains(".", regex=False) | (
        cells.str.contains(",", regex=False) & cells.str.contains(_POINT_CURRENCY)
    )
    return is_taken & fully_match(_bare(cells), _NUMBER["."])


def plain_spelling(
    cells: "pd.Series[str]", mark: DecimalMark
) -> "tuple[pd.Series[str], NumberFormat] | None":
    """Respell cells, none of them missing, as plain numbers, and say how they were written. None for labels."""
    if not look_written(cells[:_SAMPLE]).all():
        return None
    bare = _bare(cells)
    fitting = [each for each, pattern in _NUMBER.items() if fully_match(bare, pattern).all()]
    if not fitting:
        return None
    if len(fitting) > 1 and (marked := bare.str.contains("[.,]")).any():
        if mark in fitting:
            fitting = [mark]
        elif bare.str.contains(",").any() and cells[marked].str.contains(_POINT_CURRENCY).all():
            fitting = ["."]
        elif mark == "doubtful" or bare.str.contains(",").any():
            raise _unclear(cells, marked, "whose mark may set off decimals or thousands")
    bare = bare.str.replace(f"[{',' if fitting[0] == '.' else '.'}{_GAP}]", "", regex=True).str.replace(
        ",", "."
    )
    has_unit = cells.str.contains(_UNIT)
    if not has_unit.any():
        return bare, NumberFormat(fitting[0])
    unit = re.findall(_UNIT, cells[has_unit].iloc[0])[0]
    needs_unit = bare.astype("float64") != 0 if unit == "%" else has_unit
    if (other := needs_unit & ~cells.str.contains(unit, regex=False)).any():
        raise _unclear(cells, other, f"but also {listing(cells[has_unit][:1])}, in another unit")
    return bare + "e-2" if unit == "%" else bare, NumberFormat(fitting[0], unit)


def first_percentage(cells: "pd.Series[Any]") -> str | None:
    head = cells.dropna()[:_SAMPLE].astype(TEXT)
    return next(iter(head[head.str.contains("%", regex=False)]), None)


def _unclear(cells: "pd.Series[str]", where: "pd.Series[bool]", why: str) -> RulewoodError:
    return RulewoodError(
        f"Row {where.idxmax() + 1:,} of column {cells.name!r} holds {cells[where].iloc[0]!r}, {why}. "  # type: ignore[operator]
        "Save that column as plain numbers, such as 1234 or 1234.5, or name it in exclude_columns."
    )


def _bare(cells: "pd.Series[str]") -> "pd.Series[str]":
    """Without a unit, and with any minus in front."""
    cells = cells.str.normalize("NFKC").str.replace("[\u2212\u2013]", "-", regex=True)
    cells = cells.str.replace(f" ?(?:{_UNIT}) ?", "", n=1, regex=True).str.strip().str.removeprefix("+")
    return cells.str.replace(r"^\((.*)\)$", r"-\1", regex=True).str.replace(r"^(.*)-$", r"-\1", regex=True)
