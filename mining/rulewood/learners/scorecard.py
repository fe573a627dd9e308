"""A scorecard as a classifier of two classes."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit, logit
from sklearn.utils.validation import check_is_fitted

from rulewood.arrays import Floats, Ints
from rulewood.engines import Job, Proposal, run_engine
from rulewood.engines.scorecard.engine import with_cutoff
from rulewood.errors import RulewoodError
from rulewood.learners.base import DEFAULTS
from rulewood.learners.mined import MinedClassifier
from rulewood.learners.weights import weighted
from rulewood.rules.scaling import Calibration


class ScorecardClassifier(MinedClassifier):
    """A few rules with whole-number points. A higher sum makes `classes_[1]` likelier.

    Once it is fitted, a row's log-odds are `intercept_ + slope_ * points`, and `cutoff_` is the least score that
    is predicted as `classes_[1]`.

    Args:
        estimator: A tree model. It may be fitted, or unfitted so that a clone is fitted, or None for Rulewood's
            own LightGBM.
        max_rules, max_conditions, min_support, max_points: The settings of these names.
        monotone, missing_never_helps: The settings of these names, which are about `classes_[1]`.
        random_state: The seed of the search.

    Example:
        >>> from rulewood.learners import ScorecardClassifier
        >>> model = ScorecardClassifier(max_rules=5).fit(X_train, y_train)
        >>> (model.points(X_test) >= model.cutoff_).tolist() == (model.predict(X_test) == "yes").tolist()
        True
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        max_rules: int | None = DEFAULTS.max_rules,
        max_conditions: int = DEFAULTS.max_conditions,
        min_support: int = DEFAULTS.acceptance.min_support,
        max_points: int = DEFAULTS.scorecard.max_points,
        monotone: Any = DEFAULTS.monotone,
        missing_never_helps: bool = DEFAULTS.missing_never_helps,
        random_state: int = DEFAULTS.growth.seed,
    ) -> None:
        self.estimator = estimator
        self.max_rules = max_rules
        self.max_conditions = max_conditions
        self.min_support = min_support
        self.max_points = max_points
        self.monotone = monotone
        self.missing_never_helps = missing_never_helps
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _more_tags(self) -> dict[str, Any]:
        return {"binary_only": True}

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the card from a table or array `X`, its two classes `y` and any weights of its rows."""
        X, y, weights = weighted(X, y, sample_weight)
        frame = self._fit_rows(X, reads_all=self.estimator is None)
        classes, labels = self._fit_labels(frame, y)
        if len(classes) > 2:
            raise RulewoodError(
                f"Only binary classification is supported, but y has {len(classes)} classes. "
                "Use AllClassRuleClassifier, or a yes/no target."
            )
        self.ruleset_ = self._mine(
            X, frame, classes, labels, weights, _card_for_rarer, engine="scorecard", target_class=classes[1]
        )
        share = float(np.average(labels, weights=weights))
        fitted = self.ruleset_.calibration or Calibration(float(logit(share)), 0.0)
        self.intercept_, self.slope_ = fitted.intercept, fitted.slope
        # With no rules every row scores 0, and gets the commoner class.
        self.cutoff_ = int(share <= 0.5) if self.ruleset_.score_cutoff is None else self.ruleset_.score_cutoff
        return self

    def points(self, X: Any) -> Ints:
        """Each row's score: the sum of the points of the rules that fire on it."""
        rows = self._rows(X)
        return self.ruleset_.score(rows).astype(np.int64) if self.rules_ else np.zeros(len(rows), np.int64)

    def decision_function(self, X: Any) -> Floats:
        """The log-odds of `classes_[1]`."""
        return np.asarray(self.points(X) * self.slope_ + self.intercept_)

    def predict_proba(self, X: Any) -> Floats:
        """The probability of each of `classes_`, from a logistic curve through the Train rows' points."""
        log_odds = self.decision_function(X)
        return np.column_stack([expit(-log_odds), expit(log_odds)])

    def predict(self, X: Any) -> NDArray[Any]:
        """The class by `cutoff_`. A rare class is seldom the likelier one, even where it is worth a flag."""
        is_second = self.points(X) >= self.cutoff_
        return np.asarray(self.classes_[is_second.astype(np.intp)])

    @property
    def card_(self) -> pd.DataFrame:
        """A row for each rule: its conditions and its points."""
        return pd.DataFrame(
            [(rule.condition_text, rule.points) for rule in self.rules_], columns=["rule", "points"]
        )

    @property
    def score_table_(self) -> pd.DataFrame:
        """Bands of the score from `low` to `high`, with their Train rows and observed rate of `classes_[1]`."""
        check_is_fitted(self)
        bands = self.ruleset_.train.score_table if self.ruleset_.train else ()
        return pd.DataFrame(
            [(band.low, band.high, band.metrics.support, band.metrics.precision) for band in bands],
            columns=["low", "high", "rows", "rate"],
        )

    def _lines(self) -> list[str]:
        if not self.rules_:
            return [str(self.ruleset_.empty_reason)]
        return [
            f"Points towards {self.ruleset_.target_class!r}:",
            *(f"{rule.points:+5d}  {rule.condition_text}" for rule in self.rules_),
            self.score_table_.round(3).to_string(index=False),
        ]


def _card_for_rarer(job: Job) -> Proposal:
    card = run_engine("scorecard", job)
    return with_cutoff(job, card, for_rarer=True) if card.rules else card
