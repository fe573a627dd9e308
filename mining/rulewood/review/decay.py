"""The test for a falling trend in what a rule catches."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, get_args

import numpy as np
import pandas as pd

from rulewood.arrays import Floats, Ints
from rulewood.frames.targets import NO_LABEL
from rulewood.review.kernels import Bits

_LEAST_SPARE_PERIODS = 2

Among = Literal["alerts", "rows", "positives"]
"""What catches are taken as a share of."""


@dataclass(frozen=True, eq=False)
class Runs:
    """Whose event each row is. A terminal that is compromised for a month is one piece of evidence, not hundreds."""

    entities: list[Ints]
    slots: Ints
    label: Ints
    sizes: list[int]
    alpha: float
    """Runs can only raise a p-value, so one above this is left as it is."""

    @classmethod
    def of(
        cls,
        frames: Sequence[pd.DataFrame | None],
        slots: Sequence[Ints],
        labels: Sequence[Ints],
        alpha: float,
    ) -> "Runs | None":
        """Join the parts of a log. A row with no entity stands alone."""
        if not (known := [each for each in frames if each is not None]):
            return None
        codes = [pd.factorize(column)[0] for _, column in pd.concat(known).items()]
        entities = [np.where(each < 0, each.max() + 1 + np.arange(len(each)), each) for each in codes]
        return cls(entities, np.concatenate(slots), np.concatenate(labels), [*map(len, labels)], alpha)

    def variance(self, fired: Sequence[Bits], among: Among, expected: Floats, offset: Floats) -> float:
        """The trend's cluster-robust variance, by the entity that gives the largest. Both arrays are by slot."""
        parts = zip(fired, self.sizes, strict=True)
        fires = np.concatenate(
            [np.unpackbits(b.view(np.uint8), count=n, bitorder="little") for b, n in parts]
        )
        is_trial = self.label == 1 if among == "positives" else self.label != NO_LABEL
        rows = np.flatnonzero(is_trial & (self.slots < len(offset)) & (fires if among == "alerts" else True))
        slots = self.slots[rows]
        terms = (fires[rows] * (self.label[rows] == 1) - expected[slots]) * offset[slots]
        return max(float((np.bincount(entity[rows], terms) ** 2).sum()) for entity in self.entities)


def p_decay(
    own: Ints, everything: Ints, time: Floats, is_mined: bool, runs: Runs | None, fired: Sequence[Bits]
) -> float | None:
    """Test for a fall in precision, or in catches both as a share of the positives and of all rows.

    Recall alone also falls when a new pattern appears, and catches alone when the class gets rarer.
    """
    if not is_mined:
        own, everything = own.sum(axis=0, keepdims=True), everything.sum(axis=0, keepdims=True)

    def p_falling(among: Among, trials: Ints) -> float | None:
        p_value = _p_falling(own[..., 2], trials, time)
        if runs is None or p_value is None or p_value > runs.alpha:
            return p_value
        return _p_falling(own[..., 2], trials, time, partial(runs.variance, fired, among))

    precision, of_rows, of_positives = map(
        p_falling, get_args(Among), (own[..., 1], everything[..., 1], everything[..., 2])
    )
    if precision is None and of_rows is None:
        return None
    precision, of_rows, of_positives = (1.0 if p is None else p for p in (precision, of_rows, of_positives))
    return min(1.0, 2 * min(precision, max(of_rows, of_positives)))


def _p_falling(
    hits: Ints, trials: Ints, time: Floats, by_entity: Callable[[Floats, Floats], float] | None = None
) -> float | None:
    """The Cochran-Armitage test within strata, shaped (strata, periods).

    Events come in bursts, so the variance grows by however much the periods, or the entities, scatter about the trend.
    """
    size = np.maximum(trials.sum(axis=1, keepdims=True), 1)
    rate = hits.sum(axis=1, keepdims=True) / size
    offset = time - (trials * time).sum(axis=1, keepdims=True) / size
    spread, surplus = trials * rate * (1 - rate), hits - trials * rate
    trend, plain = float((surplus * offset).sum()), float((spread * offset**2).sum())
    if plain < 1e-9:
        return None
    used, variance = spread > 0, plain
    if (spare := used.sum() - used.any(axis=1).sum() - 1) >= _LEAST_SPARE_PERIODS:
        scatter = (surplus[used] ** 2 / spread[used]).sum() - trend**2 / plain
        variance *= max(1.0, scatter / spare)
    if by_entity:
        fitted = rate + rate * (1 - rate) * offset * trend / plain
        expected, weight = (np.broadcast_to(each, (2, len(time))).ravel() for each in (fitted, offset * used))
        variance = max(variance, by_entity(expected, weight))
    return math.erfc(-(trend + 0.5) / math.sqrt(2 * variance)) / 2
