"""Which rows were Train and Test for a set with a scope, and their outcomes. The file is kept beside the set."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from rulewood.durable import write_durably
from rulewood.frames.targets import NO_LABEL
from rulewood_sql.store.folder import Store

if TYPE_CHECKING:
    from rulewood.dataset import Dataset

_SUFFIX = ".rows.parquet"


def mined_rows_file(store: Store, fingerprint: str) -> Path:
    return store.cache / f"{fingerprint}{_SUFFIX}"


def mined_rows_files(store: Store) -> dict[str, Path]:
    """Every such file, by its fingerprint."""
    return {file.name.removesuffix(_SUFFIX): file for file in store.cache.glob("[0-9a-f]" * 32 + _SUFFIX)}


def mined_rows_of(dataset: "Dataset") -> pa.Table:
    """The `row_id`, `is_test` and `outcome`, as text, of each labelled row."""
    names = pa.array([str(label) for label in dataset.classes])
    parts = []
    for is_test, rows in ((False, dataset.train), (True, dataset.test)):
        if rows is not None:
            assert rows.row_ids is not None
            counted = rows.labels != NO_LABEL
            row_ids = rows.row_ids[counted].astype(np.int64)
            sides, outcomes = np.full(len(row_ids), is_test), names.take(rows.labels[counted])
            parts.append(pa.table({"row_id": row_ids, "is_test": sides, "outcome": outcomes}))
    return pa.concat_tables(parts)


def write_mined_rows(store: Store, fingerprint: str, rows: pa.Table) -> None:
    sink = pa.BufferOutputStream()
    pq.write_table(rows, sink, compression="zstd", use_dictionary=["outcome"], write_page_checksum=True)
    write_durably(mined_rows_file(store, fingerprint), sink.getvalue().to_pybytes())


def read_mined_rows(store: Store, fingerprint: str) -> pa.Table | None:
    """None if the file is lost or damaged. Asking `get_rules` again writes it anew."""
    try:
        with pq.ParquetFile(mined_rows_file(store, fingerprint), page_checksum_verification=True) as file:
            return file.read()
    except (OSError, pa.ArrowException):
        return None
