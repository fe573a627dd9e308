"""Building the published sets of the manual rules that are kept, and keeping their p-values current."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache

from pydantic import TypeAdapter

from rulewood.cache import ID_DIGITS
from rulewood.errors import RulewoodError, listing
from rulewood.hashing import content_hash
from rulewood.rules import Columns, Condition, Label, Rule, RuleSet
from rulewood.scoring.evaluate import Counts
from rulewood.scoring.truth import coded_labels, make_truth
from rulewood_sql.books.evidence import TEST, Evidence
from rulewood_sql.books.judging import ENGINE, judge, manual_set, rules_tried, with_numbers, with_tries
from rulewood_sql.store.catalog import Catalog, Entry, ManualRule, Published
from rulewood_sql.store.folder import Store
from rulewood_sql.store.model import StoredModel
from rulewood_sql.store.sources import open_source

_VERDICT_FIELDS = ("holds_up", "p_value", "p_adjusted", "reliable")


@cache
def conditions_json() -> TypeAdapter[tuple[Condition, ...]]:
    return TypeAdapter(tuple[Condition, ...])


def rule_of(kept: ManualRule) -> Rule:
    return Rule(conditions_json().validate_json(kept.conditions), kept.target_class)


def is_same(one: Rule, other: Rule) -> bool:
    return one.target_class == other.target_class and set(one.conditions) == set(other.conditions)


def why_unusable(evidence: Evidence, kept: ManualRule) -> str | None:
    """Say why a kept rule does not fit the model that replaced its own. None if it fits."""
    rule, record, value = rule_of(kept), evidence.record, kept.value
    amounts = list(filter(None, [value.weight_column, value.value_column]))
    if gone := [name for name in rule.columns if name not in evidence.readable]:
        reason = f"The model has no feature {listing(gone)}."
    elif gone := [name for name in amounts if name not in record.source_columns]:
        reason = f"The model has no column {listing(gone)}."
    elif kept.target_class not in record.labels:
        reason = f"The model has no class {kept.target_class!r}."
    else:
        try:
            columns = Columns(evidence.frame([*rule.columns, *amounts]))
            rule.fires(columns)
            make_truth(columns, coded_labels(evidence.labels, record.labels, kept.target_class), value)
            return None
        except RulewoodError as error:
            reason = str(error)
    return f"The manual rule {kept.where[:100]!r} is kept but not published. {reason}"


def with_manual_sets(model: StoredModel) -> Entry:
    """Measure and judge the kept rules on the model's present rows, and cache a set for each class."""
    entry, evidence = model.entry, Evidence(model)
    reasons = {kept.number: why_unusable(evidence, kept) for kept in entry.manual}
    by_class: dict[Label, list[ManualRule]] = {}
    for kept in entry.manual:
        if not reasons[kept.number]:
            label = model.record.labels[model.record.labels.index(kept.target_class)]
            by_class.setdefault(label, []).append(kept)
    published = [held for held in entry.published if held.engine != ENGINE]
    manual = {kept.number: kept for kept in entry.manual}
    for label, members in by_class.items():
        ruleset, judged = _kept_set(evidence, label, members, [*filter(None, reasons.values())])
        plain = replace(ruleset, rules=tuple(replace(r, p_adjusted=None, reliable=None) for r in ruleset))
        ruleset = replace(ruleset, ruleset_id=content_hash(plain.to_json())[:ID_DIGITS])
        model.keep_cached([ruleset])
        published.append(Published.of(ruleset))
        manual |= {kept.number: kept for kept in judged}
    return entry.model_copy(update={"published": tuple(published), "manual": tuple(manual.values())})


def _kept_set(
    evidence: Evidence, label: Label, members: Sequence[ManualRule], notes: list[str]
) -> tuple[RuleSet, list[ManualRule]]:
    """Build one class's set in one pass over the rows. Also returns its rules with where each was judged."""
    value = members[-1].value
    ruleset = manual_set(
        evidence, [replace(rule_of(kept), target_class=label) for kept in members], label, value
    )
    [counts] = open_source(evidence.model).count([ruleset])
    rules, judged = [], []
    measured = with_numbers(ruleset, counts)
    for position, (rule, kept) in enumerate(zip(measured, members, strict=True)):
        alone = manual_set(evidence, [ruleset.rules[position]], label, value)
        # A rule picked after a look at the old Test labels may find those rows among the new Test rows.
        judgement = judge(evidence, alone, _of_rule(counts, position), on_test=kept.judged_on == TEST)
        judged.append(kept.model_copy(update={"judged_on": judgement and judgement.judged_on}))
        if judgement is None:
            notes.append(f"Rule {rule.rank} has no verdict until score_data brings new labelled rows.")
        else:
            rule = replace(rule, **{name: getattr(judgement.rule, name) for name in _VERDICT_FIELDS})
            notes += judgement.notes
            if judgement.judged_on != TEST:
                notes.append(f"The verdict of rule {rule.rank} rests on the batch {judgement.judged_on!r}.")
        rules.append(rule)
    return replace(measured, rules=tuple(rules), notes=tuple(dict.fromkeys(notes))), judged


def _of_rule(counts: Counts, position: int) -> Counts:
    train, test = (
        tally and replace(tally, fired=tally.fired[:, [position]]) for tally in (counts.train, counts.test)
    )
    return replace(counts, train=train, test=test)


def with_current_p_values(store: Store, catalog: Catalog) -> Catalog:
    """Adjust every model's published manual rules for the rules tried by now. No rule is counted again."""
    for entry in catalog.models:
        # A model's damaged files are for its own calls to report.
        with suppress(RulewoodError):
            if entry.manual:
                catalog = catalog.with_entry(_with_current_p_values(StoredModel(store, entry)))
    return catalog


def _with_current_p_values(model: StoredModel) -> Entry:
    entry, evidence = model.entry, Evidence(model)
    rows = {kept.judged_on for kept in entry.manual if kept.judged_on}
    tried = {name: rules_tried(evidence, entry.batch(name)) for name in rows}
    tries = {
        (kept.target_class, frozenset(rule_of(kept).conditions)): tried[kept.judged_on]
        for kept in entry.manual
        if kept.judged_on
    }

    def current(rule: Rule) -> Rule:
        if rule.p_adjusted is None:
            return rule
        now = with_tries(rule, tries.get((rule.target_class, frozenset(rule.conditions)), 0))
        # A stored verdict stands until the count grows. A damaged ledger counts none.
        return now if (now.p_adjusted or 0) > rule.p_adjusted else rule

    fresh = {
        ruleset.ruleset_id: Published.of(replace(ruleset, rules=tuple(map(current, ruleset))))
        for ruleset in model.published()
        if ruleset.engine == ENGINE
    }
    return entry.model_copy(
        update={"published": tuple(fresh.get(held.ruleset_id, held) for held in entry.published)}
    )
