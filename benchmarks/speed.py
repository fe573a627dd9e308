"""Time and peak memory of every engine, model family and operation, on inputs of every awkward shape.

Run: python -m benchmarks.speed [PART]... [--input NAME]... [--through INTERFACE]...
"""

import argparse
import asyncio
import os
import shutil
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import duckdb
from mcp import Client
from threadpoolctl import threadpool_limits

from benchmarks import server_speed
from benchmarks.inputs import INPUTS, families, fit_forest, numbers
from benchmarks.measuring import cost, show
from benchmarks.operations import INTERFACES, write_rows
from benchmarks.tables import DATA, fit_model
from rulewood import RulesConfig, mine_rules, read_model
from rulewood.config import ENGINES
from rulewood_sql import Workspace

MINERS = ("positive_miner", "sequential", "scorecard")


@cache
def fitted(name):
    make, fit = INPUTS[name]
    X, y = make()
    return X, y, cost(fit, X, y)


def mined(model, X, y, engine, **settings):
    return cost(
        mine_rules, model, X, y, config=RulesConfig(**{"engine": engine, "class_workers": 1, **settings})
    )


def compile_kernels():
    X, y = numbers(7_000, 15)
    mined(fit_model(X, y), X, y, ENGINES)


def engines(inputs):
    rows = {name: {} for name in ("Fitting the model, s", *ENGINES)}
    for name in inputs:
        X, y, fit = fitted(name)
        rows["Fitting the model, s"][name] = f"{fit.cpu:.2f}"
        for engine in ENGINES:
            spent = mined(fit.result, X, y, engine)
            assert not any(outcome.failed for outcome in spent.result.outcomes), spent.result.outcomes
            rows[engine][name] = f"{spent.cpu / fit.cpu:.2f} ({spent.megabytes:,.0f} MB)"
            print(name, engine, rows[engine][name], file=sys.stderr)
    show("CPU / fit", rows)


def model_families(inputs):
    X, y = numbers(30_000, 20, weights=[0.8])
    rows = {}
    for name, model in families().items():
        fit = cost(model.fit, X, y)
        spent = {"read_model": cost(read_model, model, X), **{e: mined(model, X, y, e) for e in MINERS}}
        rows[name] = {title: f"{each.cpu / fit.cpu:.2f}" for title, each in spent.items()}
    show("30,000 x 20, CPU / fit", rows)


def cores(inputs):
    X, y, fit = fitted("large")
    rows = {}
    for engine in MINERS:
        one, two = (
            min(mined(fit.result, X, y, engine, class_workers=n).wall for _ in range(3)) for n in (1, 2)
        )
        rows[engine] = {"Two cores against one": f"{one / two:.2f}"}
    show("1M x 30", rows)


def growth(inputs):
    def with_forest(trees):
        X, y = numbers(5_000, 20, flip_y=0.1)
        return fit_forest(X, y, trees), X, y

    def of(name, part=slice(None), columns=slice(None)):
        X, y, fit = fitted(name)
        X, y = X.iloc[part, columns], y.iloc[part]
        return fit.result if X.shape == fitted(name)[0].shape else fit_model(X, y), X, y

    pairs = {
        "100,000 to 1M rows": (of("large", slice(100_000)), of("large")),
        "100 to 1,000 columns": (of("wide", columns=slice(100)), of("wide")),
        "50 to 500 unpruned trees": (with_forest(50), with_forest(500)),
    }
    rows = {}
    for title, pair in pairs.items():
        costs = {engine: [mined(*case, engine, max_trees=None) for case in pair] for engine in MINERS}
        rows[title] = {
            e: f"{b.cpu / a.cpu:.1f} ({a.megabytes:.0f} to {b.megabytes:.0f} MB)"
            for e, (a, b) in costs.items()
        }
    show("Ten times as much: CPU ratio", rows)


def operations(inputs, interfaces=tuple(INTERFACES)):
    tables = {interface: {} for interface in interfaces}
    for name in inputs:
        if name != "forest":  # The workspace trains its own model, so this would repeat "small".
            X, y, fit = fitted(name)
            with tempfile.TemporaryDirectory() as folder:
                write_rows(Path(folder), X, y)
                for interface, rows in tables.items():
                    for title, cpu, peak in INTERFACES[interface](
                        Path(folder), list(X.select_dtypes("category"))
                    ):
                        memory = "" if peak is None else f", {peak:,.0f} MB"
                        cell = f"{cpu * 1000:,.0f} ({cpu / fit.cpu:.2f}{memory})"
                        rows.setdefault(title, {})[name] = cell
                        print(name, interface, title, cell, file=sys.stderr)
    for interface, rows in tables.items():
        show(f"{interface}: CPU ms (over the model's fit)", rows)


def publishing(inputs):
    X, y, fit = fitted("large")
    with tempfile.TemporaryDirectory() as folder:
        workspace = Workspace(folder)
        workspace.add_model("m", X.assign(y=y), "y", model=fit.result, model_saw_rows=False)
        workspace.get_rules("m")
        workspace.database.unlink()
        rebuilt = cost(Workspace, folder)
        with duckdb.connect() as database:
            database.execute(
                f"ATTACH '{workspace.database}' AS a (READ_ONLY); ATTACH '{folder}/copy.duckdb' AS b"
            )
            copied = cost(database.execute, "COPY FROM DATABASE a TO b; CHECKPOINT b")
    print(
        f"Publishing 1M rows with their fired rules: {rebuilt.wall / copied.wall:.2f}x a plain DuckDB copy\n"
    )


def first_rules(inputs):
    """With no compiled kernel and no bytecode, as after an install; then in a new server, with the model added."""

    async def seconds(folder, *calls):
        server = server_speed.python(
            "-m", "rulewood_server", "serve", "--workspace", f"{folder}/ws", "--data-dir", folder
        )
        server.env |= {"NUMBA_CACHE_DIR": f"{folder}/kernels", "PYTHONPYCACHEPREFIX": f"{folder}/bytecode"}
        server.env.pop("PYTHONDONTWRITEBYTECODE", None)
        started = time.perf_counter()
        async with Client(server) as client:
            await client.list_tools()
            for tool, arguments in calls:
                assert (await client.call_tool(tool, arguments)).structured_content["status"] == "done"
            return time.perf_counter() - started

    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(DATA / "adult.csv.gz", folder)
        add = "add_model", {"name": "m", "data": "adult.csv.gz", "target": "label"}
        cold = asyncio.run(seconds(folder, add, ("get_rules", {"model": "m"})))
        warm = asyncio.run(seconds(folder, ("get_rules", {"model": "m", "max_rules": 9})))
    print(
        f"First rules on adult: {cold:.1f} s from a new install; {warm:.1f} s after a restart, mining anew\n"
    )


def server(inputs):
    server_speed.main()


PARTS = (engines, model_families, cores, growth, publishing, operations, first_rules, server)
ON_ONE_CORE = {engines, model_families, cores, growth}


def main():
    parts = {part.__name__: part for part in PARTS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(parts)}; by default all")
    parser.add_argument("--input", choices=INPUTS, action="append")
    parser.add_argument("--through", choices=INTERFACES, action="append", help="for the part operations")
    options = parser.parse_args()
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    compile_kernels()
    for part in [parts[name] for name in options.parts] or PARTS:
        with threadpool_limits(1 if part in ON_ONE_CORE else None):
            chosen = [options.through] if part is operations and options.through else []
            part(options.input or list(INPUTS), *chosen)


if __name__ == "__main__":
    main()
