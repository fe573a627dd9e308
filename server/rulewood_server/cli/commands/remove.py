"""`rulewood remove`."""

from typing import Annotated

import typer
from typer import Argument, Option

from rulewood_server.cli.commands.options import JsonOption, WorkspaceOption, workspace_folder


def remove(
    name: Annotated[str, Argument(help="The model's name.")],
    book: Annotated[str | None, Option(help="Delete only this book.")] = None,
    confirm: Annotated[bool, Option("--confirm", help="Also delete its books and batches.")] = False,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Delete a model and its tables, or one of its books."""
    from rulewood_sql.workspace import Workspace

    removal = Workspace(workspace_folder(workspace)).remove_model(name, book=book, confirm=confirm)
    typer.echo(removal.model_dump_json() if as_json else removal.message)
