"""Where the libraries read a sparse matrix otherwise than the same numbers in an array."""

from typing import Any

import numpy as np

from rulewood.arrays import Floats
from rulewood.rules.conditions import LIGHTGBM_ZERO

# LightGBM splits off negative numbers here. In an array, it first rounds this very number to zero.
_TINY = -LIGHTGBM_ZERO
_BELOW_TINY = float(np.nextafter(_TINY, -1))


def skips_zeros(library: str) -> bool:
    """Whether a cell that the matrix leaves out is missing."""
    return library == "xgboost"


def sparse_thresholds(thresholds: Floats, library: str) -> Floats:
    return np.where(thresholds == _BELOW_TINY, _TINY, thresholds) if library == "lightgbm" else thresholds


def dense_equivalent(matrix: Any, library: str) -> Floats:
    """An array that the library reads as it does the matrix."""
    stored = matrix.tocoo()
    dense = np.full(matrix.shape, np.nan if skips_zeros(library) else 0.0)
    values = stored.data.astype(np.float64)
    if library == "lightgbm":
        values[values == _TINY] = _BELOW_TINY
    dense[stored.row, stored.col] = values
    return dense
