"""Opening the trees inside a calibration or threshold wrapper."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rulewood.arrays import Floats
from rulewood.errors import UnreadableModelError
from rulewood.models.fitted import FittedModel, open_model
from rulewood.models.preprocessing.wrappers import joined, members_of


@dataclass(frozen=True, eq=False)
class _JoinedModel(FittedModel):
    members: Sequence[FittedModel]

    def scores(self, aligned: pd.DataFrame) -> Floats:
        """Average the members' own scores, which the wrapper has not changed."""
        return np.asarray(np.mean([each.scores(each.align(aligned)) for each in self.members], axis=0))

    def check(self, rows: Any) -> None:
        for member in self.members:
            member.check(rows)


def open_trees(model: Any, X: Any, **options: Any) -> FittedModel:
    """As `open_model`, but look inside wrappers too. Their scores and decisions are not those of the result."""
    first, *others = members = [open_model(member, X, **options) for member in members_of(model)]
    if not others:
        return first
    if any(other.ensemble.classes != first.ensemble.classes for other in others):
        raise UnreadableModelError(
            "The wrapper's members know different classes. Fit it with ensemble=False."
        )
    return _JoinedModel(joined([each.ensemble for each in members]), first.reader, first.codings, members)
