import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, f1_score

from rulewood import RuleSet, extract_rules
from rulewood.engines.scorecard.logistic import Cells
from tests.mining import tables


@pytest.fixture(scope="module")
def card(graded):
    return graded.extract(engine="scorecard")


def sums(card, X):
    return sum(rule.points * rule.fires(X) for rule in card)


def test_points_are_whole_numbers_that_add_up_to_the_score(card, graded):
    assert 5 < len(card) <= 20 and all(
        type(rule.points) is int and 0 < abs(rule.points) <= 100 for rule in card
    )
    assert (card.score(graded.X_test) == sums(card, graded.X_test)).all()
    expected = average_precision_score(graded.y_test, sums(card, graded.X_test))
    assert card.test.average_precision == pytest.approx(expected)
    assert card.test.average_precision_kept > 0.9
    assert RuleSet.from_json(card.to_json()) == card
    assert max(abs(rule.points) for rule in graded.extract(engine="scorecard", max_points=5)) <= 5


def test_the_table_gives_each_bands_observed_rate(card, graded):
    for whole, X, y in [(card.train, graded.X, graded.y), (card.test, graded.X_test, graded.y_test)]:
        scores = sums(card, X)
        assert sum(band.metrics.support for band in whole.score_table) == len(X)
        for band, step in zip(whole.score_table, whole.curve, strict=True):
            inside = (scores >= band.low) & (scores <= band.high)
            assert (band.metrics.support, band.metrics.tp) == (inside.sum(), y[inside].sum())
            assert step.support == (scores >= band.low).sum()
    assert card.score_cutoff in card.score_bands and len(card.score_bands) <= 12


def test_the_cutoff_has_the_best_train_f1(card, graded):
    scores = sums(card, graded.X)
    best = max(f1_score(graded.y, scores >= cutoff) for cutoff in np.unique(scores))
    assert (card.flags(graded.X) == (scores >= card.score_cutoff)).all()
    assert card.train.f1 == pytest.approx(best)


def test_a_rule_with_negative_points_holds_up_below_the_base_rate():
    X, rng = tables.customers()
    is_safe = (X.age > 0.5) & (X.spend > 0.5) & (X.visits > 0.3)
    card = tables.halves(X, rng.random(len(X)) < np.where(is_safe, 0.02, 0.5)).extract(engine="scorecard")
    against = [rule for rule in card if rule.points < 0 and rule.holds_up == "holds_up"]
    assert against and all(rule.test.precision_upper < rule.test.base_rate for rule in against)


@pytest.mark.parametrize("seed", range(3))
def test_planted_rules_get_nearly_all_the_points(seed):
    card = tables.planted(seed=seed).extract(engine="scorecard")
    assert sorted(sorted(rule.columns) for rule in card if abs(rule.points) > 25) == [
        ["age", "spend"],
        ["plan", "visits"],
    ]


def test_weights_are_those_of_a_ridge_logistic_regression():
    rng = np.random.default_rng(0)
    fired = rng.random((2000, 4)) < 0.3
    y = rng.random(2000) < 1 / (1 + np.exp(1 - fired @ [2, -1, 0.5, 0]))
    cells = Cells(np.column_stack([np.ones(2000), fired]), np.column_stack([y, np.ones(2000)] * 2))
    expected = LogisticRegression(C=1, tol=1e-8).fit(fired, y)
    assert cells.fit(np.zeros(5))[0] == pytest.approx([*expected.intercept_, *expected.coef_[0]], abs=0.02)


@pytest.mark.parametrize("seed", [2, 4])
def test_the_last_digits_of_a_sum_decide_nothing(seed, monkeypatch):
    """Processors add in different orders."""
    random, n_rows = np.random.default_rng(seed), 300 + 150 * seed
    rows = pd.DataFrame(random.normal(size=(n_rows, 3 + seed)).round(seed % 3)).add_prefix("x")
    risk = rows.x0 + rows.iloc[:, -1] * (rows.iloc[:, (3 + seed) // 2] > 0)
    labels, fit = (risk + random.normal(size=n_rows) > 0.7).astype(int), Cells.fit

    def card():
        return [rule.text for rule in extract_rules(None, rows, labels, engine="scorecard")]

    def swayed(cells, start):
        weights, likelihood = fit(cells, start)
        return weights + random.normal(0, 1e-15, len(weights)), likelihood * random.normal(1, 1e-15)

    expected = card()
    monkeypatch.setattr(Cells, "fit", swayed)
    assert card() == card() == expected
