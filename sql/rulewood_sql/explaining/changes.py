"""For a condition that a row fails, the changes that may meet it, nearest first."""

import math
from collections.abc import Iterator
from functools import singledispatch
from typing import NamedTuple

import numpy as np

from rulewood.rules import Fuzzy, FuzzyLabel, InSet, Interval, InTuples, Label, Missing
from rulewood.rules.fuzzy import FIRING_STRENGTH
from rulewood.rules.text import label_text, name_text, number_text
from rulewood_sql.explaining.rows import Row


class Change(NamedTuple):
    text: str
    values: dict[str, Label | None]


@singledispatch
def changes(condition: object, row: Row) -> Iterator[Change]:
    """These are only proposals: the caller fires the rule to see whether one works."""
    yield from ()


@changes.register
def _interval(condition: Interval, row: Row) -> Iterator[Change]:
    column, name = condition.column, name_text(condition.column)
    ends = []
    if condition.low is not None:
        ends.append((condition.low, condition.low_closed, 1, "at least" if condition.low_closed else "above"))
    if condition.high is not None:
        ends.append(
            (condition.high, condition.high_closed, -1, "at most" if condition.high_closed else "below")
        )
    now = row.numbers(column)[0]
    for bound, closed, inward, words in sorted(ends, key=lambda end: abs(end[0] - now)):
        value: float = bound if closed else math.nextafter(bound, inward * math.inf)
        if math.isfinite(bound):
            if row.holds_whole_numbers(column):
                value = math.ceil(value) if inward > 0 else math.floor(value)
            yield Change(f"{_verb(now, value)} {name} to {words} {number_text(bound)}", {column: value})
    yield from _stored_values(column, row)


@changes.register
def _in_set(condition: InSet, row: Row) -> Iterator[Change]:
    if not condition.negated:
        yield from (_set_to(condition.column, label) for label in condition.labels)
    listed = set(condition.labels)
    stored = _stored_values(condition.column, row)
    yield from (change for change in stored if change.values[condition.column] not in listed)


@changes.register
def _missing(condition: Missing, row: Row) -> Iterator[Change]:
    if condition.negated:
        yield from _stored_values(condition.column, row)
    else:
        yield _set_to(condition.column, None)


@changes.register
def _in_tuples(condition: InTuples, row: Row) -> Iterator[Change]:
    for position, part in enumerate(condition.parts):
        if isinstance(part, str):
            listed = dict.fromkeys(member[position] for member in condition.tuples)
            yield from (_set_to(part, label) for label in listed)
        elif not part.mask(row)[0]:
            yield next(changes(part, row))
        elif isinstance(part, InSet) or (part.low is None) != (part.high is None):
            yield next(changes(part.negate(), row))
    for column in condition.columns:
        yield from _stored_values(column, row)


@changes.register
def _fuzzy(condition: Fuzzy, row: Row) -> Iterator[Change]:
    """How far up a slope is far enough depends on the rule's other memberships, so each step is proposed."""
    column, (a, b, c, d) = condition.column, condition.corners
    values = {*_slope_steps(a, b), *_slope_steps(d, c)}
    if row.holds_whole_numbers(column):
        values = {whole(value) for value in values for whole in (math.floor, math.ceil)}
    now = row.numbers(column)[0]
    # For a missing value none is nearest, so the fullest membership comes first.
    degree = dict(zip(values, condition.degrees(np.array([*values], dtype=np.float64)), strict=True))
    for value in sorted(values, key=lambda value: -degree[value] if math.isnan(now) else abs(value - now)):
        if degree[value] >= FIRING_STRENGTH:
            yield Change(f"{_verb(now, value)} {name_text(column)} to {number_text(value)}", {column: value})
    yield from _stored_values(column, row)


def _slope_steps(foot: float, top: float) -> list[float]:
    """A slope's top, and round numbers along it that are at most a tenth of its width apart."""
    if foot == top:
        return [top] if math.isfinite(top) else []
    digits = 1 - math.floor(math.log10(abs(top - foot)))
    return [top, *(round(value, digits) for value in np.linspace(foot, top, 101).tolist())]


@changes.register
def _fuzzy_label(condition: FuzzyLabel, row: Row) -> Iterator[Change]:
    yield from changes(condition.crisp(), row)


def _verb(now: float, value: float) -> str:
    return "set" if math.isnan(now) else "raise" if value > now else "lower"


def _stored_values(column: str, row: Row) -> Iterator[Change]:
    yield from (_set_to(column, value) for value in row.stored.some_values(column))
    yield _set_to(column, None)


def _set_to(column: str, value: Label | None) -> Change:
    name = name_text(column)
    text = f"leave {name} missing" if value is None else f"set {name} to {label_text(value)}"
    return Change(text, {column: value})
