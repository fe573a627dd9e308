"""Finding the model in a dict or list that was saved with other things."""

import re
from collections.abc import Iterator
from numbers import Real
from typing import Any

from rulewood.errors import RulewoodError, listing
from rulewood.models.preprocessing.steps import is_a

_THRESHOLD_KEY = re.compile(r"((best|decision|optimal|probability)_)?(threshold|cutoff)", re.IGNORECASE)
_MAX_DEPTH = 4


def predicts(value: Any) -> bool:
    methods = ("predict_proba", "decision_function", "predict")
    return not isinstance(value, type) and any(hasattr(value, name) for name in methods)


def model_in(saved: Any) -> Any:
    """Return the one model that was saved, or a list of the models of several folds."""
    if not isinstance(saved, dict | list | tuple):
        return saved
    entries = dict(_entries(saved, ()))
    models = {path: value for path, value in entries.items() if predicts(value)}
    if not models:
        raise RulewoodError(f"It holds a {type(saved).__name__} with no model in it. Save the fitted model.")
    # A LabelEncoder is for the target. Any other transformer was applied to the rows, in a way not saved.
    if steps := [
        _place(path)
        for path, value in entries.items()
        if path not in models and hasattr(value, "get_feature_names_out") | hasattr(value, "fit_transform")
        if not is_a(value, "LabelEncoder")
    ]:
        raise RulewoodError(
            f"Beside the model it holds {listing(steps)}, and does not say how rows pass through them. "
            "Save one sklearn.pipeline.make_pipeline(step, ..., model), or save the model alone and give "
            "the rows as it takes them."
        )
    if len({(re.sub(r"\d+", "", _place(path)), type(model)) for path, model in models.items()}) > 1:
        raise RulewoodError(
            f"It holds several models, at {listing(map(_place, models))}, that are not numbered folds of "
            "one kind. Save the one to explain, or a list of the folds."
        )
    found = list(models.values())
    model = found[0] if len(found) == 1 else found
    thresholds = {
        float(value)
        for path, value in entries.items()
        if len(path) == 1 and _THRESHOLD_KEY.fullmatch(path[0]) and isinstance(value, Real)
    }
    return _deciding_at(model, thresholds) if thresholds - {0.5} else model


def _entries(value: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    if not isinstance(value, dict | list | tuple):
        yield path, value
    elif len(path) < _MAX_DEPTH:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _entries(item, (*path, str(key)))


def _place(path: tuple[str, ...]) -> str:
    return "/".join(path)


def _deciding_at(model: Any, thresholds: set[float]) -> Any:
    """Wrap a classifier so that it decides at the threshold that was saved beside it."""
    from sklearn.model_selection import FixedThresholdClassifier

    threshold, *others = thresholds
    is_binary = hasattr(model, "predict_proba") and len(getattr(model, "classes_", ())) == 2
    if others or not is_binary or not 0 < threshold < 1:
        raise RulewoodError(
            f"It holds a threshold ({listing(sorted(thresholds))}) that is not one probability of one "
            "two-class classifier. Save the model without it, or in Python pass a function that gives the "
            "decisions."
        )
    wrapper = FixedThresholdClassifier(model, threshold=threshold, response_method="predict_proba")
    wrapper.estimator_ = model
    for name in ("n_features_in_", "feature_names_in_"):
        if hasattr(model, name):
            setattr(wrapper, name, getattr(model, name))
    return wrapper
