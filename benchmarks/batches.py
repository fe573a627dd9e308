"""CPU time of `score_data`, keeping a rule and the report, with 30 kept rules: beside 99 batches and none."""

import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from rulewood_sql import Workspace

KEPT_RULES = 30
BATCHES = 100
REPEATS = 3


def rows(seed, n_rows=1000):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.random((n_rows, 10))).add_prefix("x")
    return X.assign(y=random.random(n_rows) < X["x0"] * X["x1"])


def seconds(folder, work):
    """Time `work` on a copy, so that each repeat finds the same batches and rules."""
    with tempfile.TemporaryDirectory() as scratch:
        workspace = Workspace(shutil.copytree(folder, Path(scratch) / "copy"))
        start = time.process_time()
        work(workspace)
        return time.process_time() - start


def main():
    with tempfile.TemporaryDirectory() as folder:
        first, last = Path(folder) / "first", Path(folder) / "last"
        workspace = Workspace(last)
        workspace.add_model("m", rows(0, 5000), "y")
        workspace.get_rules("m")
        for number in range(KEPT_RULES):
            workspace.test_rule("m", f"x0 > {0.3 + number / 50:.2f} AND x{1 + number % 9} > 0.5", keep=True)
        shutil.copytree(last, first)
        for number in range(1, BATCHES):
            workspace.score_data("m", rows(number), f"batch {number}")
        new = rows(BATCHES)
        calls = {
            "score_data": lambda workspace: workspace.score_data("m", new, "new"),
            "test_rule with keep": lambda workspace: workspace.test_rule("m", "x1 > 0.9", keep=True),
            "report": lambda workspace: workspace.report("m"),
        }
        print(f"| Call | No batch, ms | {BATCHES - 1} batches, ms | Ratio |\n|---|---|---|---|")
        for name, call in calls.items():
            times = [(seconds(first, call), seconds(last, call)) for _ in range(REPEATS)]
            few, many = np.median(times, axis=0)
            print(f"| `{name}` | {few * 1000:.0f} | {many * 1000:.0f} | {many / few:.2f} |")


if __name__ == "__main__":
    main()
