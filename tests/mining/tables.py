"""Generated tables with known rules in them."""

from typing import NamedTuple

import lightgbm
import numpy as np
import pandas as pd

from rulewood import RulesConfig, extract_rules, mine_rules


class Case(NamedTuple):
    model: object
    X: pd.DataFrame
    y: pd.Series
    X_test: pd.DataFrame
    y_test: pd.Series

    def _call(self, function, options, settings):
        held_out = {"X_holdout": self.X_test, "y_holdout": self.y_test}
        return function(
            self.model, self.X, self.y, config=RulesConfig(**settings), **held_out, **(options or {})
        )

    def extract(self, options=None, **settings):
        return self._call(extract_rules, options, settings)

    def mine(self, options=None, **settings):
        return self._call(mine_rules, options, settings)


def customers(rows=6000, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.random((rows, 5)).round(3), columns=["age", "spend", "visits", "noise", "gaps"])
    X.loc[rng.random(rows) < 0.2, "gaps"] = np.nan
    X["plan"] = pd.Categorical(rng.choice(["basic", "plus", "pro", None], rows))
    return X, rng


def fit(X, y, **settings):
    return lightgbm.LGBMClassifier(**{"n_estimators": 30, "verbose": -1, "n_jobs": 1, **settings}).fit(X, y)


def halves(X, y, **settings):
    half, y = len(X) // 2, pd.Series(y)
    return Case(fit(X[:half], y[:half], **settings), X[:half], y[:half], X[half:], y[half:])


def planted(rows=6000, seed=0, inside=0.85, outside=0.03):
    """Two rules in noise: on age and spend, and on plan and visits."""
    X, rng = customers(rows, seed)
    in_rule = ((X.age > 0.7) & (X.spend < 0.3)) | ((X.plan == "pro") & (X.visits > 0.7))
    return halves(X, np.where(rng.random(rows) < np.where(in_rule, inside, outside), "Yes", "No"))


def graded(rows=6000, seed=0):
    """A smooth risk, which takes a full list of rules to follow."""
    X, rng = customers(rows, seed)
    logit = 4 * X.age - 3 * X.spend + 3 * X.visits * (X.plan == "pro") + 2 * X.gaps.fillna(1) - 4
    return halves(X, (rng.random(rows) < 1 / (1 + np.exp(-logit))).astype(int))


def three_plans(rows=6000, seed=0):
    """Three classes from two rules and a rest, with a tenth of the labels drawn at random."""
    X, rng = customers(rows, seed)
    y = np.select([(X.age > 0.6) & (X.plan == "pro"), X.gaps.isna()], ["upgrade", "unknown"], "stay")
    return halves(X, np.where(rng.random(rows) < 0.1, rng.choice(np.unique(y), rows), y))


def fraud(rows=12_000, seed=0):
    """Frequent fraud on small amounts where age is high, and rarer fraud on large ones where visits are."""
    X, rng = customers(rows, seed)
    X["amount"] = np.where(X.visits > 0.9, 1000.0, 10.0) * rng.uniform(0.5, 1.5, rows)
    risk = np.select([X.age > 0.9, X.visits > 0.9], [0.8, 0.4], 0.01)
    X["weight"] = rng.integers(1, 4, rows).astype(float)
    case = halves(X.drop(columns="weight"), (rng.random(rows) < risk).astype(int))
    return case._replace(X=X[: rows // 2], X_test=X[rows // 2 :])
