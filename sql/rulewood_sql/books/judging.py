"""Counting the rules that people write, and judging them on rows whose labels their author has not read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from rulewood.config import RulesConfig, Value
from rulewood.hashing import content_hash
from rulewood.rules import Label, Rule, RuleSet
from rulewood.scoring.evaluate import Counts, evaluate
from rulewood.scoring.significance import with_adjusted_p
from rulewood_sql.books.evidence import Evidence, name_of, rows_key
from rulewood_sql.books.ledger import Ledger
from rulewood_sql.store.book_records import BOOK_ENGINE, MANUAL
from rulewood_sql.store.catalog import Batch
from rulewood_sql.store.model import StoredModel
from rulewood_sql.store.version_keys import key_by_counts, key_by_rows

VERDICT_FIELDS = ("holds_up", "p_value", "p_adjusted", "reliable")

_DEFAULTS = RulesConfig()


@dataclass(frozen=True)
class Judgement:
    rule: Rule
    """With its verdict, and as `test` its numbers on the rows that it was judged on."""
    judged_on: str
    rules_tried: int
    notes: tuple[str, ...]


def book_fingerprint(model: StoredModel) -> str:
    # Not a kind's own, or a superseded set could be asked for by id, with p-values for no count at all.
    return content_hash(BOOK_ENGINE, model.entry.content_id)


def written_set(
    evidence: Evidence, rules: Sequence[Rule], target_class: Label, value: Value, name: str = MANUAL
) -> RuleSet:
    """Put rules in a set of the book `name`, with no numbers yet."""
    return RuleSet(
        ruleset_id="",
        kind="business",
        engine=MANUAL if name == MANUAL else BOOK_ENGINE,
        target_class=target_class,
        rules=tuple(replace(rule, rank=rank, alternatives=()) for rank, rule in enumerate(rules, 1)),
        ordered=any(rule.action for rule in rules),
        config=_DEFAULTS.model_copy(update={"value": value}),
        feature_columns=evidence.features,
        number_formats=evidence.number_formats,
        holdout_basis=evidence.record.kinds["business"].holdout_basis,
        group_column=evidence.record.group_column,
        groups_recur=evidence.record.groups_recur,
        fingerprint=book_fingerprint(evidence.model),
        name=name,
    )


def without_verdicts(ruleset: RuleSet) -> RuleSet:
    """Keep a set's numbers alone, since only `judge` may give a verdict on a written rule."""
    cleared: dict[str, Any] = dict.fromkeys([*VERDICT_FIELDS, "p_added"]) | {"may_add_nothing": False}
    return replace(ruleset, rules=tuple(replace(rule, **cleared) for rule in ruleset), notes=())


def with_tries(rule: Rule, rules_tried: int) -> Rule:
    """Adjust a rule's p-value for the number of rules tried on the same rows (Bonferroni)."""
    assert rule.p_value is not None
    return with_adjusted_p(rule, min(1.0, rule.p_value * rules_tried), _DEFAULTS.wilson.alpha)


def rules_tried(evidence: Evidence, batch: Batch | None) -> int:
    return len(Ledger(evidence.model.store).spent(rows_key(evidence.model, batch)).tried)


def judge(
    evidence: Evidence, evaluated: RuleSet, counts: Counts, on_test: dict[int, bool]
) -> dict[int, Judgement]:
    """Judge each rule where it was judged before, or else count it on rows that no one has read.

    `evaluated` is `evaluate`'s result for `counts`, those of the Train and Test rows. `on_test` has the positions
    of the rules to judge, and whether each may be newly counted on Test. A rule with no verdict is left out.
    """
    places = _places(evidence, evaluated, counts, on_test)
    judgements: dict[int, Judgement] = {}
    for batch in dict.fromkeys(places.values()):
        judged = evaluated if batch is None else _on_batch(evidence, evaluated, batch)
        tried = rules_tried(evidence, batch)
        judgements |= {
            position: Judgement(
                with_tries(judged.rules[position], tried), name_of(batch), tried, judged.notes
            )
            for position, place in places.items()
            if place == batch
        }
    return judgements


def _places(
    evidence: Evidence, ruleset: RuleSet, counts: Counts, on_test: dict[int, bool]
) -> dict[int, Batch | None]:
    """Find the rows to judge each rule on, and enter the new tries with one write for each set of rows."""
    model, weight = evidence.model, ruleset.config.value.weight_column
    ledger = Ledger(model.store)
    places: dict[int, Batch | None] = {}

    @cache
    def all_keys(batch: Batch | None) -> list[str]:
        return evidence.rule_keys(ruleset, batch, counts)

    def keys(batch: Batch | None) -> dict[int, str]:
        """Those of the rules that have no place yet, if these rows are evidence."""
        waiting = [position for position in on_test if position not in places]
        if not waiting or not (evidence.has_test if batch is None else evidence.n_labelled(batch, weight)):
            return {}
        return {position: all_keys(batch)[position] for position in waiting}

    def admit(batch: Batch | None, wanted: dict[int, str]) -> None:
        counted = ledger.admit(rows_key(model, batch), {*wanted.values()}) if wanted else ()
        places.update({position: batch for position, key in wanted.items() if key in counted})

    unread: list[Batch] = []
    for batch in (None, *(each for each in model.entry.batches if each.n_labelled)):
        if len(places) == len(on_test):
            return places
        spent = ledger.spent(rows_key(model, batch))
        if spent.tried:
            places |= {position: batch for position, key in keys(batch).items() if key in spent.tried}
        if batch and not spent.read:
            unread.append(batch)
    admit(None, {position: key for position, key in keys(None).items() if on_test[position]})
    if len(places) < len(on_test):
        for batch in sorted(unread, key=lambda each: -evidence.n_labelled(each, weight)):
            admit(batch, keys(batch))
    return places


def _on_batch(evidence: Evidence, ruleset: RuleSet, batch: Batch) -> RuleSet:
    # A verdict needs no values, and new rows often lack them.
    weights = Value(weight_column=ruleset.config.value.weight_column)
    config = ruleset.config.model_copy(update={"value": weights})
    ruleset = replace(ruleset, holdout_basis="provided", config=config)
    return evaluate(ruleset, evidence.count_batch(ruleset, batch))


def version_key(evidence: Evidence, ruleset: RuleSet) -> str:
    """Name a set that has its Test numbers, for `count_version`."""
    assert ruleset.test is not None
    if evidence.record.large:
        return key_by_counts(ruleset.test.flagged.support, ruleset.test.flagged.tp, ruleset.config.value)
    fired, label = evidence.held_out(ruleset, None)
    return key_by_rows(ruleset.flags_of(fired), label, ruleset.config.value)


def count_version(evidence: Evidence, key: str) -> int | None:
    """Count a set's version as tried on the Test rows, apart from single rules, and return how many have been.

    None if those rows give it no verdict.
    """
    model = evidence.model
    return Ledger(model.store).count_version(rows_key(model, None), key) if evidence.has_test else None


def with_try_counted(model: StoredModel, proposal: RuleSet) -> RuleSet:
    """Count an improved book as a version tried, and adjust the verdict on its gain."""
    assert proposal.improvement is not None
    evidence = Evidence(model)
    with model.reading():
        tries = count_version(evidence, version_key(evidence, proposal))
    return replace(
        proposal, improvement=proposal.improvement.after_tries(tries, proposal.config.wilson.alpha)
    )
