"""A column that the trees read, as a function of one of the user's columns."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulewood.arrays import Bools, Floats
from rulewood.rules import Label

Values = NDArray[Any]

UNSEEN = object()
"""Stands for every label that no step knows."""
FLOAT32, FLOAT64, OBJECT = np.dtype(np.float32), np.dtype(np.float64), np.dtype(object)


def cell_key(cell: Any) -> Any:
    """A cell as a dictionary key. Every NaN becomes one object; None stays apart, as in scikit-learn."""
    return np.nan if cell is pd.NA or cell != cell else cell


@dataclass(eq=False)
class Source:
    """One of the user's columns, and what the steps know about it."""

    name: str
    dtype: np.dtype[Any] = FLOAT64
    labels: dict[Label, None] = field(default_factory=dict)
    gaps: set[Any] = field(default_factory=set)
    """Which of None and NaN have stood for a missing value."""
    stand_in: Label | None = None
    """The value that an imputer takes for missing, in place of NaN."""

    @property
    def gap(self) -> Any:
        """What the first step must be given for a missing value."""
        if self.stand_in is not None:
            return self.stand_in
        return None if None in self.gaps else np.nan

    @property
    def is_text(self) -> bool:
        return any(isinstance(label, str) for label in self.labels)


@dataclass(frozen=True)
class Fill:
    """An imputer, or with `fill=None` its indicator."""

    missing: Any
    fill: Any

    def __call__(self, values: Values) -> Values:
        if self.missing is pd.NA:
            absent = pd.isna(values)
        else:
            absent = values != values if self.missing != self.missing else values == self.missing
        if self.fill is None:
            return np.asarray(absent, dtype=np.float64)
        filled = values.astype(object if values.dtype == object or isinstance(self.fill, str) else np.float64)
        filled[absent] = self.fill
        return filled


@dataclass(frozen=True)
class Arithmetic:
    """One operation of a scaler, which never reverses the order of two numbers."""

    operation: np.ufunc
    operand: np.generic
    dtype: np.dtype[Any]

    @np.errstate(over="ignore", under="ignore")
    def __call__(self, values: Values) -> Values:
        result: Values = self.operation(values.astype(self.dtype), np.array([self.operand]))
        return result.astype(self.dtype)


@dataclass(frozen=True)
class Curve:
    """A rising function of one column, such as a logarithm. Numbers below `lowest` count as `lowest`."""

    recipe: str
    """All that decides the function, for the model's digest."""
    function: Callable[[Values], Values] = field(repr=False)
    dtype: np.dtype[Any]
    lowest: float = -np.inf

    @np.errstate(all="ignore")
    def __call__(self, values: Values) -> Values:
        numbers, largest = values.astype(self.dtype), np.finfo(self.dtype).max
        within = np.clip(numbers, self.dtype.type(max(self.lowest, -float(largest))), largest)
        return np.asarray(self.function(within), dtype=self.dtype)


@dataclass(frozen=True)
class Lookup:
    """One output of an encoder."""

    codes: dict[Any, int] = field(repr=False)
    """By `cell_key`. Any other cell has the code -1."""
    outputs: dict[int, float]
    """By code; 0 where it has none."""

    def __call__(self, values: Values) -> Values:
        return np.array([self.outputs.get(code, 0.0) for code in self.codes_of(values)], dtype=np.float64)

    def codes_of(self, values: Values) -> list[int]:
        return [self.codes.get(cell_key(cell), -1) for cell in values.tolist()]


Operation = Fill | Arithmetic | Curve | Lookup


@dataclass(frozen=True)
class Column:
    source: Source = field(repr=False)
    dtype: np.dtype[Any]
    operations: tuple[Operation, ...] = ()
    sparse_after: int | None = None
    """How many operations came before a sparse matrix left out its zeros. Later ones skip those cells."""
    stores_zeros: bool = False
    """Whether an imputer writes zeros into a sparse matrix."""

    def then(self, operation: Operation, dtype: np.dtype[Any]) -> "Column":
        return replace(self, operations=(*self.operations, operation), dtype=dtype)

    @property
    def is_encoded(self) -> bool:
        return any(isinstance(step, Lookup) for step in self.operations)

    @property
    def is_indicator(self) -> bool:
        return any(isinstance(step, Fill) and step.fill is None for step in self.operations)

    @property
    def keeps_values(self) -> bool:
        """Whether a value that is not missing comes through as it is."""
        return all(isinstance(step, Fill) and step.fill is not None for step in self.operations)

    def of_cells(self, cells: Values) -> Values:
        for operation in self.operations:
            cells = operation(cells)
        return cells

    @np.errstate(over="ignore")
    def of_numbers(self, numbers: Floats, imputed: bool = True) -> Floats:
        """With `imputed=False`, as if no number stood for missing, which makes it a rising function."""
        values: Values = numbers.astype(FLOAT32) if self.source.dtype == FLOAT32 else numbers
        for operation in self.operations:
            if imputed or not isinstance(operation, Fill):
                values = operation(values)
            elif operation.fill is None:
                values = np.zeros(len(values))
        return values.astype(np.float64)

    def is_undefined(self, numbers: Floats) -> Bools:
        """Which numbers reach a curve below the range in which it has values."""
        outside = np.zeros(len(numbers), dtype=np.bool_)
        for at, operation in enumerate(self.operations):
            if isinstance(operation, Curve) and operation.lowest > -np.inf:
                before = replace(self, operations=self.operations[:at])
                outside |= before.of_numbers(numbers) < operation.lowest
        return outside

    def refuses(self, cells: Values) -> Bools:
        """Which cells its last operation, an encoder's, does not know."""
        *before, encoder = self.operations
        assert isinstance(encoder, Lookup)
        return np.array(encoder.codes_of(replace(self, operations=tuple(before)).of_cells(cells))) < 0
