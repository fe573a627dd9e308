"""Rows as the kernels read them: a bin per row and axis, and a bitset per literal."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from rulewood.arrays import Bools, Ints, Map
from rulewood.models.ensemble import NO_TEST, Ensemble
from rulewood.rules import Columns, Condition, InTuples, merge_conditions
from rulewood.rules.tuples import part_values
from rulewood.search.kernels import Encoded, literal_bitsets
from rulewood.search.sample import Sample, blur_bins
from rulewood.search.splits import SplitPool, reading_cost

Literals = tuple[int, ...]
"""A rule during the search: sorted literals, all of which must hold."""


@dataclass(frozen=True, eq=False)
class Axis:
    bins: Ints
    """A bin per row. Rows share a bin when every split of the axis sends them the same way."""
    goes_left: Bools
    """Shaped (splits, bins)."""
    costs: list[float]


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """Turns literals back into conditions."""

    ensemble: Ensemble
    entries: Ints

    def conditions(self, literals: Iterable[int]) -> tuple[Condition, ...]:
        splits = ((self.ensemble.split(int(self.entries[literal // 2])), literal % 2) for literal in literals)
        return merge_conditions(split.negate() if goes_right else split for split, goes_right in splits)


def encode(
    ensemble: Ensemble,
    pool: SplitPool,
    train: Columns,
    sample: Sample,
    each: Map = map,
) -> tuple[Encoded, Vocabulary]:
    """Encode the rows for a pool that has at least one split. `each` may work on several axes at once."""
    columns = train.take(sample.positions)

    def encode_axis(entries: Ints) -> Axis:
        if ensemble.test[entries[0]] != NO_TEST:
            return _by_tests(ensemble, entries, columns)
        axis = _by_thresholds(ensemble, entries, columns)
        if sample.is_blurred:
            copies, rng = axis.bins[sample.n_originals :], np.random.default_rng(int(entries[0]))
            copies[:] = blur_bins(copies, axis.goes_left.shape[1] - 1, sample.blur, rng)
        return axis

    encoded = join_axes(list(each(encode_axis, pool.axes)), pool.widths)
    return encoded, Vocabulary(ensemble, np.concatenate(pool.axes))


def join_axes(axes: Sequence[Axis], widths: Ints) -> Encoded:
    """Number the bins and splits on through at least one axis. `widths` has an entry for each split."""
    first_bin = np.cumsum([0, *(axis.goes_left.shape[1] for axis in axes)])
    bins = np.empty((len(axes[0].bins), len(axes)), dtype=np.uint32 if first_bin[-1] > 2**16 else np.uint16)
    for position, axis in enumerate(axes):
        bins[:, position] = axis.bins + first_bin[position]

    steps = [_running_sum_steps(axis.goes_left) for axis in axes]
    step_bin = np.concatenate([step[0] + first for step, first in zip(steps, first_bin, strict=False)])
    step_keep = np.concatenate([step[1] for step in steps])
    split_end = np.cumsum(np.concatenate([step[2] for step in steps]))
    return Encoded(
        bins=bins,
        n_bins=int(first_bin[-1]),
        step_bin=step_bin.astype(np.uint32),
        step_keep=step_keep,
        split_end=split_end.astype(np.uint32),
        bitsets=literal_bitsets(bins, int(first_bin[-1]), step_bin, step_keep, split_end),
        axis=np.repeat(np.arange(len(axes)), [2 * len(axis.costs) for axis in axes]),
        cost=np.repeat(np.concatenate([axis.costs for axis in axes]), 2),
        width=np.repeat(widths, 2),
    )


def _by_thresholds(ensemble: Ensemble, entries: Ints, columns: Columns) -> Axis:
    feature = ensemble.features[int(ensemble.feature[entries[0]])]
    values = columns.numbers(feature.name)
    edges, edge_of_split = np.unique(ensemble.threshold[entries], return_inverse=True)
    bins = np.searchsorted(edges, values)
    missing = np.isnan(values) | feature.marker.mask(values) if feature.marker else np.isnan(values)
    bins[missing] = len(edges) + 1
    goes_left = np.arange(len(edges) + 2) <= edge_of_split[:, None]
    goes_left[:, -1] = ensemble.missing_left[entries]
    return Axis(bins, goes_left, [1.0] * len(entries))


def _by_tests(ensemble: Ensemble, entries: Ints, columns: Columns) -> Axis:
    tests = [ensemble.split(entry) for entry in entries.tolist()]
    # A test is tried once for each distinct value, not for each row.
    value: Ints = np.zeros(len(columns), dtype=np.int64)
    for part in tests[0].parts if isinstance(tests[0], InTuples) else tests[0].columns:
        codes, labels = part_values(part, columns)
        value = _renumber(value * (len(labels) + 1) + codes + 1)
    example = np.empty(value.max() + 1, dtype=np.int64)
    example[value] = np.arange(len(value))
    examples = columns.take(example)
    passes = np.array([test.mask(examples) for test in tests])
    signature = (passes.astype(np.uint64) << np.arange(len(tests), dtype=np.uint64)[:, None]).sum(axis=0)
    _, first, bin_of_value = np.unique(signature, return_index=True, return_inverse=True)
    return Axis(bin_of_value[value], passes[:, first], [reading_cost(test) for test in tests])


def _renumber(keys: Ints) -> Ints:
    if keys.max() > 8 * len(keys):
        return np.unique(keys, return_inverse=True)[1]
    numbers: Ints = (np.cumsum(np.bincount(keys) > 0) - 1)[keys]
    return numbers


def _running_sum_steps(goes_left: Bools) -> tuple[Ints, Ints, Ints]:
    """How one running sum over bins passes through every split's left side.

    A split that extends the one before adds its new bins; any other restarts the sum. Returns each step's
    bin, a mask for the sum so far (0 restarts, -1 keeps), and the number of steps of each split.
    """
    before = np.vstack([np.ones_like(goes_left[:1]), goes_left[:-1]])
    extends = (before & ~goes_left).sum(axis=1) == 0
    extends[0] = False
    added = goes_left & ~(before & extends[:, None])
    # A restart is a step of its own, after which the sum is zero whatever its bin.
    split, column = np.nonzero(np.column_stack([~extends, added]))
    return (
        np.maximum(column - 1, 0),
        np.where(column > 0, -1, 0),
        np.bincount(split, minlength=len(goes_left)),
    )
