"""The steps that an export takes from a cell of the user's own table to the value that the rules test."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class LabelReading:
    """The cell is taken as text. Unless it is `kept`, it is looked up without its outer `spaces`."""

    spaces: str = ""
    kept: tuple[str, ...] = ()
    """The labels whose outer spaces belong to them."""
    missing: tuple[str, ...] = ()
    spellings: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class NumberReading:
    """Text loses its outer `spaces`, is looked up in `missing` and `zeros`, and is then respelled as a number."""

    spaces: str = " "
    missing: tuple[str, ...] = ()
    zeros: tuple[str, ...] = ()
    replacements: tuple[tuple[str, str], ...] = ()
    """Made in this order."""
    minus_last: bool = False
    percent: bool = False
    needs_text: bool = False
    """Whether a loader that guesses types loses the value, as it does with `1.000` for a thousand."""


@dataclass(frozen=True)
class BooleanReading:
    """True and false, in any letter case or as 1 and 0, become 1 and 0. Any other cell is missing."""

    spaces: str = " "


@dataclass(frozen=True)
class DurationReading:
    """A duration becomes its length in days."""


@dataclass(frozen=True)
class TimeReading:
    """Text like 2024-01-31 13:05:00 loses its outer `spaces` and, unless it is `missing`, becomes a time."""

    spaces: str = " "
    missing: tuple[str, ...] = ("",)


@dataclass(frozen=True)
class ZonedTimeReading(TimeReading):
    """The same for text like 2024-01-31T13:05:00+01:00, which becomes a time where it is used."""


Reading = LabelReading | NumberReading | BooleanReading | DurationReading | TimeReading
