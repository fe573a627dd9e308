"""The quality and CPU time of each engine, as Markdown tables.

Run: python -m benchmarks.quality [--splits N] [--seeds N] [--peers]
"""

import argparse

import pandas as pd
from sklearn.metrics import average_precision_score, f1_score
from threadpoolctl import threadpool_limits

from benchmarks import planted
from benchmarks.baselines import MAX_RULES, as_numbers, fit_cart, leaf_conditions, list_scores
from benchmarks.peers import run_peers
from benchmarks.tables import BINARY_TABLES, cpu_time, fit_model, load_table
from rulewood import RulesConfig, extract_rules

MODEL = "The whole model"
RANKERS = {
    "`positive_miner`": RulesConfig(engine="positive_miner"),
    "`sequential`": RulesConfig(engine="sequential"),
    "`scorecard`, 10 rules": RulesConfig(engine="scorecard"),
    "`scorecard`, 5 rules": RulesConfig(engine="scorecard", max_rules=5),
}
TARGETS = {"`sequential`": 0.61, "`scorecard`, 10 rules": 0.655, "`scorecard`, 5 rules": 0.605}


class Trial:
    """One split of one table, and the model fitted to it. Each measure yields (method, figure, seconds)."""

    def __init__(self, name, split):
        self.table = load_table(name, split)
        # The quicker of two runs leaves out compiling.
        self.repeats = 1 if split else 2
        self.model, self.fit_seconds = cpu_time(fit_model, self.table.X, self.table.y, repeats=self.repeats)

    def mine(self, config):
        X, y, X_test, y_test = self.table
        held_out = {"X_holdout": X_test, "y_holdout": y_test}
        return cpu_time(extract_rules, self.model, X, y, config=config, repeats=self.repeats, **held_out)

    def cart_predictions(self, target, leaves, **settings):
        X, X_test = as_numbers(self.table.X, target, self.table.X_test)
        cart, seconds = cpu_time(fit_cart, X, target, leaves, **settings)
        return cart, cart.predict(X_test), seconds

    def ranking(self):
        X, y, X_test, y_test = self.table
        yield MODEL, average_precision_score(y_test, self.model.predict_proba(X_test)[:, 1]), self.fit_seconds
        for method, config in RANKERS.items():
            ruleset, seconds = self.mine(config)
            # Worked out here from where the rules fire, and not by the product's scorer.
            if config.engine == "scorecard":
                scores = sum(int(rule.points) * rule.fires(X_test) for rule in ruleset)
            else:
                scores = list_scores(ruleset.first_match(X), y, ruleset.first_match(X_test))
            yield method, average_precision_score(y_test, scores), seconds

    def agreement(self):
        decided, decided_test = self.model.predict(self.table.X), self.model.predict(self.table.X_test)
        ruleset, seconds = self.mine(RulesConfig(engine="sequential", kind="model"))
        flagged = ruleset.fires(self.table.X_test).any(axis=1)
        yield "`sequential`, kind `model`", f1_score(decided_test, flagged), seconds
        _, predicted, seconds = self.cart_predictions(decided, MAX_RULES)
        yield "CART, 10 leaves", f1_score(decided_test, predicted), seconds

    def classes(self):
        """Also yields the number of conditions."""
        _, y, X_test, y_test = self.table
        ruleset, seconds = self.mine(RulesConfig(engine="all_class"))
        figure = f1_score(y_test, ruleset.predict(X_test), average="macro")
        yield "`all_class`", figure, seconds, sum(len(rule.conditions) for rule in ruleset)
        for method, weights in {"CART": None, "CART, balanced classes": "balanced"}.items():
            cart, predicted, seconds = self.cart_predictions(y, len(ruleset), class_weight=weights)
            yield method, f1_score(y_test, predicted, average="macro"), seconds, leaf_conditions(cart)


def measure(name, split):
    trial = Trial(name, split)
    for part in (
        (trial.ranking, trial.agreement, trial.classes) if name in BINARY_TABLES else (trial.classes,)
    ):
        for result in part():
            run = dict(zip(("method", "figure", "seconds", "conditions"), result, strict=False))
            yield {"part": part.__name__, "table": name, "split": split, "fit": trial.fit_seconds, **run}


def summary(runs):
    own, fresh = runs[runs.split == 0], runs[runs.split > 0]
    report = own.pivot_table("figure", "method", "table", sort=False)
    report["mean"] = report.mean(axis=1)
    if len(fresh):
        report["mean, fresh splits"] = fresh.groupby("method").figure.mean()
    if report.index.isin(list(TARGETS)).any():
        report["target"] = pd.Series(TARGETS)
    report = report.map(lambda figure: f"{figure:.3f}".removeprefix("0"), na_action="ignore")
    by_method = own.groupby("method")
    if own.conditions.notna().any():
        report["conditions"] = by_method.conditions.mean().round(1)
    report["CPU / fit"] = (by_method.seconds.sum() / by_method.fit.sum()).round(1)
    return report


def print_markdown(title, report):
    lines = [["", *report.columns], *report.astype(object).fillna("").itertuples()]
    head, *body = ("| " + " | ".join(map(str, line)) + " |" for line in lines)
    print(f"### {title}\n", head, "|---" * len(lines[0]) + "|", *body, "", sep="\n", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splits", type=int, default=1, help="the tables' own split, then fresh ones")
    parser.add_argument("--seeds", type=int, default=10, help="generated tables with planted rules")
    parser.add_argument("--peers", action="store_true", help="also install and run the peers, which is slow")
    options = parser.parse_args()
    with threadpool_limits(1):
        trials = [(name, split) for split in range(options.splits) for name in (*BINARY_TABLES, "segment")]
        runs = [run for trial in trials for run in measure(*trial)]
        found = pd.DataFrame([run for seed in range(options.seeds) for run in planted.measure(seed)])
    if options.peers:
        fits = {run["table"]: run["fit"] for run in runs if run["split"] == 0}
        runs += [{"part": "ranking", "fit": fits[run["table"]], **run} for run in run_peers()]
    parts = dict(list(pd.DataFrame(runs).groupby("part")))
    print_markdown("Ranking", summary(parts["ranking"]))
    print_markdown("Agreement with the model", summary(parts["agreement"]))
    print_markdown("All classes", summary(parts["classes"]))
    if len(found):
        print_markdown("Planted rules", found.groupby("method", sort=False).sum())


if __name__ == "__main__":
    main()
