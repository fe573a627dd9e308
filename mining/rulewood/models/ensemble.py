"""The trees of any library as flat arrays, with every split stated on the user's own columns."""

from dataclasses import dataclass
from typing import Literal

from rulewood.arrays import Bools, Floats, Ints
from rulewood.frames.features import Feature
from rulewood.rules import Condition, Interval, Label

LEAF = -1
NO_TEST = -1


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Trees laid end to end: node `n` of tree `t` is entry `tree_start[t] + n`, and node 0 is its root.

    A row goes left at a node when `split(entry)` holds. Most splits are `feature <= threshold` in float64,
    which the arrays state; any other split is a condition in `tests`. Every stored node is reachable.
    """

    library: str
    task: Literal["classifier", "regressor", "ranker"]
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
    """A leaf's output; NaN where the library stores none."""
    weight: Floats
    """The training rows, or their hessian, that reached the node; NaN where the library stores none."""

    tests: tuple[Condition, ...]
    """The distinct splits that are not plain thresholds."""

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
