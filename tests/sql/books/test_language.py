"""A written rule fires on the rows that DuckDB selects with its SQL."""

import random
from dataclasses import replace

import numpy as np
import pytest

from rulewood.errors import RulewoodError
from rulewood.rules import Columns, Expression, InSet, Interval, Rule, RuleSet
from rulewood.rules import expression as expression_module
from rulewood.rules.ruleset import fire_rules
from rulewood_sql.books.language import read_rule
from rulewood_sql.sqltext.predicates import predicate
from tests.sql.books.payments import BIG, NO_FEATURES, TESTS, payments, selected


def drawn(draw, depth=2):
    if not depth or draw.random() < 0.2:
        return draw.choice(TESTS)
    form = draw.choice(["{} AND {}", "({}) AND ({})", "{} OR {}", "NOT ({}) AND {}", "NOT ({} AND {})"])
    return form.format(drawn(draw, depth - 1), drawn(draw, depth - 1))


def test_rules_fire_where_duckdb_selects(paid, evidence):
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
    exported = selected(paid, [predicate(rule, "duckdb", evidence.record.renamed_columns) for rule in rules])
    for where, column, ours, wanted in zip(wheres, fired.T, exported, selected(paid, wheres), strict=True):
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
        ("hour(email) < 6", r"hour\(\) needs a time, but was given text. Write CAST"),
        ("sqrt(email) < 6", "No function matches"),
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
    workspace.add_model("pay", payments(), "fraud", exclude_columns=NO_FEATURES)
    where = "(hour(seen) < 9 OR _score > 0.4) AND country IN ('BR', 'Ng') AND card % 2 = 0"
    result = workspace.test_rule("pay", where, keep=True)
    [wanted] = selected(workspace, [where])
    assert result.train.support + result.test.support == len(wanted) > 0
    assert selected(workspace, ["row_id IN (SELECT row_id FROM pay__rules_fired)"]) == [wanted]
    assert "never holds 'Ng'" in result.notes[0]
