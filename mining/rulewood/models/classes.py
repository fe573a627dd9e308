"""Naming a model's classes with the user's labels, and checking those names against its predictions."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rulewood.arrays import Floats, Ints
from rulewood.errors import RulewoodError, listing
from rulewood.frames.align import label_meaning
from rulewood.frames.targets import encode_labels
from rulewood.models.ensemble import Task
from rulewood.models.reader import Reader
from rulewood.rules.columns import Label, plain_label

_ROWS_PER_CLASS = 200
# In standard deviations. Labels that have nothing to do with a binary model fail once in 30,000 times.
_CLEAR_FIT = 4.0
_CLEAR_GAIN = 5.0


class OwnClasses(NamedTuple):
    """What a model that has no reader says about its classes, in a reader's terms."""

    task: Task
    classes: tuple[Label, ...] | None
    n_classes: int


def name_classes(
    reader: Reader | OwnClasses,
    y: Any,
    class_labels: Sequence[Label] | None,
    scores: Callable[[Ints], Floats] | None,
) -> tuple[Label, ...]:
    """The label of each score column. `scores` predicts the rows of `y` at the given positions."""
    if reader.task != "classifier":
        if class_labels is not None:
            raise RulewoodError(
                f"The model is a {reader.task}, which has no classes. Leave out class_labels."
            )
        return ()
    own = reader.classes
    stated = own if class_labels is None else _given_labels(class_labels, reader)
    by_position = tuple(range(reader.n_classes))
    if y is None:
        return stated or by_position
    found, (labels,) = encode_labels(y)
    spelling = {label_meaning(label): label for label in found}
    classes = tuple(
        label if label in found and isinstance(label, str) else spelling.get(label_meaning(label), label)
        for label in stated or by_position
    )
    unknown = [label for label in found if label not in classes]
    is_mask = all(isinstance(label, bool) for label in found)
    if is_mask and reader.n_classes > 2:
        return stated or by_position
    if (
        is_mask
        and class_labels is None
        and (unknown or own)
        and not any(isinstance(one, bool) for one in own or ())
    ):
        return _mask_order(labels, len(found), scores, is_likely=not unknown)
    # Rows may hold a class that the model never met, but only stated labels can show that.
    if unknown and not (stated and len(found) - len(unknown) == reader.n_classes):
        if class_labels is not None or own not in (None, by_position) or len(found) != reader.n_classes:
            raise RulewoodError(
                f"The model has {reader.n_classes} classes, {listing(stated or by_position)}, but the target "
                f"holds {listing(found)}. Check the target, or pass class_labels: the target's label for "
                "each of the model's classes, in the model's order."
            )
        classes, stated = found, None
    if scores is not None and (stated is None or stated != own):
        position = [classes.index(label) if label in classes else -1 for label in found]
        _check_order(classes, np.array([*position, -1])[labels], scores)
    return classes


def _mask_order(
    labels: Ints, n_found: int, scores: Callable[[Ints], Floats] | None, is_likely: bool
) -> tuple[bool, bool]:
    """A mask such as `y == 0` may stand for either of two classes, so the predictions say which.

    `is_likely` says that the second class is 1 and so most likely True; it then takes clear evidence to turn.
    """
    if scores is None or n_found < 2:
        return False, True
    fit, _ = _rank_fit(2, labels, scores)
    return (True, False) if fit[1, 1] < (-_CLEAR_FIT if is_likely else 0) else (False, True)


def _given_labels(class_labels: Sequence[Label], reader: Reader | OwnClasses) -> tuple[Label, ...]:
    given = tuple(map(plain_label, [class_labels] if isinstance(class_labels, str) else class_labels))
    if len(given) != reader.n_classes or len(set(given)) != len(given):
        raise RulewoodError(
            f"The model has {reader.n_classes} classes, but class_labels is {listing(given)}. "
            "Pass a different label for each class, in the model's order."
        )
    if reader.classes and given != reader.classes and set(given) == set(reader.classes):
        raise RulewoodError(
            f"The model has its own labels, in the order {listing(reader.classes)}. Leave out class_labels."
        )
    return given


def _rank_fit(n_classes: int, labels: Ints, scores: Callable[[Ints], Floats]) -> tuple[Floats, Ints]:
    """The rank-sum statistic of class i's rows in score column j, on a sample; and each class's rows in it."""
    random = np.random.default_rng(0)
    members = [np.flatnonzero(labels == position) for position in range(n_classes)]
    sample = np.concatenate(
        [random.choice(rows, min(len(rows), _ROWS_PER_CLASS), replace=False) for rows in members]
    )
    ranks = pd.DataFrame(scores(sample)).rank().to_numpy() - (len(sample) + 1) / 2
    is_member = labels[sample] == np.arange(n_classes)[:, None]
    count = is_member.sum(axis=1, keepdims=True)
    spread = np.sqrt(count * (len(sample) - count) / (len(sample) - 1) * ranks.var(axis=0))
    return (is_member @ ranks) / np.where(spread > 0, spread, np.inf), count


def _check_order(classes: tuple[Label, ...], labels: Ints, scores: Callable[[Ints], Floats]) -> None:
    """Raise if the labels clearly fit the score columns better in another order."""
    if np.count_nonzero(np.bincount(labels + 1)[1:]) < 2:
        return
    fit, count = _rank_fit(len(classes), labels, scores)
    if (fit.argmax(axis=1) == np.arange(len(classes))).all():
        return

    from scipy.optimize import linear_sum_assignment

    _, best = linear_sum_assignment(fit, maximize=True)
    moved = np.flatnonzero((best != np.arange(len(classes))) & (count[:, 0] > 0))
    if not len(moved):
        return
    better = fit[moved, best[moved]].mean()
    if better > _CLEAR_FIT and better - fit[moved, moved].mean() > _CLEAR_GAIN:
        raise RulewoodError(
            f"With its classes read as {listing(classes)}, the model's predictions contradict the target. "
            f"If it was trained that way, pass class_labels={[classes[i] for i in np.argsort(best)]!r}; "
            "otherwise check that this is its target."
        )
