"""Computed columns beside the user's own model, for many classes, and on times that are numbers."""

import sqlite3

import duckdb
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from rulewood.errors import RulewoodError
from rulewood.frames.times import read_times
from tests.sql.operations.test_batch_history import exported
from tests.sql.operations.test_event_logs import CALL, events, rows_of

OWN = ["amount", "items"]
DERIVE = {"per_item": "amount / items", "seen": "count by card_id over 2d"}


def with_derived(log):
    """Count DERIVE naively."""
    ages = log["time"].to_numpy()[:, None] - log["time"].to_numpy()
    is_same = log["card_id"].to_numpy()[:, None] == log["card_id"].to_numpy()
    seen = (is_same & (ages > np.timedelta64(0, "s")) & (ages <= np.timedelta64(2, "D"))).sum(axis=1)
    return log.assign(per_item=log["amount"] / log["items"], seen=seen)


def tree():
    return DecisionTreeClassifier(max_depth=4, random_state=0)


@pytest.mark.parametrize("form", ["trees", "linear", "scores"])
def test_rules_read_history_beside_a_model_that_lacks_it(workspace, form):
    log = events(2000)
    # Known only afterwards. The model does not read it, and nor may history.
    log["refund_amount"] = log["amount"] * (1 + 50 * log["fraud"])
    model = (tree() if form == "trees" else LogisticRegression()).fit(log[OWN], log["fraud"])
    scores, given = model.predict_proba(log[OWN])[:, 1], {"model": model}
    if form == "scores":
        log, given = log.drop(columns="refund_amount").assign(risk=scores), {"score_column": "risk"}
    workspace.add_model("log", log, "fraud", model_saw_rows=False, **given, **CALL)
    rows = rows_of(workspace)
    assert np.allclose(rows["_score"], scores)
    assert [name for name in rows.columns if "refund" in name] in ([], ["refund_amount"])
    (card,) = workspace.get_rules("log", engine="sequential").rulesets
    assert "amount_over" in card.rules[0].text and card.test.precision > 0.8 and card.test.recall > 0.7


@pytest.mark.parametrize(
    ("make", "source"),
    [(tree, "frame"), (tree, "no target"), (LogisticRegression, "csv"), (LogisticRegression, "folder")],
)
def test_a_model_reads_derived_columns_by_name(workspace, tmp_path, make, source):
    log, names = events(1200), ["seen", "amount", "per_item"]
    whole = with_derived(log)
    model = make().fit(whole[names], whole["seen"] * whole["per_item"] > 100)
    log["fraud"], data, call = whole["seen"] * whole["per_item"] > 100, log, {}
    if source == "csv":
        log.to_csv(data := tmp_path / "log.csv", index=False)
    if source == "folder":
        (data := tmp_path / "parts").mkdir()
        log.to_parquet(data / "0.parquet")
        call = {"sample_rows": 400}
    target = None if source == "no target" else "fraud"
    workspace.add_model("log", data, target, model=model, derive=DERIVE, **CALL, **call)
    rows = rows_of(workspace)
    assert np.allclose(rows["_score"], model.predict_proba(whole[names])[rows["row_id"], 1])
    (card,) = workspace.get_rules("log", kind="model", engine="sequential").rulesets
    assert any("seen" in rule.text for rule in card.rules)
    if source != "folder":
        workspace.score_data("log", log.assign(time=log["time"] + pd.Timedelta(days=60)), "next")
        assert list(rows_of(workspace)["seen"]) == 2 * list(whole["seen"])


@pytest.mark.parametrize("as_function", [False, True])
def test_a_holdout_is_scored_on_its_derived_columns(workspace, as_function):
    whole = with_derived(events(400))
    fitted = LogisticRegression().fit(whole[["per_item"]], whole["fraud"])

    def score(rows):
        return fitted.predict_proba(rows[["per_item"]])[:, 1]

    log, model = whole[[*OWN, "fraud"]], score if as_function else fitted
    derive = {"per_item": DERIVE["per_item"]}
    workspace.add_model("log", log[:250], "fraud", holdout=log[250:], model=model, derive=derive)
    assert np.allclose(rows_of(workspace)["_score"], score(whole))


def test_three_classes_get_event_history(workspace):
    log = events(2000)
    log["fraud"] = np.select([log["fraud"] == 1, log["items"] == 4], ["stolen", "bulk"], "fine")
    added = workspace.add_model("log", log, "fraud", **CALL)
    assert any("positive_label" in note for note in added.model.notes)
    assert not [name for name in rows_of(workspace).columns if "positive" in name or "negative" in name]
    (card,) = workspace.get_rules("log", engine="sequential", target_class="stolen").rulesets
    assert "amount_over" in card.rules[0].text and card.test.precision > 0.8
    with pytest.raises(RulewoodError, match="positive_label"):
        workspace.add_model("other", log, "fraud", derive={"x": "label_rate by card_id"}, **CALL)


@pytest.mark.parametrize("unit", ["seconds", "milliseconds", "steps"])
def test_times_as_numbers_agree_in_rows_batches_and_exports(workspace, unit):
    log = events(600).sort_values("time", ignore_index=True)
    log["time"] = log["time"].dt.floor("h")
    whole = with_derived(log)
    seconds = (log["time"] - pd.Timestamp(0)) // pd.Timedelta(seconds=1)
    numbers = {
        "seconds": seconds + 0.25,
        "milliseconds": seconds * 1000,
        "steps": (seconds - seconds[0]) // 3600,
    }
    log = log.assign(time=numbers[unit], id=log.index)
    call = {"time_column": "time", "derive": DERIVE, "id_column": "id", "exclude_columns": "card_id"}
    if unit == "steps":
        call |= {"time_column": "at", "derive": {"at": "to_timestamp(time * 3600)"} | DERIVE}
    added = workspace.add_model("m", log[:400], "fraud", **call)
    assert unit == "steps" or f"Unix time in {unit}" in " ".join(added.model.notes)
    workspace.test_rule("m", "seen > 1", keep=True)
    assert not [note for note in workspace.score_data("m", log[400:], "next").notes if "lacks" in note]
    assert list(rows_of(workspace, "m")["seen"]) == list(whole["seen"])
    assert "earlier version" not in exported(workspace)
    duck, lite = duckdb.connect(), sqlite3.connect(":memory:")
    duck.execute("SET TimeZone = 'America/New_York'").register("your_table", log)
    log.to_sql("your_table", lite)
    for dialect, database in {"duckdb": duck, "sqlite": lite}.items():
        sql = f"SELECT seen FROM ({exported(workspace, dialect=dialect)}) ORDER BY id"
        assert [seen for (seen,) in database.execute(sql).fetchall()] == list(whole["seen"])
        database.close()


def test_a_folder_takes_unix_time(workspace, tmp_path):
    log = events(400)
    (tmp_path / "parts").mkdir()
    numbers = (log["time"] - pd.Timestamp(0)) // pd.Timedelta(milliseconds=1)
    log.assign(time=numbers).to_parquet(tmp_path / "parts" / "0.parquet")
    workspace.add_model("log", tmp_path / "parts", "fraud", derive=DERIVE, **CALL)
    rows = rows_of(workspace)
    assert list(rows["seen"]) == list(with_derived(log)["seen"])
    assert list(rows["_split"] == "test") == list(log["time"] >= CALL["test_from"])


def test_only_numbers_that_are_clearly_unix_time_are_read():
    read = read_times(pd.Series([1_700_000_000_123, None], dtype="Int64"))
    assert read[0] == pd.Timestamp("2023-11-14 22:13:20.123") and pd.isna(read[1])
    hours = pd.date_range("2024-01-01", periods=48, freq="h")
    spelled = [
        hours.strftime(each).astype("int64") for each in ("%Y%m%d", "%Y%m%d%H", "%y%m%d%H%M", "%Y%m%d%H%M%S")
    ]
    for numbers in [[86_400, 15_811_131], *spelled]:
        with pytest.raises(RulewoodError, match="unit is not known"):
            read_times(pd.Series(numbers))
    for stray in (0, 1_700_000_000_000):
        with pytest.raises(RulewoodError, match=f"in seconds, but also {stray}"):
            read_times(pd.Series([1_700_000_000, 1_700_000_001, stray]))
