"""`add_model`: storing a model with its rows, and publishing those rows."""

import dataclasses
from typing import Literal

import numpy as np
import pyarrow as pa

from rulewood.arrays import Floats
from rulewood.config import Kind
from rulewood.dataset import features_digest
from rulewood.errors import Keyword, RulewoodError, listing
from rulewood.frames.leakage import find_leakage, stored_leakage_warning
from rulewood.frames.schema import TableSchema
from rulewood.frames.targets import NO_LABEL
from rulewood.hashing import content_hash
from rulewood.models.storage import NO_LIBRARY
from rulewood.models.unlabelled import NO_LABELS_NOTE
from rulewood.notes import Note, code_of, protected_model_note, said_first, with_codes
from rulewood.rules import Label
from rulewood.scoring.metrics import average_precision
from rulewood_sql.arguments import AddModelSpec
from rulewood_sql.computed.definitions import HistoryColumn
from rulewood_sql.operations.batch_storing import with_batches_of
from rulewood_sql.operations.fitting import model_doubts, scored_trees
from rulewood_sql.operations.kept_history import history_to_keep
from rulewood_sql.operations.list_models import describe_model
from rulewood_sql.operations.publishing import publish, with_books
from rulewood_sql.operations.same_content import has_settings_of, holds_content_of, lacks_conversions_of
from rulewood_sql.results.model_info import AddModelResult
from rulewood_sql.results.replies import ClassCount, Progress
from rulewood_sql.sources.columns import OUR_COLUMNS, renamed_for_sql, sql_type, to_arrow
from rulewood_sql.sources.intake import take_in
from rulewood_sql.sources.opening import stays_in_place
from rulewood_sql.sources.outputs import Outputs, is_lower_on
from rulewood_sql.sources.plan import Plan
from rulewood_sql.sources.planning import make_plan, without_clocks
from rulewood_sql.sources.records import SPLITS
from rulewood_sql.sources.sampling import plan_sample
from rulewood_sql.sources.table_names import table_or_given
from rulewood_sql.store.catalog import (
    FORMAT_VERSION,
    Catalog,
    Entry,
    KindRecord,
    ModelRecord,
    Trees,
    check_name,
)
from rulewood_sql.store.folder import Store
from rulewood_sql.store.model import Scored, StoredModel, write_model
from rulewood_sql.store.rows import release_rows

Action = Literal["added", "replaced", "unchanged"]
Content = tuple[ModelRecord, pa.Table, TableSchema, dict[Trees, Scored], Floats | None]

_OWN_TREES_NOTE = Note(
    "The imported model may have trained on the Test rows, so kind 'business' takes its trees from our own "
    "LightGBM, fitted on the Train half with the model's columns. Give `holdout`, or model_saw_rows=False, "
    "to use the model's.",
    "split",
)
_COMPUTED_TREES_NOTE = (
    "Your model is not known to read the computed columns, so kind 'business' takes its trees from our own "
    "LightGBM, fitted on the Train rows with the model's columns and those."
)
_OTHER_SPELLING = (
    " These cells are written in another way than the stored model records, so its exports may not fit this "
    "table. To export for it, add it under another name, or replace the model."
)


def add_model(store: Store, name: str, request: AddModelSpec, progress: Progress) -> AddModelResult:
    """Store and publish a model under a name. Content that is stored already is not trained again."""
    check_name(name)
    progress("Reading the rows", 0.0)
    earlier = history_to_keep(store, name, replacing=request.replace)
    given, replace = _plan(request, store.spark_address, earlier), request.replace
    plan = without_clocks(given, keep=request.feature_columns)
    holder = None if replace else store.catalog().find(name)
    if (
        holder
        and holder.content_id != plan.content_id
        and (record := store.unchecked_record(holder.content_id))
    ):
        # Format 1 set no clocks aside, and read no order from a column's type.
        orders = given.orders if request.ordered_columns else {}
        meant = dataclasses.replace(given, orders=orders) if record.format_version == 1 else plan
        if not store.intact_record(holder.content_id):
            # Damaged rows cannot be compared, and an earlier version's trees cannot be trained again.
            replace = record.format_version < FORMAT_VERSION and has_settings_of(record, meant)
        elif holds_content_of(stored := StoredModel(store, holder, record), meant):
            with store.locked() as catalog:
                publish(store, catalog, catalog)  # Rebuilds a database that is missing.
            result = _result(store, holder, record, "unchanged")
            note = _OTHER_SPELLING if lacks_conversions_of(stored, plan) else ""
            return result.model_copy(update={"message": result.message + note})
    # Refuse a taken name before training, and again under the lock.
    _action(store.catalog(), name, plan, replace)
    content = None if store.intact_record(plan.content_id) else build_content(plan, progress)
    progress("Publishing the rows", 0.8)
    with store.locked() as catalog:
        action = _action(catalog, name, plan, replace)
        mends = False
        if not store.intact_record(plan.content_id):
            _write(store, plan.content_id, content or build_content(plan, progress))
            mends = any(held.content_id == plan.content_id for held in catalog.models)
        entry = _entry(store, catalog.find(name), name, plan.content_id)
        advice = plan.advice
        del given, plan, content  # Publishing reads the stored rows, and need not hold them twice.
        release_rows()
        publish(store, catalog, catalog.with_entry(entry), rebuild=mends)
        record = store.record(entry)
    progress("Added", 1.0)
    result = _result(store, entry, record, action)
    return result.model_copy(update={"message": f"{result.message} {advice}"}) if advice else result


def _result(store: Store, entry: Entry, record: ModelRecord, action: Action) -> AddModelResult:
    return AddModelResult(
        message=_message(entry, record, action),
        action=action,
        model=describe_model(store, entry, record, detailed=True),
    )


def _plan(request: AddModelSpec, spark_address: str | None, earlier: tuple[HistoryColumn, ...]) -> Plan:
    data, holdout = (table_or_given(each, spark_address) for each in (request.data, request.holdout))
    request = dataclasses.replace(request, data=data, holdout=holdout)
    if stays_in_place(request.data) or stays_in_place(request.holdout):
        return plan_sample(request, spark_address, earlier)
    if request.sample_rows is not None:
        raise RulewoodError(
            "sample_rows applies to a Parquet folder or glob, or a Spark table or DataFrame. Leave it out."
        )
    intake = take_in(request)
    checked = dataclasses.replace(intake.request, earlier_history=earlier)
    return make_plan(dataclasses.replace(intake, request=checked))


def _action(catalog: Catalog, name: str, plan: Plan, replace: bool) -> Action:
    holder = catalog.find(name)
    if holder is None:
        return "added"
    if holder.content_id == plan.content_id:
        return "unchanged"
    if not replace:
        raise RulewoodError(
            f"The name {holder.name!r} is taken by a model with other rows, trees or settings. Choose another "
            "name, or pass ",
            Keyword("replace"),
            " to put this one in its place.",
        )
    return "replaced"


def _entry(store: Store, holder: Entry | None, name: str, content_id: str) -> Entry:
    """A model that replaces another takes over its batches and books."""
    entry = Entry(name=name, content_id=content_id)
    if holder is None:
        return entry
    if holder.content_id == content_id:
        return holder
    entry = with_batches_of(store, holder, entry.model_copy(update={"books": holder.books}))
    return with_books(store, entry)


def _write(store: Store, content_id: str, content: Content) -> None:
    written = store.new_scratch()
    write_model(written, *content)
    store.put_in_place(written, store.models / content_id)


def build_content(plan: Plan, progress: Progress) -> Content:
    """Train any model of our own, score the rows, and assemble all that a model's folder holds."""
    trees = scored_trees(plan, progress)
    renamed = renamed_for_sql(list(plan.frame.columns))
    source = {renamed.get(name, name): to_arrow(plan.frame[name]) for name in plan.frame.columns}
    ours = _our_columns(plan, trees[plan.sources["model"][0]].outputs)
    record = _record(plan, trees, renamed, {name: sql_type(column) for name, column in source.items()})
    return (
        record,
        pa.table(dict(zip(OUR_COLUMNS, ours, strict=True)) | source),
        plan.schema,
        trees,
        plan.sampled.weights if plan.sampled else None,
    )


def _our_columns(plan: Plan, model: Outputs) -> list[pa.Array]:
    return [
        pa.array(plan.sampled.row_ids if plan.sampled else np.arange(len(plan.labels))),
        pa.array(SPLITS).take(np.select([plan.is_train, plan.is_test], [0, 1], 2)),
        pa.array(plan.classes).take(pa.array(plan.labels, mask=plan.labels == NO_LABEL)),
        *model.as_columns(plan.classes, plan.positive_label),
    ]


def _record(
    plan: Plan, trees: dict[Trees, Scored], renamed: dict[str, str], types: dict[str, str]
) -> ModelRecord:
    role, basis = plan.sources["model"]
    train, test = (
        [round(plan.weights[side & (plan.labels == code)].sum()) for code in range(len(plan.classes))]
        for side in (plan.is_train, plan.is_test)
    )
    precision, base_rate = _test_quality(plan, trees[role])
    doubts = model_doubts(plan, trees.get("imported")) + (() if plan.has_labels else (NO_LABELS_NOTE,))
    kinds = {kind: _kind_record(plan, kind, trees, doubts) for kind in plan.sources}
    notes = list(kinds["business"].notes)
    # History reads only what was known at the time, and the source columns under it are checked themselves.
    unchecked = {*plan.set_aside, *(each.name for each in (plan.computed.history if plan.computed else ()))}
    features = {each.name: each for scored in (trees[role], *trees.values()) for each in scored.features}
    if len(trees) > 1:
        notes += [*trees["imported"].outputs.notes, *_own_model_notes(plan, trees["own"])]
    return ModelRecord(
        format_version=FORMAT_VERSION,
        target=plan.target,
        target_column=None if plan.is_condition else plan.target,
        classes=tuple(
            ClassCount(label=c, train=a, test=b) for c, a, b in zip(plan.classes, train, test, strict=True)
        ),
        positive_label=plan.positive_label,
        train_rows=round(plan.weights[plan.is_train].sum()),
        test_rows=round(plan.weights[plan.is_test].sum()),
        gap_rows=round(plan.weights[plan.is_gap].sum()),
        event_log=plan.event_log,
        computed=plan.computed,
        derived_time=plan.derived_time,
        large=plan.sampled.source if plan.sampled else None,
        library=ensemble.library if (ensemble := trees[role].ensemble) else NO_LIBRARY,
        imported="imported" in trees,
        fitted_to_scores=plan.fits_to_scores,
        score_column=plan.score_column,
        outputs_id=plan.outputs_id,
        has_labels=plan.has_labels,
        kinds=kinds,
        column_types=types,
        renamed_columns=renamed,
        unused_columns=plan.unused_columns,
        ordered_columns=plan.orders,
        protected_columns=plan.protected_columns,
        reading_protected=plan.reading_protected,
        id_column=plan.id_column,
        group_column=plan.group_column,
        groups_recur=plan.groups_recur,
        time_column=plan.time_column,
        split_column=plan.split_column,
        test_average_precision=None if basis == "split_model_may_have_seen" else precision,
        test_base_rate=base_rate,
        notes=tuple(notes),
        leakage=find_leakage(
            plan.frame,
            [
                feature.name
                for feature in features.values()
                if plan.has_labels and feature.name not in unchecked and feature.kind != "series"
            ],
            plan.train_labels,
            plan.classes,
        ),
    )


def _kind_record(plan: Plan, kind: Kind, trees: dict[Trees, Scored], doubts: tuple[str, ...]) -> KindRecord:
    role, basis = plan.sources[kind]
    features, ensemble = trees[role].features, trees[role].ensemble
    names, digest = (
        tuple(each.name for each in features),
        ensemble.digest if ensemble else features_digest(features),
    )
    notes = doubts + plan.notes + trees[role].outputs.notes
    if plan.protected_in_model:
        notes += (protected_model_note(plan.protected_in_model, is_followed=role == "imported"),)
    elif role == "own" and "imported" in trees:
        notes += (_COMPUTED_TREES_NOTE if plan.unseen_columns else _OWN_TREES_NOTE,)
    outputs_id = plan.outputs_id if role == "imported" else ()
    return KindRecord(
        trees=role,
        holdout_basis=basis,
        # A cached set repeats these notes, so models share one only if they have the same kinds of note.
        fingerprint=content_hash(plan.rows_id, digest, names, basis, [*map(code_of, notes)], *outputs_id),
        features=names,
        score_classes=trees[role].outputs.classes,
        barred_columns=tuple(name for name in plan.set_aside if name in names),
        notes=notes,
        note_codes=tuple(map(code_of, notes)),
    )


def _own_model_notes(plan: Plan, own: Scored) -> list[str]:
    precision, base_rate = _test_quality(plan, own)
    notes = (
        []
        if precision is None
        else [f"Our LightGBM has Test AP {precision:.3g}; the base rate is {base_rate:.3g}."]
    )
    offered = plan.imported.ensemble.feature_names if plan.imported else ()
    if dropped := [name for name in offered if name not in [each.name for each in own.features]]:
        notes.append(f"Our LightGBM leaves out {listing(dropped)}, which the imported model reads.")
    return notes


def _test_quality(plan: Plan, model: Scored) -> tuple[float | None, float | None]:
    """The model's Test AP and the base rate: of the positive class, or else their means over the classes."""
    tested = plan.is_test & (plan.labels != NO_LABEL)
    precisions, rates = [], []
    for label in plan.classes if plan.positive_label is None else [plan.positive_label]:
        positive = plan.labels[tested] == plan.classes.index(label)
        scores = _speaking_for(label, plan, model.outputs)
        if positive.any():
            rates.append(np.average(positive, weights=plan.weights[tested]))
            if scores is not None and model.ensemble and plan.has_labels:
                precisions.append(average_precision(scores[tested], positive, plan.weights[tested]))
    known = [precision for precision in precisions if precision is not None]
    return (float(np.mean(known)) if known else None), (float(np.mean(rates)) if rates else None)


def _speaking_for(label: Label, plan: Plan, outputs: Outputs) -> Floats | None:
    """Scores that rise with a class. Which way a ranking runs is read from the Train rows."""
    if outputs.classes:
        return outputs.of(label)
    scores, known = outputs.scores[:, 0], plan.train_labels != NO_LABEL
    return -scores if is_lower_on(scores[known], plan.labels[known] == plan.classes.index(label)) else scores


def _message(entry: Entry, record: ModelRecord, action: Action) -> str:
    warnings = said_first(with_codes(record.kinds["model"].notes, record.kinds["model"].note_codes))
    if action == "unchanged":
        same = f"{entry.name!r} already holds this model and these rows. Nothing changed."
        return " ".join([*warnings, same]) + _leakage_warning(record)
    sentences = [
        *warnings,
        f"{action.title()} {entry.name!r}, with {record.train_rows:,} Train and {record.test_rows:,} Test rows."
        + _leakage_warning(record),
    ]
    if record.gap_rows:
        sentences.append(f"Another {record.gap_rows:,} have the split 'gap', and no number counts them.")
    if record.computed:
        sentences.append(f"Its computed columns are {listing(record.computed.names, 4)}.")
    if record.large:
        sentences.append(
            f"The source is not copied: the row tables hold a sample of {record.large.sample_rows:,} rows."
        )
    if entry.additions:
        sentences.append(f"It keeps its {entry.additions}.")
    n_published = sum(len(held.reliable) for held in entry.published if held.engine == "manual")
    if n_published < entry.n_manual_rules:
        sentences.append(
            "Left out of the tables, as this model lacks their columns or class: "
            f"{entry.n_manual_rules - n_published:,} of the manual rules."
        )
    sentences += [book.problems[0] for book in entry.books if book.problems and not book.is_manual][:2]
    if record.fitted_to_scores:
        sentences.append("Its scores are used as they are, with splits from our LightGBM fitted to them.")
    if not record.has_labels:
        sentences.append("Ask for kind 'model'.")
    if record.positive_label is not None:
        sentences.append(f"The positive class is {record.positive_label!r}.")
    if record.test_average_precision is not None:
        whose = "The model" if record.imported else "The LightGBM trained on the Train rows"
        basis = " on the weighted sample" if record.large else ""
        sentences.append(
            f"{whose} has Test AP {record.test_average_precision:.3g}{basis}; "
            f"the base rate is {record.test_base_rate:.3g}."
        )
    if record.unused_columns:
        sentences.append(f"No rule will use {listing(record.unused_columns, 6)}.")
    if record.protected_columns:
        sentences.append(
            f"Every set is measured by the groups of {listing(record.protected_columns, 6)}. Where people want "
            "to be flagged, mine with the setting favourable='flag'."
        )
    if record.kinds["model"].holdout_basis == "split_model_may_have_seen":
        sentences.append(
            "Give `holdout` rows that the model never trained on to get verdicts for kind 'model'."
        )
    return " ".join(sentences)


def _leakage_warning(record: ModelRecord) -> str:
    return (
        f" {stored_leakage_warning(record.leakage, is_sample=record.large is not None)}"
        if record.leakage
        else ""
    )
