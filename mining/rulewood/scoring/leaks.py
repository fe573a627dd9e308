"""Test rows that are no fresh evidence, because their group is in Train and tends to keep its label."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from rulewood.arrays import Bools, Floats, Ints
from rulewood.rules import RuleSet
from rulewood.scoring.truth import Side

# In standard errors, and as a correlation: from here Train labels clearly tell a group's Test labels.
_CLEAR = 2.0
_LEAST_CORRELATION = 0.05


class Grouped(NamedTuple):
    """Rows, or cells of like rows."""

    group: Ints
    """Negative for none."""
    label: Ints
    first_rule: Ints
    rows: Ints
    """How many labelled rows each entry stands for."""

    def only(self, kept: Bools) -> "Grouped":
        return Grouped(*(column[kept] for column in self))


def remembered_rows(ruleset: RuleSet, train: Side, test: Side, group_column: str | None) -> Bools | None:
    """The Test rows of groups that Train has too, if labels stick to groups beyond what the rules explain.

    A rule that merely recognises such a group passes Test. Where labels do not stick, those rows are fair
    evidence, and in monthly snapshots they are often the only Test rows there are.
    """
    if group_column is None:
        return None
    group, _ = pd.factorize(pd.concat([side.columns.series(group_column) for side in (train, test)]))
    sides = [
        Grouped(groups, side.label, ruleset.first_match(side.columns), side.labelled.astype(np.int8))
        for side, groups in zip((train, test), np.split(group, [len(train.label)]), strict=True)
    ]
    return remembered_cells(*sides)


def remembered_cells(train: Grouped, test: Grouped) -> Bools | None:
    """As `remembered_rows`, for rows that may be counted into cells."""
    train = train.only((train.rows > 0) & (train.group >= 0))
    rows = np.bincount(train.group, train.rows, minlength=test.group.max(initial=0) + 1)
    shared: Bools = np.append(rows > 0, False)[test.group] & (test.rows > 0)
    if not shared.any():
        return None
    test = test.only(shared)
    least = max(_LEAST_CORRELATION, _CLEAR / math.sqrt(len(np.unique(test.group))))
    for code in np.unique(test.label):
        surplus = np.bincount(train.group, train.rows * _unexplained(train, code), len(rows))
        expected, found = (surplus / np.maximum(rows, 1))[test.group], _unexplained(test, code)
        if test.rows @ (expected * found) > least * math.sqrt(
            (test.rows @ expected**2) * (test.rows @ found**2)
        ):
            return shared
    return None


def _unexplained(cells: Grouped, code: int) -> Floats:
    outcome, rule = cells.label == code, cells.first_rule + 1
    rates = np.bincount(rule, outcome * cells.rows) / np.maximum(np.bincount(rule, cells.rows), 1)
    return np.asarray(outcome - rates[rule], dtype=np.float64)


def remembered_note(remembered: Bools | Ints | None, group_column: str | None) -> tuple[str, ...]:
    if remembered is None:
        return ()
    return (
        f"{int(remembered.sum()):,} Test rows have a {group_column!r} that is in Train and tends to keep its label. "
        "Test numbers include them and flatter; verdicts and p-values rest on the other Test rows alone.",
    )
