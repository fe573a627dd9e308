import json
import pickle
import re
import subprocess
import sys
from dataclasses import fields
from functools import partial

import joblib
import lightgbm as lgb
import numpy as np
import pytest
import skops.io
import xgboost as xgb
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import (
    BaggingClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from rulewood import RulewoodError
from rulewood.models import load_ensemble, load_model_file, open_model, read_model, save_ensemble, storage
from tests.mining.models.harness import table

X, y = table(categories=True)
NUMBERS = table(gaps=False)[0]


@pytest.fixture(scope="module")
def light():
    return lgb.LGBMClassifier(
        n_estimators=4, min_data_per_group=5, zero_as_missing=True, verbose=-1, n_jobs=1
    ).fit(X, y)


@pytest.fixture(scope="module")
def extreme():
    model = xgb.XGBClassifier(learning_rate=1, max_depth=3, enable_categorical=True, early_stopping_rounds=2)
    return model.fit(X, y, eval_set=[table(seed=1, categories=True)], verbose=False)


@pytest.fixture
def forest():
    return RandomForestClassifier(2, max_depth=3, random_state=0).fit(NUMBERS, y)


@pytest.fixture
def load(tmp_path):
    def from_bytes(content, **options):
        (tmp_path / "model.bin").write_bytes(content)
        return load_model_file(tmp_path / "model.bin", **options)

    return from_bytes


def assert_same_model(loaded, model, rows):
    fitted = open_model(loaded, rows, y=y)
    assert fitted.ensemble.digest == read_model(model, rows).digest
    np.testing.assert_allclose(fitted.scores(fitted.align(rows)), model.predict_proba(rows), atol=1e-6)


@pytest.mark.parametrize(("start", "line_end"), [("", "\n"), ("", "\r\n"), ("\ufeff", "\r\n")])
def test_lightgbm_text(load, light, start, line_end):
    text = start + light.booster_.model_to_string().replace("\n", line_end)
    assert_same_model(load(text.encode()), light, X)


@pytest.mark.parametrize("name", ["model.json", "model.ubj"])
def test_xgboost_files_keep_a_wrappers_early_stop(tmp_path, load, extreme, name):
    extreme.save_model(tmp_path / name)
    assert_same_model(load((tmp_path / name).read_bytes()), extreme, X)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")  # From a forest's own fit.
def test_skops(load, light, extreme, forest):
    boosted = GradientBoostingClassifier(n_estimators=2).fit(NUMBERS, y)
    cases = [(light, X), (extreme, X), (forest, NUMBERS), (boosted, NUMBERS)]
    if "categorical_features" in forest.get_params():
        cases.append((RandomForestClassifier(2, max_depth=3, categorical_features="from_dtype").fit(X, y), X))
    for model, rows in cases:
        assert_same_model(load(skops.io.dumps(model)), model, rows)


def test_skops_takes_catboost(load):
    from catboost import CatBoostClassifier

    model = CatBoostClassifier(2, depth=2, silent=True, thread_count=1, allow_writing_files=False)
    assert_same_model(load(skops.io.dumps(model.fit(NUMBERS, y))), model, NUMBERS)


def test_skops_with_another_type_is_refused(load, forest):
    forest.note = json.JSONDecoder.decode
    with pytest.raises(RulewoodError, match=r"not trusted: 'json\.decoder"):
        load(skops.io.dumps(forest))


def test_skops_takes_a_search_around_a_pipeline(load, forest):
    columns = make_column_transformer(
        (OneHotEncoder(), make_column_selector(dtype_include="category")), remainder=StandardScaler()
    )
    grid = {"randomforestclassifier__max_depth": range(1, 3)}
    for options in ({"cv": 2}, {"cv": KFold(2), "scoring": ["roc_auc", "f1"], "refit": "f1"}):
        search = GridSearchCV(make_pipeline(columns, forest), grid, **options).fit(X, y)
        np.testing.assert_array_equal(load(skops.io.dumps(search)).predict_proba(X), search.predict_proba(X))


@pytest.mark.parametrize("function", [print, partial(print), lgb.Booster, partial(xgb.Booster)])
def test_skops_with_a_function_that_does_more_than_compute_is_refused(load, forest, function):
    with pytest.raises(RulewoodError, match=r"not trusted: '[\w.]+(print|Booster)'"):
        load(skops.io.dumps(make_pipeline(FunctionTransformer(function), forest)))


def test_a_file_needs_a_model_but_no_trees(load):
    linear = make_pipeline(StandardScaler(), LogisticRegression()).fit(NUMBERS, y)
    assert (load(skops.io.dumps(linear)).predict(NUMBERS) == linear.predict(NUMBERS)).all()
    with pytest.raises(RulewoodError, match="StandardScaler is not a model"):
        load(skops.io.dumps(linear[0]))


def test_damaged_trees_are_found_wherever_they_are(load, forest):
    piped = make_pipeline(StandardScaler(), forest).fit(NUMBERS, y)
    boosted = GradientBoostingClassifier(n_estimators=1, init=piped).fit(NUMBERS, y)
    bagged = BaggingClassifier(forest, n_estimators=1, max_features=2).fit(NUMBERS, y)
    forest.estimators_[1].tree_.children_left[0] = 9999
    bagged.estimators_[0].estimators_[1].tree_.feature[0] = 2
    for model in (piped, boosted, bagged):
        with pytest.raises(RulewoodError, match="damaged: a split of tree 1"):
            load(skops.io.dumps(model))


@pytest.mark.parametrize("field", ["left", "right", "feature_idx", "bitset_idx"])
def test_damaged_histogram_trees(load, field):
    model = HistGradientBoostingClassifier(max_iter=1, categorical_features="from_dtype").fit(X, y)
    model._predictors[0][0].nodes[field] = 9999
    with pytest.raises(RulewoodError, match="damaged: a split"):
        load(skops.io.dumps(model))


@pytest.mark.parametrize("compress", [None, 0, 3, "gzip", "xz"])
def test_a_pickle_is_loaded_only_when_allowed(tmp_path, load, forest, compress):
    joblib.dump(forest, tmp_path / "dumped", compress=compress or 0)
    content = pickle.dumps(forest) if compress is None else (tmp_path / "dumped").read_bytes()
    with pytest.raises(RulewoodError, match=r"skops\.io\.dump.*allow_pickle=True"):
        load(content)
    assert_same_model(load(content, allow_pickle=True), forest, NUMBERS)


def test_a_file_cut_anywhere_is_refused(load, light, extreme, forest):
    booster = extreme.get_booster()
    text = light.booster_.model_to_string().encode()
    for content in (text, booster.save_raw("json"), booster.save_raw("ubj"), skops.io.dumps(forest)):
        for size in [*range(0, len(content) - 5, len(content) // 15), len(content) - 5]:
            with pytest.raises(RulewoodError, match=r"Cannot load 'model\.bin'"):
                load(content[:size])


@pytest.mark.parametrize("child", [0, 2, 9999])
def test_wrong_children_are_refused_before_any_prediction(load, light, extreme, forest, child):
    text = re.sub(
        r"left_child=\S+ \S+",
        f"left_child=1 {min(child, 1) if child == 2 else child}",
        light.booster_.model_to_string(),
        count=1,
    )
    document = json.loads(extreme.get_booster().save_raw("json"))
    document["learner"]["gradient_booster"]["model"]["trees"][0]["left_children"][1] = child
    forest.estimators_[0].tree_.children_left[0] = (
        forest.estimators_[0].tree_.children_right[0] if child == 2 else child
    )
    for content in (text.encode(), json.dumps(document).encode(), skops.io.dumps(forest)):
        with pytest.raises(RulewoodError, match="damaged"):
            load(content)


def test_other_files(tmp_path, load):
    for content in (b"a,b\n1,2\n", b'{"a": 1}'):
        with pytest.raises(RulewoodError, match="not a LightGBM, XGBoost, CatBoost or skops model"):
            load(content)
    with pytest.raises(RulewoodError, match="No such file"):
        load_model_file(tmp_path / "absent")


def test_an_ensemble_comes_back_whole(tmp_path, light, extreme, forest):
    for ensemble in (read_model(light, X, y=y == 1), read_model(extreme, X), read_model(forest, NUMBERS)):
        save_ensemble(ensemble, tmp_path / "trees")
        loaded = load_ensemble(tmp_path / "trees")
        for field in fields(ensemble):
            before, after = getattr(ensemble, field.name), getattr(loaded, field.name)
            if isinstance(before, np.ndarray):
                np.testing.assert_array_equal(before, after, strict=True)
            else:
                assert repr(before) == repr(after)


def test_stored_trees_of_another_format_or_damaged(tmp_path, forest, monkeypatch):
    save_ensemble(read_model(forest), tmp_path / "trees")
    (tmp_path / "cut").write_bytes((tmp_path / "trees").read_bytes()[:500])
    with pytest.raises(RulewoodError, match="damaged"):
        load_ensemble(tmp_path / "cut")
    monkeypatch.setattr(storage, "FORMAT_VERSION", 2)
    with pytest.raises(RulewoodError, match="has format 1"):
        load_ensemble(tmp_path / "trees")


def test_another_process_loads_trees_without_a_library_and_finds_the_same_digest(tmp_path, light):
    ensemble = read_model(light)
    save_ensemble(ensemble, tmp_path / "trees")
    light.booster_.save_model(tmp_path / "model")
    script = """
import sys
from rulewood.models import load_ensemble, load_model_file, read_model
load_ensemble("trees").leaf_rules(0)
assert not {"lightgbm", "xgboost", "sklearn", "numba"} & set(sys.modules)
print(read_model(load_model_file("model")).digest)
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.strip() == ensemble.digest, done.stderr
