import numpy as np
import pandas as pd
import pytest

from rulewood import RulesConfig
from rulewood.change.dataset import change_dataset
from rulewood.change.time_columns import columns_following_time, week_weights
from rulewood.frames.features import feature_for
from rulewood.mine import mine_dataset
from rulewood.rules.shares import Shares


def table(rng, n_rows):
    return (
        pd.DataFrame(rng.normal(size=(n_rows, 4))).add_prefix("x").assign(c=rng.choice(list("abcd"), n_rows))
    )


def features_of(rows):
    return [feature_for(rows[name]) for name in rows if name != "user"]


def test_a_small_segment_that_grew_a_lot_leads_a_broad_faint_one():
    rng = np.random.default_rng(0)
    train, batch, pocket = table(rng, 20_000), table(rng, 24_000), table(rng, 150)
    pocket = pocket.assign(x0=2 + abs(pocket.x0), x1=1.5 + abs(pocket.x1))
    batch = pd.concat([batch[(batch.x3 > 0) | (rng.random(len(batch)) < 0.55)], pocket])
    dataset = change_dataset(train, batch, features_of(train), "rows")
    grew, shrank = mine_dataset(dataset, RulesConfig(kind="change", engine="positive_miner")).rulesets

    first = grew.rules[0]
    assert set(first.columns) == {"x0", "x1"} and first.reliable
    assert [rule.columns for each in (grew, shrank) for rule in each if rule.reliable][1:] == [("x3",)]
    counted = [first.fires(rows) for rows in (train, batch)]
    assert Shares.of(grew, first) == pytest.approx([*map(np.sum, counted), *map(np.mean, counted)])


@pytest.mark.parametrize("group_column", ["user", None])
def test_groups_and_copies_stay_on_one_side(group_column):
    rng = np.random.default_rng(1)
    users = table(rng, 400).assign(user=np.arange(400))
    train, batch = (pd.concat([rows] * 5) for rows in (users[:300], users[300:]))
    dataset = change_dataset(train, batch, features_of(train), "rows", group_column=group_column)
    assert set(dataset.train.frame.x0).isdisjoint(dataset.test.frame.x0)
    assert len(dataset.train.frame) + len(dataset.test.frame) == 2_000


def test_counters_and_calendars_follow_time_but_broken_feeds_do_not():
    rng = np.random.default_rng(2)

    def rows(first, n_rows, days):
        return pd.DataFrame(
            {
                "serial": rng.permutation(n_rows) + first,
                "DayOfWeek": rng.choice(days, n_rows),
                "month": rng.integers(1, 13, n_rows),
                "visits_per_week": rng.choice(days, n_rows),
                "age": rng.integers(18, 90, n_rows),
                "hour": rng.integers(24, size=n_rows),
            }
        )

    train, batch = rows(0, 2_000, range(7)), rows(4_000, 500, [3])
    batch = batch.assign(age=batch.age * 12, hour=np.nan)
    assert columns_following_time(train, batch, features_of(train)) == ["serial", "DayOfWeek"]


@pytest.mark.parametrize(
    ("rows", "words"),
    [((10, 60), "grew 6 times"), ((10, 13), "grew by 30%"), ((10, 4), "shrank by 60%"), ((9, 0), "is gone")],
)
def test_a_change_in_words(rows, words):
    assert Shares(*rows, rows[0] / 100, rows[1] / 100).change == words


def test_a_segment_that_is_one_group_in_the_batch_is_not_reliable():
    rng = np.random.default_rng(3)
    train, batch = (table(rng, 3_000).assign(user=np.arange(3_000) % 60) for _ in range(2))
    checked = change_dataset(train, batch, features_of(train), "rows", group_column="user").test.frame.user
    one_a_side = [checked[0], min(set(range(60)) - set(checked))]
    batch.loc[batch.user.isin(one_a_side), "x0"] = 9
    dataset = change_dataset(train, batch, features_of(train), "rows", group_column="user")
    first = mine_dataset(dataset, RulesConfig(kind="change", engine="positive_miner")).rulesets[0].rules[0]
    assert (first.columns, first.holds_up, first.reliable) == (("x0",), "too_few_rows", False)


def test_train_is_weighted_to_the_weekdays_of_the_batch():
    def days(first, n_days):
        return pd.Series(pd.date_range(first, periods=n_days))

    # Train has three Mondays and two of each other day. The batch is a Sunday and a Monday.
    train, batch = days("2025-01-06", 15), days("2025-02-02", 2)
    weights = week_weights(train, batch)
    assert list(np.bincount(train.dt.day_of_week, weights)) == pytest.approx([1, 0, 0, 0, 0, 0, 1])
    monthly = pd.Series(pd.date_range("2024-01-01", periods=12, freq="MS"))
    assert all((week_weights(each, batch) == 1).all() for each in (train[:3], monthly))
