import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.stats import entropy
from sklearn.datasets import load_iris, load_wine, make_classification
from sklearn.tree import DecisionTreeClassifier

from rulewood import RulesConfig, extract_rules
from rulewood.engines.fuzzy import growth
from rulewood.engines.fuzzy.kernels import gini_cuts
from rulewood.errors import RulewoodError
from rulewood.learners import FERLClassifier
from rulewood.rules import Columns, RuleSet
from rulewood.rules.columns import as_frame
from rulewood.search.mdlp import mdlp_cuts

INF = np.inf
MODES = [
    {},
    {"partition": "mdlp"},
    {"split_mode": "learned"},
    {"split_mode": "learned", "learned_width": 0.2},
]
IRIS, WINE = load_iris(return_X_y=True), load_wine(return_X_y=True)


def blobs(seed, n=150):
    X, y = make_classification(n, 4, n_informative=3, n_redundant=0, n_classes=3, random_state=seed)
    X[np.random.default_rng(seed).random(X.shape) < 0.05] = np.nan
    return X, y


def mixed(n=400):
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "plan": random.choice(["a", "b", "c"], n),
            "age": random.normal(40, 10, n),
            "kids": random.integers(0, 3, n),
            "new": random.random(n) < 0.5,
        }
    )
    y = np.where((X.plan == "a") | (X.age > 52), "left", "stayed")
    X.loc[::17, "plan"] = None
    X.loc[::19, "age"] = np.nan
    return X, y


def firing(path, X):
    strength = np.ones(len(X))
    for term in path:
        x = X[:, int(term.column[1:])]
        knots = [(at, level) for at, level in zip(term.corners, (0, 1, 1, 0), strict=True) if np.isfinite(at)]
        strength *= np.where(np.isnan(x), term.unobserved, np.interp(x, *zip(*knots, strict=True)))
    return strength


def shares_of(path, X, y):
    mass = np.bincount(y, firing(path, X))
    return mass / mass.sum()


def naive_votes(paths, X, y):
    votes = sum((np.outer(firing(path, X), shares_of(path, X, y)) for path in paths), np.zeros((len(y), 3)))
    votes[votes.sum(axis=1) == 0] = np.bincount(y)
    return votes / votes.sum(axis=1, keepdims=True)


def naive_accuracy(paths, X, y):
    order = np.array(pd.Series(y).value_counts(sort=False).sort_values(ascending=False, kind="stable").index)
    return (order[naive_votes(paths, X, y)[:, order].argmax(axis=1)] == y).mean()


def naive_growth(terms, X, y):
    paths, stalled = [], 0
    while True:
        options = [
            (naive_accuracy([*paths, child], X, y), (shares_of(child, X, y) ** 2).sum().round(12), child)
            for parent in [(), *sorted(paths, key=repr)]
            for term in terms
            if len(parent) < 5
            and term not in parent
            and (child := (*parent, term)) not in paths
            and firing(child, X).any()
        ]
        accuracy, _, child = max(options, key=lambda option: option[:2])
        score = accuracy / naive_accuracy(paths, X, y) - 1
        stalled += score <= 0.01
        if stalled == 3 or (score < 0 and len(set(paths) - {path[:-1] for path in paths}) > 3):
            return paths
        paths.append(child)


@pytest.mark.parametrize("seed", range(3))
def test_the_tree_is_that_of_a_naive_search(seed):
    X, y = blobs(seed)
    model = FERLClassifier(partition="quantile", max_rules=200, max_depth=5).fit(X, y)
    paths = naive_growth([term for terms in model.fuzzy_partitions_.values() for term in terms], X, y)
    assert {node.conditions for node in model.nodes_} == set(paths)


@pytest.mark.parametrize("mode", MODES)
def test_votes_and_evidence_follow_the_formulas(mode):
    X, y = blobs(4)
    model = FERLClassifier(discount=5, **mode).fit(X, y)
    paths = [node.conditions for node in model.nodes_]
    fired, shares = model.node_activation_matrix(X)
    assert np.array_equal(fired.T, [node.strength(X) for node in model.nodes_])
    np.testing.assert_allclose(fired.T, [firing(path, X) for path in paths], atol=1e-12)
    np.testing.assert_allclose(model.predict_proba(X), naive_votes(paths, X, y), atol=1e-12)
    leaves = [not any(other[:-1] == path for other in paths) for path in paths]
    assert model.n_rules() == sum(leaves) == model.get_tree_stats()["n_leaves"]
    assert len(model.print_tree().splitlines()) == len(paths) + 1
    used = leaves if "split_mode" in mode else slice(None)
    mu = (fired * fired.sum(axis=0) / (fired.sum(axis=0) + 5))[:, used, None]
    frame = (1 - mu).prod(axis=1)
    singles = (1 - mu + mu * shares[used]).prod(axis=1) - frame
    total = frame + singles.sum(axis=1, keepdims=True)
    _, belief, plausibility, ignorance = model.predict_credal(X)
    np.testing.assert_allclose(belief, singles / total, atol=1e-12)
    np.testing.assert_allclose(ignorance, (frame / total)[:, 0])
    assert ignorance.min() > 0
    assert np.array_equal(model.predict_set(X), plausibility >= belief.max(axis=1, keepdims=True))


def test_a_learned_split_is_scored_on_the_votes_of_its_moment(monkeypatch):
    X, y = blobs(5)
    best_child, checked = growth._Grower._best_child, []

    def spy(grower, node):
        if option := best_child(grower, node):
            paths = [other.path for other in grower.root.descendants()]
            child = (*node.path, node.candidates.terms[option[2]])
            gain = naive_accuracy([*paths, child], X, y) - naive_accuracy(paths, X, y)
            assert option[0] == pytest.approx(gain)
            checked.append(node.path)
        return option

    monkeypatch.setattr(growth._Grower, "_best_child", spy)
    FERLClassifier(split_mode="learned").fit(X, y)
    assert len(checked) > len(set(checked))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("table", [IRIS, WINE])
def test_the_order_of_labels_changes_nothing(table, mode):
    X, y = table
    rows = np.vstack([X, X * 3, X * np.nan])
    expected = FERLClassifier(**mode).fit(X[::2], y[::2]).predict(rows)
    for names in map(np.array, itertools.permutations("abc")):
        assert (FERLClassifier(**mode).fit(X[::2], names[y[::2]]).predict(rows) == names[expected]).all()


def test_shoulders_are_open():
    X, y = IRIS
    assert FERLClassifier().fit(X, y).predict([X.max(axis=0) + 0.1, [INF] * 4]).tolist() == [2, 2]


def test_given_terms_the_prior_and_total_conflict():
    X = pd.DataFrame({"u": [0, 0, 9, 9, 9, 9, 9, 9], "v": [9, 9, 0, 0, 0, 9, 9, 9]})
    low = {"low": (-INF, -INF, 1, 2)}
    y = list("aabbbccc")
    model = FERLClassifier(fuzzy_partitions={"u": low, "v": low}, max_depth=1).fit(X, y)
    assert {node.conditions[0].corners for node in model.nodes_} == {low["low"]}
    rows = pd.DataFrame({"u": [9, 0], "v": [9, 0]})
    np.testing.assert_allclose(model.predict_proba(rows), [[2 / 8, 3 / 8, 3 / 8], [0.5, 0.5, 0]])
    assert model.predict_credal(rows).ignorance.tolist() == [1, 1]
    assert model.predict_set(rows).all()
    assert 0 < model.predict_ds(rows, discount=1).ignorance[1] < 1


@pytest.mark.parametrize("mode", MODES)
def test_a_masked_cell_is_a_missing_cell(mode):
    X, y = mixed()
    model = pickle.loads(pickle.dumps(FERLClassifier(**mode).fit(X, y)))
    assert model.score(X, y) > (y == "stayed").mean() + 0.2
    observed = np.random.default_rng(0).random(X.shape) < 0.6
    masked = model.predict_proba(X, observed_mask=observed)
    assert np.array_equal(masked, model.predict_proba(X.where(observed)))
    assert not np.allclose(masked, model.predict_proba(X))
    np.testing.assert_allclose(masked.sum(axis=1), 1)


def test_learned_leaves_share_one_when_nothing_is_observed():
    X, y = WINE
    model = FERLClassifier(split_mode="learned").fit(X, y)
    fired, _ = model.node_activation_matrix(X[:1], np.zeros((1, 13), dtype=bool))
    assert model.n_rules() > 2
    assert fired[0, model.tree_.is_leaf].sum() == 1


@pytest.mark.parametrize("partition", ["quantile", "mdlp"])
def test_terms_share_one_even_among_ties(partition):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"even": np.arange(200.0), "few": np.arange(200) % 4, "same": 1.0})
    X["sparse"] = np.where(random.random(200) < 0.1, 1 + random.random(200), 0)
    X["capped"] = -X["sparse"]
    model = FERLClassifier(partition=partition).fit(X, X["sparse"] > 0)
    terms = model.fuzzy_partitions_
    assert model.score(X, X["sparse"] > 0) == 1
    assert terms.pop("same") == ()
    assert [term.term for term in terms["few"]] == list("0123")
    for of_column in terms.values():
        np.testing.assert_allclose(sum(term.membership(Columns(X)) for term in of_column), 1)
    if partition == "quantile":
        assert terms["even"][1].corners == pytest.approx(np.quantile(X.even, [0.2, 0.4, 0.6, 0.8]))


@pytest.mark.parametrize("mode", [{}, {"split_mode": "learned"}])
def test_pruning_and_limits(mode):
    X, y = blobs(1, 400)
    fit = lambda **more: FERLClassifier(patience=12, **mode, **more).fit(X, y)  # noqa: E731
    full, pruned, bare = (fit(ccp_alpha=alpha) for alpha in (0, 0.01, 1))
    assert len(full.nodes_) > len(pruned.nodes_) > len(bare.nodes_) == 0
    assert pruned.score(X, y) >= full.score(X, y) - 0.01 * (len(full.nodes_) - len(pruned.nodes_))
    np.testing.assert_allclose(bare.predict_proba(X[:1])[0], np.bincount(y) / len(y))
    assert bare.predict_set(X).all()
    assert len(fit(max_rules=3).rules_) == 3
    assert fit(max_depth=1).get_tree_stats()["depth"] == 1


def test_a_sampled_search_counts_all_rows(monkeypatch):
    monkeypatch.setattr(growth, "_MOST_SEARCH_ROWS", 60)
    X, y = blobs(2)
    model = FERLClassifier().fit(X, y)
    expected = naive_votes([node.conditions for node in model.nodes_], X, y)
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-12)


@pytest.mark.parametrize("seed", range(5))
def test_cuts_match_independent_searches(seed):
    def naive(x, y):
        def sides(cut):
            return [np.bincount(y), np.bincount(y[x <= cut]), np.bincount(y[x > cut])]

        values = np.unique(x)
        if len(values) < 2:
            return []
        middles = (values[1:] + values[:-1]) / 2
        cut = min(middles, key=lambda cut: sum(side.sum() * entropy(side) for side in sides(cut)[1:]))
        (m, k, h), (m1, k1, h1), (m2, k2, h2) = [
            (side.sum(), np.count_nonzero(side), entropy(side, base=2)) for side in sides(cut)
        ]
        if m * h - m1 * h1 - m2 * h2 <= np.log2((m - 1) * (3**k - 2)) - k * h + k1 * h1 + k2 * h2:
            return []
        return [*naive(x[x <= cut], y[x <= cut]), cut, *naive(x[x > cut], y[x > cut])]

    random = np.random.default_rng(seed)
    y = random.integers(0, 3, 200)
    x = np.round(y + random.normal(0, 0.4, 200), 1)
    assert mdlp_cuts(np.r_[x, np.nan, INF], np.r_[y, 0, 0]) == pytest.approx(naive(x, y))
    weight = random.random(200)
    stump = DecisionTreeClassifier(max_depth=1).fit(x[:, None], y, sample_weight=weight)
    assert gini_cuts(x, np.argsort(x), y, weight[None], 3) == pytest.approx(
        stump.tree_.threshold[0], abs=1e-6
    )


@pytest.mark.parametrize(
    "bad",
    [
        {"max_depth": 0},
        {"learned_width": "wide"},
        {"discount": -1},
        {"fuzzy_partitions": {"x9": {"low": (0, 1, 2, 3)}}},
        {"fuzzy_partitions": {"x0": {"low": (3, 1, 2, 3)}}},
        {"fuzzy_partitions": [1]},
    ],
)
def test_a_bad_parameter_is_named(bad):
    with pytest.raises(RulewoodError, match=next(iter(bad))):
        FERLClassifier(**bad).fit(*IRIS)


def test_a_mask_of_another_shape_is_refused():
    with pytest.raises(RulewoodError, match="observed_mask"):
        FERLClassifier().fit(*IRIS).predict(IRIS[0], observed_mask=[True] * 4)


def mine(X, y, **settings):
    return extract_rules(None, X, y, config=RulesConfig(engine="ferl", **settings))


@pytest.mark.parametrize("mode", MODES)
def test_the_engine_lists_the_estimators_rules(mode):
    X, y = mixed()
    mode = {**mode, "weigh_up_rare_classes": False}
    model, ruleset = FERLClassifier(**mode).fit(X, y), mine(X, y, **mode)
    assert [(rule.text, rule.train) for rule in ruleset] == [(rule.text, rule.train) for rule in model.rules_]
    assert RuleSet.from_json(ruleset.to_json()).rules == ruleset.rules
    *rules, default = ruleset
    assert ruleset.ordered
    assert not default.conditions
    precisions = [(y[rule.fires(X)] == rule.target_class).mean() for rule in rules if rule.fires(X).any()]
    assert precisions == sorted(precisions, reverse=True)
    for rule in rules:
        assert dict(rule.class_shares)["left"] == pytest.approx(
            np.average(y == "left", weights=rule.strength(X))
        )
    assert (ruleset.predict(X) == y).mean() > 0.9


def test_the_engine_keeps_to_its_limits_and_weights():
    X, y = blobs(0)
    X = as_frame(X).assign(w=np.arange(len(y)) % 4)
    ruleset = mine(X, y, max_rules=4, max_conditions=1, exclude_columns=("x0", "w"), weight_column="w")
    assert [len(rule.conditions) for rule in ruleset] == [1, 1, 1, 0]
    for rule in ruleset.rules[:-1]:
        assert rule.columns[0] in ("x1", "x2", "x3")
        assert dict(rule.class_shares)[0] == pytest.approx(np.average(y == 0, weights=rule.strength(X) * X.w))
    hurried = mine(X, y, time_budget_s=1e-9)
    assert (hurried.stopped, len(hurried)) == ("time_budget", 1)
