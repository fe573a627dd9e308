"""Finding the columns that only count time: day numbers, running ids, years, countdowns.

A rule on such a column describes a period. On later rows it always fires or never does.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from rulewood.arrays import Floats
from rulewood.errors import listing
from rulewood.frames.features import Feature
from rulewood.frames.times import NO_TIME, time_ranks

# A clock with noise of a tenth of its range falls just short of this. A feature that drifts is far below.
_LEAST_AGREEMENT = 0.95
# In standard errors, so that a few rows which happen to be in order are no clock.
_LEAST_EVIDENCE = 4.0
_MOST_ROWS = 20_000


def clock_columns(frame: pd.DataFrame, features: Sequence[Feature], times: "pd.Series[Any]") -> list[str]:
    """Name the features that put the rows in the order of `times`, or its reverse. No label is read."""
    ranks = time_ranks(times)
    rows = np.random.RandomState(0).permutation(np.flatnonzero(ranks != NO_TIME))[:_MOST_ROWS]
    rows = rows[np.argsort(ranks[rows], kind="stable")]
    return [
        feature.name
        for feature in features
        if feature.kind != "series"
        and _is_clock(frame[feature.name].iloc[rows], feature.kind == "number", ranks[rows].astype(float))
    ]


def clocks_note(names: Sequence[str], time_column: str) -> str:
    """Say which columns were left out, and why."""
    return (
        f"Left out for only counting time: {listing(names, 12)}. Such a column rises or falls with "
        f"{time_column!r}, so a rule on it would describe a past period."
    )


def _is_clock(column: "pd.Series[Any]", is_number: bool, times: Floats) -> bool:
    """Judge one column, whose rows are in order of time."""
    if is_number:
        column = pd.to_numeric(column, errors="coerce")
    filled = column.notna().to_numpy()
    column, times = column[filled], _ranks(times[filled])
    if len(column) < _LEAST_EVIDENCE**2:
        return False
    if not is_number:
        # Labels have no order, so half of the rows give them one, and the other half judge it.
        codes = pd.factorize(column)[0]
        usual_time = pd.Series(times[::2]).groupby(codes[::2]).mean()
        return _rises_with(np.asarray(usual_time.reindex(codes[1::2], fill_value=times.mean())), times[1::2])
    values = _ranks(column.to_numpy(dtype=np.float64))
    # The months from October to March start again, but never come back to a value that they had.
    unwrapped = (values - values[0]) % len(values)
    return any(_rises_with(each, times) for each in (values, -values, unwrapped))


def _rises_with(values: Floats, times: Floats) -> bool:
    """Whether the rank correlation is near the most that ties allow, which for two years is only 0.87."""
    values, times = (_ranks(each) - (len(each) + 1) / 2 for each in (values, times))
    # Plain sums, since BLAS would wake threads that then spin for far longer than these take.
    covariance, most = (values * times).sum(), (np.sort(values) * np.sort(times)).sum()
    standard_error = np.sqrt((values**2).sum() * (times**2).mean())
    return bool(covariance > max(_LEAST_AGREEMENT * most, _LEAST_EVIDENCE * standard_error))


def _ranks(values: Floats) -> Floats:
    return np.asarray(pd.Series(values).rank(), dtype=np.float64)
