import lightgbm
import numpy as np
import pandas as pd
import pytest

from rulewood import RulewoodError
from rulewood.frames.clocks import clock_columns
from rulewood.frames.features import feature_for


def dated(days, n=3_000, start="2021-10-01"):
    random = np.random.default_rng(days)
    day = random.integers(0, days, n)
    return random, day, pd.Series(pd.Timestamp(start) + pd.to_timedelta(day + random.random(n), unit="D"))


def found(columns, when):
    frame = pd.DataFrame(columns)
    return clock_columns(frame, [feature_for(frame[name]) for name in frame], when)


def test_clocks_are_told_from_cycles_and_drift():
    random, day, when = dated(1_000)
    n = len(day)
    clocks = {
        "day": day,
        "epoch": when.astype("int64") // 10**6,
        "serial": when.rank() * 7,
        "year": when.dt.year,
        "yyyymm": when.dt.year * 100 + when.dt.month,
        "period": when.dt.strftime("%b %Y"),
        "countdown": 2_000 - day,
        "noisy": day + random.normal(0, 40, n),
        "gappy": np.where(random.random(n) < 0.4, np.nan, day),
        "after_launch": day > 300,
    }
    features = {
        "hour": when.dt.hour,
        "weekday": when.dt.day_name(),
        "month": when.dt.month,
        "month_name": when.dt.month_name(),
        "drifting": day / 300 + random.normal(size=n),
        "spreading": random.random(n) < day / 1_000,
        "daily_weather": random.normal(size=1_000)[day],
        "shop": random.integers(0, 1_500, n).astype(str),
        "first_row": when == when.min(),
        "constant": 1,
        "empty": np.nan,
    }
    assert found(clocks | features, when) == list(clocks)


def test_a_cycle_that_never_comes_round_is_a_clock():
    _, _, when = dated(180)
    assert found({"month": when.dt.month, "day": when.dt.day}, when) == ["month"]


def test_a_coarse_time_finds_a_finer_clock_and_no_more():
    random, day, when = dated(730, start="2021-01-01")
    columns = {"day": day, "month": when.dt.month, "shop": random.integers(0, 2_000, 3_000).astype(str)}
    assert found(columns, when.dt.year) == ["day"]


@pytest.fixture
def payments():
    random, day, when = dated(120)
    amount = random.exponential(50, len(day)).round(2)
    fraud = random.random(len(day)) < np.where(amount > 120, 0.6, np.where(day < 25, 0.5, 0.02))
    return pd.DataFrame({"when": when, "day": day, "amount": amount, "fraud": fraud})


def used(workspace, **settings):
    workspace.get_rules("m", **settings)
    return {column for ruleset in workspace.rulesets("m") for rule in ruleset for column in rule.columns}


@pytest.mark.parametrize("given", ["frame", "file", "folder", "model", "unseen model"])
def test_no_rule_uses_a_clock(workspace, payments, tmp_path, given):
    data, options = payments, {}
    if given == "file":
        payments.to_csv(data := tmp_path / "rows.csv", index=False)
    elif given == "folder":
        (data := tmp_path / "rows").mkdir()
        payments.to_parquet(data / "part.parquet")
    elif "model" in given:
        model = lightgbm.LGBMClassifier(n_estimators=10, verbose=-1, n_jobs=1)
        model.fit(payments[["day", "amount"]], payments["fraud"])
        options = {"model": model, "model_saw_rows": given == "model"}
    added = workspace.add_model("m", data, "fraud", time_column="when", **options)
    assert added.model.unused_columns["day"] == "only counts time"
    assert used(workspace, engine=["sequential", "ripper"]) == {"amount"}
    assert any("only counting time: 'day'" in note for note in workspace.rulesets("m")[0].notes)


def test_feature_columns_keeps_a_clock(workspace, payments):
    workspace.add_model("m", payments, "fraud", time_column="when", feature_columns=["day"])
    assert "day" in used(workspace)


def test_a_table_of_clocks_alone_is_refused(workspace, payments):
    with pytest.raises(RulewoodError, match=r"No column is left.*'day'"):
        workspace.add_model("m", payments.drop(columns="amount"), "fraud", time_column="when")
