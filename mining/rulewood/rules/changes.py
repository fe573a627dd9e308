"""How an improved rule book differs from the old one: each change, its effect, and what Test says of the whole."""

from dataclasses import dataclass, replace
from typing import Literal

ChangeKind = Literal["add", "retune", "retire"]
Outcome = Literal["better", "worse", "trade_off", "no_clear_difference", "same", "no_verdict"]
"""What a paired test says of a new set against an old one."""


@dataclass(frozen=True)
class Effect:
    """Rows flagged, positives among them, and their net value: of a book, or what a change adds to them."""

    alerts: int
    catches: int
    value: float | None = None


@dataclass(frozen=True)
class Change:
    """Its effect is on the book as the changes before it left it, so the effects add up to the whole."""

    kind: ChangeKind
    name: str
    before: str | None
    """The old rule's conditions; None for an added rule."""
    after: str | None
    """None for a retired rule."""
    train: Effect
    test: Effect | None = None


@dataclass(frozen=True)
class OldAndNew:
    old: Effect
    new: Effect
    other_action: int = 0
    """Rows that both books flag, but with different actions."""


@dataclass(frozen=True)
class Improvement:
    base: str
    """The old book's name and version, or the old set's id."""
    old_rules: int
    changes: tuple[Change, ...]
    """Additions, then retunings, then retirements."""
    train: OldAndNew
    test: OldAndNew | None = None
    verdict: Outcome = "no_verdict"
    """Of a paired test on the Test rows that only one of the two books flags."""
    p_value: float | None = None

    def count(self, kind: ChangeKind) -> int:
        return sum(change.kind == kind for change in self.changes)

    def without_test(self) -> "Improvement":
        """What still holds when other rows become Test."""
        changes = tuple(replace(change, test=None) for change in self.changes)
        return replace(self, changes=changes, test=None, verdict="no_verdict", p_value=None)

    def after_tries(self, tries: int | None, alpha: float) -> "Improvement":
        """Allow for the versions tried on the same Test rows. `tries` is None if those rows give no verdict."""
        if self.p_value is None or self.verdict in ("same", "no_verdict"):
            return self
        if tries is None:
            return replace(self, verdict="no_verdict", p_value=None)
        p_value = min(1.0, self.p_value * tries)
        return replace(
            self, verdict=self.verdict if p_value <= alpha else "no_clear_difference", p_value=p_value
        )

    @property
    def summary(self) -> str:
        """What changed, old against new, and whether Test confirms a gain."""
        if not self.changes:
            return f"Nothing clearly better than {self.base} was found on Train, so it is unchanged."
        added, retuned, retired = self.count("add"), self.count("retune"), self.count("retire")
        sizes = (
            f"from {self.old_rules} rule{'s' * (self.old_rules != 1)} to {self.old_rules + added - retired}"
        )
        if added or retuned:
            opening = f"{self.base} goes {sizes}: {retired} retired, {retuned} retuned and {added} added."
        else:
            opening = (
                f"No new or retuned rule was clearly better on Train, so {self.base} is only pruned, {sizes}."
            )
        sides = [_compared(name, side) for name, side in (("Train", self.train), ("Test", self.test)) if side]
        moved = (self.test or self.train).other_action
        actions = (
            [f"The action changes on {moved:,} of the rows that both books flag there."] if moved else []
        )
        return " ".join([opening, *sides, *actions, self._verdict_text()])

    def _verdict_text(self) -> str:
        if self.verdict == "no_verdict":
            return "No gain is claimed, as no Test rows can give a fair verdict."
        p_value = 1.0 if self.p_value is None else self.p_value
        p = f" (paired test, p {'< 0.001' if p_value < 0.001 else f'= {p_value:.2g}'})"
        return {
            "better": f"Test confirms the gain{p}.",
            "worse": f"Test shows that the new book is worse{p}: keep the old one.",
            "trade_off": f"Test shows a trade-off, and no plain gain{p}.",
            "no_clear_difference": f"Test shows no gain beyond chance at equal alerts{p}.",
            "same": "Both flag the same Test rows.",
        }[self.verdict]


def _compared(name: str, side: OldAndNew) -> str:
    old, new = side.old, side.new
    value = "" if new.value is None else f", and net value from {old.value:,.2f} to {new.value:,.2f}"
    return (
        f"On {name}, alerts go from {old.alerts:,} to {new.alerts:,}{',' if value else ' and'} "
        f"catches from {old.catches:,} to {new.catches:,}{value}."
    )
