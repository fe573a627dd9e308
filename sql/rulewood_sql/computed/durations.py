"""Lengths of time, as users type them and as sentences say them."""

import re
from decimal import Decimal

from rulewood.errors import RulewoodError

MINUTE, HOUR, DAY = 60, 3_600, 86_400
MICROSECONDS = 1_000_000
_LONGEST = 36_500 * DAY
_UNITS = {"day": DAY, "hour": HOUR, "minute": MINUTE, "second": 1}
_SPELLINGS = {
    spelling: seconds
    for spellings, seconds in {
        "s sec secs second seconds": 1,
        "m min mins minute minutes": MINUTE,
        "h hr hrs hour hours": HOUR,
        "d day days": DAY,
        "w week weeks": 7 * DAY,
    }.items()
    for spelling in spellings.split()
}


def parse_duration(text: str, what: str = "The duration") -> int:
    """Read "90s", "15m", "1.5h", "7d" or "2 weeks" as whole seconds. Errors start with `what`."""
    found = re.fullmatch(r"\s*([0-9]{1,12}(?:\.[0-9]{1,6})?)\s*([A-Za-z]+)\s*", str(text))
    # A capital M is as often a month as a minute.
    if found and found[2] != "M" and (unit := _SPELLINGS.get(found[2].lower())):
        seconds = Decimal(found[1]) * unit
        if seconds == int(seconds) and seconds <= _LONGEST:
            return int(seconds)
    raise RulewoodError(
        f"{what} {text!r} is not a length of time in whole seconds, up to 100 years. "
        "Write a number and one of s, m (minutes), h, d or w, such as '15m' or '30d'."
    )


def in_largest_unit(seconds: int) -> tuple[int, str]:
    """7,200 is (2, "hour")."""
    unit = next(unit for unit, length in _UNITS.items() if seconds % length == 0)
    return seconds // _UNITS[unit], unit


def short_duration(seconds: int) -> str:
    """As `parse_duration` reads it: "7d"."""
    count, unit = in_largest_unit(seconds)
    return f"{count}{unit[0]}"


def duration_words(seconds: int) -> str:
    """For a sentence: "7 days"."""
    count, unit = in_largest_unit(seconds)
    return f"{count} {unit}{'' if count == 1 else 's'}"
