"""`score_data`: storing a batch of new rows, firing the rules on it, and reporting drift."""

import re
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, Literal

from rulewood.errors import Keyword, RulewoodError, listing
from rulewood.hashing import content_hash
from rulewood.rules import RuleSet
from rulewood_sql.operations.batch_comparison import compare, watched_sets
from rulewood_sql.operations.batch_history import History
from rulewood_sql.operations.batch_reading import read_batch
from rulewood_sql.operations.batch_repeats import repeats_notes
from rulewood_sql.operations.batch_storing import Incoming, with_batch, with_computed_columns
from rulewood_sql.operations.drift_sides import (
    Side,
    batch_side,
    columns_read,
    side_of_test,
    with_outputs,
    with_score,
)
from rulewood_sql.operations.publishing import open_model, publish, with_batch_verdicts, with_books
from rulewood_sql.operations.scanned_batch import fetch_batch, scan_batch
from rulewood_sql.results.batch_findings import finding_sentences, next_calls, next_sentences
from rulewood_sql.results.replies import Progress
from rulewood_sql.results.scored_batch import ScoredBatch
from rulewood_sql.sources.files.reading import read_source
from rulewood_sql.sources.opening import open_table, stays_in_place
from rulewood_sql.sources.table_names import table_or_given
from rulewood_sql.store.catalog import MAX_NAME_LENGTH, Batch, Entry
from rulewood_sql.store.checksums import is_whole
from rulewood_sql.store.folder import Store
from rulewood_sql.store.model import StoredModel
from rulewood_sql.store.sources import open_source
from rulewood_sql.tables.schema import class_type

__all__ = ["ScoredBatch", "score_data"]

Action = Literal["added", "replaced", "unchanged"]


@dataclass(frozen=True)
class _CountedBatch:
    """A batch on which the rules have fired, before it is compared with the Test rows."""

    model: StoredModel
    """With the batch, if that is stored."""
    reply: ScoredBatch
    """Still without its changes, and with only the sentence on where it is stored."""
    rulesets: Sequence[RuleSet]
    test: Side
    own: Side
    new_classes: dict[str, int]


def score_data(
    store: Store,
    model: str,
    data: Any,
    name: str,
    *,
    ruleset_id: str | None,
    replace: bool,
    progress: Progress,
) -> ScoredBatch:
    stored = open_model(store, model)
    _check_batch_name(name, has_gap=stored.record.gap_rows > 0)
    # A wrong id, or a source that has changed or is out of reach, is refused before anything is stored.
    named = stored.rulesets(ruleset_id)
    if ruleset_id and named[0].describes:
        raise RulewoodError(
            f"The set {ruleset_id} is of kind {named[0].kind!r}: it describes rows and predicts no label, so it has "
            "no drift. Name another set, or none."
        )
    open_source(stored)
    progress("Reading the batch", 0.0)
    data = table_or_given(data, store.spark_address)
    if stored.record.computed and stays_in_place(data):
        # Its rows are the past of later batches, so it is stored as a file would be.
        data = fetch_batch(data, store.spark_address)
    if stays_in_place(data):
        batch = _count_in_place(stored, data, name, ruleset_id, progress)
    else:
        batch = _store_and_count(stored, data, name, ruleset_id, replace, progress)
    progress("Comparing with the Test rows", 0.8)
    found = compare(batch.model, batch.rulesets, batch.test, batch.own, batch.reply.batch)
    reply = batch.reply.model_copy(update={**vars(found), "notes": [*batch.reply.notes, *found.notes]})
    reply.next_calls = next_calls(reply)
    reply.message = " ".join(
        [*finding_sentences(reply), *next_sentences(reply), reply.message, *_label_sentences(batch)]
    )
    progress("Scored", 1.0)
    return reply


def _store_and_count(
    model: StoredModel, data: Any, name: str, ruleset_id: str | None, replace: bool, progress: Progress
) -> _CountedBatch:
    record, source = model.record, read_source(data, "batch")
    read = read_batch(model, source)
    incoming = Incoming(source, read)
    if (
        ruleset_id
        and replace
        and (scope := model.rulesets(ruleset_id)[0].scope)
        and scope.batch.lower() == name.lower()
    ):
        raise RulewoodError(
            f"The set {ruleset_id} rests on the batch that this replaces. Leave out ruleset_id."
        )
    fired = columns_read([*model.published(), *(model.rulesets(ruleset_id) if ruleset_id else ())])
    model.check_batch_holds(incoming.batch.model_copy(update={"name": name}), fired)
    progress("Publishing the batch", 0.4)
    entry, batch, action = _publish(model.store, model.entry, model, incoming, name, replace)
    updated = model.with_entry(entry)
    rulesets = watched_sets(updated.rulesets(ruleset_id))
    rows, labels, notes = read.frame(record), read.labels, list(read.notes)
    if record.computed:
        rows, _ = updated.batch_rows(batch, record.source_columns)
        if action == "unchanged":
            with updated.batch(batch) as folder:
                labels = read.labels_in_order_of(folder.row_batches().read_all(), record)
        notes += _history_notes(model.entry, History(updated, record.computed), batch)
    if outputs := record.outputs_among(columns_read(rulesets)):
        rows = with_outputs(model, rows, outputs)
    notes += repeats_notes(model, rows)
    if gone := [
        held.ruleset_id for held in model.entry.published if held.scope and not entry.holds(held.scope)
    ]:
        notes.append(
            f"The sets {listing(gone, 6)} rested on rows that have now changed, and are unpublished. Mine them again."
        )
    if not {each.ruleset_id for each in rulesets} <= {held.ruleset_id for held in entry.published}:
        notes.append(f"The set {ruleset_id} is not published, so the tables do not show where it fires.")
    reply = ScoredBatch(
        message=_stored_sentence(batch, name, action),
        action=action,
        model=entry.name,
        batch=batch.name,
        first_row_id=batch.first_row_id,
        n_rows=batch.n_rows,
        n_labelled=batch.n_labelled,
        notes=notes,
        rulesets=[],
        rules=[],
        example_query=_example_query(entry, batch, rulesets),
    )
    test = side_of_test(model, rulesets)
    own = batch_side(model, rulesets, test, rows, labels)
    return _CountedBatch(updated, reply, rulesets, test, own, read.unseen_target_labels)


def _history_notes(before: Entry, history: History, batch: Batch) -> list[str]:
    notes, entry = [], history.model.entry
    if again := [held.name for held in entry.batches if held != batch and held not in before.batches]:
        notes.append(
            f"These rows are in the history of {listing(again, 6)}, whose columns and fired rules have changed. "
            "Their row ids have not."
        )
    if stale := history.count_stale_rows(batch):
        count = f"at least {stale:,}" if history.model.record.large else f"{stale:,}"
        notes.append(
            f"With these events or labels, {count} of the model's own rows would have other history columns. They "
            "are left as they were, and so are the Train and Test numbers. To change them, add the model again "
            "on the whole log."
        )
    return notes


def _count_in_place(
    model: StoredModel, data: Any, name: str, ruleset_id: str | None, progress: Progress
) -> _CountedBatch:
    entry, rulesets = model.entry, watched_sets(model.rulesets(ruleset_id))
    if not rulesets:
        raise RulewoodError(
            f"{entry.name!r} has no rules to fire, and this batch would not be stored. Call get_rules first."
        )
    if entry.batch(name):
        raise RulewoodError(f"{entry.name!r} has a stored batch {name!r}. Give these rows another name.")
    with closing(open_table(data, spark_address=model.store.spark_address)) as table:
        batch = scan_batch(model, table, name, rulesets)
        progress("Counting all rows", 0.2)
        tallies = batch.rows.drift_tallies(rulesets)
        progress("Writing the fired rows", 0.6)
        batch_id = content_hash(entry.fired_id, name, [file.digest for file in table.parts[0].files])
        fired = model.store.fired / entry.fired_id / batch_id
        batch.rows.write_fired(rulesets, entry.rule_id, class_type(model.record), fired)
    reply = ScoredBatch(
        message=f"Counted the rules on all {table.n_rows:,} rows of {name!r}. They are in no table: the fired rows "
        f"are in {fired}, a Parquet file for each set.",
        action="added",
        model=entry.name,
        batch=name,
        first_row_id=0,
        n_rows=table.n_rows,
        n_labelled=batch.n_labelled,
        notes=batch.notes,
        rulesets=[],
        rules=[],
        fired_rows=str(fired),
    )
    own = Side(tallies, with_score(model, batch.sample))
    return _CountedBatch(model, reply, rulesets, side_of_test(model, rulesets), own, batch.new_classes)


def _check_batch_name(name: str, *, has_gap: bool) -> None:
    if name.lower() in ("train", "test") or (has_gap and name.lower() == "gap"):
        raise RulewoodError(f"{name!r} is a split of the model's own rows. Give the batch another name.")
    if len(name) > MAX_NAME_LENGTH or not re.fullmatch(r"\w([\w .:-]*\w)?", name):
        raise RulewoodError(
            f"{name[:100]!r} cannot name a batch. Use up to {MAX_NAME_LENGTH} letters and digits, with spaces "
            "or any of _ . : - between them, as in '2025-03'."
        )


def _publish(
    store: Store, read_for: Entry, folder: StoredModel, incoming: Incoming, name: str, replace: bool
) -> tuple[Entry, Batch, Action]:
    batch = incoming.batch.model_copy(update={"name": name})
    with store.locked() as catalog:
        entry = catalog.entry(read_for.name)
        if entry.content_id != read_for.content_id:
            raise RulewoodError(
                f"The model {entry.name!r} was replaced while the batch was read. Call again."
            )
        holder = entry.batch(name)
        twin = next(
            (held for held in (holder, *entry.batches) if held and held.rows_id == batch.rows_id), None
        )
        if twin is None:
            if holder and not replace:
                raise RulewoodError(
                    f"The batch {holder.name!r} of {entry.name!r} holds other rows. Choose another name, or "
                    "pass ",
                    Keyword("replace"),
                    " to put these in its place.",
                )
        elif not all(is_whole(store.batches / part) for part in (twin.content_id, twin.source_id)):
            holder, batch = twin, batch.model_copy(update={"name": twin.name})
        # The same rows may come again with more columns, for a later model to read.
        elif not (replace and twin is holder and twin.source_id != batch.source_id):
            publish(store, catalog, catalog)
            return entry, twin, "unchanged"
        incoming.write(store)
        placed = with_batch(entry, folder, batch)
        updated = with_computed_columns(folder.with_entry(placed), placed.batches[-1:], holder)
        updated = updated.without_outdated_sets()
        if updated.batches[:-1] == placed.batches[:-1]:
            updated = with_batch_verdicts(store, entry, updated)
        else:
            updated = with_books(store, updated)
        publish(store, catalog, catalog.with_entry(updated))
        return updated, updated.batches[-1], "replaced" if holder else "added"


def _stored_sentence(batch: Batch, asked_name: str, action: Action) -> str:
    if action != "unchanged":
        return f"{action.title()} the batch {batch.name!r}, with {batch.n_rows:,} rows."
    other = "" if batch.name.lower() == asked_name.lower() else f" under {asked_name!r}"
    return f"These rows are already stored as the batch {batch.name!r}, so nothing was added{other}."


def _label_sentences(batch: _CountedBatch) -> list[str]:
    sentences, n_labelled = [], batch.reply.n_labelled
    if new := batch.new_classes:
        sentences.append(
            f"{sum(new.values()):,} rows have a target that is none of the model's classes: "
            f"{listing((label[:40] for label in new), 5)}. Here they count as "
            f"{'misses' if n_labelled else 'unlabelled'}; in a table their _label is null. If they mean no label "
            "yet, empty those cells."
        )
    if not n_labelled:
        sentences.append("No row has a label, so recall, precision and the base rate are not compared.")
    elif n_labelled < batch.reply.n_rows and not new:
        sentences.append(f"Precision and recall rest on the {n_labelled:,} rows with a label.")
    return sentences


def _example_query(entry: Entry, batch: Batch, rulesets: Sequence[RuleSet]) -> str | None:
    published = {held.ruleset_id for held in entry.published}
    shown = next((each.ruleset_id for each in rulesets if each.rules and each.ruleset_id in published), None)
    return shown and (
        f"SELECT row_id, first_rule_id FROM {entry.table('decisions')} "
        f"WHERE ruleset_id = '{shown}' AND split = '{batch.name}' AND flagged ORDER BY row_id"
    )
