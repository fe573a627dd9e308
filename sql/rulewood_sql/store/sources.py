"""Opening the source of a stored model's rows."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from rulewood.arrays import Bools, Ints
from rulewood_sql.sources.base import RowSource
from rulewood_sql.sources.memory import MemoryRows
from rulewood_sql.sources.parquet.counting import AllRows
from rulewood_sql.store.catalog import Entry
from rulewood_sql.store.model import ROWS_FILE, ModelFolder


def open_source(entry: Entry, folder: ModelFolder) -> RowSource:
    """Open all Train and Test rows of a model, wherever they lie."""
    record = folder.record
    if record.large:
        return AllRows.of_model(entry, record)

    def read(names: Collection[str]) -> tuple[pd.DataFrame, Ints, Bools]:
        return folder.frame(names), folder.label_codes(), np.asarray(folder.splits().to_pandas() == "test")

    features = {str(kind): each.features for kind, each in record.kinds.items()}
    file = folder.path / ROWS_FILE
    return MemoryRows(file, record.renamed_columns, record.labels, features, record.group_column, read)
