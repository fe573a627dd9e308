"""Taking a pipeline apart into its preparing steps and its final estimator."""

from typing import Any

from rulewood.errors import RulewoodError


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
    return [*first, *steps], final


def unwrapped(model: Any) -> Any:
    """What a search object chose, or a FrozenEstimator holds."""
    if is_a(model, "FrozenEstimator"):
        return unwrapped(model.estimator)
    if not is_a(model, "BaseSearchCV"):
        return model
    if not hasattr(model, "best_estimator_"):
        raise RulewoodError(
            f"This {type(model).__name__} holds no fitted model. Fit it, with refit left on."
        )
    return unwrapped(model.best_estimator_)


def is_a(model: Any, name: str) -> bool:
    """`isinstance` for a class of scikit-learn, which need not be imported for other libraries' models."""
    return any(
        base.__name__ == name and base.__module__.startswith("sklearn.") for base in type(model).__mro__
    )
