"""`rulewood query`."""

from typing import Annotated

import typer
from typer import Argument, Option

from rulewood_server.cli.commands.options import JsonOption, WorkspaceOption, workspace_folder


def query(
    sql: Annotated[str, Argument(help="One read-only DuckDB statement.")],
    max_rows: Annotated[int, Option(help="The most rows to print.")] = 1000,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Run SQL on the published tables."""
    from rulewood_server.cli import render
    from rulewood_server.runtime.workers import QUERIES, Worker

    with Worker(workspace_folder(workspace), QUERIES) as worker:
        answer = worker.call("query", sql=sql, max_rows=max_rows)
    if as_json:
        typer.echo(answer.model_dump_json())
    else:
        render.show_answer(answer)
