"""Reason codes: what pushes a row towards a set's class, the costliest first.

Whether a reason applies depends only on which rules fire, and its cost is the same on every row. So a set has one
ranked list of reasons, and a row gets the first `MOST_REASONS` that apply. Tables and exports render that list.
"""

import hashlib
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rulewood.arrays import Bools
from rulewood.config import Text
from rulewood.rules.column_tests import ColumnTest
from rulewood.rules.columns import Columns, label_order
from rulewood.rules.conditions import InSet, Interval, Missing
from rulewood.rules.plain_words import condition_words, rule_words
from rulewood.rules.rule import Rule
from rulewood.rules.spans import spans

MOST_REASONS = 4

_EVERY_LABEL = Text(max_labels=sys.maxsize)
_Answers = tuple[bool, ...]
"""Whether each of one column's tests holds."""


@dataclass(frozen=True)
class Reason:
    code: str
    """On a classic card the column's name. Else the rule's name, or a hash of its conditions."""
    text: str
    """What is true of the row, in words."""
    points: int | None
    """The points that it costs; None in a list or book."""
    fired: tuple[int, ...] = ()
    """It applies to a row on which the rules at these positions all fire, and none of `not_fired` does."""
    not_fired: tuple[int, ...] = ()

    def applies(self, fired: Bools) -> Bools:
        """From the result of `RuleSet.fires`, the rows that it applies to."""
        return np.asarray(
            fired[:, list(self.fired)].all(axis=1) & ~fired[:, list(self.not_fired)].any(axis=1)
        )


def ranked_reasons(rules: Sequence[Rule], *, is_scorecard: bool) -> tuple[Reason, ...]:
    """Every reason that a set can give, by points lost. Ties go by the rank of the rule, or of a column's first."""
    if not is_scorecard:
        return tuple(_of_list(rules))
    by_column = all(
        len(rule.conditions) == 1 and isinstance(rule.conditions[0], ColumnTest) for rule in rules
    )
    reasons = _of_bands(rules) if by_column else _of_points(rules)
    return tuple(sorted(reasons, key=lambda reason: -(reason.points or 0)))


def first_reasons(ranked: Sequence[Reason], fired: Bools) -> list[tuple[Reason, ...]]:
    """For each row of the result of `RuleSet.fires`, the first reasons that apply."""
    found: list[tuple[Reason, ...]] = [()] * len(fired)
    counts = np.zeros(len(fired), dtype=np.int32)
    for reason in ranked:
        rows = np.flatnonzero(reason.applies(fired) & (counts < MOST_REASONS))
        counts[rows] += 1
        for row in rows.tolist():
            found[row] += (reason,)
    return found


def _of_list(rules: Sequence[Rule]) -> Iterator[Reason]:
    """A rule that fires is a reason, unless one before it fires that exempts the row or gives another class."""
    by_outcome: dict[object, list[int]] = {}
    for position, rule in enumerate(rules):
        outcome = (rule.exempts, rule.target_class)
        if rule.conditions and not rule.exempts:
            overruling = (
                place for other, places in by_outcome.items() if other != outcome for place in places
            )
            yield Reason(_code(rule, "R"), rule_words(rule), None, (position,), tuple(sorted(overruling)))
        by_outcome.setdefault(outcome, []).append(position)


def _of_points(rules: Sequence[Rule]) -> Iterator[Reason]:
    for position, rule in enumerate(rules):
        points = (rule.points or 0) if rule.conditions else 0
        if points > 0:
            yield Reason(_code(rule, "R"), rule_words(rule), points, fired=(position,))
        elif points < 0:
            yield Reason(_code(rule, "N"), f"Not met: {rule_words(rule)}", -points, not_fired=(position,))


def _code(rule: Rule, letter: str) -> str:
    """A code that stays with a rule when its rank, its points or its set changes."""
    tests = sorted(condition.render(_EVERY_LABEL) for condition in rule.conditions)
    return rule.name or letter + hashlib.sha256("\n".join(tests).encode()).hexdigest()[:8].upper()


def _of_bands(rules: Sequence[Rule]) -> Iterator[Reason]:
    by_column: dict[str, dict[int, ColumnTest]] = {}
    for position, rule in enumerate(rules):
        (test,) = rule.conditions
        assert isinstance(test, ColumnTest)
        by_column.setdefault(test.column, {})[position] = test
    for column, tests in by_column.items():
        bands = _bands(column, list(tests.values()))
        fired = {answers: tuple(np.compress(answers, list(tests)).tolist()) for answers in bands}
        points = {answers: sum(rules[place].points or 0 for place in fired[answers]) for answers in bands}
        # Nobody is told that they lost points by filling a field in.
        best = min(points[answers] for answers, parts in bands.items() if parts != [Missing(column)])
        style = rules[next(iter(tests))].style
        for answers, parts in bands.items():
            if points[answers] > best:
                text = ", or ".join(condition_words(part, style) for part in parts)
                others = tuple(place for place in tests if place not in fired[answers])
                yield Reason(column, text, points[answers] - best, fired[answers], others)


def _bands(column: str, tests: Sequence[ColumnTest]) -> dict[_Answers, list[ColumnTest]]:
    """Group a column's values, the missing one included, by how the tests answer on them."""

    def answers_on(value: Any) -> _Answers:
        cell = Columns(pd.DataFrame({column: [value]}))
        return tuple(bool(test.mask(cell)[0]) for test in tests)

    sets = [test for test in tests if isinstance(test, InSet)]
    labels = sorted({label for test in sets for label in test.labels}, key=label_order)
    markers = [test.marker for test in tests if not isinstance(test, InSet) and test.marker]
    intervals = [test for test in tests if isinstance(test, Interval)]
    bands: dict[_Answers, list[ColumnTest]] = {}
    if intervals or markers:
        edges = [*labels, *(edge for each in (*intervals, *markers) for edge in (each.low, each.high))]
        constants = {float(edge) for edge in edges if edge is not None}
        for answers, span in spans(column, answers_on, constants):
            bands.setdefault(answers, []).append(span)
    else:
        unlisted = tuple(test.negated for test in tests)
        of_label = {label: answers_on(label) for label in labels}
        for answers in dict.fromkeys([*of_label.values(), unlisted]):
            negated = answers == unlisted
            listed = tuple(label for label in labels if (of_label[label] == answers) != negated)
            bands[answers] = [InSet(column, listed, negated) if listed else Missing(column, negated=True)]
    bands.setdefault(tuple(test.missing for test in tests), []).append(Missing(column))
    return bands
