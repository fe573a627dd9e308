"""What the readers of scikit-learn's models have in common: names, classes and category labels."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from rulewood.arrays import Floats
from rulewood.models.ensemble import Task
from rulewood.models.reader import Coding
from rulewood.rules import Label
from rulewood.rules.columns import plain_label


class EstimatorReader:
    library = "sklearn"
    accepts_missing = True

    def __init__(self, model: Any, encoder: Any) -> None:
        """`encoder` is the model's own OrdinalEncoder, if it has category columns."""
        self._model = model
        self.task: Task = "classifier" if is_classifier(model) else "regressor"
        self.classes = tuple(map(plain_label, model.classes_)) if is_classifier(model) else None
        self.n_classes = len(self.classes or ())
        self.n_features = int(model.n_features_in_)
        self.names = tuple(model.feature_names_in_) if hasattr(model, "feature_names_in_") else None
        self._tables: dict[int, tuple[Label, ...]] = {}
        if encoder is not None:
            positions = np.flatnonzero(model.is_categorical_).tolist()
            for position, labels in zip(positions, encoder.categories_, strict=True):
                # NaN, when it was seen, comes last and has no code.
                known = [label for label in labels.tolist() if label == label]
                self._tables[position] = tuple(map(plain_label, known))

    def codings(self, names: object, rows: object) -> list[Coding]:
        return [Coding(self._tables.get(position)) for position in range(self.n_features)]

    def _predict(self, model: Any, rows: Any) -> Floats:
        scores = model.predict_proba(rows) if self.classes else model.predict(rows)
        return np.asarray(scores, dtype=np.float64).reshape(len(rows), -1)

    def _as_input(self, encoded: Floats) -> Any:
        """Rows as the model was fitted on them: with its names, and labels in place of codes."""
        if self.names is None and not self._tables:
            return encoded
        frame = pd.DataFrame(encoded, columns=self.names, copy=False)
        for position, table in self._tables.items():
            codes = np.nan_to_num(encoded[:, position], nan=-1).astype(np.int64)
            is_text = any(isinstance(label, str) for label in table)
            labels = np.array([*table, np.nan], dtype=object if is_text else np.float64)[codes]
            frame[frame.columns[position]] = pd.Series(labels, dtype=labels.dtype)
        return frame
