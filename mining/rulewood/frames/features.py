"""The columns that a model reads."""

from dataclasses import dataclass
from typing import Any, Literal

import pandas as pd

from rulewood.rules import Label, Marker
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


def feature_for(column: "pd.Series[Any]") -> Feature:
    """Numbers are split by bounds. Text, booleans and categories are split by sets of labels."""
    if is_series(column):
        return Feature(str(column.name), "series")
    is_number = pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column)
    return Feature(str(column.name), "number" if is_number else "label")
