"""History columns made unasked: a fixed recipe of candidates, of which those that help on Train are kept."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from rulewood.arrays import Bools, Floats, Ints
from rulewood.frames.splits import id_codes
from rulewood.frames.strays import are_stray
from rulewood_sql.computed.computing import as_labels, microseconds
from rulewood_sql.computed.definitions import Computed, HistoryColumn
from rulewood_sql.computed.durations import DAY, HOUR, MICROSECONDS, MINUTE
from rulewood_sql.computed.previewing import preview
from rulewood_sql.computed.rendering import LARGEST_SUMMED

MAX_PROPOSED = 12
_WINDOWS = (MINUTE, 10 * MINUTE, HOUR, DAY, 7 * DAY, 30 * DAY)
_MAX_WINDOWS = 5
_MAX_AMOUNTS = 2
_AMOUNT_NAME = re.compile("amount|amt|price|value|total|cost|spend", re.IGNORECASE)
# Candidates look back on about this many rows for each entity column, and ranked on fewer of each label.
_SAMPLE_ROWS = 400_000
_RANKED_ROWS = 15_000
# Of the labels' variance.
_LEAST_GAIN = 0.002


def propose_history(
    frame: pd.DataFrame,
    times: Any,
    entities: Sequence[str],
    positive: Any,
    is_train: Any,
    label_delay: int | None,
    *,
    unread: Collection[str] = (),
    whole: Mapping[str, Bools] | None = None,
) -> tuple[HistoryColumn, ...]:
    """Choose at most MAX_PROPOSED history columns, from Train's rows and labels alone.

    Amounts are sought among the frame's columns, but for `unread`, which must name the target
    and whatever else no rule may use. `times` and `positive` are as for `compute`.
    If the frame is part of a log, `whole` marks, for each entity column, the rows whose entity has all its rows there.
    """
    stamps = microseconds(times)
    train = np.flatnonzero(np.asarray(is_train, dtype=bool) & stamps.notna().to_numpy())
    if not len(train):
        return ()
    when = stamps.iloc[train].to_numpy(dtype=np.int64)
    by_time = np.argsort(when, kind="stable")
    # A stray time would make room for windows that the log never fills.
    by_time = by_time[~are_stray(when[by_time])]
    train, when = train[by_time], when[by_time]
    labels, amounts = as_labels(positive)[train], _amounts(frame, train, when, {*entities, *unread})
    codes = {name: id_codes(frame[name].iloc[train]) for name in entities}
    taken = {str(name).lower() for name in frame.columns}
    gains: dict[HistoryColumn, float] = {}
    for entity in entities:
        own = np.where(whole[entity][train], codes[entity], -1) if whole else codes[entity]
        sample, weights = _sample(own, labels)
        if not len(sample):
            continue
        windows = _windows(own[sample], when[sample], int(np.ptp(when)) // MICROSECONDS)
        others = [other for other in entities if other != entity]
        candidates = _candidates(entity, others, amounts, windows, label_delay is not None)
        named = {column.name.lower(): column for column in candidates if column.name.lower() not in taken}
        computed = Computed(label_delay=label_delay, columns=tuple(named.values()))
        ids = {name: each[sample] for name, each in codes.items()}
        numbers = {
            name: frame[name].iloc[train[sample]].to_numpy(np.float64, na_value=np.nan) for name in amounts
        }
        for column, gain in _gains(computed, ids, numbers, when[sample], labels[sample], weights):
            gains[column] = max(gain, gains.get(column, 0))
    ranked = sorted(gains, key=lambda column: -gains[column])
    helpful = [column for column in ranked if gains[column] >= _LEAST_GAIN] or ranked[:1]
    return tuple({column.name.lower(): column for column in helpful[:MAX_PROPOSED]}.values())


def _amounts(frame: pd.DataFrame, train: Ints, when: Ints, unread: set[str]) -> list[str]:
    """Columns of quantities: many values, of a size that can be summed, that are no counter or clock."""
    step = 1 + len(train) // 5_000
    found = []
    for name in frame.columns:
        if name in unread or frame[name].dtype.kind not in "iuf" or re.search(r"(?i:\b|_)(?i:id)$|Id$", name):
            continue
        values = frame[name].iloc[train[::step]].astype("float64").reset_index(drop=True)
        if values.nunique() <= 20 or not 1e-3 < values.abs().mean() < LARGEST_SUMMED / 1e4:
            continue
        follows_time = np.ptp(when[::step]) and abs(values.rank().corr(pd.Series(when[::step]).rank())) > 0.95
        if not follows_time and (values < 0).mean() < 0.25:
            # Without a telling name, an amount is known by its long tail.
            found.append((not _AMOUNT_NAME.search(name), -float(np.asarray(values.skew())), name))
    return [name for *_, name in sorted(found)[:_MAX_AMOUNTS]]


def _sample(codes: Ints, labels: Floats) -> tuple[Ints, Floats]:
    """All rows of some entities, and weights that undo the favour shown to entities with a positive."""
    rows = np.flatnonzero(codes >= 0)
    codes = codes[rows]
    if len(rows) <= _SAMPLE_ROWS:
        return rows, np.ones(len(rows))
    sizes, has_positive = np.bincount(codes), np.bincount(codes, labels[rows] == 1) > 0
    weights = np.zeros(len(sizes))
    for group, budget in ((has_positive, 0.75 * _SAMPLE_ROWS), (~has_positive, 0.25 * _SAMPLE_ROWS)):
        members = np.random.default_rng(0).permutation(np.flatnonzero(group))
        chosen = members[: 1 + np.searchsorted(np.cumsum(sizes[members]), budget)]
        weights[chosen] = sizes[members].sum() / max(sizes[chosen].sum(), 1)
    is_chosen = weights[codes] > 0
    return rows[is_chosen], weights[codes[is_chosen]]


def _windows(codes: Ints, when: Ints, span: int) -> list[int]:
    """Lengths that fill within the earlier half of Train, and within which an entity sometimes returns."""
    fitting = [window for window in _WINDOWS if window <= 0.4 * span] or [max(span // 3, 1)]
    order = np.argsort(codes, kind="stable")
    gaps = np.diff(when[order])[np.diff(codes[order]) == 0]
    gaps = gaps[gaps > 0]
    used = [window for window in fitting[:-1] if np.count_nonzero(gaps <= window * MICROSECONDS) >= 10]
    return [*used, fitting[-1]][-_MAX_WINDOWS:]


def _candidates(
    entity: str, others: list[str], amounts: list[str], windows: list[int], has_labels: bool
) -> Iterator[HistoryColumn]:
    """Every one has a window, so that a batch needs only the recent past."""
    named, own, longest = HistoryColumn.named, (entity,), windows[-1]
    yield from (named("hour"), named("weekday"))
    yield from (named("time_since", own, longest), named("first_seen", own, longest))
    yield from (named("count", own, window) for window in windows)
    for other in others:
        yield from (named("distinct", own, window, other) for window in windows[::-2])
        yield named("count", tuple(sorted((entity, other))), longest)
    for amount in amounts:
        yield from (named("sum", own, window, amount) for window in windows[:-2])
        for window in windows[-3:]:
            yield from (named(measure, own, window, amount) for measure in ("mean", "max", "over_mean"))
    if has_labels:
        for window in windows[-3:]:
            yield from (named("label_count", own, window), named("label_rate", own, window))
        yield named("last_label", own, longest)
        yield from (named("time_since_positive", own, longest), named("time_since_negative", own, longest))
        yield from (named("over_negative_mean", own, longest, amount) for amount in amounts)


def _gains(
    computed: Computed,
    codes: Mapping[str, Ints],
    amounts: Mapping[str, Floats],
    when: Ints,
    labels: Floats,
    weights: Floats,
) -> list[tuple[HistoryColumn, float]]:
    """The share of the labels' variance that each column explains in a few small trees, beside the amounts."""
    import lightgbm

    # Windows that are still filling would make a column look like a clock.
    filled_from = min(when.min() + (computed.look_back or 0) * MICROSECONDS, np.median(when))
    ranked, weights = [], weights.copy()
    for label in (0, 1):
        members = np.flatnonzero((labels == label) & (when >= filled_from))
        if not len(members):
            return [(column, 0.0) for column in computed.history]
        ranked.append(np.random.default_rng(0).permutation(members)[:_RANKED_ROWS])
        weights[members] *= len(members) / len(ranked[-1])
    kept = np.concatenate(ranked)
    history = preview(computed, codes, amounts, when, labels, kept)
    values = np.column_stack([history, *(each[kept] for each in amounts.values())])
    labels, weights = labels[kept], weights[kept] / weights[kept].mean()
    settings = {"num_leaves": 8, "learning_rate": 0.5, "min_data_in_leaf": 10, "max_bin": 127}
    settings |= {"verbose": -1, "num_threads": 1, "deterministic": True, "force_col_wise": True}
    trees = lightgbm.train(settings, lightgbm.Dataset(values, labels, weight=weights), 12)
    rate = np.average(labels, weights=weights)
    shares = trees.feature_importance("gain") / (len(kept) * rate * (1 - rate))
    return list(zip(computed.history, map(float, shares), strict=False))
