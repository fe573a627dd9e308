"""What makes the default rules fit to sign: where a list ends, its bounds, and its missing values."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

from rulewood.rules import InSet
from tests.mining import tables

OWN_ENGINES = ["positive_miner", "sequential", "scorecard", "all_class"]


def drawn(rng, risk):
    return (rng.random(len(risk)) < risk).astype(int)


def conditions(ruleset):
    return [condition for rule in ruleset.with_alternatives for condition in rule.conditions]


@pytest.mark.parametrize(
    "settings", [{}, {"alert_budget": 0.9}, {"gain_per_tp": 1}, {"precision_floor": 0.1}]
)
@pytest.mark.parametrize("target_class", [0, 1])
def test_every_rule_of_a_list_adds_rows_above_the_base_rate(graded, settings, target_class):
    listed, hit = (
        graded.extract(engine="sequential", target_class=target_class, **settings),
        graded.y == target_class,
    )
    first = listed.first_match(graded.X)
    assert len(listed) and all(hit[first == place].mean() > hit.mean() for place in range(len(listed)))


def test_a_list_ends_near_the_best_f1_and_a_budget_asks_for_more():
    X, rng = tables.customers(12_000)
    risk = 1 / (1 + np.exp(4 - 8 * (X.age - X.spend)))
    case = tables.halves(X, drawn(rng, risk))
    flagged = case.extract(engine="sequential").flags(case.X_test)
    best = max(f1_score(case.y_test, risk[6000:] > cut) for cut in np.arange(0.2, 0.6, 0.05))
    assert f1_score(case.y_test, flagged) > best - 0.04
    more = case.extract(engine="sequential", alert_budget=0.3).flags(case.X_test)
    assert more.mean() > 1.3 * flagged.mean()


@pytest.mark.parametrize("engine", OWN_ENGINES)
@pytest.mark.parametrize("seed", range(2))
def test_planted_rules_come_with_no_other_condition_and_round_bounds(engine, seed):
    ruleset = tables.planted(seed=seed).extract(engine=engine)
    strong = [rule for rule in ruleset if rule.conditions and (rule.points or 100) > 25]
    texts = {frozenset(condition.text for condition in rule.conditions) for rule in strong}
    assert texts == {frozenset({"age > 0.7", "spend <= 0.3"}), frozenset({'plan in {"pro"}', "visits > 0.7"})}
    assert {column for rule in ruleset for column in rule.columns} == {"age", "spend", "plan", "visits"}


def test_a_pure_interaction_is_found():
    X, rng = tables.customers()
    case = tables.halves(
        X, drawn(rng, np.where((X.age > 0.5) ^ (X.spend > 0.5), 0.6, 0.05)), n_estimators=100
    )
    listed = case.extract(engine="sequential")
    assert [set(rule.columns) for rule in listed] == [{"age", "spend"}] * 2


@pytest.mark.parametrize("engine", OWN_ENGINES)
@pytest.mark.parametrize("sign", [1, -1])
def test_a_pocket_that_the_models_bins_hide_gets_its_own_bound(engine, sign):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"amount": sign * rng.exponential(40, 60_000).round(2), "noise": rng.random(60_000)})
    case = tables.halves(X, drawn(rng, np.where(X.amount.abs() > 250, 1, 0.004)), max_bin=31)
    first = case.extract(engine=engine).rules[0]
    assert first.condition_text == ("(amount > 250)" if sign > 0 else "(amount <= -250)")


def test_a_bound_on_a_slope_is_round_and_one_on_an_edge_is_sharp():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"charges": rng.uniform(0, 8000, 20_000).round(2)})
    slope = tables.halves(X, drawn(rng, 1 / (1 + np.exp((X.charges - 2400) / 900))))
    assert slope.extract(engine="sequential").rules[0].conditions[0].high % 100 == 0
    edge = tables.halves(X, (X.charges <= 3265.98).astype(int))
    listed = edge.extract(engine="sequential")
    assert abs(listed.rules[0].conditions[0].high - 3265.98) < 3 and listed.train.f1 > 0.9995


@pytest.mark.parametrize("engine", OWN_ENGINES)
def test_an_ordered_category_gives_ranges(engine):
    X, rng = tables.customers()
    grades = list("GFEDCBA")
    place = rng.integers(0, 7, len(X))
    X["grade"] = pd.Categorical.from_codes(place, grades, ordered=True)
    risk = np.array([0.05, 0.5, 0.05, 0.05, 0.6, 0.1, 0.7])[place] * (0.4 + X.age) / 1.4
    on_grade = [
        c
        for c in conditions(tables.halves(X, drawn(rng, risk)).extract(engine=engine))
        if "grade" in c.columns
    ]
    assert on_grade
    for condition in on_grade:
        places = sorted(map(grades.index, condition.labels))
        assert not condition.negated and places == list(range(places[0], places[-1] + 1))


@pytest.mark.parametrize("engine", OWN_ENGINES)
def test_a_missing_value_passes_only_where_missing_rows_speak_for_it(engine):
    X, rng = tables.customers(12_000)
    X.loc[:5, "visits"] = np.nan
    X["debt"] = np.where(rng.random(len(X)) < 0.1, np.nan, rng.random(len(X)))
    inside = ~(X.debt <= 0.9) | (X.age < 0.1) | (X.visits < 0.1) | (X.gaps < 0.1)
    ruleset = tables.halves(X, drawn(rng, np.where(inside, 0.8, 0.03))).extract(
        engine=engine, max_conditions=1
    )
    passing = {c.column for c in conditions(ruleset) if c.missing}
    assert passing == {"debt"}
    assert not ruleset.flags(X[~inside].assign(age=np.nan, visits=np.nan, gaps=np.nan)).mean() > 0.02


@pytest.mark.parametrize("settings", [{"kind": "model"}, {"exact_bounds": True}])
def test_the_models_own_routing_is_kept_where_it_is_asked_for(settings):
    X, rng = tables.customers()
    case = tables.halves(X, drawn(rng, np.where(X.age < 0.2, 0.9, 0.03)))
    blanked = case.X_test.assign(age=np.nan)
    assert case.model.predict(blanked).mean() > 0.9
    assert case.extract(engine="sequential", **settings).flags(blanked).mean() > 0.9
    assert not case.extract(engine="sequential").flags(blanked).any()


def test_standalone_rules_are_different_ideas(graded):
    ruleset = graded.extract(engine="positive_miner")
    fired = ruleset.fires(graded.X)
    assert len(ruleset) > 2
    for one, other in combinations(range(len(ruleset)), 2):
        shared = (fired[:, one] & fired[:, other]).sum()
        assert shared < 0.8 * min(fired[:, one].sum(), fired[:, other].sum())
    X, rng = tables.customers()
    one_slope = tables.halves(X, drawn(rng, X.age**4)).extract(engine="positive_miner")
    assert [rule.columns for rule in one_slope].count(("age",)) == 1


def test_a_shorter_rule_that_does_as_well_is_the_rule():
    X, rng = tables.customers()
    inside = (X.age > 0.6) & (X.spend > 0.6)
    X["both"] = np.where(rng.random(len(X)) < 0.002, ~inside, inside).astype(int)
    ruleset = tables.halves(X, drawn(rng, np.where(inside, 0.7, 0.05))).extract(engine="positive_miner")
    assert ruleset.rules[0].columns == ("both",)
    assert {"age", "spend"} in [set(other.columns) for other in ruleset.rules[0].alternatives]


def test_a_scorecard_states_risk_factors_with_plus_points(graded):
    card = graded.extract(engine="scorecard")
    assert all(rule.points > 0 for rule in card if len(rule.conditions) == 1)
    assert sum(rule.points > 0 for rule in card) >= 0.8 * len(card)


def test_a_label_that_was_never_seen_fires_no_rule_on_a_column_of_few(graded):
    sets = [
        c for engine in OWN_ENGINES for c in conditions(graded.extract(engine=engine)) if isinstance(c, InSet)
    ]
    assert sets and not any(condition.negated for condition in sets)


@pytest.mark.parametrize("settings", [{}, {"alert_budget": 10**6}, {"precision_floor": 0.05}])
def test_a_scorecards_cutoff_does_not_flag_every_row(settings):
    X, rng = tables.customers()
    case = tables.halves(X, drawn(rng, np.where(X.age > 0.5, 0.7, 0.5)))
    card = case.extract(engine="scorecard", target_class=1, **settings)
    flagged = card.flags(case.X)
    assert 0 < flagged.mean() < 1 and case.y[flagged].mean() > case.y.mean()


def test_no_list_is_worth_acting_on_when_no_positive_has_a_value():
    case = tables.planted(rows=3000)
    X, X_test = (rows.assign(paid=rows.noise * (y == "No")) for rows, y in (case[1:3], case[3:]))
    listed = case._replace(X=X, X_test=X_test).extract(engine="sequential", value_column="paid")
    assert not len(listed) and "worth more" in listed.empty_reason
