"""Literals from the rows themselves, for the learners that read no model."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rulewood.arrays import Bools, Floats, Ints, Map
from rulewood.frames.features import Feature
from rulewood.rules import Columns, Condition, InSet, Interval, Missing, merge_conditions
from rulewood.rules.columns import label_order, plain_label
from rulewood.search.encoding import Axis, join_axes
from rulewood.search.kernels import Encoded

# Rarer labels share a bin, and no literal names them.
MOST_LABELS = 256
# Rows times splits. A split takes three bits a row, so this is under 1 GB.
_MOST_CELLS = 2_000_000_000

_Split = tuple[Interval | InSet | Missing, bool]
"""The test of the left side, and whether the column has missing values."""


@dataclass(frozen=True, eq=False)
class DataVocabulary:
    """Turns literals back into conditions. Literal `2 * s` is split `s`, and `2 * s + 1` its other rows."""

    splits: Sequence[_Split]

    def condition(self, literal: int) -> Condition:
        test, has_missing = self.splits[literal // 2]
        if literal % 2 == 0:
            return test
        opposite = test.negate()
        if isinstance(opposite, InSet) and opposite.order:
            opposite = opposite.within(opposite.order)
        # Where no row was missing, nothing speaks for letting a missing value pass.
        return opposite if has_missing or isinstance(opposite, Missing) else replace(opposite, missing=False)

    @property
    def awkward(self) -> Bools:
        """Per literal, whether it reads `not in` or lets a missing value pass."""
        sides = [
            (test.missing, (isinstance(test, InSet) and not test.order) or (has_missing and not test.missing))
            for test, has_missing in self.splits
        ]
        return np.array(sides).ravel()

    def conditions(self, literals: Iterable[int]) -> tuple[Condition, ...]:
        return merge_conditions(self.condition(int(literal)) for literal in literals)


def encode_features(
    features: Sequence[Feature], train: Columns, positions: Ints, n_thresholds: int, each: Map = map
) -> tuple[Encoded, DataVocabulary] | None:
    """Encode the rows at `positions`, with an axis for each column that varies. None if no column does.

    A number or an ordered category gets at most `n_thresholds` thresholds, in rising order. With missing
    values they come twice, once for each side that those can take, and `is missing` comes last.
    """
    columns = train.take(positions)
    room = max(_MOST_CELLS // max(len(positions) * len(features), 1), 2)

    def encode_feature(feature: Feature) -> tuple[Axis, list[_Split]]:
        if feature.kind == "number" or columns.order(feature.name):
            return _of_numbers(feature, columns, min(n_thresholds, room))
        return _of_labels(feature, columns, min(MOST_LABELS, room))

    varying = [(axis, splits) for axis, splits in each(encode_feature, features) if splits]
    if not varying:
        return None
    splits = [split for _, of_axis in varying for split in of_axis]
    encoded = join_axes([axis for axis, _ in varying], np.ones(len(splits), dtype=np.int64))
    return encoded, DataVocabulary(splits)


def thresholds(values: Floats, most: int) -> Floats:
    """Midpoints between neighbouring values, none of them NaN: all, or at most `most` at even quantiles."""
    distinct, counts = np.unique(values, return_counts=True)
    gaps = np.arange(len(distinct) - 1)
    if len(gaps) > most:
        # Rows and distinct values count half each, so that one common value does not use up the thresholds.
        reach = np.cumsum(counts / counts.sum() + 1 / len(counts)) / 2
        gaps = np.unique(np.searchsorted(reach[:-2], np.arange(1, most + 1) / (most + 1)))
    below, above = distinct[gaps], distinct[gaps + 1]
    with np.errstate(invalid="ignore"):
        middle = below / 2 + above / 2
    # Next to infinity, or between adjacent floats, there is no midpoint.
    middle = np.where(np.isneginf(below), np.nextafter(above, -np.inf), middle)
    return np.where(middle < above, middle, below)


def _of_numbers(feature: Feature, columns: Columns, most: int) -> tuple[Axis, list[_Split]]:
    values, order = columns.ranks(feature.name), columns.order(feature.name)
    missing = np.isnan(values) | feature.marker.mask(values) if feature.marker else np.isnan(values)
    edges = thresholds(values[~missing], most)
    bins = np.where(missing, len(edges) + 1, np.searchsorted(edges, values))
    every_bin = np.arange(len(edges) + 2)
    goes_left = every_bin <= np.arange(len(edges))[:, None]
    has_missing = bool(missing.any() and not missing.all())
    splits: list[_Split] = [
        (
            Interval(feature.name, high=edge, missing=passes, marker=feature.marker).on_ranks(order),
            has_missing,
        )
        for passes in ((False, True) if has_missing else (False,))
        for edge in edges.tolist()
    ]
    if has_missing:
        is_missing = every_bin == len(edges) + 1
        goes_left = np.vstack([goes_left, goes_left | is_missing, is_missing])
        splits.append((Missing(feature.name, marker=feature.marker, of_numbers=order is None), True))
    return Axis(bins, goes_left, [1.0] * len(splits)), splits


def _of_labels(feature: Feature, columns: Columns, most: int) -> tuple[Axis, list[_Split]]:
    codes, labels = columns.labels(feature.name)
    counts = np.bincount(codes[codes >= 0], minlength=len(labels))
    has_missing = bool((codes < 0).any() and counts.any())
    present = np.flatnonzero(counts).tolist()
    named = sorted(present, key=lambda code: (-counts[code], label_order(labels[code])))[:most]
    if len(named) == 1 and len(present) == 1:
        named = []
    bin_of_code = np.full(len(labels) + 1, len(named))
    bin_of_code[named], bin_of_code[-1] = np.arange(len(named)), len(named) + 1
    splits: list[_Split] = [
        (InSet(feature.name, (plain_label(labels[code]),)), has_missing) for code in named
    ]
    left_bins = [*range(len(named))]
    if has_missing:
        splits.append((Missing(feature.name), True))
        left_bins.append(len(named) + 1)
    goes_left = np.arange(len(named) + 2) == np.array(left_bins, dtype=np.int64)[:, None]
    return Axis(bin_of_code[codes], goes_left, [1.0] * len(splits)), splits
