"""Conditions as bitsets over labelled rows, and the first-match lists that are chosen from rules of them."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from rulewood.arrays import Floats, Ints
from rulewood.compiling import kernel
from rulewood.rules import Columns, Condition
from rulewood.search.kernels import Bitset
from rulewood.search.pool import Literals
from rulewood.search.search import as_bitset

# Sums of weights that differ by less are equal but for rounding.
ROUNDING = 1e-9


class LabelledRows(NamedTuple):
    columns: Columns
    label: Ints
    mass: Floats
    """Each row's weight, 1 on average."""
    stands_for: Floats
    """How many Train rows each one counts as, whatever their weight."""
    n_classes: int


class ClassRule(NamedTuple):
    items: Literals
    code: int


class Items:
    """Item `i` is the condition `conditions[i]`."""

    def __init__(self, rows: LabelledRows, conditions: Sequence[Condition]) -> None:
        self.rows, self.conditions = rows, tuple(conditions)
        self.all_rows = as_bitset(np.ones(len(rows.label), dtype=np.bool_))
        self.class_mass = np.bincount(rows.label, rows.mass, rows.n_classes)
        self._bitsets = np.empty((len(conditions), len(self.all_rows)), dtype=np.uint64)
        for item, condition in enumerate(conditions):
            self._bitsets[item] = as_bitset(condition.mask(rows.columns))

    def cover(self, items: Literals) -> Bitset:
        covered: Bitset = np.bitwise_and.reduce(self._bitsets[list(items)]) & self.all_rows
        return covered

    def count(self, rules: Sequence[Literals], among: Bitset | None = None) -> tuple[Floats, Floats]:
        """The mass that each rule covers, shaped (rules, classes), and its number of Train rows."""
        slots = list(zip_longest(*rules, fillvalue=-1))
        padded = np.array(slots, dtype=np.int32).reshape(len(slots), len(rules)).T.copy()
        rows, active = self.rows, self.all_rows if among is None else among
        return _count(self._bitsets, padded, active, rows.label, rows.mass, rows.stands_for, rows.n_classes)

    def hits(self, rules: Sequence[ClassRule], among: Bitset | None = None) -> tuple[Floats, Floats]:
        """The mass that each rule gets right, and the mass that it covers."""
        masses, _ = self.count([rule.items for rule in rules], among)
        return masses[np.arange(len(rules)), [rule.code for rule in rules]], masses.sum(axis=1)

    def shortened(self, rules: list[ClassRule], most: int) -> list[ClassRule]:
        """At most `most` of a list's rules, in their order, chosen to get the most rows right."""
        if len(rules) <= most:
            return rules
        left = self.all_rows.copy()
        for rule in rules:
            left &= ~self.cover(rule.items)
        defaults = {int(self.class_mass.argmax()), int(self.count([()], left)[0].argmax())}
        tries = [self._best_few(rules, most, default) for default in sorted(defaults)]
        return [rules[place] for place in max(tries, key=lambda tried: tried[0])[1]]

    def _best_few(self, rules: list[ClassRule], most: int, default: int) -> tuple[float, list[int]]:
        """Add the rule that wins most in its place, while one does. Returns the mass got right, and places."""
        of_class = [as_bitset(self.rows.label == code) for code in range(self.rows.n_classes)]
        chosen: list[int] = []
        total = float(self.class_mass[default])
        while len(chosen) < most:
            right = of_class[default]
            for place in reversed(chosen):
                covered = self.cover(rules[place].items)
                right = (right & ~covered) | (covered & of_class[rules[place].code])
            gains, left = np.zeros(len(rules)), self.all_rows
            for before, after in zip([-1, *chosen], [*chosen, len(rules)], strict=True):
                if between := rules[before + 1 : after]:
                    won, lost = self.hits(between, left)[0], self.hits(between, left & right)[1]
                    gains[before + 1 : after] = won - lost
                if after < len(rules):
                    left = left & ~self.cover(rules[after].items)
            if gains.max() <= ROUNDING:
                break
            chosen, total = sorted([*chosen, int(gains.argmax())]), total + gains.max()
        return total, chosen


@kernel
def _count(
    bitsets: Bitset,
    rules: Ints,
    active: Bitset,
    label: Ints,
    mass: Floats,
    stands_for: Floats,
    n_classes: int,
) -> tuple[Floats, Floats]:
    masses, n_rows = np.zeros((len(rules), n_classes)), np.zeros(len(rules))
    covered = np.empty_like(active)
    for rule in range(len(rules)):
        for word in range(len(active)):
            covered[word] = active[word]
        for item in rules[rule]:
            if item >= 0:
                holds = bitsets[item]
                for word in range(len(active)):
                    covered[word] &= holds[word]
        counted = 0.0
        for word in range(len(active)):
            bits = covered[word]
            while bits:
                row = 64 * word + np.int64(trailing_zeros(bits))
                masses[rule, label[row]] += mass[row]
                counted += stands_for[row]
                bits &= bits - np.uint64(1)
        n_rows[rule] = counted
    return masses, n_rows
