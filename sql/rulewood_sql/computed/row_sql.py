"""A row column's expression in another engine's SQL."""

from collections.abc import Callable

from rulewood.errors import RulewoodError
from rulewood_sql.computed.definitions import RowColumn
from rulewood_sql.sqltext.dialects import Dialect
from rulewood_sql.sqltext.row_sql import NotPortable, translated


def row_sql(column: RowColumn, dialect: Dialect, read: Callable[[str], str] | None = None) -> str:
    """`read` writes the value of a column, where that is more than its name."""
    cells = {name: f"({read(name)})" if read else dialect.quote(name) for name in column.reads}
    # A frame has one kind of missing number, where a table may have NaN beside NULL.
    known = {
        name: f"(CASE WHEN NOT {dialect.holds_nan.format(cell)} THEN {cell} END)"
        for name, cell in cells.items()
    }
    try:
        return translated(column.expression, known, dialect)
    except NotPortable as error:
        raise RulewoodError(
            f"The column {column.name!r} uses {error}, which may give another result in "
            f"{dialect.name}. Export for duckdb, or compute the column in the table itself."
        ) from None
