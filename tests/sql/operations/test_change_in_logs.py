"""Kind `change` on event logs, whose rows move together within an entity."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.monitoring import FIRST_MONDAY, LOG_DAYS, LOGS, Log, log_changes, steady_log, with_attack
from rulewood import samples
from rulewood_sql import Workspace


def reliable(rulesets):
    return [rule.text for each in rulesets for rule in each if rule.reliable]


@pytest.mark.parametrize(
    ("shape", "settings"),
    [*((shape, {}) for shape in LOGS.values()), (Log(200, 120), {"group_column": "shop"})],
)
def test_a_steady_log_has_no_reliable_change(shape, settings, is_long):
    runs = 20 if is_long else 1
    logs = (steady_log(np.random.default_rng(seed), shape) for seed in range(runs))
    assert sum(bool(reliable(log_changes(rows, **settings)[0])) for rows in logs) <= runs // 10


def test_a_quiet_week_among_cards_that_come_and_go_is_no_change_in_every_shop():
    rulesets, _ = log_changes(steady_log(np.random.default_rng(58), Log(1_500, 40, visits=True)))
    assert any("shop_" in rule.text for each in rulesets for rule in each) and not reliable(rulesets)


def test_an_attack_on_five_cards_is_the_first_rule():
    rng = np.random.default_rng(0)
    (grew, _), batch = log_changes(with_attack(rng, steady_log(rng, Log(200, 120)), 5))
    assert grew.rules[0].reliable
    assert grew.rules[0].fires(batch).sum() == pytest.approx(150, abs=15)


@pytest.mark.parametrize("absent", [[], ["fraud"]])
def test_card_testing_in_the_sample_is_named_by_its_own_columns(tmp_path, absent):
    workspace = Workspace(tmp_path)
    log = {"time_column": "time", "entity_columns": ["card", "terminal"], "label_delay": "2d"}
    workspace.add_model("cards", samples.payments(), "fraud", **log)
    workspace.score_data("cards", samples.payments_next_week().drop(columns=absent), "next")
    first = workspace.get_rules("cards", kind="change", batch="next").rulesets[0].rules[0]
    assert first.reliable and first.text.startswith("(amount <= 5) AND (abroad is true)")


@pytest.mark.parametrize("has_stray", [False, True])
def test_history_that_cannot_be_compared_is_left_out_and_named(has_stray):
    derive = {
        "ever": "mean(amount) by card",
        "over_ever": "amount / ever",
        "filling": "count by card over 40d",
        "of_shop": "count by shop over 1d",
        "full": "count by card over 1d",
    }
    rows = steady_log(np.random.default_rng(0), Log(200, 5))
    if has_stray:
        rows.loc[rows.index[0], "time"] = pd.Timestamp("1970-01-01")
    (grew, _), _ = log_changes(rows, derive=derive)
    assert set(derive).intersection(grew.feature_columns) == {"full"}
    *_, filling, thin = (note for note in grew.notes if note.startswith("Not compared"))
    assert all(repr(name) in filling for name in ("ever", "over_ever", "filling")) and "'of_shop'" in thin


def test_a_few_minutes_of_a_log_are_judged_on_the_little_that_is_alike():
    rng = np.random.default_rng(0)
    rows, start = steady_log(rng, Log(200, 120)), FIRST_MONDAY + pd.Timedelta(days=LOG_DAYS)
    burst = rows.tail(200).assign(time=start + pd.to_timedelta(np.arange(200), unit="s"))
    (grew, _), _ = log_changes(pd.concat([rows[rows.time < start], burst]))
    assert any("same weekdays and hours" in note for note in grew.notes)
    assert all(0 <= rule.p_value <= 1 for rule in grew)


def test_history_is_compared_only_once_the_days_before_the_batch_are_stored(tmp_path):
    rows = steady_log(np.random.default_rng(0), Log(200))
    day, workspace = (rows.time - FIRST_MONDAY).dt.days, Workspace(tmp_path)
    derive = {"recent": "count by card over 7d"}
    workspace.add_model("log", rows[day < 47], "fraud", time_column="time", derive=derive)
    for name, days, is_compared in (("late", range(54, 61), False), ("between", range(47, 54), True)):
        workspace.score_data("log", rows[day.isin(days)], name)
        answer = workspace.get_rules("log", kind="change", batch="late")
        assert answer.message.startswith("No segment")
        assert any("'recent'" in note for note in answer.notes) != is_compared
