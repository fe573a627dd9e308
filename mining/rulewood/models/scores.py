"""A model's output on some rows, whatever kind of model gave it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rulewood.arrays import Floats, Ints, Map
from rulewood.rules import Label


@dataclass(frozen=True, eq=False)
class Scores:
    classes: tuple[Label, ...]
    """The class of each column of probabilities. Empty for a regressor or ranker, which has one column."""
    at: Callable[[Ints], Floats]
    """Scores the rows at the given positions. A call, since predicting every row costs more than mining does."""
    estimate_at: Callable[[Ints, Map], Floats] | None = None
    """The same up to rounding, by a quicker way. Only for the search."""
    decisions: Callable[[], Ints | None] = lambda: None
    """Every row's class by the model's own `predict`, as a position in `classes`. It gives None where that is
    the class with the highest score."""

    def predicted(self, n_rows: int) -> Ints:
        """Every row's class as the model serves it, as a position in `classes`."""
        own = self.decisions()
        return np.asarray(self.at(np.arange(n_rows)).argmax(axis=1)) if own is None else own
