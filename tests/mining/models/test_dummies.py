import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from rulewood import RulewoodError
from rulewood.models import load_model_file, read_model
from tests.mining.models.raw_rows import assert_routes_as, raw_table

CODED = ["city", "size", "plan"]


def lightgbm():
    return LGBMClassifier(n_estimators=2, num_leaves=12, min_child_samples=3, verbose=-1)


@pytest.fixture(scope="module")
def rows():
    X, y = raw_table()
    X = X.rename(columns={"si'ze": "size"})
    return X.assign(city=X["city"].replace({"Lima": "La Paz", "Accra": "a_b"})), y


def dummies_like(X, **options):
    levels = {name: X[name].astype("category").cat.categories for name in CODED}

    def prepare(rows):
        known = {name: rows[name].where(rows[name].isin(levels[name])) for name in CODED}
        coded = {name: pd.Categorical(known[name], levels[name]) for name in CODED}
        return pd.get_dummies(rows.assign(**coded), **options)

    return prepare


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (lightgbm(), {}),
        (XGBClassifier(n_estimators=2, max_depth=4), {"drop_first": True, "prefix_sep": " = "}),
        (DecisionTreeClassifier(max_depth=5), {"dummy_na": True, "prefix_sep": "."}),
    ],
)
def test_a_model_of_dummies_reads_the_raw_table(rows, model, options):
    X, y = rows
    prepare = dummies_like(X, **options)
    model.fit(prepare(X), y)
    assert_routes_as(model, X, prepare, model, unseen="dummy_na" not in options)
    assert read_model(model, prepare(X)).feature_names == tuple(prepare(X).columns)


def test_a_level_that_the_rows_lack_and_a_file(rows, tmp_path):
    X, y = rows
    model = lightgbm().fit(dummies_like(X)(X), y)
    model.booster_.save_model(tmp_path / "model.txt")
    some = X[~X["city"].isin(["La Paz", "a_b"]) & (X["plan"] != 45)]
    ensemble = read_model(load_model_file(tmp_path / "model.txt"), some)
    expected = model.predict(dummies_like(X)(X), pred_leaf=True)
    np.testing.assert_array_equal(ensemble.library_leaves(ensemble.leaves(X)), expected)


def test_a_pipeline_on_dummies(rows):
    X, y = rows
    prepare = dummies_like(X)
    pipeline = make_pipeline(StandardScaler(), DecisionTreeClassifier(max_depth=4)).fit(prepare(X), y)
    assert_routes_as(pipeline, X, lambda raw: pipeline[0].transform(prepare(raw)), pipeline[-1])


def test_a_name_with_two_readings_is_refused():
    X = pd.DataFrame({"a": ["b_c", "d"] * 5, "a_b": ["c", "e"] * 5})
    model = DecisionTreeClassifier().fit(pd.get_dummies(X[["a"]]), [0, 1] * 5)
    with pytest.raises(RulewoodError, match=r"'a_b_c' could be the dummy of any of 'a = b_c', 'a_b = c'"):
        read_model(model, X)


def test_a_derived_column_is_not_taken_for_a_dummy():
    X = pd.DataFrame({"lag": np.arange(20), "lag_1": np.arange(20) % 7, "lag_squared": np.arange(20) ** 2})
    model = DecisionTreeClassifier().fit(X[["lag_1", "lag_squared"]], [0, 1] * 10)
    with pytest.raises(RulewoodError, match="'lag_1', 'lag_squared', which the rows lack"):
        read_model(model, X[["lag"]])
