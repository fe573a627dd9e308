"""FERL's accuracy on three small tables, and its fit time beside a depth-3 scikit-learn tree.

Run it with OMP_NUM_THREADS=1. With --million it fits a million rows once, and nothing else.
"""

import argparse
import resource
import time
from typing import Any

import numpy as np
from sklearn.datasets import load_breast_cancer, load_iris, load_wine, make_classification
from sklearn.model_selection import StratifiedKFold, cross_validate
from sklearn.tree import DecisionTreeClassifier

from rulewood.learners import FERLClassifier


def learners() -> dict[str, Any]:
    return {
        "tree, depth 3": DecisionTreeClassifier(max_depth=3, random_state=0),
        "FERL": FERLClassifier(),
        "FERL, quantile": FERLClassifier(partition="quantile"),
        "FERL, learned": FERLClassifier(split_mode="learned"),
    }


def fit_seconds(model: Any, X: Any, y: Any) -> float:
    start = time.process_time()
    model.fit(X, y)
    return time.process_time() - start


def accuracy() -> None:
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    tables = [load(return_X_y=True) for load in (load_iris, load_wine, load_breast_cancer)]
    print("5-fold accuracy on iris, wine and breast cancer")
    for name, model in learners().items():
        scores = [cross_validate(model, X, y, cv=folds)["test_score"].mean() for X, y in tables]
        print(f"{name:15}", *(f"{score:.3f}" for score in scores))


def speed() -> None:
    X, y = make_classification(10_000, 20, n_informative=8, random_state=0)
    models = learners()
    seconds = np.median([[fit_seconds(model, X, y) for model in models.values()] for _ in range(5)], axis=0)
    print("10,000 rows: median CPU seconds, their ratio to the tree's, and training accuracy")
    for (name, model), taken in zip(models.items(), seconds, strict=True):
        print(f"{name:15} {taken:.3f} {taken / seconds[0]:.1f}x {model.score(X, y):.3f}")


def million() -> None:
    X, y = make_classification(1_000_000, 20, n_informative=8, random_state=0)
    start = time.perf_counter()
    model = FERLClassifier().fit(X, y)
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"A million rows: {seconds:.1f} s, {peak:.2f} GB with the data, accuracy {model.score(X, y):.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--million", action="store_true")
    if parser.parse_args().million:
        million()
    else:
        accuracy()
        speed()
