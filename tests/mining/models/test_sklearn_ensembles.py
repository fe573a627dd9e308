"""AdaBoost, bagging and histogram gradient boosting."""

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble as sk
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from rulewood import RulewoodError
from rulewood.models import open_model, read_model
from tests.mining.models.harness import assert_faithful, assert_same_leaves, predictions, table
from tests.mining.models.oracles import histogram_leaves, member_leaves
from tests.versions import needs

TREE, FOREST = DecisionTreeClassifier(max_depth=3), sk.RandomForestClassifier(2, max_depth=2)
REGRESSOR = DecisionTreeRegressor(max_depth=3)
HISTOGRAM = {"max_iter": 4, "max_leaf_nodes": 8, "min_samples_leaf": 5, "random_state": 0}


def faithful(model, X, **probing):
    return assert_faithful(model, X, lambda rows: member_leaves(model, rows), predictions(model), **probing)


@pytest.mark.parametrize(("member", "classes"), [(None, 2), (TREE, 3), (FOREST, 2), (REGRESSOR, None)])
def test_adaboost(member, classes):
    X, y = table(gaps=False, classes=classes)
    kind = sk.AdaBoostClassifier if classes else sk.AdaBoostRegressor
    model = kind(member, n_estimators=4, random_state=0).fit(X, y)
    faithful(model, X, missing=False)
    gappy = table()[0]
    assert_same_leaves(read_model(model, gappy), gappy, member_leaves(model, gappy))


@needs("sklearn", "1.6")  # Before, the members gave probabilities.
def test_adaboost_scores_missing_values_by_its_members_votes():
    X, y = table(gaps=False)
    model, gappy = sk.AdaBoostClassifier(TREE, n_estimators=5, random_state=0).fit(X, y), table()[0]
    votes = np.array([2 * member.predict(gappy.to_numpy()) - 1 for member in model.estimators_])
    margin = 2 * np.average(votes, axis=0, weights=model.estimator_weights_)
    np.testing.assert_allclose(open_model(model, gappy).scores(gappy)[:, 1], 1 / (1 + np.exp(-margin)))


def test_adaboost_that_stops_early_and_its_weights():
    X, y = table(gaps=False)
    assert faithful(sk.AdaBoostClassifier().fit(X, X["visits"] > 1), X, missing=False).n_trees == 1
    model = sk.AdaBoostClassifier(n_estimators=3).fit(X, y)
    before = read_model(model).digest
    model.estimator_weights_[0] *= 2
    assert read_model(model).digest != before


@pytest.mark.parametrize(("member", "classes"), [(TREE, 2), (TREE, 3), (FOREST, 2), (REGRESSOR, None)])
@pytest.mark.parametrize("columns", [{"max_features": 2}, {"bootstrap_features": True}], ids=str)
def test_bagging(member, classes, columns):
    X, y = table(classes=classes)
    kind = sk.BaggingClassifier if classes else sk.BaggingRegressor
    model = kind(member, n_estimators=4, random_state=0, **columns).fit(X, y)
    assert any(len(set(subset)) < X.shape[1] for subset in model.estimators_features_)
    assert faithful(model, X).n_trees == (8 if member is FOREST else 4)


def test_a_bagged_leaf_names_its_class_when_a_sample_lacks_one():
    X, y = table(classes=2)
    labels = np.where(X.index == 0, "a", np.array(["b", "c"])[y])
    model = sk.BaggingClassifier(TREE, n_estimators=1, max_samples=50, random_state=0).fit(X, labels)
    assert 0 not in model.estimators_samples_[0]
    for rule in read_model(model, X).leaf_rules(0):
        assert set(model.predict(X[rule.fires(X)])) == {rule.target_class}


@pytest.mark.parametrize("kind", [sk.AdaBoostClassifier, sk.BaggingClassifier])
def test_members_that_are_not_trees_are_refused(kind):
    X, y = table(gaps=False)
    with pytest.raises(RulewoodError, match="made of LogisticRegression models"):
        read_model(kind(LogisticRegression(), n_estimators=2).fit(X[["unit price"]], y))


def faithful_histogram(model, X):
    return assert_faithful(
        model, X, lambda rows: histogram_leaves(model, rows), predictions(model), infinite=True
    )


@pytest.mark.parametrize("classes", [2, 3, None])
@pytest.mark.parametrize(("categories", "gaps"), [(True, True), (True, False), (False, True)])
def test_histogram_boosting(classes, categories, gaps):
    X, y = table(categories=categories, gaps=gaps, classes=classes)
    kind = sk.HistGradientBoostingClassifier if classes else sk.HistGradientBoostingRegressor
    ensemble = faithful_histogram(kind(**HISTOGRAM, categorical_features="from_dtype").fit(X, y), X)
    assert ensemble.feature_names == tuple(X.columns)
    assert {test.column for test in ensemble.tests} >= ({"city", "plan"} if categories else set())
    assert ensemble.tree_class.tolist() == {2: [1] * 4, 3: [0, 1, 2] * 4, None: [-1] * 4}[classes]


def test_histogram_leaf_rules_add_up_to_the_prediction():
    X, y = table(categories=True, classes=None)
    model = sk.HistGradientBoostingRegressor(**HISTOGRAM, categorical_features="from_dtype").fit(X, y)
    ensemble = read_model(model, X)
    total = sum(rule.fires(X) * rule.target_class for tree in range(4) for rule in ensemble.leaf_rules(tree))
    np.testing.assert_allclose(y.mean() + total, model.predict(X))


def test_histogram_boosting_predicts_with_the_rounds_after_its_best():
    X, y = table()
    settings = HISTOGRAM | {"max_iter": 50, "learning_rate": 1, "early_stopping": True, "n_iter_no_change": 2}
    model = sk.HistGradientBoostingClassifier(**settings).fit(X, y)
    assert faithful_histogram(model, X).n_trees == model.n_iter_ < 50


@pytest.mark.parametrize("labels", [[False, True], [0.5, 2.0, np.nan], [f"c{n}" for n in range(255)]])
def test_histogram_categories_of_other_types_and_sizes(labels):
    X = pd.DataFrame({"n": 0.0, "c": labels * 12})
    y = ([0, 1, 1] * 85)[: len(labels)] * 12
    model = sk.HistGradientBoostingClassifier(**HISTOGRAM, categorical_features=["c"]).fit(X, y)
    fitted = open_model(model, X)
    assert fitted.ensemble.tests
    assert_same_leaves(fitted.ensemble, X, histogram_leaves(model, X))
    np.testing.assert_array_equal(fitted.scores(fitted.align(X)), model.predict_proba(X))


def test_histogram_categories_in_an_array():
    X, y = table(categories=True)
    rows = X[["unit price", "plan"]].to_numpy(float)
    model = sk.HistGradientBoostingClassifier(**HISTOGRAM, categorical_features=[1]).fit(rows, y)
    fitted = open_model(model, rows)
    assert_same_leaves(fitted.ensemble, fitted.align(rows), histogram_leaves(model, rows))
    np.testing.assert_array_equal(fitted.scores(fitted.align(rows)), model.predict_proba(rows))
