"""Stumps on the columns as they are: a threshold on a number or on a place in a list, or one category."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from rulewood.arrays import Floats
from rulewood.engines.stumps.base import DATA_TYPES, Candidate, Categories, Node, Stump
from rulewood.engines.stumps.splitter import Target, Task
from rulewood.errors import RulewoodError
from rulewood.rules.linear import Element, Value


def axis_columns(node: Node, without: str | None = None) -> Iterator[Candidate | Categories]:
    columns, rows = node.table.columns, node.positions
    for feature in node.features:
        if feature.name == without:
            continue
        if feature.kind == "number" or columns.order(feature.name):
            yield Candidate(((1.0, Value(feature.name)),), columns.ranks(feature.name)[rows])
        elif feature.kind == "label":
            codes, labels = columns.labels(feature.name)
            yield Categories(feature.name, codes[rows], labels)
        else:
            for index, values in enumerate(columns.series_values(feature.name)[rows].T):
                yield Candidate(((1.0, Element(feature.name, index)),), values)


def balanced_weights(target: Target) -> Floats:
    """The weights, scaled so that every class present weighs the same and their sum is kept."""
    mass = target.sums.sum(axis=0)
    return np.asarray(target.weights * mass.sum() / np.count_nonzero(mass) / mass[target.y.astype(np.intp)])


class _AxisStump(Stump):
    data_types = DATA_TYPES
    max_features: int | float | str | None = None

    def make(self, node: Node) -> Iterator[Candidate | Categories]:
        if self.max_features is None:
            return axis_columns(node)
        # As in scikit-learn, a column that cannot split the node does not use up a draw.
        made = list(axis_columns(node))
        shuffled = [made[place] for place in node.rng.permutation(len(made))]
        return iter([each for each in shuffled if _varies(each)][: self._n_drawn(len(made))])

    def _n_drawn(self, n_columns: int) -> int:
        match self.max_features:
            case "sqrt":
                return max(int(np.sqrt(n_columns)), 1)
            case "log2":
                return max(int(np.log2(n_columns)), 1)
            case int() | np.integer() as count if count >= 1:
                return int(count)
            case float() as share if 0 < share <= 1:
                return max(int(share * n_columns), 1)
        raise RulewoodError(
            f"max_features={self.max_features!r} is not allowed. Use a count, a share, 'sqrt' or 'log2'."
        )


def _varies(column: Candidate | Categories) -> bool:
    return len(np.unique(column.values if isinstance(column, Candidate) else column.codes)) > 1


class AxisStumpRegressor(_AxisStump):
    """A threshold or a category, with the split parameters of scikit-learn's trees."""

    task: Task = "regression"

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        min_samples_leaf: int = 1,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        max_features: float | str | None = None,
        random_state: int | None = None,
    ) -> None:
        self.criterion, self.max_features, self.random_state = criterion, max_features, random_state
        self.min_samples_leaf, self.min_weight_fraction_leaf = min_samples_leaf, min_weight_fraction_leaf
        self.min_impurity_decrease = min_impurity_decrease


class AxisStumpClassifier(_AxisStump):
    """As `AxisStumpRegressor`. `class_weight` is "balanced", within each node, or a weight for each class."""

    def __init__(
        self,
        *,
        criterion: str = "gini",
        class_weight: str | dict[Any, float] | None = None,
        min_samples_leaf: int = 1,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        max_features: float | str | None = None,
        random_state: int | None = None,
    ) -> None:
        self.criterion, self.class_weight, self.max_features = criterion, class_weight, max_features
        self.min_samples_leaf, self.min_weight_fraction_leaf = min_samples_leaf, min_weight_fraction_leaf
        self.min_impurity_decrease, self.random_state = min_impurity_decrease, random_state

    def prepare(self, node: Node) -> Node:
        weights = class_weighted(node.target, self.class_weight, node.table.classes)
        return super().prepare(replace(node, target=replace(node.target, weights=weights)))


def class_weighted(target: Target, class_weight: Any, classes: tuple[Any, ...]) -> Floats:
    if class_weight is None:
        return target.weights
    if class_weight == "balanced":
        return balanced_weights(target)
    if not isinstance(class_weight, dict) or not set(class_weight) <= set(classes):
        raise RulewoodError(
            f"class_weight={class_weight!r} is not allowed. Use 'balanced', or a dict with keys among {classes}."
        )
    factors = np.array([class_weight.get(label, 1.0) for label in classes])
    return np.asarray(target.weights * factors[target.y.astype(np.intp)])


class XGBoostStumpRegressor(_AxisStump):
    """The split with XGBoost's highest gain, if that reaches `gamma`. Each side weighs `min_cover` or more.

    The leaves that it makes predict sum(y) / (n + reg_lambda).
    """

    task: Task = "regression"

    def __init__(
        self,
        *,
        reg_lambda: float = 1.0,
        gamma: float = 0.0,
        min_cover: float = 1.0,
        random_state: int | None = None,
    ) -> None:
        self.reg_lambda, self.gamma, self.min_cover = reg_lambda, gamma, min_cover
        self.random_state = random_state
