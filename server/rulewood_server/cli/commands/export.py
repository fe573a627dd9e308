"""`rulewood export`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from rulewood.errors import RulewoodError
from rulewood_server.cli.commands.options import WorkspaceOption, workspace_folder


def export(
    model: Annotated[str, Argument(help="The model's name in the workspace.")],
    format: Annotated[
        str, Argument(help="sql, python, dbt, pmml, jsonlogic, json, csv, points_csv or html.")
    ],
    ruleset_id: Annotated[str | None, Option(help="One set; formats that run need it among several.")] = None,
    dialect: Annotated[
        str, Option(help="duckdb, spark, postgres, sqlite, bigquery, snowflake or trino.")
    ] = "duckdb",
    table: Annotated[
        str | None,
        Option(help="The table that the SQL reads, such as sales.customers; in dbt, a model or source."),
    ] = None,
    letter_case: Annotated[
        str | None, Option(help="Of names in SQL: lower (postgres), upper (snowflake) or keep (the others).")
    ] = None,
    column_name: Annotated[
        list[str] | None, Option(help="NAME=YOURS, for a column that your table calls otherwise. Repeatable.")
    ] = None,
    guarded: Annotated[bool, Option("--guarded", help="Longer SQL that assumes no column's type.")] = False,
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
    result = store.export_rules(
        model,
        format,
        ruleset_id=ruleset_id,
        dialect=dialect,
        table=table,
        letter_case=letter_case,
        column_names=dict(map(_renaming, column_name or [])),
        guarded=guarded,
    )
    content = Path(result.path).read_bytes()
    if output == "-":
        typer.echo(content, nl=False)
    elif output is None or write_unless_taken(Path(output).expanduser(), content):
        render.say(output or result.path)
    else:
        raise RulewoodError(f"{output} exists already. Remove it, or give another --output.")
    render.say(result.message, to_stderr=True)


def _renaming(text: str) -> tuple[str, str]:
    name, _, theirs = text.rpartition("=")
    if not name or not theirs:
        raise RulewoodError(f"--column-name takes NAME=YOURS, such as age=AGE_YEARS, and not {text!r}.")
    return name, theirs
