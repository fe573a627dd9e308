"""The recipe's candidates on a few rows, from running totals. SQL would have to compute each on every row.

These values only rank the candidates. A column that is kept is computed from its SQL.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from rulewood.arrays import Bools, Floats, Ints
from rulewood_sql.computed.definitions import CALENDAR_MEASURES, Computed, HistoryColumn
from rulewood_sql.computed.durations import DAY, HOUR, MICROSECONDS, MINUTE


def preview(
    computed: Computed,
    codes: Mapping[str, Ints],
    amounts: Mapping[str, Floats],
    when: Ints,
    labels: Floats,
    wanted: Ints,
) -> Floats:
    """Give the history columns of the `wanted` rows, as a matrix.

    The rows are in order of `when`, in microseconds. `codes` number each entity column's values, with -1 for none.
    """
    values = np.empty((len(wanted), len(computed.history)), order="F")
    pasts: dict[Sequence[str], _Past] = {}
    for at, column in enumerate(computed.history):
        if column.measure in CALENDAR_MEASURES:
            hours = when[wanted] // (HOUR * MICROSECONDS)
            # 1970 began on a Thursday.
            values[:, at] = hours % 24 if column.measure == "hour" else (hours // 24 + 3) % 7 + 1
            continue
        if column.entities not in pasts:
            pasts[column.entities] = _Past(
                _joint([codes[name] for name in column.entities]), when, labels, wanted
            )
        past = pasts[column.entities]
        read = (codes if column.measure == "distinct" else amounts).get(column.column or "")
        found = past.measure(column, computed.label_delay or 0, when if read is None else read)
        values[past.places, at] = np.where(past.has_entity, found, np.nan)
    return values


def _joint(codes: list[Ints]) -> Ints:
    joint = codes[0].astype(np.int64)
    for more in codes[1:]:
        joint = np.where((joint < 0) | (more < 0), -1, joint * (more.max() + 1) + more)
        joint = np.where(joint < 0, -1, np.unique(joint, return_inverse=True)[1])
    return joint


class _Past:
    """The rows by entity and then time, so that each wanted row's window is a slice, and the slices only move on."""

    def __init__(self, codes: Ints, when: Ints, labels: Floats, wanted: Ints) -> None:
        self.clock, self.stride = when, len(when) + 1
        keys = codes * self.stride + np.arange(len(when))
        self.keys = np.sort(keys)
        self.order = self.keys % self.stride
        self.when, self.labels = when[self.order], labels[self.order]
        self.places = np.argsort(keys[wanted])
        self.rows = wanted[self.places]
        self.codes, self.now = codes[self.rows], when[self.rows]
        self.has_entity = self.codes >= 0
        self._edges: dict[int, Ints] = {}

    def measure(self, column: HistoryColumn, label_delay: int, read: Ints | Floats) -> Ints | Floats:
        delay = label_delay * MICROSECONDS if column.reads_labels else 0
        reach = delay + column.window * MICROSECONDS if column.window else int(np.ptp(self.clock))
        window = _Slices(self._edge(reach), self._edge(max(delay, 1) - 1))
        if column.measure == "distinct":
            return window.distinct(read[self.order].astype(np.int64))
        if column.column is not None:
            return self._of_amounts(column, window, np.where(np.isfinite(read), read, np.nan))
        if column.reads_labels:
            return self._of_labels(column, window)
        if column.measure == "count":
            return window.ends - window.starts
        if column.measure == "time_since":
            return self._since(np.where(window.is_empty, -1, window.ends - 1), MINUTE)
        return np.nan_to_num(self._since(np.where(window.is_empty, -1, window.starts), DAY))

    def _of_amounts(self, column: HistoryColumn, window: "_Slices", amounts: Floats) -> Floats:
        values = amounts[self.order]
        if column.measure in ("sum", "max"):
            return window.sum(values) if column.measure == "sum" else window.max(values)
        mean = window.mean(np.where(self.labels == 0, values, np.nan) if column.reads_labels else values)
        return mean if column.measure == "mean" else amounts[self.rows] / np.where(mean == 0, np.nan, mean)

    def _of_labels(self, column: HistoryColumn, window: "_Slices") -> Floats:
        if column.measure in ("label_count", "label_rate"):
            return window.sum(self.labels) if column.measure == "label_count" else window.mean(self.labels)
        negative, positive = (self._since(window.last(self.labels == label), DAY) for label in (0, 1))
        if column.measure == "last_label":
            latest = np.fmin(negative, positive)
            return np.where(np.isnan(latest), np.nan, positive == latest)
        return positive if column.measure == "time_since_positive" else negative

    def _edge(self, age: int) -> Ints:
        """Where the entity's rows begin that are at most this old."""
        if age not in self._edges:
            first = np.searchsorted(self.clock, self.now - age)
            self._edges[age] = np.searchsorted(self.keys, self.codes * self.stride + first)
        return self._edges[age]

    def _since(self, positions: Ints, seconds: int) -> Floats:
        return np.where(positions < 0, np.nan, (self.now - self.when[positions]) / (seconds * MICROSECONDS))


class _Slices:
    """Aggregates over slices whose starts and ends both rise, in time that does not grow with their lengths."""

    def __init__(self, starts: Ints, ends: Ints) -> None:
        self.starts, self.ends, self.is_empty = starts, np.maximum(starts, ends), ends <= starts

    def sum(self, values: Floats | Bools) -> Floats:
        totals = np.zeros(len(values) + 1)
        np.cumsum(np.where(np.isnan(values), 0, values), out=totals[1:])
        return totals[self.ends] - totals[self.starts]

    def mean(self, values: Floats) -> Floats:
        count = self.sum(~np.isnan(values))
        return self.sum(values) / np.where(count > 0, count, np.nan)

    def last(self, is_sought: Bools) -> Ints:
        """A position, or -1."""
        sought = np.append(-1, np.flatnonzero(is_sought))
        latest = sought[np.searchsorted(sought, self.ends) - 1]
        return np.where(latest >= self.starts, latest, -1)

    def max(self, values: Floats) -> Floats:
        """Cover each slice with two runs whose length is a power of two."""
        found, lengths, run = np.full(len(self.starts), np.nan), self.ends - self.starts, 1
        while run <= lengths.max():
            fits = (lengths >= run) & (lengths < 2 * run)
            found[fits] = np.fmax(values[self.starts[fits]], values[self.ends[fits] - run])
            values, run = np.fmax(values[:-run], values[run:]), 2 * run
        return found

    def distinct(self, codes: Ints) -> Ints:
        """A row counts in the slices that hold it and not the row before it with the same code."""
        stride, n_slices = len(codes), len(self.starts)
        keys = np.sort(codes * stride + np.arange(stride))
        sorted_codes, rows = np.divmod(keys[keys >= 0], stride)
        before = np.where(np.diff(sorted_codes, prepend=-1) == 0, np.roll(rows, 1), -1)
        # How many slices start, and end, before each position.
        started, ended = (
            np.cumsum(np.bincount(each + 1, minlength=stride + 2)) for each in (self.starts, self.ends)
        )
        first, after = np.maximum(started[before + 1], ended[rows + 1]), started[rows + 1]
        opened, closed = (np.bincount(each[first < after], minlength=n_slices + 1) for each in (first, after))
        return np.cumsum(opened - closed)[:n_slices]
