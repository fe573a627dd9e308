"""The inside of a worker: answers the requests of `workers.Worker` until its parent goes away."""

import gc
import logging
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from importlib import import_module
from queue import SimpleQueue
from typing import IO, Any

from rulewood_server.runtime.workers import Reply, Role, send, user_error
from rulewood_sql.workspace import Workspace


def main() -> None:
    # Imports make a great many objects and no garbage. By default, looking for it takes a fifth of a small job.
    gc.set_threshold(100_000)
    # Ctrl-C reaches the whole process group, and it is the parent that decides what to stop.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    incoming, outgoing = _private_pipes()
    requests: SimpleQueue[Any] = SimpleQueue()
    threading.Thread(target=_listen, args=(incoming, requests), daemon=True).start()
    folder, role, spark = requests.get()
    _limit_memory(role)
    sending = threading.Lock()

    def reply(message: Reply) -> None:
        with sending:
            send(outgoing, message)

    @cache
    def workspace() -> Workspace:
        return Workspace(folder, repair=role.repair, spark=spark)

    if not role.loads_models:
        _import_plain_lightgbm()
    _warm_up(role, workspace, requests.empty)
    while True:
        method, arguments, wants_progress = requests.get()
        if wants_progress:
            arguments = {**arguments, "progress": lambda step, done: reply(("progress", (step, done)))}
        try:
            reply(("result", getattr(workspace(), method)(**_with_model(arguments, role))))
        except Exception as error:
            reply(("error", user_error(method, error)))


def _private_pipes() -> tuple[IO[bytes], IO[bytes]]:
    """Move the pipes off the standard streams, which model libraries print to."""
    pipes = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return pipes


def _listen(incoming: IO[bytes], requests: SimpleQueue[Any]) -> None:
    """The pipe closes when the parent ends, however it ends, and that ends this process even in mid-job."""
    try:
        while True:
            requests.put(pickle.load(incoming))
    finally:
        os._exit(1)


def _limit_memory(role: Role) -> None:
    if role.memory_limit_bytes and sys.platform == "linux":
        import resource

        # OpenBLAS reserves buffers for every core, which would count against the limit.
        os.environ["OPENBLAS_NUM_THREADS"] = "1"
        soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
        if soft == resource.RLIM_INFINITY or soft > role.memory_limit_bytes:
            resource.setrlimit(resource.RLIMIT_DATA, (role.memory_limit_bytes, hard))


def _with_model(arguments: Mapping[str, Any], role: Role) -> Mapping[str, Any]:
    """Load the request's model file, if it has one, within the role's time limit."""
    if arguments.get("model_file") is None or not role.load_limit_s or sys.platform == "win32":
        return arguments
    from rulewood.models import load_model_file

    # Left to its default, the signal ends the process even inside a library's endless loop.
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_REAL, role.load_limit_s)
    try:
        model = load_model_file(arguments["model_file"], allow_pickle=arguments.get("allow_pickle", False))
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    return {**arguments, "model": model, "model_file": None}


def _import_plain_lightgbm() -> None:
    """LightGBM does without scikit-learn if it cannot import it. Engines that need it may still do so later."""
    sys.modules["sklearn"] = None  # type: ignore[assignment]
    with suppress(Exception):  # Training will meet the same error, and can report it.
        import_module("lightgbm")
    del sys.modules["sklearn"]


def _warm_up(role: Role, workspace: Callable[[], Workspace], idle: Callable[[], bool]) -> None:
    try:
        workspace()
        for module in role.preload:
            if idle():
                import_module(module)
    except Exception:
        # The request that needs what failed will meet the same error, and can report it.
        logging.getLogger("rulewood").debug("warming up failed", exc_info=True)


if __name__ == "__main__":
    main()
