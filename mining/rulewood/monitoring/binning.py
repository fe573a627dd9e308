"""One column of the Test rows and of a batch, cut into the same bins, and tests of the shares in those bins."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from rulewood.arrays import Bools, Floats, Ints

MISSING = 0
"""The bin of missing cells."""
UNSEEN = 1
"""In a column of labels, the bin of the rare ones that Test lacks."""
RARE = 2
"""In a column of labels, the bin of the other rare ones."""

_DECILES = np.arange(1, 10) / 10
_COMMON_NUMBERS = 3
_LEAST_REPEATS = 5
_COMMON_LABELS = 30
# The Good-Turing estimate of the unseen share varies more than a plain share does: by 1 + 2 N2 / N1, where Nk
# labels were seen k times. That is under 3 wherever the share is large.
_UNSEEN_VARIANCE = 3


@dataclass(frozen=True, eq=False)
class Binned:
    """Each array of rows holds the Test rows and then the batch's."""

    values: Floats
    """The numbers, or each label's position in `labels`. NaN is missing."""
    bins: Ints
    n_bins: int
    n_test: int
    labels: Sequence[Any] | None = None
    cuts: Floats | None = None
    """For numbers, the highest value of each bin from the first to the last but one."""
    is_unseen: Bools | None = None
    """For labels, the rows of those that Test lacks, whether rare or common."""

    def sides(self, rows: Any) -> tuple[Any, Any]:
        return rows[: self.n_test], rows[self.n_test :]

    def shares(self) -> tuple[Floats, Floats]:
        test, batch = (np.bincount(side, minlength=self.n_bins) / len(side) for side in self.sides(self.bins))
        return test, batch

    def unseen(self) -> "Binned":
        """The labels in two bins: UNSEEN, and all else."""
        assert self.is_unseen is not None
        return replace(self, bins=self.is_unseen * UNSEEN, n_bins=2)

    @property
    def smaller_side(self) -> int:
        return min(self.n_test, len(self.bins) - self.n_test)


def bin_numbers(test: "pd.Series[Any]", batch: "pd.Series[Any]") -> Binned:
    """Give the most repeated values a bin each, and cut the others at their deciles on Test."""
    values = np.concatenate([side.to_numpy(dtype=np.float64, na_value=np.nan) for side in (test, batch)])
    is_missing = np.isnan(values)
    # Chosen on both sides together, so that the choice favours neither.
    distinct, counts = np.unique(values[~is_missing], return_counts=True)
    distinct, counts = distinct[counts >= _LEAST_REPEATS], counts[counts >= _LEAST_REPEATS]
    common = distinct[np.argsort(-counts, kind="stable")[:_COMMON_NUMBERS]]
    others = values[: len(test)]
    others = np.sort(others[~np.isnan(others) & ~np.isin(others, common)])
    deciles = others[(_DECILES * (len(others) - 1)).astype(int)] if len(others) else others
    cuts = np.unique(np.concatenate([deciles, common, np.nextafter(common, -np.inf)]))
    bins = np.where(is_missing, MISSING, 1 + np.searchsorted(cuts, values))
    return Binned(values, bins, len(cuts) + 2, len(test), cuts=cuts)


def bin_labels(test: "pd.Series[Any]", batch: "pd.Series[Any]", groups: Sequence[Ints]) -> Binned:
    """Give the commonest labels a bin each, and the rare ones two: unseen and seen.

    A Test row counts as unseen if no row of another group has its label. That is the share of new labels which a
    batch drawn like Test would bring (Good-Turing), so a long tail raises no alarm.
    """
    position: dict[Any, int] = {}
    sides = []
    for side in (test, batch):
        own, distinct = pd.factorize(side)
        shared = [position.setdefault(label, len(position)) for label in distinct.tolist()]
        sides.append(np.array([*shared, -1])[own])
    codes, n_codes = np.concatenate(sides) + 1, len(position) + 1
    on_test, in_batch = codes[: len(test)], codes[len(test) :]
    seen = np.bincount(on_test, minlength=n_codes)
    is_lone = seen == 1
    for group in groups:
        pairs = np.unique(group[: len(test)] * n_codes + on_test)
        is_lone |= np.bincount(pairs % n_codes, minlength=n_codes) == 1
    # As for numbers, both sides together choose the common ones.
    counts = np.bincount(codes, minlength=n_codes)[1:]
    common = (
        1
        + np.argsort(-counts, kind="stable")[
            : min(_COMMON_LABELS, np.count_nonzero(counts >= _LEAST_REPEATS))
        ]
    )
    bin_of = np.full(n_codes, RARE)
    bin_of[common] = RARE + 1 + np.arange(len(common))
    bin_of[0] = MISSING
    is_unseen = np.concatenate([is_lone[on_test], seen[in_batch] == 0]) & (codes > 0)
    bins = np.where(is_unseen & (bin_of[codes] == RARE), UNSEEN, bin_of[codes])
    values = np.where(codes == 0, np.nan, codes - 1)
    return Binned(values, bins, RARE + 1 + len(common), len(test), list(position), is_unseen=is_unseen)


def psi(test: Floats, batch: Floats, n_rows: int) -> float:
    """The population stability index of two sets of shares. None counts as less than half of one in `n_rows`."""
    test, batch = np.maximum(test, 0.5 / n_rows), np.maximum(batch, 0.5 / n_rows)
    return float(np.sum((batch - test) * np.log(batch / test)))


def p_values(column: Binned, groups: Sequence[Ints]) -> Floats:
    """Test the share of each bin and then, for numbers, the share above each cut.

    The test at UNSEEN is of all unseen labels. The p-values are two-sided, and multiplied by their number.
    """
    asked = np.eye(column.n_bins)
    if column.labels is None:
        found = _test_shares(column, np.hstack([asked, np.tri(column.n_bins)[:, 2:]]), groups)
    else:
        # Test chose which labels are seen, so it holds more of the rare ones. Only their sum with the unseen is fair.
        asked[UNSEEN, RARE] = 1
        found = _test_shares(column, asked, groups)
        found[UNSEEN] = _test_shares(column.unseen(), np.eye(2), groups, _UNSEEN_VARIANCE)[UNSEEN]
    return np.fmin(found * np.count_nonzero(~np.isnan(found)), 1.0)


def _test_shares(column: Binned, asked: Floats, groups: Sequence[Ints], test_variance: float = 1) -> Floats:
    """A p-value for each column of `asked`, which marks some bins. NaN if those hold all rows or none."""
    shares = np.array(column.shares()) @ asked
    rows = np.array([[len(side)] for side in column.sides(column.bins)], dtype=np.float64)
    pooled = (shares * rows).sum(axis=0) / rows.sum()
    varies = (pooled > 0) & (pooled < 1 - 1e-9)
    inflation = np.ones_like(shares)
    for group in groups:
        effects = _design_effects(column, group, asked[:, varies], pooled[varies])
        inflation[:, varies] = np.maximum(inflation[:, varies], effects)
    inflation[0] *= test_variance
    found = np.full(len(pooled), np.nan)
    found[varies] = _g_test(shares[:, varies], (rows / inflation)[:, varies])
    return found


def _design_effects(column: Binned, group: Ints, asked: Floats, pooled: Floats) -> Floats:
    """For each side and share, how many times its variance exceeds that of independent rows."""
    from scipy.sparse import csr_array

    centred, squares, rows = asked - pooled, [], []
    for bins, members in zip(column.sides(column.bins), column.sides(group), strict=True):
        counts = csr_array((np.ones(len(bins)), (members, bins)), shape=(members.max() + 1, column.n_bins))
        squares.append((centred * ((counts.T @ counts) @ centred)).sum(axis=0))
        rows.append([len(bins)])
    # A side with no row in a bin cannot show how its rows cluster there, so both sides together set a floor.
    variance = np.maximum(np.divide(squares, rows), np.sum(squares, axis=0) / np.sum(rows))
    return np.asarray(variance / (pooled * (1 - pooled)))


def _g_test(shares: Floats, rows: Floats) -> Floats:
    """The likelihood-ratio test of two shares, with Yates's correction. Rows need not be whole."""
    from scipy.special import chdtrc, rel_entr

    hits = shares * rows
    expected = rows * hits.sum(axis=0) / rows.sum(axis=0)
    hits = hits + np.clip(expected - hits, -0.5, 0.5)
    statistic = 2 * (rel_entr(hits, expected) + rel_entr(rows - hits, rows - expected)).sum(axis=0)
    return np.asarray(chdtrc(1, np.maximum(statistic, 0)))
