"""What `improve` does to books that have grown by patches, and whether it claims gains on shuffled labels.

Run: python -m benchmarks.improve [--seed N] [--tables NAME ...] [--shuffled RUNS]
"""

import argparse

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

from benchmarks.tables import Table, cpu_time, fit_model, load_table
from rulewood import extract_rules
from rulewood.rules import Interval, Rule, RuleSet, merge_conditions

TABLES = ("adult", "bank", "credit", "churn", "mammography")
N_RULES, ROWS_A_PATCH, ROWS_A_LEAF, SHUFFLED_ROWS = 40, 800, 10, 1_000


def patched_book(X, y, rng):
    """Each rule is the best leaf of a depth-3 tree, fitted to a few rows of the numeric columns."""
    numbers, rules = X.select_dtypes("number"), []
    while len(rules) < N_RULES:
        rows = rng.choice(len(X), min(ROWS_A_PATCH, len(X)), replace=False)
        tree = DecisionTreeClassifier(max_depth=3, min_samples_leaf=ROWS_A_LEAF, random_state=0)
        tree.fit(numbers.iloc[rows].fillna(numbers.median()), y.iloc[rows])
        _, conditions = max(leaves(tree.tree_, numbers.columns), key=lambda leaf: leaf[0])
        if conditions:
            rules.append(Rule(merge_conditions(conditions), 1, name=f"patch_{len(rules) + 1}"))
    return RuleSet("0" * 12, "business", "book", 1, tuple(rules), ordered=False, name="patches")


def leaves(tree, names, node=0, path=()):
    if tree.children_left[node] < 0:
        yield tree.value[node, 0, -1], path
        return
    name, bound = names[tree.feature[node]], float(tree.threshold[node])
    yield from leaves(tree, names, tree.children_left[node], (*path, Interval(name, high=bound)))
    yield from leaves(tree, names, tree.children_right[node], (*path, Interval(name, low=bound)))


def trial(table, rng):
    """Alerts and catches are counted here from the flags, and not by the product."""
    X, y, X_test, y_test = table
    book = patched_book(X, y, rng)
    better, seconds = cpu_time(
        extract_rules, fit_model(X, y), X, y, X_holdout=X_test, y_holdout=y_test, improve=book
    )
    kinds = [change.kind for change in better.improvement.changes]
    old, new = book.flags(X_test), better.flags(X_test)
    return {
        "rules": len(better),
        "retuned": kinds.count("retune"),
        "added": kinds.count("add"),
        "Train alerts": better.flags(X).sum() / book.flags(X).sum(),
        "Test alerts": new.sum() / old.sum(),
        "Test catches": y_test[new].sum() / max(y_test[old].sum(), 1),
        "gain claimed": better.improvement.verdict == "better",
        "CPU s": seconds,
    }


def shuffled(table, rng):
    X, y, X_test, y_test = table
    X, y = X.iloc[:SHUFFLED_ROWS], y.iloc[:SHUFFLED_ROWS]
    y, y_test = (pd.Series(rng.permutation(labels), labels.index) for labels in (y, y_test))
    return Table(X, y, X_test, y_test)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--tables", nargs="+", default=TABLES)
    parser.add_argument(
        "--shuffled", type=int, default=0, help="runs on shuffled labels, in place of the rest"
    )
    options = parser.parse_args()
    rng, tables = np.random.default_rng(options.seed), {name: load_table(name) for name in options.tables}
    if options.shuffled:
        in_turn = list(tables.values()) * options.shuffled
        claims = [trial(shuffled(table, rng), rng)["gain claimed"] for table in in_turn[: options.shuffled]]
        print(f"A gain was claimed in {sum(claims)} of {len(claims)} runs on shuffled labels.")
        return
    figures = pd.DataFrame({name: trial(table, rng) for name, table in tables.items()}).T.astype(float)
    figures.loc["mean"] = figures.mean()
    print(figures.round(2).to_string())


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
