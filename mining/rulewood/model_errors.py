"""Kind `errors`: from rows that a model did not train on, to a dataset for each way in which it can be wrong.

Missed positives are sought among the positives, and false alarms among the negatives. Among all rows, either kind
of error would be commonest simply where its class is.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from rulewood.arrays import Bools, Ints
from rulewood.config import RulesConfig
from rulewood.dataset import Dataset, Rows
from rulewood.error_settings import positive_class
from rulewood.errors import RulewoodError
from rulewood.frames.repeats import copy_groups
from rulewood.frames.splits import group_numbers, held_out_half
from rulewood.frames.targets import NO_LABEL
from rulewood.hashing import content_hash
from rulewood.notes import ERRORS_DEFINED, Note
from rulewood.rules import Columns, Label
from rulewood.rules.error_summary import ERRORS, MISSED_POSITIVE, RIGHT
from rulewood.rules.text import number_text
from rulewood.scoring.truth import Side, threshold_at_base_rate

# A model that predicts the class for fewer rows than this share of the positives misses them nearly everywhere.
_FEW_DECISIONS = 0.25


@dataclass(frozen=True)
class Decision:
    """When the model counts as flagging a row."""

    positive: Label
    threshold: float | None
    """From this score up, or with None when it predicts the class."""
    sign: Literal[1, -1] = 1
    """-1 when the score is minus the model's output."""
    reason: str = ""
    """Why the threshold was chosen here, if it was."""

    def flags(self, rows: Rows, classes: tuple[Label, ...]) -> Bools:
        side = Side(rows, self.positive, classes, score_sign=self.sign)
        return np.asarray(side.decisions(self.threshold) == 1)

    def __str__(self) -> str:
        if self.threshold is None:
            return f"A row is flagged when the model predicts {self.positive!r}."
        score = f"the model's score for {self.positive!r}" if self.sign > 0 else "minus the model's score"
        return f"A row is flagged when {score} is at least {number_text(self.threshold)}{self.reason}."


def held_out_errors(dataset: Dataset, config: RulesConfig) -> dict[str, Dataset]:
    """The errors on a dataset's Test rows, which are halved with each group, or row and its copies, on one side."""
    rows = dataset.test
    assert rows is not None
    if dataset.group_column is None:
        groups = copy_groups(Columns(rows.frame), dataset.feature_names, rows.labels)
    else:
        groups = group_numbers(rows.frame[dataset.group_column])
    checks = held_out_half(rows.labels, groups)
    halved = replace(dataset, train=rows.taken(~checks), test=rows.taken(checks), holdout_basis="split")
    return error_datasets(halved, config)


def error_datasets(unseen: Dataset, config: RulesConfig) -> dict[str, Dataset]:
    """Give each error's dataset, from scored rows of which the model saw neither Train nor Test.

    They have no trees. The splits come from the rows, which is quicker, and the model's need not hold its blind spots.
    """
    assert unseen.test is not None
    decision = decide(unseen, config)
    sides = [(rows, decision.flags(rows, unseen.classes)) for rows in (unseen.train, unseen.test)]
    positive = unseen.classes.index(decision.positive)

    def of(error: str) -> Dataset:
        of_positives = error == MISSED_POSITIVE
        train, test = (
            _outcomes(rows, (rows.labels == positive) == of_positives, flagged != of_positives)
            for rows, flagged in sides
        )
        return replace(
            unseen,
            split_source=None,
            classes=(RIGHT, error),
            default_class=error,
            train=train,
            test=test,
            fingerprint=content_hash(unseen.fingerprint, error, decision.positive, config.score_threshold),
            notes=(Note(str(decision), ERRORS_DEFINED),),
            route=None,
        )

    return {error: of(error) for error in ERRORS}


def error_search_config(config: RulesConfig, wrong: Ints) -> RulesConfig:
    """Search without smoothing, which is slow and takes a small weak spot for noise.

    Where the model is wrong on most rows, no segment has room for `min_lift`, so it then asks for as much of that room.
    """
    rate = float(np.mean(wrong))
    lift = 1 + (config.acceptance.min_lift - 1) * (1 - rate) / max(rate, 1 - rate)
    return config.model_copy(
        update={
            "growth": config.growth.model_copy(update={"smooth": False}),
            "acceptance": config.acceptance.model_copy(update={"min_lift": lift}),
        }
    )


def decide(unseen: Dataset, config: RulesConfig) -> Decision:
    """Settle the model's decision from the search rows alone."""
    positive = positive_class(unseen.classes, unseen.default_class, config)
    for rows in (unseen.train, unseen.test):
        labels = Side(rows, positive, unseen.classes).label if rows else np.empty(0)
        if not ((labels == 1).any() and (labels == 0).any()):
            raise RulewoodError(
                f"The rows that the model did not train on are too few: each half needs rows with {positive!r} "
                "and rows without. Give more labelled rows."
            )
    search = Side(unseen.train, positive, unseen.classes).oriented()
    if not search.has_scores:
        raise RulewoodError(f"The model gives no score for {positive!r}, so it has no errors on that class.")
    if config.score_threshold is not None:
        if len(np.unique(search.decisions(config.score_threshold))) < 2:
            raise RulewoodError(
                f"score_threshold={config.score_threshold:g} gives every row the same decision: the scores run "
                f"from {search.scores.min():g} to {search.scores.max():g}. Give one between those."
            )
        return Decision(positive, config.score_threshold, search.score_sign)
    reason = "it predicts no classes"
    if search.has_probabilities:
        flagged, positives = (
            int(search.decisions(None)[search.labelled].sum()),
            int((search.label == 1).sum()),
        )
        if flagged >= _FEW_DECISIONS * positives:
            return Decision(positive, None)
        reason = f"it predicts that class for only {flagged:,} search rows against {positives:,} positives"
    reason = f", which flags the base rate, since {reason} (score_threshold sets another cut)"
    return Decision(positive, threshold_at_base_rate(search), search.score_sign, reason)


def _outcomes(rows: Rows, counted: Bools, wrong: Bools) -> Rows:
    """The counted rows, labelled 1 where the model is wrong. Its scores say nothing of that, and are left out."""
    return replace(rows, labels=wrong.astype(np.int64), scores=None).taken(
        counted & (rows.labels != NO_LABEL)
    )
