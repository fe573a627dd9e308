"""Comparing an Ensemble's routing with the library's own."""

import numpy as np
import pandas as pd

from rulewood.arrays import Ints
from rulewood.errors import RulewoodError
from rulewood.models.ensemble import Ensemble


def check_leaves(ensemble: Ensemble, aligned: pd.DataFrame, expected: Ints) -> None:
    """Raise unless every row reaches the leaves that the library gave, in the library's numbering."""
    reached = ensemble.route(aligned)
    if expected.size != reached.size:
        raise _mismatch(ensemble, f"it uses {expected.size // len(aligned)} trees, not {ensemble.n_trees}")
    expected = expected.reshape(reached.shape)
    wrong = np.argwhere(ensemble.library_leaves(reached) != expected)
    if len(wrong):
        row, tree = wrong[0].tolist()
        name = _parting_column(ensemble, tree, int(reached[row, tree]), int(expected[row, tree]))
        where = f" at column {name!r}, for the value {aligned[name].tolist()[row]!r}" if name else ""
        raise _mismatch(ensemble, f"tree {tree} sends a row another way{where}")


def _mismatch(ensemble: Ensemble, cause: str) -> RulewoodError:
    return RulewoodError(
        f"The model as read differs from {ensemble.library}'s own: {cause}. Rules from it would be wrong. "
        "Check that the columns have the types they had in training; if so, report this with the "
        "library's version."
    )


def _parting_column(ensemble: Ensemble, tree: int, ours: int, library_leaf: int) -> str | None:
    """The column of the last split that the paths to two leaves share."""
    nodes = slice(*ensemble.tree_start[tree : tree + 2])
    left, right = ensemble.left[nodes].tolist(), ensemble.right[nodes].tolist()
    ids = list(range(len(left))) if ensemble.library_id is None else ensemble.library_id[nodes].tolist()
    if library_leaf not in ids:
        return None
    parent = {child: node for side in (left, right) for node, child in enumerate(side) if child > 0}
    our_path = {ours}
    while ours:
        our_path.add(ours := parent[ours])
    node = ids.index(library_leaf)
    while node not in our_path:
        node = parent[node]
    position = int(ensemble.feature[nodes][node])
    return ensemble.features[position].name if position >= 0 else None
