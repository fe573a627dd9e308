"""Finds small changes to a flagged row after which its set no longer flags it."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import islice

from rulewood.arrays import Bools
from rulewood.rules import Condition, InSet, Interval, Label, Missing, RuleSet
from rulewood.rules.expression import answer_together
from rulewood.rules.near_misses import CellChange, changes
from rulewood.rules.one_row import OneRow

MOST_WAYS = 3
MOST_CHANGES = 4
"""In one way. A longer list is no advice."""
_MOST_COLUMNS = 12
_MOST_VALUES = 12
_LABELS_A_CONDITION = 3

Way = list[CellChange]


def ways_to_clear(ruleset: RuleSet, row: OneRow, fixed: Collection[str] = ()) -> list[Way]:
    """Give the columns whose change alone clears the flag, each with its nearest value that does.

    If there is none, give one way with several changes. The search is greedy, so it may miss a way.
    """
    search = _Search(ruleset, row, fixed)
    alone = filter(None, (search.nearest(column, []) for column in search.options))
    return [[change] for change in islice(alone, MOST_WAYS)] or search.several()


def values_of(way: Sequence[CellChange]) -> dict[str, Label]:
    return {column: value for change in way for column, value in change.values.items()}


class _Search:
    def __init__(self, ruleset: RuleSet, row: OneRow, fixed: Collection[str]) -> None:
        self.ruleset, self.row, self.fired = ruleset, row, ruleset.fires(row)
        # Only a rule that fires for the class, or one against it that does not, can bring the row nearer.
        costly = [
            rule for rule, fires in zip(ruleset, self.fired[0], strict=True) if fires != rule.speaks_against
        ]
        costly.sort(key=lambda rule: -abs(rule.points or 0))
        columns = dict.fromkeys(name for rule in costly for name in rule.columns if name not in fixed)
        options = ((name, self._options(name)) for name in columns)
        self.options = dict(islice((pair for pair in options if pair[1]), _MOST_COLUMNS))

    def _options(self, column: str) -> list[CellChange]:
        """The changes that take the column across a bound of the set, the nearest number first."""
        tests = dict.fromkeys(
            test for rule in self.ruleset for test in rule.conditions if test.columns == (column,)
        )
        found: dict[object, CellChange] = {}
        for side in (side for test in tests for side in _other_sides(test, self.row)):
            for change in islice(
                changes(side, self.row), _LABELS_A_CONDITION if isinstance(side, InSet) else 1
            ):
                found.setdefault(change.values[column], change)
        now = self.row.cells[column]

        def distance(value: object) -> float:
            return (
                abs(value - now)
                if isinstance(value, int | float) and isinstance(now, int | float)
                else math.inf
            )

        return [found[value] for value in sorted(found, key=distance)[:_MOST_VALUES]]

    def nearest(self, column: str, others: Way) -> CellChange | None:
        return next((change for change in self.options[column] if self._clears([*others, change])), None)

    def several(self) -> list[Way]:
        way: dict[str, CellChange] = {}
        while not self._clears([*way.values()]):
            left = [(name, each) for name, own in self.options.items() if name not in way for each in own]
            if not left or len(way) == MOST_CHANGES:
                return []
            column, change = min(left, key=lambda pair: self._burden([*way.values(), pair[1]]))
            way[column] = change
        # Each step went as far as helps, and the later ones may have made that needless.
        for column in [*way]:
            others = [change for name, change in way.items() if name != column]
            if self._clears(others):
                del way[column]
            else:
                way[column] = self.nearest(column, others) or way[column]
        return [[*way.values()]]

    def _clears(self, way: Way) -> bool:
        return not self.ruleset.flags_of(self._fired_after(way))[0]

    def _burden(self, way: Way) -> float:
        """The score, or the number of rules that flag the row."""
        fired = self._fired_after(way)
        if self.ruleset.score_cutoff is not None:
            return float(self.ruleset.scores_of(fired)[0])
        return float(fired.sum()) if self.ruleset.flags_of(fired)[0] else 0.0

    def _fired_after(self, way: Way) -> Bools:
        values, fired = values_of(way), self.fired.copy()
        row = self.row.changed(values)
        touched = {
            at: rule for at, rule in enumerate(self.ruleset) if not values.keys().isdisjoint(rule.columns)
        }
        answer_together((test for rule in touched.values() for test in rule.conditions), row)
        for position, rule in touched.items():
            fired[0, position] = rule.fires(row)[0]
        return fired


def _other_sides(test: Condition, row: OneRow) -> Iterator[Condition]:
    """The sides of the test's bounds, or of its labels, on which the row does not lie."""
    if isinstance(test, Interval):
        ends = (replace(test, high=None, model_high=None), replace(test, low=None, model_low=None))
        sides = (side for end in ends if (end.low, end.high) != (None, None) for side in (end, end.negate()))
        yield from (side for side in sides if not side.contains(row.numbers(test.column))[0])
    elif not test.mask(row)[0]:
        yield test
    elif isinstance(test, InSet | Missing):
        yield test.negate()
