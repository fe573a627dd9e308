"""What a whole set of rules is worth, put as a goal for the one rule that is being chosen."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rulewood.arrays import Floats, Ints
from rulewood.search import kernels
from rulewood.search.encoding import Literals
from rulewood.search.kernels import Goal
from rulewood.search.search import Amounts, Search, as_bitset

# What a condition must add to stay, in average precision or F1.
CONDITION_COST = 1e-4
# The same as a share of all the value. It is higher as no pruning follows, and a few large amounts invite overfitting.
VALUE_CONDITION_COST = 1e-3
# Imagined rows at the base rate, which keep a small pure rule from looking perfect.
_PRIOR_ROWS = 15.0
# A list's last rules part the middling rows from the unlikely ones, but must not reach far below the base rate.
_LEAST_ADDED_LIFT = 0.5


class Ranking:
    """Judges a list by its average precision, when each row is ranked by the first rule that it fires."""

    def __init__(
        self, search: Search, target: Floats, mass: Floats, condition_cost: float = CONDITION_COST
    ) -> None:
        self._search, self._condition_cost = search, condition_cost
        self.amounts = Amounts.of(mass * target, mass)
        self._base_rate = float(np.average(target, weights=mass))

    def goal(self, others: Sequence[Literals]) -> Goal:
        return self._search.goal(
            kernels.LIST_PRECISION,
            self.amounts,
            [_PRIOR_ROWS * self._base_rate, _PRIOR_ROWS, _LEAST_ADDED_LIFT * self._base_rate],
            min_mass=self._search.config.acceptance.min_support,
            condition_cost=self._condition_cost,
            segments=self._search.segments(self.amounts, others),
        )


class Mirror:
    """Judges a set by the F1 of the rows that any of its rules covers."""

    def __init__(self, search: Search, target: Floats, mass: Floats) -> None:
        self._search = search
        self._amounts = Amounts.of(mass * target, mass)

    def goal(self, others: Sequence[Literals]) -> Goal:
        segment, sums = self._search.segments(self._amounts, others)
        gains, masses = self._amounts.unpack(sums)
        return self._search.goal(
            kernels.UNION_F1,
            self._amounts,
            [gains[:-1].sum(), masses[:-1].sum(), gains.sum()],
            min_mass=self._search.config.acceptance.min_support,
            condition_cost=CONDITION_COST,
            active=as_bitset(segment == len(others)),
        )


@dataclass(frozen=True)
class Terms:
    """A price on each flagged row, in shares of all the value, and the limits that a set must keep."""

    price: float = 0.0
    most_share: float = np.inf
    least_precision: float = 0.0


class Earnings:
    """Judges a set by the worth of the rows that any of its rules covers, on changeable `terms`."""

    def __init__(self, search: Search, worth: Floats, mass: Floats, label: Ints, most_share: float) -> None:
        self._search, self._mass = search, mass
        # Under a small budget all gains are small, so conditions are priced against what the best rows hold.
        best_first = np.argsort(-worth)
        gains = (mass * np.maximum(worth, 0))[best_first]
        within = np.cumsum(mass[best_first]) - mass[best_first] < most_share * mass.sum()
        self._condition_cost = VALUE_CONDITION_COST * float(gains[within].sum() / gains.sum())
        # At the first price nearly every row pays, and at the second next to none.
        self.price_range = 0.3 / float(mass.sum()), float(np.quantile(worth[worth > 0], 0.999) / gains.sum())
        self._amounts = Amounts.of(mass * worth / (mass @ np.maximum(worth, 0)), mass)
        self._hits = Amounts.of(mass * label, mass)
        self._by_label = label.astype(np.uint8), np.zeros(2, dtype=np.int64)
        self.terms = Terms()

    def share_and_precision(self, rules: Sequence[Literals]) -> tuple[float, float]:
        hits, mass = self._covered(self._hits, rules)
        return mass / float(self._mass.sum()), hits / mass if mass else 1.0

    def goal(self, others: Sequence[Literals]) -> Goal:
        terms, (hits, _) = self.terms, self._covered(self._hits, others)
        limits = terms.most_share * self._mass.sum(), terms.least_precision
        return self._search.goal(
            kernels.UNION_VALUE,
            self._amounts,
            [*self._covered(self._amounts, others), hits, terms.price, *limits],
            min_mass=self._search.config.acceptance.min_support,
            condition_cost=self._condition_cost,
            active=as_bitset(self._search.segments(self._amounts, others)[0] == len(others)),
            segments=self._by_label,
        )

    def _covered(self, amounts: Amounts, rules: Sequence[Literals]) -> tuple[float, float]:
        gains, masses = amounts.unpack(self._search.segments(amounts, rules)[1][:-1])
        return float(gains.sum()), float(masses.sum())
