"""The stored batches as the report shows them: in order, each with the comparison that `score_data` gives."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rulewood.errors import RulewoodError
from rulewood.report.batches import ChangedColumn, History, SetOnBatch, ShownBatch
from rulewood.rules import RuleSet
from rulewood.scoring.drift import Shift
from rulewood_sql.operations.batch_comparison import Comparison, stored_comparisons, watched_sets
from rulewood_sql.operations.drift_sides import columns_read, row_times
from rulewood_sql.results.shifts import Change
from rulewood_sql.store.catalog import Batch
from rulewood_sql.store.events import NO_TIME
from rulewood_sql.store.model import StoredModel

_NOT_SCANNED = (
    "The report does not scan a table that stays in place, so only score_data compares its batches."
)
# A chat reads the report after every answer. So the last report's batches are kept, with their middle times, by
# the model's folder and the sets' ids, none of which ever changes its content.
_remembered: dict[tuple[Path, tuple[str, ...]], dict[Batch, tuple[float | None, ShownBatch]]] = {}


def batch_history(model: StoredModel, rulesets: Sequence[RuleSet]) -> History:
    """What cannot be done becomes a note, so that the rest of the page stands."""
    watched = watched_sets(rulesets)
    if not watched or not model.entry.batches:
        return History()
    if model.record.large:
        return History(note=_NOT_SCANNED)
    try:
        timed = _timed_batches(model, watched)
    except RulewoodError as error:
        return History(note=f"The batches cannot be shown. {error}")
    # Batches without times follow the others, as they were scored.
    return History([shown for _, shown in sorted(timed, key=lambda each: (each[0] is None, each[0] or 0))])


def _timed_batches(model: StoredModel, rulesets: Sequence[RuleSet]) -> list[tuple[float | None, ShownBatch]]:
    key = model.path, tuple(ruleset.ruleset_id for ruleset in rulesets)
    known = dict(_remembered.get(key, {}))
    new = [batch for batch in model.entry.batches if batch not in known]
    for batch in new:
        model.check_batch_holds(batch, columns_read(rulesets))
    set_of = {
        model.entry.rule_id(ruleset.ruleset_id, position): ruleset.ruleset_id
        for ruleset in rulesets
        for position in range(len(ruleset))
    }
    for batch, found in stored_comparisons(model, rulesets, new):
        known[batch] = _middle_time(model, batch), _shown(batch, found, set_of)
    _remembered.clear()
    _remembered[key] = held = {batch: known[batch] for batch in model.entry.batches}
    return list(held.values())


def _middle_time(model: StoredModel, batch: Batch) -> float | None:
    """The median, so that a stray date does not move a batch."""
    if (name := model.record.time_column) is None:
        return None
    times = row_times(model, model.batch_rows(batch, [name])[0])
    known = times[times != NO_TIME]
    return float(np.median(known)) if len(known) else None


def _shown(batch: Batch, found: Comparison, set_of: dict[str, str]) -> ShownBatch:
    drifted = [set_of[str(rule.rule_id)] for rule in found.rules if rule.drifted]
    return ShownBatch(
        batch.name,
        batch.n_rows,
        batch.n_labelled,
        {
            str(each.ruleset_id): _on_batch(each, drifted.count(str(each.ruleset_id)))
            for each in found.rulesets
        },
        [
            ChangedColumn(each.column, each.change, each.psi, each.in_rules, each.sentence)
            for each in found.columns
        ],
    )


def _on_batch(change: Change, drifted_rules: int) -> SetOnBatch:
    figures = {
        "Alert share": change.coverage,
        "Precision": change.precision,
        "Recall": change.recall,
        "Base rate": change.base_rate,
        "Value missed": change.value_missed,
        "Alerts a day": change.alerts_per_day,
    }
    shifts = {name: Shift(each.test, each.batch, each.drifted) for name, each in figures.items() if each}
    return SetOnBatch(shifts, drifted_rules)
