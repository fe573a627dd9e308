"""Parquet files and DuckDB tables, whose columns have types already."""

from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet
from sqlglot import exp

from rulewood.databases import NO_OUTSIDE_HELP, connect
from rulewood_sql.sources import limits
from rulewood_sql.sources.files.names import chosen_part
from rulewood_sql.sources.files.sizes import check_cells, check_shape, check_size

_BATCH_ROWS = 100_000


def read_parquet(path: Path) -> pa.Table:
    with pyarrow.parquet.ParquetFile(path, coerce_int96_timestamp_unit=_int96_unit(path)) as file:
        about = file.metadata
        check_shape(about.num_rows, about.num_columns)
        unpacked = sum(about.row_group(group).total_byte_size for group in range(about.num_row_groups))
        check_size(unpacked, limits.MAX_FILE_BYTES, "bytes unpacked")
        # Repeated values are stored once, so only reading tells the true size.
        return _collected(file.iter_batches(_BATCH_ROWS), file.schema_arrow)


def _int96_unit(path: Path) -> str:
    """Nanoseconds, unless a timestamp as Spark and Hive write them, such as 9999-12-31, would overflow those."""
    with pyarrow.parquet.ParquetFile(path, coerce_int96_timestamp_unit="us") as file:
        names = [column.path for column in file.schema if column.physical_type == "INT96"]
        if names:
            check_shape(file.metadata.num_rows, file.metadata.num_columns)
        for batch in file.iter_batches(_BATCH_ROWS, columns=names) if names else ():
            times = (
                column.cast(pa.int64()) for column in batch.columns if pa.types.is_timestamp(column.type)
            )
            if any((pc.max(pc.abs(each)).as_py() or 0) >= 2**63 // 1000 for each in times):
                return "us"
    return "ns"


def read_duckdb(path: Path, wanted: str) -> pa.Table:
    with connect(NO_OUTSIDE_HELP) as connection:
        # A view is the file's own SQL, so it runs only once all other files are out of reach.
        connection.execute(
            f"""ATTACH {exp.Literal.string(str(path)).sql("duckdb")} AS given (TYPE duckdb, READ_ONLY);
            USE given; SET enable_external_access = false; SET lock_configuration = true"""
        )
        listed = connection.execute(
            "SELECT table_schema, table_name FROM system.information_schema.tables "
            "WHERE table_catalog = 'given' ORDER BY ALL"
        ).fetchall()
        tables = {name if schema == "main" else f"{schema}.{name}": (schema, name) for schema, name in listed}
        schema, name = tables[chosen_part(path, wanted, list(tables), "table")]
        table = exp.table_(name, schema, "given", quoted=True).sql("duckdb")
        rows = f"SELECT * FROM {table} LIMIT {limits.MAX_ROWS + 1}"
        ((n_rows,),) = connection.execute(f"SELECT count(*) FROM ({rows})").fetchall()
        reader = connection.sql(rows).to_arrow_reader(_BATCH_ROWS)
        check_shape(n_rows, len(reader.schema))
        return _collected(reader, reader.schema)


def _collected(batches: Iterable[pa.RecordBatch], schema: pa.Schema) -> pa.Table:
    kept, size = [], 0
    for batch in batches:
        size += batch.nbytes
        check_size(size, limits.MAX_FILE_BYTES, "bytes unpacked")
        check_cells(batch)
        kept.append(batch)
    return pa.Table.from_batches(kept, schema)
