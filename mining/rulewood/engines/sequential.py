"""The `sequential` engine: a short first-match list, chosen as a whole, then pruned."""

import numpy as np

from rulewood.engines.job import Job, Proposal
from rulewood.rules import Rule
from rulewood.search.judges import Mirror, Ranking
from rulewood.search.lists import search_set
from rulewood.search.pruning import prune_list


def sequential(job: Job) -> Proposal:
    search, sample = job.start_search(), job.sample
    if job.config.kind == "business":
        found = search_set(search, Ranking(search, sample.target, job.mass))
        found = prune_list(search, found, sample.target, sample.sharp_stands_for)
    else:
        mirror = Mirror(search, sample.target, job.mass)
        found = mirror.in_order(search_set(search, mirror))
    rules = _each_adding_enough(job, [job.rule(literals) for literals in found])
    reason = f"No rule that covers min_support={job.config.acceptance.min_support} Train rows stands out from chance."
    return Proposal(rules, ordered=True, stopped=search.stopped, empty_reason=None if rules else reason)


def _each_adding_enough(job: Job, rules: list[Rule]) -> tuple[Rule, ...]:
    """The search sees support through its sample, so the gate is applied again on all the rows."""
    kept, left = [], job.truth.labelled
    for rule, fired in zip(rules, job.each(lambda rule: rule.fires(job.train.columns), rules), strict=True):
        if np.count_nonzero(fired & left) >= job.config.acceptance.min_support:
            kept.append(rule)
            left = left & ~fired
    return tuple(kept)
