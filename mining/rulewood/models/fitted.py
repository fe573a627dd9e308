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
from rulewood.models.preprocessing.preparation import Preparation, find_preparation, input_columns
from rulewood.models.preprocessing.restating import restate
from rulewood.models.preprocessing.sparse import dense_equivalent
from rulewood.models.preprocessing.steps import check_final, split_pipeline
from rulewood.models.reader import Coding, Reader
from rulewood.models.readers import reader_for
from rulewood.models.selfcheck import check_leaves
from rulewood.models.sklearn_versions import check_meaning
from rulewood.rules import Columns, Label
from rulewood.rules.columns import as_frame, is_duration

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
                    f"Column {self._column_behind(int(gaps.argmax()))!r} has missing values, for which "
                    "this model gives no prediction. Fill them as for training, or drop those rows."
                )
            scores[first : first + size] = self.reader.scores(encoded)
        return scores

    def check(self, rows: Any) -> None:
        """Raise unless our routing matches the library's leaves on a sample of the rows that it accepts."""
        frame = as_frame(rows, self.ensemble.feature_names)
        chosen = np.random.default_rng(0).choice(len(frame), min(len(frame), _CHECKED_ROWS), replace=False)
        sample = self._accepted(self.align(frame.take(chosen)))
        if not len(sample):
            return
        encoded = self._encode(sample)
        refused = np.abs(encoded) > FLOAT32_MAX
        if not self.reader.accepts_missing:
            refused |= np.isnan(encoded)
        if not (accepted := ~refused.any(axis=1)).all():
            sample, encoded = sample.take(np.flatnonzero(accepted)), encoded[accepted]
        if len(sample):
            check_leaves(self.ensemble, sample, self.reader.leaves(encoded))

    def _accepted(self, aligned: pd.DataFrame) -> pd.DataFrame:
        return aligned

    def _column_behind(self, position: int) -> str:
        return self.ensemble.features[position].name

    def _encode(self, aligned: pd.DataFrame) -> Floats:
        columns = Columns(aligned)
        pairs = zip(self.ensemble.feature_names, self.codings, strict=True)
        return np.array([coding.encode(columns, name) for name, coding in pairs], dtype=np.float64).T


@dataclass(frozen=True, eq=False)
class _PreparedModel(FittedModel):
    """A model whose `ensemble` reads the user's columns, while the library gets them prepared."""

    inner: FittedModel
    preparation: Preparation

    def _accepted(self, aligned: pd.DataFrame) -> pd.DataFrame:
        refusals = list(self.preparation.refusals(aligned).values())
        return aligned.take(np.flatnonzero(~np.any(refusals, axis=0))) if refusals else aligned

    def _column_behind(self, position: int) -> str:
        return self.preparation.made.columns[position].source.name

    def _encode(self, aligned: pd.DataFrame) -> Floats:
        rows, ensemble = self.preparation.transform(aligned), self.inner.ensemble
        if hasattr(rows, "tocoo"):
            rows = dense_equivalent(rows, ensemble.library)
        if all(feature.kind == "number" for feature in ensemble.features):
            return np.asarray(rows, dtype=np.float64)
        named = as_frame(rows).set_axis(list(ensemble.feature_names), axis=1)
        return self.inner._encode(ensemble.align(named))


def open_model(
    model: Any,
    X: Any,
    *,
    y: Any = None,
    target: str | None = None,
    class_labels: Sequence[Label] | None = None,
    missing_value: float | None = None,
    check: bool = True,
) -> FittedModel:
    """Read a fitted model, pipeline or search for the rows `X`, which give it the user's column names.

    `class_labels` names the classes in the model's order, by default with its own labels or the sorted
    labels of `y`. `missing_value` is XGBoost's `missing`, which a Booster or a file does not keep.
    `check` compares our routing with the library's on a sample of `X`. `target` names a column of `X` that
    the model must not read.
    """
    fitted, frame = _read(model, X, missing_value)
    check_not_input(target, fitted.ensemble.feature_names)
    if frame is not None and y is not None and len(y) != len(frame):
        raise RulewoodError(f"There are {len(frame):,} rows but {len(y):,} labels. Pass one label per row.")
    if frame is not None and check:
        fitted.check(frame)

    def scores(positions: Ints) -> Floats:
        assert frame is not None
        return fitted.scores(fitted.align(frame.take(positions)))

    classes = name_classes(fitted.reader, y, class_labels, None if frame is None else scores)
    digest = content_hash(fitted.ensemble.digest, classes)
    return replace(fitted, ensemble=replace(fitted.ensemble, classes=classes, digest=digest))


def check_not_input(target: str | None, inputs: Sequence[str]) -> None:
    if target in inputs:
        raise RulewoodError(
            f"The model reads {target!r} as an input, so that cannot be its target. Name the column that it "
            "predicts."
        )


def read_model(
    model: Any,
    X: Any = None,
    *,
    y: Any = None,
    class_labels: Sequence[Label] | None = None,
    missing_value: float | None = None,
    check: bool = True,
) -> Ensemble:
    """Read the trees of a fitted model, with every split stated in your own columns and labels.

    See docs/models.md#reading-trees.

    Args:
        model: A tree model of LightGBM, XGBoost, CatBoost or scikit-learn, or a pipeline or search around one.
        X: Rows, which give the columns their names and labels.
        y: Their labels, which name the classes of a model that has forgotten them.
        class_labels, missing_value: As in `add_model`.
        check: Whether to compare the routing of a sample of `X` with the library's own.

    Returns:
        An `Ensemble`, which has `n_trees`, `tree(index)`, `leaf_rules(index)` and `leaves(rows)`.

    Raises:
        RulewoodError: The model is not fitted, its trees cannot be read, or the check finds a difference.

    Example:
        >>> from sklearn.tree import DecisionTreeClassifier
        >>> from rulewood import read_model
        >>> numbers = X[["support_calls", "monthly_charge"]]
        >>> stump = DecisionTreeClassifier(max_depth=1).fit(numbers, y)
        >>> read_model(stump, numbers).tree(0).split(0).columns
        ('support_calls',)
    """
    return open_model(
        model, X, y=y, class_labels=class_labels, missing_value=missing_value, check=check
    ).ensemble


def unnamed_column_count(model: Any, missing_value: float | None = None) -> int | None:
    """How many columns a model or pipeline reads by position; None if it has names for them."""
    names, count = input_columns(*_steps_and_reader(model, missing_value))
    return count if names is None else None


def _steps_and_reader(
    model: Any, missing_value: float | None, sparse_rows: Any = None
) -> tuple[list[Any], Reader]:
    check_meaning(model)
    steps, final = split_pipeline(model)
    check_final(final)
    return steps, reader_for(final, missing_value, sparse_rows=None if steps else sparse_rows)


def _read(model: Any, X: Any, missing_value: float | None) -> tuple[FittedModel, pd.DataFrame | None]:
    steps, reader = _steps_and_reader(model, missing_value, X if hasattr(X, "toarray") else None)
    found = find_preparation(steps, reader, X)
    if found is None:
        names, frame = _user_columns(reader, X)
        return _on_columns(reader, names, frame), frame
    preparation, frame = found
    # The user's name goes first, for the readers' messages.
    names = [f"{column.source.name} [{at}]" for at, column in enumerate(preparation.made.columns)]
    example = None if frame is None else preparation.example(frame, names, reader.library == "catboost")
    inner = _on_columns(reader, names, example)
    ensemble = restate(inner.ensemble, preparation)
    return _PreparedModel(ensemble, reader, inner.codings, inner, preparation), frame


def duration_error(name: str) -> RulewoodError:
    return RulewoodError(
        f"Column {name!r} holds durations, and the model does not say in which unit it knows them. "
        "Convert the column to numbers, as for training."
    )


def _on_columns(reader: Reader, names: Sequence[str], frame: pd.DataFrame | None) -> FittedModel:
    codings = reader.codings(names, None if frame is None else Columns(frame))
    return FittedModel(build_ensemble(reader, names, codings), reader, codings)


def _user_columns(reader: Reader, X: Any) -> tuple[Sequence[str], pd.DataFrame | None]:
    """The user's name for each of the model's columns, and the rows as a frame that has those names."""
    if X is None:
        return reader.names or [f"x{position}" for position in range(reader.n_features)], None
    frame = as_frame(X, reader.names or ())
    columns = list(frame.columns)
    if reader.names:
        columns = match_columns(reader.names, columns)
    else:
        check_column_count(reader.n_features, columns)
    if durations := [name for name in columns if is_duration(frame[name])]:
        raise duration_error(durations[0])
    return columns, frame
