"""Weights under which a learner that aims at accuracy does not ignore a rare class."""

import numpy as np

from rulewood.arrays import Floats, Ints
from rulewood.engines.job import Job
from rulewood.search.items import LabelledRows
from rulewood.search.sample import draw_class_sample

# Of the commonest class's weight. Even weights would flag far more rows than a rare class has.
LEAST_SHARE = 0.4


def class_factors(job: Job, least_share: float = LEAST_SHARE) -> Floats:
    """Compute the factor that weighs up each class's rows. No reported number uses it."""
    if not job.config.growth.weigh_up_rare_classes:
        return np.ones(len(job.classes))
    known, weight = job.outcome >= 0, job.truth.weight
    return factors_for(
        np.bincount(job.outcome[known], None if weight is None else weight[known], len(job.classes)),
        least_share,
    )


def factors_for(totals: Floats | Ints, least_share: float = LEAST_SHARE) -> Floats:
    """Compute the factors for classes with these total weights."""
    least = least_share * totals.max()
    return np.asarray(np.maximum(least / np.where(totals > 0, totals, least), 1))


def learning_weight(job: Job) -> Floats | None:
    """Multiply the Train rows' weights by their classes' factors."""
    factors = class_factors(job)
    if (factors == 1).all():
        return job.truth.weight
    return np.asarray(factors[job.outcome] * (1.0 if job.truth.weight is None else job.truth.weight))


def weighted_rows(job: Job) -> LabelledRows:
    """Take the labelled Train rows, or a sample of many, under those weights. The model has no say in it."""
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
