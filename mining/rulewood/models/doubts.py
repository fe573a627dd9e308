"""Signs that a model is given other rows than it was made for, as when its columns are in the wrong order."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from rulewood.arrays import Bools, Floats, Ints
from rulewood.errors import listing
from rulewood.models.ensemble import Ensemble
from rulewood.models.scores import Scores
from rulewood.models.tree import NO_TEST
from rulewood.notes import NEAR_CHANCE, SPLITS_OUT_OF_RANGE, Note
from rulewood.rules import Columns, Label

_CHANCE_AUC = 0.55
_LEAST_CLASS_ROWS = 30
_MOST_CLASS_ROWS = 500
_LEAST_ROWS = 100
_LEAST_SPLITS = 5
_MOST_IDLE_SHARE = 0.75
# Libraries put a threshold beyond this where a split only parts the missing values from the rest.
_NO_BOUND = 1e38


def near_chance_note(scores: Scores, labels: Ints, classes: Sequence[Label]) -> tuple[Note, ...]:
    """A note if the scores hardly rank the labels, which are positions in `classes`. Test rows tell best."""
    random = np.random.default_rng(0)
    members = {label: np.flatnonzero(labels == code) for code, label in enumerate(classes)}
    drawn = {
        label: random.choice(rows, min(len(rows), _MOST_CLASS_ROWS), replace=False)
        for label, rows in members.items()
        if len(rows) >= _LEAST_CLASS_ROWS
    }
    # True equals 1, but a mask says nothing of class 1 among several.
    if len(drawn) < 2 or (len(scores.classes) > 2 and isinstance(classes[0], bool)):
        return ()
    sample = np.concatenate(list(drawn.values()))
    values, areas = scores.at(sample), []
    for label in drawn:
        is_member = labels[sample] == classes.index(label)
        if label in scores.classes:
            areas.append(_roc_auc(values[:, scores.classes.index(label)], is_member))
        elif not scores.classes:
            areas.append(0.5 + abs(_roc_auc(values[:, 0], is_member) - 0.5))
    if not areas or max(areas) >= _CHANCE_AUC:
        return ()
    text = (
        f"The model scores no better than near chance on these rows (ROC AUC about {np.mean(areas):.2f}). "
        "Check the target, and that the columns have the order, units and coding of training."
    )
    return (Note(text, NEAR_CHANCE),)


def out_of_range_note(trees: Ensemble, aligned: pd.DataFrame) -> tuple[Note, ...]:
    """A note that names the columns on which most of a model's splits send every row one way."""
    if len(aligned) < _LEAST_ROWS:
        return ()
    columns = Columns(aligned)
    bounds = np.flatnonzero(
        (trees.feature >= 0) & (trees.test == NO_TEST) & (np.abs(trees.threshold) < _NO_BOUND)
    )
    split_on, names = trees.feature[bounds], []
    for position, feature in enumerate(trees.features):
        nodes = bounds[split_on == position]
        if feature.kind != "number" or feature.marker is not None or len(nodes) < _LEAST_SPLITS:
            continue
        values = columns.numbers(feature.name)
        low, high, is_complete = np.fmin.reduce(values), np.fmax.reduce(values), not np.isnan(values).any()
        threshold, missing_left = trees.threshold[nodes], trees.missing_left[nodes]
        all_right = (threshold < low) & (is_complete | ~missing_left)
        all_left = (threshold >= high) & (is_complete | missing_left)
        # One value in a column is a chosen segment more often than a mistake.
        if low < high and (all_left | all_right).mean() > _MOST_IDLE_SHARE:
            names.append(feature.name)
    if not names:
        return ()
    text = (
        f"Most of the model's splits on {listing(names, 4)} lie outside the range of these rows. "
        "Check that the columns have the order and units of training."
    )
    return (Note(text, SPLITS_OUT_OF_RANGE),)


def _roc_auc(scores: Floats, is_member: Bools) -> float:
    ranks, count = pd.Series(scores).rank().to_numpy(), int(is_member.sum())
    return float((ranks[is_member].mean() - (count + 1) / 2) / (len(scores) - count))
