"""Merging an AND of conditions into one condition per column, with the same meaning on every row."""

from collections.abc import Iterable
from dataclasses import replace

from rulewood.rules.column_tests import ColumnTest, both_tests, members_of_both, merge_pairs, simplest
from rulewood.rules.fuzzy import Fuzzy, FuzzyLabel
from rulewood.rules.kinds import Condition
from rulewood.rules.linear import Linear
from rulewood.rules.tuples import InTuples


def merge_conditions(conditions: Iterable[Condition]) -> tuple[Condition, ...]:
    """Merge conditions on the same column and drop those that every row passes, keeping their order.

    Two conditions stay apart only where no single one says the same, as `x > 3` with `x not in {7}`.
    """
    merged = merge_pairs(conditions, _both)
    plainer = [one for whole in merged for one in (whole.factors if isinstance(whole, InTuples) else [whole])]
    if plainer != merged:
        return merge_conditions(plainer)
    kept = (simplest(each) if isinstance(each, ColumnTest) else each for each in merged)
    return tuple(condition for condition in kept if condition is not None)


def _both(first: Condition, second: Condition) -> Condition | None:
    """One condition for `first AND second`, if there is one."""
    if first.columns != second.columns:
        return None
    if isinstance(first, ColumnTest) and isinstance(second, ColumnTest):
        return both_tests(first, second)
    if isinstance(first, Fuzzy | FuzzyLabel) or isinstance(second, Fuzzy | FuzzyLabel):
        return None  # Memberships multiply, so even a repeated one counts.
    if first == second:
        return first
    merged: Condition
    match first, second:
        case InTuples(), InTuples() if first.parts == second.parts:
            tuples = members_of_both(first.tuples, first.negated, second.tuples, second.negated)
            merged = InTuples(first.parts, tuples, first.negated and second.negated)
        case Linear(), Linear() if (first.terms, first.above) == (second.terms, second.above):
            bound = (max if first.above else min)(first.bound, second.bound)
            merged = replace(first, bound=bound, missing=first.missing and second.missing)
        case _:
            return None
    approximate = first.approximate or second.approximate
    return replace(merged, approximate=approximate) if approximate else merged
