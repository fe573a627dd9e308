"""The `sequential` engine: a short list whose every rule flags, and which ends where acting stops paying."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from rulewood.engines.job import Job, Proposal
from rulewood.rules import Rule
from rulewood.rules.ruleset import fire_rules, first_fired
from rulewood.search.lists import best_first, best_set, search_set
from rulewood.search.objectives import F1Objective, Pricing, ProfitObjective
from rulewood.search.pool import Literals
from rulewood.search.search import Search

# What a condition must add to stay: this much F1, and this many positives' worth, which counts in a small table.
_COST_IN_F1 = {"business": 0.0012, "model": 0.0008}
_COST_IN_POSITIVES = {"business": 0.35, "model": 0.15}
# Over the base rate, for the rows that a rule adds. It keeps the search clear of the gate.
_LEAST_ADDED_LIFT = 1.1
_PRICE_TRIALS = 8
_CORRECTIONS = 3


@dataclass(frozen=True)
class _Found:
    rules: list[Literals]
    price: float
    """The worth at which flagging one more row breaks even."""
    condition_cost: float
    """In the same unit."""


def run_sequential(job: Job) -> Proposal:
    search = job.constrained(job.start_search())
    by_f1 = not (job.seeks_value or job.config.value.has_limits)
    found = _best_f1(job, search) if by_f1 else _most_worth(job, search)
    rules = [job.rule(literals) for literals in found.rules]
    kept = _passing_gates(job, _settled(job, rules, found) if job.follows_the_rows else rules)
    wanted = "is worth more than it costs" if job.seeks_value else "stands out from chance"
    within = f" within {job.limits.text}" if job.limits.text else ""
    reason = (
        f"No rule that covers min_support={job.config.acceptance.min_support} Train rows{within} {wanted}."
    )
    return Proposal(kept, ordered=True, stopped=search.stopped, empty_reason=None if kept else reason)


def cost_share(job: Job, positives: float) -> float:
    """The cost of a condition, as a share of what there is to gain."""
    kind = job.config.kind
    return _COST_IN_F1[kind] + _COST_IN_POSITIVES[kind] / positives


def _least_rate(job: Job) -> float:
    base_rate = float(np.average(job.sample.label, weights=job.mass))
    # Where most rows have the class, there is less room above the base rate.
    return base_rate + (_LEAST_ADDED_LIFT - 1) * min(base_rate, 1 - base_rate)


def _best_f1(job: Job, search: Search) -> _Found:
    positives = float(job.mass @ job.target)
    objective = F1Objective(search, job.target, job.mass, cost_share(job, positives), _least_rate(job))
    rules = best_first(search, objective, best_set(search, objective))
    hits, flagged = objective.goal(rules).settings[:2]
    # One more row moves F1 by twice its worth less the price, over the flagged and the positives together.
    return _Found(rules, hits / (flagged + positives), objective.condition_cost * (flagged + positives) / 2)


def _most_worth(job: Job, search: Search) -> _Found:
    """The set that earns most within the limits."""
    worth, mass, limits = job.worth.expected, job.mass, job.limits
    # Under a small budget all gains are small, so conditions are priced against what the best rows hold.
    best = np.argsort(-worth)
    best = best[(worth[best] > 0) & (np.cumsum(mass[best]) - mass[best] < limits.most_share * mass.sum())]
    cost = float(mass[best] @ worth[best]) * cost_share(job, float(mass[best] @ job.target[best]) + 1)
    is_mirror = job.config.kind == "model"
    label = job.truth.label[job.sample.positions]
    objective = ProfitObjective(search, worth, mass, label, cost, 0.0 if is_mirror else _least_rate(job))
    # Where flagging is free, a row still has to bring more than one drawn at random.
    pays_per_row = job.seeks_value and job.config.value.cost_per_fp
    price = 0.0 if pays_per_row else float(np.average(worth, weights=mass))
    if limits.text:
        rules, price = _within_limits(job, search, objective, price)
    else:
        price = price if pays_per_row else _price_of_best_f1(job, search, objective, price)
        objective.pricing = Pricing(price)
        rules = best_set(search, objective)
    objective.pricing = Pricing(price)
    return _Found(best_first(search, objective, rules), price, cost)


def _price_of_best_f1(job: Job, search: Search, objective: ProfitObjective, least: float) -> float:
    """Free and unlimited, flagging every row would earn most. So the list ends at the best F1 by value."""
    positives, price, rules = float(job.mass @ job.target), least, list[Literals]()
    for _ in range(_CORRECTIONS):
        objective.pricing = Pricing(price)
        rules = search_set(search, objective, rules, passes=1)
        earned, flagged = objective.worth_and_mass(rules)
        price = max(least, earned / (flagged + positives))
    return price


def _within_limits(
    job: Job, search: Search, objective: ProfitObjective, least_price: float
) -> tuple[list[Literals], float]:
    """A set that about fills the limits, and the price at which they bind."""
    limits = job.limits
    rules, price = _priced_to_fit(job, search, objective, least_price)
    most_share, least_precision = limits.most_share, limits.least_precision
    # The sample's shares are estimates, so its limits are moved by however much all the rows differ from it.
    for corrections in range(_CORRECTIONS + 1):
        flagged = job.flags([job.rule(literals) for literals in rules])
        if corrections and limits.allow_rows(flagged):
            break
        (share, precision), seen = limits.share_and_precision(flagged), objective.share_and_precision(rules)
        most_share = limits.most_share_with(flagged) * (seen[0] / share if share else 1) * 0.995**corrections
        least_precision = limits.least_precision and limits.least_precision + seen[1] - precision
        objective.pricing = Pricing(least_price, most_share, min(least_precision * 1.002**corrections, 1.0))
        rules = search_set(search, objective, rules, passes=2)
    return rules, price


def _priced_to_fit(
    job: Job, search: Search, objective: ProfitObjective, least_price: float
) -> tuple[list[Literals], float]:
    """Bisect a price on each flagged row until the set keeps its limits.

    Under the bare limits, the first rule would spend the whole budget, and no single change could win it back.
    """
    worth, limits = job.worth.expected, job.limits
    # At the first price nearly every row pays, and at the second next to none.
    too_low = max(least_price, 0.3 * float(np.average(np.maximum(worth, 0), weights=job.mass)))
    enough = float(np.quantile(worth[worth > 0], 0.999))
    rules: list[Literals] = []
    fitting = rules
    for _ in range(_PRICE_TRIALS):
        price = math.sqrt(too_low * enough)
        objective.pricing = Pricing(price)
        rules = search_set(search, objective, rules, passes=1)
        share, precision = objective.share_and_precision(rules)
        if limits.allow(share * limits.total, share * limits.total * precision):
            fitting, enough = rules, price
        else:
            too_low = price
    return fitting or rules, too_low


def _settled(job: Job, rules: list[Rule], found: _Found) -> list[Rule]:
    """Each rule is settled on the rows that no other flags."""
    stakes = job.worth.stakes(found.price).times(job.mass / found.condition_cost)
    fired = fire_rules(rules, job.search_rows)
    flags = cache(lambda rule: job.flags([rule]))
    for place, rule in enumerate(rules):

        def keeps_limits(new: Rule, others: Sequence[Rule] = (*rules[:place], *rules[place + 1 :])) -> bool:
            return not job.limits.text or job.limits.allow_rows(
                np.logical_or.reduce([*map(flags, others), job.flags([new])])
            )

        alone = first_fired(np.delete(fired, place, axis=1)) < 0
        rules[place] = job.settled(rule, stakes.times(alone), keeps_limits)
        fired[:, place] = rules[place].fires(job.search_rows)
    return rules


def _passing_gates(job: Job, rules: Sequence[Rule]) -> tuple[Rule, ...]:
    """The search sees rows through its sample and its estimates, so the gates are applied to all the labels."""
    kept: list[Rule] = []
    flagged = np.zeros(len(job.outcome), dtype=np.bool_)
    fired = job.fires(rules)
    # A list may pass its floor as a whole although its first rules alone do not.
    fits = job.limits.allow_rows(first_fired(fired) >= 0)
    for rule, column in zip(rules, fired.T, strict=True):
        if job.stands_out(column & ~flagged, is_first=not kept) and (
            fits or job.limits.allow_rows(flagged | column)
        ):
            kept.append(rule)
            flagged |= column
    return tuple(kept) if len(kept) == len(rules) or not fits else _passing_gates(job, kept)
