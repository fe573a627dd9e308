"""An expression on the row in another engine's SQL, where it is known to mean the same."""

from collections.abc import Mapping

import sqlglot
from sqlglot import exp

from rulewood.errors import RulewoodError
from rulewood_sql.sqltext.dialects import DUCKDB, Dialect
from rulewood_sql.sqltext.terms import has_many_digits

# sqlglot translates much more, but casts, rounding, patterns and time zones differ in their results.
_PORTABLE = (
    *(exp.Var, exp.Identifier, exp.Literal, exp.Null, exp.Boolean, exp.Paren),
    *(exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Neg, exp.Abs, exp.Nullif, exp.Coalesce, exp.Case, exp.If),
    *(exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between, exp.In, exp.Is),
    *(exp.And, exp.Or, exp.Not, exp.Lower, exp.Upper, exp.Length),
)
_ORDERING = (exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between)
_DATE_PARTS = {exp.Year: "YEAR", exp.Month: "MONTH", exp.Day: "DAY", exp.Hour: "HOUR", exp.Minute: "MINUTE"}


class NotPortable(RulewoodError):
    """Names the part of an expression that may give another result in another engine."""


def translated(
    expression: str, cells: Mapping[str, str], dialect: Dialect, types: Mapping[str, str] | None = None
) -> str:
    """`cells` has the SQL for each column's value. With their `types`, the expression is a rule as written."""
    try:
        tree = exp.Paren(this=sqlglot.parse_one(expression, read="duckdb"))
    except sqlglot.errors.SqlglotError:
        raise NotPortable("syntax of DuckDB's own") from None
    if types is not None and dialect.name != DUCKDB.name:
        _check_as_written(tree, {name.lower(): kind for name, kind in types.items()})
    cells = {name.lower(): cell for name, cell in cells.items()}
    # Leaves first, so that each part is replaced after all that it holds.
    for node in reversed(list(tree.this.walk())):
        if isinstance(node, exp.Column) and node.name.lower() in cells:
            node.replace(exp.Var(this=cells[node.name.lower()]))
        elif dialect.name != DUCKDB.name:
            if not _is_portable(node, dialect):
                raise NotPortable(node.key.upper())
            if (spelled := _spelled(node, dialect)) is not None:
                node.replace(exp.Var(this=spelled))
    return str(tree.this.sql(dialect.name, comments=False))


def _check_as_written(tree: exp.Expr, types: Mapping[str, str]) -> None:
    """Refuse what engines have the same words for, and read differently."""
    for node in tree.walk():
        if isinstance(node, exp.Add | exp.Sub) and "time" in {
            _kind(side, types) for side in node.iter_expressions()
        }:
            raise NotPortable("arithmetic on times")
        if isinstance(node, exp.Like | exp.ILike) and not node.expression.is_string:
            raise NotPortable("a pattern that is no constant")
        if (
            isinstance(node, exp.Literal)
            and node.is_number
            and not node.is_int
            and has_many_digits(node.name)
        ):
            raise NotPortable("a fraction of over 15 digits")
        if isinstance(node, exp.Div) and not _is_never_zero(node.expression.unnest()):
            raise NotPortable("a division by what may be 0 (write a / NULLIF(b, 0))")
        if isinstance(node, (*_ORDERING, exp.EQ, exp.NEQ, exp.In, exp.Coalesce, exp.Nullif)):
            kinds = {_kind(side, types) for side in node.iter_expressions()}
            if {"text", "number"} <= kinds:
                raise NotPortable("a comparison of text with a number")
            if isinstance(node, _ORDERING) and kinds <= {"text"}:
                raise NotPortable("the order of text")


def _is_never_zero(divisor: exp.Expr) -> bool:
    if isinstance(divisor, exp.Nullif):
        return bool(divisor.expression.is_number and not float(divisor.expression.to_py()))
    return bool(divisor.is_number and float(divisor.to_py()))


def _kind(node: exp.Expr, types: Mapping[str, str]) -> str:
    """Whether a value is text, a number or a time. A test counts as a number."""
    node = node.unnest()
    if isinstance(node, exp.Column):
        stored = types.get(node.name.lower(), "")
        return "text" if stored == "VARCHAR" else "time" if stored.startswith(("DATE", "TIME")) else "number"
    if isinstance(node, exp.Coalesce | exp.Nullif):
        return _kind(node.this, types)
    if isinstance(node, exp.Case):
        return _kind(node.args["ifs"][0].args["true"], types)
    if isinstance(node, exp.Null):
        return "null"
    return "text" if node.is_string or isinstance(node, exp.Lower | exp.Upper) else "number"


def _is_portable(node: object, dialect: Dialect) -> bool:
    if dialect.name == "sqlite":
        # It has no type for times, its LIKE ignores case, and it knows the case of ASCII letters alone.
        return type(node) in _PORTABLE and not isinstance(node, exp.Lower | exp.Upper)
    if isinstance(node, exp.Like | exp.ILike):
        # Only other engines read a backslash in a pattern as an escape.
        return "\\" not in node.expression.sql("duckdb")
    if isinstance(node, exp.Extract):
        return node.name.upper() in _DATE_PARTS.values()
    return type(node) in (*_PORTABLE, *_DATE_PARTS, exp.DayOfWeek, exp.DayOfWeekIso)


def _spelled(node: object, dialect: Dialect) -> str | None:
    if isinstance(node, exp.Literal) and node.is_string:
        return dialect.text(node.name)
    if isinstance(node, exp.Div):
        # DuckDB divides whole numbers and decimals as doubles.
        sides = (dialect.as_double(side.sql(dialect.name)) for side in (node.this, node.expression))
        return "({} / {})".format(*sides)
    for kind, part in _DATE_PARTS.items():
        if isinstance(node, kind):
            return f"EXTRACT({part} FROM {node.this.sql(dialect.name)})"
    if isinstance(node, exp.DayOfWeek | exp.DayOfWeekIso):
        from_monday = str(dialect.events.weekday).format(node.this.sql(dialect.name))
        # DuckDB's DAYOFWEEK is 0 on Sunday.
        return (
            from_monday if type(node) is exp.DayOfWeekIso else dialect.events.remainder.format(from_monday, 7)
        )
    return None
