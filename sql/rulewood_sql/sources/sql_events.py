"""The split and the computed columns of an event log in Parquet files or Spark, decided on all of its rows."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from rulewood.arrays import Bools, Ints
from rulewood.errors import RulewoodError, listing
from rulewood.frames.targets import NO_LABEL
from rulewood.frames.times import unix_unit
from rulewood.rules import Label
from rulewood_sql.computed.computing import compute
from rulewood_sql.computed.definitions import Computed, ComputedColumn
from rulewood_sql.computed.recipe import propose_history
from rulewood_sql.computed.rendering import OWN_PREFIX
from rulewood_sql.computed.times import unix_time_sql
from rulewood_sql.sources import limits
from rulewood_sql.sources.columns import renamed_for_sql
from rulewood_sql.sources.computing import recipe_delay, warm_up_seconds, with_earlier, with_proposed
from rulewood_sql.sources.derived import asked_columns, positive_class, positive_rows
from rulewood_sql.sources.division import Division
from rulewood_sql.sources.features import history_inputs
from rulewood_sql.sources.intake import Intake
from rulewood_sql.sources.records import HistoryInputs
from rulewood_sql.sources.sql_table import SqlTable
from rulewood_sql.sources.timeline import split_by_time, without_unripe, without_warm_up
from rulewood_sql.sqltext.dialects import dialect_named


@dataclass(frozen=True, eq=False)
class SqlEvents:
    """How all rows of a log are divided, in the order of `row_id`, and the same as SQL."""

    division: Division
    is_test_sql: str
    is_gap_sql: str
    label_sql: str


def with_history(
    table: SqlTable, intake: Intake, classes: tuple[Label, ...], label_sql: str
) -> tuple[SqlTable, SqlEvents | None]:
    """Give the table with its computed columns, and its division if it is a log. `intake` is a sample of it."""
    request, asked = intake.request, asked_columns(intake.request, intake.frame)
    if not request.event_arguments and not asked.history:
        return _with_columns(table, intake, asked, HistoryInputs()), None
    time_sql = _time_sql(table, intake.frame[str(request.time_column)])
    times, labels = _times_and_labels(table, time_sql, label_sql)
    sides = split_by_time(request, times.to_frame(request.time_column), labels)
    positive = positive_class(request, classes, labels[sides.is_train])
    code = None if positive is None else classes.index(positive)
    sides, ripe_labels = without_unripe(sides, labels, code)
    division = Division(classes, ripe_labels, positive, sides)
    if request.entity_columns or request.derive:
        is_positive = positive_rows(asked, ripe_labels, code, sides.is_train)
        computed = with_proposed(
            asked, _proposed(table, intake, division, is_positive, recipe_delay(request, code))
        )
        computed = with_earlier(computed, intake, code)
        positive_sql = None if code is None else f"({label_sql}) = {code}"
        table = _with_columns(
            table, intake, computed, HistoryInputs(time_sql=time_sql, positive_sql=positive_sql)
        )
        sides = without_warm_up(sides, warm_up_seconds(computed))
    if (unripe := ripe_labels != labels).any():
        label_sql = (
            f"CASE WHEN NOT {_during(time_sql, times, unripe)} OR ({label_sql}) = {code} THEN {label_sql} END"
        )
    is_train, is_test = (_during(time_sql, times, side) for side in (sides.is_train, sides.is_test))
    return table, SqlEvents(
        replace(division, sides=sides), is_test, f"NOT ({is_train} OR {is_test})", label_sql
    )


def _time_sql(table: SqlTable, sampled: "pd.Series[Any]") -> str:
    """A row's time in microseconds since 1970. The `sampled` times tell the unit of numbers."""
    name = str(sampled.name)
    if sampled.dtype.kind in "iuf" and not table.is_text(name):
        # The sample may lack a number that fits no unit.
        ends = table.ask(f"min({table.known(name)}), max({table.known(name)})")[0]
        with suppress(RulewoodError):
            unit = unix_unit(pd.Series([*sampled.dropna(), *ends], name=name, dtype=np.float64))
            stamp = unix_time_sql(table.known(name), unit, dialect_named(table.syntax.dialect))
            return f"CAST({stamp} AS BIGINT)"
    if not table.type_of(name).startswith(("TIMESTAMP", "DATE")):
        raise RulewoodError(
            f"time_column {name!r} is of type {table.type_of(name)}. In a folder or Spark table, store it as a "
            "timestamp, a date, or Unix time in one unit."
        )
    return table.microseconds(name)


def _times_and_labels(
    table: SqlTable, time_sql: str, label_sql: str
) -> tuple["pd.Series[pd.Timestamp]", Ints]:
    if table.n_rows > limits.EVENT_ROWS:
        raise RulewoodError(
            f"The log has {table.n_rows:,} rows, and at most {limits.EVENT_ROWS:,} can be divided by time. Give "
            "the files or rows of a shorter period."
        )
    row_ids, times, labels = table.run(
        f"SELECT row_id, {time_sql}, coalesce({label_sql}, {NO_LABEL}) FROM {table.scan}"
    ).columns
    order = np.argsort(row_ids.to_numpy())
    return pd.Series(times.cast(pa.timestamp("us")).to_numpy()[order]), labels.to_numpy()[order].astype(
        np.intp
    )


def _during(time_sql: str, times: "pd.Series[pd.Timestamp]", rows: Bools) -> str:
    """A condition that is true from the first of these rows' times to the last."""
    stamps = times[rows].to_numpy("datetime64[us]").view(np.int64)
    return f"coalesce({time_sql} BETWEEN {stamps.min()} AND {stamps.max()}, false)"


def _proposed(
    table: SqlTable,
    intake: Intake,
    division: Division,
    is_positive: "pd.Series[bool]",
    label_delay: int | None,
) -> tuple[ComputedColumn, ...]:
    """Run the recipe on all the rows of some entities, since a sample of rows would thin every history."""
    entities, sides = list(intake.request.entity_columns), division.sides
    if not entities:
        return ()
    assert sides.times is not None
    numbers = [
        name
        for name in history_inputs(intake)
        if name not in intake.categories
        and intake.frame[name].dtype.kind in "iuf"
        and not table.is_text(name)
    ]
    most_rows = min(limits.SAMPLE_ROWS, limits.SAMPLE_CELLS // len(table.columns))
    step = table.n_rows * len(entities) // most_rows + 1
    chosen = [f"{table.hash(table.column(name))} % {step} = 0" for name in entities]
    selected = [
        *(f"{test} AS {OWN_PREFIX}chosen_{at}" for at, test in enumerate(chosen)),
        *map(table.column, entities),
        *(f"CAST({table.column(name)} AS DOUBLE) AS {table.column(name)}" for name in numbers),
    ]
    rows = table.fetch(f"row_id, {', '.join(selected)}", f"WHERE {' OR '.join(chosen)}")
    rows = rows.sort_values("row_id", ignore_index=True)
    row_ids = rows.pop("row_id").to_numpy()
    whole = {name: rows.pop(f"{OWN_PREFIX}chosen_{at}").to_numpy(bool) for at, name in enumerate(entities)}
    rows = rows.set_axis([*entities, *numbers], axis="columns")
    proposed = propose_history(
        rows,
        sides.times.iloc[row_ids],
        entities,
        is_positive.iloc[row_ids],
        sides.is_train[row_ids],
        label_delay,
        whole=whole,
    )
    taken = {name.lower() for name in table.columns}
    return tuple(column for column in proposed if column.name.lower() not in taken)


def _with_columns(table: SqlTable, intake: Intake, computed: Computed, inputs: HistoryInputs) -> SqlTable:
    names = [*table.columns, *computed.names]
    clashing = renamed_for_sql(names).keys() & {*computed.source_columns, *computed.names}
    if clashing := clashing | {name for name in names if name.lower().startswith(OWN_PREFIX)}:
        raise RulewoodError(
            f"Columns cannot be computed in a folder or Spark table with the names {listing(sorted(clashing))}, "
            "which Rulewood uses itself. Rename them."
        )
    # The engine that scans the table can reach files, so each definition first runs in one that cannot.
    first = intake.frame.head(100)
    compute(computed, first, np.zeros(len(first), np.int64), np.zeros(len(first)))
    return table.with_columns(computed, inputs)
