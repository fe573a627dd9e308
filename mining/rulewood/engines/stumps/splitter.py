"""The one splitter: the best threshold or category over any columns."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from rulewood.arrays import Bools, Floats, Ints
from rulewood.compiling import kernel
from rulewood.errors import RulewoodError, listing

Task = Literal["classification", "regression"]
CRITERIA: dict[Task, tuple[str, ...]] = {
    "classification": ("gini", "entropy", "log_loss"),
    "regression": ("squared_error",),
}
TIE = 1 + 1e-9
"""A gain must be this many times another to beat it, so that rounding does not choose between equals."""


@dataclass(frozen=True, eq=False)
class Target:
    """What a split should separate: class codes from 0, or with no classes, numbers."""

    y: NDArray[np.int64] | Floats
    weights: Floats
    n_classes: int = 0
    share: float = 1.0
    """These rows' share of the whole table's weight."""

    @property
    def task(self) -> Task:
        return "classification" if self.n_classes else "regression"

    def take(self, rows: Ints) -> "Target":
        """A sample that stands for all these rows."""
        return replace(self, y=self.y[rows], weights=self.weights[rows])

    @cached_property
    def sums(self) -> Floats:
        """What each row adds to its side: its weight under its class, or its weighted distance from the mean."""
        if self.n_classes:
            return np.asarray((self.y[:, None] == np.arange(self.n_classes)) * self.weights[:, None])
        return np.asarray(((self.y - np.average(self.y, weights=self.weights)) * self.weights)[:, None])


@dataclass(frozen=True)
class Cut:
    """Rows go left when the column is at most `bound`, or for categories, has the code `bound`."""

    column: int
    bound: float
    """Infinite when the cut only parts missing values from the rest."""
    missing_left: bool
    gain: float
    """The fall in impurity, per unit of the rows' weight."""


@dataclass(frozen=True)
class Splitter:
    """The parameters are those of scikit-learn's trees. Missing values, NaN, go to the better side."""

    criterion: str | None = None
    """By default Gini for classes, and variance for numbers."""
    min_samples_leaf: int = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    reg_lambda: float = 0.0
    """Above zero, XGBoost's gain: it is added to each side's weight, and the target is not centred."""
    min_cover: float = 0.0
    """The least weight of a side."""
    gamma: float = 0.0
    """The least gain, summed over the rows."""

    def gains(self, columns: Floats, target: Target) -> Floats:
        """The best gain of each column of a (rows, columns) matrix, or -inf where no cut is allowed."""
        return np.asarray(self._thresholds(columns, target)[:, 0])

    def best(self, columns: Floats, target: Target) -> Cut | None:
        """The best threshold on any column of a (rows, columns) matrix. The first of equals wins."""
        found = self._thresholds(columns, target)
        if (column := first_best(found[:, 0])) is None:
            return None
        gain, bound, missing_left = found[column].tolist()
        return Cut(column, bound, bool(missing_left), gain)

    def best_category(self, codes: Ints, target: Target) -> Cut | None:
        """The best split of one code against the rest. Code -1 is missing."""
        gains = self.category_gains(codes, target)
        if (place := first_best(gains.ravel())) is None:
            return None
        return Cut(0, place // 2, bool(place % 2), float(gains.flat[place]))

    def gain_of(self, left: Bools, target: Target) -> float:
        """The gain of a given split, or -inf if it is not allowed."""
        return float(self.category_gains(np.where(left, 0, 1), target)[0, 0])

    def category_gains(self, codes: Ints, target: Target) -> Floats:
        """For each code, the gain with missing values on the right, and on the left."""
        sums = self._sums(target)
        totals = np.column_stack([np.bincount(codes.astype(np.int64) + 1, each, 2) for each in sums.T])
        return _category_gains(totals.astype(np.float64), self._limits(target))

    def threshold_gains(self, values: Floats, order: Ints, target: Target) -> Floats:
        """As `category_gains`, for a cut after each of the rows in rising `order`."""
        gains = np.empty((len(values), 2))
        _threshold_gains(values, order, self._sums(target), self._limits(target), gains)
        return gains

    def _thresholds(self, columns: Floats, target: Target) -> Floats:
        """For each column: its best gain, the bound, and whether missing values go left."""
        by_column = np.ascontiguousarray(np.asarray(columns, dtype=np.float64).T)
        return _best_thresholds(
            by_column, by_column.argsort(axis=1), self._sums(target), self._limits(target)
        )

    def _sums(self, target: Target) -> Floats:
        """For each row: 1, its weight, then its part of the target."""
        sums = (target.y * target.weights)[:, None] if self.reg_lambda else target.sums
        return np.column_stack([np.ones(len(sums)), target.weights, sums])

    def _limits(self, target: Target) -> "_Limits":
        if self.criterion not in (None, *CRITERIA[target.task]):
            known = listing(CRITERIA[target.task])
            raise RulewoodError(f"criterion={self.criterion!r} is not for {target.task}. Use {known}.")
        weight = float(target.weights.sum())
        return (
            self.criterion in ("entropy", "log_loss"),
            float(self.reg_lambda),
            float(self.min_samples_leaf),
            float(max(self.min_cover, self.min_weight_fraction_leaf * weight / target.share)),
            float(max(self.min_impurity_decrease / target.share, self.gamma / weight)),
        )


def first_best(gains: Floats) -> int | None:
    """The place of the first gain that ties with the highest, if any is allowed."""
    highest = gains.max(initial=-np.inf)
    return int(np.argmax(gains * TIE >= highest)) if highest >= 0 else None


# Entropy or not, lambda, the least rows and weight of a side, and the least gain.
_Limits = tuple[bool, float, float, float, float]


@kernel
def _gain(left: Floats, total: Floats, limits: _Limits) -> float:
    entropy, ridge, least_rows, least_weight, least_gain = limits
    on_left, on_right = left[1], total[1] - left[1]
    if min(left[0], total[0] - left[0]) < max(least_rows, 1.0):
        return -math.inf
    if min(on_left, on_right) <= 0 or min(on_left, on_right) * TIE < least_weight:
        return -math.inf
    gain = 0.0
    for part in range(2, len(total)):
        here, there, both = left[part], total[part] - left[part], total[part]
        if entropy:
            gain += _bits(here, on_left) + _bits(there, on_right) - _bits(both, total[1])
        elif ridge:
            gain += here**2 / (on_left + ridge) + there**2 / (on_right + ridge) - both**2 / (total[1] + ridge)
        else:
            # Gini is the variance of the class indicators. In this form nothing large cancels.
            gain += (here * on_right - there * on_left) ** 2 / (on_left * on_right * total[1])
    gain = (max(gain, 0.0) if entropy else gain) / total[1]
    return gain if gain >= least_gain else -math.inf


@kernel
def _bits(part: float, whole: float) -> float:
    return part * math.log2(part / whole) if part > 0 else 0.0


@kernel
def _category_gains(totals: Floats, limits: _Limits) -> Floats:
    total, gains = totals.sum(axis=0), np.full((len(totals) - 1, 2), -np.inf)
    for code in range(len(gains)):
        if totals[code + 1, 0]:
            gains[code, 0] = _gain(totals[code + 1], total, limits)
            gains[code, 1] = _gain(totals[code + 1] + totals[0], total, limits)
    return gains


@kernel
def _threshold_gains(values: Floats, order: Ints, sums: Floats, limits: _Limits, gains: Floats) -> None:
    n_rows, width = sums.shape
    total, left, with_missing = np.zeros(width), np.zeros(width), np.zeros(width)
    n_present = n_rows
    for row in range(n_rows):
        for part in range(width):
            total[part] += sums[row, part]
        if np.isnan(values[row]):
            n_present -= 1
            with_missing += sums[row]
    gains[:] = -np.inf
    for place in range(min(n_present, n_rows - 1)):
        row = order[place]
        for part in range(width):
            left[part] += sums[row, part]
            with_missing[part] += sums[row, part]
        if values[row] == values[order[place + 1]]:
            continue
        if n_present < n_rows:
            gains[place, 0] = _gain(left, total, limits)
            gains[place, 1] = _gain(with_missing, total, limits)
        else:
            # With none to learn from, missing values follow the heavier side.
            gains[place, int(2 * left[1] > total[1] * TIE)] = _gain(left, total, limits)


@kernel
def best_threshold(values: Floats, order: Ints, gains: Floats) -> tuple[float, float, float]:
    """The highest of `threshold_gains`, its bound, and 1 if missing values go left."""
    best, at, missing_left = -math.inf, 0, 0
    for place in range(len(gains)):
        for side in range(2):
            if gains[place, side] > best * TIE:
                best, at, missing_left = gains[place, side], place, side
    if best < 0:
        return -math.inf, math.nan, 0.0
    below, above = values[order[at]], values[order[at + 1]]
    middle = math.inf if np.isnan(above) else below / 2 + above / 2
    return best, middle if np.isnan(above) or below <= middle < above else below, float(missing_left)


@kernel
def _best_thresholds(columns: Floats, orders: Ints, sums: Floats, limits: _Limits) -> Floats:
    found, gains = np.empty((len(columns), 3)), np.empty((len(sums), 2))
    for column in range(len(columns)):
        _threshold_gains(columns[column], orders[column], sums, limits, gains)
        found[column, 0], found[column, 1], found[column, 2] = best_threshold(
            columns[column], orders[column], gains
        )
    return found
