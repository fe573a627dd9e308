"""Candidate splits from the rows themselves, for the learners that read no model."""

from collections.abc import Sequence

import numpy as np

from rulewood.arrays import Floats, Ints, Map
from rulewood.frames.features import Feature
from rulewood.rules import Columns, Condition, InSet, Missing
from rulewood.rules.columns import label_order, plain_label
from rulewood.search.pool import SplitPool, Tests, Thresholds

# Rarer labels share a bin, and no literal names them.
MOST_LABELS = 256
# Rows times splits. A split takes three bits a row, so this is under 1 GB.
_MOST_CELLS = 2_000_000_000


def splits_from_rows(
    features: Sequence[Feature], rows: Columns, n_thresholds: int, each: Map = map
) -> SplitPool:
    """Make a pool with an axis for each column that varies.

    A number or an ordered category gets at most `n_thresholds` thresholds, in rising order. With missing
    values they come twice, once for each side that those can take, and `is missing` comes last.
    """
    room = max(_MOST_CELLS // max(len(rows) * len(features), 1), 2)

    def splits_of(feature: Feature) -> Thresholds | Tests:
        if feature.kind == "number" or rows.order(feature.name):
            return _of_numbers(feature, rows, min(n_thresholds, room))
        return _of_labels(feature, rows, min(MOST_LABELS, room))

    axes = [axis for axis in each(splits_of, features) if len(axis.costs)]
    return SplitPool(axes, np.empty((0, 0), dtype=np.int32))


def missing_test(feature: Feature) -> Missing:
    return Missing(feature.name, marker=feature.marker, of_numbers=feature.kind == "number")


def common_labels(rows: Columns, name: str, most: int) -> Ints:
    """Find the codes of a column's commonest labels, which are the ones that rules may name."""
    codes, _ = rows.labels(name)
    counts = np.bincount(codes[codes >= 0])
    return np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), most)]


def midpoints(below: Floats, above: Floats) -> Floats:
    """Place a threshold `t` between each pair of values, so that `below <= t < above`."""
    with np.errstate(invalid="ignore"):
        middle = below / 2 + above / 2
    # Next to infinity, or between adjacent floats, there is no midpoint.
    return np.where(middle < above, middle, below)


def thresholds(values: Floats, most: int) -> Floats:
    """Cut between neighbouring values, none of them NaN: everywhere, or at most `most` times at even quantiles."""
    distinct, counts = np.unique(values, return_counts=True)
    gaps = np.arange(len(distinct) - 1)
    if len(gaps) > most:
        # Rows and distinct values count half each, so that one common value does not use up the thresholds.
        reach = np.cumsum(counts / counts.sum() + 1 / len(counts)) / 2
        gaps = np.unique(np.searchsorted(reach[:-2], np.arange(1, most + 1) / (most + 1)))
    below, above = distinct[gaps], distinct[gaps + 1]
    return np.where(np.isneginf(below), np.nextafter(above, -np.inf), midpoints(below, above))


def _of_numbers(feature: Feature, rows: Columns, most: int) -> Thresholds:
    absent = missing_test(feature)
    missing = absent.mask(rows)
    edges = thresholds(rows.ranks(feature.name)[~missing], most)
    has_missing = bool(missing.any() and not missing.all())
    sides = [False, True] if has_missing else [False]
    return Thresholds(
        feature,
        np.tile(edges, len(sides)),
        np.repeat(sides, len(edges)),
        np.ones(len(edges) * len(sides) + has_missing),
        never_missing=not has_missing,
        order=rows.order(feature.name),
        missing_split=absent if has_missing else None,
    )


def _of_labels(feature: Feature, rows: Columns, most: int) -> Tests:
    name = feature.name
    codes, labels = rows.labels(name)
    counts = np.bincount(codes[codes >= 0], minlength=len(labels))
    has_missing = bool((codes < 0).any() and counts.any())
    present = np.flatnonzero(counts).tolist()
    named = sorted(present, key=lambda code: (-counts[code], label_order(labels[code])))[:most]
    singles = [(plain_label(labels[code]),) for code in named] if len(present) > 1 else []
    # Where no row was missing, nothing speaks for letting a missing value pass.
    sides: list[tuple[Condition, Condition]] = [
        (InSet(name, single), InSet(name, single, negated=True, missing=has_missing)) for single in singles
    ]
    if has_missing:
        sides.append((Missing(name), Missing(name, negated=True)))
    return Tests(sides, np.ones(len(sides)))
