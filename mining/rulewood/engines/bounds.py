"""Settling a rule that the search has found: its bounds on the raw values, and whether a missing value passes.

The search sees a few dozen thresholds a column. Here each bound moves to where the labels clearly put it, and is
then made as round as the evidence allows.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from math import ceil, floor, isfinite

import numpy as np

from rulewood.arrays import Bools, Floats
from rulewood.rules import Columns, Condition, InSet, Interval, Missing, Rule

# In standard errors. A move is the best of thousands, so it needs more than the other two.
_Z_TO_MOVE = 3.0
_Z_AGAINST_ROUNDING = 2.0
_Z_FOR_MISSING = 1.0
# A rounder bound may be expected to lose this share of the cost of a condition, or this many standard errors,
# but never more than that cost.
_LEAST_ROUNDING_LOSS, _Z_OF_ROUNDING_LOSS = 0.15, 0.3
_LEAST_MISSING_ROWS = 5
_MOST_DIGITS = 8


@dataclass(frozen=True, eq=False)
class Stakes:
    """For each row, what a set gains when one of its rules covers that row too."""

    amounts: Floats
    """Shaped (3, rows): the gain by the label, the gain by the estimated risk, and the variance of the first."""

    @classmethod
    def of(cls, observed: Floats, expected: Floats, swing: Floats) -> "Stakes":
        """`swing` is the gain on a positive times that on a negative: the variance where covering breaks even."""
        return cls(np.array([observed, expected, (np.abs(swing) + observed**2) / 2]))

    def times(self, factor: Floats | Bools) -> "Stakes":
        amounts = self.amounts * factor
        amounts[2] *= factor
        return Stakes(amounts)


def settled(
    rule: Rule,
    rows: Columns,
    stakes: Stakes,
    allowed: Callable[[Rule], bool] | None = None,
    *,
    keep_missing: bool = False,
) -> Rule:
    """The rule with each condition settled in turn. Stakes are in units of the cost of a condition.

    A bound changes only to one that is `allowed`. With `keep_missing`, a missing value stays on its side.
    """
    masks = [condition.mask(rows) for condition in rule.conditions]
    for place, condition in enumerate(rule.conditions):
        others = np.logical_and.reduce([np.ones(len(rows), np.bool_), *masks[:place], *masks[place + 1 :]])

        def with_condition(new: Condition, rule: Rule = rule, place: int = place) -> Rule:
            return replace(rule, conditions=(*rule.conditions[:place], new, *rule.conditions[place + 1 :]))

        if isinstance(condition, Interval | InSet) and condition.missing and not keep_missing:
            condition = _on_evidence(condition, rows, stakes.amounts, others & masks[place])
        if isinstance(condition, Interval):
            for is_low in (True, False):
                choices = _other_bounds(condition, is_low, rows, others, stakes)
                condition = next(
                    (new for new in choices if not allowed or allowed(with_condition(new))), condition
                )
        rule, masks[place] = with_condition(condition), condition.mask(rows)
    return rule


def _on_evidence(condition: Interval | InSet, rows: Columns, amounts: Floats, covered: Bools) -> Condition:
    """Of `x > 5 or missing`, only the part or parts whose own rows speak for the rule."""

    def speak_for_it(some: Bools) -> bool:
        observed, _, variance = amounts[:, some]
        enough = np.count_nonzero(variance) >= _LEAST_MISSING_ROWS
        return bool(enough and observed.sum() > _Z_FOR_MISSING * variance.sum() ** 0.5)

    closed = replace(condition, missing=False)
    present = closed.mask(rows)
    if not speak_for_it(covered & ~present):
        return closed
    if speak_for_it(covered & present):
        return condition
    if isinstance(condition, InSet):
        return Missing(condition.column)
    return Missing(condition.column, marker=condition.marker, of_numbers=True)


def _other_bounds(
    condition: Interval, is_low: bool, rows: Columns, others: Bools, stakes: Stakes
) -> Iterator[Interval]:
    """The condition with each bound that would serve on one side, the roundest first."""
    start = condition.low if is_low else condition.high
    if start is None or not isfinite(start):
        return

    def with_bound(bound: float | None) -> Interval:
        return replace(condition, low=bound) if is_low else replace(condition, high=bound)

    reach = np.flatnonzero(others & replace(with_bound(None), missing=False).mask(rows))
    values = rows.numbers(condition.column)[reach]
    rising = np.argsort(values)
    cuts = _Cuts(values[rising], stakes.amounts.take(reach[rising], axis=1), is_low)
    if not cuts.divides(start):
        return
    best = cuts.clearly_better(start)
    for bound in _round_numbers(best, *cuts.gap(best)):
        if cuts.divides(bound) and cuts.does_as_well(bound, best, by_labels=best != start):
            yield with_bound(bound)
    yield with_bound(best)


class _Cuts:
    """What a rule gains at each place that one of its bounds can take."""

    def __init__(self, values: Floats, amounts: Floats, is_low: bool) -> None:
        self._values = values
        self._below = np.zeros((3, len(values) + 1))
        np.cumsum(amounts, axis=1, out=self._below[:, 1:])
        # A lower bound covers the rows above it, so it loses what lies below.
        self._below[:2] *= -1 if is_low else 1

    def _place(self, bound: float) -> int:
        return int(self._values.searchsorted(bound, side="right"))

    def divides(self, bound: float) -> bool:
        return 0 < self._place(bound) < len(self._values)

    def gap(self, bound: float) -> tuple[float, float]:
        """The values on either side of a bound."""
        below, above = self._values[self._place(bound) - 1 :][:2].tolist()
        return below, above

    def clearly_better(self, bound: float) -> float:
        """The bound that the labels prefer beyond chance, or else the given one."""
        places = np.flatnonzero(self._values[1:] > self._values[:-1]) + 1
        observed, _, variance = self._below.take(places, axis=1) - self._below[:, [self._place(bound)]]
        margin = observed - _Z_TO_MOVE * np.sqrt(np.abs(variance))
        if margin.max() <= 1e-9:
            return bound
        better = float(self._values[places[np.where(margin > 1e-9, observed + margin, -np.inf).argmax()] - 1])
        return better if isfinite(better) else bound

    def does_as_well(self, bound: float, best: float, by_labels: bool) -> bool:
        """`by_labels` when the estimated risk has missed this edge, and so cannot judge a change to it."""
        observed, expected, variance = self._below[:, self._place(bound)] - self._below[:, self._place(best)]
        error = abs(variance) ** 0.5
        loss = -observed if by_labels else min(-expected, -(expected + observed) / 2)
        bearable = min(max(_LEAST_ROUNDING_LOSS, _Z_OF_ROUNDING_LOSS * error), 1.0)
        return bool(loss <= bearable and -observed <= _Z_AGAINST_ROUNDING * error)


def _round_numbers(bound: float, below: float, above: float) -> Iterator[float]:
    """Numbers near a bound, the roundest first: 0, then 3000, 3500, 3300, 3250, 3270 and so on for 3265.98.

    They end with the first that lies in the bound's own gap between values.
    """
    yield 0.0
    spelled = Decimal(repr(bound))
    for power in range(spelled.adjusted(), spelled.adjusted() - _MOST_DIGITS, -1):
        for step in (Decimal(1).scaleb(power), Decimal(5).scaleb(power - 1)):
            near = {floor(spelled / step) * step, ceil(spelled / step) * step}
            numbers = sorted(
                map(float, near),
                key=lambda number: (not below <= number < above, abs(number - bound), number),
            )
            yield from numbers
            if below <= numbers[0] < above:
                return
