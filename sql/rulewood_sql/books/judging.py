"""Counting a manual rule, and judging it on rows whose labels its author has not read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from rulewood.config import RulesConfig, Value
from rulewood.hashing import content_hash
from rulewood.rules import Label, Rule, RuleSet
from rulewood.scoring.evaluate import Counts, evaluate
from rulewood.scoring.significance import with_adjusted_p
from rulewood_sql.books.evidence import Evidence, name_of, rows_key
from rulewood_sql.books.ledger import Ledger
from rulewood_sql.store.catalog import Batch

ENGINE = "manual"

_DEFAULTS = RulesConfig()


@dataclass(frozen=True)
class Judgement:
    rule: Rule
    """With its verdict, and as `test` its numbers on the rows that it was judged on."""
    judged_on: str
    rules_tried: int
    notes: tuple[str, ...]


def manual_set(evidence: Evidence, rules: Sequence[Rule], target_class: Label, value: Value) -> RuleSet:
    """Put rules in a set that has no numbers yet."""
    source = evidence.record.kinds["business"]
    return RuleSet(
        ruleset_id="",
        kind="business",
        engine=ENGINE,
        target_class=target_class,
        rules=tuple(replace(rule, rank=rank, alternatives=()) for rank, rule in enumerate(rules, 1)),
        ordered=False,
        config=_DEFAULTS.model_copy(update={"value": value}),
        feature_columns=evidence.features,
        number_formats=evidence.number_formats,
        holdout_basis=source.holdout_basis,
        # Not the model's own, or a superseded set could be asked for by id, with p-values for no count at all.
        fingerprint=content_hash(ENGINE, source.fingerprint),
    )


def with_numbers(ruleset: RuleSet, counts: Counts) -> RuleSet:
    """Give a set its Train and Test numbers, and no verdicts, which only `judge` may give."""
    ruleset = evaluate(ruleset, counts)
    return replace(ruleset, rules=tuple(replace(r, holds_up=None, p_value=None) for r in ruleset), notes=())


def with_tries(rule: Rule, rules_tried: int) -> Rule:
    """Adjust a rule's p-value for the number of rules tried on the same rows (Bonferroni)."""
    assert rule.p_value is not None
    return with_adjusted_p(rule, min(1.0, rule.p_value * rules_tried), _DEFAULTS.wilson.alpha)


def judge(evidence: Evidence, alone: RuleSet, counts: Counts, *, on_test: bool = True) -> Judgement | None:
    """Judge a set's one rule where it was judged before, or else count it on rows that no one has read.

    `counts` is of the Train and Test rows. Without `on_test`, the rule is not newly counted on Test.
    """
    model, weight = evidence.model, alone.config.value.weight_column
    ledger = Ledger(model.store)

    def rule_key(batch: Batch | None) -> str:
        return evidence.rule_key(alone.rules[0], batch, weight, counts)

    def is_evidence(batch: Batch | None) -> bool:
        return evidence.has_test if batch is None else evidence.n_labelled(batch, weight) > 0

    unread: list[Batch] = []
    for batch in (None, *(each for each in model.entry.batches if each.n_labelled)):
        spent = ledger.spent(rows_key(model, batch))
        if spent.tried and is_evidence(batch) and rule_key(batch) in spent.tried:
            return _judged(evidence, alone, counts, batch)
        if batch and not spent.read:
            unread.append(batch)
    if on_test and evidence.has_test and ledger.admit(rows_key(model, None), rule_key(None)):
        return _judged(evidence, alone, counts, None)
    for batch in sorted(filter(is_evidence, unread), key=lambda each: -evidence.n_labelled(each, weight)):
        if ledger.admit(rows_key(model, batch), rule_key(batch)):
            return _judged(evidence, alone, counts, batch)
    return None


def rules_tried(evidence: Evidence, batch: Batch | None) -> int:
    return len(Ledger(evidence.model.store).spent(rows_key(evidence.model, batch)).tried)


def _judged(evidence: Evidence, alone: RuleSet, counts: Counts, batch: Batch | None) -> Judgement:
    alone = replace(alone, holdout_basis="provided", group_column=evidence.record.group_column)
    if batch is not None:
        # A verdict needs no values, and new rows often lack them.
        weights = Value(weight_column=alone.config.value.weight_column)
        alone = replace(alone, config=alone.config.model_copy(update={"value": weights}))
        counts = evidence.count_batch(alone, batch)
    alone, tried = evaluate(alone, counts), rules_tried(evidence, batch)
    return Judgement(with_tries(alone.rules[0], tried), name_of(batch), tried, alone.notes)
