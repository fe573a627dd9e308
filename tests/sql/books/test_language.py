"""A written rule fires on the rows that DuckDB selects with its SQL."""

import random
from dataclasses import replace

import duckdb
import numpy as np
import pandas as pd
import pytest

from rulewood.errors import RulewoodError
from rulewood.rules import Columns, Expression, InSet, Interval, Rule, RuleSet
from rulewood.rules import expression as expression_module
from rulewood.rules.ruleset import fire_rules
from rulewood_sql import Workspace
from rulewood_sql.books.evidence import Evidence
from rulewood_sql.books.language import read_rule
from rulewood_sql.operations.publishing import open_model
from rulewood_sql.sqltext.predicates import predicate
from rulewood_sql.store.folder import Store

BIG = 2**60
FEATURES = ["amount", "n", "country", "is_new", "row_id", "größe x"]
TESTS = [
    *("amount > 40", "amount / n > 20", "amount / n > 1e300", "n // 2 = 1", "n % 3 = 0", "TRY(10 // n) > 2"),
    *("amount IS NULL", "amount BETWEEN 10 AND 60", "n NOT BETWEEN 1 AND 3", "n IN (1, NULL)", "n > '1.5'"),
    *("n >= 2.00000000000000000001", "n NOT IN (0, 2)", "CAST(amount AS TEXT) = '50'", "amount = 50"),
    *("country = 'BR'", "country IN ('DE', 'KP')", "country > 'C'", "country LIKE 'B%'", "country <> 'DE'"),
    *("is_new", "is_new IS NOT TRUE", "row_id_2 > 0.5", '"größe x" * 2 > ROW_ID_2', "_score > 0.3"),
    *(f"card > {BIG + 20}", f"card = {BIG + 7}", f"card NOT IN ({BIG + 1}, {BIG + 2})", "card % 2 = 1"),
    *("hour(seen) < 6", "seen >= '2024-01-10'", "dayofweek(seen) IN (0, 6)", "day(zoned) = 3"),
    *("seen > TIMESTAMP '2024-01-20' - INTERVAL 3 DAY", "email ILIKE '%.RU'", "length(email) > 8", "1 = 1"),
    *("CASE WHEN n > 1 AND is_new THEN amount > 30 ELSE n = 0 END", "n > 1 -- and more\n", "_predicted = 1"),
]


def payments(n_rows=400, seed=0):
    draw = np.random.default_rng(seed)
    seen = pd.Timestamp("2024-01-01") + pd.to_timedelta(draw.integers(0, 30 * 86_400, n_rows), unit="s")
    table = pd.DataFrame(
        {
            "amount": draw.integers(0, 20, n_rows) * 5.0,
            "n": pd.array(draw.integers(0, 5, n_rows), "Int64"),
            "country": draw.choice(["BR", "DE", "NG"], n_rows),
            "is_new": pd.array(draw.random(n_rows) < 0.3, "boolean"),
            "row_id": draw.random(n_rows),
            "größe x": draw.random(n_rows),
            "card": pd.array(BIG + draw.integers(0, 40, n_rows), "Int64"),
            "seen": seen,
            "zoned": seen.tz_localize("Asia/Tokyo"),
            "email": draw.choice(["a@b.ru", "ann@mail.com", "12", "7"], n_rows),
        }
    )
    fraud = (draw.random(n_rows) < 0.1 + 0.6 * (table["amount"] > 70)).astype(int)
    return table.apply(lambda column: column.mask(draw.random(n_rows) < 0.15)).assign(fraud=fraud)


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("language"))
    workspace.add_model("pay", payments(), "fraud", feature_columns=FEATURES)
    return workspace


@pytest.fixture(scope="module")
def evidence(workspace):
    return Evidence(open_model(Store(workspace.folder), "pay"))


def selected(workspace, tests):
    with duckdb.connect(str(workspace.folder / "rules.duckdb"), read_only=True) as connection:
        connection.execute("SET TimeZone = 'UTC'")
        queries = (f"SELECT row_id FROM pay__rows WHERE {test}\nORDER BY 1" for test in tests)
        return [[row for (row,) in connection.execute(query).fetchall()] for query in queries]


def drawn(draw, depth=2):
    if not depth or draw.random() < 0.2:
        return draw.choice(TESTS)
    form = draw.choice(["{} AND {}", "({}) AND ({})", "{} OR {}", "NOT ({}) AND {}", "NOT ({} AND {})"])
    return form.format(drawn(draw, depth - 1), drawn(draw, depth - 1))


def test_rules_fire_where_duckdb_selects(workspace, evidence):
    draw = random.Random(0)
    wheres = [*TESTS, *(f"NOT ({test})" for test in TESTS), *(drawn(draw) for _ in range(80))]
    wheres = [where for where in wheres if any(map(str.islower, where))]
    wheres += [
        "email NOT LIKE '%@%' AND email::INT > 9",
        f"card IN {tuple(range(BIG, BIG + 9_000, 3))} OR n = 1",
    ]
    rules = [Rule(read_rule(evidence, where), 1) for where in wheres]
    loaded = RuleSet.from_json(RuleSet("", "business", "book", 1, tuple(rules), False).to_json())
    fired = loaded.fires(evidence.frame(evidence.readable))
    exported = selected(
        workspace, [predicate(rule, "duckdb", evidence.record.renamed_columns) for rule in rules]
    )
    for where, column, ours, wanted in zip(
        wheres, fired.T, exported, selected(workspace, wheres), strict=True
    ):
        assert np.flatnonzero(column).tolist() == wanted == ours, where[:200]


def test_terms_are_typed_where_they_can_be(evidence):
    where = f"(amount > 40 AND amount / n > 2) AND country IN ('BR', 'KP') AND card IN ({BIG + 1})"
    first, written, *lists = read_rule(evidence, where)
    assert (first, written.sql) == (Interval("amount", low=40), "amount / n > 2")
    assert lists == [InSet("country", ("BR", "KP")), InSet("card", (BIG + 1,))]


def test_a_set_runs_in_one_query(evidence, monkeypatch):
    rules = [Rule(read_rule(evidence, f"amount > {times} * n"), 1) for times in range(5)]
    calls, answers = [], expression_module._answers
    monkeypatch.setattr(expression_module, "_answers", lambda *given: calls.append(1) or answers(*given))
    fire_rules(rules, Columns(payments()))
    assert len(calls) == 1


UNSAFE = {
    "n > (SELECT 1)": "subquery",
    "n IN (FROM 'ids.csv')": "subquery",
    "n > avg(n) OVER ()": "window",
    "n > random()": "row alone",
    "n > 1; SELECT 2": "one expression",
    "n + 1": "not true or false",
    "fraud + n > 1": "fraud",
}


@pytest.mark.parametrize(
    ("where", "reason"),
    [
        *UNSAFE.items(),
        ("fraud = 1", "gives the target"),
        ("_label = 1", "is the target"),
        ("n > 1 AND _split = 'test'", "'_split'"),
        ("row_id < 9", "'row_id'"),
        ("seen > now()", "row alone"),
        ("amuont > 1", "Did you mean 'amount'"),
        ("n > 1 AND email::INT > 3", "Could not convert"),
        ("n >", "cannot be read"),
        ("10 // n > 2", "Division by zero"),
        ("1 < 2", "reads no column"),
    ],
)
def test_a_bad_rule_is_refused_with_the_reason(evidence, where, reason):
    with pytest.raises(RulewoodError, match=reason):
        read_rule(evidence, where)


@pytest.mark.parametrize(("sql", "reason"), UNSAFE.items())
def test_an_edited_file_meets_the_same_checks(evidence, sql, reason):
    [written] = read_rule(evidence, "n + 1 > 2")
    assert isinstance(written, Expression)
    edited = RuleSet("", "business", "book", 1, (Rule((replace(written, sql=sql),), 1),), False)
    with pytest.raises(RulewoodError, match=reason):
        RuleSet.from_json(edited.to_json()).fires(payments())


def test_test_rule_counts_and_keeps_such_a_rule(workspace):
    where = "(hour(seen) < 9 OR _score > 0.4) AND country IN ('BR', 'Ng') AND card % 2 = 0"
    result = workspace.test_rule("pay", where, keep=True)
    [wanted] = selected(workspace, [where])
    assert result.train.support + result.test.support == len(wanted) > 0
    assert selected(workspace, ["row_id IN (SELECT row_id FROM pay__rules_fired)"]) == [wanted]
    assert "never holds 'Ng'" in result.notes[0]
