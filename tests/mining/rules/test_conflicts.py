from collections import Counter
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest

from rulewood import Rule, RulewoodError, mutually_exclusive, predict_with_rules, set_coverage
from rulewood.learners import C45RulesClassifier
from rulewood.rules import InSet, Interval, Missing

# A row for every way that the conditions below can come out.
GRID = pd.DataFrame(product([*np.arange(-0.5, 4, 0.5), np.nan], ["a", "b", "c", None]), columns=["x", "k"])


def random_rule(rng):
    flip = (rng.random(5) < 0.3).tolist()
    low, high = sorted(rng.choice(4, 2, replace=False).astype(float).tolist())
    options = [
        Interval("x", low, high, missing=flip[0], low_closed=flip[1]),
        InSet("k", (str(rng.choice(["a", "b"])),), negated=flip[2], missing=flip[3]),
        Missing(str(rng.choice(["x", "k"])), negated=not flip[4]),
    ]
    chosen = rng.choice(3, rng.integers(1, 3), replace=False)
    return Rule(tuple(options[index] for index in chosen), str(rng.choice(list("PQR"))))


@pytest.mark.parametrize("seed", range(10))
def test_strategies_match_a_row_by_row_count(seed):
    rng = np.random.default_rng(seed)
    rules, accuracies = [random_rule(rng) for _ in range(6)], rng.choice([0.6, 0.9], 6)
    fired = np.array([rule.fires(GRID) for rule in rules]).T
    first, grouped, voted = [], [], []
    for row in fired:
        firing = [(rules[place].target_class, accuracies[place]) for place in np.flatnonzero(row)] or [
            ("Z", 0)
        ]
        votes = Counter(label for label, _ in firing)
        first.append(firing[0][0])
        grouped.append(min(votes, key="RPQZ".index))
        voted.append(max(firing, key=lambda each, votes=votes: (votes[each[0]], each[1]))[0])
    assert predict_with_rules(rules, GRID, default="Z").tolist() == first
    by_class = predict_with_rules(rules, GRID, default="Z", conflicts="class_order", class_order=list("RPQ"))
    assert by_class.tolist() == grouped
    by_vote = predict_with_rules(rules, GRID, default="Z", conflicts="vote", accuracies=accuracies)
    assert by_vote.tolist() == voted
    assert set_coverage([*rules, Rule((), "Z")], GRID) == np.mean(np.array(first) != "Z")


def test_logical_exclusivity_matches_every_possible_row():
    rng = np.random.default_rng(0)
    pairs = [[random_rule(rng), random_rule(rng)] for _ in range(300)]
    answers = [mutually_exclusive(pair) for pair in pairs]
    assert answers == [mutually_exclusive(pair, GRID) for pair in pairs]
    assert set(answers) == {True, False}


def test_exclusivity_is_left_open_where_conditions_do_not_merge():
    rules = [Rule((Interval("x", 1, 1, low_closed=True),), 0), Rule((InSet("x", (1,), negated=True),), 1)]
    assert mutually_exclusive(rules) is None


def test_a_set_brings_its_default_columns_and_precision():
    X = np.arange(60.0)[:, None]
    found = C45RulesClassifier().fit(X, X[:, 0] // 20).ruleset_
    assert (predict_with_rules(found, X) == found.predict(X)).all()
    good = found.rules[0]
    poor = replace(good, target_class=7.0, train=replace(good.train, precision=0.1))
    assert 7 not in predict_with_rules([poor, good], X, conflicts="vote", default=0.0)


def test_no_rules_and_mixed_labels():
    assert set(predict_with_rules([], GRID, default=1, conflicts="vote")) == {1}
    assert set(predict_with_rules([Rule((Missing("x"),), 1)], GRID, default="other")) == {1, "other"}


@pytest.mark.parametrize(
    ("points", "options", "message"),
    [
        (None, {}, "no default"),
        (-3, {"default": 0}, "scorecard"),
        (None, {"conflicts": "luck"}, "unknown"),
        (None, {"conflicts": "class_order", "class_order": [0]}, "all of"),
        (None, {"conflicts": "vote", "accuracies": []}, "one for each"),
    ],
)
def test_refusals(points, options, message):
    with pytest.raises(RulewoodError, match=message):
        predict_with_rules([Rule((Missing("x"),), 1, points=points)], GRID, **options)
