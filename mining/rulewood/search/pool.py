"""The splits that a search may use, column by column, and the conditions that they stand for."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rulewood.arrays import Bools, Floats, Ints
from rulewood.frames.features import Feature
from rulewood.rules import Condition, InSet, Interval, InTuples, Label, Missing, merge_conditions

NO_LITERAL = -1
# More than any rule is worth. It is finite, since costs are multiplied by zero.
BARRED = 1e9

Literals = tuple[int, ...]
"""A rule during the search: sorted literals, all of which must hold."""

# What a literal costs in the search, in units of a plain one: a long set has to earn the space it takes.
_COST_PER_LABEL = 0.1
_COST_PER_TUPLE_VALUE = 0.25


@dataclass(frozen=True, eq=False)
class Thresholds:
    """Splits of numbers or ordered labels. Those with the same side for a missing value are together, and rise."""

    feature: Feature
    edges: Floats
    missing_left: Bools
    costs: Floats
    """For each split, or shaped (splits, 2) for its left and its right literal."""
    never_missing: bool = False
    """No Train value is missing, so a missing value passes neither side."""
    order: tuple[Label, ...] | None = None
    """For an ordered category, its labels. The edges are then places among them."""
    missing_split: Missing | None = None
    """One more split after those of the edges, which sends only missing values left."""

    def condition(self, split: int, right: bool) -> Condition:
        if self.missing_split and split == len(self.edges):
            return self.missing_split.negate() if right else self.missing_split
        left = Interval(
            self.feature.name,
            high=float(self.edges[split]),
            missing=bool(self.missing_left[split]),
            marker=self.feature.marker,
        )
        side = left.negate() if right else left
        if self.order and left.high == np.inf:
            return Missing(self.feature.name, negated=not right)
        return (replace(side, missing=False) if self.never_missing else side).on_ranks(self.order)

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.feature.name,)


@dataclass(frozen=True, eq=False)
class Tests:
    """Splits by any other conditions on the same columns."""

    sides: Sequence[tuple[Condition, Condition]]
    """For each split, the conditions of its left and right rows."""
    costs: Floats

    def condition(self, split: int, right: bool) -> Condition:
        return self.sides[split][right]

    @property
    def columns(self) -> tuple[str, ...]:
        return self.sides[0][0].columns


@dataclass(frozen=True, eq=False)
class SplitPool:
    """Splits are numbered on through the axes. Split `s` gives literal `2 * s` for its left rows, then the right."""

    axes: Sequence[Thresholds | Tests]
    paths: Ints
    """Rules to start from: the last few literals on the way to each of the model's nodes, padded with NO_LITERAL."""

    @cached_property
    def first_split(self) -> Ints:
        """The number of each axis's first split, and last the count of all."""
        return np.cumsum([0, *(len(axis.costs) for axis in self.axes)])

    def condition(self, literal: int) -> Condition:
        split, right = divmod(literal, 2)
        axis = int(np.searchsorted(self.first_split, split, side="right")) - 1
        return self.axes[axis].condition(split - int(self.first_split[axis]), bool(right))

    def conditions(self, literals: Iterable[int]) -> tuple[Condition, ...]:
        return merge_conditions(map(self.condition, literals))


def reading_cost(test: Condition) -> float:
    if isinstance(test, InTuples):
        return len(test.parts) * (1 + _COST_PER_TUPLE_VALUE * max(len(test.tuples) - 1, 0))
    if isinstance(test, InSet):
        return 1 + _COST_PER_LABEL * max(len(test.labels) - 1, 0)
    return 1.0
