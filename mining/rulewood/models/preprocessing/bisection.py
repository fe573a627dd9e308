"""Inverting a rising function exactly, by bisection over the float64 numbers in their order."""

from collections.abc import Callable

import numpy as np

from rulewood.arrays import Floats, Ints

_INFINITY = int(np.float64(np.inf).view(np.int64))


def last_at_most(rising: Callable[[Floats], Floats], limits: Floats) -> Floats:
    """For each limit, the largest x with `rising(x) <= limit`; NaN if there is none."""
    # `low` always passes and `high` always fails. Both start one step beyond an infinity.
    low, high = np.full(len(limits), -_INFINITY - 1), np.full(len(limits), _INFINITY + 1)
    for _ in range(64):
        middle = np.maximum((low >> 1) + (high >> 1) + (low & high & 1), low + 1)
        passes = (middle < high) & (rising(_number(np.minimum(middle, _INFINITY))) <= limits)
        low, high = np.where(passes, middle, low), np.where(passes, high, middle)
    return np.where(low < -_INFINITY, np.nan, _number(np.maximum(low, -_INFINITY)))


def _number(rank: Ints) -> Floats:
    """The float64 that lies `rank` steps from zero."""
    return np.copysign(np.abs(rank).astype(np.int64).view(np.float64), rank)
