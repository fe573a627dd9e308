"""Other versions of an old rule: with a bound moved, or narrowed by one more condition."""

from collections.abc import Iterator
from dataclasses import replace

from rulewood.arrays import Bools
from rulewood.engines.bounds import settled
from rulewood.engines.job import Job
from rulewood.rules import Condition, Interval, Rule, merge_conditions
from rulewood.search.objectives import Pricing, ProfitObjective
from rulewood.search.search import as_bitset


class Retuner:
    def __init__(self, job: Job, condition_cost: float) -> None:
        """`condition_cost` is in the unit of the job's worth."""
        self._job, self._search, self._cost = job, job.start_search(), condition_cost
        worth = job.worth.expected
        self._objective = ProfitObjective(
            self._search, worth, job.mass, job.sample.label, condition_cost, 0.0
        )

    def versions(self, rule: Rule, at_stake: Bools, price: float, *, may_widen: bool) -> Iterator[Rule]:
        """The rule as it would do best on the Train rows `at_stake`, if flagging one costs `price`."""
        job = self._job
        at_stake = at_stake[job.sample.positions]
        if may_widen and not set(rule.columns) & set(job.config.exclude_columns):
            stakes = job.worth.stakes(price).times(job.mass * at_stake / self._cost)
            moved = settled(rule, job.search_rows, stakes)
            if moved.conditions != rule.conditions:
                yield replace(moved, where=None)
        self._objective.pricing = Pricing(price)
        active = as_bitset(at_stake & rule.fires(job.search_rows))
        goal = self._objective.goal([])._replace(active=active, max_conditions=1)
        for found in self._search.improve(goal, [()])[:1]:
            added = job.rule(found.literals)
            if job.follows_the_rows:
                own = at_stake & rule.fires(job.search_rows)
                added = settled(
                    added, job.search_rows, job.worth.stakes(price).times(job.mass * own / self._cost)
                )
            conditions = merge_conditions([*rule.conditions, *map(job.readable, added.conditions)])
            if conditions != rule.conditions:
                yield replace(rule, conditions=conditions, where=None)


def as_retuning(old: Rule, new: Rule, *, may_widen: bool) -> Rule | None:
    """The old rule with a new one's conditions, if those only move its bounds and add at most one more."""
    shapes, new_shapes = ({_shape(condition) for condition in rule.conditions} for rule in (old, new))
    if not shapes <= new_shapes or len(new_shapes - shapes) > 1:
        return None
    conditions = new.conditions if may_widen else merge_conditions([*old.conditions, *new.conditions])
    return None if set(conditions) == set(old.conditions) else replace(old, conditions=conditions, where=None)


def _shape(condition: Condition) -> object:
    if isinstance(condition, Interval):
        return condition.column, condition.low is None, condition.high is None
    return condition
