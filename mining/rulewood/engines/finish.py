"""Finishing a first-match list over all classes: shortening it, checking it on Train, and giving it a default."""

from collections.abc import Callable, Sequence

import numpy as np

from rulewood.arrays import Bools, Floats, Ints
from rulewood.engines.class_weights import learning_weight
from rulewood.engines.job import Job, Proposal
from rulewood.engines.missing_evidence import needs_evidence, on_evidence
from rulewood.frames.targets import NO_LABEL
from rulewood.rules import Rule, merge_conditions
from rulewood.rules.ruleset import StopReason
from rulewood.search.items import ClassRule, Items


def class_list(
    job: Job,
    rules: Sequence[Rule],
    default: int,
    stopped: StopReason | None = None,
    if_empty: str | None = None,
) -> Proposal:
    """Propose the rules in order, then a default rule for the class at position `default`."""
    return Proposal((*rules, Rule((), job.classes[default])), True, stopped, None if rules else if_empty)


def finish_list(
    job: Job, rules: Sequence[Rule], class_mass: Floats | Ints, stopped: StopReason | None, if_empty: str
) -> Proposal:
    """Check a list on all Train rows, and end it with the commonest class of the rows that it leaves.

    A tie goes to the class with more `class_mass`.
    """
    kept, left = supported_rules(job, missing_on_evidence(job, rules))
    weight = learning_weight(job)
    undecided = np.bincount(job.outcome[left], None if weight is None else weight[left], len(job.classes))
    return class_list(job, kept, np.lexsort((-class_mass, -undecided))[0], stopped, if_empty)


def finish_item_list(
    job: Job, items: Items, found: list[ClassRule], stopped: StopReason | None, if_empty: str
) -> Proposal:
    """Shorten a list of rules over items to `max_rules`, and finish it."""
    rules = [
        Rule(merge_conditions(items.conditions[item] for item in each.items), job.classes[each.code])
        for each in items.shortened(found, job.rules_before_default)
    ]
    return finish_list(job, rules, items.class_mass, stopped, if_empty)


def supported_rules(
    job: Job, rules: Sequence[Rule], passes: Callable[[Rule, Bools], bool] | None = None
) -> tuple[list[Rule], Bools]:
    """Keep the rules that in turn decide `min_support` Train rows. Also returns the rows that none decides.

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
    """For kind `business`, let a missing value pass a condition only where the Train rows support that."""
    if not needs_evidence(job.config):
        return list(rules)
    counted = np.where(job.truth.full_weight > 0, job.outcome, NO_LABEL)
    return on_evidence(rules, job.train.columns, counted, job.classes)


def most_useful(fires: Bools, predicted: Ints, label: Ints, mass: Floats, most: int) -> Ints:
    """Drop one by one the rules that add the fewest right rows, and return the places of the `most` that stay.

    `fires` is shaped (rules, rows). Its last rule is the default, which stays and is not counted.
    """
    default = len(fires) - 1
    kept = np.ones(len(fires), dtype=np.bool_)
    first, second = np.zeros((2, len(label)), dtype=np.int64)
    changed = np.arange(len(label))
    for _ in range(default - most):
        firing = fires[:, changed] & kept[:, None]
        first[changed] = firing.argmax(axis=0)
        firing[first[changed], np.arange(len(changed))] = first[changed] == default
        second[changed] = firing.argmax(axis=0)
        added = mass * (predicted[first] == label) - mass * (predicted[second] == label)
        dropped = np.where(kept, np.bincount(first, added, len(fires)), np.inf)[:default].argmin()
        kept[dropped] = False
        changed = np.flatnonzero((first == dropped) | (second == dropped))
    return np.flatnonzero(kept[:default])
