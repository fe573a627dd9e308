"""Comparing an Ensemble's routing, and its decisions, with the library's own."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from rulewood.arrays import Ints
from rulewood.errors import RulewoodError
from rulewood.models.calling import call, input_names, model_input
from rulewood.models.ensemble import Ensemble
from rulewood.models.scores import Scores
from rulewood.rules.columns import as_frame

_PREDICTED_ROWS = 256
_PREDICTING = ("predict", "predict_proba")
_SAME_ORDER = 0.999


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


def own_decisions(model: Any, rows: Any) -> Ints:
    """Ask a classifier's `predict`, and give each answer's position among its classes."""
    answers = call(model, "predict", model_input(rows, input_names(model)))
    return np.asarray(pd.Index(model.classes_).get_indexer(pd.Index(np.ravel(answers))), dtype=np.int64)


def decides_otherwise(model: Any, X: Any, score: Callable[[Any], Scores]) -> bool:
    """Tell whether, on a sample, a classifier's `predict` gives other classes than `score` does."""
    if getattr(model, "classes_", None) is None or not hasattr(model, "predict_proba"):
        return False
    # LightGBM's own `predict` takes the highest probability, and asking it costs as much as reading its trees.
    if type(model).__module__ == "lightgbm.sklearn" and not any(name in vars(model) for name in _PREDICTING):
        return False
    rows = (
        X.tocsr() if hasattr(X, "tocsr") else X if isinstance(X, np.ndarray | pd.DataFrame) else as_frame(X)
    )
    size = min(rows.shape[0], _PREDICTED_ROWS)
    chosen = np.random.default_rng(0).choice(rows.shape[0], size, replace=False)
    sample = rows.take(chosen) if isinstance(rows, pd.DataFrame) else rows[chosen]
    try:
        with warnings.catch_warnings(action="ignore"):
            theirs, ours = own_decisions(model, sample), score(sample)
            if (theirs < 0).any() or np.array_equal(theirs, ours.predicted(size)):
                return False
            # Scores in another order mean that the library misread these rows, and so decided on others.
            stated = call(model, "predict_proba", model_input(sample, input_names(model)))
            both = pd.DataFrame(
                {"theirs": np.asarray(stated)[:, -1], "ours": ours.at(np.arange(size))[:, -1]}
            )
            return bool(both.rank().corr().to_numpy()[0, 1] > _SAME_ORDER)
    except RulewoodError:  # We take rows that the library does not, such as numbers as text.
        return False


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
