"""Held-out rows that are also mining rows, which makes Test numbers flatter."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulewood.arrays import Floats, Ints
from rulewood.notes import Note
from rulewood.rules import Columns
from rulewood.rules.columns import as_numbers
from rulewood.rules.series import is_series

_MANY_COPIES = 0.02
# Times as often as its values would meet if the columns were unrelated.
_BEYOND_CHANCE = 10
# Rows that are equal by nature often differ in their label. Copies never do.
_MOSTLY = 0.9
_OF_MISSING = np.uint64(2**64 - 1)
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def count_repeats(mining: pd.DataFrame, held_out: pd.DataFrame, names: Sequence[str]) -> int:
    """How many held-out rows equal some mining row in all the named columns."""
    seen, checked = row_hashes(Columns(mining), names), row_hashes(Columns(held_out), names)
    return int(pd.Series(checked).isin(seen).sum())


def rules_out_copies(columns: Columns, names: Sequence[str]) -> bool:
    """Whether these columns alone tell so many rows apart that `copy_groups` finds none with any more."""
    return _are_mostly_distinct(len(pd.unique(row_hashes(columns, names))), len(columns))


def _are_mostly_distinct(n_distinct: int, n_rows: int) -> bool:
    return n_distinct > (1 - _MANY_COPIES) * n_rows


def copy_groups(
    columns: Columns,
    names: Sequence[str],
    labels: Ints,
    counts: Ints | None = None,
    n_rows: int | None = None,
) -> Ints | None:
    """A group per distinct row, if many rows are copies, as a join that fans out leaves them; else None.

    Copies are no more evidence than one row. Rows that are equal by chance, as with few labels a column, are.
    For a part of a table of `n_rows`, in which each row comes with all its copies, `counts` says how often each occurs.
    """
    counts = np.ones(len(labels), dtype=np.intp) if counts is None else counts
    group, distinct = pd.factorize(row_hashes(columns, names))
    if _are_mostly_distinct(len(distinct), total := counts.sum()):
        return None

    def rows_alike(keys: NDArray[Any]) -> Floats:
        codes, _ = pd.factorize(keys)
        return np.asarray(np.bincount(codes, counts)[codes], dtype=np.float64)

    size, expected = rows_alike(group), np.full(len(group), float(n_rows or total))
    for name in names:
        alike = rows_alike(row_hashes(columns, [name]))
        # A row's own copies are all in the part, while other rows with its value are there only by their share.
        expected *= (alike - size) / total + size / (n_rows or total)
    same_label = rows_alike(group * (int(labels.max()) + 2) + labels + 1) == size
    copied = (size > 1) & same_label & (size > _BEYOND_CHANCE * expected)
    return group if counts[copied].sum() > _MOSTLY * counts[size > 1].sum() else None


def repeats_note(repeats: int, held_out_rows: int) -> tuple[str, ...]:
    note = f"{repeats:,} of the {held_out_rows:,} Test rows repeat a Train row in all of the model's columns."
    return (Note(note, "repeated_rows"),) if repeats else ()


def row_hashes(columns: Columns, names: Sequence[str]) -> NDArray[np.uint64]:
    hashes = np.zeros(len(columns), dtype=np.uint64)
    for name in names:
        column = columns.series(name)
        if pd.api.types.is_numeric_dtype(column):
            # Not through `columns`, which would keep a copy of every column.
            hashes ^= as_numbers(column).view(np.uint64)
        elif is_series(column):
            # Skipping NaN makes the hash the same however far a series is padded.
            for place, values in enumerate(columns.series_values(name).T):
                mixed = pd.util.hash_array((values + 0.0).view(np.uint64) + np.uint64(place + 1))
                hashes ^= np.where(np.isnan(values), np.uint64(0), mixed)
        else:
            codes, labels = columns.labels(name)
            texts = np.array([*map(repr, labels)], dtype=object)
            hashes ^= np.append(pd.util.hash_array(texts, categorize=False), _OF_MISSING).take(codes)
        hashes ^= hashes >> np.uint64(32)
        hashes *= _MIXER
    return hashes
