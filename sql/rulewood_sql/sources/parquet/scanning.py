"""Parquet files as one DuckDB relation, with each row's id, read under a memory limit."""

import glob
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import Any

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from rulewood.errors import RulewoodError, listing
from rulewood.rules import Rule
from rulewood_sql.sources import limits
from rulewood_sql.sources.parquet.listing import ParquetFiles, digest_of, stamp_of
from rulewood_sql.sources.records import SourceFile, SourcePart
from rulewood_sql.sqltext.parsing import Where
from rulewood_sql.sqltext.predicates import predicate, quote_name, text_literal
from rulewood_sql.store.columns import to_frame

Connection = duckdb.DuckDBPyConnection

_DUCKDB_COLUMNS = {"file_index", "file_row_number"}


@contextmanager
def connected() -> Iterator[Connection]:
    with tempfile.TemporaryDirectory(prefix="rulewood-") as spill:
        settings: dict[str, Any] = {
            "memory_limit": f"{limits.SCAN_MEMORY_BYTES}B",
            "temp_directory": spill,
            "preserve_insertion_order": False,
            "autoinstall_known_extensions": False,
            "python_enable_replacements": False,
        }
        try:
            with duckdb.connect(config=settings) as connection:
                connection.execute("SET enable_progress_bar = false; SET enable_external_file_cache = false")
                yield connection
        except duckdb.Error as error:
            raise RulewoodError(
                f"DuckDB could not go through the Parquet files: {str(error)[:300]} Check them, and call again."
            ) from None


def read_part(files: ParquetFiles) -> SourcePart:
    """Hash the files, and refuse those that are not one table."""
    described, shapes = [], []
    for path in files.paths:
        try:
            stamp = stamp_of(path)
            with pq.ParquetFile(path) as file:
                n_rows = file.metadata.num_rows
                shapes.append({field.name: _family(field.type) for field in file.schema_arrow})
            described.append(SourceFile(path=str(path), n_rows=n_rows, stamp=stamp, digest=digest_of(path)))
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


def scan_sql(parts: Sequence[SourcePart], renamed: Mapping[str, str]) -> str:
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


def fetch(connection: Connection, sql: str) -> pd.DataFrame:
    return to_frame(connection.sql(sql).to_arrow_table())


def column_types(connection: Connection, scan: str) -> dict[str, str]:
    return {name: kind for name, kind, *_ in connection.execute(f"DESCRIBE FROM {scan}").fetchall()}


def known_sql(name: str, types: Mapping[str, str]) -> str:
    """The column, with NULL for NaN and for blank text."""
    column = quote_name(name)
    if types[name] == "VARCHAR":
        return f"CASE WHEN trim({column}) <> '' THEN {column} END"
    return (
        f"CASE WHEN NOT isnan({column}) THEN {column} END" if types[name] in ("FLOAT", "DOUBLE") else column
    )


def mask_sql(mask: Where, types: Mapping[str, str], renamed: Mapping[str, str]) -> str:
    """As `mask_labels`."""
    known = [f"({known_sql(renamed.get(name, name), types)}) IS NOT NULL" for name in mask.undecided]
    passes = predicate(Rule(mask.conditions, True), column_names=renamed)
    return f"CASE WHEN {' AND '.join(known) or 'true'} THEN {passes} END"


def lookup_sql(expression: str, answers: Mapping[str, object]) -> str:
    """A number for each value of the expression, which is given as its text. NULL for any other."""
    cases = " ".join(f"WHEN {text_literal(text)} THEN {answer}" for text, answer in answers.items())
    return f"CASE CAST({expression} AS VARCHAR) {cases} END" if answers else "CAST(NULL AS INTEGER)"


def check_read_as_stored(stored: pd.DataFrame, read: pd.DataFrame, names: Collection[str]) -> None:
    """Rules are counted on the cells as the files hold them, so they must be found on those cells too."""
    for name in names:
        if name in stored.columns:
            given, meant = stored[name], read[name]
            if given.dtype.kind == "f" and meant.dtype.kind == "f":
                continue
            if meant.dtype.kind in "iuf" and given.dtype.kind not in "biuf":
                given = pd.to_numeric(given.astype(object), errors="coerce")
            known = given.notna().to_numpy()
            if (known == meant.notna().to_numpy()).all() and given[known].tolist() == meant[known].tolist():
                continue
        raise RulewoodError(
            f"The files do not hold the column {name!r} as the model reads it: its name, type or spellings differ. "
            "Files that are counted in place are not converted, so write it as the model reads it, or name it in "
            "exclude_columns when you add the model."
        )
