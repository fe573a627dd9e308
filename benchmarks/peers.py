"""Test AP and CPU time of other rule learners, on the tables' own split and one core.

They run in an environment of their own, which uv builds from peers.txt in a temporary folder.
Run: python -m benchmarks.quality --peers
"""

import json
import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from sklearn.metrics import average_precision_score

from benchmarks.baselines import (
    MAX_CONDITIONS,
    MAX_RULES,
    as_numbers,
    first_match,
    fit_cart,
    list_scores,
    select_list,
)
from benchmarks.tables import BINARY_TABLES, cpu_time, load_table

HERE = Path(__file__).resolve().parent
ONE_CORE = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"], "1")


def run_peers():
    """A record for each peer and table."""
    with tempfile.TemporaryDirectory() as folder:
        python, results = Path(folder, "env/bin/python"), Path(folder, "results.json")
        for command in (
            ["uv", "venv", "--quiet", "--python", sys.executable, python.parents[1]],
            ["uv", "pip", "install", "--quiet", "--no-deps", "--python", python, "-r", HERE / "peers.txt"],
            [python, "-m", "benchmarks.peers", results],
        ):
            subprocess.run(command, check=True, cwd=HERE.parent, env=os.environ | ONE_CORE, stdout=sys.stderr)
        return json.loads(results.read_text())


# Each list peer returns a function from rows to where its candidate rules fire.
def cart(X, y):
    tree = fit_cart(X, y, 2**MAX_CONDITIONS, max_depth=MAX_CONDITIONS)
    return lambda rows: tree.decision_path(rows).toarray().astype(bool)


def skope(X, y):
    from imodels import SkopeRulesClassifier

    # Its default floor of 0.5 on precision would leave the list no rules for its tail.
    model = SkopeRulesClassifier(
        n_estimators=30, max_depth=MAX_CONDITIONS, precision_min=y.mean(), random_state=0
    )
    model.fit(X.to_numpy(), y.to_numpy(), feature_names=list(X))
    return lambda rows: np.column_stack([_skope_fires(rule, rows) for rule in model.rules_])


def _skope_fires(rule, rows):
    compare = {">": np.greater, ">=": np.greater_equal, "<": np.less, "<=": np.less_equal, "==": np.equal}
    holds = [
        compare[sign](rows[name].to_numpy(), float(bound)) for (name, sign), bound in rule.agg_dict.items()
    ]
    return np.all(holds, axis=0)


def iguanas_leaves(X, y):
    return _iguanas_fires(_iguanas_rules(X, y))


def iguanas_pipeline(X, y):
    import polars as pl
    from iguanas.rule_evaluation import apply_filter_and_deduplicate_rules

    floors = {"precision": y.mean(), "recall": 0.01}
    _, _, kept = apply_filter_and_deduplicate_rules(
        pl.from_pandas(X),
        pl.Series(y.to_numpy(bool)),
        _iguanas_rules(X, y),
        metric_thresholds=[
            {"name": name, "operator": ">=", "value": least} for name, least in floors.items()
        ],
        ranking_metric="f1",
        top_n_rules=300,
    )
    return _iguanas_fires(kept)


def _iguanas_rules(X, y):
    from iguanas.rule_generation import rule_grid_search
    from xgboost import XGBClassifier

    model = XGBClassifier(n_estimators=100, max_depth=MAX_CONDITIONS, random_state=0, n_jobs=1)
    found = rule_grid_search(
        model, X, y.reset_index(drop=True), np.logspace(0, 1, 3), n_jobs=1, leaf_selection="all_positive"
    )
    return sorted(set(found["rule"]))


def _iguanas_fires(rules):
    import polars as pl
    from iguanas.rule_evaluation import apply_rules

    return lambda rows: apply_rules(pl.from_pandas(rows), rules).to_numpy().astype(bool)


def rulefit(X, y):
    from imodels import RuleFitClassifier

    model = RuleFitClassifier(max_rules=MAX_RULES, include_linear=False, random_state=0)
    return model.fit(X.to_numpy(), y.to_numpy())


def figs(X, y):
    from imodels import FIGSClassifier

    model = FIGSClassifier(max_rules=30, max_depth=MAX_CONDITIONS, random_state=0)
    return model.fit(X.to_numpy(), y.to_numpy())


LISTS = {
    "List: CART": cart,
    "List: Skope": skope,
    "List: iguanas, every leaf": iguanas_leaves,
    "List: iguanas pipeline": iguanas_pipeline,
}
SCORECARDS = {"Scorecard: RuleFit, 10 rules": rulefit, "Scorecard: FIGS, 30 splits": figs}


def measure(name):
    table = load_table(name)
    X, X_test = as_numbers(table.X, table.y, table.X_test)
    for method, fit in (LISTS | SCORECARDS).items():
        fitted, seconds = cpu_time(fit, X, table.y)
        if method in LISTS:
            fired = fitted(X)
            chosen = select_list(fired, table.y)
            scores = list_scores(
                first_match(fired[:, chosen]), table.y, first_match(fitted(X_test)[:, chosen])
            )
        else:
            scores = fitted.predict_proba(X_test.to_numpy())[:, 1]
        figure = average_precision_score(table.y_test, scores)
        print(f"{name}, {method}: {figure:.3f} in {seconds:.1f} s", flush=True)
        yield {"table": name, "split": 0, "method": method, "figure": figure, "seconds": seconds}


if __name__ == "__main__":
    # Imported before any clock starts.
    import iguanas  # noqa: F401
    import imodels  # noqa: F401

    # RuleFit passes scikit-learn a deprecated argument, hundreds of times.
    warnings.filterwarnings("ignore", message=".*penalty")
    Path(sys.argv[1]).write_text(json.dumps([run for name in BINARY_TABLES for run in measure(name)]))
