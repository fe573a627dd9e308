"""A Spark DataFrame as a `SqlTable`. It uses only calls that Spark Connect has too, and no Python on executors.

Expressions are SQL text, since `pyspark.sql.functions` serves only one kind of session in a process.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import reduce
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Self
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq

from rulewood.errors import RulewoodError
from rulewood.hashing import content_hash
from rulewood_sql.sources.columns import renamed_for_sql
from rulewood_sql.sources.records import SourceFile, SourcePart
from rulewood_sql.sources.sql_table import SqlTable, Syntax
from rulewood_sql.sqltext.dialects import dialect_named
from rulewood_sql.sqltext.predicates import quote_name, text_literal

try:
    from pyspark.errors import PySparkException
except ImportError:
    raise RulewoodError("This needs PySpark. Install it with: pip install 'rulewood[spark]'") from None

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

# monotonically_increasing_id() has the partition above this many bits, and the position within it below.
_POSITION_BITS = 33
_POSITION = "monotonically_increasing_id()"
_ROWS_PER_FETCH = 5_000_000
_EPOCH = "TIMESTAMP_NTZ '1970-01-01 00:00:00'"


class SparkTable(SqlTable):
    syntax = Syntax(
        dialect="spark",
        text_type="STRING",
        hash="shiftrightunsigned(xxhash64({}), 1)",
        # The hash skips nulls, so it must be told where they are.
        hashed_value="{0}, isnull({0})",
        hash_bits=63,
        unnest="explode(array({}))",
        median="percentile_approx({}, 0.5, 1000000)",
        # With its offset, so that the split outlasts a change of the session's time zone.
        timestamp_text="date_format({}, 'yyyy-MM-dd HH:mm:ss.SSSSSSXXX')",
        microseconds=dialect_named("spark").events.microseconds,
        in_utc={"TIMESTAMP": f"({_EPOCH} + unix_micros({{}}) * INTERVAL '0.000001' SECOND)"},
    )
    is_holdout = "_rulewood_holdout"

    def __init__(
        self, frames: Sequence["DataFrame"], parts: Sequence[SourcePart], renamed: Mapping[str, str]
    ) -> None:
        """`frames` are the data and any holdout, each with `row_id` and its columns under `renamed`."""
        self.parts, self.renamed, self.scan = tuple(parts), renamed, f"rulewood_{uuid4().hex}"
        marked = (frame.selectExpr("*", f"{at > 0} AS {self.is_holdout}") for at, frame in enumerate(frames))
        self._rows = reduce(lambda data, held: data.unionByName(held, allowMissingColumns=True), marked)
        self._rows.createTempView(self.scan)

    @classmethod
    def lazy(
        cls, frames: Sequence["DataFrame"], id_column: str | None = None, exact: Collection[str] = ()
    ) -> Self:
        """Read nothing yet. The rows are not counted, and ids without `id_column` may differ between passes.

        Whole decimals in the columns `exact` are read as integers.
        """
        columns, row_id = frames[0].columns, _POSITION
        if id_column is not None:
            is_small = dict(frames[0].dtypes)[id_column] in ("tinyint", "smallint", "int")
            row_id = f"CAST({_quoted(id_column)} AS BIGINT)" if is_small else _quoted(id_column)
        renamed = renamed_for_sql(columns)
        parts = [SourcePart(pattern="", files=(), columns=tuple(columns))] * len(frames)
        return cls([selected(frame, columns, renamed, row_id, exact) for frame in frames], parts, renamed)

    @classmethod
    def pinned(cls, frames: Sequence["DataFrame"]) -> Self:
        """Compute the frames once, and number and hash their rows.

        A row's side follows from its position, which a shuffle may change from one pass to the next. Without the
        checkpoint, a row that was searched could then be counted as Test.
        """
        renamed = renamed_for_sql(frames[0].columns)
        numbered, parts = [], list[SourcePart]()
        for frame in frames:
            columns = shared_columns(frame, frames[0])
            with spark_errors():
                rows = selected(frame, columns, renamed, _POSITION, exact=columns).localCheckpoint()
                rows, n_rows = _with_positions(rows, sum(part.n_rows for part in parts))
                content = SourceFile(path="", n_rows=n_rows, digest=_digest(rows), stamp=(0, 0, 0))
            numbered.append(rows)
            parts.append(SourcePart(pattern="", files=(content,), columns=columns))
        return cls(numbered, parts, renamed)

    def describe(self) -> Mapping[str, str]:
        with self._errors():
            rows = self.frame(f"SELECT * FROM {self.scan}") if self.computed else self._rows
            return {name: kind.upper() for name, kind in rows.dtypes}

    def frame(self, sql: str) -> "DataFrame":
        return self._rows.sparkSession.sql(sql)

    def run(self, sql: str) -> pa.Table:
        with self._errors():
            return self.frame(sql).toArrow()

    def write(self, sql: str, path: Path) -> None:
        # Executors may not see the driver's disk, so the rows come through the driver, a range at a time.
        with ExitStack() as stack:
            writer = None
            for first in range(0, self.n_rows, _ROWS_PER_FETCH):
                last = first + _ROWS_PER_FETCH - 1
                rows = self.run(f"SELECT * FROM ({sql}) WHERE row_id BETWEEN {first} AND {last}")
                writer = writer or stack.enter_context(
                    pq.ParquetWriter(path, rows.schema, compression="zstd")
                )
                writer.write_table(rows)

    def close(self) -> None:
        self._rows.sparkSession.catalog.dropTempView(self.stored.scan)

    def _errors(self) -> AbstractContextManager[None]:
        return spark_errors()


@contextmanager
def spark_errors(*, hides_address: bool = False) -> Iterator[None]:
    """Turn Spark's errors into ours. One that is not about the query may quote the server's address."""
    try:
        yield
    except RulewoodError:
        raise
    except Exception as error:  # Py4J, gRPC and PySpark share no class of error.
        if not hides_address:
            raise RulewoodError(
                f"Spark could not go through the DataFrame: {str(error)[:300]} If its session has stopped, give "
                "the DataFrame again from a new one."
            ) from error
        is_about_query = isinstance(error, PySparkException) and error.getSqlState()
        cause = str(error)[:300] if is_about_query else "the connection failed or was refused. Call again."
        raise RulewoodError(f"Spark could not go through the table: {cause}") from None


def _quoted(name: str) -> str:
    return quote_name(name, "spark")


def shared_columns(frame: "DataFrame", data: "DataFrame") -> tuple[str, ...]:
    known = set(data.columns)
    return tuple(name for name in frame.columns if name in known)


def selected(
    frame: "DataFrame",
    columns: Sequence[str],
    renamed: Mapping[str, str],
    row_id: str,
    exact: Collection[str],
) -> "DataFrame":
    """The columns under their names in the tables, after the expression `row_id`."""
    types = dict(frame.dtypes)
    cells = (
        f"{_cell(name, types[name], name in exact)} AS {_quoted(renamed.get(name, name))}" for name in columns
    )
    return frame.selectExpr(f"{row_id} AS row_id", *cells)


def _cell(name: str, kind: str, is_exact: bool) -> str:
    """Rules read decimals as doubles. But warehouses keep ids and labels in whole ones, which a double may round."""
    column = _quoted(name)
    if not kind.startswith("decimal"):
        return column
    if not (is_exact and kind.endswith(",0)")):
        return f"CAST({column} AS DOUBLE)"
    too_long = text_literal(f"Column {name!r} has numbers beyond 64 bits. Cast it to a string.", "spark")
    return f"CASE WHEN {column} IS NOT NULL THEN coalesce(try_cast({column} AS BIGINT), raise_error({too_long})) END"


def _with_positions(rows: "DataFrame", first: int) -> tuple["DataFrame", int]:
    """Turn ids by partition into positions from `first`, and count the rows."""
    partition = f"CAST(shiftright(row_id, {_POSITION_BITS}) AS INT)"
    sizes: dict[int, int] = dict(rows.selectExpr(f"{partition} AS part").groupBy("part").count().collect())
    starts = accumulate((sizes.get(at, 0) for at in range(max(sizes, default=0))), initial=first)
    start = f"array({', '.join(f'{start}L' for start in starts)})[{partition}]"
    row_id = f"{start} + row_id % {1 << _POSITION_BITS} AS row_id"
    return rows.selectExpr(row_id, *map(_quoted, rows.columns[1:])), sum(sizes.values())


def hashed_cells(rows: "DataFrame") -> str:
    """The arguments of a hash of all of a row's cells."""
    # Spark hashes no map or variant, at any depth, but it does hash their text.
    cells = [
        f"CAST({_quoted(name)} AS STRING)" if "map<" in kind or "variant" in kind else _quoted(name)
        for name, kind in rows.dtypes
    ]
    return ", ".join([*cells, *(f"isnull({cell})" for cell in cells)])


def _digest(rows: "DataFrame") -> str:
    return content_hash(
        rows.dtypes, rows.selectExpr(f"bit_xor(xxhash64({hashed_cells(rows)}))").collect()[0][0]
    )
