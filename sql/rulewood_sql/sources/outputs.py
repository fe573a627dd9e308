"""What the user's model says of each row, when that is known before anything is trained."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from rulewood.arrays import Bools, Floats, Ints
from rulewood.errors import Keyword, RulewoodError
from rulewood.frames.targets import NO_LABEL
from rulewood.hashing import content_hash
from rulewood.rules import Label
from rulewood_sql.sqltext.literals import standard_name

# In standard deviations of the rank sum. A score near chance is not turned round by its noise.
_CLEARLY_LOWER = 3.0


@dataclass(frozen=True, eq=False)
class Outputs:
    """A model's scores and decisions for every row of the data and the holdout."""

    classes: tuple[Label, ...]
    """The label of each column of scores. None are given for one column that only ranks the rows."""
    scores: Floats
    decided: Ints | None = None
    """The position in `classes` of the model's own decision, where that may not be its highest score."""
    notes: tuple[str, ...] = ()
    """How the scores were read."""
    shown: Floats | None = None
    """What `_score` holds, if that is not among `scores`."""

    @cached_property
    def digest(self) -> str:
        return content_hash(self.classes, self.scores, self.decided)

    @property
    def decisions(self) -> Ints:
        return self.scores.argmax(axis=1) if self.decided is None else self.decided

    def of(self, label: Label) -> Floats | None:
        """The scores of one class; None if the model has no such class."""
        return self.scores[:, self.classes.index(label)] if label in self.classes else None

    def as_columns(self, classes: Sequence[Label], positive: Label | None) -> tuple[pa.Array, pa.Array]:
        """`_predicted` and `_score`, for rows that have these classes."""
        # A class of the model that no row has, or a regressor's one column, has no label to predict.
        own = [classes.index(label) if label in classes else NO_LABEL for label in self.classes]
        codes, scores = np.array(own or [NO_LABEL])[self.decisions], self.shown
        if scores is None and positive is not None:
            scores = self.of(positive)
        if scores is None:
            scores = self.scores[np.arange(len(codes)), self.decisions]
        predicted = pa.array(classes).take(pa.array(codes, mask=(codes == NO_LABEL) | np.isnan(scores)))
        return predicted, pa.array(scores, from_pandas=True)


def read_scores(cells: "pd.Series[Any]", role: str, row_ids: Ints | None = None) -> Floats:
    """Read a score column, refusing any cell that is no finite number. `role` is data or holdout."""
    numbers = (
        pd.to_numeric(cells.astype(object), errors="coerce") if cells.dtype.kind not in "biuf" else cells
    )
    scores: Floats = numbers.to_numpy(dtype=np.float64, na_value=np.nan)
    if len(bad := np.flatnonzero(~np.isfinite(scores))):
        cell = cells.iloc[bad[:1]]
        found = "nothing" if cell.isna().all() else repr(str(cell.iloc[0])[:40])
        place = f"row {bad[0] + 1:,}" if row_ids is None else f"the one with row_id {row_ids[bad[0]]}"
        raise RulewoodError(
            f"The score column {cells.name!r} has no finite number on {len(bad):,} "
            f"{'' if row_ids is None else 'sampled '}rows of the {role}: {place} holds {found}. "
            "Score those rows, or leave them out."
        )
    return scores


def are_probabilities(scores: Floats) -> bool:
    return bool(scores.min() >= 0 and scores.max() <= 1)


def above_half(name: str) -> str:
    """The target that stands in when a score column comes with none."""
    return f"{standard_name(name)} > 0.5"


def check_decides_at_half(name: str, scores: Floats) -> None:
    """Refuse scores that, with no target, do not say which rows the model flags."""
    if not are_probabilities(scores) or len(np.unique(scores > 0.5)) < 2:
        example = f"{standard_name(name)} > {np.quantile(scores[scores < scores.max()], 0.8, method='lower')}"
        raise RulewoodError(
            f"{name!r} runs from {scores.min():g} to {scores.max():g}, so a cut at 0.5 does not say which rows "
            "the model flags. Give the column of labels as the target, or your cut, as in ",
            Keyword("target", example),
            ".",
        )


def is_lower_on(scores: Floats, members: Bools, least_evidence: float = 0.0) -> bool:
    """Whether the members rank below the other rows, by more than so many standard deviations."""
    ranks = pd.Series(scores).rank().to_numpy() - (len(scores) + 1) / 2
    spread = np.sqrt(members.sum() * (~members).sum() / (len(scores) - 1) * ranks.var())
    return bool(ranks[members].sum() < -least_evidence * spread)


def column_outputs(
    name: str, scores: Floats, classes: Sequence[Label], positive: Label | None, train_labels: Ints
) -> Outputs:
    """Read scores as a probability if they can be one, and else as a ranking. Test rows have NO_LABEL."""
    known = train_labels != NO_LABEL
    present = [classes[code] for code in np.unique(train_labels[known])]
    if positive not in present or len(present) > 2:
        return Outputs((), scores[:, None], notes=(f"{name!r} is read as a ranking, not as a probability.",))
    members = train_labels[known] == classes.index(positive)
    if not are_probabilities(scores):
        note = f"{name!r} is no probability. A higher one speaks for {positive!r}."
        if is_lower_on(scores[known], members):
            note = (
                f"{name!r} is no probability. A lower one speaks for {positive!r}, so the rules and "
                "score_threshold read it with a minus sign: -600 means 600 or less."
            )
        return Outputs((), scores[:, None], notes=(note,))
    other = next(label for label in present if label != positive)
    order = (positive, other) if is_lower_on(scores[known], members, _CLEARLY_LOWER) else (other, positive)
    note = f"{name!r} is read as the probability of {order[1]!r}."
    return Outputs(order, np.column_stack([1 - scores, scores]), notes=(note,))


def cut_outputs(scores: Floats, labels: Ints) -> Outputs:
    """The outputs of a model whose decisions, in `labels`, are a condition on its own score."""
    flagged = labels == 1
    if are_probabilities(scores) and scores[flagged].min() > scores[~flagged].max():
        return Outputs((False, True), np.column_stack([1 - scores, scores]), labels)
    return Outputs((False, True), np.column_stack([~flagged, flagged]).astype(np.float64), shown=scores)
