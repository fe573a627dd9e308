"""Which rows are Test: a holdout's, those that the user marked, the latest half, or a seeded half."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from rulewood.arrays import Bools, Ints
from rulewood.errors import RulewoodError, listing
from rulewood.frames.cells import without_blanks
from rulewood.frames.repeats import copy_groups
from rulewood.frames.split_values import find_test_rows
from rulewood.frames.splits import held_out_half, latest_half
from rulewood.frames.targets import NO_LABEL
from rulewood.frames.times import NO_TIME, time_ranks
from rulewood.notes import Note
from rulewood.rules import Columns
from rulewood_sql.sources.base import SplitSpec
from rulewood_sql.sources.intake import Intake

Split = tuple[Bools, tuple[str, ...]]
"""Which rows are Test, and what a reader should know of how they were chosen."""

_COPIES_NOTE = (
    "The {rows:,} rows are copies of {distinct:,}. Copies stay on one side of the split, and count as one in Test "
    "bounds and p-values."
)


def split_rows(intake: Intake, labels: Ints, group_column: str | None, features: list[str]) -> Split:
    spec, frame = SplitSpec.of(intake.request, group_column), intake.frame
    if spec.has_holdout:
        is_test = np.arange(len(labels)) >= intake.n_data_rows
        if not _share_a_label(labels, ~is_test, is_test):
            raise RulewoodError(
                "No row of the holdout has a label that the data has too. Fill its target, spelled as in the data."
            )
        return is_test, ()
    if spec.split_column is not None:
        name, split = spec.split_column, _by_marks(intake, without_blanks(frame[spec.split_column]))
    elif spec.time_column is not None:
        name, split = spec.time_column, _by_time(without_blanks(frame[spec.time_column]), labels)
    else:
        return seeded_half(frame, labels, group_column, features)
    check_sides(name, labels, ~split[0], split[0])
    return split


def seeded_half(
    frame: pd.DataFrame, labels: Ints, group_column: str | None, features: Sequence[str]
) -> Split:
    """Half of each class, with every group, or else all copies of a row, on one side."""
    copies = copy_groups(Columns(frame), features, labels) if group_column is None else None
    if copies is None:
        return _at_random(frame, labels, group_column), ()
    note = Note(_COPIES_NOTE.format(rows=len(copies), distinct=copies.max() + 1), "split")
    return held_out_half(labels, copies), (note,)


def check_sides(name: str, labels: Ints, is_train: Bools, is_test: Bools) -> None:
    """Refuse a split by the column `name` that leaves nothing to learn or to check."""
    if len(set(np.unique(labels[is_train])) - {NO_LABEL}) < 2 or not _share_a_label(
        labels, is_train, is_test
    ):
        raise RulewoodError(
            f"Split by {name!r}, the Train rows lack two classes, or no Test row has one of theirs. Check that "
            "rows of both sides are labelled, and that this column does not depend on the target."
        )


def _share_a_label(labels: Ints, is_train: Bools, is_test: Bools) -> bool:
    return bool((np.intersect1d(labels[is_test], labels[is_train]) != NO_LABEL).any())


def _by_marks(intake: Intake, marks: "pd.Series[Any]") -> Split:
    is_test = find_test_rows(marks, intake.request.test_value)
    test, train = (listing(marks[side].dropna().unique().tolist(), 5) for side in (is_test, ~is_test))
    unmarked = int(marks.isna().sum())
    rest = " and ".join(filter(None, [train, f"{unmarked:,} rows with no mark" if unmarked else ""]))
    return is_test, (Note(f"By {marks.name!r}, Test is {test}; Train is {rest}.", "split"),)


def _by_time(times: "pd.Series[Any]", labels: Ints) -> Split:
    ranks = time_ranks(times)
    is_test = latest_half(ranks, labels != NO_LABEL)
    if not is_test.any():
        raise RulewoodError(
            f"time_column {times.name!r} has fewer than two different times on the labelled rows, so none are "
            "later than others. Name a finer one, or leave it out."
        )
    first = times.iloc[int(np.argmax(ranks == ranks[is_test].min()))]
    notes = [f"Test is the rows with {times.name!r} from {str(first)[:40]} on."]
    if undated := int((ranks == NO_TIME).sum()):
        notes.append(
            f"{undated:,} rows have no {times.name!r}. They are Train, as Test must be known to be later."
        )
    return is_test, tuple(Note(note, "split") for note in notes)


def _at_random(frame: pd.DataFrame, labels: Ints, group_column: str | None) -> Bools:
    if group_column is None:
        return held_out_half(labels)
    is_test = held_out_half(labels, pd.factorize(frame[group_column])[0])
    if not is_test.any():
        raise RulewoodError(
            f"{group_column!r} has too few groups to hold half of them back. Name a finer group_column, "
            "or give `holdout` rows."
        )
    return is_test
