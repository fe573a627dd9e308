"""A test on several columns at once: whether their values, taken together, are one of a set of tuples."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from rulewood.arrays import Bools, Ints
from rulewood.config import Text
from rulewood.rules.answers import answers_text
from rulewood.rules.columns import Columns, Label, label_order
from rulewood.rules.conditions import InSet, Interval, Rendered
from rulewood.rules.text import label_text, name_text, set_text

Part = str | Annotated[Interval | InSet, Field(discriminator="type")]
"""The name of a label column, whose value is its label; or a test, whose value is True or False."""

_LARGEST_TABLE = 1 << 20


@dataclass(frozen=True)
class InTuples(Rendered):
    """`parts in tuples`, or `not in` when negated. A missing or unlisted label fails `in` and passes `not in`."""

    parts: tuple[Part, ...]
    tuples: tuple[tuple[Label, ...], ...]
    negated: bool = False
    type: Literal["in_tuples"] = field(default="in_tuples", repr=False)

    def __post_init__(self) -> None:
        if not self.parts or set(map(len, self.tuples)) - {len(self.parts)}:
            raise ValueError("There must be at least one part, and each tuple needs a value for every part.")
        # One order, so that equal sets are equal conditions.
        object.__setattr__(self, "tuples", sorted_tuples(self.tuples))

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(part if isinstance(part, str) else part.column for part in self.parts))

    def mask(self, columns: Columns) -> Bools:
        if not self.tuples:
            return np.full(len(columns), self.negated)
        # Part by part, each row keeps the number of the tuples' beginning that it matches, or 0 for none.
        matched: Ints = np.zeros(len(columns), dtype=np.intp)
        for part, (place, beginnings) in zip(self.parts, self._steps, strict=True):
            codes, values = part_values(part, columns, place)
            width = len(place) + 1
            key = np.array([*(place.get(value, 0) for value in values), 0]).take(codes)
            key += matched * width
            matched = _numbered(key, beginnings)
        passes: Bools = (matched == 0) if self.negated else (matched > 0)
        return passes

    @cached_property
    def _steps(self) -> list[tuple[dict[Label, int], Ints]]:
        """For each part, a number from 1 for its values, and the sorted keys of the tuples up to that part."""
        steps: list[tuple[dict[Label, int], Ints]] = []
        matched = np.zeros(len(self.tuples), dtype=np.intp)
        for values in zip(*self.tuples, strict=True):
            place = {value: number for number, value in enumerate(dict.fromkeys(values), 1)}
            key = matched * (len(place) + 1) + np.fromiter(map(place.__getitem__, values), dtype=np.intp)
            beginnings, matched = np.unique(key, return_inverse=True)
            matched += 1
            steps.append((place, beginnings))
        return steps

    def negate(self) -> "InTuples":
        return replace(self, negated=not self.negated)

    def _body(self, style: Text) -> str:
        questions = [part for part in self.parts if not isinstance(part, str)]
        if len(questions) == len(self.parts):
            listed = {tuple(map(bool, member)) for member in self.tuples}
            if words := answers_text(questions, listed, self.negated, style):
                return words

        def member_text(member: tuple[Label, ...]) -> str:
            cells = (
                label_text(value) if isinstance(part, str) else "yes" if value else "no"
                for part, value in zip(self.parts, member, strict=True)
            )
            return f"({', '.join(cells)})"

        parts = (name_text(part) if isinstance(part, str) else part.render(style) for part in self.parts)
        members = set_text(self.tuples, member_text, style)
        return f"({', '.join(parts)}) {'not in' if self.negated else 'in'} {members}"

    @cached_property
    def factors(self) -> "tuple[Interval | InSet | InTuples, ...]":
        """The plainest conditions whose AND says the same. A part that stands alone gets its own."""
        parts, members = list(self.parts), set(self.tuples)
        plain: list[Interval | InSet | InTuples] = []
        if not members:
            return (InSet(self.columns[0], (), self.negated, self.negated, approximate=self.approximate),)
        for position in reversed(range(len(parts))):
            values = {member[position] for member in members}
            others = {member[:position] + member[position + 1 :] for member in members}
            is_free = not isinstance(parts[position], str) and len(values) == 2
            # "Not both" is no AND, so a negated set only sheds the tests that make no difference.
            if len(values) * len(others) == len(members) and (is_free or not self.negated):
                part, members = parts.pop(position), others
                plain[:0] = [] if is_free else [_plain(part, values)]
        if len(parts) == len(self.parts) > 1:
            return (self,)
        if len(parts) > 1:
            plain.append(InTuples(tuple(parts), tuple(members), self.negated))
        elif parts and self.negated:
            plain.append(_plain(parts[0], {member[0] for member in members}).negate())
        elif not plain:
            plain.append(InSet(self.columns[0], (), not self.negated, not self.negated))
        return tuple(replace(one, approximate=one.approximate or self.approximate) for one in plain)


def sorted_tuples(tuples: Iterable[tuple[Label, ...]]) -> tuple[tuple[Label, ...], ...]:
    """Distinct tuples in order, with numbers before text."""
    distinct = dict.fromkeys(tuples)
    try:
        return tuple(sorted(distinct))
    except TypeError:  # A column mixes text and numbers. The key is too slow to use every time.
        return tuple(sorted(distinct, key=lambda member: tuple(map(label_order, member))))


def part_values(part: Part, columns: Columns, wanted: Iterable[Label] = ()) -> tuple[Ints, list[Label]]:
    """A code per row, -1 for a missing label, and the value of each code."""
    if isinstance(part, str):
        return columns.comparable_labels(part, list(wanted))
    return part.mask(columns).view(np.int8), [False, True]


def _numbered(keys: Ints, listed: Ints) -> Ints:
    """Each key's place, from 1, among the sorted `listed`; 0 when it is not there."""
    if listed[-1] < _LARGEST_TABLE:
        table = np.zeros(listed[-1] + 2, dtype=np.intp)
        table[listed] = np.arange(1, len(listed) + 1)
        return table.take(keys, mode="clip")
    place = np.searchsorted(listed, keys)
    return np.where(listed.take(place, mode="clip") == keys, place + 1, 0)


def _plain(part: Part, values: set[Label]) -> Interval | InSet:
    if isinstance(part, str):
        return InSet(part, tuple(values))
    return part if True in values else part.negate()
