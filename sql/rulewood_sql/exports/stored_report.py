"""The report on a model in a workspace."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from rulewood.frames.targets import NO_LABEL
from rulewood.report.batches import History
from rulewood.report.page import Reviewed, render_report
from rulewood.report.validation import DataUsed, count_reasons, gives_reasons
from rulewood.rules import Columns, RuleSet
from rulewood.rules.display import class_text
from rulewood_sql.store.catalog import ModelRecord
from rulewood_sql.store.events import event_times, time_span
from rulewood_sql.store.model import StoredModel

# A larger matrix cannot be read, and a review names the rules that cover each rule.
_MOST_IN_OVERLAP = 60
_BITS_IN_BYTE = np.array([byte.bit_count() for byte in range(256)], dtype=np.uint8)


def stored_report(
    model: StoredModel, rulesets: Sequence[RuleSet], reviews: Mapping[str, Reviewed], history: History
) -> str:
    # Labelled rows only, so that a rule's overlap with itself is the count on its card.
    counted = model.is_test & (model.label_codes() != NO_LABEL)
    read = {name for ruleset in rulesets for rule in ruleset for name in rule.columns}
    rows = Columns(model.frame(read)[counted])
    overlaps, reasons = {}, {}
    # A sample's counts would contradict the exact counts on the cards.
    for ruleset in () if model.record.large else rulesets:
        if gives_reasons(ruleset) and len(rows):
            reasons[ruleset.ruleset_id] = count_reasons(ruleset, rows)
        if len(ruleset) > _MOST_IN_OVERLAP:
            continue
        bits = np.packbits(ruleset.fires(rows).T, axis=1)
        overlaps[ruleset.ruleset_id] = [_BITS_IN_BYTE[bits & own].sum(axis=1).tolist() for own in bits]
    return render_report(
        f"{model.entry.name}: {model.record.target}",
        rulesets,
        lambda ruleset, position: model.entry.rule_id(ruleset.ruleset_id, position),
        overlaps,
        model.record.sentences(read),
        reviews,
        history,
        DataUsed(_facts(model), _left_out(model.record), reasons),
    )


def _facts(model: StoredModel) -> dict[str, str]:
    record, left_out = model.record, _left_out(model.record)
    gap = f", and {record.gap_rows:,} in the gap between them" * bool(record.gap_rows)
    classes = [
        f"{class_text(each.label)}: {each.train:,} Train, {each.test:,} Test" for each in record.classes
    ]
    return {
        "Target": record.target if record.has_labels else "None: the model's decisions stand in for labels",
        "Rows": f"{record.n_rows:,}: {record.train_rows:,} Train, {record.test_rows:,} Test{gap}",
        "Classes": "; ".join(classes),
        "Split": _split(record),
        "Period": _period(model),
        "Columns offered": ", ".join(
            name for name in record.source("business").features if name not in left_out
        ),
        "Protected columns": ", ".join(record.protected_columns)
        or "None were named, so no group is compared",
        "Content hash": model.entry.content_id,
    }


def _split(record: ModelRecord) -> str:
    if not record.test_rows:
        return "None"
    if record.split_column:
        return f"By the column {record.split_column}"
    if record.source("business").holdout_basis == "provided":
        return "Test is the holdout that was given"
    if record.time_column:
        return f"By time: Test is the latest rows by {record.time_column}"
    return "At random" + (f", keeping each {record.group_column} on one side" if record.group_column else "")


def _period(model: StoredModel) -> str:
    if (name := model.record.time_column) is None:
        return "Not known, as no time column was named"
    times, splits = event_times(model.table([name]).column(1), name), np.asarray(model.splits())
    sides = []
    for side in ("train", "test"):
        if span := time_span(times[splits == side]):
            first, last = (pd.Timestamp(each, unit="us").date() for each in span)
            sides.append(f"{side.title()} {first} to {last}")
    return "; ".join(sides) + ", in the sample" * bool(model.record.large)


def _left_out(record: ModelRecord) -> dict[str, str]:
    return (
        dict.fromkeys(record.source("business").barred_columns, "kept out of rules")
        | record.unused_columns
        | dict.fromkeys(record.reading_protected, "computed from a protected column")
        | dict.fromkeys(record.protected_columns, "protected")
    )
