"""The locked-down DuckDB connections that queries run on, and when they let go of rules.duckdb."""

import atexit
import os
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

import duckdb

from rulewood.databases import NO_OUTSIDE_HELP, connect
from rulewood.durable import FileStamp, file_stamp
from rulewood.errors import RulewoodError

MEMORY_LIMIT = "2GB"
MAX_THREADS = 8
# Windows cannot replace an open file. Elsewhere it stays open for a run of queries, since opening it costs more
# than a small one, but no longer: the folder may be on a share or a mount that behaves as Windows does.
OPEN_FILE_BLOCKS_SWAP = os.name == "nt"
_WATCH_EVERY_S, _MOST_IDLE_S = 0.25, 1.0

# Python ends by stopping daemon threads where they are, and one that is inside DuckDB aborts the process.
_watching = threading.Lock()
atexit.register(_watching.acquire, timeout=5)


@contextmanager
def read_only_session(database: Path, time_limit_s: float) -> Iterator[duckdb.DuckDBPyConnection]:
    """A session that reads `database` as it is now, or no tables if there is no such file."""
    idle = _idle_connections(database, time_limit_s)
    try:
        connection = idle.pop()
    except IndexError:
        connection = _Connection(database, time_limit_s)
    try:
        with connection.session() as session:
            yield session
    except RulewoodError:
        idle.append(connection)
        raise
    # Any other error may have invalidated this DuckDB, which then must not serve again.
    idle.append(connection)


@lru_cache(maxsize=1)
def _idle_connections(database: Path, time_limit_s: float) -> list["_Connection"]:
    return []


class _Connection:
    """A DuckDB that may open one file, and serves one query at a time."""

    def __init__(self, database: Path, time_limit_s: float) -> None:
        self._database = database
        self._duckdb = _locked_down(database, time_limit_s)
        self._busy = threading.Lock()
        self._is_attached = False
        self._stamp: FileStamp | None = None
        self._last_used = time.monotonic()
        if not OPEN_FILE_BLOCKS_SWAP:
            threading.Thread(target=_watch, args=[weakref.ref(self)], daemon=True).start()

    @contextmanager
    def session(self) -> Iterator[duckdb.DuckDBPyConnection]:
        self.let_go_if_stale()
        with self._busy:
            if not self._is_attached:
                self._attach()
            try:
                # A cursor is a session of its own, so not even a random seed carries over.
                with self._duckdb.cursor() as session:
                    session.execute("USE rules")
                    yield session
            finally:
                self._last_used = time.monotonic()
                if OPEN_FILE_BLOCKS_SWAP:
                    self._detach()

    @property
    def is_busy(self) -> bool:
        return self._busy.locked()

    def let_go_if_stale(self) -> None:
        with self._busy:
            is_idle = time.monotonic() - self._last_used > _MOST_IDLE_S
            if self._is_attached and (is_idle or file_stamp(self._database) != self._stamp):
                self._detach()

    def _attach(self) -> None:
        self._stamp = file_stamp(self._database)
        source = f"{_literal(self._database)} AS rules (READ_ONLY)" if self._stamp else "':memory:' AS rules"
        try:
            self._duckdb.execute(f"ATTACH {source}")
        except duckdb.Error as error:
            raise RulewoodError(
                f"{self._database} cannot be opened: {error}\nClose any program that has it open for writing. "
                "If it is damaged, delete it and it will be rebuilt."
            ) from None
        self._is_attached = True

    def _detach(self) -> None:
        self._duckdb.execute("DETACH rules")
        self._is_attached = False


def _watch(reference: "weakref.ref[_Connection]") -> None:
    """Close an idle or replaced file without waiting for a query. While it is open it keeps its disk space."""
    while True:
        time.sleep(_WATCH_EVERY_S)
        # The next query meets the same error, and can report it.
        with _watching, suppress(OSError, duckdb.Error):
            if (connection := reference()) is None:
                return
            if not connection.is_busy:
                connection.let_go_if_stale()
            del connection


def _locked_down(database: Path, time_limit_s: float) -> duckdb.DuckDBPyConnection:
    threads = min(os.cpu_count() or 1, MAX_THREADS)
    connection = connect({**NO_OUTSIDE_HELP, "memory_limit": MEMORY_LIMIT, "threads": threads})
    connection.execute(f"SET allowed_paths = [{_literal(database)}, {_literal(Path(f'{database}.wal'))}]")
    connection.execute(f"SET GLOBAL max_execution_time = {round(time_limit_s * 1000)}")
    # As rules are read, so that a recount agrees with them on any machine.
    connection.execute("SET GLOBAL TimeZone = 'UTC'")
    connection.execute("SET enable_external_access = false")
    connection.execute("SET lock_configuration = true")
    return connection


def _literal(path: Path) -> str:
    # ATTACH takes no parameters, and `text_literal` would bring pandas into the query worker.
    return str(duckdb.ConstantExpression(str(path)))
