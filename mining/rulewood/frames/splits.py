"""Holding rows back from the search and from the trees behind it."""

import numpy as np

from rulewood.arrays import Bools, Ints


def held_out_half(labels: Ints, groups: Ints | None = None, seed: int = 0) -> Bools:
    """Which rows are Test: a seeded half of each class, with every group whole on one side.

    `labels` and `groups` are codes. A row with a negative group is a group by itself.
    """
    group = _dense_groups(groups, len(labels))
    sizes = np.bincount(group)
    # A group counts under its rarest class, which is the one that an uneven split would starve.
    _, label, counts = np.unique(labels, return_inverse=True, return_counts=True)
    rarity = np.argsort(np.argsort(counts, kind="stable"))
    stratum = np.full(len(sizes), len(counts))
    np.minimum.at(stratum, group, rarity[label])

    # RandomState, unlike Generator, promises the same stream in every version of NumPy.
    shuffled = np.random.RandomState(seed).permutation(len(sizes))
    order = shuffled[np.lexsort((-sizes[shuffled], stratum[shuffled]))]
    place = np.arange(len(order)) - np.searchsorted(stratum[order], stratum[order])
    is_test = np.empty(len(order), dtype=np.bool_)
    # Dealt from the largest down as Train, Test, Test, Train, so that neither side always picks first.
    is_test[order] = np.isin(place % 4, (1, 2))
    return is_test[group]


def latest_half(times: Ints, counted: Bools) -> Bools:
    """Which rows are Test: all from the time that leaves nearest to half of the `counted` rows on each side.

    `times` are ranks. A row with a negative one is Train, and so is every row if there is only one time.
    """
    distinct, counts = np.unique(times[counted & (times >= 0)], return_counts=True)
    if len(distinct) < 2:
        return np.zeros(len(times), dtype=np.bool_)
    last_of_train = np.abs(2 * np.cumsum(counts)[:-1] - counts.sum()).argmin()
    is_test: Bools = times > distinct[last_of_train]
    return is_test


def _dense_groups(groups: Ints | None, n_rows: int) -> Ints:
    if groups is None:
        return np.arange(n_rows)
    return np.unique(np.where(groups < 0, -1 - np.arange(n_rows), groups), return_inverse=True)[1]
