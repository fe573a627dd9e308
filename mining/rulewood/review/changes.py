"""Counting what each change to a rule book does."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rulewood.arrays import Bools
from rulewood.base_set import Base
from rulewood.review.paired import fair_paired_test
from rulewood.rules import Rule, RuleSet
from rulewood.rules.changes import Change, ChangeKind, Effect, Improvement, OldAndNew
from rulewood.rules.ruleset import first_fired
from rulewood.scoring.evaluate import RowCounter
from rulewood.scoring.tally import Tally


class _Step(NamedTuple):
    """A change, as places among the old rules and among the new."""

    kind: ChangeKind
    old: int | None
    new: int | None


def measure_changes(
    base: Base, improved: RuleSet, origins: tuple[int | None, ...], counter: RowCounter, *, by_value: bool
) -> Improvement:
    """List the changes and their effects. `origins` has each new rule's place in the old book, or None."""
    old = base.ruleset
    steps = list(_steps(old, improved, origins))
    both = replace(old, rules=tuple(replace(rule, alternatives=()) for rule in (*old, *improved)))
    counts = counter.count_test_by_row(both) if by_value else counter.count(both)
    assert counts.train is not None
    train = _Books(old, improved, counts.train)
    test = None if counts.test is None else _Books(old, improved, counts.test)
    on_test = test.effects(steps) if test else [None] * len(steps)
    changes = tuple(
        _change(old, improved, *each) for each in zip(steps, train.effects(steps), on_test, strict=True)
    )
    found = Improvement(base.reference, len(old), changes, train.whole())
    if test is None:
        return found
    tries = None if improved.holdout_basis == "split_model_may_have_seen" else 1
    alpha = improved.config.wilson.alpha
    paired = fair_paired_test(
        train.flags(),
        test.flags(),
        alpha=alpha,
        tries=tries,
        by_value=by_value,
        groups_recur=improved.groups_recur,
    )
    return replace(found, test=test.whole(), verdict=paired.outcome, p_value=paired.p_adjusted)


def _steps(old: RuleSet, new: RuleSet, origins: tuple[int | None, ...]) -> Iterator[_Step]:
    yield from (_Step("add", None, place) for place, origin in enumerate(origins) if origin is None)
    for place, origin in enumerate(origins):
        if origin is not None and new.rules[place].conditions != old.rules[origin].conditions:
            yield _Step("retune", origin, place)
    yield from (_Step("retire", origin, None) for origin in range(len(old)) if origin not in origins)


def _change(old: RuleSet, new: RuleSet, step: _Step, train: Effect, test: Effect | None) -> Change:
    before = None if step.old is None else old.rules[step.old]
    after = None if step.new is None else new.rules[step.new]
    name = next((rule.name for rule in (before, after) if rule and rule.name), f"rule {(step.old or 0) + 1}")
    return Change(step.kind, name, _text(before), _text(after), train, test)


def _text(rule: Rule | None) -> str | None:
    return None if rule is None else rule.condition_text


class _Books:
    """The old and the new book on one side's cells."""

    def __init__(self, old: RuleSet, new: RuleSet, tally: Tally) -> None:
        self._old, self._new, self.tally = old, new, tally
        self._old_fired, self._new_fired = np.hsplit(tally.fired, [len(old)])
        self.old_flags, self.new_flags = old.flags_of(self._old_fired), new.flags_of(self._new_fired)

    def flags(self) -> Tally:
        return replace(self.tally, fired=np.column_stack([self.new_flags, self.old_flags]))

    def whole(self) -> OldAndNew:
        before, after = (
            np.array([*(rule.action or "" for rule in book), ""])[first_fired(fired)]
            for book, fired in ((self._old, self._old_fired), (self._new, self._new_fired))
        )
        moved = int(self.tally.rows[self.old_flags & self.new_flags & (before != after)].sum())
        nothing = np.zeros_like(self.old_flags)
        return OldAndNew(
            self._between(nothing, self.old_flags), self._between(nothing, self.new_flags), moved
        )

    def effects(self, steps: list[_Step]) -> list[Effect]:
        """Make the changes one by one, and keep count of the rules that flag each cell."""
        old = self._old
        allows = np.array([*(place for place, rule in enumerate(old) if rule.exempts), len(old) + 1])
        first_allow = allows[first_fired(self._old_fired[:, allows[:-1]])]
        flagging = np.zeros(len(first_allow), dtype=np.int32)
        for place, rule in enumerate(old):
            if not rule.exempts:
                flagging += self._old_fired[:, place] & (first_allow > place)
        effects = []
        for step in steps:
            before, reached = flagging > 0, first_allow > (len(old) if step.old is None else step.old)
            if step.old is not None:
                flagging -= self._old_fired[:, step.old] & reached
            if step.new is not None:
                flagging += self._new_fired[:, step.new] & reached
            effects.append(self._between(before, flagging > 0))
        return effects

    def _between(self, before: Bools, after: Bools) -> Effect:
        tally, cells = self.tally, np.flatnonzero(before != after)
        sign = np.where(after[cells], 1, -1)
        rows = sign * tally.rows[cells]
        value = None if tally.net_value is None else float(sign @ tally.net_value[cells])
        return Effect(int(rows.sum()), int(rows[tally.label[cells] == 1].sum()), value)
