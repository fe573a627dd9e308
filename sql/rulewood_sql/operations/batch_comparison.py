"""Comparing a batch with the Test rows: each set, each rule, each column and the model's score."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from rulewood.config import Wilson
from rulewood.monitoring.columns import ColumnChange, compare_columns
from rulewood.rules import RuleSet
from rulewood.scoring import drift
from rulewood.scoring.drift_amounts import alerts_a_day, value_missed
from rulewood_sql.operations.drift_sides import (
    SCORE,
    Side,
    columns_read,
    entity_columns,
    side_of_test,
    stored_side,
    watched_columns,
)
from rulewood_sql.operations.history_gaps import history_gaps
from rulewood_sql.results.replies import rounded
from rulewood_sql.results.shifts import Change, ColumnCard, DailyShift, HistoryGap, Shift, ValueShift
from rulewood_sql.store.catalog import Batch, Entry
from rulewood_sql.store.model import StoredModel

_MINED_HERE = "Sets that were mined on this batch are not judged for drift: its Train rows flatter them."
_CAUSES = {"labels_missing": "earlier labels are missing", "days_missing": "earlier days are missing"}
_MORE_BLANKS = 0.05


@dataclass(frozen=True)
class Comparison:
    rulesets: list[Change]
    rules: list[Change]
    columns: list[ColumnCard]
    """Those that changed. The ones that rules read come first, and of them those of rules that drifted."""
    history_gaps: list[HistoryGap]
    score: Shift | None
    notes: list[str]


def watched_sets(rulesets: Sequence[RuleSet]) -> list[RuleSet]:
    """Pick the sets whose drift is measured."""
    return [ruleset for ruleset in rulesets if ruleset.rules and not ruleset.describes]


def stored_comparisons(
    model: StoredModel, rulesets: Sequence[RuleSet], batches: Sequence[Batch] | None = None
) -> Iterator[tuple[Batch, Comparison]]:
    """Compare stored batches, by default all, with the Test rows, as `score_data` would today."""
    watched, batches = watched_sets(rulesets), model.entry.batches if batches is None else batches
    if batches:
        test = side_of_test(model, watched)
        for batch in batches:
            yield batch, compare(model, watched, test, stored_side(model, watched, test, batch), batch.name)


def compare(
    model: StoredModel, rulesets: Sequence[RuleSet], test: Side, batch: Side, name: str = ""
) -> Comparison:
    """Compare a batch with the Test rows. `name` is the batch's, if it is stored."""
    found = drift.measure_drift(rulesets, model.record.labels, test.tallies, batch.tallies, batch.settled)
    changes = [_as_change(model.entry, each) for each in found]
    sets = [change for change in changes if change.rule_id is None]
    _add_amounts(sets, rulesets, test, batch)
    mined_here = [each.ruleset_id for each in rulesets if each.scope and each.scope.batch == name]
    gaps = _history_gaps(model, name)
    incomplete = dict.fromkeys(column for gap in gaps for column in gap.columns)
    for each, change in zip(found, changes, strict=True):
        if each.ruleset.ruleset_id in mined_here:
            _leave_unjudged(change)
        rules = each.ruleset.rules if each.position is None else [each.ruleset.rules[each.position]]
        change.incomplete_columns = [c for c in incomplete if any(c in rule.columns for rule in rules)]
    read_by_drifted = {
        name
        for each, change in zip(found, changes, strict=True)
        if each.position is not None and change.drifted
        for name in each.ruleset.rules[each.position].columns
    }
    columns = _compare_columns(model, rulesets, test.sample, batch.sample)
    score = next((each for each in columns if each.column == SCORE), None)
    altered = [each for each in columns if each.alarm and each is not score]
    cards = _column_cards(model, altered, columns_read(rulesets), read_by_drifted)
    return Comparison(
        sets,
        [change for change in changes if change.rule_id is not None],
        _traced_to_gaps(cards, gaps, _with_blank_entities(model, test, batch)),
        gaps,
        _score_shift(test.sample, batch.sample, score) if score else None,
        [*_notes(rulesets, batch), *[_MINED_HERE] * bool(mined_here)],
    )


def _history_gaps(model: StoredModel, name: str) -> list[HistoryGap]:
    batch, gaps = model.entry.batch(name), []
    for gap in history_gaps(model, batch) if batch else ():
        start, end = (f"{pd.Timestamp(time, unit='us'):%Y-%m-%d %H:%M}" for time in gap.span)
        in_score = not set(gap.columns).isdisjoint(model.new_outputs.reads)
        columns = [*gap.columns, *model.record.outputs_among([SCORE] * in_score)]
        gaps.append(HistoryGap(cause=gap.cause, start=start, end=end, columns=columns))
    return gaps


def _with_blank_entities(model: StoredModel, test: Side, batch: Side) -> set[str]:
    """The columns whose entity is newly missing. They are the only sign of that fault, so no gap excuses them."""
    if (computed := model.record.computed) is None:
        return set()
    blank = {
        name
        for name in entity_columns(model)
        if batch.sample[name].isna().mean() > test.sample[name].isna().mean() + _MORE_BLANKS
    }
    return set(
        computed.with_readers([each.name for each in computed.history if blank.intersection(each.entities)])
    )


def _traced_to_gaps(
    cards: Sequence[ColumnCard], gaps: Sequence[HistoryGap], kept: set[str]
) -> list[ColumnCard]:
    """Name a gap as the change of each column that it leaves incomplete, and list those last."""

    def traced(card: ColumnCard) -> ColumnCard:
        causes = [gap.cause for gap in gaps if card.column in gap.columns]
        if not causes or card.column in kept:
            return card
        sentence = f"{card.sentence.removesuffix('.')}; {' and '.join(_CAUSES[cause] for cause in causes)}."
        return card.model_copy(update={"change": causes[0], "sentence": sentence})

    return sorted(map(traced, cards), key=lambda card: card.is_incomplete)


def _leave_unjudged(change: Change) -> None:
    for _, shift in change:
        if isinstance(shift, Shift):
            shift.drifted = None


def _as_shift(shift: drift.Shift) -> Shift:
    return Shift(test=rounded(shift.test), batch=rounded(shift.batch), drifted=shift.drifted)


def _as_change(entry: Entry, found: drift.Drift) -> Change:
    ruleset, position = found.ruleset, found.position
    about: dict[str, Any] = (
        {"ruleset_id": ruleset.ruleset_id, "engine": ruleset.engine, "target_class": ruleset.target_class}
        if position is None
        else {"rule_id": entry.rule_id(ruleset.ruleset_id, position), "text": ruleset.rules[position].text}
    )
    has_labels = found.base_rate is not None and found.base_rate.batch is not None
    return Change(
        **about,
        name=ruleset.name if ruleset.name and position is None else None,
        mined_on=ruleset.scope.batch if ruleset.scope and position is None else None,
        on_top_of=ruleset.on_top_of if ruleset.on_top_of and position is None else None,
        rows=found.rows,
        coverage=_as_shift(found.coverage),
        labelled_rows=found.labelled_rows or None,
        precision=_as_shift(found.precision) if found.labelled_rows else None,
        recall=_as_shift(found.recall) if found.recall and has_labels else None,
        base_rate=_as_shift(found.base_rate) if found.base_rate and has_labels else None,
    )


def _add_amounts(sets: Sequence[Change], rulesets: Sequence[RuleSet], test: Side, batch: Side) -> None:
    for change, ruleset in zip(sets, rulesets, strict=True):
        own = batch.positives.get(ruleset.ruleset_id)
        if own is not None and len(own.values):
            level = drift.level(ruleset, "values", len(batch.positives))
            missed = value_missed(test.positives[ruleset.ruleset_id], own, level)
            change.value_missed = ValueShift(
                test=rounded(missed.test),
                batch=rounded(missed.batch),
                drifted=missed.drifted,
                batch_amount=round(own.value_missed, 2),
            )
        on_test, on_batch = (side.flagged.get(ruleset.ruleset_id) for side in (test, batch))
        if ruleset.covers_all_classes or on_test is None or on_batch is None:
            continue
        if test.days and batch.days:
            level = drift.level(ruleset, "volumes", len(rulesets))
            if daily := alerts_a_day(test.days, on_test, batch.days, on_batch, level):
                change.alerts_per_day = DailyShift(
                    test=None if test.share_of_day is None else rounded(test.share_of_day[on_test].sum()),
                    expected=rounded(daily.test),
                    batch=rounded(daily.batch),
                    drifted=daily.drifted,
                )


def _compare_columns(
    model: StoredModel, rulesets: Sequence[RuleSet], test: pd.DataFrame, batch: pd.DataFrame
) -> list[ColumnChange]:
    record = model.record
    alpha = min((ruleset.config.wilson.alpha for ruleset in rulesets), default=Wilson().alpha)
    # Scores on rows that the model trained on are unlike those on any new rows.
    is_fair = record.kinds["model"].holdout_basis != "split_model_may_have_seen"
    return compare_columns(
        test,
        batch,
        [*watched_columns(model, rulesets), *(record.outputs_among([SCORE]) if is_fair else ())],
        alpha=alpha * drift.ALPHA_PARTS["columns"],
        coded_columns=[name for name, each in model.features.items() if each.kind == "label"],
        group_column=record.group_column,
        entity_columns=entity_columns(model),
        sources={column.name: column.reads for column in record.computed.columns}
        if record.computed
        else None,
    )


def _column_cards(
    model: StoredModel, altered: Sequence[ColumnChange], read: set[str], read_by_drifted: set[str]
) -> list[ColumnCard]:
    if computed := model.record.computed:
        read, read_by_drifted = (
            names | set(computed.needed_by(names.intersection(computed.names)).source_columns)
            for names in (read, read_by_drifted)
        )
    ranked = sorted(
        altered,
        key=lambda each: (
            each.follows is not None,
            each.column not in read_by_drifted,
            each.column not in read,
        ),
    )
    return [
        ColumnCard(
            column=each.column,
            change=str(each.kind),
            psi=round(each.psi, 3),
            in_rules=each.column in read,
            sentence=each.sentence,
        )
        for each in ranked
    ]


def _score_shift(test: pd.DataFrame, batch: pd.DataFrame, change: ColumnChange) -> Shift:
    before, after = (
        float(side[SCORE].mean()) if side[SCORE].notna().any() else None for side in (test, batch)
    )
    return Shift(test=rounded(before), batch=rounded(after), drifted=change.alarm)


def _notes(rulesets: Sequence[RuleSet], batch: Side) -> list[str]:
    notes = []
    if batch.n_young:
        notes.append(
            f"The labels of {batch.n_young:,} rows are younger than the label_delay, and may still change. A fall in "
            "precision or base rate is shown and judged on the older rows alone; with none, drifted is null."
        )
    if not batch.positives and any(
        each.config.value.value_column and each.target_class is not None for each in rulesets
    ):
        notes.append(
            "Value missed is not compared for a batch that is counted in place. Give it as one file."
        )
    if any(ruleset.config.value.weight_column for ruleset in rulesets):
        notes.append("These shares count rows, without the weight_column.")
    if any(ruleset.holdout_basis == "split_model_may_have_seen" for ruleset in rulesets):
        notes.append(
            "The model may have seen the Test rows, so a fall in precision for kind 'model' may be no drift."
        )
    return notes
