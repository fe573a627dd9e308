"""A rule as the SQL that a person would write, for columns whose types are known."""

from collections.abc import Mapping
from typing import Literal

import numpy as np

from rulewood.rules import Condition, InSet, Interval, Missing, Rule
from rulewood.rules.text import number_text
from rulewood_sql.sqltext.dialects import Dialect
from rulewood_sql.sqltext.predicates import Spell, condition_expression, fits_double, rule_expression

ColumnType = Literal["text", "number", "float"]
"""A `float` may hold NaN, and a `number` cannot."""

# A 32-bit float holds every whole number of this many digits.
_FLOAT32_DIGITS = 7


def plain_predicate(rule: Rule, spell: Spell, types: Mapping[str, ColumnType], sql: Dialect) -> str:
    """As `predicate`, and never NULL, but without the guards that `types` make needless."""
    plain = [_plain_test(condition, spell, types, sql) for condition in rule.conditions]
    if rule.is_fuzzy or not any(plain):
        return rule_expression(rule, spell, sql).sql(sql.name, copy=False)
    tests = (
        test or f"({condition_expression(condition, spell, sql).sql(sql.name, copy=False)})"
        for test, condition in zip(plain, rule.conditions, strict=True)
    )
    return f"COALESCE({' AND '.join(tests)}, {sql.booleans[False]})"


def _plain_test(
    condition: Condition, spell: Spell, types: Mapping[str, ColumnType], sql: Dialect
) -> str | None:
    """A test in which NULL stands for false. None if the condition needs its guards."""
    if not isinstance(condition, Interval | InSet | Missing) or condition.column not in types:
        return None
    if not isinstance(condition, InSet) and condition.marker:
        return None
    kind, column = types[condition.column], spell(condition.column)
    value = (sql.any_nan_to_null or sql.nan_to_null).format(column) if kind == "float" else column
    if isinstance(condition, Missing):
        is_blank_missing = kind == "text" and condition.of_numbers
        return None if is_blank_missing else f"{value} IS {'NOT ' * condition.negated}NULL"
    if isinstance(condition, InSet):
        test = _member(condition, value, kind, sql)
    else:
        # NaN is above infinity or unordered, so an upper bound shuts it out by itself.
        tested = value if condition.high is None else column
        test = None if kind == "text" else _within(condition, tested, sql)
    return f"({test} OR {value} IS NULL)" if test and condition.missing else test


def _within(condition: Interval, value: str, sql: Dialect) -> str | None:
    ends = (
        (">=" if condition.low_closed else ">", condition.low),
        ("<=" if condition.high_closed else "<", condition.high),
    )
    tests = [f"{value} {sign} {_number(bound, sql)}" for sign, bound in ends if bound is not None]
    return " AND ".join(tests) or None


def _member(condition: InSet, value: str, kind: ColumnType, sql: Dialect) -> str | None:
    if kind == "text":
        listed = [sql.text(label) for label in condition.labels if isinstance(label, str)]
    else:
        listed = [_number(float(label), sql) for label in condition.labels if fits_double(label)]
    if not listed or len(listed) < len(condition.labels):
        return None
    if len(listed) == 1:
        return f"{value} {'<>' if condition.negated else '='} {listed[0]}"
    return f"{value} {'NOT ' * condition.negated}IN ({', '.join(listed)})"


def _number(number: float, sql: Dialect) -> str:
    """A bare literal may be rounded to the type of a 32-bit column, so it serves only where that changes nothing."""
    spelled = number_text(number)
    digits = spelled.removeprefix("-").replace(".", "")
    is_exact = digits.isdecimal() and len(digits) <= _FLOAT32_DIGITS and float(np.float32(number)) == number
    return spelled if is_exact else sql.double(number)
