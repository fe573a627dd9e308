"""Dividing rows: into Train and Test, into groups, and a sample among classes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from rulewood.arrays import Bools, Ints


def held_out_half(labels: Ints, groups: Ints | None = None, seed: int = 0) -> Bools:
    """Which rows are Test: a seeded half of each class, with every group whole on one side.

    `labels` and `groups` are codes. A row with a negative group is a group by itself.
    """
    group = (
        np.arange(len(labels)) if groups is None else np.unique(_nulls_apart(groups), return_inverse=True)[1]
    )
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


def interleaved_half(times: Ints, counted: Bools, n_stretches: int = 64) -> Bools:
    """Which rows are Test: one of each two neighbouring stretches of time, of about equally many `counted` rows.

    `times` are ranks. A row with a negative one is Train. Rows of one time stay together, as a burst mostly does.
    """
    dated = np.sort(times[counted & (times >= 0)])
    starts = np.unique(dated[np.arange(n_stretches) * len(dated) // n_stretches])
    stretch = (np.searchsorted(starts, times, side="right") - 1).clip(0)
    # Strict turns could keep step with the clock, and put every night on one side.
    coins = np.random.RandomState(0).randint(2, size=n_stretches)
    is_test: Bools = (stretch % 2 == coins[stretch // 2]) & (times >= 0)
    return is_test


def group_numbers(column: pd.Series) -> Ints:
    """Number the groups of a column from 0. A row without a value is a group by itself."""
    return _nulls_apart(id_codes(column))


def id_codes(column: pd.Series) -> Ints:
    """Number the ids, with -1 for a missing or blank one."""
    codes, names = pd.factorize(column)
    if names.dtype.kind != "O":
        return codes
    return np.where(np.isin(codes, np.flatnonzero(names.astype(str).str.strip(" ") == "")), -1, codes)


def _nulls_apart(codes: Ints) -> Ints:
    # The seeded split shuffles these numbers, so their order must stay: nulls first, from the last row back.
    is_null = codes < 0
    n_null = int(np.count_nonzero(is_null))
    numbers = codes.astype(np.intp) + n_null
    numbers[is_null] = np.arange(n_null)[::-1]
    return numbers


def class_quotas(counts: Sequence[int], most_rows: int, *, whole: bool = True) -> list[float]:
    """Share a sample among classes with these row counts: evenly, with what a rare one leaves going to the rest.

    Without `whole` a quota may be a fraction, for a sample that is drawn at a rate.
    """
    quotas, room = [0.0] * len(counts), float(most_rows)
    for done, place in enumerate(sorted(range(len(counts)), key=counts.__getitem__)):
        n_left = len(counts) - done
        quotas[place] = min(counts[place], room // n_left if whole else room / n_left)
        room -= quotas[place]
    return quotas
