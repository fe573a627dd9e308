"""Telling the name of a Spark table from the name of a file."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rulewood.errors import RulewoodError
from rulewood_sql.sources.files.names import DELIMITED, DUCKDB, EXCEL, JSON_LINES, PARQUET

NEEDS_ADDRESS = (
    "A table is read by its name only with a Spark address: start Rulewood with --spark or RULEWOOD_SPARK, "
    "or pass spark= to Workspace."
)
_PART = r"(?:\w+|`[\w -]+`)"
_NAME = re.compile(rf"{_PART}(?:\.{_PART}){{0,2}}")
_FILE_ENDINGS = (*DELIMITED, *JSON_LINES, *EXCEL, *PARQUET, *DUCKDB, ".json", ".gz", ".zip")


@dataclass(frozen=True)
class TableName:
    """`table`, `schema.table` or `catalog.schema.table`, with no room for SQL or a path."""

    text: str

    def __post_init__(self) -> None:
        if not _NAME.fullmatch(self.text):
            raise RulewoodError(
                f"{self.text!r} is not a table's name. Give one such as catalog.schema.table."
            )

    @property
    def quoted(self) -> str:
        return ".".join(f"`{part.strip('`')}`" for part in self.text.split("."))


def may_name_table(text: str) -> bool:
    """A mistyped `churn.csv` is a missing file, and not the table `csv`."""
    return bool(_NAME.fullmatch(text)) and not text.lower().endswith(_FILE_ENDINGS)


def table_or_given(given: Any, spark_address: str | None) -> Any:
    """Turn a name that no file or folder has into a `TableName`, and leave all else as it is."""
    if not isinstance(given, str | Path) or not may_name_table(str(given)) or os.path.lexists(given):
        return given
    if spark_address is None:
        raise RulewoodError(f"There is no file {str(given)!r}. {NEEDS_ADDRESS}")
    return TableName(str(given))
