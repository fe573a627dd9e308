import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble as forests
from sklearn import tree
from sklearn.linear_model import LinearRegression

from rulewood import RulewoodError
from rulewood.models import open_model, read_model
from rulewood.models.float32 import FLOAT32_MAX, bound_at_most, bound_below
from tests.mining.models.harness import assert_faithful, assert_same_leaves, predictions, table
from tests.versions import has

AVERAGED = [
    tree.DecisionTreeClassifier,
    tree.DecisionTreeRegressor,
    tree.ExtraTreeClassifier,
    forests.RandomForestClassifier,
    forests.RandomForestRegressor,
    forests.ExtraTreesClassifier,
    forests.ExtraTreesRegressor,
]
needs_categories = pytest.mark.skipif(
    "categorical_features" not in tree.DecisionTreeClassifier().get_params(), reason="needs scikit-learn 1.10"
)


def small(kind, **settings):
    model = kind(max_depth=4, random_state=0, **settings)
    return model.set_params(n_estimators=3) if "n_estimators" in model.get_params() else model


@pytest.mark.parametrize("kind", AVERAGED)
@pytest.mark.parametrize("gaps", [True, False])
def test_trees_and_forests_route_as_the_library(kind, gaps):
    takes_gaps = "Extra" not in kind.__name__ or has("sklearn", "1.6")
    X, y = table(gaps=gaps and takes_gaps, classes=3)
    model = small(kind).fit(X, y)
    assert_faithful(model, X, model.apply, predictions(model), missing=takes_gaps)


@needs_categories
@pytest.mark.parametrize("kind", AVERAGED)
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")  # From a forest's own fit.
def test_native_categories(kind):
    X, y = table(categories=True)
    model = small(kind, categorical_features="from_dtype").fit(X, y)
    assert assert_faithful(model, X, model.apply, predictions(model)).tests


@pytest.mark.parametrize(
    ("kind", "classes"),
    [
        (forests.GradientBoostingClassifier, 2),
        (forests.GradientBoostingClassifier, 3),
        (forests.GradientBoostingRegressor, None),
    ],
)
def test_gradient_boosting(kind, classes):
    X, y = table(gaps=False, classes=classes)
    model = small(kind).fit(X, y)
    assert_faithful(model, X, lambda rows: model.apply(rows.to_numpy()), predictions(model), missing=False)
    gappy = X.assign(visits=X["visits"].mask(X["visits"] == 1))
    fitted = open_model(model, gappy, y=y)
    members = [member.apply(gappy.to_numpy()) for member in model.estimators_.ravel()]
    np.testing.assert_array_equal(fitted.ensemble.leaves(gappy), np.transpose(members))
    # The library's prediction for a row that is filled so as to reach the same leaves.
    compared = 0
    for filler in (-1.0, 0.0, 1.0, 2.0, 3.0):
        filled = gappy.fillna(filler)
        same = (fitted.ensemble.leaves(filled) == fitted.ensemble.leaves(gappy)).all(axis=1)
        expected = np.reshape(predictions(model)(filled), (len(X), -1))
        np.testing.assert_allclose(fitted.scores(gappy)[same], expected[same])
        compared += (same & gappy["visits"].isna()).sum()
    assert compared > 20


def test_a_first_estimator_that_refuses_missing_values_is_not_given_them():
    X, y = table(gaps=False, classes=None)
    model = small(forests.GradientBoostingRegressor, init=LinearRegression()).fit(X, y)
    with pytest.raises(RulewoodError, match="'visits' has missing values"):
        open_model(model, X).scores(X.assign(visits=np.nan))


@pytest.mark.parametrize("classes", [2, 3])
def test_a_leaf_rule_names_the_class_that_its_tree_predicts(classes):
    X, y = table(classes=classes)
    model = small(tree.DecisionTreeClassifier).fit(X, np.array(["low", "mid", "high"])[y])
    for rule in read_model(model, X).leaf_rules(0):
        assert set(model.predict(X[rule.fires(X.to_numpy())])) == {rule.target_class}


def test_infinities_get_the_scores_of_large_numbers():
    X, y = table()
    model = small(forests.RandomForestClassifier).fit(X, y)
    fitted = open_model(model, X.assign(visits=np.inf))
    np.testing.assert_array_equal(
        fitted.scores(X.assign(visits=np.inf)), model.predict_proba(X.assign(visits=1e9))
    )


def test_the_digest_follows_the_first_estimator_of_gradient_boosting():
    X, y = table(gaps=False, classes=None)
    first, again = (small(forests.GradientBoostingRegressor).fit(X, y) for _ in range(2))
    assert read_model(first).digest == read_model(again).digest
    again.init_.constant_ += 1
    assert read_model(first).digest != read_model(again).digest


@np.errstate(over="ignore")
def test_float64_bounds_select_what_float32_comparisons_do():
    random = np.random.default_rng(0)
    edges = [0, 1e-45, -1e-45, 0.3, FLOAT32_MAX, -FLOAT32_MAX, np.inf]
    thresholds = np.concatenate([edges, random.normal(size=2000) * 10.0 ** random.integers(-44, 38, 2000)])
    for bounds, passes in (
        (bound_at_most(thresholds), lambda x: x.astype(np.float32) <= thresholds),
        (bound_below(thresholds), lambda x: x.astype(np.float32) < thresholds.astype(np.float32)),
    ):
        for x in (bounds, np.nextafter(bounds, np.inf), np.nextafter(bounds, -np.inf)):
            np.testing.assert_array_equal(x <= bounds, passes(x))


@needs_categories
@pytest.mark.parametrize("kind", [tree.DecisionTreeClassifier, tree.ExtraTreeClassifier])
@pytest.mark.parametrize("labels", [[False, True], [0.5, 2.0, np.nan], [f"c{n}" for n in range(100)]])
def test_native_categories_of_other_types_and_sizes(kind, labels):
    X = pd.DataFrame({"c": labels * 4})
    model = small(kind, categorical_features=["c"]).fit(X, ([0, 1, 1] * 34)[: len(labels)] * 4)
    fitted = open_model(model, X)
    assert_same_leaves(fitted.ensemble, X, model.apply(X))
    np.testing.assert_array_equal(fitted.scores(fitted.align(X)), model.predict_proba(X))
