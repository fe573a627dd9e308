"""The `positive_miner` engine: different ideas, each a rule that stands alone."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from rulewood.arrays import Bools, Floats
from rulewood.engines.job import Job, Proposal
from rulewood.rules import Condition, InSet, Interval, Metrics, Missing, Rule
from rulewood.search import kernels
from rulewood.search.objectives import F1Objective
from rulewood.search.pool import Literals
from rulewood.search.search import Amounts, Search

# A condition must raise a rule's merit by this share, and by more where positives are few.
_CONDITION_COST, _COST_AT_ONE_POSITIVE = 0.05, 1.2
# In the F1 of an alternative against its rule's rows.
_ALTERNATIVE_CONDITION_COST = 0.03
_PRIOR_ROWS = 10.0
# Rows count this much less for each rule found on them, which turns the search to other rows.
_FADING = 0.2
# When the gates refuse a round's rules, the next looks for narrower, more precise ones.
_RAISED_BAR = 1.1
_BARREN_ROUNDS = 4
# The search can bound a rule's rows, but not its false alerts. So under a limit on those, a refusal tightens the bound.
_LESS_ROOM = 0.3
# A rule with this share of its rows inside another only narrows that one.
_NESTED_SHARE = 0.8
# Of what the other rules catch. A rule that adds less is a curiosity.
_LEAST_ADDED_SHARE = 0.02


@dataclass(frozen=True, eq=False)
class _Accepted:
    literals: Literals
    rule: Rule
    fired: Bools
    metrics: Metrics
    alternatives: list["_Accepted"] = field(default_factory=list)

    def add_alternative(self, new: "_Accepted") -> None:
        """A rule that reads all the columns of one that is held helps no one who cannot act on that one."""
        if not any(set(held.rule.columns) <= set(new.rule.columns) for held in [self, *self.alternatives]):
            self.alternatives.append(new)


def run_positive_miner(job: Job) -> Proposal:
    search = job.constrained(job.start_search())
    miner = _Miner(job, search)
    miner.run()
    miner.find_alternatives()
    miner.prefer_shorter()

    def rank(accepted: _Accepted) -> tuple[float, int]:
        return -getattr(accepted.metrics, job.config.wilson.rank_by), -accepted.metrics.support

    most = job.config.duplicates.max_alternatives
    rules = tuple(
        replace(
            kept.rule, alternatives=tuple(other.rule for other in sorted(kept.alternatives, key=rank)[:most])
        )
        for kept in sorted(miner.kept, key=rank)
    )
    return Proposal(
        rules, ordered=False, stopped=search.stopped, empty_reason=None if rules else miner.reason()
    )


class _Miner:
    def __init__(self, job: Job, search: Search) -> None:
        self._job, self._search = job, search
        positives, worth = float(job.mass @ job.target), np.maximum(job.worth.expected, 0)
        # Scaled to the target's mean, value takes the place of precision in the search but not in the gates.
        self._scale = positives / float(job.mass @ worth)
        self._worth = worth * self._scale
        self._cost = _CONDITION_COST + _COST_AT_ONE_POSITIVE / math.sqrt(positives)
        self._base_rate = positives / float(job.mass.sum())
        self._room = 1.0
        self.kept: list[_Accepted] = []
        self._seen: set[Literals] = set()
        self._refused: Counter[str] = Counter()

    def run(self) -> None:
        job, search = self._job, self._search
        mass, bar, barren = job.mass.copy(), self._rate_to_beat(), 0
        most = job.config.most_rules("positive_miner")
        while len(self.kept) < most and barren < _BARREN_ROUNDS * job.config.growth.effort:
            if not search.has_budget() and self._seen:
                return
            found = search.improve(self._goal(mass, bar), [()], fresh=job.config.growth.effort)
            candidates = [each.literals for each in found]
            if not candidates:
                return
            refused_before = self._refused.total()
            new = next((literals for literals in candidates if self._keep(literals, mass)), None)
            barren = 0 if new else barren + 1
            if not new and self._refused.total() > refused_before:
                bar *= _RAISED_BAR
                self._room *= _LESS_ROOM if job.limits.most_false < np.inf else 1
            else:
                mass[search.mask(new or candidates[0])] *= _FADING

    def _goal(self, mass: Floats, bar: float) -> kernels.Goal:
        job, most_mass = self._job, np.inf
        if job.config.value.budgets:
            # Half of what is left, so that later rules find room too.
            spent, _ = job.limits.share_and_precision(self._flagged(self.kept))
            most_mass = max((job.limits.most_share - spent) * float(job.mass.sum()) * self._room / 2, 1.0)
        return self._search.goal(
            kernels.DENSITY,
            Amounts.of(mass * self._worth, mass),
            [bar, _PRIOR_ROWS, most_mass],
            min_mass=job.config.acceptance.min_support * mass.sum() / job.mass.sum(),
            condition_cost=self._cost,
        )

    def find_alternatives(self) -> None:
        """Describe each rule's rows again without one of its columns, which a user may not be able to act on."""
        job, search, most = self._job, self._search, self._job.config.duplicates
        # The F1 of two sets of rows that have just this overlap.
        least_f1 = 2 * most.max_overlap / (1 + most.max_overlap)
        for kept in self.kept:
            if not search.has_budget():
                return
            rows = search.mask(kept.literals).astype(np.float64)
            goal = F1Objective(search, rows, job.mass, _ALTERNATIVE_CONDITION_COST).goal([])
            for axis in dict.fromkeys(search.encoded.axis[list(kept.literals)].tolist()):
                start = tuple(literal for literal in kept.literals if search.encoded.axis[literal] != axis)
                for found in search.improve(goal, [start], barred_axis=axis):
                    close = found.score + goal.condition_cost * len(found.literals) >= least_f1
                    other = self._accept(found.literals, job.mass) if close else None
                    if other and self._are_near_copies(kept, other):
                        kept.add_alternative(other)

    def prefer_shorter(self) -> None:
        """A shorter alternative that does as well takes its rule's place."""
        for place, kept in enumerate(self.kept):
            others = self.kept[:place] + self.kept[place + 1 :]
            shorter = [
                other
                for other in kept.alternatives
                if len(other.rule.conditions) < len(kept.rule.conditions) and self._is_new_idea(other, others)
            ]
            best = max([kept, *shorter], key=self._merit)
            if best is not kept:
                self.kept[place] = best
                for other in [kept, *kept.alternatives]:
                    if self._are_near_copies(best, other):
                        best.add_alternative(other)

    def _merit(self, accepted: _Accepted) -> float:
        """The search's own measure, by the Train labels. A condition costs double, as the labels flatter it."""
        metrics = accepted.metrics
        excess = (metrics.precision or 0) - (metrics.base_rate or 0)
        return (metrics.recall or 0) * excess**2 * math.exp(-2 * self._cost * len(accepted.rule.conditions))

    def _rate_to_beat(self) -> float:
        """Stricter gates raise the bar, so that the search looks for rules that can pass them."""
        gates = self._job.config.acceptance
        floor = max(gates.min_precision_lower or 0, self._job.limits.least_precision)
        return max(self._base_rate, 0.8 * gates.min_lift * self._base_rate, 0.8 * floor)

    def _keep(self, literals: Literals, mass: Floats) -> bool:
        """Add a rule that passes the gates and is a new idea. A near copy becomes an alternative."""
        accepted = self._accept(literals, mass)
        if accepted is None:
            return False
        if self._is_new_idea(accepted, self.kept):
            self.kept.append(accepted)
            return True
        if twin := next((kept for kept in self.kept if self._are_near_copies(kept, accepted)), None):
            twin.add_alternative(accepted)
        return False

    def _accept(self, literals: Literals, mass: Floats) -> _Accepted | None:
        if literals in self._seen:
            return None
        self._seen.add(literals)
        job, rule = self._job, self._job.rule(literals)
        if job.follows_the_rows:
            rule = self._settled(rule, self._search.mask(literals), mass)
        fired = job.flags([rule])
        metrics = job.measure(fired)
        if gate := self._failed_gate(metrics, fired):
            self._refused[gate] += 1
        return None if gate else _Accepted(literals, rule, fired, metrics)

    def _settled(self, rule: Rule, covered: Bools, mass: Floats) -> Rule:
        """The stakes are the slopes of the merit, `log(gain * (gain / size - base_rate) ** 2)`."""
        job, size = self._job, float(mass @ covered)
        gain = float((mass * self._worth) @ covered)
        if gain <= 0:
            return rule  # The gates refuse it.
        excess = max(gain - self._base_rate * size, 0.05 * gain)
        per_gain, per_row = (1 / gain + 2 / excess) * self._scale, 2 * self._base_rate / excess + 2 / size
        stakes = job.worth.stakes(per_row / per_gain).times(mass * per_gain / self._cost)

        def passes_gates(new: Rule) -> bool:
            fired = job.flags([new])
            return not self._failed_gate(job.measure(fired), fired)

        # Counting all the rows for each bound pays only where a gate is likely to bind.
        is_gated = job.limits.text or self._rate_to_beat() > self._base_rate
        return job.settled(rule, stakes, passes_gates if is_gated else None)

    def _failed_gate(self, metrics: Metrics, fired: Bools) -> str | None:
        gates, limits = self._job.config.acceptance, self._job.limits
        lower = metrics.precision_lower or 0
        if metrics.support < gates.min_support:
            return f"min_support={gates.min_support}"
        if (metrics.lift or 0) < gates.min_lift:
            return f"min_lift={gates.min_lift:g}"
        if gates.min_precision_lower is None and lower <= (metrics.base_rate or 0):
            return "min_precision_lower (the base rate)"
        if lower < (gates.min_precision_lower or 0):
            return f"min_precision_lower={gates.min_precision_lower:g}"
        return (
            limits.text if limits.text and not limits.allow_rows(fired | self._flagged(self.kept)) else None
        )

    def _flagged(self, rules: Sequence[_Accepted]) -> Bools:
        nothing = np.zeros(len(self._job.outcome), dtype=np.bool_)
        return np.asarray(np.logical_or.reduce([nothing, *(each.fired for each in rules)]))

    def _is_new_idea(self, new: _Accepted, others: Sequence[_Accepted]) -> bool:
        """Whether a rule restates none of the others, and finds the class among rows that they all miss."""
        if any(self._are_near_copies(new, other) or _restates(new, other) for other in others):
            return False
        job, flagged = self._job, self._flagged(others)
        added, gain = new.fired & ~flagged, job.mass * np.maximum(job.worth.observed, 0)
        caught, more = gain @ flagged[job.sample.positions], gain @ added[job.sample.positions]
        adds_enough = not others or (
            more >= _LEAST_ADDED_SHARE * caught and job.stands_out(added, is_first=False)
        )
        return bool(adds_enough) and job.limits.allow_rows(new.fired | flagged)

    def _are_near_copies(self, first: _Accepted, second: _Accepted) -> bool:
        both = np.count_nonzero(first.fired & second.fired)
        either = first.metrics.support + second.metrics.support - both
        return bool(both >= self._job.config.duplicates.max_overlap * either)

    def reason(self) -> str:
        if self._refused:
            removed = ", ".join(f"{gate} removed {count}" for gate, count in self._refused.most_common())
            return f"No candidate passed the gates: {removed}."
        gates = self._job.config.acceptance
        wanted = f"min_lift={gates.min_lift:g}"
        if gates.min_precision_lower is not None:
            wanted += f" and min_precision_lower={gates.min_precision_lower:g}"
        return f"No candidate that covers min_support={gates.min_support} Train rows comes near {wanted}."


def _restates(first: _Accepted, second: _Accepted) -> bool:
    """Whether one rule lies inside the other, or both point the same way on the same columns."""
    both = np.count_nonzero(first.fired & second.fired)
    if both >= _NESTED_SHARE * min(first.metrics.support, second.metrics.support):
        return True
    pairs = ((one, other) for one in first.rule.conditions for other in second.rule.conditions)
    same_columns = set(first.rule.columns) == set(second.rule.columns)
    return same_columns and not any(
        one.columns == other.columns and _oppose(one, other) for one, other in pairs
    )


def _oppose(first: Condition, second: Condition) -> bool:
    """Whether two conditions on one column are about other values: low and high, or other labels."""
    if isinstance(first, Interval) and isinstance(second, Interval):
        below, above = sorted((first, second), key=lambda side: -math.inf if side.low is None else side.low)
        return below.high is not None and above.low is not None and below.high < above.low
    if isinstance(first, InSet) and isinstance(second, InSet):
        return first.negated != second.negated or set(first.labels).isdisjoint(second.labels)
    return isinstance(first, Missing) != isinstance(second, Missing)
