"""`rulewood serve`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from rulewood_server.commands.options import PickleOption, WorkspaceOption, workspace_folder


def serve(
    data_dir: Annotated[
        list[Path] | None,
        Option(
            metavar="DIR", help="A folder that tools may read; may be repeated. Default: WORKSPACE/inbox."
        ),
    ] = None,
    allow_pickle: PickleOption = False,
    # Some hosts give up on a call after a minute.
    wait: Annotated[float, Option(min=0, help="Seconds after which a long call answers 'running'.")] = 40,
    workspace: WorkspaceOption = None,
) -> None:
    """Serve MCP over standard input and output."""
    from rulewood_server.server import serve_stdio
    from rulewood_server.service import Service

    serve_stdio(Service(workspace_folder(workspace), data_dir or (), allow_pickle=allow_pickle, wait_s=wait))
