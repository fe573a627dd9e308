"""The two checks of rows that scikit-learn renamed in 1.6."""

from typing import Any

from sklearn.utils import validation

_IS_RENAMED = hasattr(validation, "validate_data")


def checked_array(estimator: Any, X: Any, dtype: type | None) -> Any:
    """The rows as a 2-D array, in which cells may be missing."""
    finite = "ensure_all_finite" if _IS_RENAMED else "force_all_finite"
    return validation.check_array(X, dtype=dtype, estimator=estimator, **{finite: False})


def check_columns(estimator: Any, X: Any, reset: bool) -> None:
    """Compare the names and number of columns with the fitted ones, or with `reset` remember them."""
    if _IS_RENAMED:
        validation.validate_data(estimator, X, reset=reset, skip_check_array=True)
    else:
        estimator._validate_data(X, reset=reset, cast_to_ndarray=False)
