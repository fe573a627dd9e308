from dataclasses import replace

import lightgbm as lgb
import numpy as np
import pytest
import xgboost as xgb
from sklearn.ensemble import (
    BaggingRegressor,
    HistGradientBoostingClassifier,
    IsolationForest,
    RandomForestClassifier,
)
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from rulewood import RulewoodError
from rulewood.models import ensemble as ensemble_module
from rulewood.models import open_model, read_model
from rulewood.models.readers import sklearn as sklearn_reader
from tests.mining.models.harness import table

X, y = table()
_, y3 = table(classes=3)
WORDS = y.map({0: "No", 1: "Yes"})


def light(labels, rows=X):
    return lgb.LGBMClassifier(n_estimators=8, verbose=-1, n_jobs=1).fit(rows, labels)


@pytest.fixture(scope="module")
def binary():
    return light(y)


def test_classes_take_the_targets_sorted_labels(binary):
    for model in (binary, binary.booster_, xgb.XGBClassifier(n_estimators=2).fit(X, y)):
        for target, classes in (
            (None, (0, 1)),
            (WORDS, ("No", "Yes")),
            (y + 1, (1, 2)),
            (y == 1, (False, True)),
            (y.astype(str), ("0", "1")),
            (y.mask(y.index < 5), (0, 1)),
            (y * 0, (0, 1)),
        ):
            assert repr(read_model(model, X, y=target).classes) == repr(classes)


def test_inverted_labels_are_an_error_that_gives_the_cure(binary):
    target = y.map({0: "stayed", 1: "left"})
    with pytest.raises(RulewoodError, match=r"class_labels=\['stayed', 'left'\]"):
        read_model(binary.booster_, X, y=target)
    assert read_model(binary.booster_, X, y=target, class_labels=["stayed", "left"]).classes[1] == "left"
    with pytest.raises(RulewoodError, match="contradict"):
        read_model(binary, X, y=WORDS, class_labels=["Yes", "No"])


@pytest.mark.parametrize("order", ["bca", "acb", "cba"])
def test_permuted_labels_are_an_error(order):
    target = np.array(list(order))[y3]
    with pytest.raises(RulewoodError) as error:
        read_model(light(y3).booster_, X, y=target)
    assert f"class_labels={list(order)}" in str(error.value)


def test_shuffled_labels_pass(binary):
    random, three = np.random.default_rng(0), light(y3).booster_
    for _ in range(15):
        assert read_model(binary.booster_, X, y=random.permutation(WORDS), check=False).classes == (
            "No",
            "Yes",
        )
        assert read_model(three, X, y=random.permutation(y3) + 5, check=False).classes == (5, 6, 7)


def test_labels_that_cannot_be_the_models(binary):
    named = light(WORDS)
    for model, options, message in (
        (binary.booster_, {"y": y3}, "has 2 classes.*holds 0, 1, 2"),
        (named, {"y": y}, "'No', 'Yes', but the target holds 0, 1.*class_labels"),
        (named, {"class_labels": ["Yes", "No"]}, "its own labels"),
        (binary, {"class_labels": ["a", "a"]}, "a different label for each"),
        (binary, {"y": WORDS, "class_labels": ["a", "b"]}, "target holds 'No', 'Yes'"),
        (binary, {"y": y[:5]}, "400 rows but 5 labels"),
        (binary, {"missing_value": 0}, "only for XGBoost"),
    ):
        with pytest.raises(RulewoodError, match=message):
            read_model(model, X, **options)


def test_a_mask_names_one_of_two_classes_and_leaves_more_alone():
    assert repr(read_model(light(y3).booster_, X, y=y3 == 0).classes) == "(0, 1, 2)"
    assert read_model(light(WORDS), X, y=y == 0).classes == (True, False)
    assert read_model(DecisionTreeRegressor(max_depth=2).fit(X, y3), X, y=y3 > 1).classes == ()


def test_a_model_without_names_takes_the_frames():
    model = light(y, X.to_numpy())
    assert read_model(model, X.to_numpy()).feature_names == ("x0", "x1", "x2")
    ensemble = read_model(model, X)
    assert ensemble.feature_names == tuple(X.columns)
    for rows in (X.to_numpy(), X.iloc[:, ::-1], X.set_axis(list("abc"), axis=1)):
        np.testing.assert_array_equal(ensemble.leaves(rows), ensemble.leaves(X))
    with pytest.raises(RulewoodError, match="reads 3 columns by position, but the rows have 4"):
        read_model(model, X.assign(id=1))


def test_the_check_names_the_tree_and_column_of_a_wrong_split(binary):
    fitted = open_model(binary, X)
    root, threshold = fitted.ensemble.tree_start[3], fitted.ensemble.threshold.copy()
    threshold[root] = np.inf
    name = fitted.ensemble.feature_names[fitted.ensemble.feature[root]]
    with pytest.raises(RulewoodError, match=f"tree 3 .* column '{name}'"):
        replace(fitted, ensemble=replace(fitted.ensemble, threshold=threshold)).check(X)


def test_opening_runs_the_check(monkeypatch):
    model = DecisionTreeClassifier(max_depth=2).fit(X, y)
    monkeypatch.setattr(sklearn_reader, "bound_at_most", lambda threshold: threshold + 1)
    assert read_model(model, X, check=False).n_trees == 1
    with pytest.raises(RulewoodError, match="tree 0 sends a row another way"):
        read_model(model, X)


def test_routing_in_blocks_changes_nothing(monkeypatch):
    rows, labels = table(categories=True)
    model = lgb.LGBMClassifier(n_estimators=3, min_data_per_group=5, verbose=-1, n_jobs=1).fit(rows, labels)
    monkeypatch.setattr(ensemble_module, "_PAIRS_PER_BLOCK", 100)
    monkeypatch.setattr(ensemble_module, "_TEST_BYTES_PER_BLOCK", 5000)
    ensemble = read_model(model, rows, check=False)
    np.testing.assert_array_equal(
        ensemble.library_leaves(ensemble.leaves(rows)), model.predict(rows, pred_leaf=True)
    )


def test_no_rows(binary):
    fitted = open_model(binary, X[:0])
    assert fitted.scores(X[:0]).shape == (0, 2)
    assert fitted.ensemble.leaves(X[:0]).shape == (0, 8)


@pytest.mark.filterwarnings("ignore:.*gblinear")
def test_models_that_cannot_be_read():
    full = X.fillna(0)
    for model, message in (
        (LogisticRegression(), "LogisticRegression is not a model that can be read"),
        ("model.txt", "load_model_file"),
        (DecisionTreeClassifier(), "not fitted"),
        (lgb.LGBMClassifier(), "not fitted"),
        (xgb.XGBClassifier(), "not fitted"),
        (xgb.XGBClassifier(booster="gblinear", n_estimators=1).fit(full, y), "linear"),
        (xgb.XGBRegressor(n_estimators=1).fit(X, np.c_[y, y3]), "several targets"),
        (xgb.XGBClassifier(n_estimators=1).fit(X, np.c_[y, y3 > 1]), "several targets"),
        (RandomForestClassifier(1, max_depth=1).fit(X, np.c_[y, y3 > 1]), "several targets"),
        (BaggingRegressor(n_estimators=1).fit(X, np.c_[y, y3]), "several targets"),
        (HistGradientBoostingClassifier(), "not fitted"),
        (IsolationForest(n_estimators=1).fit(full), "IsolationForest is not a model that can be read"),
        (DecisionTreeRegressor(max_depth=1).fit(X, np.c_[y, y3]), "several targets"),
    ):
        with pytest.raises(RulewoodError, match=message):
            read_model(model, X)
