import math
from dataclasses import replace

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.metrics import pairwise_distances

from rulewood.config import RulesConfig
from rulewood.errors import RulewoodError
from rulewood.hashing import content_hash
from rulewood.rules import (
    SQL_METRICS,
    Columns,
    Distance,
    Element,
    Linear,
    Rule,
    RuleSet,
    Shapelet,
    Value,
    merge_conditions,
)
from rulewood.rules.python.export import to_python
from rulewood_sql.exports.as_sql import to_sql
from rulewood_sql.sqltext.linear_sql import sum_sql
from rulewood_sql.sqltext.predicates import predicate, quote_name

NAMES = ("a", "i", 'b "--x')
ODD = [None, math.nan, math.inf, -math.inf, 0.0, 1e200, 1e-200]


def hostile_table(random, n_rows=80):
    def cells(size, odd):
        return [
            ODD[random.integers(len(ODD))] if random.random() < odd else random.normal() for _ in range(size)
        ]

    series = [None, [], *(cells(random.choice([2, 9, 75]), 0.01) for _ in range(n_rows - 2))]
    return pa.table({name: [0.0, *cells(n_rows - 1, 0.1)] for name in NAMES} | {"s": series})


def sums(random):
    def pivot(metric, offsets=(), names=NAMES):
        return Distance(
            names, random.normal(size=len(names)), random.random(len(names)) + 0.1, metric, 7, offsets
        )

    yield from (((1, pivot(metric)),) for metric in SQL_METRICS)
    yield ((1, pivot("cosine", random.normal(size=3))), (-1, pivot("cosine")))
    yield ((1, pivot("euclidean", names=NAMES * 23)),)
    yield tuple((random.normal(), Value(name)) for name in NAMES)
    yield ((0, Value("a")), (-2.5, Element("s", 4)))
    yield from (((1, Shapelet("s", random.normal(size=size))),) for size in (1, 3, 70))


def set_of(rules):
    return RuleSet("id", "business", "stump_tree", True, tuple(rules), False, RulesConfig(), (*NAMES, "s"))


@pytest.mark.parametrize("case", range(15))
def test_mask_sql_python_and_json_agree_on_and_beside_the_bound(case):
    random = np.random.default_rng(case)
    table, terms = hostile_table(random), list(sums(random))[case]
    frame, connection = table.to_pandas(), duckdb.connect(config={"threads": 1})
    connection.register("your_table", table)
    whole = Linear(terms, math.inf)
    values = whole.values(Columns(frame))
    in_sql = connection.sql(f"SELECT {sum_sql(whole, quote_name)} FROM your_table").fetchall()
    np.testing.assert_array_equal(np.array(in_sql, dtype=float)[:, 0], values)
    on = random.choice(values[np.isfinite(values)])
    below, above = Linear(terms, math.nextafter(on, -math.inf)), Linear(terms, on, above=True)
    rules = set_of(Rule((each,), True) for each in (whole, below, below.negate(), above, above.negate()))
    fired = rules.fires(frame)
    assert (fired[:, 1] != fired[:, 2]).all()
    assert (fired[:, 1] != fired[:, 4]).any()
    selected = ", ".join(f"rule_{rank}" for rank in range(1, 6))
    rows = connection.sql(f"SELECT {selected} FROM ({to_sql(rules)})").fetchall()
    assert [list(row) for row in rows] == fired.tolist()
    module = {}
    exec(to_python(rules), module)
    assert [module["fires"](row) for row in table.to_pylist()] == fired.tolist()
    assert RuleSet.from_json(rules.to_json()) == rules


@pytest.mark.parametrize("metric", [*SQL_METRICS, "canberra"])
def test_distances_are_scikit_learns_on_standardised_rows(metric):
    rows = np.random.default_rng(0).normal(3, 2, (20, 3))
    scaled = (rows - rows.mean(0)) / rows.std(0)
    term = Distance(NAMES, rows[4], rows.std(0), metric, offsets=rows.mean(0))
    expected = pairwise_distances(scaled, scaled[4:5], metric=metric)[:, 0]
    np.testing.assert_allclose(term.values(Columns.of(rows, NAMES)), expected, atol=1e-7)


def test_a_metric_without_sql_names_those_with():
    with pytest.raises(RulewoodError, match="chebyshev"):
        predicate(Rule((Linear(((1, Distance(("a",), (0,), (1,), "canberra")),), 1),), True))


def test_text_and_merging():
    three, nine = (Distance(NAMES, (0, 0, row), (1, 1, 1), row_id=row) for row in (3, 9))
    near = Linear(((1, three),), 1.05)
    assert near.text == "distance to row 3 <= 1.05"
    assert Linear(((1, three), (-1, nine)), 0).text == "nearer to row 3 than to row 9"
    assert (
        Linear(((-1, Value("a")), (-0.5, Element("s", 2))), 3).negate().text
        == "-a - 0.5 * s[2] > 3 or missing"
    )
    assert merge_conditions([replace(near, bound=2), near, near.negate()]) == (near, near.negate())


def test_hash_sees_every_digit_of_a_long_series():
    one, other = np.ones(2000), np.ones(2000)
    other[1000] += 1e-12
    assert (
        content_hash(pd.Series([one]))
        == content_hash(pd.Series([one.tolist()]))
        != content_hash(pd.Series([other]))
    )
