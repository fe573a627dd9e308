"""Reading text such as 2024-01-31T13:05:00+01:00 as a time with a zone, as DuckDB loads it."""

from typing import Any

import pandas as pd

from rulewood.errors import RulewoodError
from rulewood.frames.cells import without_blanks
from rulewood.frames.times import read_times
from rulewood.text import fully_match

_DAY = r"\d{4}-\d\d-\d\d"
_CLOCK = r"[ T]\d\d:\d\d(:\d\d(\.\d{1,9})?)?"
_ZONE = r"(Z|[-+]\d\d(:?\d\d)?)"
_HEAD = 100


def zoned_times(cells: "pd.Series[str]") -> "pd.Series[Any] | None":
    """Text as times in UTC, if every cell is blank or an ISO time, and some have a zone."""
    # The first cells settle it for most columns, which spares a pass over the rest.
    for part in (cells.iloc[:_HEAD], cells):
        text = without_blanks(part).dropna().str.strip()
        if not fully_match(text, f"{_DAY}({_CLOCK}{_ZONE}?)?").all():
            return None
    if not fully_match(text, _DAY + _CLOCK + _ZONE).any():
        return None
    try:
        return pd.Series(read_times(without_blanks(cells)).dt.tz_localize("UTC"))
    except RulewoodError:
        return None
