"""Finding the columns in which a later batch must differ from Train, so that their change is no finding."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from rulewood.arrays import Floats
from rulewood.frames.features import Feature
from rulewood.rules import Columns

_CALENDAR_NAME = re.compile(
    r"(?!.*(?:^|_)(?:per|last|prev|previous|first|birth)_)(?:.*_)?"
    r"(?:hour|hr|hour_?of_?day|day|week_?day|day_?of_?(?:week|month|year)|dow|weekend|week|week_?of_?year"
    r"|month|mnth|quarter|season|year|yr)"
)
_MOST_ROWS = 50_000
# A batch shorter than this holds some hours of the day more often than others.
_DAYS_FOR_HOURS = 7
_LEAST_REPEATS = 20
_EVEN_QUARTILES = 0.1
_HOURS_A_WEEK = 168


def columns_following_time(
    train: pd.DataFrame,
    batch: pd.DataFrame,
    features: Sequence[Feature],
    times: "tuple[pd.Series[Any], pd.Series[Any]] | None" = None,
) -> list[str]:
    """Name the counters, and the parts of the calendar of which the batch holds only a stretch.

    `times` has those of Train's rows and of the batch's. Without them, only its name marks a part of the calendar.
    """
    kept = slice(None, None, len(train) // _MOST_ROWS + 1)
    periods = [] if times is None else _periods(times[0].iloc[kept], times[1])

    def follows(feature: Feature) -> bool:
        old, new = train[feature.name], batch[feature.name]
        # A feed that went null is news, whatever it held.
        if feature.kind == "series" or new.isna().mean() > old.isna().mean() + 0.01:
            return False
        if feature.kind == "number":
            numbers = (Columns(rows).numbers(feature.name) for rows in (train, batch))
            if _counts_on(*numbers):
                return True
        if any(_is_set_by(old.iloc[kept], period) for period in periods):
            return True
        return _is_named_for_calendar(feature.name) and _holds_a_stretch(old, new)

    return [feature.name for feature in features if follows(feature)]


def week_weights(train: "pd.Series[Any]", batch: "pd.Series[Any]") -> Floats:
    """Weigh each Train row by how often the batch's span holds its hour of the week, over how often Train's does.

    A weekend is then set against weekends. All weights are 1 unless Train has rows on most days for a week or more.
    """
    if not all(pd.api.types.is_datetime64_any_dtype(each) and each.notna().any() for each in (train, batch)):
        return np.ones(len(train))
    first = train.min().floor("D")
    old, new = (((each - first) // pd.Timedelta(hours=1)).to_numpy(np.float64) for each in (train, batch))
    span = np.nanmax(old) - np.nanmin(old)
    if span < _HOURS_A_WEEK or train.dt.floor("D").nunique() < span / 24 / 2:
        return np.ones(len(train))

    def times_held(hours: Floats) -> Floats:
        weeks = (np.array([[np.nanmin(hours) - 1], [np.nanmax(hours)]]) - old) // _HOURS_A_WEEK
        return np.asarray(weeks[1] - weeks[0])

    return np.nan_to_num(times_held(new) / times_held(old))


def _periods(train: "pd.Series[Any]", batch: "pd.Series[Any]") -> list["pd.Series[Any]"]:
    """The date of each Train row, and for a short batch its hour too. Times that are no dates stay as they are."""
    if not pd.api.types.is_datetime64_any_dtype(train):
        return [train]
    is_short = batch.max() - batch.min() < pd.Timedelta(days=_DAYS_FOR_HOURS)
    return [train.dt.floor("D"), *([train.dt.floor("h")] if is_short else [])]


def _is_set_by(column: "pd.Series[Any]", period: "pd.Series[Any]") -> bool:
    """Whether the rows of one period always agree, though rows taken at random would often not."""
    pairs = pd.DataFrame({"period": pd.factorize(period)[0], "value": pd.factorize(column)[0]})
    pairs = pairs[pairs["period"] >= 0]
    n_periods = pairs["period"].nunique()
    differing = 1 - (pairs["value"].value_counts(normalize=True) ** 2).sum()
    is_telling = (len(pairs) - n_periods) * differing >= _LEAST_REPEATS
    return bool(is_telling and len(pairs.drop_duplicates()) == n_periods)


def _counts_on(old: Floats, new: Floats) -> bool:
    """Whether whole numbers that Train spreads evenly go on in the batch, from about where Train ends."""
    old, new = old[np.isfinite(old)], new[np.isfinite(new)]
    if not len(old) or not len(new) or new.min() < old.max() or new.max() == old.max():
        return False
    if (old % 1).any() or (new % 1).any() or (span := np.ptp(old)) < 2:
        return False
    shares = np.array([0.25, 0.5, 0.75])
    is_even = (
        np.abs((np.quantile(old, shares) - old.min()) / span - shares).max() < _EVEN_QUARTILES + 1 / span
    )
    # Test and earlier batches lie between the two. A change of unit also widens the range, as counting does not.
    return bool(
        is_even
        and new.min() - old.max() <= 10 * span
        and np.ptp(new) <= span * max(1, 2 * len(new) / len(old))
    )


def _is_named_for_calendar(name: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|\W+", "_", name).lower()
    return _CALENDAR_NAME.fullmatch(words) is not None


def _holds_a_stretch(old: "pd.Series[Any]", new: "pd.Series[Any]") -> bool:
    """Whether the batch lacks values that are common in Train, as one day lacks six weekdays."""
    return bool((~old.dropna().isin(new.dropna().unique())).mean() > 0.1)
