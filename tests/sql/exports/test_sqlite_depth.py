"""SQLite parses only shallow SQL, so the export's depth must not grow with the set or its computed columns."""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rulewood.errors import RulewoodError
from rulewood.rules import Interval, Rule, RuleSet
from rulewood_sql import to_sql
from tests.sql.helpers import read


def run(sql, rows, columns):
    with closing(sqlite3.connect(":memory:")) as database:
        rows.to_sql("your_table", database)
        return database.execute(f"SELECT {columns} FROM ({sql}) ORDER BY `index`").fetchall()


def test_forty_columns_that_each_read_the_one_before(workspace):
    random = np.random.default_rng(0)
    log = pd.DataFrame(
        {
            "time": pd.date_range("2024-01-01", periods=200, freq="h").astype(str),
            "card": random.choice(["a", "b", "c"], 200),
            "c0": [
                f"{amount:,.2f} €".translate(str.maketrans(",.", ".,"))
                for amount in random.uniform(1, 5e3, 200)
            ],
            "fraud": random.integers(0, 2, 200),
        }
    )
    derive = {
        f"c{n + 1}": f"c{n} + c{n} / 2" if n % 30 < 25 else f"max(c{n}) by card over 1d" for n in range(40)
    }
    workspace.add_model("m", log, "fraud", time_column="time", derive=derive)
    stored = [row["c40"] for row in read(workspace, "SELECT c40 FROM m__rows ORDER BY row_id")]
    bound = float(np.median([value for value in stored if value is not None]))
    workspace.test_rule("m", f"c40 > {bound} AND c0 > 0", keep=True)
    sql = Path(workspace.export_rules("m", "sql", dialect="sqlite").path).read_text(encoding="utf-8")
    assert run(sql, log, "c40, rule_flagged") == [(value, (value or 0) > bound) for value in stored]


def steps(n_rules, engine="manual", points=None, **settings):
    rules = tuple(Rule((Interval(f"x{at % 400}", low=at + 0.5),), 1, points=points) for at in range(n_rules))
    return RuleSet("id", "business", engine, 1, rules, ordered=False, **settings)


def test_over_a_thousand_rules():
    rows = pd.DataFrame({f"x{at}": [0, 7, 5000] for at in range(400)})
    assert run(to_sql(steps(1100), dialect="sqlite"), rows, "rule_flagged") == [(0,), (1,), (1,)]
    card = steps(1100, "scorecard", 2, score_cutoff=15)
    assert run(to_sql(card, dialect="sqlite"), rows, "rule_score, rule_flagged") == [
        (0, 0),
        (14, 0),
        (2200, 1),
    ]
    with pytest.raises(RulewoodError, match="SQLite allows 2,000 columns"):
        to_sql(steps(2001), dialect="sqlite")
