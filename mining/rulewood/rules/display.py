"""Rules as tables, for a terminal and for a notebook."""

from typing import TYPE_CHECKING

from rulewood.formatting import TextTable, rule_cells, set_notes, set_title, verdict_text
from rulewood.rules.columns import Label
from rulewood.rules.text import label_text, name_text

if TYPE_CHECKING:
    from rulewood.rules.rule import Rule
    from rulewood.rules.ruleset import RuleSet


def class_text(label: Label) -> str:
    return name_text(label) if isinstance(label, str) else label_text(label)


def rule_table(rule: "Rule") -> TextTable:
    return TextTable("Rule", [_row(rule)])


def ruleset_table(ruleset: "RuleSet", *opening: str) -> TextTable:
    notes = [*opening, *set_notes(ruleset.empty_reason, ruleset.score_cutoff), *ruleset.notes]
    title = set_title(ruleset.engine, ruleset.target_class, ruleset.kind, ruleset.ruleset_id)
    return TextTable(title, [_row(rule) for rule in ruleset], notes)


def _row(rule: "Rule") -> dict[str, str]:
    return rule_cells(str(rule.rank or ""), rule.text, rule.train, rule.test, verdict_text(rule))
