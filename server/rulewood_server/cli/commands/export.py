"""`rulewood export`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from rulewood.errors import RulewoodError
from rulewood_server.cli.commands.options import WorkspaceOption, workspace_folder


def export(
    model: Annotated[str, Argument(help="The model's name in the workspace.")],
    format: Annotated[str, Argument(help="sql, python, json, csv or html.")],
    ruleset_id: Annotated[str | None, Option(help="One set; sql and python need it among several.")] = None,
    dialect: Annotated[
        str, Option(help="duckdb, spark, postgres, sqlite, bigquery, snowflake or trino.")
    ] = "duckdb",
    output: Annotated[
        str | None, Option("--output", "-o", help="Copy to a new file, or - for stdout.")
    ] = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Write rules as code, data or a report."""
    from rulewood.durable import write_unless_taken
    from rulewood_server.cli import render
    from rulewood_sql.workspace import Workspace

    store = Workspace(workspace_folder(workspace))
    result = store.export_rules(model, format, ruleset_id=ruleset_id, dialect=dialect)
    content = Path(result.path).read_bytes()
    if output == "-":
        typer.echo(content, nl=False)
    elif output is None or write_unless_taken(Path(output).expanduser(), content):
        render.say(output or result.path)
    else:
        raise RulewoodError(f"{output} exists already. Remove it, or give another --output.")
    render.say(result.message, to_stderr=True)
