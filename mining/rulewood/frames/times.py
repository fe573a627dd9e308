"""Putting rows in order of time, from numbers, dates, or dates as people spell them."""

import re
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from rulewood.arrays import Floats, Ints
from rulewood.errors import Keyword, RulewoodError
from rulewood.text import TEXT, fully_match

NO_TIME = -1
ISO_TIME = r"^\s*(\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?)?\s*$"
"""A blank, or a time without a zone that every SQL engine reads alike."""
UNIX_UNITS = {"seconds": 1_000_000, "milliseconds": 1_000, "microseconds": 1}
"""Each with its length in microseconds."""
# 1995 to 2100, in seconds. No number is in this range in two units, and offsets from a log's start stay below it.
_UNIX_RANGE = (788_918_400, 4_102_444_800)
# The digits of 2024013113 and 2401311305 are in it too. Of this many true Unix times, some would spell no date.
_ENOUGH_SPELLED = 20

_SHORT_FIRST = r"^(\d\d?)[-/. ]+(\d\d?)[-/. ]+(\d{4}|\d\d)(?:[ T,]+|$)"
_ORDERS = {"day first": r"\3-\2-\1 ", "month first": r"\3-\1-\2 ", "year first": r"\1-\2-\3 "}
_REWRITES = {
    r"^(\d\d?)[-/.](\d{4})$": r"\2-\1",
    r"^[Qq]([1-4])[-/ ]?(\d{4})$": r"\2Q\1",
    r"^(\d{4})[-/ ][Qq]([1-4])$": r"\1Q\2",
    r"^([A-Za-z]{3,9})[-/ ']+(\d\d)$": r"01-\1-\2",
    r"^(\d{4})-?W(\d\d)$": r"\1-W\2-1",
}
# Without a year, a lenient parser would make one up.
_HAS_YEAR = r"\d{4}|\d[-/ ]?[A-Za-z]{3,9}[-/ ,]*\d\d(?:$|[ T])|[A-Za-z]{3} \d\d?, \d\d(?:$| )"


def time_ranks(column: "pd.Series[Any]") -> Ints:
    """Each row's place among the column's distinct times, from 0 for the earliest; NO_TIME if it has none."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        if column.cat.ordered:
            return _ranks(column)
        column = column.astype(object).infer_objects()
    if pd.api.types.is_bool_dtype(column):
        raise RulewoodError(f"time_column {column.name!r} holds true and false. Name it as split_column.")
    if _is_month_dot_year(column):
        column = column.map("{:.4f}".format, na_action="ignore").astype(TEXT)
    if not pd.api.types.is_object_dtype(column) and not isinstance(column.dtype, pd.StringDtype):
        return _ranks(column)
    codes, cells = pd.factorize(column)
    if not len(cells):
        return codes
    ranks = _text_ranks(pd.Series(cells, name=column.name).astype(TEXT).str.strip())
    return np.append(ranks, NO_TIME)[codes]


def read_times(column: "pd.Series[Any]", order: str | None = None) -> "pd.Series[Any]":
    """Read timestamps, dates, Unix times or text as times in microseconds. Those with a zone become UTC.

    Dates such as 03/04/2024 are read in `order`, which `date_order` gives, if all of them fit it.
    """
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object).infer_objects()
    if pd.api.types.is_datetime64_any_dtype(column):
        return pd.Series((column.dt.tz_convert(None) if column.dt.tz else column).dt.as_unit("us"))
    codes, distinct = pd.factorize(column)
    if not len(distinct):
        return pd.Series(pd.NaT, index=column.index, name=column.name, dtype="datetime64[us]")
    if pd.api.types.is_numeric_dtype(column):
        stamps = np.floor(column.to_numpy(np.float64, na_value=np.nan) * UNIX_UNITS[unix_unit(column)] + 0.5)
        return pd.Series(stamps.astype("datetime64[us]"), index=column.index, name=column.name)
    cells = pd.Series(distinct, name=column.name).astype(TEXT).str.strip()
    whole = _whole_readings(cells, order)
    first, *others = whole.values()
    if any((times != first).any() for times in others):
        raise _two_ways_error(cells, whole, "the time between them")
    return pd.Series(first.dt.tz_convert(None).reindex(codes).set_axis(column.index), name=column.name)


def date_order(cells: "pd.Series[str]") -> str | None:
    """The order of day, month and year in dates such as 31/01/2024, if there are some and they settle it."""
    cells = cells.str.strip()
    short = cells[cells.str.match(_SHORT_FIRST, na=False)]
    days = pd.Series(short.str.replace(_SHORT_FIRST + ".*", r"\1/\2/\3", regex=True).unique(), dtype=TEXT)
    try:
        orders = list(_whole_readings(days)) if len(days) else []
    except RulewoodError:
        return None
    return orders[0] if len(orders) == 1 else None


def iso_times(cells: "pd.Series[str]") -> "pd.Series[Any] | None":
    """Text as times, if it holds some and every cell is like `ISO_TIME`."""
    text = pc.utf8_trim_whitespace(pa.array(cells.astype(TEXT)))
    text = pc.if_else(pc.equal(text, ""), None, text)
    if not pc.all(pc.match_substring_regex(text, ISO_TIME)).as_py():
        return None
    try:
        stamps = text.cast(pa.timestamp("us"))
    except pa.ArrowInvalid:
        return None
    return pd.Series(stamps.to_numpy(zero_copy_only=False), index=cells.index, name=cells.name)


def unix_unit(column: "pd.Series[Any]") -> str:
    """The one of UNIX_UNITS in which every number is a time of this era. Raises if there is none."""
    numbers = column.dropna()
    values = numbers.to_numpy(np.float64)
    first, last = (end * 1e6 for end in _UNIX_RANGE)
    fits = {unit: (values * size >= first) & (values * size < last) for unit, size in UNIX_UNITS.items()}
    unit = max(fits, key=lambda unit: fits[unit].sum())
    if fits[unit].all() and not _spell_dates(values):
        return unit
    if fits[unit].any() and not fits[unit].all():
        raise RulewoodError(
            f"time_column {column.name!r} holds Unix times in {unit}, but also {numbers[~fits[unit]].iloc[0]}. "
            "Write them all in one unit, and empty a cell that has no time."
        )
    name = str(column.name)
    name = name if name.isidentifier() else '"' + name.replace('"', '""') + '"'
    raise RulewoodError(
        f"time_column {column.name!r} holds numbers such as {numbers.iloc[0]}, whose unit is not known. Compute "
        "the time, and name that: for hours, pass ",
        Keyword("derive", {"event_time": f"to_timestamp({name} * 3600)"}),
        " and ",
        Keyword("time_column", "event_time"),
        f". For seconds, leave out * 3600; for digits like 20240131, write strptime({name}::VARCHAR, '%Y%m%d').",
    )


def _spell_dates(values: Floats) -> bool:
    distinct = pd.unique(values)[:1_000]
    if len(distinct) < _ENOUGH_SPELLED:
        return False
    digits = pd.Series(distinct.astype(np.int64)).astype(TEXT)
    day = r"(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])([01]\d|2[0-3])"
    return any(fully_match(digits, each).all() for each in (rf"\d{{4}}{day}", rf"\d\d{day}[0-5]\d"))


def _is_month_dot_year(column: "pd.Series[Any]") -> bool:
    """A file's 03.2024 arrives as a number, which would sort by its month."""
    if not pd.api.types.is_float_dtype(column):
        return False
    months, years = np.divmod((column.dropna().to_numpy(dtype=np.float64) * 1e4).round(6), 1e4)
    return bool(np.isin(months, range(1, 13)).all() and np.isin(years, range(1900, 2100)).all())


def _ranks(values: "pd.Series[Any]") -> Ints:
    return pd.factorize(values, sort=True)[0]


def _text_ranks(cells: "pd.Series[str]") -> Ints:
    # A leading zero tells 01022024 from a plain number.
    if fully_match(cells, r"\d{8}").all() and cells.str.startswith("0").any():
        cells = cells.str.replace(r"(\d\d)(\d\d)(\d{4})", r"\1/\2/\3", regex=True)
    if fully_match(cells, r"-?\d+(\.\d+)?").all() and not _is_month_dot_year(pd.to_numeric(cells)):
        return _ranks(pd.to_numeric(cells))
    whole = _whole_readings(cells)
    first, *others = (_ranks(times) for times in whole.values())
    if any((ranks != first).any() for ranks in others):
        raise _two_ways_error(cells, whole, "their order")
    return first


def _whole_readings(cells: "pd.Series[str]", usual: str | None = None) -> dict[str, "pd.Series[Any]"]:
    """The likely readings under which every cell is a time. Raises if there is none."""
    readings = _readings(cells)
    whole = {order: times for order, times in readings.items() if times.notna().all()}
    if usual in whole:
        return {usual: whole[usual]}
    if not whole:
        best = max(readings.values(), key=lambda times: times.count())
        raise RulewoodError(
            f"time_column {cells.name!r} holds {cells[best.isna()].iloc[0]!r}, which is not a date in the "
            "order of its other cells. Write dates as 2024-01-31, or empty that cell."
        )
    # Most of 13/02/24 and its like can be read year first too, but then the days scatter over thirty years.
    spans = {order: times.max() - times.min() for order, times in whole.items()}
    if "year first" in spans and spans["year first"] > min(spans.values()):
        del whole["year first"]
    return whole


def _two_ways_error(cells: "pd.Series[str]", orders: Iterable[str], changed: str) -> RulewoodError:
    example = cells[cells.str.match(_SHORT_FIRST, na=False)].iloc[0]
    return RulewoodError(
        f"The dates in time_column {cells.name!r}, such as {example!r}, can be read {' or '.join(orders)}, "
        f"and that changes {changed}. Write them as 2024-01-31."
    )


def _readings(cells: "pd.Series[str]") -> dict[str, "pd.Series[Any]"]:
    """The cells as times, under each order of day, month and year that their spelling leaves open."""
    for pattern, rewritten in _REWRITES.items():
        cells = cells.str.replace(pattern, rewritten, regex=True)
    is_short = cells.str.match(_SHORT_FIRST, na=False)
    if not is_short.any():
        return {"as written": _dates(cells)}
    readings = {}
    for order, rewritten in _ORDERS.items():
        iso = cells.str.replace(_SHORT_FIRST, rewritten, regex=True).str.strip()
        # Two-digit years turn at 69, as POSIX has it.
        iso = iso.str.replace(r"^(69|[7-9]\d)-", r"19\1-", regex=True)
        iso = iso.str.replace(r"^(\d\d)-(\d)", r"20\1-\2", regex=True)
        # A lenient parser would swap a month of 13 with the day.
        is_date = iso.str.match(r"\d{4}-(0?[1-9]|1[0-2])-\d\d?( |$)", na=False)
        readings[order] = _dates(iso.where(is_date | ~is_short))
    return readings


def _dates(cells: "pd.Series[str]") -> "pd.Series[Any]":
    """Times in UTC. Each spelling is tried on the cells still unread, and the slow, lenient one last."""
    cells = cells.where(cells.str.contains(_HAS_YEAR, na=False))
    times = pd.Series(pd.NaT, index=cells.index, dtype="datetime64[us, UTC]")
    with warnings.catch_warnings(action="ignore"):
        for spelling in ("ISO8601", "%G-W%V-%u", None, "mixed"):
            if (unread := cells[times.isna()].dropna()).empty:
                break
            chosen = spelling or guess_datetime_format(unread.iloc[0])
            if chosen and not re.match("%Y.%d", chosen):
                read = pd.to_datetime(unread, format=chosen, utc=True, errors="coerce")
                times = times.fillna(read.dt.as_unit("us"))
    return times
