import math
from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris, load_wine
from sklearn.model_selection import cross_val_score

from rulewood.config import RulesConfig
from rulewood.dataset import dataset_of
from rulewood.engines.finish import most_useful
from rulewood.engines.ripper.covering import rule_bits, subset_bits
from rulewood.engines.ripper.growing import estimate, foil_gain
from rulewood.errors import RulewoodError
from rulewood.frames.features import Feature, feature_for
from rulewood.learners import RipperClassifier, SequentialCoveringClassifier
from rulewood.mine import mine_dataset
from rulewood.rules import Columns, InSet, Marker
from rulewood.search.data_splits import splits_from_rows, thresholds
from rulewood.search.encoding import encode
from rulewood.search.search import as_mask

MEASURES = ["foil_gain", "accuracy", "laplace", "m_estimate"]

# Han, Kamber and Pei, Data Mining: Concepts and Techniques, table 8.1.
CUSTOMERS = pd.DataFrame(
    [
        row.split()
        for row in [
            "youth high no fair no",
            "youth high no excellent no",
            "middle high no fair yes",
            "senior medium no fair yes",
            "senior low yes fair yes",
            "senior low yes excellent no",
            "middle low yes excellent yes",
            "youth medium no fair no",
            "youth low yes fair yes",
            "senior medium yes fair yes",
            "youth medium yes excellent yes",
            "middle medium no excellent yes",
            "middle high yes fair yes",
            "senior medium no excellent no",
        ]
    ],
    columns=["age", "income", "student", "credit", "buys"],
)


def planted(n=3000, noise=0.05, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "amount": rng.integers(0, 50, n).astype(float),
            "shop": rng.choice(list("abcd"), n),
            "age": np.where(rng.random(n) < 0.1, np.nan, rng.normal(size=n)),
            "noise": rng.normal(size=n),
        }
    )
    truth = ((X.amount > 30) & (X.shop == "a")) | X.age.isna()
    return X, (truth ^ (rng.random(n) < noise)).to_numpy(int)


def mined(X, y, **settings):
    features = [feature_for(X[name]) for name in X if name != "weight"]
    dataset = dataset_of(features, [(X, y)])
    return mine_dataset(dataset, RulesConfig(engine="ripper", **settings)).rulesets[0]


def condition_texts(rules):
    return {frozenset(condition.text for condition in rule.conditions) for rule in rules[:-1]}


def test_the_textbook_rule_covers_2_of_14_with_laplace_75_percent():
    columns = Columns(CUSTOMERS)
    covered = InSet("age", ("youth",)).mask(columns) & InSet("student", ("yes",)).mask(columns)
    positives = (covered & (CUSTOMERS.buys == "yes")).sum()
    assert (covered.sum(), len(covered)) == (2, 14)
    counts = positives, covered.sum() - positives
    assert estimate("accuracy", *counts, 2, 9 / 14, 7) == 1
    assert estimate("laplace", *counts, 2, 9 / 14, 7) == 0.75
    assert estimate("m_estimate", *counts, 2, 9 / 14, 7) == pytest.approx(6.5 / 9)
    assert foil_gain(*counts, 9 / 14) == pytest.approx(2 * math.log2(14 / 9))


@pytest.mark.parametrize("beam_width", [1, 3])
@pytest.mark.parametrize("measure", MEASURES)
def test_covering_learns_the_textbook_table(measure, beam_width):
    X, y = CUSTOMERS.drop(columns="buys"), CUSTOMERS.buys
    model = SequentialCoveringClassifier(
        grow_measure=measure, beam_width=beam_width, prior_rows=2, min_support=1
    ).fit(X, y)
    assert model.score(X, y) == 1
    assert [rule.target_class for rule in model.rules_] == ["no", "no", "yes"]


def test_a_beam_finds_the_rule_that_a_greedy_start_misses():
    # Class 1 is a AND b. The decoy is the best single condition, but it misses a fifth of the class.
    rows = [(1, 1, 1, 1)] * 8 + [(1, 1, 0, 1)] * 2 + [(1, 0, 0, 0), (0, 1, 0, 0)] * 20 + [(0, 0, 1, 0)]
    table = pd.DataFrame(rows, columns=["a", "b", "decoy", "y"])
    first_rules = [
        SequentialCoveringClassifier(beam_width=width, min_support=1, weigh_up_rare_classes=False)
        .fit(table.drop(columns="y"), table.y)
        .rules_[0]
        for width in (1, 3)
    ]
    greedy, wide = ({condition.column for condition in rule.conditions} for rule in first_rules)
    assert "decoy" in greedy
    assert wide == {"a", "b"}


def test_description_lengths():
    assert subset_bits(3, 7) == pytest.approx(math.log2(math.comb(10, 3)))
    assert rule_bits(2, 8) == pytest.approx((1 + 2 * 2 + 6 * math.log2(8 / 6)) / 2)


@pytest.mark.parametrize("seed", range(3))
def test_ripper_recovers_planted_rules_through_noise(seed):
    model = RipperClassifier().fit(*planted(seed=seed))
    X_new, truth = planted(noise=0, seed=99)
    assert model.score(X_new, truth) > 0.99
    assert len(model.rules_) <= 4


def test_planted_rules_read_as_they_were_written():
    rules = RipperClassifier().fit(*planted(noise=0)).rules_
    shop = InSet("shop", ("a",)).text
    assert condition_texts(rules) == {frozenset({"age is missing"}), frozenset({"amount > 30", shop})}


def test_noise_gives_only_a_default_and_a_reason():
    X, y = planted(noise=0.5)
    model = RipperClassifier().fit(X, np.random.default_rng(5).permutation(y) * (np.arange(len(y)) % 2))
    assert [rule.conditions for rule in model.rules_] == [()]
    assert model.ruleset_.empty_reason


@pytest.mark.parametrize("load", [load_iris, load_wine])
def test_many_classes(load):
    assert cross_val_score(RipperClassifier(), *load(return_X_y=True)).mean() > 0.85


def test_the_rarest_class_comes_first_and_the_commonest_is_the_default():
    X = np.arange(200.0)[:, None]
    y = np.repeat(["middling", "common", "rare"], [60, 110, 30])
    assert [rule.target_class for rule in RipperClassifier().fit(X, y).rules_] == [
        "rare",
        "middling",
        "common",
    ]


def test_the_engine_keeps_to_its_limits():
    X, y = planted(noise=0.2)
    y = y + 2 * (X.amount < 10).to_numpy()
    limits = {"max_rules": 4, "max_conditions": 2, "min_support": 40, "exclude_columns": ("shop",)}
    ruleset = mined(X, y, reduced_error_pruning=False, **limits)
    assert 2 <= len(ruleset.rules) <= 4
    assert np.bincount(ruleset.first_match(X))[:-1].min() >= 40
    for rule in ruleset.rules:
        assert len(rule.conditions) <= 2
        assert all(condition.column != "shop" for condition in rule.conditions)


@pytest.mark.parametrize(
    ("budget", "reason"),
    [({"time_budget_s": 1e-9}, "time_budget"), ({"max_candidates": 1}, "max_candidates")],
)
def test_a_budget_stops_the_search_and_leaves_a_default(budget, reason):
    ruleset = mined(*planted(), **budget)
    assert ruleset.stopped == reason
    assert ruleset.rules[-1].conditions == ()


def test_weights_decide_what_a_region_predicts():
    X = pd.DataFrame({"x": np.repeat([0.0, 1.0], [800, 200])})
    y = np.concatenate([np.zeros(800, int), np.tile([1, 0, 0, 0], 50)])
    assert len(mined(X, y, weigh_up_rare_classes=False).rules) == 1
    weighted = mined(X.assign(weight=1.0 + 8 * y), y, weight_column="weight")
    assert [(rule.target_class, len(rule.conditions)) for rule in weighted.rules] == [(1, 1), (0, 0)]


def test_a_sample_finds_the_same_rules():
    model = RipperClassifier(max_search_rows=1000).fit(*planted(n=8000, noise=0))
    assert model.score(*planted(noise=0, seed=1)) == 1


def test_an_unknown_measure_is_refused():
    with pytest.raises(RulewoodError, match="grow_measure='gini' is not allowed"):
        SequentialCoveringClassifier(grow_measure="gini").fit(*planted(n=50))


@pytest.mark.parametrize("seed", range(10))
def test_trimming_a_list_matches_a_naive_recount(seed):
    rng = np.random.default_rng(seed)
    fires = np.vstack([rng.random((7, 200)) < 0.3, np.ones((1, 200), bool)])
    predicted, label, mass = rng.integers(3, size=8), rng.integers(3, size=200), rng.integers(1, 9, 200) * 1.0

    def right(places):
        return mass @ (predicted[[*places, 7]][fires[[*places, 7]].argmax(axis=0)] == label)

    kept = list(range(7))
    while len(kept) > 3:
        kept = max(([place for place in kept if place != gone] for gone in kept), key=right)
    assert most_useful(fires, predicted, label, mass, 3).tolist() == kept


@pytest.mark.parametrize(("seed", "most"), list(product(range(3), [3, 64])))
def test_each_literal_holds_where_its_condition_does(seed, most):
    rng = np.random.default_rng(seed)
    pools = {
        "odd": [-np.inf, -1e308, 1.0, np.nextafter(1, 2), 1e308, np.inf, np.nan],
        "marked": [-999.0, 1.0, 2.0, 3.0],
        "whole": list(range(20)),
        "text": ["a", "b", "", None],
        "one_label": ["a", None],
        "flag": [True, False],
        "constant": [1.0],
        "empty": [np.nan],
    }
    frame = pd.DataFrame(
        {name: [pool[i] for i in rng.integers(len(pool), size=150)] for name, pool in pools.items()}
    )
    features = [feature_for(frame[name]) for name in frame if name != "marked"]
    features.append(Feature("marked", marker=Marker(-999, -999, -999)))
    positions = np.arange(0, 150, 2)
    rows = Columns(frame).take(positions)
    pool = splits_from_rows(features, rows, most)
    encoded = encode(pool, rows)
    assert encoded.bins.shape[1] == len(pools) - 2
    for literal, bitset in enumerate(encoded.bitsets):
        condition = pool.condition(literal)
        assert (condition.mask(Columns(frame))[positions] == as_mask(bitset, len(positions))).all(), condition
        assert not (condition.missing and condition.column in ("whole", "flag"))


def test_thresholds_are_midpoints():
    assert thresholds(np.array([4.0, 1, 2, 2]), 10).tolist() == [1.5, 3]
    assert thresholds(np.arange(101.0), 3).tolist() == [25.5, 50.5, 75.5]
