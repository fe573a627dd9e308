"""What every classifier that is a first-match list shares."""

from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulewood.arrays import Floats, Ints
from rulewood.learners.base import RuleClassifier
from rulewood.learners.weights import weighted
from rulewood.rules import Label, RuleSet


class ListClassifier(RuleClassifier):
    """The first rule of `ruleset_` that fires gives a row its class. The last rule is a default.

    Once fitted, `class_counts_` holds the classes of the Train rows that each rule decides, shaped
    (rules, classes), under any weights.
    """

    _fixed: ClassVar[dict[str, Any]]
    """The engine, and the settings that are no parameters."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the list from a table or array `X`, its classes `y` and any weights of its rows."""
        X, y, weights = weighted(X, y, sample_weight)
        frame = self._fit_rows(X, reads_all=getattr(self, "estimator", None) is None)
        classes, labels = self._fit_labels(frame, y)
        self.ruleset_ = self._list(X, frame, classes, labels, weights)
        self._predicted = np.array([classes.index(rule.target_class) for rule in self.rules_])
        shape = len(self.rules_), len(classes)
        cells = np.ravel_multi_index((self._deciding(X), labels), shape)
        self.class_counts_ = np.bincount(cells, weights, shape[0] * shape[1]).reshape(shape)
        self._shares = np.array(list(map(shares_led_by, self.class_counts_, self._predicted)))
        return self

    def _list(
        self, X: Any, frame: pd.DataFrame, classes: tuple[Label, ...], labels: Ints, weights: Floats | None
    ) -> RuleSet:
        """Find the rules, with no model unless a subclass has one."""
        return self._learn(frame, labels, weights, self._config(**self._fixed))

    def predict(self, X: Any) -> NDArray[Any]:
        """The class of the first rule that fires on each row."""
        deciding = self._deciding(X)
        return np.asarray(self.classes_[self._predicted[deciding]])

    def predict_proba(self, X: Any) -> Floats:
        """The Train class shares of each row's rule, levelled where the rule's class is not the commonest."""
        deciding = self._deciding(X)
        return np.asarray(self._shares[deciding])

    def _deciding(self, X: Any) -> Ints:
        rows = self._rows(X)
        return self.ruleset_.first_match(rows)


def shares_led_by(counts: Ints | Floats, leader: int) -> Floats:
    """The shares nearest to the observed ones in which `leader` is the largest.

    A metric that favours rare classes gives them rules where they are outnumbered. The leader is then pooled
    with the classes above it, as in isotonic regression.
    """
    shares = counts.astype(np.float64) if counts.any() else np.ones(len(counts))
    pool = [leader]
    for other in np.argsort(-shares):
        if other != leader and shares[other] > shares[pool].mean():
            pool.append(other)
    shares[pool] = shares[pool].mean()
    if np.count_nonzero(shares >= shares[leader]) > 1:
        shares[leader] *= 1 + 1e-9
    return np.asarray(shares / shares.sum())
