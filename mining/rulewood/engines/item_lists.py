"""What `c45rules` and `cba` share: their rows, and the last step from items to a list with a default."""

import numpy as np

from rulewood.engines.class_lists import missing_on_evidence, with_default
from rulewood.engines.job import Job, Proposal
from rulewood.engines.rare_classes import learning_weight
from rulewood.rules import Rule, merge_conditions
from rulewood.rules.ruleset import StopReason
from rulewood.search.items import ClassRule, Items, LabelledRows
from rulewood.search.sample import draw_class_sample


def search_rows(job: Job) -> LabelledRows:
    """The labelled Train rows, or a weighted sample of many. The model has no say in it."""
    weight, n_classes = learning_weight(job), len(job.classes)
    sample = draw_class_sample(job.outcome, n_classes, weight, None, job.config.growth)
    label = sample.label.astype(np.int64)
    return LabelledRows(
        job.train.columns.take(sample.positions),
        label,
        sample.stands_for / sample.stands_for.mean(),
        job.rows_behind(label),
        n_classes,
    )


def list_proposal(
    job: Job, items: Items, found: list[ClassRule], stopped: StopReason | None, if_empty: str
) -> Proposal:
    """Fit a list into `max_rules`. `min_support` and the default class are settled on all the Train rows."""
    shortened = items.shortened(found, job.rules_before_default)
    listed = [
        Rule(merge_conditions(items.conditions[item] for item in each.items), job.classes[each.code])
        for each in shortened
    ]
    rules = with_default(job, missing_on_evidence(job, listed), items.class_mass)
    return Proposal(rules, ordered=True, stopped=stopped, empty_reason=if_empty if len(rules) == 1 else None)
