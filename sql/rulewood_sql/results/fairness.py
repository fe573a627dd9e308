"""Figures by group as cards, in full or in brief, and how they print."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rulewood.formatting import TextTable, percent, shortened
from rulewood_sql.results.replies import FairnessCard, GroupCard, LimitCard, rounded

# The server imports this module before it lists its tools, and must not wait for pandas.
if TYPE_CHECKING:
    from rulewood.rules import RuleSet
    from rulewood.rules.fairness import ColumnFairness, Fairness, GroupFigures

BRIEF_COLUMNS, _BRIEF_GROUPS = 3, 6


def fairness_cards(fairness: "Fairness | None") -> list[FairnessCard]:
    """A card for each protected column. The reference group leads, and the worst treated follow it."""
    return [_card(fairness, column) for column in fairness.columns] if fairness else []


def _card(fairness: "Fairness", column: "ColumnFairness") -> FairnessCard:
    from rulewood.rules.fairness import FEW_ROWS
    from rulewood.rules.fairness_text import stand_in_text

    def urgency(each: "GroupFigures") -> tuple[bool, bool, bool, float]:
        ratio = each.impact_ratio.value if each.impact_ratio else 1
        return each.group != column.reference, not each.is_clearly_under, each.rows < FEW_ROWS, ratio

    return FairnessCard(
        column=column.column,
        on=fairness.side + ", with the set in force" * fairness.with_set_in_force,
        flagged_class=fairness.flagged_class,
        favourable=fairness.favourable,
        reference=column.reference,
        groups=[_group_card(each) for each in sorted(column.shown, key=urgency)],
        stand_ins=[stand_in_text(column.column, each) for each in column.stand_ins],
    )


def _group_card(figures: "GroupFigures") -> GroupCard:
    from rulewood.rules.fairness_text import estimates, triple

    numbers = {
        name: [
            number and shortened(number, "{:.2f}".format if name.endswith("ratio") else percent)
            for number in triple(each)
        ]
        for name, each in estimates(figures).items()
    }
    return GroupCard.model_validate({"group": figures.group, "rows": figures.rows, **numbers})


def limit_card(ruleset: "RuleSet") -> LimitCard | None:
    if not (fairness := ruleset.fairness) or not (limit := fairness.limit):
        return None
    whole, unlimited = ruleset.test or ruleset.train, limit.unlimited_test or limit.unlimited_train
    assert whole is not None and unlimited is not None
    return LimitCard(
        min_impact_ratio=limit.min_impact_ratio,
        train_ratio=rounded(fairness.lowest_ratio("Train")),
        test_ratio=rounded(fairness.lowest_ratio("Test")),
        unlimited_ratio=rounded(limit.unlimited_ratio),
        catches_lost=unlimited.tp - whole.flagged.tp,
        unlimited_catches=unlimited.tp,
        unlimited_precision=rounded(unlimited.precision),
    )


def in_brief(
    cards: Sequence[FairnessCard], n_sets: int = 1, n_columns: int = BRIEF_COLUMNS
) -> list[FairnessCard]:
    """Keep the columns and groups that fare worst, and the strongest stand-ins. `n_sets` share the room."""

    def least_ratio(card: FairnessCard) -> float:
        return next((each.impact_ratio[0] or 0 for each in card.groups if each.impact_ratio), 1)

    kept = sorted(cards, key=least_ratio)[: n_columns if n_sets <= 2 else 1]
    room = max(_BRIEF_GROUPS // (min(len(cards), BRIEF_COLUMNS) * n_sets or 1), 2)
    return [
        card.model_copy(
            update={
                "groups": card.groups[:room],
                "more_groups": len(card.groups[room:]) or None,
                "stand_ins": card.stand_ins[: room - 1],
            }
        )
        for card in kept
    ]


def reading_help(table: str) -> str:
    return f"Each figure by group is followed by its interval. {table} has every column, group and stand-in."


def card_tables(cards: Sequence[FairnessCard]) -> list[TextTable]:
    if not cards:
        return []  # Without the import below, which loads pandas.
    from rulewood.rules.fairness_text import group_cells, reading_note

    def cells(group: GroupCard, card: FairnessCard) -> dict[str, str]:
        rates = [group.flag_rate, group.false_positive_rate, group.false_negative_rate]
        return group_cells(
            group.group, group.rows, [*rates, group.impact_ratio, group.adverse_ratio], card.favourable
        )

    return [
        TextTable(
            f"By {card.column}, on {card.on}",
            [cells(group, card) for group in card.groups],
            [reading_note(card.favourable, card.flagged_class, card.reference)],
            [*card.stand_ins, *([f"Groups not shown: {card.more_groups}."] if card.more_groups else [])],
        )
        for card in cards
    ]
