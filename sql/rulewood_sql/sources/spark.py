"""A Spark DataFrame as a `SqlTable`. It uses only calls that Spark Connect has too, and no Python on executors."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property, reduce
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
from rulewood_sql.sqltext.predicates import quote_name

try:
    from pyspark.sql import functions as F
except ImportError:
    raise RulewoodError("This needs PySpark. Install it with: pip install 'rulewood[spark]'") from None

if TYPE_CHECKING:
    from pyspark.sql import Column, DataFrame

# monotonically_increasing_id() has the partition above this many bits, and the position within it below.
_POSITION_BITS = 33
_ROWS_PER_FETCH = 5_000_000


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
    )
    is_holdout = "_rulewood_holdout"

    def __init__(
        self, frames: Sequence["DataFrame"], parts: Sequence[SourcePart], renamed: Mapping[str, str]
    ) -> None:
        """`frames` are the data and any holdout, each with `row_id` and its columns under `renamed`."""
        self.parts, self.renamed, self.scan = tuple(parts), renamed, f"rulewood_{uuid4().hex}"
        marked = (frame.withColumn(self.is_holdout, F.lit(at > 0)) for at, frame in enumerate(frames))
        self._rows = reduce(lambda data, held: data.unionByName(held, allowMissingColumns=True), marked)
        self._rows.createTempView(self.scan)

    @classmethod
    def lazy(cls, frames: Sequence["DataFrame"], id_column: str | None = None) -> Self:
        """Read nothing yet. The rows are not counted, and ids without `id_column` may differ between passes."""
        columns, row_id = frames[0].columns, F.monotonically_increasing_id()
        if id_column is not None:
            is_small = dict(frames[0].dtypes)[id_column] in ("tinyint", "smallint", "int")
            row_id = _column(id_column).cast("bigint") if is_small else _column(id_column)
        renamed = renamed_for_sql(columns)
        parts = [SourcePart(pattern="", files=(), columns=tuple(columns))] * len(frames)
        return cls([_selected(frame, columns, renamed, row_id) for frame in frames], parts, renamed)

    @classmethod
    def pinned(cls, frames: Sequence["DataFrame"]) -> Self:
        """Compute the frames once, and number and hash their rows.

        A row's side follows from its position, which a shuffle may change from one pass to the next. Without the
        checkpoint, a row that was searched could then be counted as Test.
        """
        renamed = renamed_for_sql(frames[0].columns)
        numbered, parts = [], list[SourcePart]()
        for frame in frames:
            columns = tuple(name for name in frame.columns if name in frames[0].columns)
            with _spark_errors():
                rows = _selected(_with_exact_ids(frame), columns, renamed, F.monotonically_increasing_id())
                rows = rows.localCheckpoint()
                rows, n_rows = _with_positions(rows, sum(part.n_rows for part in parts))
                content = SourceFile(path="", n_rows=n_rows, digest=_digest(rows), stamp=(0, 0, 0))
            numbered.append(rows)
            parts.append(SourcePart(pattern="", files=(content,), columns=columns))
        return cls(numbered, parts, renamed)

    @cached_property
    def types(self) -> Mapping[str, str]:
        return {name: kind.upper() for name, kind in self._rows.dtypes}

    def frame(self, sql: str) -> "DataFrame":
        return self._rows.sparkSession.sql(sql)

    def run(self, sql: str) -> pa.Table:
        with _spark_errors():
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
        self._rows.sparkSession.catalog.dropTempView(self.scan)


@contextmanager
def _spark_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Py4J, gRPC and PySpark share no class of error.
        raise RulewoodError(
            f"Spark could not go through the DataFrame: {str(error)[:300]} If its session has stopped, give the "
            "DataFrame again from a new one."
        ) from error


def _column(name: str) -> "Column":
    return F.col(quote_name(name, "spark"))


def _selected(
    frame: "DataFrame", columns: Sequence[str], renamed: Mapping[str, str], row_id: "Column"
) -> "DataFrame":
    """The columns under their names in the tables. Decimals become doubles, which is how rules read them."""
    decimals = {name for name, kind in frame.dtypes if kind.startswith("decimal")}
    cells = (_column(name).cast("double") if name in decimals else _column(name) for name in columns)
    named = (cell.alias(renamed.get(name, name)) for name, cell in zip(columns, cells, strict=True))
    return frame.select(row_id.alias("row_id"), *named)


def _with_exact_ids(frame: "DataFrame") -> "DataFrame":
    """Read whole decimals as integers. Warehouses keep ids in them, and a double would round a long one."""
    for name, kind in frame.dtypes:
        if kind.startswith("decimal") and kind.endswith(",0)"):
            whole = _column(name).try_cast("bigint")
            too_long = F.raise_error(f"Column {name!r} has numbers beyond 64 bits. Cast it to a string.")
            frame = frame.withColumn(name, F.when(_column(name).isNotNull(), F.coalesce(whole, too_long)))
    return frame


def _with_positions(rows: "DataFrame", first: int) -> tuple["DataFrame", int]:
    """Turn ids by partition into positions from `first`, and count the rows."""
    partition = f"CAST(shiftright(row_id, {_POSITION_BITS}) AS INT)"
    sizes: dict[int, int] = dict(rows.groupBy(F.expr(partition)).count().collect())
    starts = accumulate((sizes.get(at, 0) for at in range(max(sizes, default=0))), initial=first)
    start = f"array({', '.join(f'{start}L' for start in starts)})[{partition}]"
    return rows.withColumn("row_id", F.expr(f"{start} + row_id % {1 << _POSITION_BITS}")), sum(sizes.values())


def _digest(rows: "DataFrame") -> str:
    # Spark hashes no map, at any depth, but it does hash its text.
    cells = [_column(name).cast("string") if "map<" in kind else _column(name) for name, kind in rows.dtypes]
    hashed = F.xxhash64(*cells, *(cell.isNull() for cell in cells))
    return content_hash(rows.dtypes, rows.select(F.bit_xor(hashed)).collect()[0][0])
