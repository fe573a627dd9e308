"""Source columns as they are stored: under names and types that Parquet, SQL and pandas all keep."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from rulewood.rules.series import SERIES_TYPE, checked_lists, is_series
from rulewood.text import TEXT

SERIES_SQL_TYPE = "DOUBLE[]"
OUTPUT_COLUMNS = ("_predicted", "_score")
OUR_COLUMNS = ("row_id", "_split", "_label", *OUTPUT_COLUMNS)

_SQL_TYPES = {
    pa.bool_(): "BOOLEAN",
    pa.int64(): "BIGINT",
    pa.uint64(): "UBIGINT",
    pa.float64(): "DOUBLE",
    pa.large_string(): "VARCHAR",
    pa.binary(): "BLOB",
    pa.date32(): "DATE",
    pa.timestamp("us"): "TIMESTAMP",
    pa.timestamp("ns"): "TIMESTAMP_NS",
    pa.timestamp("us", "UTC"): "TIMESTAMPTZ",
}
_TEXT_TYPES = dict.fromkeys([pa.string(), pa.large_string(), pa.string_view()], TEXT)
_NULLABLE = {pa.bool_(): pd.BooleanDtype(), pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}


def renamed_for_sql(names: Sequence[str]) -> dict[str, str]:
    """A new name for each column that clashes, in any letter case, with one of ours or an earlier one."""
    used = set(OUR_COLUMNS)
    reserved = used | {name.lower() for name in names}
    renamed = {}
    for name in names:
        if name and "\0" not in name and name.lower() not in used:
            used.add(name.lower())
            continue
        stem, number = name.replace("\0", "") or "column", 2
        while f"{stem}_{number}".lower() in reserved:
            number += 1
        renamed[name] = f"{stem}_{number}"
        reserved.add(renamed[name].lower())
    return renamed


def sql_type(column: pa.Array) -> str:
    return SERIES_SQL_TYPE if column.type == SERIES_TYPE else _SQL_TYPES[column.type]


def to_arrow(column: "pd.Series[Any]") -> pa.Array:
    """The column in one of a few types, with NaN as null and float32 widened exactly. Any other is text."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes = column.cat.codes.to_numpy()
        return to_arrow(pd.Series(column.cat.categories)).take(pa.array(codes, mask=codes < 0))
    if is_series(column):
        return checked_lists(column)
    if pd.api.types.is_float_dtype(column):
        return pa.array(column.to_numpy(dtype=np.float64, na_value=np.nan), from_pandas=True)
    try:
        values = pa.array(column, from_pandas=True)
        if pa.types.is_integer(values.type) and values.type != pa.uint64():
            values = values.cast(pa.int64())
        elif pa.types.is_timestamp(values.type) and values.type not in _SQL_TYPES:
            values = values.cast(pa.timestamp("us", values.type.tz and "UTC"), safe=False)
        if values.type in _SQL_TYPES:
            return values
    except (pa.ArrowException, OverflowError, TypeError):
        pass
    return pa.array(column.astype(TEXT), pa.large_string(), from_pandas=True)


def to_frame(table: pa.Table) -> pd.DataFrame:
    """As `to_pandas`, except that a null does not turn whole numbers into floats, which would round long ids."""
    frame: pd.DataFrame = table.to_pandas(split_blocks=True, types_mapper=_TEXT_TYPES.get)
    for name, column in zip(table.column_names, table.columns, strict=True):
        if column.null_count and column.type in _NULLABLE and name in frame.columns:
            frame[name] = column.to_pandas(types_mapper=_NULLABLE.get).array
    return frame
