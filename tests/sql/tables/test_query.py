import json
import os

import duckdb
import pytest

from rulewood.errors import RulewoodError
from rulewood_sql.operations.sandbox import run_query


def write_database(path, rows):
    with duckdb.connect(path.with_suffix(".new")) as connection:
        connection.execute(f"CREATE TABLE m__rows AS SELECT range AS row_id, 'x' AS plan FROM range({rows})")
    os.replace(path.with_suffix(".new"), path)


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    path = tmp_path_factory.mktemp("it's a folder") / "rules.duckdb"
    write_database(path, 500)
    path.with_name("secret.csv").write_text("word\nswordfish\n")
    return path


@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM m__rows",
        "CREATE TEMP TABLE t AS SELECT 1",
        "SELECT 1; SELECT 2",
        "SELECT 1\0; SELECT 2",
        "",
        "COPY m__rows TO '{folder}/out.csv'",
        "WITH x AS (COPY m__rows TO '{folder}/out.csv') SELECT 1",
        "WITH x AS (DELETE FROM m__rows RETURNING *) SELECT * FROM x",
        "EXPLAIN ANALYZE COPY m__rows TO '{folder}/out.csv'",
        "ATTACH '{folder}/new.duckdb'",
        "SET enable_external_access = true",
        "FROM '{folder}/secret.csv'",
        "DESCRIBE '{folder}/secret.csv'",
        "FROM read_text('{folder}/secret.csv')",
        "FROM glob('{folder}/*')",
        "FROM read_blob('{folder}/rules.duckdb')",
        "FROM histogram('{folder}/secret.csv', word)",
        "SELECT (SELECT count(*) FROM system.main.Enable_Logging())",
        "FROM query('FROM enable_profiling()')",
        "FROM range((SELECT count(*) FROM checkpoint()))",
    ],
)
def test_a_query_writes_nothing_and_reads_no_file(database, sql):
    before = {file: file.read_bytes() for file in database.parent.iterdir()}
    with pytest.raises(RulewoodError) as refusal:
        run_query(database, sql.format(folder=str(database.parent).replace("'", "''")))
    assert "swordfish" not in str(refusal.value)
    assert {file: file.read_bytes() for file in database.parent.iterdir()} == before
    assert run_query(database, "SELECT count(*) FROM m__rows").rows == [[500]]


@pytest.mark.parametrize(
    ("sql", "first"),
    [
        ("SELECT row_id FROM m__rows ORDER BY row_id DESC; -- last", 499),
        ("DESCRIBE m__rows", "row_id"),
        ("SUMMARIZE m__rows", "row_id"),
        ("SHOW TABLES", "m__rows"),
        ("SELECT table_name FROM information_schema.columns", "m__rows"),
        ("PIVOT m__rows ON plan IN ('x') USING max(row_id)", 499),
    ],
)
def test_statements_that_read(database, sql, first):
    assert run_query(database, sql).rows[0][0] == first


def test_a_seed_does_not_carry_over(database):
    def after_seeding():
        run_query(database, "SELECT setseed(0.5)")
        return run_query(database, "SELECT random()").rows

    assert after_seeding() != after_seeding()


def test_values_survive_json(database):
    expected = {
        "'nan'::DOUBLE": "NaN",
        "'-inf'::DOUBLE": "-Infinity",
        "9007199254740993": "9007199254740993",
        "sum(2)": 2,
        "1.10": 1.1,
        "0.1234567890123456789": "0.1234567890123456789",
        "DATE '2020-01-02'": "2020-01-02",
        "'a'::BLOB": "61",
        "[{'a': 'inf'::DOUBLE}, NULL]": [{"a": "Infinity"}, None],
        "true": True,
    }
    answer = run_query(database, f"SELECT {', '.join(expected)}")
    assert json.loads(answer.model_dump_json())["rows"] == [list(expected.values())]


def test_rows_and_size_are_limited(database):
    cut, whole = (run_query(database, "FROM m__rows", limit) for limit in (499, 500))
    assert (len(cut.rows), cut.truncated, len(whole.rows), whole.truncated) == (499, True, 500, False)
    wide = run_query(database, "SELECT repeat('x', 1000) FROM m__rows")
    assert wide.truncated and wide.rows and len(wide.model_dump_json()) < 12_000
    with pytest.raises(RulewoodError, match="shorter columns"):
        run_query(database, "SELECT repeat('x', 100000)")
    with pytest.raises(RulewoodError, match="max_rows"):
        run_query(database, "SELECT 1", 0)


def test_a_long_query_is_stopped(database):
    with pytest.raises(RulewoodError, match=r"stopped after 0\.1 s"):
        run_query(database, "SELECT sum(hash(range)) FROM range(100_000_000_000)", time_limit_s=0.1)


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("FROM m_rows", "Did you mean 'm__rows'. The tables are 'm__rows'"),
        ("SELECT tenure FROM m__rows", "m__rows has 'row_id', 'plan'"),
        ("SELEC 1", "SELEC"),
        ("SELECT " + "1+" * 900 + "1", "nested|depth"),
    ],
    ids=["table", "column", "syntax", "depth"],
)
def test_errors_help(database, sql, message):
    with pytest.raises(RulewoodError, match=message):
        run_query(database, sql)


def test_a_replaced_database_is_seen(tmp_path):
    path = tmp_path / "rules.duckdb"
    with pytest.raises(RulewoodError, match="no tables yet"):
        run_query(path, "FROM m__rows")
    for rows in (3, 4):
        write_database(path, rows)
        assert run_query(path, "SELECT count(*) FROM m__rows").rows == [[rows]]
