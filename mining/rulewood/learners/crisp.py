"""C4.5rules and CBA as classifiers."""

from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.base import clone

from rulewood.engines import Job
from rulewood.engines.cba.engine import mine_associations
from rulewood.learners.base import DEFAULTS
from rulewood.learners.lists import ListClassifier
from rulewood.rules import Rule
from rulewood.search.items import Items, LabelledRows


class C45RulesClassifier(ListClassifier):
    """A decision tree's paths, pruned by estimated error, grouped by class, and ending in a default.

    Args:
        confidence_factor, tree_leaves, max_rules, max_conditions: The settings of these names.
        min_support, weigh_up_rare_classes: The settings of these names.
        random_state: The seed of the search.

    Example:
        >>> from rulewood.learners import C45RulesClassifier
        >>> C45RulesClassifier(tree_leaves=16).fit(X_train, y_train).score(X_test, y_test) > 0.87
        True
    """

    _fixed: ClassVar = {"engine": "c45rules"}

    def __init__(
        self,
        *,
        confidence_factor: float = DEFAULTS.c45.confidence_factor,
        tree_leaves: int = DEFAULTS.c45.tree_leaves,
        max_rules: int | None = DEFAULTS.max_rules,
        max_conditions: int = DEFAULTS.max_conditions,
        min_support: int = DEFAULTS.acceptance.min_support,
        weigh_up_rare_classes: bool = DEFAULTS.growth.weigh_up_rare_classes,
        random_state: int = DEFAULTS.growth.seed,
    ) -> None:
        self.confidence_factor = confidence_factor
        self.tree_leaves = tree_leaves
        self.max_rules = max_rules
        self.max_conditions = max_conditions
        self.min_support = min_support
        self.weigh_up_rare_classes = weigh_up_rare_classes
        self.random_state = random_state


class CBAClassifier(ListClassifier):
    """The most confident class association rules that together cover the rows, ending in a default.

    Args:
        min_class_support, min_rule_confidence, intervals, n_intervals, max_candidates: The settings of these
            names.
        max_rules, max_conditions, min_support, weigh_up_rare_classes: The settings of these names.
        random_state: The seed of the search.

    Example:
        >>> from rulewood.learners import CBAClassifier
        >>> CBAClassifier(max_conditions=2).fit(X_train, y_train).score(X_test, y_test) > 0.87
        True
    """

    _fixed: ClassVar = {"engine": "cba"}

    def __init__(
        self,
        *,
        min_class_support: float = DEFAULTS.association.min_class_support,
        min_rule_confidence: float = DEFAULTS.association.min_rule_confidence,
        intervals: str = DEFAULTS.association.intervals,
        n_intervals: int = DEFAULTS.association.n_intervals,
        max_candidates: int | None = DEFAULTS.budget.max_candidates,
        max_rules: int | None = DEFAULTS.max_rules,
        max_conditions: int = DEFAULTS.max_conditions,
        min_support: int = DEFAULTS.acceptance.min_support,
        weigh_up_rare_classes: bool = DEFAULTS.growth.weigh_up_rare_classes,
        random_state: int = DEFAULTS.growth.seed,
    ) -> None:
        self.min_class_support = min_class_support
        self.min_rule_confidence = min_rule_confidence
        self.intervals = intervals
        self.n_intervals = n_intervals
        self.max_candidates = max_candidates
        self.max_rules = max_rules
        self.max_conditions = max_conditions
        self.min_support = min_support
        self.weigh_up_rare_classes = weigh_up_rare_classes
        self.random_state = random_state

    def association_rules(self, X: Any, y: Any) -> pd.DataFrame:
        """Every rule that `fit(X, y)` chooses from, in its order, with numbers from all these rows.

        `support` is the share of the rows that a rule gets right. It needs no fit, and changes none.
        """
        miner = clone(self)
        frame = miner._fit_rows(X)
        classes, labels = miner._fit_labels(frame, y)
        job = Job(miner._dataset(frame, labels), miner._config(engine="cba"), None)
        sampled, ranked, _ = mine_associations(job)
        ones = np.ones(len(frame))
        rows = LabelledRows(job.train.columns, job.outcome.astype(np.int64), ones, ones, len(classes))
        items = Items(rows, list(map(job.readable, sampled.conditions)))
        right, covered = items.hits(ranked)
        rules = [
            Rule(tuple(items.conditions[i] for i in each.items), job.classes[each.code]) for each in ranked
        ]
        return pd.DataFrame(
            {
                "rule": pd.Series(rules, dtype=object),
                "target_class": [rule.target_class for rule in rules],
                "rows": covered.astype(np.int64),
                "support": right / len(frame),
                "confidence": right / covered,
                "lift": right / covered * len(frame) / items.class_mass[[each.code for each in ranked]],
            }
        )
