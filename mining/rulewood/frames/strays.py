"""Telling the few times, such as 1970-01-01 or a mistyped year, that lie far from all the rest of a log."""

from typing import Any

import numpy as np
import pandas as pd

from rulewood.arrays import Bools, Ints

# At each end, strays are at most this share of the rows, and a few different times or this share of them.
_MOST_ROWS = 0.05
_FEW_TIMES, _MOST_TIMES = 3, 0.005
# The pause that sets them off is longer than any holiday weekend, far longer than the log's own pauses, and long
# enough to matter to its span.
_LEAST_PAUSE = 7 * 86_400_000_000
_TIMES_OWN_PAUSE = 10
_SHARE_OF_SPAN = 0.25
_NAT = np.iinfo(np.int64).min


def are_stray(times: Ints) -> Bools:
    """Mark the strays among times in microseconds. A missing time, which is NaT's number, is none."""
    known: Bools = times != _NAT
    ordered = np.sort(times[known])
    if not (most_rows := int(_MOST_ROWS * len(ordered))):
        return np.zeros(len(times), dtype=np.bool_)
    distinct = ordered[np.append(True, np.diff(ordered) > 0)]
    most_times = max(_FEW_TIMES, int(_MOST_TIMES * len(distinct)))
    # The times from `first` to `last` are too many to be strays.
    first, last = map(int, np.searchsorted(distinct, ordered[[most_rows, -1 - most_rows]]))
    first, last = min(first, most_times), max(last, len(distinct) - 1 - most_times)
    if first == last:
        return np.zeros(len(times), dtype=np.bool_)
    pauses = np.diff(distinct)
    own, span = float(pauses[first:last].max()), float(distinct[last] - distinct[first])
    # Pause `n` lies between the times `n` and `n + 1`.
    far = np.flatnonzero(pauses > max(_LEAST_PAUSE, _TIMES_OWN_PAUSE * own, _SHARE_OF_SPAN * span))
    start = distinct[far[far < first].max(initial=-1) + 1]
    end = distinct[far[far >= last].min(initial=len(pauses))]
    return np.asarray(known & ((times < start) | (times > end)))


def are_usual(times: Ints) -> Bools:
    """Mark the times that are neither missing nor stray."""
    return np.asarray((times != _NAT) & ~are_stray(times))


def without_strays(times: "pd.Series[Any]") -> "pd.Series[Any]":
    """Empty the strays among times such as `read_times` gives."""
    return times.mask(are_stray(times.to_numpy("datetime64[us]").view(np.int64)))
