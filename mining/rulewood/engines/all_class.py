"""The `all_class` engine: a first-match list over all the classes, which ends in a default rule."""

import numpy as np

from rulewood.arrays import Bools
from rulewood.engines.class_lists import deciding_enough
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
    found, default = ClassListSearch(search, sample.target, job.mass, sample.label).run(
        job.rules_before_default
    )
    floors, weight = job.config.classifier, job.truth.full_weight

    def keeps_floors(rule: Rule, decided: Bools) -> bool:
        covered, right = (
            weight @ decided,
            weight @ (decided & (job.outcome == job.classes.index(rule.target_class))),
        )
        return bool(
            covered >= floors.min_coverage * weight.sum() and right >= floors.min_confidence * covered
        )

    rules, _ = deciding_enough(
        job, [job.rule(rule.literals, job.classes[rule.code]) for rule in found], keeps_floors
    )
    return Proposal((*rules, Rule((), job.classes[default])), ordered=True, stopped=search.stopped)
