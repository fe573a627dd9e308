"""Rows reduced to cells: all the scorer needs, whether numpy or a database did the counting."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulewood.arrays import Bools, Floats, Ints, Map
from rulewood.frames.targets import NO_LABEL
from rulewood.rules import Columns, Label, RuleSet
from rulewood.rules.ruleset import fire_rules

# Above this many combinations of rules, label and decision, a table of them would outgrow the rows.
_MOST_CELLS = 1 << 19
_LARGEST_KEY = 1 << 62
_FIRST_ROWS, _FEW_CELLS = 1 << 14, 18


@dataclass(frozen=True, eq=False)
class Truth:
    """What is known of each row of Train or Test."""

    label: Ints
    """A position among the classes, or NO_LABEL. For one class against the rest, 1 for it and 0 for the rest."""
    decided: Ints | None = None
    """Kind `model`: the model's decision, coded as `label` is."""
    weight: Floats | None = None
    net_value: Floats | None = None
    """What flagging the row gains or costs, before its weight."""
    group: Ints | None = None
    classes: tuple[Label, ...] = ()
    """What the codes stand for; empty for one class against the rest."""
    slice: Ints | None = None
    """A key from 0 by which rows are counted apart, such as their split or period."""

    @cached_property
    def labelled(self) -> Bools:
        labelled: Bools = self.label != NO_LABEL
        return labelled

    @cached_property
    def full_weight(self) -> Floats:
        """A weight for every row: 1 where none is given, and 0 where there is no label."""
        return np.where(self.labelled, 1.0 if self.weight is None else self.weight, 0.0)


@dataclass(frozen=True, eq=False)
class Tally:
    """One entry per cell: labelled rows that agree in their fired rules, label, decision, group and slice."""

    fired: Bools
    """Shaped (cells, rules)."""
    label: Ints
    decided: Ints | None
    group: Ints | None
    rows: Ints
    weight: Floats
    squared_weight: Floats
    net_value: Floats | None
    unlabelled_rows: int
    classes: tuple[Label, ...]
    slice: Ints | None = None
    unlabelled_by_slice: Mapping[int, int] = field(default_factory=dict)

    @property
    def outcome(self) -> Ints:
        """What rules are chosen to find: the model's decisions for kind `model`, else the labels."""
        return self.label if self.decided is None else self.decided

    def of_slice(self, key: int) -> "Tally":
        """Select the cells of one slice, which gives the tally of its rows alone."""
        assert self.slice is not None, "The rows were not counted by slice."
        cells = self.slice == key
        arrays = {name: value[cells] for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        unlabelled = self.unlabelled_by_slice.get(key, 0)
        return replace(self, **arrays, unlabelled_rows=unlabelled, unlabelled_by_slice={key: unlabelled})

    def without(self, cells: Bools) -> "Tally":
        """The same cells, with these emptied."""
        fresh = ~cells
        return replace(
            self,
            rows=self.rows * fresh,
            weight=self.weight * fresh,
            squared_weight=self.squared_weight * fresh,
        )


def tally_set(ruleset: RuleSet, columns: Columns, truth: Truth, each: Map = map) -> Tally:
    """The tally that measures a set: of its rules and their alternatives."""
    return tally_rows(fire_rules(ruleset.with_alternatives, columns, each), truth)


def tally_rows(fired: Bools, truth: Truth) -> Tally:
    """Count rows into cells. `fired` is shaped (rows, rules)."""
    cell = _cells(fired, truth)
    rows = _rows_in(cell)
    kept = np.flatnonzero(rows)
    example = np.full(len(rows), -1)
    # With few cells, the first rows usually hold an example of each.
    for some in (cell[:_FIRST_ROWS], cell):
        if (example[kept] < 0).any():
            example[some] = np.arange(len(some))
    kept = kept[truth.labelled[example[kept]]]
    example = example[kept]

    def total(amounts: Floats | None) -> Floats:
        return np.asarray((rows if amounts is None else np.bincount(cell, amounts))[kept], dtype=np.float64)

    weight = truth.weight
    value = truth.net_value if weight is None or truth.net_value is None else truth.net_value * weight
    return Tally(
        # Each rule's column stays contiguous, since it is read a rule at a time.
        fired=fired.T.take(example, axis=1).T,
        label=truth.label[example],
        decided=None if truth.decided is None else truth.decided[example],
        group=None if truth.group is None else truth.group[example],
        rows=rows[kept],
        weight=total(weight),
        squared_weight=total(None if weight is None else weight**2),
        net_value=None if value is None else total(value),
        unlabelled_rows=len(fired) - int(rows[kept].sum()),
        classes=truth.classes,
        slice=None if truth.slice is None else truth.slice[example],
        unlabelled_by_slice=(
            {} if truth.slice is None else dict(enumerate(np.bincount(truth.slice[~truth.labelled]).tolist()))
        ),
    )


def _rows_in(cell: Ints) -> Ints:
    """As `np.bincount`, which is slow when row after row falls in the same few cells."""
    if (n_cells := int(cell.max(initial=-1)) + 1) > _FEW_CELLS:
        return np.bincount(cell)
    return np.array([np.count_nonzero(cell == each) for each in range(n_cells)], dtype=np.intp)


def _cells(fired: Bools, truth: Truth) -> Ints:
    """A number per row, equal only for rows that can share a cell."""
    if truth.group is not None:
        return np.arange(len(fired))
    codes = [code + 1 for code in (truth.label, truth.decided, truth.slice) if code is not None]
    places = [*((code, int(code.max(initial=0)) + 1) for code in codes), *_in_bytes(fired)]
    n_cells = math.prod(base for _, base in places)
    are_few = n_cells <= _MOST_CELLS
    narrowest = np.int16 if n_cells < 1 << 15 else np.int32 if are_few else np.int64
    key: Ints
    key, size = np.zeros(len(fired), dtype=narrowest), 1
    for digits, base in places:
        if size * base > _LARGEST_KEY:
            # Few of the combinations occur, so numbering those makes room for dozens of rules more.
            key, in_use = pd.factorize(key, sort=True)
            size = len(in_use)
        key *= base
        key += digits
        size *= base
    return key if are_few else pd.factorize(key, sort=True)[0]


def _in_bytes(fired: Bools) -> Iterator[tuple[NDArray[np.uint8], int]]:
    """Eight rules at a time as one digit, with its base. Bytes are much quicker to combine than whole keys."""
    for first in range(0, fired.shape[1], 8):
        digits, bits = np.zeros(len(fired), dtype=np.uint8), fired.T[first : first + 8]
        for bit in bits:
            digits += digits
            digits += bit.view(np.uint8)
        yield digits, 1 << len(bits)
