"""Rule sets as pages of cards, each page small enough for an agent to read."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from rulewood.errors import RulewoodError
from rulewood.rules import Label, Metrics, RuleSet, SetMetrics
from rulewood.rules.summary import headline
from rulewood_sql.results.replies import (
    BandCard,
    ClassCard,
    Numbers,
    RuleCard,
    RuleSetCard,
    RulesResult,
    SetNumbers,
    rounded,
)
from rulewood_sql.store.catalog import Entry

# Under 4,000 tokens, since JSON that is full of numbers takes one for about three characters.
PAGE_CHARS = 12_000
# The text of alternatives must not take an answer past about 2,500 tokens.
BRIEF_CHARS = 7_500
# Kept free for what differs between calls with the same sets, so that their pages break at the same rules.
_RESERVED_CHARS = 500
_MOST_REPLACED = 12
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


Page = list[RuleSetCard] | list[ClassCard]


def rules_page(answer: Answer, page: int, replaced: Sequence[str] = ()) -> RulesResult:
    """One page of the answer. Over all pages, every rule has one card."""
    result = RulesResult(
        message=_message(answer),
        cached=answer.cached,
        model=answer.entry.name,
        notes=[*answer.notes, *_notes(answer.rulesets), *_fired_note(answer)],
        example_query=_example_query(answer),
        fired_rows=str(answer.fired_folder) if answer.fired_folder else None,
    )
    pages = _pages(_set_cards(answer), PAGE_CHARS - _RESERVED_CHARS - len(result.model_dump_json()))
    if page > len(pages):
        raise RulewoodError(f"There is no page {page}. Ask for a page from 1 to {len(pages)}.")
    result.rulesets = [card for card in pages[page - 1] if isinstance(card, RuleSetCard)]
    result.classes = [card for card in pages[page - 1] if isinstance(card, ClassCard)]
    result.next_page = page + 1 if page < len(pages) else None
    result.replaced = list(replaced[:_MOST_REPLACED])
    if len(replaced) > _MOST_REPLACED:
        result.notes.append(f"{len(replaced) - _MOST_REPLACED} more sets were replaced than are named.")
    return result


def _pages(cards: list[RuleSetCard], room: int) -> list[Page]:
    if sum(map(_size, cards)) <= room - (PAGE_CHARS - BRIEF_CHARS):
        return [cards]
    for rule in (rule for card in cards for rule in card.rules):
        rule.alternatives = []
    full = _packed(cards, room)
    if len(full) == 1 or len({card.target_class for card in cards} - {None}) <= 1:
        return [*full]
    # With many classes, page one has each class's status and best rule.
    best = _best_sets(cards)
    overview = [
        card.model_copy(
            update={
                "train": None,
                "test": None,
                "score_table": [],
                "rules": card.rules[: int(card is best[card.target_class])],
            }
        )
        for card in cards
    ]
    if sum(map(_size, overview)) <= room:
        rest = [
            card.model_copy(update={"rules": card.rules[len(shown.rules) :]})
            for card, shown in zip(cards, overview, strict=True)
        ]
        return [overview, *_packed(rest, room)]
    return [*_class_pages(cards, best, room), *full]


def _packed(cards: list[RuleSetCard], room: int) -> list[list[RuleSetCard]]:
    """A set that runs over a page's end goes on at the top of the next."""
    pages: list[list[RuleSetCard]] = [[]]
    used = 0
    for card in cards:
        head = card.model_copy(update={"rules": []})
        head_size = _size(head)
        for position, rules in enumerate([[rule] for rule in card.rules] or [[]]):
            size = sum(map(_size, rules))
            opens = position == 0
            if used and used + size + opens * head_size > room:
                pages.append([])
                used, opens = 0, True
            if opens:
                pages[-1].append(head.model_copy(update={"rules": []}))
                used += head_size
            pages[-1][-1].rules += rules
            used += size
    return pages


def _best_sets(cards: list[RuleSetCard]) -> dict[Label | None, RuleSetCard]:
    """For each class, its first set that has a rule. Test numbers choose nothing, not even this."""
    best: dict[Label | None, RuleSetCard] = {}
    for card in cards:
        if card.target_class not in best or (card.rules and not best[card.target_class].rules):
            best[card.target_class] = card
    return best


def _class_pages(
    cards: list[RuleSetCard], best: dict[Label | None, RuleSetCard], room: int
) -> list[list[ClassCard]]:
    pages: list[list[ClassCard]] = [[]]
    used = 0
    for label, first in best.items():
        own = [card for card in cards if card.target_class == label]
        rule = first.rules[0] if first.rules else None
        summary = ClassCard(
            target_class=label,
            n_rules=sum(card.n_rules for card in own),
            n_reliable=sum(bool(each.reliable) for card in own for each in card.rules),
            best_rule=rule.text if rule else None,
            test_precision=rule.test.precision if rule and rule.test else None,
            holds_up=rule.holds_up if rule else None,
            reason=next((card.reason or card.stopped for card in own if card.reason or card.stopped), None),
        )
        if used and used + _size(summary) > room:
            pages.append([])
            used = 0
        pages[-1].append(summary)
        used += _size(summary)
    return pages


def _size(card: RuleSetCard | RuleCard | ClassCard) -> int:
    return len(card.model_dump_json()) + 1


def _set_cards(answer: Answer) -> list[RuleSetCard]:
    cards = [_set_card(answer.entry, ruleset) for ruleset in answer.rulesets]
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
        train=_set_numbers(ruleset.train),
        test=_set_numbers(ruleset.test),
        score_cutoff=ruleset.score_cutoff,
        score_table=score_table(ruleset),
        rules=[_rule_card(entry, ruleset, position) for position in range(len(ruleset))],
    )


def _set_numbers(whole: SetMetrics | None) -> SetNumbers | None:
    if whole is None:
        return None
    return SetNumbers(
        rows=whole.rows,
        base_rate=rounded(whole.base_rate),
        flagged=whole.flagged.support,
        coverage=rounded(whole.coverage),
        precision=rounded(whole.precision),
        recall=rounded(whole.recall),
        net_value=_money(whole.flagged.net_value),
        average_precision=rounded(whole.average_precision),
        model_average_precision=rounded(whole.model_average_precision),
        average_precision_kept=rounded(whole.average_precision_kept),
        accuracy=rounded(whole.accuracy),
        macro_f1=rounded(whole.f1) if whole.classes else None,
        agreement_f1=rounded(whole.agreement.f1) if whole.agreement and not whole.classes else None,
        agreement_accuracy=rounded(whole.accuracy_against_model),
    )


def score_table(ruleset: RuleSet) -> list[BandCard]:
    train, test = (whole.score_table if whole else () for whole in (ruleset.train, ruleset.test))
    return [
        BandCard(
            min_score=band.low,
            max_score=band.high,
            train_rows=band.metrics.support,
            train_rate=rounded(band.metrics.precision),
            test_rows=test[position].metrics.support if test else None,
            test_rate=rounded(test[position].metrics.precision) if test else None,
        )
        for position, band in enumerate(train)
    ]


def _rule_card(entry: Entry, ruleset: RuleSet, position: int) -> RuleCard:
    rule = ruleset.rules[position]
    card = RuleCard(
        rule_id=entry.rule_id(ruleset.ruleset_id, position),
        text=rule.text,
        points=rule.points,
        holds_up=rule.holds_up,
        reliable=rule.reliable,
        may_add_nothing=rule.may_add_nothing or None,
        train=_brief_numbers(rule.train, rule.train_agreement),
        test=_brief_numbers(rule.test, rule.test_agreement),
        n_alternatives=len(rule.alternatives) or None,
        alternatives=[other.text for other in rule.alternatives],
    )
    if card.test and rule.test and ruleset.test:
        _add_detail(card.test, rule.test, rule.test_cascade, ruleset.test, position)
    elif card.train and rule.train and ruleset.train:
        _add_detail(card.train, rule.train, rule.train_cascade, ruleset.train, position)
    return card


def _brief_numbers(alone: Metrics | None, agreement: Metrics | None) -> Numbers | None:
    if alone is None:
        return None
    return Numbers(
        support=alone.support,
        tp=alone.tp,
        precision=rounded(alone.precision),
        net_value=_money(alone.net_value),
        agreement=rounded(agreement.precision) if agreement else None,
    )


def _add_detail(
    numbers: Numbers, alone: Metrics, cascade: Metrics | None, whole: SetMetrics, position: int
) -> None:
    numbers.precision_lower = rounded(alone.precision_lower)
    numbers.precision_upper = rounded(alone.precision_upper)
    numbers.recall, numbers.lift = rounded(alone.recall), rounded(alone.lift)
    if cascade:
        numbers.cascade_precision = rounded(cascade.precision)
    if cascade and not whole.classes:
        numbers.cumulative_precision = rounded(whole.curve[position].precision)
        numbers.cumulative_recall = rounded(whole.curve[position].recall)


def _money(amount: float | None) -> float | None:
    """To the cent, or to four digits where that says more."""
    return rounded(amount) if amount is None or abs(amount) < 100 else round(amount, 2)


def _message(answer: Answer) -> str:
    sentences = [headline(answer.rulesets)]
    if answer.failures:
        sentences.append(f"{len(answer.failures)} of the searches failed; each gives its reason.")
    if any(ruleset.stopped == "time_budget" for ruleset in answer.rulesets):
        sentences.append("The time budget cut a search short, so asking for page 1 again mines again.")
    return " ".join(sentences)


def _notes(rulesets: Sequence[RuleSet]) -> list[str]:
    notes = list(dict.fromkeys(note for ruleset in rulesets for note in ruleset.notes))
    if len(notes) <= _MOST_NOTES:
        return notes
    return [*notes[:_MOST_NOTES], "There are more notes. Ask for one target_class to see its own."]


def _fired_note(answer: Answer) -> list[str]:
    return (
        [f"All fired rows are in {answer.fired_folder / 'RULESET_ID.parquet'}."]
        if answer.fired_folder
        else []
    )


def _example_query(answer: Answer) -> str:
    """How often the class occurs among the Test rows, by one set's decision."""
    ruleset = max(answer.rulesets, key=lambda each: (bool(each.rules), each.ordered))
    if answer.fired_folder:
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
