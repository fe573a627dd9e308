"""Rules as tables, for a terminal and for a notebook."""

from typing import TYPE_CHECKING

from rulewood.formatting import TextTable, percent, rule_cells, set_notes, set_title, verdict_text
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
    unsaid = [note for note in ruleset.notes if not any(note in sentences for sentences in opening)]
    notes = [*opening, *_agreement(ruleset), *set_notes(ruleset.empty_reason, ruleset.score_cutoff), *unsaid]
    title = set_title(ruleset.engine, ruleset.target_class, ruleset.kind, ruleset.ruleset_id)
    return TextTable(title, [_row(rule) for rule in ruleset], notes)


def _agreement(ruleset: "RuleSet") -> list[str]:
    side, whole = ("Test", ruleset.test) if ruleset.test else ("Train", ruleset.train)
    opening = f"Against the model's decisions on {side}:"
    if whole and whole.accuracy_against_model is not None:
        return [f"{opening} accuracy {percent(whole.accuracy_against_model)}."]
    return [f"{opening} F1 {percent(whole.agreement.f1)}."] if whole and whole.agreement else []


def _row(rule: "Rule") -> dict[str, str]:
    sides = {"Train agreement": rule.train_agreement, "Test agreement": rule.test_agreement}
    agreement = {heading: percent(side.precision) if side else "" for heading, side in sides.items()}
    return rule_cells(str(rule.rank or ""), rule.text, rule.train, rule.test, verdict_text(rule), **agreement)
