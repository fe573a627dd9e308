"""Everything that mining reads besides its settings: trees, rows, labels and the model's scores."""

from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd

from rulewood.arrays import Floats, Ints
from rulewood.models.ensemble import Ensemble
from rulewood.rules import Label
from rulewood.rules.ruleset import HoldoutBasis


@dataclass(frozen=True, eq=False)
class Rows:
    """The Train rows or the Test rows."""

    frame: pd.DataFrame
    """Aligned with the model; other columns are carried along."""
    labels: Ints
    """Each row's position in `Dataset.classes`, or NO_LABEL."""
    scores: Callable[[Ints], Floats]
    """The model's scores for the rows at the given positions: a probability for each of the ensemble's
    classes, or one column for a regressor or ranker. A call, since predicting every row costs more than
    mining does."""


@dataclass(frozen=True, eq=False)
class Dataset:
    ensemble: Ensemble
    classes: tuple[Label, ...]
    """Every label of the Train and Test rows."""
    default_class: Label | None
    """The class mined when the config names none; None to mine each class."""
    train: Rows
    test: Rows | None
    holdout_basis: HoldoutBasis
    fingerprint: str
    """A hash of the content of all the other fields."""
    group_column: str | None = None
    """Test rows that share its value are not independent, which widens bounds and raises p-values."""
    notes: tuple[str, ...] = ()
    """What a reader of the rules should know about these rows; every rule set repeats them."""
