import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.tree import DecisionTreeClassifier

from rulewood import RulewoodError
from rulewood.learners import AllClassRuleClassifier, ScorecardClassifier

both = pytest.mark.parametrize("learner", [ScorecardClassifier, AllClassRuleClassifier])


def customers(seed=0, n_rows=600):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "monthly fee": rng.normal(size=n_rows),
            "age": np.where(rng.random(n_rows) < 0.2, np.nan, rng.normal(size=n_rows)),
            "plan": rng.choice(np.array(["basic", "plus", None]), n_rows),
        }
    )
    leaves = ((X["monthly fee"] > 0) & (X.plan == "basic")) | X.age.isna()
    return X, np.where(leaves ^ (rng.random(n_rows) < 0.05), "left", "stayed")


@both
def test_learns_from_text_and_missing_values(learner):
    (X, y), (X_new, y_new) = customers(1), customers(2)
    before = X.copy()
    model = learner().fit(X, y)
    pd.testing.assert_frame_equal(X, before)
    assert model.score(X_new, y_new) > 0.9
    assert list(model.feature_names_in_) == list(X)
    assert all(rule.condition_text in str(model) for rule in model.rules_)
    expected = model.predict_proba(X_new)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X_new), expected)
    np.testing.assert_array_equal(learner().fit(X.to_numpy(), y).predict_proba(X_new.to_numpy()), expected)
    assert len(model.predict(X_new.assign(plan="new"))) == len(X_new)
    with pytest.raises(ValueError, match="feature names"):
        model.predict(X_new.iloc[:, ::-1])


def test_the_list_finds_a_rule_of_two_conditions_on_every_seed():
    assert min(AllClassRuleClassifier().fit(*customers(seed)).score(*customers(9)) for seed in (0, 7)) > 0.9


def test_points_add_up_and_probabilities_follow_them():
    X, y = customers()
    model = ScorecardClassifier(max_points=20).fit(X, y)
    points, chance = model.points(X), model.predict_proba(X)[:, 1]
    assert points.dtype.kind == "i" and model.card_.points.abs().max() <= 20
    np.testing.assert_array_equal(points, sum(rule.points * rule.fires(X) for rule in model.rules_))
    assert (np.diff(chance[np.argsort(points)]) >= 0).all()
    assert roc_auc_score(y == "stayed", points) > 0.9
    assert chance.mean() == pytest.approx((y == "stayed").mean(), abs=0.01)
    assert model.score_table_.rows.sum() == len(X)
    for band in model.score_table_.itertuples():
        assert band.rate == pytest.approx(
            (y[(band.low <= points) & (points <= band.high)] == "stayed").mean()
        )


def test_probabilities_are_the_class_shares_of_each_rule():
    X, y = customers()
    y = np.where(X["monthly fee"] < -1, "paused", y)
    model = AllClassRuleClassifier(min_confidence=0.8, min_coverage=0.05).fit(X, y)
    first = model.ruleset_.first_match(X)
    shares = pd.crosstab(first, y, normalize="index")
    np.testing.assert_allclose(model.predict_proba(X), shares.loc[first])
    assert set(model.predict(X)) == set(y)
    assert shares.max(axis=1)[:-1].min() >= 0.8 and np.bincount(first)[:-1].min() >= 0.05 * len(X)


def test_a_rule_for_an_outnumbered_class_still_leads_its_probabilities():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 2))
    y = rng.random(2000) < np.where(X[:, 0] > 1, 0.3, 0.01)
    model = AllClassRuleClassifier(metric="balanced_accuracy").fit(X, y)
    predicted = model.predict(X)
    assert y[predicted].mean() < 0.5
    np.testing.assert_array_equal(model.classes_[model.predict_proba(X).argmax(axis=1)], predicted)


@both
def test_rules_come_from_the_given_model(learner):
    FrozenEstimator = pytest.importorskip("sklearn.frozen").FrozenEstimator
    X, y = customers()
    X = X[["monthly fee"]].assign(gap=X.age.isna() * 1.0)
    # It splits only on the fee, where a new fit would split on the gap.
    stump = DecisionTreeClassifier(max_depth=1).fit(X.assign(gap=0.0), y)
    for model in (learner(stump), clone(learner(FrozenEstimator(stump)))):
        assert {name for rule in model.fit(X, y).rules_ for name in rule.columns} == {"monthly fee"}
    from_array = learner(stump).fit(X.to_numpy(), y)
    np.testing.assert_array_equal(from_array.predict(X.to_numpy()), model.predict(X))
    unfitted = RandomForestClassifier(5, max_depth=3, random_state=0)
    assert cross_val_score(learner(unfitted), X, y, cv=2, scoring="roc_auc").min() > 0.7
    learner(unfitted).fit(X, y)
    assert not hasattr(unfitted, "estimators_")


@both
def test_takes_a_booster_with_categories_and_spare_columns(learner):
    X, y = customers()
    X = X.astype({"plan": "category"})
    booster = LGBMClassifier(n_estimators=20, n_jobs=1, verbose=-1).fit(X, y).booster_
    X = X.assign(note="unread").iloc[:, ::-1]
    assert learner(booster).fit(X, y).score(X, y) > 0.9


@both
@pytest.mark.parametrize("n_rows", [2, 3, 40])
def test_without_a_pattern_it_predicts_the_class_shares(learner, n_rows):
    X = pd.DataFrame({"same": np.ones(n_rows), "empty": np.nan, "text": "a"})
    y = np.arange(n_rows) % 4 != 0
    model = learner().fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], y.mean(), atol=1e-6)
    assert len(str(model).splitlines()) == 2


@both
def test_bad_input_names_its_cause(learner):
    X, y = customers(n_rows=50)
    for model, labels, cause in [
        (learner(max_rules=0), y, "max_rules=0"),
        (learner(), [None, *y[1:]], "1 missing labels"),
        (learner(), y[1:], "one label per row"),
        (learner(), ["left"] * 50, "one class"),
    ]:
        with pytest.raises(RulewoodError, match=cause):
            model.fit(X, labels)
    with pytest.raises(RulewoodError, match="Column 'joined'"):
        learner().fit(X.assign(joined=pd.Timestamp("2020")), y)


def test_importing_rulewood_leaves_the_learners_out():
    subprocess.run(
        [sys.executable, "-c", "import rulewood, sys; assert 'sklearn' not in sys.modules"], check=True
    )
