from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from scipy.stats import binom
from sklearn.datasets import load_wine

from rulewood import RulesConfig, RuleSet, extract_rules
from rulewood.engines.c45rules.tree_rules import estimated_error, generalised, undominated
from rulewood.learners import C45RulesClassifier, CBAClassifier
from rulewood.rules import Columns, InSet
from rulewood.search.items import ClassRule, Items, LabelledRows

LEARNERS = [C45RulesClassifier, CBAClassifier]
ENGINES = ["c45rules", "cba"]


def labelled_table(seed, n=90):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({name: rng.choice(list("xyz"), n) for name in "abcd"})
    planted = np.where(X.a == "x", 0, np.where(X.b == "y", 1, 2))
    return X, np.where(rng.random(n) < 0.25, rng.integers(0, 3, n), planted)


@pytest.mark.parametrize("seed", range(3))
def test_association_rules_match_brute_force(seed):
    X, y = labelled_table(seed)
    items = [(name, value) for name in X for value in "xyz"]
    holds = {item: (X[item[0]] == item[1]).to_numpy() for item in items}

    def counts(chosen):
        return np.bincount(y[np.all([holds[item] for item in chosen], axis=0)], minlength=3)

    expected = {}
    for chosen in (each for size in (1, 2, 3) for each in combinations(items, size)):
        found = counts(chosen)
        supported = np.where(10 * found >= np.bincount(y), found, 0)
        parts = (part for size in range(1, len(chosen)) for part in combinations(chosen, size))
        if supported.max() >= max(0.6 * found.sum(), 1) and all((counts(p) > 0).sum() > 1 for p in parts):
            expected[frozenset(chosen)] = (supported.argmax(), found.sum(), supported.max() / found.sum())
    learner = CBAClassifier(
        min_class_support=0.1, min_rule_confidence=0.6, max_conditions=3, max_rules=200, min_support=1
    )
    table = learner.association_rules(X, y)
    assert len(table) == len(expected) > 10
    for row in table.itertuples():
        key = frozenset((each.column, each.labels[0]) for each in row.rule.conditions)
        assert (row.target_class, row.rows, row.confidence) == expected[key]
    ranks = [(-row.confidence, -row.support, len(row.rule.conditions)) for row in table.itertuples()]
    assert ranks == sorted(ranks)

    left, kept, errors, wrong = np.ones(len(y), bool), [], [len(y) - np.bincount(y).max()], 0
    for rule in table.rule:
        decided = rule.fires(X) & left
        if (y[decided] == rule.target_class).any():
            kept.append(rule.text)
            wrong += (y[decided] != rule.target_class).sum()
            left &= ~decided
            errors.append(wrong + left.sum() - np.bincount(y[left], minlength=3).max())
    learner.fit(X, y)
    assert [rule.text for rule in learner.rules_[:-1]] == kept[: np.argmin(errors)]
    assert (learner.predict(X) != y).sum() == min(errors)


def test_estimated_error_is_the_binomial_limit():
    right, covered = np.array([6.0, 1, 15]), np.array([6.0, 1, 16])
    limit = estimated_error(right, covered, 0.25)
    assert limit[:2] == pytest.approx([0.206, 0.75], abs=1e-3)
    assert binom.cdf(covered - right, covered, limit) == pytest.approx(0.25)


def test_idle_conditions_and_dominated_rules_go():
    X, _ = labelled_table(0)
    ones = np.ones(len(X))
    rows = LabelledRows(Columns(X), (X.a == "x").to_numpy().astype(np.int64), ones, ones, 2)
    items = Items(rows, [InSet(name, ("x",)) for name in "abc"])
    assert generalised(items, ClassRule((0, 1, 2), 1), RulesConfig()) == ClassRule((0,), 1)
    rules = [ClassRule((0, 1), 1), ClassRule((0,), 1), ClassRule((0,), 1), ClassRule((2,), 0)]
    assert undominated(items, rules, 0.25) == [ClassRule((0,), 1), ClassRule((2,), 0)]


@pytest.mark.parametrize("learner", LEARNERS)
def test_text_missing_and_infinite_values(learner):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "age": rng.choice([20, 30, 50, np.inf, -np.inf, np.nan], 400),
            "plan": rng.choice(np.array(["gold", "basic", None]), 400),
            "paid": rng.random(400) < 0.5,
            "empty": np.nan,
        }
    )
    y = np.where(
        X.age.isna() | X.plan.isna(), "ask", np.where((X.age > 40) & (X.plan == "gold"), "yes", "no")
    )
    fitted = learner().fit(X, y)
    assert fitted.score(X, y) == 1
    assert (RuleSet.from_json(fitted.ruleset_.to_json()).predict(X) == y).all()
    assert fitted.predict(X.assign(age=np.nan, plan="new"))[0] == "ask"


@pytest.mark.parametrize("learner", LEARNERS)
def test_nothing_to_learn_leaves_the_commonest_class(learner):
    fitted = learner().fit(np.zeros((9, 2)), [0, 1, 1] * 3)
    assert [rule.text for rule in fitted.rules_] == ["(always) -> [1]"]
    assert fitted.ruleset_.empty_reason


@pytest.fixture(scope="module")
def wine():
    X, y = load_wine(return_X_y=True, as_frame=True)
    X.columns = [name.replace("/", "_") for name in X]
    return LGBMClassifier(n_estimators=3, verbose=-1).fit(X, y), X, y


@pytest.mark.parametrize("engine", ENGINES)
def test_limits_hold(wine, engine):
    _, X, y = wine
    limits = {"max_rules": 4, "max_conditions": 2, "min_support": 15, "exclude_columns": ["proline"]}
    found = extract_rules(*wine, config=RulesConfig(engine=engine, **limits), X_holdout=X, y_holdout=y)
    assert len(found) <= 4
    assert not found.rules[-1].conditions
    assert np.bincount(found.first_match(X))[: len(found) - 1].min() >= 15
    assert all(len(rule.conditions) <= 2 and "proline" not in rule.columns for rule in found)
    assert found.test.accuracy == pytest.approx((found.predict(X) == y).mean())
    assert found.test.accuracy > 0.85


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("budget", "reason"),
    [({"max_candidates": 3}, "max_candidates"), ({"time_budget_s": 1e-9}, "time_budget")],
)
def test_a_budget_stops_with_a_whole_list(wine, engine, budget, reason):
    found = extract_rules(*wine, config=RulesConfig(engine=engine, **budget))
    assert found.stopped == reason
    assert not found.rules[-1].conditions


@pytest.mark.parametrize("engine", ENGINES)
def test_weights_change_the_class_in_a_sampled_table(engine):
    X = pd.DataFrame({"x": np.repeat([0.0, 1.0], 1500)})
    y = ((X.x == 1) & (X.index % 3 == 0)).astype(int)
    model = LGBMClassifier(n_estimators=1, verbose=-1).fit(X, y)
    for weight, expected in ((1, [0, 0]), (9, [0, 1])):
        config = RulesConfig(engine=engine, weight_column="w", max_search_rows=1000)
        found = extract_rules(model, X.assign(w=np.where(y, weight, 1)), y, config=config)
        assert found.predict(X.iloc[[0, -1]]).tolist() == expected
