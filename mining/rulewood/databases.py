"""Opening DuckDB. No other module of the library imports it, and this one waits until it is needed."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

from rulewood.errors import RulewoodError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

TIME_LIMIT_S = 1_800
NO_OUTSIDE_HELP = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "allow_persistent_secrets": False,
    "python_enable_replacements": False,
    "temp_directory": "",
}
_ERROR_CHARS = 300
_CALL_ON_TEXT = re.compile(r"argument types '(\w+)\([^)]*VARCHAR[^)]*\)'")


class SqlError(RulewoodError):
    """DuckDB refused some SQL, or failed on a row."""


def connect(settings: Mapping[str, Any]) -> "DuckDBPyConnection":
    """An empty database that prints nothing: its progress bar would go to stdout, which may carry a protocol."""
    import duckdb

    connection = duckdb.connect(config=dict(settings))
    connection.execute("SET enable_progress_bar = false")
    return connection


def locked_connection() -> "DuckDBPyConnection":
    """An empty database with no files, extensions or Python variables, whose settings are fixed."""
    connection = connect(NO_OUTSIDE_HELP)
    connection.execute(
        f"SET GLOBAL TimeZone = 'UTC'; SET GLOBAL max_execution_time = {TIME_LIMIT_S * 1000}; "
        "SET enable_external_access = false; SET lock_configuration = true"
    )
    return connection


@contextmanager
def locked_session() -> Iterator["DuckDBPyConnection"]:
    """A session of this process's one locked database, far cheaper than a new one. Raises `SqlError`."""
    import duckdb

    try:
        with _shared(os.getpid()).cursor() as session:
            yield session
    except duckdb.Error as error:
        if isinstance(error, duckdb.FatalException | duckdb.InternalException):
            _shared.cache_clear()
        raise SqlError(_cause(error)) from None


def _cause(error: Exception) -> str:
    # What follows a blank line quotes our query, and not the user's text.
    said = " ".join(str(error).split("\n\n")[0].split())
    if (call := _CALL_ON_TEXT.search(said)) and "TIMESTAMP" in said[call.end() :]:
        # A file's times may be stored as text, and DuckDB would only list the function's signatures.
        return (
            f"{call[1]}() needs a time, but was given text. Write CAST(column AS TIMESTAMPTZ) for the column. "
            "A cast to TIMESTAMP would drop any zone."
        )
    return said[:_ERROR_CHARS]


@cache
def _shared(process_id: int) -> "DuckDBPyConnection":
    """A forked process lacks the threads of its parent's database, so it opens its own."""
    return locked_connection()
