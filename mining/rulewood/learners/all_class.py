"""A first-match list over all the classes, as a classifier."""

from typing import Any, Self

from rulewood.learners.base import DEFAULTS
from rulewood.learners.lists import ListClassifier
from rulewood.learners.mined import MinedClassifier
from rulewood.learners.weights import weighted


class AllClassRuleClassifier(MinedClassifier, ListClassifier):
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
        max_rules: int | None = DEFAULTS.max_rules,
        max_conditions: int = DEFAULTS.max_conditions,
        min_support: int = DEFAULTS.acceptance.min_support,
        metric: str = DEFAULTS.classifier.metric,
        min_confidence: float = DEFAULTS.classifier.min_confidence,
        min_coverage: float = DEFAULTS.classifier.min_coverage,
        random_state: int = DEFAULTS.growth.seed,
    ) -> None:
        self.estimator = estimator
        self.max_rules = max_rules
        self.max_conditions = max_conditions
        self.min_support = min_support
        self.metric = metric
        self.min_confidence = min_confidence
        self.min_coverage = min_coverage
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y, weights = weighted(X, y, sample_weight)
        frame = self._fit_rows(X, reads_all=self.estimator is None)
        classes, labels = self._fit_labels(frame, y)
        self.ruleset_ = self._mine(X, frame, classes, labels, weights, engine="all_class")
        self._count_classes(X, classes, labels, weights)
        return self
