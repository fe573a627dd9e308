"""Our own LightGBM, for when there is no model, or none whose trees can be trusted on the Test rows."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from rulewood.arrays import Floats, Ints
from rulewood.frames.features import Feature
from rulewood.frames.targets import NO_LABEL
from rulewood.models import FittedModel, open_model
from rulewood.rules import Columns, Label
from rulewood.rules.columns import label_order
from rulewood.rules.series import is_series

# Raise it with any change that can give another model for the same rows.
TRAINING_VERSION = 1

ROUNDS = 100
# On a smaller table, threads spend longer waiting for each other than working, above all on a busy machine.
_THREADS_FROM_CELLS = 1_000_000


def feature_for(column: "pd.Series[Any]") -> Feature:
    """Numbers are split by bounds. Text, booleans and categories are split by sets of labels."""
    if is_series(column):
        return Feature(str(column.name), "series")
    is_number = pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column)
    return Feature(str(column.name), "number" if is_number else "label")


def train_model(
    frame: pd.DataFrame,
    features: Sequence[Feature],
    labels: Ints,
    classes: Sequence[Label],
    progress: Callable[[float], None] | None = None,
    weights: Floats | None = None,
) -> FittedModel:
    """Fit the labelled rows. `labels` are positions in `classes`, at least two of which must occur.

    The same rows give the same trees on any number of threads. `progress` is told the share of rounds done.
    """
    import lightgbm

    labelled = np.flatnonzero(labels != NO_LABEL)
    present, target, counts = np.unique(labels[labelled], return_inverse=True, return_counts=True)
    columns = Columns(frame).take(labelled)
    rows = pd.DataFrame({feature.name: _column(columns, feature) for feature in features}, copy=False)
    # LightGBM refuses many names. Under its stand-ins, the reader takes the names from `rows` by position.
    nameless = rows.set_axis([f"Column_{position}" for position in range(len(features))], axis="columns")
    booster = lightgbm.train(
        _parameters(counts, len(features)),
        lightgbm.Dataset(
            nameless, target, weight=None if weights is None else weights[labelled] / weights[labelled].mean()
        ),
        num_boost_round=ROUNDS,
        callbacks=[lambda state: progress((state.iteration + 1) / ROUNDS)] if progress else None,
    )
    return open_model(booster, rows, class_labels=[classes[position] for position in present])


def _column(columns: Columns, feature: Feature) -> Any:
    if feature.kind == "number":
        return columns.numbers(feature.name)
    if columns.order(feature.name):
        return columns.series(feature.name).array  # LightGBM splits an ordered category by thresholds.
    codes, labels = columns.labels(feature.name)
    # Only labels of these rows, and in one order, whatever else a categorical column declares.
    seen = sorted((labels[code] for code in np.unique(codes) if code >= 0), key=label_order)
    categories: Any = pd.Index(labels)
    return pd.Categorical.from_codes(codes, categories).set_categories(seen)


def _parameters(class_counts: Ints, n_features: int) -> dict[str, Any]:
    n_rows, n_classes = int(class_counts.sum()), len(class_counts)
    # What a tree can learn is bounded by the rows outside the commonest class, not by the table's length.
    evidence = (n_rows - int(class_counts.max())) / (n_classes - 1)
    leaf_rows = int(np.clip(n_rows // 20, 2, 20))
    return {
        **(
            {"objective": "binary"} if n_classes == 2 else {"objective": "multiclass", "num_class": n_classes}
        ),
        "learning_rate": 0.1 if evidence >= 2_000 or n_classes > 2 else 0.06,
        "num_leaves": int(np.clip(np.sqrt(evidence) / 3, 6, 31)),
        "min_data_in_leaf": leaf_rows,
        # With rare positives a leaf's hessian is near 0, and without these two its value explodes.
        "lambda_l2": float(np.clip(n_rows / 200, 1, 5)),
        "max_delta_step": 4.0,
        "feature_fraction": 0.8,
        "min_data_in_bin": 1 if n_rows < 1_000 else 3,
        "min_data_per_group": 2 * leaf_rows,
        "cat_smooth": leaf_rows,
        # Histograms by column are summed in one order on any number of threads.
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": 0 if n_rows * n_features >= _THREADS_FROM_CELLS else 1,
        "seed": 0,
        "verbosity": -1,
    }
