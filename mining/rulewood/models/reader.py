"""What a reader tells about one library's model, in that library's terms: column positions and codes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from rulewood.arrays import Bools, Floats, Ints
from rulewood.errors import RulewoodError
from rulewood.models.ensemble import Task
from rulewood.rules import Columns, Condition, Label, Marker

NO_SET = -1


@dataclass(frozen=True)
class Coding:
    """How one column becomes the numbers that the trees compare. By default it is those numbers."""

    table: tuple[Label, ...] | None = None
    """A label's code is its position here, and any other label is missing."""
    own_codes: tuple[int, ...] = ()
    """The known values of a column of whole numbers that are their own codes."""
    marker: Marker | None = None
    """The number, or code, that is read as missing."""
    approximate: str | None = None
    """Why conditions on the column may differ from the library."""

    def encode(self, columns: Columns, name: str) -> Floats:
        if self.table is not None:
            codes, labels = columns.comparable_labels(name, self.table)
            position = {label: code for code, label in enumerate(self.table)}
            return np.array([*(position.get(label, np.nan) for label in labels), np.nan])[codes]
        numbers = columns.numbers(name)
        if self.own_codes and (broken := numbers[np.abs(numbers - np.trunc(numbers)) > 0]).size:
            raise RulewoodError(
                f"The model reads column {name!r} as category codes, but it holds {broken[0]}. "
                "Make its values whole numbers."
            )
        return numbers


@dataclass(frozen=True, eq=False)
class RawTrees:
    """Trees end to end, with the fields of `Ensemble`. Nothing is checked yet, and nodes may be dead.

    A code or number goes left when it is `<= threshold` in float64, unless the node has a `code_set`.
    """

    tree_start: Ints
    tree_round: Ints
    tree_class: Ints
    left: Ints
    right: Ints
    feature: Ints
    threshold: Floats
    missing_left: Bools
    value: Floats
    weight: Floats
    code_set: Ints
    """The position in `code_sets`, or NO_SET."""
    code_sets: Sequence[Sequence[int]] = ()
    sets_go_left: bool = True
    """Whether the codes in a set go left. All other codes go the other way."""
    leaf_class: Ints | None = None
    library_id: Ints | None = None
    scoring: tuple[Any, ...] = ()
    """Whatever else decides the predictions, for `content_hash`."""
    test: Ints | None = None
    """For splits that the reader states as conditions itself: its own number for each, or else NO_TEST."""
    make_tests: Callable[[Sequence[str], Sequence[int]], Sequence[Condition]] | None = None
    """Given the user's column names and such numbers, the conditions for going left. Called after `codings`."""


class Reader(Protocol):
    """One fitted model. A module in `readers` has a `read(model)` that returns one."""

    library: str
    task: Task
    names: tuple[str, ...] | None
    n_features: int
    classes: tuple[Label, ...] | None
    """None when the model knows its classes only by position."""
    n_classes: int
    trees: RawTrees
    accepts_missing: bool

    def codings(self, names: Sequence[str], rows: Columns | None) -> list[Coding]:
        """A coding for each column. The user's rows, under `names`, settle what the model does not store."""

    def scores(self, encoded: Floats) -> Floats:
        """The library's probability of each class, or its one column of predictions."""

    def leaves(self, encoded: Floats) -> Ints:
        """The library's own leaf number for each row and tree."""


def damaged(cause: str) -> RulewoodError:
    return RulewoodError(f"The model is damaged: {cause}. Save it again from the fitted model.")


def starts(sizes: Sequence[int] | Ints) -> Ints:
    """Where each of the parts begins when they are laid end to end, and where the last ends."""
    return np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)


def class_columns(scores: Floats, task: Task, are_margins: bool = False) -> Floats:
    """A library's predictions as a column per class, or as one column when there are no classes."""
    scores = np.asarray(scores, dtype=np.float64).reshape(len(scores), -1)
    if task != "classifier":
        return scores
    if scores.shape[1] == 1:
        scores = np.hstack([np.zeros_like(scores) if are_margins else 1 - scores, scores])
    if are_margins:
        scores = np.exp(scores - scores.max(axis=1, keepdims=True))
        scores /= scores.sum(axis=1, keepdims=True)
    return scores
