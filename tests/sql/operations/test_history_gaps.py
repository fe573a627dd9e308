"""Labels or days that are not stored yet are named as such, and are taken for no fault of the feed."""

import numpy as np
import pandas as pd
import pytest

from rulewood_sql import Workspace
from rulewood_sql.operations.history_gaps import starved_columns
from rulewood_sql.operations.publishing import open_model
from tests.sql.helpers import read

START = pd.Timestamp("2025-03-03")
DERIVE = {
    "uses": "count by shop over 3d",
    "risk": "label_rate by shop over 2d",
    "at_risk": "risk * amount",
    "twice": "2 * amount",
}
RULES = [{"name": "risky", "where": "at_risk > 30"}, {"name": "large", "where": "twice > 380"}]


def payments(n_rows=4000):
    """Seven weeks, of which the model gets five."""
    random = np.random.default_rng(0)
    amount = random.uniform(1, 200, n_rows).round(2)
    return pd.DataFrame(
        {
            "time": START + pd.to_timedelta(np.sort(random.integers(0, 49 * 1440, n_rows)), unit="min"),
            "shop": random.integers(0, 60, n_rows),
            "amount": amount,
            "fraud": np.where(random.random(n_rows) < np.where(amount > 150, 0.6, 0.05), "yes", "no"),
        }
    )


def days(log, first, last):
    return log[(log["time"] - START).dt.days.between(first, last - 1)]


def added(folder, log, form="frame"):
    workspace, data, call = Workspace(folder / "w"), days(log, 0, 35), {}
    if form == "folder":
        (folder / "log").mkdir()
        data.to_parquet(folder / "log" / "part.parquet")
        data, call = folder / "log", {"sample_rows": 1000}
    workspace.add_model("m", data, "fraud", time_column="time", label_delay="1d", derive=DERIVE, **call)
    workspace.save_rules("m", "live", RULES)
    return workspace


def starved(workspace, name):
    model = open_model(workspace._store, "m")
    return starved_columns(model, model.entry.batch(name))


def differing_from_whole_log(folder, log, workspace, name):
    """The columns of a batch that come out otherwise when no label and no day is held back."""
    whole = added(folder, log)
    whole.score_data("m", days(log, 35, 49), "all")
    rows = f"SELECT time, shop, amount, {', '.join(DERIVE)} FROM m__rows WHERE _split = "
    own, complete = (
        pd.DataFrame(read(*each)) for each in ((workspace, f"{rows}'{name}'"), (whole, f"{rows}'all'"))
    )
    both = own.merge(complete, on=["time", "shop", "amount"]).fillna(-1)
    return [name for name in DERIVE if (both[f"{name}_x"] != both[f"{name}_y"]).any()]


@pytest.mark.parametrize("form", ["frame", "folder"])
def test_missing_labels_are_named_with_the_rules_that_need_them(tmp_path, form):
    log = payments()
    workspace, week = added(tmp_path, log, form), days(log, 35, 42)
    scored = workspace.score_data("m", week.drop(columns="fraud"), "week")
    (gap,) = scored.history_gaps
    assert (gap.cause, gap.start) == ("labels_missing", f"{week['time'].min():%Y-%m-%d %H:%M}")
    assert starved(workspace, "week") == differing_from_whole_log(tmp_path / "whole", log, workspace, "week")
    assert [rule.incomplete_columns for rule in scored.rules] == [["at_risk"], []]
    assert [card.change for card in scored.columns] == ["labels_missing"]
    assert scored.message.startswith("Labels are missing") and "at_risk > 30" in scored.message
    assert "Mend the feed" not in scored.message and not scored.next_calls

    # Labels may also come in a batch of their own.
    workspace.score_data("m", week, "labels")
    assert not workspace.score_data("m", days(log, 42, 43).drop(columns="fraud"), "day").history_gaps
    assert not starved(workspace, "week")


def test_missing_days_are_named_until_they_are_sent(tmp_path):
    log = payments()
    workspace, week = added(tmp_path, log), days(log, 42, 49)
    scored = workspace.score_data("m", week, "week")
    (gap,) = scored.history_gaps
    ends = [f"{time:%Y-%m-%d %H:%M}" for time in (days(log, 0, 35)["time"].max(), week["time"].min())]
    assert [gap.cause, gap.start, gap.end] == ["days_missing", *ends]
    assert starved(workspace, "week") == differing_from_whole_log(tmp_path / "whole", log, workspace, "week")
    assert scored.message.startswith("Days are missing") and "Mend the feed" not in scored.message
    with open(workspace.export_rules("m", "html").path, encoding="utf-8") as page:
        assert "earlier days are missing" in page.read()

    workspace.score_data("m", days(log, 35, 42), "late")
    assert not workspace.score_data("m", week, "week").history_gaps


@pytest.mark.parametrize("habit", ["weekdays", "dates", "few labels"])
def test_what_is_usual_in_the_log_is_no_gap(tmp_path, habit):
    log = payments()
    if habit == "weekdays":
        log = log[log["time"].dt.day_of_week < 5]
    elif habit == "dates":
        log["time"] = log["time"].dt.floor("D")
    else:
        log["fraud"] = log["fraud"].where(np.random.default_rng(1).random(len(log)) < 0.4)
    workspace = added(tmp_path, log)
    assert not workspace.score_data("m", days(log, 35, 42), "week").history_gaps
    # The Monday is left out.
    (gap,) = workspace.score_data("m", days(log, 43, 49), "next").history_gaps
    assert gap.cause == "days_missing"


@pytest.mark.parametrize("column", ["amount", "shop"])
def test_a_broken_feed_is_still_named_in_a_batch_without_labels(tmp_path, column):
    log = payments()
    week = days(log, 35, 42).drop(columns="fraud").assign(**{column: np.nan})
    assert added(tmp_path, log).score_data("m", week, "week").message.startswith("A column broke")


def test_a_stray_time_in_a_batch_makes_no_gap_and_no_repeats(tmp_path):
    log = payments().assign(amount=lambda rows: rows["amount"].round(-1))
    week = days(log, 35, 42).copy()
    week.iloc[0, week.columns.get_loc("time")] = pd.Timestamp("1970-01-01")
    scored = added(tmp_path, log).score_data("m", week, "week")
    assert not scored.history_gaps and not any("repeat" in note for note in scored.notes)
