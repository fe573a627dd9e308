"""The CPU time of every operation on one input, through Python, the command line, MCP and SQL.

Each interface yields an operation's title, its seconds, and its peak megabytes if they are known.
"""

import asyncio
import os
import subprocess
import sys

import duckdb
import numpy as np
import pandas as pd
from mcp import Client

from benchmarks.measuring import cost, family_cpu
from benchmarks.server_speed import python
from rulewood_sql import Workspace

WHERE = "x0 > 0.5 AND x1 <= 1"
BOOK = [f"x{at % 8} > {1 + at / 10} AND x{(at + 3) % 8} <= 0" for at in range(20)]
COUNT = "SELECT count(*) FROM m__rules_fired"
FORMATS = ("sql", "python", "dbt", "pmml", "jsonlogic", "json", "csv")
VIEWS = {
    "rules_fired, by rule": "SELECT rule_id, count(*) FROM m__rules_fired GROUP BY ALL",
    "decisions, by set": "SELECT ruleset_id, count_if(flagged) FROM m__decisions GROUP BY ALL",
    "reasons, by code": "SELECT ruleset_id, code, count(*) FROM m__reasons GROUP BY ALL",
    **{
        f"{view}, one row": f"FROM m__{view} WHERE row_id = 7"
        for view in ("rules_fired", "decisions", "reasons")
    },
}


def write_rows(folder, X, y):
    """Give the rows half a year of times, and the batch the next month's. Its shift gives drift something to find."""
    random = np.random.default_rng(0)

    def write(name, rows, first_day, n_days):
        days = first_day + n_days * np.arange(len(rows)) / len(rows)
        times = pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D").round("s")
        rows.assign(at=times, region=random.choice([*"NESW"], len(rows))).to_parquet(folder / name)

    write("rows.parquet", X.assign(y=y), 0, 180)
    write("batch.parquet", X.assign(y=y, x0=X.x0 + 1)[: len(X) // 10], 180, 30)


def calls(folder, features):
    """By title: the tool, its arguments, and the same as a command. Each call may need those before it."""
    data, batch = str(folder / "rows.parquet"), str(folder / "batch.parquet")
    add = {"name": "m", "data": data, "target": "y", "feature_columns": features, "time_column": "at"}
    mine = ["mine", data, "--target=y", "--name=m", "--time-column=at"]
    mine += [f"--feature={name}" for name in features]
    book = [{"where": each} for each in BOOK]
    save = ["save-rules", "m", "live", "--class=1", *(f"--rule={each}" for each in BOOK)]

    def call(tool, command, **arguments):
        return tool, {"model": "m", **arguments}, command

    def options(asked):
        return [f"--{name.replace('_', '-')}={value}" for name, value in asked.items()]

    def rules(settings=(), **asked):
        others = [f"--set={name}={value}" for name, value in dict(settings).items()]
        return call("get_rules", ["rules", "m", *options(asked), *others], **asked, **dict(settings))

    def review(**asked):
        return call("review_rules", ["review", "m", "live", *options(asked)], ruleset_id="live", **asked)

    def export(form, **asked):
        return call("export_rules", ["export", "m", form, *options(asked)], format=form, **asked)

    def test_rule(*flags, **asked):
        command = ["test-rule", "m", WHERE, "--class=1", *flags]
        return call("test_rule", command, where=WHERE, target_class=1, **asked)

    def remove(*flags, **asked):
        return "remove_model", {"name": "m", "confirm": True, **asked}, ["remove", "m", "--confirm", *flags]

    return {
        "add_model": ("add_model", add | {"exclude_columns": ["region"]}, None),
        "get_rules": call("get_rules", [*mine, "--exclude=region"]),
        "get_rules, published": rules(),
        "list_models": ("list_models", {"name": "m"}, ["models", "m"]),
        "query": ("query", {"sql": COUNT}, ["query", COUNT]),
        "explain_row": call("explain_row", ["explain", "m", "7"], row_id=7),
        "inspect_tree": call("inspect_tree", ["tree", "m", "--json"]),
        "test_rule": test_rule(),
        "test_rule, kept": test_rule("--keep", keep=True),
        "a scorecard": rules({"target_class": 1}, engine="scorecard"),
        "a classic card": rules({"target_class": 1, "max_conditions": 1}, engine="scorecard"),
        "save_rules, 20 rules": call("save_rules", save, name="live", rules=book, target_class=1),
        "review_rules": review(),
        "review_rules, against": review(against="manual"),
        "score_data": call("score_data", ["score", "m", batch, "--batch=b"], data=batch, batch="b"),
        "review_rules, backtest": review(period="week"),
        "the report": export("html"),
        **{f"export {form}": export(form, ruleset_id="live") for form in FORMATS},
        "export points_csv": export("points_csv"),
        "get_rules, improve": rules(improve="live"),
        "get_rules, on_top_of": rules(on_top_of="live"),
        "get_rules, batch": rules(batch="b"),
        "get_rules, kind errors": rules({"target_class": 1}, kind="errors"),
        "get_rules, kind change": rules(kind="change", batch="b"),
        "remove_model, a book": remove("--book=manual", book="manual"),
        "remove_model": remove(),
        "protected: add_model": ("add_model", add | {"protected_columns": ["region"]}, None),
        "protected: get_rules": call("get_rules", [*mine, "--protected=region"]),
        "protected: save_rules": call("save_rules", save, name="live", rules=book, target_class=1),
    }


# These are asked again and again, so they are timed after a first call.
REPEATED = {"get_rules, published", "list_models", "query", "explain_row", "inspect_tree"}
# Another process's CPU time is known only to a hundredth of a second.
REPEATS = 20


def through_python(folder, features):
    workspace = Workspace(folder / "python")
    for title, (tool, arguments, _) in calls(folder, features).items():
        if title == "remove_model":
            yield from through_sql(workspace.database)
        spent = [cost(getattr(workspace, tool), **arguments) for _ in range(1 + (title in REPEATED))][-1]
        yield title, spent.cpu, spent.megabytes


def through_sql(database):
    """As an analyst's own DuckDB reads the file, with every set above published."""
    with duckdb.connect(database, read_only=True) as connection:
        for title, sql in VIEWS.items():
            spent = cost(lambda sql=sql: connection.execute(sql).fetchall())
            yield f"SQL: {title}", spent.cpu, spent.megabytes


def through_commands(folder, features):
    environment = os.environ | {"RULEWOOD_WORKSPACE": str(folder / "commands")}
    # Without bytecode, which an installed package has, each command would compile pandas again.
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    for title, (_, _, command) in calls(folder, features).items():
        if command:
            line = [sys.executable, "-m", "rulewood_server", *command]
            for _ in range(1 + (title in REPEATED)):
                before = family_cpu()
                subprocess.run(line, env=environment, check=True, capture_output=True)
            yield title, family_cpu() - before, None


async def cpu_per_call(client, tool, arguments, repeats):
    """Of the client, the server and its workers together."""
    before = family_cpu()
    for _ in range(repeats):
        answer = await client.call_tool(tool, arguments)
        assert not answer.is_error, answer.content
    return (family_cpu() - before) / repeats


def through_mcp(folder, features):
    async def run():
        timed = []
        server = ("serve", "--workspace", str(folder / "mcp"), "--data-dir", str(folder), "--wait", "900")
        async with Client(python("-m", "rulewood_server", *server)) as client:
            await client.list_tools()
            await asyncio.sleep(3)
            for title, (tool, arguments, _) in calls(folder, features).items():
                spent = await cpu_per_call(client, tool, arguments, 1)
                if title in REPEATED:
                    spent = await cpu_per_call(client, tool, arguments, REPEATS)
                timed.append((title, spent, None))
        return timed

    return asyncio.run(run())


INTERFACES = {"python": through_python, "commands": through_commands, "mcp": through_mcp}
