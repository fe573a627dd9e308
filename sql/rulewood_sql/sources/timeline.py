"""Dividing an event log by time into Train, Test, and the `gap` rows that are neither."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import bdtr

from rulewood.arrays import Bools, Ints
from rulewood.errors import Keyword, RulewoodError
from rulewood.frames.cells import without_blanks
from rulewood.frames.splits import latest_half
from rulewood.frames.strays import without_strays
from rulewood.frames.targets import NO_LABEL
from rulewood.frames.times import read_times, time_ranks, unix_unit
from rulewood.notes import Note
from rulewood_sql.computed.durations import parse_duration
from rulewood_sql.sources.checked_spec import CheckedSpec
from rulewood_sql.sources.records import EventLog

# Labels count as still arriving when their rate is under this share of the usual one, and beyond this chance.
_UNRIPE_SHARE, _UNRIPE_CHANCE = 0.5, 0.001


@dataclass(frozen=True, eq=False)
class Sides:
    """Which rows are Train and Test. Only an event log has `times`, and rows that are neither."""

    is_train: Bools
    is_test: Bools
    notes: tuple[str, ...]
    log: EventLog | None = None
    times: "pd.Series[Any] | None" = None

    def noting(self, text: str) -> "Sides":
        return replace(self, notes=(*self.notes, Note(text, "split")))


def label_delay_of(request: CheckedSpec) -> int | None:
    """In seconds."""
    return None if request.label_delay is None else parse_duration(request.label_delay, "label_delay")


def split_by_time(request: CheckedSpec, frame: pd.DataFrame, labels: Ints) -> Sides:
    """Test starts at `test_from`, or is the latest half. Train ends `label_delay` before that."""
    assert request.time_column is not None
    cells, entities = frame[request.time_column], tuple(request.entity_columns)
    return split_at(cells, labels, request.test_from, label_delay_of(request), entities, request.label_delay)


def split_at(
    cells: "pd.Series[Any]",
    labels: Ints,
    test_from: object,
    delay: int | None,
    entities: tuple[str, ...] = (),
    delay_text: str | None = None,
    rest: str = "'gap'",
) -> Sides:
    """As `split_by_time`, from the time column's cells. `rest` is what the note calls rows of neither side."""
    times = read_times(without_blanks(cells))
    if times.nunique() < 2:
        raise RulewoodError(
            f"time_column {times.name!r} has fewer than two different times. Name a finer one."
        )
    start = _middle(times, labels) if test_from is None else _given_time(test_from)
    if delay is not None and delay >= (times.max() - times.min()).total_seconds():
        raise RulewoodError(
            f"label_delay is {delay_text or timedelta(seconds=delay)}, but {_span(times)}. Give a longer log."
        )
    end = start - timedelta(seconds=delay or 0)
    is_train, is_test = np.asarray(times < end), np.asarray(times >= start)
    if not is_test.any() or not is_train.any():
        fault = f"Train would end at {end}" if is_test.any() else f"Test would start at {start}"
        raise RulewoodError(
            f"{fault}, but {_span(times)}. Leave rows on both sides with ", Keyword("test_from", "TIME"), "."
        )
    text = f"Test is the rows with {times.name!r} from {start} on."
    if cells.dtype.kind in "iuf":
        text += f" Its numbers are read as Unix time in {unix_unit(cells)}."
    if delay:
        text += f" Train ends at {end}, as later labels were not known by then; the rows between are {rest}."
    if undated := int(times.isna().sum()):
        text += f" {undated:,} rows have no time, so they are {rest}."
    log = EventLog(entity_columns=entities, label_delay=delay, test_from=start.isoformat())
    return Sides(is_train, is_test, (), log, times).noting(text)


def without_unripe(sides: Sides, labels: Ints, positive: int | None) -> tuple[Sides, Ints]:
    """Take the log's last `label_delay` out of Test if its positives have clearly not all been reported.

    Its other labels are then unknown. A log may have been cut long after its last row, so age alone is no proof.
    """
    if sides.log is None or sides.times is None or not sides.log.label_delay or positive is None:
        return sides, labels
    times, delay = sides.times, sides.log.label_delay
    known, is_positive = labels != NO_LABEL, labels == positive
    cut, young, usual = unripe_rows(times, labels, positive, delay, sides.is_test)
    if usual is None:
        return sides.noting(
            f"Labels after {cut} are younger than label_delay, and count as given. Empty any that are not final."
        ), labels
    found = (
        f"The {young.sum():,} Test rows after {cut} are younger than label_delay, and have "
        f"{is_positive[young].sum():,} positives where {usual * (young & known).sum():,.0f} are usual, so their "
        "labels are not all known yet."
    )
    if not (is_test := sides.is_test & ~young).any():
        raise RulewoodError(
            f"{found} No other row is Test. Start earlier with ", Keyword("test_from", "TIME"), "."
        )
    sides = replace(sides, is_test=is_test).noting(f"{found} They are 'gap', and none is a negative.")
    return sides, np.where(young & ~is_positive, NO_LABEL, labels).astype(labels.dtype)


def unripe_rows(
    times: "pd.Series[Any]", labels: Ints, positive: int, seconds: int, among: Bools
) -> tuple[pd.Timestamp, Bools, float | None]:
    """When the last `seconds` start, their rows, and the usual rate of positives if those fall clearly short of it."""
    delay = pd.Timedelta(seconds=seconds)
    known, is_positive, cut = labels != NO_LABEL, labels == positive, without_strays(times).max() - delay
    ripe = known & np.asarray(times <= cut)
    usual, young = is_positive[ripe].sum() / max(ripe.sum(), 1), among & np.asarray(times > cut)
    # Where reports come in gradually, only the youngest rows lack most of them.
    youngest = young & np.asarray(times > cut + delay / 2)
    falls_short = any(_has_too_few(is_positive[rows & known], usual) for rows in (young, youngest))
    return cut, young, float(usual) if falls_short else None


def without_warm_up(sides: Sides, seconds: float) -> Sides:
    """Take the log's first `seconds` out of Train, but never more than the earlier half of its rows."""
    if (times := sides.times) is None:
        return sides
    first, middle = without_strays(times).min(), times[sides.is_train].quantile(0.5, interpolation="lower")
    is_cut_short = seconds > (middle - first).total_seconds()
    start = middle if is_cut_short else first + pd.Timedelta(seconds=seconds)
    filling = sides.is_train & np.asarray(times < start)
    if not filling.any():
        return sides
    text = f"The {filling.sum():,} rows before {start} are 'gap', as their windows were still filling."
    if is_cut_short:
        text += (
            " The longest windows are not full on the first Train rows either; a longer log would fill them."
        )
    return replace(sides, is_train=sides.is_train & ~filling).noting(text)


def _has_too_few(is_positive: Bools, usual_rate: float) -> bool:
    found, n_rows = int(is_positive.sum()), len(is_positive)
    return bool(
        found < _UNRIPE_SHARE * usual_rate * n_rows and bdtr(found, n_rows, usual_rate) < _UNRIPE_CHANCE
    )


def _middle(times: "pd.Series[Any]", labels: Ints) -> datetime:
    is_late = latest_half(time_ranks(times), labels != NO_LABEL)
    start: datetime = times[is_late].min() if is_late.any() else times.max()
    return start


def _given_time(given: object) -> datetime:
    try:
        time = datetime.fromisoformat(str(given).strip())
    except ValueError:
        raise RulewoodError(
            f"test_from is {str(given)[:60]!r}, which is not a time. Write it as 2024-01-31 or 2024-01-31 13:05."
        ) from None
    return time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time


def _span(times: "pd.Series[Any]") -> str:
    return f"{times.name!r} runs from {times.min()} to {times.max()}"
