"""The `rulewood` command. Each command imports what it needs itself, so that `serve` starts quickly."""

import json
import os
import re
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from rulewood.errors import RulewoodError

app = typer.Typer(
    help="Short IF-THEN rules from a tree model, checked on held-out rows, served over MCP and SQL.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

WorkspaceOption = Annotated[
    Path | None,
    Option(envvar="RULEWOOD_WORKSPACE", help="Where models and rules are kept. Default: your data folder."),
]
JsonOption = Annotated[bool, Option("--json", help="Print JSON in place of tables.")]
PickleOption = Annotated[
    bool, Option("--allow-pickle", help="Load pickle and joblib models, which can run any code.")
]

DEMO_TITLE = "Breast Cancer Wisconsin (Wolberg, Street and Mangasarian), as shipped with scikit-learn"


@app.command()
def demo(
    workspace: Annotated[
        Path | None, Option(envvar="RULEWOOD_WORKSPACE", help="Keep the result here. Default: keep nothing.")
    ] = None,
) -> None:
    """Mine rules from a real table, then query them in SQL."""
    from rulewood_server import terminal
    from rulewood_sql import Workspace

    with ExitStack() as stack:
        store = Workspace(_folder(workspace or Path(stack.enter_context(tempfile.TemporaryDirectory()))))
        with terminal.progress_bar() as progress:
            from sklearn.datasets import load_breast_cancer

            tumours = load_breast_cancer(as_frame=True)
            rows = tumours.data.assign(diagnosis=tumours.target_names[tumours.target])
            added = store.add_model("demo", rows, "diagnosis", positive_label="malignant", progress=progress)
            rules = store.get_rules("demo", max_rules=5, max_conditions=3, progress=progress)
        terminal.say(DEMO_TITLE, added.message)
        terminal.show_rules(rules)
        if rules.example_query:
            terminal.show_answer(store.query(rules.example_query))


@app.command()
def mine(
    data: Annotated[Path, Argument(help="Labelled rows, as CSV or Parquet.")],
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
    class_label: Annotated[
        list[str] | None, Option(metavar="LABEL", help="Once for each class, in the model's order.")
    ] = None,
    missing_value: Annotated[float | None, Option(help="The missing= that XGBoost was fitted with.")] = None,
    model_saw_rows: Annotated[bool, Option(help="Whether the model may have been fitted on DATA.")] = True,
    replace: Annotated[bool, Option("--replace", help="Replace other content under this name.")] = False,
    allow_pickle: PickleOption = False,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Add DATA to the workspace, mine its rules, and publish them as tables."""
    from rulewood_server import terminal
    from rulewood_server.pages import all_pages
    from rulewood_server.validation import rules_config
    from rulewood_sql.workers import MINING, Worker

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
    with Worker(_folder(workspace), MINING) as worker, terminal.progress_bar() as progress:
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
            class_labels=class_label or None,
            missing_value=missing_value,
            model_saw_rows=model_saw_rows,
            replace=replace,
            allow_pickle=allow_pickle,
        )
        rules = all_pages(
            lambda page: worker.call("get_rules", progress, model=name, config=config, page=page)
        )
    terminal.say(added.message, *added.model.notes, to_stderr=as_json)
    if as_json:
        typer.echo(rules.model_dump_json())
    else:
        terminal.show_rules(rules)


@app.command()
def query(
    sql: Annotated[str, Argument(help="One read-only DuckDB statement.")],
    max_rows: Annotated[int, Option(help="The most rows to print.")] = 1000,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Run SQL on the published tables."""
    from rulewood_server import terminal
    from rulewood_sql.workers import QUERIES, Worker

    with Worker(_folder(workspace), QUERIES) as worker:
        answer = worker.call("query", sql=sql, max_rows=max_rows)
    if as_json:
        typer.echo(answer.model_dump_json())
    else:
        terminal.show_answer(answer)


@app.command()
def models(
    name: Annotated[str | None, Argument(help="Also show this model's columns and classes.")] = None,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """List the models, their rule sets and their tables."""
    from rulewood_server import terminal
    from rulewood_sql import Workspace

    listed = Workspace(_folder(workspace)).list_models(name)
    if as_json:
        typer.echo(listed.model_dump_json())
    else:
        terminal.show_models(listed)


@app.command()
def tree(
    model: Annotated[str, Argument(help="The model's name in the workspace.")],
    number: Annotated[int, Argument(help="Which tree, from 0.")] = 0,
    node: Annotated[int | None, Option(help="Show this node's ranges, path and neighbours.")] = None,
    depth: Annotated[int | None, Option(min=0, help="Cut the diagram at this depth.")] = None,
    dot: Annotated[bool, Option("--dot", help="Print the diagram as Graphviz DOT.")] = False,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Draw one of a model's trees, or describe one of its nodes."""
    from rulewood_server import terminal
    from rulewood_sql import Workspace

    draws = node is None and not as_json
    if not draws and (dot or depth is not None):
        raise typer.BadParameter("--dot and --depth are for the diagram, so not for --node or --json.")
    store = Workspace(_folder(workspace))
    if draws:
        chosen = store.tree(model, number)
        # Names and labels come with their control codes escaped.
        typer.echo(chosen.to_dot(depth) if dot else chosen.to_text(depth))
    elif as_json:
        typer.echo(store.inspect_tree(model, number, node=node, page=None).model_dump_json())
    else:
        terminal.show_node(store.inspect_tree(model, number, node=node, page=None))


@app.command()
def serve(
    data_dir: Annotated[
        list[Path] | None,
        Option(
            metavar="DIR", help="A folder that tools may read; may be repeated. Default: WORKSPACE/inbox."
        ),
    ] = None,
    allow_pickle: PickleOption = False,
    # Some hosts give up on a call after a minute.
    wait: Annotated[float, Option(min=0, help="Seconds after which a long call answers 'running'.")] = 40,
    workspace: WorkspaceOption = None,
) -> None:
    """Serve MCP over standard input and output."""
    from rulewood_server.server import serve_stdio
    from rulewood_server.service import Service

    serve_stdio(Service(_folder(workspace), data_dir or (), allow_pickle=allow_pickle, wait_s=wait))


def main() -> None:
    # LightGBM's threads spin while they wait, which on a busy machine makes training many times slower.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    try:
        app(prog_name="rulewood")
    except (RulewoodError, OSError) as error:
        from rulewood_server import terminal

        terminal.say(f"Error: {error}".replace("replace=True", "--replace"), to_stderr=True)
        sys.exit(1)


def _folder(workspace: Path | None) -> Path:
    if workspace is None:
        from platformdirs import user_data_path

        return user_data_path("rulewood", appauthor=False)
    return workspace.expanduser().absolute()


def _name_from_file(data: Path) -> str:
    stem = Path(data.name.removesuffix(".gz")).stem
    name = "_".join(re.findall("[A-Za-z0-9]+", stem))[:40].rstrip("_")
    return name if name[:1].isalpha() else f"data_{name}".rstrip("_")


def _setting(assignment: str) -> tuple[str, Any]:
    name, equals, value = assignment.partition("=")
    if not equals:
        raise RulewoodError(f"--set takes NAME=VALUE, such as min_support=50, but got {assignment!r}.")
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value
