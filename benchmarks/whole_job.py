"""From a file with no model to published rules, beside one default LightGBM fit on that file.

`large` and `command` give the cost. `quality` compares the rules when our LightGBM trains on a sample of a large
table, as it does, with those when it trains on every Train row.
"""

import os
import resource
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median
from unittest import mock

import duckdb
import lightgbm
import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

from benchmarks.inputs import INPUTS, numbers
from benchmarks.measuring import cost, megabytes, show
from rulewood_sql import Workspace

PEER = """
import sys, lightgbm, pandas
rows = pandas.read_csv(sys.argv[1])
lightgbm.LGBMClassifier(n_jobs=1, verbose=-1).fit(rows.drop(columns="y"), rows.y)
"""


def table(name):
    X, y = INPUTS[name][0]()
    return X.assign(y=y)


def job(folder, data):
    workspace = Workspace(folder)
    workspace.add_model("job", data, "y")
    return workspace.get_rules("job")


def large(folder):
    path = folder / "large.parquet"
    table("large").to_parquet(path)
    job(folder / "warm", table("small"))  # Loads the modules, which the peer's fit does not pay for either.
    held = megabytes("VmRSS")
    ours = cost(job, folder / "large", path)
    rows = pd.read_parquet(path)
    # One thread, since waiting threads would count as work.
    fit = cost(lightgbm.LGBMClassifier(n_jobs=1, verbose=-1).fit, rows.drop(columns="y"), rows.y)
    figures = {
        "Job, CPU s": f"{ours.cpu:.1f}",
        "Fit, CPU s": f"{fit.cpu:.1f}",
        "Job / fit": f"{ours.cpu / fit.cpu:.2f}",
        "Job's peak, MB": f"{ours.megabytes:.0f}",
        "Held before, MB": f"{held:.0f}",
    }
    show("File", {"1M x 30": figures})


def process_cpu(*arguments, **variables):
    """The CPU seconds of a new Python and its children. It keeps bytecode, as an installed program does."""
    settings = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True, env=settings | variables)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def command(folder, runs=5):
    path = folder / "small.csv"
    table("small").to_csv(path, index=False)
    mine = ["-m", "rulewood_server", "mine", path, "--target", "y", "--workspace"]
    # The first pair fills the caches of bytecode and kernels.
    pairs = [
        (process_cpu(*mine, folder / str(run)), process_cpu("-c", PEER, path)) for run in range(runs + 1)
    ]
    ours, peer = map(median, zip(*pairs[1:], strict=True))
    empty = {"NUMBA_CACHE_DIR": str(folder / "kernels"), "PYTHONPYCACHEPREFIX": str(folder / "bytecode")}
    figures = {
        "Command, CPU s": ours,
        "Script, CPU s": peer,
        "Command / script": ours / peer,
        "First run after an install, CPU s": process_cpu(*mine, folder / "first", **empty),
    }
    show("File", {"5,000 x 15": {name: f"{value:.2f}" for name, value in figures.items()}})


def planted(base_rate, seed=0, n_rows=800_000):
    """A smooth risk, and two rules that each hold on one row in 2,500, of which nine in ten are positive."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(n_rows, 8))).add_prefix("x")
    X["shop"] = pd.Categorical(random.integers(500, size=n_rows).astype(str))
    risk = 1 / (1 + np.exp(-np.log(base_rate) - X.x0 - X.x1 * (X.x2 > 0)))
    hidden = ((X.x3 > 2.05) & (X.x4 < -2.05)) | ((X.shop == "7") & (X.x5 > 0.84))
    return X.assign(y=random.random(n_rows) < np.where(hidden, 0.9, risk)), hidden.to_numpy()


def clusters(n_rows=800_000, **settings):
    X, y = numbers(n_rows, 12, **settings)
    return X.assign(y=y), None


def rule_quality(folder, rows, hidden):
    """On Test: the model's AP and mean score, and each engine's F1 and share of the planted rows, over the classes."""
    rulesets = job(folder, rows).rulesets
    with duckdb.connect(folder / "rules.duckdb", read_only=True) as connection:
        test = connection.sql("SELECT row_id, _score FROM job__rows WHERE _split = 'test'").df()
        flags = connection.sql(
            "SELECT ruleset_id, row_id FROM job__decisions WHERE split = 'test' AND flagged"
        ).df()
    figures = defaultdict(list)
    if rows.y.nunique() == 2:
        figures["Model's AP"] = [average_precision_score(rows.y[test.row_id], test["_score"])]
        figures["Mean score / base rate"] = [test["_score"].mean() / rows.y[test.row_id].mean()]
    for ruleset in rulesets:
        flagged, wanted = flags.row_id[flags.ruleset_id == ruleset.ruleset_id], rows.y == ruleset.target_class
        f1 = 2 * wanted[flagged].sum() / (len(flagged) + wanted[test.row_id].sum())
        figures[f"{ruleset.engine}, F1"].append(f1)
        if hidden is not None:
            figures[f"{ruleset.engine}, planted"].append(hidden[flagged].sum() / hidden[test.row_id].sum())
    return {name: f"{np.mean(values):.3f}" for name, values in figures.items()}


def quality(folder):
    tables = {
        "Planted, rare class": lambda: planted(0.001),
        "Planted, common class": lambda: planted(0.05),
        "Planted, balanced": lambda: planted(0.8),
        "Clusters, 5%": lambda: clusters(weights=[0.95]),
        "Clusters, balanced": clusters,
        "Clusters, 5 classes": lambda: clusters(n_classes=5, weights=[0.4, 0.3, 0.2, 0.08]),
    }
    figures = {}
    for name, make in tables.items():
        rows, hidden = make()
        figures[f"{name}: sample"] = rule_quality(folder / name / "sample", rows, hidden)
        with mock.patch("rulewood.models.training._LEAST_CLASS_ROWS", len(rows)):
            figures[f"{name}: all rows"] = rule_quality(folder / name / "all", rows, hidden)
    show("Table", figures)


if __name__ == "__main__":
    parts = {"large": large, "command": command, "quality": quality}
    for part in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[part](Path(scratch))
