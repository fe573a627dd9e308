"""Kind `errors`: planted weak spots, errors that no column explains, and the suite beside sliceline and pysubgroup.

Run: python -m benchmarks.error_segments [planted] [chance] [peers] [--python PATH]
The peers run in an environment that uv builds from error_peers.txt, unless --python names one.
"""

import argparse
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measuring import show
from benchmarks.peers import HERE, ONE_CORE, environment
from benchmarks.tables import SUITE, cpu_time, fit_model, load_table
from rulewood import RulesConfig, mine_rules
from rulewood.dataset import build_dataset
from rulewood.mine import mine_dataset
from rulewood.model_errors import held_out_errors
from rulewood.rules.error_summary import ERRORS, MISSED_POSITIVE

CONFIG = RulesConfig(kind="errors", class_workers=1)
COVERAGES = (0.05, 0.1, 0.2)


def made_rows(n_rows, rng):
    """Twelve columns and a label that leans on two of them, so positives are far commoner in some places."""
    X = pd.DataFrame(rng.random((n_rows, 10)), columns=[f"x{at}" for at in range(10)])
    for name, n_labels in (("shop", 20), ("channel", 4)):
        X[name] = pd.Categorical.from_codes(
            rng.integers(n_labels, size=n_rows), [f"v{n}" for n in range(n_labels)]
        )
    return X, (rng.random(n_rows) < 0.6 * X.x0 * (0.3 + X.x1)).to_numpy().astype(int)


def mined(X, y, wrong):
    """The sets of a model that is wrong on just these rows."""
    scores = np.where((y == 1) != wrong, 0.9, 0.1)
    rows = {"X_holdout": X, "y_holdout": y, "scores": scores[:500], "scores_holdout": scores}
    return mine_rules(None, X[:500], y[:500], config=CONFIG, **rows).rulesets


def pocket(X, share, shape):
    if shape == "two numbers":
        return (X.x2 > 1 - share**0.5) & (X.x3 < share**0.5)
    if shape == "a label and a number":
        return (X.shop == "v7") & (X.x4 > 1 - 20 * share)
    return (X.channel == "v1") & (X.x5 < (4 * share) ** 0.5) & (X.x6 > 1 - (4 * share) ** 0.5)


def planted(n_rows=200_000, seeds=2):
    """The model misses 15% of positives and flags 5% of negatives, but errs on 80% of one class in the pocket."""
    table = {}
    for share in (0.02, 0.005, 0.002):
        table[f"{share:.1%}"] = row = {}
        for error in ERRORS:
            found = []
            for shape in ("two numbers", "a label and a number", "a label and two numbers"):
                for seed in range(seeds):
                    rng = np.random.default_rng(seed)
                    X, y = made_rows(n_rows, rng)
                    inside = pocket(X, share, shape).to_numpy()
                    weak = inside & (y == (error == MISSED_POSITIVE))
                    wrong = rng.random(n_rows) < np.where(weak, 0.8, np.where(y, 0.15, 0.05))
                    [ruleset] = [each for each in mined(X, y, wrong) if each.target_class == error]
                    first = ruleset.rules[0] if ruleset.rules else None
                    fired = first.fires(X) if first and first.reliable else np.zeros(n_rows, bool)
                    found.append((fired & inside).sum() / (fired | inside).sum())
            row[error] = (
                f"{sum(each >= 0.7 for each in found)} of {len(found)} (overlap {np.mean(found):.2f})"
            )
    show("Pocket's share of rows", table)


def chance(runs=400, n_rows=4_000):
    """Within each class, the errors are independent of the columns."""
    alarms = 0
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        X, y = made_rows(n_rows, rng)
        rulesets = mined(X, y, rng.random(n_rows) < np.where(y, 0.3, 0.08))
        alarms += any(rule.reliable for ruleset in rulesets for rule in ruleset)
    print(f"A reliable rule in {alarms} of {runs} runs.\n")


def rate_at(coverage, fires, wrong):
    """The error rate on this share of rows, taken segment by segment and then from the rest, the last in part."""
    first = np.column_stack([*fires, np.ones(len(wrong), bool)]).argmax(axis=1)
    rows, errors = (np.append(0, np.bincount(first, weights).cumsum()) for weights in (None, wrong))
    return np.interp(coverage * len(wrong), rows, errors) / (coverage * len(wrong))


def worst_first(fires, search_fires, wrong):
    """Every method's segments are put in one order: by their error rate on the search rows."""
    rates = [wrong[np.asarray(each, bool)].mean() for each in search_fires]
    return [fires[at] for at in np.argsort(np.negative(rates), kind="stable")]


def frozen(frame):
    return {
        name: (column.cat.codes.tolist(), len(column.cat.categories))
        if column.dtype == "category"
        else (column.astype(float).tolist(), 0)
        for name, column in frame.items()
    }


def run_peers(jobs, python):
    with tempfile.TemporaryDirectory() as folder:
        python, path = python or environment(folder, "error_peers.txt"), Path(folder, "jobs")
        path.write_bytes(pickle.dumps(jobs))
        subprocess.run([python, HERE / "error_peers.py", path], check=True, env=os.environ | ONE_CORE)
        return pickle.loads(path.read_bytes())


def peers(python=None):
    """All methods get the same search rows of each kind of error, and are judged on the same check rows."""
    parts, ours = [], []
    for name in SUITE:
        table = load_table(name)
        model = fit_model(table.X, table.y)
        held_out = {"X_holdout": table.X_test, "y_holdout": table.y_test}
        errors = held_out_errors(build_dataset(model, table.X, table.y, config=CONFIG, **held_out), CONFIG)
        for part in errors.values():
            if not parts:
                mine_dataset(part, CONFIG)  # Keeps loading the kernels off the clock.
            result, seconds = cpu_time(mine_dataset, part, CONFIG)
            [ruleset] = result.rulesets
            parts.append(part)
            sides = [[rule.fires(rows.frame) for rule in ruleset] for rows in (part.test, part.train)]
            ours.append((seconds, *sides))
    jobs = [(frozen(part.train.frame), part.train.labels.tolist(), frozen(part.test.frame)) for part in parts]
    found = {"Rulewood": ours} | run_peers(jobs, python)
    rates = {
        method: np.array(
            [
                [rate_at(at, worst_first(*sides, part.train.labels), part.test.labels) for at in COVERAGES]
                for part, (_, *sides) in zip(parts, runs, strict=True)
            ]
        )
        for method, runs in found.items()
    }
    table = {}
    for method, runs in found.items():
        table[method] = row = {}
        for start, error in enumerate(ERRORS):
            means = rates[method][start::2].mean(axis=0)
            row[f"{error}, at 5, 10, 20% of rows"] = ", ".join(f"{mean:.3f}" for mean in means)
        ahead = (rates["Rulewood"] - rates[method]).reshape(len(SUITE), -1).mean(axis=1) > 0
        row["Tables where Rulewood is ahead"] = (
            "" if method == "Rulewood" else f"{ahead.sum()} of {len(SUITE)}"
        )
        row["CPU seconds"] = f"{sum(run[0] for run in runs):.2f}"
    show("Error rate on the check rows", table)
    overall = [np.mean([part.test.labels.mean() for part in parts[start::2]]) for start in range(2)]
    print(f"On all check rows: {overall[0]:.3f} and {overall[1]:.3f}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["planted", "chance", "peers"])
    parser.add_argument("--python")
    asked = parser.parse_args(sys.argv[1:])
    for each in asked.parts:
        {"planted": planted, "chance": chance, "peers": lambda: peers(asked.python)}[each]()
