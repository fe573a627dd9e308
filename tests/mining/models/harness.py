"""Comparing any reader with its library, on rows made to sit where a reader could go wrong."""

from functools import cache

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa

from rulewood.models import open_model
from rulewood.rules import Columns
from rulewood_sql.sqltext.predicates import predicate, quote_name

CITIES = ["Oslo", "Lima", "New York", "Pune", "Accra", "it's"]
# For `table(...)[0].rename(columns=ODD_NAMES)`. Every library takes these, and SQL must quote them.
ODD_NAMES = {"unit price": "it's; -- a.b (%)", "visits": "select", "débit": "débit € 東京", "city": "1 ? $x"}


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
    """Each row is in one rule per tree, that of the library's leaf, by `leaves`, by `fires` and in DuckDB."""
    expected = np.asarray(library_leaves).reshape(len(rows), ensemble.n_trees)
    ours, columns = ensemble.leaves(rows), Columns(rows)
    np.testing.assert_array_equal(ensemble.library_leaves(ours), expected)
    members = {}
    for tree in range(ensemble.n_trees):
        rules = ensemble.leaf_rules(tree)
        assert set(ours[:, tree]) <= {rule.leaf for rule in rules}
        for rule in rules:
            inside = ours[:, tree] == rule.leaf
            assert np.array_equal(rule.fires(columns), inside), rule.text
            members[rule.conditions] = rule, inside
    assert_sql_selects(rows, list(members.values()))


def assert_sql_selects(rows, members):
    """For each pair of a rule and a mask, the rule's predicate is true on those rows and false on the rest."""
    tests = [predicate(rule) for rule, _ in members]
    # A number column holds both of SQL's ways to be missing: NULL in even rows, and NaN in odd ones.
    given = rows.astype(dict.fromkeys(rows.select_dtypes("category"), object)).infer_objects()
    for name in given.select_dtypes("floating"):
        values = given[name].to_numpy(float, na_value=np.nan)
        is_null = np.isnan(values) & (np.arange(len(values)) % 2 == 0)
        given[name] = pd.arrays.ArrowExtensionArray(pa.array(values, mask=is_null))
    # DuckDB may run a long IN as a join, which reorders the rows.
    given["probe number"] = np.arange(len(given))
    _database().register("probes", pa.Table.from_pandas(given, preserve_index=False))
    selected = (
        _database()
        .execute(f"SELECT {', '.join(tests)} FROM probes ORDER BY {quote_name('probe number')}")
        .fetchnumpy()
        .values()
    )
    for test, (_, inside), found in zip(tests, members, selected, strict=True):
        assert not np.ma.is_masked(found), test
        assert np.array_equal(found, inside), test


@cache
def _database():
    database = duckdb.connect(config={"threads": 1})
    # Looking for shared parts among hundreds of predicates takes longer than running them.
    database.execute("SET disabled_optimizers = 'common_subexpressions'")
    return database


def assert_faithful(model, X, leaves, scores, options=None, infinite=False, **probing):
    """Read `model`, then compare with the library's `leaves(rows)` and `scores(rows)` on probe rows.

    The rows always hold infinities. Unless the library takes them (`infinite`), it is given large numbers.
    """
    fitted = open_model(model, X, **(options or {}))
    rows = taken = probe_rows(fitted.ensemble, X, infinite=True, **probing)
    assert len(rows) > len(X)
    if not infinite:
        taken = rows.assign(**{name: rows[name].clip(-1e30, 1e30) for name in rows.select_dtypes("floating")})
    assert_same_leaves(fitted.ensemble, rows, leaves(taken))
    expected = np.reshape(scores(taken), (len(rows), -1))
    np.testing.assert_allclose(fitted.scores(fitted.align(rows)), expected, rtol=1e-5, atol=1e-6)
    return fitted.ensemble


def predictions(model):
    return getattr(model, "predict_proba", model.predict)
