"""A live model together with its Ensemble."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from rulewood.arrays import Floats, Ints
from rulewood.errors import RulewoodError
from rulewood.frames.align import check_column_count, match_columns
from rulewood.hashing import content_hash
from rulewood.models.builder import build_ensemble
from rulewood.models.classes import name_classes
from rulewood.models.ensemble import Ensemble
from rulewood.models.float32 import FLOAT32_MAX
from rulewood.models.reader import Coding, Reader
from rulewood.models.readers import reader_for
from rulewood.models.selfcheck import check_leaves
from rulewood.rules import Columns, Label
from rulewood.rules.columns import as_frame

_CHECKED_ROWS = 128
_CELLS_PER_PREDICTION = 1 << 23


@dataclass(frozen=True, eq=False)
class FittedModel:
    """The trees as we read them, and the library's own predictions."""

    ensemble: Ensemble
    reader: Reader
    codings: Sequence[Coding]

    def align(self, rows: Any) -> pd.DataFrame:
        """The rows with the model's column names and label types."""
        return self.ensemble.align(rows)

    def scores(self, aligned: pd.DataFrame) -> Floats:
        """A probability for each of `ensemble.classes`, or one column for a regressor or ranker."""
        scores = np.empty((len(aligned), len(self.ensemble.classes) or 1))
        size = max(1, _CELLS_PER_PREDICTION // len(self.codings))
        for first in range(0, len(aligned), size):
            encoded = self._encode(aligned.iloc[first : first + size])
            if not self.reader.accepts_missing and (gaps := np.isnan(encoded).any(axis=0)).any():
                raise RulewoodError(
                    f"Column {self.ensemble.features[gaps.argmax()].name!r} has missing values, for which "
                    "this model gives no prediction. Fill them as for training, or drop those rows."
                )
            scores[first : first + size] = self.reader.scores(encoded)
        return scores

    def check(self, rows: Any) -> None:
        """Raise unless our routing matches the library's leaves on a sample of the rows that it accepts."""
        frame = as_frame(rows, self.ensemble.feature_names)
        chosen = np.random.default_rng(0).choice(len(frame), min(len(frame), _CHECKED_ROWS), replace=False)
        sample = self.align(frame.take(chosen))
        encoded = self._encode(sample)
        refused = np.abs(encoded) > FLOAT32_MAX
        if not self.reader.accepts_missing:
            refused |= np.isnan(encoded)
        if not (accepted := ~refused.any(axis=1)).all():
            sample, encoded = sample.take(np.flatnonzero(accepted)), encoded[accepted]
        if len(sample):
            check_leaves(self.ensemble, sample, self.reader.leaves(encoded))

    def _encode(self, aligned: pd.DataFrame) -> Floats:
        columns = Columns(aligned)
        pairs = zip(self.ensemble.feature_names, self.codings, strict=True)
        return np.array([coding.encode(columns, name) for name, coding in pairs], dtype=np.float64).T


def open_model(
    model: Any,
    X: Any,
    *,
    y: Any = None,
    class_labels: Sequence[Label] | None = None,
    missing_value: float | None = None,
    check: bool = True,
) -> FittedModel:
    """Read a fitted model for the rows `X`, which give it the user's column names.

    `class_labels` names the classes in the model's order, by default with its own labels or the sorted
    labels of `y`. `missing_value` is XGBoost's `missing`, which a Booster or a file does not keep.
    `check` compares our routing with the library's on a sample of `X`.
    """
    reader = reader_for(model, missing_value, sparse_rows=hasattr(X, "toarray"))
    names, frame = _user_columns(reader, X)
    codings = reader.codings(names, None if frame is None else Columns(frame))
    fitted = FittedModel(build_ensemble(reader, names, codings), reader, codings)
    if frame is not None and y is not None and len(y) != len(frame):
        raise RulewoodError(f"There are {len(frame):,} rows but {len(y):,} labels. Pass one label per row.")
    if frame is not None and check:
        fitted.check(frame)

    def scores(positions: Ints) -> Floats:
        assert frame is not None
        return fitted.scores(fitted.align(frame.take(positions)))

    classes = name_classes(reader, y, class_labels, None if frame is None else scores)
    digest = content_hash(fitted.ensemble.digest, classes)
    return replace(fitted, ensemble=replace(fitted.ensemble, classes=classes, digest=digest))


def read_model(
    model: Any,
    X: Any = None,
    *,
    y: Any = None,
    class_labels: Sequence[Label] | None = None,
    missing_value: float | None = None,
    check: bool = True,
) -> Ensemble:
    """The trees of a fitted model, as `open_model` reads them. Without `X` there is nothing to check on."""
    return open_model(
        model, X, y=y, class_labels=class_labels, missing_value=missing_value, check=check
    ).ensemble


def _user_columns(reader: Reader, X: Any) -> tuple[Sequence[str], pd.DataFrame | None]:
    """The user's name for each of the model's columns, and the rows as a frame that has those names."""
    if X is None:
        return reader.names or [f"x{position}" for position in range(reader.n_features)], None
    frame = as_frame(X, reader.names or ())
    columns = list(frame.columns)
    if reader.names:
        return match_columns(reader.names, columns), frame
    check_column_count(reader.n_features, columns)
    return columns, frame
