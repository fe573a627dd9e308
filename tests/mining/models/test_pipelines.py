import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn import preprocessing as prep
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer, make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier, VotingClassifier
from sklearn.feature_selection import SelectKBest, VarianceThreshold
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from rulewood import RulewoodError, extract_rules
from rulewood.errors import UnreadableModelError
from rulewood.models import open_model, read_model
from rulewood.models.preprocessing.bisection import last_at_most
from rulewood.rules import merge_conditions
from rulewood_sql.workspace import Workspace
from tests.mining.models.raw_rows import LABELS, NUMBERS, assert_routes_as, library_leaves, raw_table

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

MODELS = {
    "forest": lambda: RandomForestClassifier(2, max_depth=4, random_state=0),
    "lightgbm": lambda: LGBMClassifier(n_estimators=2, num_leaves=12, min_child_samples=3, verbose=-1),
    "xgboost": lambda: XGBClassifier(n_estimators=2, max_depth=4, n_jobs=1),
}


def one_hot(**options):
    return prep.OneHotEncoder(**{"handle_unknown": "ignore", **options})


def usual(numbers=NUMBERS, labels=(*LABELS, "plan"), **options):
    return make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median"), prep.StandardScaler()), numbers),
        (make_pipeline(SimpleImputer(strategy="most_frequent"), one_hot()), list(labels)),
        **options,
    )


def ordinal(**options):
    return prep.OrdinalEncoder(handle_unknown="use_encoded_value", **options)


FRONTS = {
    "usual": usual,
    "sparse": lambda: make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median"), prep.MinMaxScaler()), NUMBERS),
        (one_hot(drop="first"), [*LABELS, "plan"]),
        sparse_threshold=1,
    ),
    "ordinal": lambda: ColumnTransformer(
        [
            ("a", ordinal(unknown_value=-1, encoded_missing_value=-2, max_categories=4), [1]),
            ("b", make_pipeline(ordinal(unknown_value=np.nan), prep.MaxAbsScaler()), ["si'ze", "plan"]),
            ("c", prep.RobustScaler(), np.arange(6) == 0),
        ],
        remainder="passthrough",
        transformer_weights={"c": 0.3},
    ).set_output(transform="pandas"),
    "indicators": lambda: make_pipeline(
        make_column_transformer(
            (SimpleImputer(add_indicator=True), make_column_selector(dtype_include="number")),
            (
                make_pipeline(
                    SimpleImputer(strategy="constant", add_indicator=True),
                    one_hot(handle_unknown="infrequent_if_exist", max_categories=4, drop="if_binary"),
                ),
                LABELS,
            ),
            (one_hot(), ["visits"]),
            sparse_threshold=1,
        ),
        "passthrough",
        prep.StandardScaler(with_mean=False),
        prep.FunctionTransformer(),
        VarianceThreshold(),
        SelectKBest(k=14),
    ),
    "target": lambda: make_column_transformer(
        (prep.TargetEncoder(), [*LABELS, "plan"]), (prep.MinMaxScaler(clip=True), NUMBERS[:2])
    ),
}


def assert_pipeline(front, model, X, y, **options):
    pipeline = make_pipeline(front, model).fit(X, y)
    ensemble = assert_routes_as(pipeline, X, pipeline[:-1].transform, model, **options)
    splits = [ensemble.split(entry) for entry in np.flatnonzero(ensemble.left >= 0)]
    assert all(merge_conditions([split]) and merge_conditions([split.negate()]) for split in splits)
    return ensemble


@pytest.mark.parametrize("library", MODELS)
@pytest.mark.parametrize("front", FRONTS)
def test_raw_rows_go_where_the_pipeline_sends_them(front, library):
    assert_pipeline(FRONTS[front](), MODELS[library](), *raw_table())


@pytest.mark.parametrize("scaler", ["StandardScaler", "MinMaxScaler", "RobustScaler"])
def test_float32_columns_are_scaled_in_float32(scaler):
    X, y = raw_table()
    front = make_pipeline(SimpleImputer(), getattr(prep, scaler)())
    assert_pipeline(front, MODELS["xgboost"](), X[NUMBERS].astype("float32"), y)


CURVES = {
    "log1p": lambda: make_pipeline(prep.MinMaxScaler(clip=True), prep.FunctionTransformer(np.log1p)),
    "arcsinh": lambda: prep.FunctionTransformer(np.arcsinh),
    "power": prep.PowerTransformer,
    "box-cox": lambda: make_pipeline(prep.MinMaxScaler((1, 9), clip=True), prep.PowerTransformer("box-cox")),
    "quantile": lambda: prep.QuantileTransformer(n_quantiles=40, output_distribution="normal"),
}


@pytest.mark.parametrize("library", ["forest", "xgboost"])
@pytest.mark.parametrize("curve", CURVES)
def test_rising_curves_are_undone(curve, library):
    X, y = raw_table()
    assert_pipeline(CURVES[curve](), MODELS[library](), X[NUMBERS], y)


def test_rows_for_which_a_curve_has_no_value_are_not_read():
    X, y = raw_table()
    X = X[NUMBERS].abs()
    pipeline = make_pipeline(prep.FunctionTransformer(np.sqrt), MODELS["lightgbm"]()).fit(X, y)
    assert (read_model(pipeline, X).feature_names) == tuple(NUMBERS)
    with pytest.raises(UnreadableModelError, match=r"'visits' holds -2\.0"):
        read_model(pipeline, X.assign(visits=-2.0))


def test_a_number_or_word_that_stands_for_missing():
    X, y = raw_table()
    X = X.fillna(dict.fromkeys(NUMBERS, -999) | dict.fromkeys(LABELS, "?"))
    front = make_column_transformer(
        (SimpleImputer(missing_values=-999, add_indicator=True), NUMBERS),
        (make_pipeline(SimpleImputer(missing_values="?", strategy="most_frequent"), one_hot()), LABELS),
    )
    ensemble = assert_pipeline(front, MODELS["lightgbm"](), X, y, missing=False)
    np.testing.assert_array_equal(ensemble.leaves(X.replace([-999, "?"], np.nan)), ensemble.leaves(X))


def test_none_as_a_category_and_an_empty_column():
    X, y = raw_table()
    X = X.assign(city=X["city"].astype(object).where(X["city"].notna(), None), empty=np.nan)
    front = make_column_transformer((one_hot(), ["city"]), (SimpleImputer(), ["empty", "visits"]))
    pipeline = make_pipeline(front, DecisionTreeClassifier()).fit(X, y)
    ensemble = read_model(pipeline, X)
    assert ensemble.feature_names == ("city", "visits")
    expected = pipeline[-1].apply(front.transform(X))
    np.testing.assert_array_equal(ensemble.leaves(X[["visits", "city"]])[:, 0], expected)


def test_categories_that_pass_through_to_lightgbm():
    X, y = raw_table()
    X = X.astype(dict.fromkeys(LABELS, "category"))
    front = make_column_transformer((prep.StandardScaler(), NUMBERS), remainder="passthrough")
    assert_pipeline(front.set_output(transform="pandas"), MODELS["lightgbm"](), X, y)


def test_histogram_boosting_on_ordinal_categories():
    X, y = raw_table()
    front = make_column_transformer((ordinal(unknown_value=-1), LABELS), remainder=prep.StandardScaler())
    model = HistGradientBoostingClassifier(max_iter=3, categorical_features=[0, 1])
    pipeline = make_pipeline(front, model).fit(X, y)
    rows = pd.concat([X, X.assign(city="never seen")])
    ensemble = read_model(pipeline, X)
    ours = ensemble.value[ensemble.leaves(rows) + ensemble.tree_start[:-1]].sum(axis=1)
    assert np.ptp(pipeline.decision_function(rows) - ours) < 1e-9


def test_catboost_combinations_behind_an_imputer():
    catboost = pytest.importorskip("catboost")
    X, y = raw_table()
    front = make_column_transformer(
        (SimpleImputer(strategy="most_frequent"), LABELS),
        (SimpleImputer(), NUMBERS),
        remainder="passthrough",
    ).set_output(transform="pandas")
    model = catboost.CatBoostClassifier(
        30,
        depth=5,
        max_ctr_complexity=3,
        one_hot_max_size=1,
        cat_features=[0, 1, 5],
        verbose=0,
        allow_writing_files=False,
    )
    pipeline = make_pipeline(front, model).fit(X, y)
    rows = pd.concat([X, X.assign(city="never seen"), X.assign(city=X["city"].shift(300, fill_value=np.nan))])
    ensemble = read_model(pipeline, X)
    assert any(len(test.columns) > 1 for test in ensemble.tests)
    expected = library_leaves(model, front.transform(rows.reset_index(drop=True)))
    np.testing.assert_array_equal(ensemble.library_leaves(ensemble.leaves(rows)), expected)


def test_searches_frozen_steps_and_arrays():
    FrozenEstimator = pytest.importorskip("sklearn.frozen").FrozenEstimator
    X, y = raw_table()
    X, tree = X[NUMBERS].to_numpy(), DecisionTreeClassifier(random_state=0)
    scaler = FrozenEstimator(prep.StandardScaler().fit(X))
    inside = make_pipeline(scaler, GridSearchCV(tree, {"max_depth": [3]}, cv=2)).fit(X, y)
    around = GridSearchCV(make_pipeline(scaler, tree), {"decisiontreeclassifier__max_depth": [3]}, cv=2)
    expected = inside[-1].best_estimator_.apply(scaler.transform(X))
    for model in (inside, around.fit(X, y), FrozenEstimator(around)):
        np.testing.assert_array_equal(read_model(model, X).leaves(X)[:, 0], expected)
        np.testing.assert_array_equal(read_model(model).leaves(X)[:, 0], expected)


@pytest.mark.parametrize("name", ["telco", "adult"])
def test_real_tables(real_table, name):
    X, y, X_test, _ = real_table(name)
    front = usual(list(X.select_dtypes("number")), X.select_dtypes("category"))
    pipeline = make_pipeline(front, XGBClassifier(n_estimators=10, n_jobs=1)).fit(X[:4000], y[:4000])
    ensemble = read_model(pipeline, X)
    expected = pipeline[-1].apply(front.transform(X_test))
    np.testing.assert_array_equal(ensemble.library_leaves(ensemble.leaves(X_test)), expected)


def test_rules_come_in_raw_columns_live_and_from_a_file(tmp_path):
    import skops.io

    X, y = raw_table(600)
    pipeline = make_pipeline(usual(), MODELS["forest"]()).fit(X, y)
    used = {name for rule in extract_rules(pipeline, X, y) for c in rule.conditions for name in c.columns}
    assert {"city", "plan"} <= used <= set(X.columns)
    skops.io.dump(pipeline, tmp_path / "model.skops")
    X.assign(label=y).to_csv(tmp_path / "rows.csv", index=False)
    workspace = Workspace(tmp_path / "workspace")
    for name, how in {"live": {"model": pipeline}, "file": {"model_file": tmp_path / "model.skops"}}.items():
        workspace.add_model(name, data=tmp_path / "rows.csv", target="label", **how)
        assert "city" in str(workspace.get_rules(name))


def test_the_digest_covers_the_preprocessing():
    X, y = raw_table()
    pipeline = make_pipeline(usual(), MODELS["forest"]()).fit(X, y)
    before = read_model(pipeline, X).digest
    assert read_model(pipeline, X).digest == before
    pipeline[0].transformers_[0][1][0].statistics_[0] += 1
    assert read_model(pipeline, X).digest != before


def test_the_self_check_runs_the_real_transformers():
    X, y = raw_table()
    pipeline = make_pipeline(prep.StandardScaler(), MODELS["forest"]()).fit(X[NUMBERS], y)
    pipeline[0].transform = lambda rows: rows.to_numpy() + 1
    with pytest.raises(RulewoodError, match="differs from sklearn's own"):
        read_model(pipeline, X)


def test_a_label_that_the_encoder_refuses_is_placed_but_not_scored():
    X, y = raw_table()
    pipeline = make_pipeline(prep.OneHotEncoder(), MODELS["forest"]()).fit(X[LABELS], y)
    rows = X[LABELS].assign(city="Atlantis")
    fitted = open_model(pipeline, pd.concat([X, rows]))
    with pytest.raises(RulewoodError, match="'city' holds 'Atlantis'"):
        fitted.scores(fitted.align(rows))
    expected = pipeline[-1].apply(pipeline[0].set_params(handle_unknown="ignore").transform(rows))
    np.testing.assert_array_equal(fitted.ensemble.leaves(rows), expected)


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([PCA(), DecisionTreeClassifier()], "PCA cannot be inverted"),
        ([make_column_transformer((KNNImputer(), [0])), DecisionTreeClassifier()], "KNNImputer cannot"),
        ([prep.FunctionTransformer(np.abs), DecisionTreeClassifier()], r"FunctionTransformer\(absolute\)"),
        ([prep.StandardScaler(), one_hot(), DecisionTreeClassifier()], "OneHotEncoder, on the scaled"),
        ([prep.StandardScaler(), LogisticRegression()], "LogisticRegression is not a model"),
        ([CalibratedClassifierCV(DecisionTreeClassifier(), cv=2)], "model that it calibrates"),
        ([VotingClassifier([("tree", DecisionTreeClassifier())])], "combines several models"),
    ],
)
def test_refusals_name_the_step(steps, message):
    X, y = raw_table(60, gaps=False)
    with pytest.raises(RulewoodError, match=message):
        read_model(make_pipeline(*steps).fit(X[NUMBERS], y), X)


def test_bisection_finds_the_last_number():
    limits = np.array([-np.inf, -2.5, 0.0, 0.1, 1e20])
    bounds = last_at_most(lambda x: x / 3 + 1, limits)
    assert (bounds / 3 + 1 <= limits).all()
    assert (np.nextafter(bounds, np.inf) / 3 + 1 > limits).all()
    np.testing.assert_array_equal(last_at_most(np.tanh, np.array([-2.0, 1.0])), [np.nan, np.inf])
