"""Merging tests that each read one plain column: intervals, sets of labels, and missing values."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TypeVar

import numpy as np

from rulewood.rules.conditions import InSet, Interval, Missing

ColumnTest = Interval | InSet | Missing
_Member = TypeVar("_Member")


def merge_column_tests(tests: Iterable[ColumnTest]) -> list[ColumnTest]:
    """Merge the tests on each column, and drop those that every row passes."""
    return [test for test in map(simplest, merge_pairs(tests, both_tests)) if test is not None]


def merge_pairs(
    members: Iterable[_Member], both: Callable[[_Member, _Member], _Member | None]
) -> list[_Member]:
    """Merge each member into the first earlier one for which `both` gives a result."""
    merged: list[_Member] = []
    for member in members:
        for position, earlier in enumerate(merged):
            if (joined := both(earlier, member)) is not None:
                merged[position] = joined
                break
        else:
            merged.append(member)
    return merged


def both_tests(first: ColumnTest, second: ColumnTest) -> ColumnTest | None:
    """Find one test for `first AND second`, if there is one."""
    if first.column != second.column or getattr(first, "marker", None) != getattr(second, "marker", None):
        return None
    if first == second:
        return first
    merged: ColumnTest
    match first, second:
        case Interval(), Interval():
            merged = _overlap(first, second)
        case InSet(), InSet():
            merged = _common_labels(first, second)
        case (Missing() as test, other) | (other, Missing() as test):
            merged = _with_missing_test(other, test)
        case (InSet(negated=False) as members, Interval() as bounds) | (
            Interval() as bounds,
            InSet(negated=False) as members,
        ) if not any(isinstance(label, str) for label in members.labels):
            inside = bounds.contains(np.array(members.labels, dtype=np.float64))
            labels = tuple(label for label, kept in zip(members.labels, inside, strict=True) if kept)
            merged = replace(members, labels=labels, missing=members.missing and bounds.missing)
        case _:
            return None
    approximate = first.approximate or second.approximate
    return replace(merged, approximate=approximate) if approximate else merged


def _overlap(first: Interval, second: Interval) -> Interval:
    # At equal bounds the open one is the tighter.
    above = max(first, second, key=lambda c: (-math.inf, -1) if c.low is None else (c.low, not c.low_closed))
    below = min(first, second, key=lambda c: (math.inf, 2) if c.high is None else (c.high, c.high_closed))
    return replace(
        above,
        high=below.high,
        high_closed=below.high_closed,
        model_high=below.model_high,
        missing=first.missing and second.missing,
    )


def _common_labels(first: InSet, second: InSet) -> InSet:
    labels = members_of_both(first.labels, first.negated, second.labels, second.negated)
    negated, missing = first.negated and second.negated, first.missing and second.missing
    return InSet(first.column, labels, negated, missing, order=first.order or second.order)


def members_of_both(
    first: tuple[_Member, ...], not_first: bool, second: tuple[_Member, ...], not_second: bool
) -> tuple[_Member, ...]:
    """The members to list for the AND of two sets, which is negated only when both are."""
    if not_first:
        return first + second if not_second else members_of_both(second, False, first, True)
    others = set(second)
    return tuple(member for member in first if (member in others) != not_second)


def _with_missing_test(other: ColumnTest, test: Missing) -> ColumnTest:
    if test.missing != other.missing and (test.missing or isinstance(other, Missing)):
        return _never(test.column)
    return test if test.missing or isinstance(other, Missing) else replace(other, missing=False)


def _never(column: str) -> InSet:
    return InSet(column, ())


def simplest(condition: ColumnTest) -> ColumnTest | None:
    """The plainest form of a condition; None when every row passes it."""
    if isinstance(condition, Interval):
        if condition.high == math.inf and condition.high_closed:
            condition = replace(condition, high=None, model_high=None)
        no_value, any_value = condition.is_empty, condition.low is None and condition.high is None
    elif isinstance(condition, InSet) and not condition.labels and not condition.approximate:
        # An approximate set may lack labels, so an empty one stays, with its mark.
        no_value, any_value = not condition.negated, condition.negated
    else:
        return condition
    if any_value and condition.missing:
        return None
    if no_value and not condition.missing:
        return _never(condition.column)
    if any_value or no_value:
        marker = condition.marker if isinstance(condition, Interval) else None
        test = Missing(condition.column, any_value, marker, approximate=condition.approximate)
        return replace(test, of_numbers=isinstance(condition, Interval))
    return condition
