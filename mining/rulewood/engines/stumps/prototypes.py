"""Pivot stumps: splits on the distance to rows of the node, on standardised columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from sklearn.metrics import pairwise_distances

from rulewood.arrays import Floats, Ints
from rulewood.engines.stumps.base import Candidate, Node, Stump, moments
from rulewood.engines.stumps.hyperplanes import (
    best_columns,
    bivariate_directions,
    screening_sample,
    weighted_sum,
)
from rulewood.engines.stumps.splitter import Task
from rulewood.errors import RulewoodError
from rulewood.rules.linear import Distance, Term

_CONTRAST_WEIGHT = 0.2
_ORIENTATIONS = 10
_MOST_INCOMPLETE = 0.05


def distance_to(node: Node, row: int, metric: str, columns: Sequence[int]) -> Distance:
    """From a row of the node, on some of its columns. A value that the row lacks becomes the mean."""
    chosen = list(columns)
    centre = np.where(np.isnan(node.matrix[row]), node.means, node.matrix[row])
    names = tuple(node.names[column] for column in chosen)
    scales, offsets = tuple(node.scales[chosen]), tuple(node.means[chosen])
    return Distance(names, tuple(centre[chosen]), scales, metric, node.row_ids[row], offsets)


def _mostly_complete(node: Node) -> list[int]:
    """One missing value leaves a row without a distance, so the columns with most gaps are left out."""
    gaps = np.isnan(node.matrix)
    order = np.argsort(gaps.sum(axis=0), kind="stable")
    incomplete = np.logical_or.accumulate(gaps[:, order], axis=1).mean(axis=0)
    return sorted(order[: max(int((incomplete <= _MOST_INCOMPLETE).sum()), 1)].tolist())


def nearer(first: Term, second: Term, to_first: Floats, to_second: Floats) -> Candidate:
    return Candidate(((1.0, first), (-1.0, second)), to_first - to_second, bound=0.0)


@dataclass(frozen=True, eq=False)
class _Pivots:
    """A node's candidates. They are chosen among a sample, so that no matrix grows with the square of the rows."""

    terms: list[Term]
    distances: Floats
    """Shaped (the node's rows, candidates)."""
    classes: Floats | Ints
    roles: dict[str, list[int]]

    def labelled(self, candidate: Candidate) -> Candidate:
        used = [term.row_id for _, term in candidate.terms if isinstance(term, Distance)]
        return replace(candidate, pivots={**self.roles, "used": used})


class PivotStumpClassifier(Stump):
    """A threshold on the distance to one row. Each class offers its medoid, and its member that splits best.

    `distance_measure` is any scikit-learn metric that needs only the two rows.
    """

    _by_pairs = False

    def __init__(
        self, *, distance_measure: str = "euclidean", max_sample: int = 500, random_state: int | None = None
    ) -> None:
        self.distance_measure, self.max_sample, self.random_state = distance_measure, max_sample, random_state

    def make(self, node: Node) -> Iterator[Candidate]:
        if node.names:
            pivots = self._pivots(node)
            yield from map(pivots.labelled, self._splits(node, pivots))

    def _splits(self, node: Node, pivots: _Pivots) -> Iterator[Candidate]:
        for term, distances in zip(pivots.terms, pivots.distances.T, strict=True):
            yield Candidate(((1.0, term),), distances)

    def _pivots(self, node: Node) -> _Pivots:
        if self.max_sample < 2 * max(node.target.n_classes, 1):
            raise RulewoodError(
                f"max_sample={self.max_sample} is too small. Allow at least two rows a class."
            )
        rows, sample = screening_sample(node, self.max_sample)
        columns = _mostly_complete(node)
        try:
            between = pairwise_distances(
                np.nan_to_num(node.standardised[rows][:, columns]), metric=self.distance_measure
            )
        except ValueError as error:
            raise RulewoodError(
                f"distance_measure={self.distance_measure!r} cannot be used: {error}"
            ) from None
        descriptive, discriminative = self._choose(sample, between)
        chosen = rows[list(dict.fromkeys([*descriptive, *discriminative]))]
        terms: list[Term] = [distance_to(node, row, self.distance_measure, columns) for row in chosen]
        roles = {
            "descriptives": rows[descriptive],
            "discriminatives": rows[discriminative],
            "candidates": chosen,
        }
        return _Pivots(
            terms,
            np.column_stack([term.values(node.columns) for term in terms]),
            node.y[chosen],
            {role: node.row_ids[members].tolist() for role, members in roles.items()},
        )

    def _choose(self, sample: Node, between: Floats) -> tuple[list[int], list[int]]:
        descriptive, discriminative = [], []
        for members in (np.flatnonzero(sample.y == code) for code in np.unique(sample.y)):
            descriptive.append(int(members[between[np.ix_(members, members)].sum(axis=0).argmin()]))
            best = members[best_columns(sample, between[:, members], 8 if self._by_pairs else 1)]
            if self._by_pairs:
                best = best[np.flatnonzero(_best_directions(sample, between[:, best])[0])]
            discriminative += best.tolist()
        return descriptive, discriminative


def _best_directions(node: Node, distances: Floats) -> Floats:
    """Weights on one or two distances, the best first."""
    means, scales = moments(distances)
    standardised = (distances - means) / scales
    directions = bivariate_directions(node, standardised, _ORIENTATIONS)
    order = best_columns(node, np.nan_to_num(standardised) @ directions.T, len(directions))
    return np.asarray(directions[order] / scales)


class PivotStumpRegressor(PivotStumpClassifier):
    """A threshold on the distance to the row that splits best, or to one that also lies in a dense place."""

    task: Task = "regression"

    def _choose(self, sample: Node, between: Floats) -> tuple[list[int], list[int]]:
        gains = np.maximum(sample.splitter.gains(between, sample.target), 0)
        ordered, count = np.sort(between, axis=0), max(5, int(np.sqrt(len(between))))
        contrast = ordered[-count:].mean(axis=0) - ordered[:count].mean(axis=0)
        spread = [(each - each.min()) / (np.ptp(each) or 1) for each in (gains, contrast)]
        return [int((spread[0] + _CONTRAST_WEIGHT * spread[1]).argmax())], [int(gains.argmax())]


class MultiplePivotStumpClassifier(PivotStumpClassifier):
    """Which of two pivots of different classes is nearer."""

    def _splits(self, node: Node, pivots: _Pivots) -> Iterator[Candidate]:
        for one, other in combinations(range(len(pivots.terms)), 2):
            if pivots.classes[one] != pivots.classes[other]:
                yield nearer(pivots.terms[one], pivots.terms[other], *pivots.distances.T[[one, other]])


class ObliquePivotStumpClassifier(PivotStumpClassifier):
    """A threshold on a weighted sum of two distances. Each class offers the members that such a sum combines."""

    _by_pairs = True

    def _splits(self, node: Node, pivots: _Pivots) -> Iterator[Candidate]:
        for weights in _best_directions(node, pivots.distances):
            yield weighted_sum(weights, pivots.terms, pivots.distances)


class MultipleObliquePivotStumpClassifier(MultiplePivotStumpClassifier):
    """Which of two pivots is nearer, among those that `ObliquePivotStumpClassifier` is offered."""

    _by_pairs = True


class PartialPivotStumpClassifier(Stump):
    """A threshold on the distance to a row on `n_features` columns, the best of `n_references` draws."""

    def __init__(
        self,
        *,
        n_features: int = 2,
        n_references: int = 100,
        distance_measure: str = "euclidean",
        random_state: int | None = None,
    ) -> None:
        self.n_features, self.n_references = n_features, n_references
        self.distance_measure, self.random_state = distance_measure, random_state

    def make(self, node: Node) -> Iterator[Candidate]:
        if not node.names:
            return
        if min(self.n_features, self.n_references) < 1:
            raise RulewoodError("n_features and n_references must each be at least 1.")
        _, sample = screening_sample(node)
        # Columns that split well alone are drawn more often, or a wide table's draws would all miss.
        chance = np.maximum(sample.splitter.gains(sample.matrix, sample.target), 0) ** 2 + 1e-12
        size = min(self.n_features, len(chance))
        draws = [
            np.sort(node.rng.choice(len(chance), size, replace=False, p=chance / chance.sum()))
            for _ in range(self.n_references)
        ]
        references = [self._references(sample, columns.tolist()) for columns in draws]
        screened = [self._candidate(each, sample) for each in references]
        sides = np.column_stack([c.values if c.bound is None else c.values > c.bound for c in screened])
        for place in best_columns(sample, sides, 8):
            yield self._candidate(references[place], node)

    def _references(self, node: Node, columns: list[int]) -> list[Distance]:
        return [distance_to(node, int(node.rng.integers(len(node))), self.distance_measure, columns)]

    def _candidate(self, references: list[Distance], node: Node) -> Candidate:
        values, used = (
            [each.values(node.columns) for each in references],
            [each.row_id for each in references],
        )
        single = Candidate(((1.0, references[0]),), values[0])
        made = single if len(references) == 1 else nearer(references[0], references[1], values[0], values[1])
        return replace(made, pivots={"used": used})


class PartialProximityStumpClassifier(PartialPivotStumpClassifier):
    """Which of two rows of different classes is nearer, on the same `n_features` columns."""

    def _references(self, node: Node, columns: list[int]) -> list[Distance]:
        first = int(node.rng.integers(len(node)))
        others = np.flatnonzero(node.y != node.y[first])
        second = int(node.rng.choice(others)) if len(others) else first
        return [distance_to(node, row, self.distance_measure, columns) for row in (first, second)]
