"""Runs `Workspace` methods in a warm subprocess, which a damaged model file or a runaway query may take down.

Requests and replies are pickles on the child's standard input and output. `worker_process` is the other end.
"""

import logging
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, Literal, Self

from rulewood.errors import RulewoodError, is_out_of_memory
from rulewood_sql.results.replies import Progress

Reply = tuple[Literal["progress", "result", "error"], Any]


@dataclass(frozen=True)
class Role:
    """What a worker is for."""

    crash_advice: str
    preload: tuple[str, ...] = ()
    """Modules to import while idle, so that the first request finds them loaded."""
    repair: bool = False
    """Whether to finish, at the start, what a killed process left half done."""
    time_limit_s: float | None = None
    memory_limit_bytes: int | None = None
    """Enforced on Linux only."""
    load_limit_s: float | None = None
    """For loading one model file. Not enforced on Windows."""
    loads_models: bool = True
    """If not, LightGBM comes without its scikit-learn classes, which take longer to import than to train."""


MINING = Role(
    "A damaged model file can do this, and so can running out of memory. "
    "Save the model again, or use fewer rows. The workspace is unharmed.",
    preload=(
        "rulewood_sql.operations.add_model",
        "rulewood_sql.operations.get_rules",
        "rulewood.mine",
        "lightgbm",
    ),
    repair=True,
    load_limit_s=300,
)
SPARE = Role("It may have run out of memory. Call again. The workspace is unharmed.")
# Both limits lie above those that DuckDB is given, which fail more gently.
QUERIES = Role(
    "The query probably needed too much memory. Filter earlier, or check its joins.",
    preload=("rulewood_sql.operations.sandbox", "rulewood_sql.tables.query_notes"),
    time_limit_s=30,
    memory_limit_bytes=4 << 30,
)


@dataclass(eq=False)
class WorkerJob:
    method: str
    arguments: Mapping[str, Any]
    on_progress: Progress | None = None
    outcome: Future[Any] = field(default_factory=Future)


def send(pipe: IO[bytes], message: object) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


def user_error(action: str, error: Exception) -> RulewoodError:
    """Turn any error into one that the user can read. A fault of our own is also logged, with its traceback."""
    if isinstance(error, RulewoodError):
        # A subclass may take other arguments, and so not survive the pipe from a worker.
        return RulewoodError(*error.parts)
    if is_out_of_memory(error):
        return RulewoodError(f"{action} ran out of memory. Use fewer rows or columns.")
    if isinstance(error, OSError):
        return RulewoodError(
            f"{action} could not read or write a file: {error}. Check the path, permissions and free space."
        )
    logging.getLogger("rulewood").error("%s failed", action, exc_info=error)
    return RulewoodError(
        f"{action} failed on a fault in Rulewood ({type(error).__name__}: {error}). Please report it."
    )


class Worker:
    """Runs jobs one at a time, in order. A process that dies or is stopped is replaced."""

    def __init__(self, folder: Path, role: Role, spark: str | None = None) -> None:
        self._folder = folder
        self._spark = spark
        self._role = role
        self._queue = ThreadPoolExecutor(max_workers=1)
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._running: WorkerJob | None = None
        self._stop_reason: str | None = None
        self._closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    def warm(self) -> None:
        """Start the process ahead of its first job."""
        with self._lock:
            if not self._closed and self._process is None:
                self._start()

    def submit(
        self, method: str, arguments: Mapping[str, Any], on_progress: Progress | None = None
    ) -> WorkerJob:
        """Queue a call. `on_progress` is called from another thread."""
        job = WorkerJob(method, arguments, on_progress)
        self._queue.submit(self._run, job)
        return job

    def call(self, method: str, on_progress: Progress | None = None, /, **arguments: Any) -> Any:
        return self.submit(method, arguments, on_progress).outcome.result()

    def stop(self, job: WorkerJob, reason: str = "The call was cancelled.") -> None:
        """Drop a queued job, or kill the process of a running one."""
        with self._lock:
            if not job.outcome.cancel() and self._running is job and self._process:
                self._stop_reason = reason
                self._process.kill()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            running = self._running
        if running:
            self.stop(running)
        self._queue.shutdown()
        self._discard()

    def _run(self, job: WorkerJob) -> None:
        try:
            with self._lock:
                if self._closed:
                    job.outcome.cancel()
                if not job.outcome.set_running_or_notify_cancel():
                    return
                process = self._process if self._process and self._process.poll() is None else self._start()
                self._running, self._stop_reason = job, None
            job.outcome.set_result(self._supervise(job, process))
        except BaseException as error:
            # `on_progress` raises SystemExit when its reader has gone, and the caller must not wait for ever.
            job.outcome.set_exception(error)

    def _supervise(self, job: WorkerJob, process: subprocess.Popen[bytes]) -> Any:
        timer = None
        if limit := self._role.time_limit_s:
            reason = f"The {job.method} was stopped after {limit:g} s. Ask for less work at a time."
            timer = threading.Timer(limit, self.stop, (job, reason))
            timer.start()
        reply = None
        try:
            reply = _exchange(job, process)
        finally:
            if timer:
                timer.cancel()
            with self._lock:
                self._running = None
                # A process that was killed just after it replied must not be given the next job.
                if reply is None or self._stop_reason:
                    self._discard()
            self.warm()
        if reply is None:
            raise RulewoodError(self._stop_reason or self._death(job, process.returncode))
        if reply[0] == "error":
            raise reply[1]
        return reply[1]

    def _death(self, job: WorkerJob, code: int) -> str:
        if sys.platform != "win32" and code == -signal.SIGALRM and (limit := self._role.load_limit_s):
            return f"Loading the model file was stopped after {limit:g} s. It is probably damaged: save it again."
        return f"The worker process died during {job.method} (exit code {code}). {self._role.crash_advice}"

    def _start(self) -> subprocess.Popen[bytes]:
        self._discard()
        # -P: a file in the working folder must not stand in for a module.
        command = [sys.executable, "-P", "-m", "rulewood_server.runtime.worker_process"]
        self._process = process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert process.stdin
        send(process.stdin, (self._folder, self._role, self._spark))
        return process

    def _discard(self) -> None:
        process, self._process = self._process, None
        if process:
            # Leaving the block closes the pipes and reaps the process.
            with suppress(OSError), process:
                process.kill()


def _exchange(job: WorkerJob, process: subprocess.Popen[bytes]) -> Reply | None:
    """Send the job and relay progress until its last reply. None if the process ends first."""
    assert process.stdin and process.stdout
    try:
        send(process.stdin, (job.method, job.arguments, job.on_progress is not None))
        while True:
            reply: Reply = pickle.load(process.stdout)
            if reply[0] != "progress":
                return reply
            if job.on_progress:
                job.on_progress(*reply[1])
    except (EOFError, OSError, pickle.UnpicklingError):
        return None
