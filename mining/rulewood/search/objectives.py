"""What a whole set of rules is worth, put as a goal for the one rule that is being chosen."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rulewood.arrays import Floats, Ints
from rulewood.search import kernels
from rulewood.search.kernels import Goal
from rulewood.search.pool import Literals
from rulewood.search.search import Amounts, Search


class F1Objective:
    """Scores a set by the F1 of the rows that any of its rules covers.

    The rows that a rule adds must have a mean target of at least `least_rate`.
    """

    def __init__(
        self, search: Search, target: Floats, mass: Floats, condition_cost: float, least_rate: float = 0.0
    ) -> None:
        self._search, self._least_rate = search, least_rate
        self._amounts = Amounts.of(mass * target, mass)
        self._positives, _ = self._amounts.unpack(int(self._amounts.packed.sum()))
        self.condition_cost = condition_cost

    def goal(self, others: Sequence[Literals], strictness: float = 0.0) -> Goal:
        left, hits, flagged = self._search.left_by(others, self._amounts)
        return self._search.goal(
            kernels.UNION_F1,
            self._amounts,
            # With fewer positives to find, precision counts for more.
            [hits, flagged, self._positives * (1 - strictness), self._least_rate],
            min_mass=self._search.config.acceptance.min_support,
            condition_cost=self.condition_cost,
            active=left,
        )


@dataclass(frozen=True)
class Pricing:
    """A price on each flagged row, and the limits that a set must keep."""

    price: float = 0.0
    most_share: float = np.inf
    least_precision: float = 0.0


class ProfitObjective:
    """Scores a set by the worth of the rows that any of its rules covers, on changeable `pricing`.

    Scores are shares of all the positive worth. The rows that a rule adds must have a precision of at least
    `least_rate`.
    """

    def __init__(
        self,
        search: Search,
        worth: Floats,
        mass: Floats,
        label: Ints,
        condition_cost: float,
        least_rate: float,
    ) -> None:
        self._search, self._mass, self._least_rate = search, mass, least_rate
        gain = np.maximum(worth, 0)
        self._all_worth = float(mass @ gain)
        # A price at which about half of the worth still pays.
        self._high_price = float((mass * gain) @ gain) / self._all_worth
        self._amounts = Amounts.of(mass * worth / self._all_worth, mass)
        self._hits = Amounts.of(mass * label, mass)
        self._by_label = label.astype(np.uint8), 2
        self.condition_cost = condition_cost / self._all_worth
        self.pricing = Pricing()

    def share_and_precision(self, rules: Sequence[Literals]) -> tuple[float, float]:
        _, hits, mass = self._search.left_by(rules, self._hits)
        return mass / float(self._mass.sum()), hits / mass if mass else 1.0

    def worth_and_mass(self, rules: Sequence[Literals]) -> tuple[float, float]:
        _, share, mass = self._search.left_by(rules, self._amounts)
        return share * self._all_worth, mass

    def goal(self, others: Sequence[Literals], strictness: float = 0.0) -> Goal:
        pricing, (_, hits, _) = self.pricing, self._search.left_by(others, self._hits)
        left, gain, mass = self._search.left_by(others, self._amounts)
        price = (pricing.price + strictness * self._high_price / 2) / self._all_worth
        limits = pricing.most_share * self._mass.sum(), pricing.least_precision, self._least_rate
        return self._search.goal(
            kernels.UNION_VALUE,
            self._amounts,
            [gain, mass, hits, price, *limits],
            min_mass=self._search.config.acceptance.min_support,
            condition_cost=self.condition_cost,
            active=left,
            segments=self._by_label,
        )
