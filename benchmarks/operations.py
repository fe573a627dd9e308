"""Every operation on one input, through Python, the command line and MCP."""

import asyncio
import os
import subprocess
import sys
import time

from mcp import Client

from benchmarks.measuring import cost
from benchmarks.server_speed import python
from rulewood_sql import Workspace

WHERE = "x0 > 0.5 AND x1 <= 1"
COUNT = "SELECT count(*) FROM m__rules_fired"


def calls(folder, features):
    """By title: the tool's name and arguments, and the command that does the same."""
    data, batch = str(folder / "rows.parquet"), str(folder / "batch.parquet")
    add = {"name": "m", "data": data, "target": "y", "feature_columns": features}
    mine = ["mine", data, "--target", "y", "--name", "m", *(f"--feature={name}" for name in features)]
    of_model = {"model": "m"}
    return {
        "add_model": ("add_model", add, None),
        "get_rules": ("get_rules", of_model, mine),
        "get_rules, published": ("get_rules", of_model, mine),
        "query": ("query", {"sql": COUNT}, ["query", COUNT]),
        "explain_row": ("explain_row", {**of_model, "row_id": 7}, ["explain", "m", "7"]),
        "test_rule": (
            "test_rule",
            {**of_model, "where": WHERE, "target_class": 1},
            ["test-rule", "m", WHERE, "--class", "1"],
        ),
        "score_data": (
            "score_data",
            {**of_model, "data": batch, "batch": "b"},
            ["score", "m", batch, "--batch", "b"],
        ),
        "export_rules": ("export_rules", {**of_model, "format": "html"}, ["export", "m", "html"]),
        "inspect_tree": ("inspect_tree", of_model, ["tree", "m", "--json"]),
        "remove_model": ("remove_model", {"name": "m", "confirm": True}, ["remove", "m", "--confirm"]),
    }


# A host keeps its server, so these are timed on their second call, after their imports.
REPEATED = {"get_rules, published", "query", "explain_row", "inspect_tree"}


def through_python(folder, features):
    workspace = Workspace(folder / "python")
    for title, (tool, arguments, _) in calls(folder, features).items():
        spent = [cost(getattr(workspace, tool), **arguments) for _ in range(1 + (title in REPEATED))][-1]
        yield title, f"{spent.wall * 1000:,.0f} ({spent.megabytes:,.0f} MB)"


def through_commands(folder, features):
    for title, (_, _, command) in calls(folder, features).items():
        if command:
            line = [sys.executable, "-m", "rulewood_server", *command]
            environment = os.environ | {"RULEWOOD_WORKSPACE": str(folder / "commands")}
            yield (
                title,
                f"{cost(subprocess.run, line, env=environment, check=True, capture_output=True).wall * 1000:,.0f}",
            )


def through_mcp(folder, features):
    async def run():
        timed = {}
        server = ("serve", "--workspace", str(folder / "mcp"), "--data-dir", str(folder), "--wait", "900")
        async with Client(python("-m", "rulewood_server", *server)) as client:
            await client.list_tools()
            await asyncio.sleep(3)
            for title, (tool, arguments, _) in calls(folder, features).items():
                for _ in range(1 + (title in REPEATED)):
                    started = time.perf_counter()
                    answer = await client.call_tool(tool, arguments)
                    assert not answer.is_error, answer.content
                timed[title] = f"{(time.perf_counter() - started) * 1000:,.0f}"
        return timed

    return asyncio.run(run()).items()


INTERFACES = {"Python": through_python, "command line": through_commands, "MCP": through_mcp}
