"""What every engine that learns from rows says of ordered categories and of missing values."""

import numpy as np
import pandas as pd
import pytest

from rulewood import RulesConfig, mine_rules
from rulewood.engines.missing_evidence import on_evidence
from rulewood.learners import StumpTreeClassifier
from rulewood.rules import Columns, Fuzzy, FuzzyLabel, InSet, Interval, Linear, Missing, Rule, Value

ENGINES = ["ripper", "c45rules", "cba", "ferl", "stump_tree"]
GRADES = ("AAA", "AA", "A", "BBB", "BB", "B", "CCC", "CC", "C", "D")
N_ROWS = 1500


def learned(rows, target, engine, **settings):
    return mine_rules(None, rows, target, config=RulesConfig(engine=engine, **settings)).rulesets[0]


def graded():
    rng = np.random.default_rng(0)
    place = rng.integers(0, len(GRADES), N_ROWS)
    rows = pd.DataFrame({"grade": pd.Categorical.from_codes(place, GRADES, ordered=True)})
    truth = (place >= 3) & (place <= 5)
    return rows.assign(noise=rng.random(N_ROWS)), truth, truth ^ (rng.random(N_ROWS) < 0.05)


@pytest.mark.parametrize(
    ("engine", "settings"), [*((engine, {}) for engine in ENGINES), ("ferl", {"split_mode": "learned"})]
)
def test_an_ordered_column_gives_ranges(engine, settings):
    rows, truth, target = graded()
    rules = learned(rows, target, engine, **settings)
    on_grade = [each for rule in rules for each in rule.conditions if each.column == "grade"]
    for condition in on_grade:
        places = sorted(map(GRADES.index, condition.labels))
        assert places == list(range(places[0], places[-1] + 1))
        assert not getattr(condition, "negated", False)
    assert any(condition.text.startswith("grade is ") for condition in on_grade)
    assert (rules.predict(rows) == truth).mean() > 0.98


def test_a_stump_tree_cuts_an_ordered_column_and_still_routes_every_row():
    rows, truth, target = graded()
    tree = StumpTreeClassifier(max_depth=2).fit(rows[["grade"]], target)
    assert (tree.predict(rows[["grade"]]) == truth).all()
    assert (tree.ruleset_.fires(pd.DataFrame({"grade": [*GRADES, "new", None]})).sum(axis=1) == 1).all()


def with_gaps(n_missing):
    """The class is where x is high or the plan is not basic, and on the first rows, which lack both."""
    rng = np.random.default_rng(1)
    rows = pd.DataFrame({"x": rng.random(N_ROWS), "z": rng.random(N_ROWS)})
    rows["plan"] = rng.choice(["basic", "a", "b", "c"], N_ROWS, p=[0.85, 0.05, 0.05, 0.05])
    target = (rows["x"] > 0.8) | (rows["plan"] != "basic")
    target[:n_missing], rows.iloc[:n_missing, [0, 2]] = True, None
    return rows, target


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("n_missing", [0, 4])
def test_a_feed_of_nulls_fires_no_rule_without_evidence(engine, n_missing):
    rules = learned(*with_gaps(n_missing), engine)
    assert len(rules) > 1
    for rule in rules:
        for name in rule.columns:
            assert not rule.fires(with_gaps(0)[0].assign(**{name: None})).any(), rule


@pytest.mark.parametrize("engine", ["ripper", "c45rules", "cba", "stump_tree"])
def test_missing_rows_that_have_the_class_are_still_found(engine):
    rows, target = with_gaps(100)
    assert learned(rows, target, engine).predict(rows[:100]).all()


@pytest.mark.parametrize(
    "condition",
    [
        Interval("x", low=0.5, missing=True),
        InSet("x", (0,), negated=True, missing=True),
        Linear(((2.0, Value("x")),), 1.0, above=True, missing=True),
        Fuzzy("x", "high", (0, 1, np.inf, np.inf), 0.5),
        FuzzyLabel("x", (1,), 0.5),
        Missing("x"),
    ],
)
@pytest.mark.parametrize(
    ("n_missing", "n_right", "passes"), [(0, 0, False), (9, 9, False), (10, 10, True), (200, 30, False)]
)
def test_missing_rows_must_be_enough_and_right(condition, n_missing, n_right, passes):
    rows = pd.DataFrame({"x": np.repeat([0, 1, np.nan], [900, 200, n_missing])})
    labels = np.repeat([0, 1, 1, 0], [900, 200, n_right, n_missing - n_right])
    kept = on_evidence([Rule((condition,), "yes")], Columns(rows), labels, ("no", "yes"))
    new = pd.DataFrame({"x": [np.nan, 1]})
    assert any(rule.fires(new)[0] for rule in kept) == passes
    assert any(rule.fires(new)[1] for rule in kept) != isinstance(condition, Missing)
