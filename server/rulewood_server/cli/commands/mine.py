"""`rulewood mine`."""

import csv
import re
from collections.abc import Callable, Iterator
from dataclasses import MISSING, replace
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any, get_origin

import typer
from typer import Argument, Option

from rulewood.errors import RulewoodError
from rulewood_server.cli.commands.options import (
    JsonOption,
    PickleOption,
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
from rulewood_sql.arguments import Label, offered_arguments

_SENTENCE_END = re.compile(r"(?<=\.) ")


def _parameters() -> Iterator[Parameter]:
    """Yield a Typer parameter for each argument that `AddModelSpec` offers."""
    for field, argument in offered_arguments():
        kind: Any = argument.json_type
        default = None
        repeats = get_origin(kind) in (list, dict)
        if field.default is MISSING and field.default_factory is MISSING:
            default = Parameter.empty
        described = f"{argument.help}{'; may be repeated' * repeats}."
        flags = [argument.flag] if argument.flag else []
        offer = Option(*flags, help=described, metavar=argument.metavar)
        yield Parameter(
            field.name,
            Parameter.KEYWORD_ONLY,
            default=field.default if kind is bool else default,
            annotation=Annotated[
                list[str] if repeats else str if kind == Label else kind,
                Argument(help=described) if field.name == "data" else offer,
            ],
        )


def _with_add_model_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the arguments of `add_model` in place of the command's `**adding`."""
    own = [each for each in signature(command).parameters.values() if each.kind is Parameter.KEYWORD_ONLY]
    parameters = [*_parameters(), *own]
    command.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {each.name: each.annotation for each in parameters}
    return command


@_with_add_model_options
def mine(
    *,
    name: Annotated[str | None, Option(help="The prefix of the tables. Default: from DATA's name.")] = None,
    kind: Annotated[
        str | None, Option(help="business, model or errors. Default: business, or model with no --target.")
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
    allow_pickle: PickleOption = False,
    as_json: JsonOption = False,
    spark: SparkOption = None,
    workspace: WorkspaceOption = None,
    **adding: Any,
) -> None:
    """Add DATA to the workspace, mine its rules, and publish them as tables."""
    from rulewood_server.cli import render
    from rulewood_server.runtime.workers import MINING, Worker

    kind = kind or ("model" if adding["target"] is None else None)
    config = config_of(locals())
    name = _name_from_file(adding["data"]) if name is None else name
    adding["ordered_columns"] = dict(map(_order, adding["ordered_columns"] or ()))
    adding["derive"] = dict(map(_derived, adding["derive"] or ()))
    role = replace(MINING, loads_models=adding["model_file"] is not None)
    with Worker(workspace_folder(workspace), role, spark) as worker, render.progress_bar() as progress:
        added = worker.call("add_model", progress, name=name, allow_pickle=allow_pickle, **adding)
        rules = worker.call("get_rules", progress, model=name, config=config, page=None)
    if as_json:
        render.say(*_unsaid([added.message, *added.model.notes], []), to_stderr=True)
        typer.echo(rules.model_dump_json())
    else:
        render.show_rules(rules, *_unsaid([added.message, *added.model.notes], [rules.message, *rules.notes]))


def _unsaid(lines: list[str], said: list[str]) -> Iterator[str]:
    """Leave out each sentence that is in `said` or in an earlier line. Both calls give the chief warnings."""
    seen = {sentence for line in said for sentence in _SENTENCE_END.split(line)}
    for line in lines:
        sentences = _SENTENCE_END.split(line)
        yield " ".join(sentence for sentence in sentences if sentence not in seen)
        seen.update(sentences)


def _name_from_file(data: Path) -> str:
    from rulewood_sql.workspace import may_name_table

    is_table = may_name_table(str(data)) and not data.exists()
    stem = data.name.rpartition(".")[2] if is_table else Path(data.name.removesuffix(".gz")).stem
    name = "_".join(re.findall("[A-Za-z0-9]+", stem))[:40].rstrip("_")
    return name if name[:1].isalpha() else f"data_{name}".rstrip("_")


def _order(assignment: str) -> tuple[str, list[str]]:
    """The labels are one line of CSV, so one that holds a comma goes in double quotes."""
    name, equals, labels = assignment.partition("=")
    if not equals:
        raise RulewoodError(f"--ordered takes COLUMN=LABELS, such as size=S,M,L, but got {assignment!r}.")
    return name, next(csv.reader([labels], skipinitialspace=True))


def _derived(assignment: str) -> tuple[str, str]:
    name, equals, expression = assignment.partition("=")
    if not equals:
        raise RulewoodError(f"--derive takes NAME=SQL, such as share=amount/income, but got {assignment!r}.")
    return name.strip(), expression.strip()
