"""From Train's rows and a batch's to the dataset in which rules tell the two apart."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from rulewood.arrays import Bools, Ints
from rulewood.dataset import Dataset, Rows
from rulewood.errors import RulewoodError
from rulewood.frames.align import align_frame
from rulewood.frames.features import Feature
from rulewood.frames.orders import Orders, with_orders
from rulewood.frames.repeats import copy_groups
from rulewood.frames.splits import group_numbers, held_out_half
from rulewood.models.ensemble import Ensemble
from rulewood.models.training import train_model
from rulewood.rules import Columns
from rulewood.rules.shares import DIRECTIONS, GREW, SHRANK
from rulewood.search.sample import stratified

LEAST_ROWS = 100
"""Half are searched and half check, and a verdict takes 20 rows."""

_MOST_TREE_ROWS = 40_000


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
    orders: Orders | None = None,
    row_ids: Ints | None = None,
    notes: Sequence[str] = (),
) -> Dataset:
    """Label each row by where it came from, and halve both tables into rows to search and rows to check on.

    Every row is kept, unweighted, so shares are exact and Fisher's test holds however unequal the sizes are. A group,
    or a row with its copies, stays on one side. `row_ids` are Train's and then the batch's. `fingerprint` stands
    for all the other arguments.
    """
    check_size(len(train), "Train")
    check_size(len(batch), "The batch")
    names = [each.name for each in features if each.kind != "series"]
    compared = [each for each in features if each.name in names and each.name not in left_out]
    if not compared:
        raise RulewoodError(
            "No column is left to compare: each is a series, is excluded, or moves with time."
        )
    frame = _joined(train, batch, features, group_column, orders or {})
    labels = np.repeat([DIRECTIONS.index(SHRANK), DIRECTIONS.index(GREW)], [len(train), len(batch)])
    groups = (
        group_numbers(frame[group_column]) if group_column else copy_groups(Columns(frame), names, labels)
    )
    checks = held_out_half(labels, groups)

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
    return Dataset(
        features=tuple(replace(fitted[each.name], written=each.written) for each in compared),
        split_source=trees,
        classes=DIRECTIONS,
        default_class=None,
        train=searched,
        test=checked,
        holdout_basis="split",
        fingerprint=fingerprint,
        group_column=group_column,
        notes=tuple(notes),
        route="fitted_to_labels",
    )


def _joined(
    train: pd.DataFrame,
    batch: pd.DataFrame,
    features: Sequence[Feature],
    group_column: str | None,
    orders: Orders,
) -> pd.DataFrame:
    names = [each.name for each in features]
    read = list(dict.fromkeys([*names, *([group_column] if group_column else [])]))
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
