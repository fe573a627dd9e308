"""A container's health check: `python -m rulewood_server.health` exits with 0 if its server is up.

The check cannot see the server's options, so the server leaves its address in `RULEWOOD_HEALTH_FILE`.
"""

import json
import os
import sys
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

PATH = "/health"
_VARIABLE = "RULEWOOD_HEALTH_FILE"
_LOOPBACK_OF = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def announce(address: tuple[str, int] | None) -> None:
    """Record where the server listens: None for stdio."""
    if file := os.environ.get(_VARIABLE):
        Path(file).write_text(json.dumps(address))


def is_healthy() -> bool:
    address = json.loads(Path(os.environ[_VARIABLE]).read_text())
    if address is None:
        # Only its client can talk to a stdio server, and the container ends when the server does.
        return True
    host, port = address
    with closing(HTTPConnection(_LOOPBACK_OF.get(host, host), port, timeout=4)) as connection:
        connection.request("GET", PATH)
        return connection.getresponse().status == 200


if __name__ == "__main__":
    try:
        sys.exit(0 if is_healthy() else 1)
    except OSError as error:
        sys.exit(f"The server is not up: {error}")
