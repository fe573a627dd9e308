"""How an exported module reads a row's cells. Everything below this line is copied into it."""

from math import inf, isnan, nan
from typing import Any


def _cells(row: Any, columns: Any) -> Any:
    """An absent column is an error, so that a misspelt name cannot pass for a missing value."""
    row = row._asdict() if hasattr(type(row), "_asdict") else row
    return {name: row[name] for name in columns}


def _is_missing(value: Any) -> bool:
    try:
        return value is None or bool(value != value)
    except TypeError:  # pandas' NA is neither true nor false.
        return True


def _number(value: Any, marker: Any = (inf, -inf)) -> float:
    """The cell as a float64. It is NaN when missing, blank, or within the range that marks a missing value."""
    if _is_missing(value) or (isinstance(value, str) and not value.strip()):
        return nan
    number = float(value)
    return nan if marker[0] <= number <= marker[1] else number


def _label(value: Any, kind: str) -> Any:
    """The cell as a label, or None when missing. The rule's own labels are "text", "numbers" or "any"."""
    if _is_missing(value):
        return None
    if isinstance(value, str):
        if kind != "numbers":
            return value
        return None if isnan(_number(value)) else _number(value)
    if kind == "text":
        raise ValueError(f"{value!r} is given where the labels are text. Pass it as text.")
    # NumPy would compare a float32 at its own precision.
    return value.item() if hasattr(value, "item") else value


def _in(value: Any, labels: Any, kind: str, negated: bool = False, missing: bool = False) -> bool:
    label = _label(value, kind)
    return missing if label is None else (label in labels) != negated


def _trapezoid(number: float, corners: "tuple[float, ...]", unobserved: float) -> float:
    a, b, c, d = corners
    if isnan(number):
        return unobserved
    if a < number < b:
        return (number - a) / (b - a)
    if c < number < d:
        return (d - number) / (d - c)
    return float(b <= number <= c)


def _fuzzy_in(value: Any, labels: Any, kind: str, unobserved: float) -> float:
    label = _label(value, kind)
    return unobserved if label is None else float(label in labels)
