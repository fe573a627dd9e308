"""Fitting and judging a weight per rule, on rows grouped by the rules that they fire."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from rulewood.arrays import Floats, Ints

RIDGE = 1.0
_NEWTON_STEPS = 12
_PRIOR_ROWS = 15.0


@dataclass(frozen=True, eq=False)
class Cells:
    design: Floats
    """Shaped (cells, 1 + rules): a 1 for the intercept, then whether each rule fires."""
    sums: Floats
    """Shaped (cells, 4): the gain and mass that weights are fitted to, then those that a ranking is judged by."""

    def split(self, inside: Floats) -> "Cells":
        """With one more rule, which covers the part `inside` of each cell's sums."""
        sums = np.concatenate([self.sums - inside, inside])
        kept = np.flatnonzero(sums[:, 3] > 1e-9)
        fires, cell = np.divmod(kept, len(inside))
        return Cells(np.column_stack([self.design[cell], fires]), sums[kept])

    def fit(self, weights: Floats) -> tuple[Floats, float]:
        """Newton's method from `weights`. Returns the best weights and their penalised log-likelihood."""
        design, gain, mass = self.design, self.sums[:, 0], self.sums[:, 1]
        penalty = np.full(len(weights), RIDGE)
        penalty[0] = 1e-6
        for _ in range(_NEWTON_STEPS):
            expected = sigmoid(design @ weights)
            gradient = (gain - mass * expected) @ design - penalty * weights
            step = np.linalg.solve(
                (design.T * (mass * expected * (1 - expected))) @ design + np.diag(penalty), gradient
            )
            # Far from the optimum, a full step overshoots.
            weights = weights + step * min(1.0, 2 / (np.abs(step).max() + 1e-12))
            if gradient @ step < 0.5:
                break
        log_odds = design @ weights
        return weights, float(gain @ log_odds - mass @ np.logaddexp(0, log_odds) - 0.5 * penalty @ weights**2)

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
        order = np.argsort(-scores)
        gain, mass = np.cumsum(self.sums[order, 2:], axis=0).T
        last_of_tie = np.append(scores[order[1:]] != scores[order[:-1]], True)
        prior_gain = _PRIOR_ROWS * gain[-1] / mass[-1]
        gain, mass = gain[last_of_tie], mass[last_of_tie]
        precision = (gain + prior_gain) / (mass + _PRIOR_ROWS)
        return float(gain @ precision - gain[:-1] @ precision[1:])

    def whole_points(self, weights: Floats, max_points: int) -> Ints:
        """Round the rules' weights, then move one rule's points at a time while that ranks the rows better."""
        fired, unit = self.design[:, 1:], max(1, max_points // 25)
        points = np.rint(weights / (np.abs(weights).max() or 1) * max_points)
        best = self.ranking_gain(fired @ points)
        for size, rule, sign in product((unit, unit, 1), range(len(points)), (1, -1)):
            tried = points.copy()
            tried[rule] += sign * size
            within = abs(tried[rule]) <= max_points and tried[rule] * weights[rule] > 0
            if within and (gain := self.ranking_gain(fired @ tried)) > best:
                points, best = tried, gain
        return np.asarray(points, dtype=np.int64)


def sigmoid(log_odds: Floats) -> Floats:
    probability: Floats = 0.5 + 0.5 * np.tanh(log_odds / 2)
    return probability
