"""Rules from models of every kind, judged by recounts against each model's own answers."""

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.metrics import average_precision_score, f1_score
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from rulewood import RulesConfig, RuleSet, RulewoodError, extract_rules, measure_holdout, mine_rules
from rulewood.models.calling import PROBED_ROWS

RANDOM = np.random.default_rng(0)
ROWS = pd.DataFrame(RANDOM.normal(size=(1600, 3)), columns=["a", "b", "c"])
LABELS = (RANDOM.random(1600) < 1 / (1 + np.exp(1 - 2 * ROWS.a - ROWS.b))).astype(int)
X, Y, X_TEST, Y_TEST = ROWS[:1000], LABELS[:1000], ROWS[1000:], LABELS[1000:]
MIRROR = RulesConfig(kind="model", engine="sequential", max_rules=4)


def mirror(model, **options):
    return extract_rules(model, X, Y, config=MIRROR, X_holdout=X_TEST, y_holdout=Y_TEST, **options)


def boosted():
    return LGBMClassifier(n_estimators=20, num_leaves=6, verbose=-1)


def members():
    return [("tree", DecisionTreeClassifier(max_depth=3)), ("line", LogisticRegression())]


def catboost_with_threshold():
    model = CatBoostClassifier(20, verbose=0, allow_writing_files=False, thread_count=1).fit(X, Y)
    model.set_probability_threshold(0.2)
    return model


class Vendor:
    def predict(self, rows):
        return np.where(rows.a + rows.c > 1, 1, 0)


class Overridden(LGBMClassifier):
    def predict(self, rows):
        return np.where(rows.c > 1, 1, super().predict(rows))


MODELS = {
    "logistic": lambda: LogisticRegression().fit(X, Y),
    "margins": lambda: RidgeClassifier().fit(X, Y),
    "custom step": lambda: make_pipeline(FunctionTransformer(np.cumsum, kw_args={"axis": 1}), boosted()).fit(
        X, Y
    ),
    "voting": lambda: VotingClassifier(members()).fit(X, Y),
    "stacking": lambda: StackingClassifier(members(), cv=2).fit(X, Y),
    "calibrated": lambda: CalibratedClassifierCV(boosted(), cv=2).fit(X, Y),
    "threshold": lambda: FixedThresholdClassifier(boosted(), threshold=0.2).fit(X, Y),
    "slight threshold": lambda: FixedThresholdClassifier(LogisticRegression(), threshold=0.49).fit(X, Y),
    "gblinear": lambda: XGBClassifier(booster="gblinear", n_estimators=10, n_jobs=1).fit(X, Y),
    "catboost threshold": catboost_with_threshold,
    "predict alone": Vendor,
    "subclass": lambda: Overridden(n_estimators=10, verbose=-1).fit(X, Y),
}


def assert_mirrors(ruleset, decide):
    for rows, whole in ((X, ruleset.train), (X_TEST, ruleset.test)):
        assert whole.agreement.f1 == pytest.approx(f1_score(decide(rows), ruleset.flags(rows)))
    assert ruleset.test.agreement.f1 > 0.75


@pytest.mark.parametrize("kind", MODELS)
def test_agreement_equals_a_recount_against_predict(kind):
    model = MODELS[kind]()
    ruleset = mirror(model)
    assert_mirrors(ruleset, model.predict)
    assert measure_holdout(ruleset, X_TEST, Y_TEST, model=model).test == ruleset.test
    if kind == "margins" or hasattr(model, "predict_proba"):
        own = model.decision_function(X_TEST) if kind == "margins" else model.predict_proba(X_TEST)[:, 1]
        assert ruleset.test.model_average_precision == pytest.approx(average_precision_score(Y_TEST, own))


@pytest.mark.parametrize("form", ["list", "dict", "function", "scores", "scores beside trees"])
def test_folds_functions_and_scores_are_mirrored(form):
    folds = [boosted().fit(X[:500], Y[:500]), LogisticRegression().fit(X[500:], Y[500:])]

    def mean(rows):
        return np.mean([fold.predict_proba(rows)[:, 1] for fold in folds], axis=0)

    model = {"list": folds, "dict": dict(enumerate(folds)), "function": mean, "scores beside trees": folds[0]}
    scores = {"scores": mean(X), "scores_holdout": mean(X_TEST)} if "scores" in form else {}
    ruleset = mirror(model.get(form), **scores)
    assert_mirrors(ruleset, lambda rows: mean(rows) > 0.5)
    assert ruleset.test.model_average_precision == pytest.approx(
        average_precision_score(Y_TEST, mean(X_TEST))
    )
    route = "model_trees" if "trees" in form else "fitted_to_scores"
    assert RuleSet.from_json(ruleset.to_json()).route == route
    again = measure_holdout(ruleset, X_TEST, Y_TEST, scores=mean(X_TEST))
    assert again.test.agreement == ruleset.test.agreement


@pytest.mark.parametrize("threshold", [0.5, 0.3])
def test_a_model_scores_each_row_once_in_the_users_own_types(threshold):
    rows = ROWS.assign(city=RANDOM.choice(["x", "y"], len(ROWS)), day=pd.Timestamp("2024-01-01"))
    asked = {"scores": 0, "decisions": 0}

    class Counting:
        def risk(self, some, what):
            assert some.dtypes.equals(rows.dtypes)
            asked[what] += len(some)
            return 1 / (1 + np.exp(-some.a - (some.city == "x")))

        def predict_proba(self, some):
            return self.risk(some, "scores")

        def predict(self, some):
            return self.risk(some, "decisions") > threshold

    config = RulesConfig(kind="model", engine=("sequential", "positive_miner"))
    result = mine_rules(Counting(), rows[:1000], Y, config=config, X_holdout=rows[1000:], y_holdout=Y_TEST)
    assert any("city" in rule.columns for rule in result.rulesets[0])
    assert asked["scores"] == len(rows)
    assert asked["decisions"] <= 2 * PROBED_ROWS + len(rows) * (threshold != 0.5)


@pytest.mark.parametrize(
    ("make", "threshold"), [(boosted, None), (LogisticRegression, 0.3), (LinearRegression, 0.4)]
)
def test_kind_model_needs_no_labels(make, threshold):
    model = make().fit(X, Y)
    config = MIRROR.model_copy(update={"score_threshold": threshold})
    ruleset = extract_rules(model, X, config=config, X_holdout=X_TEST)

    def decide(rows):
        scores = model.predict(rows) if make is LinearRegression else model.predict_proba(rows)[:, 1]
        return scores >= (threshold or 0.5)

    assert_mirrors(ruleset, decide)
    assert ruleset.test.model_average_precision is None
    assert str(ruleset).splitlines()[1].startswith("The rules were mined without labels")
    assert measure_holdout(ruleset, X_TEST, model=model).test == ruleset.test


def test_three_text_classes_are_mirrored():
    labels = np.array(["low", "mid", "top"])[np.digitize(ROWS.a + ROWS.b, [-0.5, 0.5])]
    model = RidgeClassifier().fit(X.to_numpy(), labels[:1000])
    ruleset = extract_rules(model, X.to_numpy(), config=RulesConfig(kind="model", engine="all_class"))
    agreed = np.mean(ruleset.predict(X.to_numpy()) == model.predict(X.to_numpy()))
    assert ruleset.train.accuracy_against_model == pytest.approx(agreed)
    assert agreed > 0.75


def test_tables_show_agreement():
    model = LogisticRegression().fit(X, Y)
    ruleset = mirror(model)
    agreed = model.predict(X_TEST)[ruleset.fires(X_TEST)[:, 0]].mean()
    assert ruleset.to_dataframe().test_agreement[0] == pytest.approx(agreed)
    assert "Test agreement" in str(ruleset)


def test_columns_in_the_wrong_order_are_said_first():
    rows = (X * [1, 1, 10] + [0, 0, 500]).to_numpy()
    model = boosted().fit(rows, Y)
    config = RulesConfig(engine="sequential")
    assert mine_rules(model, rows, Y, config=config).message.startswith("On Train")
    assert mine_rules(model, rows[:, ::-1], Y, config=config).message.startswith(
        "Most of the model's splits on 'x0'"
    )
    noise = mine_rules(None, X, Y, scores=RANDOM.random(len(X)), config=config)
    assert noise.message.startswith("The model scores no better than near chance")


@pytest.mark.parametrize(
    ("model", "rows", "options", "message"),
    [
        (LogisticRegression(), X, {}, "not fitted"),
        (make_pipeline(FunctionTransformer(np.sin), boosted()), X, {}, "not fitted"),
        (LogisticRegression().fit(X, Y), X[["a", "b"]], {}, "which the rows lack"),
        (lambda rows: rows.missing, X, {}, "fails on these rows"),
        (object(), X, {}, "read or called"),
        ("model.txt", X, {}, "load_model_file"),
        ([], X, {}, "empty"),
        (None, X, {"scores": np.linspace(0, 1, 5)}, "1,000 rows but 5 scores"),
        (None, X, {"scores": X.a.mask(X.a > 2)}, "missing or not finite"),
        (None, X, {"scores": X.a, "X_holdout": X_TEST, "y_holdout": Y_TEST}, "scores_holdout"),
    ],
)
def test_mistakes_stay_errors(model, rows, options, message):
    with pytest.raises(RulewoodError, match=message):
        extract_rules(model, rows, Y, config=MIRROR, **options)
