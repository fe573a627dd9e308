import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine
from sklearn.metrics import pairwise_distances
from sklearn.preprocessing import scale

from rulewood import RulewoodError
from rulewood.config.stumps import Stumps
from rulewood.engines.stumps.registry import STUMPS
from rulewood.learners import StumpTreeClassifier, StumpTreeRegressor, stumps
from rulewood.rules import Columns
from rulewood_sql import Workspace
from tests.sql.helpers import assert_one_meaning


def waves(rows, seed):
    """Noisy series, every other one with a wave somewhere in it."""
    rng = np.random.default_rng(seed)
    series, y = rng.normal(0, 0.3, (rows, 80)), np.arange(rows) % 2
    for row in np.flatnonzero(y):
        start = rng.integers(60)
        series[row, start : start + 20] += 2 * np.sin(np.linspace(0, 2 * np.pi, 20))
    return pd.DataFrame({"signal": list(series)}), y


@pytest.mark.parametrize("stump", [stumps.ShapeletStumpClassifier, stumps.ProximityStumpClassifier])
def test_a_planted_shapelet_is_found(stump):
    tree = StumpTreeClassifier(base_stumps=stump(length=20), max_depth=1, random_state=0).fit(*waves(100, 0))
    assert tree.score(*waves(100, 1)) > 0.93


def test_a_diagonal_is_found_in_the_columns_own_units():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(1000, 4)) * [1, 1000, 1, 1], columns=list("abcd"))
    y = X.a + X.b / 1000 > 0
    stump = stumps.ObliqueStumpClassifier("bivariate", n_orientations=8)
    tree = StumpTreeClassifier(base_stumps=stump, max_depth=1).fit(X, y)
    weights = {term.column: weight for weight, term in tree.rules_[0].conditions[0].terms}
    assert weights == pytest.approx({"a": 1, "b": 0.001}, rel=0.1)
    assert tree.score(X, y) > 0.98


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "canberra"])
def test_a_pivots_distances_are_those_of_the_standardised_rows(metric):
    X, y = load_wine(return_X_y=True, as_frame=True)
    stump = stumps.PivotStumpClassifier(distance_measure=metric)
    tree = StumpTreeClassifier(base_stumps=stump, max_depth=1, random_state=0).fit(X, y)
    [(_, term)] = tree.rules_[0].conditions[0].terms
    between = pairwise_distances(scale(X), metric=metric)
    assert term.values(Columns(X)) == pytest.approx(between[term.row_id], abs=1e-6)
    [pivots] = tree.get_pivots().values()
    medoids = [
        rows[between[np.ix_(rows, rows)].sum(axis=0).argmin()]
        for rows in (np.flatnonzero(y == k) for k in range(3))
    ]
    assert (pivots["descriptives"], pivots["used"]) == (medoids, [term.row_id])


@pytest.mark.parametrize(
    "stump",
    [stumps.PivotStumpRegressor(), stumps.ObliqueStumpRegressor(), stumps.ObliqueStumpRegressor("bivariate")],
)
def test_regression_forms_on_numbers(stump):
    X = np.random.default_rng(0).normal(size=(600, 2))
    tree = StumpTreeRegressor(base_stumps=stump, max_depth=3, random_state=0).fit(
        X[:300], X[:300].sum(axis=1)
    )
    assert tree.score(X[300:], X[300:].sum(axis=1)) > 0.7


@pytest.mark.parametrize("stump", [stumps.ShapeletStumpRegressor, stumps.ProximityStumpRegressor])
def test_regression_forms_on_series(stump):
    (X, y), (X_new, y_new) = waves(100, 0), waves(100, 1)
    tree = StumpTreeRegressor(base_stumps=stump(length=20), max_depth=1, random_state=0).fit(X, y * 2.5)
    assert tree.score(X_new, y_new * 2.5) > 0.7


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    table, y = waves(240, 0)
    rng = np.random.default_rng(0)
    table[["a", "b", "c"]] = (rng.normal(size=(240, 3)) + 2 * y[:, None]) * [1, 50, 0.01]
    table.loc[::17, "b"] = np.nan
    workspace = Workspace(tmp_path_factory.mktemp("stumps"))
    workspace.add_model("m", table.assign(y=y), "y")
    return workspace, table.assign(y=y)


@pytest.mark.parametrize("name", STUMPS)
def test_every_stumps_rules_have_one_meaning_and_hold_up(stored, name):
    workspace, table = stored
    [ruleset] = workspace.get_rules("m", engine="stump_tree", base_stumps=name).rulesets
    assert ruleset.test.accuracy > 0.75 and any(rule.reliable for rule in ruleset.rules)
    assert_one_meaning(workspace, "m", table, "y")


def test_a_metric_with_no_sql_form_is_refused(stored):
    with pytest.raises(RulewoodError, match="'chebyshev'"):
        stored[0].get_rules("m", engine="stump_tree", base_stumps="pivot", distance_metric="canberra")


PIVOTS = [
    "pivot",
    "multiple_pivot",
    "oblique_pivot",
    "multiple_oblique_pivot",
    "partial_pivot",
    "partial_proximity",
]


@pytest.mark.parametrize("name", PIVOTS)
def test_pivots_cope_with_gaps_and_with_a_rare_class(name):
    stump = STUMPS[name](Stumps())
    X, y = load_wine(return_X_y=True, as_frame=True)
    X = X.assign(empty=np.nan, ash=X.ash.where(X.index % 3 > 0))
    assert StumpTreeClassifier(base_stumps=stump, max_depth=3, random_state=0).fit(X, y).score(X, y) > 0.9

    rare = np.arange(20_000) < 20
    X = np.random.default_rng(0).normal(size=(20_000, 4)) + 12 * rare[:, None]
    assert (
        StumpTreeClassifier(base_stumps=stump, max_depth=1, random_state=0)
        .fit(X, rare)
        .predict(X)[rare]
        .all()
    )
