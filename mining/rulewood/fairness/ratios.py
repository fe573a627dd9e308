"""The ratio of two rates, and which group the others are compared with."""

import math

import numpy as np

from rulewood.arrays import Bools, Floats, Ints
from rulewood.rules.fairness import FEW_ROWS, Estimate

# Of all rows. Against a smaller reference, every interval would be too wide to show a gap.
_LEAST_REFERENCE_SHARE = 0.05


def may_be_reference(rows: Ints, weight: Floats) -> Bools:
    """Mark the groups that are large enough to compare others with, or else the largest."""
    large = (rows >= FEW_ROWS) & (weight >= _LEAST_REFERENCE_SHARE * weight.sum())
    return np.asarray(large if large.any() else np.arange(len(rows)) == weight.argmax())


def complement(rate: Estimate | None) -> Estimate | None:
    return rate and Estimate(1 - rate.value, 1 - (rate.upper or 0), 1 - rate.lower)


def ratio(top: Estimate | None, bottom: Estimate | None) -> Estimate | None:
    """Divide two independent rates. The interval is recovered from their own (MOVER), so it holds near 0 too."""
    if top is None or bottom is None or not bottom.value:
        return None
    inverse = _least_ratio(bottom, top)
    return Estimate(top.value / bottom.value, _least_ratio(top, bottom), 1 / inverse if inverse else None)


def _least_ratio(top: Estimate, bottom: Estimate) -> float:
    """The r at which the lower bound of `top - r * bottom` is 0: the smaller root of a quadratic."""
    assert bottom.upper is not None
    square = bottom.upper * (2 * bottom.value - bottom.upper)
    half, constant = top.value * bottom.value, top.lower * (2 * top.value - top.lower)
    return constant / (half + math.sqrt(max(half * half - square * constant, 0))) if constant > 0 else 0.0
