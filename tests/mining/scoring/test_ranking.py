import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import ks_2samp
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, roc_auc_score, roc_curve

from rulewood.rules.scaling import Calibration
from rulewood.scoring.calibration import fit_calibration
from rulewood.scoring.ranking import measure_ranking
from rulewood.scoring.tally import Truth, tally_rows

POINTS = np.array([30, 20, -15, 10])
TRUE = Calibration(-2.5, 0.04)


def draw(rng, n):
    fired = rng.random((n, len(POINTS))) < 0.4
    return fired, (rng.random(n) < TRUE.probability(fired @ POINTS)).astype(np.int8)


def ranking(fired, y, **truth):
    tally = tally_rows(fired, Truth(y, **truth))
    return measure_ranking(tally, (tally.fired @ POINTS).astype(float), TRUE, 0.05)


@pytest.mark.parametrize("weighted", [False, True])
def test_the_numbers_are_those_of_scikit_learn_and_scipy(weighted):
    rng = np.random.default_rng(0)
    fired, y = draw(rng, 1500)
    weight, scores = rng.exponential(size=len(y)) if weighted else None, fired @ POINTS
    found = ranking(fired, y, weight=weight)
    auc = roc_auc_score(y, scores, sample_weight=weight)
    assert (found.auc.value, found.gini.value) == pytest.approx((auc, 2 * auc - 1))
    false_rate, true_rate, _ = roc_curve(y, scores, sample_weight=weight)
    ks = abs(true_rate - false_rate).max() if weighted else ks_2samp(scores[y == 1], scores[y == 0]).statistic
    assert found.ks.value == pytest.approx(ks)
    log_odds = -2.5 + 0.04 * scores
    assert found.brier.value == pytest.approx(brier_score_loss(y, expit(log_odds), sample_weight=weight))
    refitted = LogisticRegression(C=1e9, tol=1e-10).fit(log_odds[:, None], y, sample_weight=weight)
    assert found.calibration_slope.value == pytest.approx(refitted.coef_[0, 0], abs=1e-4)


@pytest.mark.parametrize("design", ["plain", "weights", "copies"])
def test_intervals_cover_the_true_values(design):
    rng = np.random.default_rng(1)
    true, names = ranking(*draw(rng, 400_000)), ("auc", "ks", "brier", "calibration_slope")
    covered = []
    for _ in range(200):
        fired, y = draw(rng, 400)
        if design == "copies":
            group = np.repeat(np.arange(len(y)), 4)
            found = ranking(fired[group], y[group], group=group)
        else:
            found = ranking(fired, y, weight=rng.exponential(size=len(y)) if design == "weights" else None)
        covered.append(
            [getattr(found, n).lower <= getattr(true, n).value <= getattr(found, n).upper for n in names]
        )
    coverage = np.mean(covered, axis=0)
    assert coverage.min() >= 0.91 and coverage[0] < 0.99


def test_one_outcome_has_no_ranking_and_a_perfect_one_keeps_its_doubt():
    fired = np.repeat(np.eye(4, dtype=bool), 5, axis=0)
    assert ranking(fired, np.zeros(20, dtype=np.int8)) is None
    perfect = ranking(fired, fired[:, 0].astype(np.int8))
    assert perfect.auc.value == 1 and perfect.auc.lower < 0.9 and perfect.calibration_slope is None


def test_calibration_follows_weights_and_never_falls():
    rng = np.random.default_rng(2)
    fired, y = draw(rng, 60_000)
    kept = (y == 1) | (rng.random(len(y)) < 0.2)
    tally = tally_rows(fired[kept], Truth(y[kept], weight=np.where(y[kept], 1.0, 5.0)))
    scores = (tally.fired @ POINTS).astype(float)
    fitted = fit_calibration(tally, scores, n_conditions=4)
    assert (fitted.intercept, fitted.slope) == pytest.approx((-2.5, 0.04), rel=0.05)
    assert fit_calibration(tally, -scores, n_conditions=4).slope == 0
