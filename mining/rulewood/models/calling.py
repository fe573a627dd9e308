"""Getting scores and decisions by calling a model, with no look inside it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any, Literal

import numpy as np
import pandas as pd

from rulewood.arrays import Floats, Ints
from rulewood.errors import RulewoodError, is_out_of_memory, listing
from rulewood.frames.align import label_meaning, match_columns
from rulewood.frames.targets import encode_labels
from rulewood.models.classes import OwnClasses
from rulewood.models.preprocessing.steps import is_a
from rulewood.models.reader import class_columns
from rulewood.models.scores import Scores
from rulewood.rules.columns import Label, as_frame, converted_table, plain_label

PROBED_ROWS = 200
_ROUNDING = 1e-6


@dataclass(frozen=True)
class Output:
    """What a model's answers mean. It is settled on the first rows, and holds for all others."""

    form: Literal["probabilities", "margins", "labels", "amounts"]
    own: OwnClasses

    @classmethod
    def of(cls, answer: Any, model: Any, method: str | None, y: Any) -> "Output":
        """`answer` came from the `method` of `model`; both are None for scores that were computed before."""
        values, stated = _as_array(answer), getattr(model, "classes_", None)
        classes = None if stated is None else tuple(map(plain_label, stated))
        found = () if y is None else encode_labels(y)[0]
        amounts = cls("amounts", OwnClasses("regressor", None, 0))
        if values.ndim == 1 and is_a(model, "RegressorMixin"):
            return amounts
        may_decide = values.ndim == 1 and method not in ("predict_proba", "decision_function")
        if may_decide and (labels := classes or _labels_among(values, found)):
            return cls("labels", OwnClasses("classifier", labels, len(labels)))
        numbers = _as_numbers(values)
        are_shares = method != "decision_function" and bool((np.abs(numbers - 0.5) <= 0.5 + _ROUNDING).all())
        is_bare = values.ndim == 1 and classes is None and method != "decision_function"
        if is_bare and (not are_shares or len(found) > 2):
            return amounts
        own = OwnClasses("classifier", classes, 2 if values.ndim == 1 else values.shape[1])
        if classes and len(classes) != own.n_classes:
            raise RulewoodError(
                f"The model has {len(classes)} classes but scores {own.n_classes}. Pass its predict method."
            )
        return cls("probabilities" if are_shares else "margins", own)

    def read(self, answer: Any, n_rows: int) -> Floats:
        """An answer as a column for each class, or as one column of amounts."""
        values = _as_array(answer)
        if len(values) != n_rows:
            raise RulewoodError(
                f"There are {n_rows:,} rows but {len(values):,} scores. Give one for each row."
            )
        if self.form == "labels":
            return np.eye(self.own.n_classes)[_positions(values, self.own.classes or ())]
        numbers = _as_numbers(values)
        if self.form == "margins":
            # The plain logistic function rounds large margins to 1, and their order would be lost.
            numbers = 1 / (1 + np.exp(-np.arcsinh(numbers)))
            numbers = numbers / numbers.sum(axis=1, keepdims=True) if numbers.ndim == 2 else numbers
        scores = class_columns(numbers, self.own.task)
        if scores.shape[1] != (self.own.n_classes or 1):
            raise RulewoodError("The held-out scores have other columns than the first. Give both one shape.")
        return scores


def scoring_method(model: Any) -> str | None:
    """The method that says most about each row. None if this is no model."""
    methods = ["predict_proba", "decision_function", "predict", "__call__"]
    if getattr(model, "decision_function_shape", None) == "ovo":
        methods.remove("decision_function")  # Its columns are pairs of classes.
    return next((name for name in methods if callable(getattr(model, name, None))), None)


def input_names(model: Any) -> list[str] | None:
    """The columns that a model says it was fitted on."""
    for attribute in ("feature_names_in_", "feature_names_"):
        if (names := getattr(model, attribute, None)) is not None:
            return [str(name) for name in names]
    return None


def model_input(rows: Any, names: Sequence[str] | None) -> Any:
    """The user's rows in their own form and types, without the columns that are not among `names`."""
    if hasattr(type(rows), "to_arrow_table"):
        rows = converted_table(rows)  # A query can be neither counted nor indexed.
    if names is None or not hasattr(rows, "columns"):
        return rows
    frame = as_frame(rows)
    columns = list(frame.columns)
    found = match_columns(names, columns)
    if found != list(names):
        return frame[found].set_axis(list(names), axis="columns")
    if found == columns:
        return rows
    return rows.iloc[:, list(map(columns.index, found))] if hasattr(rows, "iloc") else rows.select(found)


def call(model: Any, method: str, rows: Any) -> Any:
    """Ask the model, and turn its failure into a message."""
    try:
        if type(model).__module__ == "xgboost.core":  # A Booster takes no table.
            rows = import_module("xgboost").DMatrix(rows, enable_categorical=True)
        return getattr(model, method)(rows)
    except Exception as error:
        if is_out_of_memory(error):
            raise
        name, kind = getattr(model, "__name__", type(model).__name__), type(error).__name__
        if kind == "NotFittedError":
            raise RulewoodError(f"The {name} is not fitted. Call its fit method first.") from error
        cause = str(error).strip().partition("\n")[0]
        raise RulewoodError(
            f"The model {name} fails on these rows ({kind}: {cause}). Pass the rows as it gets them in use."
        ) from error


def called_scores(
    model: Any, rows: Any, scores: Floats, output: Output, classes: tuple[Label, ...]
) -> Scores:
    """Wrap a model's scores of `rows`. Its `predict` is asked about all of them only if a probe disagrees."""

    def predict(some: Any) -> Ints | None:
        values = _as_array(call(model, "predict", some))
        if values.ndim > 1 or (values.dtype.kind == "f" and (values % 1 != 0).any()):
            return None  # This `predict` gives scores.
        return _positions(values, output.own.classes or classes, range(len(classes)))

    def decisions() -> Ints | None:
        if not classes or not hasattr(model, "predict") or scoring_method(model) == "predict":
            return None
        if len(scores) > PROBED_ROWS:
            probed = _probe(scores)
            answer = predict(_take(rows, probed))
            if answer is None or (answer == scores[probed].argmax(axis=1)).all():
                return None
        return predict(rows)

    once: Callable[[], Ints | None] = cache(decisions)
    return Scores(classes, scores.__getitem__, decisions=once)


def _probe(scores: Floats) -> Ints:
    """Each class's narrowest wins, where any threshold shows first, and rows at random for other overrides."""
    best, ordered = scores.argmax(axis=1), np.sort(scores, axis=1)
    narrowest = np.lexsort((ordered[:, -1] - ordered[:, -2], best))
    place = np.arange(len(best)) - np.searchsorted(best[narrowest], best[narrowest])
    close = narrowest[np.argsort(place, kind="stable")[: PROBED_ROWS // 4]]
    others = np.random.default_rng(0).choice(len(best), PROBED_ROWS - len(close), replace=False)
    return np.union1d(close, others)


def _take(rows: Any, positions: Ints) -> Any:
    if hasattr(rows, "iloc"):
        return rows.iloc[positions]
    if isinstance(rows, list | tuple):
        return [rows[position] for position in positions]
    if hasattr(rows, "tocsr"):
        return rows.tocsr()[positions]
    return rows.take(positions) if hasattr(rows, "num_rows") else rows[positions]


def _as_array(answer: Any) -> Any:
    values = np.asarray(answer)
    if values.ndim not in (1, 2) or not values.size:
        raise RulewoodError(
            f"Scores must be one for each row, or a column for each class, but their shape is {values.shape}."
        )
    return values[:, 0] if values.shape[1:] == (1,) else values


def _as_numbers(values: Any) -> Floats:
    numbers = pd.to_numeric(pd.Series(values.ravel()), errors="coerce").to_numpy(np.float64, na_value=np.nan)
    if wrong := np.count_nonzero(~np.isfinite(numbers)):
        raise RulewoodError(f"{wrong:,} scores are missing or not finite numbers. Score or drop those rows.")
    return numbers.reshape(values.shape)


def _labels_among(values: Any, found: tuple[Label, ...]) -> tuple[Label, ...] | None:
    """The classes, if these answers are decisions and not scores. `found` are the target's labels."""
    distinct = pd.unique(values).tolist()
    if found and set(distinct) <= set(found):
        return found
    if set(distinct) <= {0, 1}:
        return (False, True) if values.dtype == bool else (0, 1)
    if any(isinstance(value, str) and isinstance(label_meaning(value), str) for value in distinct):
        return encode_labels([*distinct, *(label for label in found if isinstance(label, str))])[0]
    return None


def _positions(values: Any, *spellings: Sequence[Label]) -> Ints:
    """Each decision's position among the classes, in the first of their spellings that holds them all."""
    codes, distinct = pd.factorize(values, use_na_sentinel=False)
    for classes in spellings:
        position = {label_meaning(label): at for at, label in enumerate(classes)}
        position |= {label: at for at, label in enumerate(classes)}
        found = [position.get(one, position.get(label_meaning(one), -1)) for one in distinct.tolist()]
        if -1 not in found:
            return np.asarray(np.take(found, codes))
    raise RulewoodError(
        f"The model predicts {listing(distinct.tolist())}, but its classes are {listing(spellings[0])}. "
        "Pass a function that gives one of those for each row."
    )
