"""The two sides that drift compares, the Test rows and a batch, each reduced to what the comparison needs."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rulewood.arrays import Bools, Floats, Ints
from rulewood.errors import RulewoodError
from rulewood.frames.targets import NO_LABEL
from rulewood.monitoring.columns import MOST_ROWS
from rulewood.rules import Columns, RuleSet
from rulewood.scoring.drift import Settled, drift_truth
from rulewood.scoring.drift_amounts import Days, Positives, days_spanned, usual_hours
from rulewood.scoring.tally import Tally, tally_rows
from rulewood_sql.computed.definitions import CALENDAR_MEASURES, HistoryColumn
from rulewood_sql.computed.durations import MICROSECONDS
from rulewood_sql.sources.columns import to_frame
from rulewood_sql.store.catalog import Batch
from rulewood_sql.store.events import NO_TIME, event_times, read_events, time_span, usual_span
from rulewood_sql.store.mined_rows import read_mined_rows
from rulewood_sql.store.model import StoredModel
from rulewood_sql.store.rows import ROWS_FILE, source_frame
from rulewood_sql.store.sources import open_sql_source

SCORE = "_score"
_MOST_REMEMBERED_CELLS = 50_000_000
# The last Test side, by the model's folder and the sets' ids, none of which ever changes its content.
_remembered: dict[tuple[Path, object], "Side"] = {}


@dataclass(frozen=True, eq=False)
class Side:
    """The Test rows or a batch. `tallies` has an entry for each set."""

    tallies: Sequence[Tally]
    sample: pd.DataFrame
    """Some rows, drawn evenly, for comparing columns."""
    flagged: dict[str, Bools] = field(default_factory=dict)
    """Each row's flag, by the id of each set whose alerts a day can be compared."""
    positives: dict[str, Positives] = field(default_factory=dict)
    """By the id of each set that has a `value_column`."""
    days: Days | None = None
    hours: tuple[float, float] | None = None
    """On Test, the times of day between which rows usually come."""
    last_time: int | None = None
    share_of_day: Floats | None = None
    """On Test, what flagging each row adds to the alerts a day that `get_rules` gives."""
    settled: Settled | None = None
    n_young: int = 0
    """Labelled rows that are younger than the `label_delay`."""


def columns_read(rulesets: Sequence[RuleSet]) -> set[str]:
    return {name for ruleset in rulesets for rule in ruleset for name in rule.columns}


def watched_columns(model: StoredModel, rulesets: Sequence[RuleSet]) -> list[str]:
    """The features and what rules or computed columns read, less those that change merely as time passes."""
    record, read = model.record, columns_read(rulesets)
    wanted = {*read, *(name for kind in record.kinds.values() for name in kind.features)}
    wanted.add(record.score_column or "")
    wanted -= set(record.computed.names if record.computed else ()) - read
    keys = {record.time_column, record.id_column, record.group_column, record.target_column}
    keys |= set(entity_columns(model))
    for column in record.computed.columns if record.computed else ():
        wanted.update(set(column.reads) - set(record.computed.names if record.computed else ()))
        if isinstance(column, HistoryColumn):
            if column.window is None or column.measure in CALENDAR_MEASURES:
                keys.add(column.name)
        elif record.time_column in column.reads:
            keys.add(column.name)
    keys.update(record.derived_time.reads if record.derived_time else ())
    return [name for name in record.source_columns if name in wanted - keys]


def entity_columns(model: StoredModel) -> list[str]:
    history = model.record.computed.history if model.record.computed else ()
    return list(dict.fromkeys(name for column in history for name in column.entities))


def side_columns(model: StoredModel, rulesets: Sequence[RuleSet]) -> list[str]:
    """The columns that `batch_side` reads, of which the model's outputs only if a rule does."""
    record = model.record
    others = [record.time_column, record.group_column, *(each.config.value.value_column for each in rulesets)]
    watched = [*watched_columns(model, rulesets), *entity_columns(model)]
    return sorted({*columns_read(rulesets), *watched, *filter(None, others)})


def side_of_test(model: StoredModel, rulesets: Sequence[RuleSet]) -> Side:
    """Summarise the Test rows, once for as long as the same sets are asked about."""
    key = model.path, tuple((ruleset.ruleset_id, ruleset.config.value) for ruleset in rulesets)
    if (side := _remembered.get(key)) is None:
        with model.reading():
            side = _with_own_test_rows(_read_test_side(model, rulesets), model, rulesets)
        _remembered.clear()
        if sum(tally.fired.size for tally in side.tallies) <= _MOST_REMEMBERED_CELLS:
            _remembered[key] = side
    return side


def _read_test_side(model: StoredModel, rulesets: Sequence[RuleSet]) -> Side:
    record = model.record
    names = list(dict.fromkeys([*side_columns(model, rulesets), *record.outputs_among([SCORE])]))
    table, labels = model.test_table(names)
    rows = source_frame(table, names)
    side = _counted(model, rulesets, rows, labels)
    if (sampled := model.sample_weights()) is not None:
        # The stored rows favour rare classes, so each is kept by how many rows it stands for.
        weights = sampled[model.is_test]
        kept = np.random.default_rng(0).random(len(rows)) * weights.max(initial=0) < weights
        tallies = open_sql_source(model).drift_tallies(rulesets) if rulesets else []
        return replace(side, tallies=tallies, flagged={}, sample=_sample(rows[kept]))
    times = row_times(model, rows)
    if (span := time_span(times)) is None:
        return side
    known = times != NO_TIME
    hours = usual_hours(times[known])
    days = Days.of(times, known, hours)
    is_whole_traffic = days.are_daily and not _shares_days_with_train(model, span)
    labelled = labels != NO_LABEL
    if is_whole_traffic and len(dated := times[known & labelled]) and np.ptp(dated):
        side = replace(side, share_of_day=labelled / days_spanned(dated))
    return replace(side, days=days if is_whole_traffic else None, hours=hours, last_time=_last_time(times))


def _with_own_test_rows(side: Side, model: StoredModel, rulesets: Sequence[RuleSet]) -> Side:
    """A set that was mined on a batch is held to that batch's Test rows: the model's may lack what it catches."""
    tallies, flagged, positives = list(side.tallies), dict(side.flagged), dict(side.positives)
    for at, ruleset in enumerate(rulesets):
        if ruleset.scope and (batch := model.entry.batch(ruleset.scope.batch)):
            rows, labels = model.batch_rows(batch, side_columns(model, [ruleset]))
            if (mined := read_mined_rows(model.store, ruleset.fingerprint)) is not None:
                held_out = np.asarray(mined.filter(mined["is_test"])["row_id"]) - batch.first_row_id
                rows, labels = rows.iloc[held_out], labels[held_out]
            own = _counted(model, [ruleset], rows, labels)
            tallies[at] = own.tallies[0]
            positives |= own.positives
            flagged.pop(ruleset.ruleset_id, None)
    return replace(side, tallies=tallies, flagged=flagged, positives=positives)


def _shares_days_with_train(model: StoredModel, span: tuple[int, int]) -> bool:
    time = model.record.stored_name(str(model.record.time_column))
    within = read_events(
        model.path / ROWS_FILE, time, [({}, (span[0] + 1, span[1]))], ["row_id", "_split", time]
    )
    return bool(pc.any(pc.not_equal(within["_split"], "test")).as_py())


def stored_side(model: StoredModel, rulesets: Sequence[RuleSet], test: Side, batch: Batch) -> Side:
    return batch_side(model, rulesets, test, *model.batch_rows(batch, side_columns(model, rulesets)))


def batch_side(
    model: StoredModel, rulesets: Sequence[RuleSet], test: Side, rows: pd.DataFrame, labels: Ints
) -> Side:
    """Summarise a batch whose rows are all in memory."""
    times = row_times(model, rows)
    young = _young_rows(model, test, times) & (labels != NO_LABEL).any()
    side = _counted(model, rulesets, rows, labels, young)
    days = Days.of(times, times != NO_TIME, test.hours) if test.days and test.hours else None
    return replace(side, sample=with_score(model, side.sample), days=days)


def with_score(model: StoredModel, sample: pd.DataFrame) -> pd.DataFrame:
    """Add the model's score to some of a batch's rows, where it can be computed."""
    scorer = model.new_outputs
    if SCORE in sample or SCORE not in scorer.names or not set(scorer.reads) <= set(sample.columns):
        return sample
    return with_outputs(model, sample, [SCORE])


def with_outputs(model: StoredModel, rows: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Add `_score` or `_predicted`. To assign a column to a frame of over 100 would have pandas print a warning."""
    outputs = to_frame(pa.table(model.new_outputs.of(rows)))[names]
    return pd.concat([rows, outputs.set_axis(rows.index)], axis="columns")


def row_times(model: StoredModel, rows: pd.DataFrame) -> Ints:
    """In microseconds. NO_TIME for all if the model's time column only orders its rows, or these rows lack it."""
    name = model.record.time_column
    if name is not None and rows[name].notna().any():
        try:
            return event_times(pa.chunked_array([pa.array(rows[name])]), name, model.date_order)
        except RulewoodError:
            pass
    return np.full(len(rows), NO_TIME)


def _last_time(times: Ints) -> int | None:
    span = usual_span(times)
    return None if span is None else span[1]


def _young_rows(model: StoredModel, test: Side, times: Ints) -> Bools:
    """The rows within `label_delay` of the batch's last time, or of Test's if that is later."""
    log, last = model.record.event_log, _last_time(times)
    if log is None or not log.label_delay or last is None:
        return np.zeros(len(times), dtype=np.bool_)
    # A later batch says nothing of when these labels were looked up.
    now = max(last, test.last_time or last)
    return np.asarray(times > now - log.label_delay * MICROSECONDS)


def _counted(
    model: StoredModel,
    rulesets: Sequence[RuleSet],
    rows: pd.DataFrame,
    labels: Ints,
    young: Bools | None = None,
) -> Side:
    """Fire each set once, and take from that all that is compared."""
    columns, truth = Columns(rows), drift_truth(rows, labels, model.record.group_column)
    labelled = labels != NO_LABEL
    n_young = 0 if young is None else int(np.count_nonzero(young & labelled))
    if n_young and young is not None:
        truth = replace(truth, slice=young.astype(np.intp))
    tallies, flagged, positives = [], {}, {}
    for ruleset in rulesets:
        fired, value = ruleset.fires(columns), ruleset.config.value
        tallies.append(tally_rows(fired, truth))
        flags = flagged[ruleset.ruleset_id] = ruleset.flags_of(fired)
        if value.value_column and ruleset.target_class is not None:
            values = columns.numbers(value.value_column) + value.gain_per_tp
            own = (labels == model.record.labels.index(ruleset.target_class)) & np.isfinite(values)
            groups = None if truth.group is None else truth.group[own]
            positives[ruleset.ruleset_id] = Positives(values[own], ~flags[own], groups)
    settled = None
    if n_young and young is not None:
        settled = Settled([tally.of_slice(0) for tally in tallies], _are_still_blank(labelled, young))
    return Side(tallies, _sample(rows), flagged, positives, settled=settled, n_young=n_young)


def _are_still_blank(labelled: Bools, young: Bools) -> bool:
    return bool(labelled[young].mean() < (labelled[~young].mean() if not young.all() else 1))


def _sample(rows: pd.DataFrame) -> pd.DataFrame:
    """One row more than the comparison takes, by which it knows that it has a sample."""
    if len(rows) <= MOST_ROWS:
        return rows
    chosen = np.random.default_rng(0).choice(len(rows), MOST_ROWS + 1, replace=False)
    return rows.iloc[np.sort(chosen)].reset_index(drop=True)
