"""What `save_rules` returns."""

from typing import Literal

from pydantic import BaseModel

from rulewood.formatting import TextTable
from rulewood_sql.results.fairness import card_tables
from rulewood_sql.results.replies import Answer, FairnessCard, Label, SetNumbers, Sparse, Status
from rulewood_sql.store.book_records import WrittenRule as WrittenRule


class BookChanges(BaseModel):
    """How a version differs from the one before. Each list has the first few names."""

    n_added: int = 0
    n_removed: int = 0
    n_changed: int = 0
    added: Sparse[list[str]] = []
    removed: Sparse[list[str]] = []
    changed: Sparse[list[str]] = []
    """Rules of the same name with another `where`, action or lock."""
    reordered: bool = False
    settings: Sparse[str | None] = None
    """The new class, weights and values, if they differ."""


class SavedRule(BaseModel):
    name: str
    action: Sparse[str | None] = None
    train_support: int
    train_tp: int
    test_support: Sparse[int | None] = None
    test_tp: Sparse[int | None] = None
    holds_up: str | None
    reliable: bool | None


class SavedBook(Answer):
    message: str = ""
    status: Status = "done"
    action: Literal["added", "updated", "unchanged"]
    model: str
    name: str
    version: int
    ruleset_id: str
    target_class: Label
    n_rules: int
    n_reliable: int
    changes: Sparse[BookChanges | None] = None
    """None for a first version, and when nothing changed."""
    train: SetNumbers | None
    test: SetNumbers | None
    versions_tried: Sparse[int | None] = None
    """The distinct versions of any set that were tried on these Test rows."""
    fairness: Sparse[list[FairnessCard]] = []
    rules: list[SavedRule] = []
    """The first few. `NAME__rules` has them all."""
    notes: Sparse[list[str]] = []

    def tables(self) -> list[TextTable]:
        changes = _change_lines(self.changes) if self.changes else []
        return [
            TextTable("", list(map(_rule_row, self.rules)), [self.message, *changes]),
            *card_tables(self.fairness),
            TextTable("", notes=[f"Its id is {self.ruleset_id}.", *self.notes]),
        ]


def _change_lines(changes: BookChanges) -> list[str]:
    lines = []
    for kind in ("added", "removed", "changed"):
        count, names = getattr(changes, f"n_{kind}"), getattr(changes, kind)
        if count:
            lines.append(f"{kind.title()} {count:,}: {', '.join(names)}{', ...' * (count > len(names))}")
    settings = f"Now for {changes.settings}." if changes.settings else ""
    return [*lines, "The order changed." * changes.reordered, settings]


def _rule_row(rule: SavedRule) -> dict[str, str]:
    return {
        "Name": rule.name,
        "Action": rule.action or "-",
        "Train caught": f"{rule.train_tp:,} of {rule.train_support:,}",
        "Test caught": "-" if rule.test_support is None else f"{rule.test_tp:,} of {rule.test_support:,}",
        "Verdict": "reliable" if rule.reliable else (rule.holds_up or "-").replace("_", " "),
    }
