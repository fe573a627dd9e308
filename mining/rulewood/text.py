"""Columns of text in the one type that pandas 3 calls `str`, on pandas 2 as well.

There, `astype("str")` gives Python objects and spells a missing cell "nan" or "None". Ask for `TEXT` instead.
"""

from typing import Any

import numpy as np
import pandas as pd

_PANDAS = tuple(int(part) for part in pd.__version__.split(".")[:2])

TEXT: Any = (
    pd.StringDtype("pyarrow", na_value=np.nan) if _PANDAS >= (2, 3) else pd.StringDtype("pyarrow_numpy")
)
"""Text held by Arrow, with NaN for a missing cell."""


def inferred_text(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """A column as pandas 3 would have built it: pandas 2 leaves text as Python objects."""
    is_untyped = _PANDAS < (3,) and column.dtype == object and pd.api.types.infer_dtype(column) == "string"
    return column.astype(TEXT) if is_untyped else column


def fully_match(cells: "pd.Series[Any]", pattern: str) -> "pd.Series[bool]":
    """Whether each whole cell fits the pattern. A missing one does not."""
    # Before 2.3.3, pandas anchors only the first and last of `a|b|c`.
    return cells.str.fullmatch(f"(?:{pattern})", na=False)
