"""A reader per library, chosen by the names of the model's classes so that no library is imported in vain."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from rulewood.errors import RulewoodError, UnreadableModelError
from rulewood.models.reader import Reader

# (package, class or base class) -> module here
_READERS = {
    ("catboost", "CatBoost"): "catboost",
    ("lightgbm", "Booster"): "lightgbm",
    ("lightgbm", "LGBMModel"): "lightgbm",
    ("xgboost", "Booster"): "xgboost",
    ("xgboost", "XGBModel"): "xgboost",
    ("sklearn", "BaseDecisionTree"): "sklearn",
    ("sklearn", "ForestClassifier"): "sklearn",
    ("sklearn", "ForestRegressor"): "sklearn",
    ("sklearn", "BaseGradientBoosting"): "sklearn",
    ("sklearn", "BaseWeightBoosting"): "sklearn",
    ("sklearn", "BaggingClassifier"): "sklearn",
    ("sklearn", "BaggingRegressor"): "sklearn",
    ("sklearn", "BaseHistGradientBoosting"): "sklearn_histogram",
}
_SUPPORTED = "LightGBM, XGBoost, CatBoost, or scikit-learn's trees, forests, bagging or boosting"


def reader_for(model: Any, missing_value: float | None = None, sparse_rows: Any = None) -> Reader:
    """The reader of a fitted model, or an error that says which models can be read."""
    if not can_read(model):
        raise unreadable(model)
    module = _module_for(model)
    read: Callable[..., Reader] = import_module(f"{__name__}.{module}").read
    if module == "xgboost":
        return read(
            model, missing_value if sparse_rows is None else _missing_in_sparse(sparse_rows, missing_value)
        )
    if missing_value is None or missing_value != missing_value:
        return read(model)
    raise RulewoodError("missing_value is only for XGBoost, whose files do not keep it. Leave it out.")


def _missing_in_sparse(rows: Any, missing_value: float | None) -> float:
    """To XGBoost, what a sparse matrix leaves out is missing. Rules can only say that of every zero."""
    has_marker = missing_value is not None and missing_value == missing_value
    if missing_value != 0 and (has_marker or (rows.tocsr().data == 0).any()):
        raise UnreadableModelError(
            "XGBoost reads the cells that a sparse matrix leaves out as missing, so rules cannot tell them from "
            "stored zeros, or add another missing value. Pass a dense table with NaN in those cells."
        )
    return 0.0


def can_read(model: Any) -> bool:
    """Whether this is a fitted model of a kind that has a reader."""
    return _module_for(model) is not None and (not hasattr(model, "fit") or _is_fitted(model))


def unreadable(model: Any) -> RulewoodError:
    if _module_for(model) is not None:
        return RulewoodError(f"The {type(model).__name__} is not fitted. Call its fit method first.")
    is_path = isinstance(model, str) or hasattr(model, "__fspath__")
    advice = "Load a file with load_model_file." if is_path else f"Pass a fitted model of {_SUPPORTED}."
    return UnreadableModelError(f"A {type(model).__name__} is not a model that can be read. {advice}")


def _module_for(model: Any) -> str | None:
    kinds = ((kind.__module__.partition(".")[0], kind.__name__) for kind in type(model).__mro__)
    return next((_READERS[kind] for kind in kinds if kind in _READERS), None)


def _is_fitted(model: Any) -> bool:
    if callable(getattr(model, "is_fitted", None)):
        return bool(model.is_fitted())
    if hasattr(model, "__sklearn_is_fitted__"):
        return bool(model.__sklearn_is_fitted__())
    return any(hasattr(model, name) for name in ("tree_", "estimators_", "_predictors"))
