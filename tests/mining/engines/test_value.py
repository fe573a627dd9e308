import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from rulewood import RulesConfig, RulewoodError
from tests.mining import tables

ENGINES = ["positive_miner", "sequential", "scorecard"]


@pytest.fixture(scope="module")
def case():
    return tables.fraud()


def test_the_most_fraud_value_within_a_budget_is_one_call(case):
    by_value = case.extract(engine="sequential", value_column="amount", alert_budget=0.05)
    by_count = case.extract(
        engine="sequential", value_column="amount", alert_budget=0.05, maximise_value=False
    )
    assert 0.04 < by_value.flags(case.X).mean() <= 0.05 >= by_count.flags(case.X).mean()
    assert by_value.test.flagged.net_value > 3 * by_count.test.flagged.net_value
    assert by_count.test.precision > by_value.test.precision


@pytest.mark.parametrize("engine", ENGINES)
def test_net_value_and_weights_match_a_recount(case, engine):
    money = {"value_column": "amount", "gain_per_tp": 5, "cost_per_fp": 20, "weight_column": "weight"}
    ruleset = case.extract(engine=engine, **money)
    X, y = case.X_test, case.y_test.to_numpy() == 1
    weight = X.weight.to_numpy()
    net = np.where(y, X.amount + 5, -20) * weight
    assert len(ruleset)
    for rule in ruleset:
        fired = rule.fires(X)
        assert rule.test.net_value == pytest.approx(net[fired].sum())
        assert rule.test.precision == pytest.approx(np.average(y[fired], weights=weight[fired]))
        assert (rule.test.support, rule.test.tp) == (fired.sum(), y[fired].sum())
    assert ruleset.test.flagged.net_value == pytest.approx(net[ruleset.flags(X)].sum())
    assert ruleset.test.curve[-1].net_value is not None
    expected = average_precision_score(y, ruleset.score(X), sample_weight=weight)
    assert ruleset.test.average_precision == pytest.approx(expected)


def test_costs_leave_out_rows_that_do_not_pay(case):
    ruleset = case.extract(engine="sequential", gain_per_tp=1, cost_per_fp=1)
    assert ruleset.flags(case.X_test)[case.X_test.age > 0.92].mean() > 0.95
    assert ruleset.flags(case.X_test)[case.X_test.age < 0.88].mean() < 0.03


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("kind", ["business", "model"])
@pytest.mark.parametrize("limits", [{"alert_budget": 0.03}, {"alert_budget": 500}, {"precision_floor": 0.6}])
def test_every_set_keeps_its_limits_on_all_train_rows(engine, kind, limits, large):
    ruleset = large.extract(engine=engine, kind=kind, max_search_rows=2000, **limits)
    flagged = ruleset.flags(large.X)
    budget = limits.get("alert_budget", len(flagged))
    assert 0 < flagged.sum() <= (budget * len(flagged) if budget < 1 else budget)
    assert large.y[flagged].mean() >= limits.get("precision_floor", 0)


@pytest.fixture(scope="module")
def large():
    return tables.graded(rows=16_000)


def test_limits_that_nothing_meets_are_named(case):
    for outcome in case.mine(alert_budget=3).outcomes:
        assert outcome.n_rules == 0 and "alert_budget=3" in outcome.reason


def test_a_weight_steers_the_search(case):
    X = case.X.assign(weight=np.where(case.X.visits > 0.9, 30.0, 1.0) ** (case.y == 1))
    assert "age" in case.extract(engine="sequential").rules[0].columns
    assert (
        "age"
        not in case._replace(X=X)
        .extract(engine="sequential", weight_column="weight", max_rules=1)
        .rules[0]
        .columns
    )


@pytest.mark.parametrize(
    ("column", "settings", "message"),
    [
        (-1.0, {"weight_column": "weight"}, "negative or infinite on 6,000 labelled rows"),
        (0.0, {"weight_column": "weight"}, "is 0 on every labelled row"),
        (np.nan, {"value_column": "weight"}, "missing or infinite on .* positive rows"),
        (1.0, {"value_column": "Amount"}, "Did you mean 'amount'"),
    ],
)
def test_bad_amounts_are_refused(case, column, settings, message):
    with pytest.raises(RulewoodError, match=message):
        case._replace(X=case.X.assign(weight=column)).mine(**settings)


@pytest.mark.parametrize(
    "settings", [{"cost_per_fp": 1}, {"alert_budget": 2.5}, {"engine": "all_class", "alert_budget": 0.1}]
)
def test_settings_that_make_no_sense_together(settings):
    with pytest.raises(ValueError, match=r"cost_per_fp|alert.budget"):
        RulesConfig(**settings)
