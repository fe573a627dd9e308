"""Codes such as `007` that were taken for numbers on their way here, as by a spreadsheet or `read_csv`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from rulewood.errors import RulewoodError, listing
from rulewood.text import TEXT, fully_match

_AS_NUMBER = r"(0|[1-9][0-9]*)(\.0)?"
_CODE = r"\+?[0-9]+"
_PADDED = r"[0+][0-9]+"


def as_whole_numbers(ids: "pd.Series[Any]") -> "pd.Series[Any]":
    """Ids that an empty cell turned into floats, since a long float is written with an exponent."""
    if ids.dtype.kind != "f" or (ids.dropna() % 1 != 0).any():
        return ids
    if ids.abs().gt(2.0 ** (np.finfo(ids.dropna().to_numpy().dtype).nmant + 1)).any():
        raise RulewoodError(
            f"Column {ids.name!r} holds ids as floats, which have lost their last digits. Read that column as text."
        )
    return ids.astype("Int64")


def restored_codes(
    cells: "pd.Series[Any]", known: Callable[[], "pd.Series[Any]"], *, were_numbers: bool
) -> "pd.Series[Any]":
    """Spell each whole number in a column of text as the known code that it stands for. Raises if several do.

    Where the known codes are padded to one width, new ones are too, so that they meet again in later rows.
    """
    distinct = pd.Series(cells.dropna().unique(), dtype=TEXT)
    bare = distinct[fully_match(distinct, _AS_NUMBER)]
    if bare.empty:
        return cells
    labels = known()
    if not were_numbers:
        bare = bare[~bare.isin(labels)]
    codes, numbers = labels[fully_match(labels, _CODE)], bare.str.removesuffix(".0")
    if width := _padded_width(codes):
        restored = numbers.str.zfill(width)
    elif codes.empty or (not were_numbers and fully_match(distinct, _PADDED).any()):
        # Text that has kept some zeros has lost none, so its `7` is another code than `007`.
        return cells
    else:
        restored = _looked_up(str(cells.name), numbers, codes)
    changes = pd.Series(restored.array, index=bare.array)[(restored != bare).to_numpy()]
    text = cells.astype(TEXT)
    return text.mask(text.isin(changes.index), text.map(changes)) if len(changes) else cells


def _padded_width(codes: "pd.Series[str]") -> int | None:
    """The width to which zeros fill up every shorter number, if there is one."""
    widths = codes[fully_match(codes, _PADDED)].str.len()
    if widths.empty or widths.max() > codes.str.len().min() or codes.str.startswith("+").any():
        return None
    return int(widths.max())


def _looked_up(name: str, numbers: "pd.Series[str]", codes: "pd.Series[str]") -> "pd.Series[str]":
    by_number = pd.Series(codes.array, index=codes.str.replace(r"^\+?0*([0-9])", r"\1", regex=True).array)
    by_number = by_number[by_number.index.isin(numbers)]
    if by_number.index.has_duplicates:
        number = by_number.index[by_number.index.duplicated()][0]
        raise RulewoodError(
            f"Column {name!r} holds {number}, which could be any of {listing(by_number.loc[[number]])}. "
            "Read that column as text, with its leading zeros."
        )
    return numbers.mask(numbers.isin(by_number.index), numbers.map(by_number))
