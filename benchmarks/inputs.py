"""Generated tables of each awkward shape, with the model that is fitted to each."""

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification

from benchmarks.tables import fit_model


def numbers(rows, columns, **settings):
    X, y = make_classification(rows, columns, **{"n_informative": 10, "random_state": 0, **settings})
    return pd.DataFrame(X).add_prefix("x"), pd.Series(y)


def many_categories(rows=100_000, labels=10_000):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(rows, 8))).add_prefix("x")
    shop = random.permutation(np.r_[np.arange(labels), random.zipf(1.2, rows - labels) % labels])
    X["shop"] = pd.Categorical([f"kind {code}" for code in shop])
    risk = 1 / (1 + np.exp(2 - X.x0 - random.normal(size=labels)[shop]))
    return X, (random.random(rows) < risk).astype(int)


def mixed(rows=200_000):
    """As a table of applications is: skewed amounts, counts, flags and text, with many cells missing."""
    random = np.random.default_rng(1)
    X = pd.DataFrame(random.normal(size=(rows, 8))).add_prefix("x")
    for at in range(4):
        X[f"amount{at}"] = random.lognormal(4, 1.5, rows).round(2)
        X[f"count{at}"] = random.poisson(1 + at, rows)
        X[f"flag{at}"] = random.random(rows) < 0.1
        X[f"text{at}"] = pd.Categorical([f"label {code}" for code in random.zipf(1.5, rows) % 3 ** (at + 1)])
    log_odds = X.x0 - X.x1 * X.flag0 + (X.amount0 > 300) * X.count1 + 2 * (X.text2 == "label 3") - 4.5
    for name in ("x2", "amount0", "amount1", "text1"):
        X[name] = X[name].mask(random.random(rows) < 0.2)
    return X, (random.random(rows) < 1 / (1 + np.exp(-log_odds))).astype(int)


def fit_forest(X, y, trees=500):
    from sklearn.ensemble import RandomForestClassifier

    return RandomForestClassifier(trees, random_state=0).fit(X, y)


INPUTS = {
    "small": (lambda: numbers(5_000, 15, weights=[0.8]), fit_model),
    "large": (lambda: numbers(1_000_000, 30, weights=[0.95]), fit_model),
    "wide": (lambda: numbers(20_000, 1_000, weights=[0.9]), fit_model),
    "categories": (many_categories, fit_model),
    "mixed": (mixed, fit_model),
    "classes": (lambda: numbers(20_000, 20, n_classes=50, n_clusters_per_class=1), fit_model),
    "forest": (lambda: numbers(10_000, 20, flip_y=0.1), fit_forest),
}


def families():
    from catboost import CatBoostClassifier
    from lightgbm import LGBMClassifier
    from sklearn import ensemble, pipeline, preprocessing
    from xgboost import XGBClassifier

    return {
        "LightGBM": LGBMClassifier(n_jobs=1, verbose=-1),
        "XGBoost": XGBClassifier(n_jobs=1),
        "CatBoost, 100 trees": CatBoostClassifier(
            100, thread_count=1, silent=True, allow_writing_files=False
        ),
        "Histogram boosting": ensemble.HistGradientBoostingClassifier(early_stopping=False),
        "Gradient boosting": ensemble.GradientBoostingClassifier(max_features="sqrt"),
        "Random forest": ensemble.RandomForestClassifier(max_depth=8),
        "Scaler and LightGBM": pipeline.make_pipeline(
            preprocessing.StandardScaler(), LGBMClassifier(n_jobs=1, verbose=-1)
        ),
    }
