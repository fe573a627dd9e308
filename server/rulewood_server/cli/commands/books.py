"""`rulewood save-rules`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from rulewood_server.cli.commands.options import JsonOption, SparkOption, WorkspaceOption, workspace_folder

Names = list[str] | None


def save_rules(
    model: Annotated[str, Argument(help="The model's name in the workspace.")],
    name: Annotated[str, Argument(help="The book's name.")],
    file: Annotated[Path | None, Argument(help="Its rules, as CSV, Excel, JSON or SQL.")] = None,
    rule: Annotated[Names, Option(metavar="[NAME:] SQL", help="A rule to add, or to change by name.")] = None,
    action: Annotated[Names, Option(metavar="NAME=ACTION", help="A rule's action; allow exempts.")] = None,
    from_ruleset: Annotated[Names, Option(help="A set or book to start from. Repeat to combine.")] = None,
    keep_first: Annotated[int | None, Option(help="Keep only so many of the first rules.")] = None,
    drop: Annotated[Names, Option(help="A rule to leave out, by name, id or place.")] = None,
    order: Annotated[Names, Option(help="A rule to put first. Repeat for the next.")] = None,
    target_class: Annotated[str | None, Option("--class", help="Default: the positive class.")] = None,
    weight_column: Annotated[str | None, Option(help="How many rows each row stands for.")] = None,
    value_column: Annotated[str | None, Option(help="What catching each positive row is worth.")] = None,
    gain_per_tp: Annotated[float | None, Option(help="Gained for each positive row that is flagged.")] = None,
    cost_per_fp: Annotated[float | None, Option(help="Lost for each other row that is flagged.")] = None,
    as_json: JsonOption = False,
    spark: SparkOption = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Store the next version of a rule book, and publish it. With only edits, its latest version is edited."""
    from rulewood_server.cli import render
    from rulewood_sql.workspace import Workspace

    only_edits = not (file or from_ruleset or rule)
    saved = Workspace(workspace_folder(workspace), spark=spark).save_rules(
        model,
        name,
        _written(rule or [], action or []) or None,
        file=file,
        from_ruleset=name if action and only_edits else from_ruleset,
        keep_first=keep_first,
        drop=drop,
        order=order,
        target_class=target_class,
        weight_column=weight_column,
        value_column=value_column,
        gain_per_tp=gain_per_tp,
        cost_per_fp=cost_per_fp,
    )
    if as_json:
        typer.echo(saved.model_dump_json())
    else:
        render.show(saved)


def _written(rules: list[str], actions: list[str]) -> list[dict[str, str]]:
    if wrong := [each for each in actions if "=" not in each]:
        raise typer.BadParameter(f"Write NAME=ACTION, not {wrong[0]!r}.", param_hint="--action")
    action_of = {name.strip(): action for name, _, action in (each.rpartition("=") for each in actions)}
    written = []
    for text in rules:
        name, colon, where = text.partition(":")
        # A colon in SQL is doubled for a cast, or stands within quotes or brackets.
        if not colon or where.startswith(":") or set(name) & set("'\"[{("):
            written.append({"where": text})
        else:
            action = {"action": action_of.pop(name.strip())} if name.strip() in action_of else {}
            written.append({"name": name, "where": where, **action})
    return written + [{"name": name, "action": action} for name, action in action_of.items()]
