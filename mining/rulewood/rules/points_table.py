"""The classic card: a scorecard whose rules each read one column, restated by column and band."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from rulewood.arrays import Bools
from rulewood.config import Text
from rulewood.formatting import PointsLine
from rulewood.rules.column_tests import ColumnTest
from rulewood.rules.columns import Columns, Label
from rulewood.rules.conditions import InSet, Interval, Missing
from rulewood.rules.numbers import Metrics
from rulewood.rules.rule import Rule
from rulewood.rules.scaling import Scale
from rulewood.rules.spans import spans
from rulewood.rules.text import missing_text, name_text
from rulewood.text import TEXT

NO_POINTS_TABLE = (
    "A points table needs a scorecard whose rules each test one column. Mine with the engine 'scorecard' and "
    "max_conditions=1."
)

_Pattern = tuple[bool, ...]
"""Which of a column's rules fire."""
_Parts = dict[_Pattern, tuple[tuple[ColumnTest, ...], str]]
"""For each pattern that some value has, the conditions for those values, and their text."""


@dataclass(frozen=True)
class Band:
    """The values of one column on which the same rules fire. Every value is in exactly one band of its column."""

    column: str
    text: str
    conditions: tuple[ColumnTest, ...]
    """A value is in the band if any one of these holds."""
    points: int
    firing: tuple[tuple[int, bool], ...]
    """The position of each of the column's rules, and whether it fires in this band."""
    scaled_points: int | None = None
    """These include the column's share of the scale's base points."""
    train: Metrics | None = None
    test: Metrics | None = None

    @property
    def line(self) -> PointsLine:
        train, test = (
            (side.support, side.precision) if side else (None, None) for side in (self.train, self.test)
        )
        return PointsLine(self.column, self.text, self.points, self.scaled_points, *train, *test)

    def mask_of(self, fired: Bools) -> Bools:
        """The rows in the band, from the result of `RuleSet.fires`."""
        positions, answers = zip(*self.firing, strict=True)
        return np.asarray((fired[:, list(positions)] == answers).all(axis=1))


def _tests_one_column(rule: Rule) -> bool:
    return len(rule.columns) == 1 and all(isinstance(each, ColumnTest) for each in rule.conditions)


def bands_of(rules: Sequence[Rule], scale: Scale | None = None) -> tuple[Band, ...]:
    """The bands of each column, the column with the widest range of points first. Empty if a rule does not fit."""
    if not all(map(_tests_one_column, rules)):
        return ()
    by_column = [_column_bands(name, rules) for name in dict.fromkeys(rule.columns[0] for rule in rules)]
    if not all(by_column):
        return ()
    by_column.sort(key=lambda bands: -np.ptp([band.points for band in bands]))
    if scale is not None and by_column:
        share, left_over = divmod(scale.base_points, len(by_column))
        by_column = [
            [replace(band, scaled_points=share + (place < left_over) - band.points) for band in bands]
            for place, bands in enumerate(by_column)
        ]
    return tuple(band for bands in by_column for band in bands)


def bands_frame(bands: Sequence[Band]) -> pd.DataFrame:
    types: list[Any] = [TEXT, TEXT, "Int64", "Int64", "Int64", "float64", "Int64", "float64"]
    return pd.DataFrame([band.line for band in bands]).astype(
        dict(zip(PointsLine._fields, types, strict=True))
    )


def _column_bands(name: str, rules: Sequence[Rule]) -> list[Band]:
    positions = [position for position, rule in enumerate(rules) if rule.columns == (name,)]
    own = [rules[position] for position in positions]
    tests = [each for rule in own for each in rule.conditions if isinstance(each, ColumnTest)]
    of_numbers = any(isinstance(each, Interval) or getattr(each, "marker", None) for each in tests)
    labels = [label for each in tests if isinstance(each, InSet) for label in each.labels]
    if of_numbers and any(isinstance(label, str) for label in labels):
        return []  # Read both as numbers and as text, its values have no one order to part.
    parts = (_number_parts if of_numbers else _label_parts)(name, own, tests)
    return [
        Band(
            column=name,
            text=text,
            conditions=conditions,
            points=sum(rule.points or 0 for rule in compress(own, pattern)),
            firing=tuple(zip(positions, pattern, strict=True)),
        )
        for pattern, (conditions, text) in parts.items()
    ]


def _number_parts(name: str, rules: Sequence[Rule], tests: Sequence[ColumnTest]) -> _Parts:
    def pattern_at(number: float) -> _Pattern:
        row = Columns(pd.DataFrame({name: [number]}))
        return tuple(bool(rule.fires(row)[0]) for rule in rules)

    pieces: dict[_Pattern, list[Interval | Missing]] = {}
    for pattern, span in spans(name, pattern_at, {edge for each in tests for edge in _edges(each)}):
        is_any_number = span.low is None and span.high is None
        pieces.setdefault(pattern, []).append(
            Missing(name, negated=True, of_numbers=True) if is_any_number else span
        )
    with_missing = pieces.setdefault(pattern_at(math.nan), [])
    if with_missing and isinstance(with_missing[-1], Interval):
        with_missing[-1] = replace(with_missing[-1], missing=True)
    else:
        with_missing.append(Missing(name, of_numbers=True))
    return {
        pattern: (tuple(own), " or ".join(each.render(rules[0].style) for each in own))
        for pattern, own in pieces.items()
    }


def _edges(test: ColumnTest) -> Iterator[float]:
    """The numbers at which the test's answer may change."""
    if isinstance(test, InSet):
        yield from map(float, test.labels)
        return
    if isinstance(test, Interval):
        yield from (bound for bound in (test.low, test.high) if bound is not None)
    if test.marker:
        yield from (test.marker.low, test.marker.high)


def _label_parts(name: str, rules: Sequence[Rule], tests: Sequence[ColumnTest]) -> _Parts:
    def pattern_of(label: Label | None) -> _Pattern:
        """None stands for any label that no rule lists."""
        return tuple(
            all(
                (label in each.labels) != each.negated if isinstance(each, InSet) else not each.missing
                for each in rule.conditions
                if isinstance(each, ColumnTest)
            )
            for rule in rules
        )

    style, sets = rules[0].style, [each for each in tests if isinstance(each, InSet)]
    order = next((each.order for each in sets if each.order), ())
    known = dict.fromkeys([*order, *(label for each in sets for label in each.labels)])
    members: dict[_Pattern, list[Label]] = {}
    for label in known:
        members.setdefault(pattern_of(label), []).append(label)
    of_others = pattern_of(None)
    of_missing = tuple(all(getattr(each, "missing", False) for each in rule.conditions) for rule in rules)
    parts: _Parts = {}
    for pattern in dict.fromkeys([*members, of_others, of_missing]):
        listed = InSet(name, tuple(members.get(pattern, ())), missing=pattern == of_missing, order=order)
        test: ColumnTest = listed
        if not known or not (listed.labels or pattern == of_others):
            of_numbers = any(isinstance(each, Missing) and each.of_numbers for each in tests)
            test = Missing(name, negated=pattern != of_missing, of_numbers=of_numbers)
        elif pattern == of_others:
            test = InSet(name, tuple(known.keys() - listed.labels), negated=True, missing=listed.missing)
        says_others = isinstance(test, InSet) and test.negated and (order or len(members) > 1)
        parts[pattern] = (
            (test,),
            _with_others(listed.as_written, style) if says_others else test.render(style),
        )
    return parts


def _with_others(listed: InSet, style: Text) -> str:
    """Word the band of unlisted labels without repeating all the labels of the other bands."""
    own = replace(listed, missing=False).render(style)
    opening = f"{own} or" if listed.labels else f"{name_text(listed.column)} is"
    return f"{opening} any other label" + f" or {missing_text(listed.column, style)}" * listed.missing
