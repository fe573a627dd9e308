"""What `c45rules` and `cba` share: their rows, and the last step from items to a list with a default."""

import time

import numpy as np

from rulewood.engines.job import Job, Proposal
from rulewood.engines.rare_classes import learning_weight
from rulewood.rules import Rule, merge_conditions
from rulewood.rules.ruleset import StopReason
from rulewood.search.items import ClassRule, Items, LabelledRows
from rulewood.search.sample import draw_class_sample


def deadline_of(job: Job) -> float:
    return time.monotonic() + (job.config.budget.time_budget_s or np.inf)


def search_rows(job: Job) -> LabelledRows:
    """The labelled Train rows, or a weighted sample of many. The model has no say in it."""
    weight, n_classes = learning_weight(job), len(job.classes)
    sample = draw_class_sample(job.outcome, n_classes, weight, None, job.config.growth)
    label = sample.label.astype(np.int64)
    counted = job.truth.labelled if weight is None else job.truth.labelled & (weight > 0)
    return LabelledRows(
        job.train.columns.take(sample.positions),
        label,
        sample.stands_for / sample.stands_for.mean(),
        np.bincount(job.outcome[counted])[label] / np.bincount(label)[label],
        n_classes,
    )


def list_proposal(
    job: Job, items: Items, found: list[ClassRule], stopped: StopReason | None, if_empty: str
) -> Proposal:
    """Fit a list into `max_rules`. `min_support` and the default class are settled on all the Train rows."""
    rules, left = [], job.truth.labelled.copy()
    for each in items.shortened(found, max(job.config.max_rules - 1, 1)):
        rule = Rule(merge_conditions(items.conditions[item] for item in each.items), job.classes[each.code])
        decided = rule.fires(job.train.columns) & left
        if rule.conditions and np.count_nonzero(decided) >= job.config.acceptance.min_support:
            rules.append(rule)
            left &= ~decided
    weight = learning_weight(job)
    undecided = np.bincount(job.outcome[left], None if weight is None else weight[left], len(job.classes))
    default = Rule((), job.classes[np.lexsort((-items.class_mass, -undecided))[0]])
    return Proposal(
        (*rules, default), ordered=True, stopped=stopped, empty_reason=None if rules else if_empty
    )
