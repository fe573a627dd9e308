"""What a reader should know of a plan's split and labels."""

import numpy as np

from rulewood.errors import listing
from rulewood.frames.features import Feature
from rulewood.frames.repeats import count_repeats, repeats_note
from rulewood.frames.targets import NO_LABEL
from rulewood.notes import Note
from rulewood.numerals.parsing import MISSING_WORDS
from rulewood_sql.sources.plan import Plan


def plan_notes(plan: Plan, *, gives_test_rows: bool) -> tuple[str, ...]:
    repeated = _repeat_notes(plan, plan.features) if gives_test_rows else ()
    return repeated + _shared_group_notes(plan) + _label_notes(plan) + _history_notes(plan)


def _history_notes(plan: Plan) -> tuple[str, ...]:
    log = plan.event_log
    if log is None or not log.entity_columns or plan.positive_label is not None:
        return ()
    note = "With more than two classes, the history columns are those that tell the commonest from the rest."
    if log.label_delay is not None and plan.has_labels:
        note += " None reads labels; for label history, name the class to count as positive_label."
    return (note,)


def _repeat_notes(plan: Plan, features: tuple[Feature, ...]) -> tuple[str, ...]:
    names = [feature.name for feature in features]
    train, test = plan.frame.loc[plan.is_train, names], plan.frame.loc[plan.is_test, names]
    return repeats_note(count_repeats(train, test, names), len(test))


def _shared_group_notes(plan: Plan) -> tuple[str, ...]:
    if plan.groups_recur:
        return (
            f"Positives come in runs on one {plan.group_column!r}, so bounds and p-values take it as the group.",
        )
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
