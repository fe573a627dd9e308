"""Weights under which a learner that aims at accuracy does not ignore a rare class."""

import numpy as np

from rulewood.arrays import Floats
from rulewood.engines.job import Job

# Of the commonest class's weight. Even weights would flag far more rows than a rare class has.
_LEAST_SHARE = 0.4


def learning_weight(job: Job) -> Floats | None:
    """The rows' weights, with rare classes weighed up if the settings ask. No reported number uses them."""
    if not job.config.growth.weigh_up_rare_classes:
        return job.truth.weight
    weight = job.truth.labelled * (1.0 if job.truth.weight is None else job.truth.weight)
    code = np.maximum(job.outcome, 0)
    totals = np.bincount(code, weight)
    least = _LEAST_SHARE * totals.max()
    return np.asarray(weight * np.maximum(least / np.where(totals > 0, totals, least), 1)[code])
