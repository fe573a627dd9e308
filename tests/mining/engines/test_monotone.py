"""Constrained sets, judged by moving and blanking the values of generated rows."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier

from rulewood import RulesConfig, RuleSet, RulewoodError, extract_rules, mine_rules
from rulewood.engines import Job
from rulewood.rules import Interval, Rule

GRADES = ["A", "B", "C", "D", "E"]
DIRECTIONS = {"debt": "up", "income": "down", "age": "down", "grade": "up", "owner": "down"}
ENGINES = ("positive_miner", "sequential", "scorecard")


def applicants(rng, n, spread=1.0):
    X = pd.DataFrame(rng.normal(0, spread, (n, 4)), columns=["debt", "income", "age", "free"])
    X["grade"] = pd.Categorical(rng.choice(GRADES, n), GRADES, ordered=True)
    X["job"] = pd.Categorical(rng.choice(list("pqrs"), n))
    X["owner"] = rng.random(n) < 0.5
    for name, share in {"debt": 0.1, "income": 0.1, "grade": 0.05, "job": 0.05, "age": 0.002}.items():
        X.loc[rng.random(n) < share, name] = np.nan
    return X


@pytest.fixture(scope="module")
def fitted():
    """Every trend has a stretch that runs against it, and blanks are safe in some columns and risky in others."""
    rng = np.random.default_rng(0)
    X = applicants(rng, 2500)
    debt, income, age = X.debt.fillna(-1), X.income.fillna(-2), X.age.fillna(0)
    odds = debt + 3 * debt.between(-1.8, -1.2) - income - age + 3 * age.between(1.3, 1.8) + X.free.abs()
    odds += np.array([0, 1.5, 0, 1.5, 2.5, -1])[X.grade.cat.codes] + (X.job == "p") - X.owner
    odds -= 4 * ((income > 0) & (X.free > 0.3))
    y = odds + rng.logistic(size=len(X)) > 3
    return LGBMClassifier(n_estimators=20, n_jobs=1, verbose=-1).fit(X, y), X, y


def violations(ruleset, directions, blanked=()):
    """The columns on which a move to more risk, or blanking, lowers a row's score or unflags it."""
    rng = np.random.default_rng(1)
    X = pd.concat([applicants(rng, 1500, spread) for spread in (1, 1, 8)], ignore_index=True)
    moves = [(name, X[name].where(X.index < 0)) for name in blanked]
    for name, direction in directions.items():
        sign = 1 if direction == "up" else -1
        if name == "grade":
            codes = X.grade.cat.codes.to_numpy()
            codes = np.where(codes < 0, -1, np.clip(codes + sign * rng.integers(1, 3, len(X)), 0, 4))
            moves.append((name, pd.Categorical.from_codes(codes, dtype=X.grade.dtype)))
        elif name == "owner":
            moves.append((name, sign > 0))
        else:
            moves += [(name, X[name] + sign * size * rng.exponential(size=len(X))) for size in (0.5, 1e6)]
    score, flags = ruleset.score(X), ruleset.flags(X)
    return {
        name
        for name, values in moves
        if (ruleset.score(moved := X.assign(**{name: values})) < score).any()
        or (flags & ~ruleset.flags(moved)).any()
    }


def mined(fitted, **settings):
    return mine_rules(*fitted, config=RulesConfig(**{"engine": ENGINES, **settings})).rulesets


def test_free_sets_fail_the_moves(fitted):
    for ruleset in mined(fitted):
        assert violations(ruleset, DIRECTIONS) and violations(ruleset, {}, fitted[1])
        assert not ruleset.directions and "directions" not in ruleset.to_json()


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"missing_never_helps": True},
        {"missing_never_helps": True, "max_conditions": 1, "seed": 1},
        {"missing_never_helps": True, "max_conditions": 2, "alert_budget": 0.25, "seed": 2},
        {"missing_never_helps": True, "kind": "model"},
        {"exact_bounds": True, "max_conditions": 3},
    ],
    ids=str,
)
def test_no_move_goes_against_a_direction(fitted, settings):
    blanked = fitted[1] if settings.get("missing_never_helps") else ()
    for ruleset in mined(fitted, monotone=DIRECTIONS, **settings):
        assert ruleset.rules and ruleset.train.flagged.lift > 1.2
        assert not violations(ruleset, DIRECTIONS, blanked)
        assert ruleset.directions == DIRECTIONS and RuleSet.from_json(ruleset.to_json()) == ruleset
        assert ruleset.train.coverage <= settings.get("alert_budget", 1)


def test_blanks_alone_can_be_constrained(fitted):
    for ruleset in mined(fitted, missing_never_helps=True):
        assert not violations(ruleset, {}, fitted[1]) and "blank_helps" not in ruleset.note_codes


def test_a_direction_against_the_trend_is_kept_too(fitted):
    against = {"debt": "down", "grade": "down"}
    for ruleset in mined(fitted, monotone=against, max_conditions=2):
        assert ruleset.rules and not violations(ruleset, against)


def test_auto_finds_the_trends_and_says_what_it_chose_and_where_a_blank_helps(fitted):
    for ruleset in mined(fitted, monotone="auto"):
        assert DIRECTIONS.items() >= {(k, v) for k, v in ruleset.directions.items() if k != "free"}
        assert ruleset.directions.keys() >= {name for rule in ruleset for name in rule.columns} - {"job"}
        assert not violations(ruleset, ruleset.directions)
        notes = dict(zip(ruleset.note_codes, ruleset.notes, strict=True))
        up, down = notes["directions_chosen"].split("down with")
        assert "debt" in up and "income" in down
        assert "missing_never_helps" in notes["blank_helps"]
        assert {name for name in fitted[1] if name in notes["blank_helps"]} == violations(
            ruleset, {}, fitted[1]
        )


def test_rules_on_top_are_constrained_and_a_base_that_is_not_is_named(fitted):
    [free] = mined(fitted, engine="sequential", max_rules=1)
    base = replace(free, rules=(Rule((Interval("debt", -1.8, -1.2),), True),))
    added = extract_rules(*fitted, on_top_of=base, config=RulesConfig(monotone=DIRECTIONS))
    assert added.rules and not violations(added, DIRECTIONS)
    assert "either way on debt" in added.notes[added.note_codes.index("unconstrained_base")]
    with pytest.raises(RulewoodError, match="cannot promise monotone"):
        extract_rules(*fitted, improve=base, config=RulesConfig(monotone="auto"))


@pytest.mark.parametrize("engine", ["sequential", "scorecard"])
def test_a_constrained_set_on_top_of_another_keeps_the_flags_of_both(fitted, engine):
    settings = {"monotone": DIRECTIONS, "missing_never_helps": True}
    [base] = mined(fitted, engine="sequential", max_rules=1, **settings)
    added = extract_rules(*fitted, on_top_of=base, config=RulesConfig(engine=engine, **settings))
    assert added.rules and "unconstrained_base" not in added.note_codes
    assert not violations(base, DIRECTIONS, fitted[1]) | violations(added, DIRECTIONS, fitted[1])


@pytest.mark.parametrize("engine", ["sequential", "scorecard"])
def test_a_limit_on_the_impact_ratio_keeps_the_constraints(fitted, engine):
    model, X, y = fitted
    sex = np.where(X.income.fillna(0) + np.random.default_rng(2).normal(size=len(X)) < 0, "f", "m")
    free, limited = (
        extract_rules(
            model,
            X.assign(sex=sex),
            y,
            protected_columns=["sex"],
            config=RulesConfig(
                engine=engine, monotone=DIRECTIONS, missing_never_helps=True, min_impact_ratio=least
            ),
        )
        for least in (None, 0.85)
    )
    before, after = (pd.Series(~each.flags(X)).groupby(sex).mean() for each in (free, limited))
    assert before.min() / before.max() < 0.85 <= after.min() / after.max() < 1
    assert not violations(limited, DIRECTIONS, X)


def test_a_set_that_breaks_a_direction_is_withheld(fitted, monkeypatch):
    monkeypatch.setattr(Job, "constrained", lambda job, search: search)
    with pytest.raises(RulewoodError, match="break the constraints on 'income'"):
        mined(fitted, engine="sequential", monotone={"income": "up"})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"monotone": {"dept": "up"}}, "'dept', which is not a column"),
        ({"monotone": {"job": "up"}}, "'job', whose values have no order"),
        ({"monotone": {"job": "auto"}}, "'job', whose values have no order"),
        ({"monotone": {"debt": "rising"}}, "direction of 'debt' is 'rising'"),
        ({"monotone": "up"}, "neither 'auto' nor"),
        ({"monotone": "auto", "engine": "ripper"}, "'ripper' cannot keep monotone"),
        ({"missing_never_helps": True, "engine": "all_class"}, "cannot keep missing_never_helps"),
        ({"monotone": "auto", "kind": "errors"}, "Leave out monotone"),
    ],
)
def test_what_cannot_be_kept_is_refused_by_name(fitted, settings, message):
    with pytest.raises((RulewoodError, ValueError), match=message):
        mined(fitted, **settings)
