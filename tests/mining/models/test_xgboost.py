import json

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb

from rulewood import RulewoodError
from rulewood.models import load_model_file, open_model, read_model
from tests.mining.models.harness import assert_faithful, assert_same_leaves, predictions, table
from tests.mining.models.oracles import with_types_of
from tests.versions import needs

SMALL = {"n_estimators": 4, "max_depth": 3, "enable_categorical": True, "n_jobs": 1}


def leaves_of(model, rows):
    """As `apply`, which refuses categories in XGBoost 2."""
    matrix = xgb.DMatrix(rows, missing=model.missing, enable_categorical=True)
    rounds = getattr(model, "best_iteration", -1) + 1
    return model.get_booster().predict(matrix, pred_leaf=True, iteration_range=(0, rounds))


def faithful(model, X, **probing):
    return assert_faithful(
        model,
        X,
        lambda rows: leaves_of(model, with_types_of(X, rows)),
        lambda rows: predictions(model)(with_types_of(X, rows)),
        **({"unseen": False} | probing),
    )


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"missing": 0.0},
        {"missing": 0.3},
        {"booster": "dart", "rate_drop": 0.3},
        {"num_parallel_tree": 2, "subsample": 0.7},
        {"max_cat_to_onehot": 10},
    ],
    ids=str,
)
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.filterwarnings("ignore:.*dart")
def test_routes_as_the_library(settings, classes):
    X, y = table(categories=True, classes=classes)
    ensemble = faithful(xgb.XGBClassifier(**SMALL, **settings).fit(X, y), X)
    assert "city" in {test.column for test in ensemble.tests}
    assert ensemble.tree_round.max() == 3


def test_other_objectives():
    X, y = table(classes=3)
    assert faithful(xgb.XGBRegressor(**SMALL).fit(X, y), X).task == "regressor"
    assert faithful(xgb.XGBRanker(**SMALL).fit(X, y, group=[20] * 20), X).task == "ranker"
    assert faithful(xgb.XGBClassifier(**SMALL, objective="multi:softmax").fit(X, y), X).classes == (0, 1, 2)


def test_leaves_that_score_every_class():
    X, y = table(classes=3)
    model = xgb.XGBClassifier(n_estimators=1, max_depth=3, base_score=0.5, multi_strategy="multi_output_tree")
    ensemble = faithful(model.fit(X, y), X)
    for rule in ensemble.leaf_rules(0):
        assert set(model.predict(X[rule.fires(X)])) == {rule.target_class}


def test_nodes_left_dead_by_pruning_are_dropped():
    X, y = table()
    model = xgb.XGBClassifier(n_estimators=4, max_depth=6, tree_method="exact", gamma=3).fit(X, y)
    stored = json.loads(model.get_booster().save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]
    assert len(faithful(model, X).left) < sum(len(tree["left_children"]) for tree in stored)


@pytest.mark.parametrize("missing", [np.nan, 20.0, -1.0])
def test_raw_codes(missing):
    X, y = table(categories=True)
    X = X[["unit price", "plan"]].astype(float).set_axis(["x0", "x1"], axis=1)
    X.loc[:30, "x1"] = missing
    model = xgb.XGBClassifier(**SMALL, feature_types=["q", "c"], missing=missing).fit(X.to_numpy(), y)
    ensemble = assert_faithful(
        model,
        X,
        lambda rows: model.apply(rows.to_numpy(float)),
        lambda rows: model.predict_proba(rows.to_numpy(float)),
    )
    assert ensemble.features[1].kind == "label"
    with pytest.raises(RulewoodError, match="only codes for column 'x1'"):
        read_model(model, X.assign(x1="gold"))


@needs("xgboost", "3.1")
def test_an_unseen_label_counts_as_missing_and_its_conditions_say_so():
    X, y = table(categories=True)
    model = xgb.XGBClassifier(**SMALL).fit(X, y)
    assert not any(test.approximate for test in read_model(model, X).tests)
    strange, absent = X.assign(city="Atlantis"), X.assign(city=X["city"].mask(np.ones(len(X), bool)))
    fitted = open_model(model, strange)
    assert {test.column for test in fitted.ensemble.tests if test.approximate} == {"city"}
    assert_same_leaves(fitted.ensemble, strange, model.apply(absent))
    np.testing.assert_allclose(fitted.scores(fitted.align(strange)), model.predict_proba(absent), atol=1e-6)


@pytest.mark.parametrize("labels", [["Köln", "Zürich", "東京"], ["é", "ab", "c"], ["a", "b", "éa"]])
@needs("xgboost", "3.1")
def test_labels_that_are_not_ascii(labels):
    X = pd.DataFrame({"city": pd.Categorical(labels * 30, categories=labels)})
    model = xgb.XGBClassifier(**SMALL).fit(X, X["city"] == labels[2])
    ensemble = read_model(model, X)
    assert ensemble.features[0].labels == tuple(labels)
    assert_same_leaves(ensemble, X, model.apply(X))
    try:
        from_fewer = read_model(model, X.astype(str)[X["city"] != labels[1]])
    except RulewoodError as error:
        assert "garbled" in str(error)
    else:
        assert from_fewer.features == ensemble.features


def test_early_stopping_limits_a_wrapper_but_not_its_booster():
    (X, y), other = table(), table(seed=1)
    model = xgb.XGBClassifier(learning_rate=1, early_stopping_rounds=2).fit(
        X, y, eval_set=[other], verbose=False
    )
    assert faithful(model, X).n_trees == model.best_iteration + 1
    assert read_model(model.get_booster(), X).n_trees == model.best_iteration + 3


def test_a_booster_is_told_its_missing_value():
    X, y = table()
    model = xgb.XGBClassifier(**SMALL, missing=0).fit(X, y)
    ensemble = read_model(model.get_booster(), X, missing_value=0)
    assert_same_leaves(ensemble, X, model.apply(X))
    assert ensemble.digest == read_model(model, X).digest != read_model(model.get_booster(), X).digest
    with pytest.raises(RulewoodError, match="reads 0 as missing, not 5"):
        read_model(model, X, missing_value=5)


def test_what_a_sparse_matrix_leaves_out_is_missing():
    from scipy.sparse import csr_matrix

    X, y = table(gaps=False)
    rows = csr_matrix(X.to_numpy())
    model = xgb.XGBClassifier(**SMALL).fit(rows, y)
    ensemble = read_model(model, rows)
    np.testing.assert_array_equal(ensemble.library_leaves(ensemble.leaves(rows)), model.apply(rows))

    rows.data[0] = 0
    with pytest.raises(RulewoodError, match="stored zeros"):
        read_model(model, rows)


def test_infinities_compare_as_numbers():
    X, y = table()
    fitted = open_model(xgb.XGBClassifier(**SMALL).fit(X, y), X.assign(visits=np.inf))
    endless, large = X.assign(visits=np.inf), X.assign(visits=1e30)
    np.testing.assert_array_equal(fitted.scores(endless), fitted.scores(large))
    np.testing.assert_array_equal(fitted.ensemble.leaves(endless), fitted.ensemble.leaves(large))


@pytest.mark.parametrize(
    "settings",
    [
        {"booster": "dart", "rate_drop": 0.3},
        {"num_parallel_tree": 2, "subsample": 0.7},
        {"multi_strategy": "multi_output_tree"},
        {"missing": 0.0},
    ],
    ids=str,
)
@pytest.mark.parametrize("name", ["model.json", "model.ubj"])
@pytest.mark.filterwarnings("ignore:.*dart")
def test_from_files(settings, name, tmp_path):
    X, y = table(classes=3)
    model = xgb.XGBClassifier(n_estimators=2, max_depth=3, **settings).fit(X, y)
    model.save_model(tmp_path / name)
    options = {"missing_value": settings.get("missing")}
    assert_faithful(load_model_file(tmp_path / name), X, model.apply, model.predict_proba, options)


def test_a_file_with_labels_that_are_not_ascii(tmp_path):
    X, y = table(categories=True)
    X["city"] = X["city"].cat.rename_categories({"Oslo": "Tromsø", "Lima": "東京"})
    model = xgb.XGBClassifier(**SMALL).fit(X, y)
    for name in ("model.json", "model.ubj"):
        model.save_model(tmp_path / name)
        assert_same_leaves(read_model(load_model_file(tmp_path / name), X), X, leaves_of(model, X))


def test_a_booster_with_its_own_objective_for_several_classes():
    def squared(margins, data):
        return margins - np.eye(3)[data.get_label().astype(int)], np.ones_like(margins)

    X, y = table(classes=3)
    settings = {"num_class": 3, "max_depth": 3, "disable_default_eval_metric": True}
    booster = xgb.train(settings, xgb.DMatrix(X, y), 2, obj=squared)
    odds = np.exp(booster.predict(xgb.DMatrix(X), output_margin=True))
    np.testing.assert_allclose(open_model(booster, X).scores(X), odds / odds.sum(axis=1)[:, None], rtol=1e-5)
