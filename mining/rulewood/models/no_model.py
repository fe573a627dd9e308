"""What stands in for the model when a learner works from the rows alone: columns, and no trees."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from rulewood.arrays import Floats
from rulewood.errors import RulewoodError
from rulewood.frames.features import Feature
from rulewood.hashing import content_hash
from rulewood.models.ensemble import Ensemble


class NoModel:
    def __init__(self, features: Sequence[Feature]) -> None:
        whole, real = np.zeros(0, dtype=np.int32), np.zeros(0)
        self.ensemble = Ensemble(
            library="none",
            task="classifier",
            features=tuple(features),
            classes=(),
            digest=content_hash(repr(tuple(features))),
            tree_start=np.zeros(1, dtype=np.int64),
            tree_round=whole,
            tree_class=whole,
            left=whole,
            right=whole,
            feature=whole,
            threshold=real,
            missing_left=np.zeros(0, dtype=np.bool_),
            test=whole,
            value=real,
            weight=real,
            tests=(),
        )

    def align(self, rows: Any) -> pd.DataFrame:
        return self.ensemble.align(rows)

    def scores(self, aligned: pd.DataFrame) -> Floats:
        raise RulewoodError("There is no model to give scores. Pass one.")
