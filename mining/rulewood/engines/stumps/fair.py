"""Splits that keep the groups of a sensitive column mixed, and never test that column."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from rulewood.arrays import Bools, Floats, Ints
from rulewood.engines.stumps.axis import axis_columns
from rulewood.engines.stumps.base import Candidate, Categories, Node, Stump
from rulewood.engines.stumps.splitter import Splitter, Target, Task, best_threshold
from rulewood.errors import RulewoodError, listing
from rulewood.rules import Columns

_PENALTIES = ("balance", "mfc", "privacy")
_MOST_GROUPS = 100


def balance(labels: ArrayLike, sensitive: ArrayLike) -> float:
    """1 when every cluster holds each group in its overall share, down to 0 when some cluster lacks a group.

    It is the least of r and 1/r over clusters and groups, where r is the share in the cluster over that in all rows.
    """
    clusters, groups = (
        pd.factorize(pd.Series(each), use_na_sentinel=False)[0] for each in (labels, sensitive)
    )
    if len(clusters) != len(groups) or not len(groups):
        raise RulewoodError(
            f"There are {len(clusters)} labels and {len(groups)} groups. Give one of each per row."
        )
    counts = np.zeros((clusters.max() + 1, groups.max() + 1))
    np.add.at(counts, (clusters, groups), 1)
    return float(_balances(counts, counts.sum(axis=0)).min())


def _shares(counts: Floats) -> Floats:
    return np.asarray(counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1))


def _balances(counts: Floats, whole: Floats) -> Floats:
    here, there = _shares(counts)[:, whole > 0], _shares(whole)[whole > 0]
    return np.asarray((np.minimum(here, there) / np.maximum(here, there)).min(axis=1))


@dataclass(frozen=True, eq=False)
class _FairSplitter(Splitter):
    """Scales each gain by the fairness of its sides, from running counts of the groups."""

    members: Floats = field(kw_only=True)
    """Shaped (rows, groups): 1 under each row's group."""
    ideal: Floats = field(kw_only=True)
    stump: "FairStumpRegressor" = field(kw_only=True)

    def category_gains(self, codes: Ints, target: Target) -> Floats:
        counts = np.column_stack(
            [np.bincount(codes.astype(np.int64) + 1, each, 2) for each in self.members.T]
        ).astype(np.float64)
        return self._scaled(super().category_gains(codes, target), counts[1:], counts[0])

    def _thresholds(self, columns: Floats, target: Target) -> Floats:
        found = np.empty((columns.shape[1], 3))
        for column, values in enumerate(np.ascontiguousarray(columns.T)):
            order = values.argsort()
            gains = self.threshold_gains(values, order, target)
            left, missing = self.members[order].cumsum(axis=0), self.members[np.isnan(values)].sum(axis=0)
            found[column] = best_threshold(values, order, self._scaled(gains, left, missing))
        return found

    def _scaled(self, gains: Floats, left: Floats, missing: Floats) -> Floats:
        for side, counts in enumerate((left, left + missing)):
            allowed = gains[:, side] >= 0
            factors = self.factors(counts[allowed])
            gains[allowed, side] = np.where(factors < 0, -np.inf, gains[allowed, side] * factors)
        return gains

    def factors(self, left: Floats) -> Floats:
        """For each count of the groups on the left, what is left of the gain; -1 if the split is barred."""
        whole = self.members.sum(axis=0)
        penalty = np.maximum(self._penalty(left, whole), self._penalty(whole - left, whole))
        is_barred = (penalty > 0) & (self.stump.penalty == "privacy" and self.stump.strict)
        return np.where(is_barred, -1.0, 1 - self.stump.penalty_weight * penalty)

    def _penalty(self, counts: Floats, whole: Floats) -> Floats:
        """From 0 to 1, for one side."""
        stump = self.stump
        if stump.penalty == "balance":
            return 1 - _balances(counts, whole)
        gaps = np.abs(_shares(counts) - self.ideal)
        if stump.penalty == "mfc":
            return np.asarray(gaps.mean(axis=1))
        shortfalls = (
            1 - np.where(counts > 0, counts, np.inf).min(axis=1) / stump.k_anonymity,
            1 - np.count_nonzero(counts, axis=1) / stump.l_diversity,
            # Between unordered groups, the earth mover's distance is half the summed gaps.
            gaps.sum(axis=1) / 2 - stump.t_closeness,
        )
        return np.asarray(np.max(shortfalls, axis=0).clip(min=0))


class FairStumpRegressor(Stump):
    """The threshold or category with the highest gain * (1 - penalty_weight * penalty), for its worse side.

    `sensitive` is a column's name or position. No stump of the tree splits on it. The penalties count rows:

    - "balance": 1 minus the side's `balance` against the node.
    - "mfc": the mean gap from `ideal_distribution`, a share for each group, by default that in the table.
    - "privacy": the worst shortfall from `k_anonymity` rows in each group present, `l_diversity` groups, and
      shares within `t_closeness` of the table's. With `strict`, a split that falls short is never made.
    """

    task: Task = "regression"

    def __init__(
        self,
        sensitive: str | int,
        *,
        penalty: str = "balance",
        penalty_weight: float = 1.0,
        ideal_distribution: dict[Any, float] | None = None,
        k_anonymity: int = 2,
        l_diversity: int = 2,
        t_closeness: float = 0.2,
        strict: bool = True,
        min_samples_leaf: int = 1,
        random_state: int | None = None,
    ) -> None:
        self.sensitive, self.penalty, self.penalty_weight = sensitive, penalty, penalty_weight
        self.ideal_distribution, self.strict = ideal_distribution, strict
        self.k_anonymity, self.l_diversity, self.t_closeness = k_anonymity, l_diversity, t_closeness
        self.min_samples_leaf, self.random_state = min_samples_leaf, random_state

    def barred_column(self, columns: Columns) -> str:
        if isinstance(self.sensitive, str):
            return str(columns.series(self.sensitive).name)
        names = columns.frame.columns
        if self.sensitive not in range(-len(names), len(names)):
            raise RulewoodError(
                f"sensitive={self.sensitive!r} is no name or position among {listing(names)}."
            )
        return str(names[self.sensitive])

    def make(self, node: Node) -> Iterator[Candidate | Categories]:
        return axis_columns(node, without=self.barred_column(node.table.columns))

    def prepare(self, node: Node) -> Node:
        if self.penalty not in _PENALTIES:
            raise RulewoodError(f"penalty={self.penalty!r} is not allowed. Use one of {listing(_PENALTIES)}.")
        if not 0 <= self.penalty_weight <= 1 or min(self.k_anonymity, self.l_diversity) < 1:
            raise RulewoodError(
                "Give a penalty_weight from 0 to 1, and k_anonymity and l_diversity from 1 up."
            )
        codes, groups = self._groups(node.table.columns)
        splitter = _FairSplitter(
            min_samples_leaf=max(self.min_samples_leaf, node.splitter.min_samples_leaf),
            members=np.eye(len(groups))[codes[node.positions]],
            ideal=self._ideal(codes, groups),
            stump=self,
        )
        return replace(node, splitter=splitter)

    def discount(self, node: Node, left: Bools) -> float:
        splitter = self.prepare(node).splitter
        assert isinstance(splitter, _FairSplitter)
        return float(splitter.factors(splitter.members[left].sum(axis=0, keepdims=True))[0])

    def _groups(self, columns: Columns) -> tuple[Ints, list[Any]]:
        """Each row's group, and the groups. Missing values form the group None."""
        name = self.barred_column(columns)
        codes, labels = columns.labels(name)
        present, codes = np.unique(codes, return_inverse=True)
        if len(present) > _MOST_GROUPS:
            raise RulewoodError(
                f"The sensitive column {name!r} has {len(present):,} values. Bin it into {_MOST_GROUPS} or fewer."
            )
        return codes, [labels[code] if code >= 0 else None for code in present]

    def _ideal(self, codes: Ints, groups: list[Any]) -> Floats:
        ideal = self.ideal_distribution
        if ideal is None or self.penalty != "mfc":
            return np.bincount(codes) / len(codes)
        if set(ideal) != set(groups) or not np.isclose(sum(ideal.values()), 1):
            raise RulewoodError(
                f"ideal_distribution needs a share for each of {listing(groups)}, summing to 1."
            )
        return np.array([ideal[group] for group in groups], dtype=np.float64)
