"""Whether the engines find three rules that were planted in noisy generated rows."""

import numpy as np
import pandas as pd
from sklearn.metrics import jaccard_score

from benchmarks.baselines import count_conditions
from benchmarks.tables import fit_model
from rulewood import RulesConfig, mine_rules

ENGINES = ("positive_miner", "sequential", "scorecard")
SAME_ROWS = 0.8


def generate(rng, n_rows):
    """Rows of 21 columns, labels, and the rows of each planted rule, by its columns."""
    X = pd.DataFrame(rng.normal(size=(n_rows, 20))).add_prefix("x")
    X["x7"] = X.x0 * 0.8 + X.x7 * 0.6  # A decoy that follows a true column.
    X["x6"] = X.x6.mask(rng.random(n_rows) < 0.15)
    X["group"] = pd.Categorical(rng.choice(list("abcdefgh"), n_rows))
    planted = {
        frozenset({"x0", "x1"}): (X.x0 > 1) & (X.x1 < -0.5),
        frozenset({"x2", "x3", "group"}): (X.x2 > 0.5) & (X.x3 > 0) & X.group.isin(["b", "e"]),
        frozenset({"x4", "x6"}): (X.x4.abs() < 0.3) & X.x6.isna(),
    }
    return X, rng.random(n_rows) < np.where(np.any(list(planted.values()), axis=0), 0.7, 0.05), planted


def measure(seed):
    """For each engine, how many planted rules it finds by their rows among new ones, and by their columns too."""
    rng = np.random.default_rng(seed)
    (X, y, _), (X_new, _, planted) = generate(rng, 10_000), generate(rng, 10_000)
    for ruleset in mine_rules(fit_model(X, y), X, y, config=RulesConfig(engine=ENGINES)).rulesets:
        alike = {
            columns: [
                frozenset(rule.columns)
                for rule in ruleset
                if jaccard_score(rows, rule.fires(X_new)) >= SAME_ROWS
            ]
            for columns, rows in planted.items()
        }
        yield {
            "method": f"`{ruleset.engine}`",
            "planted": len(planted),
            "same rows": sum(map(bool, alike.values())),
            "same rows and columns": sum(columns in found for columns, found in alike.items()),
            "conditions planted": sum(map(len, planted)),
            "conditions used": count_conditions(ruleset),
        }
