"""The server's log. Messages of libraries and of exceptions can quote rows, so only their places are kept."""

import logging
import os
import re
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger("rulewood.server")
"""The one logger whose messages are written out. Give it nothing that a client sent."""

_FRAME = re.compile(rb'  File "([^"]+\.py)", line (\d+), in ([\w<>]+)\s*')


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        when = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(record.created))
        text = record.getMessage() if record.name == log.name else f"from {record.name}:{record.lineno}"
        if record.exc_info and (error := record.exc_info[1]):
            frames = traceback.extract_tb(error.__traceback__)
            text += f" {type(error).__name__} at " + " > ".join(f"{f.filename}:{f.lineno}" for f in frames)
        return f"{when} {record.levelname} {text}"


@contextmanager
def private_stderr() -> Iterator[None]:
    """Keep stderr for the log. Whatever else this process and its workers print goes through a filter."""
    stderr = os.fdopen(os.dup(2), "w")
    handler = logging.StreamHandler(stderr)
    handler.setFormatter(_Formatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    log.setLevel(logging.INFO)
    reading, writing = os.pipe()
    os.dup2(writing, 2)
    os.close(writing)
    threading.Thread(target=_log_frames, args=[reading], daemon=True).start()
    try:
        yield
    finally:
        os.dup2(stderr.fileno(), 2)


def _log_frames(descriptor: int) -> None:
    with os.fdopen(descriptor, "rb") as printed:
        for line in printed:
            if frame := _FRAME.fullmatch(line):
                log.error("traceback %s:%s in %s", *map(os.fsdecode, frame.groups()))
