"""A table that an engine scans where it lies. DuckDB and Spark differ only in what this module abstracts."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import pandas as pd
import pyarrow as pa

from rulewood.rules import Rule
from rulewood_sql.computed.definitions import Computed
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

    @property
    @abstractmethod
    def types(self) -> Mapping[str, str]:
        """The type of each column of `scan`, in capitals."""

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
