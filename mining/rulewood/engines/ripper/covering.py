"""Sequential covering of one class, and RIPPER's pruning, optimisation and description length on top of it."""

import math
from collections.abc import Sequence

import numpy as np

from rulewood.engines.ripper.growing import RuleGrower, Steps
from rulewood.search.kernels import Bitset
from rulewood.search.search import as_bitset, as_mask

# One row in so many is held back for pruning.
_FOLDS = 3


def rule_bits(n_literals: int, n_possible: int) -> float:
    """The cost of naming a rule's literals, halved because many of the possible ones say much the same."""
    others = n_possible - n_literals
    bits = math.log2(n_literals) + n_literals * math.log2(n_possible / n_literals)
    return (bits + (others * math.log2(n_possible / others) if others else 0)) / 2


def subset_bits(these: float, others: float) -> float:
    """The cost of saying which rows are `these`: log2 of a binomial coefficient."""
    return (math.lgamma(these + others + 1) - math.lgamma(these + 1) - math.lgamma(others + 1)) / math.log(2)


class Covering:
    """At most `most_rules` rules for the grower's class, on the `active` rows."""

    def __init__(self, grower: RuleGrower, active: Bitset, most_rules: int) -> None:
        self._grower, self._active, self._most_rules = grower, active, most_rules
        self._search, self._settings = grower.search, grower.search.config.ripper
        self._least_rows = self._search.config.acceptance.min_support
        self._totals = grower.count([active])
        shuffled = self._search.rng.permutation(self._search.n_rows)
        self._by_class = shuffled[np.argsort(grower.positive[shuffled], kind="stable")]
        self._n_splits = 0
        self._covers: dict[Steps, Bitset] = {}

    def run(self) -> list[Steps]:
        rules = self._extended([])
        if self._settings.reduced_error_pruning:
            for _ in range(self._settings.optimisation_passes):
                rules = self._extended(self._optimised(self._thinned(rules)))
            rules = self._thinned(rules)
        return rules

    def _extended(self, rules: list[Steps]) -> list[Steps]:
        """The rules, and more for the positives that they leave."""
        prunes = self._settings.reduced_error_pruning
        shortest, left, failures = self._bits(rules), self._left(rules), 0
        # One unlucky split should not end a class, so each fold gets its turn.
        while len(rules) < self._most_rules and failures < (_FOLDS if prunes else 1):
            if not self._search.has_budget():
                break
            rule = self._new_rule(left) if prunes else self._grower.grow(left, self._least_rows)
            if not self._is_sound(rule, left):
                failures += 1
                continue
            rules, left, failures = [*rules, rule], left & ~self._cover(rule), 0
            if prunes:
                bits = self._bits(rules)
                if bits > shortest + self._settings.slack_bits:
                    break
                shortest = min(shortest, bits)
        return rules

    def _new_rule(self, left: Bitset) -> Steps:
        growing, pruning = self._split(left)
        return self._pruned(self._grown(growing), pruning, for_the_set=False)

    def _optimised(self, rules: list[Steps]) -> list[Steps]:
        """Each rule, or its replacement grown from nothing, or its revision: whichever is shortest to describe."""
        for place, rule in enumerate(list(rules)):
            if not self._search.has_budget():
                break
            before, after = rules[:place], rules[place + 1 :]
            left = self._left(before + after)
            growing, pruning = self._split(left)
            rivals = [self._pruned(self._grown(growing, start), pruning, True) for start in ((), rule)]
            versions = [rule, *(rival for rival in rivals if rival != rule and self._is_sound(rival, left))]
            rules = min(([*before, version, *after] for version in versions), key=self._bits)
        return rules

    def _thinned(self, rules: list[Steps]) -> list[Steps]:
        """Without the rules that lengthen the description, the last first."""
        bits = self._bits(rules)
        for place in reversed(range(len(rules))):
            fewer = rules[:place] + rules[place + 1 :]
            if (fewer_bits := self._bits(fewer)) < bits:
                rules, bits = fewer, fewer_bits
        return rules

    def _grown(self, growing: Bitset, start: Steps = ()) -> Steps:
        return self._grower.grow(growing, self._least_rows * (1 - 1 / _FOLDS), start)

    def _pruned(self, rule: Steps, pruning: Bitset, for_the_set: bool) -> Steps:
        """The rule without the last conditions that do not help on the pruning rows.

        Alone, a rule is worth (p - n) / (p + n). The errors of its whole set fall by p - n.
        """
        if not rule:
            return rule
        covers = np.bitwise_and.accumulate(self._search.encoded.bitsets[list(rule)]) & pruning
        positives, negatives, _ = self._grower.count(covers)
        if not positives[0] + negatives[0]:
            return rule
        worth = positives - negatives
        if not for_the_set:
            worth = worth / np.maximum(positives + negatives, 1e-12)
        return rule[: int(worth.argmax()) + 1]

    def _is_sound(self, rule: Steps, left: Bitset) -> bool:
        """Whether the rule would decide enough rows, and most of them rightly."""
        if not rule:
            return False
        positives, negatives, rows = self._grower.count([left & self._cover(rule)])
        return bool(positives[0] > negatives[0] and rows[0] >= 0.999 * self._least_rows)

    def _split(self, rows: Bitset) -> tuple[Bitset, Bitset]:
        """Rows to grow on and rows to prune on, with the class's share the same in both."""
        listed = self._by_class[as_mask(rows, self._search.n_rows)[self._by_class]]
        self._n_splits += 1
        held_back = np.zeros(64 * len(rows), dtype=np.bool_)
        held_back[listed[self._n_splits % _FOLDS :: _FOLDS]] = True
        pruning = as_bitset(held_back)
        return rows & ~pruning, pruning

    def _bits(self, rules: Sequence[Steps]) -> float:
        """The length of a message that gives the rules and the rows that they get wrong."""
        (hits,), (false_alarms,), _ = self._grower.count([self._active & ~self._left(rules)])
        missed, passed = self._totals.positives[0] - hits, self._totals.negatives[0] - false_alarms
        n_possible = len(self._search.encoded.axis)
        theory = sum(rule_bits(len(rule), n_possible) for rule in rules)
        return theory + subset_bits(false_alarms, hits) + subset_bits(missed, passed)

    def _left(self, rules: Sequence[Steps]) -> Bitset:
        left = self._active
        for rule in rules:
            left = left & ~self._cover(rule)
        return left

    def _cover(self, rule: Steps) -> Bitset:
        if rule not in self._covers:
            self._covers[rule] = self._grower.cover(rule)
        return self._covers[rule]
