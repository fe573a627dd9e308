"""Mining on a labelled batch: its rows, divided into a Train and a Test of their own."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import TYPE_CHECKING

from rulewood.config import RulesConfig
from rulewood.errors import Keyword, RulewoodError
from rulewood_sql.operations.subjects import Sides, Subject, scoped_subject, stored_rows
from rulewood_sql.store.catalog import Batch
from rulewood_sql.store.model import StoredModel

if TYPE_CHECKING:
    from rulewood_sql.sources.batch_splitting import BatchRoles


def batch_subject(model: StoredModel, config: RulesConfig, batch: Batch, test_from: str | None) -> Subject:
    """The batch's rows with their true labels. Raises if it cannot be mined."""
    record = model.record
    _check(model, config, batch, test_from)

    def sides(carried: Collection[str]) -> Sides:
        from rulewood_sql.operations.days import days_of_sides
        from rulewood_sql.sources.batch_splitting import split_batch

        rows, roles = stored_rows(model, batch, carried), batch_roles(model, batch)
        split = split_batch(rows.frame, rows.labels, roles, test_from)
        train, test = rows.taken(split.is_train), rows.taken(split.is_test)
        if config.value.alerts_per_day is not None:
            days = days_of_sides(model, roles.times, split.is_train, split.is_test)
            train, test = replace(train, days=days[0]), replace(test, days=days[1])
        return Sides(train, test, split.notes)

    return scoped_subject(
        model,
        config,
        rows=f"the batch {batch.name!r}",
        batches=[batch],
        asked=batch,
        classes=record.labels,
        default_class=record.positive_label,
        sides=sides,
        key=test_from,
    )


def batch_roles(model: StoredModel, batch: Batch) -> BatchRoles:
    """Gather what decides how a batch is divided."""
    from rulewood.frames.cells import without_blanks
    from rulewood.frames.times import read_times
    from rulewood_sql.sources.batch_splitting import BatchRoles

    record, time = model.record, model.record.time_column
    times = None if time is None else model.batch_rows(batch, [time])[0][time]
    if times is not None and (order := model.date_order):
        times = read_times(without_blanks(times), order)
    return BatchRoles(
        name=batch.name,
        features=record.source("business").features,
        group_column=record.group_column,
        times=times,
        label_delay=record.event_log.label_delay if record.event_log else None,
        positive=None if record.positive_label is None else record.labels.index(record.positive_label),
    )


def _check(model: StoredModel, config: RulesConfig, batch: Batch, test_from: str | None) -> None:
    if config.kind == "model":
        raise RulewoodError(
            "A batch is mined for its true labels, and kind 'model' mirrors the model on its own rows. "
            "Leave out one of kind and batch."
        )
    if not batch.n_labelled:
        raise RulewoodError(
            f"The batch {batch.name!r} has no labels. Once they are known, give score_data its rows again with "
            f"{model.record.target!r} filled in, and ",
            Keyword("replace"),
            ". Until then, ",
            Keyword("kind", "change"),
            " says what sets it apart.",
        )
    if batch.n_labelled < (least := 2 * config.min_test_rows):
        raise RulewoodError(
            f"The batch {batch.name!r} has only {batch.n_labelled:,} labelled rows. Half are held back, so no rule "
            f"could get a verdict with fewer than {least:,}. Give score_data a longer period as one batch."
        )
    if test_from is not None and model.record.time_column is None:
        raise RulewoodError(f"test_from needs a time_column, and {model.entry.name!r} was added without one.")
