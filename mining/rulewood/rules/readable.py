"""Readable bounds: the shortest number that splits the mining values as the model's bound does."""

import math
from dataclasses import replace
from decimal import Decimal

import numpy as np

from rulewood.arrays import Floats
from rulewood.rules.columns import Columns
from rulewood.rules.conditions import InSet, Interval, Missing
from rulewood.rules.kinds import Condition
from rulewood.rules.linear import Linear
from rulewood.rules.tuples import InTuples

_FLOAT64_DIGITS = 17
_SCOUTED_VALUES = 1_000
# So many stay in the processor's cache from one comparison to the next.
_VALUES_PER_BLOCK = 1 << 16


def with_readable_bounds(condition: Condition, columns: Columns) -> Condition:
    """The condition with each `>` and `<=` bound shortened, or gone if it parts no values.

    It selects the same rows of `columns`.
    """
    if isinstance(condition, InSet):
        return replace(condition, order=columns.order(condition.column) or condition.order)
    if isinstance(condition, Linear):
        return replace(condition, bound=readable_bound(condition.bound, condition.values(columns)))
    if isinstance(condition, InTuples):
        parts = (
            _shortened(part, columns) if isinstance(part, Interval) else part for part in condition.parts
        )
        return replace(condition, parts=tuple(parts))
    if isinstance(condition, Interval):
        condition = _without_idle_bounds(_shortened(condition, columns), columns)
    return _zero_as_a_number(condition, columns) if isinstance(condition, Missing) else condition


def _values(condition: Interval | Missing, columns: Columns) -> Floats:
    """The column without the cells that the condition's marker stands for."""
    values = columns.numbers(condition.column)
    return values[~condition.marker.mask(values)] if condition.marker else values


def _without_idle_bounds(condition: Interval, columns: Columns) -> Interval | Missing:
    """Libraries part missing values from the rest with a bound beyond all values, which says nothing."""
    values = _values(condition, columns)
    first, bounds = (
        values[:_SCOUTED_VALUES],
        [each for each in (condition.low, condition.high) if each is not None],
    )
    if bounds and all((first < bound).any() and (first > bound).any() for bound in bounds):
        return condition
    ends = np.array([np.fmin.reduce(values, initial=np.nan), np.fmax.reduce(values, initial=np.nan)])
    if np.isnan(ends).any():
        return condition
    above, below = replace(condition, high=None), replace(condition, low=None)
    pass_low, pass_high = above.contains(ends), below.contains(ends)
    all_pass, none_pass = pass_low.all() and pass_high.all(), not (pass_low.any() and pass_high.any())
    if all_pass or none_pass:
        absent = Missing(condition.column, not condition.missing, condition.marker, of_numbers=True)
        is_missing_test = none_pass == condition.missing
        return replace(absent, approximate=condition.approximate) if is_missing_test else condition
    return below if pass_low.all() else above if pass_high.all() else condition


def _zero_as_a_number(condition: Missing, columns: Columns) -> Interval | Missing:
    """Where 0 counts as missing in a column of flags or counts, `is not missing` means `> 0`."""
    marker = condition.marker
    if marker is None or marker.value != 0:
        return condition
    if not np.array_equal(
        columns.numbers(condition.column) <= 0, marker.mask(columns.numbers(condition.column))
    ):
        return condition
    above_zero = Interval(condition.column, low=0.0, approximate=condition.approximate)
    return above_zero if condition.negated else above_zero.negate()


def _shortened(condition: Interval, columns: Columns) -> Interval:
    values, short = _values(condition, columns), condition
    if condition.low is not None and not condition.low_closed:
        short = replace(short, low=readable_bound(condition.low, values), model_low=condition.low)
    if condition.high is not None and condition.high_closed:
        short = replace(short, high=readable_bound(condition.high, values), model_high=condition.high)
    # Two bounds in one gap between values would meet, and shut out new values that the model lets in.
    return condition if short.is_empty else short


def readable_bound(bound: float, values: Floats) -> float:
    """The number with the fewest digits for which `values <= it` equals `values <= bound`.

    Decimal places count first, then significant digits, of which zero has none.
    A tie goes to the number nearest to `bound`, then to the lower one.
    """
    if not math.isfinite(bound):
        return bound
    below, above = _gap_around(bound, values)
    if below <= 0 < above:
        return 0.0
    spelled = Decimal(repr(float(bound)))
    # From the bound's leading digit, or from whole numbers, down to its last digit.
    for power in range(max(spelled.adjusted(), 0), spelled.adjusted() - _FLOAT64_DIGITS, -1):
        steps = spelled.scaleb(-power)
        nearest = [Decimal(math.floor(steps)).scaleb(power), Decimal(math.ceil(steps)).scaleb(power)]
        fitting = [number for number in nearest if below <= float(number) < above and math.isfinite(number)]
        if fitting:
            return float(min(fitting, key=lambda number: abs(number - spelled)))
    return bound


def _gap_around(bound: float, values: Floats) -> tuple[float, float]:
    """The highest value that passes `<= bound`, and the lowest that does not."""
    below, above = -np.inf, np.inf
    # The first few values narrow the gap so much that hardly any of the rest lie in it.
    for block in np.split(values, range(_SCOUTED_VALUES, len(values), _VALUES_PER_BLOCK)):
        inside = block[np.flatnonzero((block > below) & (block < above))]
        below, above = inside[inside <= bound].max(initial=below), inside[inside > bound].min(initial=above)
    return below, above
