"""The sum of the leaves that each row reaches, from stored trees alone."""

import numpy as np
import pandas as pd

from rulewood.arrays import Floats
from rulewood.models.ensemble import Ensemble
from rulewood.rules import Columns

_PAIRS_AT_ONCE = 1 << 22


def leaf_sums(ensemble: Ensemble, rows: pd.DataFrame) -> Floats:
    """Shaped (rows, 1), or with a column for each class where the trees are shared out among several."""
    aligned, groups = ensemble.align(rows), np.unique(ensemble.tree_class)
    if len(groups) == 1 and len(rows) * ensemble.n_trees > _PAIRS_AT_ONCE:
        from rulewood.models import summing  # It imports numba, which pays only for many rows.

        if (tests := summing.label_tests(ensemble)) is not None:
            return summing.compiled_leaf_sums(ensemble, tests, Columns(aligned))[:, None]
    sums, step = np.zeros((len(rows), len(groups))), max(1, _PAIRS_AT_ONCE // max(1, ensemble.n_trees))
    for first in range(0, len(rows), step):
        values = ensemble.value[ensemble.route(aligned.iloc[first : first + step]) + ensemble.tree_start[:-1]]
        # Tree by tree, as the libraries add them, so that the last digits agree.
        for group, column in zip(np.searchsorted(groups, ensemble.tree_class), values.T, strict=True):
            sums[first : first + step, group] += column
    return sums
