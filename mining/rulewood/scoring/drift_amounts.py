"""Drift in what is no share of rows: the value that a set misses, and its alerts a day."""

from dataclasses import dataclass, replace

import numpy as np

from rulewood.arrays import Bools, Floats, Ints
from rulewood.config import Wilson
from rulewood.frames.strays import are_stray
from rulewood.scoring.drift import LEAST_SHARE_OF_TEST, Share, Shift, is_large, shift
from rulewood.scoring.metrics import Scorer
from rulewood.scoring.tally import Truth, tally_rows

DAY = 86_400_000_000
"""In microseconds."""
_CAPPED_FROM = 0.95
# A first or last day is whole if it lacks the hours of no more than this share of a day's rows.
_MAY_LACK = 0.05
_LEAST_SPARE_DAYS = 3
_MOST_CORRELATION = 0.9


@dataclass(frozen=True, eq=False)
class Positives:
    """The rows of a set's class on one side."""

    values: Floats
    missed: Bools
    groups: Ints | None = None

    @property
    def value_missed(self) -> float:
        return float(self.values[self.missed].sum())


def value_missed(test: Positives, batch: Positives, at_level: float) -> Shift:
    """Compare the share of the positives' value that a set does not flag.

    The figures are of the values as they are. The test caps them, so that no few huge ones decide it.
    """
    before, after = (
        side.value_missed / total if (total := float(side.values.sum())) > 0 else None
        for side in (test, batch)
    )
    if before is None or after is None:
        return Shift(before, after, None)
    both = np.concatenate([test.values, batch.values])
    cap = float(np.quantile(both[both > 0], _CAPPED_FROM))
    old, new = _capped_share(test, cap), _capped_share(batch, cap)
    agree = (after > before) == ((new.rate or 0) > (old.rate or 0))
    return Shift(before, after, bool(agree and is_large(before, after) and shift(old, new, at_level).drifted))


def _capped_share(side: Positives, cap: float) -> Share:
    values = side.values.clip(0, cap)
    # With a group for each row, the scorer sees whether the missed rows are the dear ones.
    groups = np.arange(len(values)) if side.groups is None else side.groups
    truth = Truth(side.missed.astype(np.intp), weight=values, group=groups)
    tally = tally_rows(np.zeros((len(values), 0), dtype=np.bool_), truth)
    evidence = Scorer(tally, tally.label == 1, Wilson()).effective_counts(
        np.ones(len(values), dtype=np.bool_)
    )
    return Share(replace(side, values=values).value_missed, float(values.sum()), lambda: evidence)


@dataclass(frozen=True, eq=False)
class Days:
    """The whole days on which one side has rows."""

    numbers: Ints
    """Since 1970, in order."""
    of_row: Ints
    """Each row's position in `numbers`, or their count if it is in none."""

    @classmethod
    def of(cls, times: Ints, known: Bools, usual_hours: tuple[float, float]) -> "Days":
        """`times` are microseconds. A first or last day that is cut short of the `usual_hours` is left out."""
        known = known & ~are_stray(times)
        day, held = times // DAY, times[known]
        numbers = np.unique(day[known])
        if len(held):
            late, early = held.min() % DAY > usual_hours[0], held.max() % DAY < usual_hours[1]
            numbers = numbers[int(late) : len(numbers) - int(early)]
        return cls(
            numbers, np.where(known & np.isin(day, numbers), np.searchsorted(numbers, day), len(numbers))
        )

    @property
    def are_daily(self) -> bool:
        """False for rows that come weekly or monthly, whose count a day would mislead."""
        return len(self.numbers) > 1 and 2 * len(self.numbers) > int(np.ptp(self.numbers))

    def count(self, flagged: Bools) -> Ints:
        return np.bincount(self.of_row[flagged], minlength=len(self.numbers) + 1)[:-1]


def days_spanned(times: Ints) -> float:
    """From the first of two or more times to the last, and one average step more: Monday to Friday is five days."""
    times = times[~are_stray(times)]
    # `np.unique` hashes, which is far slower than sorting when nearly all differ.
    n_times = 1 + np.count_nonzero(np.diff(np.sort(times)))
    return float(np.ptp(times) / DAY * n_times / (n_times - 1))


def usual_hours(times: Ints) -> tuple[float, float]:
    """The times of day between which nearly all rows come."""
    first, last = np.quantile(times % DAY, [_MAY_LACK, 1 - _MAY_LACK])
    return float(first), float(last)


def alerts_a_day(test: Days, on_test: Bools, batch: Days, on_batch: Bools, at_level: float) -> Shift | None:
    """Compare the flagged rows of a batch's whole days with those of the same weekdays in Test.

    None if they share no weekday. Chance is how much Test's own days differ, which is more than counting explains.
    """
    weekday, shared = test.numbers % 7, np.isin(batch.numbers % 7, test.numbers % 7)
    if not shared.any():
        return None
    old, new, new_weekday = test.count(on_test), batch.count(on_batch)[shared], batch.numbers[shared] % 7
    usual = np.bincount(weekday, old, 7) / np.bincount(weekday, minlength=7).clip(1)
    before, after = float(usual[new_weekday].mean()), float(new.mean())
    if (p_value := _daily_p_value(old, weekday, new, new_weekday)) is None:
        return Shift(before, after, None)
    matters = after != before and abs(after - before) >= LEAST_SHARE_OF_TEST * before
    return Shift(before, after, matters and p_value <= at_level)


def _daily_p_value(old: Ints, weekday: Ints, new: Ints, new_weekday: Ints) -> float | None:
    """A two-sided t-test on the roots of daily counts, with a mean for each weekday."""
    from scipy.special import stdtr

    seen = np.bincount(weekday, minlength=7)
    if (spare := len(old) - int(np.count_nonzero(seen))) < _LEAST_SPARE_DAYS:
        return None
    # Anscombe's root of a Poisson count has a variance of a quarter, whatever its mean.
    roots, new_roots = np.sqrt(old + 3 / 8), np.sqrt(new + 3 / 8)
    usual = np.bincount(weekday, roots, 7) / seen.clip(1)
    residuals = roots - usual[weekday]
    squares = float(residuals @ residuals)
    # Busy days come in runs, which makes them fewer than they look.
    correlation = np.clip(residuals[1:] @ residuals[:-1] / squares, 0, _MOST_CORRELATION) if squares else 0
    variance = max(squares / spare, 1 / 4) * (1 + correlation) / (1 - correlation)
    mix = np.bincount(new_weekday, minlength=7) / len(new)
    error = np.sqrt(variance * (1 / len(new) + (mix**2 / seen.clip(1)).sum()))
    return float(2 * stdtr(spare, -abs((new_roots - usual[new_weekday]).mean()) / error))
