"""Our own LightGBM, for when there is no model, or none whose trees can be trusted on the Test rows."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from rulewood.arrays import Floats, Ints
from rulewood.errors import RulewoodError
from rulewood.frames.features import Feature
from rulewood.frames.targets import NO_LABEL
from rulewood.models import FittedModel, Scores, open_model
from rulewood.models.openmp import needing_openmp
from rulewood.rules import Columns, Label
from rulewood.rules.columns import label_order

# Raise it with any change that can give another model for the same rows.
TRAINING_VERSION = 2

ROUNDS = 100
# The trees need so many rows of a class, or this share of them if that is more. Further rows teach them little.
_LEAST_CLASS_ROWS, _LEAST_CLASS_SHARE = 80_000, 1 / 8
_SCALING_STEPS, _OFFSET_DIGITS = 30, 6
# On a smaller table, threads spend longer waiting for each other than working, above all on a busy machine.
_THREADS_FROM_CELLS = 5_000_000
# LightGBM's `cat_smooth` is also the fewest rows that a label needs to be split on.
_LEAST_LABEL_ROWS = 3
# Small labels are used when their chi-square is this many standard errors above chance,
_LEAST_EVIDENCE = 4.0
# and they explain this share of the target's variance.
_LEAST_EXPLAINED = 0.02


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
    labelled = np.flatnonzero(labels != NO_LABEL)
    present, target, counts = np.unique(labels[labelled], return_inverse=True, return_counts=True)
    return _fit(
        Columns(frame).take(labelled),
        features,
        target,
        _parameters(counts, len(features)),
        [classes[position] for position in present],
        progress,
        None if weights is None else weights[labelled],
    )


def large_classes(labels: Ints) -> list[int]:
    """The classes that `thinned` takes rows from."""
    return [int(code) for code in np.flatnonzero(np.bincount(labels[labels != NO_LABEL]) > _LEAST_CLASS_ROWS)]


def thinned(labels: Ints, weights: Floats) -> tuple[Ints, Floats]:
    """Blank the labels of most rows of each large class, and give their weight to those that stay."""
    labels, weights, random = labels.copy(), weights.astype(np.float64), np.random.default_rng(0)
    for code in large_classes(labels):
        rows = random.permutation(np.flatnonzero(labels == code))
        kept, blanked = np.split(rows, [max(_LEAST_CLASS_ROWS, int(_LEAST_CLASS_SHARE * len(rows)))])
        weights[kept] *= weights[rows].sum() / weights[kept].sum()
        labels[blanked] = NO_LABEL
    return labels, weights


def share_offsets(chances: Floats, classes: Ints, weights: Floats) -> Floats:
    """What to add to each class's log-odds so that its mean chance is its share, over the rows that have a class.

    Trees fit the gaps in a sample too, which lifts the chances of the classes that kept all their rows.
    `classes` are positions among the columns of `chances`.
    """
    known = classes != NO_LABEL
    seen, weights = chances[known].T.copy(), weights[known]
    wanted, factors = np.bincount(classes[known], weights), np.ones(chances.shape[1])
    for _ in range(_SCALING_STEPS):
        # Unlike `@`, einsum wakes no threads of BLAS, which would spin.
        factors = wanted / np.einsum("r,cr", weights / np.einsum("c,cr", factors, seen), seen)
    return rounded_offsets(np.log(factors / factors[0]))


def rounded_offsets(offsets: Floats) -> Floats:
    """Rounded, they can be told exactly from stored scores, so that a new row gets the very score of its twin."""
    return np.round(offsets, _OFFSET_DIGITS)


def chance_of(log_odds: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-log_odds)))


def fit_to_scores(
    frame: pd.DataFrame,
    features: Sequence[Feature],
    scores: Scores,
    progress: Callable[[float], None] | None = None,
    weights: Floats | None = None,
) -> FittedModel:
    """Fit trees that imitate another model on the aligned Train rows. They only supply splits."""
    features = [feature for feature in features if feature.kind != "series"]
    if not features:
        raise RulewoodError("The model reads no column of numbers or labels, so no rule can be stated.")
    values = scores.at(np.arange(len(frame)))
    if not np.ptp(values, axis=0).any():
        raise RulewoodError("The model gives every row the same score. Check that these are its columns.")
    if len(scores.classes) > 2:
        # LightGBM takes no shares as the target of several classes.
        decided = scores.predicted(len(frame))
        if not np.ptp(decided):
            decided = (values - values.mean(axis=0)).argmax(axis=1)
        return train_model(frame, features, decided, scores.classes, progress, weights)
    if scores.classes:
        # Half the weight goes to the decisions, so that splits gather at the model's own threshold.
        target = np.asarray((values[:, 1].clip(0, 1) + scores.predicted(len(frame))) / 2)
    else:
        # Ranks, so that a few extreme amounts do not draw all the splits.
        target = np.asarray(pd.Series(values[:, 0]).rank(pct=True))
    n_high = max(1, round(target.sum()))
    parameters = _parameters(np.array([len(frame) - n_high, n_high]), len(features))
    parameters["objective"] = "cross_entropy" if scores.classes else "regression"
    return _fit(Columns(frame), features, target, parameters, None, progress, weights)


def _fit(
    columns: Columns,
    features: Sequence[Feature],
    target: Ints | Floats,
    parameters: dict[str, Any],
    class_labels: Sequence[Label] | None,
    progress: Callable[[float], None] | None,
    weights: Floats | None,
) -> FittedModel:
    with needing_openmp():
        import lightgbm

    rows = pd.DataFrame({feature.name: _column(columns, feature) for feature in features}, copy=False)
    # LightGBM refuses many names. Under its stand-ins, the reader takes the names from `rows` by position.
    nameless = rows.set_axis([f"Column_{position}" for position in range(len(features))], axis="columns")
    groups = target > target.mean() if target.dtype.kind == "f" else target
    nameless, parameters["cat_smooth"] = _admit_small_labels(
        nameless, groups.astype(np.int64), parameters["cat_smooth"]
    )
    booster = lightgbm.train(
        parameters,
        lightgbm.Dataset(nameless, target, weight=None if weights is None else weights / weights.mean()),
        num_boost_round=ROUNDS,
        callbacks=[lambda state: progress((state.iteration + 1) / ROUNDS)] if progress else None,
    )
    return open_model(booster, rows, class_labels=class_labels)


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


def _admit_small_labels(rows: pd.DataFrame, target: Ints, least_rows: int) -> tuple[pd.DataFrame, int]:
    """Lower the rows that a label needs, if the smaller labels of some column predict the target.

    LightGBM has one such limit for all columns, and only estimates a label's rows. So small labels that are
    noise are blanked. That changes no routing: a blank goes the way of every label that a split does not name.
    """
    predictive, blanked = False, {}
    for name, column in rows.select_dtypes("category").items():
        codes = column.cat.codes.to_numpy(dtype=np.int64)
        label_rows = np.bincount(codes + 1)[codes + 1]
        is_small = (codes >= 0) & (label_rows < least_rows)
        explained = _explained_share(
            np.where(is_small & (label_rows >= _LEAST_LABEL_ROWS), codes, -1), target
        )
        predictive |= explained > _LEAST_EXPLAINED
        if not explained:
            blanked[str(name)] = column.mask(is_small)
    return rows.assign(**blanked), _LEAST_LABEL_ROWS if predictive else least_rows


def _explained_share(codes: Ints, target: Ints) -> float:
    """The labels' chi-square beyond chance, for each row of the table; 0 if it may be noise. -1 is no label."""
    judged = codes >= 0
    if not judged.any():
        return 0.0
    shares = np.bincount(target) / len(target)
    n_classes, labels = len(shares), np.unique(codes[judged], return_inverse=True)[1]
    observed = np.zeros((labels.max() + 1, n_classes))
    np.add.at(observed, (labels, target[judged]), 1)
    sizes = observed.sum(axis=1)
    expected = sizes[:, None] * shares
    excess = ((observed - expected) ** 2 / expected).sum() - len(sizes) * (n_classes - 1)
    # The exact variance of Pearson's statistic, which for small counts is far above the usual 2 (k - 1).
    variance = (2 * (n_classes - 1) + ((1 / shares).sum() - n_classes**2 - 2 * n_classes + 2) / sizes).sum()
    return float(excess / len(target)) if excess > _LEAST_EVIDENCE * np.sqrt(variance) else 0.0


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
