"""Each node of a tree as a box, to find which nodes are empty and which leaves touch.

A tree's splits cut each column into cells that no split divides. A side of a box is a set of cells, held
as the bits of one integer: bit 0 for missing, and then the values, in order if they are numbers.
A condition on several columns is an axis of its own, with a cell for yes and a cell for no.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulewood.arrays import Bools, Ints
from rulewood.errors import RulewoodError
from rulewood.frames.features import Feature
from rulewood.models.ranges import is_joint
from rulewood.rules import Columns, Condition, InSet, Interval, Label

_MISSING, _YES, _NO = 0b001, 0b010, 0b100
# Splits times cells, over all columns: about 1 GB of boxes.
_MAX_BITS = 4e9


class Boxes:
    def __init__(
        self, features: Sequence[Feature], splits: Sequence[tuple[Any, ...]], leaves: Sequence[int]
    ) -> None:
        """`splits` holds (node, condition, left child, right child), with parents before their children."""
        self._whole: list[int] = []
        self._ordered: list[bool] = []
        cuts = self._cut_axes(features, [split for _, split, _, _ in splits])
        # Only the sides that a split has narrowed are held, and only the boxes that are not empty.
        self._sides: dict[int, dict[int, int]] = {0: {}}
        for node, split, left, right in splits:
            if (box := self._sides.get(node)) is not None:
                axis, passing = cuts[split]
                side = box.get(axis, self._whole[axis])
                for child, cells in ((left, side & passing), (right, side & ~passing)):
                    if cells:
                        self._sides[child] = box | {axis: cells}
        self._leaves = np.array(sorted(filter(self.is_reachable, leaves)), dtype=np.int32)
        self._position = {leaf: position for position, leaf in enumerate(self._leaves.tolist())}
        self._sides_by_axis: dict[int, NDArray[np.object_]] = {}

    def is_reachable(self, node: int) -> bool:
        return node in self._sides

    def neighbours(self, leaf: int) -> Ints:
        return self._touching(leaf, np.arange(len(self._leaves)))

    def are_neighbours(self, first: int, second: int) -> bool:
        both_leaves = first in self._position and second in self._position
        return both_leaves and len(self._touching(first, np.array([self._position[second]]))) > 0

    def neighbour_pairs(self) -> Ints:
        later = [
            self._touching(leaf, np.arange(position + 1, len(self._leaves)))
            for leaf, position in self._position.items()
        ]
        return np.column_stack([self._leaves.repeat([len(found) for found in later]), np.concatenate(later)])

    def _touching(self, leaf: int, others: Ints) -> Ints:
        """Of the leaves at positions `others`, those that are apart from `leaf` on one axis, without a gap."""
        if not self.is_reachable(leaf):
            return self._leaves[:0]
        parted = np.zeros(len(others), dtype=np.bool_)
        for axis, own in self._sides[leaf].items():
            sides = self._axis_sides(axis)[others]
            # Missing is no place on the axis, so it joins two boxes only if one of them has nothing else.
            apart = np.flatnonzero((sides & (own if own == _MISSING else own & ~_MISSING)) == 0)
            if own & _MISSING:
                apart = apart[sides[apart] != _MISSING]
            kept = np.ones(len(others), dtype=np.bool_)
            kept[apart] = ~parted[apart] & self._adjoin(axis, own, sides[apart])
            parted[apart] = True
            others, parted = others[kept], parted[kept]
        return self._leaves[others[parted]]

    def _adjoin(self, axis: int, own: int, sides: NDArray[np.object_]) -> Bools:
        """Labels have no order, and neither has missing, so each is next to every other."""
        if not self._ordered[axis] or own == _MISSING:
            return np.ones(len(sides), dtype=np.bool_)
        values = own & ~_MISSING
        beside = (values << 1 | values >> 1) & ~_MISSING
        return np.asarray(((sides & beside) != 0) | (sides == _MISSING), dtype=np.bool_)

    def _axis_sides(self, axis: int) -> NDArray[np.object_]:
        if axis not in self._sides_by_axis:
            sides = [self._sides[leaf].get(axis, self._whole[axis]) for leaf in self._position]
            self._sides_by_axis[axis] = np.array(sides, dtype=object)
        return self._sides_by_axis[axis]

    def _cut_axes(
        self, features: Sequence[Feature], splits: Sequence[Condition]
    ) -> dict[Condition, tuple[int, int]]:
        """Make the axes, and give for each split its axis and the cells that pass it."""
        cuts: dict[Condition, tuple[int, int]] = {}
        on_column: dict[str, list[Condition]] = defaultdict(list)
        for split in dict.fromkeys(splits):
            if not is_joint(split):
                on_column[split.columns[0]].append(split)
            elif split not in cuts:
                axis = self._new_axis(_YES | _NO, ordered=False)
                cuts[split], cuts[split.negate()] = (axis, _YES), (axis, _NO)
        cells = {
            one: _one_value_per_cell(one, on_column[one.name]) for one in features if one.name in on_column
        }
        if sum(len(values) * len(on_column[one.name]) for one, values in cells.items()) > _MAX_BITS:
            raise RulewoodError(
                f"This tree's {len(splits):,} splits are too many to compare its leaves. Use a smaller tree."
            )
        for feature, values in cells.items():
            axis = self._new_axis((1 << len(values)) - 1, ordered=feature.kind == "number")
            columns = Columns(values.to_frame(feature.name))
            for split in on_column[feature.name]:
                passing = np.packbits(split.mask(columns), bitorder="little")
                cuts[split] = axis, int.from_bytes(passing.tobytes(), "little")
        return cuts

    def _new_axis(self, whole: int, *, ordered: bool) -> int:
        self._whole.append(whole)
        self._ordered.append(ordered)
        return len(self._whole) - 1


def _one_value_per_cell(feature: Feature, splits: Sequence[Condition]) -> "pd.Series[Any]":
    """Missing, and then each label and an unlisted one, or the lowest number of each cell."""
    labels = {label for split in splits if isinstance(split, InSet) for label in split.labels}
    intervals = [split for split in splits if isinstance(split, Interval)]
    if any(isinstance(label, str) for label in labels) or (feature.kind == "label" and not intervals):
        return pd.Series([None, *labels, _unlisted(labels)], dtype=object)
    bounds = [float(label) for label in labels]
    bounds += [bound for split in intervals for bound in (split.low, split.high) if bound is not None]
    for marker in filter(None, {feature.marker, *(getattr(split, "marker", None) for split in splits)}):
        bounds += [marker.low, marker.high]
    with np.errstate(over="ignore"):
        lowest = np.unique(np.concatenate([[-np.inf], bounds, np.nextafter(bounds, np.inf)]))
    if feature.marker:
        lowest = lowest[~feature.marker.mask(lowest)]
    return pd.Series(np.append(np.nan, lowest))


def _unlisted(labels: set[Label]) -> Label:
    """Of the same type as the others, since a condition refuses to compare text with numbers."""
    spell = str if any(isinstance(label, str) for label in labels) else int
    return next(spell(number) for number in range(len(labels) + 1) if spell(number) not in labels)
