"""Stump trees for classes, numbers and clusters."""

from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import ClusterMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d

from rulewood.arrays import Floats, Ints
from rulewood.cache import ID_DIGITS
from rulewood.dataset import check_label_count
from rulewood.engines.class_weights import factors_for
from rulewood.engines.stumps.axis import AxisStumpClassifier, AxisStumpRegressor
from rulewood.engines.stumps.base import TreeRows
from rulewood.engines.stumps.clusters import ClusterGrower
from rulewood.engines.stumps.splitter import Target
from rulewood.engines.stumps.tree import Grower, TreeNode, choices_of
from rulewood.errors import RulewoodError
from rulewood.hashing import content_hash
from rulewood.learners.base import DEFAULTS, RuleClassifier, RuleLearner
from rulewood.learners.lists import shares_led_by
from rulewood.learners.weights import checked_weights, refuse_weights
from rulewood.rules import Columns, Label, Rule, RuleSet, merge_conditions


class _StumpTree(RuleLearner):
    """Once fitted, `root_` is the tree, and `rules_` has one rule for each leaf, from left to right."""

    _grower: ClassVar[type[Grower]] = Grower

    def __init__(
        self,
        *,
        base_stumps: Any = None,
        stump_selection: str = DEFAULTS.stumps.stump_selection,
        max_depth: int | None = DEFAULTS.max_conditions,
        max_leaf_nodes: int | None = None,
        min_samples_split: int = 2,
        min_samples_leaf: int = 1,
        random_state: Any = DEFAULTS.growth.seed,
    ) -> None:
        self.base_stumps = base_stumps
        self.stump_selection = stump_selection
        self.max_depth = max_depth
        self.max_leaf_nodes = max_leaf_nodes
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.random_state = random_state

    def apply(self, X: Any) -> Ints:
        """Each row's leaf, as a place in `rules_`."""
        rows = self._rows(X)
        return self.root_.apply(Columns(rows))

    def get_leaf_nodes(self) -> dict[str, TreeNode]:
        """The nodes that do not split, by their ids."""
        check_is_fitted(self)
        return {node.node_id: node for node in self.root_.leaves()}

    def get_predicates(self) -> dict[str, TreeNode]:
        """The nodes that split, each with its `condition` and its fitted `stump`."""
        check_is_fitted(self)
        return {node.node_id: node for node in self.root_.walk() if node.children}

    def get_pivots(self) -> dict[str, dict[str, list[Any]]]:
        """For each node that splits on pivots, their positions among the rows given to `fit`, by role."""
        pivots = {name: node.stump.get_pivots() for name, node in self.get_predicates().items() if node.stump}
        return {name: roles for name, roles in pivots.items() if roles}

    def export_text(self) -> str:
        """The tree, with a line for each branch and each leaf."""
        outputs = dict(zip(self.get_leaf_nodes(), self.rules_, strict=True))
        lines = []
        for node in self.root_.walk():
            if node.path:
                lines.append(f"{'|   ' * (len(node.path) - 1)}|--- {node.path[-1].text}")
            if not node.children:
                lines.append(f"{'|   ' * len(node.path)}output: {outputs[node.node_id].target_class}")
        return "\n".join(lines)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags

    def _checked(self, X: Any, reset: bool) -> pd.DataFrame:
        shape: tuple[int, ...] = getattr(X, "shape", ())
        if reset:
            self._cell_shape = tuple(shape[2:])
        if len(shape) in (3, 4):
            if tuple(shape[2:]) != self._cell_shape and len(self._cell_shape) != 1:
                raise RulewoodError(
                    f"Each channel has the shape {shape[2:]}, not the fitted {self._cell_shape}."
                )
            cells = np.asarray(X, dtype=np.float64).reshape(shape[0], shape[1], -1)
            X = pd.DataFrame({channel: list(cells[:, channel]) for channel in range(shape[1])})
            return super()._checked(X, reset).add_prefix("x")
        return super()._checked(X, reset)

    def _grow(
        self, frame: pd.DataFrame, target: Target, classes: tuple[Label, ...] = (), **more: Any
    ) -> None:
        self._check_parameters()
        table = TreeRows(
            Columns(frame), self._features, np.arange(len(frame)), len(self._cell_shape) == 2, classes
        )
        default = AxisStumpClassifier() if classes else AxisStumpRegressor()
        choices = choices_of(default if self.base_stumps is None else self.base_stumps, target.task, table)
        barred = {choice.stump.barred_column(table.columns) for choice in choices}
        table = replace(table, features=tuple(each for each in table.features if each.name not in barred))
        self.root_ = self._grower(
            table,
            target,
            choices,
            self.stump_selection,
            np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1)),
            self.max_depth,
            self.max_leaf_nodes,
            self.min_samples_split,
            self.min_samples_leaf,
            **more,
        ).grow()
        self._values = np.array([leaf.value for leaf in self.root_.leaves()])

    def _check_parameters(self) -> None:
        if self.stump_selection not in ("random", "best"):
            raise RulewoodError(
                f"stump_selection={self.stump_selection!r} is not allowed. Use 'random' or 'best'."
            )
        for name in ("max_depth", "max_leaf_nodes", "min_samples_split", "min_samples_leaf"):
            value = getattr(self, name)
            if not (isinstance(value, Integral) and int(value) >= 1) and not (
                value is None and "max" in name
            ):
                raise RulewoodError(f"{name}={value!r} is not allowed. Use a whole number from 1 up.")

    def _set_rules(self, outputs: list[Any]) -> None:
        rules = tuple(
            Rule(merge_conditions(leaf.path), output, rank=place + 1, leaf=place)
            for place, (leaf, output) in enumerate(zip(self.root_.leaves(), outputs, strict=True))
        )
        ruleset_id = content_hash([repr((rule.conditions, rule.target_class)) for rule in rules])[:ID_DIGITS]
        self.ruleset_ = RuleSet(
            ruleset_id, "business", "stump_tree", None, rules, True, feature_columns=tuple(self._columns)
        )


class StumpTreeClassifier(_StumpTree, RuleClassifier):
    """A tree whose nodes are split by the stumps that you choose, by default on a threshold or a category.

    Args:
        base_stumps: A stump, or a list of stumps, of (probability, stump) or of (probability, stump, data types).
        max_depth: The greatest depth, or None for no limit.
        max_leaf_nodes: The most leaves, or None for no limit.
        min_samples_split: The fewest rows in a node that is split.
        min_samples_leaf: The fewest rows in a leaf.
        stump_selection, weigh_up_rare_classes: The settings of these names.
        random_state: The seed of the search.

    Example:
        >>> from rulewood.learners import StumpTreeClassifier
        >>> StumpTreeClassifier().fit(X_train, y_train).score(X_test, y_test) > 0.87
        True
    """

    def __init__(
        self,
        *,
        base_stumps: Any = None,
        stump_selection: str = DEFAULTS.stumps.stump_selection,
        max_depth: int | None = DEFAULTS.max_conditions,
        max_leaf_nodes: int | None = None,
        min_samples_split: int = 2,
        # Not the engine's `min_support`: under a floor in rows, a weight of 2 would differ from a repeated row.
        min_samples_leaf: int = 1,
        weigh_up_rare_classes: bool = DEFAULTS.growth.weigh_up_rare_classes,
        random_state: Any = DEFAULTS.growth.seed,
    ) -> None:
        super().__init__(
            base_stumps=base_stumps,
            stump_selection=stump_selection,
            max_depth=max_depth,
            max_leaf_nodes=max_leaf_nodes,
            min_samples_split=min_samples_split,
            min_samples_leaf=min_samples_leaf,
            random_state=random_state,
        )
        self.weigh_up_rare_classes = weigh_up_rare_classes

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the tree from a table or array `X`, its classes `y` and any weights of its rows."""
        frame = self._fit_rows(X)
        classes, labels = self._fit_labels(frame, y)
        weights, factors = checked_weights(sample_weight, len(frame)), np.ones(len(classes))
        if self.weigh_up_rare_classes:
            factors = factors_for(np.bincount(labels, weights, len(classes)))
        self._grow(frame, Target(labels.astype(np.int64), weights * factors[labels], len(classes)), classes)
        predicted = self._values.argmax(axis=1)
        self._shares = np.array(list(map(shares_led_by, self._values / factors, predicted)))
        self._set_rules([classes[code] for code in predicted])
        return self

    def predict_proba(self, X: Any) -> Floats:
        """The Train class shares of each row's leaf, levelled where the leaf's class is not the commonest."""
        leaves = self.apply(X)
        return np.asarray(self._shares[leaves])

    def predict(self, X: Any) -> NDArray[Any]:
        """The class of each row's leaf."""
        codes = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[codes])


class StumpTreeRegressor(RegressorMixin, _StumpTree):  # type: ignore[misc]
    """A stump tree that predicts numbers, with regression stumps. A rule's `target_class` is its number.

    Args:
        base_stumps, stump_selection, max_depth, max_leaf_nodes: As in `StumpTreeClassifier`.
        min_samples_split, min_samples_leaf, random_state: As in `StumpTreeClassifier`.

    Example:
        >>> from rulewood.learners import StumpTreeRegressor
        >>> StumpTreeRegressor().fit([[1], [2], [8], [9]], [10, 10, 50, 50]).predict([[0], [10]]).tolist()
        [10.0, 50.0]
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the tree from a table or array `X`, its numbers `y` and any weights of its rows."""
        frame = self._fit_rows(X)
        if y is None:
            raise RulewoodError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        y = column_or_1d(check_array(y, ensure_2d=False, dtype=np.float64, input_name="y"), warn=True)
        check_label_count(frame, y)
        self._grow(frame, Target(y, checked_weights(sample_weight, len(frame))))
        self._set_rules(self._values[:, 0].tolist())
        return self

    def predict(self, X: Any) -> Floats:
        """The number of each row's leaf."""
        leaves = self.apply(X)
        return np.asarray(self._values[leaves, 0])


class StumpTreeCluster(ClusterMixin, _StumpTree):  # type: ignore[misc]
    """A stump tree whose leaves are clusters, numbered from 0. It splits on a node's two principal components.

    Args:
        bic_eps: A split is refused when it raises the BIC by more than this share. None refuses none.
        base_stumps, stump_selection, max_depth, max_leaf_nodes: As in `StumpTreeClassifier`.
        min_samples_split, min_samples_leaf, random_state: As in `StumpTreeClassifier`.

    Example:
        >>> from rulewood.learners import StumpTreeCluster
        >>> rows = [[start + step] for start in (0, 100) for step in range(5)]
        >>> StumpTreeCluster().fit_predict(rows).tolist()
        [0, 0, 0, 0, 0, 1, 1, 1, 1, 1]
    """

    _grower = ClusterGrower

    def __init__(
        self,
        *,
        base_stumps: Any = None,
        stump_selection: str = DEFAULTS.stumps.stump_selection,
        max_depth: int | None = DEFAULTS.max_conditions,
        max_leaf_nodes: int | None = None,
        min_samples_split: int = 2,
        min_samples_leaf: int = 5,
        bic_eps: float | None = 0.0,
        random_state: Any = DEFAULTS.growth.seed,
    ) -> None:
        super().__init__(
            base_stumps=base_stumps,
            stump_selection=stump_selection,
            max_depth=max_depth,
            max_leaf_nodes=max_leaf_nodes,
            min_samples_split=min_samples_split,
            min_samples_leaf=min_samples_leaf,
            random_state=random_state,
        )
        self.bic_eps = bic_eps

    def fit(self, X: Any, y: Any = None, **fit_params: Any) -> Self:
        """Divide the rows of `X` into clusters, which are then in `labels_`. `y` is not read."""
        refuse_weights(self, fit_params, "its components and its BIC count each row once")
        frame = self._fit_rows(X)
        self._grow(frame, Target(np.zeros(len(frame)), np.ones(len(frame))), bic_eps=self.bic_eps)
        self.n_clusters_ = len(self._values)
        self._set_rules(list(range(self.n_clusters_)))
        self.labels_ = self.root_.apply(Columns(frame))
        return self

    def predict(self, X: Any) -> Ints:
        """The cluster of each row."""
        return self.apply(X)
