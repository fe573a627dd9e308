"""Rule text, read back by DuckDB as a person would read it, against the mask."""

import itertools
import math
import random
import re

import duckdb
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from lightgbm import LGBMClassifier
from xgboost import XGBClassifier

from rulewood import RulesConfig, extract_rules
from rulewood.frames.features import Feature
from rulewood.models import open_model
from rulewood.rules import Columns, InSet, Interval, InTuples, Linear, Marker, Missing, Rule, Value
from rulewood.rules.readable import with_readable_bounds
from rulewood_sql.sqltext.parsing import parse_where

NUMBERS = [-1, 0, 0.5, 1, 2, 3, 4, math.nan]
ROWS = pd.DataFrame(itertools.product(NUMBERS, NUMBERS, ["a", "b", "new", None]), columns=["x", "y", "c"])
ZERO, TINY = Marker(0.0, 0.0, 0.0), float(np.float32(1e-35))


def read_back(text, rows):
    sql = re.sub(r"(-?[\d.]+) (<=?) (\w+) (<=?) (-?[\d.]+)", r"(\1 \2 \3 and \3 \4 \5)", text)
    sql = sql.replace("{", "(").replace("}", ")").replace('"', "'").replace("is missing", "is null")
    sql = sql.replace("is not missing", "is not null")
    # "or missing" speaks of the column that was named last.
    while "or missing" in sql:
        before, after = sql.split("or missing", 1)
        named = [word for word in re.findall(r"\w+", before) if word in rows.columns]
        sql = f"{before}or {named[-1]} is null{after}"
    return duckdb.from_df(rows).select(f"coalesce({sql}, false)").df().iloc[:, 0].to_numpy()


def test_words_for_yes_and_no_answers_mean_the_mask():
    pick = random.Random(0)

    def question(names):
        if (name := pick.choice(names)) == "c":
            return InSet("c", (pick.choice("ab"),), pick.random() < 0.5, pick.random() < 0.3)
        test = Interval(
            name, high=pick.randint(0, 3), missing=pick.random() < 0.3, high_closed=pick.random() < 0.5
        )
        return test if pick.random() < 0.5 else test.negate()

    for _ in range(200):
        names = pick.choice(["x", "xy", "xyc"])
        parts = tuple(question(names) for _ in range(pick.randint(2, 4)))
        every = list(itertools.product([False, True], repeat=len(parts)))
        condition = InTuples(parts, tuple(pick.sample(every, pick.randint(1, 3))), pick.random() < 0.5)
        mask = condition.mask(Columns(ROWS))
        if mask.any() and not mask.all():
            np.testing.assert_array_equal(read_back(condition.text, ROWS), mask, condition.text)


@pytest.mark.parametrize(
    ("where", "text"),
    [
        ("x < 1 or x >= 3", "(x < 1 or x >= 3)"),
        ("x not between 1 and 3 or x is null", "(x < 1 or x > 3 or missing)"),
        ("x < 1 or x > 1", "(x not in {1})"),
    ],
)
def test_a_gap_in_a_number_reads_as_it_was_written(where, text):
    rule = Rule(parse_where(where, {"x": Feature("x")}), 1)
    assert rule.condition_text == text
    np.testing.assert_array_equal(rule.fires(ROWS), read_back(where, ROWS))


@pytest.mark.parametrize(
    ("condition", "text"),
    [
        (Interval("x", high=TINY), "x <= 0"),
        (Interval("x", high=math.nextafter(-TINY, -1), missing=True), "x < 0 or missing"),
        (Interval("x", -TINY, TINY), "x = 0"),
        (Interval("x", low=-7.006492321624087e-46), "x >= 0"),
        (Interval("x", high=1e-35), "x <= 1e-35"),
        (Interval("x", high=2, marker=ZERO), "x != 0 and x <= 2"),
        (Interval("x", high=2, marker=ZERO).negate(), "x = 0 or x > 2 or missing"),
        (Missing("x", negated=True, marker=ZERO), "x != 0"),
        (Linear(((2.0, Value("x")),), math.inf), "2 * x is not missing"),
    ],
)
def test_a_split_at_zero_or_on_missing_reads_as_what_it_means(condition, text):
    assert condition.text == text
    np.testing.assert_array_equal(read_back(text, ROWS), condition.mask(Columns(ROWS)))


@pytest.mark.parametrize(
    ("condition", "text"),
    [
        (Interval("x", high=-3.402823364973241e38, missing=True), "x is missing; -inf counts as missing"),
        (Interval("x", high=3.4028235677973362e38), "x is not missing; inf counts as missing"),
        (Interval("x", -3.402823364973241e38, 5), "x <= 5; -inf counts as missing"),
    ],
)
def test_an_end_of_float32_reads_as_a_test_for_missing(condition, text):
    assert condition.text == text


def test_a_readable_condition_has_no_bound_beyond_the_values_and_keeps_its_rows():
    bounds, markers = [None, -9, 0.7, 9], [None, ZERO]
    for rows in (ROWS, ROWS[~(ROWS["x"] < 0)]):
        columns = Columns(rows)
        for low, high, missing, marker in itertools.product(bounds, bounds, [False, True], markers):
            exact = Interval("x", low, high, missing, marker=marker)
            plain, mask = with_readable_bounds(exact, columns), exact.mask(columns)
            np.testing.assert_array_equal(plain.mask(columns), mask)
            if mask.any() and not mask.all() and not exact.is_empty:
                assert "9" not in plain.text, exact


def test_a_flag_in_a_sparse_matrix_reads_as_above_zero():
    dense = np.eye(4)[np.random.default_rng(0).integers(0, 4, 400)]
    rows, target = scipy.sparse.csr_matrix(dense), dense[:, 1] > 0
    model = XGBClassifier(n_estimators=3).fit(rows, target)
    assert (
        extract_rules(model, rows, target, config=RulesConfig(kind="model")).rules[0].condition_text
        == "(x1 > 0)"
    )


def test_lightgbms_leaves_read_zero_as_zero():
    rows = pd.DataFrame({"x": np.tile([-1.0, 0, 1], 100)})
    model = LGBMClassifier(n_estimators=1, verbosity=-1).fit(rows, rows["x"] == 0)
    texts = [rule.condition_text for rule in open_model(model, rows).ensemble.leaf_rules(0)]
    assert texts == ["(x < 0)", "(x = 0 or missing)", "(x > 0)"]
