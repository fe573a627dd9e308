"""Bringing a list within the limit by dropping rules, tightening bounds and adding conditions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rulewood.arrays import Bools, Floats
from rulewood.engines.impact.judge import Judge
from rulewood.engines.job import Job
from rulewood.rules import Condition, Interval, Rule, merge_conditions

_MOST_STEPS = 30
_KEPT_SHARES = np.array([0.95, 0.9, 0.8, 0.7, 0.55, 0.4, 0.25])
# Of the list's merit. Without a price, conditions would pick off single rows of a group, which Test never repeats.
_BOUND_COST, _CONDITION_COST = 0.003, 0.015


@dataclass(frozen=True, eq=False)
class _Step:
    rules: list[Rule]
    sums: Floats
    cost: float


class Narrowing:
    """Every step only takes flags away, so it reads only the rows that the first list flags."""

    def __init__(self, job: Job, judge: Judge, rules: Sequence[Rule], spare: Sequence[Condition]) -> None:
        """`spare` are the conditions that a rule may gain."""
        self._job, self._judge, self._spare = job, judge, spare
        self._rows = np.flatnonzero(job.flags(rules))
        self._columns = job.train.columns.take(self._rows)
        self._masks: dict[Condition, Bools] = {}
        self._start = _Step(list(rules), judge.sums(self._rows), 0.0)
        self._scale = abs(judge.merit(self._start.sums))

    def lists(self) -> list[tuple[float, list[Rule]]]:
        """Take the cheapest steps towards the limit. Give each list on the way that keeps it, after its worth."""
        judge, current = self._judge, self._start
        if judge.allows(current.sums):
            return [(self._worth(current), current.rules)]
        found = []
        for _ in range(_MOST_STEPS):
            steps, distance = list(self._steps(current)), judge.distance(current.sums)
            found += [(self._worth(step), step.rules) for step in steps if judge.allows(step.sums)]
            nearer = [
                (step, distance - left)
                for step in steps
                if 0 < (left := judge.distance(step.sums)) < distance
            ]
            if not nearer:
                break
            worth, least = self._worth(current), _BOUND_COST * self._scale + 1e-9
            current, _ = max(nearer, key=lambda pair: pair[1] / max(worth - self._worth(pair[0]), least))
        return found

    def _worth(self, step: _Step) -> float:
        return self._judge.merit(step.sums) - step.cost * self._scale

    def _fires(self, conditions: Sequence[Condition]) -> Bools:
        for condition in conditions:
            if condition not in self._masks:
                self._masks[condition] = condition.mask(self._columns)
        return np.asarray(np.logical_and.reduce([self._masks[each] for each in conditions]))

    def _steps(self, current: _Step) -> Iterator[_Step]:
        fired = np.array([self._fires(rule.conditions) for rule in current.rules])
        once = fired.sum(axis=0) == 1
        for place, rule in enumerate(current.rules):
            before, after, own = current.rules[:place], current.rules[place + 1 :], fired[place] & once
            if before or after:
                yield _Step([*before, *after], current.sums - self._judge.sums(self._rows[own]), current.cost)
            for condition in (*self._tighter_bounds(rule, fired[place]), *self._spare):
                lost = own & ~self._fires([condition])
                if lost.any() and (narrower := self._with(rule, condition)):
                    cost = _CONDITION_COST if len(narrower.conditions) > len(rule.conditions) else _BOUND_COST
                    sums = current.sums - self._judge.sums(self._rows[lost])
                    yield _Step([*before, narrower, *after], sums, current.cost + cost)

    def _with(self, rule: Rule, condition: Condition) -> Rule | None:
        """The rule with one more condition, if it is then short, supported and within the constraints."""
        config = self._job.config
        narrower = replace(rule, conditions=merge_conditions([*rule.conditions, condition]))
        support = np.count_nonzero(self._fires([*rule.conditions, condition]))
        fits = len(narrower.conditions) <= config.max_conditions and support >= config.acceptance.min_support
        return narrower if fits and not self._job.constraints.broken_by([narrower]) else None

    def _tighter_bounds(self, rule: Rule, fired: Bools) -> Iterator[Interval]:
        """Move each bound inwards, to round numbers that keep some of the rule's rows."""
        for each in () if self._job.config.exact_bounds else rule.conditions:
            if not isinstance(each, Interval) or each.marker:
                continue
            values = self._columns.numbers(each.column)[fired]
            if not len(values := values[np.isfinite(values)]) or not (span := np.ptp(values)):
                continue
            digits = 2 - int(np.floor(np.log10(np.subtract(*np.quantile(values, [0.75, 0.25])) or span)))
            plain = replace(each, model_low=None, model_high=None)
            for share in _KEPT_SHARES:
                low, high = (
                    round(float(q), digits - 1)
                    for q in np.quantile(values, [1 - share, share], method="nearest")
                )
                if each.low is not None and low > each.low:
                    yield replace(plain, low=low, low_closed=False)
                if each.high is not None and high < each.high:
                    yield replace(plain, high=high, high_closed=True)
