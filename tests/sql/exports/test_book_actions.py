"""A book with actions, through every consumer, against DuckDB's own CASE WHEN."""

import csv
import runpy
import sqlite3
from contextlib import closing
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
import sqlglot

from rulewood_sql import Workspace
from rulewood_sql.sqltext.dialects import DIALECTS

REVIEW = "=review 'it' <b>{0}\\"
RULES = [
    {"name": "huge", "where": "amount > 950", "action": "block"},
    {"name": '-trusted "é" */ ${x}', "where": "tenure > 48 -- years of custom\n", "action": "allow"},
    {"name": "_cells(row, COLUMNS)", "where": "-amount < -700 OR plan = 'it''s'", "action": REVIEW},
    {"name": "plain", "where": "tenure < 6"},
    {"name": "late", "where": "amount < 100", "action": "allow"},
]


def payments(n_rows, seed):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "amount": np.where(random.random(n_rows) < 0.05, np.nan, random.integers(0, 1000, n_rows)),
            "tenure": random.integers(0, 60, n_rows),
            "plan": random.choice(["a", "b", "c", "it's"], n_rows),
        }
    )
    risk = np.where(table.tenure > 48, 0.02, np.where(table.amount > 700, 0.7, 0.15))
    return table.assign(fraud=(random.random(n_rows) < risk).astype(int))


def decided(table):
    """The name, action and flag of each row, by DuckDB on the SQL as written."""
    branches = " ".join(f"WHEN {rule['where']} THEN {place}" for place, rule in enumerate(RULES))
    with duckdb.connect() as database:
        database.register("payments", table)
        places = database.execute(f"SELECT CASE {branches} END FROM payments").fetchall()
    rules = [{} if place is None else RULES[place] for (place,) in places]
    return [
        (rule.get("name"), rule.get("action"), bool(rule) and rule.get("action") != "allow") for rule in rules
    ]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    workspace, table = Workspace(tmp_path_factory.mktemp("book")), payments(600, 0)
    workspace.add_model("m", table, "fraud")
    workspace.save_rules("m", "live", rules=RULES)
    assert len(set(decided(table))) == len(RULES) + 1
    return workspace, table


@pytest.mark.parametrize("dialect", DIALECTS)
def test_sql(saved, dialect):
    workspace, table = saved

    def exported(dialect):
        path = workspace.export_rules("m", "sql", ruleset_id="live", dialect=dialect).path
        return Path(path).read_text(encoding="utf-8")

    sql = exported(dialect)
    if dialect not in ("duckdb", "sqlite"):
        # Only the decision is translated, as some dialects' guards have no form in DuckDB.
        select, own = sqlglot.parse_one(sql, read=dialect), sqlglot.parse_one(exported("duckdb"), "duckdb")
        theirs, fired = (
            next(each for each in tree.find_all(sqlglot.exp.Subquery) if each.alias == "decided")
            for tree in (select, own)
        )
        theirs.replace(fired)
        sql = select.sql("duckdb", comments=False)
    with closing(sqlite3.connect(":memory:") if dialect == "sqlite" else duckdb.connect()) as database:
        if dialect == "sqlite":
            table.to_sql("your_table", database)
        else:
            database.register("your_table", table)
        assert database.execute(
            f"SELECT rule_name, rule_action, rule_flagged FROM ({sql})"
        ).fetchall() == decided(table)


def test_python(saved):
    workspace, table = saved
    module = runpy.run_path(workspace.export_rules("m", "python", ruleset_id="live").path)
    calls = [module[name] for name in ("rule_name", "action", "flagged")]
    assert [tuple(call(row) for call in calls) for row in table.to_dict("records")] == decided(table)


def test_explaining(saved):
    workspace, table = saved
    expected = decided(table)
    for outcome in set(expected):
        (shown,) = workspace.explain_row("m", expected.index(outcome), ruleset_id="live").rulesets
        assert (shown.decision.rule_name, shown.decision.action, shown.decision.flagged) == outcome
    for amount, exempted_by in ((800, RULES[1]["name"]), (50, None), (990, None)):
        values = {"amount": amount, "tenure": 50, "plan": "a"}
        (shown,) = workspace.explain_row("m", values=values, ruleset_id="live").rulesets
        assert shown.decision.exempted_by == exempted_by


def test_scoring_a_batch(saved):
    workspace, batch = saved[0], payments(300, 1)
    (whole,) = workspace.score_data("m", batch, "may", ruleset_id="live").rulesets
    flagged = np.array([flag for *_, flag in decided(batch)])
    assert (whole.name, whole.rows) == ("live", flagged.sum())
    assert whole.precision.batch == pytest.approx(batch.fraud[flagged].mean(), abs=1e-3)


@pytest.mark.parametrize("format", ["csv", "json"])
def test_a_file_is_read_back_as_the_same_book(saved, format):
    workspace = saved[0]
    path = Path(workspace.export_rules("m", format, ruleset_id="live").path)
    if format == "csv":
        with path.open(encoding="utf-8-sig", newline="") as file:
            assert not [cell for row in csv.reader(file) for cell in row if cell.startswith(("=", "-"))]
    workspace.save_rules("m", f"from_{format}", file=path)
    before, after = (
        [(rule.name, rule.action, rule.locked, rule.train) for rule in workspace.rulesets("m", name)[0]]
        for name in ("live", f"from_{format}")
    )
    assert after == before
