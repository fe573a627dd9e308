"""Shapelet stumps: splits on the distance from a series to a stretch cut from one of the node's series."""

from collections.abc import Iterator

import numpy as np

from rulewood.arrays import Floats
from rulewood.engines.stumps.base import Candidate, DataType, Node, Stump
from rulewood.engines.stumps.hyperplanes import best_columns, screening_sample
from rulewood.engines.stumps.prototypes import nearer
from rulewood.engines.stumps.splitter import Task
from rulewood.errors import RulewoodError
from rulewood.rules.linear import Shapelet

_SCREENING_SERIES = 200


class ShapeletStumpClassifier(Stump):
    """A threshold on the distance to a shapelet: the `n_shapelets` best of `n_candidates` random windows.

    A window has `length` values, or half of a series that is shorter than twice that.
    """

    data_types: tuple[DataType, ...] = ("series",)

    def __init__(
        self,
        *,
        n_shapelets: int = 8,
        n_candidates: int = 500,
        length: int = 50,
        random_state: int | None = None,
    ) -> None:
        self.n_shapelets, self.n_candidates = n_shapelets, n_candidates
        self.length, self.random_state = length, random_state

    def make(self, node: Node) -> Iterator[Candidate]:
        if min(self.n_shapelets, self.n_candidates, self.length) < 1:
            raise RulewoodError("n_shapelets, n_candidates and length must each be at least 1.")
        _, sample = screening_sample(node, _SCREENING_SERIES)
        for feature in node.features:
            if feature.kind == "series" and (drawn := self._draw(sample, feature.name)):
                series = sample.columns.series_values(feature.name)
                distances = _least_distances(series, np.array([shapelet.pattern for shapelet in drawn]))
                yield from self._splits(node, sample, drawn, distances)

    def _splits(
        self, node: Node, sample: Node, drawn: list[Shapelet], distances: Floats
    ) -> Iterator[Candidate]:
        for place in best_columns(sample, distances, self.n_shapelets):
            yield Candidate(((1.0, drawn[place]),), drawn[place].values(node.columns))

    def _draw(self, sample: Node, name: str) -> list[Shapelet]:
        series = sample.columns.series_values(name)
        sizes = np.isfinite(series).sum(axis=1)
        if not sizes.any():
            return []
        length = int(np.clip(np.median(sizes[sizes > 0]) // 2, 1, self.length))
        group = (
            sample.y.astype(np.intp) if sample.task == "classification" else np.zeros(len(sample), np.intp)
        )
        chance = (sizes >= length) / np.bincount(group)[group]
        rows = sample.rng.choice(len(sample), self.n_candidates, p=chance / chance.sum())
        starts = sample.rng.integers(sizes[rows] - length + 1)
        windows = (
            (series[row, start : start + length], row, start) for row, start in zip(rows, starts, strict=True)
        )
        row_ids = sample.row_ids
        return [
            Shapelet(name, tuple(cut), row_ids[row], start)
            for cut, row, start in windows
            if np.isfinite(cut).all()
        ]


def _least_distances(series: Floats, patterns: Floats) -> Floats:
    """As `Shapelet.values` for many patterns, by matrix products. It rounds otherwise, so it only ranks them."""
    least = np.full((len(series), len(patterns)), np.nan)
    sizes = (patterns**2).sum(axis=1)
    for row, values in enumerate(series):
        windows = np.lib.stride_tricks.sliding_window_view(values, patterns.shape[1])
        if len(windows := windows[np.isfinite(windows).all(axis=1)]):
            least[row] = ((windows**2).sum(axis=1)[:, None] - 2 * windows @ patterns.T).min(axis=0) + sizes
    return np.asarray(np.sqrt(np.maximum(least, 0)))


class ShapeletStumpRegressor(ShapeletStumpClassifier):
    """As `ShapeletStumpClassifier`, for a number."""

    task: Task = "regression"


class ProximityStumpClassifier(ShapeletStumpClassifier):
    """Which of two shapelets is nearer."""

    def _splits(
        self, node: Node, sample: Node, drawn: list[Shapelet], distances: Floats
    ) -> Iterator[Candidate]:
        # A shapelet that marks one class needs a rival that does not, so each of the best meets all the others.
        best = best_columns(sample, distances, self.n_shapelets)
        pairs = [(one, other) for one in best for other in range(len(drawn)) if one != other]
        if not pairs:
            return
        sides = np.column_stack([distances[:, one] > distances[:, other] for one, other in pairs])
        for place in best_columns(sample, sides, self.n_shapelets):
            first, second = (drawn[which] for which in pairs[place])
            yield nearer(first, second, first.values(node.columns), second.values(node.columns))


class ProximityStumpRegressor(ProximityStumpClassifier):
    """As `ProximityStumpClassifier`, for a number."""

    task: Task = "regression"
