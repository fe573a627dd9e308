"""Refusing a table that is past a limit."""

import pyarrow as pa
import pyarrow.compute as pc

from rulewood.errors import RulewoodError
from rulewood_sql.sources import limits


class Unreadable(RulewoodError):
    """What is wrong inside a file. `read_source` adds which file it is."""


def check_size(size: int, limit: int, unit: str) -> None:
    if size > limit:
        raise Unreadable(
            f"It is past the limit of {limit:,} {unit}. Give a sample, or only the columns needed."
        )


def check_shape(n_rows: int, n_columns: int) -> None:
    check_size(n_rows, limits.MAX_ROWS, "rows")
    check_size(n_columns, limits.MAX_COLUMNS, "columns")
    check_size(n_rows * n_columns, limits.MAX_CELLS, "cells")


def check_cells(table: pa.Table) -> None:
    for name, column in zip(table.column_names, table.columns, strict=True):
        if column.type in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
            longest = pc.max(pc.binary_length(column)).as_py() or 0
            check_size(longest, limits.MAX_CELL_BYTES, f"bytes in one cell, in column {name!r}")
