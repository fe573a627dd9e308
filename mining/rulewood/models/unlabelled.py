"""A model's decisions in place of labels, for rules that mirror it on rows whose outcomes are unknown."""

from typing import Any, Literal

import numpy as np

from rulewood.errors import RulewoodError, listing
from rulewood.frames.targets import default_class, find_class
from rulewood.models.scores import Scores
from rulewood.notes import NO_LABELS, NO_TEST_LABELS, Note
from rulewood.rules import Label

_MEANING = (
    "so on unlabelled rows precision, recall and verdicts are about the model's decisions, not outcomes."
)
NO_LABELS_NOTE = Note(f"The rules were mined without labels, {_MEANING}", NO_LABELS)
NO_TEST_LABELS_NOTE = Note(f"The Test rows have no labels, {_MEANING}", NO_TEST_LABELS)


def flagged_class(scores: Scores, n_rows: int, wanted: Label | None, threshold: float | None) -> Label | None:
    """The class that a threshold flags; None without one. Raises unless the rows get more than one decision."""
    if threshold is None and not scores.classes:
        raise RulewoodError("The model predicts no classes. Set score_threshold to flag rows by, or pass y.")
    flagged: Label | None = None
    if threshold is not None and not scores.classes:
        flagged = True if wanted is None else wanted
    elif threshold is not None and wanted is not None:
        flagged = find_class(wanted, scores.classes)
    elif threshold is not None:
        if len(scores.classes) > 2:
            raise RulewoodError(f"Set target_class to the one of {listing(scores.classes)} that is flagged.")
        predicted = scores.predicted(n_rows)
        # A class that is never predicted is still the rarer one.
        flagged = default_class(scores.classes, np.append(predicted, [0, 1]))
    if len(decided := set(decided_labels(scores, n_rows, flagged, threshold))) < 2:
        raise RulewoodError(
            f"The model decides {listing(decided)} for every row. Set a score_threshold that parts them."
        )
    return flagged


def decided_labels(
    scores: Scores, n_rows: int, flagged: Label | None, threshold: float | None, sign: Literal[1, -1] = 1
) -> Any:
    """Each row's class by the model's `predict`, or else `flagged` from the threshold up."""
    names = np.array(scores.classes, dtype=object)
    if threshold is None or flagged is None:
        return names[scores.predicted(n_rows)]
    values = scores.at(np.arange(n_rows))
    if not scores.classes:
        rest = f"not {flagged}" if isinstance(flagged, str) else type(flagged)(not flagged)
        return np.array([rest, flagged], dtype=object)[(sign * values[:, 0] >= threshold).astype(int)]
    own = scores.classes.index(find_class(flagged, scores.classes))
    runner_up = np.where(np.arange(len(names)) == own, -np.inf, values).argmax(axis=1)
    return names[np.where(values[:, own] >= threshold, own, runner_up)]
