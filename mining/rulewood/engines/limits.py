"""The alert budget and the precision floor, checked exactly on all the Train rows."""

from functools import cached_property

import numpy as np

from rulewood.arrays import Bools, Floats
from rulewood.config import Value
from rulewood.scoring.tally import Truth

# Sums of weights and shares such as 0.29 x 100 are off by a rounding error, which must not cost a row.
_ROUNDING = 1 + 1e-12


class Limits:
    def __init__(self, value: Value, truth: Truth) -> None:
        self._truth = truth
        self.total = float(
            np.count_nonzero(truth.labelled) if truth.weight is None else truth.full_weight.sum()
        )
        budget = 1.0 if value.alert_budget is None else value.alert_budget
        self.most_share = budget if budget < 1 or value.alert_budget is None else budget / self.total
        self.least_precision = value.precision_floor or 0.0
        named = {"alert_budget": value.alert_budget, "precision_floor": value.precision_floor}
        self.text = " and ".join(f"{name}={limit:g}" for name, limit in named.items() if limit is not None)

    @cached_property
    def _hit_weight(self) -> Floats:
        return np.asarray(self._truth.full_weight * (self._truth.label == 1))

    def allow(self, weight: Floats, hit_weight: Floats) -> Bools:
        """Whether sets that flag this much weight, of which `hit_weight` is positive, are within the limits."""
        within_budget = weight <= self.most_share * self.total * _ROUNDING
        return within_budget & (hit_weight * _ROUNDING >= self.least_precision * weight)

    def share_and_precision(self, flagged: Bools) -> tuple[float, float]:
        weight = float(self._truth.full_weight @ flagged)
        return weight / self.total, float(self._hit_weight @ flagged) / weight if weight else 1.0

    def allow_rows(self, flagged: Bools) -> bool:
        return not self.text or bool(
            self.allow(self._truth.full_weight @ flagged, self._hit_weight @ flagged)
        )
