"""Fitting and judging a weight per rule, on rows grouped by the rules that they fire."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from rulewood.arrays import Floats, Ints
from rulewood.engines.scorecard import kernels
from rulewood.engines.scorecard.kernels import RIDGE

# The order in which a processor adds terms sways a sum by far less than this share.
_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Cells:
    design: Floats
    """Shaped (cells, 1 + rules): a 1 for the intercept, then whether each rule fires."""
    sums: Floats
    """Shaped (cells, 4): the gain and mass that weights are fitted to, then those that a ranking is judged by."""

    def split(self, inside: Floats) -> "Cells":
        """With one more rule, which covers the part `inside` of each cell's sums."""
        columns, sums = kernels.split(np.ascontiguousarray(self.design.T), self.sums, inside)
        return Cells(columns.T, sums)

    def fit(self, weights: Floats) -> tuple[Floats, float]:
        """Newton's method from `weights`. Returns the best weights and their penalised log-likelihood."""
        return kernels.fit(np.ascontiguousarray(self.design.T), self.sums, weights)

    def fit_signed(self, weights: Floats, signs: Ints | None) -> tuple[Floats, float]:
        """As `fit`, but a rule whose weight would go against its sign gets none. A sign of 0 leaves it free."""
        fitted, likelihood = self.fit(weights)
        free = np.ones(len(weights), dtype=np.bool_)
        while signs is not None and (agreement := fitted[1:] * signs).min(initial=0) < 0:
            free[1 + agreement.argmin()] = False
            fitted[~free] = 0
            fitted[free], likelihood = Cells(self.design[:, free], self.sums).fit(fitted[free])
        return fitted, likelihood

    def evidence(self, weights: Floats) -> Floats:
        """About the log-likelihood that each rule adds to the others: half of Wald's statistic."""
        expected = sigmoid(self.design @ weights)
        hessian = (self.design.T * (self.sums[:, 1] * expected * (1 - expected))) @ self.design
        variance = np.linalg.inv(hessian + RIDGE * np.eye(len(weights))).diagonal()
        return np.asarray(weights[1:] ** 2 / variance[1:] / 2)

    def ranking_gain(self, scores: Floats) -> float:
        """The smoothed average precision of a score per cell, times the positives."""
        # Two rules that mirror each other have the same weight but for its last digits.
        scores = np.rint(scores / _ROUNDING)
        return kernels.ranking_gain(scores, scores.argsort(), self.sums)

    def whole_points(self, weights: Floats, max_points: int) -> Ints:
        """Round the rules' weights, then move one rule's points at a time while that ranks the rows better."""
        fired, unit = self.design[:, 1:], max(1, max_points // 25)
        points = np.rint(weights / (np.abs(weights).max() or 1) * max_points)
        best = self.ranking_gain(fired @ points)
        for size, rule, sign in product((unit, unit, 1), range(len(points)), (1, -1)):
            tried = points.copy()
            tried[rule] += sign * size
            within = abs(tried[rule]) <= max_points and tried[rule] * weights[rule] > 0
            if within and beats(gain := self.ranking_gain(fired @ tried), best):
                points, best = tried, gain
        return np.asarray(points, dtype=np.int64)


def beats(worth: float, best: float) -> bool:
    """Whether it is higher by more than rounding, which would settle a tie otherwise on another processor."""
    return worth > best + _ROUNDING * (1 + abs(best))


def sigmoid(log_odds: Floats) -> Floats:
    probability: Floats = 0.5 + 0.5 * np.tanh(log_odds / 2)
    return probability
