"""A table that an engine scans where it lies. DuckDB and Spark differ only in what this module abstracts."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

import pandas as pd
import pyarrow as pa

from rulewood.rules import Rule
from rulewood_sql.computed.definitions import Computed
from rulewood_sql.computed.rendering import OWN_PREFIX, select_sql
from rulewood_sql.sources.columns import to_frame
from rulewood_sql.sources.records import HistoryInputs, SourcePart
from rulewood_sql.sqltext.parsing import Where
from rulewood_sql.sqltext.predicates import predicate, quote_name, text_literal


@dataclass(frozen=True)
class Syntax:
    """The few phrases that are not the same in every engine."""

    dialect: Literal["duckdb", "spark"]
    text_type: str
    hash: str
    """A whole number from 0 up, of the values in `{}`."""
    hashed_value: str
    """How each of those values is written."""
    hash_bits: int
    unnest: str
    median: str
    timestamp_text: str
    microseconds: str
    """Since 1970, of a date or of a timestamp as `in_utc` leaves it."""
    in_utc: Mapping[str, str]
    """For each type whose parts would follow the session's time zone, the same time in UTC without one."""


class SqlTable(ABC):
    syntax: Syntax
    parts: tuple[SourcePart, ...]
    """The data, and any holdout."""
    renamed: Mapping[str, str]
    scan: str
    """A FROM item with `row_id`, and the columns under their names in the tables."""
    is_holdout: str
    """A condition that is true of the holdout's rows."""
    computed: Computed | None = None
    """The columns that `scan` adds to those that are stored."""
    history_inputs: HistoryInputs | None = None
    _stored: "SqlTable | None" = None
    _types: Mapping[str, str] | None = None

    @abstractmethod
    def describe(self) -> Mapping[str, str]:
        """Find the type of each column of `scan`, in capitals."""

    @abstractmethod
    def run(self, sql: str) -> pa.Table:
        """Run a query of `scan`."""

    @abstractmethod
    def write(self, sql: str, path: Path) -> None:
        """Write a query's rows, which have a `row_id`, to a Parquet file, without holding them all."""

    def check_unchanged(self, name: str) -> None:  # noqa: B027
        """Raise if the rows are no longer those of `parts`. `name` is what the user calls them."""

    def close(self) -> None:  # noqa: B027
        """Free what the engine holds for this table."""

    def orders(self, sample: pd.DataFrame) -> dict[str, tuple[Any, ...]]:
        """Find the orders of labels that the table's own types declare."""
        return {}

    def with_columns(self, computed: Computed, inputs: HistoryInputs) -> Self:
        """The same rows, with computed columns after their own. Closing either table closes both."""
        dialect, given, shown = self.syntax.dialect, [], []
        for at, (name, kind) in enumerate(self.types.items()):
            cell = read = kept = quote_name(name, dialect)
            if name in computed.source_columns and kind in self.syntax.in_utc:
                read, kept = self.syntax.in_utc[kind].format(cell), f"{OWN_PREFIX}zoned_{at}"
                given.append(f"{cell} AS {kept}")
            elif name in computed.source_columns and (wide := _wider_type(kind)):
                read = f"CAST({cell} AS {wide})"
            given.append(f"{read} AS {cell}")
            shown.append(f"{kept} AS {cell}")
        time, label = f"{OWN_PREFIX}given_time", f"{OWN_PREFIX}given_label"
        given += [
            f"{sql} AS {name}" for sql, name in ((inputs.time_sql, time), (inputs.positive_sql, label)) if sql
        ]
        selected = select_sql(
            computed,
            f"(SELECT {', '.join(given)} FROM {self.scan})",
            dialect,
            time_sql=inputs.time_sql and time,
            positive_sql=inputs.positive_sql and label,
        )
        shown += [quote_name(name, dialect) for name in computed.names]
        table = copy(self)
        table.scan, table._types, table._stored = f"(SELECT {', '.join(shown)} FROM ({selected}))", None, self
        table.computed, table.history_inputs = computed, inputs
        return table

    @property
    def stored(self) -> "SqlTable":
        """The table without its computed columns."""
        return self._stored or self

    @property
    def types(self) -> Mapping[str, str]:
        if self._types is None:
            self._types = self.describe()
        return self._types

    @property
    def columns(self) -> tuple[str, ...]:
        return self.parts[0].columns + (self.computed.names if self.computed else ())

    @property
    def n_rows(self) -> int:
        return sum(part.n_rows for part in self.parts)

    def hash_probe(self) -> str:
        """Hash some fixed values. A split rests on the engine's hash, which another version may change."""
        return ""

    def query(self, sql: str) -> pd.DataFrame:
        return to_frame(self.run(sql))

    def fetch(self, what: str, rest: str = "") -> pd.DataFrame:
        return self.query(f"SELECT {what} FROM {self.scan} {rest}")

    def ask(self, what: str, rest: str = "") -> list[tuple[Any, ...]]:
        columns = self.run(f"SELECT {what} FROM {self.scan} {rest}").columns
        return list(zip(*(column.to_pylist() for column in columns), strict=True))

    def column(self, name: str) -> str:
        return quote_name(self.renamed.get(name, name), self.syntax.dialect)

    def type_of(self, name: str) -> str:
        return self.types[self.renamed.get(name, name)]

    def is_text(self, name: str) -> bool:
        return self.type_of(name) == self.syntax.text_type

    def known(self, name: str) -> str:
        """The column, with NULL for NaN and for blank text."""
        column = self.column(name)
        if self.is_text(name):
            return f"CASE WHEN trim({column}) <> '' THEN {column} END"
        is_float = self.type_of(name) in ("FLOAT", "DOUBLE")
        return f"CASE WHEN NOT isnan({column}) THEN {column} END" if is_float else column

    def microseconds(self, name: str) -> str:
        """A timestamp or a date as microseconds since 1970, whatever the session's time zone."""
        in_utc = self.syntax.in_utc.get(self.type_of(name), "{}")
        return self.syntax.microseconds.format(in_utc.format(self.column(name)))

    def literal(self, text: str) -> str:
        return text_literal(text, self.syntax.dialect)

    def as_text(self, expression: str) -> str:
        return f"CAST({expression} AS {self.syntax.text_type})"

    def hash(self, *expressions: str) -> str:
        return self.syntax.hash.format(", ".join(map(self.syntax.hashed_value.format, expressions)))

    def row_hash(self, names: Iterable[str]) -> str:
        return self.hash(*map(self.column, names))

    def predicate(self, rule: Rule) -> str:
        return predicate(rule, self.syntax.dialect, self.renamed)

    def condition(self, condition: Where) -> str:
        """A target that is a condition, as `condition_labels` reads it."""
        known = " AND ".join(f"({self.known(name)}) IS NOT NULL" for name in condition.undecided)
        return f"CASE WHEN {known or 'true'} THEN {self.predicate(Rule(condition.conditions, True))} END"

    def lookup(self, expression: str, answers: Mapping[str, object]) -> str:
        """A number for each value of the expression, which is given as its text. NULL for any other."""
        cases = " ".join(f"WHEN {self.literal(text)} THEN {answer}" for text, answer in answers.items())
        return f"CASE {self.as_text(expression)} {cases} END" if answers else "CAST(NULL AS INTEGER)"


def _wider_type(kind: str) -> str | None:
    """Columns are computed from numbers in 64 bits, as those of a file that is read whole are."""
    if kind == "FLOAT" or (kind.startswith("DECIMAL") and not kind.endswith(",0)")):
        return "DOUBLE"
    return "BIGINT" if kind.removeprefix("U") in ("TINYINT", "SMALLINT", "INT", "INTEGER") else None
