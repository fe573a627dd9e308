"""Oblique stumps: a threshold on a weighted sum of a few columns."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulewood.arrays import Floats, Ints
from rulewood.engines.stumps.base import Candidate, Node, Stump
from rulewood.engines.stumps.splitter import Task
from rulewood.errors import RulewoodError
from rulewood.rules.linear import Term, Value
from rulewood.rules.terms import added
from rulewood.search.sample import stratified

_SCREENING_ROWS = 600
_MOST_PAIRED_COLUMNS = 32
_SEMIFINALISTS = 40
_FINALISTS = 8


def screening_sample(node: Node, most: int = _SCREENING_ROWS) -> tuple[Ints, Node]:
    """Rows on which to rank many candidates, so that only the best few meet all the rows; and their node.

    They are drawn by class and weighted back, or a rare class would often have none.
    """
    strata = node.y.astype(np.intp) if node.task == "classification" else np.zeros(len(node), dtype=np.intp)
    rows, stands_for = stratified(strata, None, most, node.rng)
    sample = node.take(rows)
    return rows, replace(sample, target=replace(sample.target, weights=sample.weights * stands_for))


def best_columns(node: Node, columns: NDArray[Any], count: int) -> Ints:
    """The positions of the columns that split the node best."""
    return np.argsort(-node.splitter.gains(columns, node.target), kind="stable")[:count]


def weighted_sum(weights: Floats, terms: list[Term], columns: Floats) -> Candidate:
    """The largest weight becomes 1 and the others get three digits, which people can read."""
    used = np.flatnonzero(weights)
    used = used[np.argsort(-np.abs(weights[used]), kind="stable")]
    short = [float(f"{weight:.3g}") for weight in weights[used] / weights[used[0]]]
    values = added(weight * columns[:, column] for weight, column in zip(short, used, strict=True))
    return Candidate(tuple(zip(short, [terms[column] for column in used], strict=True)), values)


def bivariate_directions(node: Node, standardised: Floats, n_orientations: int) -> Floats:
    """The best few of all pairs of columns at evenly spaced angles, shaped (directions, columns)."""
    rows, sample = screening_sample(node)
    columns = standardised[rows]
    angles = np.pi * np.arange(1, n_orientations) / n_orientations
    pairs = list(combinations(np.sort(best_columns(sample, columns, _MOST_PAIRED_COLUMNS)), 2))
    # Single columns come first, so that a tie goes to the simpler split.
    turned = np.zeros((len(pairs), len(angles), columns.shape[1]))
    for place, (first, second) in enumerate(pairs):
        turned[place, :, first], turned[place, :, second] = np.cos(angles).round(12), np.sin(angles)
    directions = np.vstack([np.eye(columns.shape[1]), turned.reshape(-1, columns.shape[1])])
    projected = np.nan_to_num(columns) @ directions.T
    best = best_columns(sample, projected, _SEMIFINALISTS)
    # Among thousands of directions many cut about as well by luck. Those that hold the targets apart stay good.
    centred, sums = projected[:, best] - projected[:, best].mean(axis=0), sample.target.sums
    apart = ((sums.T @ centred) ** 2 / (np.abs(sums).sum(axis=0)[:, None] + 1e-12)).sum(axis=0)
    apart /= (centred**2).sum(axis=0) + 1e-12
    return directions[best[np.argsort(-apart.round(9), kind="stable")[:_FINALISTS]]]


def householder_directions(node: Node, standardised: Floats, most_columns: int) -> Floats:
    """The axes, and their mirror images that follow the main directions of the node and of each class."""
    rows, _ = screening_sample(node, 5_000)
    columns, y = np.nan_to_num(standardised[rows]), node.y[rows]
    groups = y if node.task == "classification" else y > np.median(y)
    parts = [columns, *(columns[groups == group] for group in np.unique(groups))]
    leading = [np.linalg.svd(part - part.mean(axis=0), full_matrices=False)[2][0] for part in parts]
    leading += [part.mean(axis=0) - columns.mean(axis=0) for part in parts[1:]]
    axes = np.eye(columns.shape[1])
    directions = [axes]
    for direction in (each / np.linalg.norm(each) for each in leading if each.any()):
        mirror = axes[direction.argmin()] - direction
        mirror[np.argsort(-np.abs(mirror), kind="stable")[most_columns:]] = 0
        if length := np.linalg.norm(mirror):
            directions.append((axes - 2 * np.outer(mirror, mirror) / length**2)[mirror != 0])
    return np.vstack(directions).round(12)


class ObliqueStumpClassifier(Stump):
    """`oblique_split_type` is "householder", on up to `max_oblique_features` columns, or "bivariate".

    Directions are found on standardised columns, and stated in the columns' own units.
    """

    def __init__(
        self,
        oblique_split_type: str = "householder",
        *,
        max_oblique_features: int = 2,
        n_orientations: int = 10,
        random_state: int | None = None,
    ) -> None:
        self.oblique_split_type, self.max_oblique_features = oblique_split_type, max_oblique_features
        self.n_orientations, self.random_state = n_orientations, random_state

    def make(self, node: Node) -> Iterator[Candidate]:
        if self.oblique_split_type not in ("householder", "bivariate"):
            raise RulewoodError(
                f"oblique_split_type={self.oblique_split_type!r}: use 'householder' or 'bivariate'."
            )
        if self.max_oblique_features < 1 or self.n_orientations < 2:
            raise RulewoodError("max_oblique_features must be at least 1, and n_orientations at least 2.")
        if not node.names:
            return
        if self.oblique_split_type == "bivariate":
            directions = bivariate_directions(node, node.standardised, self.n_orientations)
        else:
            directions = householder_directions(node, node.standardised, self.max_oblique_features)
        terms: list[Term] = [Value(name) for name in node.names]
        for direction in directions:
            yield weighted_sum(direction / node.scales, terms, node.matrix)


class ObliqueStumpRegressor(ObliqueStumpClassifier):
    """As `ObliqueStumpClassifier`, for a number."""

    task: Task = "regression"
