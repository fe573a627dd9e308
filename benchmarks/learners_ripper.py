"""RIPPER beside wittgenstein: Test F1 and CPU time on the five tables, on one core. And a million rows.

wittgenstein runs in an environment of its own, which uv builds in a temporary folder.
Run: python -m benchmarks.learners_ripper [million]
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from sklearn.datasets import make_classification
from sklearn.metrics import f1_score

from benchmarks.tables import cpu_time, load_table

TABLES = ("adult", "bank", "credit", "mammography", "telco")
# The peer has no limits and no class weights.
UNLIMITED = {"max_rules": 200, "max_conditions": 12, "min_support": 1, "weigh_up_rare_classes": False}
PEER_PACKAGES = ("wittgenstein==0.3.5", "pandas<3", "scikit-learn")


def measure_peer(name):
    from wittgenstein import RIPPER

    table = load_table(name)
    text = dict.fromkeys(table.X.select_dtypes("category"), object)
    model = RIPPER(random_state=0)
    _, seconds = cpu_time(model.fit, table.X.astype(text), table.y, pos_class=1)
    f1 = f1_score(table.y_test, model.predict(table.X_test.astype(text)))
    return {"table": name, "peer F1": f1, "peer rules": len(model.ruleset_.rules), "peer s": seconds}


def measure(name):
    from rulewood.learners import RipperClassifier

    table = load_table(name)
    RipperClassifier().fit(table.X[:500], table.y[:500].index % 2)  # Loads the compiled kernels.
    model, seconds = cpu_time(RipperClassifier(**UNLIMITED).fit, table.X, table.y)
    f1 = f1_score(table.y_test, model.predict(table.X_test))
    return {"table": name, "F1": f1, "rules": len(model.rules_) - 1, "s": seconds}


def run_peer():
    from benchmarks.peers import HERE, ONE_CORE

    with tempfile.TemporaryDirectory() as folder:
        python = Path(folder, "bin/python")
        subprocess.run(["uv", "venv", "--quiet", "--python", sys.executable, folder], check=True)
        subprocess.run(["uv", "pip", "install", "--quiet", "--python", python, *PEER_PACKAGES], check=True)
        command = [python, "-m", "benchmarks.learners_ripper", "peer"]
        lines = subprocess.check_output(command, cwd=HERE.parent, env=os.environ | ONE_CORE).splitlines()
    return list(map(json.loads, lines))


def compare(peer):
    both = pd.DataFrame(map(measure, TABLES)).merge(pd.DataFrame(peer)).set_index("table")
    both["times faster"] = both["peer s"] / both["s"]
    print(both.round(3).to_string())
    print(f"Mean F1 {both['F1'].mean():.3f} against {both['peer F1'].mean():.3f}")
    print(f"{both['peer s'].sum() / both['s'].sum():.0f} times faster in all")


def million():
    from rulewood.learners import RipperClassifier

    X, y = make_classification(1_100_000, 20, n_informative=8, random_state=0)
    start = time.perf_counter()
    model, seconds = cpu_time(RipperClassifier(**UNLIMITED).fit, X[:1_000_000], y[:1_000_000])
    print(f"{time.perf_counter() - start:.1f} s, {seconds:.1f} s of CPU, {len(model.rules_)} rules")
    print(f"Test accuracy {model.score(X[1_000_000:], y[1_000_000:]):.3f}")
    print(f"Peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB")


if __name__ == "__main__":
    if "peer" in sys.argv:
        for table_name in TABLES:
            print(json.dumps(measure_peer(table_name)), flush=True)
    elif "million" in sys.argv:
        million()
    else:
        compare(run_peer())
