"""Choosing among given rules: the set that earns most within the limits, less what its rules cost."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from rulewood.arrays import Bools, Floats, Ints
from rulewood.compiling import kernel
from rulewood.engines.limits import Limits
from rulewood.rules import Rule

_LEAST_PROGRESS = 1e-9
_MOST_MOVES = 60


@dataclass(frozen=True, eq=False)
class Candidate:
    rule: Rule
    rows: Ints
    """The Train rows that it would flag, beside those that are flagged anyway."""
    cost: float
    """What it must earn to have a place."""
    origin: int | None = None
    """The place of the old rule that it is or retunes. A set holds each old rule at most once."""


class Ledger(NamedTuple):
    """For each Train row, what flagging it adds."""

    gain: Floats
    weight: Floats
    hit_weight: Floats


def _cells(candidates: Sequence[Candidate], n_rows: int) -> Ints:
    """A number for each row, shared by the rows that the same candidates flag."""
    cell, size = np.zeros(n_rows, dtype=np.int64), 1
    for each in candidates:
        part, parted = pd.factorize(cell[each.rows], sort=True)
        cell[each.rows], size = size + part, size + len(parted)
    return pd.factorize(cell, sort=True)[0]


@kernel
def _by_owner(starts: Ints, cells: Ints, owner: Ints, amounts: Floats, n_owners: int) -> Floats:
    """Sum each candidate's cells by their `owner`, leaving out -1. Shaped (candidates, owners, amounts)."""
    sums = np.zeros((len(starts) - 1, n_owners, amounts.shape[1]))
    for candidate in range(len(sums)):
        for cell in cells[starts[candidate] : starts[candidate + 1]]:
            if owner[cell] >= 0:
                for kind in range(amounts.shape[1]):
                    sums[candidate, owner[cell], kind] += amounts[cell, kind]
    return sums


class Selection:
    """A set is a list of places among the candidates."""

    def __init__(self, candidates: Sequence[Candidate], ledger: Ledger, limits: Limits, fixed: Bools) -> None:
        """The `fixed` rows are flagged whatever is chosen, and count against the limits."""
        self.candidates, self._limits = candidates, limits
        cell = _cells(candidates, len(fixed))
        self._rows = [np.flatnonzero(np.bincount(cell[each.rows])) for each in candidates]
        """Each candidate's cells, which stand for rows from here on."""
        columns, starts = np.concatenate(self._rows), np.cumsum([0, *map(len, self._rows)])
        self._columns, self._starts = columns, starts
        self._covers = csr_array((np.ones(len(columns)), columns, starts), (len(candidates), cell.max() + 1))
        self._by_cell = self._covers.tocsc()
        self._amounts = np.column_stack([np.bincount(cell, amount) for amount in ledger]).astype(np.float64)
        self._fixed = np.array([amount @ fixed for amount in ledger])
        self._cost = np.array([each.cost for each in candidates])
        self._origin = np.array([-1 - n if c.origin is None else c.origin for n, c in enumerate(candidates)])

    def best(self, starts: Sequence[list[int]], most: int, prices: Sequence[float]) -> list[int]:
        """The best set of at most `most` rules, when each flagged row costs the lowest of the `prices`.

        A set that fills the budget with weak rules cannot be mended one rule at a time, so each start also
        passes through each higher price.
        """
        least = min(prices)
        tried = [
            self._climbed(self._climbed(start, most, p), most, least) for start in starts for p in prices
        ]
        return max(tried, key=lambda chosen: self._score(chosen, least))

    def _counts(self, chosen: list[int]) -> Ints:
        return np.asarray(self._covers[chosen].sum(axis=0), dtype=np.int64)

    def _totals(self, counts: Ints) -> Floats:
        return np.asarray(self._fixed + (counts > 0) @ self._amounts)

    def _score(self, chosen: list[int], price: float) -> float:
        gain, weight, _ = self._totals(self._counts(chosen))
        return float(gain - price * weight - self._cost[chosen].sum())

    def _climbed(self, start: list[int], most: int, price: float) -> list[int]:
        chosen = self._trimmed(start, most, price)
        for _ in range(_MOST_MOVES):
            if (moved := self._best_move(chosen, most, price)) is None:
                break
            chosen = self._trimmed(moved, most, price)
        return chosen

    def _trimmed(self, start: list[int], most: int, price: float) -> list[int]:
        """Drop, weakest first, the rules that do not earn their place and those for which there is no room."""
        chosen, counts = list(start), self._counts(start)
        own = self._covers[chosen] @ (self._amounts * (counts == 1)[:, None])
        totals = self._totals(counts)
        while chosen:
            earned = own[:, 0] - price * own[:, 1] - self._cost[chosen]
            fits = self._limits.allow(totals[1], totals[2])
            if fits and len(chosen) <= most and earned.min() >= 0:
                break
            if not fits and earned.min() >= 0:
                earned = earned / np.maximum(own[:, 1], _LEAST_PROGRESS)
            # Of equals, the later one goes.
            place = len(chosen) - 1 - int(earned[::-1].argmin())
            rows = self._rows[chosen.pop(place)]
            counts[rows] -= 1
            totals, own = totals - own[place], np.delete(own, place, axis=0)
            if len(alone := rows[counts[rows] == 1]):
                own += (self._by_cell[:, alone] @ self._amounts[alone])[chosen]
        return chosen

    def _best_move(self, chosen: list[int], most: int, price: float) -> list[int] | None:
        """The set with the one rule added, or put in place of another, that gains most. None if none gains."""
        counts = self._counts(chosen)
        owner = np.full(len(counts), len(chosen))
        for place, each in enumerate(chosen):
            owner[self._rows[each]] = place
        owner[counts > 1] = -1
        # Each is shaped (candidates, rules to take out), and the last column takes none out.
        changes = _by_owner(self._starts, self._columns, owner, self._amounts, len(chosen) + 1)
        changes[:, :-1] -= changes[chosen, range(len(chosen))]
        changes[:, :-1] += changes[:, -1:]
        gain, weight, hits = changes.transpose(2, 0, 1)
        totals = self._totals(counts)
        twin = np.pad(self._origin[:, None] == self._origin[chosen], ((0, 0), (0, 1)))
        allowed = self._limits.allow(totals[1] + weight, totals[2] + hits) & (
            twin | ~twin.any(axis=1, keepdims=True)
        )
        allowed[:, -1] &= len(chosen) < most
        progress = gain - price * weight - self._cost[:, None] + np.append(self._cost[chosen], 0)
        progress = np.where(allowed, progress, 0)
        if progress.max(initial=0) <= _LEAST_PROGRESS * (1 + abs(totals[0])):
            return None
        new, out = divmod(int(progress.argmax()), len(chosen) + 1)
        return [*chosen[:out], *chosen[out + 1 :], new]
