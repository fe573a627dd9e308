"""Comparing any reader with its library, on rows made to sit where a reader could go wrong."""

import numpy as np
import pandas as pd

from rulewood.models import open_model
from rulewood.rules import Columns

CITIES = ["Oslo", "Lima", "New York", "Pune", "Accra", "it's"]


def table(n=400, seed=0, categories=False, gaps=True, classes=2):
    """Rows with short decimals, zeros and gaps, and a target that depends on every column."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "unit price": random.normal(size=n).round(1),
            "visits": random.integers(0, 4, n).astype(float),
            "débit": random.exponential(1e6, n) * random.integers(-1, 2, n),
        }
    )
    signal = X["unit price"] + (X["visits"] == 0) - (X["débit"] > 0) + random.normal(0, 0.3, n)
    if categories:
        X.insert(1, "city", pd.Categorical(random.choice(CITIES, n), categories=CITIES))
        X["size"] = pd.Categorical(random.choice(["S", "M", "L"], n), ["S", "M", "L"], ordered=True)
        X["plan"] = pd.Categorical(random.choice([10, 20, 30, 45], n))
        signal += (
            2.5 * X["city"].isin(["Lima", "Accra"]) + (X["size"] == "L") - 2.5 * X["plan"].isin([20, 45])
        )
    if gaps:
        for name in X.columns.difference(["visits", "plan"]):
            absent = random.random(n) < 0.1
            X[name] = X[name].mask(absent)
            signal += absent * random.choice([-1.5, 1.5])
    return X, signal if classes is None else pd.qcut(signal, classes, labels=False)


def probe_rows(ensemble, X, missing=True, unseen=True, infinite=False):
    """Rows of X with one cell on or beside a threshold, or holding each label, an unseen one or nothing.

    A threshold's values go into a row that reaches its node, so that the split is really tried.
    """
    frame, reached = ensemble.align(X).reset_index(drop=True), ensemble.leaves(X)
    cells = {name: [] for name in ensemble.feature_names}
    for tree in range(ensemble.n_trees):
        start = ensemble.tree_start[tree]
        for node, row in _row_at_each_split(ensemble, start, 0, reached[:, tree])[1]:
            feature = ensemble.features[ensemble.feature[start + node]]
            if feature.kind == "label":
                values = list(feature.labels)
                if unseen:
                    values.append("never seen" if isinstance(values[0], str) else 977)
            else:
                edges = [feature.marker.low, feature.marker.high] if feature.marker else []
                values = [0.0, *_beside([ensemble.threshold[start + node], *edges])]
                values += [feature.marker.value] if feature.marker else []
                values += [np.inf, -np.inf, 1e300] if infinite else []
            cells[feature.name] += [(row, value) for value in values + [np.nan] * missing]
    parts = [frame]
    for name, changes in cells.items():
        if changes:
            rows, values = zip(*changes, strict=True)
            parts.append(frame.take(list(rows)).assign(**{name: list(values)}))
    probes = pd.concat(parts, ignore_index=True)
    return probes.astype(dict.fromkeys(X.select_dtypes("category"), object)).astype(
        dict.fromkeys(X.select_dtypes("category"), "category")
    )


def _row_at_each_split(ensemble, start, node, reached):
    """A row that passes through the node, if any does, and such a row for each split from there down."""
    if ensemble.left[start + node] < 0:
        return next(iter(np.flatnonzero(reached == node)), None), []
    left, below_left = _row_at_each_split(ensemble, start, ensemble.left[start + node], reached)
    right, below_right = _row_at_each_split(ensemble, start, ensemble.right[start + node], reached)
    row = right if left is None else left
    return row, [(node, row or 0), *below_left, *below_right]


@np.errstate(over="ignore")
def _beside(bounds):
    """Each bound, its neighbours in float64 and in float32, and the short decimal nearest to it."""
    wide = np.array([bound for bound in bounds if abs(bound) < 1e38])
    values = [wide.round(1)]
    for exact in (wide, wide.astype(np.float32)):
        values += [exact, np.nextafter(exact, np.inf), np.nextafter(exact, -np.inf)]
    return np.concatenate(values).tolist()


def assert_same_leaves(ensemble, rows, library_leaves):
    """Each row fires one rule per tree, that of the library's leaf, and `leaves` says the same."""
    expected = np.asarray(library_leaves).reshape(len(rows), ensemble.n_trees)
    ours, columns = ensemble.leaves(rows), Columns(rows)
    np.testing.assert_array_equal(ensemble.library_leaves(ours), expected)
    for tree in range(ensemble.n_trees):
        rules = ensemble.leaf_rules(tree)
        assert set(ours[:, tree]) <= {rule.leaf for rule in rules}
        for rule in rules:
            np.testing.assert_array_equal(rule.fires(columns), ours[:, tree] == rule.leaf, err_msg=rule.text)


def assert_faithful(model, X, leaves, scores, options=None, **probing):
    """Read `model`, then compare with the library's `leaves(rows)` and `scores(rows)` on probe rows."""
    fitted = open_model(model, X, **(options or {}))
    rows = probe_rows(fitted.ensemble, X, **probing)
    assert len(rows) > len(X)
    assert_same_leaves(fitted.ensemble, rows, leaves(rows))
    expected = np.reshape(scores(rows), (len(rows), -1))
    np.testing.assert_allclose(fitted.scores(fitted.align(rows)), expected, rtol=1e-5, atol=1e-6)
    return fitted.ensemble


def predictions(model):
    return getattr(model, "predict_proba", model.predict)
