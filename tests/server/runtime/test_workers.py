import asyncio
import os
import signal
import subprocess
import sys
from dataclasses import replace

import pytest

from rulewood.errors import RulewoodError
from rulewood_server.runtime.jobs import Request, SharedJobs, StillRunning
from rulewood_server.runtime.workers import QUERIES, Worker

ENDLESS = "SELECT sleep_ms(600_000)"
SLOW_RANDOM = Request("query", {"sql": "SELECT random(), sleep_ms(200)"})


@pytest.fixture(scope="module")
def worker(tmp_path_factory):
    with Worker(tmp_path_factory.mktemp("workspace"), QUERIES) as worker:
        yield worker


def ready_pid(worker):
    assert worker.call("query", sql="SELECT 1").rows == [[1]]
    return worker.pid


def test_an_error_is_relayed_and_the_process_stays(worker):
    pid = ready_pid(worker)
    with pytest.raises(RulewoodError, match="read-only"):
        worker.call("query", sql="DROP TABLE t")
    assert ready_pid(worker) == pid


def test_a_crash_gives_an_error_and_a_fresh_process(worker):
    pid = ready_pid(worker)
    job = worker.submit("query", {"sql": ENDLESS})
    with pytest.raises(TimeoutError):
        job.outcome.result(0.1)
    os.kill(pid, signal.SIGKILL)
    with pytest.raises(RulewoodError, match="died during query"):
        job.outcome.result()
    assert ready_pid(worker) != pid


def test_the_time_limit_is_hard(tmp_path):
    with Worker(tmp_path, replace(QUERIES, time_limit_s=0.5)) as worker:
        job = worker.submit("query", {"sql": ENDLESS})
        with pytest.raises(RulewoodError, match=r"stopped after 0\.5 s"):
            job.outcome.result()


@pytest.mark.skipif(sys.platform != "linux", reason="the memory limit is for Linux")
def test_the_memory_limit_is_hard(tmp_path):
    with Worker(tmp_path, replace(QUERIES, memory_limit_bytes=900 << 20)) as worker:
        with pytest.raises(RulewoodError, match="memory"):
            worker.call("query", sql="SELECT length(repeat('x', 1_000_000_000 + range)) FROM range(1)")
        ready_pid(worker)


def test_a_busy_worker_dies_with_its_parent(tmp_path):
    parent = f"""
import os, pathlib, time
from rulewood_server.runtime.workers import QUERIES, Worker
worker = Worker(pathlib.Path({str(tmp_path)!r}), QUERIES)
worker.call("query", sql="SELECT 1")
worker.submit("query", {{"sql": {ENDLESS!r}}})
time.sleep(0.1)
os._exit(0)
"""
    # The worker shares the parent's stderr, so this returns only once both are gone.
    ended = subprocess.run([sys.executable, "-c", parent], capture_output=True, timeout=18)
    assert (ended.returncode, ended.stdout, ended.stderr) == (0, b"", b"")


def test_equal_requests_share_a_job_that_outlives_one_cancellation(worker):
    async def scenario():
        jobs = SharedJobs(worker)
        leaver, *stayers = (asyncio.create_task(jobs.run(SLOW_RANDOM)) for _ in range(3))
        await asyncio.sleep(0.05)
        leaver.cancel()
        return [*await asyncio.gather(*stayers), await jobs.run(SLOW_RANDOM)]

    first, second, later = asyncio.run(scenario())
    assert first == second != later


async def time_out(jobs, request):
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(jobs.run(request), 0.1)


def test_a_cancelled_job_lives_while_it_is_retried_and_then_ends(worker, monkeypatch):
    monkeypatch.setattr("rulewood_server.runtime.jobs.AWAIT_RETRY_S", 0.2)
    pid, request = ready_pid(worker), Request("query", {"sql": ENDLESS})

    async def scenario():
        jobs = SharedJobs(worker)
        for _ in range(4):
            await time_out(jobs, request)
            assert jobs.knows(request) and worker.pid == pid
        await asyncio.sleep(0.3)
        assert not jobs.knows(request)

    asyncio.run(scenario())
    assert ready_pid(worker) != pid


def test_a_cancelled_job_makes_way_unless_its_caller_retries(worker):
    slow, other = Request("query", {"sql": "SELECT sleep_ms(1000)"}), Request("query", {"sql": "SELECT 2"})

    async def scenario():
        jobs, pid = SharedJobs(worker), ready_pid(worker)
        await time_out(jobs, slow)
        await jobs.run(other)
        assert not jobs.knows(slow) and worker.pid != pid
        await time_out(jobs, slow)
        # This one never began, so it is dropped.
        await time_out(jobs, other)
        assert not jobs.knows(other)
        await jobs.run(other)
        assert len((await jobs.run(slow, wait_s=0)).rows) == 1

    asyncio.run(scenario())


async def left_to_finish(jobs, request):
    with pytest.raises(StillRunning):
        await jobs.run(request, wait_s=0)
    await jobs.run(Request("query", {"sql": "SELECT 'queued behind it'"}))


def test_an_outcome_waits_for_the_call_that_rejoins(worker):
    async def scenario():
        jobs = SharedJobs(worker)
        await left_to_finish(jobs, SLOW_RANDOM)
        assert len((await jobs.run(SLOW_RANDOM, wait_s=0)).rows) == 1
        failing = Request("query", {"sql": "SELECT error('late'), sleep_ms(100)"})
        await left_to_finish(jobs, failing)
        with pytest.raises(RulewoodError, match="late"):
            await jobs.run(failing, wait_s=0)
        assert not jobs.knows(failing)

    asyncio.run(scenario())


def test_an_outcome_is_not_served_once_its_model_or_file_has_changed(worker, tmp_path):
    file = tmp_path / "rows.csv"

    async def scenario():
        jobs = SharedJobs(worker)
        request = replace(SLOW_RANDOM, model="m", files=[file])
        await left_to_finish(jobs, request)
        await jobs.run(Request("query", {"sql": "SELECT 1"}, model="other"))
        assert jobs.knows(request)
        file.touch()
        assert not jobs.knows(request)
        await left_to_finish(jobs, request)
        await jobs.run(Request("query", {"sql": "SELECT 1"}, model="M"))
        assert not jobs.knows(request)

    asyncio.run(scenario())
