"""An event log gives the same columns, split and numbers as a Parquet folder and as a frame."""

from decimal import Decimal
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest

from rulewood.errors import RulewoodError
from rulewood_sql.sources import limits

CALL = {"time_column": "time", "entity_columns": ["card"], "label_delay": "3d"}
DERIVE = {
    "per_item": "amount / items",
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


@pytest.mark.parametrize(
    ("call", "rule"),
    [
        (CALL | {"derive": DERIVE}, "recent >= 4 AND frauds >= 1 AND late = false"),
        ({"time_column": "time", "test_from": "2024-02-10", "label_delay": "1d"}, "amount > 100"),
    ],
)
def test_a_folder_agrees_with_a_frame(workspace, tmp_path, log, call, rule):
    whole = workspace.add_model("whole", log, "fraud", **call).model
    folder = workspace.add_model("folder", tmp_path / "log", "fraud", sample_rows=600, **call).model
    sample = rows_of(workspace, "folder")
    assert len(sample) < 1000
    assert set(sample["_split"]) == {"train", "test", "gap"}
    pd.testing.assert_frame_equal(
        sample, rows_of(workspace, "whole").loc[sample.index], check_dtype=False, check_exact=True
    )
    for count in ("train_rows", "test_rows", "gap_rows", "classes"):
        assert getattr(folder, count) == getattr(whole, count)
    expected, found = (workspace.test_rule(name, rule) for name in ("whole", "folder"))
    assert expected.test.support > 0
    assert (found.train, found.test) == (expected.train, expected.test)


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
    with pytest.raises(RulewoodError, match="takes no batches"):
        workspace.score_data("folder", log, "next")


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
