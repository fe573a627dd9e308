"""Counting a batch's rows that the model already has, without reading all of its past for each batch."""

from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulewood.frames.repeats import count_repeats, row_hashes
from rulewood.rules import Columns
from rulewood_sql.operations.drift_sides import row_times
from rulewood_sql.store.events import read_events, usual_span
from rulewood_sql.store.model import StoredModel
from rulewood_sql.store.rows import ROWS_FILE, source_frame

# The sorted hashes of the last model's rows, by its folder, which never changes.
_remembered: dict[Path, NDArray[np.uint64]] = {}


def repeats_notes(model: StoredModel, rows: pd.DataFrame) -> list[str]:
    if not (repeated := _count(model, rows)):
        return []
    return [
        f"{'At least ' if model.record.large else ''}{repeated:,} rows of the batch repeat a Train or Test row, "
        "so they may be no new evidence."
    ]


def _count(model: StoredModel, rows: pd.DataFrame) -> int:
    record, features = model.record, list(model.features)
    if span := usual_span(row_times(model, rows)):
        # An equal row at a time outside the batch's is another event.
        time, stored = record.stored_name(str(record.time_column)), list(map(record.stored_name, features))
        held = read_events(model.path / ROWS_FILE, time, [({}, span)], list({"row_id", time, *stored}))
        if not len(held):
            return 0
        return count_repeats(source_frame(held.select(["row_id", *stored]), features), rows, features)
    if (seen := _remembered.get(model.path)) is None:
        _remembered.clear()
        seen = _remembered[model.path] = np.sort(row_hashes(Columns(model.frame(features)), features))
    hashes = row_hashes(Columns(rows), features)
    return int(np.count_nonzero(seen.take(np.searchsorted(seen, hashes), mode="clip") == hashes))
