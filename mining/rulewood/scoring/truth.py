"""From a dataset's rows to what the scorer needs of them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Final, Literal

import numpy as np

from rulewood.arrays import Bools, Floats, Ints, Map
from rulewood.config import RulesConfig, Value
from rulewood.dataset import Rows
from rulewood.errors import RulewoodError, listing
from rulewood.frames.splits import group_numbers
from rulewood.frames.targets import NO_LABEL
from rulewood.models import Scores
from rulewood.rules import Columns, Label
from rulewood.rules.text import number_text
from rulewood.scoring.metrics import average_precision
from rulewood.scoring.tally import Truth

# A model that predicts the class for fewer rows than this share of its positives has no decisions to mirror.
_FEW_DECISIONS = 0.05
_ORIENTING_ROWS = 500


class Side:
    """The Train rows or the Test rows, seen for one class against the rest, or with None for all classes."""

    def __init__(
        self,
        rows: Rows,
        target_class: Label | None,
        classes: tuple[Label, ...],
        group_column: str | None = None,
        score_sign: Literal[1, -1] = 1,
    ) -> None:
        """`score_sign` is -1 where a regressor's output is lower on the class, so that a high score speaks for it."""
        self._rows, self._target_class, self._classes = rows, target_class, classes
        self.group_column = group_column
        self.score_sign: Final = score_sign
        self.columns = Columns(rows.frame)
        self.class_codes = rows.labels
        self.label = coded_labels(rows.labels, classes, target_class)
        self.labelled: Bools = rows.labels != NO_LABEL
        self._model_classes = rows.scores.classes if rows.scores else ()
        # True equals 1, but a mask says nothing of class 1 among several.
        is_mask = isinstance(classes[0], bool) and len(self._model_classes) > 2
        self._scored_classes = () if is_mask else self._model_classes

    def on(self, rows: Rows) -> "Side":
        """See other rows for the same class, with the same sign on their scores."""
        return Side(rows, self._target_class, self._classes, self.group_column, self.score_sign)

    def oriented(self) -> "Side":
        """Choose the sign of a regressor's score from these rows, which must be Train."""
        members = [np.flatnonzero(self.label == code) for code in (0, 1)]
        if not self.has_scores or self.has_probabilities or not all(map(len, members)):
            return self
        rest, own = (self._model.at(rows[:: len(rows) // _ORIENTING_ROWS + 1]).mean() for rows in members)
        return Side(self._rows, self._target_class, self._classes, self.group_column, -1 if own < rest else 1)

    @property
    def has_probabilities(self) -> bool:
        if self._target_class is None:
            return any(label in self._classes for label in self._scored_classes)
        return self._target_class in self._scored_classes

    @property
    def has_scores(self) -> bool:
        is_regressor = self._rows.scores is not None and not self._model_classes
        return self.has_probabilities or (is_regressor and self._target_class is not None)

    @property
    def _model(self) -> Scores:
        if self._rows.scores is None:
            raise RulewoodError("This needs the model's scores. Pass model=.")
        return self._rows.scores

    def scores_at(self, positions: Ints, each: Map = map) -> Floats:
        """The model's probability of the class, or a regressor's output. For all classes, a column for each."""
        model = self._model
        return self._of_target(
            model.estimate_at(positions, each) if model.estimate_at else model.at(positions)
        )

    @property
    def scores(self) -> Floats:
        return self._of_target(self._all_scores)

    def _of_target(self, scores: Floats) -> Floats:
        if self._target_class is not None:
            if self.has_probabilities:
                return scores[:, self._scored_classes.index(self._target_class)]
            return self.score_sign * scores[:, 0]
        chosen: Floats = scores @ (self._code_of_scored[:, None] == np.arange(len(self._classes)))
        return chosen

    @cached_property
    def _code_of_scored(self) -> Ints:
        code = {label: position for position, label in enumerate(self._classes)}
        return np.array([code.get(label, NO_LABEL) for label in self._scored_classes])

    @cached_property
    def _all_scores(self) -> Floats:
        if not self.has_scores:
            asked = self._classes if self._target_class is None else [self._target_class]
            own = listing(self._model_classes) or "none"
            raise RulewoodError(
                f"The model makes no decisions about {listing(asked)}: its classes are {own}. "
                "Mine one of those, or use kind 'business'."
            )
        return self._model.at(np.arange(len(self.label)))

    def decisions(self, threshold: float | None) -> Ints:
        """Give the model's decisions, coded as the labels are: by a score threshold, or else by its predicted class."""
        if threshold is not None:
            return (self.scores >= threshold).astype(np.int8)
        scores, own = self._all_scores, self._model.decisions()
        predicted = scores.argmax(axis=1) if own is None else own
        if self._target_class is None:
            return np.asarray(self._code_of_scored[predicted])
        return np.asarray(predicted == self._scored_classes.index(self._target_class), dtype=np.int8)

    def truth(self, config: RulesConfig, threshold: float | None) -> Truth:
        truth = make_truth(
            self.columns,
            self.label,
            config.value,
            decided=self.decisions(threshold) if config.kind == "model" and self._rows.scores else None,
            group_column=self.group_column,
            classes=self._classes if self._target_class is None else (),
        )
        if (sampled := self._rows.weights) is None:
            return truth
        return replace(truth, weight=sampled if truth.weight is None else sampled * truth.weight)

    def model_average_precision(self, truth: Truth) -> float | None:
        if self._target_class is None or not self.has_scores or not self._rows.has_labels:
            return None
        weight = None if truth.weight is None else truth.weight[self.labelled]
        return average_precision(self.scores[self.labelled], self.label[self.labelled] == 1, weight)


def coded_labels(labels: Ints, classes: Sequence[Label], target_class: Label | None) -> Ints:
    """Recode positions in `classes` to 1 for the target class and 0 for the rest if there is one."""
    if target_class is None:
        return labels
    return np.array([*(label == target_class for label in classes), NO_LABEL], dtype=np.int8).take(labels)


def make_truth(
    columns: Columns,
    label: Ints,
    value: Value,
    *,
    decided: Ints | None = None,
    group_column: str | None = None,
    classes: tuple[Label, ...] = (),
) -> Truth:
    """Gather the weights, values and groups that the settings name."""
    weight = None
    if value.weight_column is not None:
        weight = _amounts(
            columns, value.weight_column, label != NO_LABEL, "weight_column", "labelled", least=0
        )
        if not weight.any():
            raise RulewoodError(f"weight_column {value.weight_column!r} is 0 on every labelled row.")
    return Truth(
        label=label,
        decided=decided,
        weight=weight,
        net_value=np.where(label == 1, hit_values(columns, label, value), -value.cost_per_fp)
        if value.has_money
        else None,
        group=None if group_column is None else group_numbers(columns.series(group_column)),
        classes=classes,
    )


def hit_values(columns: Columns, label: Ints, value: Value) -> Floats:
    """Compute what each row would bring if it were a positive and got flagged."""
    if value.value_column is None:
        return np.full(len(label), value.gain_per_tp)
    return _amounts(columns, value.value_column, label == 1, "value_column", "positive") + value.gain_per_tp


def _amounts(
    columns: Columns, name: str, needed: Bools, setting: str, which: str, least: float = -np.inf
) -> Floats:
    """Read a column of finite numbers. Rows that need none may lack one, and then get 0."""
    numbers = columns.numbers(name)
    usable = np.isfinite(numbers) & (numbers >= least)
    if wrong := np.count_nonzero(needed & ~usable):
        fault = "missing or infinite" if least == -np.inf else "missing, negative or infinite"
        raise RulewoodError(f"{setting} {name!r} is {fault} on {wrong:,} {which} rows. Fill those cells.")
    return np.where(usable, numbers, 0.0)


def decision_threshold(train: Side, config: RulesConfig) -> tuple[float | None, tuple[str, ...]]:
    """Choose the score from which the model flags a row, or None for its predicted class. Also returns any note."""
    if config.kind != "model" or config.score_threshold is not None or train.scores.ndim > 1:
        return config.score_threshold, ()
    positives = int(np.count_nonzero(train.label == 1))
    reason = "The model predicts no classes"
    if train.has_probabilities:
        flagged = int(train.decisions(None)[train.labelled].sum())
        if flagged >= max(_FEW_DECISIONS * positives, min(config.acceptance.min_support, positives)):
            return None, ()
        reason = f"The model predicts this class for only {flagged:,} Train rows"
    threshold = threshold_at_base_rate(train)
    note = (
        f"{reason}, so the rules mirror score >= {number_text(threshold)}, which flags the Train base rate."
    )
    return threshold, (note,)


def threshold_at_base_rate(train: Side) -> float:
    """Find the score from which the model flags as many rows as there are positives."""
    scores, positives = train.scores[train.labelled], int(np.count_nonzero(train.label == 1))
    threshold = float(np.partition(scores, -positives)[-positives])
    # A tie at the lowest score would flag every row.
    return float(scores[scores > threshold].min()) if threshold == scores.min() < scores.max() else threshold
