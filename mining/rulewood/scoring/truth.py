"""From a dataset's rows to what the scorer needs of them for one class."""

from functools import cached_property

import numpy as np
import pandas as pd

from rulewood.arrays import Bools, Floats, Ints
from rulewood.config import RulesConfig
from rulewood.dataset import Dataset, Rows
from rulewood.errors import RulewoodError, listing
from rulewood.frames.targets import NO_LABEL
from rulewood.rules import Columns, Label
from rulewood.rules.text import number_text
from rulewood.scoring.metrics import average_precision
from rulewood.scoring.tally import Truth

# A model that predicts the class for fewer rows than this share of its positives has no decisions to mirror.
_FEW_DECISIONS = 0.05


class Side:
    """The Train rows or the Test rows, seen for one class."""

    def __init__(self, dataset: Dataset, rows: Rows, target_class: Label) -> None:
        self._dataset, self._rows, self._target_class = dataset, rows, target_class
        self.columns = Columns(rows.frame)
        self.labelled: Bools = rows.labels != NO_LABEL
        self.positive: Bools = rows.labels == dataset.classes.index(target_class)
        scored_classes = dataset.ensemble.classes
        self._score_column = scored_classes.index(target_class) if target_class in scored_classes else None
        # True equals 1, but a mask says nothing of class 1 among several.
        if isinstance(target_class, bool) and len(scored_classes) > 2:
            self._score_column = None

    @property
    def has_probabilities(self) -> bool:
        return self._score_column is not None

    @property
    def has_scores(self) -> bool:
        return self.has_probabilities or not self._dataset.ensemble.classes

    def scores_at(self, positions: Ints) -> Floats:
        """The model's probability of the class, or a regressor's or ranker's output."""
        return self._rows.scores(positions)[:, self._score_column or 0]

    @cached_property
    def _all_scores(self) -> Floats:
        if not self.has_scores:
            raise RulewoodError(
                f"The model makes no decisions about {self._target_class!r}: its classes are "
                f"{listing(self._dataset.ensemble.classes)}. Mine one of those, or use kind 'business'."
            )
        return self._rows.scores(np.arange(len(self.labelled)))

    @property
    def scores(self) -> Floats:
        return self._all_scores[:, self._score_column or 0]

    def decisions(self, threshold: float | None) -> Bools:
        """The rows that the model flags: by a score threshold, or else by its predicted class."""
        if threshold is not None:
            return self.scores >= threshold
        predicted: Bools = self._all_scores.argmax(axis=1) == self._score_column
        return predicted

    def truth(self, config: RulesConfig, threshold: float | None) -> Truth:
        group_column = self._dataset.group_column
        return Truth(
            positive=self.positive,
            labelled=self.labelled,
            decided=self.decisions(threshold) if config.kind == "model" else None,
            group=None if group_column is None else _group_numbers(self.columns.series(group_column)),
        )

    def model_average_precision(self, truth: Truth) -> float | None:
        if not self.has_scores:
            return None
        weight = None if truth.weight is None else truth.weight[self.labelled]
        return average_precision(self.scores[self.labelled], self.positive[self.labelled], weight)


def decision_threshold(train: Side, config: RulesConfig) -> tuple[float | None, tuple[str, ...]]:
    """The score from which the model counts as flagging a row, None for its predicted class; and any note."""
    if config.kind != "model" or config.score_threshold is not None:
        return config.score_threshold, ()
    scores, positives = train.scores[train.labelled], int(train.positive.sum())
    reason = "The model predicts no classes"
    if train.has_probabilities:
        flagged = int(train.decisions(None)[train.labelled].sum())
        if flagged >= max(_FEW_DECISIONS * positives, min(config.acceptance.min_support, positives)):
            return None, ()
        reason = f"The model predicts this class for only {flagged:,} Train rows"
    threshold = float(np.partition(scores, -positives)[-positives])
    if threshold == scores.min() < scores.max():
        # A tie at the lowest score would flag every row.
        threshold = float(scores[scores > threshold].min())
    note = (
        f"{reason}, so the rules mirror score >= {number_text(threshold)}, which flags the Train base rate."
    )
    return threshold, (note,)


def _group_numbers(column: "pd.Series") -> Ints:
    """A number per group. A row without a group is one of its own."""
    numbers, groups = pd.factorize(column)
    alone = numbers < 0
    numbers[alone] = len(groups) + np.arange(alone.sum())
    return numbers
