"""Each kind of condition has four targets: a mask, SQL, Python, and the changes that explain a near miss."""

from typing import get_args

import duckdb
import pandas as pd
import pytest

from rulewood.rules import Condition, InSet, Interval, InTuples, Linear, Missing, Rule, RuleSet, Value
from rulewood.rules.expression import Expression, Input
from rulewood.rules.fuzzy import Fuzzy, FuzzyLabel
from rulewood.rules.near_misses import changes
from rulewood.rules.one_row import OneRow
from rulewood_sql import predicate, to_python
from rulewood_sql.exports.computed_python import expression_python

ROWS = pd.DataFrame({"x": [0.0, 2.0], "c": ["b", "a"]})
ON_THE_SECOND_ROW = {
    Interval: Interval("x", 1.0, None),
    InSet: InSet("c", ("a",)),
    Missing: Missing("gap"),
    InTuples: InTuples(("c", "x"), (("a", 2.0),)),
    Fuzzy: Fuzzy("x", "high", (1.0, 1.5, 3.0, 4.0), 0.0),
    FuzzyLabel: FuzzyLabel("c", ("a",), 0.0),
    Linear: Linear(((2.0, Value("x")),), 1.0, above=True),
    Expression: Expression("x * x > 1", (Input("x", "x", "DOUBLE"),)),
}
# Nobody is advised to blank a cell, and free SQL has no bound to cross.
WITHOUT_ADVICE = (Missing, Expression)


class Row(OneRow):
    """Knows no other row, so that each change must come from the condition."""

    def decimals(self, name):
        return 2

    def some_values(self, column):
        return []


@pytest.mark.parametrize("kind", get_args(get_args(Condition)[0]))
def test_every_kind_of_condition_has_every_target(kind):
    condition = ON_THE_SECOND_ROW[kind]
    rows, rule = ROWS.assign(gap=[1.0, None]), Rule((condition,), 1)
    assert rule.fires(rows).tolist() == [False, True]
    assert duckdb.from_df(rows).select(predicate(rule)).fetchall() == [(False,), (True,)]
    exported, written = {}, {condition: expression_python(condition)} if kind is Expression else {}
    exec(to_python(RuleSet("0", "business", "manual", 1, (rule,), False), written=written), exported)
    assert [any(exported["fires"](row)) for row in rows.to_dict("records")] == [False, True]
    near = {"x": 2.0 if kind is InTuples else 0.0, "c": "b", "gap": 1.0}
    changed = [near | change.values for change in changes(condition, Row(near))]
    assert not rule.fires(near)
    assert any(rule.fires(row) for row in changed) == (kind not in WITHOUT_ADVICE)
