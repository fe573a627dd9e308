"""`rulewood test-rule`."""

from typing import Annotated

import typer
from typer import Argument, Option

from rulewood_server.cli.commands.options import JsonOption, SparkOption, WorkspaceOption, workspace_folder


def test_rule(
    model: Annotated[str, Argument(help="The model's name in the workspace.")],
    where: Annotated[str, Argument(help="The rule as a SQL WHERE: anything true or false of one row.")],
    keep: Annotated[bool, Option("--keep", help="Publish it under the engine manual.")] = False,
    target_class: Annotated[
        str | None, Option("--class", help="The rule's class. Default: the positive one.")
    ] = None,
    ruleset_id: Annotated[str | None, Option(help="Compare with this set alone.")] = None,
    weight_column: Annotated[str | None, Option(help="How many rows each row stands for.")] = None,
    value_column: Annotated[str | None, Option(help="What catching each positive row is worth.")] = None,
    gain_per_tp: Annotated[float | None, Option(help="Gained for each positive row that is flagged.")] = None,
    cost_per_fp: Annotated[float | None, Option(help="Lost for each other row that is flagged.")] = None,
    as_json: JsonOption = False,
    spark: SparkOption = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Measure a rule of your own, and see what it adds to the mined ones, whose weights and values it follows."""
    from rulewood_server.cli.render import show
    from rulewood_sql.workspace import Workspace

    result = Workspace(workspace_folder(workspace), spark=spark).test_rule(
        model,
        where,
        keep=keep,
        target_class=target_class,
        ruleset_id=ruleset_id,
        weight_column=weight_column,
        value_column=value_column,
        gain_per_tp=gain_per_tp,
        cost_per_fp=cost_per_fp,
    )
    if as_json:
        typer.echo(result.model_dump_json())
    else:
        show(result)
