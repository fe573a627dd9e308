"""A rule as a SQL predicate that is never NULL and selects the rows on which the rule fires.

A predicate does not know the types of the table that it will meet, so each test holds for all of them.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import reduce, singledispatch

from sqlglot import exp

from rulewood.errors import RulewoodError
from rulewood.rules import (
    Condition,
    Distance,
    Expression,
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
    Value,
)
from rulewood.rules.fuzzy import FIRING_STRENGTH
from rulewood.rules.tuples import Part
from rulewood_sql.sqltext.dialects import DUCKDB, Dialect, dialect_named
from rulewood_sql.sqltext.expression_sql import expression_sql
from rulewood_sql.sqltext.linear_sql import plain_sum_sql, sum_sql

_EXACT_INTEGER = 2**53

Spell = Callable[[str], str]
"""Gives the SQL for a column's value, from the rule's name for it."""


def predicate(rule: Rule, dialect: str = "duckdb", column_names: Mapping[str, str] | None = None) -> str:
    """Write a rule's IF part for a `WHERE` clause.

    NULL and NaN are both missing, and so is blank text in a column that is read as numbers. DuckDB must read a
    Parquet file that holds NaN with `can_have_nan=true`, or it assumes that there is none.

    Args:
        rule: The rule to write.
        dialect, column_names: As in `export_rules`.

    Returns:
        SQL that is true of the rows on which the rule fires.

    Raises:
        RulewoodError: The dialect is unknown, or cannot express the rule.

    Example:
        >>> import duckdb
        >>> from rulewood_sql import predicate
        >>> duckdb.connect().sql(f"SELECT {predicate(book[0])} FROM (SELECT 3 AS tenure_months)").fetchall()
        [(True,)]
    """
    sql = dialect_named(dialect)
    return rule_expression(rule, _quoting(column_names or {}, sql), sql).sql(sql.name, copy=False)


def strength_sql(rule: Rule, dialect: str = "duckdb", column_names: Mapping[str, str] | None = None) -> str:
    """Write a rule's strength as SQL: how far a fuzzy rule holds, or 0 or 1 for any other.

    Args:
        rule: The rule to write.
        dialect, column_names: As in `export_rules`.

    Returns:
        SQL for a DOUBLE that is never NULL, and equals `Rule.strength` to the bit.

    Raises:
        RulewoodError: The dialect is unknown, or cannot express the rule.

    Example:
        >>> import duckdb
        >>> from rulewood_sql import strength_sql
        >>> duckdb.connect().sql(f"SELECT {strength_sql(book[0])} FROM (SELECT 3 AS tenure_months)").fetchall()
        [(1.0,)]
    """
    sql = dialect_named(dialect)
    return strength_expression(rule, _quoting(column_names or {}, sql), sql).sql(sql.name, copy=False)


def _quoting(column_names: Mapping[str, str], sql: Dialect) -> Spell:
    return lambda name: sql.quote(column_names.get(name, name))


def rule_expression(rule: Rule, spell: Spell, sql: Dialect = DUCKDB) -> exp.Expr:
    if rule.is_fuzzy:
        return strength_expression(rule, spell, sql) >= _exact(FIRING_STRENGTH, sql)
    tests = [condition_expression(condition, spell, sql) for condition in rule.conditions]
    return exp.and_(*tests, copy=False) if tests else _boolean(True, sql)


def strength_expression(rule: Rule, spell: Spell, sql: Dialect = DUCKDB) -> exp.Expr:
    factors = [_membership(condition, spell, sql) for condition in rule.conditions]
    return reduce(lambda left, right: exp.Mul(this=left, expression=right), factors or [_exact(1, sql)])


def label_expression(label: Label, sql: Dialect = DUCKDB) -> exp.Expr:
    if isinstance(label, bool):
        return _boolean(label, sql)
    if isinstance(label, float):
        return exp.cast(_number(label, sql), "DOUBLE")
    return _text(label, sql) if isinstance(label, str) else exp.convert(label)


def quote_name(name: str, dialect: str = "duckdb") -> str:
    """A table or column name, quoted."""
    return dialect_named(dialect).quote(name)


def text_literal(text: str, dialect: str = "duckdb") -> str:
    """Any text as an expression."""
    return dialect_named(dialect).text(text)


def condition_expression(condition: Condition, spell: Spell, sql: Dialect) -> exp.Expr:
    if isinstance(condition, Linear):
        return _linear(condition, spell, sql)
    if isinstance(condition, Expression):
        return exp.Var(this=expression_sql(condition, spell, sql))
    if isinstance(condition, InTuples):
        member = _in_tuples(condition.parts, condition.tuples, spell, sql)
        return exp.paren(member, copy=False).not_(copy=False) if condition.negated else member
    return _test(condition, spell(condition.column), sql)


def _linear(condition: Linear, spell: Spell, sql: Dialect) -> exp.Expr:
    if sql is DUCKDB:
        total = sum_sql(condition, spell)
    elif all(isinstance(term, Value) for _, term in condition.terms):
        total = plain_sum_sql(condition, spell, sql)
    else:
        is_distance = any(isinstance(term, Distance) for _, term in condition.terms)
        raise _only_in_duckdb("distance" if is_distance else "series", condition, sql)
    if condition.above or condition.missing:
        total = sql.nan_to_null.format(total)
    value, bound = exp.Var(this=total), _exact(condition.bound, sql)
    return _when_null(value > bound if condition.above else value <= bound, condition.missing, sql)


def _only_in_duckdb(kind: str, condition: Condition, sql: Dialect) -> RulewoodError:
    return RulewoodError(
        f"The {kind} condition {condition.text!r:.200} has no {sql.name} form. "
        "Use the dialect 'duckdb', or the python export."
    )


def _membership(condition: Condition, spell: Spell, sql: Dialect) -> exp.Expr:
    if isinstance(condition, Fuzzy | FuzzyLabel) and sql is not DUCKDB:
        raise _only_in_duckdb("fuzzy", condition, sql)
    if isinstance(condition, Fuzzy):
        return _trapezoid(condition, spell(condition.column))
    if isinstance(condition, FuzzyLabel):
        listed, or_missing = (
            condition_expression(condition.crisp(missing), spell, sql) for missing in (False, True)
        )
        return _first_of([(listed, _exact(1)), (or_missing, _exact(condition.unobserved))])
    return _first_of([(condition_expression(condition, spell, sql), _exact(1, sql))], sql)


def _trapezoid(condition: Fuzzy, column: str) -> exp.Expr:
    a, b, c, d = condition.corners
    value = _double(column, DUCKDB)
    branches: list[tuple[exp.Expr, exp.Expr]] = [
        (_double_or_null(column, DUCKDB).is_(exp.null()), _exact(condition.unobserved))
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


def _first_of(branches: Sequence[tuple[exp.Expr, exp.Expr]], sql: Dialect = DUCKDB) -> exp.Expr:
    return exp.Case(ifs=[exp.If(this=test, true=value) for test, value in branches], default=_exact(0, sql))


def _in_tuples(
    parts: Sequence[Part], tuples: Sequence[tuple[Label, ...]], spell: Spell, sql: Dialect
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
            test = condition_expression(InSet(first, tuple(values)), spell, sql)
        elif len(values) == 2:
            test = _boolean(True, sql)
        else:
            test = condition_expression(first, spell, sql)
            test = test if values[0] else test.not_(copy=False)
        if not later:
            return test
        branches.append(exp.If(this=test, true=_in_tuples(later, shared, spell, sql)))
    return exp.Case(ifs=branches, default=_boolean(False, sql)) if branches else _boolean(False, sql)


@singledispatch
def _test(condition: object, column: str, sql: Dialect) -> exp.Expr:
    raise RulewoodError(f"The condition {condition} has no SQL form. Use the rule's `fires` in Python.")


@_test.register
def _interval(condition: Interval, column: str, sql: Dialect) -> exp.Expr:
    # NaN is above infinity or unordered, so an upper bound shuts it out by itself.
    fails_nan = condition.high is not None and not condition.missing
    value = _double(column, sql) if fails_nan else _double_or_null(column, sql)
    bounds: list[exp.Expr] = []
    if condition.low is not None:
        bounds.append(
            value >= _number(condition.low, sql)
            if condition.low_closed
            else value > _number(condition.low, sql)
        )
    if condition.high is not None:
        high = _number(condition.high, sql)
        bounds.append(value <= high if condition.high_closed else value < high)
    inside = exp.and_(*bounds, copy=False) if bounds else value >= _number(-math.inf, sql)
    if condition.marker and _needs_marker(condition, condition.marker):
        marked = _marked(condition.marker, column, sql)
        inside = inside.or_(marked) if condition.missing else inside.and_(marked.not_())
    return _when_null(inside, condition.missing, sql)


@_test.register
def _in_set(condition: InSet, column: str, sql: Dialect) -> exp.Expr:
    labels = condition.labels
    if not labels:
        if condition.negated == condition.missing:
            return _boolean(condition.missing, sql)
        return _missing(Missing(condition.column, negated=condition.negated), column, sql)
    member: exp.Expr
    if all(isinstance(label, str) for label in labels):
        member = exp.Var(this=column).isin(*(_text(str(label), sql) for label in labels))
    elif all(fits_double(label) for label in labels):
        fails_nan = not condition.negated and not condition.missing
        value = _double(column, sql) if fails_nan else _double_or_null(column, sql)
        member = value.isin(*(_number(float(label), sql) for label in labels))
    else:
        member = _in_mixed_set(labels, column, sql)
    return _when_null(member.not_() if condition.negated else member, condition.missing, sql)


@_test.register
def _missing(condition: Missing, column: str, sql: Dialect) -> exp.Expr:
    absent = exp.Var(this=column).is_(exp.null()).or_(exp.Var(this=sql.holds_nan.format(column)))
    if condition.of_numbers or condition.marker:
        absent = _double_or_null(column, sql).is_(exp.null())
    if condition.marker:
        absent = absent.or_(_when_null(_marked(condition.marker, column, sql), False, sql))
    return absent.not_() if condition.negated else exp.paren(absent, copy=False)


def _in_mixed_set(labels: tuple[Label, ...], column: str, sql: Dialect) -> exp.Expr:
    """Text beside numbers, or integers that a double would round: no one SQL type holds them all."""
    member: exp.Expr = exp.cast(exp.Var(this=column), "VARCHAR").isin(
        *(_text(str(label), sql) for label in labels)
    )
    if numbers := [_number(float(label), sql) for label in labels if fits_double(label)]:
        value = exp.Var(this=(sql.number_among_words or sql.number).format(column))
        member = member.or_(_when_null(value.isin(*numbers), False, sql))
    return exp.case().when(_missing(Missing("", negated=True), column, sql), member)


def _needs_marker(condition: Interval, marker: Marker) -> bool:
    bounds = [bound for bound in (condition.low, condition.high) if bound is not None]
    return condition.marker_matters or any(marker.low <= bound <= marker.high for bound in bounds)


def _marked(marker: Marker, column: str, sql: Dialect) -> exp.Expr:
    if marker.low == marker.high:
        return _double(column, sql).eq(_number(marker.low, sql))
    return _double(column, sql).between(_number(marker.low, sql), _number(marker.high, sql))


def _when_null(test: exp.Expr, answer: bool, sql: Dialect) -> exp.Expr:
    return exp.Coalesce(this=test, expressions=[_boolean(answer, sql)])


def _boolean(value: bool, sql: Dialect) -> exp.Expr:
    return exp.Var(this=sql.booleans[bool(value)])


def _double(column: str, sql: Dialect) -> exp.Expr:
    return exp.Var(this=sql.number.format(column))


def _double_or_null(column: str, sql: Dialect) -> exp.Expr:
    return exp.Var(this=sql.nan_to_null.format(sql.number.format(column)))


def fits_double(label: Label) -> bool:
    return isinstance(label, float) or (isinstance(label, int) and abs(label) < _EXACT_INTEGER)


def _number(number: float, sql: Dialect) -> exp.Expr:
    return exp.Var(this=(sql.bound or sql.double)(number))


def _exact(number: float, sql: Dialect = DUCKDB) -> exp.Expr:
    """A DOUBLE even with no column beside it, where a bare literal would bring DECIMAL arithmetic."""
    return exp.Var(this=sql.double(number))


def _text(text: str, sql: Dialect) -> exp.Expr:
    return exp.Var(this=sql.text(text))
