"""The budgets and the precision floor, checked exactly on all the Train rows."""

from functools import cached_property

import numpy as np

from rulewood.arrays import Bools, Floats
from rulewood.config import Value
from rulewood.errors import RulewoodError
from rulewood.scoring.tally import Truth

# Sums of weights and shares such as 0.29 x 100 are off by a rounding error, which must not cost a row.
_ROUNDING = 1 + 1e-12


class LimitsUnmet(RulewoodError):
    """The rules that must stay leave no way to keep the limits."""


class Limits:
    def __init__(
        self, value: Value, truth: Truth, days: float | None = None, whole: Truth | None = None
    ) -> None:
        """`truth` has the rows that a set may flag. If those are only a part, budgets are shares of the `whole`."""
        self._truth, whole = truth, whole or truth
        self.total, everything = _total(truth), _total(whole)
        shares = [1.0]
        if (budget := value.alert_budget) is not None:
            shares.append(budget * (everything / self.total) if budget < 1 else budget / self.total)
        if value.alerts_per_day is not None:
            assert days is not None
            shares.append(value.alerts_per_day * days / self.total)
        self.most_false = np.inf
        """The most weight of other classes that a set may flag."""
        if value.max_false_positive_rate is not None:
            self.most_false = value.max_false_positive_rate * float(whole.full_weight @ (whole.label != 1))
            shares.append((self.most_false + float(self._hit_weight.sum())) / self.total)
        self.most_share = min(shares[1:] or shares)
        self.least_precision = value.precision_floor or 0.0
        named = {**value.budgets, "precision_floor": value.precision_floor}
        self.text = " and ".join(f"{name}={limit:g}" for name, limit in named.items() if limit is not None)

    @cached_property
    def _hit_weight(self) -> Floats:
        return np.asarray(self._truth.full_weight * (self._truth.label == 1))

    def allow(self, weight: Floats | float, hit_weight: Floats | float) -> Bools:
        """Whether sets that flag this much weight, of which `hit_weight` is positive, are within the limits."""
        within_budget = weight <= self.most_share * self.total * _ROUNDING
        few_false = weight <= (hit_weight + self.most_false) * _ROUNDING
        return np.asarray(
            within_budget & few_false & (hit_weight * _ROUNDING >= self.least_precision * weight)
        )

    def most_share_with(self, flagged: Bools) -> float:
        """The share of rows that a set may flag if it catches as much as these rows hold."""
        return min(self.most_share, (self.most_false + float(self._hit_weight @ flagged)) / self.total)

    def share_and_precision(self, flagged: Bools) -> tuple[float, float]:
        weight = float(self._truth.full_weight @ flagged)
        return weight / self.total, float(self._hit_weight @ flagged) / weight if weight else 1.0

    def allow_rows(self, flagged: Bools) -> bool:
        return not self.text or bool(
            self.allow(self._truth.full_weight @ flagged, self._hit_weight @ flagged)
        )


def _total(truth: Truth) -> float:
    return float(np.count_nonzero(truth.labelled) if truth.weight is None else truth.full_weight.sum())
