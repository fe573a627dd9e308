"""Times that are written with a zone, against what DuckDB makes of the raw file."""

import runpy
from pathlib import Path

import duckdb
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from rulewood.errors import RulewoodError
from rulewood_sql.sources import intake
from tests.sql.helpers import read
from tests.sql.operations.test_event_logs import events, rows_of
from tests.sql.sqltext.postgres import running_postgres

SPELLINGS = {
    "offset": lambda time: time.isoformat(),
    "compact": lambda time: time.strftime("%Y-%m-%d %H:%M:%S%z"),
    "minutes": lambda time: time.isoformat(timespec="minutes"),
    "seven digits": lambda time: time.tz_convert("UTC").strftime("%Y-%m-%dT%H:%M:%S.%f1Z"),
}
DERIVE = {
    "hr": "hour(CAST(time AS TIMESTAMP))",
    "seen": "count by card_id over 3d",
}
# Each with what it means on the raw file.
RULES = {
    "hour(time) < 5": None,
    "hour(CAST(time AS TIMESTAMP)) < 5": None,
    "time >= '2024-03-31 12:00:00'": None,
    "time >= '2024-03-31T12:00:00+09:00'": None,
    "hour(time AT TIME ZONE 'Europe/Berlin') < 5": None,
    "hr < 5": "hour(time) < 5",
    "seen > 1": "(SELECT count(*) FROM raw AS old WHERE old.card_id = raw.card_id "
    "AND old.time < raw.time AND old.time >= raw.time - INTERVAL 72 HOUR) > 1",
}
CALL = {"time_column": "time", "id_column": "id", "exclude_columns": "card_id"}


def written(spelling="offset"):
    """A log across the start of summer time, with one blank time."""
    log = events(600).sort_values("time", ignore_index=True)
    times = (log["time"] + pd.Timedelta(days=65)).dt.tz_localize("UTC").dt.tz_convert("Europe/Berlin")
    return log.assign(time=times.map(SPELLINGS[spelling]).mask(log.index == 7), id=log.index)


def on_raw_file(path, sql, zone="UTC", options=""):
    with duckdb.connect() as database:
        database.execute(f"SET TimeZone = '{zone}'; CREATE TABLE raw AS FROM read_csv('{path}'{options})")
        return [at for (at,) in database.execute(f"{sql} ORDER BY id").fetchall()]


def flagged_by_export(workspace, book, **options):
    sql = Path(workspace.export_rules("m", "sql", ruleset_id=book, table="raw", **options).path).read_text()
    return f"SELECT id FROM ({sql}) AS t WHERE rule_flagged"


def assert_agrees(workspace, path, book, where, meaning):
    workspace.save_rules("m", book, [where])
    expected = on_raw_file(path, f"SELECT id FROM raw WHERE {meaning}")
    found = read(
        workspace,
        "SELECT id FROM m__decisions JOIN m__rows USING (row_id) JOIN m__rulesets AS s USING (ruleset_id) "
        f"WHERE s.name = '{book}' AND flagged ORDER BY id",
    )
    assert [row["id"] for row in found] == expected != [], where
    for options in ("", ", types = {'time': 'VARCHAR'}"):
        assert on_raw_file(path, flagged_by_export(workspace, book), "Asia/Tokyo", options) == expected, where


@pytest.mark.parametrize(("spelling", "as_frame"), [*((each, False) for each in SPELLINGS), ("offset", True)])
def test_rows_batches_and_exports_agree_with_duckdb(workspace, tmp_path, spelling, as_frame):
    log = written(spelling)
    for name, part in {"all": log, "first": log[:450], "next": log[450:]}.items():
        part.to_csv(tmp_path / f"{name}.csv", index=False)
    workspace.add_model(
        "m", log[:450] if as_frame else tmp_path / "first.csv", "fraud", derive=DERIVE, **CALL
    )
    workspace.score_data("m", tmp_path / "next.csv", "next")
    rules = RULES.items() if spelling == "offset" else [*RULES.items()][-2:]
    for at, (where, meaning) in enumerate(rules):
        assert_agrees(workspace, tmp_path / "all.csv", f"b{at}", where, meaning or where)


def test_another_column_with_a_holdout_and_a_derived_local_hour(workspace, tmp_path):
    log, local = written(), "hour(time AT TIME ZONE 'Europe/Berlin')"
    for name, part in {"all": log, "first": log[:300], "next": log[300:]}.items():
        part.to_csv(tmp_path / f"{name}.csv", index=False)
    call = {"id_column": "id", "exclude_columns": ["card_id", "time"], "derive": {"hr": local}}
    workspace.add_model("m", tmp_path / "first.csv", "fraud", holdout=tmp_path / "next.csv", **call)
    assert_agrees(workspace, tmp_path / "all.csv", "local", "hr < 5", f"{local} < 5")


def test_postgres_and_python_read_the_text_in_utc(workspace, tmp_path):
    log = written()
    log.to_csv(path := tmp_path / "log.csv", index=False)
    workspace.add_model("m", path, "fraud", derive={"seen": DERIVE["seen"]}, **CALL)
    for book, where in {"night": "hour(time) < 5", "seen": "seen > 1", "zone": [*RULES][3]}.items():
        workspace.save_rules("m", book, [where])
    night = on_raw_file(path, "SELECT id FROM raw WHERE hour(time) < 5")
    fires = runpy.run_path(workspace.export_rules("m", "python", ruleset_id="night").path)["fires"]
    assert [row["id"] for row in log.to_dict("records") if any(fires(row))] == night
    with pytest.raises(RulewoodError, match="a time with a zone"):
        flagged_by_export(workspace, "zone", dialect="postgres")
    seen = on_raw_file(path, f"SELECT id FROM raw WHERE {RULES['seen > 1']}")
    with running_postgres() as database:
        database.execute("SET TimeZone = 'Asia/Tokyo'; CREATE TABLE raw (time TEXT, card_id INT, id INT)")
        rows = log[["time", "card_id", "id"]].fillna("").to_numpy().tolist()
        database.cursor().executemany("INSERT INTO raw VALUES (%s, %s, %s)", rows)
        for book, expected in {"night": night, "seen": seen}.items():
            found = database.execute(flagged_by_export(workspace, book, dialect="postgres")).fetchall()
            assert sorted(at for (at,) in found) == expected


def test_a_pipeline_still_gets_the_text(workspace, tmp_path):
    log = written().dropna()[["time", "amount", "fraud"]]
    local_hour = FunctionTransformer(lambda rows: rows["time"].str[11:13].astype(int).to_frame())
    model = make_pipeline(local_hour, LogisticRegression()).fit(log[["time", "amount"]], log["fraud"])
    log.to_csv(tmp_path / "log.csv", index=False)
    workspace.add_model("log", tmp_path / "log.csv", "fraud", model=model, time_column="time")
    assert list(rows_of(workspace)["_score"]) == pytest.approx(
        model.predict_proba(log[["time", "amount"]])[:, 1]
    )


def test_a_model_that_was_stored_with_text_is_recognised_and_advised_right(workspace, tmp_path, monkeypatch):
    written().to_csv(path := tmp_path / "log.csv", index=False)
    with monkeypatch.context() as earlier:
        earlier.setattr(intake, "with_zoned_times", lambda frame, *_: frame)
        workspace.add_model("m", path, "fraud", **CALL)
    assert workspace.add_model("m", path, "fraud", **CALL).action == "unchanged"
    with pytest.raises(RulewoodError, match=r"CAST\(column AS TIMESTAMPTZ\)"):
        workspace.save_rules("m", "night", ["hour(time) < 5"])
    workspace.save_rules("m", "night", ["hour(CAST(time AS TIMESTAMPTZ)) < 5"])
    expected = on_raw_file(path, "SELECT id FROM raw WHERE hour(time) < 5")
    assert on_raw_file(path, flagged_by_export(workspace, "night")) == expected
    assert workspace.add_model("m", path, "fraud", replace=True, **CALL).action == "replaced"
    assert_agrees(workspace, path, "night", "hour(time) < 5", "hour(time) < 5")


def test_spark_reads_a_zone_after_the_minutes(workspace, tmp_path, spark):
    written("minutes").to_csv(path := tmp_path / "log.csv", index=False)
    workspace.add_model("m", path, "fraud", derive={"seen": DERIVE["seen"]}, **CALL)
    workspace.save_rules("m", "seen", ["seen > 1"])
    spark.read.csv(str(path), header=True).createOrReplaceTempView("raw")
    found = spark.sql(flagged_by_export(workspace, "seen", dialect="spark")).collect()
    assert sorted(int(at) for (at,) in found) == on_raw_file(
        path, f"SELECT id FROM raw WHERE {RULES['seen > 1']}"
    )
