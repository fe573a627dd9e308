"""The quality, size and CPU time of each engine's default answer, as Markdown tables.

Every figure is counted here from where the rules fire, and none by the product's scorer.
Run: python -m benchmarks.quality [--splits N] [--seeds N] [--peers] [--only PART]
"""

import argparse
import sys
from itertools import combinations

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score
from threadpoolctl import threadpool_limits

from benchmarks import planted
from benchmarks.baselines import (
    MAX_RULES,
    as_numbers,
    count_conditions,
    first_match,
    fit_cart,
    flag_figures,
    leaf_conditions,
    score_figures,
)
from benchmarks.measuring import show
from benchmarks.peers import PEERS, run_peers
from benchmarks.tables import SUITE, cpu_time, fit_logistic, fit_model, load_table
from rulewood import RulesConfig, extract_rules

TARGETS = {
    "`sequential`": ("lists", "F1", ".600; at most 15"),
    "`scorecard`": ("scores", "AP", ".635; at most 22"),
}
# Each part's title and figures. The first figure and the conditions are also shown for fresh splits.
PARTS = {
    "lists": ("Lists", ["F1", "conditions", "flagged", "reliable", "reliable, no gain"]),
    "scores": ("Scores", ["AP", "conditions"]),
    "ideas": ("Separate rules", ["lift", "conditions", "precision", "recall", "rules", "nested pairs"]),
    "agreement": ("Agreement with the model", ["F1", "conditions"]),
    "linear": ("Agreement with a logistic regression", ["F1", "conditions"]),
    "classes": ("All classes", ["macro F1", "conditions"]),
}
NESTED = 0.9
"""The share of a rule's rows that another must cover for the pair to count as nested."""
SUMMED = {"reliable", "reliable, no gain", "nested pairs"}
FORMATS = {"conditions": ".1f", "rules": ".1f", "lift": ".2f", "flagged": ".1%"} | dict.fromkeys(
    SUMMED, ".0f"
)


class Trial:
    """One split of one table, and the model fitted to it. Each part yields (method, figures)."""

    def __init__(self, name, split):
        self.table = load_table(name, split)
        self.model, self.fit_seconds = cpu_time(fit_model, self.table.X, self.table.y)

    def mine(self, model=None, **settings):
        """The rule set, where its rules fire on the Test rows, and what it cost."""
        X, y, X_test, y_test = self.table
        ruleset, seconds = cpu_time(
            extract_rules,
            self.model if model is None else model,
            X,
            y,
            config=RulesConfig(**settings),
            X_holdout=X_test,
            y_holdout=y_test,
        )
        return ruleset, ruleset.fires(X_test), {"seconds": seconds, "conditions": count_conditions(ruleset)}

    def cart(self, target, leaves, **settings):
        """The tree, its Test predictions, and its seconds."""
        X, X_test = as_numbers(self.table.X, target, self.table.X_test)
        tree, seconds = cpu_time(fit_cart, X, target, leaves, **settings)
        return tree, tree.predict(X_test), seconds

    def lists(self):
        ruleset, fired, cost = self.mine(engine="sequential")
        y, first = self.table.y_test.to_numpy(), first_match(fired)
        added = [y[first == place] for place, rule in enumerate(ruleset) if rule.reliable]
        no_gain = sum(rows.sum() * len(y) <= y.sum() * len(rows) for rows in added)
        verdicts = {"reliable": len(added), "reliable, no gain": no_gain}
        yield "`sequential`", flag_figures(y, fired.any(axis=1)) | verdicts | cost

    def scores(self):
        _, _, X_test, y_test = self.table
        ruleset, fired, cost = self.mine(engine="scorecard")
        yield "`scorecard`", score_figures(y_test, fired @ np.array([rule.points for rule in ruleset])) | cost
        scores = self.model.predict_proba(X_test)[:, 1]
        yield "The whole LightGBM", score_figures(y_test, scores) | {"seconds": self.fit_seconds}

    def ideas(self):
        ruleset, fired, cost = self.mine(engine="positive_miner")
        y = self.table.y_test.to_numpy(bool)
        precision = pd.Series(fired[y].sum(axis=0) / np.maximum(fired.sum(axis=0), 1)).mean()
        pairs = combinations(ruleset.fires(self.table.X).T, 2)
        figures = {
            "lift": precision / y.mean(),
            "precision": precision,
            "recall": fired[y].any(axis=1).mean(),
            "rules": len(ruleset),
            "nested pairs": sum((a & b).sum() >= NESTED * min(a.sum(), b.sum()) for a, b in pairs),
        }
        yield "`positive_miner`", figures | cost

    def linear(self):
        return self.agreement(fit_logistic(self.table.X, self.table.y))

    def agreement(self, model=None):
        model = self.model if model is None else model
        decided, decided_test = model.predict(self.table.X), model.predict(self.table.X_test)
        _, fired, cost = self.mine(model, engine="sequential", kind="model")
        yield "`sequential`, kind `model`", flag_figures(decided_test, fired.any(axis=1)) | cost
        tree, flagged, seconds = self.cart(decided, MAX_RULES)
        conditions = leaf_conditions(tree)
        flagging = tree.classes_[tree.tree_.value[conditions.index, 0].argmax(axis=1)] == 1
        cost = {"seconds": seconds, "conditions": conditions[flagging].sum()}
        yield f"CART, {MAX_RULES} leaves", flag_figures(decided_test, flagged) | cost

    def classes(self):
        def figures(predicted):
            return {"macro F1": f1_score(self.table.y_test, predicted, average="macro")}

        ruleset, fired, cost = self.mine(engine="all_class")
        yield (
            "`all_class`",
            figures([ruleset.rules[place].target_class for place in first_match(fired)]) | cost,
        )
        for method, weights in {"CART": None, "CART, balanced classes": "balanced"}.items():
            tree, predicted, seconds = self.cart(self.table.y, len(ruleset), class_weight=weights)
            yield method, figures(predicted) | {"seconds": seconds, "conditions": leaf_conditions(tree).sum()}


def measure(name, split, parts=PARTS):
    print(f"{name}, split {split}", file=sys.stderr)
    trial = Trial(name, split)
    where = {"table": name, "split": split, "fit": trial.fit_seconds}
    return [
        {"part": part, "method": method, **where, **figures}
        for part in parts
        if name in SUITE or part == "classes"
        for method, figures in getattr(trial, part)()
    ]


def cell(runs, figure):
    """A figure over some runs: its mean, or for a count of rules, its sum over the tables of a split."""
    values = runs[figure].dropna()
    if values.empty:
        return ""
    value = values.sum() / runs.split.nunique() if figure in SUMMED else values.mean()
    text = format(value, FORMATS.get(figure, ".3f"))
    return text if figure in FORMATS else text.removeprefix("0")


def with_conditions(runs, figure):
    return "; ".join(filter(None, [cell(runs, figure), cell(runs, "conditions")]))


def by_split(runs):
    return runs[runs.split == 0], runs[runs.split > 0]


def show_targets(runs):
    """Our lists and scores beside the target and the peer with the best mean on the same splits."""
    rows = {}
    for method, (part, figure, target) in TARGETS.items():
        for title, splits in zip(
            ("own split", "fresh splits"), by_split(runs[runs.part == part]), strict=True
        ):
            if splits.empty:
                continue
            row = rows[f"{method}: {figure}, {title}"] = {}
            peers = splits[splits.method.isin(list(PEERS))]
            if len(peers):
                best = peers.groupby("method")[figure].mean().idxmax()
                row["Best peer"] = f"{with_conditions(peers[peers.method == best], figure)} ({best})"
            row |= {"Rulewood": with_conditions(splits[splits.method == method], figure), "Target": target}
    show("Test figure; conditions", rows)


def show_part(runs, title, figures):
    rows = {}
    for method, its_runs in runs.groupby("method", sort=False):
        own, fresh = by_split(its_runs)
        rows[method] = {figure: cell(own, figure) for figure in figures}
        if len(fresh):
            rows[method][f"Fresh splits: {figures[0]}; conditions"] = with_conditions(fresh, figures[0])
        rows[method]["CPU / fit"] = f"{its_runs.seconds.sum() / its_runs.fit.sum():.1f}"
    show(title, rows)


def show_tables(runs):
    """A row for each table, on its own split, of our method in each part, which is the first."""
    ours = by_split(runs)[0].drop_duplicates(["table", "part"])
    rows = {}
    for (name, part, method), run in ours.groupby(["table", "part", "method"], sort=False):
        figure, row = PARTS[part][1][0], rows.setdefault(name, {})
        row[f"{method}: {figure}{', logistic regression' * (part == 'linear')}"] = (
            f"{cell(run, figure)}; {run.conditions.item():.0f}"
        )
        if part == "lists":
            row["flagged"] = cell(run, "flagged")
    show("Test figure; conditions", rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splits", type=int, default=1, help="the tables' own split, then fresh ones")
    parser.add_argument("--seeds", type=int, default=10, help="generated tables with planted rules")
    parser.add_argument("--peers", action="store_true", help="also install and run the peers, which is slow")
    parser.add_argument("--only", choices=PARTS, help="run one part alone")
    options = parser.parse_args()
    parts = {options.only: PARTS[options.only]} if options.only else PARTS
    with threadpool_limits(1):
        measure("hmeq", 0, parts)  # Keeps imports and compiling off the clock.
        trials = [(name, split) for split in range(options.splits) for name in (*SUITE, "segment")]
        records = [run for trial in trials for run in measure(*trial, parts)]
        seeds = range(0 if options.only else options.seeds)
        found = pd.DataFrame([run for seed in seeds for run in planted.measure(seed)])
    if options.peers:
        fits = {(run["table"], run["split"]): run["fit"] for run in records}
        records += [run | {"fit": fits[run["table"], run["split"]]} for run in run_peers(options.splits)]
    runs = pd.DataFrame(records)
    if not options.only:
        show_targets(runs)
    for part, (title, figures) in parts.items():
        show_part(runs[runs.part == part], title, figures)
    if len(found):
        show("Planted rules", found.groupby("method", sort=False).sum().to_dict("index"))
    show_tables(runs)


if __name__ == "__main__":
    main()
