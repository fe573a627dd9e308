"""The `rulewood` command."""

import os
import shlex
import sys
from typing import Annotated

import typer

from rulewood import __version__
from rulewood.errors import Keyword, RulewoodError, is_out_of_memory
from rulewood_server.cli.commands.books import save_rules
from rulewood_server.cli.commands.demo import demo
from rulewood_server.cli.commands.explain import explain
from rulewood_server.cli.commands.export import export
from rulewood_server.cli.commands.manual import test_rule
from rulewood_server.cli.commands.mine import mine
from rulewood_server.cli.commands.models import models
from rulewood_server.cli.commands.prune import prune
from rulewood_server.cli.commands.query import query
from rulewood_server.cli.commands.remove import remove
from rulewood_server.cli.commands.review import review
from rulewood_server.cli.commands.rules import rules
from rulewood_server.cli.commands.samples import samples
from rulewood_server.cli.commands.score import score
from rulewood_server.cli.commands.serve import serve
from rulewood_server.cli.commands.tree import tree
from rulewood_sql.arguments import offered_arguments

app = typer.Typer(
    help="Short IF-THEN rules from a tree model, checked on held-out rows, served over MCP and SQL.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        typer.echo(f"rulewood {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


for command in (
    demo,
    samples,
    mine,
    rules,
    query,
    explain,
    test_rule,
    save_rules,
    review,
    score,
    export,
    models,
    tree,
    remove,
    prune,
    serve,
):
    app.command()(command)


def main() -> None:
    # LightGBM's threads spin while they wait, which on a busy machine makes training many times slower.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # So do NumPy's and SciPy's, from their import on.
    try:
        app(prog_name="rulewood")
    except Exception as error:
        if not isinstance(error, RulewoodError | OSError) and not is_out_of_memory(error):
            raise
        from rulewood_server.cli.render import say
        from rulewood_server.runtime.workers import user_error

        say(f"Error: {user_error('The command', error).message(_as_option)}", to_stderr=True)
        sys.exit(1)


def _as_option(argument: Keyword) -> str:
    # Errors name only add_model's `exclude_columns`. That of get_rules is --exclude.
    flags = {field.name: offered.flag for field, offered in offered_arguments()}
    flags["column_names"] = "--column-name"
    option = flags.get(argument.name) or f"--{argument.name.replace('_', '-')}"
    if argument.value is True:
        return option
    if isinstance(argument.value, dict):
        return _as_option(
            argument._replace(value=[f"{name}={text}" for name, text in argument.value.items()])
        )
    values = argument.value if isinstance(argument.value, list) else [argument.value]
    return " ".join(f"{option} {shlex.quote(str(value))}" for value in values)
