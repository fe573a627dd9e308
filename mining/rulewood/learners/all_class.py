"""A first-match list over all the classes, as a classifier."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from rulewood.arrays import Floats, Ints
from rulewood.learners.mined import MinedClassifier


class AllClassRuleClassifier(MinedClassifier):
    """At most `max_rules` rules, the last a default. The first rule that fires gives a row its class.

    `estimator` is a tree model: fitted, unfitted (a clone is fitted), or None for our own LightGBM.
    `metric` is "macro_f1", "accuracy" or "balanced_accuracy". On the Train rows that a rule decides, it has a
    precision of at least `min_confidence`, and they are at least the share `min_coverage` of all.
    Once fitted, `class_counts_` holds those rows' classes, shaped (rules, classes).
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        max_rules: int = 10,
        max_conditions: int = 4,
        min_support: int = 10,
        metric: str = "macro_f1",
        min_confidence: float = 0.0,
        min_coverage: float = 0.0,
        random_state: int = 0,
    ) -> None:
        self.estimator = estimator
        self.max_rules = max_rules
        self.max_conditions = max_conditions
        self.min_support = min_support
        self.metric = metric
        self.min_confidence = min_confidence
        self.min_coverage = min_coverage
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        frame = self._fit_rows(X, reads_all=self.estimator is None)
        classes, labels = self._fit_labels(frame, y)
        self.ruleset_ = self._mine(X, frame, classes, labels, engine="all_class")
        self._predicted = np.array([classes.index(rule.target_class) for rule in self.rules_])
        self.class_counts_ = np.zeros((len(self.rules_), len(classes)), dtype=np.int64)
        np.add.at(self.class_counts_, (self._deciding(X), labels), 1)
        self._shares = np.array(list(map(_shares_led_by, self.class_counts_, self._predicted)))
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        deciding = self._deciding(X)
        return np.asarray(self.classes_[self._predicted[deciding]])

    def predict_proba(self, X: Any) -> Floats:
        """The Train class shares of each row's rule, levelled where the rule's class is not the commonest."""
        deciding = self._deciding(X)
        return np.asarray(self._shares[deciding])

    def _deciding(self, X: Any) -> Ints:
        rows = self._rows(X)
        return self.ruleset_.first_match(rows)


def _shares_led_by(counts: Ints, leader: int) -> Floats:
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
