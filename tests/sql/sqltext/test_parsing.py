import math
import random

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from rulewood.errors import RulewoodError
from rulewood.frames.features import Feature
from rulewood.rules import InSet, Interval, Marker, Missing, Rule, merge_conditions
from rulewood_sql.sqltext.parsing import parse_where
from rulewood_sql.sqltext.predicates import predicate

NUMBERS = [0.0, 0.1, 0.3, 0.1 + 0.2, 1.0, -1.0, 2.5, -999.0, 1e-35, 5e-324, 1e300, math.inf, -math.inf]
CELLS = {
    "x": NUMBERS,
    "Loan Age": [0, 1, 2, 3, -4, 1000],
    "grade": ["A", "a", "D", "it's", "a\0b", "", "1", "back\\slash", "--"],
    "code": [7, 8, 2**53, 2**53 + 1],
    "flag": [False, True],
}
COLUMNS = {name: Feature(name, "label", tuple(cells)) for name, cells in CELLS.items()}
COLUMNS |= {name: Feature(name) for name in ("x", "Loan Age")}


@pytest.fixture(scope="module")
def table():
    pick = random.Random(0)
    source = pa.table(
        {name: [pick.choice([*cells, None]) for _ in range(300)] for name, cells in CELLS.items()}
    )
    connection = duckdb.connect(config={"threads": 1})
    connection.execute("CREATE TABLE t AS FROM source")
    return connection, source.to_pandas(
        types_mapper={pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}.get
    )


def written_condition(pick):
    def flip():
        return pick.random() < 0.5

    marker = pick.choice([None, None, Marker(-999.0, -999.0, -999.0), Marker(0.0, -1e-35, 1e-35)])
    name = pick.choice(list(CELLS))
    low, high = (pick.choice(NUMBERS) if flip() else None for _ in range(2))
    return pick.choice(
        [
            Interval("x", low, high, flip(), low is not None and flip(), high is None or flip(), marker),
            InSet(name, tuple(pick.sample(CELLS[name], pick.randrange(3))), flip(), flip()),
            Missing(name, flip()),
            Missing("x", flip(), marker, of_numbers=True),
        ]
    )


def test_every_written_predicate_reads_back(table):
    pick, frame = random.Random(1), table[1]
    for _ in range(400):
        rule = Rule(tuple(written_condition(pick) for _ in range(pick.choice([0, 1, 1, 1, 2, 3]))), True)
        text = predicate(rule)
        assert (Rule(parse_where(text, COLUMNS), True).fires(frame) == rule.fires(frame)).all(), text


@pytest.mark.parametrize(
    "condition",
    [
        Interval("x", 0.1 + 0.2, 1e300, missing=True),
        Interval("x", -1.0, 2.5, low_closed=True, high_closed=False),
        InSet("grade", ("a\0b", "it's"), negated=True),
        InSet("code", (7, 2**53 + 1), missing=True),
        InSet("flag", (True,)),
        Missing("grade", negated=True),
    ],
)
def test_a_plain_condition_reads_back_as_itself(condition):
    assert (
        parse_where(predicate(Rule((condition,), True)), COLUMNS)
        == merge_conditions([condition])
        == (condition,)
    )


def test_a_set_of_text_and_numbers_reads_back():
    condition = InSet("mixed", (1, "a"), negated=True)
    columns = {"mixed": Feature("mixed", "label", (1, 2, "a"))}
    assert parse_where(predicate(Rule((condition,), True)), columns) == (condition,)


def typed_test(pick):
    name, values = pick.choice(
        [
            (pick.choice(["x", "X", '"x"']), ["0.1", "-1", "2.5e0", "1E-35", "-9.99e2", ".3", "0"]),
            ('"loan age"', ["1", "-4", "2.5", "1e3", "'2'"]),
            ("Grade", ["'A'", "'it''s'", "''", "'1'"]),
            ("flag", ["TRUE", "false", "1"]),
        ]
    )
    a, b = pick.choice(values), pick.choice(values)
    forms = [
        f"{name} = {a}",
        f"{a} <> {name}",
        f"{name} != {a}",
        f"{name} IN ({a}, {b})",
        f"{name} not in ({a})",
    ]
    forms += [f"{name} IS NULL", f"{name} IS NOT NULL", f"({name} = {a} OR {b} = {name})"]
    if name == "flag":
        forms += ["flag", "flag IS TRUE", "flag IS NOT FALSE"] * 2
    elif name != "Grade":
        order = pick.choice(["<", "<=", ">", ">="])
        forms += [f"{name} {order} {a}", f"{a} {order} {name}", f"{name} BETWEEN {a} AND {b}"] * 2
        forms += [f"{name} NOT BETWEEN {a} AND {b}", f"({name} {order} {a} OR {name} = {b})"]
    test = pick.choice(forms)
    return pick.choice(
        [test, test, f"NOT {test}", f"({test} OR {name} IS NULL)", f"NOT ({name} IS NULL OR {test})"]
    )


def test_typed_conditions_select_what_duckdb_selects(table):
    pick, (connection, frame) = random.Random(2), table
    for _ in range(500):
        text = " AND ".join(typed_test(pick) for _ in range(pick.choice([1, 1, 2, 3])))
        selected = [
            row for (row,) in connection.execute(f"SELECT rowid FROM t WHERE {text} ORDER BY 1").fetchall()
        ]
        assert np.flatnonzero(Rule(parse_where(text, COLUMNS), True).fires(frame)).tolist() == selected, text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        *(
            (text, "such as: price")
            for text in ["", "x >", "x > 1; DROP TABLE t", "x > 1 OR flag", "x > code", "x"]
        ),
        *(
            (text, "such as: price")
            for text in ["x + 1 > 2", "abs(x) > 1", "x IN (SELECT 1)", "grade LIKE 'A%'"]
        ),
        *(
            (text, "such as: price")
            for text in ["1 < x < 2", "1 = 1", "x > 1 ORDER BY x", "(" * 999 + "flag" + ")" * 999]
        ),
        ("x = NULL", "IS NULL"),
        ("x NOT IN (1, NULL)", "IS NULL"),
        ("grade > 'A'", "no order"),
        ("x = 'A'", "not one"),
        ("grade = 'its'", 'never holds .* Did you mean "it\'s"'),
        ("grde = 'A'", "Did you mean 'grade'"),
        ('grade = "D"', "single quotes"),
        (" OR ".join(["x = 1"] * 1001), "over 1,000"),
    ],
    ids=lambda value: value[:20],
)
def test_anything_else_is_refused(text, message):
    with pytest.raises(RulewoodError, match=message):
        parse_where(text, COLUMNS)
