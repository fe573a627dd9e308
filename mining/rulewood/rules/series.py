"""Columns that hold a list of numbers in each cell."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from rulewood.arrays import Floats
from rulewood.errors import RulewoodError

SERIES_TYPE = pa.list_(pa.float64())
MAX_SERIES_CELLS = 500_000_000


def is_series(column: "pd.Series[Any]") -> bool:
    """Whether every cell that is not missing is a flat list of numbers."""
    if column.dtype != object and not isinstance(column.dtype, pd.ArrowDtype):
        return False
    present = column.notna().to_numpy()
    if not present.any() or not isinstance(column.iloc[int(present.argmax())], list | tuple | np.ndarray):
        return False
    return as_lists(column) is not None


def as_lists(column: "pd.Series[Any]") -> pa.Array | None:
    """The column as lists of float64, or None if it holds anything else."""
    if column.isna().all():
        return pa.nulls(len(column), SERIES_TYPE)
    try:
        try:
            lists = pa.array(column, from_pandas=True)
        except pa.ArrowInvalid:  # Arrow takes NumPy arrays only if all have one dtype.
            cells = [cell.tolist() if isinstance(cell, np.ndarray) else cell for cell in column]
            lists = pa.array(cells, from_pandas=True)
        if not isinstance(lists.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
            return None
        inner = lists.type.value_type
        if not (pa.types.is_floating(inner) or pa.types.is_integer(inner) or pa.types.is_null(inner)):
            return None
        lists = lists.cast(SERIES_TYPE, safe=False)
    except (pa.ArrowException, OverflowError, TypeError):
        return None
    return lists.combine_chunks() if isinstance(lists, pa.ChunkedArray) else lists


def checked_lists(column: "pd.Series[Any]") -> pa.Array:
    lists = as_lists(column)
    if lists is None:
        raise RulewoodError(
            f"Column {column.name!r} must hold a list of numbers in each cell, such as [1.5, 2.0]. "
            "Correct or empty the other cells. A CSV file cannot hold lists: use Parquet or JSON Lines."
        )
    return lists


def as_matrix(column: "pd.Series[Any]") -> Floats:
    """A row for each series, padded with NaN to the longest."""
    lists = checked_lists(column)
    lengths = lists.value_lengths().fill_null(0).to_numpy()
    longest = int(lengths.max(initial=0))
    if len(lists) * longest > MAX_SERIES_CELLS:
        raise RulewoodError(
            f"Column {column.name!r} has {len(lists):,} series of up to {longest:,} values, and the limit is "
            f"{MAX_SERIES_CELLS:,} for rows times length. Shorten the longest, or pass fewer rows."
        )
    matrix = np.full((len(lists), longest), np.nan)
    matrix[np.arange(longest) < lengths[:, None]] = lists.flatten().to_numpy(zero_copy_only=False)
    return matrix
