import numpy as np
import pytest
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from xgboost import XGBClassifier

from rulewood.models import open_model
from rulewood.models.summing import summed_scores
from rulewood.rules import Columns
from tests.mining import tables

SMALL = {"n_estimators": 20, "n_jobs": 1}


@pytest.mark.parametrize(
    ("model", "is_a_sum"),
    [
        (LGBMClassifier(**SMALL, verbose=-1), True),
        (LGBMClassifier(**SMALL, verbose=-1, zero_as_missing=True), True),
        (XGBClassifier(**SMALL, enable_categorical=True), True),
        (RandomForestClassifier(**SMALL, max_depth=5), True),
        (LGBMClassifier(**SMALL, verbose=-1, linear_tree=True), False),
    ],
)
def test_summed_leaves_give_the_librarys_probabilities_or_nothing(model, is_a_sum):
    _, X, y, *_ = tables.graded(rows=10_000)
    X = X.drop(columns="plan") if isinstance(model, RandomForestClassifier) else X
    fitted, expected = open_model(model.fit(X, y), X), model.predict_proba(X)
    summed = summed_scores(fitted.ensemble, Columns(fitted.align(X)), expected.__getitem__)
    assert np.abs(summed - expected).max() < 1e-5 if is_a_sum else summed is None
