"""A condition that was written in SQL, as a test on a table whose types may differ from the stored ones."""

from collections.abc import Callable

from rulewood.rules.expression import WHOLE_TYPES, Expression, Input, as_test
from rulewood_sql.sqltext.dialects import DUCKDB, Dialect
from rulewood_sql.sqltext.row_sql import NotPortable, translated
from rulewood_sql.sqltext.zones import zoned_time_sql


def expression_sql(condition: Expression, spell: Callable[[str], str], sql: Dialect) -> str:
    """A test that is never NULL. Raises if the SQL may mean something else in this dialect."""
    if sql is DUCKDB:
        return as_test(condition.spelled(lambda read: _in_duckdb(condition, read, spell(read.column))))
    cells = {
        read.name: _elsewhere(condition, read, spell(read.column), sql) for _, read in condition.mentions()
    }
    try:
        test = translated(condition.sql, cells, sql, {read.name: read.sql_type for read in condition.inputs})
    except NotPortable as error:
        raise condition.refused(
            f"uses {error}, which may give another result in {sql.name}. Use the dialect 'duckdb', or compute "
            "that part as a column of the table."
        ) from None
    return f"COALESCE({test}, {sql.booleans[False]})"


def _in_duckdb(condition: Expression, read: Input, cell: str) -> str:
    if read.sql_type == "TIMESTAMPTZ":
        return _zoned(condition, read, cell, DUCKDB)
    if read.sql_type == "DOUBLE":
        return DUCKDB.nan_to_null.format(DUCKDB.number.format(cell))
    if read.sql_type in WHOLE_TYPES:
        # A narrow integer is widened, so that it does not overflow. A cast would round a batch's fractions.
        return f"(CASE WHEN NOT {DUCKDB.holds_nan.format(cell)} THEN {cell} ELSE NULL::{read.sql_type} END)"
    return f"CAST({cell} AS {read.sql_type})"


def _elsewhere(condition: Expression, read: Input, cell: str, sql: Dialect) -> str:
    if read.sql_type == "DOUBLE":
        return f"({sql.nan_to_null.format(sql.number.format(cell))})"
    if read.sql_type in WHOLE_TYPES:
        return f"(CASE WHEN NOT {sql.holds_nan.format(cell)} THEN {cell} END)"
    is_time = read.sql_type.startswith(("DATE", "TIME"))
    if read.sql_type in ("BLOB", "DOUBLE[]") or (is_time and not sql.enforces_types):
        raise condition.refused(f"reads {read.name!r}, and {sql.name} has no type like its {read.sql_type}.")
    return _zoned(condition, read, cell, sql) if read.sql_type == "TIMESTAMPTZ" else cell


def _zoned(condition: Expression, read: Input, cell: str, sql: Dialect) -> str:
    if (time := zoned_time_sql(cell, [condition.sql], sql)) is None:
        raise condition.refused(
            f"reads {read.name!r}, a time with a zone, which {sql.name} may read in another zone."
        )
    return time
