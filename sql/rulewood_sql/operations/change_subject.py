"""Kind `change`: Train's rows against a batch's."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from rulewood.config import RulesConfig, Value
from rulewood.errors import Keyword, RulewoodError, listing
from rulewood.hashing import content_hash
from rulewood.rules.shares import DIRECTIONS
from rulewood.scope import Scope
from rulewood_sql.operations.subjects import Subject, mined_features
from rulewood_sql.store.catalog import Batch, ModelRecord
from rulewood_sql.store.model import StoredModel

if TYPE_CHECKING:
    from rulewood.dataset import Dataset
    from rulewood.frames.features import Feature

_ENGINES = ("positive_miner", "sequential")
# Over all of an entity's past, these rise as the log gets longer.
_RISING_MEASURES = (
    *("count", "sum", "max", "distinct", "label_count"),
    *("first_seen", "time_since", "time_since_positive", "time_since_negative"),
)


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
    from rulewood.change.dataset import change_dataset, check_size

    check_size(batch.n_rows, f"The batch {batch.name!r}")
    record, features = model.record, mined_features(model)
    roles = filter(None, [record.group_column, record.time_column])
    names = dict.fromkeys([*(each.name for each in features), *roles])
    train, (new, _) = model.frame(names)[model.is_train], model.batch_rows(batch, names)
    following = _following_time(record, train, new, [each for each in features if each.name not in excluded])
    notes = [
        "Shares count all rows. Half were searched, which flatters a small change; the rest gave the verdicts."
    ]
    if following:
        notes.append(f"Not compared, since they move with time in any batch: {listing(following, 12)}.")
    return change_dataset(
        train,
        new,
        features,
        fingerprint,
        left_out={*excluded, *following},
        group_column=record.group_column,
        orders=record.ordered_columns,
        row_ids=np.concatenate([model.row_ids()[model.is_train], np.arange(len(new)) + batch.first_row_id]),
        notes=notes,
    )


def _following_time(
    record: ModelRecord, train: pd.DataFrame, batch: pd.DataFrame, features: Sequence[Feature]
) -> list[str]:
    from rulewood.change.time_columns import columns_following_time

    column = record.time_column
    times = (_times(train[column]), _times(batch[column])) if column else None
    rising = {
        each.name
        for each in (record.computed.history if record.computed else ())
        if each.measure in _RISING_MEASURES and each.window is None
    }
    found = {column, *rising, *columns_following_time(train, batch, features, times)}
    return [each.name for each in features if each.name in found]


def _times(column: pd.Series[Any]) -> pd.Series[Any]:
    from rulewood.frames.cells import without_blanks
    from rulewood.frames.times import read_times

    try:
        return read_times(without_blanks(column))
    except RulewoodError:
        # A time column may also hold day numbers, or the names of periods.
        return column
