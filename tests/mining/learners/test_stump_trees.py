import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer, make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from rulewood.config import RulesConfig
from rulewood.dataset import dataset_of
from rulewood.engines.stumps.splitter import Splitter, Target
from rulewood.errors import RulewoodError
from rulewood.frames.features import feature_for
from rulewood.learners import StumpTreeClassifier, StumpTreeCluster, StumpTreeRegressor
from rulewood.learners.stumps import (
    AxisStumpClassifier,
    AxisStumpRegressor,
    Candidate,
    FairStumpRegressor,
    Stump,
    XGBoostStumpRegressor,
    balance,
)
from rulewood.mine import mine_dataset
from rulewood.rules.linear import Value


def variance_removed(y, weights, left):
    def spread(rows):
        return weights[rows] @ (y[rows] - np.average(y[rows], weights=weights[rows])) ** 2

    return (spread(left | ~left) - spread(left) - spread(~left)) / weights.sum()


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error"])
@pytest.mark.parametrize(
    "limits", [{"min_samples_leaf": 25}, {"min_weight_fraction_leaf": 0.1}, {"min_impurity_decrease": 0.02}]
)
def test_trees_match_scikit_learn(criterion, limits):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(400, 4)).astype(np.float32), rng.uniform(0.2, 2, 400)
    y = X[:, 0] + X[:, 1] ** 2 + rng.normal(size=400)
    X[rng.random(400) < 0.2, 0] = np.nan
    kinds = StumpTreeRegressor, AxisStumpRegressor, DecisionTreeRegressor, "predict"
    if criterion != "squared_error":
        y = np.digitize(y, [0, 1.5])
        kinds = StumpTreeClassifier, AxisStumpClassifier, DecisionTreeClassifier, "predict_proba"
    tree, stump, oracle, method = kinds
    ours = tree(max_depth=3, base_stumps=stump(criterion=criterion, **limits)).fit(X, y, weights)
    theirs = oracle(max_depth=3, criterion=criterion, random_state=0, **limits).fit(X, y, weights)
    np.testing.assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-9)


@pytest.mark.parametrize("seed", range(10))
def test_splitter_matches_brute_force(seed):
    rng = np.random.default_rng(seed)
    codes, y, weights = rng.integers(-1, 5, 40), rng.normal(size=40) + 1e6, rng.uniform(0.1, 3, 40)
    values, target = np.where(codes < 0, np.nan, codes), Target(y, weights)
    for cut, test in [
        (Splitter().best(values[:, None], target), np.less_equal),
        (Splitter().best_category(codes, target), np.equal),
    ]:
        sides = [
            test(values, bound) | (missing & (codes < 0)) for bound in range(5) for missing in (False, True)
        ]
        best = max(variance_removed(y, weights, left) for left in sides if 0 < left.sum() < 40)
        chosen = test(values, cut.bound) | (cut.missing_left & (codes < 0))
        assert cut.gain == pytest.approx(best) == variance_removed(y, weights, chosen)


def test_split_parameters_give_seven_leaves_and_leave_the_template_unfitted():
    stump = AxisStumpClassifier(criterion="entropy", min_samples_leaf=20, class_weight="balanced")
    tree = StumpTreeClassifier(max_depth=3, base_stumps=stump).fit(*load_breast_cancer(return_X_y=True))
    assert (len(tree.get_leaf_nodes()), len(tree.get_predicates())) == (7, 6)
    assert stump.random_state is None
    assert not hasattr(stump, "split_")


def test_every_row_fires_the_rule_of_its_leaf_alone():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "city": rng.choice(["a", "b", "c", None], 300),
            "age": rng.choice([1.5, 2, 7, np.nan, np.inf], 300),
            "pulse": [rng.normal(size=size).tolist() for size in rng.integers(1, 4, 300)],
        }
    )
    y = (X["city"] == "b") * 1 + X["age"].isna() * 2 + (X["pulse"].str[1] > 0) * 4
    tree = StumpTreeClassifier(max_depth=None).fit(X, y)
    assert tree.score(X, y) == 1
    assert (tree.ruleset_.fires(X) == np.eye(len(tree.rules_))[tree.apply(X)]).all()


@pytest.mark.parametrize(("shape", "kind"), [((80, 2, 6), "series"), ((80, 2, 3, 2), "image")])
def test_arrays_of_series_and_images(shape, kind):
    X = np.random.default_rng(0).normal(size=shape)
    y = X.reshape(80, -1)[:, 9] > 0
    tree = StumpTreeClassifier(base_stumps=[(1.0, AxisStumpClassifier(), [kind])]).fit(X, y)
    assert (len(tree.rules_), tree.score(X, y), tree.rules_[0].columns) == (2, 1, ("x1",))


@pytest.mark.parametrize(
    ("stumps", "cause"),
    [
        (AxisStumpRegressor(), "regression stump"),
        ([(0.5, AxisStumpClassifier())], "sum to 1"),
        ([], "sum to 1"),
        ("axis", "Pass a stump"),
        ([(1, AxisStumpClassifier(), "series")], "none of the stumps"),
    ],
)
def test_wrong_stumps_are_refused(stumps, cause):
    with pytest.raises(RulewoodError, match=cause):
        StumpTreeClassifier(base_stumps=stumps).fit([[0], [1]], [0, 1])


def test_xgboost_stump_grows_the_tree_of_xgboost():
    xgboost = pytest.importorskip("xgboost")
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3)).astype(np.float32)
    y = X[:, 0] * 2 + np.abs(X[:, 1]) + rng.normal(size=200)
    settings = {"max_depth": 3, "eta": 1, "lambda": 5, "min_child_weight": 8, "base_score": 0, "nthread": 1}
    theirs = xgboost.train({**settings, "tree_method": "exact"}, xgboost.DMatrix(X, y), 1)
    ours = StumpTreeRegressor(max_depth=3, base_stumps=XGBoostStumpRegressor(reg_lambda=5, min_cover=8))
    np.testing.assert_allclose(ours.fit(X, y).predict(X), theirs.predict(xgboost.DMatrix(X)), atol=1e-5)


def test_clusters_stop_at_the_true_groups():
    X, blob = make_blobs(400, centers=[(0, 0), (10, 0), (0, 10)], random_state=0)
    labels = StumpTreeCluster().fit_predict(X)
    assert (set(labels), adjusted_rand_score(blob, labels)) == ({0, 1, 2}, 1)
    assert StumpTreeCluster().fit(X[blob == 0]).n_clusters_ == 1
    words = pd.DataFrame({name: [f"{name}{code}" for code in blob] for name in "abc"})
    assert adjusted_rand_score(blob, StumpTreeCluster().fit_predict(words)) == 1


def test_fair_clusters_beat_dropping_the_sensitive_column():
    points, blob = make_blobs(n_samples=300, centers=4, cluster_std=0.8, random_state=1)
    sensitive = np.where(np.random.default_rng(0).random(300) < 0.8, blob % 2, 1 - blob % 2)
    fair = StumpTreeCluster(max_depth=2, base_stumps=FairStumpRegressor(2)).fit(np.c_[points, sensitive])
    blind = StumpTreeCluster(max_depth=2).fit(points)
    assert fair.n_clusters_ >= blind.n_clusters_ > 1
    assert balance(fair.labels_, sensitive) > balance(blind.labels_, sensitive)
    assert all("x2" not in rule.columns for rule in fair.rules_)
    assert balance([0, 0, 0, 0, 1, 1, 1, 1], list("aaababbb")) == 0.5


@pytest.mark.parametrize("penalty", ["balance", "mfc", "privacy"])
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_fair_split_matches_brute_force_in_any_unit(penalty, unit):
    rng = np.random.default_rng(1)
    x, city = rng.normal(size=120), rng.choice(list("abc"), 120)
    group, y = x + rng.normal(size=120) > 0, x + (city == "b")

    def score(left):
        shares = np.array([group[left].mean(), group[~left].mean()])
        ratios = np.r_[shares / group.mean(), (1 - shares) / (1 - group.mean())]
        gap = np.abs(shares - group.mean()).max()
        kept = {
            "balance": min(ratios.min(), 1 / ratios.max()),
            "mfc": 1 - gap,
            "privacy": gap <= 0.2 and np.bincount(2 * left + group, minlength=4).min() >= 2,
        }
        return variance_removed(y, np.ones(120), left) * kept[penalty]

    X = pd.DataFrame({"x": x, "city": city, "group": group})
    tree = StumpTreeRegressor(max_depth=1, base_stumps=FairStumpRegressor("group", penalty=penalty))
    sides = [x <= bound for bound in np.sort(x)[:-1]] + [city == name for name in "abc"]
    assert score(tree.fit(X, y * unit).apply(X) == 0) == pytest.approx(max(map(score, sides)))


def mined(X, y, **settings):
    dataset = dataset_of([feature_for(X[name]) for name in X], [(X, y)])
    return mine_dataset(dataset, RulesConfig(engine="stump_tree", **settings)).rulesets[0]


def test_engine_finds_a_rare_class_that_is_outnumbered_everywhere():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.random((5000, 3)), columns=list("abc"))
    risky = ((X["a"] > 0.8) & (X["b"] < 0.3)).to_numpy()
    rules = mined(
        X, (rng.random(5000) < np.where(risky, 0.3, 0.002)).astype(int), max_rules=3, max_conditions=2
    )
    assert len(rules) <= 3
    assert [len(rule.conditions) for rule in rules][::-1][:2] == [0, 2]
    assert (rules.predict(X) == risky).mean() > 0.98


def test_engine_refuses_a_metric_without_sql():
    with pytest.raises(RulewoodError, match=r"no SQL form.*euclidean"):
        mined(pd.DataFrame({"a": range(40)}), np.arange(40) % 2, distance_metric="canberra")


class Difference:
    def make(self, node):
        yield Candidate(((1.0, Value("x0")), (-1.0, Value("x1"))), node.matrix[:, 0] - node.matrix[:, 1])


def test_best_takes_the_better_stump_and_random_follows_the_probabilities():
    X = np.random.default_rng(0).normal(size=(100, 2))
    y, stumps = X[:, 0] > X[:, 1], [(0.8, AxisStumpClassifier()), (0.2, Stump(Difference()))]
    best = StumpTreeClassifier(base_stumps=stumps, stump_selection="best").fit(X, y)
    assert (len(best.rules_), best.score(X, y), best.root_.condition.sum_text) == (2, 1, "x0 - x1")

    def drawn():
        trees = (
            StumpTreeClassifier(base_stumps=stumps, stump_selection="random", max_depth=1, random_state=seed)
            for seed in range(60)
        )
        return [type(tree.fit(X, y).root_.stump) for tree in trees]

    assert drawn() == drawn()
    assert 4 <= drawn().count(Stump) <= 22
