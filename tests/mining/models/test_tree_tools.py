import itertools
import re
from dataclasses import replace

import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from rulewood import RulewoodError, bins_to_tree, read_model
from rulewood.frames.features import Feature
from rulewood.rules import InSet, Interval, InTuples, Missing


def pairs(tree):
    return {(low, high) for low, high in tree.neighbour_pairs().tolist()}


def grid_pairs(leaf_of, axes, unordered=()):
    """The leaves of every two grid points that differ by one step, or by one label."""
    grid = pd.DataFrame(itertools.product(*axes.values()), columns=list(axes))
    leaves = np.asarray(leaf_of(grid)).reshape([len(values) for values in axes.values()])
    found = set()
    for axis, (name, values) in enumerate(axes.items()):
        for one, other in itertools.combinations(range(len(values)), 2):
            if other == one + 1 or name in unordered:
                found |= set(zip(leaves.take(one, axis).flat, leaves.take(other, axis).flat, strict=True))
    return {(min(pair), max(pair)) for pair in found if pair[0] != pair[1]}


def symmetric(features, *levels):
    """A tree that makes the same split all along each level. Node n has the children 2n + 1 and 2n + 2."""
    nodes = np.arange(2 ** (len(levels) + 1) - 1)
    inner = nodes < len(nodes) // 2
    return replace(
        bins_to_tree(range(len(nodes) // 2)).ensemble,
        features=features,
        left=np.where(inner, 2 * nodes + 1, -1),
        right=np.where(inner, 2 * nodes + 2, -1),
        test=np.where(inner, np.log2(nodes + 1).astype(int), -1),
        tests=levels,
    ).tree(0)


def test_paths_and_ranges_agree_with_decision_path():
    generator = np.random.default_rng(0)
    X = pd.DataFrame(generator.integers(0, 9, (200, 3)).astype(float)).add_prefix("x")
    X = X.mask(generator.random(X.shape) < 0.15).assign(unused=1.0)
    forest = RandomForestClassifier(2, max_depth=5, random_state=0).fit(X, generator.choice(["a", "b"], 200))
    tree, own = read_model(forest).tree(1), forest.estimators_[1]
    visits, reached = own.decision_path(X.to_numpy()).toarray().astype(bool), own.apply(X.to_numpy())
    assert (tree.leaf_of(X) == reached).all()
    assert list(tree.leaves) == np.flatnonzero(own.tree_.children_left < 0).tolist()
    for one, other in generator.integers(0, 200, (50, 2)):
        assert tree.path_to_root(reached[one])[::-1] == np.flatnonzero(visits[one]).tolist()
        assert tree.common_ancestor(reached[one], reached[other]) == (
            np.flatnonzero(visits[one] & visits[other])[-1],
            np.flatnonzero(visits[one] & ~visits[other]).tolist(),
            np.flatnonzero(visits[other] & ~visits[one]).tolist(),
        )
    assert tree.common_ancestor(0, 2) == (0, [], [1, 2])
    for node in tree.nodes:
        ranges = tree.ranges(node)
        assert list(ranges) == list(X)
        inside = [
            np.where(X[name].isna(), one.missing, X[name].between(one.low, one.high) & (one.labels is None))
            for name, one in ranges.items()
        ]
        assert (np.all(inside, axis=0) == visits[:, node]).all()
    assert tree.table().loc[reached, "class"].tolist() == [
        *forest.classes_[own.predict(X.values).astype(int)]
    ]


def test_a_three_by_three_grid_has_twelve_borders():
    X = np.array([*itertools.product(range(3), repeat=2)])
    tree = read_model(DecisionTreeClassifier(max_depth=4, random_state=0).fit(X, range(9))).tree(0)
    assert len(pairs(tree)) == 12
    leaf = tree.leaf_of(X)
    border = tree.border(leaf[4], leaf[1])
    [shared] = border.shared
    assert (border.left, border.split.column, shared.column) == (leaf[1], "x0", "x1")
    assert (border.split.high, shared.low, shared.high) == pytest.approx((0.5, 0.5, 1.5))
    with pytest.raises(RulewoodError, match="not neighbouring"):
        tree.border(leaf[0], leaf[4])


@pytest.mark.parametrize("seed", range(5))
def test_neighbours_agree_with_a_grid(seed):
    generator = np.random.default_rng(seed)
    X = pd.DataFrame(generator.integers(0, 6, (80, 3)), columns=[*"abc"])
    model = DecisionTreeRegressor(random_state=0).fit(X, generator.random(80))
    tree = read_model(model).tree(0)
    expected = grid_pairs(model.apply, dict.fromkeys("abc", np.arange(-0.25, 5.5, 0.5)))
    assert pairs(tree) == expected
    assert {(one, other) for one in tree.leaves for other in tree.neighbours(one) if one < other} == expected


def test_neighbours_across_labels_agree_with_a_grid():
    generator = np.random.default_rng(0)
    X = pd.DataFrame(
        {"n": generator.integers(1, 7, 600), "c": pd.Categorical(generator.choice([*"pqrst"], 600))}
    )
    model = lightgbm.LGBMRegressor(
        n_estimators=2, num_leaves=16, min_child_samples=2, min_data_per_group=1, cat_smooth=1, verbose=-1
    ).fit(X, generator.random(600))
    tree = read_model(model, X).tree(1)
    assert any(tree.ranges(leaf)["c"].labels for leaf in tree.leaves)
    axes = {"n": np.arange(0.75, 7, 0.5), "c": [*"pqrst", "unseen"]}
    assert pairs(tree) == grid_pairs(lambda grid: tree.ensemble.leaves(grid)[:, 1], axes, unordered="c")


def test_missing_only_and_unreachable_leaves():
    tree = symmetric((Feature("x"),), Missing("x"), Interval("x", high=1))
    assert [tree.is_reachable(leaf) for leaf in tree.leaves] == [False, True, True, True]
    assert tree.ranges(4)["x"].missing_only and tree.neighbours(3) == []
    assert pairs(tree) == {(4, 5), (4, 6), (5, 6)}


def test_a_condition_on_two_columns_is_an_axis_of_its_own():
    equal = InTuples(("a", "b"), (("p", "p"), ("q", "q")))
    tree = symmetric((Feature("a", "label"), Feature("b", "label")), equal, InSet("a", ("p",)))
    assert pairs(tree) == {(3, 4), (3, 5), (4, 6), (5, 6)}
    assert tree.ranges(6)["b"].joint == (equal.negate(),) and tree.ranges(6)["a"].excluded == ("p",)
    border = tree.border(5, 3)
    assert (border.left, border.split, border.shared) == (3, equal, (InSet("a", ("p",)),))
    assert not border.certain


def test_a_split_on_missing_alone_says_so():
    tree = read_model(DecisionTreeClassifier().fit([[0.0], [1.0], [np.nan]], [0, 0, 1])).tree(0)
    assert [tree.branch(leaf).text for leaf in tree.leaves] == ["x0 is not missing", "x0 is missing"]
    assert pairs(tree) == {(1, 2)}


def test_diagrams_keep_text_as_text():
    tree = symmetric((Feature("a\nb", "label"),), InSet("a\nb", ('"];&lt;\\N',)), Missing("a\nb"))
    assert len(tree.to_text().splitlines()) == 7
    assert tree.to_text(0) == "[0] all rows -> ... 4 leaves"
    labels = re.findall(r'^  \d \[label="((?:[^"\\]|\\.)*)"(?:, style=rounded)?\];$', tree.to_dot(1), re.M)
    shown = re.sub(r"\\(.)", lambda code: {"n": "\n", '"': '"', "\\": "\\"}[code[1]], labels[0])
    assert len(labels) == 3 and "&lt;" not in shown
    assert shown.replace("&amp;", "&") == f"[0]\n{tree.split(0).text}"


@pytest.mark.parametrize(("right", "direction"), [*itertools.product([False, True], [1, -1])])
def test_bins_agree_with_digitize(right, direction):
    generator, most = np.random.default_rng(0), np.finfo(float).max
    edges = np.array([-np.inf, -most, -1, -0.0, 0, 5e-324, 0.1, np.nextafter(0.1, 1), 2**53, most, np.inf])
    with np.errstate(over="ignore"):
        x = np.concatenate([edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf), [np.nan]])
    for size in [*range(12)] * 4:
        bins = np.sort(generator.choice(edges, size))[::direction]
        tree = bins_to_tree(bins, right)
        assert tree.predict(x).tolist() == np.digitize(x, bins, right).tolist()
        assert set(tree.leaf_of(x[:, None])) == set(tree.leaves)
        assert all(map(tree.is_reachable, tree.leaves))
        assert (tree.ensemble.leaves(x[:, None])[:, 0] == tree.leaf_of(x[:, None])).all()


@pytest.mark.parametrize(
    ("bins", "message"), [([0, 2, 1], "Sort"), ([0, np.nan], "NaN"), ([[0, 1]], "flat"), (["a"], "numbers")]
)
def test_bad_bins_are_refused(bins, message):
    with pytest.raises(RulewoodError, match=message):
        bins_to_tree(bins)
