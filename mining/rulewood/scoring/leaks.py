"""Test rows that are no fresh evidence, because their group is in Train and tends to keep its label."""

import math
from typing import NamedTuple

import numpy as np

from rulewood.arrays import Bools, Floats, Ints
from rulewood.notes import Note
from rulewood.rules.ruleset import first_fired
from rulewood.scoring.tally import Tally

# In standard errors, and as a correlation: from here Train labels clearly tell a group's Test labels.
_CLEAR = 2.0
_LEAST_CORRELATION = 0.05


class _Grouped(NamedTuple):
    """Cells of like rows."""

    group: Ints
    label: Ints
    first_rule: Ints
    rows: Ints
    """How many labelled rows each entry stands for."""

    def only(self, kept: Bools) -> "_Grouped":
        return _Grouped(*(column[kept] for column in self))


def leaking_group_cells(train: Tally, test: Tally, n_rules: int) -> Bools | None:
    """Find the Test cells of groups that Train has too, if labels stick to groups beyond what the rules explain.

    A rule that merely recognises such a group passes Test. Where labels do not stick, those rows are fair
    evidence, and in monthly snapshots they are often the only Test rows there are.
    """
    if train.group is None or test.group is None:
        return None
    return _leaking_groups(
        _Grouped(train.group, train.label, first_fired(train.fired[:, :n_rules]), train.rows),
        _Grouped(test.group, test.label, first_fired(test.fired[:, :n_rules]), test.rows),
    )


def _leaking_groups(train: _Grouped, test: _Grouped) -> Bools | None:
    rows = np.bincount(train.group, train.rows, minlength=test.group.max(initial=0) + 1)
    shared: Bools = rows[test.group] > 0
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


def _unexplained(cells: _Grouped, code: int) -> Floats:
    outcome, rule = cells.label == code, cells.first_rule + 1
    rates = np.bincount(rule, outcome * cells.rows) / np.maximum(np.bincount(rule, cells.rows), 1)
    return np.asarray(outcome - rates[rule], dtype=np.float64)


def group_leakage_note(n_rows: int, group_column: str | None) -> Note:
    """Say which Test rows are no evidence. With no column, the groups are copies of one row."""
    cause = (
        "are copies of Train rows"
        if group_column is None
        else f"have a {group_column!r} that is in Train and tends to keep its label"
    )
    return Note(
        f"{n_rows:,} Test rows {cause}. Test numbers include them and flatter; verdicts and p-values rest on the "
        "other Test rows alone.",
        "group_leakage",
    )
