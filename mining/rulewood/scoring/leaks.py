"""Test rows that are no fresh evidence, because their group is in Train and tends to keep its label."""

import math

import numpy as np
import pandas as pd

from rulewood.arrays import Bools, Ints
from rulewood.frames.targets import NO_LABEL
from rulewood.rules import Columns

# In standard errors, and as a correlation: from here Train labels clearly tell a group's Test labels.
_CLEAR = 2.0
_LEAST_CORRELATION = 0.05


def remembered_rows(
    train: Columns, train_label: Ints, test: Columns, test_label: Ints, group_column: str
) -> Bools | None:
    """The Test rows of groups that Train has too, if their labels follow those groups' Train labels; else None.

    A rule that merely recognises such a group passes Test. Where labels do not stick to groups, as in most
    monthly snapshots, those rows are fair evidence, and often the only Test rows there are.
    """
    group, _ = pd.factorize(pd.concat([train.series(group_column), test.series(group_column)]))
    train_group, test_group = group[: len(train)], group[len(train) :]
    known = (train_label != NO_LABEL) & (train_group >= 0)
    rows = np.bincount(train_group[known], minlength=group.max() + 1)
    shared: Bools = np.append(rows > 0, False)[test_group] & (test_label != NO_LABEL)
    least = max(_LEAST_CORRELATION, _CLEAR / math.sqrt(max(len(np.unique(test_group[shared])), 1)))
    for code in np.unique(test_label[shared]):
        rate = np.bincount(train_group[known], train_label[known] == code, len(rows))[test_group[shared]]
        expected, found = rate / rows[test_group[shared]], test_label[shared] == code
        if expected.std() > 0 and found.std() > 0 and np.corrcoef(expected, found)[0, 1] > least:
            return shared
    return None


def remembered_note(remembered: Bools | None, group_column: str | None) -> tuple[str, ...]:
    if remembered is None:
        return ()
    return (
        f"{int(remembered.sum()):,} Test rows have a {group_column!r} that is in Train and tends to keep its label. "
        "Test numbers include them and flatter; verdicts and p-values rest on the other Test rows alone.",
    )
