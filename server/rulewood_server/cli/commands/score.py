"""`rulewood score`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from rulewood_server.cli.commands.options import JsonOption, SparkOption, WorkspaceOption, workspace_folder


def score(
    model: Annotated[str, Argument(help="The model's name.")],
    data: Annotated[Path, Argument(help="New rows, in any form that mine reads. Labels are optional.")],
    batch: Annotated[str, Option(help="The name of these rows in the tables.")],
    ruleset_id: Annotated[str | None, Option(help="Report on this set. Default: all published.")] = None,
    replace: Annotated[bool, Option("--replace", help="Replace other rows under that name.")] = False,
    as_json: JsonOption = False,
    spark: SparkOption = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Fire the rules on new rows, publish them, and report drift."""
    from rulewood_server.cli.render import show
    from rulewood_sql.workspace import Workspace

    scored = Workspace(workspace_folder(workspace), spark=spark).score_data(
        model, data, batch, ruleset_id=ruleset_id, replace=replace
    )
    if as_json:
        typer.echo(scored.model_dump_json())
    else:
        show(scored)
