"""`rulewood serve`."""

import gc
import os
import signal
from pathlib import Path
from typing import Annotated

from typer import Option

from rulewood.errors import RulewoodError
from rulewood_server.cli.commands.options import PickleOption, SparkOption, WorkspaceOption, workspace_folder


def serve(
    data_dir: Annotated[
        list[Path] | None,
        Option(
            metavar="DIR",
            envvar="RULEWOOD_DATA_DIR",
            help="A folder that tools may read; may be repeated. Default: WORKSPACE/inbox.",
        ),
    ] = None,
    allow_pickle: PickleOption = False,
    # Some hosts give up on a call after a minute.
    wait: Annotated[float, Option(min=0, help="Seconds after which a long call answers 'running'.")] = 40,
    http: Annotated[bool, Option("--http", help="Serve streamable HTTP at /mcp.")] = False,
    host: Annotated[
        str | None,
        Option(help="The address to listen on. Any but loopback, the default, needs RULEWOOD_TOKEN."),
    ] = None,
    port: Annotated[
        int | None, Option(min=0, max=65535, help="Default: 8000. 0 takes a free one, which the log names.")
    ] = None,
    allowed_host: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            envvar="RULEWOOD_ALLOWED_HOSTS",
            help="Names that clients call the server by, besides localhost; repeat it, or use commas.",
        ),
    ] = None,
    spark: SparkOption = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Serve MCP over standard input and output, or over HTTP."""
    # A container's first process ignores a signal that it has no handler for. This one covers start-up.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    if not http and (host is not None or port is not None):
        raise RulewoodError("--host and --port are for HTTP. Add --http, or leave them out.")
    # Imports make many objects and no garbage, and collecting among them takes a tenth of the start.
    gc.disable()
    from rulewood_server.runtime.service import Service
    from rulewood_server.serving.server import serve_stdio

    gc.freeze()
    gc.enable()

    service = Service(
        workspace_folder(workspace), data_dir or (), allow_pickle=allow_pickle, wait_s=wait, spark=spark
    )
    if not http:
        serve_stdio(service)
        return
    from rulewood_server.serving import access

    host, token = host or "127.0.0.1", access.take_token()
    names = access.host_names(host, allowed_host or ())
    listener = access.listen(host, 8000 if port is None else port, has_token=token is not None)
    from rulewood_server.serving.http_server import serve_http

    serve_http(service, listener, names, token)
