"""What generated code says about itself. Each line is safe behind a line comment's mark."""

from rulewood.rules import Rule, RuleSet
from rulewood.rules.display import book_text
from rulewood.rules.text import label_text


def about_set(ruleset: RuleSet) -> str:
    label = ruleset.target_class
    subject = "all classes" if label is None else f"the class {label_text(label)}"
    origin = f"book {book_text(ruleset)}" if ruleset.engine == "book" else f"{ruleset.kind}, {ruleset.engine}"
    rows = f" Its numbers rest on {ruleset.scope.rows}." if ruleset.scope else ""
    # A book's verdicts may rest on other rows than the Test numbers beside them, and its notes say which.
    notes = "".join(f" {note}" for note in ruleset.notes) if ruleset.engine == "book" else ""
    return one_line(f"Rulewood rule set {ruleset.ruleset_id} ({origin}) for {subject}.{rows}{notes}")


def book_parts(ruleset: RuleSet) -> list[str]:
    """List what an export gives of the deciding rule: its name and its action, if any rule has one."""
    return [part for part in ("name", "action") if any(getattr(rule, part) for rule in ruleset)]


def about_reasons(ruleset: RuleSet) -> list[str]:
    """The words for each reason code."""
    return [one_line(f"Reason {each.code}: {each.text}") for each in ruleset.possible_reasons]


def about_rule(rule: Rule) -> list[str]:
    lines = [rule.text]
    if rule.test and rule.test.precision is not None:
        verdict = f"; {rule.holds_up.replace('_', ' ')}" if rule.holds_up else ""
        lines.append(f"Test precision {rule.test.precision:.1%} on {rule.test.support:,} rows{verdict}.")
    return [one_line(line) for line in lines]


def one_line(text: str) -> str:
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
