"""Keep, retune or retire, chosen on Train.

Rules are taken out one at a time, the least precise first, and each is judged beside those that are still in. So
all the advice can be followed at once, and the order of entry has no say.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import betainc

from rulewood.arrays import Ints
from rulewood.formatting import amount, percent
from rulewood.review.findings import Advice, Sided, Totals
from rulewood.review.firing import TRAIN, Counter, Votes, bits_of, only_flags
from rulewood.review.kernels import Bits, members
from rulewood.review.tightening import Bound, Numbers, best_bound
from rulewood.scoring.weak_alerts import weak_below

_ALPHA = 0.05


@dataclass(frozen=True)
class Advised:
    advice: Advice
    reason: str
    at_stake: Sided
    test_agrees: bool | None = None
    change: str | None = None


@dataclass(frozen=True)
class _Bar:
    """What alerts must bring on one side."""

    chance: float
    """The class's rate among the rows that the set leaves."""
    weak: float
    alpha: float

    @classmethod
    def of(cls, flagged: Totals, left: Totals, alpha: float = _ALPHA) -> "_Bar":
        chance = (flagged.precision or 0) if left.precision is None else left.precision
        return cls(chance, weak_below(flagged.precision or 0, chance), alpha)

    def pays(self, rows: Totals) -> bool:
        if rows.net_value is not None:
            return rows.net_value > 0
        # The binomial tail, in a form that takes the fractional catches of weighted rows.
        catches = (rows.precision or 0) * rows.alerts
        return catches > 0 and bool(betainc(catches, rows.alerts - catches + 1, self.chance) <= self.alpha)

    def is_weak(self, rows: Totals) -> bool:
        return rows.net_value <= 0 if rows.net_value is not None else (rows.precision or 0) < self.weak


class Adviser:
    """Changes `votes` into those of the set that follows the advice."""

    def __init__(self, votes: Votes, counter: Counter, fired: list[Sided], numbers: Numbers | None) -> None:
        self.votes, self.counter, self.fired, self.numbers = votes, counter, fired, numbers
        self.rules = rules = votes.ruleset.rules
        self.retired: set[int] = set()
        self.retuned: dict[int, tuple[Bound, Ints]] = {}
        """The bound to add, and the cells that then lose the rule's point."""
        self._train = bits_of(counter.sides == TRAIN)
        self._has_actions = len({rule.action for rule in rules if only_flags(rule)}) > 1

        def merit(position: int) -> tuple[float, int, int, str]:
            rule, train = rules[position], fired[position].train
            return round(train.precision or 0, 12), train.alerts, -len(rule.conditions), rule.condition_text

        free = [at for at, rule in enumerate(rules) if not rule.locked and votes.points[at]]
        self._order = sorted(sorted(free, key=lambda at: rules[at].name or "", reverse=True), key=merit)
        self._set_bars()

    def _set_bars(self) -> None:
        """Follow the rules that are still in: the fewer of them stay, the likelier that one stays by luck.

        Repeated until no more rules go, this is Benjamini and Hochberg's procedure.
        """
        flags = self.votes.flags
        flagged, left = (self.counter.totals(np.flatnonzero(cells)) for cells in (flags, ~flags))
        staying = max(len(self._order) - len(self.retired), 1) / max(len(self._order), 1)
        self.bar = _Bar.of(flagged.train, left.train, _ALPHA * staying)
        self.test_bar = _Bar.of(flagged.test, left.test) if flagged.test and left.test else None

    def advise(self) -> list[Advised]:
        self._retire()
        for position in reversed(self._order):
            self._retune(position)
        # Rules that covered a retired one may since have gone, or been tightened.
        for position in reversed(self._order):
            if position in self.retired and self._earns_place(position):
                self._put_back(position)
        return [self._advised(position) for position in range(len(self.rules))]

    def _at_stake(self, position: int) -> Ints:
        if position not in self.retired:
            return self.votes.own(position)
        return self.votes.flipped(self.votes.cells(position), self.votes.points[position])

    def _earns_place(self, position: int) -> bool:
        rows = self.counter.totals(self._at_stake(position)).train
        return rows.alerts > 0 if self.rules[position].speaks_against else self.bar.pays(rows)

    def _retire(self) -> None:
        before = -1
        while before < len(self.retired):
            before = len(self.retired)
            for position in self._order:
                if position in self.retired or self._earns_place(position):
                    continue
                if not self._sets_action(position, self.votes.reach[position]):
                    self.retired.add(position)
                    self.votes.score[self.votes.cells(position)] -= self.votes.points[position]
            self._set_bars()

    def _put_back(self, position: int) -> None:
        self.retired.remove(position)
        self.votes.score[self.votes.cells(position)] += self.votes.points[position]

    def _sets_action(self, position: int, cells: Bits) -> bool:
        """Whether, without the rule, one of these Train rows would be flagged with another action."""
        if not self._has_actions:
            return False
        undecided, action = cells & self._train, self.rules[position].action
        for other, rule in enumerate(self.rules):
            if other == position or other in self.retired or not only_flags(rule):
                continue
            if other > position and rule.action != action and (undecided & self.votes.reach[other]).any():
                return True
            undecided &= ~self.votes.reach[other]
        return False

    def _retune(self, position: int) -> None:
        votes, tally, was_retired = self.votes, self.counter.tally, position in self.retired
        if self.numbers is None or votes.is_scorecard:
            return
        stake = self._at_stake(position)
        train = stake[self.counter.sides[stake] == TRAIN]
        positive = tally.label[train] == 1
        value = tally.net_value
        worth = tally.weight[train] * (positive - self.bar.weak) if value is None else value[train]
        bound = best_bound(self.rules[position], self.numbers, train, positive, worth)
        if bound is None or (values := self.numbers(bound.column)) is None:
            return
        passes = bound.passes(values)
        dropped = votes.reach[position] & ~bits_of(passes)
        if not self.bar.pays(self.counter.totals(train[passes[train]]).train):
            return
        if was_retired:
            self._put_back(position)
        elif self._sets_action(position, dropped):
            return
        self.retuned[position] = bound, members(dropped)
        votes.score[members(dropped)] -= 1
        votes.reach[position] = votes.reach[position] & ~dropped

    def _advised(self, position: int) -> Advised:
        if position in self.retuned:
            bound, dropped = self.retuned[position]
            rows = self.counter.totals(self.votes.flipped(dropped, 1))
            reason = f"Keep only its alerts with {bound.sql}: that drops {_in_words(rows.train)}."
            agrees = self.test_bar.is_weak(rows.test) if self.test_bar and rows.test else None
            return Advised(
                "retune", reason, rows, agrees if rows.test and rows.test.alerts else None, bound.sql
            )
        rule, rows = self.rules[position], self.counter.totals(self._at_stake(position))
        if position in self.retired:
            agrees = None if rule.speaks_against else self._pays_on_test(rows, expected=False)
            return Advised("retire", self._why_retired(position, rows.train), rows, agrees)
        if not only_flags(rule):
            kind = "An allow rule is policy. It" if rule.exempts else "It"
            return Advised("keep", f"{kind} alone holds back {_in_words(rows.train)}.", rows)
        brings = f"Beside the rules that stay, it alone brings {_in_words(rows.train)}"
        if rule.locked:
            return Advised("keep", f"It is locked. {brings}.", rows)
        if not self.bar.pays(rows.train) and self._sets_action(position, self.votes.reach[position]):
            return Advised("keep", f"{brings}, but without it some rows would get another action.", rows)
        if self.bar.is_weak(rows.train) and not self.votes.is_scorecard:
            agrees = self.test_bar.is_weak(rows.test) if self.test_bar and rows.test else None
            reason = f"{brings}: weak for this set. No one bound mends it, so rewrite it."
            return Advised("retune", reason, rows, agrees if rows.test and rows.test.alerts else None)
        return Advised("keep", f"{brings}.", rows, self._pays_on_test(rows, expected=True))

    def _pays_on_test(self, rows: Sided, *, expected: bool) -> bool | None:
        if self.test_bar is None or rows.test is None or (expected and not rows.test.alerts):
            return None
        return self.test_bar.pays(rows.test) == expected

    def _why_retired(self, position: int, rows: Totals) -> str:
        if not self.fired[position].train.alerts:
            return "It fires on no Train row."
        if not rows.alerts and self.votes.is_scorecard:
            return "Its points change no Train decision."
        if not (self.votes.reach[position] & self._train).any():
            return "Earlier allow rules exempt all its Train rows."
        if not rows.alerts:
            return "The rules that stay already flag all its Train alerts."
        adds = f"To the rules that stay it adds {_in_words(rows)}"
        if rows.net_value is not None or not rows.catches:
            return f"{adds}."
        among = f", for one of {len(self._order):,} rules" * (len(self._order) > 1)
        return f"{adds}: not clearly above the {percent(self.bar.chance)} of unflagged rows{among}."


def _in_words(rows: Totals) -> str:
    value = "" if rows.net_value is None else f", worth {amount(rows.net_value)}"
    alerts = f"{rows.alerts:,} Train alert{'s' * (rows.alerts != 1)}"
    return f"{alerts} with {rows.catches:,} catch{'es' * (rows.catches != 1)}{value}"
