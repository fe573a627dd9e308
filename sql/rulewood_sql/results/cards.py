"""Rule sets as cards: each rule's text, verdict and rounded numbers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from rulewood.notes import said_first
from rulewood.rules import Label, Metrics, RuleSet, SetMetrics
from rulewood.rules.display import classic_lines
from rulewood.rules.error_summary import rate_elsewhere
from rulewood.rules.numbers import ESTIMATES
from rulewood.rules.summary import headline
from rulewood_sql.results.fairness import fairness_cards, limit_card, reading_help
from rulewood_sql.results.improvement import change_cards, improvement_card, offer_to_save
from rulewood_sql.results.replies import (
    BOUNDS,
    Added,
    Adds,
    BandCard,
    Numbers,
    RuleCard,
    RuleSetCard,
    SetNumbers,
    rounded,
    rounded_amount,
)
from rulewood_sql.results.rules_result import RulesResult
from rulewood_sql.results.scorecards import EstimateCard, PointsTable, RankingCard, ScaleCard
from rulewood_sql.results.shares import shares_query, with_shares
from rulewood_sql.results.trade_off import budget_cards, in_budget_units
from rulewood_sql.store.catalog import Entry

_MOST_NOTES = 6


class Failure(NamedTuple):
    engine: str
    target_class: Label | None
    reason: str | None


@dataclass(frozen=True)
class Answer:
    entry: Entry
    rulesets: Sequence[RuleSet]
    cached: bool
    failures: Sequence[Failure] = ()
    notes: Sequence[str] = ()
    fired_folder: Path | None = None
    """For a large source: where all fired rows are."""
    warnings: Sequence[str] = ()
    """What puts the whole answer in doubt, and so comes before it."""
    route: str = ""
    computed_columns: Mapping[str, str] = field(default_factory=dict)


def rules_result(answer: Answer, replaced: Sequence[str] = ()) -> RulesResult:
    """Build the whole result, with a card for every rule. `paging.rules_page` cuts it for an agent."""
    return RulesResult(
        message=_message(answer),
        cached=answer.cached,
        model=answer.entry.name,
        route=answer.route,
        improvement=improvement_card(answer.rulesets[0]),
        changes=change_cards(answer.rulesets[0]),
        notes=[
            *answer.notes,
            *_notes(answer.rulesets),
            *_fired_note(answer),
            *_fairness_note(answer),
            *_combining_note(answer),
        ],
        rulesets=_set_cards(answer),
        computed_columns=dict(answer.computed_columns),
        replaced=list(replaced),
        example_query=_example_query(answer),
        fired_rows=str(answer.fired_folder) if answer.fired_folder else None,
    )


def _set_cards(answer: Answer) -> list[RuleSetCard]:
    cards = [_set_card(answer.entry, ruleset) for ruleset in answer.rulesets]
    if answer.rulesets[0].kind == "change":
        cards = list(map(with_shares, cards, answer.rulesets))
    alike = {"kind": cards[0].kind, "holdout_basis": cards[0].holdout_basis, "ruleset_id": None, "n_rules": 0}
    return cards + [RuleSetCard.model_validate(alike | failure._asdict()) for failure in answer.failures]


def _set_card(entry: Entry, ruleset: RuleSet) -> RuleSetCard:
    return RuleSetCard(
        ruleset_id=ruleset.ruleset_id,
        kind=ruleset.kind,
        engine=ruleset.engine,
        target_class=ruleset.target_class,
        holdout_basis=ruleset.holdout_basis,
        n_rules=len(ruleset),
        stopped=ruleset.stopped,
        reason=ruleset.empty_reason,
        train=set_numbers(ruleset, ruleset.train),
        test=set_numbers(ruleset, ruleset.test),
        score_cutoff=ruleset.score_cutoff,
        scale=_scale_card(ruleset),
        points_table=_points_table(ruleset),
        score_table=score_table(ruleset),
        mined_on=ruleset.scope.rows if ruleset.scope else None,
        on_top_of=ruleset.on_top_of or None,
        adds=_adds(ruleset),
        trade_off_by=ruleset.trade_off.setting if ruleset.trade_off else None,
        trade_off=budget_cards(ruleset),
        fairness=fairness_cards(ruleset.fairness),
        impact_limit=limit_card(ruleset),
        rules=[_rule_card(entry, ruleset, position) for position in range(len(ruleset))],
    )


def _adds(ruleset: RuleSet, position: int | None = None) -> Adds | None:
    """What a set adds to the one that it is on top of, or with a `position`, what one of its rules does."""

    def added(whole: SetMetrics | None) -> Added | None:
        if whole is None or (addition := whole.addition) is None:
            return None
        before = addition.before.recall
        if position is None:
            return Added.of(addition.added, before, **in_budget_units(ruleset, whole, addition.added))
        if before is not None and ruleset.ordered:
            before += sum(earlier.recall or 0 for earlier in addition.by_rule[:position])
        return Added.of(addition.by_rule[position], before)

    train = added(ruleset.train)
    return Adds(train=train, test=added(ruleset.test)) if train else None


def set_numbers(ruleset: RuleSet, whole: SetMetrics | None) -> SetNumbers | None:
    if whole is None:
        return None
    return SetNumbers(
        rows=whole.rows,
        base_rate=rounded(whole.base_rate),
        flagged=whole.flagged.support,
        coverage=rounded(whole.coverage),
        precision=rounded(whole.precision),
        recall=rounded(whole.recall),
        net_value=rounded_amount(whole.flagged.net_value),
        **in_budget_units(ruleset, whole, whole.flagged),
        average_precision=rounded(whole.average_precision),
        model_average_precision=rounded(whole.model_average_precision),
        average_precision_kept=rounded(whole.average_precision_kept),
        accuracy=rounded(whole.accuracy),
        macro_f1=rounded(whole.f1) if whole.classes else None,
        agreement_f1=rounded(whole.agreement.f1) if whole.agreement and not whole.classes else None,
        agreement_accuracy=rounded(whole.accuracy_against_model),
        ranking=_ranking_card(ruleset) if whole is ruleset.test else None,
    )


def _ranking_card(ruleset: RuleSet) -> RankingCard | None:
    if ruleset.test is None or (ranking := ruleset.test.ranking) is None:
        return None
    return RankingCard(
        confidence=round(1 - ruleset.config.wilson.alpha, 12),
        mean_probability=rounded(ranking.mean_probability),
        **{name: EstimateCard.of(each) for name in ESTIMATES if (each := getattr(ranking, name))},
    )


def _scale_card(ruleset: RuleSet) -> ScaleCard | None:
    if ruleset.scale is None or ruleset.scaled_cutoff is None:
        return None
    return ScaleCard(**vars(ruleset.scale), flagged_up_to=ruleset.scaled_cutoff)


def _points_table(ruleset: RuleSet) -> PointsTable | None:
    lines = [
        line._replace(train_rate=rounded(line.train_rate), test_rate=rounded(line.test_rate))
        for line in classic_lines(ruleset)
    ]
    return PointsTable(lines=lines) if lines else None


def score_table(ruleset: RuleSet) -> list[BandCard]:
    train, test = (whole.score_table if whole else () for whole in (ruleset.train, ruleset.test))
    return [
        BandCard(
            min_score=band.low,
            max_score=band.high,
            scaled=(scale.scaled(band.high), scale.scaled(band.low)) if (scale := ruleset.scale) else None,
            probability=rounded(band.probability),
            train_rows=band.metrics.support,
            train_rate=rounded(band.metrics.precision),
            test_rows=test[position].metrics.support if test else None,
            test_rate=rounded(test[position].metrics.precision) if test else None,
        )
        for position, band in enumerate(train)
    ]


def _rule_card(entry: Entry, ruleset: RuleSet, position: int) -> RuleCard:
    rule = ruleset.rules[position]
    return RuleCard(
        rule_id=entry.rule_id(ruleset.ruleset_id, position),
        text=rule.text,
        points=rule.points,
        holds_up=rule.holds_up,
        reliable=rule.reliable,
        may_add_nothing=rule.may_add_nothing or None,
        train=_numbers(
            rule.train,
            rule.train_agreement,
            rule.train_cascade,
            None if rule.test else ruleset.train,
            position,
        ),
        test=Numbers.of(rule.test, (*BOUNDS, "recall"), elsewhere=rate_elsewhere(rule.test))
        if ruleset.kind == "errors" and rule.test
        else _numbers(rule.test, rule.test_agreement, rule.test_cascade, ruleset.test, position),
        adds=_adds(ruleset, position),
        n_alternatives=len(rule.alternatives) or None,
        alternatives=[other.text for other in rule.alternatives],
    )


def _numbers(
    alone: Metrics | None,
    agreement: Metrics | None,
    cascade: Metrics | None,
    whole: SetMetrics | None,
    position: int,
) -> Numbers | None:
    """Give a rule's numbers on one side: in detail with those of its `whole` set, and else in brief."""
    agreeing = agreement.precision if agreement else None
    if whole is None:
        return Numbers.of(alone, (), agreement=agreeing)
    if whole.addition:
        # Bounds and running totals on all rows would draw the eye from what the rule adds.
        return Numbers.of(alone, ())
    so_far = whole.curve[position] if cascade and not whole.classes else None
    numbers = Numbers.of(
        alone,
        agreement=agreeing,
        cascade_precision=cascade.precision if cascade else None,
        cumulative_precision=so_far.precision if so_far else None,
        cumulative_recall=so_far.recall if so_far else None,
    )
    if numbers and cascade and cascade.support < numbers.support:
        numbers.cascade_support, numbers.cascade_tp = cascade.support, cascade.tp
    return numbers


def _message(answer: Answer) -> str:
    sentences = [*answer.warnings, headline(answer.rulesets)]
    if (scope := answer.rulesets[0].scope) and not answer.rulesets[0].describes:
        sentences.insert(0, f"Mined on {scope.rows}, with its own Train and Test.")
    if offer := offer_to_save(answer.entry.name, answer.rulesets[0]):
        sentences.append(offer)
    if answer.failures:
        sentences.append(f"{len(answer.failures)} of the searches failed; each gives its reason.")
    if any(ruleset.stopped == "time_budget" for ruleset in answer.rulesets):
        sentences.append("The time budget cut a search short, so asking for page 1 again mines again.")
    return " ".join(sentences)


def _notes(rulesets: Sequence[RuleSet]) -> list[str]:
    notes = list(
        dict.fromkeys(note for ruleset in rulesets for note in ruleset.notes if not said_first([note]))
    )
    if len(notes) <= _MOST_NOTES:
        return notes
    return [*notes[:_MOST_NOTES], "There are more notes. Ask for one target_class to see its own."]


def _combining_note(answer: Answer) -> list[str]:
    """Offer the call that makes one book of new rules and the set that they are on top of."""
    added = [each for each in answer.rulesets if each.on_top_of and each.rules]
    if not added:
        return []
    ruleset = max(added, key=lambda each: each.ordered)
    book, is_book, _ = ruleset.on_top_of.partition("@")
    name = book if is_book and book != "manual" else "combined"
    sets = [ruleset.on_top_of, ruleset.ruleset_id]
    return [
        f"To keep both as one book: save_rules(model={answer.entry.name!r}, name={name!r}, from_ruleset={sets!r})."
    ]


def _fairness_note(answer: Answer) -> list[str]:
    return [reading_help(answer.entry.table("fairness"))] * any(each.fairness for each in answer.rulesets)


def _fired_note(answer: Answer) -> list[str]:
    return (
        [f"All fired rows are in {answer.fired_folder / 'RULESET_ID.parquet'}."]
        if answer.fired_folder
        else []
    )


def _example_query(answer: Answer) -> str:
    """Write SQL that counts how often the class occurs among the Test rows, by one set's decision."""
    if answer.rulesets[0].kind == "change":
        return shares_query(answer.entry, answer.rulesets)
    ruleset = max(answer.rulesets, key=lambda each: (bool(each.rules), each.ordered))
    if ruleset.kind == "errors":
        return _errors_query(answer)
    if ruleset.scope and not ruleset.covers_all_classes:
        return (
            "SELECT d.flagged, count(*) AS n_rows, avg(m.is_positive::INT) AS rate "
            f"FROM {answer.entry.table('decisions')} d JOIN {answer.entry.table('mined_rows')} m "
            f"USING (ruleset_id, row_id) WHERE ruleset_id = '{ruleset.ruleset_id}' AND m.split = 'test' "
            "GROUP BY 1 ORDER BY 1"
        )
    if answer.fired_folder or ruleset.scope:
        # Rates on the row tables would be the sample's.
        return (
            f"SELECT rank, text, test_support, test_precision FROM {answer.entry.table('rules')} "
            f"WHERE ruleset_id = '{ruleset.ruleset_id}' ORDER BY rank"
        )
    decision = "d.target_class" if ruleset.covers_all_classes else "d.flagged"
    scores = "" if ruleset.shape != "scorecard" else ", min(d.score) AS min_score, max(d.score) AS max_score"
    return (
        f"SELECT {decision}, count(*) AS n_rows, avg((r._label = d.target_class)::INT) AS rate{scores} "
        f"FROM {answer.entry.table('decisions')} d JOIN {answer.entry.table('rows')} r USING (row_id) "
        f"WHERE d.ruleset_id = '{ruleset.ruleset_id}' AND d.split = 'test' GROUP BY 1 ORDER BY 1"
    )


def _errors_query(answer: Answer) -> str:
    """Write SQL that recounts each segment's error rate, and the rate elsewhere, on the check rows."""
    table, ids = answer.entry.table, ", ".join(f"'{each.ruleset_id}'" for each in answer.rulesets)
    return (
        "SELECT r.outcome, r.rule_id, f.row_id IS NOT NULL AS inside, count(*) AS n_rows, "
        f"avg(m.is_positive::INT) AS error_rate FROM {table('rules')} r JOIN {table('mined_rows')} m "
        f"USING (ruleset_id) LEFT JOIN {table('rules_fired')} f ON f.rule_id = r.rule_id AND f.row_id = m.row_id "
        f"WHERE r.ruleset_id IN ({ids}) AND m.split = 'test' GROUP BY ALL ORDER BY ALL"
    )
