"""The report on a model in a workspace."""

from collections.abc import Mapping, Sequence

import numpy as np

from rulewood.frames.targets import NO_LABEL
from rulewood.report.batches import History
from rulewood.report.page import Reviewed, render_report
from rulewood.rules import Columns, RuleSet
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
    overlaps = {}
    # A sample's overlaps would contradict the exact counts on the cards.
    for ruleset in () if model.record.large else rulesets:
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
    )
