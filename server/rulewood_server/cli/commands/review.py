"""`rulewood review`."""

from typing import Annotated, Any, cast

import typer
from typer import Argument, Option

from rulewood_server.cli.commands.options import (
    CostOption,
    GainOption,
    JsonOption,
    SparkOption,
    ValueOption,
    WeightOption,
    WorkspaceOption,
    workspace_folder,
)


def review(
    model: Annotated[str, Argument(help="The model's name in the workspace.")],
    ruleset_id: Annotated[str, Argument(help="A book's name, NAME@VERSION, or a set's id.")],
    against: Annotated[str | None, Option(help="Compare with this book or set.")] = None,
    period: Annotated[str | None, Option(help="Backtest by day, week or month.")] = None,
    weight_column: WeightOption = None,
    value_column: ValueOption = None,
    gain_per_tp: GainOption = None,
    cost_per_fp: CostOption = None,
    every: Annotated[bool, Option("--all", help="Show every rule and period.")] = False,
    as_json: JsonOption = False,
    spark: SparkOption = None,
    workspace: WorkspaceOption = None,
) -> None:
    """See what each rule is worth, how it holds over time, and how a set differs from another."""
    from rulewood_server.cli.render import show
    from rulewood_sql.workspace import Workspace

    result = Workspace(workspace_folder(workspace), spark=spark).review_rules(
        model,
        ruleset_id,
        against,
        cast(Any, period),
        weight_column=weight_column,
        value_column=value_column,
        gain_per_tp=gain_per_tp,
        cost_per_fp=cost_per_fp,
        brief=not every,
    )
    if as_json:
        typer.echo(result.model_dump_json())
    else:
        show(result)
