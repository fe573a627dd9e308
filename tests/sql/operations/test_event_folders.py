"""An event log gives the same columns, split and numbers as a frame, as a Parquet folder and in Spark."""

from decimal import Decimal
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest

from rulewood.errors import RulewoodError
from rulewood_sql import Workspace, mine_spark
from rulewood_sql.sources import limits

CALL = {"time_column": "time", "entity_columns": ["card"], "label_delay": "3d"}
DERIVE = {
    "per_item": "amount / items",
    "per_extra": "amount / (items - 1)",
    "taxed": "fee * 1.1",
    "power": "items * items * items * items",
    "late": "hour(time) >= 20",
    "size": "CASE WHEN amount > 50 THEN 'large' ELSE 'small' END",
    "recent": "count by card over 2d",
    "frauds": "label_count by card over 5d",
}


@pytest.fixture
def log(tmp_path):
    """Fifty days in no order, in three files. The last days' frauds are mostly not reported yet."""
    random, n_rows = np.random.default_rng(0), 3000
    card, seconds = random.integers(0, 30, n_rows), random.integers(0, 50 * 86_400, n_rows)
    fraud = random.random(n_rows) < np.where(seconds < 47 * 86_400, 0.15, 0.02)
    times = pd.Timestamp("2024-01-01", tz="Asia/Tokyo") + pd.to_timedelta(seconds, unit="s")
    amounts = np.geomspace(5, 500, 30)[card] * random.uniform(0.8, 1.2, n_rows) * np.where(fraud, 5, 1)
    rows = pd.DataFrame(
        {
            "time": pd.Series(times).mask(random.random(n_rows) < 0.01),
            "card": pd.Series(card).map("c{}".format).mask(random.random(n_rows) < 0.01),
            "amount": amounts.round(2),
            "fee": [Decimal(f"{place % 499 / 100:.2f}") for place in range(n_rows)],
            "items": random.integers(1, 5, n_rows).astype(np.int8),
            "fraud": pd.Series(fraud, dtype="Int64").mask(random.random(n_rows) < 0.02),
        }
    )
    (tmp_path / "log").mkdir()
    for part in range(3):
        rows.iloc[part * 1000 : (part + 1) * 1000].to_parquet(
            tmp_path / "log" / f"{part}.parquet", index=False
        )
    return rows


def rows_of(workspace, name):
    with duckdb.connect(workspace.list_models().database, read_only=True) as connection:
        rows = connection.sql(f"SELECT * EXCLUDE (_score, _predicted) FROM {name}__rows ORDER BY row_id").df()
    return rows.set_index("row_id")


@pytest.fixture
def in_place(request, tmp_path):
    """A workspace, and a function that gives rows as the kind of source that the test asks for."""
    kind = request.param
    address = request.getfixturevalue("spark_address") if kind == "spark_table" else None
    spark = None if kind == "folder" else request.getfixturevalue("spark")

    def given(rows, name):
        folder = tmp_path / "given" / name
        folder.mkdir(parents=True)
        for at, part in enumerate(np.array_split(np.arange(len(rows)), 2)):
            rows.iloc[part].to_parquet(folder / f"{at}.parquet", index=False, coerce_timestamps="us")
        if kind == "spark_table":
            spark.read.parquet(str(folder)).write.mode("overwrite").saveAsTable(f"events_{name}")
            return f"default.events_{name}"
        return spark.read.parquet(str(folder)) if spark else folder

    if spark:
        zone = spark.conf.get("spark.sql.session.timeZone")
        spark.conf.set("spark.sql.session.timeZone", "America/St_Johns")
    yield Workspace(tmp_path / "in_place", spark=address), given
    if spark:
        spark.conf.set("spark.sql.session.timeZone", zone)


def by_event(workspace, name, splits=None):
    """Spark numbers rows in an order of its own."""
    rows = rows_of(workspace, name).set_index("event").sort_index()
    return rows if splits is None else rows[rows["_split"].isin(splits)]


def assert_same(found, expected):
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, check_exact=True)


SPLIT_ONLY = {"time_column": "time", "test_from": "2024-02-10", "label_delay": "1d"}
HISTORY = CALL | {"derive": DERIVE}, "recent >= 4 AND frauds >= 1 AND late = false"


@pytest.mark.parametrize(
    ("in_place", "call", "rule"),
    [("folder", *HISTORY), ("folder", SPLIT_ONLY, "amount > 100"), ("spark_frame", *HISTORY)],
    indirect=["in_place"],
)
def test_a_table_in_place_agrees_with_a_frame(in_place, log, call, rule):
    (workspace, given), log = in_place, log.assign(event=log.index)
    call = call | {"id_column": "event"}
    whole = workspace.add_model("whole", log, "fraud", **call).model
    large = workspace.add_model("large", given(log, "log"), "fraud", sample_rows=600, **call).model
    sample = by_event(workspace, "large")
    assert len(sample) < 1000
    assert set(sample["_split"]) == {"train", "test", "gap"}
    assert_same(sample, by_event(workspace, "whole").loc[sample.index])
    for count in ("train_rows", "test_rows", "gap_rows", "classes"):
        assert getattr(large, count) == getattr(whole, count)
    expected, found = (workspace.test_rule(name, rule) for name in ("whole", "large"))
    assert expected.test.support > 0
    assert (found.train, found.test) == (expected.train, expected.test)


@pytest.mark.parametrize(
    ("in_place", "is_unix"), [("folder", True), ("spark_table", False)], indirect=["in_place"]
)
def test_batches_continue_the_history_of_all_rows(in_place, log, is_unix):
    (workspace, given), log = in_place, log.assign(event=log.index).dropna(subset="time")
    log["time"] = log["time"].dt.tz_localize(None)
    derive = {name: DERIVE[name] for name in ("per_item", "frauds")} | {"ever": "mean(amount) by items"}
    call = {"time_column": "time", "label_delay": "1d", "derive": derive, "id_column": "event"}
    day = (log["time"] - log["time"].min()).dt.days
    log, day = log[day < 46], day[day < 46]
    if is_unix:
        log = log.assign(time=log["time"].dt.as_unit("s").astype(np.int64))
    workspace.add_model("whole", log, "fraud", **call)
    workspace.add_model("large", given(log[day < 36], "past"), "fraud", sample_rows=300, **call)
    # The later one comes first, and the other repeats the model's last two days.
    workspace.score_data("large", log[day >= 41], "second")
    first = workspace.score_data("large", given(log[day.between(34, 40)], "first"), "first")
    assert any("in the history of 'second'" in note for note in first.notes)
    assert not any("would have other history" in note for note in first.notes)
    found = by_event(workspace, "large", ["first", "second"])[list(derive)]
    assert_same(found, by_event(workspace, "whole").loc[log.index[day >= 34], list(derive)])


def test_a_late_batch_is_noted_and_carried_over(workspace, tmp_path, log, monkeypatch):
    call = {"time_column": "time", "derive": {"recent": "count by card over 2d"}}
    workspace.add_model("folder", tmp_path / "log", "fraud", sample_rows=600, **call)
    late = log.dropna().head(40).assign(amount=1.0)
    assert any("at least" in note for note in workspace.score_data("folder", late, "late").notes)
    workspace.add_model("folder", tmp_path / "log", "fraud", sample_rows=700, replace=True, **call)
    workspace.add_model("whole", pd.concat([log, late]), "fraud", **call)
    found, expected = (rows_of(workspace, name)["recent"].tail(40) for name in ("folder", "whole"))
    assert list(found) == list(expected)
    # Nothing of the model's log is within reach of this one.
    workspace.score_data(
        "folder", late.head(1).assign(time=late["time"].max() + pd.Timedelta(days=99)), "far"
    )
    assert rows_of(workspace, "folder")["recent"].iloc[-1] == 0
    monkeypatch.setattr(limits, "EVENT_ROWS", 2999)
    with pytest.raises(RulewoodError, match="at most 2,999"):
        workspace.score_data("folder", tmp_path / "log", "long")


def test_mined_rules_fire_on_the_history_of_all_rows(workspace, tmp_path, log, monkeypatch):
    monkeypatch.setattr(limits, "SAMPLE_ROWS", 1500)
    added = workspace.add_model("folder", tmp_path / "log", "fraud", **CALL).model
    rules = workspace.get_rules("folder", engine="sequential")
    mined = rules.rulesets[0]
    assert mined.test.rows == sum(each.test for each in added.classes)
    assert mined.train.rows == sum(each.train for each in added.classes)
    assert mined.test.precision > 0.8
    fired = pd.concat(map(pd.read_parquet, tmp_path.rglob(f"fired/*/{mined.ruleset_id}.parquet")))
    splits = fired.groupby("row_id")["split"].first()
    sample = rows_of(workspace, "folder")["_split"]
    both = splits.index.intersection(sample.index)
    assert set(splits[both]) == {"train", "test", "gap"}
    assert list(splits[both]) == list(sample[both])
    sql = Path(workspace.export_rules("folder", "sql").path).read_text(encoding="utf-8")
    with duckdb.connect() as database:
        database.from_df(log.assign(place=log.index)).create("your_table")
        flagged = database.sql(f"SELECT place FROM ({sql}) WHERE rule_1").df()["place"]
    assert set(flagged) == set(fired["row_id"][fired["rule_id"] == mined.rules[0].rule_id])
    assert workspace.add_model("folder", tmp_path / "log", "fraud", **CALL).action == "unchanged"


def test_row_columns_need_no_time(workspace, tmp_path, log):
    call = {"derive": {"per_item": "amount / items"}, "exclude_columns": ["time"], "sample_rows": 600}
    workspace.add_model("folder", tmp_path / "log", "fraud", **call)
    tested = workspace.test_rule("folder", "per_item > 100")
    fires = (log["amount"] / log["items"] > 100) & log["fraud"].notna()
    assert tested.train.support + tested.test.support == fires.sum()


def test_a_time_that_is_a_number_or_too_long_a_log_is_refused(workspace, tmp_path, log, monkeypatch):
    with pytest.raises(RulewoodError, match="store it as a timestamp"):
        workspace.add_model("folder", tmp_path / "log", "fraud", **CALL | {"time_column": "items"})
    monkeypatch.setattr(limits, "EVENT_ROWS", 2999)
    with pytest.raises(RulewoodError, match="at most 2,999"):
        workspace.add_model("folder", tmp_path / "log", "fraud", **CALL)


def test_a_log_needs_a_workspace():
    pytest.importorskip("pyspark")
    with pytest.raises(RulewoodError, match="does not take entity_columns"):
        mine_spark(None, None, "fraud", **CALL)
