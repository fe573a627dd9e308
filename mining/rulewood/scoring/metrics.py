"""The one scorer: counts, rates, Wilson bounds and effective sample sizes of a selection of cells."""

import math
import operator
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import accumulate
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from rulewood.arrays import Bools, Floats, Ints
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


class _Sums(NamedTuple):
    """All that is measured of some cells. Those of two selections that share no cell add up."""

    rows: int
    hits: int
    weight: float
    hit_weight: float
    squared_weight: float
    net_value: float
    group_weight: Floats
    group_hit_weight: Floats

    def combined(self, other: "_Sums", how: Callable[[Any, Any], Any] = operator.add) -> "_Sums":
        return _Sums(*map(how, self, other))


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
        self._n_groups = 0 if tally.group is None else int(tally.group.max(initial=0)) + 1
        self._correlation = self._correlation_within_groups()

    def measure(self, selected: Bools) -> Metrics:
        return self._metrics(self._sums(selected))

    def measure_growing(self, additions: Iterable[Bools]) -> tuple[Metrics, ...]:
        """Measure the first selection, the first two together, and so on. No two may share a cell."""
        return tuple(map(self._metrics, accumulate(map(self._sums, additions), _Sums.combined)))

    def rate(self, *selections: Bools) -> float:
        """The precision of the first selection that holds any weight, or else the base rate."""
        for sums in map(self._sums, selections):
            if (rate := _ratio(sums.hit_weight, sums.weight)) is not None:
                return rate
        return self.base_rate or 0.0

    def effective_counts(self, selected: Bools) -> tuple[int, int]:
        """Positives and negatives as so many independent rows of equal weight; the plain counts if they are."""
        return self._effective_counts(self._sums(selected))

    def effective_table(self, selected: Bools) -> tuple[tuple[int, int], tuple[int, int]]:
        """Give `effective_counts` of the selected cells, and of the others."""
        sums = self._sums(selected)
        # Subtracting saves reading most cells again, but would leave a small rest to rounding errors.
        is_small = sums.weight < self._total_weight / 2
        rest = self._all.combined(sums, operator.sub) if is_small else self._sums(~selected)
        return self._effective_counts(sums), self._effective_counts(rest)

    @cached_property
    def _all(self) -> _Sums:
        return self._sums(np.ones(len(self.outcome), dtype=np.bool_))

    def _sums(self, selected: Bools) -> _Sums:
        tally, cells = self.tally, np.flatnonzero(selected)
        hits = cells[self.outcome[cells]]

        def by_group(among: Ints) -> Floats:
            if tally.group is None:
                return np.zeros(0)
            return np.bincount(tally.group[among], tally.weight[among], self._n_groups).astype(
                float, copy=False
            )

        return _Sums(
            rows=int(tally.rows[cells].sum()),
            hits=int(tally.rows[hits].sum()),
            weight=float(tally.weight[cells].sum()),
            hit_weight=float(tally.weight[hits].sum()),
            squared_weight=float(tally.squared_weight[cells].sum()),
            net_value=0.0 if self._net_value is None else float(self._net_value[cells].sum()),
            group_weight=by_group(cells),
            group_hit_weight=by_group(hits),
        )

    def _metrics(self, sums: _Sums) -> Metrics:
        precision = _ratio(sums.hit_weight, sums.weight)
        lower = upper = None
        if precision is not None:
            lower, upper = wilson_bounds(precision, self._effective_size(sums, precision), self._z)
        return Metrics(
            support=sums.rows,
            tp=sums.hits,
            fp=sums.rows - sums.hits,
            coverage=_ratio(sums.weight, self._total_weight),
            precision=precision,
            recall=_ratio(sums.hit_weight, self._positive_weight),
            lift=precision / self.base_rate if precision is not None and self.base_rate else None,
            precision_lower=lower,
            precision_upper=upper,
            base_rate=self.base_rate,
            net_value=None if self._net_value is None else sums.net_value,
        )

    def _effective_counts(self, sums: _Sums) -> tuple[int, int]:
        rate = _ratio(sums.hit_weight, sums.weight)
        if rate is None:
            return 0, 0
        size = self._effective_size(sums, rate)
        return round(rate * size), round((1 - rate) * size)

    def _effective_size(self, sums: _Sums, rate: float) -> float:
        """Kish's size for unequal weights, lowered further for rows that share a group."""
        spread = sums.squared_weight
        if self.tally.group is not None:
            if_identical = (sums.group_weight**2).sum()
            spread += self._correlation * (if_identical - spread)
            # These rows' groups can be more alike than the table's are, which their own residuals show.
            if 0 < rate < 1:
                residuals = sums.group_hit_weight - rate * sums.group_weight
                spread = max(spread, min(if_identical, (residuals**2).sum() / (rate * (1 - rate))))
        return float(sums.weight * sums.weight / spread)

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


def falling_rates(rates: Floats, mass: Floats) -> Floats:
    """The nearest rates that never rise: neighbours that are out of order are pooled."""
    # scikit-learn is slow to import, and only constraints need it here.
    from sklearn.isotonic import isotonic_regression

    return np.asarray(isotonic_regression(rates, sample_weight=mass, increasing=False))
