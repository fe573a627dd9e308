"""C4.5rules and CBA: 5-fold accuracy on three small tables, or one fit on a million rows beside a tree's."""

import argparse
import resource
import time

import numpy as np
from sklearn import datasets
from sklearn.model_selection import StratifiedKFold, cross_validate
from sklearn.tree import DecisionTreeClassifier

from rulewood.learners import C45RulesClassifier, CBAClassifier

LEARNERS = {"c45rules": C45RulesClassifier(), "cba": CBAClassifier()}
# For a million rows, the limits under which the search has most to do.
WIDE = {"max_rules": 200, "max_conditions": 12, "weigh_up_rare_classes": False}
WIDEST = {"c45rules": {"min_support": 2}, "cba": {"min_support": 1, "max_candidates": 80_000}}


def accuracy():
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    quantile = CBAClassifier(intervals="quantile", min_class_support=0.1, max_conditions=3)
    for name, learner in {**LEARNERS, "cba, quantile": quantile}.items():
        for load in (datasets.load_iris, datasets.load_wine, datasets.load_breast_cancer):
            run = cross_validate(learner, *load(return_X_y=True), cv=folds, return_estimator=True)
            n_rules = np.mean([len(fitted.rules_) for fitted in run["estimator"]])
            print(f"{name:14} {load.__name__[5:]:14} {run['test_score'].mean():.3f} {n_rules:5.1f} rules")


def million(name):
    X, y = datasets.make_classification(1_050_000, 20, n_informative=8, random_state=0)
    for learner in (LEARNERS[name].set_params(**WIDE, **WIDEST[name]), DecisionTreeClassifier(max_depth=3)):
        start = time.process_time()
        learner.fit(X[:1_000_000], y[:1_000_000])
        seconds = time.process_time() - start
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        score = learner.score(X[1_000_000:], y[1_000_000:])
        print(
            f"{type(learner).__name__}: {seconds:.1f} CPU s, peak so far {peak:.2f} GB, accuracy {score:.3f}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--million", choices=list(LEARNERS))
    chosen = parser.parse_args().million
    million(chosen) if chosen else accuracy()
