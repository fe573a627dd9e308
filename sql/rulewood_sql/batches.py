"""The stored batches of a model: their rows as the model reads them, and their cells as they were given."""

from collections.abc import Collection
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq

from rulewood.arrays import Ints
from rulewood.errors import RulewoodError
from rulewood_sql.catalog import Batch, Entry
from rulewood_sql.model_folder import ROWS_FILE, RowsFolder
from rulewood_sql.store import Store


def batch_rows(
    store: Store, entry: Entry, batch: Batch, columns: Collection[str]
) -> tuple[pd.DataFrame, Ints]:
    """Some columns under the user's names, and each row's position in the model's classes, or NO_LABEL."""
    folder = RowsFolder(store.batches / batch.content_id, store.record(entry))
    try:
        return folder.frame(columns), folder.label_codes()
    except (OSError, ValueError):
        raise damaged(entry, batch) from None


def damaged(entry: Entry, batch: Batch) -> RulewoodError:
    return RulewoodError(
        f"The stored rows of batch {batch.name!r} of {entry.name!r} are missing or damaged, or it was just "
        "replaced. Call again; if this stays, give score_data its file again."
    )


def is_whole(folder: Path) -> bool:
    """Whether the folder's rows are there to the end: Parquet keeps its metadata last."""
    try:
        pq.read_metadata(folder / ROWS_FILE)
    except (OSError, ValueError):
        return False
    return True
