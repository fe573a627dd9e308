"""The stored batches of a model: their rows as the model reads them, and their cells as they were given."""

from collections.abc import Collection

import pandas as pd

from rulewood.arrays import Ints
from rulewood.errors import RulewoodError
from rulewood_sql.store.catalog import Batch, Entry
from rulewood_sql.store.checksums import is_whole
from rulewood_sql.store.folder import Store
from rulewood_sql.store.model import RowsFolder


def batch_rows(
    store: Store, entry: Entry, batch: Batch, columns: Collection[str]
) -> tuple[pd.DataFrame, Ints]:
    """Some columns under the user's names, and each row's position in the model's classes, or NO_LABEL."""
    folder = RowsFolder(store.batches / batch.content_id, store.record(entry))
    if not is_whole(folder.path):
        raise damaged(entry, batch)
    try:
        return folder.frame(columns), folder.label_codes()
    except (OSError, ValueError):
        raise damaged(entry, batch) from None


def damaged(entry: Entry, batch: Batch) -> RulewoodError:
    return RulewoodError(
        f"The stored rows of batch {batch.name!r} of {entry.name!r} are missing or damaged, or it was just "
        "replaced. Call again; if this stays, give score_data its file again."
    )
