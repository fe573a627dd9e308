"""Fitting the probability of each score, on Train alone."""

import math
from dataclasses import replace

import numpy as np

from rulewood.arrays import Floats
from rulewood.config import Wilson
from rulewood.rules import RuleSet
from rulewood.rules.scaling import Calibration, Scale, log_odds_per_point
from rulewood.scoring.logistic import fit_logistic, log_loss
from rulewood.scoring.metrics import Scorer
from rulewood.scoring.tally import Tally

# A condition was the best of many, so it fits as much noise as this many parameters that were fixed beforehand.
_FREEDOM_PER_CONDITION = 3.0
_LEAST_SHRINKAGE_FACTOR = 0.4


def calibrated(ruleset: RuleSet, train: Tally) -> RuleSet:
    """The scorecard with its calibration, and its scale if the settings ask for one."""
    scores = ruleset.scores_of(train.fired[:, : len(ruleset)])
    if (asked := ruleset.config.scorecard.scale) is None:
        n_conditions = sum(len(rule.conditions) for rule in ruleset)
        return replace(ruleset, calibration=fit_calibration(train, scores, n_conditions))
    base_score, base_odds, points_to_double_odds = asked
    slope = log_odds_per_point(points_to_double_odds)
    intercept = _Evidence(train, scores).intercept_for(slope)
    scale = Scale(*asked, base_points=round(base_score - (intercept + math.log(base_odds)) / slope))
    return replace(ruleset, calibration=scale.calibration, scale=scale)


def fit_calibration(train: Tally, scores: Floats, n_conditions: int) -> Calibration:
    """Regress the label on each cell's score, and flatten the slope by the share of the fit that is noise.

    The search saw these rows, so the plain slope would be too steep on new ones. The factor is van Houwelingen and
    le Cessie's: one less the degrees of freedom over the likelihood-ratio statistic.
    """
    evidence = _Evidence(train, scores)
    flat = np.array([evidence.intercept_for(0.0), 0.0])
    design = np.column_stack([np.ones(len(evidence.scores)), evidence.scores])
    fitted = fit_logistic(design, evidence.rates, evidence.weight, start=flat)
    flat_loss, loss = (log_loss(design @ each, evidence.rates, evidence.weight) for each in (flat, fitted))
    if fitted[1] <= 0 or loss >= flat_loss:
        return Calibration(float(flat[0]), 0.0)
    factor = 1 - _FREEDOM_PER_CONDITION * n_conditions / (2 * (flat_loss - loss))
    slope = float(fitted[1]) * max(factor, _LEAST_SHRINKAGE_FACTOR)
    return Calibration(evidence.intercept_for(slope), slope)


class _Evidence:
    """Each distinct score's rate, and its weight as so many independent rows."""

    def __init__(self, tally: Tally, scores: Floats) -> None:
        positive, counted = tally.label == 1, tally.weight > 0
        size = max(sum(Scorer(tally, positive, Wilson()).effective_counts(counted)), 1)
        weight = tally.weight[counted] * size / (tally.weight.sum() or 1)
        self.scores, level = np.unique(scores[counted], return_inverse=True)
        self.weight = np.bincount(level, weight).astype(np.float64)
        # As in Platt's scaling, no row is taken as certain, which keeps the fit finite if scores part the classes.
        hits = float(weight @ positive[counted])
        targets = np.where(positive[counted], (hits + 1) / (hits + 2), 1 / (size - hits + 2))
        self.rates = np.bincount(level, weight * targets) / self.weight

    def intercept_for(self, slope: float) -> float:
        """The intercept with which the mean probability is the rate of all rows."""
        if not len(self.scores):
            return 0.0
        offset = slope * self.scores
        rate = np.average(self.rates, weights=self.weight)
        start = math.log(rate / (1 - rate)) - np.average(offset, weights=self.weight)
        ones = np.ones((len(offset), 1))
        return float(fit_logistic(ones, self.rates, self.weight, np.array([start]), offset)[0])
