"""A bound on a weighted sum of columns, distances or values of a series."""

import math
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from rulewood.arrays import Bools, Floats
from rulewood.config import Text
from rulewood.errors import RulewoodError
from rulewood.rules.columns import Columns
from rulewood.rules.conditions import Bound, Rendered
from rulewood.rules.terms import SQL_METRICS, Distance, Element, Shapelet, Term, Value, added, finite
from rulewood.rules.text import number_text

__all__ = ["SQL_METRICS", "Distance", "Element", "Linear", "Shapelet", "Term", "Value"]


@dataclass(frozen=True)
class Linear(Rendered):
    """`sum of weight * term <= bound`, or `> bound` when `above`. The sum runs left to right in float64."""

    terms: tuple[tuple[float, Term], ...]
    bound: Bound
    above: bool = False
    missing: bool = False
    """Whether a row passes when an input is missing or the sum is NaN."""
    type: Literal["linear"] = field(default="linear", repr=False)

    def __post_init__(self) -> None:
        if not self.terms or math.isnan(self.bound):
            raise RulewoodError("A linear condition needs at least one term, and a bound that is not NaN.")
        weights, terms = zip(*self.terms, strict=True)
        object.__setattr__(self, "terms", tuple(zip(finite(weights, "weights"), terms, strict=True)))
        for name, kind in (("bound", float), ("above", bool), ("missing", bool)):
            object.__setattr__(self, name, kind(getattr(self, name)))

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for _, term in self.terms for name in term.columns))

    def values(self, columns: Columns) -> Floats:
        """Each row's sum; NaN where an input is missing."""
        with np.errstate(all="ignore"):
            return added(weight * term.values(columns) for weight, term in self.terms)

    def mask(self, columns: Columns) -> Bools:
        sums = self.values(columns)
        passes = sums > self.bound if self.above else sums <= self.bound
        return passes | np.isnan(sums) if self.missing else passes

    def negate(self) -> "Linear":
        return replace(self, above=not self.above, missing=not self.missing)

    @property
    def sum_text(self) -> str:
        """What is compared with the bound."""
        text = ""
        for weight, term in self.terms:
            sign = (" - " if weight < 0 else " + ") if text else "-" * (weight < 0)
            text += sign + (term.text if abs(weight) == 1 else f"{number_text(abs(weight))} * {term.text}")
        return text

    def _body(self, style: Text) -> str:
        if self.bound == math.inf and self.above == self.missing:
            return f"{self.sum_text} {'is' if self.missing else 'is not'} missing"
        text = (
            self._comparison() or f"{self.sum_text} {'>' if self.above else '<='} {number_text(self.bound)}"
        )
        return f"{text} or missing" if self.missing else text

    def _comparison(self) -> str | None:
        """The words for one distance against another. A tie counts as nearer."""
        if self.bound != 0 or sorted(weight for weight, _ in self.terms) != [-1, 1]:
            return None
        match [term for _, term in sorted(self.terms, key=lambda pair: -pair[0])]:
            case [Distance() as first, Distance() as second] if first.metric == second.metric:
                by = "" if first.metric == "euclidean" else f" by {first.metric} distance"
                one, other = first.reference, second.reference + by
            case [Shapelet() as shape, Shapelet() as rival]:
                one, other = shape.reference, rival.reference
            case _:
                return None
        return f"farther from {one} than from {other}" if self.above else f"nearer to {one} than to {other}"
