"""Finds the conditions that a row fails, and proposes changes that may meet them, nearest first."""

import math
from collections.abc import Collection, Iterator
from decimal import Decimal
from functools import singledispatch
from itertools import islice
from typing import NamedTuple

import numpy as np

from rulewood.rules import (
    Columns,
    Condition,
    Distance,
    Fuzzy,
    FuzzyLabel,
    InSet,
    Interval,
    InTuples,
    Label,
    Linear,
    Missing,
    Rule,
    Value,
)
from rulewood.rules.fuzzy import FIRING_STRENGTH, membership_of
from rulewood.rules.one_row import OneRow
from rulewood.rules.text import label_text, name_text, number_text

# To advise one of these labels is to advise a blank. `NA` and `none` are often real answers.
_BLANKS = frozenset({"", "?", "n/a", "null", "nan", "missing", "unknown"})


class CellChange(NamedTuple):
    text: str
    values: dict[str, Label]


def membership(condition: Condition, row: Columns) -> float:
    return float(membership_of(condition, row)[0])


def failing(rule: Rule, row: Columns) -> list[int]:
    """Find the positions of the fewest conditions that must hold fully for the rule to fire."""
    if not rule.is_fuzzy:
        return [place for place, condition in enumerate(rule.conditions) if not condition.mask(row)[0]]
    degrees, failed = [membership(condition, row) for condition in rule.conditions], []
    while math.prod(degrees) < FIRING_STRENGTH:
        failed.append(degrees.index(min(degrees)))
        degrees[failed[-1]] = 1.0
    return failed


def changes(condition: Condition, row: OneRow, fixed: Collection[str] = ()) -> Iterator[CellChange]:
    """Propose changes of one value, but none that blanks a cell or touches a `fixed` column.

    The caller fires the rule to see whether one works.
    """
    for change in _changes(condition, row):
        blanks = any(str(value).strip().lower() in _BLANKS for value in change.values.values())
        if not blanks and all(name not in fixed for name in change.values):
            yield change


@singledispatch
def _changes(condition: object, row: OneRow) -> Iterator[CellChange]:
    yield from ()


@_changes.register
def _interval(condition: Interval, row: OneRow) -> Iterator[CellChange]:
    column, name, condition = condition.column, name_text(condition.column), condition.as_written
    ends = []
    if condition.low is not None:
        ends.append((condition.low, condition.low_closed, 1, "at least" if condition.low_closed else "above"))
    if condition.high is not None:
        ends.append(
            (condition.high, condition.high_closed, -1, "at most" if condition.high_closed else "below")
        )
    now = row.numbers(column)[0]
    for bound, closed, inward, words in sorted(ends, key=lambda end: abs(end[0] - now)):
        for value in _first_inside(bound, closed, inward, row.decimals(column)):
            yield CellChange(f"{_verb(now, value)} {name} to {words} {number_text(bound)}", {column: value})
    yield from _stored_values(column, row)


def _first_inside(bound: float, closed: bool, inward: int, decimals: int) -> Iterator[float]:
    """The first number past a bound that has the column's decimals. A narrow band may need the very next float."""
    if not math.isfinite(bound):
        return
    edge = bound if closed else math.nextafter(bound, inward * math.inf)
    steps = Decimal(repr(edge)).scaleb(decimals)
    whole = math.ceil(steps) if inward > 0 else math.floor(steps)
    yield from (float(Decimal(whole).scaleb(-decimals)), edge) if decimals else [whole]


@_changes.register
def _in_set(condition: InSet, row: OneRow) -> Iterator[CellChange]:
    if not condition.negated:
        yield from (_set_to(condition.column, label) for label in condition.labels)
    listed = set(condition.labels)
    stored = _stored_values(condition.column, row)
    yield from (change for change in stored if change.values[condition.column] not in listed)


@_changes.register
def _missing(condition: Missing, row: OneRow) -> Iterator[CellChange]:
    column = condition.column
    for value in row.some_values(column) if condition.negated else ():
        yield CellChange(
            f"fill in {name_text(column)}, for example with {label_text(value)}", {column: value}
        )


@_changes.register
def _in_tuples(condition: InTuples, row: OneRow) -> Iterator[CellChange]:
    for position, part in enumerate(condition.parts):
        if isinstance(part, str):
            listed = dict.fromkeys(member[position] for member in condition.tuples)
            yield from (_set_to(part, label) for label in listed if label is not None)
        elif not part.mask(row)[0]:
            yield from islice(changes(part, row), 1)
        elif isinstance(part, InSet) or (part.low is None) != (part.high is None):
            yield from islice(changes(part.negate(), row), 1)
    for column in condition.columns:
        yield from _stored_values(column, row)


@_changes.register
def _fuzzy(condition: Fuzzy, row: OneRow) -> Iterator[CellChange]:
    """How far up a slope is far enough depends on the rule's other memberships, so each step is proposed."""
    column, (a, b, c, d) = condition.column, condition.corners
    values = {*_slope_steps(a, b), *_slope_steps(d, c)}
    if not row.decimals(column):
        values = {whole(value) for value in values for whole in (math.floor, math.ceil)}
    now = row.numbers(column)[0]
    # For a missing value none is nearest, so the fullest membership comes first.
    degree = dict(zip(values, condition.degrees(np.array([*values], dtype=np.float64)), strict=True))
    for value in sorted(values, key=lambda value: -degree[value] if math.isnan(now) else abs(value - now)):
        if degree[value] >= FIRING_STRENGTH:
            yield CellChange(
                f"{_verb(now, value)} {name_text(column)} to {number_text(value)}", {column: value}
            )
    yield from _stored_values(column, row)


def _slope_steps(foot: float, top: float) -> list[float]:
    """A slope's top, and round numbers along it that are at most a tenth of its width apart."""
    if foot == top:
        return [top] if math.isfinite(top) else []
    digits = 1 - math.floor(math.log10(abs(top - foot)))
    return [top, *(round(value, digits) for value in np.linspace(foot, top, 101).tolist())]


@_changes.register
def _fuzzy_label(condition: FuzzyLabel, row: OneRow) -> Iterator[CellChange]:
    yield from changes(condition.crisp(), row)


@_changes.register
def _linear(condition: Linear, row: OneRow) -> Iterator[CellChange]:
    """A column of a sum goes just past the bound. One of a distance takes the pivot's value, the farthest first."""
    gap, inward = condition.bound - float(condition.values(row)[0]), 1 if condition.above else -1
    moves: list[tuple[float, str, float]] = []
    for weight, term in condition.terms:
        if isinstance(term, Value) and weight:
            now = float(term.values(row)[0])
            value = _round_past(now, gap / weight, inward * weight > 0, not row.decimals(term.column))
            moves.append((abs(value - now) / (abs(now) or 1), term.column, value))
        elif isinstance(term, Distance) and inward * weight < 0:
            for column, value, scale in zip(term.columns, term.centre, term.scales, strict=True):
                moves.append((-abs(float(row.numbers(column)[0]) - value) / scale, column, value))
    for _, column, value in sorted(move for move in moves if math.isfinite(move[2])):
        verb = _verb(row.numbers(column)[0], value)
        yield CellChange(f"{verb} {name_text(column)} to {number_text(value)}", {column: value})


def _round_past(now: float, step: float, upwards: bool, whole: bool) -> float:
    """The first round number beyond `now + step`, to three digits of the step."""
    digits = 0 if whole else 2 - math.floor(math.log10(abs(step or now or 1))) if math.isfinite(step) else 0
    scaled = (now + step) * 10.0 ** min(digits, 300)
    if not math.isfinite(scaled):
        return math.nan
    past = math.floor(scaled) + 1 if upwards else math.ceil(scaled) - 1
    return past if whole else float(f"{past}e{-min(digits, 300)}")


def shortfall(condition: Condition, row: OneRow, fixed: Collection[str] = ()) -> str:
    """Say why no proposed change works, or how far the row is from the condition."""
    if kept := [name for name in condition.columns if name in fixed]:
        return f"no change is advised, since {name_text(kept[0])} is fixed"
    if isinstance(condition, Missing) and not condition.negated and not condition.marker:
        return "no change is advised, since no value would do"
    if not isinstance(condition, Linear) or math.isnan(now := condition.values(row)[0]):
        return "no change of one value was found"
    verb, words = ("raise", "above") if condition.above else ("lower", "at most")
    return f"{verb} {condition.sum_text} from {number_text(now)} to {words} {number_text(condition.bound)}"


def _verb(now: float, value: float) -> str:
    return "set" if math.isnan(now) else "raise" if value > now else "lower"


def _stored_values(column: str, row: OneRow) -> Iterator[CellChange]:
    yield from (_set_to(column, value) for value in row.some_values(column))


def _set_to(column: str, value: Label) -> CellChange:
    return CellChange(f"set {name_text(column)} to {label_text(value)}", {column: value})
