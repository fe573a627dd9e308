"""A rule as a SQL predicate that is never NULL and selects the rows on which the rule fires.

A predicate does not know the types of the table that it will meet, so each test holds for all of them.
"""

import math
from collections.abc import Mapping, Sequence
from functools import reduce, singledispatch

from sqlglot import exp

from rulewood.errors import RulewoodError, listing
from rulewood.rules import (
    Condition,
    Fuzzy,
    FuzzyLabel,
    InSet,
    Interval,
    InTuples,
    Label,
    Linear,
    Marker,
    Missing,
    Rule,
)
from rulewood.rules.fuzzy import FIRING_STRENGTH
from rulewood.rules.text import number_text
from rulewood.rules.tuples import Part
from rulewood_sql.linear_sql import sum_sql

DIALECTS = ("duckdb",)

# A bare literal is a DECIMAL, which becomes the nearest double only while it is this short.
_EXACT_DECIMAL_DIGITS = 15
_EXACT_INTEGER = 2**53


def predicate(rule: Rule, dialect: str = "duckdb", column_names: Mapping[str, str] | None = None) -> str:
    """The rule's IF part, for a WHERE clause. `column_names` gives the table's name for a renamed column.

    NULL and NaN are both missing. So is text that spells no number, in a column read as numbers.
    A Parquet file that holds NaN must be read with `can_have_nan=true`, or DuckDB assumes that it has none.
    """
    check_dialect(dialect)
    return rule_expression(rule, column_names or {}).sql(dialect, copy=False)


def strength_sql(rule: Rule, dialect: str = "duckdb", column_names: Mapping[str, str] | None = None) -> str:
    """The rule's strength, as a DOUBLE that is never NULL and equals `Rule.strength` to the bit."""
    check_dialect(dialect)
    return strength_expression(rule, column_names or {}).sql(dialect, copy=False)


def check_dialect(dialect: str) -> None:
    if dialect not in DIALECTS:
        raise RulewoodError(f"There is no SQL dialect {dialect!r}. Use {listing(DIALECTS)}.")


def rule_expression(rule: Rule, column_names: Mapping[str, str]) -> exp.Expr:
    if rule.is_fuzzy:
        return strength_expression(rule, column_names) >= _exact(FIRING_STRENGTH)
    tests = [_condition(condition, column_names) for condition in rule.conditions]
    return exp.and_(*tests, copy=False) if tests else exp.true()


def strength_expression(rule: Rule, column_names: Mapping[str, str]) -> exp.Expr:
    factors = [_membership(condition, column_names) for condition in rule.conditions]
    return reduce(lambda left, right: exp.Mul(this=left, expression=right), factors or [_exact(1)])


def label_expression(label: Label) -> exp.Expr:
    if isinstance(label, float):
        return exp.cast(_number(label), "DOUBLE")
    return _text(label) if isinstance(label, str) else exp.convert(label)


def quote_name(name: str) -> str:
    """A table or column name, quoted for DuckDB."""
    return _column(name).sql("duckdb", copy=False)


def text_literal(text: str) -> str:
    """Any text as a DuckDB expression."""
    return _text(text).sql("duckdb", copy=False)


def _condition(condition: Condition, column_names: Mapping[str, str]) -> exp.Expr:
    if isinstance(condition, Linear):
        return _linear(condition, column_names)
    if isinstance(condition, InTuples):
        member = _in_tuples(condition.parts, condition.tuples, column_names)
        return exp.paren(member, copy=False).not_(copy=False) if condition.negated else member
    return _test(condition, _column(column_names.get(condition.column, condition.column)))


def _linear(condition: Linear, column_names: Mapping[str, str]) -> exp.Expr:
    total: exp.Expr = exp.Var(this=sum_sql(condition, lambda name: quote_name(column_names.get(name, name))))
    if condition.above or condition.missing:
        total = exp.Nullif(this=total, expression=exp.Literal.string("NaN"))
    bound = _exact(condition.bound)
    return _when_null(total > bound if condition.above else total <= bound, condition.missing)


def _membership(condition: Condition, column_names: Mapping[str, str]) -> exp.Expr:
    if isinstance(condition, Fuzzy):
        return _trapezoid(condition, _column(column_names.get(condition.column, condition.column)))
    if isinstance(condition, FuzzyLabel):
        listed, or_missing = (_condition(condition.crisp(missing), column_names) for missing in (False, True))
        return _first_of([(listed, _exact(1)), (or_missing, _exact(condition.unobserved))])
    return _first_of([(_condition(condition, column_names), _exact(1))])


def _trapezoid(condition: Fuzzy, column: exp.Expr) -> exp.Expr:
    a, b, c, d = condition.corners
    value = _double(column)
    branches: list[tuple[exp.Expr, exp.Expr]] = [
        (_double_or_null(column).is_(exp.null()), _exact(condition.unobserved))
    ]
    if a > -math.inf:
        branches.append((value < _exact(a), _exact(0)))
    if a < b:
        # Strictly inside the slope, since -0.0 - 0.0 would give a negative zero.
        branches[-1] = (value <= _exact(a), _exact(0))
        branches.append((value < _exact(b), (value - _exact(a)) / _exact(b - a)))
    branches.append((value <= _exact(c), _exact(1)))
    if c < d:
        branches.append((value < _exact(d), (_exact(d) - value) / _exact(d - c)))
    return _first_of(branches)


def _first_of(branches: Sequence[tuple[exp.Expr, exp.Expr]]) -> exp.Expr:
    return exp.Case(ifs=[exp.If(this=test, true=value) for test, value in branches], default=_exact(0))


def _in_tuples(
    parts: Sequence[Part], tuples: Sequence[tuple[Label, ...]], column_names: Mapping[str, str]
) -> exp.Expr:
    """A CASE on the first part, then on the next, so that each label is compared as a set's would be."""
    first, *later = parts
    rests: dict[Label, list[tuple[Label, ...]]] = {}
    for member in tuples:
        rests.setdefault(member[0], []).append(member[1:])
    sharing: dict[tuple[tuple[Label, ...], ...], list[Label]] = {}
    for value, rest in rests.items():
        sharing.setdefault(tuple(rest), []).append(value)
    branches = []
    for shared, values in sharing.items():
        if isinstance(first, str):
            test = _condition(InSet(first, tuple(values)), column_names)
        elif len(values) == 2:
            test = exp.true()
        else:
            test = _condition(first, column_names)
            test = test if values[0] else test.not_(copy=False)
        if not later:
            return test
        branches.append(exp.If(this=test, true=_in_tuples(later, shared, column_names)))
    return exp.Case(ifs=branches, default=exp.false()) if branches else exp.false()


@singledispatch
def _test(condition: object, column: exp.Expr) -> exp.Expr:
    raise RulewoodError(f"The condition {condition} has no SQL form. Use the rule's `fires` in Python.")


@_test.register
def _interval(condition: Interval, column: exp.Expr) -> exp.Expr:
    # NaN sorts above infinity, so an upper bound shuts it out by itself.
    fails_nan = condition.high is not None and not condition.missing
    value = _double(column) if fails_nan else _double_or_null(column)
    bounds: list[exp.Expr] = []
    if condition.low is not None:
        bounds.append(
            value >= _number(condition.low) if condition.low_closed else value > _number(condition.low)
        )
    if condition.high is not None:
        high = _number(condition.high)
        bounds.append(value <= high if condition.high_closed else value < high)
    inside = exp.and_(*bounds, copy=False) if bounds else value >= _number(-math.inf)
    if condition.marker and _needs_marker(condition, condition.marker):
        marked = _marked(condition.marker, column)
        inside = inside.or_(marked) if condition.missing else inside.and_(marked.not_())
    return _when_null(inside, condition.missing)


@_test.register
def _in_set(condition: InSet, column: exp.Expr) -> exp.Expr:
    labels = condition.labels
    if not labels:
        if condition.negated == condition.missing:
            return exp.Boolean(this=condition.missing)
        return _missing(Missing(condition.column, negated=condition.negated), column)
    member: exp.Expr
    if all(isinstance(label, str) for label in labels):
        member = column.isin(*(_text(str(label)) for label in labels))
    elif all(_fits_double(label) for label in labels):
        fails_nan = not condition.negated and not condition.missing
        value = _double(column) if fails_nan else _double_or_null(column)
        member = value.isin(*(_number(float(label)) for label in labels))
    else:
        member = _in_mixed_set(labels, column)
    return _when_null(member.not_() if condition.negated else member, condition.missing)


@_test.register
def _missing(condition: Missing, column: exp.Expr) -> exp.Expr:
    # In a text column, "nan" is a label like any other.
    holds_floats = exp.Typeof(this=column.copy()).isin("FLOAT", "DOUBLE")
    absent = column.is_(exp.null()).or_(holds_floats.and_(exp.IsNan(this=_double(column))))
    if condition.of_numbers or condition.marker:
        absent = _double_or_null(column).is_(exp.null())
    if condition.marker:
        absent = absent.or_(_when_null(_marked(condition.marker, column), False))
    return absent.not_() if condition.negated else exp.paren(absent, copy=False)


def _in_mixed_set(labels: tuple[Label, ...], column: exp.Expr) -> exp.Expr:
    """Text beside numbers, or integers that a double would round: no one SQL type holds them all."""
    member: exp.Expr = exp.cast(column, "VARCHAR").isin(*(_text(str(label)) for label in labels))
    if numbers := [_number(float(label)) for label in labels if _fits_double(label)]:
        member = member.or_(_when_null(_double(column).isin(*numbers), False))
    return exp.case().when(_missing(Missing("", negated=True), column), member)


def _needs_marker(condition: Interval, marker: Marker) -> bool:
    bounds = [bound for bound in (condition.low, condition.high) if bound is not None]
    return condition.marker_matters or any(marker.low <= bound <= marker.high for bound in bounds)


def _marked(marker: Marker, column: exp.Expr) -> exp.Expr:
    if marker.low == marker.high:
        return _double(column).eq(_number(marker.low))
    return _double(column).between(_number(marker.low), _number(marker.high))


def _when_null(test: exp.Expr, answer: bool) -> exp.Expr:
    return exp.Coalesce(this=test, expressions=[exp.Boolean(this=answer)])


def _column(name: str) -> exp.Expr:
    if not name or "\0" in name:
        raise RulewoodError(f"SQL cannot name a column {name!r}. Rename it.")
    return exp.column(name, quoted=True)


def _double(column: exp.Expr) -> exp.Expr:
    # A plain cast fails on the blank cells that turn a column of numbers into text.
    return exp.TryCast(this=column.copy(), to=exp.DataType.build("DOUBLE"))


def _double_or_null(column: exp.Expr) -> exp.Expr:
    return exp.Nullif(this=_double(column), expression=exp.Literal.string("NaN"))


def _fits_double(label: Label) -> bool:
    return isinstance(label, float) or (isinstance(label, int) and abs(label) < _EXACT_INTEGER)


def _number(number: float) -> exp.Expr:
    spelled = number_text(number)
    if not math.isfinite(number):
        return exp.cast(exp.Literal.string(spelled), "DOUBLE")
    if "e" not in spelled and sum(map(str.isdigit, spelled)) > _EXACT_DECIMAL_DIGITS:
        spelled += "e0"
    return exp.Literal(this=spelled, is_string=False)


def _exact(number: float) -> exp.Expr:
    """A DOUBLE even with no column beside it, where a bare literal would bring DECIMAL arithmetic."""
    spelled = number_text(number)
    if "e" in spelled or not math.isfinite(number):
        return _number(number)
    return exp.Literal(this=f"{spelled}e0", is_string=False)


def _text(text: str) -> exp.Expr:
    """A NUL would end the statement, so it is spliced in as a character code."""

    def joined(left: exp.Expr, right: exp.Expr) -> exp.Expr:
        nul = exp.Chr(expressions=[exp.Literal.number(0)])
        return exp.DPipe(this=exp.DPipe(this=left, expression=nul), expression=right)

    parts: list[exp.Expr] = [exp.Literal.string(part) for part in text.split("\0")]
    return parts[0] if len(parts) == 1 else exp.paren(reduce(joined, parts), copy=False)
