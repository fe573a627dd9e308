"""CatBoost's splits on categories, decoded from hashes and counts to conditions on the user's labels.

A CTR split compares a statistic of the training rows that share a row's labels. The model keeps those
statistics in a table, under a hash of the labels, and gives every other row the prior.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulewood.arrays import Ints
from rulewood.models.readers.catboost_files import Json
from rulewood.rules import Condition, InSet, Interval, InTuples, Label
from rulewood.rules.tuples import Part

Hashes = NDArray[np.uint64]

_MULTIPLIER = 0x4906BA494954CB65
_EMPTY_SLOT = 2**64 - 1
_MOST_CANDIDATES = 1 << 22
_ONLY_HASHES = "the model holds some labels only as hashes that match none in the rows; they count as unseen"


@dataclass(frozen=True, eq=False)
class Element:
    """One part of a table's key: its possible values, and the number that CatBoost hashes for each."""

    part: Part
    values: Sequence[Label]
    hashes: Ints
    row_codes: Ints | None = None
    """Label columns only: each row's position in `values`, or -1."""
    is_approximate: bool = False


def yes_or_no(test: Interval | InSet) -> Element:
    return Element(replace(test, approximate=None), (False, True), np.arange(2), None, bool(test.approximate))


def equals(column: Element, value: int) -> InSet:
    """The test that a one-hot split makes, for the label that has this hash."""
    labels = tuple(column.values[code] for code in np.flatnonzero(column.hashes == value).tolist())
    return InSet(str(column.part), labels, approximate=None if labels else _ONLY_HASHES)


def key_terms(hashes: Ints, n_later: int = 0) -> Hashes:
    """What an element adds to a key. CatBoost folds `key = M * (key + M * hash)`, which is a sum of such terms."""
    return hashes.astype(np.int64).view(np.uint64) * np.uint64(pow(_MULTIPLIER, n_later + 2, 2**64))


class CtrTable:
    """The statistics that one or more CTRs read."""

    def __init__(self, stored: Json) -> None:
        cells, stride = stored["hash_map"], stored["hash_stride"]
        keys = np.fromiter(map(int, cells[::stride]), dtype=np.uint64)
        used = keys != _EMPTY_SLOT
        self.keys = keys[used]
        self._counts = np.array([cells[first::stride] for first in range(1, stride)], np.float64).T[used]
        self._denominator = stored["counter_denominator"]

    def values(self, ctr: Json) -> NDArray[np.float32]:
        """The CTR for each key, and last for a key that is not in the table."""
        counts, target = self._counts, ctr["target_border_idx"]
        total: Any = counts.sum(axis=1)
        match ctr["ctr_type"]:
            case "Borders":
                good = counts[:, target + 1 :].sum(axis=1)
            case "Buckets":
                good = counts[:, target]
            case "Counter" | "FeatureFreq":
                good, total = counts[:, 0], np.full(len(counts), self._denominator)
            case _:
                good, total = counts[:, 0], counts[:, 1]
        good, total = (np.append(part, 0).astype(np.float32) for part in (good, total))
        prior, weight, shift, scale = (
            np.float32(ctr[name]) for name in ("prior_numerator", "prior_denomerator", "shift", "scale")
        )
        values: NDArray[np.float32] = ((good + prior) / (total + weight) + shift) * scale
        return values


@dataclass(frozen=True, eq=False)
class DecodedTable:
    table: CtrTable
    elements: Sequence[Element]

    def goes_left(self, ctr: Json, border: float) -> Condition:
        """The condition lists what parts from the prior, so that all that is unseen goes the model's way."""
        right = self.table.values(ctr) > np.float32(border)
        differs, unseen_left = right[:-1] != right[-1], not right[-1]
        key, members = self._members
        listed = members[differs[key]].tolist()
        differs[key] = False
        parts = tuple(element.part for element in self.elements)
        is_partial = differs.any() or any(element.is_approximate for element in self.elements)
        approximate = _ONLY_HASHES if is_partial else None
        if len(parts) > 1:
            return InTuples(parts, tuple(listed), unseen_left, approximate=approximate)
        labels = tuple(label for (label,) in listed)
        return InSet(str(parts[0]), labels, unseen_left, unseen_left, approximate=approximate)

    @cached_property
    def _members(self) -> tuple[Ints, NDArray[np.object_]]:
        """The tuples that the table knows, in order, and the position of each one's key."""
        key, codes = _solve(self.table.keys, self.elements)
        order = np.lexsort(codes[::-1])
        cells = (
            [element.values[code] for code in column[order].tolist()]
            for element, column in zip(self.elements, codes, strict=True)
        )
        return key[order], np.fromiter(zip(*cells, strict=True), dtype=object, count=len(key))


def _solve(keys: Hashes, elements: Sequence[Element]) -> tuple[Ints, Ints]:
    """Every choice of values that gives one of the keys: the key's position, and a row of codes per element.

    The elements are cut in two groups, and a key less a sum of the second is looked up among the sums of
    the first. That finds combinations that no row holds, at far less cost than trying them all.
    """
    terms = [key_terms(element.hashes, len(elements) - 1 - at) for at, element in enumerate(elements)]

    def size(group: Sequence[int]) -> int:
        return prod(len(terms[at]) for at in group)

    def every_choice(group: Sequence[int]) -> Ints:
        return np.indices([len(terms[at]) for at in group]).reshape(len(group), size(group))

    def sums(group: Sequence[int], codes: Ints) -> Hashes:
        added = (terms[at][column] for at, column in zip(group, codes, strict=True))
        return sum(added, np.zeros(codes.shape[1], dtype=np.uint64))

    order = sorted(range(len(elements)), key=lambda at: -len(terms[at]))
    costs = [size(order[:cut]) + len(keys) * size(order[cut:]) for cut in range(1, len(order) + 1)]
    if min(costs) <= _MOST_CANDIDATES:
        first = order[: costs.index(min(costs)) + 1]
        first_codes = every_choice(first)
    else:
        # Columns with very many labels: only the combinations in the rows are tried.
        held = {at: one.row_codes for at, one in enumerate(elements) if one.row_codes is not None}
        first, rows = list(held), pd.DataFrame(held).drop_duplicates().to_numpy(dtype=np.int64)
        first_codes = rows[(rows >= 0).all(axis=1)].T
    second = [at for at in order if at not in first]
    second_codes = every_choice(second)
    wanted, found = _matches((keys[:, None] - sums(second, second_codes)).ravel(), sums(first, first_codes))
    key, choice = np.divmod(wanted, max(size(second), 1))
    return key, np.vstack([first_codes[:, found], second_codes[:, choice]])[np.argsort(first + second)]


def _matches(wanted: Hashes, offered: Hashes) -> tuple[Ints, Ints]:
    """The positions of every equal pair. Two labels can share a hash, and the model then takes them as one."""
    order = np.argsort(offered)
    low, high = (np.searchsorted(offered[order], wanted, side) for side in ("left", "right"))
    position = np.repeat(np.arange(len(wanted)), high - low)
    return position, order[high[position] - np.cumsum(high - low)[position] + np.arange(len(position))]
