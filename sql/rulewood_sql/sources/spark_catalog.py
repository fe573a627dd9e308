"""Tables of a Spark Connect server, opened by name and never copied.

A scan promises no order of rows, so they are numbered in the order of a hash of their cells. Ids, and the split
that follows from them, then last through any rewriting of the table that keeps its rows.
"""

import weakref
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from itertools import accumulate
from typing import TYPE_CHECKING

from rulewood.errors import Keyword, RulewoodError
from rulewood.hashing import content_hash
from rulewood_sql.sources.columns import renamed_for_sql
from rulewood_sql.sources.records import SourceFile, SourcePart
from rulewood_sql.sources.spark import SparkTable, hashed_cells, selected, shared_columns, spark_errors
from rulewood_sql.sources.table_names import TableName

try:
    from pyspark.sql.connect.client.retries import DefaultPolicy
    from pyspark.sql.connect.session import SparkSession
except ImportError:
    raise RulewoodError("This needs Spark Connect. Install it with: pip install 'rulewood[spark]'") from None

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

# Rows are numbered within buckets, so that no executor has to sort the whole table.
_BUCKET_BITS = 8
# About a second, and about a minute. PySpark's own policy waits ten minutes for a server that is not there.
_FEW_RETRIES, _RETRIES = 3, 6


class NamedTable(SparkTable):
    def __init__(self, address: str, names: Sequence[TableName]) -> None:
        """Count and hash the data and any holdout.

        Each opening has a session of its own: an older one may have expired, or remember a table's former files.
        """
        self._session = _connect(address)
        # A session that the address names is the operator's, and not ours to end.
        self._release = weakref.finalize(self, _release, self._session, "session_id=" not in address)
        with self._errors():
            frames = [self._read(name) for name in names]
            renamed = renamed_for_sql(frames[0].columns)
            numbered, parts = [], list[SourcePart]()
            for name, frame in zip(names, frames, strict=True):
                columns = shared_columns(frame, frames[0])
                rows = _cells(frame, columns, renamed)
                sizes, content = _survey(rows)
                numbered.append(_numbered(rows, sizes, sum(part.n_rows for part in parts)))
                parts.append(SourcePart(pattern=name.text, files=(content,), columns=columns))
            super().__init__(numbered, parts, renamed)

    def check_holds(self, parts: Sequence[SourcePart]) -> None:
        """Raise unless the tables were opened with the rows that a model's record describes."""
        for found, stored in zip(self.parts, parts, strict=True):
            if found != stored:
                raise _changed(stored)

    def check_unchanged(self, name: str) -> None:
        for part in self.parts:
            with self._errors():
                rows = _cells(self._read(TableName(part.pattern)), part.columns, self.renamed)
                if (_survey(rows)[1],) != part.files:
                    raise _changed(part)

    def close(self) -> None:
        self._release()

    def _errors(self) -> AbstractContextManager[None]:
        return spark_errors(hides_address=True)

    def _read(self, name: TableName) -> "DataFrame":
        # Where the catalog has no such table, Spark would read `parquet.x` as the file x.
        if not self._session.catalog.tableExists(name.quoted):
            raise RulewoodError(
                f"There is no file or Spark table {name.text!r}. Check the name, and give its catalog and schema."
            )
        return self._session.read.table(name.quoted)


def _connect(address: str) -> SparkSession:
    # The builder would make this the process's default session, in place of the user's own.
    with suppress(Exception):
        session = SparkSession(address)
        session.client.set_retry_policies([DefaultPolicy(max_retries=_FEW_RETRIES)])
        if session.version:
            session.client.set_retry_policies([DefaultPolicy(max_retries=_RETRIES)])
            return session
    # The client's own error may quote the address and its token.
    raise RulewoodError(
        "Spark did not answer at the address that Rulewood was started with. Check that it has the form "
        "sc://HOST:PORT, that the server is running, and that any token is valid."
    )


def _release(session: SparkSession, is_ours: bool) -> None:
    # A server that is out of reach lets the session expire.
    with suppress(Exception):
        session.client.set_retry_policies([])
        if is_ours:
            session.client.release_session()
        session.client.close()


def _changed(part: SourcePart) -> RulewoodError:
    return RulewoodError(
        f"The table {part.pattern!r} has changed since it was first read, and the workspace holds no copy. "
        "Name a table that stays as it is, such as a snapshot, or add the model again with ",
        Keyword("replace"),
        ".",
    )


def _cells(frame: "DataFrame", columns: Sequence[str], renamed: Mapping[str, str]) -> "DataFrame":
    return selected(frame, columns, renamed, "0", exact=columns).drop("row_id")


def _bucket(rows: "DataFrame") -> str:
    return f"CAST(shiftrightunsigned(xxhash64({hashed_cells(rows)}), {64 - _BUCKET_BITS}) AS INT)"


def _survey(rows: "DataFrame") -> tuple[list[int], SourceFile]:
    """Count each bucket's rows, and hash all rows in a way that their order does not affect."""
    hashed = rows.selectExpr(
        f"{_bucket(rows)} AS bucket", f"CAST(xxhash64({hashed_cells(rows)}) AS DECIMAL(20, 0)) AS hashed"
    )
    found = hashed.groupBy("bucket").agg({"*": "count", "hashed": "sum"}).collect()
    counts = {row["bucket"]: row["count(1)"] for row in found}
    sizes = [counts.get(bucket, 0) for bucket in range(1 << _BUCKET_BITS)]
    digest = content_hash(rows.dtypes, sizes, str(sum(int(row["sum(hashed)"]) for row in found)))
    return sizes, SourceFile(path="", n_rows=sum(sizes), digest=digest, stamp=(0, 0, 0))


def _numbered(rows: "DataFrame", sizes: Sequence[int], first: int) -> "DataFrame":
    """Add ids from `first`. Rows that tie on two hashes are copies, so it does not matter which gets which."""
    starts = ", ".join(f"{start}L" for start in accumulate(sizes[:-1], initial=first))
    bucket, cells = _bucket(rows), hashed_cells(rows)
    place = f"row_number() OVER (PARTITION BY {bucket} ORDER BY xxhash64({cells}), xxhash64(1, {cells}))"
    return rows.selectExpr(f"array({starts})[{bucket}] + {place} - 1 AS row_id", "*")
