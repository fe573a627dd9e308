"""Adding the columns of `derive` and `entity_columns` to the rows, before the features are chosen."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from rulewood.arrays import Ints
from rulewood.errors import Keyword, RulewoodError
from rulewood.frames.align import align_frame
from rulewood.frames.identifiers import may_group_rows, names_an_entity, repeats
from rulewood.frames.roles import DATE, ID_LIKE
from rulewood.frames.schema import TableSchema
from rulewood.frames.times import unix_unit
from rulewood_sql.computed.definitions import Computed, ComputedColumn
from rulewood_sql.sources.cell_types import check_holdout_columns
from rulewood_sql.sources.checked_spec import CheckedSpec
from rulewood_sql.sources.derived import positive_rows
from rulewood_sql.sources.intake import Intake
from rulewood_sql.sources.timeline import Sides, label_delay_of

# The modules that compute are imported on use, since most tables need neither DuckDB nor a SQL parser here.

_MOST_SUGGESTED = 3


def with_computed(
    intake: Intake, asked: Computed, sides: Sides, labels: Ints, positive: int | None, offered: list[str]
) -> tuple[Intake, Computed]:
    """Add the asked columns, and the history that helps on Train. `offered` are the columns that rules may read."""
    from rulewood_sql.computed.computing import compute
    from rulewood_sql.computed.recipe import propose_history

    request, frame = intake.request, intake.frame
    is_positive = positive_rows(asked, labels, positive, sides.is_train)
    proposed: tuple[ComputedColumn, ...] = ()
    if request.entity_columns:
        unread = [name for name in frame.columns if name not in offered or name in intake.categories]
        proposed = propose_history(
            frame,
            sides.times,
            request.entity_columns,
            is_positive,
            sides.is_train,
            recipe_delay(request, positive),
            unread=unread,
        )
    computed = with_proposed(asked, proposed)
    if sides.log:
        computed = with_earlier(computed, intake, positive)
    return beside(intake, computed, compute(computed, frame, sides.times, is_positive)), computed


def recipe_delay(request: CheckedSpec, positive: int | None) -> int | None:
    """The `label_delay` that the recipe gets: None where there are no labels of one class to count."""
    return label_delay_of(request) if request.has_labels and positive is not None else None


def with_proposed(asked: Computed, proposed: tuple[ComputedColumn, ...]) -> Computed:
    return asked.model_copy(update={"columns": (*asked.columns, *_new(proposed, asked))})


def with_earlier(computed: Computed, intake: Intake, positive: int | None) -> Computed:
    """Add those of the request's `earlier_history` that these rows can and may give.

    They come last, so that keeping a column which is chosen anyway leaves the content id as it is.
    """
    request, frame = intake.request, intake.frame
    barred = {
        *request.target_columns,
        request.score_column,
        *request.protected_columns,
        *request.reading_protected,
    }
    # An id is excluded to keep it out of rules, and an amount because it may be known too late.
    excluded = set(request.exclude_columns) - set(request.entity_columns)
    for column in request.earlier_history:
        held = [*frame.columns, *computed.names]
        is_amount = column.column in frame.columns and column.measure != "distinct"
        if (
            column.name.lower() not in map(str.lower, held)
            and set(column.reads) <= set(held) - barred
            and column.column not in excluded
            and not (is_amount and frame[column.column].dtype.kind not in "biuf")
            and not (column.reads_labels and recipe_delay(request, positive) is None)
        ):
            computed = computed.model_copy(update={"columns": (*computed.columns, column)})
    return computed


def beside(intake: Intake, computed: Computed, added: pd.DataFrame) -> Intake:
    """Put the computed columns after the intake's own."""
    if (held_out := intake.holdout_columns) is not None:
        check_holdout_columns(held_out, computed.source_columns)
        held_out += computed.names
    trees = intake.imported.ensemble.features if intake.imported else ()
    features = [each for each in trees if each.name not in intake.frame.columns]
    added = align_frame(added, features)
    rows = pd.concat([intake.frame, added], axis="columns")
    columns = [*intake.schema.columns.values(), *TableSchema.of(added, features).columns.values()]
    schema = TableSchema(columns, rows.__getitem__)
    return replace(intake, frame=rows, schema=schema, holdout_columns=held_out, derived=None)


def warm_up_seconds(computed: Computed) -> int:
    """How long the longest window takes to fill. One over all the past never does, and is not waited for."""
    return max((computed.needed_by([name]).look_back or 0 for name in computed.names), default=0)


def history_advice(
    request: CheckedSpec, frame: pd.DataFrame, left_out: Mapping[str, str]
) -> list[str | Keyword]:
    """Suggest history columns if the rows have a time and an id that repeats. `left_out` gives roles or reasons."""
    if request.entity_columns:
        return _more_history_advice(request, _repeating_ids(request, frame, left_out))
    time = request.time_column or next((name for name, why in left_out.items() if why == DATE), None)
    if time is None or not _measures_time(frame[time]) or request.holdout is not None or request.split_column:
        return []
    ids = [name for name in request.keys if name is not None and repeats(frame[name])]
    ids += _repeating_ids(request, frame, left_out)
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


def _repeating_ids(request: CheckedSpec, frame: pd.DataFrame, left_out: Mapping[str, str]) -> list[str]:
    return [
        name
        for name in frame.columns
        if name not in (*request.target_columns, *request.set_aside)
        and (left_out.get(name) == ID_LIKE or names_an_entity(frame[name]))
        and may_group_rows(frame[name])
    ]


def _more_history_advice(request: CheckedSpec, other_ids: list[str]) -> list[str | Keyword]:
    advice: list[str | Keyword] = []
    if other_ids:
        entities = [*request.entity_columns, *other_ids[:_MOST_SUGGESTED]]
        advice += ["For the past of the other ids too, pass ", Keyword("entity_columns", entities), "."]
    if request.has_labels and request.label_delay is None:
        advice += [
            f"{' ' if advice else ''}No column reads earlier labels, which often tell most. For those, pass ",
            Keyword("label_delay", "7d"),
            " or however long a label takes to be known.",
        ]
    return advice


def _measures_time(column: "pd.Series[Any]") -> bool:
    try:
        return column.dtype.kind not in "iuf" or bool(unix_unit(column))
    except RulewoodError:
        return False


def _new(proposed: tuple[ComputedColumn, ...], asked: Computed) -> list[ComputedColumn]:
    """Leave out those that were asked for already, under any name, and those whose name is taken."""
    names = {name.lower() for name in asked.names}
    definitions = {column.model_copy(update={"name": ""}) for column in asked.columns}
    return [
        column
        for column in proposed
        if column.name.lower() not in names and column.model_copy(update={"name": ""}) not in definitions
    ]
