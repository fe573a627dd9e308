"""Windows refuses to replace an open file. That is simulated here, from the files that are really open."""

import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from rulewood import durable
from rulewood.errors import RulewoodError
from rulewood_server.runtime.workers import QUERIES, Worker
from rulewood_sql.operations import connections

pytestmark = pytest.mark.skipif(not Path("/proc/self/fd").is_dir(), reason="open files are read from /proc")

COUNT = "SELECT count(*) FROM own__rows"


def holds(path, process="self"):
    for descriptor in Path(f"/proc/{process}/fd").iterdir():
        with suppress(FileNotFoundError):
            if os.readlink(descriptor) in (str(path), f"{path} (deleted)"):
                return True
    return False


def names(workspace):
    return [model.name for model in workspace.list_models().models]


@pytest.fixture
def refusals(monkeypatch):
    """Behave as Windows does. The event is set when a replace is refused."""
    refused, replace = threading.Event(), Path.replace

    def replace_unless_open(source, target):
        if holds(target):
            refused.set()
            raise PermissionError(13, "Access is denied")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", replace_unless_open)
    monkeypatch.setattr(connections, "OPEN_FILE_BLOCKS_SWAP", True)
    return refused


def test_our_own_reads_never_block_the_swap(stored, refusals):
    rows = stored.query(COUNT).rows
    assert stored.schema("own")
    with pytest.raises(RulewoodError, match="absent"):
        stored.query("FROM absent")
    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(lambda _: stored.query(COUNT).rows, range(6))) == [rows] * 6
    stored.remove_model("imported", confirm=True)
    assert not refusals.is_set()
    assert stored.query(COUNT).rows == rows
    with pytest.raises(RulewoodError, match="imported__rows"):
        stored.query("FROM imported__rows")


def test_an_idle_connection_lets_go_on_a_mount_that_behaves_as_windows_does(stored, refusals, monkeypatch):
    monkeypatch.setattr(connections, "OPEN_FILE_BLOCKS_SWAP", False)
    stored.query(COUNT)
    stored.remove_model("imported", confirm=True)
    assert names(stored) == ["own"]


def test_a_process_that_ends_while_the_file_is_being_closed_ends_cleanly(stored):
    script = f"""
import pathlib, sys, time
from rulewood_sql.operations import connections
connections._MOST_IDLE_S, connections._WATCH_EVERY_S = 0, 0.0005
with connections.read_only_session(pathlib.Path(sys.argv[1]), 5) as session:
    session.execute({COUNT!r}).fetchall()
time.sleep(float(sys.argv[2]))
"""
    for wait in ("0", "0.0003", "0.0006", "0.001"):
        assert subprocess.run([sys.executable, "-c", script, stored.database, wait]).returncode == 0


def test_the_swap_waits_for_a_reader(stored, refusals):
    with ThreadPoolExecutor(1) as threads:
        with stored.database.open("rb"):
            removal = threads.submit(stored.remove_model, "imported", confirm=True)
            assert refusals.wait(60)
        removal.result()
    assert names(stored) == ["own"]


def test_a_reader_that_stays_gives_an_error_and_loses_nothing(stored, refusals, monkeypatch):
    monkeypatch.setattr(durable, "REPLACE_WAIT_S", 0.05)

    def files():
        return {path: path.read_bytes() for path in stored.folder.rglob("*") if path.is_file()}

    before = files()
    with stored.database.open("rb"), pytest.raises(RulewoodError, match=r"rules\.duckdb .* Close it"):
        stored.remove_model("imported", confirm=True)
    assert files() == before
    stored.remove_model("imported", confirm=True)
    assert names(stored) == ["own"]


def test_an_idle_worker_frees_the_space_of_a_replaced_file(stored):
    with Worker(stored.folder, QUERIES) as worker:
        rows = worker.call("query", sql=COUNT).rows
        assert holds(stored.database, worker.pid)
        stored.remove_model("imported", confirm=True)
        deadline = time.monotonic() + 30
        while holds(stored.database, worker.pid):
            assert time.monotonic() < deadline
            time.sleep(0.02)
        assert worker.call("query", sql=COUNT).rows == rows
