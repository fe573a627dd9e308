"""Reading and writing the Parquet file that holds the rows of a model or of a batch."""

from collections.abc import Collection, Iterator, Mapping
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from rulewood.arrays import Ints
from rulewood.frames.targets import NO_LABEL
from rulewood_sql.sources.columns import SERIES_SQL_TYPE, to_frame
from rulewood_sql.store.catalog import Label, ModelRecord

ROWS_FILE = "rows.parquet"
# DuckDB stores rows in groups of this size, and takes whole groups twice as fast as it merges parts.
_DUCKDB_GROUP_ROWS = 122_880


def write_rows(folder: Path, rows: pa.Table) -> None:
    # Floats seldom repeat, and trying a dictionary on them triples the time.
    repeating = [field.name for field in rows.schema if not pa.types.is_floating(field.type)]
    pq.write_table(
        rows,
        folder / ROWS_FILE,
        compression="zstd",
        compression_level=-1,  # On floats, half the time of the default for 4% more bytes.
        row_group_size=16_384,  # Small row groups let one row be read without the rest.
        use_dictionary=repeating,
    )


def release_rows() -> None:
    """Arrow keeps the memory of tables that are gone, where neither NumPy nor DuckDB can use it."""
    pa.default_memory_pool().release_unused()


def source_frame(table: pa.Table, names: Collection[str]) -> pd.DataFrame:
    """Turn the result of `RowsFolder.table` into a frame with the user's column names."""
    return to_frame(table).iloc[:, 1:].set_axis(list(names), axis="columns")


class RowsFolder:
    """The stored rows of a model, or of one of its batches."""

    def __init__(self, path: Path, record: ModelRecord) -> None:
        self.path, self.record = path, record

    def row_batches(self) -> pa.RecordBatchReader:
        """The rows, streamed. DuckDB's own reader would take a `*` or `[` in the path as a glob."""
        file = pq.ParquetFile(self.path / ROWS_FILE, pre_buffer=False)
        return pa.RecordBatchReader.from_batches(file.schema_arrow, file.iter_batches(_DUCKDB_GROUP_ROWS))

    def frame(self, names: Collection[str]) -> pd.DataFrame:
        """Some source columns of every row, under the user's names."""
        return source_frame(self.table(names), names)

    def table(self, names: Collection[str]) -> pa.Table:
        """Read some source columns after `row_id`, without which a frame of no columns would lose its length."""
        return self._read(["row_id", *map(self.record.stored_name, names)], as_dictionaries=True)

    def test_table(self, names: Collection[str]) -> tuple[pa.Table, Ints]:
        """As `table` and `label_codes`, for a model's Test rows. Row groups that hold none are not read."""
        with pq.ParquetFile(self.path / ROWS_FILE) as file:
            splits = (file.read_row_group(at, ["_split"]).column(0) for at in range(file.num_row_groups))
            groups = [at for at, split in enumerate(splits) if pc.any(pc.equal(split, "test")).as_py()]
        stored = ["row_id", *map(self.record.stored_name, names)]
        table = self._read([*stored, "_split", "_label"], as_dictionaries=True, groups=groups)
        table = table.filter(pc.equal(table["_split"], "test"))
        labels = table["_label"].cast(pa.array(self.record.labels).type)
        return table.select(stored), self._codes(labels)

    def splits(self) -> pa.Array:
        """Of a model's own rows only: a batch is stored without its name."""
        return self._read(["_split"], as_dictionaries=True).column(0).combine_chunks()

    def row_ids(self) -> Ints:
        """Positions, except in the sample of a large source. A batch's count from 0."""
        return np.asarray(self._read(["row_id"]).column(0))

    def label_codes(self) -> Ints:
        return self._codes(self._read(["_label"]).column(0))

    def _codes(self, labels: pa.ChunkedArray) -> Ints:
        codes = pc.index_in(labels, pa.array(self.record.labels, labels.type))
        return np.asarray(codes.fill_null(NO_LABEL), dtype=np.int16)

    def distinct_values(self, column: str) -> Iterator[Mapping[Label, None]]:
        """Yield a source column's distinct values, a row group at a time."""
        file = self.path / ROWS_FILE
        for group in range(_n_groups(file)):
            yield _distinct(file, self.record.stored_name(column), group)

    def _read(
        self, names: list[str], *, as_dictionaries: bool = False, groups: list[int] | None = None
    ) -> pa.Table:
        """Text columns read as dictionaries become categories, which need no hashing to be compared."""
        flat = [name for name in names if self.record.column_types.get(name) != SERIES_SQL_TYPE]
        coded = flat if as_dictionaries else None
        # Reading ahead would hold the packed file in memory beside its contents.
        with pq.ParquetFile(self.path / ROWS_FILE, read_dictionary=coded, pre_buffer=False) as file:
            return (file.read(names) if groups is None else file.read_row_groups(groups, names)).select(names)


# A model's folder never changes, so what was read from it stays true.
@lru_cache(maxsize=64)
def _n_groups(path: Path) -> int:
    return int(pq.read_metadata(path).num_row_groups)


@lru_cache(maxsize=1024)
def _distinct(path: Path, column: str, group: int) -> Mapping[Label, None]:
    with pq.ParquetFile(path, read_dictionary=[column]) as file:
        values = file.read_row_group(group, [column], use_threads=False).column(column)
    return dict.fromkeys(values.unique().drop_null().to_pylist())
