"""Fits answers to what an agent can read. `pack` fills pages, and every other function here builds on it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import groupby
from typing import Generic, NamedTuple, TypeVar

from pydantic_core import to_json

from rulewood.errors import RulewoodError
from rulewood.formatting import PointsLine
from rulewood_sql.results.fairness import BRIEF_COLUMNS, in_brief
from rulewood_sql.results.improvement import ChangeCard
from rulewood_sql.results.replies import ClassCard, Label, RuleCard, RuleSetCard
from rulewood_sql.results.rules_result import RulesResult
from rulewood_sql.results.scorecards import PointsTable
from rulewood_sql.results.scored_batch import ScoredBatch

# In bytes of JSON. That which is full of numbers takes a token for about three, and long numbers for two.
RULES_BYTES = 12_000
BRIEF_RULES_BYTES = 7_500
"""The text of alternatives must not take an answer past about 2,500 tokens."""
QUERY_BYTES = 11_000
EXPLANATION_BYTES = 7_500
BATCH_BYTES = 6_500
REVIEW_BYTES = 6_000
EXPORT_BYTES = 9_000
LIST_BYTES = 6_000
"""For a list of models, or of a tree's nodes."""
COLUMNS_BYTES = 2_000
RESERVED_BYTES = 500
"""Kept free for what is added once a page is cut, so that pages break at the same items in every call."""

_MOST_REPLACED = 12
_LEADING_CHANGES = 10
_MOST_CHANGED_COLUMNS = 6
_T = TypeVar("_T")
Parts = Callable[[_T], Iterable[object]]


class Page(NamedTuple, Generic[_T]):
    items: list[_T]
    has_more: bool


def json_size(*values: object) -> int:
    """Count the bytes that the values take in a JSON list. None stands for nothing."""
    return sum(len(to_json(value)) + 1 for value in values if value is not None)


def pack(items: Iterable[_T], room: int, parts: Parts[_T] = lambda item: [item]) -> Iterator[Page[_T]]:
    """Fill pages of `room` bytes in order, reading one item ahead. An item larger than that gets its own page.

    `parts` gives the objects that are sent for an item. One that items share, such as the heading of their
    set, counts once on each page.
    """
    page: list[_T] = []
    sent: set[int] = set()
    used = 0
    for item in items:
        used += json_size(*(part for part in parts(item) if id(part) not in sent))
        if page and used > room:
            yield Page(page, has_more=True)
            page, sent, used = [], set(), json_size(*parts(item))
        page.append(item)
        sent.update(map(id, parts(item)))
    yield Page(page, has_more=False)


def fit(items: Iterable[_T], room: int, parts: Parts[_T] = lambda item: [item]) -> Page[_T]:
    """Take the first items that fit in `room` bytes, which may be none."""
    page = next(pack(items, room, parts))
    too_large = len(page.items) == 1 and json_size(*parts(page.items[0])) > room
    return Page([], has_more=True) if too_large else page


def check_page(number: int | None) -> None:
    if number is not None and number < 1:
        raise RulewoodError(f"There is no page {number}. Pages count from 1.")


def turn_to(pages: Iterable[_T], number: int) -> _T:
    """Return the page with this number, counted from 1, and read no further."""
    check_page(number)
    last = 0
    for last, page in enumerate(pages, 1):
        if last == number:
            return page
    raise RulewoodError(f"There is no page {number}. The last is {last}.")


def brief_batch(scored: ScoredBatch) -> ScoredBatch:
    """Keep as many sets and rules as fit: first those that drifted, and sets before rules."""
    measured = sorted([*scored.rulesets, *scored.rules], key=lambda each: not each.drifted)
    brief = scored.model_copy(update={"rulesets": [], "rules": [], "notes": [*scored.notes]})
    brief.columns = scored.columns[:_MOST_CHANGED_COLUMNS]
    if unlisted := len(scored.columns) - len(brief.columns):
        brief.notes.append(f"{unlisted:,} more changed columns are not listed.")
    kept = fit(measured, BATCH_BYTES - json_size(brief)).items
    for each in kept:
        (brief.rulesets if each.rule_id is None else brief.rules).append(each)
    if left_out := len(measured) - len(kept):
        brief.notes.append(
            f"{left_out:,} more sets and rules are not listed. Repeat the call with a ruleset_id for one set."
        )
    return brief


class RulesPages:
    """A result, laid out once. Over all pages, every rule has one card."""

    def __init__(self, whole: RulesResult) -> None:
        self._whole = whole
        self._bare = whole.model_copy(update={"rulesets": [], "changes": [], "replaced": []})

    @cached_property
    def _pages(self) -> Sequence[Sequence[object]]:
        taken = json_size(self._bare) + RESERVED_BYTES
        cards = _with_brief_groups(self._whole.rulesets, BRIEF_RULES_BYTES - taken)
        if self._whole.improvement:
            return _improvement_pages(self._whole.model_copy(update={"rulesets": cards}), taken)
        return _rules_pages(cards, taken)

    def page(self, number: int | None) -> RulesResult:
        """Cut one page, or give the whole if `number` is None. It shares its cards with the whole."""
        whole = self._whole
        if number is None:
            return whole
        page, result = turn_to(self._pages, number), self._bare.model_copy(update={"notes": [*whole.notes]})
        result.rulesets = [card for card in page if isinstance(card, RuleSetCard)]
        result.changes = [card for card in page if isinstance(card, ChangeCard)]
        result.classes = [card for card in page if isinstance(card, ClassCard)]
        lines = [line for card in result.rulesets if card.points_table for line in card.points_table.lines]
        texts = " ".join(
            [*(rule.text for card in result.rulesets for rule in card.rules), *(line.band for line in lines)]
        )
        result.computed_columns = {
            name: each for name, each in whole.computed_columns.items() if name in texts
        }
        result.next_page = number + 1 if number < len(self._pages) else None
        result.replaced = whole.replaced[:_MOST_REPLACED]
        if len(whole.replaced) > _MOST_REPLACED:
            result.notes.append(
                f"{len(whole.replaced) - _MOST_REPLACED} more sets were replaced than are named."
            )
        return result


def rules_page(whole: RulesResult, number: int | None) -> RulesResult:
    return RulesPages(whole).page(number)


def _with_brief_groups(cards: list[RuleSetCard], room: int) -> list[RuleSetCard]:
    """Show as many protected columns as fit beside the rules or the points table, and at least the worst one."""
    for n_columns in range(BRIEF_COLUMNS, 0, -1):
        brief = [
            card.model_copy(update={"fairness": in_brief(card.fairness, len(cards), n_columns)})
            for card in cards
        ]
        needed = (
            card.model_copy(update={"rules": []}) if card.points_table else _without_alternatives(card)
            for card in brief
        )
        if not any(card.fairness for card in cards) or json_size(*needed) <= room:
            break
    return brief


def _without_alternatives(card: RuleSetCard) -> RuleSetCard:
    return card.model_copy(
        update={"rules": [rule.model_copy(update={"alternatives": []}) for rule in card.rules]}
    )


def _improvement_pages(whole: RulesResult, taken: int) -> list[list[RuleSetCard | ChangeCard]]:
    """The first changes lead, then come the book's rules, and then the other changes, which may be hundreds."""
    [card] = whole.rulesets
    head = card.model_copy(update={"rules": []})
    items: list[RuleCard | ChangeCard] = [
        *whole.changes[:_LEADING_CHANGES],
        *card.rules,
        *whole.changes[_LEADING_CHANGES:],
    ]
    return [
        [
            head.model_copy(update={"rules": [item for item in page.items if isinstance(item, RuleCard)]}),
            *(item for item in page.items if isinstance(item, ChangeCard)),
        ]
        for page in pack(items, BRIEF_RULES_BYTES - taken - json_size(head))
    ]


def _rules_pages(cards: list[RuleSetCard], taken: int) -> list[list[RuleSetCard] | list[ClassCard]]:
    if taken + json_size(*cards) <= BRIEF_RULES_BYTES:
        return [cards]
    # A points table says all that its rules do, so they may wait for the next page.
    room = (BRIEF_RULES_BYTES if any(card.points_table for card in cards) else RULES_BYTES) - taken
    cards = list(map(_without_alternatives, cards))
    full = _set_pages(cards, room)
    if len(full) > 1 and len(cards) == 1 and cards[0].points_table:
        # Under the whole table, the first few rules would read as the whole card.
        table = cards[0].model_copy(update={"rules": []})
        rules = cards[0].model_copy(update={"points_table": None})
        return [*_set_pages([table], room), *_set_pages([rules], room)]
    if len(full) == 1 or len({card.target_class for card in cards} - {None}) <= 1:
        return [*full]
    # With many classes, page one has each class's status and best rule.
    best = _best_sets(cards)
    overview, rest = [], []
    for card in cards:
        shown = int(card is best[card.target_class])
        bare = {
            "train": None,
            "test": None,
            "points_table": None,
            "score_table": [],
            "trade_off": [],
            "fairness": [],
            "trade_off_by": None,
            "rules": card.rules[:shown],
        }
        overview.append(card.model_copy(update=bare))
        rest.append(card.model_copy(update={"rules": card.rules[shown:]}))
    if json_size(*overview) <= room:
        return [overview, *_set_pages(rest, room)]
    classes = (_class_card(first, cards) for first in best.values())
    return [*(page.items for page in pack(classes, room)), *full]


def _set_pages(cards: list[RuleSetCard], room: int) -> list[list[RuleSetCard]]:
    """Page each set's points table and rules. A set that runs over a page's end goes on at the top of the next."""
    items: list[tuple[RuleSetCard, PointsLine | RuleCard | None]] = []
    for card in cards:
        head = card.model_copy(
            update={"rules": [], "points_table": card.points_table and PointsTable(lines=[])}
        )
        parts: list[PointsLine | RuleCard] = [
            *(card.points_table.lines if card.points_table else ()),
            *card.rules,
        ]
        items += [(head, part) for part in parts] or [(head, None)]
    return [
        [
            _filled(head, [part for _, part in own])
            for head, own in groupby(page.items, key=lambda item: item[0])
        ]
        for page in pack(items, room, parts=lambda item: item)
    ]


def _filled(head: RuleSetCard, parts: Sequence[PointsLine | RuleCard | None]) -> RuleSetCard:
    lines = [part for part in parts if isinstance(part, PointsLine)]
    rules = [part for part in parts if isinstance(part, RuleCard)]
    return head.model_copy(
        update={"rules": rules, "points_table": PointsTable(lines=lines) if lines else None}
    )


def _best_sets(cards: list[RuleSetCard]) -> dict[Label | None, RuleSetCard]:
    """Pick for each class its first set that has a rule. Test numbers choose nothing, not even this."""
    best: dict[Label | None, RuleSetCard] = {}
    for card in cards:
        if card.target_class not in best or (card.rules and not best[card.target_class].rules):
            best[card.target_class] = card
    return best


def _class_card(best: RuleSetCard, cards: list[RuleSetCard]) -> ClassCard:
    own = [card for card in cards if card.target_class == best.target_class]
    rule = best.rules[0] if best.rules else None
    return ClassCard(
        target_class=best.target_class,
        n_rules=sum(card.n_rules for card in own),
        n_reliable=sum(bool(each.reliable) for card in own for each in card.rules),
        best_rule=rule.text if rule else None,
        test_precision=rule.test.precision if rule and rule.test else None,
        holds_up=rule.holds_up if rule else None,
        reason=next((card.reason or card.stopped for card in own if card.reason or card.stopped), None),
    )
