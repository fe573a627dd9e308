"""Row columns and written conditions as Python, where they give there exactly what they give in DuckDB."""

from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

import sqlglot
from sqlglot import exp

from rulewood.errors import RulewoodError
from rulewood.rules import Expression
from rulewood_sql.computed.definitions import Computed, RowColumn
from rulewood_sql.sqltext.terms import has_many_digits

Kind = Literal["whole", "decimal", "float", "text", "boolean", "time", "null"]

_NUMBERS = {"whole", "decimal", "float"}
_CELLS: dict[str, tuple[Kind, str]] = {
    "BIGINT": ("whole", "_as_whole({})"),
    "DOUBLE": ("float", "_as_float({})"),
    "BOOLEAN": ("boolean", "_strict(bool, _as_float({}))"),
    "VARCHAR": ("text", "_label({}, 'text')"),
    **dict.fromkeys(["DATE", "TIMESTAMP", "TIMESTAMP_NS", "TIMESTAMPTZ"], ("time", "_as_time({})")),
}
_ARITHMETIC: dict[type, str] = {exp.Add: "+", exp.Sub: "-", exp.Mul: "*"}
_COMPARISONS: dict[type, str] = {
    exp.EQ: "==",
    exp.NEQ: "!=",
    exp.GT: ">",
    exp.GTE: ">=",
    exp.LT: "<",
    exp.LTE: "<=",
}
_DATE_PARTS: dict[type, str] = {
    exp.Year: "year",
    exp.Month: "month",
    exp.Day: "day",
    exp.Hour: "hour",
    exp.Minute: "minute",
    exp.DayOfWeekIso: "isoweekday()",
    exp.DayOfWeek: "isoweekday() % 7",
}


class _Value(NamedTuple):
    source: str
    kind: Kind


class _InexactError(Exception):
    """Holds the part of an expression that has no exact Python form."""


def computed_in_python(computed: Computed, read: Iterable[str]) -> tuple[list[RowColumn], list[str]]:
    """The row columns that a module computes for rules that read these columns, and those that it is given."""
    needed, made = dict.fromkeys(read), list[RowColumn]()
    for column in reversed(computed.columns):
        if column.name in needed and isinstance(column, RowColumn):
            made.insert(0, column)
            del needed[column.name]
            needed |= dict.fromkeys(column.reads)
    return made, list(needed)


def row_python(column: RowColumn, types: Mapping[str, str]) -> str:
    """Translate the column to an expression on `row`. `types` holds the SQL type of each column that it reads."""
    reads = {name.lower(): (name, types[name]) for name in column.reads}
    try:
        return _Translator(reads).value(sqlglot.parse_one(column.expression, read="duckdb")).source
    except _InexactError as error:
        raise RulewoodError(
            f"The column {column.name!r} holds {error.args[0].sql('duckdb')[:100]}, which Python may not compute "
            "exactly as SQL does. Use the sql export, or add that column to the data itself."
        ) from None


def expression_python(condition: Expression) -> str:
    """Translate a condition that was written in SQL to a test of `row`, which is never None."""
    reads = {read.name.lower(): (read.column, str(read.sql_type)) for _, read in condition.mentions()}
    try:
        return f"({_Translator(reads).value(sqlglot.parse_one(condition.sql, read='duckdb')).source} is True)"
    except _InexactError as error:
        part = error.args[0].sql("duckdb")[:100]
    except (sqlglot.errors.SqlglotError, RecursionError):
        part = "syntax of DuckDB's own"
    raise condition.refused(
        f"holds {part}, which Python may not compute exactly as SQL does. Use the sql export."
    )


def _strict(body: str, kind: Kind, *values: _Value) -> _Value:
    """Apply `body`, an expression of `a` and `b`, unless one of them is NULL."""
    names, given = ", ".join("ab"[: len(values)]), ", ".join(value.source for value in values)
    return _Value(f"_strict(lambda {names}: {body}, {given})", kind)


def _call(function: str, kind: Kind, values: Iterable[_Value]) -> _Value:
    return _Value(f"{function}({', '.join(value.source for value in values)})", kind)


def _shared_kind(node: exp.Expr, values: Iterable[_Value]) -> Kind:
    """The type that values are brought to. Any other than among numbers needs a cast of DuckDB's."""
    kinds: set[Kind] = {value.kind for value in values} - {"null"}
    if kinds and kinds <= _NUMBERS:
        return "float" if "float" in kinds else "decimal" if "decimal" in kinds else "whole"
    if len(kinds) > 1 or "time" in kinds:
        raise _InexactError(node)
    return kinds.pop() if kinds else "null"


class _Translator:
    def __init__(self, reads: Mapping[str, tuple[str, str]]) -> None:
        self.reads = reads

    def value(self, node: exp.Expr) -> _Value:
        found = self._leaf(node) or self._number(node) or self._test(node) or self._choice(node)
        if found is None:
            raise _InexactError(node)
        # Newer versions of sqlglot keep the NOT of NOT LIKE and IS NOT in the node.
        return _strict("not a", "boolean", found) if node.args.get("negate") else found

    def _all_of(self, kinds: set[str], *nodes: exp.Expr) -> list[_Value]:
        values = [self.value(node) for node in nodes]
        if any(value.kind not in (*kinds, "null") for value in values):
            raise _InexactError(nodes[0].parent)
        return values

    def _leaf(self, node: exp.Expr) -> _Value | None:
        match node:
            case exp.Paren():
                return self.value(node.this)
            case exp.Column() if (read := self.reads[node.name.lower()])[1] in _CELLS:
                kind, reader = _CELLS[read[1]]
                return _Value(reader.format(f"row[{read[0]!r}]"), kind)
            case exp.Literal() if node.is_string:
                return _Value(repr(node.name), "text")
            case exp.Literal() if node.name.isdecimal():
                return _Value(repr(int(node.name)), "whole")
            case exp.Literal():
                return _Value(repr(float(node.name)), "float" if "e" in node.name.lower() else "decimal")
            case exp.Boolean():
                return _Value(repr(bool(node.this)), "boolean")
            case exp.Null():
                return _Value("None", "null")
        return None

    def _number(self, node: exp.Expr) -> _Value | None:
        if sign := _ARITHMETIC.get(type(node)):
            sides = self._all_of(_NUMBERS, node.this, node.expression)
            # DuckDB does not round sums and products of decimals, as floats would be.
            kind = _shared_kind(node, sides)
            return None if kind == "decimal" else _strict(f"a {sign} b", kind, *sides)
        if part := _DATE_PARTS.get(type(node)):
            return _strict(f"a.{part}", "whole", *self._all_of({"time"}, node.this))
        match node:
            case exp.Div():
                sides = self._all_of(_NUMBERS, node.this, node.expression)
                return _strict("_divided(float(a), float(b))", "float", *sides)
            case exp.Neg() | exp.Abs():
                (value,) = self._all_of(_NUMBERS, node.this)
                return _strict("-a" if isinstance(node, exp.Neg) else "abs(a)", value.kind, value)
            case exp.Extract() if (part := node.name.lower()) in _DATE_PARTS.values():
                return _strict(f"a.{part}", "whole", *self._all_of({"time"}, node.expression))
            case exp.Length():
                return _strict("len(a)", "whole", *self._all_of({"text"}, node.this))
        return None

    def _test(self, node: exp.Expr) -> _Value | None:
        def compared(sign: str, other: exp.Expr) -> _Value:
            sides = [self.value(node.this), self.value(other)]
            kind = _shared_kind(node, sides)
            if kind == "decimal" and any(has_many_digits(each.name) for each in node.find_all(exp.Literal)):
                raise _InexactError(node)
            if kind == "float":
                return _strict(f"_ordered(float(a)) {sign} _ordered(float(b))", "boolean", *sides)
            return _strict(f"a {sign} b", "boolean", *sides)

        if sign := _COMPARISONS.get(type(node)):
            return compared(sign, node.expression)
        match node:
            case exp.And() | exp.Or():
                sides = self._all_of({"boolean"}, node.this, node.expression)
                return _call("_all" if isinstance(node, exp.And) else "_any", "boolean", sides)
            case exp.Not():
                return _strict("not a", "boolean", *self._all_of({"boolean"}, node.this))
            case exp.Between() if not node.args.get("symmetric"):
                return _call(
                    "_all", "boolean", map(compared, (">=", "<="), (node.args["low"], node.args["high"]))
                )
            case exp.In() if node.expressions and all(
                isinstance(each, exp.Literal) for each in node.expressions
            ):
                value, *listed = (self.value(each) for each in (node.this, *node.expressions))
                _shared_kind(node, [value, *listed])
                return _strict(f"a in {{{', '.join(each.source for each in listed)}}}", "boolean", value)
            case exp.In() if node.expressions:
                return _call("_any", "boolean", (compared("==", each) for each in node.expressions))
            case exp.Is() if isinstance(node.expression, exp.Null):
                return _Value(f"({self.value(node.this).source} is None)", "boolean")
            case exp.Like() | exp.ILike():
                body = "_like(a, b)" if isinstance(node, exp.Like) else "_like(_lower(a), _lower(b))"
                return _strict(body, "boolean", *self._all_of({"text"}, node.this, node.expression))
        return None

    def _choice(self, node: exp.Expr) -> _Value | None:
        match node:
            case exp.Lower():
                return _strict("_lower(a)", "text", *self._all_of({"text"}, node.this))
            case exp.Nullif():
                value, other = sides = self.value(node.this), self.value(node.expression)
                _shared_kind(node, sides)
                return _Value(
                    f"(lambda a, b: None if a == b else a)({value.source}, {other.source})", value.kind
                )
            case exp.Coalesce():
                values = [self.value(each) for each in (node.this, *node.expressions)]
                return _call("_coalesce", _shared_kind(node, values), values)
            case exp.Case() if node.this is None:
                tests = self._all_of({"boolean"}, *(branch.this for branch in node.args["ifs"]))
                values = [self.value(branch.args["true"]) for branch in node.args["ifs"]]
                last = self.value(node.args.get("default") or exp.null())
                branches = "".join(
                    f"{a.source} if {b.source} else " for a, b in zip(values, tests, strict=True)
                )
                return _Value(f"({branches}{last.source})", _shared_kind(node, [*values, last]))
        return None
