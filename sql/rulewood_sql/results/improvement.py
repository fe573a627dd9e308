"""What the answer of `get_rules(improve=...)` says of the changes."""

from typing import TYPE_CHECKING

from pydantic import BaseModel

from rulewood_sql.results.replies import Sparse, rounded, rounded_amount

if TYPE_CHECKING:
    from rulewood.rules import RuleSet
    from rulewood.rules.changes import Change, Effect, OldAndNew


class EffectCard(BaseModel, defer_build=True):
    alerts: int
    catches: int
    value: Sparse[float | None] = None

    @classmethod
    def of(cls, effect: "Effect") -> "EffectCard":
        return cls(alerts=effect.alerts, catches=effect.catches, value=rounded_amount(effect.value))


class ChangeCard(BaseModel, defer_build=True):
    """Its effect is on the book as the changes before it left it, so the effects add up to the whole."""

    kind: str
    """`add`, `retune` or `retire`."""
    name: str
    before: Sparse[str | None] = None
    """A retuned rule's old conditions. The new ones are on its card."""
    train: EffectCard
    test: Sparse[EffectCard | None] = None


class ImprovementCard(BaseModel, defer_build=True):
    base: str
    verdict: str
    """Of the paired test on Test, as in a review. Only `better` is a confirmed gain."""
    p_adjusted: Sparse[float | None] = None
    """Multiplied by the versions tried on the Test rows."""
    added: int
    retuned: int
    retired: int
    train: dict[str, EffectCard]
    """The `old` and the `new` book."""
    test: Sparse[dict[str, EffectCard]] = {}


def improvement_card(ruleset: "RuleSet") -> ImprovementCard | None:
    if (found := ruleset.improvement) is None:
        return None
    return ImprovementCard(
        base=found.base,
        verdict=found.verdict,
        p_adjusted=rounded(found.p_value),
        added=found.count("add"),
        retuned=found.count("retune"),
        retired=found.count("retire"),
        train=_old_and_new(found.train),
        test=_old_and_new(found.test) if found.test else {},
    )


def _old_and_new(side: "OldAndNew") -> dict[str, EffectCard]:
    return {"old": EffectCard.of(side.old), "new": EffectCard.of(side.new)}


def change_cards(ruleset: "RuleSet") -> list[ChangeCard]:
    return [_change_card(change) for change in ruleset.improvement.changes] if ruleset.improvement else []


def _change_card(change: "Change") -> ChangeCard:
    return ChangeCard(
        kind=change.kind,
        name=change.name,
        before=change.before if change.kind == "retune" else None,
        train=EffectCard.of(change.train),
        test=EffectCard.of(change.test) if change.test else None,
    )


def offer_to_save(model: str, ruleset: "RuleSet") -> str | None:
    """Say how the improved book becomes the next version, unless there is no reason to."""
    found = ruleset.improvement
    if found is None or not found.changes or found.verdict == "worse" or not ruleset.rules:
        return None
    name, is_book, _ = found.base.partition("@")
    call = f'save_rules(model="{model}", name="{name if is_book else "NAME"}", from_ruleset="{ruleset.ruleset_id}")'
    return f"Nothing is saved yet: {call} makes it {'the next version' if is_book else 'a book'}."
