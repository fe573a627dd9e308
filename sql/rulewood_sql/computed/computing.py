"""Running the computed columns' SQL on a frame, in a DuckDB that can reach nothing else."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa

from rulewood.databases import locked_connection
from rulewood.errors import RulewoodError, listing
from rulewood_sql.computed.definitions import Computed
from rulewood_sql.computed.rendering import LARGEST_SUMMED, OWN_PREFIX, select_sql
from rulewood_sql.sqltext.dialects import DUCKDB

_PLACE, _TIME, _LABEL = (f"{OWN_PREFIX}given_{name}" for name in ("place", "time", "label"))
# Windows hold several times their rows in memory, so a large log is computed in parts of about this size.
_PART_ROWS = 100_000
_SUMMING = ("sum", "mean", "over_mean", "over_negative_mean")


def microseconds(times: Any) -> "pd.Series[Any]":
    """Datetimes as nullable whole microseconds since 1970, in UTC if they have a zone. Numbers are kept."""
    given = pd.Series(times).reset_index(drop=True)
    if not pd.api.types.is_datetime64_any_dtype(given):
        return given.astype("Int64")
    stamps = pd.to_datetime(given, utc=True).dt.tz_localize(None).to_numpy().astype("datetime64[us]")
    return pd.Series(pd.arrays.IntegerArray(stamps.view(np.int64), np.isnat(stamps)))


def as_labels(positive: Any) -> "np.ndarray[Any, np.dtype[np.float64]]":
    """1, 0, or NaN for an unknown label."""
    return np.asarray(pd.Series(positive).astype("Float64").to_numpy(dtype=np.float64, na_value=np.nan))


def compute(computed: Computed, frame: pd.DataFrame, times: Any = None, positive: Any = None) -> pd.DataFrame:
    """Give the computed columns of the frame's rows, in its order and with its index.

    `times` holds datetimes or whole microseconds, and `positive` true, false or missing. Both go by position.
    """
    if not computed.columns:
        return pd.DataFrame(index=frame.index)
    rows = _arrow_rows(computed, frame, times, positive)
    columns: dict[str, pd.Series[Any]] = {}
    with locked_connection() as connection:
        for entity, names in _by_entity(computed, len(frame)).items():
            parts = _parts(connection, rows, entity) if entity else [rows]
            columns |= _joined(connection, computed.needed_by(names), parts, names)
    return pd.DataFrame({name: columns[name] for name in computed.names}, copy=False).set_axis(frame.index)


def _by_entity(computed: Computed, n_rows: int) -> dict[str | None, list[str]]:
    """Group the columns' names by a source column that all rows they read agree on, if the rows are many."""
    groups: dict[str | None, list[str]] = {}
    for name in computed.names:
        keys = [set(each.entities) for each in computed.needed_by([name]).history if each.entities]
        shared = set.intersection(*keys) - {*computed.names} if keys and n_rows > _PART_ROWS else set()
        groups.setdefault(min(shared, default=None), []).append(name)
    return groups


def _parts(connection: duckdb.DuckDBPyConnection, rows: pa.Table, entity: str) -> Iterator[pa.Table]:
    """Divide the rows so that each entity has all of its own in one part."""
    n_parts = math.ceil(len(rows) / _PART_ROWS)
    connection.register("events", rows)
    # DuckDB's own hash agrees with what it takes for equal, and a plain SELECT keeps the rows' order.
    sql = f"SELECT CAST(hash({DUCKDB.quote(entity)}) % {n_parts} AS USMALLINT) FROM events"
    part_of = connection.sql(sql).to_arrow_table()[0].to_numpy()
    for places in np.split(np.argsort(part_of, kind="stable"), np.cumsum(np.bincount(part_of))[:-1]):
        yield rows.take(places)


def _joined(
    connection: duckdb.DuckDBPyConnection, computed: Computed, parts: Iterable[pa.Table], names: list[str]
) -> dict[str, "pd.Series[Any]"]:
    """Compute each part, and give the named columns in the order of the whole."""
    table = pa.concat_tables(_of_part(connection, computed, part) for part in parts)
    order = np.empty(len(table), dtype=np.int64)
    order[table[_PLACE].to_numpy()] = np.arange(len(table))
    unordered = {name: table[name] for name in names}
    del table  # So that each column is freed once it is in order.
    return {name: _series(name, unordered.pop(name).take(order)) for name in names}


def _of_part(connection: duckdb.DuckDBPyConnection, computed: Computed, rows: pa.Table) -> pa.Table:
    connection.register("events", rows)
    try:
        return _run(connection, computed, rows.column_names)
    except duckdb.OutOfMemoryException:
        raise
    except duckdb.Error as error:
        raise _explained(error, connection, computed, rows.column_names) from None


def as_computed(columns: pd.DataFrame) -> pd.DataFrame:
    """Give columns that another connection computed the types that `compute` gives."""
    typed = {}
    for name in columns.columns:
        values = pa.array(columns[name], from_pandas=True)
        typed[name] = _series(name, values.cast(pa.string()) if values.type == pa.large_string() else values)
    return pd.DataFrame(typed, index=pd.RangeIndex(len(columns))).set_axis(columns.index)


def _run(connection: duckdb.DuckDBPyConnection, computed: Computed, given: list[str]) -> Any:
    sql = select_sql(
        computed,
        "events",
        DUCKDB,
        time_sql=_TIME if _TIME in given else None,
        positive_sql=_LABEL if _LABEL in given else None,
        column_names=[_PLACE],
    )
    return connection.sql(sql).to_arrow_table()


def _arrow_rows(computed: Computed, frame: pd.DataFrame, times: Any, positive: Any) -> pa.Table:
    read = {name: None for column in computed.columns for name in column.reads if name not in computed.names}
    if absent := [name for name in read if name not in frame.columns]:
        raise RulewoodError(f"The computed columns read {listing(absent)}, which the table lacks.")
    columns = {name: _arrow_column(frame[name]) for name in read}
    columns[_PLACE] = pa.array(np.arange(len(frame)))
    if times is not None and computed.history:
        columns[_TIME] = pa.array(microseconds(times))
    if positive is not None and computed.reads_labels:
        columns[_LABEL] = pa.array(as_labels(positive), from_pandas=True)
    return pa.table(columns)


def _arrow_column(column: "pd.Series[Any]") -> Any:
    try:
        values = pa.array(column, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        # Numbers among words.
        return pa.array(column.astype("string"), from_pandas=True)
    # Numbers are stored in 64 bits, and a column must come out the same when a batch computes it from those.
    if pa.types.is_floating(values.type):
        return values.cast(pa.float64())
    return (
        values.cast(pa.int64()) if pa.types.is_integer(values.type) and values.type != pa.uint64() else values
    )


def _explained(
    error: duckdb.Error, connection: duckdb.DuckDBPyConnection, computed: Computed, given: list[str]
) -> RulewoodError:
    """Name the first column that fails alone."""
    for column in () if isinstance(error, duckdb.InterruptException) else computed.columns:
        try:
            _run(connection, computed.needed_by([column.name]), given)
        except duckdb.Error as own:
            reason = str(own).split("\n")[0][:300]
            if column.kind == "history" and column.measure in _SUMMING:
                reason = f"only values within {LARGEST_SUMMED:g} of zero are summed. Use a larger unit."
            return RulewoodError(f"The column {column.name!r} cannot be computed: {reason}")
    return RulewoodError(f"The columns {listing(computed.names)} cannot be computed: {str(error)[:300]}")


def _series(name: str, values: Any) -> "pd.Series[Any]":
    kind = values.type
    if pa.types.is_decimal(kind):
        # Arrow's own cast to a double can miss the nearest one.
        values = values.cast(pa.string()).cast(pa.float64())
    elif pa.types.is_boolean(kind) and values.null_count:
        return pd.Series(values.to_pandas(), dtype="boolean")
    elif not (pa.types.is_integer(kind) or kind in (pa.float32(), pa.float64(), pa.bool_(), pa.string())):
        raise RulewoodError(
            f"The column {name!r} is of type {kind}, but rules test numbers, text, or true and false. "
            "Take a part of it, or compare it with something."
        )
    return pd.Series(values.to_pandas())
