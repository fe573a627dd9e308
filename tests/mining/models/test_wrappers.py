"""Trees from inside a wrapper, with the scores and decisions of the whole model."""

import numpy as np
import pytest
from lightgbm import LGBMClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBClassifier

from rulewood.models import open_any_model
from tests.mining.models.raw_rows import LABELS, NUMBERS, raw_table

X, y = raw_table(gaps=False)
EVERY = np.arange(len(X))


def front():
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return make_column_transformer((encoder, LABELS), (StandardScaler(), NUMBERS))


def forest():
    return RandomForestClassifier(2, max_depth=4, random_state=0)


def calibrated_leaves(model, rows, leaves=lambda member, rows: member.apply(rows)):
    return np.hstack([leaves(member.estimator, rows) for member in model.calibrated_classifiers_])


def piped_leaves(pipeline, rows):
    return pipeline[-1].apply(pipeline[:-1].transform(rows))


WRAPPED = {
    "calibrated in a pipeline": (
        lambda: make_pipeline(front(), CalibratedClassifierCV(forest(), cv=3)),
        lambda model: calibrated_leaves(model[-1], model[0].transform(X)),
    ),
    "calibrated around a pipeline": (
        lambda: CalibratedClassifierCV(make_pipeline(front(), forest()), cv=2, method="isotonic"),
        lambda model: calibrated_leaves(model, X, piped_leaves),
    ),
    "fixed around calibrated": (
        lambda: FixedThresholdClassifier(
            CalibratedClassifierCV(make_pipeline(front(), forest()), cv=2, ensemble=False), threshold=0.7
        ),
        lambda model: calibrated_leaves(model.estimator_, X, piped_leaves),
    ),
    "tuned": (
        lambda: TunedThresholdClassifierCV(make_pipeline(front(), forest()), cv=2, thresholds=7),
        lambda model: piped_leaves(model.estimator_, X),
    ),
}


@pytest.mark.parametrize("kind", WRAPPED)
def test_trees_come_from_inside_and_answers_from_outside(kind):
    make, leaves = WRAPPED[kind]
    model = make().fit(X, y)
    opened = open_any_model(model, X, y=y)
    np.testing.assert_array_equal(opened.trees.ensemble.leaves(X), leaves(model))
    np.testing.assert_allclose(opened.scores.at(EVERY), model.predict_proba(X))
    np.testing.assert_array_equal(opened.scores.predicted(len(X)), model.predict(X))
    assert not opened.is_trees_alone


def test_a_calibrated_frozen_model():
    frozen = pytest.importorskip("sklearn.frozen").FrozenEstimator
    light = LGBMClassifier(n_estimators=3, verbose=-1).fit(X[NUMBERS], y)
    model = CalibratedClassifierCV(frozen(light)).fit(X[NUMBERS], y)
    opened = open_any_model(model, X, y=y)
    assert opened.trees.ensemble.n_trees == 3
    np.testing.assert_allclose(opened.scores.at(EVERY), model.predict_proba(X[NUMBERS]))


def test_a_wrapper_without_trees_is_only_called():
    assert open_any_model(CalibratedClassifierCV(LogisticRegression()).fit(X[NUMBERS], y), X).trees is None


def test_a_predict_that_does_not_pick_the_highest_score_is_followed():
    rows = X[NUMBERS]
    patched = forest().fit(rows, y), LGBMClassifier(n_estimators=20, n_jobs=1, verbose=-1).fit(rows, y)
    for each in patched:
        each.predict = lambda rows, own=each: (own.predict_proba(rows)[:, 1] > 0.8).astype(int)
    # XGBoost compares this objective's margin with 0.5.
    for model in (*patched, XGBClassifier(n_estimators=3, objective="binary:logitraw").fit(rows, y)):
        opened = open_any_model(model, X, y=y)
        assert (opened.scores.at(EVERY).argmax(axis=1) != model.predict(rows)).any()
        np.testing.assert_array_equal(opened.scores.predicted(len(X)), model.predict(rows))
        np.testing.assert_array_equal(opened.score(X[:90]).predicted(90), model.predict(rows[:90]))
    assert open_any_model(forest().fit(rows, y), X).is_trees_alone
