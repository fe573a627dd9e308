"""How telling a segment's change is, and making its rule as plain as the evidence allows."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import xlogy

from rulewood.arrays import Bools, Floats, Ints
from rulewood.change.entities import Clumps
from rulewood.engines.job import Job
from rulewood.rules import Condition, InSet, Interval, Rule
from rulewood.rules.shares import GREW

_PRIOR_ROWS = 2.0
# Of a segment and its complement, the one that grew is named, unless the other is far the more telling.
_GROWTH_FIRST = 2.0
# Quantiles, closer together in the tails.
_BOUNDS_TRIED = 1 / (1 + np.exp(np.linspace(7, -7, 50)))
_MOST_LABELS_TRIED = 8


class Direction:
    """The search rows, seen for growth or for shrinking."""

    def __init__(self, job: Job, clumps: Clumps) -> None:
        self.job, self.columns, self.clumps = job, job.train.columns, clumps
        self.own: Bools = job.outcome == 1
        """The rows of the table in which such a segment is the commoner."""
        self.base_rate = float(self.own.mean())
        # In deviance: about what the best of all conditions gains by chance.
        self._condition_cost = 4 + 2 * math.log(len(job.features))
        self._masks: dict[Condition, Bools] = {}

    def fires(self, conditions: tuple[Condition, ...]) -> Bools:
        for condition in conditions:
            if condition not in self._masks:
                self._masks[condition] = condition.mask(self.columns)
        return np.asarray(
            np.logical_and.reduce([np.ones_like(self.own), *(self._masks[each] for each in conditions)])
        )

    def beyond_chance(self, rule: Rule, evidence: float) -> float:
        """What is left of a deviance once rows that move together count as one, and the search is paid for."""
        return evidence / self.clumps.size(rule.columns) - self._cost(rule)

    def _cost(self, rule: Rule) -> float:
        """The deviance that a search gives a rule of this length by chance."""
        return self._condition_cost * sum(map(_length, rule.conditions))

    def evidence(self, hits: Ints, rows: Ints) -> Floats:
        """The deviance in segments' own rows, which unlike that of all rows favours one over its complement."""
        counts = (hits > rows * self.base_rate) & (rows >= self.job.config.acceptance.min_support)
        return np.where(counts, deviance(hits, rows, np.array(self.base_rate)), 0)


@dataclass(frozen=True, eq=False)
class Segment:
    rule: Rule
    direction: Direction

    @cached_property
    def fired(self) -> Bools:
        return self.direction.fires(self.rule.conditions)

    @cached_property
    def _counts(self) -> tuple[int, int]:
        return int(np.count_nonzero(self.fired & self.direction.own)), int(np.count_nonzero(self.fired))

    @cached_property
    def evidence(self) -> float:
        """The deviance beyond chance."""
        return self.direction.beyond_chance(
            self.rule, float(self.direction.evidence(*map(np.array, self._counts)))
        )

    def interest(self) -> float:
        """The log of its factor, steadied, times the evidence that the check rows can give, in standard errors."""
        (hits, rows), base = self._counts, self.direction.base_rate
        prior = _PRIOR_ROWS / min(base, 1 - base)
        factor = (hits / base + prior) / ((rows - hits) / (1 - base) + prior)
        favour = _GROWTH_FIRST if self.rule.target_class == GREW else 1
        checked = self.direction.clumps.checked_share(self.rule.columns)
        return favour * math.log(factor) * math.sqrt(max(self.evidence, 0) * checked)

    def polished(self) -> "Segment":
        """Drop or restate one condition at a time, while that adds evidence. Engines aim at precision instead."""
        best = max([self, *self._neighbours()], key=lambda each: each.evidence)
        return self if best is self else best.polished()

    def _neighbours(self) -> Iterator["Segment"]:
        conditions = self.rule.conditions
        for place, condition in enumerate(conditions):
            before, after = conditions[:place], conditions[place + 1 :]
            restated = [(other,) for other in self._restated(condition, before + after)]
            for middle in [*restated, ()] if before or after else restated:
                yield Segment(replace(self.rule, conditions=before + middle + after), self.direction)

    def _restated(self, condition: Condition, others: tuple[Condition, ...]) -> Iterator[Condition]:
        if isinstance(condition, InSet) and not condition.negated and not condition.order:
            labels = condition.labels if 1 < len(condition.labels) <= _MOST_LABELS_TRIED else ()
            yield from (replace(condition, labels=(label,)) for label in labels)
        if isinstance(condition, Interval) and not self.direction.job.config.exact_bounds:
            rows = np.flatnonzero(self.direction.fires(others))
            values = self.direction.columns.numbers(condition.column)[rows]
            known = np.isfinite(values)
            yield from self._best_bounds(condition.column, values[known], self.direction.own[rows][known])

    def _best_bounds(self, column: str, values: Floats, own: Bools) -> Iterator[Interval]:
        """The best round lower bound alone, and the best upper one."""
        if not own.any():
            return
        edges = round_edges(values[own], _BOUNDS_TRIED)
        hits, rows = (np.sort(each).searchsorted([*edges, np.inf], "right") for each in (values[own], values))
        above = self.direction.evidence(hits[-1] - hits[:-1], rows[-1] - rows[:-1])
        yield Interval(column, low=float(edges[above.argmax()]))
        yield Interval(column, high=float(edges[self.direction.evidence(hits[:-1], rows[:-1]).argmax()]))


def deviance(hits: Floats | Ints, rows: Floats | Ints, rate: Floats) -> Floats:
    """Twice the log of how much likelier these counts are under their own rate than under `rate`."""
    misses = rows - hits
    own = xlogy(hits, hits) + xlogy(misses, misses) - xlogy(rows, rows)
    return np.asarray(2 * (own - xlogy(hits, rate) - xlogy(misses, 1 - rate)))


def round_edges(values: Floats, shares: Floats) -> Floats:
    """Distinct quantiles, rounded to a tenth or less of the spread of the middle half."""
    # For so many quantiles, sorting is quicker than the partitions of `np.quantile`.
    low, high, *edges = np.sort(values)[((len(values) - 1) * np.r_[0.25, 0.75, shares]).astype(np.int64)]
    decimals = 1 - math.floor(math.log10(high - low)) if high > low else 12
    return np.unique([round(float(edge), decimals) + 0.0 for edge in edges])


def _length(condition: Condition) -> float:
    """A second bound, or a choice of several labels, leaves chance more room than one plain condition does."""
    if isinstance(condition, Interval):
        return 1.0 if condition.low is None or condition.high is None else 1.75
    return min(0.5 + len(condition.labels) / 4, 2.0) if isinstance(condition, InSet) else 0.75
