"""`score_data`: storing a batch of new rows, firing the rules on it, and reporting drift."""

import re
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from rulewood.errors import Keyword, RulewoodError, listing
from rulewood.frames.cells import MISSING_WORDS
from rulewood.frames.repeats import count_repeats
from rulewood.frames.targets import NO_LABEL
from rulewood.rules import Columns, RuleSet
from rulewood.scoring.drift import Counted, Sample, changes
from rulewood_sql.operations.batch_storing import Incoming, with_batch
from rulewood_sql.operations.publishing import open_model, publish, with_manual_rules
from rulewood_sql.results.replies import Change, Progress, ScoredBatch
from rulewood_sql.sources.batch_reading import ReadBatch, read_batch
from rulewood_sql.sources.files.reading import read_source
from rulewood_sql.sources.parquet.batch import batch_id, count_labelled, open_batch
from rulewood_sql.sources.parquet.counting import AllRows
from rulewood_sql.sources.parquet.listing import ParquetFiles, check_unchanged, parquet_files
from rulewood_sql.sources.parquet.scanning import read_part
from rulewood_sql.store.catalog import MAX_NAME_LENGTH, Batch, Entry
from rulewood_sql.store.checksums import is_whole
from rulewood_sql.store.folder import Store
from rulewood_sql.store.model import StoredModel

__all__ = ["ScoredBatch", "score_data"]

Action = Literal["added", "replaced", "unchanged"]

_OTHER_CLASS = "\0another class"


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
    _check_batch_name(name)
    folder = open_model(store, model)
    entry = folder.entry
    folder.rulesets(ruleset_id)  # A wrong id is refused before anything is stored.
    progress("Reading the batch", 0.0)
    if folder.record.large:
        check_unchanged(folder.record.large.parts, entry.name)
    if files := parquet_files(data):
        return _score_files(store, entry, folder, files, name, ruleset_id, progress)
    source = read_source(data, "batch")
    incoming = Incoming(source, read_batch(folder, source))
    progress("Publishing the batch", 0.4)
    entry, batch, action = _publish(store, entry, folder, incoming, name, replace)
    progress("Comparing with the Test rows", 0.8)
    rulesets = folder.with_entry(entry).rulesets(ruleset_id)
    found, notes = _compare(store, entry, folder, batch, rulesets)
    if ruleset_id is not None and all(held.ruleset_id != ruleset_id for held in entry.published):
        notes.append(f"The set {ruleset_id} is not published, so the tables do not show where it fires.")
    progress("Scored", 1.0)
    return ScoredBatch(
        message=" ".join(
            [
                _stored_sentence(batch, name, action),
                *_label_sentences(batch, incoming.read),
                _drift_sentence(found),
            ]
        ),
        action=action,
        model=entry.name,
        batch=batch.name,
        first_row_id=batch.first_row_id,
        n_rows=batch.n_rows,
        n_labelled=batch.n_labelled,
        notes=[*incoming.read.notes, *notes],
        rulesets=[change for change in found if change.rule_id is None],
        rules=[change for change in found if change.rule_id is not None],
        example_query=_example_query(entry, batch, rulesets),
    )


def _score_files(
    store: Store,
    entry: Entry,
    folder: StoredModel,
    files: ParquetFiles,
    name: str,
    ruleset_id: str | None,
    progress: Progress,
) -> ScoredBatch:
    rulesets = folder.rulesets(ruleset_id)
    if not any(ruleset.rules for ruleset in rulesets):
        raise RulewoodError(
            f"{entry.name!r} has no rules to fire, and these files are not stored. Call get_rules first."
        )
    if entry.batch(name):
        raise RulewoodError(f"{entry.name!r} has a stored batch {name!r}. Give these files another name.")
    part = read_part(files)
    rows, notes = open_batch(folder, part, name, rulesets)
    progress("Counting all rows", 0.2)
    counted, n_labelled = rows.tallies(rulesets, name), count_labelled(rows)
    test = _test_rows(entry, folder, rulesets)
    found = changes(entry, rulesets, folder.record.labels, test, Counted(counted))
    progress("Writing the fired rows", 0.6)
    fired = store.fired / entry.fired_id / batch_id(entry, part, name)
    rows.write_fired(entry, rulesets, fired)
    progress("Scored", 1.0)
    return ScoredBatch(
        message=f"Counted the rules on all {part.n_rows:,} rows of {name!r}, of which {n_labelled:,} have a label. "
        f"They are in no table: the fired rows are in {fired}, a Parquet file for each set. {_drift_sentence(found)}",
        action="added",
        model=entry.name,
        batch=name,
        first_row_id=0,
        n_rows=part.n_rows,
        n_labelled=n_labelled,
        notes=[*notes, *_comparison_notes(rulesets)],
        rulesets=[change for change in found if change.rule_id is None],
        rules=[change for change in found if change.rule_id is not None],
        fired_rows=str(fired),
    )


def _test_rows(entry: Entry, folder: StoredModel, rulesets: Sequence[RuleSet]) -> Sample | Counted:
    """All Test rows, also where the folder holds a sample."""
    record = folder.record
    if record.large:
        return Counted(AllRows.of_model(entry, record).tallies(rulesets, "test"))
    read = {name for ruleset in rulesets for rule in ruleset for name in rule.columns}
    rows = folder.frame({*read, *filter(None, [record.group_column])})
    is_test = folder.is_test
    return Sample(Columns(rows[is_test]), folder.label_codes()[is_test], record.group_column)


def _check_batch_name(name: str) -> None:
    if name.lower() in ("train", "test"):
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
        updated = with_manual_rules(store, with_batch(entry, folder, batch))
        publish(store, catalog, catalog.with_entry(updated))
        return updated, updated.batches[-1], "replaced" if holder else "added"


def _compare(
    store: Store, entry: Entry, folder: StoredModel, batch: Batch, rulesets: Sequence[RuleSet]
) -> tuple[list[Change], list[str]]:
    record, features = folder.record, list(folder.features())
    read = [name for ruleset in rulesets for rule in ruleset for name in rule.columns]
    names = list(
        dict.fromkeys([*features, *read, *filter(None, [record.group_column, record.target_column])])
    )
    own, (new, labels) = folder.frame(names), folder.batch_rows(batch, names)
    test, classes = _test_rows(entry, folder, rulesets), record.labels
    if record.target_column is not None and batch.n_labelled:
        # A class that only these rows have is a miss, as it is in Test.
        cells = new[record.target_column]
        is_other = (labels == NO_LABEL) & cells.notna() & ~cells.astype(str).str.strip().isin(MISSING_WORDS)
        if is_other.any():
            labels, classes = np.where(is_other, len(classes), labels), (*classes, _OTHER_CLASS)
    found = changes(entry, rulesets, classes, test, Sample(Columns(new), labels, record.group_column))
    notes = []
    if repeated := count_repeats(own, new, features):
        notes.append(
            f"{'At least ' if record.large else ''}{repeated:,} rows of the batch repeat a Train or Test row, "
            "so they may be no new evidence."
        )
    return found, notes + _comparison_notes(rulesets)


def _comparison_notes(rulesets: Sequence[RuleSet]) -> list[str]:
    notes = []
    if any(ruleset.config.value.weight_column for ruleset in rulesets):
        notes.append("These shares count rows, without the weight_column.")
    if any(ruleset.holdout_basis == "split_model_may_have_seen" for ruleset in rulesets):
        notes.append(
            "The model may have seen the Test rows, so a fall in precision for kind 'model' may be no drift."
        )
    return notes


def _stored_sentence(batch: Batch, asked_name: str, action: Action) -> str:
    if action != "unchanged":
        return f"{action.title()} the batch {batch.name!r}, with {batch.n_rows:,} rows."
    other = "" if batch.name.lower() == asked_name.lower() else f" under {asked_name!r}"
    return f"These rows are already stored as the batch {batch.name!r}, so nothing was added{other}."


def _label_sentences(batch: Batch, read: ReadBatch) -> list[str]:
    sentences = []
    if unseen := read.unseen_target_labels:
        sentences.append(
            f"{sum(unseen.values()):,} rows have a target that is none of the model's classes: "
            f"{listing((label[:40] for label in unseen), 5)}. Here they count as misses; in the tables their "
            "_label is null. If they mean no label yet, empty those cells."
        )
    if not batch.n_labelled:
        sentences.append("No row has a label, so only coverage is compared.")
    elif batch.n_labelled < batch.n_rows and not unseen:
        sentences.append(f"Precision rests on the {batch.n_labelled:,} rows with a label.")
    return sentences


def _drift_sentence(found: Sequence[Change]) -> str:
    if not found:
        return "There are no rules to fire yet. Those that get_rules finds will fire on this batch too."
    rules = [change.drifted for change in found if change.rule_id]
    sets = [change.drifted for change in found if not change.rule_id]
    if not any(rules + sets):
        return f"None of the {len(rules):,} rules shows drift: no change from Test is both large and beyond chance."
    return (
        f"Drift from Test in {sum(rules):,} of {len(rules):,} rules and {sum(sets):,} of {len(sets):,} sets."
    )


def _example_query(entry: Entry, batch: Batch, rulesets: Sequence[RuleSet]) -> str | None:
    published = {held.ruleset_id for held in entry.published}
    shown = next((each.ruleset_id for each in rulesets if each.rules and each.ruleset_id in published), None)
    return shown and (
        f"SELECT row_id, first_rule_id FROM {entry.table('decisions')} "
        f"WHERE ruleset_id = '{shown}' AND split = '{batch.name}' AND flagged ORDER BY row_id"
    )
