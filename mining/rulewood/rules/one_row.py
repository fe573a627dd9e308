"""A single row, in the form that conditions read."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from copy import copy
from typing import Any, Self

import numpy as np
import pandas as pd

from rulewood.arrays import Bools, Floats, Ints
from rulewood.rules.columns import Columns, Label, as_numbers

_NO_FRAME = pd.DataFrame()


class OneRow(Columns, ABC):
    """Reads one row without a DataFrame, which would cost more than all of its conditions."""

    def __init__(self, cells: Mapping[str, Any]) -> None:
        super().__init__(_NO_FRAME)
        self.cells = cells

    def __len__(self) -> int:
        return 1

    def series(self, name: str) -> "pd.Series[Any]":
        return pd.Series([self.cells[name]], name=name)

    def numbers(self, name: str) -> Floats:
        cell = self.cells[name]
        return as_numbers(self.series(name)) if isinstance(cell, str) else np.array([cell], dtype=np.float64)

    def labels(self, name: str) -> tuple[Ints, list[Label]]:
        cell = self.cells[name]
        return (np.array([-1]), []) if cell is None else (np.array([0]), [cell])

    def is_missing(self, name: str) -> Bools:
        return np.array([self.cells[name] is None])

    def changed(self, values: Mapping[str, Label | None]) -> Self:
        """The row with other values in some cells."""
        row = copy(self)
        OneRow.__init__(row, {**self.cells, **values})
        return row

    @abstractmethod
    def decimals(self, name: str) -> int:
        """Tell to how many decimals the column's numbers are written."""

    @abstractmethod
    def some_values(self, column: str) -> list[Label]:
        """List some of the values that other rows have in the column."""
