"""`explain_row`: fire every rule on one row, and show as much as an answer has room for."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from numbers import Integral
from typing import Any

import numpy as np

from rulewood.arrays import Bools
from rulewood.errors import RulewoodError, listing, suggestion
from rulewood.rules import Condition, FuzzyLabel, InSet, InTuples, Label, Linear, Rule, RuleSet
from rulewood.rules.clearing import values_of, ways_to_clear
from rulewood.rules.evidence import rule_evidence
from rulewood.rules.expression import answer_together
from rulewood.rules.near_misses import changes, failing, membership, shortfall
from rulewood_sql.operations.advice import (
    agrees_with_directions,
    feeding_columns,
    given_facts,
    unchangeable_columns,
)
from rulewood_sql.operations.explained_rows import Row, given_row
from rulewood_sql.operations.publishing import open_model
from rulewood_sql.results.cards import score_table
from rulewood_sql.results.explanation import (
    Check,
    ClassEvidence,
    Decision,
    ExplainedRule,
    ExplainedSet,
    Explanation,
    NearMiss,
    ReasonCard,
    RowEvidence,
    WayToClear,
)
from rulewood_sql.results.paging import COLUMNS_BYTES, EXPLANATION_BYTES, RESERVED_BYTES, fit, json_size
from rulewood_sql.results.replies import BOUNDS, Numbers, rounded
from rulewood_sql.store.catalog import Entry
from rulewood_sql.store.folder import Store
from rulewood_sql.store.sources import stored_row

_SETS_ALWAYS_SHOWN = 12
_SETS_WITH_REASONS = 4
"""More would leave no room for the rules."""
_MOST_HEADS = 40
"""No more sets than this fit in an answer with a rule each."""
_MOST_TRIES = 300
_MOST_UNSEEN = 5
_LONGEST_VALUE = 100
_MOST_VALUES = 4
_MOST_CLASSES = 10


def explain_row(
    store: Store,
    model: str,
    row_id: int | None,
    values: Mapping[str, Any] | None,
    ruleset_id: str | None,
    fixed_columns: Collection[str] = (),
) -> Explanation:
    if (row_id is None) == (values is None):
        raise RulewoodError("Give either row_id, for a stored row, or values, by column name.")
    if not isinstance(row_id, Integral | None):
        raise RulewoodError(
            f"row_id is a whole number from the rows table, not {row_id!r}. Look it up there."
        )
    stored = open_model(store, model)
    entry, rulesets = stored.entry, stored.rulesets(ruleset_id)
    if not rulesets:
        raise RulewoodError(f"The model {entry.name!r} has no published rules. Call get_rules first.")
    rulesets = [each for each in rulesets if not each.describes] or rulesets
    fixed = unchangeable_columns(stored.record, fixed_columns)
    answer = Explanation(model=entry.name, row_id=row_id)
    conditions = [condition for ruleset in rulesets for rule in ruleset for condition in rule.conditions]
    columns = dict.fromkeys(name for condition in conditions for name in condition.columns)
    if row_id is not None:
        found = stored_row(stored, int(row_id), columns)
        row, answer.split = Row(found.cells, stored), found.split
        # A look at a held-out label would have to be recorded.
        answer.label = found.label if found.split == "train" else None
    else:
        row, absent = given_row(stored, values or {}, columns)
        answer.notes = list(islice(_unseen_labels(conditions, row), _MOST_UNSEEN))
        if absent:
            answer.notes.append(f"Not given, so counted as missing: {listing(absent, 20)}.")
    answer_together(conditions, row)
    firings = [_Firing(entry, ruleset, row, fixed) for ruleset in rulesets]
    read = {name for each in firings for place in each.fired for name in each.ruleset.rules[place].columns}
    answer.computed_columns = dict(fit(stored.record.sentences(read).items(), COLUMNS_BYTES).items)
    _fill(answer, firings)
    return answer


class _Firing:
    """Fires one set on one row, and builds the cards that explain it."""

    def __init__(self, entry: Entry, ruleset: RuleSet, row: Row, fixed: Collection[str]) -> None:
        self.entry, self.ruleset, self.row, self.fixed = entry, ruleset, row, fixed
        self.failed = [failing(rule, row) for rule in ruleset]
        self.fired = [position for position, failed in enumerate(self.failed) if not failed]
        self.missed = [position for position, failed in enumerate(self.failed) if len(failed) == 1]
        self.decision = self._decide(self.fired)

    @cached_property
    def head(self) -> ExplainedSet:
        ruleset, score = self.ruleset, self.decision.score or 0
        return ExplainedSet(
            ruleset_id=ruleset.ruleset_id,
            kind=ruleset.kind,
            engine=ruleset.engine,
            name=ruleset.name or None,
            version=ruleset.version,
            target_class=ruleset.target_class,
            decision=self.decision,
            score_cutoff=ruleset.score_cutoff,
            flagged_up_to=ruleset.scaled_cutoff,
            band=next(
                (band for band in score_table(ruleset) if band.min_score <= score <= band.max_score), None
            ),
            evidence=_row_evidence(ruleset, self.row),
            n_fired=len(self.fired),
            n_near_misses=len(self.missed),
        )

    def reasons(self) -> list[ReasonCard]:
        (reasons,) = self.ruleset.reasons_of(self._as_fired(self.fired))
        return [ReasonCard(code=each.code, text=each.text, points=each.points) for each in reasons]

    def _as_fired(self, positions: list[int]) -> Bools:
        fired = np.zeros((1, len(self.ruleset)), dtype=np.bool_)
        fired[0, positions] = True
        return fired

    def card(self, position: int) -> ExplainedRule:
        rule, failed = self.ruleset.rules[position], self.failed[position]
        cascade = rule.test_cascade
        card = ExplainedRule(
            rule_id=self._rule_id(position),
            name=rule.name,
            action=rule.action,
            target_class=rule.target_class if self.ruleset.covers_all_classes else None,
            points=rule.points,
            strength=float(rule.strength(self.row)[0]) if rule.is_fuzzy else None,
            met=[
                self._check(rule, each) for place, each in enumerate(rule.conditions) if place not in failed
            ],
            holds_up=rule.holds_up,
            reliable=rule.reliable,
            may_add_nothing=rule.may_add_nothing or None,
            test=Numbers.of(rule.test, BOUNDS, cascade_precision=cascade.precision if cascade else None),
        )
        return self._near_miss(card, rule, rule.conditions[failed[0]]) if failed else card

    def _near_miss(self, card: ExplainedRule, rule: Rule, failed: Condition) -> NearMiss:
        miss = NearMiss(
            **dict(card), failed=self._check(rule, failed), change=shortfall(failed, self.row, self.fixed)
        )
        for change in islice(changes(failed, self.row, self.fixed), _MOST_TRIES):
            if not agrees_with_directions(change, self.row.cells, rule, failed, self.ruleset.directions):
                continue
            if rule.fires(changed := self.row.changed(change.values))[0]:
                miss.change, miss.new_values = change.text, change.values
                if self._feeding.isdisjoint(change.values):
                    after = miss.new_decision = self._decide_for(changed)
                    field = "predicted_class" if self.ruleset.covers_all_classes else "flagged"
                    miss.changes_decision = any(
                        getattr(after, name) != getattr(self.decision, name) for name in (field, "action")
                    )
                break
        return miss

    def ways_to_clear(self) -> list[WayToClear]:
        if not self.decision.flagged or self.ruleset.covers_all_classes or self.ruleset.describes:
            return []
        kept = {*self.fixed, *self._feeding, *given_facts(self.row.stored.record, self._read)}
        return [
            WayToClear(
                change=", and ".join(change.text for change in way),
                new_values=values_of(way),
                new_decision=self._decide_for(self.row.changed(values_of(way))),
            )
            for way in ways_to_clear(self.ruleset, self.row, kept)
        ]

    @cached_property
    def _read(self) -> set[str]:
        return {name for rule in self.ruleset for name in rule.columns}

    @cached_property
    def _feeding(self) -> frozenset[str]:
        return feeding_columns(self.row.stored, self._read)

    def _decide_for(self, row: Row) -> Decision:
        return self._decide(np.flatnonzero(self.ruleset.fires(row)[0]).tolist())

    def _decide(self, positions: list[int]) -> Decision:
        ruleset, fired = self.ruleset, self._as_fired(positions)
        decision = Decision(flagged=bool(ruleset.flags_of(fired)[0]))
        if ruleset.shape == "scorecard":
            decision.score = int(ruleset.scores_of(fired)[0])
            if ruleset.scale:
                decision.scaled_score = ruleset.scale.scaled(decision.score)
            if ruleset.calibration:
                decision.probability = rounded(float(ruleset.calibration.probability(decision.score)))
        if ruleset.shape == "first_match" and positions:
            decision.deciding_rule = self._rule_id(positions[0])
        if positions:
            first, *later = (ruleset.rules[position] for position in positions)
            decision.rule_name, decision.action = first.name, first.action
            if first.exempts and not all(rule.exempts for rule in later):
                decision.exempted_by = first.name or self._rule_id(positions[0])
        if ruleset.covers_all_classes and positions:
            decision.predicted_class = ruleset.rules[positions[0]].target_class
        return decision

    def _check(self, rule: Rule, condition: Condition) -> Check:
        names, cells = condition.columns, self.row.cells
        if isinstance(condition, Linear):
            # The missing ones first, since they decide.
            names = tuple(sorted(names, key=lambda name: cells[name] is not None)[:_MOST_VALUES])
        values = {name: _shown(cells[name]) for name in names}
        degree = rounded(membership(condition, self.row)) if rule.is_fuzzy else None
        check = Check(condition=condition.render(rule.style), values=values, membership=degree)
        if isinstance(condition, Linear):
            total = float(condition.values(self.row)[0])
            check.computed = "missing" if math.isnan(total) else _shown(total)
            check.more_values = len(condition.columns) - len(names) or None
        return check

    def _rule_id(self, position: int) -> str:
        return self.entry.rule_id(self.ruleset.ruleset_id, position)


def _fill(answer: Explanation, firings: list[_Firing]) -> None:
    """Add what fits: sets that decide the row first, and fired rules before near misses, from each set in turn."""
    firings = sorted(firings, key=lambda each: not (each.decision.flagged or each.decision.exempted_by))
    for firing in firings[:_SETS_WITH_REASONS]:
        firing.head.reasons, firing.head.to_clear = firing.reasons(), firing.ways_to_clear()
    steps: list[tuple[_Firing, int | None]] = [(firing, None) for firing in firings[:_SETS_ALWAYS_SHOWN]]
    for group in ("fired", "missed"):
        turns = [(turn, each, place) for each in firings for turn, place in enumerate(getattr(each, group))]
        steps += [(firing, place) for _, firing, place in sorted(turns, key=lambda step: step[0])]
    steps += [(firing, None) for firing in firings[_SETS_ALWAYS_SHOWN:]]
    items = ((firing.head, None if position is None else firing.card(position)) for firing, position in steps)
    # An empty list is not sent, so the names of each set's two lists are not in the size of its head.
    list_names = min(len(firings), _MOST_HEADS) * len('"fired":[],"near_misses":[],')
    room = EXPLANATION_BYTES - RESERVED_BYTES - json_size(answer) - list_names
    page = fit(items, room, parts=lambda item: item)
    for head, card in page.items:
        if isinstance(card, NearMiss):
            head.near_misses.append(card)
        elif card:
            head.fired.append(card)
    shown = {firing for firing, _ in steps[: len(page.items)]}
    answer.rulesets = [firing.head for firing in firings if firing in shown]
    answer.message = _message(firings, answer.rulesets, is_whole=not page.has_more)


def _message(firings: list[_Firing], shown: list[ExplainedSet], *, is_whole: bool) -> str:
    exempting = sum(bool(each.decision.exempted_by) for each in firings)
    message = (
        f"Sets that flag the row: {sum(each.decision.flagged for each in firings)} of {len(firings)}. "
        f"{f'Sets that exempt it: {exempting}. ' if exempting else ''}"
        f"Rules that fire: {sum(len(each.fired) for each in firings)}. "
        f"Missed by one condition: {sum(len(each.missed) for each in firings)}."
    )
    if any(each.reasons() for each in firings[_SETS_WITH_REASONS:]):
        message += f" Only the first {_SETS_WITH_REASONS} sets show reasons."
    if is_whole:
        return message
    return (
        f"{message} There is room for {len(shown)} of the sets, {sum(len(each.fired) for each in shown)} fired "
        f"rules and {sum(len(each.near_misses) for each in shown)} near misses."
        + (" Give a ruleset_id to see more of one set." if len(firings) > 1 else "")
    )


def _unseen_labels(conditions: Sequence[Condition], row: Row) -> Iterator[str]:
    parts = [part for each in conditions for part in (each.parts if isinstance(each, InTuples) else [each])]
    names = (
        part if isinstance(part, str) else part.column
        for part in parts
        if isinstance(part, str | InSet | FuzzyLabel)
    )
    for name in dict.fromkeys(names):
        if (label := row.cells[name]) is not None and not row.stored.has_seen(name, label):
            hint = suggestion(str(label), map(str, row.some_values(name)))
            yield f"No stored row has {_shown(label)!r} in {name!r}, so it fails `in` and passes `not in`.{hint}"


def _shown(cell: object) -> Label | None:
    """Shorten a long cell, and write infinity as text, since JSON would show it as a missing value."""
    if isinstance(cell, list):
        rest = f", ... {len(cell) - _MOST_VALUES:,} more" if len(cell) > _MOST_VALUES else ""
        return f"[{', '.join(map(str, cell[:_MOST_VALUES]))}{rest}]"
    if not isinstance(cell, Label | None):
        cell = str(cell)
    if isinstance(cell, str) and len(cell) > _LONGEST_VALUE:
        return cell[:_LONGEST_VALUE] + "..."
    return str(cell) if isinstance(cell, float) and math.isinf(cell) else cell


def _row_evidence(ruleset: RuleSet, row: Row) -> RowEvidence | None:
    if not any(rule.class_shares for rule in ruleset):
        return None
    labels, evidence = rule_evidence(ruleset.rules, row)
    classes = [
        ClassEvidence(label=label, belief=rounded(belief) or 0, plausibility=rounded(plausibility) or 0)
        for label, belief, plausibility in zip(
            labels, evidence.belief[0], evidence.plausibility[0], strict=True
        )
    ]
    classes.sort(key=lambda each: -each.belief)
    return RowEvidence(ignorance=rounded(evidence.ignorance[0]) or 0, classes=classes[:_MOST_CLASSES])
