"""What `monotone` and `missing_never_helps` ask of each condition.

A set's score is a sum, or a falling first match, of ANDs. So it keeps a constraint on every possible row if each
condition does: towards the class in a rule with the sign 1, and away from it in a rule with the sign -1.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from rulewood.arrays import Bools, Floats
from rulewood.config import Direction
from rulewood.rules import Columns, Condition, InSet, Interval, Label, Missing, Rule
from rulewood.rules.column_tests import ColumnTest, simplest
from rulewood.search.data_splits import missing_test
from rulewood.search.pool import SplitPool, Thresholds


def with_safe_blank(condition: Condition, sign: int) -> Condition:
    """The condition that a blank passes if its rule speaks for the class, and else fails."""
    if isinstance(condition, InSet):
        return replace(condition, missing=sign > 0).with_blank_text_as_missing()
    return replace(condition, missing=sign > 0) if isinstance(condition, Interval) else condition


@dataclass(frozen=True)
class Constraints:
    directions: Mapping[str, Direction]
    orders: Mapping[str, tuple[Label, ...]]
    """The labels, lowest first, of each column of labels that has a direction."""
    missing_never_helps: bool

    def __bool__(self) -> bool:
        return bool(self.directions) or self.missing_never_helps

    def allowed_literals(self, pool: SplitPool, rows: Columns, mass: Floats, least: int, sign: int) -> Bools:
        """Mark the literals that a rule of this sign may hold, once `with_safe_blanks` has seen to it.

        In a column with fewer than `least` blanks, the search need not know which side they will take.
        """
        allowed = []
        for axis in pool.axes:
            absent = missing_test(axis.feature) if isinstance(axis, Thresholds) else Missing(axis.columns[0])
            has_few_blanks = mass @ absent.mask(rows) < least
            for split, right in np.ndindex(len(axis.costs), 2):
                condition = axis.condition(split, bool(right))
                test = simplest(condition) if isinstance(condition, ColumnTest) else condition
                if test and has_few_blanks:
                    test = self._with_safe_blank(test, sign)
                allowed.append(test is not None and self._keeps(test, sign))
        return np.array(allowed)

    def with_safe_blanks(self, rule: Rule, sign: int) -> Rule:
        """Under `missing_never_helps`, a blank passes each condition that speaks for the class, and no other."""
        return replace(rule, conditions=tuple(self._with_safe_blank(each, sign) for each in rule.conditions))

    def broken_by(self, rules: Iterable[Rule]) -> list[str]:
        """The columns of the conditions that do not keep the constraints."""
        wrong = (
            condition
            for rule in rules
            for condition in rule.conditions
            if not self._keeps(condition, -1 if rule.speaks_against else 1)
        )
        return list(dict.fromkeys(name for condition in wrong for name in condition.columns))

    def _with_safe_blank(self, condition: Condition, sign: int) -> Condition:
        return with_safe_blank(condition, sign) if self.missing_never_helps else condition

    def _keeps(self, condition: Condition, sign: int) -> bool:
        if not isinstance(condition, ColumnTest):
            return not self.missing_never_helps and self.directions.keys().isdisjoint(condition.columns)
        if self.missing_never_helps and condition.missing != (sign > 0):
            return False
        direction = self.directions.get(condition.column)
        return direction is None or self._points(condition, upwards=(direction == "up") == (sign > 0))

    def _points(self, condition: ColumnTest, *, upwards: bool) -> bool:
        """Whether a value that passes still does after any move that way."""
        order = self.orders.get(condition.column)
        if isinstance(condition, InSet):
            passes = [(label in condition.labels) != condition.negated for label in order or ()]
            steps = pairwise(passes if upwards else reversed(passes))
            return order is not None and all(after or not before for before, after in steps)
        # Other markers are codes for a blank. A zero is one only to a sparse model.
        zero_is_missing = condition.marker is not None and condition.marker.value == 0
        if isinstance(condition, Missing):
            return not zero_is_missing
        is_open = (condition.high if upwards else condition.low) is None
        return is_open and order is None and not (zero_is_missing and condition.marker_matters)
