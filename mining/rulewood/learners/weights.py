"""What `sample_weight` means to a learner."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import _safe_indexing, indexable
from sklearn.utils.validation import _check_sample_weight

from rulewood.arrays import Floats
from rulewood.config import RulesConfig
from rulewood.dataset import Dataset
from rulewood.errors import RulewoodError
from rulewood.hashing import content_hash
from rulewood.rules.columns import converted_table

MOST_REPEATED_ROWS = 100_000


def checked_weights(sample_weight: Any, n_rows: int) -> Floats:
    weights = _check_sample_weight(sample_weight, np.empty((n_rows, 1)), dtype=np.float64)
    if (weights < 0).any() or not weights.any():
        raise RulewoodError("sample_weight is negative or all zero. Give at least one row a positive weight.")
    return np.asarray(weights)


def weighted(X: Any, y: Any, sample_weight: Any) -> tuple[Any, Any, Floats | None]:
    """Give the rows to learn from, their labels, and any weights that they still need.

    Whole numbers are counts, as in scikit-learn. Engines weigh evidence by rows, so the rows are repeated, if
    that leaves a table of modest size. A row of no weight is always dropped.
    """
    if sample_weight is None or y is None:
        return X, y, None
    X, y = indexable(converted_table(X), np.asarray(y))
    weights = checked_weights(sample_weight, len(y))
    kept = np.flatnonzero(weights)
    are_counts = not (weights % 1).any() and weights.sum() <= max(MOST_REPEATED_ROWS, len(kept))
    if are_counts:
        kept = np.repeat(kept, weights[kept].astype(np.intp))
    rows = X.iloc[kept].reset_index(drop=True) if isinstance(X, pd.DataFrame) else _safe_indexing(X, kept)
    return rows, y[kept], None if are_counts else weights[kept] / weights[kept].mean()


def with_weights(
    dataset: Dataset, config: RulesConfig, weights: Floats | None
) -> tuple[Dataset, RulesConfig]:
    """Hand the weights to an engine as its `weight_column`."""
    if weights is None:
        return dataset, config
    name = "sample_weight"
    while name in dataset.train.frame:
        name += "_"
    train = replace(dataset.train, frame=dataset.train.frame.assign(**{name: weights}))
    return (
        replace(dataset, train=train, fingerprint=content_hash(dataset.fingerprint, weights)),
        config.model_copy(update={"value": config.value.model_copy(update={"weight_column": name})}),
    )


def refuse_weights(estimator: Any, fit_params: dict[str, Any], reason: str) -> None:
    """Say why there are no weights. Naming them in `fit` would tell scikit-learn that they are supported."""
    name = type(estimator).__name__
    if unknown := sorted(fit_params.keys() - {"sample_weight"}):
        raise TypeError(f"{name}.fit() got an unexpected keyword argument {unknown[0]!r}")
    if fit_params.get("sample_weight") is not None:
        raise RulewoodError(f"{name} takes no sample_weight: {reason}. Leave it out.")
