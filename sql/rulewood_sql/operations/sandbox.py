"""Runs a stranger's SQL on the published tables. It can write nothing and read no other file."""

import json
import math
from collections.abc import Callable, Iterator
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb

from rulewood.errors import RulewoodError, listing, suggestion
from rulewood_sql.operations.connections import MEMORY_LIMIT, read_only_session
from rulewood_sql.results.paging import QUERY_BYTES, fit, json_size
from rulewood_sql.results.replies import QueryResult

DEFAULT_ROWS = 100
MAX_ROWS = 10_000
MAX_SQL_CHARS = 100_000
TIME_LIMIT_S = 20.0

# Asking for more rows than the default raises the size too, up to what every MCP client accepts.
CHARS_PER_ROW = 400
MAX_ANSWER_CHARS = 400_000
MAX_ERROR_CHARS = 600

# Other table functions read files, run SQL that was not checked, or change the connection for later queries.
_TABLE_FUNCTIONS = frozenset(
    {
        "range",
        "generate_series",
        "unnest",
        "repeat",
        "json_each",
        "json_tree",
        "histogram",
        "histogram_values",
    }
    | {"duckdb_tables", "duckdb_views", "duckdb_columns", "duckdb_functions", "pragma_table_info"}
)
_ONE_SELECT = (
    "The tables are read-only: send one SELECT, WITH, DESCRIBE, SUMMARIZE or SHOW statement. "
    "A PIVOT must list its values with IN."
)
_NO_FILES = "A query reads only the published tables, never a file. Add the file as a model's data first."
# Whole numbers from here on are rounded by clients that read JSON numbers as doubles.
_EXACT_INTEGER = 2**53

_NOTHING_SEEN = (
    duckdb.BinderException,
    duckdb.CatalogException,
    duckdb.ParserException,
    duckdb.InterruptException,
    duckdb.OutOfMemoryException,
)


def run_query(
    database: Path,
    sql: str,
    max_rows: int = DEFAULT_ROWS,
    *,
    time_limit_s: float = TIME_LIMIT_S,
    on_run: Callable[[dict[str, Any]], None] = lambda statement: None,
) -> QueryResult:
    """Answer one read-only statement with values that JSON can hold.

    DuckDB can overrun its limits of time and memory within one function call; a worker makes them hard.
    `on_run` gets DuckDB's parse tree before anything that the statement saw is returned or raised.
    """
    if not 1 <= max_rows <= MAX_ROWS:
        raise RulewoodError(f"max_rows must be from 1 to {MAX_ROWS:,}, but it is {max_rows:,}.")
    if len(sql) > MAX_SQL_CHARS:
        raise RulewoodError(f"The SQL has {len(sql):,} characters. Shorten it to {MAX_SQL_CHARS:,}.")
    with read_only_session(database, time_limit_s) as session:
        tree = _checked_tree(session, sql)
        try:
            session.execute(f"SELECT * FROM query(?) LIMIT {max_rows + 1:d}", [sql])
            answer = _answer(session, max_rows)
        except duckdb.Error as error:
            # Any other error can quote a cell.
            if not isinstance(error, _NOTHING_SEEN):
                on_run(tree[0])
            raise RulewoodError(_explained(error, session, tree, time_limit_s)) from None
        on_run(tree[0])
        return answer


def _checked_tree(session: duckdb.DuckDBPyConnection, sql: str) -> list[dict[str, Any]]:
    """Every node of the statement as DuckDB itself parses it, unless the statement is refused."""
    # The parser would stop at a NUL and run what came before it.
    if "\0" in sql:
        raise RulewoodError("The SQL holds a NUL character. Write it as chr(0).")
    try:
        parsed = json.loads(session.execute("SELECT json_serialize_sql(?)", [sql]).fetchall()[0][0])
        nodes = list(nodes_of(parsed))
    except RecursionError:
        raise RulewoodError("The SQL is nested too deeply. Split it with WITH.") from None
    if parsed["error"] and parsed["error_type"] == "parser":
        raise RulewoodError(f"DuckDB cannot parse the SQL: {parsed['error_message'][:MAX_ERROR_CHARS]}")
    if parsed["error"] or len(parsed["statements"]) != 1:
        raise RulewoodError(_ONE_SELECT)
    for node in nodes:
        if node.get("type") == "TABLE_FUNCTION":
            name = str(node["function"].get("function_name")).lower()
            if name not in _TABLE_FUNCTIONS:
                raise RulewoodError(f"The table function {name!r} is not available. {_NO_FILES}")
    return nodes


def nodes_of(tree: Any) -> Iterator[dict[str, Any]]:
    if isinstance(tree, dict):
        yield tree
        tree = list(tree.values())
    if isinstance(tree, list):
        for branch in tree:
            yield from nodes_of(branch)


def _answer(session: duckdb.DuckDBPyConnection, max_rows: int) -> QueryResult:
    columns = [column[0] for column in session.description]
    limit = QUERY_BYTES if max_rows <= DEFAULT_ROWS else min(max_rows * CHARS_PER_ROW, MAX_ANSWER_CHARS)
    fetched = (
        [_json_value(value) for value in row] for row in islice(iter(session.fetchone, None), max_rows)
    )
    rows, is_too_long = fit(fetched, limit - json_size(columns))
    advice = "Select fewer or shorter columns" + (", or raise max_rows." if limit < MAX_ANSWER_CHARS else ".")
    if json_size(columns) > limit or (is_too_long and not rows):
        raise RulewoodError(f"One row is already over the answer's limit of {limit:,} characters. {advice}")
    if is_too_long:
        note = f"Only the first {len(rows):,} rows fit in {limit:,} characters. {advice}"
    elif session.fetchone() is not None:
        note = f"Only the first {max_rows:,} rows are shown. Aggregate, use OFFSET, or raise max_rows."
    else:
        return QueryResult(columns=columns, rows=rows)
    return QueryResult(columns=columns, rows=rows, truncated=True, notes=[note])


def _json_value(value: Any) -> Any:
    """A number that JSON would change becomes text, as does every type that JSON lacks."""
    match value:
        case None | bool() | str():
            return value
        case int():
            return value if abs(value) <= _EXACT_INTEGER else str(value)
        case float():
            return value if math.isfinite(value) else json.dumps(value)
        case Decimal():
            return float(value) if Decimal(repr(float(value))) == value else str(value)
        case bytes():
            return value.hex()
        case list() | tuple():
            return [_json_value(item) for item in value]
        case dict():
            return {str(key): _json_value(item) for key, item in value.items()}
    return str(value)


def _explained(
    error: duckdb.Error, session: duckdb.DuckDBPyConnection, tree: list[dict[str, Any]], time_limit_s: float
) -> str:
    if isinstance(error, duckdb.InterruptException):
        return f"The query was stopped after {time_limit_s:g} s. Filter earlier, or check its joins."
    if isinstance(error, duckdb.OutOfMemoryException):
        return f"The query needs more than {MEMORY_LIMIT} of memory. Filter earlier, or check its joins."
    if "Corrupt database file" in str(error):
        return "rules.duckdb is damaged. Delete it from the workspace, and it will be rebuilt."
    if isinstance(error, duckdb.PermissionException):
        return _NO_FILES
    if isinstance(error, duckdb.ParserException):
        return _ONE_SELECT
    # What follows the first paragraph points into our wrapper, not into the user's statement.
    message = str(error).split("\n\nLINE ")[0][:MAX_ERROR_CHARS]
    if isinstance(error, duckdb.CatalogException) and "Table with name" in message:
        return _unknown_table(message.splitlines()[0], _tables(session), tree)
    if isinstance(error, duckdb.BinderException) and "column" in message:
        named = {name.casefold() for name in _named_tables(tree)}
        read = [(table, names) for table, names in _tables(session).items() if table.casefold() in named]
        return "\n".join([message, *(f"{table} has {listing(names, 40)}." for table, names in read[:4])])
    return message


def _unknown_table(message: str, tables: dict[str, list[str]], tree: list[dict[str, Any]]) -> str:
    if not tables:
        return f"{message} There are no tables yet: add a model first."
    hint = next((suggestion(name, tables) for name in _named_tables(tree) if f" {name} " in message), "")
    return f"{message}{hint} The tables are {listing(tables, 30)}."


def _named_tables(tree: list[dict[str, Any]]) -> list[str]:
    return [node["table_name"] for node in tree if node.get("type") == "BASE_TABLE"]


def _tables(session: duckdb.DuckDBPyConnection) -> dict[str, list[str]]:
    described = session.execute(
        "SELECT table_name, list(column_name ORDER BY column_index) FROM duckdb_columns() "
        "WHERE database_name = 'rules' AND NOT internal GROUP BY ALL ORDER BY ALL"
    )
    return dict(described.fetchall())


def describe_tables(database: Path, prefix: str) -> dict[str, dict[str, Any]]:
    """Read the comments and columns of the tables whose names start with `prefix`, a plain identifier."""
    found = run_query(
        database,
        "SELECT table_name, t.comment, list([column_name, data_type, c.comment] ORDER BY column_index) "
        "FROM duckdb_columns() c JOIN (SELECT table_name, comment FROM duckdb_tables() "
        "UNION ALL SELECT view_name, comment FROM duckdb_views()) t USING (table_name) "
        f"WHERE starts_with(table_name, '{prefix}') GROUP BY 1, 2 ORDER BY 1",
        MAX_ROWS,
    )
    if found.truncated:
        raise RulewoodError(
            "The schema is too long to give at once. Use DESCRIBE in query, a table at a time."
        )
    return {name: {"about": about, "columns": columns} for name, about, columns in found.rows}
