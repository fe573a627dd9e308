"""Every family on real rows, under odd column names, from its files, and mined."""

import lightgbm as lgb
import numpy as np
import pytest
import skops.io
import xgboost as xgb
from sklearn import ensemble as sk
from sklearn.base import clone
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from rulewood import RulesConfig, RulewoodError, extract_rules
from rulewood.models import load_model_file, open_model
from rulewood_sql import Workspace
from tests.mining.models.harness import ODD_NAMES, assert_faithful, assert_same_leaves, predictions, table
from tests.mining.models.oracles import histogram_leaves, member_leaves, with_types_of

SMALL = {"n_estimators": 3, "max_depth": 3, "random_state": 0}
LIGHT = SMALL | {"min_data_per_group": 5, "verbose": -1, "n_jobs": 1}
EXTREME = SMALL | {"enable_categorical": True, "n_jobs": 1}
HISTOGRAM = {"max_iter": 3, "max_depth": 3}
CLASSIFIERS = [
    DecisionTreeClassifier(max_depth=4),
    sk.RandomForestClassifier(**SMALL),
    sk.ExtraTreesClassifier(**SMALL),
    sk.GradientBoostingClassifier(**SMALL),
    sk.AdaBoostClassifier(n_estimators=5),
    sk.BaggingClassifier(DecisionTreeClassifier(max_depth=3), 3, max_features=0.7, random_state=0),
    sk.HistGradientBoostingClassifier(**HISTOGRAM),
    lgb.LGBMClassifier(**LIGHT),
    xgb.XGBClassifier(**EXTREME),
    xgb.XGBRFClassifier(**EXTREME),
]
SCORERS = [
    DecisionTreeRegressor(max_depth=4),
    sk.RandomForestRegressor(**SMALL),
    sk.ExtraTreesRegressor(**SMALL),
    sk.GradientBoostingRegressor(**SMALL),
    sk.AdaBoostRegressor(n_estimators=3, random_state=0),
    sk.BaggingRegressor(DecisionTreeRegressor(max_depth=3), 3, random_state=0),
    sk.HistGradientBoostingRegressor(**HISTOGRAM),
    lgb.LGBMRegressor(**LIGHT),
    lgb.LGBMRanker(**LIGHT),
    xgb.XGBRegressor(**EXTREME),
    xgb.XGBRanker(**EXTREME),
]


def name(model):
    return type(model).__name__


def refuses_gaps(model):
    return name(model).startswith(("Gradient", "Ada"))


def fit(template, X, y):
    """The model, and the rows in a form that it takes."""
    if not name(template).startswith(("Hist", "LGBM", "XGB")):
        X = X.assign(**{column: X[column].cat.codes for column in X.select_dtypes("category")}).astype(float)
    X = X.fillna(0) if refuses_gaps(template) else X
    groups = {"group": [20] * (len(X) // 20)} if "Ranker" in name(template) else {}
    return clone(template).fit(X, y, **groups), X


def library_leaves(model, X, rows):
    if name(model).startswith("Hist"):
        return histogram_leaves(model, rows)
    if name(model).startswith(("Gradient", "Ada", "Bagging")):
        return member_leaves(model, rows)
    if name(model).startswith("LGBM"):
        return model.predict(rows, pred_leaf=True)
    return model.apply(with_types_of(X, rows))


def saved(model, folder):
    """A skops file, and each of the library's own."""
    skops.io.dump(model, folder / "model.skops")
    if name(model).startswith("LGBM"):
        model.booster_.save_model(folder / "model.txt")
    if name(model).startswith("XGB"):
        model.save_model(folder / "model.json")
        model.save_model(folder / "model.ubj")
    return sorted(folder.glob("model.*"))


@pytest.fixture(scope="module", params=["adult", "telco"])
def real(request, real_table):
    X, y, X_test, _ = real_table(request.param)
    return X[:2000], y[:2000] == y.iloc[0], X_test[:2000]


@pytest.mark.parametrize("template", CLASSIFIERS, ids=name)
def test_real_rows(template, real):
    X, y, X_test = real
    model, X = fit(template, X, y)
    rows = fit(template, X_test, y)[1]
    fitted = open_model(model, X, y=y)
    assert_same_leaves(fitted.ensemble, rows, library_leaves(model, X, rows))
    np.testing.assert_allclose(fitted.scores(fitted.align(rows)), model.predict_proba(rows), atol=1e-6)


@pytest.mark.parametrize("template", CLASSIFIERS + SCORERS, ids=name)
def test_files_of_a_model_with_odd_column_names(template, tmp_path):
    X, y = table(categories=True)
    model, X = fit(template, X.rename(columns=ODD_NAMES), y)
    is_xgboost = name(model).startswith("XGB")
    for path in saved(model, tmp_path):
        ensemble = assert_faithful(
            load_model_file(path),
            X,
            lambda rows: library_leaves(model, X, rows),
            lambda rows: predictions(model)(with_types_of(X, rows) if is_xgboost else rows),
            missing=not refuses_gaps(model),
            unseen=not is_xgboost,
        )
        assert ensemble.feature_names == tuple(X.columns)


@pytest.mark.parametrize("template", SCORERS, ids=name)
@pytest.mark.parametrize("kind", ["business", "model"])
def test_regressors_and_rankers_are_mined_against_a_mask(template, kind):
    X, grade = table(n=600, categories=True, classes=4)
    model, X = fit(template, X, grade)
    high = (grade == 3).to_numpy()
    threshold = float(np.quantile(model.predict(X), 0.75)) - 1e-4 if kind == "model" else None
    rules = extract_rules(model, X, high, config=RulesConfig(kind=kind, score_threshold=threshold))
    truth = high if kind == "business" else model.predict(X) >= threshold
    best = rules.rules[0]
    fired, numbers = best.fires(X), best.train if kind == "business" else best.train_agreement
    assert truth[fired].mean() > truth.mean() + 0.15
    assert numbers.precision == pytest.approx(truth[fired].mean())


@pytest.mark.parametrize("template", [*filter(refuses_gaps, CLASSIFIERS)], ids=name)
@pytest.mark.parametrize("kind", ["business", "model"])
def test_a_few_missing_values_do_not_stop_mining(template, kind):
    model, X = fit(template, *table())
    gappy, y = X.mask(np.random.default_rng(0).random(X.shape) < 0.02), table()[1]
    rules = extract_rules(model, gappy, y, X_holdout=gappy + 1e-3, y_holdout=y, config=RulesConfig(kind=kind))
    assert len(rules) > 0


@pytest.mark.parametrize("template", [lgb.LGBMClassifier(**LIGHT), xgb.XGBClassifier(**EXTREME)], ids=name)
def test_the_workspace_checks_a_files_class_labels(template, tmp_path):
    X, y = table()
    path = saved(clone(template).fit(X, y), tmp_path)[-1]
    rows, workspace = X.assign(churn=y.map({0: "stayed", 1: "left"})), Workspace(tmp_path / "workspace")
    for wrong in (None, ["left", "stayed"]):
        with pytest.raises(RulewoodError, match=r"class_labels=\['stayed', 'left'\]"):
            workspace.add_model("churn", rows, "churn", model_file=path, class_labels=wrong)
    added = workspace.add_model("churn", rows, "churn", model_file=path, class_labels=["stayed", "left"])
    assert added.action == "added"


def test_the_workspace_takes_a_files_missing_value(tmp_path):
    X, y = table()
    model = xgb.XGBClassifier(**EXTREME, missing=0).fit(X, y)
    model.save_model(tmp_path / "model.json")
    workspace, rows = Workspace(tmp_path / "workspace"), X.assign(y=y)
    workspace.add_model("m", rows, "y", model=model)
    from_file = {"model_file": tmp_path / "model.json", "replace": True}
    assert workspace.add_model("m", rows, "y", missing_value=0, **from_file).action == "unchanged"
    assert workspace.add_model("m", rows, "y", **from_file).action == "replaced"
