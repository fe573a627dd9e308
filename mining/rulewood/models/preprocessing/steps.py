"""Taking a pipeline apart into its preparing steps and its final estimator."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from rulewood.errors import RulewoodError, UnreadableModelError


def final_estimator(model: Any) -> Any:
    """The estimator inside any pipelines, searches and frozen wrappers, or the model itself."""
    return split_pipeline(model)[1]


def split_pipeline(model: Any) -> tuple[list[Any], Any]:
    """The steps that rows pass through, in order, and the estimator that gets the result."""
    model = unwrapped(model)
    if not is_a(model, "Pipeline"):
        return [], model
    *first, last = (step for _, step in model.steps)
    steps, final = split_pipeline(last)
    return [*(part for step in first for part in flattened(step)), *steps], final


def unwrapped(model: Any) -> Any:
    """What a search object chose, or a FrozenEstimator holds."""
    if is_a(model, "FrozenEstimator"):
        return unwrapped(model.estimator)
    if not is_a(model, "BaseSearchCV"):
        return model
    if not hasattr(model, "best_estimator_"):
        raise RulewoodError(f"This {type(model).__name__} holds no fitted model. Fit it, with refit left on.")
    return unwrapped(model.best_estimator_)


def is_a(model: Any, name: str) -> bool:
    """`isinstance` for a class of scikit-learn, which need not be imported for other libraries' models."""
    return any(
        base.__name__ == name and base.__module__.startswith("sklearn.") for base in type(model).__mro__
    )


def parts_of(model: Any) -> Iterator[Any]:
    """Yield the model and each object that it holds, at any depth of estimators and containers."""
    pending, seen = [model], {}
    while pending:
        value = pending.pop()
        if isinstance(value, str | int | float | type | None) or id(value) in seen:
            continue
        seen[id(value)] = value
        yield value
        if isinstance(value, dict):
            pending += value.values()
        elif isinstance(value, list | tuple):
            pending += value
        elif isinstance(value, np.ndarray) and value.dtype == object:
            pending += value.ravel().tolist()
        elif hasattr(value, "get_params") or type(value).__module__.startswith("sklearn."):
            pending += getattr(value, "__dict__", {}).values()


def flattened(step: Any) -> list[Any]:
    """The transformers that a step applies, without nesting and without those that do nothing."""
    step = unwrapped(step)
    if is_a(step, "Pipeline"):
        return [part for _, inner in step.steps for part in flattened(inner)]
    # imbalanced-learn's samplers act only while fitting.
    return [] if step is None or isinstance(step, str) or hasattr(step, "fit_resample") else [step]


def check_final(model: Any) -> None:
    """Refuse the wrappers whose predictions are not those of the trees inside them."""
    name = type(model).__name__
    if is_a(model, "CalibratedClassifierCV"):
        raise UnreadableModelError(
            f"A {name} changes the scores of its trees. Use open_any_model, or pass the model that it calibrates."
        )
    if is_a(model, "_BaseHeterogeneousEnsemble"):
        raise UnreadableModelError(
            f"A {name} combines several models. Pass one tree model from its estimators_."
        )
