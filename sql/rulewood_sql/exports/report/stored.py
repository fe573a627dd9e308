"""The report on a model in a workspace."""

from collections.abc import Sequence

import numpy as np

from rulewood.frames.targets import NO_LABEL
from rulewood.rules import Columns, RuleSet
from rulewood_sql.exports.report.page import render_report
from rulewood_sql.store.catalog import Entry
from rulewood_sql.store.folder import Store
from rulewood_sql.store.model import ModelFolder
from rulewood_sql.store.published import load_published


def published_report(store: Store, model: str) -> str:
    entry = store.catalog().entry(model)
    folder = ModelFolder(store.models / entry.content_id, store.record(entry))
    return stored_report(entry, folder, load_published(store, entry))


def stored_report(entry: Entry, folder: ModelFolder, rulesets: Sequence[RuleSet]) -> str:
    # Labelled rows only, so that a rule's overlap with itself is the count on its card.
    counted = (np.asarray(folder.splits().to_pandas()) == "test") & (folder.label_codes() != NO_LABEL)
    read = {name for ruleset in rulesets for rule in ruleset for name in rule.columns}
    rows = Columns(folder.frame(read)[counted])
    overlaps = {}
    # A sample's overlaps would contradict the exact counts on the cards.
    for ruleset in () if folder.record.large else rulesets:
        bits = np.packbits(ruleset.fires(rows).T, axis=1)
        overlaps[ruleset.ruleset_id] = [np.bitwise_count(bits & own).sum(axis=1).tolist() for own in bits]
    return render_report(
        f"{entry.name}: {folder.record.target}",
        rulesets,
        lambda ruleset, position: entry.rule_id(ruleset.ruleset_id, position),
        overlaps,
    )
