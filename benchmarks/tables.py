"""The real tables and the reference model that the benchmarks share."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from sklearn.model_selection import train_test_split

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
SUITE = (
    *("adult", "attrition", "bank", "caravan", "cells", "churn", "claims", "credit"),
    *("hmda", "hmeq", "hotel", "loans", "mammography", "spam", "telco"),
)
"""The tables with two classes, of which 1 is the one to find."""


class Table(NamedTuple):
    X: pd.DataFrame
    y: pd.Series
    X_test: pd.DataFrame
    y_test: pd.Series


def load_table(name: str, split: int = 0) -> Table:
    """Split 0 is the table's own; any other is a fresh stratified 70/30 split with that seed."""
    table = pd.read_csv(DATA / f"{name}.csv.gz")
    X, y = table.drop(columns=["label", "split"]), table["label"]
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    train = table["split"] == "train"
    if split:
        train = table.index.isin(
            train_test_split(table.index, test_size=0.3, stratify=y, random_state=split)[0]
        )
    return Table(X[train], y[train], X[~train], y[~train])


def fit_model(X: Any, y: Any) -> Any:
    from lightgbm import LGBMClassifier

    return LGBMClassifier(n_estimators=100, random_state=0, n_jobs=1, verbose=-1).fit(X, y)


def fit_logistic(X: Any, y: Any) -> Any:
    """A model without trees. Its classes are balanced, or on some tables it would flag next to no row."""
    from sklearn.compose import make_column_selector, make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_include="category")),
        remainder=make_pipeline(SimpleImputer(strategy="median"), StandardScaler()),
    )
    return make_pipeline(columns, LogisticRegression(class_weight="balanced", max_iter=1000)).fit(X, y)


def cpu_time(
    work: Callable[..., Any], *arguments: Any, repeats: int = 1, **keywords: Any
) -> tuple[Any, float]:
    """The result, and the least CPU seconds that it took over all threads."""
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        result = work(*arguments, **keywords)
        seconds.append(time.process_time() - start)
    return result, min(seconds)
