"""Tests on one column. Each says for itself what a missing value does."""

import math
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Annotated, Literal

import numpy as np
from pydantic import PlainSerializer

from rulewood.arrays import Bools, Floats
from rulewood.config import Text
from rulewood.rules.columns import Columns, Label, label_order
from rulewood.rules.text import (
    DEFAULT_TEXT,
    label_text,
    missing_text,
    name_text,
    number_text,
    set_text,
    words_of,
)

# JSON has no infinity, and pydantic's default would write an infinite bound as null: no bound at all.
Bound = Annotated[float, PlainSerializer(lambda x: x if math.isfinite(x) else str(x), when_used="json")]

LIGHTGBM_ZERO = float(np.float32(1e-35))
"""LightGBM reads every number up to this size as 0, so its splits at zero lie here."""
# Smaller numbers round to 0 in float32, and larger ones to infinity.
_FLOAT32_ZERO, _FLOAT32_MAX = 2.0**-150, float(np.finfo(np.float32).max)
_BLANK_TEXTS = frozenset({"", " "})


@dataclass(frozen=True)
class Marker:
    """A finite value that a model reads as missing.

    Every float64 from `low` to `high`, both included, counts: models compare it in float32 or with a tolerance.
    """

    value: Bound
    low: Bound
    high: Bound

    def mask(self, numbers: Floats) -> Bools:
        return (numbers >= self.low) & (numbers <= self.high)

    @property
    def is_only_zero(self) -> bool:
        """Whether it is 0 and what float32 rounds to 0, as the gaps of a sparse matrix are to XGBoost."""
        return self.value == 0 and self.high <= _FLOAT32_ZERO


@dataclass(frozen=True)
class Rendered:
    """What every condition has: its text, and a mark when it is not exact."""

    approximate: str | None = field(default=None, kw_only=True)
    """Why this condition may route some rows otherwise than the model does."""

    @property
    def text(self) -> str:
        return self.render(DEFAULT_TEXT)

    def render(self, style: Text) -> str:
        """The condition's text, with long sets shortened as `style` says."""
        text = self._body(style)
        return f"{text}; approximate: {self.approximate}" if self.approximate else text

    def _body(self, style: Text) -> str:
        raise NotImplementedError

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class OnColumn(Rendered):
    column: str

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)

    def _body(self, style: Text) -> str:
        return self._render(name_text(self.column), style)

    def _render(self, name: str, style: Text) -> str:
        raise NotImplementedError


@dataclass(frozen=True)
class Interval(OnColumn):
    """`low < column <= high`, compared in float64. A bound of None is no bound."""

    low: Bound | None = None
    high: Bound | None = None
    missing: bool = False
    """Whether a missing value passes."""
    low_closed: bool = False
    high_closed: bool = True
    marker: Marker | None = None
    model_low: Bound | None = field(default=None, compare=False)
    """The model's own bound, when `low` is a readable one that stands in for it."""
    model_high: Bound | None = field(default=None, compare=False)
    type: Literal["interval"] = field(default="interval", repr=False)

    def contains(self, numbers: Floats) -> Bools:
        """Which numbers lie between the bounds. NaN never does."""
        inside: Bools | None = None
        if self.low is not None:
            inside = numbers >= self.low if self.low_closed else numbers > self.low
        if self.high is not None:
            below = numbers <= self.high if self.high_closed else numbers < self.high
            inside = below if inside is None else inside & below
        return ~np.isnan(numbers) if inside is None else inside

    def mask(self, columns: Columns) -> Bools:
        numbers = columns.numbers(self.column)
        passes = self.contains(numbers)
        if self.missing:
            passes |= np.isnan(numbers)
        if self.marker:
            passes[self.marker.mask(numbers)] = self.missing
        return passes

    @property
    def is_empty(self) -> bool:
        """Whether no number lies between the bounds."""
        low, low_closed = (-math.inf, True) if self.low is None else (self.low, self.low_closed)
        high, high_closed = (math.inf, True) if self.high is None else (self.high, self.high_closed)
        return low > high or (low == high and not (low_closed and high_closed))

    @property
    def marker_matters(self) -> bool:
        """Whether the bounds alone would send the marker another way than a missing value goes."""
        if self.marker is None:
            return False
        probes = np.array([self.marker.low, self.marker.value, self.marker.high])
        return bool((self.contains(probes) != self.missing).any())

    def negate(self) -> "Interval":
        """The condition that holds on exactly the other rows. Only for a single bound."""
        if (self.low is None) == (self.high is None):
            raise ValueError(f"The opposite of {self.text} is not one interval.")
        return replace(
            self,
            low=self.high,
            high=self.low,
            missing=not self.missing,
            low_closed=self.high is not None and not self.high_closed,
            high_closed=self.low is None or not self.low_closed,
            model_low=self.model_high,
            model_high=self.model_low,
        )

    def on_ranks(self, order: tuple[Label, ...] | None) -> "Interval | InSet":
        """What bounds on `Columns.ranks` say of the column itself, which has this `order` or none."""
        if order is None:
            return self
        inside = self.contains(np.arange(len(order), dtype=np.float64))
        return InSet(self.column, tuple(compress(order, inside)), missing=self.missing, order=order)

    @property
    def as_written(self) -> "Interval":
        """The interval as its text states it, with 0 for an edge of what a model reads as 0."""
        written = self
        if self.low is not None and _is_edge_of_zero(self.low):
            written = replace(written, low=0.0, low_closed=self.low < 0)
        if self.high is not None and _is_edge_of_zero(self.high):
            written = replace(written, high=0.0, high_closed=self.high > 0)
        return written

    def _render(self, name: str, style: Text) -> str:
        if plainer := self._with_infinity_missing():
            return plainer._render(name, style)
        text = self.as_written._bounds_text(name)
        if not self.marker_matters:
            passing = self.contains(np.array([0.0, 1.0])).tolist()
            return (_one_of_two(self, passing, style) or text) + _or_missing(self, style)
        if self.marker and self.marker.is_only_zero:
            # Zero comes first, since on a 0/1 column it decides and the bound does not.
            return f"{name} = 0 or {text} or missing" if self.missing else f"{name} != 0 and {text}"
        return text + _or_missing(self, style) + _marker_text(self.marker)

    def _with_infinity_missing(self) -> "Interval | Missing | None":
        """CatBoost parts missing values from the rest at an end of float32, so an infinity goes with them."""
        for sign, inner, outer in ((-1, self.low, self.high), (1, self.high, self.low)):
            edge, infinity = sign * _FLOAT32_MAX, Marker(*[sign * math.inf] * 3)
            if self.marker or not _is_near(outer if self.missing else inner, edge):
                continue
            if (inner if self.missing else outer) is None:
                return Missing(self.column, not self.missing, infinity)
            if not self.missing:
                rest = replace(self, low=None) if sign < 0 else replace(self, high=None)
                return replace(rest, marker=infinity)
        return None

    def _bounds_text(self, name: str) -> str:
        if self.high is None:
            low = -math.inf if self.low is None else self.low
            text = f"{name} {'>=' if self.low_closed or self.low is None else '>'} {number_text(low)}"
        elif self.low == self.high and not self.is_empty:
            text = f"{name} = {number_text(self.high)}"
        else:
            text = f"{name} {'<=' if self.high_closed else '<'} {number_text(self.high)}"
            if self.low is not None:
                text = f"{number_text(self.low)} {'<=' if self.low_closed else '<'} {text}"
        return text


@dataclass(frozen=True)
class InSet(OnColumn):
    """`column in labels`, or `not in` when negated. A label that is not listed fails `in` and passes `not in`."""

    labels: tuple[Label, ...]
    negated: bool = False
    missing: bool = False
    """Whether a missing value passes, whichever way the set is read."""
    order: tuple[Label, ...] = field(default=(), compare=False, repr=False, kw_only=True)
    """The column's labels, lowest first, if they have an order. A run of them then reads as a range."""
    type: Literal["in_set"] = field(default="in_set", repr=False)

    def __post_init__(self) -> None:
        # One order, so that equal sets are equal conditions.
        object.__setattr__(self, "labels", tuple(sorted(set(self.labels), key=label_order)))

    def mask(self, columns: Columns) -> Bools:
        codes, code_of = columns.label_codes(self.column, self.labels)
        passes = np.full(len(code_of) + 1, self.negated)
        passes[[code_of[label] for label in self.labels if label in code_of]] = not self.negated
        # Code -1, for missing, picks the last entry.
        passes[-1] = self.missing
        return passes.take(codes)

    def negate(self) -> "InSet":
        return replace(self, negated=not self.negated, missing=not self.missing)

    def within(self, order: tuple[Label, ...]) -> "InSet":
        """The set as the labels of `order` that pass it. A label outside the order then fails."""
        listed = set(self.labels)
        passing = tuple(label for label in order if (label in listed) != self.negated)
        return replace(self, labels=passing, negated=False, order=order)

    def with_blank_text_as_missing(self) -> "InSet":
        """The set in which an empty text, as a form sends it, goes the way of a missing value."""
        if not any(isinstance(label, str) for label in self.labels):
            return self
        labels = set(self.labels) - _BLANK_TEXTS
        return replace(self, labels=(*labels, *(_BLANK_TEXTS if self.missing != self.negated else ())))

    @property
    def as_written(self) -> "InSet":
        """The set as its text states it, without the empty texts that the words for a missing value cover."""
        if self.missing == self.negated or not _BLANK_TEXTS.issubset(self.labels):
            return self
        return replace(self, labels=tuple(set(self.labels) - _BLANK_TEXTS))

    @property
    def run(self) -> tuple[Label, ...]:
        """The labels, lowest first, if they follow each other in `order`. Else empty."""
        listed = set(self.labels)
        first = next((place for place, label in enumerate(self.order) if label in listed), 0)
        run = self.order[first : first + len(listed)]
        return run if set(run) == listed else ()

    def _render(self, name: str, style: Text) -> str:
        if (written := self.as_written) is not self:
            return (written if written.labels else Missing(self.column, self.negated))._render(name, style)
        passing = [(value in self.labels) != self.negated for value in (0, 1)]
        text = _one_of_two(self, passing, style) or f"{name} {self._members_text(style)}"
        return text + _or_missing(self, style)

    def _members_text(self, style: Text) -> str:
        if len(run := self.run) < 2:
            return f"{'not in' if self.negated else 'in'} {set_text(self.labels, label_text, style)}"
        # In words, since `grade >= "C"` would read as a comparison of text.
        lowest, highest = label_text(run[0]), label_text(run[-1])
        at_bottom, at_top = run[0] == self.order[0], run[-1] == self.order[-1]
        if self.negated or at_bottom == at_top:
            return f"is {'not ' * self.negated}from {lowest} to {highest}"
        return f"is {highest} or below" if at_bottom else f"is {lowest} or above"


@dataclass(frozen=True)
class Missing(OnColumn):
    """`column is missing`, or `is not missing` when negated."""

    negated: bool = False
    marker: Marker | None = None
    of_numbers: bool = field(default=False, compare=False, kw_only=True)
    """The column is read as numbers, so a blank cell is missing. Among labels it is a label."""
    type: Literal["missing"] = field(default="missing", repr=False)

    @property
    def missing(self) -> bool:
        """Whether a missing value passes."""
        return not self.negated

    def mask(self, columns: Columns) -> Bools:
        as_numbers = self.of_numbers or self.marker
        absent = np.isnan(columns.numbers(self.column)) if as_numbers else columns.is_missing(self.column)
        if self.marker:
            absent = absent | self.marker.mask(columns.numbers(self.column))
        return ~absent if self.negated else absent

    def negate(self) -> "Missing":
        return replace(self, negated=not self.negated)

    def _render(self, name: str, style: Text) -> str:
        if self.marker and self.marker.is_only_zero:
            return f"{name} != 0" if self.negated else f"{name} = 0 or missing"
        if (why := words_of(self.column, style).missing) and not self.marker:
            return f"{name} has a value" if self.negated else f"{name}: {why}"
        return f"{name} {'is not' if self.negated else 'is'} missing{_marker_text(self.marker)}"


def _is_edge_of_zero(bound: float) -> bool:
    # A step that casts to float32 moves the edge a little. A plain 1e-35 is someone's own number.
    return abs(bound) != 1e-35 and (
        _is_near(abs(bound), LIGHTGBM_ZERO) or _is_near(abs(bound), _FLOAT32_ZERO)
    )


def _is_near(bound: float | None, edge: float) -> bool:
    return bound is not None and math.isclose(bound, edge, rel_tol=1e-6)


def _one_of_two(condition: OnColumn, passing: list[bool], style: Text) -> str | None:
    """Name the one value that passes, if the column has only 0 and 1. `passing` answers for each."""
    values = words_of(condition.column, style).zero_and_one
    return f"{name_text(condition.column)} {values[passing[1]]}" if values and sum(passing) == 1 else None


def _or_missing(condition: Interval | InSet, style: Text) -> str:
    return f" or {missing_text(condition.column, style)}" if condition.missing else ""


def _marker_text(marker: Marker | None) -> str:
    return f"; {number_text(marker.value)} counts as missing" if marker else ""
