"""Batches of a log get the columns that one whole file would give them, and exports flag the same rows."""

import runpy
import sqlite3
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest

from rulewood.errors import RulewoodError
from rulewood_sql import Workspace
from rulewood_sql.computed.computing import compute
from rulewood_sql.computed.definitions import Computed
from rulewood_sql.computed.derive import parse_derive
from rulewood_sql.exports.computed_python import row_python
from rulewood_sql.operations import batch_history
from tests.sql.helpers import read
from tests.sql.sqltext.postgres import running_postgres

DERIVE = {
    "per_item": "amount / items",
    "is_web": "channel IN ('Web', 'app')",
    "uses": "count by card over 2d",
    "usual": "over_mean(per_item) by card over 5d",
    "cards": "distinct(card) by device over 1d",
    "risk": "label_rate by device over 4d",
}
CALL = {"time_column": "time", "label_delay": "2d", "test_from": "2024-01-16", "id_column": "id"}
RULES = [
    "per_item > 30 AND is_web = TRUE",
    "uses >= 4 AND usual > 1.1",
    "cards > 2 AND risk > 0.2",
    "risk IS NULL",
]


def events(n_rows=1500):
    """Forty days in no order, with equal times, missing cells, and one pair of equal rows."""
    random = np.random.default_rng(0)
    hours = random.integers(0, 40 * 24, n_rows)
    log = pd.DataFrame(
        {
            "id": range(n_rows),
            "time": pd.Timestamp("2024-01-01") + pd.to_timedelta(hours, unit="h"),
            "card": random.choice([*(f"c{number}" for number in range(25)), None], n_rows),
            "device": random.integers(0, 15, n_rows),
            "amount": np.where(random.random(n_rows) < 0.05, np.nan, random.uniform(1, 200, n_rows).round(2)),
            "items": random.integers(0, 5, n_rows),
            "Channel": random.choice(["Web", "shop"], n_rows),
            "fraud": random.choice(["no", "yes"], n_rows, p=[0.8, 0.2]),
        }
    )
    return pd.concat([log, days(log, 27, 28).dropna().head(1)], ignore_index=True)


def days(log, first, last):
    return log[(log["time"] - pd.Timestamp("2024-01-01")).dt.days.between(first, last - 1)]


def added(folder, data, derive=DERIVE):
    workspace = Workspace(folder)
    workspace.add_model("m", data, "fraud", derive=derive, **CALL)
    return workspace


def assert_as_whole_file(workspace, log, derive=DERIVE):
    """Every batch's row has the columns that it gets when all of `log` is computed at once."""
    columns = parse_derive(derive, list(log.columns), time_column="time", label_delay=2 * 86_400)
    computed = Computed(time_column="time", label_delay=2 * 86_400, columns=columns)
    whole = compute(computed, log, log["time"], log["fraud"].map({"yes": 1, "no": 0})).set_index(log["id"])
    stored = pd.DataFrame(read(workspace, "FROM m__rows WHERE _split NOT IN ('train', 'test', 'gap')"))
    expected = whole[~whole.index.duplicated()].loc[stored["id"]]
    np.testing.assert_array_equal(stored[list(derive)].astype(float), expected.astype(float))


def test_late_overlapping_and_replaced_batches_continue_the_history(tmp_path):
    log = events().astype({"amount": "float32"})
    workspace = added(tmp_path, days(log, 0, 20))
    workspace.test_rule("m", RULES[1], keep=True)
    late = workspace.score_data("m", days(log, 30, 40), "late")
    assert_as_whole_file(workspace, pd.concat([days(log, 0, 20), days(log, 30, 40)]))

    unlabelled = workspace.score_data("m", days(log, 20, 30).drop(columns="fraud"), "middle")
    assert_as_whole_file(workspace, log.assign(fraud=log["fraud"].drop(days(log, 20, 30).index)))
    assert "'late'" in " ".join(unlabelled.notes)
    labelled = workspace.score_data("m", days(log, 20, 30), "middle", replace=True)
    assert_as_whole_file(workspace, log)
    assert workspace.score_data("m", days(log, 20, 30), "middle").action == "unchanged"
    assert labelled.rules[0].rows == len(
        read(workspace, f"FROM m__rows WHERE _split = 'middle' AND {RULES[1]}")
    )

    again = workspace.score_data("m", days(log, 18, 32).drop(columns="fraud"), "again")
    assert_as_whole_file(workspace, log)
    assert not any("history" in note for note in again.notes)
    assert read(workspace, "SELECT min(row_id) AS id FROM m__rows WHERE _split = 'late'") == [
        {"id": late.first_row_id}
    ]
    fired = read(workspace, "SELECT row_id FROM m__rules_fired ORDER BY 1")
    assert fired == read(workspace, f"SELECT row_id FROM m__rows WHERE {RULES[1]} ORDER BY 1")

    workspace.score_data("m", days(log, 38, 39), "again", replace=True)
    workspace.score_data("m", days(log, 20, 22), "middle", replace=True)
    assert_as_whole_file(workspace, log.drop(days(log, 22, 30).index))

    # The new model's labels are newer than those of the batches that it takes over.
    log.loc[days(log, 20, 22).index, "fraud"] = "yes"
    log.loc[days(log, 30, 32).index, "fraud"] = "yes"
    more = DERIVE | {"age": "first_seen by card", "nested": "max(uses) by device over 1d"}
    workspace.add_model("m", days(log, 0, 33), "fraud", derive=more, replace=True, **CALL)
    assert_as_whole_file(workspace, log, more)


@pytest.mark.parametrize("spelling", ["%Y-%m-%d %H:%M:%S", "%d/%m/%Y %H:%M"])
def test_a_batch_reads_only_its_windows_and_tells_of_stale_rows(tmp_path, monkeypatch, spelling):
    def saved(rows, name):
        rows.to_csv(tmp_path / f"{name}.csv", index=False, date_format=spelling)
        return tmp_path / f"{name}.csv"

    log, sizes = events(), []
    held_back = days(log, 16, 17).dropna().head(3)
    workspace = added(tmp_path / "w", saved(days(log, 0, 27).drop(held_back.index), "first"))
    notes = " ".join(workspace.score_data("m", saved(held_back, "late"), "late").notes)
    assert "of the model's own rows would have other history columns" in notes

    monkeypatch.setattr(
        batch_history, "compute", lambda *given: sizes.append(len(given[1])) or compute(*given)
    )
    row = days(log, 27, 28).dropna().nsmallest(1, "time")
    workspace.score_data("m", saved(row, "one"), "one")
    assert_as_whole_file(workspace, pd.concat([days(log, 0, 27), row]))
    assert 1 < sum(sizes) < 40

    with pytest.raises(RulewoodError, match="device"):
        workspace.score_data("m", row.drop(columns="device"), "two")
    with pytest.raises(RulewoodError, match="is a split"):
        workspace.score_data("m", row, "gap")
    (tmp_path / "folder").mkdir()
    row.assign(time=row["time"].dt.strftime(spelling)).to_parquet(tmp_path / "folder" / "a.parquet")
    again = workspace.score_data("m", tmp_path / "folder", "two")
    assert (again.action, again.batch) == ("unchanged", "one")


@pytest.fixture(scope="module")
def untidy(tmp_path_factory):
    """A log as text with untidy amounts and cards, its workspace, and each row's id and fired rules."""
    folder, log = tmp_path_factory.mktemp("untidy"), events()
    log["amount"] = log["amount"].map("${:,.2f}".format, na_action="ignore")
    log.loc[::7, "card"] = " " + log["card"][::7]
    log.to_csv(folder / "log.csv", index=False)
    workspace = added(folder / "w", folder / "log.csv", DERIVE | {"unused": "max(amount) by card over 3d"})
    for rule in RULES:
        workspace.test_rule("m", rule, keep=True)
    fired = np.zeros((len(log), len(RULES)), dtype=bool)
    for row in read(workspace, "FROM m__rules_fired JOIN m__rules USING (rule_id, ruleset_id)"):
        fired[row["row_id"], row["rank"] - 1] = True
    assert fired.any(axis=0).all()
    text = pd.read_csv(folder / "log.csv", dtype={"time": str})
    return workspace, text.astype(object).where(text.notna(), None), fired


def exported(workspace, format="sql", **options):
    return Path(workspace.export_rules("m", format, **options).path).read_text(encoding="utf-8")


def assert_same_rows(untidy, run, dialect):
    workspace, log, fired = untidy
    sql = exported(workspace, dialect=dialect)
    assert "unused" not in sql and "earlier version" not in sql
    found = run(f"SELECT id, rule_1, rule_2, rule_3, rule_4 FROM ({sql}) AS t")
    assert sorted(map(tuple, found)) == sorted(zip(log["id"], *fired.T.tolist(), strict=True))


def test_the_sql_export_runs_on_the_raw_log_in_duckdb(untidy):
    with duckdb.connect() as database:
        database.execute("SET TimeZone = 'America/New_York'")
        database.read_csv(str(untidy[0].folder.parent / "log.csv")).create("your_table")
        assert_same_rows(untidy, lambda sql: database.execute(sql).fetchall(), "duckdb")


def test_the_sql_export_takes_earlier_labels_from_a_condition(tmp_path):
    log, workspace = events(), Workspace(tmp_path)
    log.loc[::5, "fraud"] = None
    log["time"] = log["time"].dt.tz_localize("UTC").dt.tz_convert("Asia/Kolkata")
    workspace.add_model("m", log, "fraud = 'yes'", derive=DERIVE | {"hr": "hour(time)"}, **CALL)
    workspace.test_rule("m", "risk > 0.2 AND hr > 3", keep=True)
    with duckdb.connect() as database:
        database.execute("SET TimeZone = 'America/New_York'")
        database.register("your_table", log)
        found = database.execute(f"SELECT id, risk, hr FROM ({exported(workspace)}) ORDER BY id").fetchall()
    assert found == [
        tuple(row.values()) for row in read(workspace, "SELECT id, risk, hr FROM m__rows ORDER BY id")
    ]


COLUMNS = "id INT, time {0}, card {0}, device INT, amount {0}, items INT, channel {0}, fraud {0}"


def test_the_sql_export_runs_on_the_raw_log_in_postgres(untidy):
    with running_postgres() as database:
        database.execute(f"CREATE TABLE your_table ({COLUMNS.format('TEXT')})")
        database.cursor().executemany(
            f"INSERT INTO your_table VALUES (%s{', %s' * 7})", untidy[1].values.tolist()
        )
        assert_same_rows(untidy, lambda sql: database.execute(sql).fetchall(), "postgres")


def test_the_sql_export_runs_on_the_raw_log_in_sqlite(untidy):
    database = sqlite3.connect(":memory:")
    database.execute(f"CREATE TABLE your_table ({COLUMNS.format('TEXT').replace('items INT', 'items TEXT')})")
    database.executemany(f"INSERT INTO your_table VALUES (?{', ?' * 7})", untidy[1].values.tolist())
    assert_same_rows(untidy, lambda sql: database.execute(sql).fetchall(), "sqlite")
    database.close()


def test_the_sql_export_runs_on_the_raw_log_in_spark(untidy, spark):
    spark.createDataFrame(untidy[1].values.tolist(), COLUMNS.format("STRING")).createOrReplaceTempView(
        "your_table"
    )
    assert_same_rows(untidy, lambda sql: spark.sql(sql).collect(), "spark")


def test_the_python_export_computes_row_columns_and_names_the_history(untidy):
    workspace, log, fired = untidy
    export = workspace.export_rules("m", "python")
    module, history = runpy.run_path(export.path), ["uses", "usual", "cards", "risk"]
    assert all(repr(name) in export.message for name in history)
    assert set(module["COLUMNS"]) == {*history, "amount", "items", "Channel"}
    given = read(workspace, f"SELECT {', '.join(history)} FROM m__rows ORDER BY row_id")
    rows = [row | past for row, past in zip(log.to_dict("records"), given, strict=True)]
    assert [module["fires"](row) for row in rows] == fired.tolist()


TYPES = {"time": "TIMESTAMP", "card": "VARCHAR", "amount": "DOUBLE", "items": "BIGINT", "Channel": "VARCHAR"}


def test_row_columns_in_python_equal_duckdbs_or_are_refused():
    from rulewood.rules.python import computing_helpers, python_helpers

    exact = [
        "-abs(amount - 100) * 0.1 + items / 3",
        "coalesce(amount / (items - 1), -1.5)",
        "amount > 50 AND NOT card IN ('c1', 'c2') OR items BETWEEN 1 AND 2",
        "card NOT LIKE 'c1_' AND Channel ILIKE '%EB'",
        "card IS NOT NULL AND items NOT IN (1, NULL)",
        "CASE WHEN amount < 20 THEN length(card) WHEN hour(time) >= 20 THEN dayofweek(time) END",
        "isodow(time) * 100 + day(time) + extract(month FROM time) + year(time)",
    ]
    log, helpers = events(200), vars(python_helpers) | vars(computing_helpers)
    columns = parse_derive({f"x{at}": text for at, text in enumerate(exact)}, list(log.columns))
    expected = compute(Computed(columns=columns), log)
    for column in columns:
        code = compile(row_python(column, TYPES), column.name, "eval")
        found = pd.Series([eval(code, helpers | {"row": row}) for row in log.to_dict("records")])
        np.testing.assert_array_equal(
            found.astype(float), expected[column.name].astype(float), column.expression
        )
    for text in ("items * 0.1", "round(amount, 1)", "items % 2", "card = 1"):
        with pytest.raises(RulewoodError, match="'odd' holds"):
            row_python(parse_derive({"odd": text}, list(log.columns))[0], TYPES)
