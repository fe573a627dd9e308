"""Parquet files as a `SqlTable`, which DuckDB scans under a memory limit."""

import glob
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import accumulate, islice
from pathlib import Path
from typing import Any, Self

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from rulewood.databases import connect
from rulewood.durable import file_digest, file_stamp
from rulewood.errors import RulewoodError, listing
from rulewood.rules import Label
from rulewood_sql.sources import limits
from rulewood_sql.sources.columns import renamed_for_sql
from rulewood_sql.sources.files.names import PARQUET
from rulewood_sql.sources.parquet.listing import (
    ParquetFiles,
    check_no_table_format,
    check_unchanged,
    list_files,
    parquet_files,
)
from rulewood_sql.sources.records import SourceFile, SourcePart
from rulewood_sql.sources.sql_table import SqlTable, Syntax
from rulewood_sql.sqltext.predicates import quote_name, text_literal

_DUCKDB_COLUMNS = {"file_index", "file_row_number"}
_HASH_PROBE = "SELECT hash(1::BIGINT, 'a')::VARCHAR || hash(hash(2::BIGINT)) || hash('a longer text than 12')"


class ParquetTable(SqlTable):
    syntax = Syntax(
        dialect="duckdb",
        text_type="VARCHAR",
        hash="hash({})",
        hashed_value="{}",
        hash_bits=64,
        unnest="unnest([{}])",
        median="quantile_disc({}, 0.5)",
        timestamp_text="CAST({} AS VARCHAR)",
        microseconds="epoch_us({})",
        # The connection that computes columns is in UTC.
        in_utc={},
    )

    def __init__(self, parts: Sequence[SourcePart], renamed: Mapping[str, str]) -> None:
        self.parts, self.renamed = tuple(parts), renamed
        self.scan, self.is_holdout = _scan_sql(parts, renamed), f"row_id >= {parts[0].n_rows}"

    @classmethod
    def read(cls, given: Sequence[object]) -> Self:
        """List and hash the files of the data, and of any holdout."""
        listed = [parquet_files(each) or _one_file(each) for each in given]
        if len(listed) > 1 and set(listed[0].paths) & set(listed[1].paths):
            raise RulewoodError(
                "Some files are in both the data and the holdout. Keep the two in separate folders."
            )
        parts = list(map(_read_part, listed))
        shared = tuple(name for name in parts[-1].columns if name in parts[0].columns)
        parts[-1] = parts[-1].model_copy(update={"columns": shared})
        return cls(parts, renamed_for_sql(parts[0].columns))

    def describe(self) -> Mapping[str, str]:
        described = self.run(f"DESCRIBE FROM {self.scan}").to_pydict()
        return dict(zip(described["column_name"], described["column_type"], strict=True))

    def run(self, sql: str) -> pa.Table:
        with _connected(in_utc=self._needs_utc(sql)) as connection:
            return connection.sql(sql).to_arrow_table()

    def _needs_utc(self, sql: str) -> bool:
        """Computed columns and written rules read times in UTC. A stored split may spell one in the local zone."""
        return self.computed is not None or "TIMESTAMPTZ" in sql

    def write(self, sql: str, path: Path) -> None:
        with _connected(in_utc=self._needs_utc(sql)) as connection:
            connection.execute(
                f"COPY ({sql}) TO {text_literal(str(path))} (FORMAT parquet, COMPRESSION zstd)"
            )

    def check_unchanged(self, name: str) -> None:
        check_unchanged(self.parts, name)

    def hash_probe(self) -> str:
        return str(self.run(_HASH_PROBE)[0][0].as_py())

    def orders(self, sample: pd.DataFrame) -> dict[str, tuple[Any, ...]]:
        """Read the files' ordered dictionaries, which DuckDB reads as plain text.

        A column keeps its order if the longest of its dictionaries holds each of the others in their own order.
        """
        part = self.parts[0]
        fields = pq.read_schema(part.files[0].path)
        names = [field.name for field in fields if pa.types.is_dictionary(field.type) and field.type.ordered]
        declared: dict[str, set[tuple[Label, ...]]] = {name: set() for name in names}
        for each in part.files if names else ():
            with pq.ParquetFile(each.path, read_dictionary=names) as file:
                for first_row in islice(file.iter_batches(1, columns=names), 1):
                    for name in names:
                        declared[name].add(tuple(first_row[name].dictionary.to_pylist()))
        orders = {}
        for name, found in declared.items():
            longest = max(found, key=len)
            agree = all(tuple(filter(set(order).__contains__, longest)) == order for order in found)
            if agree and sample[name].dropna().isin(longest).all():
                orders[name] = longest
        return orders


def _one_file(given: object) -> ParquetFiles:
    if not isinstance(given, str | os.PathLike) or not str(given).lower().endswith(PARQUET):
        raise RulewoodError("With a folder or glob, both the data and the holdout must be Parquet files.")
    folder, name = os.path.split(os.path.abspath(given))
    files = parquet_files(list_files(os.path.join(folder, glob.escape(name))))
    assert files is not None
    return files


@contextmanager
def _connected(*, in_utc: bool) -> Iterator[duckdb.DuckDBPyConnection]:
    with tempfile.TemporaryDirectory(prefix="rulewood-") as spill:
        settings: dict[str, Any] = {
            "memory_limit": f"{limits.SCAN_MEMORY_BYTES}B",
            "temp_directory": spill,
            "preserve_insertion_order": False,
            "autoinstall_known_extensions": False,
            "python_enable_replacements": False,
        }
        try:
            with connect(settings) as connection:
                connection.execute("SET enable_external_file_cache = false")
                if in_utc:
                    connection.execute("SET TimeZone = 'UTC'")
                yield connection
        except duckdb.Error as error:
            raise RulewoodError(
                f"DuckDB could not go through the Parquet files: {str(error)[:300]} Check them, and call again."
            ) from None


def _read_part(files: ParquetFiles) -> SourcePart:
    """Hash the files, and refuse those that are not one table."""
    check_no_table_format(files)
    described, shapes = [], []
    for path in files.paths:
        try:
            stamp = found[1:] if (found := file_stamp(path)) else (0, 0, 0)
            with pq.ParquetFile(path) as file:
                n_rows = file.metadata.num_rows
                shapes.append({field.name: _family(field.type) for field in file.schema_arrow})
            described.append(SourceFile(path=str(path), n_rows=n_rows, stamp=stamp, digest=file_digest(path)))
        except (OSError, pa.ArrowException) as error:
            raise RulewoodError(
                f"{path.name!r} cannot be read as Parquet: {str(error)[:200]} Write it again, or move it away."
            ) from None
        if "\\" in path.as_posix():
            raise RulewoodError(f"DuckDB takes the backslash in {str(path)!r} for a folder. Rename it.")
        if odd := sorted({name for name, _ in shapes[0].items() ^ shapes[-1].items()}):
            raise RulewoodError(
                f"{path.name!r} and {files.paths[0].name!r} differ in the columns {listing(odd)} or their types. "
                "Write every file with one schema."
            )
    folded = [name.lower() for name in shapes[0]]
    if clashing := [n for n in shapes[0] if n.lower() in _DUCKDB_COLUMNS or folded.count(n.lower()) > 1]:
        raise RulewoodError(
            f"DuckDB cannot scan files with the column names {listing(clashing)}. Rename them."
        )
    # pandas stores an unnamed index under this name. It is no column to its owner.
    columns = tuple(name for name in shapes[0] if not name.startswith("__index_level_"))
    return SourcePart(pattern=files.pattern, files=tuple(described), columns=columns)


def _family(kind: pa.DataType) -> str:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return str(kind).removeprefix("large_")


def _scan_sql(parts: Sequence[SourcePart], renamed: Mapping[str, str]) -> str:
    """The parts' rows in turn: `row_id`, and the columns under their names in the tables."""
    selects, first = [], 0
    for part in parts:
        *starts, first = accumulate((file.n_rows for file in part.files), initial=first)
        paths = ", ".join(text_literal(glob.escape(file.path)) for file in part.files)
        columns = ", ".join(
            f"{quote_name(name)} AS {quote_name(renamed.get(name, name))}" for name in part.columns
        )
        selects.append(
            f"SELECT CAST({starts} AS BIGINT[])[CAST(file_index AS BIGINT) + 1] + file_row_number AS row_id, "
            f"{columns} FROM read_parquet([{paths}], can_have_nan = true, hive_partitioning = false)"
        )
    return f"({' UNION ALL BY NAME '.join(selects)})"
