"""`rulewood rules`."""

from typing import Annotated

import typer
from typer import Argument, Option

from rulewood_server.cli.commands.options import (
    JsonOption,
    SparkOption,
    ValueOption,
    WorkspaceOption,
    workspace_folder,
)
from rulewood_server.cli.commands.settings import (
    BudgetOption,
    ClassOption,
    EngineOption,
    ExcludeOption,
    FalseRateOption,
    MaxConditionsOption,
    MaxRulesOption,
    MonotoneOption,
    PerDayOption,
    SettingsOption,
    config_of,
)


def rules(
    model: Annotated[str, Argument(help="The model's name in the workspace.")],
    on_top_of: Annotated[
        str | None,
        Option(metavar="SET", help="A book or set that stays in force. Mine what adds most to it."),
    ] = None,
    improve: Annotated[str | None, Option(metavar="SET", help="A book or set to make better.")] = None,
    batch: Annotated[
        str | None, Option(metavar="NAME", help="A scored batch to mine, with a Train and Test of its own.")
    ] = None,
    test_from: Annotated[
        str | None, Option(metavar="TIME", help="With --batch: Test is its rows from this time on.")
    ] = None,
    kind: Annotated[
        str | None,
        Option(
            help="business (the default), model, errors (where the model is wrong), or change (how --batch "
            "differs from Train)."
        ),
    ] = None,
    engine: EngineOption = None,
    target_class: ClassOption = None,
    max_rules: MaxRulesOption = None,
    max_conditions: MaxConditionsOption = None,
    exclude: ExcludeOption = None,
    monotone: MonotoneOption = None,
    value_column: ValueOption = None,
    alert_budget: BudgetOption = None,
    alerts_per_day: PerDayOption = None,
    max_false_positive_rate: FalseRateOption = None,
    settings: SettingsOption = None,
    as_json: JsonOption = False,
    spark: SparkOption = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Mine the rules of a model that is already in the workspace, and publish them as tables."""
    from rulewood_server.cli import render
    from rulewood_server.runtime.workers import MINING, Worker

    config = config_of(locals())
    with Worker(workspace_folder(workspace), MINING, spark) as worker, render.progress_bar() as progress:
        result = worker.call(
            "get_rules",
            progress,
            model=model,
            config=config,
            page=None,
            on_top_of=on_top_of,
            improve=improve,
            batch=batch,
            test_from=test_from,
        )
    if as_json:
        typer.echo(result.model_dump_json())
    else:
        render.show_rules(result)
