"""`test_rule`: the numbers and the verdict of a rule that someone wrote, beside the mined ones."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from rulewood.arrays import Bools
from rulewood.errors import RulewoodError, listing, suggestion
from rulewood.frames.features import Feature
from rulewood.frames.targets import NO_LABEL, find_class
from rulewood.rules import Columns, Condition, InTuples, Linear, Rule, RuleSet
from rulewood_sql.manual.evidence import TEST, Judge
from rulewood_sql.manual.sets import (
    ENGINE,
    Judgement,
    columns_of,
    conditions_json,
    judge,
    measured,
    rule_of,
    why_unusable,
    with_manual_sets,
)
from rulewood_sql.operations.publishing import open_model, publish
from rulewood_sql.results.replies import Label, Numbers, rounded
from rulewood_sql.results.tested_rule import Added, Addition, SimilarRule, TestedRule
from rulewood_sql.sqltext.parsing import EXAMPLE, UnknownColumn, parse_where
from rulewood_sql.sqltext.targets import described_column
from rulewood_sql.store.catalog import Entry, ManualRule
from rulewood_sql.store.folder import Store
from rulewood_sql.store.model import StoredModel

__all__ = ["TestedRule", "test_rule"]

_MOST_SIMILAR = 3
_MOST_UNUSABLE = 3
_TEXT_CHARS = 600
# Publishing copies the database. Past this size a growing count does so only when it changes `reliable`.
_CHEAP_DATABASE_BYTES = 32 << 20


def test_rule(
    store: Store, model: str, where: str, *, keep: bool, target_class: Label | None, ruleset_id: str | None
) -> TestedRule:
    stored = Judge(open_model(store, model))
    try:
        rule = Rule(_conditions(stored, where), _class(stored, target_class))
        others = stored.folder.rulesets(ruleset_id)
        if ruleset_id is not None and others[0].target_class not in (None, rule.target_class):
            raise RulewoodError(
                f"The set {ruleset_id} is about the class {others[0].target_class!r}. Pass that as target_class."
            )
        numbers = measured(stored, [rule], rule.target_class).rules[0]
        result = TestedRule(
            model=stored.entry.name,
            text=_short(rule.text),
            target_class=rule.target_class,
            train=Numbers.of(numbers.train),
            test=Numbers.of(numbers.test),
        )
        _compare(result, stored, rule, others)
        judgement = judge(stored, rule)
        reasons = [why_unusable(stored, kept) for kept in stored.entry.manual]
    except OSError:
        store.record(stored.entry)  # Explains a folder that another process has just replaced.
        raise
    result.notes += [reason for reason in reasons if reason][:_MOST_UNUSABLE]
    _add_verdict(result, stored, judgement)
    entry = _publish(stored, _as_kept(where, rule, judgement) if keep else None)
    _add_place(result, store, entry, rule)
    return result


def _conditions(stored: Judge, where: str) -> tuple[Condition, ...]:
    """The text names columns as the tables do, and a rule as the source does."""
    own_name = {stored.record.renamed_columns.get(name, name): name for name in stored.features}
    named = {name: own for name, own in own_name.items() if name.lower().replace('"', '""') in where.lower()}
    frame = stored.folder.frame(named.values())
    columns = {
        name: described_column(frame[named[name]]) if name in named else Feature(name) for name in own_name
    }
    try:
        conditions = parse_where(where, columns)
    except UnknownColumn as error:
        raise RulewoodError(
            f"A rule reads only the model's feature columns, and {error.name[:100]!r} is not one."
            f"{suggestion(error.name, columns)} They are {listing(columns, 30)}. {EXAMPLE}"
        ) from None
    if not conditions:
        raise RulewoodError(f"This condition is true of every row. {EXAMPLE}")
    return tuple(_renamed(condition, own_name) for condition in conditions)


def _renamed(condition: Condition, names: Mapping[str, str]) -> Condition:
    if isinstance(condition, InTuples):
        parts = (
            names[part] if isinstance(part, str) else replace(part, column=names[part.column])
            for part in condition.parts
        )
        return replace(condition, parts=tuple(parts))
    assert not isinstance(condition, Linear), "The parser reads no sums."
    return replace(condition, column=names[condition.column])


def _class(stored: Judge, wanted: Label | None) -> Label:
    record = stored.record
    if wanted is not None:
        return find_class(wanted, record.labels)
    if record.positive_label is None:
        raise RulewoodError(
            f"Say which class the rule is for: set target_class to one of {listing(record.labels)}."
        )
    return record.positive_label


def _short(text: str) -> str:
    return text if len(text) <= _TEXT_CHARS else f"{text[:_TEXT_CHARS]}..."


def _compare(result: TestedRule, stored: Judge, rule: Rule, rulesets: Sequence[RuleSet]) -> None:
    """Fill in the closest rules, and what the rule adds to each set that can flag its class."""
    label = rule.target_class
    rulesets = [each for each in rulesets if each.rules and each.target_class in (None, label)]
    sides = stored.sides(columns_of([rule, *(other for each in rulesets for other in each)]))
    columns = [Columns(rows.frame) for rows in sides]
    known = [rows.labels != NO_LABEL for rows in sides]
    positive = [rows.labels == stored.record.labels.index(label) for rows in sides]
    covered = [rule.fires(cells) & labelled for cells, labelled in zip(columns, known, strict=True)]
    similar: dict[str, SimilarRule] = {}
    for ruleset in rulesets:
        train, test = (
            _added(covered[side], _flags(ruleset, columns[side], label), positive[side]) for side in (0, 1)
        )
        about = {"ruleset_id": ruleset.ruleset_id, "kind": ruleset.kind, "engine": ruleset.engine}
        result.adds.append(Addition(**about, train=train, test=test if known[1].any() else None))
        for position, other in enumerate(ruleset):
            if other.conditions and other.target_class == label and ruleset.engine != ENGINE:
                theirs = other.fires(columns[0]) & known[0]
                if overlap := _share((theirs & covered[0]).sum(), (theirs | covered[0]).sum()):
                    rule_id = stored.entry.rule_id(ruleset.ruleset_id, position)
                    card = SimilarRule(rule_id=rule_id, text=_short(other.text), overlap=overlap)
                    similar.setdefault(other.text, card)
    result.similar = sorted(similar.values(), key=lambda each: -(each.overlap or 0))[:_MOST_SIMILAR]


def _flags(ruleset: RuleSet, columns: Columns, label: Label) -> Bools:
    if not ruleset.covers_all_classes:
        return ruleset.flags(columns)
    return np.array([*(rule.target_class == label for rule in ruleset), False])[ruleset.first_match(columns)]


def _added(covered: Bools, flagged: Bools, positive: Bools) -> Added:
    new = covered & ~flagged
    support, tp, before = int(new.sum()), int((new & positive).sum()), int((flagged & positive).sum())
    return Added(
        support=support,
        tp=tp,
        precision=_share(tp, support),
        recall_before=_share(before, positive.sum()),
        recall_after=_share(before + tp, positive.sum()),
    )


def _share(part: float, whole: float) -> float | None:
    return rounded(part / whole) if whole else None


def _add_verdict(result: TestedRule, stored: Judge, judgement: Judgement | None) -> None:
    if judgement is None:
        why = (
            "a query has read the held-out labels, and a rule picked after a look at them passes even on noise"
            if result.test
            else "there are no held-out labels that are still unread"
        )
        result.message = (
            f"No verdict: {why}. Give score_data new labelled rows and test the rule again; a kept rule is "
            f"judged as they arrive. Explore {stored.entry.table('train')} to keep labels unread."
        )
        return
    rule, name = judgement.rule, judgement.rows.name
    result.judged_on, result.rules_tried = name, judgement.rules_tried
    result.holds_up, result.reliable = rule.holds_up, rule.reliable
    result.p_value, result.p_adjusted = rounded(rule.p_value), rounded(rule.p_adjusted)
    result.batch = None if name == TEST else Numbers.of(rule.test)
    result.notes += judgement.notes
    rows = "the Test rows" if name == TEST else f"the new rows of batch {name!r}"
    verdict = "covers too few rows to tell" if rule.holds_up == "too_few_rows" else str(rule.holds_up)
    count = f"{judgement.rules_tried:,} rule{'s' * (judgement.rules_tried > 1)}"
    result.message = (
        f"On {rows} the rule {verdict.replace('_', ' ')}. With {count} tried on them, it is "
        f"{'' if rule.reliable else 'not '}reliable (adjusted p = {rule.p_adjusted:.3g})."
    )


def _is_same(one: Rule, other: Rule) -> bool:
    return one.target_class == other.target_class and set(one.conditions) == set(other.conditions)


def _as_kept(where: str, rule: Rule, judgement: Judgement | None) -> ManualRule:
    return ManualRule(
        where=where,
        conditions=conditions_json().dump_json(rule.conditions).decode(),
        target_class=rule.target_class,
        judged_on=None if judgement is None else judgement.rows.name,
        number=0,
    )


def _publish(stored: Judge, new: ManualRule | None) -> Entry:
    """Keep a new rule, and bring the kept rules of every model on the same rows up to the count."""
    store, name = stored.store, stored.entry.name
    if new is None and not any(entry.manual for entry in store.catalog().models):
        return stored.entry
    with store.locked() as catalog:
        entry = catalog.entry(name)
        if entry.content_id != stored.entry.content_id:
            raise RulewoodError(f"The model {name!r} was replaced while the rule was measured. Call again.")
        if new is not None and not any(_is_same(rule_of(new), rule_of(kept)) for kept in entry.manual):
            number = 1 + max((kept.number for kept in entry.manual), default=0)
            entry = entry.model_copy(
                update={"manual": (*entry.manual, new.model_copy(update={"number": number}))}
            )
        wanted, keys = catalog.with_entry(with_manual_sets(StoredModel(store, entry))), _keys(store, entry)
        for other in catalog.models:
            # Another model's damaged files are for its own calls to report.
            with suppress(RulewoodError):
                if other.name != name and other.manual and keys & _keys(store, other):
                    wanted = wanted.with_entry(with_manual_sets(StoredModel(store, other)))
        is_cheap = (catalog.database_stamp or (0,))[0] <= _CHEAP_DATABASE_BYTES
        if is_cheap or new is not None or _standing(wanted.models) != _standing(catalog.models):
            publish(store, catalog, wanted)
        return store.catalog().entry(name)


def _keys(store: Store, entry: Entry) -> set[str]:
    stored = Judge(StoredModel(store, entry))
    return {stored.key(batch) for batch in (None, *entry.batches) if batch is None or batch.n_labelled}


def _standing(entries: Sequence[Entry]) -> set[tuple[object, ...]]:
    return {(entry.name, held.ruleset_id, held.reliable) for entry in entries for held in entry.published}


def _add_place(result: TestedRule, store: Store, entry: Entry, rule: Rule) -> None:
    for ruleset in StoredModel(store, entry).published() if entry.manual else ():
        for position, other in enumerate(ruleset):
            if ruleset.engine == ENGINE and _is_same(rule, other):
                result.ruleset_id = ruleset.ruleset_id
                result.rule_id = entry.rule_id(ruleset.ruleset_id, position)
                result.message += f" It is kept in {entry.table('rules')}, under the engine {ENGINE!r}."
