"""From Train's rows and a batch's to the dataset in which rules tell the two apart."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from rulewood.arrays import Bools, Floats, Ints
from rulewood.change.entities import (
    Clumps,
    Ties,
    clumping,
    comes_and_goes,
    comes_in_clumps,
    held_out_entities,
)
from rulewood.change.evidence import ChangeDataset, Evidence
from rulewood.change.time_columns import week_weights
from rulewood.dataset import Rows
from rulewood.errors import RulewoodError, listing
from rulewood.frames.align import align_frame
from rulewood.frames.features import Feature
from rulewood.frames.orders import Orders, with_orders
from rulewood.frames.repeats import copy_groups
from rulewood.frames.splits import group_numbers, held_out_half
from rulewood.frames.times import time_ranks
from rulewood.models.ensemble import Ensemble
from rulewood.models.training import train_model
from rulewood.rules import Columns
from rulewood.rules.shares import DIRECTIONS, GREW, SHRANK
from rulewood.search.sample import stratified

LEAST_ROWS = 100
"""Half are searched and half check, and a verdict takes 20 rows."""

_MOST_TREE_ROWS = 40_000
# Of the rows. A batch of a whole week may still lack its first or last hour.
_LEAST_NOTED = 0.05
_SECONDS_A_DAY = 86_400


@dataclass(frozen=True, eq=False)
class Events:
    """What more is known of rows that are an event log."""

    train_times: "pd.Series[Any]"
    batch_times: "pd.Series[Any]"
    entities: Sequence[str]
    """Columns of both tables."""
    history: Ties
    """Those of the `entities` whose history each column reads."""
    look_back: Mapping[str, int | None]
    """How many seconds of the past each column reads, or None for all."""


def check_size(n_rows: int, what: str) -> None:
    if n_rows < LEAST_ROWS:
        raise RulewoodError(
            f"{what} has {n_rows:,} rows, too few to tell a change from chance. "
            f"Kind 'change' needs at least {LEAST_ROWS}."
        )


def change_dataset(
    train: pd.DataFrame,
    batch: pd.DataFrame,
    features: Sequence[Feature],
    fingerprint: str,
    *,
    left_out: Collection[str] = (),
    group_column: str | None = None,
    events: Events | None = None,
    orders: Orders | None = None,
    row_ids: Ints | None = None,
    notes: Sequence[str] = (),
) -> ChangeDataset:
    """Label each row by where it came from, and halve both tables into rows to search and rows to check on.

    Every row is kept, unweighted, so shares are exact and Fisher's test holds however unequal the sizes are. A group,
    or a row with its copies, stays on one side. In a log, some of each entity are kept from the search instead.
    `row_ids` are Train's and then the batch's. `fingerprint` stands for all the other arguments.
    """
    check_size(len(train), "Train")
    check_size(len(batch), "The batch")
    names = [each.name for each in features if each.kind != "series"]
    compared = [each for each in features if each.name in names and each.name not in left_out]
    if not compared:
        raise RulewoodError(
            "No column is left to compare: each is a series, is excluded, or moves with time."
        )
    groups = [group_column] if group_column else []
    frame = _joined(train, batch, features, [*groups, *(events.entities if events else ())], orders or {})
    labels = np.repeat([DIRECTIONS.index(SHRANK), DIRECTIONS.index(GREW)], [len(train), len(batch)])
    in_batch = np.arange(len(frame)) >= len(train)
    times = time_ranks(events.train_times) if events else np.zeros(len(train), dtype=np.intp)
    old = frame.iloc[: len(train)]
    ties = _ties(old, compared, groups, events, times)
    keys = sorted({name for each in ties.values() for name in each})
    if keys == groups:
        whole = (
            group_numbers(frame[group_column]) if group_column else copy_groups(Columns(frame), names, labels)
        )
        checks = held_out_half(labels, whole)
        held = dict.fromkeys(groups, checks)
    else:
        held = held_out_entities(frame, keys, in_batch)
        checks = np.logical_or.reduce(list(held.values()))

    def side(chosen: Bools) -> Rows:
        if len(np.unique(labels[chosen])) < 2:
            raise RulewoodError(
                "The rows of Train or of the batch are nearly all one group, or copies of one row, so none "
                "can be kept back to check a change on."
            )
        ids = None if row_ids is None else row_ids[chosen]
        return Rows(frame[chosen].reset_index(drop=True), labels[chosen], row_ids=ids)

    searched, checked = side(~checks), side(checks)
    trees = _trees(searched.frame, compared, searched.labels)
    fitted = {each.name: each for each in trees.features}
    weights = np.ones(len(frame))
    periods: dict[str, Ints] = {}
    sizes: dict[str, float] = {}
    if events:
        weights[~in_batch] = week_weights(events.train_times, events.batch_times)
        periods = _periods(old, compared, events, times, checks)
        is_searched = ~checks[~in_batch]
        sizes = _clump_sizes(old[is_searched], compared, ties, times[is_searched])
        notes = [*notes, *_log_notes(keys, weights)]
    unseen = {name: np.where(held[name], group_numbers(frame[name]), -1)[checks] for name in keys}
    return ChangeDataset(
        clumps=Clumps(ties, sizes),
        evidence=Evidence(unseen, periods, weights[checks]) if events or groups else None,
        features=tuple(replace(fitted[each.name], written=each.written) for each in compared),
        split_source=trees,
        classes=DIRECTIONS,
        default_class=None,
        train=searched,
        test=checked,
        holdout_basis="split",
        fingerprint=fingerprint,
        group_column=group_column,
        # Where a group is on both sides, `evidence` leaves its rows out.
        groups_recur=bool(groups) and keys != groups,
        notes=tuple(notes),
        route="fitted_to_labels",
    )


def _ties(
    train: pd.DataFrame,
    features: Sequence[Feature],
    groups: Sequence[str],
    events: Events | None,
    times: Ints,
) -> Ties:
    """Every column is tied to the group and to the entities whose history it reads. Train shows any other tie."""
    ties = {each.name: {*groups, *(events.history[each.name] if events else ())} for each in features}
    for name in events.entities if events else ():
        entity = group_numbers(train[name])
        for each in features:
            if name not in ties[each.name] and comes_in_clumps(train, each, entity, times):
                ties[each.name].add(name)
    return ties


def _periods(
    train: pd.DataFrame, features: Sequence[Feature], events: Events, times: Ints, checks: Bools
) -> dict[str, Ints]:
    """Cut time into stretches as long as a column's window, if another kind of entity comes and goes.

    Where cards come and go, a week with more of them lifts the count of every shop, so shops are not independent.
    """
    passing = {name for name in events.entities if comes_and_goes(group_numbers(train[name]), times)}
    sides = (events.train_times, events.batch_times)
    seconds = pd.concat([each - each.min() for each in sides]).dt.total_seconds().fillna(0).to_numpy()[checks]
    return {
        each.name: (seconds // max(events.look_back[each.name] or 0, _SECONDS_A_DAY)).astype(np.intp)
        for each in features
        if any(passing - {own} for own in events.history[each.name])
    }


def _clump_sizes(
    train: pd.DataFrame, features: Sequence[Feature], ties: Ties, times: Ints
) -> dict[str, float]:
    entities = {name: group_numbers(train[name]) for name in set[str]().union(*ties.values())}
    return {
        each.name: max(clumping(train, each, entities[name], times) for name in ties[each.name])
        for each in features
        if ties[each.name]
    }


def _log_notes(keys: Sequence[str], weights: Floats) -> list[str]:
    notes = []
    if keys:
        notes.append(
            f"Verdicts allow for rows that move together within {listing(keys)}, so a real change in only a few "
            "of them may be listed without being reliable."
        )
    if np.mean(weights == 0) > _LEAST_NOTED:
        notes.append(
            "Verdicts set the batch against the same weekdays and hours in Train, and shares against all."
        )
    return notes


def _joined(
    train: pd.DataFrame,
    batch: pd.DataFrame,
    features: Sequence[Feature],
    carried: Sequence[str],
    orders: Orders,
) -> pd.DataFrame:
    names = [each.name for each in features]
    read = list(dict.fromkeys([*names, *carried]))
    frame = align_frame(pd.concat([train[read], batch[read]], ignore_index=True), features)
    # An order has no place for a new label, which would then read as missing.
    whole = {
        name: order
        for name, order in orders.items()
        if name in names and frame[name].dropna().isin(order).all()
    }
    return with_orders(frame, whole)


def _trees(frame: pd.DataFrame, features: Sequence[Feature], labels: Ints) -> Ensemble:
    """Fit trees for their splits alone. They need a sample only, and one that favours the smaller table."""
    most = min(_MOST_TREE_ROWS, 20 * int(np.bincount(labels).min()))
    drawn, _ = stratified(labels, None, most, np.random.default_rng(0))
    return train_model(frame.iloc[drawn], features, labels[drawn], DIRECTIONS).ensemble
