"""Dividing a labelled batch into Train and Test.

A batch is mined for what is new in it, which may have begun on any of its days. Were its latest half Test, as a
model's is, the search might never see it. So by default both sides span the whole batch.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from rulewood.arrays import Bools, Ints
from rulewood.errors import RulewoodError
from rulewood.frames.cells import without_blanks
from rulewood.frames.splits import interleaved_half
from rulewood.frames.targets import NO_LABEL
from rulewood.frames.times import read_times, time_ranks
from rulewood.notes import Note
from rulewood_sql.sources.splitting import seeded_half
from rulewood_sql.sources.timeline import Sides, split_at, unripe_rows

# With fewer, one time is so large a part of the batch that an attack could fall on one side alone.
_LEAST_TIMES = 16


@dataclass(frozen=True, eq=False)
class BatchRoles:
    """What decides how a batch is divided."""

    name: str
    features: Sequence[str]
    group_column: str | None
    times: "pd.Series[Any] | None"
    label_delay: int | None
    """In seconds."""
    positive: int | None
    """The positive class's code."""


def split_batch(frame: pd.DataFrame, labels: Ints, roles: BatchRoles, test_from: str | None) -> Sides:
    """Choose the sides among the rows whose label is known. Raises if that leaves nothing to learn or to check."""
    known, notes = _known(labels, roles)
    labels = np.where(known, labels, NO_LABEL)
    if len(np.unique(labels[known])) < 2:
        raise RulewoodError(
            f"All {known.sum():,} labelled rows of the batch {roles.name!r} have one class, so no rule can tell "
            "classes apart. If only the positives are marked, fill in the others, and replace the batch."
        )
    if test_from is not None:
        assert roles.times is not None
        sides = split_at(roles.times, labels, test_from, roles.label_delay, rest="left out")
    else:
        is_test, how = _spanning_half(frame, labels, roles)
        sides = Sides(~is_test, is_test, how)
    is_train, is_test = sides.is_train & known, sides.is_test & known
    if min(len(np.unique(labels[side])) for side in (is_train, is_test)) < 2:
        rarest = int(np.unique(labels[known], return_counts=True)[1].min())
        raise RulewoodError(
            f"The batch {roles.name!r} cannot be split so that Train and Test each have two classes: its rarest "
            f"has {rarest:,} of {known.sum():,} labelled rows. Give score_data a longer period as one batch"
            f"{', or move test_from' if test_from else ''}."
        )
    counts = (
        f"These numbers rest on the batch {roles.name!r} alone: {is_train.sum():,} of its rows are Train and "
        f"{is_test.sum():,} are Test."
    )
    note = Note(" ".join([counts, *sides.notes, *notes]), "split")
    return replace(sides, is_train=is_train, is_test=is_test, notes=(note,))


def _known(labels: Ints, roles: BatchRoles) -> tuple[Bools, list[str]]:
    """The labelled rows, less the last `label_delay` if its positives have clearly not all been reported."""
    known: Bools = labels != NO_LABEL
    if roles.times is None or not roles.label_delay or roles.positive is None:
        return known, []
    times = read_times(without_blanks(roles.times))
    if times.isna().all():
        return known, []
    _, young, usual = unripe_rows(times, labels, roles.positive, roles.label_delay, known)
    if usual is None:
        return known, ["Labels younger than label_delay count as given."]
    return known & ~young, [
        f"The last {young.sum():,} rows are left out: they are younger than label_delay, and have too few positives "
        "for their labels to be final."
    ]


def _spanning_half(frame: pd.DataFrame, labels: Ints, roles: BatchRoles) -> tuple[Bools, tuple[str, ...]]:
    if roles.group_column is None and roles.times is not None:
        ranks, known = time_ranks(without_blanks(roles.times)), labels != NO_LABEL
        if len(np.unique(ranks[known & (ranks >= 0)])) >= _LEAST_TIMES:
            return interleaved_half(ranks, known), (
                f"Short stretches of {roles.times.name!r} go whole to one side or the other, so that both see "
                "what began late. For a Test that is later than Train, give test_from.",
            )
    is_test, notes = seeded_half(frame, labels, roles.group_column, roles.features)
    whole = "" if roles.group_column is None else f", with each {roles.group_column!r} whole on one side"
    return is_test, (f"Test is a seeded half{whole}.", *notes)
