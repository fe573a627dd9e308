"""Labels as codes, and the class that is mined by default."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from rulewood.arrays import Ints
from rulewood.errors import RulewoodError, listing
from rulewood.rules.columns import Label, label_order, plain_label

NO_LABEL = -1
MAX_CLASSES = 200

_TRUE_BY_FALSE = {"0": "1", "false": "true", "no": "yes", "good": "bad"}


def encode_labels(*targets: Any) -> tuple[tuple[Label, ...], list[Ints]]:
    """The sorted classes of all the targets, and for each target every row's position in them.

    A missing or blank label gets NO_LABEL.
    """
    factorized = [pd.factorize(_as_series(target)) for target in targets]
    found = [[_whole(plain_label(value)) for value in values.tolist()] for _, values in factorized]
    distinct = {label for labels in found for label in labels if str(label).strip()}
    if len(distinct) > MAX_CLASSES:
        raise RulewoodError(
            f"The target has {len(distinct):,} different values, and the limit is {MAX_CLASSES} classes. "
            "For an amount, mine a yes/no target such as price > 500000."
        )
    classes = tuple(sorted(distinct, key=label_order))
    if len({isinstance(label, str) for label in classes}) > 1:
        raise RulewoodError(f"The labels mix text and numbers: {listing(classes)}. Spell them all one way.")
    _check_no_initials(classes)
    position = {label: index for index, label in enumerate(classes)}
    return classes, [
        np.array([*(position.get(label, NO_LABEL) for label in labels), NO_LABEL], dtype=np.int16)[codes]
        for labels, (codes, _) in zip(found, factorized, strict=True)
    ]


def default_class(classes: Sequence[Label], labels: Ints) -> Label | None:
    """Of two classes, the second of 0/1, False/True, no/yes or good/bad, else the rarer. None for more."""
    counts = np.bincount(labels[labels != NO_LABEL], minlength=len(classes))
    present = np.flatnonzero(counts)
    if len(present) < 2:
        held = f"only the label {classes[present[0]]!r}" if len(present) else "no labels"
        raise RulewoodError(f"The mining rows have {held}. Rules need rows of at least two classes.")
    if len(present) > 2:
        return None
    first, second = classes[int(present[0])], classes[int(present[1])]
    for false, true in ((first, second), (second, first)):
        if _TRUE_BY_FALSE.get(str(false).casefold()) == str(true).casefold():
            return true
    return first if counts[present[0]] < counts[present[1]] else second


def find_class(wanted: Label, classes: Sequence[Label]) -> Label:
    """The class that the user means, also when typed as text ("1" for 1) or in another letter case."""
    if wanted in classes:
        return classes[classes.index(wanted)]
    spelled_alike = [label for label in classes if str(label).casefold() == str(wanted).strip().casefold()]
    if len(spelled_alike) != 1:
        raise RulewoodError(f"{wanted!r} is not a class of the target. Use one of {listing(classes)}.")
    return spelled_alike[0]


def _check_no_initials(classes: Sequence[Label]) -> None:
    """Refuse a yes/no target that has both a word and its initial, which would be mined as two classes."""
    spelled = {str(label).strip().casefold(): label for label in classes}
    words = ("yes", "no", "true", "false")
    if spelled.keys() <= {*words, *(word[0] for word in words)}:
        for word in words:
            if word in spelled and word[0] in spelled:
                raise RulewoodError(
                    f"The target holds both {spelled[word]!r} and {spelled[word[0]]!r}, which would be two "
                    "classes. Spell each class one way."
                )


def _as_series(target: Any) -> "pd.Series[Any]":
    if isinstance(target, str):
        raise RulewoodError(f"y takes the labels themselves, not a name. Pass table.pop({target!r}).")
    if np.ndim(target) == 2 and np.shape(target)[1] == 1:
        target = np.asarray(target)[:, 0]
    if np.ndim(target) != 1:
        raise RulewoodError(f"The labels must be one column, but their shape is {np.shape(target)}.")
    return pd.Series(target)


def _whole(label: Label) -> Label:
    # One empty cell turns a column of 0 and 1 into floats.
    return int(label) if isinstance(label, float) and label.is_integer() else label
