"""A set and its rules by day, week or month, and which of them decay beyond chance."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rulewood.arrays import Bools, Floats, Ints
from rulewood.errors import RulewoodError
from rulewood.frames.targets import NO_LABEL
from rulewood.review.findings import Backtest, Period, Series
from rulewood.review.firing import Votes, only_flags
from rulewood.review.kernels import Bits, members, sum_by_slot
from rulewood.rules import RuleSet
from rulewood.scoring.significance import holm_adjusted

MOST_POINTS = 2_000_000
"""Of rules times periods."""
_LEAST_SPARE_PERIODS = 2


@dataclass(frozen=True, eq=False)
class DatedRows:
    """The model's own rows, or a batch."""

    fired: Bits
    days: NDArray[np.datetime64]
    """NaT for a row that is left out."""
    label: Ints
    """1, 0, or NO_LABEL where it is not known."""
    is_train: Bools


def backtest(ruleset: RuleSet, parts: Sequence[DatedRows], period: Period, mined: Sequence[bool]) -> Backtest:
    """Count by period. A `mined` rule was chosen on Train, so its step from Train to other rows is no trend."""
    firsts = [_first_days(part.days, period) for part in parts]
    starts = np.unique(np.concatenate([np.unique(each[~np.isnat(each)]) for each in firsts]))
    if len(starts) * len(ruleset) > MOST_POINTS:
        raise RulewoodError(
            f"{len(ruleset):,} rules over {len(starts):,} {period}s are too many figures. Take a longer period."
        )
    counts = np.sum([_count(ruleset, *each, starts) for each in zip(parts, firsts, strict=True)], axis=0)
    everything, whole, *rules = counts
    time = np.rint((starts - starts[:1]).astype(np.int64) / {"day": 1, "week": 7, "month": 30.44}[period])
    p_values = [
        _p_decay(own, everything, time, is_mined) if only_flags(rule) else None
        for rule, own, is_mined in zip(ruleset, rules, mined, strict=True)
    ]
    rows, labelled, positives = everything.sum(axis=0).T
    alpha = ruleset.config.wilson.alpha
    return Backtest(
        period=period,
        starts=tuple(starts.tolist()),
        rows=tuple(rows.tolist()),
        labelled=tuple(labelled.tolist()),
        positives=tuple(positives.tolist()),
        train_rows=tuple(everything[1, :, 1].tolist()),
        whole=_series(whole, positives, _p_decay(whole, everything, time, any(mined)), alpha),
        rules=tuple(_series(own, positives, p, alpha) for own, p in zip(rules, _holm(p_values), strict=True)),
    )


def _first_days(days: NDArray[np.datetime64], period: Period) -> NDArray[np.datetime64]:
    if period == "week":
        # NumPy's weeks start on Thursday, as 1970 did.
        shift = np.timedelta64(3, "D")
        return np.asarray((days + shift).astype("datetime64[W]").astype("datetime64[D]") - shift)
    return days.astype("datetime64[M]").astype("datetime64[D]") if period == "month" else days


def _count(
    ruleset: RuleSet, part: DatedRows, firsts: NDArray[np.datetime64], starts: NDArray[np.datetime64]
) -> Ints:
    """Count rows, labelled rows and positives, shaped (all rows + the set + its rules, in Train or not, periods, 3)."""
    size = len(starts)
    slots = np.where(np.isnat(firsts), 2 * size, np.searchsorted(starts, firsts) + size * part.is_train)
    amounts = np.column_stack([np.ones(len(slots), np.uint8), part.label != NO_LABEL, part.label == 1])
    slots = slots.astype(np.min_scalar_type(2 * size))

    def count(cells: Ints) -> Floats:
        return sum_by_slot(cells, slots, amounts, 2 * size + 1)[:-1].reshape(2, size, 3)

    flagged = np.flatnonzero(Votes(ruleset, part.fired, len(slots)).flags)
    counts = [count(np.arange(len(slots))), count(flagged), *(count(members(bits)) for bits in part.fired)]
    return np.array(counts, dtype=np.int64)


def _series(counts: Ints, positives: Ints, p_decay: float | None, alpha: float) -> Series:
    alerts, labelled, catches = counts.sum(axis=0).T.tolist()
    precision, recall = (
        tuple(part / whole if whole else None for part, whole in zip(catches, wholes, strict=True))
        for wholes in (labelled, positives.tolist())
    )
    decaying = p_decay is not None and p_decay <= alpha
    return Series(tuple(alerts), tuple(labelled), tuple(catches), precision, recall, p_decay, decaying)


def _p_decay(own: Ints, everything: Ints, time: Floats, is_mined: bool) -> float | None:
    """Test for a fall in precision, or in catches both as a share of the positives and of all rows.

    Recall alone also falls when a new pattern appears, and catches alone when the class gets rarer.
    """
    if not is_mined:
        own, everything = own.sum(axis=0, keepdims=True), everything.sum(axis=0, keepdims=True)
    catches = own[..., 2]
    precision, of_rows, of_positives = (
        _p_falling(catches, trials, time) for trials in (own[..., 1], everything[..., 1], everything[..., 2])
    )
    if precision is None and of_rows is None:
        return None
    precision, of_rows, of_positives = (1.0 if p is None else p for p in (precision, of_rows, of_positives))
    return min(1.0, 2 * min(precision, max(of_rows, of_positives)))


def _p_falling(hits: Ints, trials: Ints, time: Floats) -> float | None:
    """The Cochran-Armitage test within strata, shaped (strata, periods).

    Events come in bursts, so the variance grows by however much the periods scatter about the trend.
    """
    size = np.maximum(trials.sum(axis=1, keepdims=True), 1)
    rate = hits.sum(axis=1, keepdims=True) / size
    offset = time - (trials * time).sum(axis=1, keepdims=True) / size
    spread, surplus = trials * rate * (1 - rate), hits - trials * rate
    trend, variance = float((surplus * offset).sum()), float((spread * offset**2).sum())
    if variance < 1e-9:
        return None
    used = spread > 0
    if (spare := used.sum() - used.any(axis=1).sum() - 1) >= _LEAST_SPARE_PERIODS:
        scatter = (surplus[used] ** 2 / spread[used]).sum() - trend**2 / variance
        variance *= max(1.0, scatter / spare)
    return math.erfc(-(trend + 0.5) / math.sqrt(2 * variance)) / 2


def _holm(p_values: Sequence[float | None]) -> list[float | None]:
    adjusted = holm_adjusted([p for p in p_values if p is not None])
    return [None if p is None else adjusted[p] for p in p_values]
