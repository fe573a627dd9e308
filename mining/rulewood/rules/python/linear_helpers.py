"""What an exported module needs for linear conditions. Everything from the first function on is copied into it."""

from math import isnan, nan, sqrt
from typing import Any

from rulewood.rules.python.python_helpers import _number


def _added(parts: Any) -> float:
    """From left to right. The built-in sum rounds otherwise in newer versions of Python."""
    total = 0.0
    for part in parts:
        total += part
    return total


def _series(cell: Any) -> "list[float]":
    if isinstance(cell, str) or not hasattr(cell, "__len__"):
        if isnan(_number(cell)):
            return []
        raise ValueError(f"{cell!r} is given for a series. Pass a list of numbers.")
    return [_number(value) for value in cell]


def _element(cell: Any, index: int) -> float:
    series = _series(cell)
    return series[index] if index < len(series) else nan


def _shapelet(cell: Any, pattern: Any) -> float:
    series = _series(cell)
    sums = (
        _added((series[start + at] - x) * (series[start + at] - x) for at, x in enumerate(pattern))
        for start in range(len(series) - len(pattern) + 1)
    )
    return sqrt(min((total for total in sums if not isnan(total)), default=nan))


def _distance(row: Any, metric: str, axes: Any, centre: Any = ()) -> float:
    """`axes` holds each column's name, origin and scale. Only cosine needs the scaled `centre`."""
    scaled = [(_number(row[name]) - origin) / scale for name, origin, scale in axes]
    if any(map(isnan, scaled)):
        return nan
    if metric in ("manhattan", "chebyshev"):
        sizes = [abs(x) for x in scaled]
        return _added(sizes) if metric == "manhattan" else max(sizes)
    squares = _added(x * x for x in scaled)
    if metric != "cosine":
        return sqrt(squares) if metric == "euclidean" else squares
    lengths = sqrt(squares) * sqrt(_added(x * x for x in centre))
    return 1.0 if lengths == 0 else 1 - _added(x * centre[at] for at, x in enumerate(scaled)) / lengths
