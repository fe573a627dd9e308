"""The part of a learner that gets a model and runs an engine on it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import pandas as pd
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from rulewood.arrays import Floats, Ints
from rulewood.dataset import build_dataset, dataset_of
from rulewood.engines import Job, Proposal
from rulewood.errors import RulewoodError
from rulewood.learners.base import RuleClassifier
from rulewood.learners.weights import with_weights
from rulewood.mine import mine_dataset, mine_with
from rulewood.models.training import train_model
from rulewood.rules import Label, RuleSet
from rulewood.rules.columns import converted_table


class MinedClassifier(RuleClassifier):
    estimator: Any
    random_state: int

    def _mine(
        self,
        X: Any,
        frame: pd.DataFrame,
        classes: tuple[Label, ...],
        labels: Ints,
        weights: Floats | None,
        propose: Callable[[Job], Proposal] | None = None,
        **fixed: Any,
    ) -> RuleSet:
        config, y = self._config(**fixed), self.classes_[labels]
        if self.estimator is None:
            dataset = dataset_of(
                train_model(frame, self._features, labels, classes, weights=weights), [(frame, y)]
            )
            dataset = replace(dataset, route="fitted_to_labels")
        else:
            X = converted_table(X)
            model = (
                self.estimator if _is_fitted(self.estimator) else _fitted_clone(self.estimator, X, y, weights)
            )
            # An array has no names of its own, so it takes the model's.
            rows = X if isinstance(X, pd.DataFrame) else frame.to_numpy()
            dataset = build_dataset(model, rows, y, config=config)
        self._columns, self._features = list(dataset.train.frame.columns), dataset.features
        dataset, config = with_weights(dataset, config, weights)
        return mine_with(dataset, config, propose) if propose else mine_dataset(dataset, config).rulesets[0]


def _fitted_clone(model: Any, X: Any, y: Any, weights: Floats | None) -> Any:
    if weights is None:
        return clone(model).fit(X, y)
    last, route = model, ""
    while isinstance(last, Pipeline):
        name, last = last.steps[-1]
        route += f"{name}__"
    if not has_fit_parameter(last, "sample_weight"):
        raise RulewoodError(
            f"{type(last).__name__} takes no sample_weight. Fit it first, or use another estimator."
        )
    return clone(model).fit(X, y, **{f"{route}sample_weight": weights})


def _is_fitted(model: Any) -> bool:
    if not hasattr(model, "fit"):
        return True  # A Booster exists only once trained.
    if hasattr(model, "is_fitted"):
        return bool(model.is_fitted())  # CatBoost
    try:
        check_is_fitted(model)
    except NotFittedError:
        return False
    return True
