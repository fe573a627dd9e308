"""Telling the user what reading made of a column, where they might expect otherwise."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from rulewood.errors import listing
from rulewood.frames.features import holds_long_codes
from rulewood.frames.hidden_numbers import deciding_cell
from rulewood.frames.schema import Conversions
from rulewood.rules.columns import MISSING_WORDS

_MOST_NOTES = 5


def reading_notes(rows: pd.DataFrame, conversions: Mapping[str, Conversions]) -> list[str]:
    """A note on each of the columns in `conversions` that needs one. Columns that were read alike share it."""
    alike: dict[str, list[str]] = {}
    for name, changes in conversions.items():
        if reading := _reading(rows[name], changes):
            alike.setdefault(reading, []).append(name)
    notes = [
        f"{listing(names, 6)} {'is' if len(names) == 1 else 'are'} read as {reading}."
        for reading, names in alike.items()
    ]
    if rest := [name for names in list(alike.values())[_MOST_NOTES:] for name in names]:
        return [*notes[:_MOST_NOTES], f"Check also how these were read: {listing(rest)}."]
    return notes


def _reading(column: "pd.Series[Any]", changes: Conversions) -> str | None:
    if changes.from_duration:
        return "numbers of days"
    if holds_long_codes(column):
        return "codes, since the numbers are too long to compare with a bound"
    if changes.from_text:
        details = " and ".join(_number_details(changes))
        return f"numbers, {details}" if details else None
    cell = deciding_cell(column)
    return f"labels, not numbers, because of the cell {cell[:40]!r}" if cell else None


def _number_details(changes: Conversions) -> Iterator[str]:
    if written := changes.number_format:
        if written.words:
            yield f"without the unit {listing(written.words)}"
        if written.is_padded:
            yield "without leading zeros"
        if written.zeros:
            yield f"with {listing(written.zeros)} as 0"
    if marks := [word for word in changes.missing_words if word not in MISSING_WORDS]:
        yield f"with {listing(marks)} as missing"
