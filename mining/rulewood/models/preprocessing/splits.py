"""Restating the splits on one of the trees' columns as splits on the user's column behind it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from rulewood.arrays import Bools, Floats
from rulewood.errors import UnreadableModelError
from rulewood.models.float32 import marker_for
from rulewood.models.preprocessing.bisection import last_at_most
from rulewood.models.preprocessing.columns import FLOAT32, UNSEEN, Column, Source, Values
from rulewood.rules import Condition, InSet, Interval, InTuples, Label, Marker
from rulewood.rules.tuples import Part


@dataclass(frozen=True)
class NumberSplits:
    """A number goes left when it is at most its split's bound, unless it lies in `marker`."""

    bounds: Floats
    """NaN where no number goes left."""
    missing_left: Bools
    marker: Marker | None
    marker_left: Bools

    @property
    def marker_matters(self) -> Bools:
        """Where the bound alone would send a marked number the wrong way."""
        if self.marker is None:
            return np.zeros(len(self.bounds), dtype=np.bool_)
        ends = np.array([[self.marker.low], [self.marker.high]])
        matters: Bools = ((ends <= self.bounds) != self.marker_left).any(axis=0)
        return matters


def number_splits(
    column: Column, limits: Floats, default_left: Bools, skipped: Marker | None
) -> NumberSplits:
    """`skipped` holds the values of the trees' column that the model reads as missing."""
    rising, source = partial(column.of_numbers, imputed=False), column.source
    bounds = limits
    if not column.keeps_values or source.dtype == FLOAT32:
        distinct, which = np.unique(limits, return_inverse=True)
        bounds = last_at_most(rising, distinct)[which]
    stand_in = None if source.stand_in is None or isinstance(source.stand_in, str) else float(source.stand_in)
    if stand_in is None and source.gap is not np.nan:
        filled = column.of_cells(np.array([source.gap], dtype=object)).astype(np.float64)
    else:
        filled = column.of_numbers(np.array([np.nan if stand_in is None else stand_in]))
    missing_left = _goes_left(filled, limits, default_left, skipped)
    ends = rising(np.array([-np.inf, np.inf]))
    if ends[0] == ends[1] or np.isnan(ends).all():  # An indicator, or a column that was empty in training.
        bounds, skipped = np.where(_goes_left(ends[:1], limits, default_left, skipped), np.inf, np.nan), None
    splits = NumberSplits(bounds, missing_left, skipped and _raw_marker(column, skipped), default_left)
    if stand_in is None:
        return splits
    imputed = marker_for(stand_in) if source.dtype == FLOAT32 else Marker(stand_in, stand_in, stand_in)
    marker = splits.marker
    if marker and splits.marker_matters.any() and (marker.low, marker.high) != (imputed.low, imputed.high):
        raise UnreadableModelError(
            f"In column {source.name!r} the pipeline imputes {stand_in}, and the model reads {marker.value} as "
            "missing too. Give the imputer NaN for missing, or make the pipeline's output dense."
        )
    return NumberSplits(bounds, missing_left, imputed, missing_left)


def _goes_left(values: Floats, limits: Any, default_left: Any, skipped: Marker | None) -> Bools:
    absent = np.isnan(values) | skipped.mask(values) if skipped else np.isnan(values)
    return np.asarray(np.where(absent, default_left, values <= limits))


def _raw_marker(column: Column, skipped: Marker) -> Marker | None:
    """The user's numbers that become the skipped ones, if any do."""
    if skipped.low == skipped.high:  # The zeros that a sparse matrix leaves out.
        column = replace(column, operations=column.operations[: column.sparse_after])
    if column.keeps_values and column.source.dtype != FLOAT32:
        return skipped
    limits = np.array([np.nextafter(skipped.low, -np.inf), skipped.high])
    below, high = last_at_most(partial(column.of_numbers, imputed=False), limits).tolist()
    low = -np.inf if np.isnan(below) else float(np.nextafter(below, np.inf))
    if not low <= high or below == high:
        return None
    middle = high if low == -np.inf else low if high == np.inf else (low + high) / 2
    shortest = (0.0, *(float(f"{middle:.{digits}g}") for digits in range(1, 18)))
    return Marker(next(value for value in shortest if low <= value <= high), low, high)


class LabelSplits:
    """Tries a split on each known label, an unseen one and a missing one."""

    def __init__(self, column: Column, skipped: Marker | None) -> None:
        self._source, self._skipped = column.source, skipped
        self._labels = known_labels(column.source)
        gaps = [self._source.gap, *(self._source.gaps if self._source.stand_in is None else ())]
        self._values = column.of_cells(np.array([*self._labels, UNSEEN, *gaps], dtype=object))

    def condition(self, split: Condition) -> InSet:
        left, count = self._left(split, self._values), len(self._labels)
        unseen_left, *gaps_left = left[count:].tolist()
        if len(set(gaps_left)) > 1:
            raise UnreadableModelError(
                f"The pipeline treats None and NaN in column {self._source.name!r} differently, but to rules "
                "both are missing. Use NaN for every missing value, in training too."
            )
        labels = tuple(self._labels[at] for at in np.flatnonzero(left[:count] != unseen_left))
        return InSet(self._source.name, labels, unseen_left, gaps_left[0], approximate=split.approximate)

    def _left(self, split: Condition, values: Values) -> Bools:
        if isinstance(split, Interval):
            return _goes_left(values.astype(np.float64), split.high, split.missing, self._skipped)
        assert isinstance(split, InSet)
        members = set(split.labels)
        listed = np.array([value in members for value in values.tolist()])
        absent = pd.isna(values) | (values == self._skipped.value) if self._skipped else pd.isna(values)
        return np.where(absent, split.missing, listed != split.negated)


def known_labels(source: Source) -> tuple[Any, ...]:
    stand_in = () if source.stand_in is None else (source.stand_in,)
    return tuple(dict.fromkeys((*source.labels, *stand_in)))


def joint_condition(split: InTuples, columns: Mapping[str, Column]) -> InTuples:
    """A test on several of the trees' columns at once, as a test on the user's."""
    parts: list[Part] = []
    cells: list[Sequence[Label]] = []
    for at, part in enumerate(split.parts):
        column = columns[part if isinstance(part, str) else part.column]
        values, name = [member[at] for member in split.tuples], column.source.name
        if not column.keeps_values or (isinstance(part, Interval) and column.source.stand_in is not None):
            raise UnreadableModelError(
                f"The model combines column {name!r} with others in one split, which cannot be restated "
                "after the pipeline has encoded or scaled it. Pass that column through unchanged."
            )
        if isinstance(part, str):
            # A missing cell is in no tuple, so an imputed label has to become a test, and then every label.
            if column.of_cells(np.array([column.source.gap], dtype=object))[0] in values:
                splits = LabelSplits(column, None)
                parts += [splits.condition(InSet(part, (label,))) for label in dict.fromkeys(values)]
                cells += [[value == label for value in values] for label in dict.fromkeys(values)]
                continue
            parts.append(name)
        elif isinstance(part, InSet):
            parts.append(LabelSplits(column, None).condition(part))
        else:
            filled = column.of_numbers(np.array([np.nan]))
            passes = part.missing if np.isnan(filled[0]) else bool(part.contains(filled)[0])
            parts.append(replace(part, column=name, missing=passes))
        cells.append(values)
    return replace(split, parts=tuple(parts), tuples=tuple(zip(*cells, strict=True)))
