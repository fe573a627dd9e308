"""Counts from a database, against the in-memory scorer."""

from dataclasses import asdict, replace

import duckdb
import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

from rulewood import RulesConfig, mine_rules
from rulewood.errors import RulewoodError
from rulewood.scoring.significance import adjust_p_values
from rulewood_sql.sources import tally_sql
from rulewood_sql.sources.sampling import sampling_rates

FEATURES = ["a", "b", "c"]


@pytest.fixture(scope="module")
def rows():
    random, n = np.random.default_rng(0), 4000
    rows = pd.DataFrame(random.random((n, 5)), columns=[*FEATURES, "w", "v"])
    rows["shop"] = np.where(random.random(n) < 0.1, np.nan, random.integers(0, 200, n))
    chance = 0.05 + 0.5 * ((rows.a > 0.7) | (rows.b < 0.2) & (rows.c > 0.5)) + 0.4 * (rows.shop < 40)
    rows["y"] = (random.random(n) < chance).astype(float)
    rows.loc[::50, "y"] = np.nan
    rows.loc[::17, "c"] = np.nan
    return rows.assign(side=np.where(np.arange(n) < n / 2, "train", "test"))


def mined(rows, group_column=None, **settings):
    train, test = (rows[rows.side == side] for side in ("train", "test"))
    known = train.dropna(subset="y")
    model = DecisionTreeClassifier(max_depth=4, random_state=0).fit(known[FEATURES], known.y.astype(int))
    options = {"X_holdout": test, "y_holdout": test.y, "group_column": group_column}
    return mine_rules(model, train, train.y, config=RulesConfig(**settings), **options).rulesets


def recounted(rulesets, rows, **sql):
    query = tally_sql.tally_query(rulesets, "t", dialect="duckdb", label_sql="y", split_sql="side", **sql)
    with duckdb.connect() as connection:
        cells = connection.register("t", rows).sql(query).df()
    return adjust_p_values(
        list(map(tally_sql.recounted, rulesets, tally_sql.counts_of(rulesets, cells, (0, 1))))
    )


def leaves(value):
    if isinstance(value, dict | list | tuple):
        return [
            leaf for part in (value.values() if isinstance(value, dict) else value) for leaf in leaves(part)
        ]
    return [value] if value is None or isinstance(value, int | float | str) else []


@pytest.mark.parametrize(
    ("settings", "sql"),
    [
        ({"engine": ("positive_miner", "sequential", "scorecard", "all_class")}, {}),
        ({"kind": "model"}, {}),
        (
            {"weight_column": "w", "value_column": "v", "gain_per_tp": 2, "cost_per_fp": 0.5},
            {"weight_sql": "w", "value_sql": "v"},
        ),
        ({"group_column": "shop", "weight_column": "w"}, {"group_sql": "shop", "weight_sql": "w"}),
    ],
)
def test_every_number_is_the_scorers(rows, settings, sql):
    rulesets = mined(rows, **settings)
    for ours, theirs in zip(recounted(rulesets, rows, **sql), rulesets, strict=True):
        assert len(ours) and len(ours.notes) == len(theirs.notes) + 1
        found, expected = (leaves(asdict(replace(each, notes=()))) for each in (ours, theirs))
        assert found == [
            pytest.approx(leaf, rel=1e-9) if isinstance(leaf, float) else leaf for leaf in expected
        ]


def test_many_rules_are_counted(rows):
    (ruleset,) = mined(rows[::2], engine="positive_miner")
    (exact,) = recounted([replace(ruleset, rules=ruleset.rules * 35)], rows)
    test = rows[(rows.side == "test") & rows.y.notna()]
    for rule in exact.with_alternatives:
        covered = test.y[rule.fires(test)]
        assert (rule.test.support, rule.test.precision) == (len(covered), pytest.approx(covered.mean()))


def test_a_budget_that_only_the_sample_keeps_is_said(rows):
    rulesets = mined(rows, engine="sequential", alert_budget=300)
    assert not any("alert_budget" in note for note in recounted(rulesets, rows)[0].notes)
    assert any("alert_budget=300" in note for note in recounted(rulesets, pd.concat([rows] * 3))[0].notes)


@pytest.mark.parametrize("bad", ["NULL", "-1", "'NaN'", "'Infinity'"])
def test_a_bad_weight_outside_the_sample_is_refused(rows, bad):
    with pytest.raises(RulewoodError, match="negative or infinite"):
        recounted(mined(rows, engine="sequential", weight_column="w"), rows, weight_sql=bad)


def test_rare_classes_are_kept_whole():
    assert sampling_rates(pd.Series([90_000, 100, 900]), 1100).tolist() == [500 / 90_000, 1, 5 / 9]
    assert sampling_rates(pd.Series([10, 1]), 100).tolist() == [1, 1]
