"""How well a scorecard ranks rows and how true its probabilities are: AUC, KS, Brier score and calibration slope.

Each interval is two-sided. Variances come from what a unit of each cell's weight does to the estimate, summed within
groups, so they allow for ties, weights and groups alike. For AUC that is DeLong's method.
"""

import math
from statistics import NormalDist

import numpy as np

from rulewood.arrays import Floats
from rulewood.rules.numbers import Estimate, Ranking
from rulewood.rules.scaling import Calibration, logistic
from rulewood.scoring.logistic import fit_logistic
from rulewood.scoring.metrics import wilson_bounds
from rulewood.scoring.tally import Tally


def measure_ranking(
    tally: Tally, scores: Floats, calibration: Calibration | None, alpha: float
) -> Ranking | None:
    """Measure each cell's score against its label. None unless the rows hold both outcomes."""
    positive = tally.label == 1
    if not (tally.weight[positive].any() and tally.weight[~positive].any()):
        return None
    ranked = _Ranked(tally, scores, alpha)
    if calibration is None:
        return Ranking(ranked.auc(), ranked.ks())
    predicted = calibration.probability(scores)
    return Ranking(
        ranked.auc(),
        ranked.ks(),
        brier=ranked.mean((predicted - positive) ** 2),
        calibration_slope=ranked.slope(calibration),
        mean_probability=mean_probability(predicted, tally.weight),
    )


def mean_probability(predicted: Floats, weight: Floats) -> float | None:
    return float(np.average(predicted, weights=weight)) if weight.any() else None


class _Ranked:
    def __init__(self, tally: Tally, scores: Floats, alpha: float) -> None:
        from scipy.special import stdtrit

        self._tally, self._alpha, self._positive = tally, alpha, tally.label == 1
        self._scores, self._level = np.unique(scores, return_inverse=True)
        classes = self._positive, ~self._positive
        self._hits, self._misses = (np.bincount(self._level, tally.weight * each) for each in classes)
        hits, misses = self._hits / self._hits.sum(), self._misses / self._misses.sum()
        # The share of the other class that a row at each score is rightly ranked against. A tie counts half.
        of_hit, of_miss = np.cumsum(misses) - misses / 2, 1 - np.cumsum(hits) + hits / 2
        self._auc = float(np.clip(hits @ of_hit, 0, 1))
        influence = np.where(
            self._positive,
            (of_hit[self._level] - self._auc) / self._hits.sum(),
            (of_miss[self._level] - self._auc) / self._misses.sum(),
        )
        self._auc_variance = self._variance(influence)
        if_independent = float(tally.squared_weight @ influence**2)
        design_effect = max(self._auc_variance / if_independent, 1) if if_independent > 1e-20 else 1
        self._sizes = [
            float(tally.weight[each].sum() ** 2 / tally.squared_weight[each].sum() / design_effect)
            for each in classes
        ]
        """Each class as so many independent rows of equal weight."""
        n_groups = math.inf if tally.group is None else len(np.unique(tally.group))
        self._t = float(stdtrit(max(min(*self._sizes, n_groups) - 1, 1), 1 - alpha / 2))

    def auc(self) -> Estimate:
        """Wilson's bounds keep the interval inside 0 to 1, and wide where a few rows are ranked perfectly."""
        auc, variance = self._auc, self._auc_variance
        size = auc * (1 - auc) / variance if variance > 1e-20 else min(self._sizes)
        return Estimate(auc, *wilson_bounds(auc, size, self._t))

    def ks(self) -> Estimate:
        """The widest gap is the best of many, so its lower bound is one that holds at all scores at once."""
        shares = [np.cumsum(each) / each.sum() for each in (self._hits, self._misses)]
        gaps = np.abs(shares[0] - shares[1])
        variance = np.zeros(len(gaps))
        for share, size in zip(shares, self._sizes, strict=True):
            padded = (share * size + 1) / (size + 2)
            variance += padded * (1 - padded) / (size + 2)
        upper = (gaps + NormalDist().inv_cdf(1 - self._alpha / 2) * np.sqrt(variance)).max()
        reach = math.sqrt(math.log(2 / self._alpha) / 2 * sum(1 / size for size in self._sizes))
        widest = min(float(gaps.max()), 1.0)
        return Estimate(widest, max(widest - reach, 0.0), min(float(upper), 1.0))

    def mean(self, losses: Floats) -> Estimate:
        """The mean of a loss from 0 to 1."""
        weight = self._tally.weight
        mean = float(np.average(losses, weights=weight))
        variance = self._variance((losses - mean) / weight.sum())
        size = mean * (1 - mean) / variance if variance > 1e-20 else sum(self._sizes)
        return Estimate(mean, *wilson_bounds(mean, size, self._t))

    def slope(self, calibration: Calibration) -> Estimate | None:
        """Regress the label on the predicted log-odds. None if they are flat or part the classes: no slope fits."""
        of_hits, of_misses = self._scores[self._hits > 0], self._scores[self._misses > 0]
        if not calibration.slope or of_hits[0] >= of_misses[-1] or of_misses[0] >= of_hits[-1]:
            return None
        design = np.column_stack([np.ones(len(self._scores)), calibration.log_odds(self._scores)])
        weight = (self._hits + self._misses).astype(np.float64)
        rates = np.divide(self._hits, weight, out=np.zeros(len(weight)), where=weight > 0)
        fitted = fit_logistic(design, rates, weight, start=np.zeros(2))
        predicted = logistic(design @ fitted)
        curvature = design.T * (weight * predicted * (1 - predicted)) @ design
        leverage = design @ np.linalg.pinv(curvature)[1]
        influence = leverage[self._level] * (self._positive - predicted[self._level])
        slope, reach = float(fitted[1]), self._t * math.sqrt(self._variance(influence))
        return Estimate(slope, slope - reach, slope + reach)

    def _variance(self, influence: Floats) -> float:
        tally = self._tally
        if_independent = float(tally.squared_weight @ influence**2)
        if tally.group is None:
            return if_independent
        # A few large groups can cancel out by chance, which is no reason for a narrower interval.
        return max(float((np.bincount(tally.group, tally.weight * influence) ** 2).sum()), if_independent)
