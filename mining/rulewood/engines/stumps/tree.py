"""Growing a tree from stumps, and sending rows down it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone

from rulewood.arrays import Bools, Floats, Ints
from rulewood.engines.stumps.base import DATA_TYPES, DataType, Node, Stump, Test, TreeRows
from rulewood.engines.stumps.splitter import TIE, Splitter, Target, Task
from rulewood.errors import RulewoodError, listing
from rulewood.rules import Columns


@dataclass(eq=False)
class TreeNode:
    node_id: str
    """"R" for the root, then "l" or "r" for each turn."""
    path: tuple[Test, ...]
    """The conditions that lead here."""
    n_rows: int
    weight: float
    value: Floats
    """The classes' shares, or the one predicted number."""
    stump: Stump | None = None
    """The fitted copy that splits this node."""
    children: tuple["TreeNode", ...] = ()

    @property
    def condition(self) -> Test | None:
        """What sends a row left."""
        return None if self.stump is None else self.stump.split_.condition

    def walk(self) -> Iterator["TreeNode"]:
        """This node and all below it, left before right."""
        waiting = [self]
        while waiting:
            yield (node := waiting.pop())
            waiting += node.children[::-1]

    def leaves(self) -> list["TreeNode"]:
        return [node for node in self.walk() if not node.children]

    def apply(self, columns: Columns) -> Ints:
        """Each row's place in `leaves()`."""
        places, n_leaves = np.zeros(len(columns), dtype=np.int64), 0
        reaching = {self.node_id: np.arange(len(columns))}
        for node in self.walk():
            rows = reaching.pop(node.node_id)
            if node.condition is None:
                places[rows] = n_leaves
                n_leaves += 1
            else:
                left = node.condition.mask(columns.take(rows)) if len(rows) else np.zeros(0, dtype=np.bool_)
                reaching[node.node_id + "l"], reaching[node.node_id + "r"] = rows[left], rows[~left]
        return places


@dataclass(frozen=True)
class Choice:
    chance: float
    stump: Stump
    data_types: tuple[DataType, ...]


def choices_of(base_stumps: Any, task: Task, table: TreeRows) -> list[Choice]:
    """Every form of `base_stumps` as one. Stumps that read none of the table's columns are left out."""
    given = list(base_stumps) if isinstance(base_stumps, list | tuple) else [base_stumps]
    choices = [_choice((1 / len(given), each) if isinstance(each, Stump) else each, task) for each in given]
    chances = [each.chance for each in choices]
    if not math.isclose(sum(chances), 1, abs_tol=1e-6) or min(chances) < 0:
        raise RulewoodError(f"The probabilities in base_stumps are {chances}. Give shares that sum to 1.")
    present = {table.data_type(feature) for feature in table.features}
    usable = [each for each in choices if each.chance and present.intersection(each.data_types)]
    if not usable:
        raise RulewoodError(
            f"The columns are {listing(sorted(present))} data, which none of the stumps reads. "
            "A series is a column of lists, or an array shaped (rows, channels, length)."
        )
    return usable


def _choice(entry: Any, task: Task) -> Choice:
    match entry:
        case (int() | float() as chance, Stump() as stump):
            types = stump.data_types
        case (int() | float() as chance, Stump() as stump, wanted):
            types = (wanted,) if isinstance(wanted, str) else tuple(wanted)  # type: ignore[assignment]
        case _:
            raise RulewoodError(
                f"base_stumps holds {entry!r}. Pass a stump, or a list of stumps, of (probability, stump) "
                f"or of (probability, stump, data types), where the types are among {listing(DATA_TYPES)}."
            )
    name = type(stump).__name__
    if stump.task != task:
        raise RulewoodError(f"{name} is a {stump.task} stump. This tree needs {task} stumps.")
    if not set(types) <= set(stump.data_types):
        raise RulewoodError(f"{name} reads {listing(stump.data_types)} data, not {listing(types)}.")
    return Choice(chance, stump, types)


@dataclass(frozen=True, eq=False)
class Found:
    stump: Stump
    left: Bools
    gain: float
    """By one measure for all stumps: the fall in Gini or variance, as a share of the whole table's weight."""
    discount: float
    """What `gain` was scaled by, for unfairness."""


@dataclass(eq=False)
class Grower:
    """Splits the leaf with the highest gain first, which only matters under `max_leaves`."""

    table: TreeRows
    target: Target
    choices: Sequence[Choice]
    selection: str
    rng: np.random.Generator
    max_depth: int | None = None
    max_leaves: int | None = None
    min_samples_split: int = 2
    min_samples_leaf: int = 1

    def grow(self) -> TreeNode:
        return list(self.steps())[-1]

    def steps(self) -> Iterator[TreeNode]:
        """The root: alone, and then again after each split."""
        rows = np.flatnonzero(self.target.weights > 0)
        root = self._leaf("R", (), rows, 0.0)
        yield root
        fresh: list[tuple[TreeNode, Ints]] = [(root, rows)]
        ready: list[tuple[TreeNode, Ints, Found]] = []
        for _ in range((self.max_leaves or len(rows)) - 1):
            for node, reaching in fresh:
                is_open = len(node.path) != self.max_depth and len(reaching) >= self.min_samples_split
                if is_open and (found := self.find(reaching)):
                    ready.append((node, reaching, found))
            if not ready:
                return
            place = (
                max(range(len(ready)), key=lambda at: self.urgency(ready[at][2])) if self.max_leaves else 0
            )
            fresh = self._divide(*ready.pop(place))
            yield root

    def urgency(self, found: Found) -> float:
        return found.gain

    def find(self, rows: Ints) -> Found | None:
        target = self.target.take(rows)
        return self.best_for(rows, replace(target, share=target.weights.sum() / self.target.weights.sum()))

    def best_for(self, rows: Ints, target: Target) -> Found | None:
        if target.y.min() == target.y.max():
            return None
        best = None
        for choice in self._in_turn():
            found = self._fit(choice, rows, target)
            if found and (best is None or found.gain > best.gain * TIE):
                best = found
            if best and self.selection == "random":
                break
        return best

    def _in_turn(self) -> Sequence[Choice]:
        """Drawn without replacement, so that a stump that finds no split hands over to another."""
        if self.selection == "best":
            return self.choices
        chances = np.array([each.chance for each in self.choices])
        order = self.rng.choice(len(chances), len(chances), replace=False, p=chances / chances.sum())
        return [self.choices[place] for place in order]

    def _fit(self, choice: Choice, rows: Ints, target: Target) -> Found | None:
        stump = clone(choice.stump)
        if stump.random_state is None:
            stump.random_state = int(self.rng.integers(2**31))
        rng = np.random.default_rng(stump.random_state)
        node = Node(self.table, rows, target, rng, choice.data_types, Splitter(None, self.min_samples_leaf))
        if (split := stump.find(node)) is None:
            return None
        stump.split_ = split
        left = split.condition.mask(node.columns)
        gain = node.splitter.gain_of(left, target)
        if gain < 0:
            return None
        discount = stump.discount(node, left)
        return Found(stump, left, gain * target.share * discount, discount)

    def _divide(self, node: TreeNode, rows: Ints, found: Found) -> list[tuple[TreeNode, Ints]]:
        condition, ridge = found.stump.split_.condition, getattr(found.stump, "reg_lambda", 0.0)
        sides = ("l", condition, rows[found.left]), ("r", condition.negate(), rows[~found.left])
        made = [
            (self._leaf(node.node_id + turn, (*node.path, test), on, ridge), on) for turn, test, on in sides
        ]
        node.stump, node.children = found.stump, tuple(child for child, _ in made)
        return made

    def _leaf(self, node_id: str, path: tuple[Test, ...], rows: Ints, ridge: float) -> TreeNode:
        target = self.target.take(rows)
        weight = float(target.weights.sum())
        sums = target.sums.sum(axis=0) if target.n_classes else np.array([target.weights @ target.y])
        return TreeNode(node_id, path, len(rows), weight, sums / (weight + ridge))
