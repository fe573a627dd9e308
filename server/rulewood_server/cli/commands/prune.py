"""`rulewood prune`."""

import typer

from rulewood_server.cli.commands.options import JsonOption, WorkspaceOption, workspace_folder


def prune(as_json: JsonOption = False, workspace: WorkspaceOption = None) -> None:
    """Delete the cached rule sets that are not published. No version of a book is lost."""
    from rulewood_sql.workspace import Workspace

    pruning = Workspace(workspace_folder(workspace)).prune_cache()
    typer.echo(pruning.model_dump_json() if as_json else pruning.message)
