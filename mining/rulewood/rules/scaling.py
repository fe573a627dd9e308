"""What a scorecard's score means: a calibrated probability, and a place on a lender's scale."""

import math
from dataclasses import dataclass

import numpy as np

from rulewood.arrays import Floats


@dataclass(frozen=True)
class Calibration:
    """The log-odds of the class are `intercept + slope * score`. The slope is never negative."""

    intercept: float
    slope: float

    def log_odds(self, scores: Floats | float) -> Floats:
        return self.intercept + self.slope * np.asarray(scores, dtype=np.float64)

    def probability(self, scores: Floats | float) -> Floats:
        return logistic(self.log_odds(scores))


@dataclass(frozen=True)
class Scale:
    """A lender's scale, on which the set's class is the bad outcome and a higher score is safer.

    A scaled card's rules have their points in the scale's units. So a rule's scaled points are minus its points, a
    row's scaled score is `base_points - score`, and both scores rank and flag rows alike.
    """

    base_score: int
    base_odds: float
    """Good rows to one bad row, at `base_score`."""
    points_to_double_odds: float
    base_points: int
    """The scaled score of a row on which no rule fires."""

    def scaled(self, score: int) -> int:
        """The scaled score for a sum of points. That of the cutoff is the highest that is flagged."""
        return self.base_points - score

    @property
    def calibration(self) -> Calibration:
        """The probabilities that the scale itself states."""
        slope = log_odds_per_point(self.points_to_double_odds)
        return Calibration(-math.log(self.base_odds) - slope * (self.base_points - self.base_score), slope)


def logistic(log_odds: Floats) -> Floats:
    return np.exp(-np.logaddexp(0, -log_odds))


def log_odds_per_point(points_to_double_odds: float) -> float:
    return math.log(2) / points_to_double_odds
