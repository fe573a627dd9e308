"""Sets of classes that hold the true one with a guaranteed probability: split conformal prediction."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin, clone
from sklearn.model_selection import train_test_split
from sklearn.utils.multiclass import unique_labels
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from rulewood.arrays import Bools, Floats
from rulewood.errors import RulewoodError
from rulewood.learners.ferl import FERLClassifier
from rulewood.learners.weights import refuse_weights


class ConformalClassifier(ClassifierMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A wrapper that adds `predict_set`, whose sets hold the true class with a guaranteed probability.

    The guarantee is an average over rows that are drawn as the calibration rows were.

    Args:
        estimator: A classifier that has `predict_proba`, or None for FERL.
        calibration_size: The share of the rows that `fit` keeps from a clone of `estimator`, and calibrates on.
        class_conditional: Whether the guarantee must hold in each class.
        random_state: The seed of that split.

    Example:
        >>> from rulewood.learners import ConformalClassifier
        >>> ConformalClassifier().fit(X_train, y_train).predict_set(X_test, alpha=0.1).shape
        (3000, 2)
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        calibration_size: float = 0.25,
        class_conditional: bool = False,
        random_state: int = 0,
    ) -> None:
        self.estimator = estimator
        self.calibration_size = calibration_size
        self.class_conditional = class_conditional
        self.random_state = random_state

    def fit(self, X: Any, y: Any, **fit_params: Any) -> Self:
        """Fit the classifier on some of the rows, and calibrate it on the `calibration_size` that is left."""
        refuse_weights(self, fit_params, "its guarantee holds for rows that count alike")
        _check_share("calibration_size", self.calibration_size)
        labels = self._labels(y)
        X = X if hasattr(X, "shape") else np.asarray(X, dtype=object)
        # Not stratified: the guarantee needs calibration rows that are drawn as new rows are.
        rows, held_rows, labels, held_labels = train_test_split(
            X, labels, test_size=self.calibration_size, random_state=self.random_state
        )
        if len(pd.unique(labels)) == 1 and (held_labels != labels[0]).any():
            raise RulewoodError(
                "The calibration rows leave one class to learn from. Lower calibration_size, or add rows."
            )
        return self._calibrate(clone(self._unfitted()).fit(rows, labels), held_rows, held_labels)

    def calibrate(self, X: Any, y: Any) -> Self:
        """Calibrate anew, on rows that the classifier never saw. Without `fit`, `estimator` must be fitted."""
        fitted = getattr(self, "estimator_", self.estimator)
        if fitted is None:
            raise RulewoodError("There is no classifier to calibrate. Call fit, or pass a fitted estimator.")
        check_is_fitted(fitted)
        return self._calibrate(fitted, X, self._labels(y))

    def predict_set(self, X: Any, alpha: float = 0.1) -> Bools:
        """Shaped (rows, `classes_`). A row's set lacks its true class with a probability of at most `alpha`.

        A set may be empty. With fewer than 1/alpha - 1 calibration rows, no class can be ruled out.
        """
        _check_share("alpha", alpha)
        p_values = [
            (np.searchsorted(known, shares, side="right") + 1) / (len(known) + 1)
            for shares, known in zip(self.predict_proba(X).T, self.calibration_, strict=True)
        ]
        return np.column_stack(p_values) > alpha

    def predict_proba(self, X: Any) -> Floats:
        """The classifier's own, with 0 for a class that only the calibration rows have."""
        check_is_fitted(self)
        return _shares(self.estimator_, X, self.classes_)

    def predict(self, X: Any) -> NDArray[Any]:
        """The classifier's own class for each row. `predict_set` gives the classes that cannot be ruled out."""
        check_is_fitted(self)
        return np.asarray(self.estimator_.predict(X))

    def transform(self, X: Any) -> Any:
        """The classifier's own: for a rule learner, its rules as columns."""
        return self._transformer().transform(X)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        """The classifier's own names for the columns of `transform`."""
        return np.asarray(self._transformer().get_feature_names_out(input_features))

    @property
    def n_features_in_(self) -> int:
        """How many columns the classifier was fitted on."""
        return int(self.estimator_.n_features_in_)

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        """The names of those columns."""
        return np.asarray(self.estimator_.feature_names_in_)

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), self._unfitted().__sklearn_tags__()
        tags.input_tags, tags.classifier_tags = inner.input_tags, inner.classifier_tags
        tags.transformer_tags.preserves_dtype = []
        return tags

    def _more_tags(self) -> dict[str, Any]:
        """The same tags, as scikit-learn 1.5 asks for them."""
        inner = self._unfitted()._get_tags()
        return {name: inner[name] for name in ("allow_nan", "X_types", "binary_only")}

    def _transformer(self) -> Any:
        check_is_fitted(self)
        if not hasattr(self.estimator_, "transform"):
            raise RulewoodError(f"{type(self.estimator_).__name__} has no transform. Wrap a rule learner.")
        return self.estimator_

    def _unfitted(self) -> Any:
        return FERLClassifier() if self.estimator is None else self.estimator

    def _labels(self, y: Any) -> NDArray[Any]:
        if y is None:
            raise RulewoodError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        labels: NDArray[Any] = column_or_1d(np.asarray(y), warn=True)
        if any(pd.isna(label) or not str(label).strip() for label in pd.unique(labels)):
            raise RulewoodError("y has missing labels (NaN or blank). Drop those rows.")
        return labels

    def _calibrate(self, fitted: Any, X: Any, labels: NDArray[Any]) -> Self:
        check_consistent_length(X, labels)
        classes = unique_labels(fitted.classes_, labels)
        codes = np.searchsorted(classes, labels)
        of_truth = _shares(fitted, X, classes)[np.arange(len(codes)), codes]
        # For each class, the sorted probabilities of true classes among which a new row's is ranked.
        if self.class_conditional:
            self.calibration_ = [np.sort(of_truth[codes == code]) for code in range(len(classes))]
        else:
            self.calibration_ = [np.sort(of_truth)] * len(classes)
        self.estimator_, self.classes_ = fitted, classes
        return self


def _shares(fitted: Any, X: Any, classes: NDArray[Any]) -> Floats:
    known = fitted.predict_proba(X)
    shares = np.zeros((len(known), len(classes)))
    shares[:, np.searchsorted(classes, fitted.classes_)] = known
    return shares


def _check_share(name: str, share: float) -> None:
    if not 0 < share < 1:
        raise RulewoodError(f"{name}={share!r} is not allowed. Give a number above 0 and below 1.")
