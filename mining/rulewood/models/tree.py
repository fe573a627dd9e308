"""One tree of an Ensemble, to walk, measure and draw."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from rulewood.arrays import Ints
from rulewood.errors import RulewoodError
from rulewood.models import diagrams
from rulewood.models.boxes import Boxes
from rulewood.models.ranges import Range, column_ranges, is_joint
from rulewood.rules import Condition, Interval, Label, merge_conditions

if TYPE_CHECKING:
    from rulewood.models.ensemble import Ensemble

LEAF = -1
NO_TEST = -1


@dataclass(frozen=True)
class Border:
    """Where two neighbouring leaves meet."""

    left: int
    """The leaf on the side where `split` holds."""
    right: int
    split: Condition
    shared: tuple[Condition, ...]
    """The border's extent: what both leaves ask of the other columns."""
    certain: bool
    """False when a condition on several columns takes part, so that no row may lie on this border."""


class Tree:
    """One tree of a model. Node 0 is the root, and a row goes to the left child when the node's split holds.

    Trees come from `read_model(model).tree(index)`, `Workspace.tree` and `bins_to_tree`.

    Args:
        ensemble: The model's trees, from `read_model`.
        index: The tree's number among them, from 0.

    Raises:
        RulewoodError: The model has no such tree.

    Example:
        >>> tree.nodes, tree.leaves
        ((0, 1, 3, 4, 2, 5, 6), (3, 4, 5, 6))
    """

    def __init__(self, ensemble: "Ensemble", index: int) -> None:
        ensemble.check_tree(index)
        self.ensemble, self.index = ensemble, index
        self._start, stop = ensemble.tree_start[index : index + 2].tolist()
        self._entries = slice(self._start, stop)
        self._left: list[int] = ensemble.left[self._entries].tolist()
        self._right: list[int] = ensemble.right[self._entries].tolist()

    def __repr__(self) -> str:
        return f"<Tree {self.index}: {len(self.leaves)} leaves, depth {max(self.depths)}>"

    @property
    def n_nodes(self) -> int:
        """The number of nodes, leaves included."""
        return len(self._left)

    @cached_property
    def nodes(self) -> tuple[int, ...]:
        """Every node, each before its children, and left before right."""
        walked, pending = [], [0]
        while pending:
            walked.append(pending.pop())
            pending += reversed(self.children(walked[-1]))
        return tuple(walked)

    @cached_property
    def leaves(self) -> tuple[int, ...]:
        """The leaves, from left to right."""
        return tuple(node for node in self.nodes if self._left[node] == LEAF)

    @cached_property
    def parents(self) -> dict[int, int]:
        """The parent of every node but the root."""
        return {child: node for node in self.nodes for child in self.children(node)}

    @cached_property
    def depths(self) -> tuple[int, ...]:
        """The depth of each node. The root's is 0."""
        depths = [0] * self.n_nodes
        for child, parent in self.parents.items():
            depths[child] = depths[parent] + 1
        return tuple(depths)

    @property
    def scored_class(self) -> Label | None:
        """The class that a higher leaf value speaks for, if it is the same for every leaf."""
        classes, scored = self.ensemble.classes, int(self.ensemble.tree_class[self.index])
        if classes and scored >= 0:
            return classes[scored]
        return classes[1] if len(classes) == 2 else None

    def children(self, node: int) -> tuple[int, ...]:
        """Find a node's children.

        Args:
            node: A node's number.

        Returns:
            The left and the right one, or nothing for a leaf.

        Raises:
            RulewoodError: The tree has no such node.

        Example:
            >>> tree.children(0), tree.children(3)
            ((1, 2), ())
        """
        self._check(node)
        return () if self._left[node] == LEAF else (self._left[node], self._right[node])

    def split(self, node: int) -> Condition | None:
        """Give a node's split.

        Args:
            node: A node's number.

        Returns:
            The condition that sends a row left, or None at a leaf.

        Raises:
            RulewoodError: The tree has no such node.

        Example:
            >>> tree.split(0).text
            'age < 20'
        """
        return self._split(node) if self.children(node) else None

    def branch(self, node: int) -> Condition:
        """Say what leads to a node from its parent.

        Args:
            node: A node's number.

        Returns:
            The parent's split, or its opposite.

        Raises:
            RulewoodError: The node is the root, or does not exist.

        Example:
            >>> tree.branch(2).text
            'age >= 20 or missing'
        """
        self._check(node)
        if node == 0:
            raise RulewoodError("No branch leads to the root. Give another node than 0.")
        split = self._split(self.parents[node])
        return split if self._left[self.parents[node]] == node else split.negate()

    def value(self, node: int) -> float | None:
        """Give a leaf's output.

        Args:
            node: A node's number.

        Returns:
            The number, or None for a node that is no leaf. If leaves score every class, it is the score of the
            second of two classes, or of `best_class` among more.

        Raises:
            RulewoodError: The tree has no such node.

        Example:
            >>> [tree.value(leaf) for leaf in tree.leaves]
            [0.0, 1.0, 2.0, 3.0]
        """
        return None if self.children(node) else _known(self.ensemble.value[self._start + node])

    def weight(self, node: int) -> float | None:
        """Say how much of the training data reached a node.

        Args:
            node: A node's number.

        Returns:
            The rows or their hessian, or None if the model does not keep it.

        Raises:
            RulewoodError: The tree has no such node.

        Example:
            >>> from sklearn.tree import DecisionTreeClassifier
            >>> from rulewood import read_model
            >>> stump = DecisionTreeClassifier().fit([[1], [2], [9]], ["no", "no", "yes"])
            >>> read_model(stump).tree(0).weight(1)
            2.0
        """
        self._check(node)
        return _known(self.ensemble.weight[self._start + node])

    def best_class(self, node: int) -> Label | None:
        """Name the class that a leaf favours.

        Args:
            node: A node's number.

        Returns:
            The class, or None unless the node is a leaf that scores every class.

        Raises:
            RulewoodError: The tree has no such node.

        Example:
            >>> from sklearn.tree import DecisionTreeClassifier
            >>> from rulewood import read_model
            >>> stump = DecisionTreeClassifier().fit([[1], [2], [9]], ["no", "no", "yes"])
            >>> read_model(stump).tree(0).best_class(2)
            'yes'
        """
        if self.children(node) or self.ensemble.leaf_class is None:
            return None
        return self.ensemble.classes[int(self.ensemble.leaf_class[self._start + node])]

    def leaf_of(self, rows: Any) -> Ints:
        """Send rows down the tree.

        Args:
            rows: A DataFrame or an array.

        Returns:
            The leaf that each row reaches.

        Raises:
            RulewoodError: The rows lack a column of the model.

        Example:
            >>> tree.leaf_of([[5], [25]]).tolist()
            [3, 5]
        """
        return self._alone.leaves(rows)[:, 0]

    def path_to_root(self, node: int) -> list[int]:
        """Walk up from a node.

        Args:
            node: A node's number.

        Returns:
            The node, its parent, and so on to the root.

        Raises:
            RulewoodError: The tree has no such node.

        Example:
            >>> tree.path_to_root(4)
            [4, 1, 0]
        """
        self._check(node)
        path = [int(node)]
        while path[-1]:
            path.append(self.parents[path[-1]])
        return path

    def common_ancestor(self, first: int, second: int) -> tuple[int, list[int], list[int]]:
        """Find where the paths to two nodes part.

        Args:
            first, second: The numbers of two nodes.

        Returns:
            The deepest node on both paths, the nodes below it down to `first`, and those down to `second`.

        Raises:
            RulewoodError: The tree has no such node.

        Example:
            >>> tree.common_ancestor(4, 5)
            (0, [1, 4], [2, 5])
        """
        to_first, to_second = self.path_to_root(first)[::-1], self.path_to_root(second)[::-1]
        shared = sum(one == other for one, other in zip(to_first, to_second, strict=False))
        return to_first[shared - 1], to_first[shared:], to_second[shared:]

    def conditions(self, node: int) -> tuple[Condition, ...]:
        """Say what a row must pass to reach a node.

        Args:
            node: A node's number.

        Returns:
            The conditions, merged by column.

        Raises:
            RulewoodError: The tree has no such node.

        Example:
            >>> [condition.text for condition in tree.conditions(4)]
            ['10 <= age < 20']
        """
        return merge_conditions(self.branch(step) for step in self.path_to_root(node)[-2::-1])

    def ranges(self, node: int) -> dict[str, Range]:
        """Say which cells can reach a node, for every column of the model in its order.

        Args:
            node: A node's number.

        Returns:
            For each column, its `low` and `high` or its `labels`, and whether a `missing` value passes.

        Raises:
            RulewoodError: The tree has no such node.

        Example:
            >>> ages = tree.ranges(4)["age"]
            >>> ages.low, ages.high, ages.missing
            (10.0, 20.0, False)
        """
        return column_ranges(self.ensemble.features, self.conditions(node))

    def is_reachable(self, node: int) -> bool:
        """Tell whether any row can reach a node.

        Args:
            node: A node's number.

        Returns:
            False if the splits above it contradict each other, as they may in a symmetric tree.

        Raises:
            RulewoodError: The tree has no such node.

        Example:
            >>> tree.is_reachable(4)
            True
        """
        self._check(node)
        return self._boxes.is_reachable(node)

    def neighbours(self, leaf: int) -> list[int]:
        """Find the leaves that touch this one in one column, and overlap it in all the others.

        Args:
            leaf: A leaf's number.

        Returns:
            Their numbers, in rising order.

        Raises:
            RulewoodError: The node is not a leaf.

        Example:
            >>> tree.neighbours(4)
            [3, 5]
        """
        if self.children(leaf):
            raise RulewoodError(f"Node {leaf} is not a leaf, and only leaves have neighbours. Give a leaf.")
        return [*self._boxes.neighbours(leaf).tolist()]

    def neighbour_pairs(self) -> Ints:
        """Find every pair of neighbouring leaves.

        Returns:
            A sorted array shaped (pairs, 2), with the lower number first.

        Raises:
            RulewoodError: The tree has too many thresholds.

        Example:
            >>> tree.neighbour_pairs().tolist()
            [[3, 4], [4, 5], [5, 6]]
        """
        return self._boxes.neighbour_pairs()

    def border(self, first: int, second: int) -> Border:
        """Describe where two neighbouring leaves meet.

        Args:
            first, second: The numbers of two leaves.

        Returns:
            The `split` between them, the leaves to its `left` and `right`, and the `shared` conditions on other
            columns.

        Raises:
            RulewoodError: The nodes are not neighbouring leaves.

        Example:
            >>> tree.border(4, 5).split.text
            'age < 20'
        """
        ancestor, to_first, _ = self.common_ancestor(first, second)
        if not self._boxes.are_neighbours(first, second):
            raise RulewoodError(f"Nodes {first} and {second} are not neighbouring leaves. See `neighbours`.")
        left, right = (first, second) if to_first[0] == self._left[ancestor] else (second, first)
        split = self._split(ancestor)
        both = [self.branch(step) for leaf in (left, right) for step in self.path_to_root(leaf)[-2::-1]]
        if is_joint(split):
            sides = (split, split.negate())
            shared = [one for one in both if one not in sides]
        else:
            shared = [one for one in both if is_joint(one) or one.columns != split.columns]
        return Border(int(left), int(right), split, merge_conditions(shared), not any(map(is_joint, both)))

    def table(self) -> pd.DataFrame:
        """Lay the tree out as a table.

        Returns:
            A DataFrame with a row for each node, indexed by its number, in the order of `nodes`.

        Example:
            >>> tree.table()["depth"].tolist()
            [0, 1, 2, 2, 1, 2, 2]
        """
        nodes = self.nodes
        children = [self.children(node) or (None, None) for node in nodes]
        columns: dict[str, Any] = {
            "parent": pd.array([self.parents.get(node) for node in nodes], dtype="Int64"),
            "depth": [self.depths[node] for node in nodes],
            "split": [split.text if (split := self.split(node)) else None for node in nodes],
            "left": pd.array([pair[0] for pair in children], dtype="Int64"),
            "right": pd.array([pair[1] for pair in children], dtype="Int64"),
            "class": np.array([self.best_class(node) for node in nodes], dtype=object),
            "value": np.array([self.value(node) for node in nodes], dtype=np.float64),
            "weight": np.array([self.weight(node) for node in nodes], dtype=np.float64),
        }
        return pd.DataFrame(columns, index=pd.Index(nodes, name="node"))

    def to_text(self, max_depth: int | None = None) -> str:
        """Draw the tree as text.

        Args:
            max_depth: The depth at which to cut the diagram.

        Returns:
            An indented diagram, with a line for each node.

        Example:
            >>> len(tree.to_text().splitlines())
            7
        """
        return diagrams.as_text(self, max_depth)

    def to_dot(self, max_depth: int | None = None) -> str:
        """Draw the tree for Graphviz.

        Args:
            max_depth: The depth at which to cut the diagram.

        Returns:
            The diagram in the DOT language.

        Example:
            >>> tree.to_dot().startswith("digraph")
            True
        """
        return diagrams.as_dot(self, max_depth)

    @cached_property
    def _boxes(self) -> Boxes:
        splits = [(node, split, *self.children(node)) for node in self.nodes if (split := self.split(node))]
        return Boxes(self.ensemble.features, splits, self.leaves)

    @cached_property
    def _alone(self) -> "Ensemble":
        """An ensemble that routes rows through this tree only, and evaluates no other tree's tests."""
        whole, index = self.ensemble, self.index
        own = whole.test[self._entries]
        used = np.unique(own[own != NO_TEST])
        test = whole.test.copy()
        test[self._entries] = np.where(own == NO_TEST, NO_TEST, np.searchsorted(used, own))
        return replace(
            whole,
            tree_start=whole.tree_start[index : index + 2],
            tree_round=whole.tree_round[index : index + 1],
            tree_class=whole.tree_class[index : index + 1],
            test=test,
            tests=tuple(whole.tests[position] for position in used.tolist()),
        )

    def _split(self, node: int) -> Condition:
        split = self.ensemble.split(self._start + node)
        # Libraries spell "is not missing" as `<= inf`.
        if isinstance(split, Interval) and split.high == np.inf and not split.missing:
            return merge_conditions([split])[0]
        return split

    def _check(self, node: int) -> None:
        if not isinstance(node, int | np.integer) or not 0 <= node < self.n_nodes:
            raise RulewoodError(
                f"Tree {self.index} has no node {node}. Use a whole number from 0 to {self.n_nodes - 1}."
            )


def _known(number: float) -> float | None:
    return None if np.isnan(number) else float(number)
