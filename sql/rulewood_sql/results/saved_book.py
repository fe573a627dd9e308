"""What `save_rules` returns."""

from typing import Literal

from pydantic import BaseModel

from rulewood_sql.results.replies import FairnessCard, Label, SetNumbers, Sparse, Status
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


class SavedBook(BaseModel):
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
