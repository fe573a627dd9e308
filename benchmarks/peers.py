"""Other learners of short lists and small scores, measured on the suite on one core.

They run in an environment of their own, which uv builds from peers.txt in a temporary folder.
Run: python -m benchmarks.quality --peers
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression

from benchmarks.baselines import (
    MAX_CONDITIONS,
    as_numbers,
    best_length,
    count_columns,
    fit_cart,
    flag_figures,
    leaf_conditions,
    score_figures,
    select_list,
)
from benchmarks.tables import SUITE, cpu_time, load_table

HERE = Path(__file__).resolve().parent
ONE_CORE = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"], "1")
BINNED_COLUMNS = 8
OPTBINNING = f"optbinning, {BINNED_COLUMNS} columns"


def environment(folder, pins):
    """Build an environment in a folder from one of the files of pins beside this one, and return its Python."""
    python = Path(folder, "env/bin/python")
    for command in (
        ["uv", "venv", "--quiet", "--python", sys.executable, python.parents[1]],
        ["uv", "pip", "install", "--quiet", "--no-deps", "--python", python, "-r", HERE / pins],
    ):
        subprocess.run(command, check=True, stdout=sys.stderr)
    return python


def run_peers(splits, *methods):
    """A record for each peer, table and split. With no `methods`, every peer runs."""
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder, "results.json")
        command = [environment(folder, "peers.txt"), "-m", "benchmarks.peers", str(splits), results, *methods]
        subprocess.run(command, check=True, cwd=HERE.parent, env=os.environ | ONE_CORE, stdout=sys.stderr)
        return json.loads(results.read_text())


# Each peer returns a function from rows to its flags or scores, and its number of conditions.
def cart(X, y):
    tree = fit_cart(X, y, 2**MAX_CONDITIONS, max_depth=MAX_CONDITIONS)
    reached = tree.apply(X)
    leaves = y.groupby(reached).mean().sort_values(ascending=False).index.to_numpy()
    leaves = leaves[: best_length(reached[:, None] == leaves, y)]
    return lambda rows: np.isin(tree.apply(rows), leaves), leaf_conditions(tree)[leaves].sum()


def iguanas_leaves(X, y):
    import polars as pl
    from iguanas.rule_evaluation import apply_rules
    from iguanas.rule_generation import rule_grid_search
    from xgboost import XGBClassifier

    def fires(rows, rules):
        return apply_rules(pl.from_pandas(rows), rules).to_numpy().astype(bool)

    model = XGBClassifier(n_estimators=100, max_depth=MAX_CONDITIONS, random_state=0, n_jobs=1)
    found = rule_grid_search(
        model, X, y.reset_index(drop=True), np.logspace(0, 1, 3), n_jobs=1, leaf_selection="all_positive"
    )
    candidates = sorted(set(found["rule"]))
    fired = fires(X, candidates)
    chosen = select_list(fired, y)
    rules = [candidates[each] for each in chosen[: best_length(fired[:, chosen], y)]]
    conditions = sum(count_columns(re.findall(r'X\["(\w+)"\]', rule)) for rule in rules)
    return lambda rows: fires(rows, rules).any(axis=1), conditions


def figs(X, y):
    from imodels import FIGSClassifier

    model = FIGSClassifier(max_rules=20, max_depth=MAX_CONDITIONS, random_state=0)
    model.fit(X.to_numpy(), y.to_numpy())
    return lambda rows: model.predict_proba(rows.to_numpy())[:, 1], model.complexity_


def binned_regression(X, y):
    from optbinning import BinningProcess

    labelled = list(X.select_dtypes("category"))
    binning = BinningProcess(
        list(X),
        categorical_variables=labelled,
        max_n_bins=5,
        selection_criteria={"iv": {"strategy": "highest", "top": BINNED_COLUMNS}},
    )
    as_text = dict.fromkeys(labelled, object)
    binning.fit(X.astype(as_text), y)

    def evidence(rows):
        return binning.transform(rows.astype(as_text), metric_missing="empirical")

    model = LogisticRegression(max_iter=1000).fit(evidence(X), y)
    # One bin of each column is its baseline and needs no condition. Missing values have a bin of their own.
    kept = binning.summary().query("selected")
    conditions = (kept.n_bins - 1).sum() + X[kept.name].isna().any().sum()
    return lambda rows: model.predict_proba(evidence(rows))[:, 1], conditions


PEERS = {
    "iguanas, every leaf": ("lists", iguanas_leaves, flag_figures),
    "CART, depth 4": ("lists", cart, flag_figures),
    "FIGS, 20 splits": ("scores", figs, score_figures),
    OPTBINNING: ("scores", binned_regression, score_figures),
}
TAKE_LABELS = {binned_regression}


def measure(name, split, methods):
    print(f"Peers: {name}, split {split}", flush=True)
    table = load_table(name, split)
    numbers = as_numbers(table.X, table.y, table.X_test)
    for method in methods:
        part, fit, figures = PEERS[method]
        X, X_test = (table.X, table.X_test) if fit in TAKE_LABELS else numbers
        (predict, conditions), seconds = cpu_time(fit, X, table.y)
        run = {"part": part, "table": name, "split": split, "method": method, "seconds": seconds}
        yield run | figures(table.y_test, predict(X_test)) | {"conditions": int(conditions)}


if __name__ == "__main__":
    splits, results, methods = int(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:] or PEERS
    with warnings.catch_warnings(record=True):
        list(
            measure("hmda", 0, methods)
        )  # Keeps the imports off the clock, and undoes their warning filters.
    # optbinning uses deprecated parts of scikit-learn and pandas, thousands of times.
    warnings.filterwarnings("ignore", message=".*force_all_finite")
    warnings.filterwarnings("ignore", module="optbinning")
    runs = [run for split in range(splits) for name in SUITE for run in measure(name, split, methods)]
    results.write_text(json.dumps(runs))
