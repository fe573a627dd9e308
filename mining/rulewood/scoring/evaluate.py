"""Evaluating a rule set. Every path that gives Test numbers or verdicts goes through `evaluate`.

The guards against false confirmation, and where each is applied:

- Rows of one group, or copies of one row, count as less than independent rows. They carry one group number, which
  `RowCounter` gives to rows in memory and `tally_query` to rows in a database.
- Test rows whose group is in Train and keeps its label are no evidence for a verdict, unless the groups recur.
- Labels that the model may have trained on give no verdict at all.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from rulewood.arrays import Ints, Map
from rulewood.config import RulesConfig
from rulewood.frames.repeats import copy_groups, row_hashes
from rulewood.frames.splits import group_numbers
from rulewood.notes import code_of
from rulewood.rules import Columns, RuleSet
from rulewood.scoring.leaks import group_leakage_note, leaking_group_cells
from rulewood.scoring.measure import with_test_numbers, with_train_numbers
from rulewood.scoring.tally import Tally, Truth, tally_set
from rulewood.scoring.truth import Side
from rulewood.scoring.verdicts import with_verdicts


@dataclass(frozen=True)
class Counts:
    """Where a set's rules and their alternatives fire. A group has the same number on both sides."""

    train: Tally | None
    """None leaves the set's Train numbers as they are."""
    test: Tally | None
    groups_are_copies: bool = False
    model_average_precision: float | None = None


def evaluate(ruleset: RuleSet, counts: Counts) -> RuleSet:
    """Measure a set on Train and Test, and judge its rules on the Test rows that are fair evidence.

    P-values are left unadjusted, since `adjust_p_values` spans all the sets of a call.
    """
    train, test = counts.train, counts.test
    ruleset = replace(
        ruleset, notes=tuple(note for note in ruleset.notes if code_of(note) != "group_leakage")
    )
    if train is not None:
        ruleset = with_train_numbers(ruleset, train)
    if test is None:
        return ruleset
    if ruleset.holdout_basis == "split_model_may_have_seen":
        return with_test_numbers(ruleset, test, None)
    ruleset = with_test_numbers(ruleset, test, counts.model_average_precision)
    leaking = (
        None if train is None or ruleset.groups_recur else leaking_group_cells(train, test, len(ruleset))
    )
    if leaking is None:
        return with_verdicts(ruleset, test)
    group_column = None if counts.groups_are_copies else ruleset.group_column or "group_column"
    note = group_leakage_note(int(test.rows[leaking].sum()), group_column)
    return with_verdicts(replace(ruleset, notes=(*ruleset.notes, note)), test.without(leaking))


class RowCounter:
    """Counts any number of sets for one class on Train and Test rows that are in memory."""

    def __init__(
        self,
        train: Side | None,
        test: Side | None,
        config: RulesConfig,
        features: Sequence[str],
        score_threshold: float | None = None,
    ) -> None:
        """Rows that are equal in all the `features` may be copies of one row. With none, no row is a copy."""
        sides = [side for side in (train, test) if side is not None]
        group_column = sides[0].group_column
        self._has_copies = (
            group_column is None
            and test is not None
            and len(features) > 0
            and copy_groups(test.columns, features, test.class_codes) is not None
        )
        self._truths: dict[Side, Truth] = {side: side.truth(config, score_threshold) for side in sides}
        if group_column is not None or self._has_copies:
            for side, group in zip(sides, _shared_groups(sides, group_column, features), strict=True):
                self._truths[side] = replace(self._truths[side], group=group)
        self._train, self._test = train, test
        self._of_model = None if test is None else test.model_average_precision(self._truths[test])

    @property
    def train_rows(self) -> tuple[Columns, Truth]:
        assert self._train is not None
        return self._train.columns, self._truths[self._train]

    def count(self, ruleset: RuleSet, each: Map = map) -> Counts:
        train, test = (
            None if side is None else tally_set(ruleset, side.columns, self._truths[side], each)
            for side in (self._train, self._test)
        )
        return Counts(train, test, self._has_copies, self._of_model)

    def count_test_by_row(self, ruleset: RuleSet) -> Counts:
        """Count as `count` does, but with a cell for each Test row, so that each keeps its own value."""
        counts = self.count(ruleset)
        if self._test is None or (truth := self._truths[self._test]).group is not None:
            return counts
        apart = replace(truth, group=np.arange(len(truth.label)))
        return replace(counts, test=replace(tally_set(ruleset, self._test.columns, apart), group=None))


def _shared_groups(sides: Sequence[Side], group_column: str | None, features: Sequence[str]) -> list[Ints]:
    """Number the groups, or with no column the distinct rows, across the sides."""
    keys = [
        pd.Series(row_hashes(side.columns, features))
        if group_column is None
        else side.columns.series(group_column)
        for side in sides
    ]
    return np.split(group_numbers(pd.concat(keys)), np.cumsum([len(key) for key in keys])[:-1])
