"""The `sequential` engine: a short first-match list, chosen as a whole."""

from collections.abc import Sequence

import numpy as np

from rulewood.engines.job import Job, Proposal
from rulewood.search import kernels
from rulewood.search.encoding import Literals
from rulewood.search.lists import search_set
from rulewood.search.search import Amounts, Found, Search, as_bitset

import os
# In average precision or F1: what a condition must add to stay.
_CONDITION_COST = float(os.environ.get("COST", 1e-4))
# Imagined rows at the base rate, which keep a small pure rule from looking perfect.
_PRIOR_ROWS = float(os.environ.get("PRIOR", 5))
MINP = float(os.environ.get("MINP", 1))


def sequential(job: Job) -> Proposal:
    search = job.start_search()
    if job.config.kind == "business":
        found = search_set(search, _Ranking(job, search), job.config.max_rules)
    else:
        mirror = _Mirror(job, search)
        found = mirror.in_order(search_set(search, mirror, job.config.max_rules))
    # The search sees support through its sample, so the gate is applied again on all rows.
    least = job.config.acceptance.min_support
    rules = [job.rule(literals) for literals in found]
    kept = tuple(rule for rule in rules if (rule.fires(job.train.columns) & job.truth.labelled).sum() >= least)
    reason = f"No rule that covers min_support={least} Train rows has a precision above the base rate."
    return Proposal(kept, ordered=True, stopped=search.stopped, empty_reason=None if kept else reason)


class _Ranking:
    """Judges a list by its average precision, when each row is ranked by the first rule that it fires."""

    def __init__(self, job: Job, search: Search) -> None:
        self._job, self._search = job, search
        self._amounts = Amounts.of(job.mass * job.sample.target, job.mass)

    def candidates(self, others: Sequence[Literals], starts: Sequence[Literals], fresh: int) -> list[Found]:
        base_rate = self._job.base_rate
        goal = self._search.goal(
            kernels.LIST_PRECISION,
            self._amounts,
            [_PRIOR_ROWS * base_rate, _PRIOR_ROWS, base_rate * MINP],
            min_mass=self._job.config.acceptance.min_support,
            condition_cost=_CONDITION_COST,
            after=others,
        )
        precision = (np.cumsum(goal.gains) + _PRIOR_ROWS * base_rate) / (np.cumsum(goal.masses) + _PRIOR_ROWS)
        without = goal.gains @ precision / goal.gains.sum()
        return [found for found in self._search.improve(goal, starts, fresh) if found.score > without]


class _Mirror:
    """Judges a set by the F1 of the rows that any of its rules covers, against the model's decisions."""

    def __init__(self, job: Job, search: Search) -> None:
        self._job, self._search = job, search
        self._amounts = Amounts.of(job.mass * job.sample.target, job.mass)

    def candidates(self, others: Sequence[Literals], starts: Sequence[Literals], fresh: int) -> list[Found]:
        segment, sums = self._search.segments(self._amounts, others)
        gains, masses = self._amounts.unpack(sums)
        hits, mass, positives = gains[:-1].sum(), masses[:-1].sum(), gains.sum()
        goal = self._search.goal(
            kernels.UNION_F1,
            self._amounts,
            [hits, mass, positives],
            min_mass=self._job.config.acceptance.min_support,
            condition_cost=_CONDITION_COST,
            active=as_bitset(segment == len(others)),
        )
        without = 2 * hits / (mass + positives)
        return [found for found in self._search.improve(goal, starts, fresh) if found.score > without]

    def in_order(self, rules: list[Literals]) -> list[Literals]:
        """Order cannot change what the set covers, so each place goes to the rule that then adds most."""
        ordered: list[Literals] = []

        def agreement_with(rule: Literals) -> float:
            gains, masses = self._amounts.unpack(self._search.segments(self._amounts, [*ordered, rule])[1])
            return float(gains[:-1].sum() / (masses[:-1].sum() + gains.sum()))

        while len(ordered) < len(rules):
            ordered.append(max((rule for rule in rules if rule not in ordered), key=agreement_with))
        return ordered
