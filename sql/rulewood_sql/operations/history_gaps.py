"""Stretches of time whose labels or events are not stored, and the columns of a batch that lack them.

Such a column is as the stored events give it. That it differs from Test says nothing of the feed or the customers.
"""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from scipy.special import bdtr

from rulewood.arrays import Bools, Ints
from rulewood_sql.computed.definitions import CALENDAR_MEASURES, Computed, HistoryColumn
from rulewood_sql.computed.durations import DAY, HOUR, MICROSECONDS
from rulewood_sql.results.shifts import GapCause
from rulewood_sql.store.catalog import Batch
from rulewood_sql.store.events import NO_TIME, TIME, Span, event_times, overlap, read_events
from rulewood_sql.store.model import StoredModel
from rulewood_sql.store.rows import ROWS_FILE

# A column is incomplete if this share of the batch's rows lack this share of their window.
_LEAST_SHARE = 0.02
# What stands for the window of a column over all the past, or one old gap would count for ever.
_RECENT = 30 * DAY
# Most of a day, so that one missing day counts and a quiet night does not.
_LEAST_SILENCE = 20 * HOUR * MICROSECONDS
# Events are judged in runs that usually hold this many labels. One lacks them if it has under this share of those,
# beyond this chance.
_RUN_LABELS, _RUN_SHARE, _RUN_CHANCE = 50, 0.8, 1e-6


@dataclass(frozen=True)
class Gap:
    cause: GapCause
    span: Span
    """From the start of the first stretch to the end of the last."""
    columns: tuple[str, ...]
    """The computed columns that it leaves incomplete, at any remove."""


@dataclass(frozen=True)
class _Habits:
    """What is usual in a model's own rows."""

    span: Span
    silence: int
    """The longest time without an event that recurs, such as a night or a weekend."""
    labelled_share: float


def starved_columns(model: StoredModel, batch: Batch) -> list[str]:
    """Name the batch's columns that are incomplete, since earlier labels or days are not stored."""
    return list(dict.fromkeys(name for gap in history_gaps(model, batch) for name in gap.columns))


def history_gaps(model: StoredModel, batch: Batch) -> list[Gap]:
    """Find what the windows of a stored batch lack: at most one gap for each cause."""
    record, computed = model.record, model.record.computed or Computed()
    reaches = {
        each: _reach(computed, each) for each in computed.history if each.measure not in CALENDAR_MEASURES
    }
    if not reaches or batch.time_span is None:
        return []
    time = record.stored_name(str(computed.time_column))
    habits = _habits(model.path / ROWS_FILE, time)
    span = batch.time_span[0] - max(far for far, _ in reaches.values()), batch.time_span[1]
    events, own = _events(model, batch, time, span, habits)
    times = events.index.to_numpy()

    # Each time stands for the stretch that leads up to it.
    edges = np.append(_last_time_before(model, habits, span[0], times[0]), times)
    is_silent = np.diff(edges) > max(habits.silence + _LEAST_SILENCE, 1.25 * habits.silence)
    # The sample of a large source holds few rows without a label.
    sampled = record.n_rows / sum(part.n_rows for part in record.large.parts) if record.large else 1
    is_unlabelled = _lack_labels(events, habits.labelled_share * min(sampled, 1)) & ~is_silent
    of_labels = {column: reach for column, reach in reaches.items() if column.reads_labels}
    found = (
        _gap("days_missing", computed, reaches, own, edges, is_silent),
        _gap("labels_missing", computed, of_labels, own, edges, is_unlabelled),
    )
    return [gap for gap in found if gap]


def _reach(computed: Computed, column: HistoryColumn) -> tuple[int, int]:
    """How long before its row a column's window starts, and ends."""
    delay = (computed.label_delay or 0) * column.reads_labels
    return (delay + (column.window or _RECENT)) * MICROSECONDS, delay * MICROSECONDS


# A model's file never changes.
@lru_cache(maxsize=64)
def _habits(path: Path, time: str) -> _Habits:
    with pq.ParquetFile(path) as file:
        rows = file.read([time, "_label", "_split"])
    times = np.unique(event_times(rows[time], time))
    times = times[times != NO_TIME]
    silences = np.sort(np.diff(times, prepend=times[0]))
    # A weekend comes more often than once in two weeks, and an outage does not.
    fortnights = len(np.unique(times // (DAY * MICROSECONDS))) // 14
    labelled = np.asarray(rows["_label"].is_valid())[np.asarray(rows["_split"].to_pandas() != "gap")]
    return _Habits((int(times[0]), int(times[-1])), int(silences[-1 - fortnights]), float(labelled.mean()))


def _events(
    model: StoredModel, batch: Batch, time: str, span: Span, habits: _Habits
) -> tuple[pd.DataFrame, Ints]:
    """The number of `events` and of `labels` at each stored time in the span, and the times of the batch's rows."""

    def read(folder: Path) -> pd.DataFrame:
        rows = read_events(
            folder / ROWS_FILE, time, [({}, span)], ["row_id", "_label", time], model.date_order
        )
        return pd.DataFrame({TIME: np.asarray(rows[TIME]), "known": np.asarray(rows["_label"].is_valid())})

    parts: dict[Batch | None, pd.DataFrame] = {None: read(model.path)}
    for each in model.entry.batches:
        if each.time_span and overlap(each.time_span, span):
            with model.batch(each) as folder:
                parts[each] = read(folder.path)
    own = parts[batch][TIME].to_numpy()
    if model.record.large:
        # The labels of these rows may be in the source, and not in its sample.
        for part in parts.keys() - {None}:
            parts[part]["known"] |= parts[part][TIME].between(*habits.span)
    counts = [part.groupby(TIME)["known"].agg(events="size", labels="sum") for part in parts.values()]
    # An event that is in two parts counts once, with its label.
    return pd.concat(counts).groupby(level=0).max(), own


def _last_time_before(model: StoredModel, habits: _Habits, start: int, otherwise: int) -> int:
    """The end of the stored past before `start`, or `start` itself if that past runs on."""
    spans = [habits.span, *(each.time_span for each in model.entry.batches if each.time_span)]
    return max((min(last, start) for first, last in spans if first < start), default=otherwise)


def _lack_labels(counts: pd.DataFrame, usual_share: float) -> Bools:
    """Mark the times with unlabelled events, in runs that have clearly fewer labels than usual."""
    runs = counts["events"].cumsum() * usual_share // _RUN_LABELS
    events, labels = (counts[name].groupby(runs).transform("sum") for name in ("events", "labels"))
    is_short = (labels < _RUN_SHARE * usual_share * events) & (
        bdtr(labels, events, usual_share) < _RUN_CHANCE
    )
    # Such a stretch may begin or end within a neighbouring run.
    is_near = runs.isin(np.add.outer(runs[is_short].unique(), [-1, 0, 1]).ravel())
    return np.asarray(is_near & (counts["labels"] < counts["events"]))


def _gap(
    cause: GapCause,
    computed: Computed,
    reaches: dict[HistoryColumn, tuple[int, int]],
    rows: Ints,
    edges: Ints,
    is_lacking: Bools,
) -> Gap | None:
    """`is_lacking` marks stretches between neighbouring `edges`. `rows` has the times of the batch."""
    lost_by = np.append(0, np.cumsum(np.diff(edges) * is_lacking))
    starved, is_reached = set(), np.zeros_like(is_lacking)
    for column, (far, near) in reaches.items():
        lost = np.interp(rows - near, edges, lost_by) - np.interp(rows - far, edges, lost_by)
        if len(short := rows[lost >= _LEAST_SHARE * (far - near)]) >= _LEAST_SHARE * len(rows):
            starved.add(column.name)
            is_reached |= (edges[1:] > short.min() - far) & (edges[:-1] < short.max() - near)
    if not starved:
        return None
    first, last = np.flatnonzero(is_lacking & is_reached)[[0, -1]]
    # A silence starts at the event before it, which a stretch without labels leaves out.
    span = int(edges[first + (cause == "labels_missing")]), int(edges[last + 1])
    return Gap(cause, span, tuple(computed.with_readers(starved)))
