"""Merging an AND of conditions into one condition per column, with the same meaning on every row."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import TypeVar

import numpy as np

from rulewood.rules.conditions import InSet, Interval, Missing
from rulewood.rules.fuzzy import Fuzzy, FuzzyLabel
from rulewood.rules.kinds import Condition
from rulewood.rules.linear import Linear
from rulewood.rules.tuples import InTuples

_Member = TypeVar("_Member")


def merge_conditions(conditions: Iterable[Condition]) -> tuple[Condition, ...]:
    """Merge conditions on the same column and drop those that every row passes, keeping their order.

    Two conditions stay apart only where no single one says the same, as `x > 3` with `x not in {7}`.
    """
    merged: list[Condition] = []
    for condition in conditions:
        for position, earlier in enumerate(merged):
            both = _both(earlier, condition) if earlier.columns == condition.columns else None
            if both is not None:
                merged[position] = both
                break
        else:
            merged.append(condition)
    plainer = [one for whole in merged for one in (whole.factors if isinstance(whole, InTuples) else [whole])]
    if plainer != merged:
        return merge_conditions(plainer)
    simplest = (_simplest(condition) for condition in merged)
    return tuple(condition for condition in simplest if condition is not None)


def _both(first: Condition, second: Condition) -> Condition | None:
    """One condition for `first AND second`, if there is one."""
    if isinstance(first, Fuzzy | FuzzyLabel) or isinstance(second, Fuzzy | FuzzyLabel):
        return None  # Memberships multiply, so even a repeated one counts.
    if first == second:
        return first
    if getattr(first, "marker", None) != getattr(second, "marker", None):
        return None
    merged: Condition
    match first, second:
        case Interval(), Interval():
            merged = _overlap(first, second)
        case InSet(), InSet():
            merged = _common_labels(first, second)
        case InTuples(), InTuples() if first.parts == second.parts:
            tuples = _in_both(first.tuples, first.negated, second.tuples, second.negated)
            merged = InTuples(first.parts, tuples, first.negated and second.negated)
        case Linear(), Linear() if (first.terms, first.above) == (second.terms, second.above):
            bound = (max if first.above else min)(first.bound, second.bound)
            merged = replace(first, bound=bound, missing=first.missing and second.missing)
        case (InTuples() | Linear(), _) | (_, InTuples() | Linear()):
            return None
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
    labels = _in_both(first.labels, first.negated, second.labels, second.negated)
    negated, missing = first.negated and second.negated, first.missing and second.missing
    return InSet(first.column, labels, negated, missing, order=first.order or second.order)


def _in_both(
    first: tuple[_Member, ...], not_first: bool, second: tuple[_Member, ...], not_second: bool
) -> tuple[_Member, ...]:
    """The members to list for the AND of two sets, which is negated only when both are."""
    if not_first:
        return first + second if not_second else _in_both(second, False, first, True)
    others = set(second)
    return tuple(member for member in first if (member in others) != not_second)


def _with_missing_test(other: Interval | InSet | Missing, test: Missing) -> Condition:
    if test.missing != other.missing and (test.missing or isinstance(other, Missing)):
        return _never(test.column)
    return test if test.missing or isinstance(other, Missing) else replace(other, missing=False)


def _never(column: str) -> InSet:
    return InSet(column, ())


def _simplest(condition: Condition) -> Condition | None:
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
