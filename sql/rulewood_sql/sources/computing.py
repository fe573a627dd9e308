"""Adding the columns of `derive` and `entity_columns` to the rows, before the features are chosen."""

from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from rulewood.arrays import Ints
from rulewood.errors import Keyword, RulewoodError
from rulewood.frames.identifiers import may_group_rows, names_an_entity, repeats
from rulewood.frames.roles import DATE, ID_LIKE
from rulewood.frames.schema import TableSchema
from rulewood.frames.targets import NO_LABEL
from rulewood_sql.computed.definitions import Computed, ComputedColumn
from rulewood_sql.sources.cell_types import check_holdout_columns
from rulewood_sql.sources.checked_spec import CheckedSpec
from rulewood_sql.sources.intake import Intake
from rulewood_sql.sources.timeline import Sides, label_delay_of

# The modules that compute are imported on use, since most tables need neither DuckDB nor a SQL parser here.

_MOST_SUGGESTED = 3


def asked_columns(intake: Intake) -> Computed:
    """Check the definitions in `derive`."""
    request = intake.request
    asked = Computed(time_column=request.time_column, label_delay=label_delay_of(request))
    if not request.derive:
        return asked
    from rulewood_sql.computed.derive import parse_derive

    columns = parse_derive(
        request.derive,
        list(intake.frame.columns),
        target_columns=request.target_columns,
        time_column=asked.time_column,
        label_delay=asked.label_delay,
    )
    return asked.model_copy(update={"columns": columns})


def with_computed(
    intake: Intake, asked: Computed, sides: Sides, labels: Ints, positive: int | None, offered: list[str]
) -> tuple[Intake, Computed]:
    """Add the asked columns, and the history that helps on Train. `offered` are the columns that rules may read."""
    from rulewood_sql.computed.computing import compute
    from rulewood_sql.computed.recipe import propose_history

    request, frame = intake.request, intake.frame
    is_positive = positive_rows(request, asked, labels, positive)
    proposed: tuple[ComputedColumn, ...] = ()
    if request.entity_columns:
        unread = [name for name in frame.columns if name not in offered or name in intake.categories]
        proposed = propose_history(
            frame,
            sides.times,
            request.entity_columns,
            is_positive,
            sides.is_train,
            asked.label_delay,
            unread=unread,
        )
    computed = with_proposed(asked, proposed)
    return beside(intake, computed, compute(computed, frame, sides.times, is_positive)), computed


def positive_rows(
    request: CheckedSpec, asked: Computed, labels: Ints, positive: int | None
) -> "pd.Series[bool]":
    """True, false, or missing for a row with no label."""
    if positive is None and (request.entity_columns or asked.reads_labels):
        raise RulewoodError(
            "History is chosen and counted for one positive class, and this target has more than two. Give a "
            "condition as the target, such as outcome = 'fraud'."
        )
    return pd.Series(labels == positive, dtype="boolean").mask(labels == NO_LABEL)


def with_proposed(asked: Computed, proposed: tuple[ComputedColumn, ...]) -> Computed:
    return asked.model_copy(update={"columns": (*asked.columns, *_new(proposed, asked))})


def beside(intake: Intake, computed: Computed, added: pd.DataFrame) -> Intake:
    """Put the computed columns after the intake's own."""
    if (held_out := intake.holdout_columns) is not None:
        check_holdout_columns(held_out, computed.source_columns)
        held_out += computed.names
    rows = pd.concat([intake.frame, added], axis="columns")
    columns = [*intake.schema.columns.values(), *TableSchema.of(added).columns.values()]
    schema = TableSchema(columns, rows.__getitem__)
    return replace(intake, frame=rows, schema=schema, holdout_columns=held_out)


def warm_up_seconds(computed: Computed) -> int:
    """How long the longest window takes to fill. One over all the past never does, and is not waited for."""
    return max((computed.needed_by([name]).look_back or 0 for name in computed.names), default=0)


def history_advice(
    request: CheckedSpec, frame: pd.DataFrame, left_out: Mapping[str, str]
) -> list[str | Keyword]:
    """Suggest history columns if the rows have a time and an id that repeats. `left_out` gives roles or reasons."""
    if request.entity_columns or request.has_model or request.score_column:
        return []
    time = request.time_column or next((name for name, why in left_out.items() if why == DATE), None)
    if time is None or frame[time].dtype.kind in "iuf" or request.holdout is not None or request.split_column:
        return []
    ids = [name for name in request.keys if name is not None and repeats(frame[name])]
    ids += [
        name
        for name in frame.columns
        if name not in (*request.target_columns, *request.set_aside)
        and (left_out.get(name) == ID_LIKE or names_an_entity(frame[name]))
        and may_group_rows(frame[name])
    ]
    if not ids:
        return []
    return [
        "If these rows are a log of events, rules can read each id's past: pass ",
        Keyword("time_column", time),
        " and ",
        Keyword("entity_columns", list(dict.fromkeys(ids))[:_MOST_SUGGESTED]),
        ", with ",
        Keyword("label_delay", "7d"),
        " or however long a label takes to be known.",
    ]


def _new(proposed: tuple[ComputedColumn, ...], asked: Computed) -> list[ComputedColumn]:
    """Leave out those that were asked for already, under any name, and those whose name is taken."""
    names = {name.lower() for name in asked.names}
    definitions = {column.model_copy(update={"name": ""}) for column in asked.columns}
    return [
        column
        for column in proposed
        if column.name.lower() not in names and column.model_copy(update={"name": ""}) not in definitions
    ]
