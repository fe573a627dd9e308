"""Where a set's rules fire, as bitsets, and what that makes the set flag."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rulewood.arrays import Bools, Floats, Ints
from rulewood.review.findings import Sided, Totals
from rulewood.review.kernels import Bits, crossing, members, shared_cells, sum_by_slot
from rulewood.rules import Rule, RuleSet
from rulewood.scoring.tally import Tally, Truth

TRAIN, TEST, NEITHER = range(3)
"""The slices of a review's tally."""


def packed(masks: Iterable[Bools], n_masks: int, n_cells: int) -> Bits:
    """Pack masks one at a time, so that they are never all in memory."""
    octets = np.zeros((n_masks, 8 * -(-n_cells // 64)), dtype=np.uint8)
    for row, mask in zip(octets, masks, strict=True):
        row[: -(-n_cells // 8)] = np.packbits(mask, bitorder="little")
    return octets.view("<u8")


def bits_of(mask: Bools) -> Bits:
    bits: Bits = packed([mask], 1, len(mask))[0]
    return bits


def only_flags(rule: Rule) -> bool:
    """Whether the rule can add alerts, and never take one away."""
    return bool(rule.conditions) and not rule.exempts and not rule.speaks_against


def row_tally(truth: Truth) -> Tally:
    """Make each row a cell of its own, so that its columns can still be looked up."""
    assert truth.slice is not None
    weight = truth.full_weight
    return Tally(
        fired=np.empty((len(weight), 0), dtype=np.bool_),
        label=truth.label,
        decided=None,
        group=truth.group,
        rows=truth.labelled.astype(np.int64),
        weight=weight,
        squared_weight=weight**2,
        net_value=None if truth.net_value is None else truth.net_value * weight,
        unlabelled_rows=0,
        classes=(),
        slice=np.where(truth.labelled, truth.slice, NEITHER),
    )


@dataclass(frozen=True, eq=False)
class Counter:
    """Adds up any cells of a tally whose slices are TRAIN, TEST and NEITHER."""

    tally: Tally

    @cached_property
    def sides(self) -> Ints:
        assert self.tally.slice is not None
        return self.tally.slice.astype(np.int8)

    @cached_property
    def _amounts(self) -> Floats | Ints:
        tally, positive = self.tally, self.tally.label == 1
        if tally.net_value is None and tally.rows.max(initial=0) <= 1 and (tally.weight == tally.rows).all():
            # Fetching rows is most of a review's time, and plain ones fit in an eighth of the memory.
            return np.column_stack([tally.rows > 0, (tally.rows > 0) & positive] * 2).view(np.uint8)
        value = [] if tally.net_value is None else [tally.net_value]
        return np.column_stack(
            [tally.rows, tally.rows * positive, tally.weight, tally.weight * positive, *value]
        )

    @cached_property
    def _whole(self) -> Floats:
        return sum_by_slot(np.arange(len(self.sides)), self.sides, self._amounts, 3)

    def everything(self) -> Sided:
        return self._sided(self._whole)

    def totals(self, cells: Ints) -> Sided:
        return self._sided(sum_by_slot(cells, self.sides, self._amounts, 3))

    def shared_train_rows(self, fired: Bits) -> Ints:
        """Count the Train rows on which each two rules both fire; 0 for a rule and itself."""
        rows = self.tally.rows * (self.sides == TRAIN)
        shared = np.zeros((len(fired), len(fired)), dtype=np.int64)
        # A cell's number of rows is taken one binary digit at a time.
        for digit in range(int(rows.max(initial=0)).bit_length()):
            chosen = bits_of((rows >> digit & 1).astype(np.bool_))
            words = np.flatnonzero(chosen)
            shared += shared_cells(fired.take(words, axis=1) & chosen[words]) << digit
        return shared

    def _sided(self, sums: Floats) -> Sided:
        def side(key: int) -> Totals:
            rows, catches, weight, caught, *value = sums[key].tolist()
            positives = float(self._whole[key, 3])
            return Totals(
                alerts=round(rows),
                catches=round(catches),
                precision=caught / weight if weight else None,
                recall=caught / positives if positives else None,
                net_value=value[0] if value else None,
            )

        return Sided(side(TRAIN), side(TEST) if self._whole[TEST, 0] else None)


class Votes:
    """A set as points that add up to a cutoff, so that a rule can be taken out in the time of its own rows.

    Outside a scorecard, a rule gives one point to each of its rows that no earlier `allow` rule exempts.
    """

    def __init__(self, ruleset: RuleSet, fired: Bits, n_cells: int) -> None:
        self.ruleset, self.fired = ruleset, fired
        self.is_scorecard = ruleset.score_cutoff is not None
        self.cutoff = 1 if ruleset.score_cutoff is None else ruleset.score_cutoff
        self.points = [(rule.points or 0) if self.is_scorecard else int(only_flags(rule)) for rule in ruleset]
        self.reach = list(fired)
        """The cells that each rule gives its points to."""
        width: type[np.integer[Any]] = np.int16 if sum(map(abs, self.points)) < 2**15 else np.int32
        self.score: Ints = np.zeros(n_cells, dtype=width)
        exempt = None
        for position, points in enumerate(self.points):
            if not points and not self.is_scorecard:
                exempt = fired[position] if exempt is None else exempt | fired[position]
            elif exempt is not None:
                self.reach[position] = fired[position] & ~exempt
            self.score[self.cells(position)] += points

    @property
    def flags(self) -> Bools:
        return self.score >= self.cutoff

    def cells(self, position: int) -> Ints:
        return members(self.reach[position])

    def flipped(self, cells: Ints, points: int) -> Ints:
        """Select those of the cells whose flag would change with so many more points."""
        return crossing(cells, self.score, points, self.cutoff)

    def own(self, position: int) -> Ints:
        """List the cells whose flag changes when one rule alone is taken out."""
        if self.is_scorecard or self.points[position]:
            return self.flipped(self.cells(position), -self.points[position])
        undecided = self.fired[position] & ~np.bitwise_or.reduce(self.fired[:position])
        flagged = np.zeros_like(undecided)
        for later, points in zip(self.fired[position + 1 :], self.points[position + 1 :], strict=True):
            if points:
                flagged |= undecided & later
            undecided &= ~later
        return members(flagged)
