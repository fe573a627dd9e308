"""CatBoost models against the library's own leaves and predictions."""

import duckdb
import numpy as np
import pandas as pd
import pytest
from catboost import CatBoost, CatBoostClassifier, CatBoostRanker, CatBoostRegressor, Pool

from rulewood import RulesConfig, RulewoodError, extract_rules
from rulewood.models import load_ensemble, load_model_file, open_model, read_model, save_ensemble
from rulewood.models.readers import catboost_splits
from rulewood.models.readers.catboost_files import label_hashes
from rulewood.rules import Columns, InSet, Interval, InTuples
from rulewood_sql import Workspace
from rulewood_sql.sqltext.predicates import predicate

QUIET = {"silent": True, "allow_writing_files": False, "thread_count": 1}
PRICE, CITY = 'unit "price"', "città, or town"
CATEGORIES = [CITY, "plan", "member"]


def table(n=400, classes=2):
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            CITY: random.choice(["Oslo", "it's", "Köln", "", "nan"], n),
            PRICE: np.where(random.random(n) < 0.15, np.nan, random.normal(size=n).round(1)),
            "plan": random.choice([-1, 7, 20, 45], n),
            "member": random.random(n) < 0.5,
            "visits": random.integers(0, 4, n),
        }
    )
    signal = 2.0 * (X[CITY].isin(["Oslo", ""]) ^ (X["plan"] > 10)) + (X["member"] ^ (X["plan"] == 7))
    signal += ((X[PRICE] > 0) ^ (X[CITY] == "Köln")) + 2 * X[PRICE].isna() + random.normal(0, 0.2, n)
    return X, signal if classes is None else pd.qcut(signal, classes, labels=False)


def fit(kind=CatBoostClassifier, classes=2, **settings):
    X, y = table(classes=classes)
    settings = {"iterations": 5, "depth": 3, "max_ctr_complexity": 3, **QUIET, **settings}
    model = CatBoost(settings) if kind is CatBoost else kind(**settings)
    groups = np.arange(len(X)) // 20 if kind is CatBoostRanker else None
    return model.fit(Pool(X, y, cat_features=CATEGORIES, group_id=groups)), X


def probes(model, X):
    """X, and some of its rows again with one cell on or beside a border, or else odd."""
    cells = {CITY: ["never seen", None], "plan": [977, None], "member": [None]}
    for position, borders in model.get_borders().items():
        narrow = np.array([border for border in borders if abs(border) < 1e38], dtype=np.float32)
        above = np.nextafter(narrow, np.inf)
        middle = (narrow.astype(float) + above) / 2
        near = [narrow, above, middle, np.nextafter(middle, np.inf), np.nextafter(middle, -np.inf)]
        cells[X.columns[position]] = [*np.concatenate(near), np.nan, np.inf, -np.inf, 3e38, -3e38]
    X = X.astype({"plan": "Int64", "member": "boolean"})
    changed = [
        X.head(30)
        .iloc[np.tile(np.arange(30), len(values))]
        .assign(**{name: pd.array(np.repeat(values, 30), X[name].dtype if name in CATEGORIES else float)})
        for name, values in cells.items()
    ]
    return pd.concat([X, *changed], ignore_index=True)


def pool(rows):
    """CatBoost refuses a missing category, which for us is an unseen one."""
    filled = {name: rows[name].astype(object).fillna("a gap") for name in CATEGORIES}
    return Pool(rows.assign(**filled), cat_features=CATEGORIES)


def assert_same_leaves(ensemble, rows, library_leaves, trees=None):
    """Every tree routes as the library does, and so do the leaf rules of `trees`, in Python and in SQL."""
    reached, columns = ensemble.leaves(rows), Columns(rows)
    np.testing.assert_array_equal(ensemble.library_leaves(reached), library_leaves)
    connection = duckdb.connect(config={"threads": 1})
    connection.from_df(rows.assign(place=range(len(rows)))).create("t")
    for tree in trees or range(ensemble.n_trees):
        rules = ensemble.leaf_rules(tree)
        expected = [reached[:, tree] == rule.leaf for rule in rules]
        np.testing.assert_array_equal([rule.fires(columns) for rule in rules], expected)
        # DuckDB runs a long IN as a join, which reorders the rows.
        selected = connection.sql(f"SELECT {', '.join(map(predicate, rules))} FROM t ORDER BY place")
        found = list(selected.fetchnumpy().values())
        assert not any(map(np.ma.is_masked, found))
        np.testing.assert_array_equal(found, expected)


def assert_faithful(model, X):
    fitted, rows = open_model(model, X), probes(model, X)
    ensemble = fitted.ensemble
    assert not any(test.approximate for test in ensemble.tests)
    assert_same_leaves(ensemble, rows, model.calc_leaf_indexes(pool(rows)))
    kind = "Probability" if ensemble.classes else "RawFormulaVal"
    expected = CatBoost.predict(model, pool(rows), kind).reshape(len(rows), -1)
    np.testing.assert_allclose(fitted.scores(fitted.align(rows)), expected)
    return ensemble


@pytest.fixture(scope="module")
def combined():
    return fit(iterations=12, depth=4, nan_mode="Max")


def test_combinations_with_borders_and_one_hot_values(combined, tmp_path):
    ensemble = assert_faithful(*combined)
    kinds = {type(part) for test in ensemble.tests if isinstance(test, InTuples) for part in test.parts}
    assert kinds == {str, Interval, InSet}
    save_ensemble(ensemble, tmp_path / "trees")
    assert repr(load_ensemble(tmp_path / "trees").tests) == repr(ensemble.tests)


@pytest.mark.parametrize(
    ("kind", "classes", "settings", "task"),
    [
        (CatBoostClassifier, 3, {}, "classifier"),
        (CatBoostClassifier, 2, {"grow_policy": "Depthwise", "one_hot_max_size": 9}, "classifier"),
        (CatBoostClassifier, 3, {"grow_policy": "Lossguide", "max_leaves": 6, "depth": 5}, "classifier"),
        (CatBoostClassifier, 3, {"simple_ctr": ["Buckets", "BinarizedTargetMeanValue"]}, "classifier"),
        (CatBoostClassifier, 2, {"simple_ctr": ["Counter"], "combinations_ctr": ["Counter"]}, "classifier"),
        (CatBoostRegressor, None, {"grow_policy": "Depthwise", "min_data_in_leaf": 120}, "regressor"),
        (CatBoostRanker, 2, {}, "ranker"),
        (CatBoost, 2, {"loss_function": "CrossEntropy"}, "classifier"),
    ],
)
def test_each_kind_of_model(kind, classes, settings, task):
    ensemble = assert_faithful(*fit(kind, classes, **settings))
    assert ensemble.task == task
    assert ensemble.classes == (tuple(range(classes)) if task == "classifier" else ())


@pytest.mark.parametrize("policy", ["SymmetricTree", "Lossguide"])
@pytest.mark.parametrize("file_format", ["cbm", "json"])
def test_files(tmp_path, file_format, policy):
    X, y = table()
    model = CatBoostClassifier(3, depth=3, grow_policy=policy, nan_mode="Max", **QUIET)
    model.fit(X, y.map({0: "stay", 1: "leave"}), cat_features=CATEGORIES)
    model.save_model(tmp_path / "model", format=file_format)
    ensemble = assert_faithful(load_model_file(tmp_path / "model"), X)
    assert ensemble.classes == ("leave", "stay")
    np.testing.assert_array_equal(ensemble.leaves(X), read_model(model, X).leaves(X))
    (tmp_path / "cut").write_bytes((tmp_path / "model").read_bytes()[:-200])
    with pytest.raises(RulewoodError, match="Cannot load 'cut'"):
        load_model_file(tmp_path / "cut")


def test_an_array_without_categories_or_gaps():
    X, y = table()
    numbers = X[[PRICE, "visits"]].fillna(0).to_numpy()
    model = CatBoostRegressor(4, depth=2, nan_mode="Forbidden", **QUIET).fit(numbers, y)
    ensemble = read_model(model, numbers)
    rows = pd.DataFrame(np.vstack([numbers, [[np.nan, np.inf]]]), columns=["x0", "x1"])
    assert_same_leaves(ensemble, rows, model.calc_leaf_indexes(rows.to_numpy()))
    total = ensemble.value[ensemble.leaves(rows) + ensemble.tree_start[:-1]].sum(axis=1)
    np.testing.assert_allclose(total + model.get_scale_and_bias()[1], model.predict(rows.to_numpy()))


def test_labels_known_only_as_hashes_are_marked(combined):
    model, X = combined
    fitted = open_model(model, X[X[CITY] != "Oslo"])
    exact = read_model(model, X)
    marked = set()
    for entry in np.flatnonzero(exact.test >= 0):
        ours, whole = fitted.ensemble.split(entry), exact.split(entry)
        listed = whole.tuples if isinstance(whole, InTuples) else [whole.labels]
        assert ("approximate: the model holds" in ours.text) == any("Oslo" in one for one in listed)
        marked.add(bool(ours.approximate))
    assert marked == {True, False}
    np.testing.assert_allclose(fitted.scores(fitted.align(X)), model.predict_proba(X))


def test_labels_that_the_model_never_met_change_nothing(combined):
    model, X = combined
    more = pd.concat([X, X.head(3).assign(**{CITY: "Pune"})])
    assert read_model(model, more).tests == read_model(model, X).tests


def test_columns_with_too_many_labels_to_try_every_pair(combined, monkeypatch):
    model, X = combined
    expected = read_model(model, X).tests
    monkeypatch.setattr(catboost_splits, "_MOST_CANDIDATES", 5)
    assert read_model(model, X).tests == expected


def test_columns_that_were_text_in_training():
    X, y = table()
    X["plan"] = X["plan"].astype(float)
    as_text = X.astype({"plan": str, "member": str})
    model = CatBoostClassifier(8, depth=3, **QUIET).fit(as_text, y, cat_features=CATEGORIES)
    assert_same_leaves(read_model(model, X), X, model.calc_leaf_indexes(as_text))


def test_every_label_gets_a_hash_though_some_share_one():
    hashes = label_hashes(map(str, range(200_000)))
    assert len(set(hashes.values())) < len(hashes) == 200_000


def test_refusals():
    X, y = table()
    with pytest.raises(RulewoodError, match="not fitted"):
        read_model(CatBoostClassifier())
    several = CatBoostRegressor(2, loss_function="MultiRMSE", **QUIET).fit(X[["visits"]], np.c_[y, y])
    with pytest.raises(RulewoodError, match="several targets"):
        read_model(several)
    notes = pd.DataFrame({"note": np.where(y, "very good plan", "very bad plan"), "visits": X["visits"]})
    worded = CatBoostClassifier(2, text_features=["note"], **QUIET).fit(notes, y)
    with pytest.raises(RulewoodError, match="'note' as text or embedding"):
        read_model(worded, notes)


@pytest.mark.parametrize("most", [1, 2, 3])
def test_each_column_of_a_tuple_counts_as_a_condition(combined, most):
    model, X = combined
    rules = extract_rules(model, X, table()[1], config=RulesConfig(max_conditions=most))
    assert len(rules)
    assert all(sum(len(one.columns) for one in rule.conditions) <= most for rule in rules)


def test_a_model_of_adult(real_table, tmp_path):
    X, y, X_test, y_test = (part[:6000] for part in real_table("adult"))
    names = list(X.select_dtypes("category"))
    X, X_test = (
        rows.assign(**{name: rows[name].astype(object).fillna("?") for name in names}) for rows in (X, X_test)
    )
    model = CatBoostClassifier(200, cat_features=names, silent=True, allow_writing_files=False).fit(X, y)
    ensemble = read_model(model, X, check=False)
    assert any(isinstance(test, InTuples) for test in ensemble.tests)
    assert not any(test.approximate for test in ensemble.tests)
    rows = X_test.head(4000)
    assert_same_leaves(ensemble, rows, model.calc_leaf_indexes(rows), trees=[0, 20])

    rules = extract_rules(model, X, y, X_holdout=X_test, y_holdout=y_test)
    assert rules.test.average_precision_kept > 0.75
    workspace = Workspace(tmp_path)
    workspace.add_model("adult", X.assign(label=y), "label", model=model, holdout=X_test.assign(label=y_test))
    result = workspace.get_rules("adult")
    assert len(result.rulesets) == 2
    assert all(card.rules for card in result.rulesets)
