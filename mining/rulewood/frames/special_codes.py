"""Numbers such as -999, which a source may write in place of a missing value."""

import re

import numpy as np

from rulewood.arrays import Floats

_NINES = re.compile(r"-?9{2,}")
_LEAST_ROWS = 5


def special_codes(numbers: Floats) -> list[float]:
    """The column's least and greatest value, if it is all nines, repeats, and lies far from every other."""
    if not len(numbers):
        return []
    ends = dict.fromkeys(float(end.reduce(numbers)) for end in (np.fmin, np.fmax))
    return [end for end in ends if _NINES.fullmatch(f"{end:.15g}") and _stands_apart(end, numbers)]


def _stands_apart(code: float, numbers: Floats) -> bool:
    others = numbers[np.isfinite(numbers) & (numbers != code)]
    if np.count_nonzero(numbers == code) < _LEAST_ROWS or not len(others):
        return False
    if code < 0 <= others.min():
        return True
    # A score that stops at 999, or a share at 99, has neighbours.
    return bool(np.abs(others - code).min() > abs(code) / 2)
