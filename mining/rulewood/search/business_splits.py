"""Splits for kind `business`, which answer to the Train rows where the model's own answer to the model.

The model's favourite splits are kept, and the rows add what its bins hide and its routing only guesses.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rulewood.arrays import Bools, Floats, Ints, Map
from rulewood.frames.features import Feature
from rulewood.rules import Columns, InSet, Missing
from rulewood.rules.columns import Label, plain_label
from rulewood.search.kernels import edges_below
from rulewood.search.pool import BARRED, NO_LITERAL, SplitPool, Tests, Thresholds, reading_cost
from rulewood.search.sample import Sample
from rulewood.search.splits import SPLITS_PER_AXIS

_QUANTILES = 10
_QUANTILE_ROWS = 4_000
_MOST_SINGLE_LABELS = 12
_MOST_LABEL_SETS = 12
# Imagined rows at the base rate, which keep a rare label from the ends of the ranking.
_PRIOR_ROWS = 10.0
_OR_MISSING_COST = 0.5


def business_splits(
    of_model: SplitPool | None,
    features: Sequence[Feature],
    rows: Columns,
    sample: Sample,
    least: int,
    each: Map,
) -> SplitPool:
    """Splits for each of the features that the model splits on, with the model's paths restated in them.

    With no model, every feature gets the rows' own. `rows` are the sample's.
    A missing value may pass a literal only if at least `least` Train rows lack that value.
    """
    if of_model is None:
        of_model = SplitPool([], np.empty((0, 1), dtype=np.int32))
    else:
        named = {feature.name: feature for feature in features}
        read = dict.fromkeys(name for axis in of_model.axes for name in axis.columns)
        features = [named[name] for name in read if name in named]
    used = {axis.columns[0]: place for place, axis in enumerate(of_model.axes) if len(axis.columns) == 1}
    known = _Rows.of(rows, sample, least)

    def splits_of(feature: Feature) -> tuple[Thresholds | Tests, Ints] | None:
        own = of_model.axes[used[feature.name]] if feature.name in used else None
        if feature.kind == "label" and not rows.order(feature.name):
            return _of_labels(feature.name, known, own)
        edges = own.edges if isinstance(own, Thresholds) and feature.kind == "number" else np.empty(0)
        return _of_numbers(feature, known, edges)

    axes: list[Thresholds | Tests] = []
    # The last entry keeps a path's padding as it is.
    new_literal = np.full(2 * of_model.first_split[-1] + 1, NO_LITERAL, dtype=np.int32)
    n_literals = 0
    for feature, found in zip(features, each(splits_of, features), strict=True):
        if found:
            axis, stand_ins = found
            if len(stand_ins):
                first = 2 * of_model.first_split[used[feature.name]]
                new_literal[first : first + len(stand_ins)] = n_literals + stand_ins
            axes.append(axis)
            n_literals += axis.costs.size
    paths = -np.sort(-new_literal[of_model.paths], axis=1)
    return SplitPool(axes, paths[paths[:, 0] != NO_LITERAL])


@dataclass(frozen=True, eq=False)
class _Rows:
    """The search rows."""

    columns: Columns
    mass: Floats
    target: Floats
    """Shaped (rows, classes), for every class but the commonest."""
    by_class: Sequence[Ints]
    """A few rows of all classes together, and a few of those outside the commonest."""
    least: int

    @classmethod
    def of(cls, columns: Columns, sample: Sample, least: int) -> "_Rows":
        mass, label, target = sample.stands_for, sample.label, sample.target
        commonest = np.bincount(label, mass).argmax()
        target = target[:, None] if target.ndim == 1 else np.delete(target, commonest, axis=1)
        groups = np.arange(len(label)), np.flatnonzero(label != commonest)
        few = [group[:: len(group) // _QUANTILE_ROWS + 1] for group in groups]
        return cls(columns, mass, target, few, least)

    def or_missing_cost(self, missing: Bools) -> float:
        return _OR_MISSING_COST if self.mass @ missing >= self.least else BARRED


def _of_numbers(feature: Feature, rows: _Rows, model_edges: Floats) -> tuple[Thresholds, Ints] | None:
    """The splits, and for each literal of the model's the one that stands in for it."""
    if feature.marker and feature.marker.value == 0:
        # To a sparse model every zero is missing, but to a reader it is a number.
        feature = replace(feature, marker=None)
    order = rows.columns.order(feature.name) if feature.kind == "label" else None
    values = rows.columns.ranks(feature.name) if order else rows.columns.numbers(feature.name)
    if feature.marker:
        values = np.where(feature.marker.mask(values), np.nan, values)
    missing = np.isnan(values)
    if missing.all():
        return None
    # The rarer classes' own quantiles reach a pocket in the tail, however few of all the rows it holds.
    drawn = [np.sort(values[group[~missing[group]]]) for group in rows.by_class]
    count = _QUANTILES * (1 if len(model_edges) >= _QUANTILES else 2)
    shares = np.arange(1, count) / count
    quantiles = [some[(shares * len(some)).astype(int)] for some in drawn if len(some)]
    lowest, highest = np.fmin.reduce(values), np.fmax.reduce(values)
    every_label = np.arange(len(order) if order and len(order) <= SPLITS_PER_AXIS else 0)
    edges: Floats = np.unique(
        np.concatenate([model_edges, *quantiles, every_label, [lowest]], dtype=np.float64)
    )
    edges = edges[(edges >= lowest) & (edges < highest)]
    # Of edges with no value between them, the last serves for all.
    edges = edges[np.bincount(edges_below(edges, values), minlength=len(edges) + 1)[1:] > 0]
    n_edges = len(edges)
    nearest = np.clip(np.searchsorted(edges, model_edges), 0, n_edges - 1)[: len(model_edges) * bool(n_edges)]
    if not missing.any():
        splits = Thresholds(
            feature, edges, np.zeros(n_edges, dtype=np.bool_), np.ones((n_edges, 2)), True, order
        )
        return (splits, np.add.outer(2 * nearest, [0, 1]).ravel()) if n_edges else None
    # Each edge comes once for each side that a missing value can take. No value is above the edge between them.
    missing_left = np.arange(2 * n_edges + 1) > n_edges
    extra = rows.or_missing_cost(missing)
    costs = 1 + extra * np.column_stack([missing_left, ~missing_left])
    costs[n_edges] = 1.0 if extra < BARRED else BARRED
    splits = Thresholds(feature, np.concatenate([edges, [np.inf], edges]), missing_left, costs, False, order)
    return splits, np.add.outer(2 * nearest, [0, 2 * n_edges + 3]).ravel()


def _of_labels(name: str, rows: _Rows, own: Thresholds | Tests | None) -> tuple[Tests, Ints] | None:
    codes, labels = rows.columns.labels(name)
    # A missing value has the code -1, and so the last place.
    mass = np.roll(np.bincount(codes + 1, rows.mass, len(labels) + 1), -1).astype(np.float64)
    seen = np.flatnonzero(mass[:-1])
    sets = _label_sets(codes, mass, seen, rows)
    has_missing = bool(mass[-1] and len(seen))
    if not sets and not has_missing:
        return None

    def passing(inside: Ints, outside: Ints, missing: bool) -> InSet:
        # `not in` lets an unseen label pass, so it must be much the shorter to be used.
        negated = len(inside) > len(outside) + 1
        listed: list[Label] = [plain_label(labels[code]) for code in (outside if negated else inside)]
        return InSet(name, tuple(listed), negated, missing)

    others = [np.delete(seen, seen.searchsorted(inside)) for inside in sets]
    sides: list[tuple[InSet | Missing, InSet | Missing]] = []
    for missing_left in (False, True) if has_missing else (False,):
        for inside, outside in zip(sets, others, strict=True):
            sides.append(
                (
                    passing(inside, outside, missing_left),
                    passing(outside, inside, has_missing and not missing_left),
                )
            )
    extra = rows.or_missing_cost(codes < 0)
    costs = [[reading_cost(side) + extra * side.missing for side in pair] for pair in sides]
    if has_missing:
        sides.append((Missing(name), Missing(name, negated=True)))
        costs.append([1.0 if extra < BARRED else BARRED] * 2)
    tests = Tests(sides, np.array(costs))
    return tests, _most_alike(own, tests, rows, codes, mass) if own else np.empty(0, dtype=np.int64)


def _label_sets(codes: Ints, mass: Floats, seen: Ints, rows: _Rows) -> list[Ints]:
    """The commonest labels alone, and the labels from each rate of a class upwards."""
    if len(seen) < 3:
        return [seen[:1]] * (len(seen) - 1)
    sets = [np.array([code]) for code in seen[np.argsort(-mass[seen], kind="stable")[:_MOST_SINGLE_LABELS]]]
    most = max(_MOST_LABEL_SETS // rows.target.shape[1], 2)
    for target in rows.target.T[:_MOST_LABEL_SETS] if len(seen) > 3 else []:
        gain = np.bincount(codes + 1, rows.mass * target, len(mass))[1:].astype(np.float64)
        rate = (gain[seen] + _PRIOR_ROWS * (rows.mass @ target) / mass.sum()) / (mass[seen] + _PRIOR_ROWS)
        ranked = seen[np.argsort(-rate, kind="stable")]
        sizes = {*_spread(len(seen), most), *_best_cuts(gain[ranked], mass[ranked])}
        sets += [np.sort(ranked[:size]) for size in sorted(sizes)]
    return list({tuple(inside.tolist()): inside for inside in sets}.values())


def _spread(n_labels: int, most: int) -> list[int]:
    """At most `most` sizes of a part of the labels, closer together near none and near all."""
    if n_labels - 1 <= most:
        return list(range(1, n_labels))
    half = np.geomspace(1, n_labels / 2, most // 2).round().astype(int).tolist()
    return sorted({*half, *(n_labels - size for size in half)})


def _best_cuts(gain: Floats, mass: Floats) -> list[int]:
    """The size of the first part that differs most from the rest."""
    excess, first = np.cumsum(gain - mass * gain.sum() / mass.sum())[:-1], np.cumsum(mass)[:-1]
    return [int(np.argmax(excess**2 / (first * (mass.sum() - first)))) + 1]


def _most_alike(own: Thresholds | Tests, tests: Tests, rows: _Rows, codes: Ints, mass: Floats) -> Ints:
    """For each of the model's literals, the one of `tests` that differs from it on the fewest rows."""
    example = np.full(len(mass), -1)
    example[codes] = np.arange(len(codes))
    present = np.flatnonzero(example >= 0)
    examples = rows.columns.take(example[present])

    def signs(axis: Thresholds | Tests) -> Floats:
        left = np.array([axis.condition(split, False).mask(examples) for split in range(len(axis.costs))])
        return (np.stack([left, ~left], axis=1).reshape(-1, len(present)) * 2.0) - 1

    agreement = (signs(own) * mass[present]) @ signs(tests).T
    return np.asarray((agreement - (tests.costs.ravel() >= BARRED) * BARRED).argmax(axis=1))
