"""Exports select the rows of the fired table on the very file that was added, however an engine loads it."""

import csv
import runpy
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import duckdb
import numpy as np
import pandas as pd
import pytest
import sqlglot
from typer.testing import CliRunner

from rulewood.errors import RulewoodError
from rulewood_server.cli.main import app
from rulewood_server.serving.tools.export import ExportRules
from rulewood_sql import Workspace
from rulewood_sql.sqltext.dialects import DIALECTS
from tests.sql.helpers import read
from tests.sql.sqltext.postgres import running_postgres
from tests.sql.sqltext.trino_client import TRINO_PORT, Trino

ROWS = 900
# The cells of each column, the condition on it, and the type that a loader might guess.
UNTIDY = {
    "Job": (["Private"] * 3 + [" Private", "PRIVATE\xa0", "State\t", "State", " "], "= 'Private'", "TEXT"),
    "other job": (["a b", " a b", "cd", ""], "<> 'cd'", "TEXT"),
    "amount": (["1,514.50", "950.25", "(2,000.10)", "12,000.00", "NA", "7.5-"], "> -7.5", "TEXT"),
    "euros": (["1.234,50 €", "12,10 €", "\u22123,00 €", "1\u202f000,00 €", ""], ">= 12.1", "TEXT"),
    "dollars": (["$1,200", " $ - ", "$35", "$7"], "< 35", "TEXT"),
    "share": (["12.3%", "7%", "0", "57.7 %", "?"], ">= 0.123", "TEXT"),
    "term": (["36 months", " 60 months", "1 month"], "= 36", "TEXT"),
    "hour": ([f"{hour:02}" for hour in range(12)], "<= 7", "INT"),
    "gaps": (["1.5", "-", "2.5", "#DIV/0!", "0"], "IS NULL", "TEXT"),
    "nans": (["1.5", "NaN", "2.5", ""], "> 2", "FLOAT8"),
    "spaced": (["1\xa0", "2", "3"], "< 2", "TEXT"),
    "answer": (["Yes", "Yes", "yes", "No", ""], "= 'Yes'", "BOOLEAN"),
    "paid": (["True", "FALSE", "true", ""], "= TRUE", "BOOLEAN"),
    "zip": (["00701", "10001", "02134"], "IN ('00701', '10001')", "INT"),
    "visits": (["3", " 220", "500"], "> 220", "INT"),
    "rate": (["0.1", "0.3", "0.05", ""], "<= 0.1", "FLOAT8"),
}


def published(folder, data, conditions):
    """A workspace with a manual rule for each condition, and which of them fire on each row."""
    workspace = Workspace(folder / "w")
    workspace.add_model("m", data, "y")
    for condition in conditions:
        workspace.test_rule("m", condition, keep=True)
    (ruleset,) = workspace.rulesets("m")
    fired = np.zeros((ROWS, len(ruleset)), dtype=bool)
    for row in read(workspace, "FROM m__rules_fired JOIN m__rules USING (rule_id, ruleset_id)"):
        fired[row["row_id"], row["rank"] - 1] = True
    assert fired.any(axis=0).all()
    assert not fired.all(axis=0).any()
    return SimpleNamespace(workspace=workspace, fired=fired.tolist(), path=data, n_rules=len(ruleset))


@pytest.fixture(scope="module")
def untidy(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("untidy"), np.random.default_rng(0)
    table = pd.DataFrame({name: random.choice(cells, ROWS) for name, (cells, _, _) in UNTIDY.items()})
    table.assign(y=random.integers(0, 2, ROWS), place=range(ROWS)).to_csv(folder / "t.csv", index=False)
    tests = [f'"{name}" {test}' for name, (_, test, _) in UNTIDY.items()]
    # Each rule that is kept costs a publication, so the tests share four.
    return published(folder, folder / "t.csv", [" AND ".join(tests[at::4]) for at in range(4)])


def exported(case, format="sql", **options):
    return Path(case.workspace.export_rules("m", format, **options).path).read_text(encoding="utf-8-sig")


def check(case, database, **options):
    rules = ", ".join(f"rule_{rank + 1}" for rank in range(case.n_rules))
    query = f"SELECT {rules} FROM ({exported(case, **options)}) AS t ORDER BY CAST(place AS INT)"
    assert [list(row) for row in database.execute(query).fetchall()] == case.fired


def text_rows(case):
    with case.path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(("as_text", "guarded"), [(False, False), (False, True), (True, True)])
def test_duckdb(untidy, as_text, guarded):
    with duckdb.connect() as database:
        database.execute(f"CREATE TABLE loans AS FROM read_csv('{untidy.path}', all_varchar={as_text})")
        check(untidy, database, table="main.loans", guarded=guarded)
        tests = [row["sql"] for row in csv.DictReader(exported(untidy, "csv", guarded=guarded).splitlines())]
        assert (
            list(map(list, database.execute(f"SELECT {', '.join(tests)} FROM loans").fetchall()))
            == untidy.fired
        )


@pytest.mark.parametrize("kind", ["TEXT", "NUMERIC"])
def test_sqlite(untidy, kind):
    rows = text_rows(untidy)
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE your_table ({', '.join(f'`{name}` {kind}' for name in rows[0])})")
        marks = ", ".join("?" * len(rows[0]))
        database.executemany(f"INSERT INTO your_table VALUES ({marks})", [list(row.values()) for row in rows])
        check(untidy, database, dialect="sqlite")


def test_postgres_with_unquoted_names(untidy):
    with running_postgres() as database:
        for table, as_text in (("Guessed", False), ("Texts", True)):
            columns = [
                f"{name.replace(' ', '_')} {'TEXT' if as_text else kind}"
                for name, (_, _, kind) in UNTIDY.items()
            ]
            database.execute(f"CREATE TABLE {table} ({', '.join(columns)}, y INT, place INT)")
            with database.cursor().copy(f"COPY {table} FROM STDIN (FORMAT CSV, HEADER)") as copy:
                copy.write(untidy.path.read_bytes())
            names = {"other job": "other_job"}
            check(untidy, database, dialect="postgres", table=table, column_names=names, guarded=as_text)


@pytest.mark.skipif(not TRINO_PORT, reason="run by .ci/trino")
def test_trino_with_every_column_as_text(untidy):
    rows, database = text_rows(untidy), Trino()
    columns = ", ".join(f'"{name}" VARCHAR' for name in rows[0])
    database.execute(f"CREATE TABLE texts ({columns})")
    marks = ", ".join([f"({', '.join('?' * len(rows[0]))})"] * len(rows))
    database.execute(f"INSERT INTO texts VALUES {marks}", [cell for row in rows for cell in row.values()])
    check(untidy, database, dialect="trino", table="texts", guarded=True)


def test_python(untidy):
    fires = runpy.run_path(untidy.workspace.export_rules("m", "python").path)["fires"]
    with duckdb.connect() as database:
        guessed = database.read_csv(str(untidy.path)).df()
    for rows in (text_rows(untidy), guessed.to_dict("records"), pd.read_csv(untidy.path).to_dict("records")):
        assert list(map(fires, rows)) == untidy.fired


@pytest.mark.parametrize("dialect", ["spark", "bigquery", "snowflake", "trino"])
def test_the_other_dialects_parse(untidy, dialect):
    names = {
        column.name
        for column in sqlglot.parse_one(exported(untidy, dialect=dialect), dialect).find_all(
            sqlglot.exp.Column
        )
    }
    assert {"JOB" if dialect == "snowflake" else "Job", "other job"} <= names


def test_a_typed_table_gets_plain_sql_that_minds_nan_and_float32(tmp_path):
    columns = {
        "single": np.array([0.1, 0.05, 0.3, np.nan], dtype=np.float32),
        "visits": np.array([3, 220, 221]),
        "plan": np.array(["monthly", "yearly"]),
        "wait": pd.to_timedelta([1, 36, 37, None, 100], unit="h"),
        "spelled": np.array(["1.5", "2.5", "10.25"]),
    }
    table = pd.DataFrame({name: np.resize(cells, ROWS) for name, cells in columns.items()})
    table = table.assign(y=np.arange(ROWS) % 7 < 3, place=range(ROWS))
    conditions = ["single > 0.1 AND wait > 1.5", "(single <= 0.1 OR single IS NULL) AND spelled > 2"]
    case = published(tmp_path, table, [*conditions, "visits > 220 AND plan = 'monthly'"])
    assert """COALESCE("visits" > 220 AND "plan" = 'monthly', FALSE)""" in exported(case)
    with duckdb.connect() as database:
        database.register("frame", table)
        database.execute(
            "CREATE TABLE your_table AS SELECT * REPLACE (COALESCE(single, 'NaN') AS single) FROM frame"
        )
        check(case, database)
    fires = runpy.run_path(case.workspace.export_rules("m", "python").path)["fires"]
    assert list(map(fires, table.to_dict("records"))) == case.fired


def test_decimal_commas_whether_or_not_the_loader_knows_them(tmp_path):
    rows = [f"{at % 9},5;{['950', '1.000', '1.200'][at % 3]};{at % 2};{at}" for at in range(ROWS)]
    (path := tmp_path / "t.csv").write_text("\n".join(["size;count;y;place", *rows]))
    case = published(tmp_path, path, ["size > 4 AND count >= 1000"])
    assert "Load 'count' as text" in case.workspace.export_rules("m", "sql").message
    with duckdb.connect() as database:
        load = f"CREATE OR REPLACE TABLE your_table AS FROM read_csv('{path}', delim=';', {{}})"
        for options in ("all_varchar=true", "decimal_separator=','"):
            database.execute(load.format(options))
            check(case, database)
        database.execute(load.format("decimal_separator='.'"))
        with pytest.raises(duckdb.BinderException):
            check(case, database)


def test_an_untidy_twin_keeps_its_own_conversions(tmp_path):
    workspace = Workspace(tmp_path / "w")
    for name, space in (("clean", ""), ("twin", " ")):
        rows = [f"{space}{'ab'[at % 2]},{int(at % 4 == 0)}" for at in range(ROWS)]
        (tmp_path / f"{name}.csv").write_text("\n".join(["job,y", *rows]))
        workspace.add_model(name, tmp_path / f"{name}.csv", "y")
        workspace.test_rule(name, "job = 'a'", keep=True)
        assert ("TRIM" in workspace.export_rules(name, "sql").content) == bool(space)
    again = workspace.add_model("clean", tmp_path / "twin.csv", "y")
    assert again.action == "unchanged"
    assert "exports may not fit" in again.message


def test_a_model_of_format_1_says_that_it_has_no_conversions(tmp_path):
    workspace = Workspace(
        shutil.copytree(Path(__file__).parents[1] / "store/format_1/workspace", tmp_path / "w")
    )
    for format in ("sql", "python"):
        export = workspace.export_rules("imported", format)
        assert "without its conversions" in export.message
        assert "without its conversions" in Path(export.path).read_text(encoding="utf-8")


def test_the_command_and_the_tool_take_the_options(untidy):
    arguments = ["export", "m", "sql", "-o", "-", "--workspace", str(untidy.workspace.folder), "--guarded"]
    arguments += ["--table", "a.b", "--letter-case", "upper", "--column-name", "visits=n"]
    options = {"table": "a.b", "letter_case": "upper", "column_names": {"visits": "n"}, "guarded": True}
    text = CliRunner().invoke(app, arguments).stdout
    assert text == exported(untidy, **options)
    assert all(part in text for part in ('"A"."B"', 'TRY_CAST("n" AS', '"RATE"'))
    assert ExportRules(model="m", format="sql", **options).model_dump().items() >= options.items()
    assert str(list(DIALECTS)) in str(ExportRules.model_json_schema()["properties"]["dialect"])
    with pytest.raises(RulewoodError, match="Did you mean 'visits'"):
        exported(untidy, column_names={"visit": "n"})
