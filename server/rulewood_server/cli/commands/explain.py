"""`rulewood explain`."""

from typing import Annotated

import typer
from typer import Argument, Option

from rulewood_server.cli.commands.options import JsonOption, SparkOption, WorkspaceOption, workspace_folder


def explain(
    model: Annotated[str, Argument(help="The model's name in the workspace.")],
    row_id: Annotated[int | None, Argument(help="A stored row.")] = None,
    value: Annotated[
        list[str] | None, Option(help="COLUMN=VALUE, in place of a stored row. Repeat it.")
    ] = None,
    ruleset_id: Annotated[str | None, Option(help="Only this set.")] = None,
    fixed_column: Annotated[
        list[str] | None, Option(help="A column that advice must not change. Repeat it.")
    ] = None,
    as_json: JsonOption = False,
    spark: SparkOption = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Show the rules that one row fires, and those that it just misses."""
    from rulewood_server.cli import render
    from rulewood_sql.workspace import Workspace

    if any("=" not in pair for pair in value or ()):
        raise typer.BadParameter("Write each --value as COLUMN=VALUE.")
    values = dict(pair.split("=", 1) for pair in value) if value else None
    store = Workspace(workspace_folder(workspace), spark=spark)
    answer = store.explain_row(
        model, row_id, values=values, ruleset_id=ruleset_id, fixed_columns=fixed_column or ()
    )
    if as_json:
        typer.echo(answer.model_dump_json())
    else:
        render.show(answer)
