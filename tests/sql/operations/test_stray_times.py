"""A few times far from all the rest change no span of a log."""

import numpy as np
import pandas as pd
import pytest

from rulewood.frames.strays import are_stray
from rulewood.scoring.drift_amounts import DAY, days_spanned
from tests.sql.operations.test_event_logs import CALL, START, events, given_as, rows_of

STRAYS = pd.to_datetime(["1970-01-01", "1999-05-05", "2042-02-10"])


def with_strays(log):
    return pd.concat([log, log[log["fraud"] == 0][:3].assign(time=STRAYS)], ignore_index=True)


def test_only_strays_are_taken_out_of_the_days():
    for seed in range(50):
        random = np.random.default_rng(seed)
        steady = random.uniform(0, 70, 2000)
        logs = {
            "steady": steady,
            "weekdays": steady[steady % 7 < 5],
            "into a second week": np.append(random.uniform(0, 5, 500), 7.3),
            "dates": steady.round(),
            "sparse": random.uniform(0, 700, 25),
            "months": 30.0 * random.integers(0, 6, 300),
            "two seasons": steady + 300 * (steady > 60),
        }
        for name, days in logs.items():
            times = ((19_000 + days) * DAY).astype(np.int64)
            n_times = len(set(times))
            naive = np.ptp(days) * n_times / (n_times - 1)
            assert not are_stray(times).any(), name
            for strays in ([], [0], [30_000 * DAY], [0, 30_000 * DAY][: len(times) // 20]):
                assert days_spanned(np.append(times, strays).astype(np.int64)) == pytest.approx(naive), name


@pytest.mark.parametrize("source", ["frame", "folder"])
def test_alerts_a_day_are_those_of_the_true_days(workspace, tmp_path, source):
    data = given_as(source, with_strays(events(2000)), tmp_path)
    workspace.add_model(
        "log", data, "fraud", time_column="time", test_from="2024-01-31", exclude_columns="card_id"
    )
    (card,) = workspace.get_rules("log", engine="sequential", alerts_per_day=1).rulesets
    assert 0 < card.train.flagged <= 30
    assert card.test.alerts_per_day == pytest.approx(card.test.flagged / 20, rel=0.02)


@pytest.mark.parametrize("source", ["frame", "folder"])
def test_the_recipe_and_the_gap_are_those_of_the_clean_log(workspace, tmp_path, source):
    log = events()
    log.loc[log["time"] > START + pd.Timedelta(days=47), "fraud"] = 0
    workspace.add_model("clean", log, "fraud", **CALL)
    workspace.add_model("log", given_as(source, with_strays(log), tmp_path), "fraud", **CALL)
    clean, rows = rows_of(workspace, "clean"), rows_of(workspace)
    assert list(rows) == list(clean)
    assert list(rows["_split"][: len(log)]) == list(clean["_split"])


def test_the_backtest_and_a_batchs_drift_are_those_of_the_clean_log(workspace):
    log, found = events(), []
    batch = log[log["time"] < START + pd.Timedelta(days=14)]
    batch = batch.assign(time=batch["time"] + pd.Timedelta(days=50))
    for name, change in {"clean": lambda rows: rows, "log": with_strays}.items():
        workspace.add_model(name, change(log), "fraud", **CALL)
        workspace.save_rules(name, "live", ["amount > 600"])
        scored = workspace.score_data(name, change(batch), "next")
        review = workspace.review_rules(name, "live", period="week")
        periods = workspace.query(
            f"SELECT * EXCLUDE (ruleset_id, rule_id) FROM {name}__backtest ORDER BY ALL"
        )
        found.append([periods.rows, scored.rulesets[0].alerts_per_day])
    assert found[0] == found[1]
    assert any("leaves out 6 rows whose time is far" in note for note in review.notes)
    # The last three days, and the row of 2042.
    n_young = (batch["time"] > batch["time"].max() - pd.Timedelta(days=3)).sum() + 1
    assert any(f"labels of {n_young} rows are younger" in note for note in scored.notes)
