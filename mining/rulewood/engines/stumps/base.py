"""A node's rows, the columns that a maker derives from them, and the stump that splits on the best."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import islice
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from rulewood.arrays import Bools, Floats, Ints
from rulewood.engines.stumps.splitter import TIE, Cut, Splitter, Target, Task
from rulewood.frames.features import Feature
from rulewood.rules import Columns, InSet, Interval, Label, Missing
from rulewood.rules.linear import Linear, Term, Value
from rulewood.rules.readable import with_readable_bounds

DataType = Literal["tabular", "series", "image"]
DATA_TYPES: tuple[DataType, ...] = ("tabular", "series", "image")
Test = Interval | InSet | Missing | Linear
Pivots = Mapping[str, Sequence[Any]]
"""Row ids by role: "descriptives", "discriminatives", "candidates" and "used"."""

_CELLS_AT_ONCE = 1_000_000


@dataclass(frozen=True, eq=False)
class TreeRows:
    """All the rows that a tree is grown on."""

    columns: Columns
    features: tuple[Feature, ...]
    row_ids: NDArray[Any]
    images: bool = False
    """Whether the list columns are flattened images."""
    classes: tuple[Label, ...] = ()

    def data_type(self, feature: Feature) -> DataType:
        return "tabular" if feature.kind != "series" else "image" if self.images else "series"

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(feature.name for feature in self.features if feature.kind == "number")

    @cached_property
    def matrix(self) -> Floats:
        matrix = np.empty((len(self.columns), len(self.names)))
        for place, name in enumerate(self.names):
            matrix[:, place] = self.columns.numbers(name)
        matrix[np.isinf(matrix)] = np.nan
        return matrix

    @cached_property
    def moments(self) -> tuple[Floats, Floats]:
        return moments(self.matrix)


def moments(matrix: Floats) -> tuple[Floats, Floats]:
    """Each column's mean and standard deviation, ignoring NaN. A constant column has the scale 1."""
    counts = np.maximum((~np.isnan(matrix)).sum(axis=0), 1)
    means = np.nansum(matrix, axis=0) / counts
    scales = np.sqrt(np.nansum((matrix - means) ** 2, axis=0) / counts)
    return means, np.where(scales > 1e-12 * np.abs(means), scales, 1.0)


@dataclass(frozen=True, eq=False)
class Node:
    """The rows that reach a node. Every array has one entry for each of them."""

    table: TreeRows
    positions: Ints
    """In the table."""
    target: Target
    rng: np.random.Generator
    data_types: tuple[DataType, ...] = DATA_TYPES
    splitter: Splitter = field(default_factory=Splitter)
    """The stump's own, with which a maker can rank its candidates."""

    def __len__(self) -> int:
        return len(self.positions)

    def take(self, rows: Ints) -> "Node":
        """Some of these rows, as a sample that stands for all."""
        return replace(self, positions=self.positions[rows], target=self.target.take(rows))

    @cached_property
    def columns(self) -> Columns:
        return self.table.columns.take(self.positions)

    @property
    def features(self) -> tuple[Feature, ...]:
        return tuple(each for each in self.table.features if self.table.data_type(each) in self.data_types)

    @property
    def names(self) -> tuple[str, ...]:
        """The columns of `matrix`: every numeric feature."""
        return self.table.names

    @cached_property
    def matrix(self) -> Floats:
        """In the user's units, with NaN for a missing or infinite value."""
        return self.table.matrix[self.positions]

    @property
    def means(self) -> Floats:
        """Of the whole table."""
        return self.table.moments[0]

    @property
    def scales(self) -> Floats:
        """The whole table's standard deviations, with 1 for a constant column."""
        return self.table.moments[1]

    @cached_property
    def standardised(self) -> Floats:
        return (self.matrix - self.means) / self.scales

    @property
    def y(self) -> NDArray[Any]:
        return self.target.y

    @property
    def weights(self) -> Floats:
        return self.target.weights

    @property
    def task(self) -> Task:
        return self.target.task

    @property
    def row_ids(self) -> NDArray[Any]:
        return self.table.row_ids[self.positions]


@dataclass(frozen=True, eq=False)
class Candidate:
    """One derived column: the sum of coefficient times term."""

    terms: tuple[tuple[float, Term], ...]
    values: Floats
    """On the node's rows, with NaN for missing."""
    bound: float | None = None
    """The only bound to try, as 0 for "nearer to this than to that"."""
    pivots: Pivots = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Categories:
    """A column of labels, to be split one against the rest."""

    column: str
    codes: Ints
    labels: Sequence[Label]


class ColumnMaker(Protocol):
    def make(self, node: Node) -> Iterable[Candidate | Categories]:
        """The columns to try. A generator keeps only a few in memory at once."""


@dataclass(frozen=True)
class Split:
    condition: Test
    """Rows on which it holds go left."""
    pivots: Pivots = field(default_factory=dict)


class Stump(BaseEstimator):  # type: ignore[misc]
    """A column maker and a splitter. It is a template: a tree fits a copy of it at each node.

    A subclass has its own parameters, overrides `make`, and sets `task` and `data_types`.
    Those of its parameters that `Splitter` has too are passed on.
    """

    task: Task = "classification"
    data_types: tuple[DataType, ...] = ("tabular",)
    splitter: Splitter | None = None
    random_state: int | None = None
    split_: Split

    def __init__(
        self,
        maker: ColumnMaker,
        splitter: Splitter | None = None,
        *,
        task: Task = "classification",
        data_types: tuple[DataType, ...] = ("tabular",),
        random_state: int | None = None,
    ) -> None:
        self.maker = maker
        self.splitter = splitter
        self.task = task
        self.data_types = data_types
        self.random_state = random_state

    def make(self, node: Node) -> Iterable[Candidate | Categories]:
        return self.maker.make(node)

    def prepare(self, node: Node) -> Node:
        """The node as the maker and the splitter get it."""
        own = {each.name: getattr(self, each.name) for each in fields(Splitter) if hasattr(self, each.name)}
        splitter = self.splitter or Splitter(**own)
        least = max(splitter.min_samples_leaf, node.splitter.min_samples_leaf)  # The tree has a limit too.
        return replace(node, splitter=replace(splitter, min_samples_leaf=least))

    def find(self, node: Node) -> Split | None:
        """The best split of the node, if one is allowed."""
        node = self.prepare(node)
        best: tuple[Cut, Candidate | Categories] | None = None
        for cut, candidate in _cuts(self.make(node), node):
            if best is None or cut.gain > best[0].gain * TIE:
                best = cut, candidate
        return None if best is None else _split(*best, node)

    def barred_column(self, columns: Columns) -> str | None:
        """A column that no stump of the tree may read."""
        return None

    def discount(self, node: Node, left: Bools) -> float:
        """The share of a split's gain that counts when the tree compares it with another."""
        return 1.0

    def get_pivots(self) -> dict[str, list[Any]]:
        """The row ids of a fitted copy's pivots, by role."""
        return {role: np.asarray(ids).tolist() for role, ids in self.split_.pivots.items()}


def _cuts(made: Iterable[Candidate | Categories], node: Node) -> Iterator[tuple[Cut, Candidate | Categories]]:
    remaining = iter(made)
    while batch := list(islice(remaining, max(_CELLS_AT_ONCE // len(node), 1))):
        if numeric := [each for each in batch if isinstance(each, Candidate)]:
            columns = np.array([_to_search(each) for each in numeric])
            if cut := node.splitter.best(columns.T, node.target):
                yield cut, numeric[cut.column]
        for each in batch:
            if isinstance(each, Categories) and (cut := node.splitter.best_category(each.codes, node.target)):
                yield cut, each


def _to_search(candidate: Candidate) -> Floats:
    """The values; or with a fixed bound, only their side of it."""
    values = candidate.values
    return values if candidate.bound is None else np.where(np.isnan(values), np.nan, values > candidate.bound)


def _split(cut: Cut, candidate: Candidate | Categories, node: Node) -> Split:
    if isinstance(candidate, Categories):
        return Split(InSet(candidate.column, (candidate.labels[int(cut.bound)],), missing=cut.missing_left))
    condition: Any
    match candidate.terms:
        case _ if candidate.bound is not None and cut.bound < math.inf:
            return Split(Linear(candidate.terms, candidate.bound, missing=cut.missing_left), candidate.pivots)
        case ((1, Value(column=column)),) if cut.bound == math.inf:
            condition = Missing(column, negated=True, of_numbers=node.table.columns.order(column) is None)
        case ((1, Value(column=column)),):
            condition = Interval(column, high=cut.bound, missing=cut.missing_left)
            condition = condition.on_ranks(node.table.columns.order(column))
        case _:
            condition = Linear(candidate.terms, cut.bound, missing=cut.missing_left)
    condition = with_readable_bounds(condition, node.columns)
    return Split(condition, candidate.pivots)
