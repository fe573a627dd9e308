import math
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rulewood import RulesConfig, RulewoodError
from rulewood.rules import Columns, InSet, Interval, Marker, Missing, Rule, RuleSet, merge_conditions
from rulewood.rules.readable import readable_bound, with_readable_bounds

VALUES = [-math.inf, -1.0, 0.0, 0.5, 1.0, 2.0, math.inf]
ROWS = pd.DataFrame({"x": [*VALUES, math.nan, 7.0] * 4, "c": np.repeat(["a", "b", "unseen", None], 9)})
ZERO = Marker(0.0, -1e-35, 1e-35)

bounds = st.none() | st.sampled_from(VALUES)
markers = st.sampled_from([None, None, ZERO])
flags = st.booleans()
conditions = st.one_of(
    st.builds(Interval, st.just("x"), bounds, bounds, flags, flags, flags, markers),
    st.builds(InSet, st.just("x"), st.lists(st.sampled_from([0, 1, 2.0])).map(tuple), flags, flags),
    st.builds(InSet, st.just("c"), st.lists(st.sampled_from(["a", "b", "z"])).map(tuple), flags, flags),
    st.builds(Missing, st.just("x"), flags, markers),
    st.builds(Missing, st.just("c"), flags),
)


def passes(condition, value):
    """The meaning of a condition, written for one plain value."""
    marker = getattr(condition, "marker", None)
    if pd.isna(value) or (marker and marker.low <= value <= marker.high):
        return condition.missing
    if isinstance(condition, Missing):
        return condition.negated
    if isinstance(condition, InSet):
        return (value in condition.labels) != condition.negated
    low, high = condition.low, condition.high
    above = low is None or value > low or (condition.low_closed and value == low)
    return above and (high is None or value < high or (condition.high_closed and value == high))


def ruleset_of(*rules, **settings):
    return RuleSet("0" * 12, "business", "sequential", 1, rules, True, RulesConfig(**settings), ("x", "c"))


@settings(max_examples=400, derandomize=True, deadline=None)
@given(st.lists(conditions, max_size=4))
def test_masks_merging_and_json_keep_one_meaning(parts):
    expected = [all(passes(part, row[part.column]) for part in parts) for row in ROWS.to_dict("records")]
    assert Rule(tuple(parts), 1).fires(ROWS).tolist() == expected
    merged = ruleset_of(Rule(merge_conditions(parts), 1))
    assert merged.rules[0].fires(ROWS).tolist() == expected
    assert RuleSet.from_json(merged.to_json()) == merged


@settings(max_examples=100, derandomize=True, deadline=None)
@given(conditions.filter(lambda c: not isinstance(c, Interval) or (c.low is None) != (c.high is None)))
def test_a_negated_condition_holds_on_the_other_rows(condition):
    assert (condition.negate().mask(Columns(ROWS)) != condition.mask(Columns(ROWS))).all()


def test_conditions_on_one_column_become_one():
    path = [
        Interval("x", high=9, missing=True),
        InSet("c", ("a", "b")),
        Interval("x", low=2),
        InSet("c", ("b",), True),
    ]
    assert Rule(merge_conditions(path), "Yes").text == '(2 < x <= 9) AND (c in {"a"}) -> [Yes]'


@pytest.mark.parametrize(
    ("condition", "text"),
    [
        (Interval("tenure", high=5, missing=True), "tenure <= 5 or missing"),
        (Interval("x", low=0.1 + 0.2), "x > 0.30000000000000004"),
        (Interval("x", 3, 3, low_closed=True), "x = 3"),
        (Interval("x", high=5, marker=ZERO), "x <= 5; 0 counts as missing"),
        (Interval("x", low=5, marker=ZERO), "x > 5"),
        (
            InSet("c", ('say "hi"', "é"), negated=True, missing=True),
            'c not in {"say \\"hi\\"", "é"} or missing',
        ),
        (InSet("c", tuple(range(16))), "c in {0, 1, 2, 3, 4, ... 11 more}"),
        (Missing("a) AND (b", negated=True), '"a) AND (b" is not missing'),
        (InSet("c", (1,), approximate="hashed"), "c in {1}; approximate: hashed"),
    ],
)
def test_text(condition, text):
    assert condition.text == text


def test_the_length_of_a_shown_set_is_a_setting_that_survives_json():
    ruleset = ruleset_of(Rule((InSet("c", ("a", "b", "z")),), 1), max_labels=2, shown_labels=1)
    assert RuleSet.from_json(ruleset.to_json()).rules[0].text == '(c in {"a", ... 2 more}) -> [1]'


@pytest.mark.parametrize(
    ("bound", "values", "expected"),
    [
        (28.500000000000004, [28, 29], 28),
        (1e-35, [0, 1], 0),
        (-1e-35, [-1, 0], -1),
        (0.5, [0, 1], 0),
        (7073.5, [6849, 7298], 7000),
        (8.5, [5, 12], 8),
        (0.30000001, [0.3, 0.31, math.nan], 0.3),
        (0.1 + 0.2, [0.1 + 0.2, np.nextafter(0.1 + 0.2, 1)], 0.1 + 0.2),
        (-2.55, [-2.6, -2.5], -2.6),
        (1.7e308, [1.6e308, math.inf], 1.7e308),
    ],
)
def test_readable_bound(bound, values, expected):
    assert readable_bound(bound, np.array(values, dtype=float)) == expected


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.floats(allow_nan=False), st.lists(st.floats(), max_size=5))
def test_a_readable_bound_splits_the_values_alike_and_is_never_longer(bound, values):
    values = np.array(values)
    short = readable_bound(bound, values)
    assert ((values <= short) == (values <= bound)).all()
    digits = [len(Decimal(repr(number)).normalize().as_tuple().digits) for number in (short, bound)]
    assert digits[0] <= digits[1]


def test_the_models_bound_stays_on_the_condition():
    short = with_readable_bounds(Interval("x", high=0.75, missing=True), Columns(ROWS))
    assert (short.high, short.model_high, short.missing) == (0.7, 0.75, True)


def test_rules_read_arrays_and_numbers_saved_as_text():
    rule = ruleset_of(Rule((Interval("x", low=1),), 1)).rules[0]
    assert rule.fires([[2, "a"], [0, "b"]]).tolist() == [True, False]
    assert rule.fires(pd.DataFrame({"x": ["2", " ", "0.5"]})).tolist() == [True, False, False]


@pytest.mark.parametrize(
    ("condition", "rows", "message"),
    [
        (Interval("x", low=1), {"x": ["2", "many"]}, "must hold numbers, but it holds 'many'"),
        (Interval("tenure", low=1), {"Tenure": [1]}, "Did you mean 'Tenure'"),
        (InSet("c", ("007",)), {"c": [7]}, "Read that column as text"),
    ],
)
def test_rows_that_cannot_be_compared_are_refused(condition, rows, message):
    with pytest.raises(RulewoodError, match=message):
        Rule((condition,), 1).fires(pd.DataFrame(rows))


def test_json_of_another_format_is_refused():
    with pytest.raises(RulewoodError, match="format_version"):
        RuleSet.from_json(ruleset_of().to_json().replace('"format_version":1', '"format_version":2'))
