"""An answer of `get_rules` as tables, for a terminal and for a notebook."""

from rulewood.formatting import reading_order, verdict_text
from rulewood.rules.display import (
    Table,
    class_text,
    rule_row,
    set_notes,
    set_title,
    tables_html,
    tables_text,
)
from rulewood_sql.results.replies import RuleSetCard, RulesResult


def as_text(result: RulesResult) -> str:
    return tables_text(_tables(result))


def as_html(result: RulesResult) -> str:
    return tables_html(_tables(result))


def _tables(result: RulesResult) -> list[Table]:
    classes = [
        f"{'All classes' if card.target_class is None else class_text(card.target_class)}: "
        f"{card.n_reliable} of {card.n_rules} rules reliable. {card.best_rule or card.reason or ''}"
        for card in result.classes
    ]
    more = [Table(f"There is more: ask for page={result.next_page}.", [])] if result.next_page else []
    cards = sorted(result.rulesets, key=lambda card: reading_order(card.engine))
    return [Table(result.message, [], [*result.notes, *classes]), *map(_set_table, cards), *more]


def _set_table(card: RuleSetCard) -> Table:
    rows = [
        rule_row(
            # A page can start in the middle of a set, and an id ends with the rank.
            rule.rule_id.rpartition("-")[2],
            rule.text,
            rule.train,
            rule.test,
            verdict_text(rule),
        )
        for rule in card.rules
    ]
    title = set_title(card.engine, card.target_class, card.kind, card.ruleset_id or "failed")
    return Table(title, rows, set_notes(card.reason, card.score_cutoff))
