"""A row's time where the log holds none as such: from a `derive` expression, or from Unix time."""

from collections.abc import Callable
from typing import Any

import pandas as pd
import sqlglot
from sqlglot import exp

from rulewood.errors import RulewoodError
from rulewood.frames.times import UNIX_UNITS
from rulewood_sql.computed.computing import compute
from rulewood_sql.computed.definitions import Computed, RowColumn
from rulewood_sql.computed.row_sql import row_sql
from rulewood_sql.sqltext.dialects import DUCKDB, Dialect


def derived_times(column: RowColumn, frame: pd.DataFrame) -> "pd.Series[Any]":
    """Compute each row's time, in UTC without a zone."""
    try:
        stamps = compute(Computed(columns=(_in_microseconds(column),)), frame)[column.name]
    except RulewoodError as error:
        raise RulewoodError(
            f"time_column {column.name!r} must be a timestamp or a date, as to_timestamp(seconds) and "
            "strptime(text, format) give. ",
            *error.parts,
        ) from None
    return pd.Series(stamps.to_numpy().astype("datetime64[us]"), index=frame.index, name=column.name)


def derived_time_sql(column: RowColumn, dialect: Dialect, cell: Callable[[str], str]) -> str:
    """Write `derived_times` as microseconds since 1970. Other engines than DuckDB can only count seconds."""
    tree = sqlglot.parse_one(column.expression, read="duckdb")
    if dialect.name == DUCKDB.name:
        return row_sql(_in_microseconds(column), dialect, cell)
    if not isinstance(tree, exp.UnixToTime) or tree.args.get("scale"):
        raise RulewoodError(
            f"The time {column.name!r} is not of the form to_timestamp(seconds), and may come out otherwise in "
            f"{dialect.name}. Export for duckdb, or compute the column in the table itself."
        )
    seconds = column.model_copy(update={"expression": tree.this.sql("duckdb")})
    return unix_time_sql(row_sql(seconds, dialect, cell), "seconds", dialect)


def unix_time_sql(number_sql: str, unit: str, dialect: Dialect) -> str:
    """Write a Unix time as microseconds, rounded as `read_times` rounds it."""
    return f"FLOOR({dialect.as_double(number_sql)} * {UNIX_UNITS[unit]} + 0.5)"


def _in_microseconds(column: RowColumn) -> RowColumn:
    return column.model_copy(update={"expression": f"EPOCH_US({column.expression})"})
