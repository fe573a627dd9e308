"""Telling a table that stays where it is from one that is read whole, and opening it with its engine."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any

from rulewood.errors import Keyword, RulewoodError
from rulewood_sql.sources.parquet.listing import check_unchanged, parquet_files
from rulewood_sql.sources.records import HistoryInputs, LargeSource, SourcePart
from rulewood_sql.sources.table_names import NEEDS_ADDRESS, TableName

# The engines are imported on use: a cached answer waits for no DuckDB, and PySpark may not be installed.
if TYPE_CHECKING:
    from rulewood_sql.computed.definitions import Computed
    from rulewood_sql.sources.spark_catalog import NamedTable
    from rulewood_sql.sources.sql_table import SqlTable

_SPARK_TABLES: dict[tuple[SourcePart, ...], SqlTable] = {}
"""The DataFrames that this process was given, by their content."""


def is_spark(given: object) -> bool:
    return any(kind.__module__ == "pyspark.sql.dataframe" for kind in type(given).__mro__)


def stays_in_place(given: object) -> bool:
    """Whether this is a Spark table or DataFrame, or a folder or glob of Parquet files."""
    return isinstance(given, TableName) or is_spark(given) or parquet_files(given) is not None


def open_table(data: Any, holdout: Any = None, *, spark_address: str | None) -> SqlTable:
    """Count and hash the rows that a user gives."""
    given = [data] if holdout is None else [data, holdout]
    table: SqlTable
    if any(isinstance(each, TableName) for each in given):
        if not all(isinstance(each, TableName) for each in given):
            raise RulewoodError("The data and the holdout must both be Spark tables, or neither.")
        table = _open_named(given, spark_address)
    elif all(map(is_spark, given)):
        from rulewood_sql.sources.spark import SparkTable

        table = SparkTable.pinned(given)
    elif any(map(is_spark, given)):
        raise RulewoodError("The data and the holdout must both be Spark DataFrames, or neither.")
    else:
        from rulewood_sql.sources.parquet.table import ParquetTable

        table = ParquetTable.read(given)
    if not all(part.n_rows for part in table.parts):
        table.close()
        raise RulewoodError("The table, DataFrame or Parquet files have no rows. Give some with rows.")
    return table


def keep_open(table: SqlTable) -> None:
    """Hold a model's DataFrame for later calls in this process. A named table is opened anew by each."""
    if table.syntax.dialect != "spark":
        return
    if name := table.parts[0].pattern:
        # The sample took several passes, which must all have seen the same rows.
        with closing(table):
            table.check_unchanged(name)
    else:
        _SPARK_TABLES[table.parts] = table


def check_files(source: LargeSource | None, name: str) -> None:
    """Raise if a model's Parquet files have changed. Checking a Spark table takes a scan, so it waits for a pass."""
    if source is not None and source.engine == "duckdb":
        check_unchanged(source.parts, name)


def reopen_table(
    source: LargeSource,
    renamed: Mapping[str, str],
    name: str,
    spark_address: str | None,
    computed: Computed | None,
) -> SqlTable:
    """Open the table of the stored model `name`."""
    table = _reopen_stored(source, renamed, name, spark_address)
    return table.with_columns(computed, source.history_inputs or HistoryInputs()) if computed else table


def _reopen_stored(
    source: LargeSource, renamed: Mapping[str, str], name: str, spark_address: str | None
) -> SqlTable:
    if source.engine == "spark" and source.parts[0].pattern:
        named = _open_named([TableName(part.pattern) for part in source.parts], spark_address)
        named.check_holds(source.parts)
        return named
    if source.engine == "spark":
        if source.parts not in _SPARK_TABLES:
            raise RulewoodError(
                f"This needs all rows of {name!r}, which came from a Spark DataFrame in another process. Its "
                "published rules, tables and exports need none. To go on, give add_model that DataFrame again "
                "from Python, with the same name and arguments."
            )
        return _SPARK_TABLES[source.parts]
    from rulewood_sql.sources.parquet.table import ParquetTable

    check_files(source, name)
    table = ParquetTable(source.parts, renamed)
    if table.hash_probe() != source.hash_probe:
        raise RulewoodError(
            f"This version of DuckDB would split the files of {name!r} differently. "
            "Add the files again, with ",
            Keyword("replace"),
            ".",
        )
    return table


def _open_named(names: Sequence[TableName], spark_address: str | None) -> NamedTable:
    if spark_address is None:
        raise RulewoodError(f"This needs all rows of the table {names[0].text!r}. {NEEDS_ADDRESS}")
    from rulewood_sql.sources.spark_catalog import NamedTable

    return NamedTable(spark_address, names)
