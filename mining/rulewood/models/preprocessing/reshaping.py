"""Changing the shape of trees where a split on a prepared column is no split, or two, on the user's."""

from dataclasses import replace
from enum import IntEnum
from typing import Any

import numpy as np

from rulewood.arrays import Ints
from rulewood.errors import UnreadableModelError
from rulewood.models.ensemble import Ensemble
from rulewood.models.reader import starts
from rulewood.models.tree import LEAF
from rulewood.rules import Missing

_MOST_NODES_PER_TREE = 200_000
_COPIED = ("feature", "threshold", "missing_left", "test", "value", "weight", "leaf_class")


class Branch(IntEnum):
    NEITHER = -1
    LEFT = 0
    RIGHT = 1


def reshaped(ensemble: Ensemble, only_side: Ints, missing_side: Ints) -> Ensemble:
    """The same routing, with two changes.

    A split with an `only_side` gives way to that child. Above a split with a `missing_side` comes a test
    for a missing value, which leads to a copy of that child.
    """
    if (only_side == Branch.NEITHER).all() and (missing_side == Branch.NEITHER).all():
        return ensemble
    children = np.stack([ensemble.left, ensemble.right], axis=1).tolist()
    plan = children, only_side.tolist(), missing_side.tolist(), ensemble.feature.tolist()
    trees = [_nodes(root, *plan) for root in ensemble.tree_start[:-1].tolist()]
    entry, left, right, is_added = np.concatenate(trees).T
    arrays: dict[str, Any] = {
        name: array[entry] for name in _COPIED if (array := getattr(ensemble, name)) is not None
    }
    tests = {test: position for position, test in enumerate(ensemble.tests)}
    for position in np.unique(arrays["feature"][is_added == 1]).tolist():
        added = (is_added == 1) & (arrays["feature"] == position)
        is_missing = Missing(ensemble.features[position].name, of_numbers=True)
        arrays["test"][added] = tests.setdefault(is_missing, len(tests))
        arrays["missing_left"][added] = True
    sizes = [len(tree) for tree in trees]
    own_id = entry - np.repeat(ensemble.tree_start[:-1], sizes)
    return replace(
        ensemble,
        tree_start=starts(sizes),
        left=left.astype(np.int32),
        right=right.astype(np.int32),
        tests=tuple(tests),
        library_id=(own_id if ensemble.library_id is None else ensemble.library_id[entry]).astype(np.int32),
        **arrays,
    )


def _nodes(
    root: int, children: list[list[int]], only_side: list[int], missing_side: list[int], feature: list[int]
) -> Ints:
    """For each new node: the entry that it copies, its children, and whether it is an added test."""
    nodes: list[list[int]] = []
    # With each entry go its parent, its side, and the columns known to be missing or present on its path.
    pending: list[tuple[int, int, int, dict[int, bool]]] = [(root, -1, 0, {})]
    while pending:
        entry, parent, side, is_missing = pending.pop()
        column, for_missing = feature[entry], missing_side[entry]
        forced = for_missing if for_missing != Branch.NEITHER and is_missing.get(column) else only_side[entry]
        needs_test = for_missing != Branch.NEITHER and column not in is_missing
        if forced != Branch.NEITHER and not needs_test:
            pending.append((root + children[entry][forced], parent, side, is_missing))
            continue
        node = len(nodes)
        if node > _MOST_NODES_PER_TREE:
            raise UnreadableModelError(
                "The model reads zeros as missing but the pipeline imputes, and its trees are too deep to "
                "state both exactly. Fit it on dense output (sparse_threshold=0)."
            )
        nodes.append([entry, LEAF, LEAF, needs_test])
        if parent >= 0:
            nodes[parent][1 + side] = node
        if needs_test:
            pending += [(entry, node, way, is_missing | {column: way == Branch.LEFT}) for way in (1, 0)]
        elif children[entry][0] != LEAF:
            pending += [(root + children[entry][way], node, way, is_missing) for way in (1, 0)]
    return np.array(nodes, dtype=np.int64)
