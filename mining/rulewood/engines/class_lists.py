"""The last step of a list over all classes: its rules are checked on all the Train rows, and get a default."""

from collections.abc import Callable, Sequence

import numpy as np

from rulewood.arrays import Bools, Floats, Ints
from rulewood.engines.job import Job
from rulewood.engines.missing_evidence import needs_evidence, on_evidence
from rulewood.engines.rare_classes import learning_weight
from rulewood.frames.targets import NO_LABEL
from rulewood.rules import Rule


def deciding_enough(
    job: Job, rules: Sequence[Rule], passes: Callable[[Rule, Bools], bool] | None = None
) -> tuple[list[Rule], Bools]:
    """The rules that in turn decide `min_support` rows, which a search knows only of its sample; and the rest.

    `passes` is a further test of a rule and the rows that it would decide.
    """
    kept, left = [], job.truth.labelled.copy()
    for rule in rules:
        decided = rule.fires(job.train.columns) & left
        enough = rule.conditions and np.count_nonzero(decided) >= job.config.acceptance.min_support
        if enough and (passes is None or passes(rule, decided)):
            kept.append(rule)
            left &= ~decided
    return kept, left


def missing_on_evidence(job: Job, rules: Sequence[Rule]) -> list[Rule]:
    """A learner's list, in which for kind `business` a missing value passes only on evidence."""
    if not needs_evidence(job.config):
        return list(rules)
    counted = np.where(job.truth.full_weight > 0, job.outcome, NO_LABEL)
    return on_evidence(rules, job.train.columns, counted, job.classes)


def with_default(job: Job, rules: Sequence[Rule], class_mass: Floats | Ints) -> tuple[Rule, ...]:
    """Those rules, then the commonest class of the rest. A tie goes to the class with more `class_mass`."""
    kept, left = deciding_enough(job, rules)
    weight = learning_weight(job)
    undecided = np.bincount(job.outcome[left], None if weight is None else weight[left], len(job.classes))
    return (*kept, Rule((), job.classes[np.lexsort((-class_mass, -undecided))[0]]))
