import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest

from rulewood import RulewoodError
from rulewood.models import load_model_file, open_model, read_model
from tests.mining.models.harness import assert_faithful, assert_same_leaves, predictions, table

SMALL = {
    "n_estimators": 5,
    "num_leaves": 8,
    "min_child_samples": 5,
    "min_data_per_group": 5,
    "verbose": -1,
    "n_jobs": 1,
}


def faithful(model, X):
    return assert_faithful(
        model, X, lambda rows: model.predict(rows, pred_leaf=True), predictions(model), infinite=True
    )


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"zero_as_missing": True},
        {"use_missing": False},
        {"boosting_type": "dart"},
        {"boosting_type": "rf", "subsample": 0.7, "subsample_freq": 1},
        {"linear_tree": True},
    ],
    ids=str,
)
@pytest.mark.parametrize("classes", [2, 3])
def test_routes_as_the_library_live_and_from_its_file(settings, classes, tmp_path):
    X, y = table(categories=True, classes=classes)
    model = lgb.LGBMClassifier(**SMALL, **settings).fit(X, y)
    ensemble = faithful(model, X)
    model.booster_.save_model(tmp_path / "model.txt")
    loaded = open_model(load_model_file(tmp_path / "model.txt"), X)
    assert loaded.ensemble.digest == ensemble.digest
    np.testing.assert_allclose(loaded.scores(loaded.align(X)), model.predict_proba(X))
    assert ensemble.feature_names == tuple(X.columns)
    assert {test.column for test in ensemble.tests} >= {"city", "plan"}
    assert len(set(ensemble.tests)) == len(ensemble.tests)
    assert ensemble.tree_class.tolist() == ([1] * 5 if classes == 2 else [0, 1, 2] * 5)


def test_regressor_and_ranker():
    X, y = table(classes=4)
    ensemble = faithful(lgb.LGBMRegressor(**SMALL).fit(X, y), X)
    assert (ensemble.task, ensemble.classes) == ("regressor", ())
    assert faithful(lgb.LGBMRanker(**SMALL).fit(X, y, group=[20] * 20), X).task == "ranker"


def test_a_regressors_leaf_rules_add_up_to_its_prediction():
    X, y = table(classes=None)
    model = lgb.LGBMRegressor(**SMALL).fit(X, y)
    ensemble = read_model(model, X)
    total = sum(rule.fires(X) * rule.target_class for tree in range(5) for rule in ensemble.leaf_rules(tree))
    np.testing.assert_allclose(total, model.predict(X))


def test_whole_number_categories_beside_pandas_ones():
    X, y = table(categories=True)
    X["plan"] = X["plan"].astype(int)
    X = X[["plan", *X.columns.drop("plan")]]
    model = lgb.LGBMClassifier(**SMALL).fit(X, y, categorical_feature=["plan", "city"])
    assert faithful(model, X).features[0].labels == (10, 20, 30, 45)
    with pytest.raises(RulewoodError, match=r"'plan' as category codes, but it holds 10\.5"):
        read_model(model, X.assign(plan=10.5))


def test_tables_find_their_columns_in_rows_read_from_text():
    X, y = table(categories=True)
    X.insert(0, "constant", pd.Categorical(["same"] * len(X)))
    model = lgb.LGBMClassifier(**SMALL).fit(X, y)
    as_read = X.astype({"constant": str, "city": str, "size": str, "plan": int}).iloc[:, ::-1]
    ensemble = read_model(model.booster_, as_read)
    assert ensemble.features == read_model(model, X).features
    assert_same_leaves(ensemble, as_read, model.predict(X, pred_leaf=True))


def test_an_ordered_category_that_could_be_either_column_needs_rows():
    X, y = table(categories=True)
    X = X[["visits", "size"]].assign(visits=X["visits"].clip(0, 2))
    model = lgb.LGBMClassifier(**SMALL).fit(X, y)
    with pytest.raises(RulewoodError, match="'visits' or 'size'"):
        read_model(model)
    assert [feature.kind for feature in faithful(model, X).features] == ["number", "label"]


def test_early_stopping_keeps_only_the_trees_in_use():
    (X, y), (X_other, y_other) = table(), table(seed=1)
    data = lgb.Dataset(X, y)
    booster = lgb.train(
        {"objective": "binary", "learning_rate": 1.0, "verbose": -1},
        data,
        valid_sets=[lgb.Dataset(X_other, y_other, reference=data)],
        callbacks=[lgb.early_stopping(3, verbose=False)],
        keep_training_booster=True,
    )
    ensemble = read_model(booster, X)
    assert ensemble.n_trees == booster.best_iteration < booster.num_trees()
    assert_same_leaves(ensemble, X, booster.predict(X, pred_leaf=True))


def test_a_tree_without_splits_is_one_rule_that_always_fires():
    X, y = table(n=20)
    (rule,) = read_model(lgb.LGBMClassifier(verbose=-1, n_jobs=1).fit(X, y), X).leaf_rules(0)
    assert rule.conditions == ()


def test_a_custom_objective_still_gives_probabilities(tmp_path):
    def log_loss(labels, margins):
        p = 1 / (1 + np.exp(-margins))
        return p - labels, p * (1 - p)

    X, y = table()
    model = lgb.LGBMClassifier(objective=log_loss, **SMALL).fit(X, y)
    expected = 1 / (1 + np.exp(-model.booster_.predict(X)))
    np.testing.assert_allclose(open_model(model, X).scores(X)[:, 1], expected)
    # Its file does not say that it classifies, so it is read as a regressor of margins.
    model.booster_.save_model(tmp_path / "model.txt")
    loaded = open_model(load_model_file(tmp_path / "model.txt"), X)
    np.testing.assert_allclose(loaded.scores(X)[:, 0], model.booster_.predict(X))


@pytest.mark.parametrize("labels", [[False, True], [0.5, 2.0], ["1", "01"], ["Köln", 'a "b"\n']], ids=str)
def test_labels_of_every_type_beside_an_empty_column(labels):
    X = pd.DataFrame({"empty": pd.Categorical([None] * 60), "a=b": pd.Categorical(labels * 30, labels)})
    model = lgb.LGBMClassifier(**SMALL).fit(X, [0, 1] * 30)
    for rows in (X, X.astype(str)):
        fitted = open_model(model.booster_, rows)
        assert repr(fitted.ensemble.features[1].labels) == repr(tuple(labels))
        assert_same_leaves(fitted.ensemble, fitted.align(rows), model.predict(X, pred_leaf=True))
        np.testing.assert_allclose(fitted.scores(fitted.align(rows)), model.predict_proba(X))


def test_one_against_the_rest_and_sparse_rows():
    from scipy.sparse import csr_matrix

    X, y = table(classes=3)
    assert faithful(lgb.LGBMClassifier(**SMALL, objective="multiclassova").fit(X, y), X).classes == (0, 1, 2)
    rows = csr_matrix(X.to_numpy())
    booster = lgb.LGBMClassifier(**SMALL).fit(rows, y).booster_
    ensemble = read_model(booster, rows)
    assert_same_leaves(ensemble, ensemble.align(rows), booster.predict(rows, pred_leaf=True))
