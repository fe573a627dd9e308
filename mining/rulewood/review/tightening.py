"""Finding one more bound that rids a rule of alerts which do not pay."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from rulewood.arrays import Bools, Floats, Ints
from rulewood.rules import InSet, Rule

Numbers = Callable[[str], Floats | None]
"""Gives a column's value in each cell, or None if it cannot be compared with a number."""

_LEAST_ROWS, _LEAST_CATCHES = 30, 5
_LEAST_SHARE_DROPPED = 0.2
# In standard errors. The best of many cuts is taken, so the usual 2 would find one in noise.
_CLEAR = 3.5


@dataclass(frozen=True)
class Bound:
    column: str
    is_lower: bool
    value: float

    def passes(self, numbers: Floats) -> Bools:
        return numbers > self.value if self.is_lower else numbers < self.value

    @property
    def sql(self) -> str:
        name = self.column.replace('"', '""')
        return f'"{name}" {">" if self.is_lower else "<"} {repr(self.value).removesuffix(".0")}'


def best_bound(rule: Rule, numbers: Numbers, cells: Ints, positive: Bools, worth: Floats) -> Bound | None:
    """Find the bound on a column of the rule that drops the most loss. `positive` and `worth` are of the cells."""
    if len(cells) < _LEAST_ROWS or not _LEAST_CATCHES <= positive.sum() < len(cells):
        return None
    listed = {each.column for each in rule.conditions if isinstance(each, InSet)}
    found = [
        cut
        for column in sorted(set(rule.columns) - listed)
        if (values := numbers(column)) is not None
        for cut in _cuts(column, values[cells], positive, worth)
    ]
    return min(found, key=lambda cut: cut[0])[1] if found else None


def _cuts(column: str, values: Floats, positive: Bools, worth: Floats) -> Iterator[tuple[float, Bound]]:
    """Yield the best cut from each end, with the worth of what it drops. A missing value fails either bound."""
    size, rate, rising = len(values), positive.mean(), np.argsort(values)
    known = np.count_nonzero(~np.isnan(values))
    for is_lower in (True, False):
        order = np.concatenate([rising[known:], rising[:known][:: 1 if is_lower else -1]])
        ordered, dropped = values[order], np.arange(1, size)
        lost, missed = np.cumsum(worth[order])[:-1], np.cumsum(positive[order])[:-1]
        spread = np.sqrt(rate * (1 - rate) * dropped * (size - dropped) / size)
        finite = np.isfinite(ordered)
        usable = finite[:-1] & finite[1:] & (ordered[:-1] != ordered[1:]) & (lost < 0)
        usable &= (dropped >= _LEAST_SHARE_DROPPED * size) & (rate * dropped - missed >= _CLEAR * spread)
        usable &= positive.sum() - missed >= _LEAST_CATCHES
        if usable.any():
            best = int(np.where(usable, lost, np.inf).argmin())
            if (value := _between(*sorted(ordered[best : best + 2].tolist()))) is not None:
                yield float(lost[best]), Bound(column, is_lower, value)


def _between(low: float, high: float) -> float | None:
    """Choose a number with few digits strictly between two others."""
    rounded = (float(f"{low / 2 + high / 2:.{digits}g}") for digits in range(1, 18))
    return next((value for value in rounded if low < value < high), None)
