"""A condition written in SQL: any true/false expression on the row, with DuckDB's meaning."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rulewood.arrays import Bools
from rulewood.config import Text
from rulewood.databases import SqlError, locked_session
from rulewood.errors import RulewoodError
from rulewood.rules.columns import Columns
from rulewood.rules.conditions import Rendered
from rulewood.rules.sql_checks import columns_read, resolved

SqlType = Literal[
    "BOOLEAN", "BIGINT", "UBIGINT", "DOUBLE", "VARCHAR", "BLOB", "DOUBLE[]",
    "DATE", "TIMESTAMP", "TIMESTAMP_NS", "TIMESTAMPTZ",
]  # fmt: skip
WHOLE_TYPES = ("BIGINT", "UBIGINT")

_NAME = re.compile(rb'"(?:[^"]|"")*"|[\w$\x80-\xff]+')
_SHOWN_CHARS = 300
_PLACE = "_rw_place"


@dataclass(frozen=True)
class Input:
    """A column that an expression reads."""

    column: str
    name: str
    """What the SQL calls it, which differs where SQL could not keep the column's own name."""
    sql_type: SqlType


@dataclass(frozen=True)
class Expression(Rendered):
    """Holds where DuckDB finds `sql` true, and not where it is NULL. NaN is NULL, and times are in UTC.

    The SQL is checked before each use, since it may come from a file.
    """

    sql: str
    inputs: tuple[Input, ...]
    type: Literal["expression"] = field(default="expression", repr=False)

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(each.column for each in self.inputs)

    def mask(self, columns: Columns) -> Bools:
        answer_together([self], columns)
        passes: Bools = columns.for_sql[self].to_numpy()
        return passes

    def negate(self) -> "Expression":
        """The condition that holds on all other rows, with those where this one is NULL."""
        return replace(self, sql=f"{_enclosed(self.sql)} IS NOT TRUE")

    def mentions(self) -> list[tuple[int, Input]]:
        """Each column that the SQL names, after the byte where it does. Raises unless it keeps to its row."""
        by_name = {each.name: each for each in self.inputs}
        try:
            return [(byte, by_name[resolved(name, by_name)]) for name, byte in columns_read(self.sql)]
        except RulewoodError as error:
            raise self.refused(str(error)) from None
        except RecursionError:
            raise self.refused("is nested too deeply.") from None

    def spelled(self, spell: Callable[[Input], str]) -> str:
        """The SQL as it was written, with other SQL in place of each column."""
        text, pieces, done = self.sql.encode(), [], 0
        for start, read in sorted(dict(self.mentions()).items()):
            if not (name := _NAME.match(text, start)):
                raise self.refused(f"names {read.name!r} in an unusual way. Put the name in double quotes.")
            pieces += [text[done:start].decode(), spell(read)]
            done = name.end()
        return "".join([*pieces, text[done:].decode()])

    def refused(self, why: str) -> RulewoodError:
        return RulewoodError(f"{_shortened(self.sql, 120)!r} {why}")

    def _body(self, style: Text) -> str:
        return _shortened(re.sub(r"\s*\n\s*", " ", self.sql), _SHOWN_CHARS)


def _shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}... ({len(text):,} characters)"


def as_test(sql: str) -> str:
    """SQL that is never NULL. As in a WHERE, and unlike in COALESCE, a term of an AND guards those after it."""
    return f"CASE WHEN {_enclosed(sql)} THEN TRUE ELSE FALSE END"


def _enclosed(sql: str) -> str:
    return f"({sql}\n)" if "--" in sql else f"({sql})"


def answer_together(conditions: Iterable[object], columns: Columns) -> None:
    """Run the expressions among some conditions in one query, and keep the answers for their masks."""
    waiting = dict.fromkeys(
        each for each in conditions if isinstance(each, Expression) and each not in columns.for_sql
    )
    # Only rules that were written for different tables can mean two things by one name.
    queries: list[tuple[dict[str, Input], list[Expression]]] = []
    for expression in waiting:
        own = {read.name.lower(): read for _, read in expression.mentions()}
        for inputs, members in queries:
            if all(inputs.get(name, read) == read for name, read in own.items()):
                inputs.update(own)
                members.append(expression)
                break
        else:
            queries.append((own, [expression]))
    for inputs, members in queries:
        try:
            columns.for_sql.update(zip(members, _answers(members, [*inputs.values()], columns), strict=True))
        except SqlError as error:
            if len(members) == 1:
                raise SqlError(str(members[0].refused(f"cannot be run on these rows. {error}"))) from None
            # Alone, the one at fault is named.
            for expression in members:
                answer_together([expression], columns)


def _answers(
    expressions: Sequence[Expression], inputs: Sequence[Input], columns: Columns
) -> list[pa.ChunkedArray]:
    if _PLACE not in columns.for_sql:
        columns.for_sql[_PLACE] = pa.array(np.arange(len(columns)))
    given, typed = {_PLACE: columns.for_sql[_PLACE]}, [_PLACE]
    for number, read in enumerate(inputs):
        if read not in columns.for_sql:
            columns.for_sql[read] = _cells(read, columns)
        given[f"_rw_{number}"], sql_type = columns.for_sql[read]
        name = read.name.replace('"', '""')
        typed.append(f'CAST(_rw_{number} AS {sql_type}) AS "{name}"')
    source = f"FROM (SELECT {', '.join(typed)} FROM _rw_rows)"
    with locked_session() as session:
        session.register("_rw_rows", pa.table(given))
        written = ", ".join(f"{_enclosed(each.sql)} AS _rw_{at}" for at, each in enumerate(expressions))
        for expression, kind in zip(
            expressions, session.sql(f"SELECT {written} {source}").types, strict=True
        ):
            if str(kind) != "BOOLEAN":
                raise expression.refused(f"gives {kind}, and not true or false. Compare it with something.")
        tests = ", ".join(f"{as_test(each.sql)} AS _rw_{at}" for at, each in enumerate(expressions))
        table: pa.Table = session.sql(f"SELECT {_PLACE}, {tests} {source}").to_arrow_table()
    # A long list becomes a join, which need not keep the rows' order.
    if not table[_PLACE].equals(pa.chunked_array([given[_PLACE]])):
        table = table.sort_by(_PLACE)
    return list(table.columns[1:])


def _cells(read: Input, columns: Columns) -> tuple[pa.Array, str]:
    """A column with NaN as null, and the type to read it as. Fractions are never rounded to whole numbers."""
    series = columns.series(read.column)
    if read.sql_type in (*WHOLE_TYPES, "DOUBLE") and not pd.api.types.is_numeric_dtype(series):
        is_whole = pd.api.types.infer_dtype(series) == "integer"
        series = series if is_whole else pd.Series(columns.numbers(read.column))
    try:
        cells = pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        raise RulewoodError(
            f"Column {read.column!r} must hold values of one type, {read.sql_type}."
        ) from None
    if cells.null_count == len(cells):
        return pa.nulls(len(cells)), read.sql_type
    kind = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
    if read.sql_type == "VARCHAR" and (pa.types.is_floating(kind) or pa.types.is_integer(kind)):
        raise RulewoodError(
            f"Column {read.column!r} holds numbers, but a rule was written for text. Read that column as text."
        )
    if read.sql_type in WHOLE_TYPES and pa.types.is_floating(kind):
        is_whole = pc.all(pc.and_(pc.equal(pc.trunc(cells), cells), pc.is_finite(cells))).as_py()
        return cells, read.sql_type if is_whole else "DOUBLE"
    return cells, read.sql_type
