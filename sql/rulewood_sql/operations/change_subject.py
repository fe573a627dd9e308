"""Kind `change`: Train's rows against a batch's."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from rulewood.config import RulesConfig, Value
from rulewood.errors import Keyword, RulewoodError, listing
from rulewood.hashing import content_hash
from rulewood.rules.shares import DIRECTIONS
from rulewood.scope import Scope
from rulewood_sql.computed.definitions import Computed
from rulewood_sql.computed.durations import MICROSECONDS
from rulewood_sql.operations.subjects import Subject, mined_features
from rulewood_sql.store.catalog import Batch
from rulewood_sql.store.model import StoredModel

if TYPE_CHECKING:
    from rulewood.dataset import Dataset

_ENGINES = ("positive_miner", "sequential")
# The history of fewer is a few slow curves, whose every turn would look like a change.
_LEAST_ENTITIES = 20
# Of a window.
_MOST_UNSEEN = 0.02


def change_subject(model: StoredModel, config: RulesConfig, batch: Batch | None) -> Subject:
    """The rows of Train and of the batch, with which of the two each came from as its outcome."""
    if batch is None:
        names = listing(each.name for each in model.entry.batches)
        raise RulewoodError(
            "Kind 'change' compares a batch with Train. Name one with ",
            Keyword("batch", "NAME"),
            f". The stored ones are {names}." if names else ", after score_data has stored it.",
        )
    if model.record.large:
        raise RulewoodError(
            "Kind 'change' needs all the Train rows in the workspace, but this model holds only a sample of a "
            "folder or Spark table. Add a part of it as one file, and use that."
        )
    config = _checked(config)
    scope = Scope(model.entry.content_id, f"Train and the batch {batch.name!r}", batch.name, (batch.version,))
    fingerprint = content_hash(scope.model_id, batch.name, batch.version, "change", config.exclude_columns)

    def load(_: Collection[str]) -> Dataset:
        return replace(_dataset(model, batch, config.exclude_columns, fingerprint), scope=scope)

    return Subject(config, fingerprint, DIRECTIONS, None, load, scope)


def _checked(config: RulesConfig) -> RulesConfig:
    engines = _ENGINES[:1] if config.engine == "all" else config.engines
    if len(engines) > 1 or engines[0] not in _ENGINES:
        raise RulewoodError("Kind 'change' runs one engine: 'positive_miner', the default, or 'sequential'.")
    if config.value != Value():
        given = listing(config.value.model_dump(exclude_defaults=True))
        raise RulewoodError(f"Kind 'change' counts rows and raises no alerts, so leave out {given}.")
    return config.model_copy(update={"engine": engines[0]})


def _dataset(model: StoredModel, batch: Batch, excluded: Collection[str], fingerprint: str) -> Dataset:
    from rulewood.change.dataset import Events, change_dataset, check_size
    from rulewood.change.time_columns import columns_following_time
    from rulewood_sql.operations.history_gaps import starved_columns

    check_size(batch.n_rows, f"The batch {batch.name!r}")
    record, features = model.record, mined_features(model)
    time, computed = record.time_column, record.computed or Computed()
    named = [*(record.event_log.entity_columns if record.event_log else ())]
    named += [name for each in computed.history for name in each.entities]
    names = dict.fromkeys(
        [*(each.name for each in features), *filter(None, [record.group_column, time]), *named]
    )
    rows, (new, _) = model.frame(names), model.batch_rows(batch, names)
    train, wanted = rows[model.is_train], [each for each in features if each.name not in excluded]
    times = (_times(train[time]), _times(new[time], model.date_order)) if time else None
    moving = {time, *columns_following_time(train, new, wanted, times)}
    events, thin, filling = None, [], []
    if time and times and (record.event_log or computed.history):
        filling = _still_filling(model, computed, rows)
        counts = {name: train[name].nunique() for name in named}
        entities = [name for name, count in counts.items() if count >= _LEAST_ENTITIES]
        history = {each.name: _entities_read(computed, each.name, counts) for each in wanted}
        thin = [name for name, read in history.items() if not read.issubset(entities)]
        look_back = {each.name: computed.needed_by([each.name]).look_back for each in wanted}
        events = Events(*times, entities, history, look_back)
    notes = [
        "Shares count all rows. Half were searched, which flatters a small change; the rest gave the verdicts."
    ]
    left_out = set(excluded)
    for reason, columns in {
        "they move with time in any batch": moving,
        "they look back to before the log": filling,
        "earlier labels or days that they need are not stored yet": starved_columns(model, batch),
        f"the history of under {_LEAST_ENTITIES} entities cannot tell a change from chance": thin,
    }.items():
        if found := [each.name for each in features if each.name in columns and each.name not in left_out]:
            notes.append(f"Not compared, since {reason}: {listing(found, 12)}.")
            left_out.update(found)
    return change_dataset(
        train,
        new,
        features,
        fingerprint,
        left_out=left_out,
        # An entity that was taken for the group, because of its labels, is here an entity like the others.
        group_column=None if record.groups_recur else record.group_column,
        events=events,
        orders=record.ordered_columns,
        row_ids=np.concatenate([model.row_ids()[model.is_train], np.arange(len(new)) + batch.first_row_id]),
        notes=notes,
    )


def _still_filling(model: StoredModel, computed: Computed, rows: pd.DataFrame) -> list[str]:
    """The columns whose windows, at the start of Train, reach back to before the log."""
    from rulewood.frames.strays import are_usual
    from rulewood_sql.operations.drift_sides import row_times

    times = row_times(model, rows)
    known = are_usual(times)
    if not computed.history or not (known & model.is_train).any():
        return []
    lead = times[known & model.is_train].min() - times[known].min()
    # The log has pauses of its own, such as nights.
    usual = 2 * int(np.diff(np.sort(times[known])).max(initial=0))

    def is_filling(seconds: int | None) -> bool:
        if seconds is None:
            return True
        reach = seconds * MICROSECONDS
        return bool(reach - lead > max(usual, _MOST_UNSEEN * reach))

    return [name for name in computed.names if is_filling(computed.needed_by([name]).look_back)]


def _entities_read(computed: Computed, name: str, counts: Mapping[str, int]) -> set[str]:
    """Whose history a column reads, at any remove. That of a pair lies within that of its more numerous part."""
    history = computed.needed_by([name]).history
    return {max(each.entities, key=counts.__getitem__) for each in history if each.entities}


def _times(column: pd.Series[Any], order: str | None = None) -> pd.Series[Any]:
    from rulewood.frames.cells import without_blanks
    from rulewood.frames.times import read_times

    try:
        return read_times(without_blanks(column), order)
    except RulewoodError:
        # A time column may also hold day numbers, or the names of periods.
        return column
