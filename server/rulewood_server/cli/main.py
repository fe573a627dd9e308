"""The `rulewood` command."""

import os
import sys

import typer

from rulewood.errors import RulewoodError
from rulewood_server.cli.commands.demo import demo
from rulewood_server.cli.commands.explain import explain
from rulewood_server.cli.commands.export import export
from rulewood_server.cli.commands.manual import test_rule
from rulewood_server.cli.commands.mine import mine
from rulewood_server.cli.commands.models import models
from rulewood_server.cli.commands.prune import prune
from rulewood_server.cli.commands.query import query
from rulewood_server.cli.commands.remove import remove
from rulewood_server.cli.commands.score import score
from rulewood_server.cli.commands.serve import serve
from rulewood_server.cli.commands.tree import tree

app = typer.Typer(
    help="Short IF-THEN rules from a tree model, checked on held-out rows, served over MCP and SQL.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

for command in (demo, mine, query, explain, test_rule, score, export, models, tree, remove, prune, serve):
    app.command()(command)


def main() -> None:
    # LightGBM's threads spin while they wait, which on a busy machine makes training many times slower.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    try:
        app(prog_name="rulewood")
    except (RulewoodError, OSError) as error:
        from rulewood_server.cli import render as terminal

        terminal.say(f"Error: {error}".replace("replace=True", "--replace"), to_stderr=True)
        sys.exit(1)
