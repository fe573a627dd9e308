"""Finding the columns of LightGBM's category tables, which it stores in column order but without names."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from rulewood.arrays import Floats
from rulewood.errors import RulewoodError, listing
from rulewood.frames.align import label_meaning
from rulewood.rules import Columns, Label

_UNUSED = "none"
_ROWS_READ = 2_000

Categories = tuple[Label, ...]


def place_tables(
    stored: Sequence[Sequence[Label]], infos: Sequence[str], names: Sequence[str], rows: Columns | None
) -> dict[int, Categories]:
    """Each table by the position of its column. `infos` are the model's `feature_infos`.

    Ordered categories look like numbers to the model, and whole-number categories may have no table. So
    take the placing that keeps the order and fits the model and the rows best, and refuse a tie that matters.
    """
    if not stored:
        return {}
    tables = [tuple(table) for table in stored]
    meanings = [{label_meaning(label) for label in table} for table in tables]
    sizes = np.array([len(table) for table in tables])
    fit = np.full((len(tables), len(infos)), -np.inf)
    for position, info in enumerate(infos):
        possible = sizes > _highest_code(info)
        if possible.any():
            evidence = 0.0 if rows is None else _evidence(rows.series(names[position]), meanings)
            fit[:, position] = np.where(possible, 2.0 * is_categorical(info) + evidence, -np.inf)
    earliest = _best_placing(fit)
    latest = [len(infos) - 1 - position for position in reversed(_best_placing(fit[::-1, ::-1]))]
    for table, first, last in zip(tables, earliest, latest, strict=True):
        changes_nothing = table == tuple(range(len(table))) or infos[first] == infos[last] == _UNUSED
        if first != last and not changes_nothing:
            raise RulewoodError(
                f"The model does not say whether the labels {listing(table, 5)} belong to column "
                f"{names[first]!r} or {names[last]!r}. Pass rows with the category types it was trained on."
            )
    return dict(zip(earliest, tables, strict=True))


def is_categorical(info: str) -> bool:
    """Whether an entry of `feature_infos` lists codes. That of a number column is a range in brackets."""
    return info != _UNUSED and not info.startswith("[")


def _highest_code(info: str) -> float:
    """The highest code in a column of the training rows; infinite if its values cannot be codes."""
    if info == _UNUSED:
        return -1
    values = [float(value) for value in info.strip("[]").split(":")]
    if info.startswith("[") and not all(value >= 0 and value.is_integer() for value in values):
        return np.inf
    return max(values)


def _evidence(column: pd.Series, meanings: Sequence[set[Label]]) -> Floats:
    """How well a column's values speak for each table."""
    is_category = isinstance(column.dtype, pd.CategoricalDtype)
    cells = column.array.categories if is_category else column.array[:_ROWS_READ].dropna().unique()
    held = {label_meaning(cell) for cell in cells.tolist()}
    # Words can only have reached the model through a table.
    has_words = any(isinstance(cell, str) and cell.strip() for cell in held)
    shared: Floats = np.array([len(held & table) / max(len(held), 1) for table in meanings])
    return 16.0 * has_words + 8.0 * shared + is_category


def _best_placing(fit: Floats) -> list[int]:
    """Rising columns, one for each row of `fit`, with the highest sum; of equals, the earliest."""
    totals = np.round(fit * 1024)  # Whole numbers, so that ties are exact.
    for table in range(1, len(fit)):
        totals[table] += np.concatenate([[-np.inf], np.maximum.accumulate(totals[table - 1])[:-1]])
    if totals[-1].max() == -np.inf:
        raise RulewoodError("The model's category labels fit none of its columns. Save the model again.")
    placing = [fit.shape[1]]
    for total in totals[::-1]:
        placing.append(int(total[: placing[-1]].argmax()))
    return placing[:0:-1]
