"""Finding the id of an event log whose positives come in runs, as the frauds on a stolen card do."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from rulewood.arrays import Bools, Ints
from rulewood.frames.splits import group_numbers
from rulewood.frames.targets import NO_LABEL

# With fewer, an id is more a region than a customer, and its own residuals cannot estimate a variance.
_LEAST_ENTITIES = 20
# Runs count if they are beyond chance, in standard errors, and raise the variance of a rate by this share.
_CLEAR = 4.0
_LEAST_EXTRA_VARIANCE = 0.25


def entity_with_runs(frame: pd.DataFrame, entity_columns: Sequence[str], labels: Ints) -> str | None:
    """Name the entity within which the labels are most alike, if they clearly are. Unlabelled rows are left out."""
    known = labels != NO_LABEL
    if not entity_columns or not known.any():
        return None
    is_rare = labels[known] != np.bincount(labels[known]).argmax()
    alike = {name: _clear_correlation(group_numbers(frame[name][known]), is_rare) for name in entity_columns}
    most = max(sorted(alike), key=alike.__getitem__)
    return most if alike[most] else None


def cuts_across(frame: pd.DataFrame, key: str, entity: str, labels: Ints) -> bool:
    """Whether the rows of one `key` are clearly alike, and often lie in several entities.

    A row that was given twice lies in one, so the entity's groups hold it already.
    """
    pairs = frame[[key, entity]].dropna().drop_duplicates()
    spread = pairs[key][pairs[key].duplicated()].nunique()
    return spread >= _LEAST_ENTITIES and entity_with_runs(frame, [key], labels) is not None


def _clear_correlation(entity: Ints, outcome: Bools) -> float:
    """The correlation of the outcome between two rows of one entity, or 0 if it is too slight to matter."""
    sizes, residual = np.bincount(entity), outcome - outcome.mean()
    pairs, variance = float(sizes @ (sizes - 1.0)), float(residual.var())
    if np.count_nonzero(sizes > 1) < _LEAST_ENTITIES or not variance:
        return 0.0
    # Each pair of independent rows adds a term of mean 0 and variance 1, and is counted twice.
    alike = float((np.bincount(entity, residual) ** 2).sum() - residual @ residual) / variance
    least = max(_CLEAR * math.sqrt(2 * pairs), _LEAST_EXTRA_VARIANCE * len(entity))
    return alike / pairs if alike > least else 0.0
