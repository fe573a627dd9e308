"""Checking that SQL which someone wrote is one expression that depends on its row alone.

Each error is the rest of a sentence, whose subject the caller puts before it.
"""

import json
import re
from collections.abc import Collection, Iterator
from functools import cache, lru_cache
from typing import Any, NamedTuple

from rulewood.databases import locked_session
from rulewood.errors import RulewoodError, listing, suggestion

_OTHER_ROWS = "reads other rows. For an entity's past, derive a column such as 'sum(amount) by card over 7d'."
_NOT_REPEATABLE = "does not depend on the row alone, so the same row could get another value later."
_REFUSED_PARTS = {
    "SUBQUERY": "holds a subquery, which reads a table, a file or other rows. Use only the row's columns.",
    "WINDOW": f"holds a window function, which {_OTHER_ROWS}",
    "STAR": "uses * or COLUMNS, which would read the target. Name each column.",
    "POSITIONAL_REFERENCE": "names a column by its position. Use its name.",
    "PARAMETER": "holds a parameter. Write the value.",
    "LAMBDA": "holds a lambda. Write it without one.",
}
# These read the clock or the session, which DuckDB's list of functions does not tell.
_UNSTABLE = re.compile(r"current_.*|pg_.*|age|getvariable|getenv|version|in_search_path|json_serialize_.*")
_SELECT = "SELECT "


class NotSql(RulewoodError):
    """The text cannot be parsed."""

    reason = ""


class Mention(NamedTuple):
    """One place where an expression names a column."""

    name: str
    byte: int
    """Where the name starts, in the expression's UTF-8."""


def resolved(name: str, known: Collection[str]) -> str:
    """The column that SQL means by this name, in any case."""
    matches = [each for each in known if each.lower() == name.lower()]
    if len(matches) > 1:
        raise RulewoodError(f"reads {name!r}, but SQL cannot tell {listing(matches)} apart. Rename one.")
    if not matches and _UNSTABLE.fullmatch(name.lower()) and name.lower().startswith("current_"):
        raise RulewoodError(f"uses {name}, which is no column and {_NOT_REPEATABLE}")
    if not matches:
        raise RulewoodError(f"reads {name!r}, which is not a column.{suggestion(name, known)}")
    return matches[0]


@lru_cache(maxsize=4096)
def columns_read(expression: str) -> tuple[Mention, ...]:
    """The names that DuckDB's own parser finds, unless the expression reaches beyond its row."""
    names = []
    for node in _nodes(_parsed(expression)):
        kind = node.get("class")
        if kind in _REFUSED_PARTS:
            raise RulewoodError(_REFUSED_PARTS[kind])
        if kind == "FUNCTION":
            _check_function(node["function_name"].lower())
        if kind == "COLUMN_REF":
            # A column `a.b` would be the table `a`'s, or a field of it.
            if len(node["column_names"]) > 1:
                dotted = ".".join(node["column_names"])
                raise RulewoodError(f'reads {dotted}, as of another table. For a column, write "{dotted}".')
            names.append(Mention(node["column_names"][0], node["query_location"] - len(_SELECT)))
    return tuple(names)


def _parsed(expression: str) -> Any:
    if "\0" in expression:
        raise RulewoodError("holds a NUL.")
    with locked_session() as connection:
        ((text,),) = connection.execute("SELECT json_serialize_sql(?)", [_SELECT + expression]).fetchall()
    tree = json.loads(text)
    if tree["error"]:
        error = NotSql(f"cannot be read as SQL: {tree['error_message'][:200]}.")
        error.reason = tree["error_message"][:200]
        raise error
    select = tree["statements"][0]["node"] if tree["statements"] else {}
    selected = select.get("select_list", [])
    clauses = ("where_clause", "group_expressions", "having", "qualify", "modifiers", "sample")
    if len(tree["statements"]) != 1 or len(selected) != 1 or any(map(select.get, clauses)):
        raise RulewoodError("must be one expression on the row, such as amount / income.")
    if select["from_table"]["type"] != "EMPTY":
        raise RulewoodError("reads a table or a file. Use only the row's columns.")
    if selected[0].get("alias"):
        raise RulewoodError("ends in a name. Leave that out, or put a column's name in double quotes.")
    return selected[0]


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    if isinstance(tree, dict):
        yield tree
    for branch in tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ():
        yield from _nodes(branch)


@cache
def _functions() -> dict[str, list[tuple[str, bool, str | None]]]:
    """For each overload of DuckDB's functions: its kind, whether it varies of itself, and any macro's body."""
    functions: dict[str, list[tuple[str, bool, str | None]]] = {}
    with locked_session() as connection:
        # Stable only within a query: with arguments, for the time zone, which is fixed; without, for the clock.
        listed = (
            "SELECT function_name, function_type, stability = 'VOLATILE' "
            "OR (stability <> 'CONSISTENT' AND len(parameters) = 0), macro_definition FROM duckdb_functions()"
        )
        for name, kind, varies, body in connection.execute(listed).fetchall():
            functions.setdefault(name.lower(), []).append((kind, varies, body))
    return functions


def _check_function(name: str) -> None:
    overloads = _functions().get(name, [])
    kinds = {kind for kind, _, _ in overloads}
    if kinds & {"aggregate", "window"} or name in ("unnest", "unlist"):
        raise RulewoodError(f"uses {name.removesuffix('_star')}(), which {_OTHER_ROWS}")
    if not kinds:
        raise RulewoodError(f"uses {name}(), which is not available.{suggestion(name, _functions())}")
    if not kinds & {"scalar", "macro"}:
        raise RulewoodError(f"uses {name}(), which reads a table or a file. Use only the row's columns.")
    for kind, varies, body in overloads:
        if _UNSTABLE.fullmatch(name) or (kind == "scalar" and varies):
            raise RulewoodError(f"uses {name}(), which {_NOT_REPEATABLE}")
        if kind == "macro" and any(each.name.startswith("current_") for each in columns_read(str(body))):
            raise RulewoodError(f"uses {name}(), which {_NOT_REPEATABLE}")
