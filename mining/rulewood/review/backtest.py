"""A set and its rules by day, week or month, and which of them decay beyond chance."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulewood.arrays import Bools, Floats, Ints
from rulewood.errors import RulewoodError
from rulewood.frames.targets import NO_LABEL
from rulewood.review.decay import Runs, p_decay
from rulewood.review.findings import Backtest, Period, Series
from rulewood.review.firing import Votes, bits_of, only_flags
from rulewood.review.kernels import Bits, members, sum_by_slot
from rulewood.rules import RuleSet
from rulewood.scoring.significance import holm_adjusted

MOST_POINTS = 2_000_000
"""Of rules times periods."""


@dataclass(frozen=True, eq=False)
class DatedRows:
    """The model's own rows, or a batch."""

    fired: Bits
    days: NDArray[np.datetime64]
    """NaT for a row that is left out."""
    label: Ints
    """1, 0, or NO_LABEL where it is not known."""
    is_train: Bools
    entities: pd.DataFrame | None = None
    """The columns that say whose event each row is."""


def backtest(
    ruleset: RuleSet,
    parts: Sequence[DatedRows],
    period: Period,
    mined: Sequence[bool],
    warm_up_days: Sequence[int] | None = None,
) -> Backtest:
    """Count by period. A `mined` rule was chosen on Train, so its step from Train to other rows is no trend.

    Nor is what a rule does in its first `warm_up_days`, while the windows that it reads are filling.
    """
    firsts = [_first_days(part.days, period) for part in parts]
    starts = np.unique(np.concatenate([np.unique(each[~np.isnat(each)]) for each in firsts]))
    if len(starts) * len(ruleset) > MOST_POINTS:
        raise RulewoodError(
            f"{len(ruleset):,} rules over {len(starts):,} {period}s are too many figures. Take a longer period."
        )
    slots = [_slots(*each, starts) for each in zip(parts, firsts, strict=True)]
    flags = [bits_of(Votes(ruleset, part.fired, len(part.label)).flags) for part in parts]
    counts = np.sum([_count(*each, len(starts)) for each in zip(parts, flags, slots, strict=True)], axis=0)
    everything, whole, *rules = counts
    time = np.rint((starts - starts[:1]).astype(np.int64) / {"day": 1, "week": 7, "month": 30.44}[period])
    alpha, warm_up = ruleset.config.wilson.alpha, warm_up_days or [0] * len(ruleset)
    runs = Runs.of([part.entities for part in parts], slots, [part.label for part in parts], alpha)
    age = _ages(parts, starts)

    def tested(own: Ints, fired: Sequence[Bits], is_mined: bool, days: int) -> float | None:
        # The first day may have begun before the log did.
        is_warm = (age > days if days else np.ones(len(age), np.bool_))[:, None]
        return p_decay(own * is_warm, everything * is_warm, time, is_mined, runs, fired)

    p_values = [
        tested(rules[at], [part.fired[at] for part in parts], mined[at], warm_up[at])
        if only_flags(rule)
        else None
        for at, rule in enumerate(ruleset)
    ]
    rows, labelled, positives = everything.sum(axis=0).T
    return Backtest(
        period=period,
        starts=tuple(starts.tolist()),
        rows=tuple(rows.tolist()),
        labelled=tuple(labelled.tolist()),
        positives=tuple(positives.tolist()),
        train_rows=tuple(everything[1, :, 1].tolist()),
        whole=_series(whole, positives, tested(whole, flags, any(mined), max(warm_up, default=0)), alpha),
        rules=tuple(_series(own, positives, p, alpha) for own, p in zip(rules, _holm(p_values), strict=True)),
    )


def _first_days(days: NDArray[np.datetime64], period: Period) -> NDArray[np.datetime64]:
    if period == "week":
        # NumPy's weeks start on Thursday, as 1970 did.
        shift = np.timedelta64(3, "D")
        return np.asarray((days + shift).astype("datetime64[W]").astype("datetime64[D]") - shift)
    return days.astype("datetime64[M]").astype("datetime64[D]") if period == "month" else days


def _ages(parts: Sequence[DatedRows], starts: NDArray[np.datetime64]) -> Ints:
    """The days from the first row to the start of each period."""
    days = np.concatenate([part.days[~np.isnat(part.days)] for part in parts])
    return (starts - days.min() if len(days) else starts).astype(np.int64)


def _slots(part: DatedRows, firsts: NDArray[np.datetime64], starts: NDArray[np.datetime64]) -> Ints:
    """Number the periods, then the periods again for Train rows. A row that is left out comes after those."""
    size = len(starts)
    slots = np.where(np.isnat(firsts), 2 * size, np.searchsorted(starts, firsts) + size * part.is_train)
    return slots.astype(np.min_scalar_type(2 * size))


def _count(part: DatedRows, flags: Bits, slots: Ints, size: int) -> Ints:
    """Count rows, labelled rows and positives, shaped (all rows + the set + its rules, in Train or not, periods, 3)."""
    amounts = np.column_stack([np.ones(len(slots), np.uint8), part.label != NO_LABEL, part.label == 1])

    def count(cells: Ints) -> Floats:
        return sum_by_slot(cells, slots, amounts, 2 * size + 1)[:-1].reshape(2, size, 3)

    counts = [count(np.arange(len(slots))), *(count(members(bits)) for bits in (flags, *part.fired))]
    return np.array(counts, dtype=np.int64)


def _series(counts: Ints, positives: Ints, p_value: float | None, alpha: float) -> Series:
    alerts, labelled, catches = counts.sum(axis=0).T.tolist()
    precision, recall = (
        tuple(part / whole if whole else None for part, whole in zip(catches, wholes, strict=True))
        for wholes in (labelled, positives.tolist())
    )
    decaying = p_value is not None and p_value <= alpha
    return Series(tuple(alerts), tuple(labelled), tuple(catches), precision, recall, p_value, decaying)


def _holm(p_values: Sequence[float | None]) -> list[float | None]:
    adjusted = holm_adjusted([p for p in p_values if p is not None])
    return [None if p is None else adjusted[p] for p in p_values]
