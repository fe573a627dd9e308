"""What changed in each column between the Test rows and a batch."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from rulewood.arrays import Floats, Ints
from rulewood.frames.splits import group_numbers
from rulewood.monitoring.binning import Binned, bin_labels, bin_numbers, p_values, psi
from rulewood.monitoring.faults import ChangeKind, Direction, find_fault
from rulewood.rules.series import is_series

__all__ = ["MOST_ROWS", "ChangeKind", "ColumnChange", "compare_columns"]

MOST_ROWS = 20_000
"""Of each side. That many show any change that is large enough for an alarm."""
# A key with fewer values, such as a country, is a segment: taken for a group, it would hide every change.
_LEAST_ENTITIES = 50


@dataclass(frozen=True)
class ColumnChange:
    column: str
    psi: float
    p_value: float
    """Adjusted for all the columns compared."""
    kind: ChangeKind | None
    """What happened. None unless the change is both large and beyond chance."""
    sentence: str
    factor: float | None = None
    """For `rescaled`: the batch's values over Test's."""
    direction: Direction | None = None
    examples: tuple[str, ...] = ()
    """The new labels, or the value that the sentence is about, as the sentence writes them."""
    follows: str | None = None
    """A column that this one is computed from, and which has changed too."""

    @property
    def alarm(self) -> bool:
        return self.kind is not None

    @property
    def is_broken(self) -> bool:
        """Whether it looks like a fault of the feed, rather than a change in the population."""
        return self.kind not in (None, "shifted")


def compare_columns(
    test: pd.DataFrame,
    batch: pd.DataFrame,
    columns: Sequence[str],
    *,
    alpha: float,
    coded_columns: Collection[str] = (),
    group_column: str | None = None,
    entity_columns: Collection[str] = (),
    sources: Mapping[str, Collection[str]] | None = None,
) -> list[ColumnChange]:
    """Compare each of `columns`, and list the alarms first: causes before effects, faults before shifts, then by PSI.

    A batch drawn like Test raises any alarm with a chance of at most `alpha`. Columns that either side lacks are
    left out, as are times and lists. `coded_columns` hold numbers that stand for labels. Rows that share a value of
    `group_column`, or of one of the `entity_columns`, are not taken as independent. `sources` gives the columns
    that each computed column reads.
    """
    is_sample = max(len(test), len(batch)) > MOST_ROWS
    test, batch = _sample(test), _sample(batch)
    if not len(test) or not len(batch):
        return []
    names = [name for name in dict.fromkeys(columns) if name in batch and _is_comparable(test.get(name))]
    groups = _groups(test, batch, group_column, entity_columns)
    found = []
    for name in names:
        column = _binned(test[name], batch[name], name in coded_columns, groups)
        adjusted = np.minimum(p_values(column, groups) * len(names), 1.0)
        found.append(_change(name, column, adjusted, alpha, is_sample))
    return _ranked(found, sources or {})


def _sample(rows: pd.DataFrame) -> pd.DataFrame:
    if len(rows) <= MOST_ROWS:
        return rows
    return rows.iloc[np.sort(np.random.default_rng(0).choice(len(rows), MOST_ROWS, replace=False))]


def _is_comparable(cells: "pd.Series[Any] | None") -> bool:
    if cells is None or is_series(cells):
        return False
    return not pd.api.types.infer_dtype(cells).startswith(("date", "time", "period"))


def _groups(
    test: pd.DataFrame, batch: pd.DataFrame, group_column: str | None, entity_columns: Collection[str]
) -> list[Ints]:
    """Number the groups of the Test rows and then the batch's, once for each key."""
    found: list[Ints] = []
    for key in dict.fromkeys([group_column, *entity_columns]):
        if (
            key is not None
            and key in test
            and (key == group_column or test[key].nunique() >= _LEAST_ENTITIES)
        ):
            sides = [group_numbers(s[key]) if key in s else np.arange(len(s)) for s in (test, batch)]
            found.append(np.concatenate(sides).astype(np.int64))
    return found


def _binned(
    test: "pd.Series[Any]", batch: "pd.Series[Any]", is_coded: bool, groups: Sequence[Ints]
) -> Binned:
    held = [side for side in (test, batch) if side.notna().any()]
    is_number = all(pd.api.types.is_any_real_numeric_dtype(side) for side in held)
    return bin_numbers(test, batch) if is_number and not is_coded else bin_labels(test, batch, groups)


def _change(name: str, column: Binned, adjusted: Floats, alpha: float, is_sample: bool) -> ColumnChange:
    index, p_value = psi(*column.shares(), column.smaller_side), float(adjusted.min())
    fault = find_fault(column, adjusted <= alpha) if p_value <= alpha else None
    if fault is None:
        return ColumnChange(
            name, index, p_value, None, f"{name!r} shows no change that is large and beyond chance."
        )
    sentence = f"{name!r} {fault.text}{' (in a sample of the rows)' if is_sample else ''}."
    return ColumnChange(
        name, index, p_value, fault.kind, sentence, fault.factor, fault.direction, fault.examples
    )


def _ranked(found: Sequence[ColumnChange], sources: Mapping[str, Collection[str]]) -> list[ColumnChange]:
    ordered = sorted(found, key=lambda change: (not change.alarm, not change.is_broken, -change.psi))
    alarms = [change.column for change in ordered if change.alarm]

    def traced(change: ColumnChange) -> ColumnChange:
        read = _ancestors(change.column, sources) if change.alarm else set()
        causes = [name for name in alarms if name in read]
        roots = [name for name in causes if not _ancestors(name, sources).intersection(causes)]
        if not roots:
            return change
        sentence = f"{change.sentence[:-1]}; it is computed from {roots[0]!r}, which changed too."
        return replace(change, follows=roots[0], sentence=sentence)

    return sorted(map(traced, ordered), key=lambda change: (not change.alarm, change.follows is not None))


def _ancestors(name: str, sources: Mapping[str, Collection[str]]) -> set[str]:
    """The columns that a column is computed from, at any remove."""
    found: set[str] = set()
    waiting = list(sources.get(name, ()))
    while waiting:
        if (source := waiting.pop()) not in found and source != name:
            found.add(source)
            waiting += sources.get(source, ())
    return found
