"""What a whole set of rules is worth, put as a goal for the one rule that is being chosen."""

from collections.abc import Sequence

import numpy as np

from rulewood.arrays import Floats
from rulewood.search import kernels
from rulewood.search.encoding import Literals
from rulewood.search.kernels import Goal
from rulewood.search.search import Amounts, Search, as_bitset

# In average precision or F1: what a condition must add to stay.
_CONDITION_COST = 1e-4
# Imagined rows at the base rate, which keep a small pure rule from looking perfect.
_PRIOR_ROWS = 15.0
# A list's last rules part the middling rows from the unlikely ones, but must not reach far below the base rate.
_LEAST_ADDED_LIFT = 0.5


class Ranking:
    """Judges a list by its average precision, when each row is ranked by the first rule that it fires."""

    def __init__(self, search: Search, target: Floats, mass: Floats) -> None:
        self._search = search
        self.amounts = Amounts.of(mass * target, mass)
        self._base_rate = float(np.average(target, weights=mass))

    def goal(self, others: Sequence[Literals]) -> tuple[Goal, float]:
        prior_gain = _PRIOR_ROWS * self._base_rate
        goal = self._search.goal(
            kernels.LIST_PRECISION,
            self.amounts,
            [prior_gain, _PRIOR_ROWS, _LEAST_ADDED_LIFT * self._base_rate],
            min_mass=self._search.config.acceptance.min_support,
            condition_cost=_CONDITION_COST,
            after=others,
        )
        precision = (np.cumsum(goal.gains) + prior_gain) / (np.cumsum(goal.masses) + _PRIOR_ROWS)
        return goal, float(goal.gains @ precision / goal.gains.sum())


class Mirror:
    """Judges a set by the F1 of the rows that any of its rules covers."""

    def __init__(self, search: Search, target: Floats, mass: Floats) -> None:
        self._search = search
        self._amounts = Amounts.of(mass * target, mass)

    def goal(self, others: Sequence[Literals]) -> tuple[Goal, float]:
        segment, sums = self._search.segments(self._amounts, others)
        gains, masses = self._amounts.unpack(sums)
        hits, mass, positives = gains[:-1].sum(), masses[:-1].sum(), gains.sum()
        goal = self._search.goal(
            kernels.UNION_F1,
            self._amounts,
            [hits, mass, positives],
            min_mass=self._search.config.acceptance.min_support,
            condition_cost=_CONDITION_COST,
            active=as_bitset(segment == len(others)),
        )
        return goal, float(2 * hits / (mass + positives))

    def in_order(self, rules: list[Literals]) -> list[Literals]:
        """Order cannot change what the set covers, so each place goes to the rule that then adds most."""
        ordered: list[Literals] = []
        while left := [rule for rule in rules if rule not in ordered]:
            scored = self._search.score(self.goal(ordered)[0], left)
            ordered.append(max(scored, key=lambda found: found.score).literals)
        return ordered
