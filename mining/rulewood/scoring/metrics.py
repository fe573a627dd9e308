"""The one scorer: counts, rates, Wilson bounds and effective sample sizes of a selection of cells."""

import math
from statistics import NormalDist

import numpy as np

from rulewood.arrays import Bools, Floats
from rulewood.config import Wilson
from rulewood.rules import Metrics
from rulewood.scoring.tally import Tally


def z_score(wilson: Wilson) -> float:
    return NormalDist().inv_cdf(1 - (wilson.alpha / 2 if wilson.two_sided else wilson.alpha))


def wilson_bounds(rate: float, size: float, z: float) -> tuple[float, float]:
    """The Wilson score bounds for a rate seen in `size` independent rows."""
    pull = z * z / size
    centre = rate + pull / 2
    reach = math.sqrt(pull * (rate * (1 - rate) + pull / 4))
    lower, upper = (centre - reach) / (1 + pull), (centre + reach) / (1 + pull)
    # Rounding must not lift a bound of exactly 0 or 1 off it.
    return (lower if rate > 0 else 0.0), (upper if rate < 1 else 1.0)


def average_precision(scores: Floats, positive: Bools, weight: Floats | None = None) -> float | None:
    """Precision averaged over the positives, with tied scores taken together as scikit-learn does."""
    weight = np.ones(len(scores)) if weight is None else weight
    _, level = np.unique(-scores, return_inverse=True)
    hits = np.bincount(level, weight * positive)
    if not hits.any():
        return None
    precision = np.cumsum(hits)[hits > 0] / np.cumsum(np.bincount(level, weight))[hits > 0]
    return float((hits[hits > 0] * precision).sum() / hits.sum())


class Scorer:
    """Measures selections of a tally's cells against one yes/no outcome."""

    def __init__(self, tally: Tally, outcome: Bools, wilson: Wilson, *, with_value: bool = True) -> None:
        self.tally = tally
        self.outcome = outcome
        self._z = z_score(wilson)
        self._net_value = tally.net_value if with_value else None
        self._total_weight = float(tally.weight.sum())
        self._positive_weight = float(tally.weight[outcome].sum())
        self.base_rate = _ratio(self._positive_weight, self._total_weight)
        self._correlation = self._correlation_within_groups()

    def measure(self, selected: Bools) -> Metrics:
        tally, hit = self.tally, selected & self.outcome
        support, tp = int(tally.rows[selected].sum()), int(tally.rows[hit].sum())
        weight, hit_weight = float(tally.weight[selected].sum()), float(tally.weight[hit].sum())
        precision = _ratio(hit_weight, weight)
        lower = upper = None
        if precision is not None:
            lower, upper = wilson_bounds(precision, self._effective_size(selected, precision), self._z)
        return Metrics(
            support=support,
            tp=tp,
            fp=support - tp,
            coverage=_ratio(weight, self._total_weight),
            precision=precision,
            recall=_ratio(hit_weight, self._positive_weight),
            lift=precision / self.base_rate if precision is not None and self.base_rate else None,
            precision_lower=lower,
            precision_upper=upper,
            base_rate=self.base_rate,
            net_value=None if self._net_value is None else float(self._net_value[selected].sum()),
        )

    def rate(self, *selections: Bools) -> float:
        """The precision of the first selection that holds any weight, or else the base rate."""
        for selected in selections:
            if (rate := self._precision(selected)) is not None:
                return rate
        return self.base_rate or 0.0

    def _precision(self, selected: Bools) -> float | None:
        return _ratio(self.tally.weight[selected & self.outcome].sum(), self.tally.weight[selected].sum())

    def effective_counts(self, selected: Bools) -> tuple[int, int]:
        """Positives and negatives as so many independent rows of equal weight; the plain counts if they are."""
        rate = self._precision(selected)
        if rate is None:
            return 0, 0
        size = self._effective_size(selected, rate)
        return round(rate * size), round((1 - rate) * size)

    def _effective_size(self, selected: Bools, rate: float) -> float:
        """Kish's size for unequal weights, lowered further for rows that share a group."""
        weight = self.tally.weight[selected]
        total, spread = weight.sum(), self.tally.squared_weight[selected].sum()
        if self.tally.group is not None:
            group = self.tally.group[selected]
            if_identical = (np.bincount(group, weight) ** 2).sum()
            spread += self._correlation * (if_identical - spread)
            # These rows' groups can be more alike than the table's are, which their own residuals show.
            if 0 < rate < 1:
                residuals = np.bincount(group, weight * (self.outcome[selected] - rate))
                spread = max(spread, min(if_identical, (residuals**2).sum() / (rate * (1 - rate))))
        return float(total * total / spread)

    def _correlation_within_groups(self) -> float:
        """The correlation of the outcome between two rows of one group, from 0 to 1."""
        group, rows = self.tally.group, self.tally.rows
        if group is None or not rows.any():
            return 0.0
        rate = rows[self.outcome].sum() / rows.sum()
        sizes = np.bincount(group, rows)
        if_identical = (sizes * (sizes - 1)).sum() * rate * (1 - rate)
        if not if_identical:
            return 1.0
        residual = self.outcome - rate
        products = (np.bincount(group, rows * residual) ** 2).sum() - (rows * residual**2).sum()
        return float(np.clip(products / if_identical, 0, 1))


def _ratio(part: float, whole: float) -> float | None:
    # Sums of weights in different orders can put a part a rounding error above its whole.
    return min(float(part / whole), 1.0) if whole > 0 else None
