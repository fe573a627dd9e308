"""`test_rule`: the numbers and the verdict of a rule that someone wrote, beside the mined ones."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rulewood.arrays import Bools
from rulewood.config import Value
from rulewood.errors import RulewoodError, listing
from rulewood.frames.targets import find_class
from rulewood.rules import Rule, RuleSet
from rulewood.rules.ruleset import first_fired
from rulewood.scoring.additions import addition_of
from rulewood.scoring.evaluate import Counts
from rulewood.scoring.tally import Tally
from rulewood_sql.books.evidence import TEST, Evidence
from rulewood_sql.books.judging import ENGINE, Judgement, judge, manual_set, with_numbers
from rulewood_sql.books.language import read_rule, unseen_label_notes
from rulewood_sql.books.sets import conditions_json, is_same, rule_of, why_unusable, with_manual_sets
from rulewood_sql.operations.get_rules import with_settings
from rulewood_sql.operations.publishing import open_model, publish
from rulewood_sql.results.replies import Added, Label, Numbers, rounded
from rulewood_sql.results.tested_rule import Addition, SimilarRule, TestedRule
from rulewood_sql.store.catalog import Entry, ManualRule
from rulewood_sql.store.folder import Store
from rulewood_sql.store.model import StoredModel
from rulewood_sql.store.sources import open_source

_MOST_SIMILAR = 3
_MOST_UNUSABLE = 3
_TEXT_CHARS = 600
_AMOUNTS = {"weight_column", "value_column", "gain_per_tp", "cost_per_fp"}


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
        rule = Rule(read_rule(evidence, where), _class(model, target_class))
        label, others = rule.target_class, _compared_sets(model, rule.target_class, ruleset_id)
        value = _value(model, others, amounts)
        alone = manual_set(evidence, [rule], label, value)
        # A tally of the rule together with a set's rules shows where they overlap.
        together = [manual_set(evidence, [rule, *other], label, value) for other in others]
        counts, *compared = open_source(model).count([alone, *together])
        [numbers] = with_numbers(alone, counts)
        judgement = judge(evidence, alone, counts)
        unusable = filter(None, [why_unusable(evidence, kept) for kept in model.entry.manual])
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
            *list(unusable)[:_MOST_UNUSABLE],
        ],
    )
    _add_verdict(result, model.entry, judgement)
    _add_place(result, _publish(model, _as_kept(where, rule, value, judgement) if keep else None), rule)
    return result


def _compared_sets(model: StoredModel, label: Label, ruleset_id: str | None) -> list[RuleSet]:
    rulesets = model.rulesets(ruleset_id)
    if ruleset_id is not None and rulesets[0].target_class not in (None, label):
        raise RulewoodError(
            f"The set {ruleset_id} is about the class {rulesets[0].target_class!r}. Pass that as target_class."
        )
    return [each for each in rulesets if each.rules and each.target_class in (None, label)]


def _amounts(value: Value) -> dict[str, Any]:
    return value.model_dump(include=_AMOUNTS, exclude_defaults=True)


def _value(model: StoredModel, others: Sequence[RuleSet], given: Mapping[str, Any]) -> Value:
    """Lay the given settings over those of the first compared set that has any."""
    followed = next(filter(None, (_amounts(each.config.value) for each in others)), {})
    settings = followed | {name: setting for name, setting in given.items() if setting is not None}
    for name in ("weight_column", "value_column"):
        column = settings.get(name)
        settings[name] = model.record.named_column(name, column) if column else None
    if given.get("cost_per_fp") is None and not (settings["value_column"] or settings.get("gain_per_tp")):
        settings["cost_per_fp"] = 0
    return with_settings(None, settings).value


def _value_notes(value: Value, others: Sequence[RuleSet], keep: bool) -> list[str]:
    used = _amounts(value)
    settings = ", ".join(f"{name}={setting!r}" for name, setting in used.items()) or "no weights or values"
    notes = [f"Measured with {settings}."] if used else []
    differing = [each for each in others if _amounts(each.config.value) != used]
    if keep and any(each.engine == ENGINE for each in differing):
        notes.append(f"All kept rules of this class are now measured with {settings}.")
    if ids := [each.ruleset_id for each in differing if not (keep and each.engine == ENGINE)]:
        notes.append(
            f"The published numbers of {listing(ids, 3)} rest on other weights or values than these."
        )
    return notes


def _class(model: StoredModel, wanted: Label | None) -> Label:
    record = model.record
    if wanted is not None:
        return find_class(wanted, record.labels)
    if record.positive_label is None:
        raise RulewoodError(
            f"Say which class the rule is for: set target_class to one of {listing(record.labels)}."
        )
    return record.positive_label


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
            is_rival = other.conditions and other.target_class == label and ruleset.engine != ENGINE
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


def _as_kept(where: str, rule: Rule, value: Value, judgement: Judgement | None) -> ManualRule:
    return ManualRule(
        where=where,
        conditions=conditions_json().dump_json(rule.conditions).decode(),
        target_class=rule.target_class,
        judged_on=judgement and judgement.judged_on,
        number=0,
        value=value,
    )


def _publish(model: StoredModel, new: ManualRule | None) -> StoredModel:
    """Keep a new rule, if any. Publishing also adjusts all kept rules for the one that was just tried."""
    store, name = model.store, model.entry.name
    if new is None and not any(entry.manual for entry in store.catalog().models):
        return model
    with store.locked() as catalog:
        entry = catalog.entry(name)
        if entry.content_id != model.entry.content_id:
            raise RulewoodError(f"The model {name!r} was replaced while the rule was measured. Call again.")
        if new is not None:
            entry = _with_kept(entry, new)
        # A kept rule that has no verdict may just have been given one.
        if new is not None or any(kept.judged_on is None for kept in entry.manual):
            entry = with_manual_sets(model.with_entry(entry))
        publish(store, catalog, catalog.with_entry(entry))
        return model.with_entry(store.catalog().entry(name))


def _with_kept(entry: Entry, new: ManualRule) -> Entry:
    """Add a rule unless it is kept already, and give its weights and values to the others of its class."""
    manual = [
        kept.model_copy(update={"value": new.value}) if kept.target_class == new.target_class else kept
        for kept in entry.manual
    ]
    if not any(is_same(rule_of(new), rule_of(kept)) for kept in manual):
        manual.append(new.model_copy(update={"number": 1 + max((kept.number for kept in manual), default=0)}))
    return entry.model_copy(update={"manual": tuple(manual)})


def _add_place(result: TestedRule, model: StoredModel, rule: Rule) -> None:
    entry = model.entry
    for ruleset in model.published() if entry.manual else ():
        for position, other in enumerate(ruleset):
            if ruleset.engine == ENGINE and is_same(rule, other):
                result.ruleset_id = ruleset.ruleset_id
                result.rule_id = entry.rule_id(ruleset.ruleset_id, position)
                result.message += f" It is kept in {entry.table('rules')}, under the engine {ENGINE!r}."
