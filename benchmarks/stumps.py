"""Stump trees of depth 3: accuracy, CPU time and peak memory beside RuleTree, and a planted shapelet.

RuleTree runs in an environment of its own, which uv builds in a temporary folder. It needs 3 GB.
Run: python -m benchmarks.stumps [accuracy | speed]
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.preprocessing import scale

from benchmarks.peers import HERE, ONE_CORE
from benchmarks.tables import cpu_time

PEER_PACKAGE = "ruletree==2026.10.22.223406"
TABLES = {"iris": datasets.load_iris, "wine": datasets.load_wine, "cancer": datasets.load_breast_cancer}
# RuleTree's accuracy on those tables, recorded with the same folds.
PEER_ACCURACY = {
    "axis": (0.927, 0.927, 0.928),
    "householder": (0.920, 0.927, 0.933),
    "bivariate": (0.927, 0.904, 0.963),
    "pivot": (0.867, 0.949, 0.930),
    "multiple_pivot": (0.927, 0.932, 0.933),
    "oblique_pivot": (0.873, 0.955, 0.940),
    "multiple_oblique_pivot": (0.920, 0.938, 0.931),
    "partial_pivot": (0.933, 0.927, 0.923),
    "partial_proximity": (0.940, 0.624, 0.627),
}


def our_tree(stump, max_depth=3, seed=0):
    from rulewood.config.stumps import Stumps
    from rulewood.engines.stumps.registry import STUMPS
    from rulewood.learners import StumpTreeClassifier

    return StumpTreeClassifier(
        base_stumps=STUMPS[stump](Stumps()),
        max_depth=max_depth,
        weigh_up_rare_classes=False,
        random_state=seed,
    )


def peer_tree(stump):
    from RuleTree import RuleTreeClassifier
    from RuleTree.stumps.classification import ObliqueDecisionTreeStumpClassifier, PivotTreeStumpClassifier

    made = PivotTreeStumpClassifier() if stump == "pivot" else ObliqueDecisionTreeStumpClassifier(stump)
    return RuleTreeClassifier(base_stumps=made, max_depth=3, random_state=0)


def fit_once(learner, stump, rows):
    make = peer_tree if learner == "RuleTree" else our_tree
    X, y = datasets.make_classification(int(rows), 20, n_informative=8, random_state=0)
    make(stump).fit(X[:200], y[:200])  # Loads the compiled kernels.
    model, seconds = cpu_time(make(stump).fit, X, y)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
    figures = {"seconds": seconds, "peak MB": peak, "training accuracy": model.score(X, y)}
    return {"stump": stump, "learner": learner, "rows": len(X), **figures}


def fit_apart(python, *arguments):
    """Each fit gets a process, so that the peak memory is its own."""
    command = [python, "-m", "benchmarks.stumps", "fit", *map(str, arguments)]
    return json.loads(subprocess.check_output(command, cwd=HERE.parent, env=os.environ | ONE_CORE))


def speed():
    with tempfile.TemporaryDirectory() as folder:
        python = Path(folder, "bin/python")
        subprocess.run(["uv", "venv", "--quiet", "--python", sys.executable, folder], check=True)
        subprocess.run(["uv", "pip", "install", "--quiet", "--python", python, PEER_PACKAGE], check=True)
        for stump in ("pivot", "bivariate"):
            peer = fit_apart(python, "RuleTree", stump, 10_000)
            small, large = (fit_apart(sys.executable, "Rulewood", stump, rows) for rows in (10_000, 100_000))
            print(pd.DataFrame([peer, small, large]).round(3).to_string(index=False))
            print(f"{peer['seconds'] / small['seconds']:.0f} times faster")
            print(f"Ten times the rows take {large['seconds'] / small['seconds']:.1f} times as long")


def five_folds(stump, table, seeds=3):
    """Averaged over the tree's seeds, since some stumps draw their candidates."""
    X, y = table(return_X_y=True)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    return np.mean([cross_val_score(our_tree(stump, seed=seed), X, y, cv=folds) for seed in range(seeds)])


def accuracy():
    peer = pd.DataFrame.from_dict(PEER_ACCURACY, orient="index", columns=list(TABLES))
    ours = pd.DataFrame(
        {name: [five_folds(stump, table) for stump in peer.index] for name, table in TABLES.items()},
        index=peer.index,
    )
    print(pd.concat({"Rulewood": ours, "gap to RuleTree": ours - peer}, axis=1).round(3).to_string())
    print(f"Mean {ours.mean(axis=None):.3f} against {peer.mean(axis=None):.3f}")
    print(f"Cells more than 0.02 under: {(ours < peer - 0.02).sum().sum()}")
    X, y = TABLES["cancer"](return_X_y=True)
    for name, rows in {"scaled": scale(X), "unscaled": X}.items():
        score = our_tree("bivariate", max_depth=2).fit(rows, y).score(rows, y)
        print(f"Bivariate, depth 2, {name} cancer: training accuracy {score:.3f}")


def planted_shapelet():
    """One split on 200 noisy series, half of which hold a wave somewhere; tested on 200 more."""
    random = np.random.default_rng(0)
    series, y = random.normal(0, 0.5, (400, 150)), np.arange(400) % 2
    wave = 2 * np.sin(np.linspace(0, 2 * np.pi, 30))
    for row in np.flatnonzero(y):
        start = random.integers(120)
        series[row, start : start + 30] += wave
    X = pd.DataFrame({"signal": list(series)})
    for stump in ("shapelet", "proximity"):
        score = our_tree(stump, max_depth=1).fit(X[:200], y[:200]).score(X[200:], y[200:])
        print(f"Planted wave, {stump}: test accuracy {score:.3f}")


if __name__ == "__main__":
    if sys.argv[1:2] == ["fit"]:
        print(json.dumps(fit_once(*sys.argv[2:])))
    else:
        if "speed" not in sys.argv:
            accuracy()
            planted_shapelet()
        if "accuracy" not in sys.argv:
            speed()
