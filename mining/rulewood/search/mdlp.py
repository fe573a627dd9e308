"""Fayyad and Irani's supervised bins: the best entropy cuts, for as long as each pays for its description."""

import math

import numpy as np
from scipy.special import xlogy

from rulewood.arrays import Floats, Ints
from rulewood.search.data_splits import midpoints


def mdlp_cuts(values: Floats, labels: Ints) -> Floats:
    """Sorted cuts, each midway between two neighbouring values, the lower being `<=` it. There may be none.

    `labels` count from 0. Missing and infinite values are left out.
    """
    values = np.asarray(values, dtype=np.float64)
    finite = np.isfinite(values)
    distinct, place = np.unique(values[finite], return_inverse=True)
    if len(distinct) < 2:
        return np.empty(0)
    n_classes = int(np.max(labels)) + 1
    counts = np.bincount(
        place * n_classes + np.asarray(labels)[finite], minlength=len(distinct) * n_classes
    ).reshape(-1, n_classes)
    # The best cut never parts two values that hold one and the same class.
    present = counts > 0
    starts = np.flatnonzero(np.r_[True, (present[1:] | present[:-1]).sum(axis=1) > 1])
    before = np.vstack([np.zeros(n_classes), np.add.reduceat(counts, starts).cumsum(axis=0)])
    accepted, pending = [], [(0, len(starts))]
    while pending:
        first, last = pending.pop()
        if last - first > 1 and (cut := _worthy_cut(before[first + 1 : last + 1] - before[first])):
            accepted.append(first + cut)
            pending += [(first, first + cut), (first + cut, last)]
    above = starts[sorted(accepted)]
    return midpoints(distinct[above - 1], distinct[above])


def _worthy_cut(running: Floats) -> int:
    """How many blocks lie below the best cut, from their running class counts. 0 if it does not pay."""
    total = running[-1]
    best = int(np.argmin(_bits(running[:-1]) + _bits(total - running[:-1])))
    parts = np.array([total, running[best], total - running[best]])
    bits, sizes, kinds = _bits(parts), parts.sum(axis=1), np.count_nonzero(parts, axis=1)
    signs = np.array([1, -1, -1])
    cost = math.log2(sizes[0] - 1) + math.log2(3 ** int(kinds[0]) - 2) - signs @ (kinds * bits / sizes)
    return best + 1 if signs @ bits > cost else 0


def _bits(counts: Floats) -> Floats:
    """Each row's entropy, times its size."""
    sizes = counts.sum(axis=1)
    return np.asarray((xlogy(sizes, sizes) - xlogy(counts, counts).sum(axis=1)) / math.log(2))
