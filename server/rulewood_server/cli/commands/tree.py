"""`rulewood tree`."""

from typing import Annotated

import typer
from typer import Argument, Option

from rulewood_server.cli.commands.options import JsonOption, WorkspaceOption, workspace_folder


def tree(
    model: Annotated[str, Argument(help="The model's name in the workspace.")],
    number: Annotated[int, Argument(help="Which tree, from 0.")] = 0,
    node: Annotated[int | None, Option(help="Show this node's ranges, path and neighbours.")] = None,
    depth: Annotated[int | None, Option(min=0, help="Cut the diagram at this depth.")] = None,
    dot: Annotated[bool, Option("--dot", help="Print the diagram as Graphviz DOT.")] = False,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Draw one of a model's trees, or describe one of its nodes."""
    from rulewood_server.cli import render
    from rulewood_sql.workspace import Workspace

    draws = node is None and not as_json
    if not draws and (dot or depth is not None):
        raise typer.BadParameter("--dot and --depth are for the diagram, so not for --node or --json.")
    store = Workspace(workspace_folder(workspace))
    if draws:
        chosen = store.tree(model, number)
        # Names and labels come with their control codes escaped.
        typer.echo(chosen.to_dot(depth) if dot else chosen.to_text(depth))
    elif as_json:
        typer.echo(store.inspect_tree(model, number, node=node, page=None).model_dump_json())
    else:
        render.show(store.inspect_tree(model, number, node=node, page=None))
