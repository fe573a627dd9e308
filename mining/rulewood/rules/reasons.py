"""Reason codes: what pushes a row towards a set's class, the costliest first.

Whether a reason applies depends only on which rules fire, and its cost is the same on every row. So a set has one
ranked list of reasons, and a row gets the first `MOST_REASONS` that apply. Tables and exports render that list.
In a list or book, only the rules that have the same outcome as the first that fires count: see `outcomes`.
"""

import hashlib
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter

import numpy as np

from rulewood.arrays import Bools
from rulewood.config import Text
from rulewood.rules.conditions import Missing
from rulewood.rules.plain_words import condition_words, rule_words
from rulewood.rules.points_table import Band, bands_of
from rulewood.rules.rule import Rule

MOST_REASONS = 4

_EVERY_LABEL = Text(max_labels=sys.maxsize)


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
    bands = sorted(bands_of(rules), key=lambda band: band.firing[0][0])
    reasons = _of_bands(bands, rules[0].style) if bands else _of_points(rules)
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


def outcomes(rules: Sequence[Rule]) -> list[int]:
    """A number for each rule of a list, which it shares with those that give its class, or that exempt as it does."""
    numbers: dict[object, int] = {}
    return [numbers.setdefault((rule.exempts, rule.target_class), len(numbers)) for rule in rules]


def _of_list(rules: Sequence[Rule]) -> Iterator[Reason]:
    for position, rule in enumerate(rules):
        if rule.conditions and not rule.exempts:
            yield Reason(_code(rule, "R"), rule_words(rule), None, fired=(position,))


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


def _of_bands(bands: Sequence[Band], style: Text) -> Iterator[Reason]:
    for column, group in groupby(bands, attrgetter("column")):
        own = list(group)
        # Nobody is told that they lost points by filling a field in.
        best = min(band.points for band in own if band.conditions != (Missing(column),))
        for band in own:
            if band.points > best:
                yield Reason(
                    code=column,
                    text=", or ".join(condition_words(condition, style) for condition in band.conditions),
                    points=band.points - best,
                    fired=tuple(position for position, fires in band.firing if fires),
                    not_fired=tuple(position for position, fires in band.firing if not fires),
                )
