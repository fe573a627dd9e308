"""Deciding which rows are Test and which columns are features."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from rulewood.errors import RulewoodError
from rulewood.frames.align import column_named
from rulewood.frames.cells import without_blanks
from rulewood.frames.clocks import clock_columns, clocks_note
from rulewood.frames.roles import CLOCK
from rulewood.frames.runs import cuts_across, entity_with_runs
from rulewood_sql.computed.definitions import Computed
from rulewood_sql.sources.checked_spec import CheckedSpec
from rulewood_sql.sources.computing import (
    beside,
    history_advice,
    warm_up_seconds,
    with_computed,
)
from rulewood_sql.sources.derived import asked_columns
from rulewood_sql.sources.division import Division, divide, model_outputs, ripened, target_labels
from rulewood_sql.sources.features import (
    check_label_columns,
    history_inputs,
    left_out_columns,
    own_features,
    protected_in_model,
    tree_sources,
    unfit_computed,
    unseen_columns,
)
from rulewood_sql.sources.intake import Intake
from rulewood_sql.sources.plan import Plan
from rulewood_sql.sources.plan_notes import plan_notes
from rulewood_sql.sources.splitting import Split, check_sides, split_rows
from rulewood_sql.sources.timeline import Sides, split_by_time, without_warm_up

# An id that repeats on fewer of its rows marks some that were given twice, and says nothing of whose rows they are.
_GROUPING_REPEATS = 0.1


def make_plan(
    intake: Intake,
    split: Split | Division | None = None,
    precomputed: tuple[Computed, pd.DataFrame] | None = None,
) -> Plan:
    """`split` is given for a sample, whose source is split already and has made any `precomputed` columns."""
    request, predicted = intake.request, model_outputs(intake)
    classes, labels = target_labels(intake, predicted)
    id_repeats = _id_repeats(intake)
    group_column = group_of(request, id_repeats)
    check_label_columns(intake)
    has_groups = (
        request.group_column is not None or bool(request.entity_columns) or id_repeats >= _GROUPING_REPEATS
    )
    left_out = left_out_columns(intake, has_groups=has_groups, is_sample=split is not None)
    offered = [name for name in intake.frame.columns if name not in (request.target, *left_out)]
    asked, advice = asked_columns(request, intake.frame), history_advice(request, intake.frame, left_out)
    if isinstance(split, Division):
        division = ripened(split)
    elif request.event_arguments or asked.history:
        division = divide(request, classes, labels, split_by_time(request, intake.frame, labels))
    else:
        is_test, notes = split or split_rows(intake, labels, group_column, offered)
        division = divide(request, classes, labels, Sides(~is_test, is_test, notes))
    sides, labels, computed = division.sides, division.labels, None
    if precomputed:
        intake, computed = beside(intake, *precomputed), precomputed[0]
    elif request.entity_columns or request.derive:
        intake, computed = with_computed(
            intake, asked, sides, labels, division.positive_code, history_inputs(intake, left_out)
        )
    if computed:
        left_out |= unfit_computed(intake, computed)
        sides = without_warm_up(sides, warm_up_seconds(computed))
    if sides.log:
        check_sides(str(request.time_column), labels, sides.is_train, sides.is_test)
    plan = _with_features(intake, replace(division, sides=sides), group_column, left_out, computed)
    if entity := _entity_as_group(request, plan):
        plan = replace(plan, group_column=entity, groups_recur=True)
    plan = replace(plan, predicted=predicted, advice="".join(map(str, advice)) if split is None else "")
    return replace(plan, notes=plan.notes + plan_notes(plan, gives_test_rows=intake.gives_test_rows))


def group_of(request: CheckedSpec, id_repeats: float) -> str | None:
    """The one that was named, or else an id that repeats."""
    return request.id_column if request.group_column is None and id_repeats else request.group_column


def _id_repeats(intake: Intake) -> float:
    request = intake.request
    if request.id_repeats is not None or request.id_column is None:
        return request.id_repeats or 0.0
    ids = intake.frame[request.id_column].dropna()
    return (len(ids) - ids.nunique()) / max(len(ids), 1)


def _entity_as_group(request: CheckedSpec, plan: Plan) -> str | None:
    """The entity whose positives come in runs, unless a group was named or the id is one in its own right."""
    if request.group_column is not None:
        return None
    key, entity = plan.group_column, entity_with_runs(plan.frame, request.entity_columns, plan.train_labels)
    if key and entity and (key == entity or cuts_across(plan.frame, key, entity, plan.train_labels)):
        return None
    return entity


def _with_features(
    intake: Intake,
    division: Division,
    group_column: str | None,
    left_out: dict[str, str],
    computed: Computed | None,
) -> Plan:
    request, frame, sides = intake.request, intake.frame, division.sides
    unseen = unseen_columns(intake, computed, left_out)
    sources = tree_sources(intake, unseen)
    # With no labels to train on, trees that are fitted to the model's scores bring in the computed columns.
    imported = None if unseen and not request.has_labels else intake.imported
    trains = any(trees == "own" for trees, _ in sources.values())
    own = own_features(intake, left_out, unseen) if trains or not imported else ()
    features = (*imported.ensemble.features, *own) if imported else own
    used = [feature.name for feature in features if feature.name not in request.set_aside]
    kept = {*used, request.target}
    return Plan(
        frame=frame,
        target=request.target,
        is_condition=request.condition is not None,
        true_classes=intake.model.true_classes,
        classes=division.classes,
        labels=division.labels,
        positive_label=division.positive,
        is_test=sides.is_test,
        is_gap=~(sides.is_train | sides.is_test),
        id_column=request.id_column,
        group_column=group_column,
        time_column=request.time_column,
        split_column=request.split_column,
        set_aside=tuple(sorted(request.set_aside)),
        unused_columns={
            name: left_out.get(name, "not in the model") for name in frame.columns if name not in kept
        },
        schema=intake.schema,
        orders={name: order for name in sorted(used) if (order := intake.schema.columns[name].order)},
        imported=imported,
        own_features=own,
        sources=sources,
        notes=intake.notes + sides.notes,
        has_labels=request.has_labels,
        score_column=request.score_column,
        scores=intake.scores,
        event_log=sides.log,
        computed=computed,
        unseen_columns=tuple(unseen),
        derived_time=intake.derived_time,
        protected_columns=tuple(sorted(request.protected_columns)),
        reading_protected=request.reading_protected,
        protected_in_model=protected_in_model(intake),
    )


def without_clocks(plan: Plan, keep: Sequence[str]) -> Plan:
    """Set aside the features that only count the time of `time_column`, other than those to `keep`."""
    if plan.time_column is None:
        return plan
    settled = {*plan.set_aside, *(column_named(name, list(plan.frame.columns)) for name in keep)}
    judged = [feature for feature in plan.all_features if feature.name not in settled]
    clocks = clock_columns(plan.frame, judged, without_blanks(plan.frame[plan.time_column]))
    if not clocks:
        return plan
    note = f"{clocks_note(clocks, plan.time_column)} To use one anyway, name it in feature_columns."
    own_features = tuple(feature for feature in plan.own_features if feature.name not in clocks)
    if plan.own_features and not own_features:
        raise RulewoodError(f"No column is left to find rules in. {note}")
    return replace(
        plan,
        set_aside=tuple(sorted([*plan.set_aside, *clocks])),
        unused_columns=plan.unused_columns | dict.fromkeys(clocks, CLOCK),
        own_features=own_features,
        notes=(*plan.notes, note),
    )
