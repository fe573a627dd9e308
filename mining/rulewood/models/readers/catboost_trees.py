"""The shape of CatBoost's trees, symmetric or not, as flat arrays."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from rulewood.arrays import Floats, Ints
from rulewood.models.readers.catboost_files import Json
from rulewood.models.tree import LEAF


class Nodes(NamedTuple):
    left: Ints
    right: Ints
    split: Ints
    """CatBoost's `split_index`; -1 at a leaf."""
    library_id: Ints
    outputs: Floats
    """Shaped (nodes, outputs); NaN at an inner node."""
    weight: Floats


def symmetric_tree(tree: Json) -> Nodes:
    splits = [split["split_index"] for split in tree["splits"] or ()]
    left, right, level, leaf = _full_tree(len(splits))
    outputs = np.array(tree["leaf_values"], dtype=np.float64).reshape(len(leaf), -1)[leaf]
    levels = [np.array(tree.get("leaf_weights") or [np.nan] * len(leaf), dtype=np.float64)[leaf]]
    while len(levels[0]) > 1:
        levels.insert(0, levels[0][::2] + levels[0][1::2])
    n_inner = len(leaf) - 1
    return Nodes(
        left,
        right,
        np.array([*splits, -1])[level],
        np.concatenate([np.full(n_inner, -1), leaf]),
        np.vstack([np.full((n_inner, outputs.shape[1]), np.nan), outputs]),
        np.concatenate(levels),
    )


@cache
def _full_tree(depth: int) -> tuple[Ints, Ints, Ints, Ints]:
    """Children and level of each node, level by level, and CatBoost's number for each leaf."""
    level = np.repeat(np.arange(depth + 1), 2 ** np.arange(depth + 1))
    left = 2 * np.arange(len(level)) + 1
    # The split at level d sets bit d of the leaf's number.
    leaf = np.arange(2**depth).reshape((2,) * depth).T.ravel()
    return np.where(level < depth, left, LEAF), np.where(level < depth, left + 1, LEAF), level, leaf


def nested_tree(root: Json, model: Any, position: int, n_outputs: int) -> Nodes:
    # The export does not number its leaves, so the model's own nodes are walked beside it, as plot_tree does.
    steps, leaf_of = model._get_tree_step_nodes(position), model._get_tree_node_to_leaf(position)
    pending = [(root, 0)]
    links, outputs, weight = [], [], []
    for node, own in pending:
        if "split" in node:
            links.append((len(pending), len(pending) + 1, node["split"]["split_index"], -1))
            pending += [(node["left"], own + steps[own][0]), (node["right"], own + steps[own][1])]
        else:
            links.append((LEAF, LEAF, -1, leaf_of[own]))
        outputs.append(np.broadcast_to(node.get("value", np.nan), n_outputs))
        weight.append(node.get("weight", np.nan))
    for at in reversed(range(len(links))):
        if links[at][0] != LEAF:
            weight[at] = weight[links[at][0]] + weight[links[at][1]]
    left, right, split, library_id = np.array(links, dtype=np.int64).T
    return Nodes(left, right, split, library_id, np.array(outputs, np.float64), np.array(weight, np.float64))
