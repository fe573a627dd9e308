"""Conditions that hold to a degree, from 0 to 1: their membership."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NoReturn

import numpy as np

from rulewood.arrays import Bools, Floats
from rulewood.config import Text
from rulewood.errors import RulewoodError
from rulewood.rules.columns import Columns, Label
from rulewood.rules.conditions import Bound, InSet, OnColumn
from rulewood.rules.text import missing_text, name_text, number_text

if TYPE_CHECKING:
    from rulewood.rules.kinds import Condition

FIRING_STRENGTH = 0.5
"""A fuzzy rule fires from this strength up."""


@dataclass(frozen=True)
class Graded(OnColumn):
    """What the fuzzy conditions share."""

    def membership(self, columns: Columns) -> Floats:
        raise NotImplementedError

    def mask(self, columns: Columns) -> Bools:
        """Where this condition would fire alone. A rule multiplies memberships, so ask the rule."""
        return self.membership(columns) >= FIRING_STRENGTH

    def negate(self) -> NoReturn:
        raise ValueError(f"The opposite of {self.text} is not one condition.")


@dataclass(frozen=True)
class Fuzzy(Graded):
    """A trapezoid `(a, b, c, d)`: 0 up to a, 1 from b to c with both included, 0 from d, and straight between."""

    term: str
    corners: tuple[Bound, Bound, Bound, Bound]
    """An infinite a or d is an open shoulder: the membership stays 1 on that side."""
    unobserved: float
    """The membership of a missing value."""
    type: Literal["fuzzy"] = field(default="fuzzy", repr=False)

    def __post_init__(self) -> None:
        a, b, c, d = (float(corner) + 0.0 for corner in self.corners)
        in_order = a <= b <= c <= d
        b, c = a if a == -math.inf else b, d if d == math.inf else c
        if not in_order or math.inf in (b - a, d - c):
            raise RulewoodError(
                f"The term {self.term!r} of {self.column!r} has the corners {self.corners}. "
                "Give four numbers in rising order, with slopes of finite width."
            )
        object.__setattr__(self, "corners", (a, b, c, d))
        object.__setattr__(self, "unobserved", _degree(self.unobserved))

    def membership(self, columns: Columns) -> Floats:
        return self.degrees(columns.numbers(self.column))

    def degrees(self, numbers: Floats) -> Floats:
        """The membership of each number. The SQL and Python exports repeat this arithmetic to the bit."""
        a, b, c, d = self.corners
        # Far from a slope the quotient may overflow, and is clipped all the same.
        with np.errstate(over="ignore"):
            rising = (numbers - a) / (b - a) if a < b else numbers >= b
            falling = (d - numbers) / (d - c) if c < d else numbers <= c
        degrees: Floats = np.minimum(rising, falling, dtype=np.float64).clip(0.0, 1.0)
        degrees += 0.0  # No negative zero.
        degrees[np.isnan(numbers)] = self.unobserved
        return degrees

    def _render(self, name: str, style: Text) -> str:
        a, b, c, d = map(number_text, self.corners)
        if b == c:
            top = f"1 at {b}"
        elif b == "-inf":
            top = f"1 up to {c}"
        else:
            top = f"1 from {b}" if c == "inf" else f"1 from {b} to {c}"
        parts = [
            *([f"0 at {a}"] if a != b else [] if a == "-inf" else [f"0 below {a}"]),
            top,
            *([f"0 at {d}"] if c != d else [] if d == "inf" else [f"0 above {d}"]),
        ]
        return f"{name} is {name_text(self.term)} [{', '.join(parts)}; {_if_missing(self, style)}]"


@dataclass(frozen=True)
class FuzzyLabel(Graded):
    """1 for a label in `labels`, 0 for any other, and `unobserved` for a missing value."""

    labels: tuple[Label, ...]
    unobserved: float
    order: tuple[Label, ...] = field(default=(), compare=False, repr=False, kw_only=True)
    """As `InSet.order`."""
    type: Literal["fuzzy_label"] = field(default="fuzzy_label", repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "labels", self.crisp().labels)
        object.__setattr__(self, "unobserved", _degree(self.unobserved))

    def crisp(self, missing: bool = False) -> InSet:
        return InSet(self.column, self.labels, missing=missing, order=self.order)

    def membership(self, columns: Columns) -> Floats:
        codes, _ = columns.label_codes(self.column, self.labels)
        return np.where(codes < 0, self.unobserved, self.crisp().mask(columns))

    def _render(self, name: str, style: Text) -> str:
        return f"{self.crisp().render(style)} [{_if_missing(self, style)}]"


def membership_of(condition: "Condition", columns: Columns) -> Floats:
    """Any condition's membership: 0 or 1 for a crisp one."""
    if isinstance(condition, Graded):
        return condition.membership(columns)
    return condition.mask(columns).astype(np.float64)


def _degree(unobserved: float) -> float:
    if not 0 <= unobserved <= 1:
        raise RulewoodError(f"unobserved={unobserved!r} is no membership. Give a number from 0 to 1.")
    return float(unobserved) + 0.0


def _if_missing(condition: Fuzzy | FuzzyLabel, style: Text) -> str:
    unobserved, missing = condition.unobserved, missing_text(condition.column, style)
    # One over the number of terms is the usual value, and is exact and short as a fraction.
    terms = round(1 / unobserved) if unobserved > 1e-6 else 0
    is_fraction = terms > 0 and 1 / terms == unobserved and len(number_text(unobserved)) > 6
    return f"{f'1/{terms}' if is_fraction else number_text(unobserved)} if {missing}"
