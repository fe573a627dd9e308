"""Finding a log's stored events by time and entity, without reading the rest."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from rulewood.arrays import Ints
from rulewood.frames.cells import without_blanks
from rulewood.frames.strays import are_usual
from rulewood.frames.times import date_order, read_times
from rulewood_sql.sources.columns import to_frame

Span = tuple[int, int]
"""A first and a last time, in microseconds."""
Wanted = tuple[Mapping[str, pa.Array], Span]
"""The events in a span whose cells in some columns are all among the given values."""

TIME = "_rw_event_time"
"""The column of microseconds that is added to the rows. It is NO_TIME where they have none."""
NO_TIME = int(np.iinfo(np.int64).min)
EVER = 2**62
_ISO_DAY = r"\d{4}-\d\d-\d\d"
# More than a day's length and any time zone together.
_SLACK = 3 * 86_400_000_000


def event_times(cells: pa.ChunkedArray, name: str, order: str | None = None) -> Ints:
    """Read a stored time column as microseconds. A batch's needs its model's `date_order`."""
    if pa.types.is_timestamp(cells.type) and cells.type.unit == "us":
        return np.asarray(cells.cast(pa.int64()).fill_null(NO_TIME))
    times = read_times(without_blanks(to_frame(pa.table({name: cells}))[name]), order)
    return np.asarray(times.to_numpy().view(np.int64))


# A stored file never changes.
@lru_cache(maxsize=64)
def stored_date_order(path: Path, name: str) -> str | None:
    """The `date_order` of a file's time column."""
    with pq.ParquetFile(path) as file:
        if not pa.types.is_large_string(file.schema_arrow.field(name).type):
            return None
        return date_order(to_frame(file.read([name]))[name])


def time_span(times: Ints) -> Span | None:
    known = times[times != NO_TIME]
    return (int(known.min()), int(known.max())) if len(known) else None


def usual_span(times: Ints) -> Span | None:
    """The `time_span` without the few times that lie far from all the rest."""
    return time_span(times[are_usual(times)])


def overlap(one: Span, other: Span) -> bool:
    return one[0] <= other[1] and other[0] <= one[1]


def read_events(
    path: Path,
    time_column: str,
    wanted: Sequence[Wanted],
    columns: list[str] | None,
    order: str | None = None,
) -> pa.Table:
    """Read the rows of a file that any of `wanted` asks for, with TIME beside them."""
    whole = (min(span[0] for _, span in wanted), max(span[1] for _, span in wanted))
    with pq.ParquetFile(path) as file:
        found = [file.read_row_groups([], columns).append_column(TIME, pa.array([], pa.int64()))]
        for group, span in enumerate(_group_spans(path, time_column)):
            if overlap(span, whole):
                table = file.read_row_group(group, columns)
                found.append(only_wanted(table, _group_times(path, table, time_column, order), wanted))
    return pa.concat_tables(found)


def only_wanted(rows: pa.Table, times: Ints, wanted: Sequence[Wanted]) -> pa.Table:
    """Keep the rows that any of `wanted` asks for, with TIME beside them."""
    keep = np.zeros(len(rows), dtype=np.bool_)
    for known, (first, last) in wanted:
        shares = [np.asarray(pc.is_in(rows[name], values)) for name, values in known.items()]
        keep |= np.logical_and.reduce([times >= first, times <= last, *shares])
    return rows.append_column(TIME, pa.array(times)).filter(keep)


# A stored file never changes, and each batch asks about it several times.
@lru_cache(maxsize=256)
def _group_spans(path: Path, name: str) -> tuple[Span, ...]:
    about = pq.read_metadata(path)
    return tuple(_group_span(about.row_group(group), name) for group in range(about.num_row_groups))


def _group_span(group: pq.RowGroupMetaData, name: str) -> Span:
    """A span that holds all of a row group's times, from its statistics."""
    chunks = (group.column(at) for at in range(group.num_columns))
    held = next(chunk.statistics for chunk in chunks if chunk.path_in_schema == name)
    if held is None or not held.has_min_max:
        return -EVER, EVER
    if isinstance(held.min, int | float):
        ends = event_times(pa.chunked_array([[held.min, held.max]]), name)
        return int(ends[0]), int(ends[1])
    low, high = str(held.min)[:10], str(held.max)[:10]
    is_iso = re.fullmatch(_ISO_DAY, low) and re.fullmatch(_ISO_DAY, high)
    # Text between two ISO dates of one month is such a date too.
    if not is_iso or (isinstance(held.min, str) and low[:7] != high[:7]):
        return -EVER, EVER
    first, last = pd.to_datetime([low, high], format="%Y-%m-%d", errors="coerce").as_unit("us").asi8
    return (-EVER, EVER) if NO_TIME in (first, last) else (int(first) - _SLACK, int(last) + _SLACK)


def _group_times(path: Path, table: pa.Table, name: str, order: str | None) -> Ints:
    cells = table[name]
    if pa.types.is_primitive(cells.type) or (
        pa.types.is_large_string(cells.type)
        and pc.all(pc.match_substring_regex(cells, f"^{_ISO_DAY}"), min_count=0).as_py()
    ):
        return event_times(cells, name)
    return np.asarray(_file_times(path, name, order)[table["row_id"].to_numpy()])


# Only all of a file's dates tell 03/04 from 04/03. A stored file never changes.
@lru_cache(maxsize=16)
def _file_times(path: Path, name: str, order: str | None) -> Ints:
    with pq.ParquetFile(path) as file:
        return event_times(file.read([name])[name], name, order)
