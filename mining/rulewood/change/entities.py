"""Rows that move together because they share an entity, as all those with one payee's highest amount do."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rulewood.arrays import Bools, Floats, Ints
from rulewood.frames.features import Feature
from rulewood.frames.splits import group_numbers
from rulewood.rules import Columns

Ties = Mapping[str, Collection[str]]
"""For each column, the entity columns within which its values come in clumps."""

_BINS = 16
_LEAST_CLUMPING = 1.25
_LARGEST_DEALT = 10


@dataclass(frozen=True)
class Clumps:
    """What the search knows of the columns that are tied to entities."""

    ties: Ties
    sizes: Mapping[str, float]
    """For a tied column of a log, how many of the search rows count as one."""

    def entities(self, columns: Collection[str]) -> set[str]:
        return {name for column in columns for name in self.ties[column]}

    def size(self, columns: Collection[str]) -> float:
        return max(self.sizes.get(name, 1.0) for name in columns)

    def checked_share(self, columns: Collection[str]) -> float:
        """About what share of the check rows are fair evidence on a segment that reads these columns."""
        if not (read := self.entities(columns)):
            return 1.0
        return 2 * _held_share(len(self.entities(self.ties))) ** len(read)


def clumping(train: pd.DataFrame, feature: Feature, entity: Ints, times: Ints) -> float:
    """How many times a column's shares vary more between Train's earlier and later rows than independent rows' would.

    It is about 1 for a trait of entities that are all steadily active, and more if they come and go.
    """
    bins, period = _bins(Columns(train), feature), _period(times)
    by_entity = by_row = 0.0
    for each in np.unique(bins):
        inside = bins == each
        # Each row's part in the difference between the two periods' shares.
        parts = (inside - inside.mean()) * period
        by_entity += float((np.bincount(entity, parts) ** 2).sum())
        by_row += float(parts @ parts)
    return max(by_entity / by_row, 1.0) if by_row else 1.0


def comes_in_clumps(train: pd.DataFrame, feature: Feature, entity: Ints, times: Ints) -> bool:
    return clumping(train, feature, entity, times) > _LEAST_CLUMPING


def comes_and_goes(entity: Ints, times: Ints) -> bool:
    """Whether an entity's rows keep to Train's earlier or its later half more than chance would have them."""
    period = _period(times)
    return bool((np.bincount(entity, period) ** 2).sum() > _LEAST_CLUMPING * (period @ period))


def _period(times: Ints) -> Floats:
    """Above 0 for the later half of the rows and below it for the earlier, with a mean of 0."""
    is_late = times > np.median(times)
    return np.asarray(is_late - is_late.mean())


def _bins(rows: Columns, feature: Feature) -> Ints:
    """Quantiles or the commonest labels, with -1 for a missing value."""
    if feature.kind == "label":
        codes, _ = rows.labels(feature.name)
        ranks = np.argsort(np.argsort(-np.bincount(codes + 1), kind="stable"))
        return np.where(codes < 0, -1, np.minimum(ranks[codes + 1], _BINS))
    values: Floats = rows.numbers(feature.name)
    known = np.isfinite(values)
    edges = np.quantile(values[known], np.arange(1, _BINS) / _BINS) if known.any() else np.zeros(0)
    return np.where(known, edges.searchsorted(values), -1)


def held_out_entities(frame: pd.DataFrame, names: Collection[str], in_batch: Bools) -> dict[str, Bools]:
    """For each entity column, the rows of the entities that the search does not see.

    Cards share terminals, so no halving keeps both whole. Instead, so many of each are held out that about half of
    the rows have none that is.
    """
    share = _held_share(len(names))
    random, held = np.random.RandomState(0), {}
    for name in names:
        entity = group_numbers(frame[name])
        order = random.permutation(entity.max() + 1)
        # The batch's busiest are dealt in turn, so that both sides see an attack on a few. To deal all by size
        # would copy the batch's chance spread of sizes to both sides, where one would confirm the other.
        sizes = np.bincount(entity[in_batch], minlength=len(order))
        largest = order[np.argsort(-sizes[order], kind="stable")[:_LARGEST_DEALT]]
        order = np.r_[largest, order[~np.isin(order, largest)]]
        is_held = np.diff(np.floor(np.arange(len(order) + 1) * share + 0.25)) > 0
        held[name] = np.isin(entity, order[is_held])
    return held


def _held_share(n_entities: int) -> float:
    return float(1 - 0.5 ** (1 / n_entities))
