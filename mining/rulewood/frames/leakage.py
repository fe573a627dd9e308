"""Columns that give the target away, which usually means that they were filled in after the outcome."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from rulewood.arrays import Ints
from rulewood.frames.targets import NO_LABEL
from rulewood.rules import Label

_SAMPLE_ROWS = 10_000
_FEWEST_ROWS = 20
# With two equal classes, this is a column that alone gets 98% of the rows right.
_NEARLY_DECIDES = 0.92
_LOG_CHANCE = math.log(1e-9)


def find_giveaways(
    frame: pd.DataFrame, names: Sequence[str], labels: Ints, classes: Sequence[Label]
) -> dict[str, str]:
    """Each such column among `names`, with the reason. Only rows with a label are read."""
    rows = _sample(labels)
    if len(rows) < _FEWEST_ROWS:
        return {}
    sampled, commonest = labels[rows], int(np.bincount(labels[labels != NO_LABEL]).argmax())
    found = {}
    for name in names:
        codes = _codes(frame[name].take(rows))
        if reason := _decides(codes, sampled) or _marks_one_class(codes, sampled, classes, commonest):
            found[name] = reason
    return found


def _sample(labels: Ints) -> Ints:
    """Up to as many rows of each class, so that a rare one is not lost, and shuffled."""
    random = np.random.default_rng(0)
    present = np.flatnonzero(np.bincount(labels[labels != NO_LABEL]))
    members = (np.flatnonzero(labels == code) for code in present)
    taken = [
        random.choice(rows, min(len(rows), _SAMPLE_ROWS // len(present)), replace=False) for rows in members
    ]
    return random.permutation(np.concatenate(taken))


def _codes(column: "pd.Series[Any]") -> Ints:
    """0 for missing. Numbers keep their order; labels get that of the shuffled rows, which says nothing."""
    if pd.api.types.is_numeric_dtype(column):
        numbers = column.to_numpy(dtype=np.float64, na_value=np.nan)
        codes = np.where(np.isnan(numbers), -1, np.unique(numbers, return_inverse=True)[1])
    else:
        codes = pd.factorize(column)[0]
    return (codes + 1).astype(np.int16)


def _decides(codes: Ints, labels: Ints) -> str | None:
    """Sorted by a column that decides it, the label hardly ever changes from one row to the next."""
    counts = np.bincount(labels)
    n_classes = np.count_nonzero(counts)
    by_chance = len(labels) - (counts**2).sum() / len(labels) - (n_classes - 1)
    changes = np.count_nonzero(np.diff(labels[np.argsort(codes, kind="stable")])) - (n_classes - 1)
    if by_chance < _FEWEST_ROWS / 2:
        return None
    n_values = np.count_nonzero(np.bincount(codes))
    if 2 * n_values <= len(labels) and changes < n_values:
        label_of = np.zeros(codes.max() + 1, dtype=labels.dtype)
        label_of[codes] = labels
        if n_values <= by_chance / 2 and (label_of[codes] == labels).all():
            return (
                "is a copy or recoding of the target" if n_values == n_classes else "alone decides the label"
            )
    return "alone nearly decides the label" if changes <= (1 - _NEARLY_DECIDES) * by_chance else None


def _marks_one_class(codes: Ints, labels: Ints, classes: Sequence[Label], commonest: int) -> str | None:
    """Half or more of one class, and no other row, differs from the rest: a refund, or a closing date."""
    values, counts = np.bincount(codes), np.bincount(labels)
    marks = {
        "is filled in": codes > 0,
        "is missing": codes == 0,
        "differs from its usual value": codes != values.argmax(),
    }
    common = [code for code in np.argsort(-values)[:8] if code and values[code] >= _FEWEST_ROWS / 2]
    for how, marked in [*marks.items(), *(("has one of its values", codes == code) for code in common)]:
        held = labels[marked]
        if not len(held) or held.min() != held.max():
            continue
        code = int(held[0])
        # A large group that is safe from a rare outcome is an ordinary finding.
        if code == commonest and how not in ("is filled in", "is missing"):
            continue
        if 2 * len(held) >= counts[code] and len(held) * math.log(counts[code] / len(labels)) < _LOG_CHANCE:
            return f"{how} only for class {classes[code]!r}"
    return None
