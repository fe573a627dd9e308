"""A first-match list over all the classes, as a classifier."""

from typing import Any

import pandas as pd

from rulewood.arrays import Floats, Ints
from rulewood.learners.base import DEFAULTS
from rulewood.learners.lists import ListClassifier
from rulewood.learners.mined import MinedClassifier
from rulewood.rules import Label, RuleSet


class AllClassRuleClassifier(MinedClassifier, ListClassifier):
    """A short list of rules, the last of which is a default. The first rule that fires gives a row its class.

    Once it is fitted, `class_counts_` holds the classes of the Train rows that each rule decides, shaped (rules,
    classes).

    Args:
        estimator: A tree model. It may be fitted, or unfitted so that a clone is fitted, or None for Rulewood's
            own LightGBM.
        max_rules, max_conditions, min_support, metric, min_confidence, min_coverage: The settings of these names.
        random_state: The seed of the search.

    Example:
        >>> from rulewood.learners import AllClassRuleClassifier
        >>> AllClassRuleClassifier(max_rules=5).fit(X_train, y_train).score(X_test, y_test) > 0.87
        True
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

    def _list(
        self, X: Any, frame: pd.DataFrame, classes: tuple[Label, ...], labels: Ints, weights: Floats | None
    ) -> RuleSet:
        return self._mine(X, frame, classes, labels, weights, engine="all_class")
