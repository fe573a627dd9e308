"""The user's own table, as the SQL of an export names and reads it."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from rulewood.rules import Rule
from rulewood.rules.reading import LabelReading, Reading, TimeReading
from rulewood_sql.sqltext.dialects import Dialect
from rulewood_sql.sqltext.plain import ColumnType, plain_predicate
from rulewood_sql.sqltext.reading_sql import reading_sql

LETTER_CASES: dict[str, Callable[[str], str]] = {"keep": str, "lower": str.lower, "upper": str.upper}


def folded(name: str, letter_case: str) -> str:
    """A name as it is stored when written without quotes. One that needs quotes keeps its case."""
    return LETTER_CASES[letter_case](name) if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_$]*", name) else name


@dataclass(frozen=True)
class OwnTable:
    """Each mapping goes by the rules' name for a column."""

    sql: Dialect
    column_names: Mapping[str, str]
    readings: Mapping[str, Reading] = field(default_factory=dict)
    types: Mapping[str, ColumnType] = field(default_factory=dict)

    def value(self, name: str) -> str:
        """The column, converted if it needs that."""
        column = self.sql.quote(self.column_names.get(name, name))
        return f"({reading_sql(self.readings[name], column, self.sql)})" if name in self.readings else column

    def predicate(self, rule: Rule, spell: Callable[[str], str] | None = None) -> str:
        """The rule's IF part. `spell` names values that were converted beforehand."""
        types = dict(self.types) if self.sql.enforces_types else {}
        for name, reading in self.readings.items():
            if not isinstance(reading, TimeReading):
                types[name] = "text" if isinstance(reading, LabelReading) else "number"
        return plain_predicate(rule, spell or self.value, types, self.sql)
