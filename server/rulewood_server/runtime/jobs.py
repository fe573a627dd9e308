"""Lets async callers share a worker's jobs, leave them running, and come back for the outcome."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from rulewood.durable import file_stamp
from rulewood_server.runtime.workers import Worker, WorkerJob
from rulewood_sql.workspace import split_part

AsyncProgress = Callable[[str, float], Awaitable[None]]

# An outcome that no one collects is dropped, since another process may have changed the workspace by then.
KEEP_OUTCOME_S = 600
# A client's timeout arrives as a cancellation, and its model needs a turn to call again.
AWAIT_RETRY_S = 30


@dataclass(frozen=True)
class Request:
    method: str
    arguments: Mapping[str, Any]
    model: str | None = None
    """The model that it may change. Its success outdates the uncollected outcomes about that model."""
    files: Sequence[Path] = ()
    """The files that it reads. Once one has changed, the same arguments are another request."""
    quick: bool = False
    """Whether it is too short to wait behind other jobs."""

    def key(self) -> str:
        return repr(
            (
                self.method,
                sorted(self.arguments.items()),
                [file_stamp(split_part(file)[0]) for file in self.files],
            )
        )


class StillRunning(Exception):
    """The wait is over and the job goes on. The same request again rejoins it."""

    def __init__(self, step: str, done: float) -> None:
        super().__init__(f"{step}, {done:.0%} done")


@dataclass(eq=False)
class _Shared:
    job: WorkerJob
    worker: Worker
    model: str | None
    finished: bool = False
    progress: tuple[str, float] = ("Waiting for the worker", 0.0)
    waiters: set[asyncio.Event] = field(default_factory=set)
    abandoned: asyncio.TimerHandle | None = None
    """Set from when its last caller cancels until one comes back. It ends the job."""

    def wake(self) -> None:
        for waiter in self.waiters:
            waiter.set()


class SharedJobs:
    """Equal requests share one job. Use it from one event loop."""

    def __init__(self, worker: Worker, spare: Worker | None = None) -> None:
        """`spare` takes the quick requests that come while `worker` is busy."""
        self.worker = worker
        self.spare = spare
        self._jobs: dict[str, _Shared] = {}
        # The number of recent cancellations of each request.
        self._cancelled: Counter[str] = Counter()

    def close(self) -> None:
        for worker in filter(None, (self.worker, self.spare)):
            worker.close()

    def knows(self, request: Request) -> bool:
        """Whether the request has a job under way, or an outcome to collect."""
        return request.key() in self._jobs

    async def run(
        self, request: Request, wait_s: float | None = None, on_progress: AsyncProgress | None = None
    ) -> BaseModel:
        """Return the job's result, or raise its error, or `StillRunning` after `wait_s`.

        When the last caller that waits on a job is cancelled, the job is dropped if it has not begun.
        Otherwise it has `AWAIT_RETRY_S` in which to be rejoined, unless it is in a new job's way.
        """
        key = request.key()
        shared = self._jobs.get(key) or self._submit(key, request, on_progress is not None)
        if shared.abandoned:
            shared.abandoned.cancel()
            shared.abandoned = None
        news = asyncio.Event()
        shared.waiters.add(news)
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(wait_s):
                    await _follow(shared, news, on_progress)
        except asyncio.CancelledError:
            if shared.waiters == {news}:
                self._abandon(key, shared)
            raise
        finally:
            shared.waiters.discard(news)
        if not shared.job.outcome.done():
            raise StillRunning(*shared.progress)
        self._forget(key, shared)
        result: BaseModel = shared.job.outcome.result()
        return result

    def _submit(self, key: str, request: Request, with_progress: bool) -> _Shared:
        loop = asyncio.get_running_loop()

        def soon(callback: Callable[..., None], *arguments: Any) -> None:
            # At shutdown a job can end after the loop has closed.
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(callback, *arguments)

        def advanced(step: str, done: float) -> None:
            shared.progress = step, done
            shared.wake()

        def finished() -> None:
            shared.wake()
            self._drop_outdated(shared)
            shared.finished = True
            if not shared.waiters:
                loop.call_later(KEEP_OUTCOME_S, self._forget, key, shared)

        relay = (lambda step, done: soon(advanced, step, done)) if with_progress else None
        worker = self._worker_for(request)
        self._make_way(worker)
        job = worker.submit(request.method, request.arguments, relay)
        shared = self._jobs[key] = _Shared(job, worker, request.model and request.model.casefold())
        job.outcome.add_done_callback(lambda _: soon(finished))
        return shared

    def _worker_for(self, request: Request) -> Worker:
        busy = any(held.worker is self.worker and not held.job.outcome.done() for held in self._jobs.values())
        return self.spare if self.spare and request.quick and busy else self.worker

    def _abandon(self, key: str, shared: _Shared) -> None:
        if shared.job.outcome.cancel():
            self._forget(key, shared)
            return
        loop = asyncio.get_running_loop()
        shared.abandoned = loop.call_later(AWAIT_RETRY_S, self._end, key, shared)
        self._cancelled[key] += 1
        loop.call_later(KEEP_OUTCOME_S, self._forget_cancellation, key)

    def _forget_cancellation(self, key: str) -> None:
        self._cancelled -= Counter([key])

    def _make_way(self, worker: Worker) -> None:
        """End the worker's abandoned job, unless its caller has shown that it retries.

        Without that exception, two clients with short timeouts could end each other's jobs for ever.
        """
        for key, held in list(self._jobs.items()):
            in_the_way = held.worker is worker and not held.job.outcome.done()
            if in_the_way and held.abandoned and self._cancelled[key] < 2:
                self._end(key, held)

    def _end(self, key: str, shared: _Shared) -> None:
        self._forget(key, shared)
        shared.worker.stop(shared.job)

    def _drop_outdated(self, latest: _Shared) -> None:
        outcome = latest.job.outcome
        if latest.model is None or outcome.cancelled() or outcome.exception():
            return
        for key, earlier in list(self._jobs.items()):
            if earlier.model == latest.model and earlier.finished:
                self._forget(key, earlier)

    def _forget(self, key: str, shared: _Shared) -> None:
        if self._jobs.get(key) is shared:
            del self._jobs[key]


async def _follow(shared: _Shared, news: asyncio.Event, on_progress: AsyncProgress | None) -> None:
    while not shared.job.outcome.done():
        if on_progress:
            await on_progress(*shared.progress)
        await news.wait()
        news.clear()
