"""`rulewood mine`."""

import csv
import json
import re
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from rulewood.errors import RulewoodError
from rulewood_server.cli.commands.options import JsonOption, PickleOption, WorkspaceOption, workspace_folder


def mine(
    data: Annotated[
        Path,
        Argument(
            help="Labelled rows: CSV, Parquet (also a folder or glob), JSONL, book.xlsx#Sheet or db.duckdb#table."
        ),
    ],
    target: Annotated[str, Option(help="The column of labels, or a condition: 'price > 500000'.")],
    model: Annotated[Path | None, Option(help="A saved tree model. Default: train LightGBM.")] = None,
    holdout: Annotated[Path | None, Option(help="The Test rows. Default: split DATA.")] = None,
    name: Annotated[str | None, Option(help="The prefix of the tables. Default: from DATA's name.")] = None,
    kind: Annotated[str | None, Option(help="business (default) or model.")] = None,
    engine: Annotated[
        list[str] | None, Option(metavar="NAME", help="An engine; may be repeated. Default: all.")
    ] = None,
    target_class: Annotated[str | None, Option("--class", help="The class to find rules for.")] = None,
    max_rules: Annotated[int | None, Option(help="In each rule set.")] = None,
    max_conditions: Annotated[int | None, Option(help="In each rule.")] = None,
    exclude: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="A column that no rule may use; may be repeated.")
    ] = None,
    value_column: Annotated[str | None, Option(help="What catching each positive row is worth.")] = None,
    alert_budget: Annotated[
        float | None,
        Option(help="The most Train rows that a set may flag: a share such as 0.02, or a count."),
    ] = None,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="Any other setting; may be repeated.")
    ] = None,
    positive_label: Annotated[str | None, Option(help="Which of two classes is the positive one.")] = None,
    id_column: Annotated[str | None, Option(help="A column that names rows, and is never mined.")] = None,
    group_column: Annotated[str | None, Option(help="The split keeps each of its groups together.")] = None,
    time_column: Annotated[str | None, Option(help="The latest half by this column is Test.")] = None,
    split_column: Annotated[str | None, Option(help="A column that marks rows train or test.")] = None,
    test_value: Annotated[str | None, Option(help="The split column's mark for Test, such as 1.")] = None,
    drop: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="A column to keep out of training too; may be repeated."),
    ] = None,
    feature: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="An id-like column to train on; may be repeated.")
    ] = None,
    ordered: Annotated[
        list[str] | None,
        Option(metavar="COLUMN=A,B,C", help="A column's labels, lowest first; may be repeated."),
    ] = None,
    class_label: Annotated[
        list[str] | None, Option(metavar="LABEL", help="Once for each class, in the model's order.")
    ] = None,
    missing_value: Annotated[float | None, Option(help="The missing= that XGBoost was fitted with.")] = None,
    model_saw_rows: Annotated[bool, Option(help="Whether the model may have been fitted on DATA.")] = True,
    sample_rows: Annotated[int | None, Option(help="For a folder or glob: the rows to search on.")] = None,
    replace: Annotated[bool, Option("--replace", help="Replace other content under this name.")] = False,
    allow_pickle: PickleOption = False,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Add DATA to the workspace, mine its rules, and publish them as tables."""
    from rulewood_server.cli import render as terminal
    from rulewood_server.cli.pages import all_pages
    from rulewood_server.runtime.validation import rules_config
    from rulewood_server.runtime.workers import MINING, Worker

    common = {
        "kind": kind,
        "engine": engine[0] if engine and len(engine) == 1 else engine or None,
        "target_class": target_class,
        "max_rules": max_rules,
        "max_conditions": max_conditions,
        "exclude_columns": exclude or None,
        "value_column": value_column,
        "alert_budget": alert_budget,
    }
    config = rules_config(common, dict(map(_setting, settings or ())))
    name = _name_from_file(data) if name is None else name
    with Worker(workspace_folder(workspace), MINING) as worker, terminal.progress_bar() as progress:
        added = worker.call(
            "add_model",
            progress,
            name=name,
            data=data,
            target=target,
            model_file=model,
            holdout=holdout,
            positive_label=positive_label,
            id_column=id_column,
            group_column=group_column,
            time_column=time_column,
            split_column=split_column,
            test_value=test_value,
            exclude_columns=drop or (),
            feature_columns=feature or None,
            ordered_columns=dict(map(_order, ordered or ())),
            class_labels=class_label or None,
            missing_value=missing_value,
            model_saw_rows=model_saw_rows,
            sample_rows=sample_rows,
            replace=replace,
            allow_pickle=allow_pickle,
        )
        rules = all_pages(
            lambda page: worker.call("get_rules", progress, model=name, config=config, page=page)
        )
    if as_json:
        terminal.say(added.message, *added.model.notes, to_stderr=True)
        typer.echo(rules.model_dump_json())
    else:
        terminal.show_rules(rules, added.message, *added.model.notes)


def _name_from_file(data: Path) -> str:
    stem = Path(data.name.removesuffix(".gz")).stem
    name = "_".join(re.findall("[A-Za-z0-9]+", stem))[:40].rstrip("_")
    return name if name[:1].isalpha() else f"data_{name}".rstrip("_")


def _order(assignment: str) -> tuple[str, list[str]]:
    """The labels are one line of CSV, so one that holds a comma goes in double quotes."""
    name, equals, labels = assignment.partition("=")
    if not equals:
        raise RulewoodError(f"--ordered takes COLUMN=LABELS, such as size=S,M,L, but got {assignment!r}.")
    return name, next(csv.reader([labels], skipinitialspace=True))


def _setting(assignment: str) -> tuple[str, Any]:
    name, equals, value = assignment.partition("=")
    if not equals:
        raise RulewoodError(f"--set takes NAME=VALUE, such as min_support=50, but got {assignment!r}.")
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value
