"""Deciding, before anything is trained or written, which rows are Test and which columns are features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from rulewood.arrays import Bools, Floats, Ints
from rulewood.config import Kind
from rulewood.errors import Keyword, RulewoodError, listing
from rulewood.frames.align import column_named
from rulewood.frames.cells import without_blanks
from rulewood.frames.clocks import clock_columns, clocks_note
from rulewood.frames.features import Feature
from rulewood.frames.identifiers import repeats
from rulewood.frames.repeats import count_repeats, repeats_note
from rulewood.frames.roles import CLOCK, candidate_features, check_unfit, choose_features, unfit_columns
from rulewood.frames.schema import TableSchema
from rulewood.frames.targets import NO_LABEL, default_class, encode_labels, find_class
from rulewood.hashing import content_hash
from rulewood.models import FittedModel
from rulewood.models.training import TRAINING_VERSION
from rulewood.notes import Note, code_of
from rulewood.numerals.parsing import MISSING_WORDS
from rulewood.rules import Label
from rulewood_sql.computed.definitions import Computed
from rulewood_sql.sources.checked_spec import MODEL_DECISION, CheckedSpec
from rulewood_sql.sources.computing import (
    asked_columns,
    beside,
    history_advice,
    warm_up_seconds,
    with_computed,
)
from rulewood_sql.sources.intake import Intake, check_holdout_columns
from rulewood_sql.sources.outputs import Outputs, column_outputs, cut_outputs
from rulewood_sql.sources.records import FORMAT_VERSION, Basis, EventLog, LargeSource, Trees
from rulewood_sql.sources.splitting import Split, check_sides, split_rows
from rulewood_sql.sources.timeline import Sides, split_by_time, without_unripe, without_warm_up
from rulewood_sql.sqltext.targets import check_both_answers, check_not_an_amount


@dataclass(frozen=True, eq=False)
class Sampled:
    """How a plan's rows stand for those of a large source."""

    source: LargeSource
    row_ids: Ints
    weights: Floats


@dataclass(frozen=True, eq=False)
class Division:
    """Each row's class and side."""

    classes: tuple[Label, ...]
    labels: Ints
    positive: Label | None
    sides: Sides

    def of_rows(self, rows: Ints) -> "Division":
        sides = replace(
            self.sides, is_train=self.sides.is_train[rows], is_test=self.sides.is_test[rows], times=None
        )
        return replace(self, labels=self.labels[rows], sides=sides)


@dataclass(frozen=True, eq=False)
class Plan:
    frame: pd.DataFrame
    target: str
    is_condition: bool
    true_classes: tuple[Label, ...] | None
    classes: tuple[Label, ...]
    labels: Ints
    positive_label: Label | None
    is_test: Bools
    is_gap: Bools
    id_column: str | None
    group_column: str | None
    time_column: str | None
    split_column: str | None
    set_aside: tuple[str, ...]
    unused_columns: dict[str, str]
    schema: TableSchema
    orders: dict[str, tuple[Label, ...]]
    """Of the features whose labels have one."""
    imported: FittedModel | None
    own_features: tuple[Feature, ...]
    """Those of the model that we train; empty if we train none."""
    sources: dict[Kind, tuple[Trees, Basis]]
    notes: tuple[str, ...]
    sampled: Sampled | None = None
    has_labels: bool = True
    """False when `labels` are the model's decisions."""
    score_column: str | None = None
    scores: Floats | None = None
    """Those of the score column."""
    predicted: Outputs | None = None
    """The model's, if it had to be called to make the plan."""
    event_log: EventLog | None = None
    computed: Computed | None = None
    advice: str = ""
    """A better call to make. It is no part of the content."""

    @cached_property
    def is_train(self) -> Bools:
        return ~(self.is_test | self.is_gap)

    @cached_property
    def outputs(self) -> Outputs | None:
        """What the user's model says, unless that is still to be had from its trees."""
        if self.scores is None or self.score_column is None:
            return self.predicted
        if not self.has_labels:
            return cut_outputs(self.scores, self.labels)
        return column_outputs(
            self.score_column, self.scores, self.classes, self.positive_label, self.train_labels
        )

    @property
    def fits_to_scores(self) -> bool:
        """Whether the user's model has no trees that can be read, so that ours stand in for them."""
        return self.imported is None and self.outputs is not None

    @property
    def features(self) -> tuple[Feature, ...]:
        return self.imported.ensemble.features if self.imported else self.own_features

    @property
    def train_labels(self) -> Ints:
        """The labels, with NO_LABEL on every row that is not Train."""
        return np.where(self.is_train, self.labels, NO_LABEL)

    @property
    def outputs_id(self) -> tuple[str, ...]:
        """What `outputs` adds to an id. Nothing, for a model that is known by its trees."""
        return (self.outputs.digest,) if self.outputs else ()

    @property
    def weights(self) -> Floats:
        """How many rows of the source each row stands for."""
        return self.sampled.weights if self.sampled else np.ones(len(self.labels))

    @cached_property
    def rows_id(self) -> str:
        """A hash of all that mining reads, apart from the trees."""
        rows: list[Any] = [self.frame, self.labels, self.is_test]
        if self.orders:
            rows.append(self.orders)
        if self.event_log or self.computed:
            rows += [
                self.is_gap,
                [each and each.model_dump_json() for each in (self.event_log, self.computed)],
            ]
        if self.sampled:
            source = self.sampled.source
            digests = [[file.digest for file in part.files] for part in source.parts]
            rows.append([digests, source.is_test_sql, source.label_sql, source.hash_probe])
        roles = [self.id_column, self.group_column, self.time_column, self.split_column]
        # A file that lost a footer must not share the record, and so the notes, of one that had none.
        has_footer = "footer" in map(code_of, self.notes)
        return content_hash(*rows, self.classes, self.positive_label, self.true_classes, roles, has_footer)

    @cached_property
    def content_id(self) -> str:
        """A hash of all that decides the model's folder. It needs no training, so a repeat is told quickly."""
        return content_hash(
            [FORMAT_VERSION, TRAINING_VERSION, self.rows_id, self.imported and self.imported.ensemble.digest],
            [self.target, self.set_aside, sorted(self.unused_columns), self.sources],
            [(feature.name, feature.kind) for feature in self.own_features],
            # Files that have moved are another model, which shares this one's rule sets.
            self.sampled and self.sampled.source.file_digests,
            *self.outputs_id,
            # Exports repeat the conversions, so an untidy file is another model than its clean twin.
            *filter(None, [self.schema.needed_conversions()]),
        )


def make_plan(
    intake: Intake,
    split: Split | Division | None = None,
    precomputed: tuple[Computed, pd.DataFrame] | None = None,
) -> Plan:
    """`split` is given for a sample, whose source is split already and has made any `precomputed` columns."""
    request, frame = intake.request, intake.frame
    predicted = _predicted(intake)
    classes, (labels,) = encode_labels(_target(intake, predicted))
    group_column = request.group_column
    if group_column is None and request.id_column is not None and repeats(frame[request.id_column]):
        group_column = request.id_column
    _check_label_columns(intake)
    has_groups = group_column is not None or bool(request.entity_columns)
    left_out = _left_out(intake, has_groups=has_groups, is_sample=split is not None)
    offered = [name for name in frame.columns if name not in (request.target, *left_out)]
    asked, advice = asked_columns(intake), history_advice(request, frame, left_out)
    if isinstance(split, Division):
        classes, labels, positive, sides = split.classes, split.labels, split.positive, split.sides
    else:
        if request.event_arguments or asked.history:
            sides = split_by_time(request, frame, labels)
        else:
            is_test, split_notes = split or split_rows(intake, labels, group_column, offered)
            sides = Sides(~is_test, is_test, split_notes)
        positive = positive_class(request, classes, labels[sides.is_train])
    code = None if positive is None else classes.index(positive)
    sides, labels = without_unripe(sides, labels, code)
    computed = None
    if precomputed:
        intake, computed = beside(intake, *precomputed), precomputed[0]
    elif request.entity_columns or request.derive:
        intake, computed = with_computed(intake, asked, sides, labels, code, offered)
    if computed:
        left_out |= _unfit_computed(intake, computed)
        frame, sides = intake.frame, without_warm_up(sides, warm_up_seconds(computed))
    if sides.log:
        check_sides(str(request.time_column), labels, sides.is_train, sides.is_test)

    sources = _sources(intake, request.model_saw_rows and request.has_labels)
    trains = any(trees == "own" for trees, _ in sources.values())
    own_features = _own_features(intake, left_out) if trains or not intake.imported else ()
    features = intake.imported.ensemble.features if intake.imported else own_features
    used = [feature.name for feature in features if feature.name not in request.set_aside]
    kept = {*used, request.target}
    plan = Plan(
        frame=frame,
        target=request.target,
        is_condition=request.condition is not None,
        true_classes=intake.model.true_classes,
        classes=classes,
        labels=labels,
        positive_label=positive,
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
        imported=intake.imported,
        own_features=own_features,
        sources=sources,
        notes=(),
        has_labels=request.has_labels,
        score_column=request.score_column,
        scores=intake.scores,
        predicted=predicted,
        event_log=sides.log,
        computed=computed,
        advice="".join(map(str, advice)) if split is None else "",
    )
    repeated = _repeat_notes(plan, features) if intake.gives_test_rows else ()
    return replace(
        plan, notes=intake.notes + sides.notes + repeated + _shared_group_notes(plan) + _label_notes(plan)
    )


def positive_class(request: CheckedSpec, classes: tuple[Label, ...], train_labels: Ints) -> Label | None:
    if request.positive_label is None:
        return default_class(classes, train_labels)
    return find_class(request.positive_label, classes)


def target_labels(intake: Intake) -> tuple[tuple[Label, ...], Ints]:
    """The classes, and each row's position among them."""
    classes, (labels,) = encode_labels(_target(intake, _predicted(intake)))
    return classes, labels


def offered_columns(intake: Intake) -> list[str]:
    """The columns that rules may read, in a sample of a log with entities."""
    left_out = _left_out(intake, has_groups=True, is_sample=True)
    return [name for name in intake.frame.columns if name not in (intake.request.target, *left_out)]


def _unfit_computed(intake: Intake, computed: Computed) -> dict[str, str]:
    """A computed column is meant as a feature, so it is left out only if no tree can split it."""
    names = list(computed.names)
    return unfit_columns(intake.frame[names], wanted=names)


def without_clocks(plan: Plan, keep: Sequence[str]) -> Plan:
    """Set aside the features that only count the time of `time_column`, other than those to `keep`."""
    if plan.time_column is None:
        return plan
    settled = {*plan.set_aside, *(column_named(name, list(plan.frame.columns)) for name in keep)}
    judged = [feature for feature in plan.features if feature.name not in settled]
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


def _predicted(intake: Intake) -> Outputs | None:
    """What the model says. One that is only trees is asked now only if its decisions are the target."""
    model = intake.imported
    if model is None or intake.request.target != MODEL_DECISION or intake.outputs:
        return intake.outputs
    return Outputs(model.ensemble.classes, model.scores(model.align(intake.frame)))


def _target(intake: Intake, predicted: Outputs | None) -> "pd.Series[Any]":
    if predicted and intake.request.target == MODEL_DECISION:
        if not predicted.classes or len(np.unique(predicted.decisions)) < 2:
            fault = "gives every row the same class" if predicted.classes else "predicts no classes"
            raise RulewoodError(
                f"The model {fault}, so with no target there is no decision to mirror. Name the labels as target. "
                "Or store its score in a column, name that as score_column, and give your cut as target, such as "
                "score > 0.2."
            )
        return pd.Series(predicted.classes).take(predicted.decisions)
    labels = intake.request.labels(intake.frame)
    if intake.request.condition:
        check_both_answers(intake.request.target, labels)
    elif not (intake.model.opened and intake.model.opened.classes):
        check_not_an_amount(labels)
    return labels


def _sources(intake: Intake, model_saw_rows: bool) -> dict[Kind, tuple[Trees, Basis]]:
    """Whose trees each kind is mined from, and what its Test rows are worth."""
    trees: Trees = "imported" if intake.has_model else "own"
    if intake.gives_test_rows:
        return {"business": (trees, "provided"), "model": (trees, "provided")}
    if intake.has_model and model_saw_rows:
        # Its paths carry the labels that it trained on, so rules built from them would pass Test on noise.
        # So do its scores, and any trees that are fitted to them.
        return {"business": ("own", "split"), "model": ("imported", "split_model_may_have_seen")}
    return {"business": (trees, "split"), "model": (trees, "split")}


def _check_label_columns(intake: Intake) -> None:
    features = intake.imported.ensemble.features if intake.imported else ()
    numbers = {feature.name for feature in features if feature.kind == "number"}
    for given in intake.request.label_columns:
        name = column_named(given, list(intake.frame.columns))
        if name in numbers:
            raise RulewoodError(
                f"The model reads {name!r} as a number, so its rules must too. Train it with that column as a "
                "category, or leave out ",
                Keyword("label_columns", [given]),
                ".",
            )
        if intake.schema.columns[name].kind in ("series", "other"):
            raise RulewoodError(
                f"Column {name!r} holds times or lists, which cannot be labels. Leave out ",
                Keyword("label_columns", [given]),
                ".",
            )


def _left_out(intake: Intake, *, has_groups: bool, is_sample: bool) -> dict[str, str]:
    """Name the columns that our own model must not train on, each with the reason."""
    request, parts = intake.request, intake.parts
    data = parts[0].drop(columns=[request.target, *request.set_aside], errors="ignore")
    unfit = unfit_columns(data, wanted=request.feature_columns, categories=intake.categories)
    try:
        check_unfit(parts, unfit, has_groups=has_groups, has_model=request.has_model)
    except RulewoodError as error:
        advice = [] if is_sample else history_advice(request, parts[0], unfit)
        raise RulewoodError(*error.parts, " " if advice else "", *advice) from None
    return request.set_aside | unfit


def _own_features(intake: Intake, left_out: dict[str, str]) -> tuple[Feature, ...]:
    if intake.imported:
        candidates = [Feature(feature.name, feature.kind) for feature in intake.imported.ensemble.features]
    else:
        rows = intake.frame.drop(columns=intake.request.target, errors="ignore")
        candidates = candidate_features(rows, intake.n_data_rows, intake.categories)
    if intake.has_model and not intake.imported:
        reads = {*(intake.model.reads or intake.frame.columns), *intake.request.feature_columns}
        candidates = [feature for feature in candidates if feature.kind != "series" and feature.name in reads]
    features = choose_features(candidates, left_out)
    if intake.holdout_columns is not None:
        check_holdout_columns(intake.holdout_columns, [feature.name for feature in features])
    return features


def _repeat_notes(plan: Plan, features: tuple[Feature, ...]) -> tuple[str, ...]:
    names = [feature.name for feature in features]
    train, test = plan.frame.loc[plan.is_train, names], plan.frame.loc[plan.is_test, names]
    return repeats_note(count_repeats(train, test, names), len(test))


def _shared_group_notes(plan: Plan) -> tuple[str, ...]:
    notes = []
    # An id that repeats can straddle the groups of another column.
    for name in filter(None, dict.fromkeys([plan.group_column, plan.id_column])):
        train, test = plan.frame[name][plan.is_train], plan.frame[name][plan.is_test]
        if shared := int(test.dropna().isin(train).sum()):
            advice = "" if plan.time_column else "Hold out whole groups."
            notes.append(
                f"{shared:,} of the {len(test):,} Test rows share their {name!r} with a Train row, so Test "
                f"numbers may flatter. {advice}"
            )
    return tuple(Note(note, "shared_groups") for note in notes)


def _label_notes(plan: Plan) -> tuple[str, ...]:
    notes: list[str] = []
    if unlabelled := int((plan.labels == NO_LABEL).sum()):
        text = f"{unlabelled:,} rows have no label. Rules fire on them, but no number counts them."
        notes.append(Note(text, "unlabelled_rows"))
    seen = set(np.unique(plan.labels[plan.is_train]).tolist())
    if unseen := [label for code, label in enumerate(plan.classes) if code not in seen]:
        text = f"Only Test rows have the label {listing(unseen)}, so it is a miss for every rule."
        notes.append(Note(text, "test_only_labels"))
    if doubtful := [label for label in plan.classes if label in MISSING_WORDS]:
        notes.append(
            f"The target's {listing(doubtful)} is read as a class. If it means no label, empty those cells."
        )
    return tuple(notes)
