"""`rulewood models`."""

from typing import Annotated

import typer
from typer import Argument

from rulewood_server.cli.commands.options import JsonOption, WorkspaceOption, workspace_folder


def models(
    name: Annotated[str | None, Argument(help="Also show this model's columns and classes.")] = None,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """List the models, their rule sets and their tables."""
    from rulewood_server.cli import render
    from rulewood_sql.workspace import Workspace

    listed = Workspace(workspace_folder(workspace)).list_models(name)
    if as_json:
        typer.echo(listed.model_dump_json())
    else:
        render.show(listed)
        render.say("" if listed.models else "Add one with: rulewood mine DATA --target COLUMN")
