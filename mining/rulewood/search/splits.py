"""The splits and paths of a model that the search may use."""

from collections import defaultdict
from collections.abc import Collection

import numpy as np

from rulewood.arrays import Floats, Ints
from rulewood.models.ensemble import Ensemble
from rulewood.models.tree import LEAF, NO_TEST
from rulewood.rules import InTuples, Label
from rulewood.search.pool import NO_LITERAL, SplitPool, Tests, Thresholds, reading_cost

# Fewer, often used splits search faster than all of them, and fit less of the noise.
SPLITS_PER_AXIS = 40
MOST_AXES = 128
# Deep levels of an unpruned forest hold millions of splits, each on a handful of rows.
_MOST_NODES = 100_000
_ENOUGH_OWN_TREES = 20

# No one reads a longer set of tuples, so it is used only when the model has no other split.
_MOST_TUPLES = 6


def choose_splits(
    ensemble: Ensemble, max_trees: int | None, excluded: Collection[str], depth: int, for_class: Label | None
) -> SplitPool:
    """The most used splits of each column, and the model's paths of up to `depth` of them."""
    entries, level, parent, went_right = _upper_nodes(ensemble, _roots(ensemble, max_trees, for_class))
    importance = 0.5 ** (level / 2)
    usable = [
        len(test.columns) <= depth and set(test.columns).isdisjoint(excluded) for test in ensemble.tests
    ]
    is_short = [not isinstance(test, InTuples) or len(test.tuples) <= _MOST_TUPLES for test in ensemble.tests]
    by_axis = _nodes_by_axis(ensemble, entries, excluded, np.logical_and(usable, is_short).tolist())
    by_axis = by_axis or _nodes_by_axis(ensemble, entries, excluded, usable)
    width = np.array([*(len(test.columns) for test in ensemble.tests), 1])[ensemble.test]
    by_axis.sort(key=lambda nodes: (width[entries[nodes[0]]] > 1, -importance[nodes].sum()))

    axes: list[Ints] = []
    split_of_node = np.full(len(entries), NO_LITERAL)
    n_splits = 0
    for nodes in by_axis[:MOST_AXES]:
        is_threshold = ensemble.test[entries[nodes[0]]] == NO_TEST
        choose = _choose_thresholds if is_threshold else _choose_tests
        chosen, stand_in = choose(ensemble, entries[nodes], importance[nodes])
        split_of_node[nodes] = np.where(stand_in < 0, NO_LITERAL, n_splits + stand_in)
        axes.append(chosen)
        n_splits += len(chosen)
    paths = _paths(split_of_node, width[entries], parent, went_right, depth)
    return SplitPool([_axis(ensemble, chosen) for chosen in axes], paths)


def _axis(ensemble: Ensemble, entries: Ints) -> Thresholds | Tests:
    if ensemble.test[entries[0]] == NO_TEST:
        feature = ensemble.features[int(ensemble.feature[entries[0]])]
        costs = np.ones((len(entries), 2))
        return Thresholds(feature, ensemble.threshold[entries], ensemble.missing_left[entries], costs)
    tests = [ensemble.split(entry) for entry in entries.tolist()]
    costs = np.array([[reading_cost(test)] * 2 for test in tests])
    return Tests([(test, test.negate()) for test in tests], costs)


def _roots(ensemble: Ensemble, max_trees: int | None, for_class: Label | None) -> Ints:
    """The trees to read. A booster of many classes has trees for each, and the others' say little of this one."""
    chosen = ensemble.tree_round < (np.inf if max_trees is None else max_trees)
    if len(ensemble.classes) > 2 and not isinstance(for_class, bool) and for_class in ensemble.classes:
        own = chosen & (ensemble.tree_class == ensemble.classes.index(for_class))
        chosen = own if own.sum() >= _ENOUGH_OWN_TREES else chosen
    return np.asarray(ensemble.tree_start[:-1][chosen])


def _upper_nodes(ensemble: Ensemble, root: Ints) -> tuple[Ints, Ints, Ints, Ints]:
    """Inner nodes level by level: entry, level, the parent's place in this list, and the side taken from it."""
    entry, parent, side = root, np.full(len(root), -1), np.zeros(len(root), dtype=np.int64)
    found = [np.empty((4, 0), dtype=np.int64)]
    count = 0
    while len(entry) and count < _MOST_NODES:
        inner = ensemble.left[entry] != LEAF
        root, entry, parent, side = root[inner], entry[inner], parent[inner], side[inner]
        found.append(np.stack([entry, np.full(len(entry), len(found) - 1), parent, side]))
        parent, side = np.tile(count + np.arange(len(entry)), 2), np.repeat([0, 1], len(entry))
        count += len(entry)
        root = np.tile(root, 2)
        entry = root + np.concatenate([ensemble.left[entry], ensemble.right[entry]])
    entries, level, parent, side = np.concatenate(found, axis=1)
    return entries, level, parent, side


def _nodes_by_axis(
    ensemble: Ensemble, entries: Ints, excluded: Collection[str], usable: list[bool]
) -> list[Ints]:
    """Positions in `entries`, grouped by a threshold's column or by a usable test's columns or parts."""
    axis_of_columns: dict[object, int] = defaultdict(lambda: len(axis_of_columns))
    of_feature = [-1 if name in excluded else index for index, name in enumerate(ensemble.feature_names)]
    of_test = [
        len(of_feature) + axis_of_columns[test.parts if isinstance(test, InTuples) else test.columns]
        if is_usable
        else -1
        for test, is_usable in zip(ensemble.tests, usable, strict=True)
    ]
    test = ensemble.test[entries]
    lookup = np.array(of_feature + of_test, dtype=np.int64)
    axis = lookup[np.where(test == NO_TEST, ensemble.feature[entries], len(of_feature) + test)]
    order = np.argsort(axis, kind="stable")
    order = order[axis[order] >= 0]
    return np.split(order, np.flatnonzero(np.diff(axis[order])) + 1) if len(order) else []


def _choose_thresholds(ensemble: Ensemble, entries: Ints, importance: Floats) -> tuple[Ints, Ints]:
    """Cut the column's range into stretches of equal use, and let the most used split stand for each."""
    _, rank = np.unique(ensemble.threshold[entries], return_inverse=True)
    _, first, split = np.unique(
        2 * rank + ensemble.missing_left[entries], return_index=True, return_inverse=True
    )
    use = np.bincount(split, importance)
    stretch = np.arange(len(use))
    if len(use) > SPLITS_PER_AXIS:
        # The root keeps one favourite split from taking up many stretches.
        reach = np.cumsum(np.sqrt(use)) - np.sqrt(use) / 2
        _, stretch = np.unique(
            (reach / np.sqrt(use).sum() * SPLITS_PER_AXIS).astype(int), return_inverse=True
        )
    most_used_first = np.lexsort((-use, stretch))
    best = most_used_first[np.unique(stretch[most_used_first], return_index=True)[1]]
    # Within one missing side, each split's left rows then include those of the split before.
    order = np.argsort(ensemble.missing_left[entries[first[best]]], kind="stable")
    return entries[first[best[order]]], np.argsort(order)[stretch[split]]


def _choose_tests(ensemble: Ensemble, entries: Ints, importance: Floats) -> tuple[Ints, Ints]:
    _, first, split = np.unique(ensemble.test[entries], return_index=True, return_inverse=True)
    best = np.argsort(-np.bincount(split, importance), kind="stable")[:SPLITS_PER_AXIS]
    place = np.full(len(first), -1)
    place[best] = np.arange(len(best))
    return entries[first[best]], place[split]


def _paths(split_of_node: Ints, width: Ints, parent: Ints, went_right: Ints, depth: int) -> Ints:
    node = np.tile(np.arange(len(parent)), 2)
    side = np.repeat([0, 1], len(parent))
    # Upper nodes come first in `parent`, and both sides of a node should stay together.
    order = np.argsort(node, kind="stable")
    node, side = node[order], side[order]
    paths = np.full((len(node), depth), NO_LITERAL, dtype=np.int32)
    room = np.full(len(node), depth)
    for step in range(depth):
        usable = (node >= 0) & (split_of_node[node] != NO_LITERAL) & (width[node] <= room)
        room -= usable * width[node]
        paths[usable, step] = (2 * split_of_node[node] + side)[usable]
        node, side = np.where(node >= 0, parent[node], -1), went_right[node]
    paths = -np.sort(-paths[paths[:, 0] != NO_LITERAL], axis=1)
    _, first = np.unique(np.ascontiguousarray(paths).view(f"V{4 * depth}"), return_index=True)
    return np.ascontiguousarray(paths[np.sort(first)])
