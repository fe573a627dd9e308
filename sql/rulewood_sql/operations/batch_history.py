"""Computed columns for batches, which continue the history of the model's rows and of each other.

Each batch is computed on the events that its windows reach, so it gets what one whole file would give it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rulewood.arrays import Ints
from rulewood_sql.computed.computing import compute
from rulewood_sql.computed.definitions import CALENDAR_MEASURES, Computed
from rulewood_sql.computed.durations import MICROSECONDS
from rulewood_sql.operations.batch_reading import table_hashes, target_condition
from rulewood_sql.operations.source_events import read_source_events
from rulewood_sql.sources.columns import to_arrow, to_frame
from rulewood_sql.sources.sql_rows import SqlRows
from rulewood_sql.store.catalog import Batch
from rulewood_sql.store.events import (
    EVER,
    NO_TIME,
    TIME,
    Span,
    Wanted,
    event_times,
    overlap,
    read_events,
    time_span,
)
from rulewood_sql.store.model import StoredModel
from rulewood_sql.store.rows import ROWS_FILE
from rulewood_sql.store.sources import open_sql_source


@dataclass(frozen=True, eq=False)
class History:
    """The events of a model that has computed columns: its own rows, then each batch's."""

    model: StoredModel
    computed: Computed

    def reaches(self, change: Span | None, rows: Span | None) -> bool:
        """Whether events in the span `change` can be in the history of rows in the other."""
        if change is None or rows is None or not self._reach:
            return False
        return change[0] < rows[1] and change[1] >= _start(rows[0], self.computed.look_back)

    def computed_rows(self, batch: Batch) -> pa.Table:
        """Give a batch's rows with their columns computed anew."""
        with self.model.batch(batch) as folder:
            rows = folder.row_batches().read_all()
        if self.computed.history:
            times = event_times(rows[self._time], self._time, self.model.date_order)
            return self._with_columns(rows.append_column(TIME, pa.array(times)), batch).drop_columns(TIME)
        return self._with_columns(rows, batch)

    def count_stale_rows(self, batch: Batch) -> int:
        """Count the model's stored rows, of those that a batch can reach, whose columns the events no longer give."""
        if not self._reach or batch.time_span is None:
            return 0
        first, last = batch.time_span
        with self.model.batch(batch) as folder:
            rows = folder.row_batches().read_all()
        wanted = [
            (_values(rows, keys), (first + 1, EVER if back is None else last + back * MICROSECONDS))
            for keys, back in self._reach.items()
        ]
        held = read_events(self.model.path / ROWS_FILE, self._time, wanted, None)
        if not len(held):
            return 0
        names = [self.model.record.stored_name(name) for name in self.computed.names]
        both = [each.select(names) for each in (held, self._with_columns(held, None))]
        before, after = np.split(table_hashes(pa.concat_tables(both, promote_options="permissive")), 2)
        return int((before != after).sum())

    def _with_columns(self, rows: pa.Table, part: Batch | None) -> pa.Table:
        """`part` is the batch that the rows are, or None for some of the model's own."""
        (events, own), record = self._events(rows, part), self.model.record
        names = {record.stored_name(name): name for name in self.computed.source_columns}
        frame = to_frame(events.select(list(names))).rename(columns=names)
        times = positive = None
        if self.computed.history:
            stamps = np.asarray(events[TIME])
            times = pd.arrays.IntegerArray(stamps, stamps == NO_TIME)
        if self.computed.reads_labels:
            positive = pc.equal(events["_label"], record.positive_label).cast(pa.float64()).to_numpy()
        for name, column in compute(self.computed, frame, times, positive).iloc[own].items():
            stored = record.stored_name(str(name))
            values = _as_stored(column, self._types[str(name)])
            rows = rows.set_column(rows.schema.get_field_index(stored), stored, values)
        return rows

    def _events(self, rows: pa.Table, part: Batch | None) -> tuple[pa.Table, Ints]:
        """The distinct events that the rows need, and the position of each row among them."""
        if not self._reach or (span := time_span(np.asarray(rows[TIME]))) is None:
            return rows, np.arange(len(rows))
        wanted: list[Wanted] = [
            (_values(rows, keys), (_start(span[0], back), span[1])) for keys, back in self._reach.items()
        ]
        tables, first = list[pa.Table](), 0
        for each, table in self._parts(wanted, (_start(span[0], self.computed.look_back), span[1]), part):
            if each == part:
                rest = table.filter(pc.invert(pc.is_in(table["row_id"], rows["row_id"].combine_chunks())))
                table = pa.concat_tables(
                    [rows.select(table.column_names), rest], promote_options="permissive"
                )
                first = sum(map(len, tables))
            tables.append(table)
        events, positions = _distinct_events(tables, self._identity)
        return events, positions[first : first + len(rows)]

    def _parts(
        self, wanted: Sequence[Wanted], span: Span, part: Batch | None
    ) -> Iterator[tuple[Batch | None, pa.Table]]:
        """The wanted events of each part that may have some in the span, in the order in which they were given."""
        batches, columns = self.model.entry.batches, ["row_id", "_label", *self._raw]
        older = [batch for batch in batches if batch.predates_model]
        for batch in (*older, None, *batches[len(older) :]):
            if batch is None and self.model.record.large:
                yield None, read_source_events(self.model, self._source, wanted, columns)
            elif batch is None:
                yield None, read_events(self.model.path / ROWS_FILE, self._time, wanted, columns)
            elif batch == part or (batch.time_span and overlap(batch.time_span, span)):
                with self.model.batch(batch) as folder:
                    file = folder.path / ROWS_FILE
                    yield batch, read_events(file, self._time, wanted, columns, self.model.date_order)

    @cached_property
    def _source(self) -> SqlRows:
        return open_sql_source(self.model)

    @cached_property
    def _reach(self) -> dict[tuple[str, ...], int | None]:
        """How many seconds back the events are read that agree with a row on some stored columns."""
        computed, groups = self.computed, dict[tuple[str, ...], list[str]]()
        for column in computed.history:
            if column.measure not in CALENDAR_MEASURES:
                # The history of a history reads other entities' events too.
                is_nested = bool(computed.needed_by(column.reads).history)
                keys = [name for name in column.entities if name not in computed.names and not is_nested]
                groups.setdefault(tuple(map(self.model.record.stored_name, keys)), []).append(column.name)
        return {keys: computed.needed_by(names).look_back for keys, names in groups.items()}

    @cached_property
    def _time(self) -> str:
        return self.model.record.stored_name(str(self.computed.time_column))

    @cached_property
    def _types(self) -> dict[str, pa.DataType]:
        return self.model.source_types()

    @cached_property
    def _raw(self) -> list[str]:
        return [
            self.model.record.stored_name(name) for name in self._types if name not in self.computed.names
        ]

    @cached_property
    def _identity(self) -> list[str]:
        """The columns that tell events apart: all but the target's, and the time however it is spelled."""
        record, condition = self.model.record, target_condition(self.model)
        left_out = {*(condition.columns if condition else [record.target]), self.computed.time_column}
        return [TIME, *(name for name in self._raw if record.source_name(name) not in left_out)]


def _start(first: int, look_back: int | None) -> int:
    return -EVER if look_back is None else first - look_back * MICROSECONDS


def _values(rows: pa.Table, names: Sequence[str]) -> dict[str, pa.Array]:
    return {name: rows[name].unique().drop_null() for name in names}


def _distinct_events(tables: list[pa.Table], identity: list[str]) -> tuple[pa.Table, Ints]:
    """Keep one row for each event, with its latest label, and give each row's position among those kept.

    Equal rows within one table are as many events, as they would be in a whole file.
    """
    rows = pa.concat_tables(tables, promote_options="permissive")
    sources = np.repeat(np.arange(len(tables)), [len(table) for table in tables])
    # A column that one file left out tells nothing apart.
    filled = [table for table in tables if len(table)]
    shared = [name for name in identity if all(each[name].null_count < len(each) for each in filled)]
    keys = pd.DataFrame({"cells": table_hashes(rows.select(shared)), "table": sources})
    keys["copy"] = keys.groupby(["cells", "table"], sort=False).cumcount()
    events = keys.groupby(["cells", "copy"], sort=False).ngroup().to_numpy()
    order = np.lexsort((np.asarray(rows["_label"].is_valid()), events))
    return rows.take(order[np.append(np.diff(events[order]) != 0, True)]), events


def _as_stored(column: "pd.Series[Any]", kind: pa.DataType) -> pa.Array:
    """The values in the stored type, except that fractions are never cut to fit whole numbers."""
    if column.isna().all():
        return pa.nulls(len(column), kind)
    values = to_arrow(column)
    try:
        return values.cast(kind)
    except pa.ArrowInvalid:
        return values.cast(pa.float64(), safe=False)
