"""Reading `derive`: SQL expressions on the row, and the short way to ask for a history column."""

import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import sqlglot
from sqlglot import exp

from rulewood.errors import Keyword, RulewoodError, listing, suggestion
from rulewood_sql.computed.computing import locked_connection
from rulewood_sql.computed.definitions import WORDINGS, ComputedColumn, HistoryColumn, Measure, RowColumn
from rulewood_sql.computed.durations import parse_duration
from rulewood_sql.computed.rendering import OWN_PREFIX

MAX_COLUMNS = 100
MAX_CHARS = 10_000
_NAME = r'(?:"(?:[^"]|"")+"|[^\s,()"\']+)'
_HISTORY = re.compile(
    rf"(?P<measure>\w+)\s*(?:\(\s*(?P<distinct>distinct\s+)?(?:(?P<column>{_NAME})\s*)?\)\s*|\s)"
    rf"by\s+(?P<entities>{_NAME}(?:\s*,\s*{_NAME})*)(?:\s+over\s+(?P<window>.+))?",
    re.IGNORECASE,
)
_MEASURES: dict[str, Measure] = {name: name for name, words in WORDINGS.items() if "{entity}" in words.name}
_OTHER_NAMES: dict[str, Measure] = {"avg": "mean", "maximum": "max", "count_distinct": "distinct"}
_OTHER_ROWS = "reads other rows. For an entity's past, write for example 'sum(amount) by card over 7d'."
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


def parse_derive(
    derive: Mapping[str, str],
    columns: Sequence[str],
    *,
    target_columns: Collection[str] = (),
    score_column: str | None = None,
    time_column: str | None = None,
    label_delay: int | None = None,
) -> tuple[ComputedColumn, ...]:
    """Check each definition, which may read the table's `columns` and the definitions before it.

    None may read the `target_columns` or the `score_column`. Raises RulewoodError with the name and the reason.
    """
    if len(derive) > MAX_COLUMNS:
        raise RulewoodError(f"derive has {len(derive):,} columns, and takes at most {MAX_COLUMNS}.")
    known = [str(name) for name in columns]
    parsed: list[ComputedColumn] = []
    for name, text in derive.items():
        if not name.strip() or name.lower().startswith(OWN_PREFIX):
            raise RulewoodError(f"derive cannot name a column {name!r}. Choose another name.")
        if name.lower() in map(str.lower, known):
            raise RulewoodError(f"derive names {name!r}, which is already a column. Choose another name.")
        try:
            column = _column(name, text.strip(), known)
            if score_column in column.reads:
                raise RulewoodError(f"reads the score column {score_column!r}, which no rule may use.")
            _check_inputs(column, target_columns, time_column, label_delay)
        except RulewoodError as error:
            raise RulewoodError(f"derive's {name!r} ", *error.parts) from None
        except RecursionError:
            raise RulewoodError(f"derive's {name!r} is nested too deeply. Split it in two.") from None
        parsed.append(column)
        known.append(name)
    return tuple(parsed)


def _column(name: str, text: str, known: list[str]) -> ComputedColumn:
    if len(text) > MAX_CHARS or "\0" in text:
        raise RulewoodError(f"holds a NUL, or is over {MAX_CHARS:,} characters long.")
    if found := _HISTORY.fullmatch(text):
        return _history_column(name, found, known)
    # The user's own text first, for errors in the user's words; then the text that will run.
    _columns_read(text)
    expression = _with_safe_division(text)
    reads = dict.fromkeys(_resolved(each, known) for each in _columns_read(expression))
    if not reads:
        raise RulewoodError("reads no column. Put a column's name in double quotes, and text in single ones.")
    return RowColumn(name=name, expression=expression, reads=tuple(reads))


def _check_inputs(
    column: ComputedColumn, targets: Collection[str], time_column: str | None, label_delay: int | None
) -> None:
    if read := [name for name in column.reads if name in targets]:
        raise RulewoodError(
            f"reads the target {read[0]!r}, which is not known when a rule runs. For earlier labels, give ",
            Keyword("label_delay", "7d"),
            " and write for example 'label_rate by card over 30d'.",
        )
    if isinstance(column, HistoryColumn) and time_column is None:
        raise RulewoodError("reads earlier rows, so it needs ", Keyword("time_column", "..."), ".")
    if isinstance(column, HistoryColumn) and column.reads_labels and label_delay is None:
        raise RulewoodError(
            "reads earlier labels. Say how long one takes to be known, as in ",
            Keyword("label_delay", "7d"),
            ".",
        )


def _history_column(name: str, found: re.Match[str], known: list[str]) -> HistoryColumn:
    word = found["measure"].lower() + ("_distinct" if found["distinct"] else "")
    if (measure := (_MEASURES | _OTHER_NAMES).get(word)) is None:
        raise RulewoodError(f"asks for the measure {word!r}. Use {listing(_MEASURES, len(_MEASURES))}.")
    column = None if found["column"] in (None, "*") else _resolved(_unquoted(found["column"]), known)
    if (column is None) == ("{column}" in WORDINGS[measure].name):
        call = measure if column else f"{measure}(COLUMN)"
        raise RulewoodError(f"should be written '{call} by {found['entities']} over 7d'.")
    window = parse_duration(found["window"], "has a window that cannot be read:") if found["window"] else None
    if window == 0:
        raise RulewoodError("has a window of no length. Leave out 'over' to read all the past.")
    entities = dict.fromkeys(
        _resolved(_unquoted(each), known) for each in re.findall(_NAME, found["entities"])
    )
    return HistoryColumn(name=name, measure=measure, entities=tuple(entities), window=window, column=column)


def _unquoted(name: str) -> str:
    return name[1:-1].replace('""', '"') if name.startswith('"') else name


def _resolved(name: str, known: list[str]) -> str:
    """The column that SQL means by this name, in any case."""
    matches = [each for each in known if each.lower() == name.lower()]
    if len(matches) > 1:
        raise RulewoodError(f"reads {name!r}, but SQL cannot tell {listing(matches)} apart. Rename one.")
    if not matches and _UNSTABLE.fullmatch(name.lower()) and name.lower().startswith("current_"):
        raise RulewoodError(f"uses {name}, which is no column and {_NOT_REPEATABLE}")
    if not matches:
        raise RulewoodError(f"reads {name!r}, which is not a column.{suggestion(name, known)}")
    return matches[0]


def _with_safe_division(text: str) -> str:
    """Make a division by zero missing, where engines would give infinity or an error."""
    try:
        tree = sqlglot.parse_one(text, read="duckdb")
    except sqlglot.errors.SqlglotError:
        raise RulewoodError("is not an expression that can be exported. Write it more plainly.") from None
    tree = exp.Paren(this=tree)
    # Whole numbers with gaps are held as doubles, of which DuckDB's // would keep the fraction.
    for whole in reversed(list(tree.find_all(exp.IntDiv))):
        quotient = exp.Div(this=whole.this, expression=whole.expression)
        whole.replace(exp.Anonymous(this="TRUNC", expressions=[quotient]))
    for division in list(tree.find_all(exp.Div)):
        divisor = division.expression
        if not isinstance(divisor, exp.Nullif) and not (divisor.is_number and float(divisor.to_py())):
            division.set("expression", exp.Nullif(this=divisor, expression=exp.Literal.number(0)))
    return str(tree.this.sql("duckdb", comments=False))


def _columns_read(expression: str) -> list[str]:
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
            names.append(node["column_names"][0])
    return names


def _parsed(expression: str) -> Any:
    with locked_connection() as connection:
        ((text,),) = connection.execute("SELECT json_serialize_sql(?)", [f"SELECT {expression}"]).fetchall()
    tree = json.loads(text)
    if tree["error"]:
        raise RulewoodError(
            "is neither a SQL expression nor history such as 'sum(amount) by card over 7d': "
            + tree["error_message"][:200]
        )
    select = tree["statements"][0]["node"]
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
    with locked_connection() as connection:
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
        if kind == "macro" and any(each.startswith("current_") for each in _macro_reads(str(body))):
            raise RulewoodError(f"uses {name}(), which {_NOT_REPEATABLE}")


_macro_reads = cache(_columns_read)
