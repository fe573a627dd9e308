"""Rules as tables, for a terminal and for a notebook."""

import re
from typing import TYPE_CHECKING

from rulewood.formatting import (
    PointsLine,
    TextTable,
    changes_tables,
    counted_cell,
    few_rows_note,
    percent,
    points_tables,
    printable,
    ranking_sentences,
    rule_cells,
    scale_sentences,
    set_notes,
    set_title,
    verdict_text,
)
from rulewood.rules.columns import Label
from rulewood.rules.numbers import Metrics
from rulewood.rules.text import label_text, name_text

if TYPE_CHECKING:
    from rulewood.rules.rule import Rule
    from rulewood.rules.ruleset import RuleSet

_LONGEST_SQL = 200


def sql_text(where: str) -> str:
    """Put SQL on one line, and leave out its middle if it is long."""
    # A comment runs to the end of its line, so that end must stay visible.
    joint = " \\n " if "--" in where else " "
    text = printable(joint.join(filter(None, map(str.strip, where.expandtabs(1).splitlines()))))
    if len(text) <= _LONGEST_SQL:
        return text
    # Half of a number would read as another number.
    head = re.sub(r"[\w.]{1,40}$", "", text[: _LONGEST_SQL * 3 // 5]).rstrip()
    tail = re.sub(r"^[\w.]+,?", "", text[-_LONGEST_SQL // 5 :]).lstrip()
    return f"{head} ...[{len(text) - len(head) - len(tail):,} characters]... {tail}"


def book_text(ruleset: "RuleSet") -> str:
    """Name a book as `ruleset_id` takes it."""
    return name_text(ruleset.name) + (f"@{ruleset.version}" if ruleset.version else "")


def class_text(label: Label) -> str:
    return name_text(label) if isinstance(label, str) else label_text(label)


def rule_table(rule: "Rule") -> TextTable:
    return TextTable("Rule", [_row(rule)])


def ruleset_table(ruleset: "RuleSet", *opening: str) -> TextTable:
    unsaid = [note for note in ruleset.notes if not any(note in sentences for sentences in opening)]
    notes = [*opening, *_agreement(ruleset), *set_notes(ruleset.empty_reason, ruleset.score_cutoff), *unsaid]
    subject = f"book {book_text(ruleset)}" if ruleset.engine == "book" else ruleset.engine
    title = set_title(subject, ruleset.target_class, ruleset.kind, ruleset.ruleset_id)
    notes += scale_sentences(ruleset.scale, ruleset.score_cutoff, ruleset.target_class)
    test, confidence = ruleset.test, 1 - ruleset.config.wilson.alpha
    ranking = ranking_sentences(test.ranking, test.base_rate, confidence) if test and test.ranking else []
    rows = list(map(_row, ruleset, _added_on_test(ruleset)))
    return TextTable(title, rows, notes, [*few_rows_note(rows, ruleset.score_cutoff), *ranking])


def ruleset_tables(ruleset: "RuleSet", *opening: str) -> list[TextTable]:
    """Lay out a set's rules, and a classic card's points table after them."""
    return [ruleset_table(ruleset, *opening), *points_tables(classic_lines(ruleset))]


def classic_lines(ruleset: "RuleSet") -> list[PointsLine]:
    """The points table of a card that was asked for as one. Another may happen to have one, and does not show it."""
    return [band.line for band in ruleset.column_bands] if ruleset.config.max_conditions == 1 else []


def _added_on_test(ruleset: "RuleSet") -> list[Metrics | None]:
    """The Test rows that each rule adds, where earlier rules or a set in force take some of its rows."""
    if ruleset.test and ruleset.test.addition:
        return [*ruleset.test.addition.by_rule]
    overlap = any(
        rule.test and rule.test_cascade and rule.test_cascade.support < rule.test.support for rule in ruleset
    )
    return [rule.test_cascade if overlap else None for rule in ruleset]


def improvement_tables(ruleset: "RuleSet") -> list[TextTable]:
    return changes_tables(ruleset.improvement.changes) if ruleset.improvement else []


def _agreement(ruleset: "RuleSet") -> list[str]:
    side, whole = ("Test", ruleset.test) if ruleset.test else ("Train", ruleset.train)
    opening = f"Against the model's decisions on {side}:"
    if whole and whole.accuracy_against_model is not None:
        return [f"{opening} accuracy {percent(whole.accuracy_against_model)}."]
    return [f"{opening} F1 {percent(whole.agreement.f1)}."] if whole and whole.agreement else []


def _row(rule: "Rule", added: Metrics | None = None) -> dict[str, str]:
    sides = {"Train agreement": rule.train_agreement, "Test agreement": rule.test_agreement}
    others = {"Test adds": counted_cell(added)}
    others |= {heading: percent(side.precision) if side else "" for heading, side in sides.items()}
    return rule_cells(str(rule.rank or ""), rule.text, rule.train, rule.test, verdict_text(rule), **others)
