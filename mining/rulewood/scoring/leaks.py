"""Test rows that are no fresh evidence, because their group is in Train and tends to keep its label."""

import math

import numpy as np
import pandas as pd

from rulewood.arrays import Bools, Floats, Ints
from rulewood.rules import RuleSet
from rulewood.scoring.truth import Side

# In standard errors, and as a correlation: from here Train labels clearly tell a group's Test labels.
_CLEAR = 2.0
_LEAST_CORRELATION = 0.05


def remembered_rows(ruleset: RuleSet, train: Side, test: Side, group_column: str | None) -> Bools | None:
    """The Test rows of groups that Train has too, if labels stick to groups beyond what the rules explain.

    A rule that merely recognises such a group passes Test. Where labels do not stick, those rows are fair
    evidence, and in monthly snapshots they are often the only Test rows there are.
    """
    if group_column is None:
        return None
    group, _ = pd.factorize(pd.concat([side.columns.series(group_column) for side in (train, test)]))
    train_group, test_group = group[: len(train.label)], group[len(train.label) :]
    known = train.labelled & (train_group >= 0)
    rows = np.bincount(train_group[known], minlength=group.max() + 1)
    shared: Bools = np.append(rows > 0, False)[test_group] & test.labelled
    if not shared.any():
        return None
    least = max(_LEAST_CORRELATION, _CLEAR / math.sqrt(len(np.unique(test_group[shared]))))
    train_rule, test_rule = (
        ruleset.first_match(train.columns)[known],
        ruleset.first_match(test.columns)[shared],
    )
    for code in np.unique(test.label[shared]):
        surplus = np.bincount(
            train_group[known], _unexplained(train.label[known] == code, train_rule), len(rows)
        )
        expected, found = (
            (surplus / np.maximum(rows, 1))[test_group[shared]],
            _unexplained(test.label[shared] == code, test_rule),
        )
        if expected @ found > least * np.linalg.norm(expected) * np.linalg.norm(found):
            return shared
    return None


def _unexplained(outcome: Bools, first_rule: Ints) -> Floats:
    rates = np.bincount(first_rule + 1, outcome) / np.maximum(np.bincount(first_rule + 1), 1)
    return np.asarray(outcome - rates[first_rule + 1], dtype=np.float64)


def remembered_note(remembered: Bools | None, group_column: str | None) -> tuple[str, ...]:
    if remembered is None:
        return ()
    return (
        f"{int(remembered.sum()):,} Test rows have a {group_column!r} that is in Train and tends to keep its label. "
        "Test numbers include them and flatter; verdicts and p-values rest on the other Test rows alone.",
    )
