"""Test AP of each engine on the five binary tables, and its CPU time against fitting the model.

Run: python -m benchmarks.quality [--splits N]
"""

import argparse

import pandas as pd
from sklearn.metrics import average_precision_score
from threadpoolctl import threadpool_limits

from benchmarks.tables import BINARY_TABLES, cpu_time, fit_model, load_table
from rulewood import RulesConfig, extract_rules

CONFIGS = {
    "positive_miner": RulesConfig(engine="positive_miner"),
    "sequential": RulesConfig(engine="sequential"),
}


def list_scores(ruleset, table):
    """Each Test row's score: the Train rate of the rows that share its first rule. Counted here, not by us."""
    rates = table.y.groupby(ruleset.first_match(table.X)).mean()
    return rates.reindex(ruleset.first_match(table.X_test), fill_value=table.y.mean())


def measure(name, split):
    table = load_table(name, split)
    model, seconds = cpu_time(fit_model, table.X, table.y, repeats=2)
    yield "the model", average_precision_score(table.y_test, model.predict_proba(table.X_test)[:, 1]), seconds
    held_out = {"X_holdout": table.X_test, "y_holdout": table.y_test}
    for method, config in CONFIGS.items():
        # The quicker of two runs leaves out compiling.
        ruleset, seconds = cpu_time(
            extract_rules, model, table.X, table.y, config=config, repeats=2, **held_out
        )
        yield method, average_precision_score(table.y_test, list_scores(ruleset, table)), seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splits", type=int, default=1, help="the tables' own split, then fresh ones")
    splits = range(parser.parse_args().splits)
    with threadpool_limits(1):
        runs = [
            (name, split, *run) for split in splits for name in BINARY_TABLES for run in measure(name, split)
        ]
    runs = pd.DataFrame(runs, columns=["table", "split", "method", "ap", "seconds"])
    report = runs[runs.split == 0].pivot_table("ap", "method", "table", sort=False)
    report["mean"] = report.mean(axis=1)
    if len(splits) > 1:
        report["mean, fresh splits"] = runs[runs.split > 0].groupby("method").ap.mean()
    seconds = runs.groupby("method").seconds.sum()
    report["CPU / fit"] = seconds / seconds["the model"]
    print(report.round(3).to_string())


if __name__ == "__main__":
    main()
