"""Rows as the kernels read them: a bin per row and axis, and a bitset per literal."""

from dataclasses import dataclass

import numpy as np

from rulewood.arrays import Bools, Floats, Ints, Map
from rulewood.rules import Columns, InTuples
from rulewood.rules.tuples import part_values
from rulewood.search.kernels import Encoded, edges_below, literal_bitsets
from rulewood.search.pool import SplitPool, Tests, Thresholds


@dataclass(frozen=True, eq=False)
class _Axis:
    bins: Ints
    """A bin per row. Rows share a bin when every split of the axis sends them the same way."""
    goes_left: Bools
    """Shaped (splits, bins)."""
    costs: Floats
    """For each split, or shaped (splits, 2) for each of its literals."""


def encode(pool: SplitPool, rows: Columns, each: Map = map) -> Encoded:
    """Encode the rows for a pool that has at least one split. `each` may work on several axes at once."""

    def encode_axis(splits: Thresholds | Tests) -> _Axis:
        return _by_tests(splits, rows) if isinstance(splits, Tests) else _by_thresholds(splits, rows)

    widths = np.repeat([len(axis.columns) for axis in pool.axes], np.diff(pool.first_split))
    axes = list(each(encode_axis, pool.axes))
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
        cost=np.concatenate([_literal_costs(axis) for axis in axes]),
        width=np.repeat(widths, 2),
    )


def _literal_costs(axis: _Axis) -> Floats:
    n_splits = len(axis.costs)
    return np.broadcast_to(np.reshape(axis.costs, (n_splits, -1)), (n_splits, 2)).ravel()


def _by_thresholds(splits: Thresholds, columns: Columns) -> _Axis:
    feature = splits.feature
    values = columns.numbers(feature.name) if splits.order is None else columns.ranks(feature.name)
    edges, edge_of_split = np.unique(splits.edges, return_inverse=True)
    bins = edges_below(edges, values)
    missing = np.isnan(values) | feature.marker.mask(values) if feature.marker else np.isnan(values)
    bins[missing] = len(edges) + 1
    goes_left = np.arange(len(edges) + 2) <= edge_of_split[:, None]
    goes_left[:, -1] = splits.missing_left
    if splits.missing_split:
        goes_left = np.vstack([goes_left, np.arange(len(edges) + 2) > len(edges)])
    return _Axis(bins, goes_left, splits.costs)


def _by_tests(splits: Tests, columns: Columns) -> _Axis:
    tests = [left for left, _ in splits.sides]
    # A test is tried once for each distinct value, not for each row.
    value: Ints = np.zeros(len(columns), dtype=np.int64)
    for part in tests[0].parts if isinstance(tests[0], InTuples) else tests[0].columns:
        codes, labels = part_values(part, columns)
        value = _renumber(value * (len(labels) + 1) + codes + 1)
    example = np.empty(value.max() + 1, dtype=np.int64)
    example[value] = np.arange(len(value))
    examples = columns.take(example)
    passes = np.array([test.mask(examples) for test in tests])
    signature = np.ascontiguousarray(np.packbits(passes, axis=0).T)
    _, first, bin_of_value = np.unique(
        signature.view(f"V{signature.shape[1]}").ravel(), return_index=True, return_inverse=True
    )
    return _Axis(bin_of_value[value], passes[:, first], splits.costs)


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
