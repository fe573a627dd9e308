"""Giving each row its class and its side."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from rulewood.arrays import Ints
from rulewood.errors import RulewoodError
from rulewood.frames.targets import encode_labels
from rulewood.rules import Label
from rulewood_sql.sources.checked_spec import MODEL_DECISION, CheckedSpec
from rulewood_sql.sources.derived import positive_class
from rulewood_sql.sources.intake import Intake
from rulewood_sql.sources.outputs import Outputs
from rulewood_sql.sources.timeline import Sides, without_unripe
from rulewood_sql.sqltext.targets import check_both_answers, check_not_an_amount


@dataclass(frozen=True, eq=False)
class Division:
    """Each row's class and side."""

    classes: tuple[Label, ...]
    labels: Ints
    positive: Label | None
    sides: Sides

    @property
    def positive_code(self) -> int | None:
        return None if self.positive is None else self.classes.index(self.positive)

    def of_rows(self, rows: Ints) -> "Division":
        sides = replace(
            self.sides, is_train=self.sides.is_train[rows], is_test=self.sides.is_test[rows], times=None
        )
        return replace(self, labels=self.labels[rows], sides=sides)


def divide(request: CheckedSpec, classes: tuple[Label, ...], labels: Ints, sides: Sides) -> Division:
    """Choose the positive class on Train, and set aside the labels that cannot be known yet."""
    positive = positive_class(request, classes, labels[sides.is_train])
    return ripened(Division(classes, labels, positive, sides))


def ripened(division: Division) -> Division:
    sides, labels = without_unripe(division.sides, division.labels, division.positive_code)
    return replace(division, labels=labels, sides=sides)


def target_labels(intake: Intake, predicted: Outputs | None = None) -> tuple[tuple[Label, ...], Ints]:
    """The classes, and each row's position among them."""
    classes, (labels,) = encode_labels(_target(intake, predicted or model_outputs(intake)))
    return classes, labels


def model_outputs(intake: Intake) -> Outputs | None:
    """What the model says. One that is only trees is asked now only if its decisions are the target."""
    model = intake.imported
    if model is None or intake.request.target != MODEL_DECISION or intake.outputs:
        return intake.outputs
    return Outputs(model.ensemble.classes, model.scores(model.align(intake.model_rows)))


def _target(intake: Intake, predicted: Outputs | None) -> "pd.Series[Any]":
    if predicted and intake.request.target == MODEL_DECISION:
        if not predicted.classes or len(np.unique(predicted.decisions)) < 2:
            fault = "gives every row the same class" if predicted.classes else "predicts no classes"
            raise RulewoodError(
                f"The model {fault}, so with no target there is no decision to mirror. Name the labels as target. "
                "Or store its score in a column, name that as score_column, and give your cut as target, such as "
                "score > 0.2."
            )
        return pd.Series(predicted.classes).take(predicted.decisions)
    labels = intake.request.labels(intake.frame)
    if intake.request.condition:
        check_both_answers(intake.request.target, labels)
    elif not (intake.model.opened and intake.model.opened.classes):
        check_not_an_amount(labels)
    return labels
