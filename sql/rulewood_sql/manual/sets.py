"""Measuring and judging manual rules, and building the published sets of those that are kept."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

from pydantic import TypeAdapter

from rulewood.cache import ID_DIGITS, RuleCache
from rulewood.errors import RulewoodError, listing
from rulewood.frames.targets import NO_LABEL
from rulewood.hashing import content_hash
from rulewood.rules import Condition, Label, Rule, RuleSet
from rulewood.scoring.evaluate import evaluate
from rulewood.scoring.significance import with_adjusted_p
from rulewood_sql.manual.evidence import TEST, Evidence, Judge
from rulewood_sql.manual.ledger import Ledger
from rulewood_sql.store.catalog import Entry, ManualRule, Published
from rulewood_sql.store.model import StoredModel

ENGINE = "manual"


@dataclass(frozen=True)
class Judgement:
    rule: Rule
    """With its verdict, and as `test` its numbers on the rows that it was judged on."""
    rows: Evidence
    rules_tried: int
    notes: tuple[str, ...]


def measured(stored: Judge, rules: Sequence[Rule], target_class: Label) -> RuleSet:
    """The rules as a set with Train and Test numbers, and no verdicts."""
    ruleset = _as_set(stored, rules, target_class)
    ruleset = evaluate(ruleset, stored.counter(None, target_class).count(ruleset))
    return replace(ruleset, rules=tuple(replace(r, holds_up=None, p_value=None) for r in ruleset), notes=())


def judge(stored: Judge, rule: Rule, *, on_test: bool = True) -> Judgement | None:
    """Judge a rule where it was judged before, or else count it on rows whose labels no one has read."""
    ledger, unread = Ledger(stored.store), []
    for rows in _evidence(stored, rule.columns):
        side = stored.side(rows.rows, rule.target_class)
        # Two rules that pick the same rows for the same class are one test, however they are written.
        key = content_hash(rule.fires(side.columns)[side.labelled], side.label[side.labelled])[:16]
        spent = ledger.spent(rows.key)
        if key in spent.tried:
            return _judged(stored, rule, rows, len(spent.tried))
        if not spent.read and (on_test or rows.name != TEST):
            unread.append((rows, key, int(side.labelled.sum())))
    for rows, key, _ in sorted(unread, key=lambda each: (each[0].name != TEST, -each[2])):
        if ledger.admit(rows.key, key):
            return _judged(stored, rule, rows, len(ledger.spent(rows.key).tried))
    return None


def _evidence(stored: Judge, columns: Sequence[str]) -> Iterator[Evidence]:
    _, test = stored.sides(columns)
    seen = stored.record.kinds["business"].holdout_basis == "split_model_may_have_seen"
    if not seen and (test.labels != NO_LABEL).any():
        yield Evidence(None, stored.key(None), test)
    for batch in stored.entry.batches:
        if batch.n_labelled and ((rows := stored.of_batch(batch, columns)).labels != NO_LABEL).any():
            yield Evidence(batch, stored.key(batch), rows)


def _judged(stored: Judge, rule: Rule, rows: Evidence, rules_tried: int) -> Judgement:
    alone = replace(
        _as_set(stored, [rule], rule.target_class),
        holdout_basis="provided",
        group_column=stored.record.group_column,
    )
    alone = evaluate(alone, stored.counter(rows.batch, rule.target_class).count(alone))
    [found] = alone.rules
    assert found.p_value is not None
    found = with_adjusted_p(found, min(1.0, found.p_value * rules_tried), alone.config.wilson.alpha)
    return Judgement(found, rows, rules_tried, alone.notes)


def _as_set(stored: Judge, rules: Sequence[Rule], target_class: Label) -> RuleSet:
    source = stored.record.kinds["business"]
    return RuleSet(
        ruleset_id="",
        kind="business",
        engine=ENGINE,
        target_class=target_class,
        rules=tuple(replace(rule, rank=rank) for rank, rule in enumerate(rules, 1)),
        ordered=False,
        feature_columns=stored.features,
        holdout_basis=source.holdout_basis,
        # Not the model's own, or a superseded set could be asked for by id, with p-values for no count at all.
        fingerprint=content_hash(ENGINE, source.fingerprint),
    )


def columns_of(rules: Sequence[Rule]) -> list[str]:
    return list(dict.fromkeys(name for rule in rules for name in rule.columns))


@cache
def conditions_json() -> TypeAdapter[tuple[Condition, ...]]:
    return TypeAdapter(tuple[Condition, ...])


def rule_of(kept: ManualRule) -> Rule:
    return Rule(conditions_json().validate_json(kept.conditions), kept.target_class)


def why_unusable(stored: Judge, kept: ManualRule) -> str | None:
    """A sentence, if the model was replaced by one that the rule does not fit."""
    rule = rule_of(kept)
    if gone := [name for name in rule.columns if name not in stored.features]:
        reason = f"The model has no feature {listing(gone)}."
    elif kept.target_class not in stored.record.labels:
        reason = f"The model has no class {kept.target_class!r}."
    else:
        try:
            rule.fires(stored.folder.frame(rule.columns))
            return None
        except RulewoodError as error:
            reason = str(error)
    return f"The manual rule {kept.where[:100]!r} is kept but not published. {reason}"


def with_manual_sets(model: StoredModel) -> Entry:
    """The entry with a set for each class of its kept rules, measured on its present rows and put in the cache."""
    entry = model.entry
    published = [held for held in entry.published if held.engine != ENGINE]
    if not entry.manual:
        return entry.model_copy(update={"published": tuple(published)})
    stored, rule_cache = Judge(model), RuleCache(model.store.cache)
    manual, unusable = [], []
    by_class: dict[Label, list[tuple[Rule, Judgement | None]]] = {}
    for kept in entry.manual:
        if reason := why_unusable(stored, kept):
            manual.append(kept)
            unusable.append(reason)
            continue
        label = stored.record.labels[stored.record.labels.index(kept.target_class)]
        rule = replace(rule_of(kept), target_class=label)
        # A rule picked after a look at the old Test labels may find those rows among the new Test rows.
        judgement = judge(stored, rule, on_test=kept.judged_on == TEST)
        manual.append(kept.model_copy(update={"judged_on": judgement and judgement.rows.name}))
        by_class.setdefault(label, []).append((rule, judgement))
    for label, judged in by_class.items():
        ruleset = _kept_set(stored, label, judged, unusable)
        plain = replace(ruleset, rules=tuple(replace(r, p_adjusted=None, reliable=None) for r in ruleset))
        ruleset_id = content_hash(plain.to_json())[:ID_DIGITS]
        if rule_cache.get(ruleset_id) is None:
            rule_cache.put(replace(plain, ruleset_id=ruleset_id))
        published.append(Published.of(replace(ruleset, ruleset_id=ruleset_id)))
    return entry.model_copy(update={"published": tuple(published), "manual": tuple(manual)})


def _kept_set(
    stored: Judge, label: Label, judged: Sequence[tuple[Rule, Judgement | None]], notes: Sequence[str]
) -> RuleSet:
    ruleset = measured(stored, [rule for rule, _ in judged], label)
    rules, notes = [], list(notes)
    for rule, (_, judgement) in zip(ruleset, judged, strict=True):
        if judgement is None:
            rules.append(rule)
            notes.append(f"Rule {rule.rank} has no verdict until score_data brings new labelled rows.")
            continue
        verdict = ("holds_up", "p_value", "p_adjusted", "reliable")
        rules.append(replace(rule, **{name: getattr(judgement.rule, name) for name in verdict}))
        notes += judgement.notes
        if judgement.rows.name != TEST:
            notes.append(f"The verdict of rule {rule.rank} rests on the batch {judgement.rows.name!r}.")
    return replace(ruleset, rules=tuple(rules), notes=tuple(dict.fromkeys(notes)))
