"""Growing one rule for one class, a condition at a time, with a beam."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rulewood.arrays import Bools, Floats, Ints
from rulewood.config.covering import Measure
from rulewood.search import kernels
from rulewood.search.kernels import Bitset
from rulewood.search.search import Amounts, Search

Steps = tuple[int, ...]
"""A rule's literals in the order that they were added."""

# Above the rounding of packed sums, and below what one row changes.
_LEAST_IMPROVEMENT = 1e-9
# Of equally good conditions, the one that keeps more positives wins.
_TIE = 1e-9


class Counts(NamedTuple):
    """An entry for each of some sets of rows. The first two are weighted."""

    positives: Floats
    negatives: Floats
    rows: Floats


def foil_gain(positives: Floats, negatives: Floats, precision_before: float) -> Floats:
    return np.asarray(positives * np.log2(positives / (positives + negatives) / precision_before))


def estimate(
    measure: Measure, positives: Floats, negatives: Floats, n_classes: int, prior: float, prior_rows: float
) -> Floats:
    """A rule's accuracy: plain, or drawn towards even shares (Laplace) or towards the prior (m-estimate)."""
    added, share = {"laplace": (n_classes, 1 / n_classes), "m_estimate": (prior_rows, prior)}.get(
        measure, (0, 0)
    )
    return (positives + added * share) / (positives + negatives + added)


class _Partial(NamedTuple):
    steps: Steps
    covered: Bitset
    worth: float


class RuleGrower:
    """`rows` is how many Train rows each search row stands for. `awkward` literals lose ties."""

    def __init__(
        self, search: Search, positive: Bools, mass: Floats, rows: Floats, n_classes: int, awkward: Bools
    ) -> None:
        self.search, self.positive = search, positive
        self._settings, self._n_classes = search.config.ripper, n_classes
        self._preferred = np.argsort(awkward, kind="stable")
        self._prior = float(mass[positive].sum() / mass.sum())
        # A positive row counts once on average, so that neither sampling nor weights pass for evidence.
        self._amounts = Amounts.of(rows, mass / mass[positive].mean())
        segments = positive.astype(np.uint8), 2
        self._goal = search.goal(0, self._amounts, (), min_mass=0, condition_cost=0, segments=segments)

    def count(self, covers: Sequence[Bitset] | Bitset) -> Counts:
        return self._counts(kernels.sums_by_cover(self._goal, np.asarray(covers)))

    def cover(self, steps: Steps) -> Bitset:
        return self.search.bitset(steps) if steps else self.search.all_rows

    def grow(self, active: Bitset, least_rows: float, start: Steps = ()) -> Steps:
        """Add conditions to `start` until no negative row is left, or no allowed condition helps."""
        covered = active & self.cover(start)
        positives, negatives, _ = self.count([covered])
        if not positives[0]:
            return start
        first_precision = float(positives[0] / (positives[0] + negatives[0]))
        beam, finished = [_Partial(start, covered, 0.0)], []
        while beam:
            longer: dict[frozenset[int], _Partial] = {}
            for partial in beam:
                children = list(self._children(partial, least_rows, first_precision))
                longer.update((frozenset(child.steps), child) for child in children)
                # FOIL gain can fall as a rule gets purer, so only a rule that has stopped growing competes.
                if not children:
                    finished.append(partial)
            beam = sorted(longer.values(), key=lambda partial: -partial.worth)[: self._settings.beam_width]
        self.search.hold(partial.steps for partial in finished)
        return max(finished, key=lambda partial: partial.worth).steps

    def _children(self, parent: _Partial, least_rows: float, first_precision: float) -> Iterator[_Partial]:
        """The best improvements, each on another column: near thresholds would fill the beam with copies."""
        encoded = self.search.encoded
        positives, negatives, rows = self._counts(
            kernels.sums_by_literal(encoded, self._goal, parent.covered)
        )
        precision = float(positives[-1] / (positives[-1] + negatives[-1]))
        allowed = (positives > 0) & (negatives < negatives[-1]) & (rows >= 0.999 * least_rows)
        literals = self._preferred[allowed[self._preferred]]
        axes = set(encoded.axis[list(parent.steps)].tolist())
        if len(axes) >= self.search.config.max_conditions:
            literals = literals[np.isin(encoded.axis[literals], list(axes))]
        as_it_is = self._worth(positives[-1:], negatives[-1:], precision)[0]
        gains = self._worth(positives[literals], negatives[literals], precision) - as_it_is
        gains *= 1 + _TIE * positives[literals] / positives[-1]
        for _ in range(self._settings.beam_width if len(literals) else 0):
            best = gains.argmax()
            if gains[best] < _LEAST_IMPROVEMENT:
                return
            literal = int(literals[best])
            worth = float(self._worth(positives[literal], negatives[literal], first_precision))
            worth += _TIE * positives[literal] / len(self.positive)
            yield _Partial((*parent.steps, literal), parent.covered & encoded.bitsets[literal], worth)
            gains[encoded.axis[literals] == encoded.axis[literal]] = 0

    def _worth(self, positives: Floats, negatives: Floats, precision_before: float) -> Floats:
        measure, prior_rows = self._settings.grow_measure, self._settings.prior_rows
        if measure == "foil_gain":
            return foil_gain(positives, negatives, precision_before)
        return estimate(measure, positives, negatives, self._n_classes, self._prior, prior_rows)

    def _counts(self, sums: Ints) -> Counts:
        rows, mass = self._amounts.unpack(sums)
        return Counts(mass[1], mass[0], rows[0] + rows[1])
