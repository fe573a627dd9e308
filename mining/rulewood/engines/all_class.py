"""The `all_class` engine: a first-match list over all the classes, which ends in a default rule."""

import numpy as np

from rulewood.engines.job import Job, NothingToSearch, Proposal
from rulewood.rules import Rule
from rulewood.search.classes import ClassListSearch


def all_class(job: Job) -> Proposal:
    sample = job.sample
    try:
        search = job.start_search()
    except NothingToSearch as nothing:
        # Without its default the list could not predict.
        commonest = job.classes[np.bincount(sample.label, job.mass).argmax()]
        return Proposal((Rule((), commonest),), ordered=True, empty_reason=str(nothing))
    # The default counts as one of the rules.
    found, default = ClassListSearch(search, sample.target, job.mass, sample.label).run(
        max(job.config.max_rules - 1, 1)
    )
    rules = _passing_floors(job, [job.rule(rule.literals, job.classes[rule.code]) for rule in found])
    return Proposal((*rules, Rule((), job.classes[default])), ordered=True, stopped=search.stopped)


def _passing_floors(job: Job, rules: list[Rule]) -> list[Rule]:
    """The search sees rows through its sample, so the floors are applied again on all of them."""
    floors, least_rows = job.config.classifier, job.config.acceptance.min_support
    weight = job.truth.labelled * (1.0 if job.truth.weight is None else job.truth.weight)
    kept, left = [], np.ones(len(weight), dtype=np.bool_)
    for rule, fired in zip(rules, job.fires(rules).T, strict=True):
        decided = fired & left
        covered, right = (
            weight @ decided,
            weight @ (decided & (job.outcome == job.classes.index(rule.target_class))),
        )
        enough = np.count_nonzero(decided) >= least_rows and covered >= floors.min_coverage * weight.sum()
        if enough and right >= floors.min_confidence * covered:
            kept.append(rule)
            left &= ~fired
    return kept
