"""The numbers that a linear condition weighs. Each is NaN where it cannot be computed.

Sums run from left to right in float64, so that SQL and exported code can repeat them to the bit.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from rulewood.arrays import Floats
from rulewood.errors import RulewoodError, listing
from rulewood.rules.columns import Columns
from rulewood.rules.text import name_text, number_text

_SAME_AS = {"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan"}
SQL_METRICS = ("euclidean", "sqeuclidean", "manhattan", "chebyshev", "cosine", *_SAME_AS)

_NAMED_COLUMNS = 2
_SHOWN_NUMBERS = 4
# Windows are compared in blocks that stay in the processor's cache.
_BLOCK_CELLS = 32_768


@dataclass(frozen=True)
class _OfColumn:
    column: str

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)


@dataclass(frozen=True)
class Value(_OfColumn):
    """A column's number."""

    type: Literal["value"] = field(default="value", repr=False)

    def values(self, columns: Columns) -> Floats:
        return columns.numbers(self.column)

    @property
    def text(self) -> str:
        # Bare, `a-b` or `2` would read as arithmetic.
        name = name_text(self.column)
        return f'"{name}"' if name == self.column and ("-" in name or "/" in name or name.isdigit()) else name


@dataclass(frozen=True)
class Element(_OfColumn):
    """One value of a series, counted from 0."""

    index: int
    type: Literal["element"] = field(default="element", repr=False)

    def __post_init__(self) -> None:
        _set(self, index=int(self.index))
        if self.index < 0:
            raise RulewoodError(f"A series has no index {self.index}. Count from 0, at its start.")

    def values(self, columns: Columns) -> Floats:
        series = columns.series_values(self.column)
        return series[:, self.index] if self.index < series.shape[1] else np.full(len(series), np.nan)

    @property
    def text(self) -> str:
        return f"{name_text(self.column)}[{self.index}]"


@dataclass(frozen=True)
class Distance:
    """How far a row is from `centre`, with each column in units of its scale."""

    columns: tuple[str, ...]
    centre: tuple[float, ...]
    scales: tuple[float, ...]
    metric: str = "euclidean"
    row_id: int | None = None
    """The row that the centre was taken from."""
    offsets: tuple[float, ...] = ()
    """The origin, for metrics such as cosine that have one; zeros if empty."""
    type: Literal["distance"] = field(default="distance", repr=False)

    def __post_init__(self) -> None:
        _set(
            self,
            columns=tuple(map(str, self.columns)),
            centre=finite(self.centre, "centre"),
            scales=finite(self.scales, "scales"),
            offsets=finite(self.offsets, "offsets") or (0.0,) * len(self.columns),
            metric=_SAME_AS.get(self.metric, self.metric),
            row_id=_whole(self.row_id),
        )
        sizes = set(map(len, (self.columns, self.centre, self.scales, self.offsets)))
        if len(sizes) > 1 or min(self.scales, default=0) <= 0:
            raise RulewoodError("A distance needs columns, and for each a centre and a scale above 0.")

    @property
    def origin(self) -> tuple[float, ...]:
        """What is taken from a row's values before they are scaled."""
        return self.centre if self.metric in SQL_METRICS and self.metric != "cosine" else self.offsets

    @cached_property
    def scaled_centre(self) -> tuple[float, ...]:
        return tuple((x - o) / s for x, o, s in zip(self.centre, self.origin, self.scales, strict=True))

    @cached_property
    def centre_norm(self) -> float:
        return math.sqrt(reduce(float.__add__, (x * x for x in self.scaled_centre)))

    def values(self, columns: Columns) -> Floats:
        with np.errstate(all="ignore"):
            scaled = self._scaled(columns)
            match self.metric:
                case "euclidean":
                    return np.sqrt(added(x * x for x in scaled))
                case "sqeuclidean":
                    return added(x * x for x in scaled)
                case "manhattan":
                    return added(map(np.abs, scaled))
                case "chebyshev":
                    return reduce(np.maximum, map(np.abs, scaled))
                case "cosine":
                    return self._cosine(list(scaled))
            return self._by_scikit_learn(np.column_stack(list(scaled)))

    def _scaled(self, columns: Columns) -> Iterator[Floats]:
        for name, origin, scale in zip(self.columns, self.origin, self.scales, strict=True):
            yield (columns.numbers(name) - origin) / scale

    def _cosine(self, scaled: list[Floats]) -> Floats:
        lengths = np.sqrt(added(x * x for x in scaled)) * self.centre_norm
        product = added(x * c for x, c in zip(scaled, self.scaled_centre, strict=True))
        # A vector of zeros has no direction; scikit-learn puts it at 1 from everything.
        return np.where(lengths == 0, 1.0, 1 - product / lengths)

    def _by_scikit_learn(self, scaled: Floats) -> Floats:
        from sklearn.metrics import pairwise_distances

        if self.metric in ("seuclidean", "mahalanobis", "precomputed"):
            raise RulewoodError(
                f"The metric {self.metric!r} depends on the other rows, so a rule cannot hold it. "
                f"Use one of {listing(SQL_METRICS)}."
            )
        distances, whole = np.full(len(scaled), np.nan), np.isfinite(scaled).all(axis=1)
        if whole.any():
            try:
                found = pairwise_distances(scaled[whole], np.array([self.scaled_centre]), metric=self.metric)
            except ValueError as error:
                raise RulewoodError(f"The metric {self.metric!r} cannot be used: {error}") from None
            distances[whole] = found[:, 0]
        return distances

    @property
    def reference(self) -> str:
        if self.row_id is None:
            pairs = zip(self.columns, self.centre, strict=True)
            return f"({_first_few([f'{name_text(name)} = {number_text(x)}' for name, x in pairs])})"
        if len(self.columns) > _NAMED_COLUMNS:
            return f"row {self.row_id}"
        return f"row {self.row_id} on ({', '.join(map(name_text, self.columns))})"

    @property
    def text(self) -> str:
        return f"{'' if self.metric == 'euclidean' else name_text(self.metric) + ' '}distance to {self.reference}"


@dataclass(frozen=True)
class Shapelet(_OfColumn):
    """The least Euclidean distance from `pattern` to a stretch of a series that has no missing value."""

    pattern: tuple[float, ...]
    row_id: int | None = None
    start: int | None = None
    """With `row_id`, where the pattern was cut from."""
    type: Literal["shapelet"] = field(default="shapelet", repr=False)

    def __post_init__(self) -> None:
        _set(
            self,
            pattern=finite(self.pattern, "pattern"),
            row_id=_whole(self.row_id),
            start=_whole(self.start),
        )
        if not self.pattern:
            raise RulewoodError("A shapelet needs at least one value.")

    def values(self, columns: Columns) -> Floats:
        series = columns.series_values(self.column)
        least, starts = np.full(len(series), np.nan), series.shape[1] - len(self.pattern) + 1
        if starts < 1:
            return least
        step = max(1, _BLOCK_CELLS // starts)
        with np.errstate(all="ignore"):
            for first in range(0, len(series), step):
                block = series[first : first + step]
                squares = (np.square(block[:, at : at + starts] - x) for at, x in enumerate(self.pattern))
                least[first : first + step] = np.fmin.reduce(added(squares), axis=1)
        return np.asarray(np.sqrt(least))

    @property
    def reference(self) -> str:
        name = name_text(self.column)
        if self.row_id is None or self.start is None:
            return f"the shape ({_first_few([*map(number_text, self.pattern)])}) in {name}"
        return f"{name}[{self.start}:{self.start + len(self.pattern)}] of row {self.row_id}"

    @property
    def text(self) -> str:
        return f"distance to {self.reference}"


Term = Annotated[Value | Element | Distance | Shapelet, Field(discriminator="type")]


def added(parts: Iterable[Floats]) -> Floats:
    """The sum from left to right. NumPy's own adds in pairs, which rounds otherwise."""
    return reduce(np.add, parts)


def finite(numbers: Iterable[float], what: str) -> tuple[float, ...]:
    plain = tuple(float(number) + 0.0 for number in numbers)
    if not all(map(math.isfinite, plain)):
        raise RulewoodError(f"A condition's {what} must be finite. Leave out missing and infinite values.")
    return plain


def _whole(number: int | None) -> int | None:
    return None if number is None else int(number)


def _set(term: object, **fields: object) -> None:
    """Built-in types in place of NumPy's, so that terms hash, compare and go into JSON."""
    for name, value in fields.items():
        object.__setattr__(term, name, value)


def _first_few(texts: Sequence[str]) -> str:
    rest = len(texts) - _SHOWN_NUMBERS
    return ", ".join([*texts[:_SHOWN_NUMBERS], f"... {rest:,} more"] if rest > 1 else texts)
