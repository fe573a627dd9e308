"""Reviewing a set on all the rows of a stored model and, for a backtest, of its batches."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np
import pandas as pd

from rulewood.arrays import Bools, Floats, Ints
from rulewood.config import Value
from rulewood.errors import RulewoodError, listing
from rulewood.frames.repeats import copy_groups, row_hashes
from rulewood.frames.splits import group_numbers
from rulewood.frames.strays import are_stray
from rulewood.frames.targets import NO_LABEL
from rulewood.review.backtest import DatedRows, backtest
from rulewood.review.findings import Period, Review, RuleReview
from rulewood.review.firing import NEITHER, TEST, TRAIN, Counter, Votes, packed, row_tally
from rulewood.review.kernels import Bits
from rulewood.review.reviewing import compare, review_set
from rulewood.review.tightening import Numbers
from rulewood.rules import Columns, Rule, RuleSet
from rulewood.scoring.truth import coded_labels, make_truth
from rulewood_sql.sources.timeline import Sides, without_unripe
from rulewood_sql.sqltext.predicates import predicate
from rulewood_sql.store.events import NO_TIME, event_times, overlap, time_span
from rulewood_sql.store.model import StoredModel
from rulewood_sql.store.rows import RowsFolder
from rulewood_sql.store.sources import open_source
from rulewood_sql.store.version_keys import key_by_counts, key_by_rows

_SECONDS_A_DAY = 86_400

CountTry = Callable[[str], int | None]
"""Given a key for what a version flags on Test, says how many were tried there; None if Test gives no verdict."""


@dataclass(frozen=True, eq=False)
class _Counted:
    counter: Counter
    fired: Bits
    """Of the reviewed set's rules, and then of the other set's."""
    numbers: Numbers | None = None


def review_of(
    model: StoredModel,
    ruleset: RuleSet,
    against: RuleSet | None = None,
    period: Period | None = None,
    *,
    value: Value | None = None,
    count_try: CountTry | None = None,
) -> Review:
    """Review a set, by its own weights and values unless others are given. It stores nothing.

    Without `count_try`, a comparison has its numbers and no verdict.
    """
    _check(model, ruleset, against, period)
    value = value or ruleset.config.value
    rules = [*ruleset, *(against or ())]
    with model.reading():
        count = _count_in_place if model.record.large else _count_stored
        counted = count(model, ruleset, rules, value, against is not None)
        counter, fired = counted.counter, counted.fired[: len(ruleset)]
        review = review_set(ruleset, fired, counter, counted.numbers)
        review = replace(review, rules=tuple(_with_new_where(model, each) for each in review.rules))
        if period is not None:
            review = _with_backtest(model, review, fired, period)
    if against is None and count_try is None:
        return review
    new = Votes(ruleset, fired, len(counter.sides)).flags
    tries = count_try(_version_key(model, counter, new, value)) if count_try and review.whole.test else None
    if against is None:
        return review
    old = Votes(against, counted.fired[len(ruleset) :], len(new)).flags
    # A database sums the values of a cell, which hides how much they vary.
    by_value = not (model.record.large and value.value_column)
    alpha = ruleset.config.wilson.alpha
    return replace(
        review, comparison=compare(against, counter, new, old, alpha=alpha, tries=tries, by_value=by_value)
    )


def _with_new_where(model: StoredModel, reviewed: RuleReview) -> RuleReview:
    if reviewed.change is None:
        return reviewed
    where = reviewed.rule.where or predicate(reviewed.rule, column_names=model.record.renamed_columns)
    # A comment at its end would swallow the bracket.
    end = "\n" * ("--" in where)
    return replace(reviewed, new_where=f"({where}{end}) AND {reviewed.change}")


def _check(model: StoredModel, ruleset: RuleSet, against: RuleSet | None, period: str | None) -> None:
    for each in (ruleset, against):
        if each is not None and each.covers_all_classes:
            raise RulewoodError(
                f"The set {each.ruleset_id} gives every row a class, and so has no alerts to review. "
                "Name a set about one class."
            )
    if against is not None and against.target_class != ruleset.target_class:
        raise RulewoodError(
            f"One set is about the class {ruleset.target_class!r} and the other about {against.target_class!r}. "
            "Compare sets about the same class."
        )
    if period is None:
        return
    if period not in get_args(Period):
        raise RulewoodError(f"period is one of {listing(get_args(Period))}, not {period!r}.")
    if model.record.time_column is None:
        raise RulewoodError(
            f"A backtest needs each row's time, and {model.entry.name!r} has no time_column. Add the model "
            "again with one, or leave out period."
        )
    if model.record.large:
        raise RulewoodError(
            f"A backtest needs stored rows, and the workspace holds only a sample of {model.entry.name!r}. "
            "Leave out period, or add the rows as one file or frame."
        )


def _fire(rules: Sequence[Rule], columns: Columns) -> Bits:
    return packed((rule.fires(columns) for rule in rules), len(rules), len(columns))


def _columns_read(rules: Sequence[Rule], *others: str | None) -> list[str]:
    return list(dict.fromkeys([*(name for rule in rules for name in rule.columns), *filter(None, others)]))


def _count_stored(
    model: StoredModel, ruleset: RuleSet, rules: Sequence[Rule], value: Value, with_groups: bool
) -> _Counted:
    record, codes = model.record, model.label_codes()
    group_column = record.group_column if with_groups else None
    features = model.copy_columns(record.kinds["business"].features) if with_groups else ()
    names = _columns_read(rules, value.weight_column, value.value_column, group_column, *features)
    columns = Columns(model.frame(names), ruleset.number_formats)
    sides = np.select([model.is_train, model.is_test], [TRAIN, TEST], NEITHER)
    label = coded_labels(np.where(sides == NEITHER, NO_LABEL, codes), record.labels, ruleset.target_class)
    truth = replace(make_truth(columns, label, value, group_column=group_column), slice=sides)
    test = np.flatnonzero(model.is_test)
    if features and len(test) and copy_groups(columns.take(test), features, codes[test]) is not None:
        truth = replace(truth, group=group_numbers(pd.Series(row_hashes(columns, features))))

    def numbers(name: str) -> Floats | None:
        is_number = columns.series(name).dtype.kind in "iuf" and record.source_columns.get(name) != "BOOLEAN"
        return columns.numbers(name) if is_number and name not in record.renamed_columns else None

    return _Counted(Counter(row_tally(truth)), _fire(rules, columns), numbers)


def _count_in_place(
    model: StoredModel, ruleset: RuleSet, rules: Sequence[Rule], value: Value, with_groups: bool
) -> _Counted:
    plain = tuple(replace(rule, alternatives=()) for rule in rules)
    together = replace(ruleset, rules=plain, config=ruleset.config.model_copy(update={"value": value}))
    [counts] = open_source(model).count([together])
    assert counts.train is not None
    tally = counts.train
    if counts.test is not None:
        arrays = {name: each for name, each in vars(tally).items() if isinstance(each, np.ndarray)}
        joined: dict[str, Any] = {
            name: np.concatenate([each, getattr(counts.test, name)]) for name, each in arrays.items()
        }
        tally = replace(tally, **joined)
    return _Counted(Counter(tally), packed(tally.fired.T, len(rules), len(tally.rows)))


def _version_key(model: StoredModel, counter: Counter, flags: Bools, value: Value) -> str:
    """Versions that flag the same Test rows for the same class are one try, however they are written."""
    tally, test = counter.tally, counter.sides == TEST
    if model.record.large:
        flagged = tally.rows * (flags & test)
        return key_by_counts(int(flagged.sum()), int(flagged[tally.label == 1].sum()), value)
    return key_by_rows(flags[test], tally.label[test], value)


def _with_backtest(model: StoredModel, review: Review, fired: Bits, period: Period) -> Review:
    record, ruleset = model.record, review.ruleset
    folders: list[RowsFolder] = [model]
    for batch in model.entry.batches:
        model.check_batch_holds(batch, _columns_read(ruleset.rules))
        with model.batch(batch) as opened:
            folders.append(opened)
    name = str(record.time_column)
    times = [event_times(folder.table([name]).column(1), name, model.date_order) for folder in folders]
    labels = [coded_labels(folder.label_codes(), record.labels, ruleset.target_class) for folder in folders]
    notes = []
    labels, n_unripe = _ripe_labels(model, times, labels)
    if n_unripe:
        notes.append(
            f"The labels of {n_unripe:,} rows younger than label_delay are not all in. The backtest counts "
            "their alerts alone."
        )
    if undated := sum(int((each == NO_TIME).sum()) for each in times):
        notes.append(f"The backtest leaves out {undated:,} rows that have no time.")
    # Part by part, since a small batch may come long after the rest. One far period would decide the trend.
    strays = [are_stray(each) for each in times]
    if n_strays := sum(int(each.sum()) for each in strays):
        notes.append(f"The backtest leaves out {n_strays:,} rows whose time is far from all the rest.")
        times = [np.where(stray, NO_TIME, each) for stray, each in zip(strays, times, strict=True)]
    repeated = _repeated(model, folders, times, labels)
    if n_repeated := sum(int(each.sum()) for each in repeated):
        notes.append(
            f"{n_repeated:,} rows were given twice. The backtest counts each once, by its latest label."
        )
    parts, entity_columns = [], list(record.event_log.entity_columns if record.event_log else ())
    for folder, stamps, label, left_out in zip(folders, times, labels, repeated, strict=True):
        days = np.where(left_out, NO_TIME, stamps).view("datetime64[us]").astype("datetime64[D]")
        entities = folder.frame(entity_columns) if entity_columns else None
        if folder is model:
            parts.append(DatedRows(fired, days, label, model.is_train, entities))
        else:
            columns = Columns(folder.frame(_columns_read(ruleset.rules)), ruleset.number_formats)
            is_train = np.zeros(len(days), np.bool_)
            parts.append(DatedRows(_fire(ruleset.rules, columns), days, label, is_train, entities))
    mined = [(rule.where is None or rule.reads_as_mined) and ruleset.engine != "manual" for rule in ruleset]
    warm_up = [_warm_up_days(model, rule) for rule in ruleset]
    if any(warm_up):
        notes.append(
            f"A rule is tested for decay once the windows that it reads are full: after up to {max(warm_up):,} days."
        )
    found = backtest(ruleset, parts, period, mined, warm_up)
    return replace(review, backtest=found, notes=(*review.notes, *notes))


def _warm_up_days(model: StoredModel, rule: Rule) -> int:
    """How long the log must run before the rule's windows are full. One over all the past never is, and counts 0."""
    if (computed := model.record.computed) is None:
        return 0
    seconds = max((computed.needed_by([name]).look_back or 0 for name in rule.columns), default=0)
    return -(-seconds // _SECONDS_A_DAY)


def _ripe_labels(model: StoredModel, times: Sequence[Ints], labels: Sequence[Ints]) -> tuple[list[Ints], int]:
    """Blank the labels of a span whose positives are still being reported, and count its rows.

    Its positives go too, or they would give a precision of 100%.
    """
    log, stamps, codes = model.record.event_log, np.concatenate(times), np.concatenate(labels)
    if log is None or not log.label_delay:
        return list(labels), 0
    # `add_model` has made such a span of the model's own rows `gap`.
    unripe = np.zeros(len(stamps), dtype=np.bool_)
    unripe[: len(times[0])] = (times[0] > times[0][model.is_test].max()) & ~model.is_train
    if len(times) > 1:
        every, when = np.ones_like(unripe), pd.Series(stamps.view("datetime64[us]"))
        sides, _ = without_unripe(Sides(~every, every, (), log, when), np.where(unripe, NO_LABEL, codes), 1)
        unripe |= ~sides.is_test
    ends = np.cumsum([len(each) for each in times])[:-1]
    return np.split(np.where(unripe, NO_LABEL, codes), ends), int(unripe.sum())


def _repeated(
    model: StoredModel, folders: Sequence[RowsFolder], times: Sequence[Ints], labels: Sequence[Ints]
) -> list[Bools]:
    """Mark the rows that another part holds too, as when a batch brings the labels of an earlier one."""
    repeated = [np.zeros(len(each), dtype=np.bool_) for each in times]
    # Only rows of one time can be one event, so a part is read only where another's span reaches.
    spans = {at: span for at, each in enumerate(times) if (span := time_span(each))}
    shared: dict[int, Ints] = {}
    for at, own in spans.items():
        others = [span for other, span in spans.items() if other != at and overlap(own, span)]
        if others:
            first, last = min(span[0] for span in others), max(span[1] for span in others)
            shared[at] = np.flatnonzero((times[at] >= first) & (times[at] <= last))
    if not shared:
        return repeated
    record = model.record
    computed = record.computed.names if record.computed else ()
    names = [name for name in record.kinds["business"].features if name not in computed]
    entities = record.event_log.entity_columns if record.event_log else ()
    names = list(dict.fromkeys([*names, *(name for name in entities if name not in computed)]))
    pieces = [
        (row_hashes(Columns(folders[at].frame(names)).take(rows), names), times[at][rows], labels[at][rows])
        for at, rows in shared.items()
    ]
    cells, stamps, codes = map(np.concatenate, zip(*pieces, strict=True))
    part = np.repeat(list(shared), list(map(len, shared.values())))
    claim = pd.Series(part + len(folders) * (codes != NO_LABEL))
    is_repeat = np.asarray(claim.groupby([cells, stamps], sort=False).transform("max")) % len(folders) != part
    for at, rows in shared.items():
        repeated[at][rows] = is_repeat[part == at]
    return repeated
