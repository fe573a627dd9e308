"""The columns that a model reads."""

from dataclasses import dataclass, field
from typing import Any, Literal

import pandas as pd

from rulewood.numerals.written_numbers import NumberFormat
from rulewood.rules import Label, Marker
from rulewood.rules.columns import is_duration
from rulewood.rules.series import is_series


@dataclass(frozen=True)
class Feature:
    """One of the user's columns, under the user's name for it."""

    name: str
    kind: Literal["number", "label", "series"] = "number"
    labels: tuple[Label, ...] = ()
    """For kind `label`, the labels that the model is known to have seen."""
    marker: Marker | None = None
    """For kind `number`, a finite value that the model reads as missing."""
    written: NumberFormat | None = field(default=None, repr=False)
    """For kind `number`, how the mined frame wrote them, if as text such as `$1,200`."""


def feature_for(column: "pd.Series[Any]") -> Feature:
    """Numbers are split by bounds. Text, booleans, categories and long codes are split by sets of labels."""
    if is_series(column):
        return Feature(str(column.name), "series")
    is_number = pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column)
    is_number = (is_number and not holds_long_codes(column)) or is_duration(column)
    return Feature(str(column.name), "number" if is_number else "label")


def holds_long_codes(column: "pd.Series[Any]") -> bool:
    """Whether whole numbers repeat, and are so long that a float64 bound cannot tell some of them apart."""
    if column.dtype.kind not in "iu" or not column.count():
        return False
    if max(int(column.max()), -int(column.min())) <= 2**53:
        return False
    distinct = column.dropna().drop_duplicates()
    return 2 * len(distinct) <= len(column) and not distinct.astype("float64").is_unique
