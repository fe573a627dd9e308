"""Rules as ANDs and ORs of the few tests that every decision engine has."""

import math
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import Literal

import pandas as pd

from rulewood.errors import RulewoodError
from rulewood.rules import Expression, InSet, Interval, Label, Missing, Rule, RuleSet
from rulewood.rules.columns import Columns
from rulewood.rules.comments import book_parts
from rulewood.rules.conditions import Marker
from rulewood.rules.linear import Linear
from rulewood.rules.reading import BooleanReading, DurationReading, LabelReading, NumberReading, Reading
from rulewood.rules.tuples import InTuples

FieldType = Literal["number", "text", "boolean"]
_LARGEST_EXACT = 2**53
# A boolean is tested by its text, since it may come as a number, and pypmml reads a null boolean as false.
_BOOLEAN_TEXTS = {True: ("true", "True", "TRUE", "1", "1.0"), False: ("false", "False", "FALSE", "0", "0.0")}


@dataclass(frozen=True)
class Field:
    """An input of the engine."""

    name: str
    type: FieldType
    missing_words: tuple[str, ...] = ()


@dataclass(frozen=True)
class Absent:
    field: Field
    negated: bool = False


@dataclass(frozen=True)
class Compare:
    """Always stands beside an `Absent` that decides for a missing value, on which engines disagree."""

    field: Field
    operator: str
    bound: float


@dataclass(frozen=True)
class Among:
    """As `Compare`, it is never left to decide for a missing value."""

    field: Field
    labels: tuple[Label, ...]
    negated: bool = False


@dataclass(frozen=True)
class Group:
    operator: Literal["and", "or"]
    members: tuple["Logic", ...]
    """At least two."""


Logic = bool | Absent | Compare | Among | Group


def group(operator: Literal["and", "or"], members: Iterable[Logic]) -> Logic:
    """Join tests, leaving out constants, repeats and needless nesting."""
    neutral = operator == "and"
    kept: dict[Logic, None] = {}
    for member in members:
        if isinstance(member, Group) and member.operator == operator:
            kept |= dict.fromkeys(member.members)
        elif not isinstance(member, bool):
            kept[member] = None
        elif member != neutral:
            return member
    return Group(operator, tuple(kept)) if len(kept) > 1 else next(iter(kept), neutral)


def outcomes(ruleset: RuleSet) -> dict[str, list[Label | None]]:
    """What a list gives, by name: a value for each rule as the first to fire, and then one for no rule."""
    given: dict[str, list[Label | None]] = {
        "flagged": [*(bool(rule.conditions) and not rule.exempts for rule in ruleset), False],
        "first": [*range(1, len(ruleset) + 1), None],
    }
    if ruleset.covers_all_classes:
        given["class"] = [*(rule.target_class for rule in ruleset), None]
    return given | {part: [*(getattr(rule, part) for rule in ruleset), None] for part in book_parts(ruleset)}


@dataclass(frozen=True)
class Translation:
    """A set, for the engine of one format. Each mapping goes by the rules' name for a column."""

    format: str
    ruleset: RuleSet
    kinds: Mapping[str, str] = field(default_factory=dict)
    """The kind of each column in the data, where it is known."""
    readings: Mapping[str, Reading] = field(default_factory=dict)
    names: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def fields(self) -> dict[str, Field]:
        types: dict[str, set[FieldType]] = {}
        for rule in self.ruleset:
            for test in self._column_tests(rule):
                types.setdefault(test.column, set()).update(_types_read(test))
        fields = {column: self._field(column, read) for column, read in types.items()}
        if len({each.name for each in fields.values()}) < len(fields):
            raise RulewoodError("Two columns would have the same name. Give each its own.")
        return fields

    @cached_property
    def tests(self) -> list[Logic]:
        """The IF part of each rule."""
        return [group("and", map(self.condition, rule.conditions)) for rule in self.ruleset]

    def refusal(self, what: str) -> RulewoodError:
        return RulewoodError(f"{self.format} cannot say {what}. Export sql, dbt or python instead.")

    def condition(self, condition: object) -> Logic:
        if isinstance(condition, InTuples):
            return self._tuples(condition)
        assert isinstance(condition, Interval | InSet | Missing)
        source = self.fields[condition.column]
        present = self._when_present(condition, source)
        if condition.missing:
            return group("or", [Absent(source), present])
        return group("and", [Absent(source, negated=True), present])

    def _column_tests(self, rule: Rule) -> Iterable[Interval | InSet | Missing]:
        for condition in rule.conditions:
            if isinstance(condition, Interval | InSet | Missing):
                yield condition
            elif isinstance(condition, InTuples):
                for place, part in enumerate(condition.parts):
                    labels = tuple(values[place] for values in condition.tuples)
                    yield InSet(part, labels) if isinstance(part, str) else part
            else:
                kind = {Expression: "free SQL", Linear: "sum of terms"}.get(type(condition), "fuzzy term")
                raise self.refusal(f"the {kind} in rule {rule.name or rule.rank}: {condition.text:.200}")

    def _field(self, column: str, read: set[FieldType]) -> Field:
        name, reading, kind = (
            self.names.get(column, column),
            self.readings.get(column),
            self.kinds.get(column),
        )
        if isinstance(reading, BooleanReading) or (read == {"boolean"} and kind != "number"):
            return Field(name, "boolean", ("",))
        if "text" in read and len(read) > 1:
            raise self.refusal(f"that {column!r} holds both text and numbers")
        is_text = "text" in read if read else kind != "number"
        words = reading.missing if isinstance(reading, LabelReading | NumberReading) else ()
        if is_text:
            return Field(name, "text", words)
        return Field(name, "number", tuple(dict.fromkeys(["", *words])))

    def _when_present(self, test: Interval | InSet | Missing, source: Field) -> Logic:
        if source.type == "boolean":
            passes = test.mask(Columns(pd.DataFrame({test.column: [False, True]})))
            return (
                bool(passes[0]) if passes[0] == passes[1] else Among(source, _BOOLEAN_TEXTS[bool(passes[1])])
            )
        if isinstance(test, InSet):
            labels = self._spellings(test) if source.type == "text" else self._doubles(test)
            return Among(source, labels, test.negated) if labels else test.negated
        if isinstance(test, Missing):
            return _with_marker(test.negated, source, test.marker, test.missing)
        low = test.low is None or _compare(source, ">=" if test.low_closed else ">", test.low)
        high = test.high is None or _compare(source, "<=" if test.high_closed else "<", test.high)
        marker = test.marker if test.marker_matters else None
        return _with_marker(group("and", [low, high]), source, marker, test.missing)

    def _spellings(self, test: InSet) -> tuple[Label, ...]:
        reading = self.readings.get(test.column)
        others = reading.spellings if isinstance(reading, LabelReading) else {}
        return (*test.labels, *compress(others, map(set(test.labels).__contains__, others.values())))

    def _doubles(self, test: InSet) -> tuple[Label, ...]:
        for label in test.labels:
            if abs(float(label)) >= _LARGEST_EXACT:
                raise self.refusal(f"the label {label} of {test.column!r}, which is too large for a double")
        return tuple(int(label) if isinstance(label, bool) else label for label in test.labels)

    def _tuples(self, test: InTuples) -> Logic:
        def matches(part: str | Interval | InSet, value: Label) -> Logic:
            found = self.condition(InSet(part, (value,)) if isinstance(part, str) else part)
            return found if isinstance(part, str) or value else _opposite(found)

        listed = group("or", (group("and", map(matches, test.parts, values)) for values in test.tuples))
        return _opposite(listed) if test.negated else listed


def input_notes(translation: Translation) -> list[str]:
    """Name each conversion of the data's cells that the engine does not repeat, and its caller must."""
    notes = []
    for column, source in translation.fields.items():
        match translation.readings.get(column):
            case DurationReading():
                notes.append(f"Give {source.name!r} as a number of days.")
            case NumberReading(percent=True):
                notes.append(f"Give {source.name!r} as a plain number: 0.12 for 12%.")
            case NumberReading(replacements=[_, *_]):
                notes.append(f"Give {source.name!r} as a plain number, without separators or units.")
            case LabelReading(spaces=spaces) if spaces:
                notes.append(f"Give {source.name!r} without spaces around its labels.")
    return notes


def _types_read(test: Interval | InSet | Missing) -> set[FieldType]:
    if isinstance(test, InSet):
        return {label_type(label) for label in test.labels}
    return {"number"} if isinstance(test, Interval) or test.of_numbers or test.marker else set()


def label_type(label: Label) -> FieldType:
    return "text" if isinstance(label, str) else "boolean" if isinstance(label, bool) else "number"


def _compare(source: Field, operator: str, bound: float) -> Logic:
    """JSON has no infinity, so such a bound becomes the same test on the largest double."""
    if math.isfinite(bound):
        return Compare(source, operator, float(bound))
    is_closed = operator.endswith("=")
    if operator.startswith(">") == (bound < 0):
        return is_closed or Compare(source, operator + "=", math.copysign(sys.float_info.max, bound))
    return is_closed and Compare(source, operator[0], math.copysign(sys.float_info.max, bound))


def _with_marker(test: Logic, source: Field, marker: Marker | None, passes: bool) -> Logic:
    if marker is None:
        return test
    marked = group("and", [_compare(source, ">=", marker.low), _compare(source, "<=", marker.high)])
    return group("or", [marked, test]) if passes else group("and", [_opposite(marked), test])


def _opposite(test: Logic) -> Logic:
    match test:
        case Absent():
            return Absent(test.field, not test.negated)
        case Among():
            return Among(test.field, test.labels, not test.negated)
        case Compare():
            return Compare(
                test.field, {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}[test.operator], test.bound
            )
        case Group():
            return group("or" if test.operator == "and" else "and", map(_opposite, test.members))
    return not test
