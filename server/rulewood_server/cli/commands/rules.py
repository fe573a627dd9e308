"""`rulewood rules`."""

from typing import Annotated

import typer
from typer import Argument, Option

from rulewood_server.cli.commands.mine import setting_of
from rulewood_server.cli.commands.options import (
    FalseRateOption,
    JsonOption,
    PerDayOption,
    SettingsOption,
    SparkOption,
    WorkspaceOption,
    workspace_folder,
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
    engine: Annotated[list[str] | None, Option(metavar="NAME", help="An engine; may be repeated.")] = None,
    max_rules: Annotated[int | None, Option(help="In each rule set.")] = None,
    value_column: Annotated[str | None, Option(help="What catching each positive row is worth.")] = None,
    alert_budget: Annotated[
        float | None, Option(help="The most Train rows to flag: a share such as 0.02, or a count.")
    ] = None,
    alerts_per_day: PerDayOption = None,
    max_false_positive_rate: FalseRateOption = None,
    settings: SettingsOption = None,
    as_json: JsonOption = False,
    spark: SparkOption = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Mine the rules of a model that is already in the workspace, and publish them as tables."""
    from rulewood_server.cli import render
    from rulewood_server.runtime.validation import rules_config
    from rulewood_server.runtime.workers import MINING, Worker

    common = {
        "kind": kind,
        "engine": engine[0] if engine and len(engine) == 1 else engine or None,
        "max_rules": max_rules,
        "value_column": value_column,
        "alert_budget": alert_budget,
        "alerts_per_day": alerts_per_day,
        "max_false_positive_rate": max_false_positive_rate,
    }
    config = rules_config(common, dict(map(setting_of, settings or ())))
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
