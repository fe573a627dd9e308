import numpy as np
import pandas as pd
import pytest
from sklearn.naive_bayes import GaussianNB
from sklearn.utils.estimator_checks import parametrize_with_checks

from rulewood.errors import RulewoodError
from rulewood.learners import AllClassRuleClassifier, ConformalClassifier, ScorecardClassifier
from tests.sql.helpers import customers


@parametrize_with_checks([ConformalClassifier()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def draw(random, n_rows):
    y = random.choice(3, n_rows, p=[0.6, 0.3, 0.1])
    return random.normal(y[:, None] * 0.7, 1, (n_rows, 2)), y


def coverages(estimator, n_calibration, **settings):
    """Over all rows and then in each class, as means of many calibrations."""
    random, found = np.random.default_rng(0), []
    conformal = ConformalClassifier(estimator, **settings).fit(*draw(random, 400))
    for _ in range(150):
        X, y = draw(random, 400)
        covered = conformal.calibrate(*draw(random, n_calibration)).predict_set(X, 0.2)[np.arange(400), y]
        found.append([covered.mean(), *(covered[y == label].mean() for label in range(3))])
    return np.mean(found, axis=0)


def test_coverage_is_as_promised_and_no_wider():
    # With 9 rows, a rank that is off by one would give 0.7 or 0.9.
    assert coverages(GaussianNB(), 9)[0] == pytest.approx(0.8, abs=0.03)
    overall, *_, rarest = coverages(None, 200)
    assert rarest < 0.79 < overall < 0.95


def test_class_conditional_coverage_holds_in_the_rare_class():
    assert coverages(GaussianNB(), 200, class_conditional=True) == pytest.approx([0.81] * 4, abs=0.025)


@pytest.mark.parametrize("estimator", [None, AllClassRuleClassifier(), ScorecardClassifier()])
def test_tables_with_text_and_missing_values(estimator):
    table = customers(1500)
    X, y = table[["tenure", "charge", "plan"]], table["churn"]
    conformal = ConformalClassifier(estimator).fit(X[:1000], y[:1000])
    sets = pd.DataFrame(conformal.predict_set(X[1000:], 0.2), columns=conformal.classes_)
    assert np.mean([sets.loc[row, label] for row, label in enumerate(y[1000:])]) > 0.73
    assert not sets.all(axis=None)


def test_too_few_rows_rule_nothing_out_and_a_new_class_is_kept():
    X, y = draw(np.random.default_rng(1), 100)
    conformal = ConformalClassifier(GaussianNB().fit(X, y)).calibrate(X[:8], [*y[:7], -1])
    assert list(conformal.classes_) == [-1, 0, 1, 2]
    assert conformal.predict_set(X, 0.1).all()
    with pytest.raises(RulewoodError, match="alpha=90"):
        conformal.predict_set(X, 90)
    with pytest.raises(RulewoodError, match="no classifier"):
        ConformalClassifier().calibrate(X, y)
