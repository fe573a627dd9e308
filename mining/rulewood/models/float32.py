"""Bounds in float64 that select the same numbers as a comparison made after a cast to float32."""

import numpy as np
from numpy.typing import NDArray

from rulewood.arrays import Floats
from rulewood.rules import Marker

FLOAT32_MAX = float(np.finfo(np.float32).max)
# Where the float32 after the largest would lie. A cast rounds to infinity from halfway there.
_OVERFLOW = 2.0**128
_UP, _DOWN = np.float32(np.inf), np.float32(-np.inf)


@np.errstate(over="ignore")
def bound_at_most(threshold: Floats) -> Floats:
    """`bound` such that `x <= bound` exactly when `float32(x) <= threshold`."""
    nearest = threshold.astype(np.float32)
    return _last_rounding_to(np.where(nearest > threshold, np.nextafter(nearest, _DOWN), nearest))


@np.errstate(over="ignore")
def bound_below(threshold: Floats) -> Floats:
    """`bound` such that `x <= bound` exactly when `float32(x) < float32(threshold)`."""
    return _last_rounding_to(np.nextafter(threshold.astype(np.float32), _DOWN))


@np.errstate(over="ignore")
def marker_for(value: float) -> Marker:
    """The numbers that equal `value` once both are cast."""
    cast = np.array([value], dtype=np.float32).astype(np.float64)
    low = -np.inf if cast[0] == -np.inf else np.nextafter(bound_below(cast)[0], np.inf)
    return Marker(float(value), float(low), float(bound_at_most(cast)[0]))


def _last_rounding_to(number: NDArray[np.float32]) -> Floats:
    low = np.maximum(number.astype(np.float64), -_OVERFLOW)
    high = np.minimum(np.nextafter(number, _UP).astype(np.float64), _OVERFLOW)
    middle = (low + high) / 2
    last: Floats = np.where(middle.astype(np.float32) == number, middle, np.nextafter(middle, -np.inf))
    return last
