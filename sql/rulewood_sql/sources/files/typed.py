"""Parquet files and DuckDB tables, whose columns have types already."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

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
        schema = file.schema_arrow
        return pa.Table.from_arrays(list(_columns(file, schema)), schema=schema)


def _columns(file: pyarrow.parquet.ParquetFile, schema: pa.Schema) -> Iterator[pa.Array | pa.ChunkedArray]:
    """One by one, and numbers in one piece, which pandas then shares. So the table is never held twice."""
    size, seen = 0, Counter[str]()
    for field in schema:
        # Repeated values are stored once, so only reading tells the true size.
        batches = _checked(file.iter_batches(_BATCH_ROWS, columns=[field.name], use_threads=False), size)
        # Columns that share a name come together.
        pieces = [each[each.schema.get_all_field_indices(field.name)[seen[field.name]]] for each in batches]
        column = pa.chunked_array(pieces, field.type)
        size += column.nbytes
        seen[field.name] += 1
        yield column.combine_chunks() if pa.types.is_primitive(field.type) else column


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
    from sqlglot import exp  # Slow to import, and no other file needs it.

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
        return pa.Table.from_batches(_checked(reader), reader.schema)


def _checked(batches: Iterable[pa.RecordBatch], size: int = 0) -> Iterator[pa.RecordBatch]:
    """`size` is the bytes that were read before."""
    for batch in batches:
        size += batch.nbytes
        check_size(size, limits.MAX_FILE_BYTES, "bytes unpacked")
        check_cells(batch)
        yield batch
