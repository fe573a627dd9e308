"""Telling the user what reading made of a column, where they might expect otherwise."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from rulewood.errors import listing
from rulewood.frames.align import align_frame
from rulewood.frames.features import Feature, holds_long_codes
from rulewood.frames.identifiers import has_id_name
from rulewood.frames.schema import Conversions, find_conversions
from rulewood.frames.special_codes import special_codes
from rulewood.numerals.hidden_numbers import deciding_cell
from rulewood.numerals.parsing import MISSING_WORDS, is_text
from rulewood.rules.columns import as_numbers
from rulewood.rules.text import number_text
from rulewood.text import TEXT

_MOST_NOTES = 5


def reading_notes(
    rows: "pd.DataFrame | Mapping[str, pd.Series[Any]]", conversions: Mapping[str, Conversions]
) -> list[str]:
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


def frame_notes(frame: pd.DataFrame, features: Sequence[Feature]) -> tuple[str, ...]:
    """The notes on the columns of a frame that is mined as it is, with no workspace and no model."""
    rows, conversions = {}, {}
    for feature in features:
        if feature.kind == "series":
            continue
        if not is_text(given := _as_text(frame[feature.name])):
            if feature.kind == "number" and given.dtype.kind in "if" and special_codes(as_numbers(given)):
                rows[feature.name], conversions[feature.name] = given, Conversions()
            continue
        given = read = given.reset_index(drop=True)
        if feature.kind == "number":
            # The distinct cells show all that reading changes.
            given = given.drop_duplicates(ignore_index=True)
            read = align_frame(given.to_frame(), [feature])[feature.name]
        rows[feature.name] = read
        is_number = feature.kind == "number"
        conversions[feature.name] = (
            find_conversions(given, read, feature.written) if is_number else Conversions()
        )
    return tuple(reading_notes(rows, conversions))


def _as_text(cells: "pd.Series[Any]") -> "pd.Series[Any]":
    return (
        cells.astype(TEXT) if cells.dtype == object and pd.api.types.infer_dtype(cells) == "string" else cells
    )


def _reading(column: "pd.Series[Any]", changes: Conversions) -> str | None:
    if changes.from_duration:
        return "numbers of days"
    if holds_long_codes(column):
        return "codes, since the numbers are too long to compare with a bound"
    details = " and ".join(_number_details(changes)) if changes.from_text else ""
    if codes := special_codes(as_numbers(column)) if column.dtype.kind in "if" else ():
        return (
            f"numbers, {details + ', ' if details else ''}even {' and '.join(map(number_text, codes))}. If that "
            "stands for a missing value, empty those cells, or bounds and directions will take it for an amount"
        )
    if changes.from_text:
        return f"numbers, {details}" if details else None
    cell = None if has_id_name(column) else deciding_cell(column)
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
