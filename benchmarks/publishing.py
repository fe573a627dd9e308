"""CPU time to publish or remove one model beside others, and to read the published rules of many classes."""

import asyncio
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from mcp import Client
from sklearn.tree import DecisionTreeClassifier

from benchmarks.inputs import numbers
from benchmarks.measuring import cost, show
from benchmarks.operations import cpu_per_call
from benchmarks.server_speed import python
from rulewood.durable import sync
from rulewood_sql import Workspace
from rulewood_sql.operations.publishing import publish
from rulewood_sql.store.folder import Store

REPEATS = 4


def add(workspace, name, n_rows):
    X = pd.DataFrame(np.random.default_rng(n_rows).random((n_rows, 10))).add_prefix("x")
    y = (X["x0"] + X["x1"] * X["x2"] > 0.9).astype(int)
    model = DecisionTreeClassifier(max_depth=5, random_state=0).fit(X[:1000], y[:1000])
    workspace.add_model(name, X.assign(y=y), "y", model=model, model_saw_rows=False)


def workspaces(folder):
    alone, many, large = (Workspace(folder / name) for name in ("alone", "many", "large"))
    for workspace in (alone, many, large):
        add(workspace, "own", 5000)
        for max_rules in (9, 10):
            workspace.get_rules("own", max_rules=max_rules)
    add(large, "neighbour", 1_000_000)
    add(alone, "loading", 2000)
    alone.remove_model("loading")  # So that no timed removal pays for the imports.
    # Each name has tables of its own, so one publication of 50 names fills the file as 50 calls would.
    store = Store(many.folder)
    with store.locked() as catalog:
        others = [catalog.models[0].model_copy(update={"name": f"other{n}"}) for n in range(50)]
        publish(store, catalog, catalog.model_copy(update={"models": (*catalog.models, *others)}))
    return {"Alone": alone, "50 other models": many, "A million-row neighbour": large}


def copy(file):
    """As publishing must: flushed to the disk, and in place of the last copy."""
    sync(written := shutil.copyfile(file, file.with_name("written")))
    written.replace(file.with_name("copy"))


def beside_others():
    with tempfile.TemporaryDirectory() as folder:
        cases = workspaces(Path(folder))
        times = {name: [] for name in cases}
        for repeat in range(REPEATS):
            for name, workspace in cases.items():
                # The two cached answers take turns, so that each call publishes and none mines.
                publishing = cost(workspace.get_rules, "own", max_rules=9 + repeat % 2)
                times[name].append((publishing.cpu, cost(copy, workspace.database).cpu))
        rows, alone = {}, {}
        for name, workspace in cases.items():
            publishing, copying = np.median(times[name], axis=0)
            row = {
                "File, MB": f"{workspace.database.stat().st_size / 1e6:.0f}",
                "Copy, ms": f"{copying * 1000:.0f}",
            }
            for title, cpu in {
                "Publish": publishing,
                "Remove": cost(workspace.remove_model, "own").cpu,
            }.items():
                row[f"{title}, ms"] = f"{cpu * 1000:.0f}"
                row[f"{title} / (alone + copy)"] = f"{cpu / (alone.setdefault(title, cpu) + copying):.2f}"
            rows[name] = row
        show("Beside", rows)


async def through_mcp(folder):
    async with Client(python("-m", "rulewood_server", "serve", "--workspace", folder)) as client:
        # This waits for the workers to warm up, which would otherwise be counted.
        await client.call_tool("get_rules", {"model": "m", "max_rules": 1, "target_class": 1})
        await client.call_tool("query", {"sql": "SELECT 1"})
        await client.call_tool("get_rules", {"model": "m"})
        await asyncio.sleep(10)
        return await cpu_per_call(client, "get_rules", {"model": "m"}, 200)


def many_classes():
    rows = {"Through MCP": {}, "In Python": {}, "In Python, first after a change": {}}
    for n_classes in (2, 50):
        X, y = numbers(10_000, 20, n_classes=n_classes, n_clusters_per_class=1)
        with tempfile.TemporaryDirectory() as folder:
            workspace = Workspace(folder)
            workspace.add_model("m", X.assign(y=y), "y")
            workspace.get_rules("m")
            pairs = []
            for _ in range(20):
                Path(folder, "catalog.json").touch()  # As any change of the workspace does.
                pairs.append([cost(workspace.get_rules, "m").cpu for _ in range(2)])
            first, again = np.median(pairs, axis=0)
            for row, cpu in zip(rows.values(), (asyncio.run(through_mcp(folder)), again, first), strict=True):
                row[f"{n_classes} classes, ms"] = round(cpu * 1000, 2)
    for row in rows.values():
        row["Ratio"] = f"{row['50 classes, ms'] / row['2 classes, ms']:.1f}"
    show("A published get_rules", rows)


if __name__ == "__main__":
    beside_others()
    many_classes()
