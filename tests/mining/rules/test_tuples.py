"""Conditions on tuples, against a row-by-row recount."""

import itertools
import random

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from rulewood.config import Text
from rulewood.rules import Columns, Condition, InSet, Interval, InTuples, Rule, merge_conditions
from rulewood.rules.readable import with_readable_bounds

OLDER = Interval("age", low=30.500000000000004)
VALUES = {"plan": ["a", "b", 3], "code": [1, 2], OLDER: [True, False], InSet("plan", ("a",)): [True, False]}
ROWS = pd.DataFrame(
    itertools.product(["a", "b", 3, "new", None], [1, 2, 9, None], [30, 31, None]),
    columns=["plan", "code", "age"],
)


def recount(condition):
    cells = [ROWS[part] if isinstance(part, str) else part.mask(Columns(ROWS)) for part in condition.parts]
    return np.array([(row in condition.tuples) != condition.negated for row in zip(*cells, strict=True)])


def test_masks_opposites_merges_and_json_keep_the_meaning():
    pick, adapter, columns = random.Random(0), TypeAdapter(Condition), Columns(ROWS)
    for _ in range(300):
        parts = tuple(pick.sample(list(VALUES), pick.randint(1, 3)))
        every = list(itertools.product(*(VALUES[part] for part in parts)))
        first, second = (
            InTuples(parts, tuple(pick.sample(every, pick.randint(0, len(every)))), pick.random() < 0.5)
            for _ in range(2)
        )
        np.testing.assert_array_equal(first.mask(columns), recount(first))
        np.testing.assert_array_equal(first.negate().mask(columns), ~recount(first))
        np.testing.assert_array_equal(Rule(merge_conditions([first]), 1).fires(columns), recount(first))
        merged = merge_conditions([first, second])
        assert sum(isinstance(one, InTuples) for one in merged) <= 1
        np.testing.assert_array_equal(Rule(merged, 1).fires(columns), recount(first) & recount(second))
        assert repr(adapter.validate_json(adapter.dump_json(first))) == repr(first)


def test_a_set_with_thousands_of_labels():
    rows = pd.DataFrame({"a": np.arange(4000), "b": np.arange(4000) % 3000})
    condition = InTuples(("a", "b"), tuple((n, n) for n in range(0, 4000, 2)))
    np.testing.assert_array_equal(condition.mask(Columns(rows)), (rows.a < 3000) & (rows.a % 2 == 0))


def test_tuples_become_plain_conditions_where_they_can():
    product = InTuples(("plan", OLDER), (("a", True), ("b", True)))
    assert merge_conditions([product]) == (InSet("plan", ("a", "b")), OLDER)
    assert merge_conditions([product.negate()]) == (product.negate(),)
    either_age = InTuples(("plan", OLDER), (("a", True), ("a", False)), negated=True, approximate="why")
    assert merge_conditions([either_age]) == (InSet("plan", ("a",), True, True, approximate="why"),)


def test_text_and_readable_bounds():
    exact = InTuples(("plan", OLDER), (("b", False), ("a", True), (3, True)))
    condition = with_readable_bounds(exact, Columns(ROWS))
    assert condition.text == '(plan, age > 30) in {(3, yes), ("a", yes), ("b", no)}'
    short = condition.negate().render(Text(max_labels=2, shown_labels=1))
    assert short == "(plan, age > 30) not in {(3, yes), ... 2 more}"
