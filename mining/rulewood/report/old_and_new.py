"""The section "Old against new": which rules differ between two sets."""

from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from operator import attrgetter

from rulewood.rules import Rule, RuleSet


@dataclass(frozen=True)
class ChangedRule:
    kinds: tuple[str, ...]
    """`added` or `removed`; or any of `rewritten`, `new action`, `renamed`, `locked`, `unlocked` and `moved`."""
    old: Rule | None
    new: Rule | None
    old_rank: int | None
    new_rank: int | None


def changed_rules(old: RuleSet, new: RuleSet) -> list[ChangedRule]:
    """List the new set's added and changed rules in its order, and then the rules that it lost."""
    origins = _origins(old, new)
    in_order = _in_order([origins[place] for place in sorted(origins)])
    changes = []
    for place, rule in enumerate(new):
        if (origin := origins.get(place)) is None:
            changes.append(ChangedRule(("added",), None, rule, None, place + 1))
            continue
        before, has_moved = old.rules[origin], new.ordered and origin not in in_order
        if kinds := (*_differences(before, rule), *["moved"] * has_moved):
            changes.append(ChangedRule(kinds, before, rule, origin + 1, place + 1))
    lost = sorted(set(range(len(old))) - set(origins.values()))
    return changes + [ChangedRule(("removed",), old.rules[at], None, at + 1, None) for at in lost]


def _origins(old: RuleSet, new: RuleSet) -> dict[int, int]:
    """Pair places in the new set with places in the old one: by name, and what is left by conditions."""
    origins: dict[int, int] = {}
    for key in map(attrgetter, ("name", "conditions")):
        taken = set(origins.values())
        free = {key(rule): place for place, rule in enumerate(old) if key(rule) and place not in taken}
        for place, rule in enumerate(new):
            if place not in origins and key(rule) in free:
                origins[place] = free.pop(key(rule))
    return origins


def _in_order(origins: list[int]) -> set[int]:
    """Find the rules that keep their order, so that moving one rule does not mark all that it passes."""
    blocks = SequenceMatcher(None, origins, sorted(origins), autojunk=False).get_matching_blocks()
    return {origin for block in blocks for origin in origins[block.a : block.a + block.size]}


def _differences(old: Rule, new: Rule) -> Iterator[str]:
    if old.conditions != new.conditions or old.points != new.points:
        yield "rewritten"
    if old.action != new.action:
        yield "new action"
    if old.name and new.name and old.name != new.name:
        yield "renamed"
    if old.locked != new.locked:
        yield "locked" if new.locked else "unlocked"
