"""The trees of any library as flat arrays, with every split stated on the user's own columns."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from rulewood.arrays import Bools, Floats, Ints
from rulewood.errors import RulewoodError
from rulewood.frames.align import align_frame
from rulewood.frames.features import Feature
from rulewood.models.tree import LEAF, NO_TEST, Tree
from rulewood.rules import Columns, Condition, Interval, Label, Rule, merge_conditions

Task = Literal["classifier", "regressor", "ranker"]

# Rows are routed in blocks of about this many pairs of row and tree, which stay in the processor's cache.
_PAIRS_PER_BLOCK = 1 << 17
_TEST_BYTES_PER_BLOCK = 1 << 26


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Trees laid end to end: node `n` of tree `t` is entry `tree_start[t] + n`, and node 0 is its root.

    A row goes left at a node when `split(entry)` holds. Most splits are `feature <= threshold` in float64,
    which the arrays state; any other split is a condition in `tests`. Every stored node is reachable.
    """

    library: str
    task: Task
    features: tuple[Feature, ...]
    classes: tuple[Label, ...]
    """In the order of the model's score columns; empty unless it is a classifier."""
    digest: str
    """A hash of all that decides the model's routing and predictions."""

    # One entry per tree, and `tree_start` one more. Only the trees in use after early stopping are held.
    tree_start: Ints
    tree_round: Ints
    tree_class: Ints
    """The position in `classes` that the tree scores, or -1 when it is not for one class."""

    # One entry per node.
    left: Ints
    """The child's number within its tree, or LEAF."""
    right: Ints
    feature: Ints
    """The position in `features`; -1 at a leaf."""
    threshold: Floats
    missing_left: Bools
    test: Ints
    """The position in `tests`, or NO_TEST for a leaf or a threshold."""
    value: Floats
    """A leaf's output; NaN where the library stores none. Where a leaf scores every class, the score of the
    second of two classes, or of `leaf_class` among more."""
    weight: Floats
    """The training rows, or their hessian, that reached the node; NaN where the library stores none."""

    tests: tuple[Condition, ...]
    """The distinct splits that are not plain thresholds."""

    by_name: bool = True
    """False when the model has no column names, so that rows may also be matched by position."""
    leaf_class: Ints | None = None
    """Per node, where a leaf scores every class: the position in `classes` of the best."""
    library_id: Ints | None = None
    """Per node, the library's own number for a leaf; None when it is the node's."""

    @property
    def n_trees(self) -> int:
        return len(self.tree_round)

    @property
    def feature_names(self) -> tuple[str, ...]:
        return tuple(feature.name for feature in self.features)

    def split(self, entry: int) -> Condition:
        """The condition that sends a row left at an inner node."""
        if self.test[entry] != NO_TEST:
            return self.tests[int(self.test[entry])]
        feature = self.features[int(self.feature[entry])]
        return Interval(
            feature.name,
            high=float(self.threshold[entry]),
            missing=bool(self.missing_left[entry]),
            marker=feature.marker,
        )

    def align(self, rows: Any) -> pd.DataFrame:
        """The rows with the model's column names and label types."""
        return align_frame(rows, self.features, self.by_name)

    def check_tree(self, tree: int) -> None:
        if not isinstance(tree, int | np.integer) or not 0 <= tree < self.n_trees:
            raise RulewoodError(f"There is no tree {tree}. Use a number from 0 to {self.n_trees - 1}.")

    def tree(self, index: int) -> Tree:
        """One tree, with its paths, ranges, neighbours and diagrams."""
        return Tree(self, index)

    def leaf_rules(self, tree: int) -> list[Rule]:
        """A rule for each leaf of a tree, from left to right, with the model's exact bounds."""
        self.check_tree(tree)
        start, names, rules = int(self.tree_start[tree]), self.feature_names, []
        pending: list[tuple[int, tuple[Condition, ...]]] = [(0, ())]
        while pending:
            node, path = pending.pop()
            entry = start + node
            if self.left[entry] == LEAF:
                rules.append(Rule(path, self._outcome(tree, entry), leaf=node, array_columns=names))
                continue
            split = self.split(entry)
            pending.append((int(self.right[entry]), merge_conditions((*path, split.negate()))))
            pending.append((int(self.left[entry]), merge_conditions((*path, split))))
        return rules

    def leaves(self, rows: Any) -> Ints:
        """The node that each row reaches in each tree, of shape (rows, trees)."""
        return self.route(self.align(rows))

    def route(self, aligned: pd.DataFrame) -> Ints:
        """As `leaves`, for rows that are aligned already."""
        size = max(1, _TEST_BYTES_PER_BLOCK // (len(self.tests) + 8 * len(self.features)))
        reached = np.empty((len(aligned), self.n_trees), dtype=np.int32)
        for first in range(0, len(aligned), size):
            columns = Columns(aligned if len(aligned) <= size else aligned.iloc[first : first + size])
            numbers = np.zeros((len(self.features), len(columns)))
            for position, feature in enumerate(self.features):
                if feature.kind == "number":
                    numbers[position] = columns.numbers(feature.name)
                    if feature.marker:
                        numbers[position, feature.marker.mask(numbers[position])] = np.nan
            passes = np.array([test.mask(columns) for test in self.tests], dtype=np.bool_)
            step = max(1, _PAIRS_PER_BLOCK // self.n_trees)
            for low in range(0, len(columns), step):
                block = np.arange(low, min(low + step, len(columns)))
                reached[first + block] = self._descend(numbers, passes, block)
        return reached

    def library_leaves(self, leaves: Ints) -> Ints:
        """The result of `leaves` in the library's own numbering."""
        return leaves if self.library_id is None else self.library_id[leaves + self.tree_start[:-1]]

    def _descend(self, numbers: Floats, passes: Bools, block: Ints) -> Ints:
        """Move every pair of row and tree down a level at a time, dropping those that reach a leaf."""
        n_rows = np.int64(numbers.shape[1])
        row = np.tile(block, self.n_trees)
        entry = root = np.repeat(self.tree_start[:-1], len(block))
        pair: Ints = np.arange(len(row))
        reached = np.zeros(len(row), dtype=np.int32)
        while True:
            left = self.left.take(entry)
            inner = np.flatnonzero(left != LEAF)
            if not len(inner):
                return reached.reshape(self.n_trees, -1).T
            if len(inner) < len(pair):
                pair, row, root, entry, left = (part.take(inner) for part in (pair, row, root, entry, left))
            number = numbers.take(self.feature.take(entry) * n_rows + row)
            goes_left = (number <= self.threshold.take(entry)) | (
                np.isnan(number) & self.missing_left.take(entry)
            )
            if self.tests:
                test = self.test.take(entry)
                tested = np.flatnonzero(test != NO_TEST)
                goes_left[tested] = passes.take(test.take(tested) * n_rows + row.take(tested))
            reached[pair] = node = np.where(goes_left, left, self.right.take(entry))
            entry = root + node

    def _outcome(self, tree: int, entry: int) -> Label:
        if self.task != "classifier":
            return float(self.value[entry])
        if self.leaf_class is not None:
            return self.classes[int(self.leaf_class[entry])]
        scored = int(self.tree_class[tree])
        # Of two classes, a vote against one is a vote for the other. Of more, it names no other.
        return self.classes[1 - scored if len(self.classes) == 2 and self.value[entry] < 0 else scored]
