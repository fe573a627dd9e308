"""The `positive_miner` engine: varied rules that each stand alone."""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from rulewood.arrays import Bools, Floats
from rulewood.engines.job import Job, Proposal
from rulewood.rules import Metrics, Rule
from rulewood.search import kernels
from rulewood.search.encoding import Literals
from rulewood.search.judges import Mirror
from rulewood.search.search import Amounts, Search

# A condition must raise a rule's density by this share.
_CONDITION_COST = 0.015
_PRIOR_ROWS = 10.0
# Rows count this much less for each rule found on them, which turns the search to other rows.
_FADING = 0.25
# When the gates refuse a round's rules, the next looks for narrower, more precise ones.
_RAISED_BAR = 1.1
_BARREN_ROUNDS = 4


@dataclass(frozen=True, eq=False)
class _Accepted:
    literals: Literals
    rule: Rule
    fired: Bools
    metrics: Metrics
    alternatives: list["_Accepted"] = field(default_factory=list)

    def add_alternative(self, new: "_Accepted") -> None:
        """A rule on the same columns as one that is held, with other bounds, says nothing new."""
        if all(set(held.rule.columns) != set(new.rule.columns) for held in [self, *self.alternatives]):
            self.alternatives.append(new)


def positive_miner(job: Job) -> Proposal:
    search = job.start_search()
    miner = _Miner(job, search)
    miner.run()
    miner.find_alternatives()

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
        # Scaled to the target's mean, value takes the place of precision in the search but not in the gates.
        worth = np.maximum(job.worth, 0)
        self._worth = worth * (job.mass @ job.sample.target) / (job.mass @ worth)
        self.kept: list[_Accepted] = []
        self._flagged = np.zeros(len(job.outcome), dtype=np.bool_)
        self._seen: set[Literals] = set()
        self._refused: Counter[str] = Counter()

    def run(self) -> None:
        job, search = self._job, self._search
        attention, bar, barren = np.ones(len(job.mass)), self._rate_to_beat(), 0
        while len(self.kept) < job.config.max_rules and barren < _BARREN_ROUNDS * job.config.growth.effort:
            if not search.has_budget() and self._seen:
                return
            found = search.improve(
                self._goal(job.mass * attention, bar), [()], fresh=job.config.growth.effort
            )
            candidates = [each.literals for each in found]
            if not candidates:
                return
            if job.sample.is_blurred:
                # Blurring can make a condition look useful that no real row needs.
                sharp = self._goal(job.sample.sharp_stands_for * attention, bar)
                candidates = [search.shortened(sharp, literals) for literals in candidates]
            refused_before = self._refused.total()
            new = next((literals for literals in candidates if self._keep(literals)), None)
            barren = 0 if new else barren + 1
            if not new and self._refused.total() > refused_before:
                bar *= _RAISED_BAR
            else:
                attention[search.mask(new or candidates[0])] *= _FADING

    def _goal(self, mass: Floats, bar: float) -> kernels.Goal:
        job, most_mass = self._job, np.inf
        if job.config.value.alert_budget is not None:
            # Half of what is left, so that later rules find room too.
            spent, _ = job.limits.share_and_precision(self._flagged)
            most_mass = max((job.limits.most_share - spent) * float(job.mass.sum()) / 2, 1.0)
        return self._search.goal(
            kernels.DENSITY,
            Amounts.of(mass * self._worth, mass),
            [bar, _PRIOR_ROWS, most_mass],
            min_mass=job.config.acceptance.min_support * mass.sum() / job.mass.sum(),
            condition_cost=_CONDITION_COST,
        )

    def find_alternatives(self) -> None:
        """Describe each rule's rows again without one of its columns, which a user may not be able to act on."""
        search, most = self._search, self._job.config.duplicates
        # The F1 of two sets of rows that have just this overlap.
        least_f1 = 2 * most.max_overlap / (1 + most.max_overlap)
        for kept in self.kept if most.max_alternatives else []:
            if not search.has_budget():
                return
            goal = Mirror(search, search.mask(kept.literals).astype(np.float64), self._job.mass).goal([])
            goal = goal._replace(condition_cost=_CONDITION_COST)
            for axis in dict.fromkeys(search.encoded.axis[list(kept.literals)].tolist()):
                start = tuple(literal for literal in kept.literals if search.encoded.axis[literal] != axis)
                for found in search.improve(goal, [start], barred_axis=axis):
                    close = found.score + _CONDITION_COST * len(found.literals) >= least_f1
                    if (
                        close
                        and (other := self._accept(found.literals))
                        and self._are_near_copies(kept, other)
                    ):
                        kept.add_alternative(other)

    def _rate_to_beat(self) -> float:
        """Stricter gates raise the bar, so that the search looks for rules that can pass them."""
        gates, base_rate = (
            self._job.config.acceptance,
            float(np.average(self._job.sample.target, weights=self._job.mass)),
        )
        floor = max(gates.min_precision_lower or 0, self._job.limits.least_precision)
        return max(base_rate, 0.8 * gates.min_lift * base_rate, 0.8 * floor)

    def _keep(self, literals: Literals) -> bool:
        """Add a rule that passes the gates and is no near copy. A near copy becomes an alternative."""
        accepted = self._accept(literals)
        if accepted is None:
            return False
        twin = next((kept for kept in self.kept if self._are_near_copies(kept, accepted)), None)
        if twin is None:
            self.kept.append(accepted)
            self._flagged |= accepted.fired
        else:
            twin.add_alternative(accepted)
        return twin is None

    def _accept(self, literals: Literals) -> _Accepted | None:
        if literals in self._seen:
            return None
        self._seen.add(literals)
        rule = self._job.rule(literals)
        fired = self._job.fires([rule])[:, 0]
        metrics = self._job.measure(fired)
        gate = self._failed_gate(metrics)
        if not gate and not self._job.limits.allow_rows(fired | self._flagged):
            gate = self._job.limits.text
        if gate:
            self._refused[gate] += 1
        return None if gate else _Accepted(literals, rule, fired, metrics)

    def _failed_gate(self, metrics: Metrics) -> str | None:
        gates = self._job.config.acceptance
        lower = metrics.precision_lower or 0
        if metrics.support < gates.min_support:
            return f"min_support={gates.min_support}"
        if (metrics.lift or 0) < gates.min_lift:
            return f"min_lift={gates.min_lift:g}"
        if gates.min_precision_lower is None:
            return None if lower > (metrics.base_rate or 0) else "min_precision_lower (the base rate)"
        return (
            None
            if lower >= gates.min_precision_lower
            else f"min_precision_lower={gates.min_precision_lower:g}"
        )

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
