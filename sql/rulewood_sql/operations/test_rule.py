"""`test_rule`: the numbers and the verdict of a rule that someone wrote, beside the mined ones."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rulewood.arrays import Bools
from rulewood.config import Value
from rulewood.config.keywords import with_settings
from rulewood.errors import RulewoodError, listing
from rulewood.formatting import percent
from rulewood.rules import Rule, RuleSet
from rulewood.rules.numbers import Metrics
from rulewood.rules.ruleset import first_fired
from rulewood.scoring.additions import addition_of
from rulewood.scoring.evaluate import Counts, evaluate
from rulewood.scoring.tally import Tally
from rulewood_sql.books.editing import check_size, free_name
from rulewood_sql.books.evidence import Evidence
from rulewood_sql.books.judging import Judgement, judge, written_set
from rulewood_sql.books.language import read_rule, unseen_label_notes
from rulewood_sql.books.settings import amounts_text, chosen_class, followed_amounts
from rulewood_sql.operations.publishing import open_model, publish, with_books
from rulewood_sql.results.replies import Added, Label, Numbers, rounded
from rulewood_sql.results.tested_rule import Addition, SimilarRule, TestedRule
from rulewood_sql.store.book_files import conditions_text, is_same, rule_of, stored_rules, with_version
from rulewood_sql.store.book_records import MANUAL, TEST, BookRule, lasting_name
from rulewood_sql.store.catalog import Entry
from rulewood_sql.store.folder import Store
from rulewood_sql.store.model import StoredModel
from rulewood_sql.store.sources import open_source

_MOST_SIMILAR = 3
_MOST_UNUSABLE = 3
_TEXT_CHARS = 600


def test_rule(
    store: Store,
    name: str,
    where: str,
    *,
    keep: bool,
    target_class: Label | None,
    ruleset_id: str | None,
    amounts: Mapping[str, Any],
) -> TestedRule:
    """`amounts` has the weight and value settings, each None to follow the set that the rule is compared with."""
    model = open_model(store, name)
    evidence = Evidence(model)
    with model.reading():
        rule = Rule(read_rule(evidence, where), chosen_class(model.record, target_class))
        label, others = rule.target_class, _compared_sets(model, rule.target_class, ruleset_id)
        followed = followed_amounts(model.record, (each.config.value for each in others), amounts)
        value = with_settings(None, followed).value
        alone = written_set(evidence, [rule], label, value)
        # A tally of the rule together with a set's rules shows where they overlap.
        together = [written_set(evidence, [rule, *other], label, value) for other in others]
        counts, *compared = open_source(model).count([alone, *together])
        [numbers] = evaluated = evaluate(alone, counts)
        judgement = judge(evidence, evaluated, counts, {0: True}).get(0)
    unusable = [problem for book in model.entry.books if book.is_manual for problem in book.problems]
    result = TestedRule(
        model=model.entry.name,
        text=_short(model.worded(alone).rules[0].text),
        target_class=label,
        train=Numbers.of(numbers.train),
        test=Numbers.of(numbers.test),
        similar=_similar(model.entry, label, others, compared),
        adds=[_addition(other, label, counted) for other, counted in zip(others, compared, strict=True)],
        notes=[
            *unseen_label_notes(evidence, rule.conditions),
            *_value_notes(value, others, keep),
            *unusable[:_MOST_UNUSABLE],
        ],
    )
    _add_verdict(result, model.entry, judgement)
    result.message += _weak_additions(result, numbers.test or numbers.train)
    _add_place(result, _publish(model, _as_kept(model, where, rule, value) if keep else None), rule)
    return result


def _compared_sets(model: StoredModel, label: Label, ruleset_id: str | None) -> list[RuleSet]:
    rulesets = model.predicting(ruleset_id, "A comparison")
    if ruleset_id is not None and all(each.target_class not in (None, label) for each in rulesets):
        raise RulewoodError(
            f"The set {ruleset_id} is about the class {rulesets[0].target_class!r}. Pass that as target_class."
        )
    return [each for each in rulesets if each.rules and each.target_class in (None, label)]


def _value_notes(value: Value, others: Sequence[RuleSet], keep: bool) -> list[str]:
    used, settings = value.amounts, amounts_text(value)
    notes = [f"Measured with {settings}."] if used else []
    differing = [each for each in others if each.config.value.amounts != used]
    if keep and any(each.engine == MANUAL for each in differing):
        notes.append(f"All kept rules of this class are now measured with {settings}.")
    if ids := [each.ruleset_id for each in differing if not (keep and each.engine == MANUAL)]:
        notes.append(
            f"The published numbers of {listing(ids, 3)} rest on other weights or values than these."
        )
    return notes


def _short(text: str) -> str:
    return text if len(text) <= _TEXT_CHARS else f"{text[:_TEXT_CHARS]}..."


def _similar(
    entry: Entry, label: Label, others: Sequence[RuleSet], compared: Sequence[Counts]
) -> list[SimilarRule]:
    """Find the mined rules that share the most Train rows with the rule, which is each tally's first."""
    similar: dict[str, SimilarRule] = {}
    for ruleset, counts in zip(others, compared, strict=True):
        assert counts.train is not None
        rows, (own, *columns) = counts.train.rows, counts.train.fired.T
        for position, (other, theirs) in enumerate(zip(ruleset, columns, strict=True)):
            is_rival = other.conditions and other.target_class == label and ruleset.engine != MANUAL
            if is_rival and (overlap := _share(rows[own & theirs].sum(), rows[own | theirs].sum())):
                rule_id = entry.rule_id(ruleset.ruleset_id, position)
                card = SimilarRule(rule_id=rule_id, text=_short(other.text), overlap=overlap)
                similar.setdefault(other.text, card)
    return sorted(similar.values(), key=lambda each: -(each.overlap or 0))[:_MOST_SIMILAR]


def _addition(ruleset: RuleSet, label: Label, counts: Counts) -> Addition:
    assert counts.train is not None
    return Addition(
        ruleset_id=ruleset.ruleset_id,
        kind=ruleset.kind,
        engine=ruleset.engine,
        train=_added(ruleset, label, counts.train),
        test=None if counts.test is None else _added(ruleset, label, counts.test),
    )


def _added(ruleset: RuleSet, label: Label, tally: Tally) -> Added:
    theirs = tally.fired[:, 1:]
    flagged = _flags(ruleset, theirs, label)
    decided = flagged if ruleset.covers_all_classes else ruleset.decides_of(theirs)
    addition = addition_of(tally, flagged, decided, tally.fired[:, 0], ruleset.config.wilson)
    return Added.of(addition.added, addition.before.recall)


def _flags(ruleset: RuleSet, fired: Bools, label: Label) -> Bools:
    if not ruleset.covers_all_classes:
        return ruleset.flags_of(fired)
    return np.array([*(rule.target_class == label for rule in ruleset), False])[first_fired(fired)]


def _share(part: float, whole: float) -> float | None:
    return rounded(part / whole) if whole else None


def _add_verdict(result: TestedRule, entry: Entry, judgement: Judgement | None) -> None:
    if judgement is None:
        why = (
            "a query has read the held-out labels, and a rule picked after a look at them passes even on noise"
            if result.test
            else "there are no held-out labels that are still unread"
        )
        result.message = (
            f"No verdict: {why}. Give score_data new labelled rows and test the rule again; a kept rule is "
            f"judged as they arrive. Explore {entry.table('train')} to keep labels unread."
        )
        return
    rule, name = judgement.rule, judgement.judged_on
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


def _weak_additions(result: TestedRule, whole: Metrics | None) -> str:
    """A rule can owe all of its precision to rows that a published set flags already."""
    if whole is None or whole.base_rate is None or (whole.precision or 0) <= whole.base_rate:
        return ""
    side, clauses = "Test" if result.test else "Train", []
    for each in result.adds:
        added, called = each.test or each.train, f"the {each.engine} set {each.ruleset_id}"
        if not added.support:
            clauses.append(f"to {called} it adds no {side} row")
        elif (added.precision or 0) < whole.base_rate:
            clauses.append(
                f"to {called} it adds {added.support:,} {side} row{'s' * (added.support > 1)} with precision "
                f"{percent(added.precision)}, under the base rate of {percent(whole.base_rate)}"
            )
    return f" But {'; and '.join(clauses[:_MOST_SIMILAR])}." if clauses else ""


def _as_kept(model: StoredModel, where: str, rule: Rule, value: Value) -> BookRule:
    return BookRule(
        name=lasting_name(where),
        where=where,
        conditions=conditions_text(rule.conditions),
        target_class=rule.target_class,
        value=value,
        reads_as_mined=True,
        read_for=model.entry.content_id,
    )


def _publish(model: StoredModel, new: BookRule | None) -> StoredModel:
    """Keep a new rule, if any. Publishing also adjusts the rules of all books for the one that was just tried."""
    store, name = model.store, model.entry.name
    if new is None and not any(entry.books for entry in store.catalog().models):
        return model
    with store.locked() as catalog:
        entry = catalog.entry(name)
        if entry.content_id != model.entry.content_id:
            raise RulewoodError(f"The model {name!r} was replaced while the rule was measured. Call again.")
        # A kept rule that has no verdict may just have been given one.
        stale = {book.name for book in entry.books if book.is_manual and None in book.judged_on.values()}
        if new is not None:
            entry, stale = _with_kept(store, entry, new), {MANUAL}
        publish(store, catalog, catalog.with_entry(with_books(store, entry, stale)))
        return model.with_entry(store.catalog().entry(name))


def _with_kept(store: Store, entry: Entry, new: BookRule) -> Entry:
    """Add a rule to `manual` unless it is there, and give its weights and values to the others of its class."""
    earlier = stored_rules(store, book) if (book := entry.book(MANUAL)) else ()
    rules = [
        kept.model_copy(update={"value": new.value}) if kept.target_class == new.target_class else kept
        for kept in earlier
    ]
    if not any(is_same(rule_of(new), rule_of(kept)) for kept in rules):
        name = free_name(new.name, {kept.name.casefold(): kept for kept in rules})
        rules.append(new.model_copy(update={"name": name}))
        check_size(len(rules))
    return (
        entry
        if rules == list(earlier)
        else entry.with_book(with_version(store, book, MANUAL, rules, earlier))
    )


def _add_place(result: TestedRule, model: StoredModel, rule: Rule) -> None:
    entry = model.entry
    for ruleset in model.published() if entry.book(MANUAL) else ():
        for position, other in enumerate(ruleset):
            if ruleset.engine == MANUAL and is_same(rule, other):
                result.ruleset_id = ruleset.ruleset_id
                result.rule_id = entry.rule_id(ruleset.ruleset_id, position)
                result.message += f" It is kept in {entry.table('rules')}, under the engine {MANUAL!r}."
