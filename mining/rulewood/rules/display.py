"""Rules as tables, for a terminal and for a notebook."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING, Protocol

from rulewood.formatting import percent, verdict_text
from rulewood.rules.columns import Label
from rulewood.rules.text import label_text, name_text

if TYPE_CHECKING:
    from rulewood.rules.rule import Rule
    from rulewood.rules.ruleset import RuleSet

HEADINGS = ("#", "Train precision", "Test precision", "Verdict", "Rule")


class Counted(Protocol):
    @property
    def support(self) -> int: ...
    @property
    def tp(self) -> int: ...
    @property
    def precision(self) -> float | None: ...


@dataclass(frozen=True)
class Table:
    title: str
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()

    def text(self) -> str:
        """The last column is not padded, so a long rule leaves the numbers in line."""
        rows = [HEADINGS, *self.rows] if self.rows else []
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join([self.title, *self.notes, *lines])

    def html(self) -> str:
        rows = [_html_row("th", HEADINGS), *(_html_row("td", row) for row in self.rows)]
        table = f"<table>{''.join(rows)}</table>" if self.rows else ""
        notes = "".join(f"<p>{escape(note)}</p>" for note in self.notes)
        # The classes keep a notebook from reading dollar signs as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore"><b>{escape(self.title)}</b>{notes}{table}</div>'


def _html_row(tag: str, cells: Sequence[str]) -> str:
    return "<tr>" + "".join(f'<{tag} style="text-align:left">{escape(c)}</{tag}>' for c in cells) + "</tr>"


def class_text(label: Label) -> str:
    return name_text(label) if isinstance(label, str) else label_text(label)


def rule_row(rank: str, text: str, train: Counted | None, test: Counted | None, verdict: str) -> list[str]:
    sides = [f"{percent(s.precision):>6} ({s.tp:,}/{s.support:,})" if s else "n/a" for s in (train, test)]
    return [rank, *sides, verdict, text]


def set_title(engine: str, target_class: Label | None, *details: str) -> str:
    about = "all classes" if target_class is None else f"class {class_text(target_class)}"
    return f"{engine} for {about} ({', '.join(details)})"


def set_notes(empty_reason: str | None, score_cutoff: int | None) -> list[str]:
    cutoff = None if score_cutoff is None else f"A row is flagged from a score of {score_cutoff}."
    return [note for note in (empty_reason, cutoff) if note]


def rule_table(rule: "Rule") -> Table:
    return Table("Rule", [_row(rule)])


def ruleset_table(ruleset: "RuleSet", *opening: str) -> Table:
    notes = [*opening, *set_notes(ruleset.empty_reason, ruleset.score_cutoff), *ruleset.notes]
    title = set_title(ruleset.engine, ruleset.target_class, ruleset.kind, ruleset.ruleset_id)
    return Table(title, [_row(rule) for rule in ruleset], notes)


def _row(rule: "Rule") -> list[str]:
    return rule_row(str(rule.rank or ""), rule.text, rule.train, rule.test, verdict_text(rule))


def tables_text(tables: Sequence[Table]) -> str:
    return "\n\n".join(table.text() for table in tables)


def tables_html(tables: Sequence[Table]) -> str:
    return "".join(table.html() for table in tables)
