import math
import random
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rulewood.errors import RulewoodError
from rulewood.rules import InSet, Interval, InTuples, Marker, Missing, Rule, merge_conditions
from rulewood_sql.sqltext.predicates import predicate, quote_name, text_literal

DOUBLES = [0.0, -0.0, 0.1, 0.3, 0.2999999970197677, 0.1 + 0.2, 1.0, -1.0, 2.5, -999.0, 1e-35, 5e-324, 1e300]
DOUBLES += [float(np.float32(0.3)), 123456789.12345679, 2.0**53, math.inf, -math.inf]
TEXTS = ["a", "A", "", " ", "it's", 'say "hi"', "back\\slash", "a\0b", "\0", "nan", "é\n😀", "--", "/*", "1"]
ODD_NAME = 'we"ird; na\\me\n'
CELLS = {
    "double": (pa.float64(), [*DOUBLES, math.nan]),
    "float": (pa.float32(), [0.1, 0.3, 1.0, -999.0, math.inf, math.nan]),
    "integer": (pa.int64(), [0, 1, -1, 2, -999, 2**53, 2**53 + 1]),
    "decimal": (pa.decimal128(9, 2), [Decimal("0.10"), Decimal("0.30"), Decimal("2.50")]),
    "boolean": (pa.bool_(), [True, False]),
    "spelled": (pa.string(), ["0.3", " 1", "2.5", " ", ""]),
    ODD_NAME: (pa.string(), TEXTS),
    "enum": (pa.dictionary(pa.int8(), pa.string()), ["a", "it's"]),
}
TEXT_COLUMNS = [ODD_NAME, "enum"]
NUMBER_COLUMNS = [name for name in CELLS if name not in TEXT_COLUMNS]
MARKERS = [None, None, Marker(-999.0, -999.0, -999.0), Marker(0.0, -1e-35, 1e-35), Marker(0.3, 0.25, 0.35)]


@pytest.fixture(scope="module")
def table():
    pick = random.Random(0)
    arrays = {
        name: pa.array([pick.choice([*cells, None]) for _ in range(200)], kind)
        for name, (kind, cells) in CELLS.items()
    }
    source = pa.table(arrays)
    connection = duckdb.connect(config={"threads": 1})
    connection.execute("CREATE TABLE t AS FROM source")
    connection.execute("ALTER TABLE t ALTER \"enum\" TYPE ENUM('a', 'it''s')")
    frame = source.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}.get)
    return connection, frame.astype({"decimal": float})


def random_condition(pick):
    def flip():
        return pick.random() < 0.5

    shape = pick.choice(["interval", "interval", "text", "numbers", "missing"])
    if shape == "interval":
        low, high = (pick.choice(DOUBLES) if pick.random() < 0.6 else None for _ in range(2))
        return Interval(pick.choice(NUMBER_COLUMNS), low, high, flip(), flip(), flip(), pick.choice(MARKERS))
    if shape == "text":
        labels = pick.sample(TEXTS, pick.randrange(4))
        return InSet(pick.choice(TEXT_COLUMNS), tuple(labels), flip(), flip())
    if shape == "numbers":
        column = pick.choice(NUMBER_COLUMNS)
        pool = [0, 1, 2, True, False, 0.3, 2.5, -999, math.inf] + [2**53 + 1, "a"] * (column == "integer")
        labels = [pick.choice(pool[:-1]), *pick.sample(pool, pick.randrange(3))]
        return InSet(column, tuple(labels), flip(), flip())
    column = pick.choice(list(CELLS))
    return Missing(column, flip(), pick.choice(MARKERS) if column in NUMBER_COLUMNS else None)


def selected(connection, rule, source="t", **options):
    return [
        row[0] for row in connection.execute(f"SELECT {predicate(rule, **options)} FROM {source}").fetchall()
    ]


def test_random_rules_select_the_rows_on_which_they_fire(table):
    connection, frame = table
    pick = random.Random(1)
    for _ in range(700):
        rule = Rule(tuple(random_condition(pick) for _ in range(pick.choice([0, 1, 1, 1, 2, 3]))), 1)
        fired = rule.fires(frame)
        assert selected(connection, rule) == fired.tolist(), predicate(rule)
        assert connection.execute(f"SELECT count(*) FROM t WHERE {predicate(rule)}").fetchone() == (
            fired.sum(),
        )


def test_random_tuples_select_the_rows_on_which_they_fire(table):
    connection, frame = table
    pick = random.Random(2)
    choices = [(ODD_NAME, TEXTS), ("enum", ["a", "it's", "b"]), ("integer", [0, 1, -1, 2**53 + 1])]
    choices += [("boolean", [True, False]), (Interval("double", low=0.3, missing=True), [True, False])]
    choices += [(InSet("enum", ("a",)), [True, False])]
    for _ in range(100):
        parts, values = zip(*pick.sample(choices, pick.randint(1, 3)), strict=True)
        tuples = tuple(tuple(map(pick.choice, values)) for _ in range(pick.randrange(12)))
        rule = Rule((InTuples(parts, tuples, pick.random() < 0.5), Missing("float", negated=True)), 1)
        assert selected(connection, rule) == rule.fires(frame).tolist(), predicate(rule)


@pytest.mark.parametrize("marker", [None, Marker(-999.0, -999.0, -999.0)])
def test_a_blank_cell_among_numbers_is_missing_before_and_after_merging(table, marker):
    connection, frame = table
    bounds = Interval("spelled", high=math.inf, marker=marker)
    (merged,) = merge_conditions([bounds])
    present = frame["spelled"].isin(["0.3", " 1", "2.5"])
    assert isinstance(merged, Missing)
    for condition, expected in [(bounds, present), (merged, present), (merged.negate(), ~present)]:
        rule = Rule((condition,), 1)
        assert selected(connection, rule) == rule.fires(frame).tolist() == expected.tolist()


def test_a_bound_is_read_back_as_the_same_double():
    generator = np.random.default_rng(0)
    bounds = [float(f"{x:.{generator.integers(1, 18)}g}") for x in np.exp(generator.normal(0, 9, 300))]
    connection = duckdb.connect()
    for bound in bounds:
        connection.execute(
            "CREATE OR REPLACE TABLE t AS SELECT unnest(?) x", [[bound, math.nextafter(bound, 1e99)]]
        )
        assert selected(connection, Rule((Interval("x", high=bound),), 1)) == [True, False], bound


@pytest.mark.parametrize("missing", [True, False])
def test_nan_in_a_parquet_file(tmp_path, missing):
    pq.write_table(pa.table({"x": [1.0, math.nan, 3.0]}), tmp_path / "t.parquet")
    source = f"read_parquet({text_literal(str(tmp_path / 't.parquet'))}, can_have_nan=true)"
    conditions = [Interval("x", low=0, missing=missing), Interval("x", high=9, missing=missing)]
    for condition in [*conditions, Missing("x", negated=not missing)]:
        rule = Rule((condition,), 1)
        expected = rule.fires(pd.read_parquet(tmp_path / "t.parquet")).tolist()
        assert selected(duckdb.connect(), rule, source) == expected


def test_a_common_rule_reads_plainly():
    rule = Rule((Interval("tenure", high=5.5), InSet("plan", ("a", "b"))), 1)
    assert predicate(rule, column_names={"plan": "plan_2"}) == (
        """COALESCE(TRY_CAST("tenure" AS DOUBLE) <= 5.5, FALSE) AND COALESCE("plan_2" IN ('a', 'b'), FALSE)"""
    )


@pytest.mark.parametrize("text", TEXTS)
def test_text_stays_text(text):
    answer = duckdb.connect().execute(f"SELECT {text_literal(text)} AS {quote_name(ODD_NAME)}")
    assert (answer.description[0][0], answer.fetchone()[0]) == (ODD_NAME, text)


def test_refusals_name_the_cause():
    with pytest.raises(RulewoodError, match=r"'oracle'.*'duckdb'"):
        predicate(Rule((), 1), dialect="oracle")
    with pytest.raises(RulewoodError, match="Rename"):
        quote_name("a\0b")
