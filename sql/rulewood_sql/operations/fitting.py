"""The trees and scores that a new model is stored with: the user's, and any LightGBM of our own."""

from dataclasses import replace

import numpy as np
import pandas as pd

from rulewood.arrays import Floats
from rulewood.errors import listing
from rulewood.frames.features import Feature
from rulewood.frames.orders import with_orders
from rulewood.models import FittedModel, Scores
from rulewood.models.doubts import near_chance_note, out_of_range_note
from rulewood.models.leaf_sums import leaf_sums
from rulewood.models.reader import class_columns
from rulewood.models.training import (
    chance_of,
    fit_to_scores,
    large_classes,
    share_offsets,
    thinned,
    train_model,
)
from rulewood_sql.results.replies import Progress
from rulewood_sql.sources.outputs import Outputs
from rulewood_sql.sources.plan import Plan
from rulewood_sql.store.catalog import Trees
from rulewood_sql.store.model import Scored

# From here on, our kernel saves more than loading it costs. It copies the rows, so it gets them in parts.
_SUMMED_ROWS = 100_000
_ONLY_SERIES_NOTE = (
    "Every feature is a series, so no model was trained. The engine 'stump_tree' reads series."
)
_STAND_IN_NOTE = (
    "The splits come from our LightGBM, fitted to the model's scores on the Train rows. Scores, decisions, "
    "agreement and AP are the model's own."
)


def scored_trees(plan: Plan, progress: Progress) -> dict[Trees, Scored]:
    """Fit what the plan asks for, and score every row."""
    trees: dict[Trees, Scored] = {}
    if plan.sources["business"][0] == "own":
        trees["own"] = _own(plan, progress)
    progress("Scoring the rows", 0.6)
    if plan.imported:
        outputs = _for_target(plan, plan.outputs or _outputs(plan, plan.imported))
        trees["imported"] = Scored(plan.features, plan.imported.ensemble, outputs)
    elif plan.outputs:
        trees["imported"] = _stand_in(plan, _for_target(plan, plan.outputs))
    return trees


def model_doubts(plan: Plan, model: Scored | None) -> tuple[str, ...]:
    """The notes that open every message if the user's model does not seem to belong to these rows."""
    notes: tuple[str, ...] = ()
    if model and plan.has_labels:
        scores = Scores(model.outputs.classes, model.outputs.scores[plan.is_test].__getitem__)
        notes += near_chance_note(scores, plan.labels[plan.is_test], plan.classes)
    return notes + (out_of_range_note(plan.imported.ensemble, plan.frame) if plan.imported else ())


def _outputs(plan: Plan, model: FittedModel) -> Outputs:
    return Outputs(model.ensemble.classes, model.scores(model.align(plan.frame)))


def _own(plan: Plan, progress: Progress) -> Scored:
    """Train on the Train labels. No tree reads a series, which comes last, for the learners to find."""
    series: tuple[Feature, ...] = tuple(each for each in plan.own_features if each.kind == "series")
    plain = [each for each in plan.own_features if each.kind != "series"]
    if not plain:
        return Scored(
            series, None, Outputs((), np.full((len(plan.frame), 1), np.nan), notes=(_ONLY_SERIES_NOTE,))
        )
    progress("Training LightGBM", 0.1)
    labels, weights = thinned(plan.train_labels, plan.weights)
    model = train_model(
        with_orders(plan.frame, plan.orders),
        plain,
        labels,
        plan.classes,
        lambda done: progress("Training LightGBM", 0.1 + done / 2),
        weights if np.ptp(weights) else None,
    )
    return Scored(model.ensemble.features + series, model.ensemble, _own_outputs(plan, model))


def _own_outputs(plan: Plan, model: FittedModel) -> Outputs:
    """For two classes, the leaves of our LightGBM add up to log-odds, several times quicker than it predicts."""
    classes, is_thinned = model.ensemble.classes, bool(large_classes(plan.train_labels))

    def offsets(chances: Floats) -> Floats:
        columns = pd.Index(map(plan.classes.index, classes)).get_indexer(pd.Index(plan.train_labels))
        return share_offsets(chances, columns, plan.weights)

    if len(classes) > 2 or (len(plan.frame) < _SUMMED_ROWS and not is_thinned):
        outputs = _outputs(plan, model)
        if not is_thinned:
            return outputs
        scaled = outputs.scores * np.exp(offsets(outputs.scores))
        return replace(outputs, scores=scaled / scaled.sum(axis=1, keepdims=True))
    parts = (
        plan.frame.iloc[first : first + _SUMMED_ROWS] for first in range(0, len(plan.frame), _SUMMED_ROWS)
    )
    log_odds = np.concatenate([leaf_sums(model.ensemble, part) for part in parts])
    if is_thinned:
        log_odds += offsets(class_columns(chance_of(log_odds), "classifier"))[1]
    return Outputs(classes, class_columns(chance_of(log_odds), "classifier"))


def _stand_in(plan: Plan, outputs: Outputs) -> Scored:
    """Fit trees to the model's scores of the Train rows alone, so that Test agreement is held out."""
    train = plan.is_train
    decided = None if outputs.decided is None else outputs.decided[train]
    ensemble = fit_to_scores(
        with_orders(plan.frame[train].reset_index(drop=True), plan.orders),
        plan.own_features,
        Scores(outputs.classes, outputs.scores[train].__getitem__, decisions=lambda: decided),
        weights=plan.sampled.weights[train] if plan.sampled else None,
    ).ensemble
    return Scored(ensemble.features, ensemble, replace(outputs, notes=(_STAND_IN_NOTE, *outputs.notes)))


def _for_target(plan: Plan, outputs: Outputs) -> Outputs:
    """Restate a model's outputs for a target that is a condition on what it predicts."""
    if not plan.is_condition or plan.score_column is not None:
        return outputs
    classes, scores = outputs.classes, outputs.scores
    if plan.true_classes is not None:
        meets = np.array([label in plan.true_classes for label in classes])
        chance = scores[:, meets].sum(axis=1).clip(0, 1)
        note = f"The model's score is its probability of {listing(plan.true_classes) or 'no class'} in all."
        decided = None if outputs.decided is None else meets[outputs.decided].astype(np.int64)
        return Outputs((False, True), np.column_stack([1 - chance, chance]), decided, (note,))
    if len(classes) > 2:
        # These say nothing of the condition. As text, class 1 cannot be taken for True.
        return replace(outputs, classes=tuple(map(str, classes)))
    false, true = (scores[plan.train_labels == code, 0] for code in (0, 1))
    if not classes and true.mean() < false.mean():
        note = "The model's output is lower where the target is true, so its score is minus that output."
        return Outputs((), -scores, notes=(note,))
    return outputs
