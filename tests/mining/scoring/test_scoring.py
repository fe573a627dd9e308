"""The scorer against scipy, scikit-learn and plain recounts."""

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as sk

from rulewood import RulesConfig
from rulewood.config import Wilson
from rulewood.rules import Interval, Rule, RuleSet
from rulewood.rules.summary import headline
from rulewood.scoring.evaluate import Counts, evaluate
from rulewood.scoring.metrics import Scorer
from rulewood.scoring.significance import adjust_p_values, fisher_p_value
from rulewood.scoring.tally import Truth, tally_rows
from tests.mining import tables


def measure(fired, positive, wilson=None, **truth):
    tally = tally_rows(np.array(fired)[:, None], Truth(np.array(positive, dtype=int), **truth))
    return Scorer(tally, tally.label == 1, wilson or Wilson()).measure(tally.fired[:, 0])


def judge(tp, fp, other_positives, other_negatives, points=None, basis="provided"):
    counts = [tp, fp, other_positives, other_negatives]
    fired, positive = (
        np.repeat([True, True, False, False], counts),
        np.repeat([True, False, True, False], counts),
    )
    tally = tally_rows(fired[:, None], Truth(positive.astype(int)))
    rule = Rule((Interval("x", low=0),), 1, points=points)
    ruleset = RuleSet("0" * 12, "business", "sequential", 1, (rule,), True, RulesConfig(), ("x",), basis)
    return evaluate(ruleset, Counts(tally, tally, model_average_precision=0.5))


@pytest.mark.parametrize("engine", ["positive_miner", "sequential"])
@pytest.mark.parametrize("max_rules", [10, 25])
def test_every_number_matches_a_recount(graded, engine, max_rules):
    ruleset = graded.extract(engine=engine, max_rules=max_rules)
    assert len(ruleset) >= 4
    for side, X, y in [("train", graded.X, graded.y), ("test", graded.X_test, graded.y_test)]:
        y, taken, whole = y.to_numpy() == 1, np.zeros(len(X), bool), getattr(ruleset, side)
        for rule in ruleset.with_alternatives:
            fired, got = rule.fires(X), getattr(rule, side)
            assert (got.support, got.tp, got.fp) == (fired.sum(), y[fired].sum(), (~y[fired]).sum())
            interval = stats.binomtest(got.tp, got.support).proportion_ci(0.9, method="wilson")
            expected = [fired.mean(), y[fired].mean(), fired[y].mean(), y[fired].mean() / y.mean(), *interval]
            rates = [
                got.coverage,
                got.precision,
                got.recall,
                got.lift,
                got.precision_lower,
                got.precision_upper,
            ]
            assert rates == pytest.approx(expected)
        for rule, step in zip(ruleset, whole.curve, strict=True):
            added = rule.fires(X) & ~taken
            taken |= added
            assert (step.support, step.tp) == (taken.sum(), y[taken].sum())
            cascade = getattr(rule, f"{side}_cascade")
            assert (
                (cascade.support, cascade.tp) == (added.sum(), y[added].sum())
                if ruleset.ordered
                else not cascade
            )
        assert whole.f1 == pytest.approx(sk.f1_score(y, taken))
        assert whole.overlap == pytest.approx((ruleset.fires(X).sum(axis=1)[taken] > 1).mean())


def test_average_precision_ranks_test_rows_by_train_rates(graded):
    ruleset = graded.extract(engine="sequential")
    rates = graded.y.groupby(ruleset.first_match(graded.X)).mean()
    scores = rates[ruleset.first_match(graded.X_test)]
    assert ruleset.test.average_precision == pytest.approx(sk.average_precision_score(graded.y_test, scores))
    of_model = sk.average_precision_score(graded.y_test, graded.model.predict_proba(graded.X_test)[:, 1])
    assert ruleset.test.average_precision_kept == pytest.approx(ruleset.test.average_precision / of_model)


@pytest.mark.parametrize("size", [2, 6, 300, 100_000, 30_000_000])
def test_fishers_test_is_scipys_from_even_tables_to_the_far_tails(size):
    random = np.random.default_rng(size)
    for _ in range(40):
        drawn, marked = np.ceil(size ** random.random(2)).astype(int)
        law, mean = stats.hypergeom(size, marked, drawn), drawn * marked / size
        hits = int(np.clip(mean + random.uniform(-10, 45) * np.sqrt(mean), *law.support()))
        found = fisher_p_value([hits, drawn - hits], [marked - hits, size - drawn - marked + hits])
        assert found == pytest.approx(law.sf(hits - 1), rel=1e-6, abs=1e-290)


def test_p_values_are_fishers_and_holm_spans_the_call(graded):
    rules = [rule for ruleset in graded.mine().rulesets for rule in ruleset]
    y = graded.y_test.to_numpy() == 1
    for rule in rules:
        fired = rule.fires(graded.X_test)
        table = [[y[fired].sum(), (~y[fired]).sum()], [y[~fired].sum(), (~y[~fired]).sum()]]
        assert rule.p_value == pytest.approx(
            stats.fisher_exact(table, "greater").pvalue, rel=1e-6, abs=1e-300
        )
    ordered = sorted(rules, key=lambda rule: max(rule.p_value, rule.p_added or 0))
    joint = [max(rule.p_value, rule.p_added or 0) for rule in ordered]
    holm = np.minimum(1, np.maximum.accumulate(joint * np.arange(len(rules), 0, -1)))
    assert [rule.p_adjusted for rule in ordered] == pytest.approx(holm, rel=1e-9, abs=1e-300)
    assert [rule.reliable for rule in ordered] == [
        p <= 0.05 and rule.holds_up == "holds_up" for p, rule in zip(holm, ordered, strict=True)
    ]


@pytest.mark.parametrize(
    ("counts", "points", "expected"),
    [
        ((19, 0, 100, 900), None, "too_few_rows"),
        ((15, 5, 100, 900), None, "holds_up"),
        ((3, 17, 100, 900), None, "does_not_hold_up"),
        # The Wilson bound alone is above the base rate here; Fisher's test is not passed.
        ((1, 99, 19, 9881), None, "does_not_hold_up"),
        ((0, 100, 300, 600), -2, "holds_up"),
        ((90, 10, 300, 600), -2, "does_not_hold_up"),
    ],
)
def test_verdict(counts, points, expected):
    assert judge(*counts, points=points).rules[0].holds_up == expected


def test_labels_that_the_model_may_have_seen_confirm_nothing():
    [ruleset] = adjust_p_values([judge(50, 0, 50, 900, basis="split_model_may_have_seen")])
    rule = ruleset.rules[0]
    assert (rule.holds_up, rule.p_value, rule.reliable, ruleset.test.model_average_precision) == (None,) * 4
    assert headline([ruleset]).startswith("On Test rows that the model may have seen")
    assert "Give `holdout`" in headline([ruleset])


def test_the_headline_says_what_was_not_confirmed():
    assert headline(adjust_p_values([judge(50, 0, 50, 900)])).endswith(
        "1 of 1 rules are reliable on the Test rows."
    )
    assert (
        headline(adjust_p_values([judge(3, 27, 97, 873)])).split(":")[0] + "."
        == "No rule was confirmed on 1,000 Test rows with 100 positives."
    )
    assert headline(adjust_p_values([judge(0, 30, 10, 960)])).endswith("too few positives to tell.")


def test_an_undefined_ratio_is_none():
    nothing = measure([False, False], [True, False])
    assert (nothing.precision, nothing.lift, nothing.precision_lower, nothing.recall) == (None, None, None, 0)
    no_positives = measure([True, False], [False, False])
    assert (no_positives.precision, no_positives.recall, no_positives.lift) == (0, None, None)


def test_the_textbook_rule():
    rule = measure([True] * 2 + [False] * 12, [True] * 9 + [False] * 5)
    assert (rule.coverage, rule.confidence, rule.laplace()) == (2 / 14, 1, 0.75)
    assert rule.m_estimate(2) == pytest.approx((2 + 2 * 9 / 14) / 4)
    assert rule.foil_gain() == pytest.approx(2 * np.log2(14 / 9))


def test_two_sided_bounds():
    got = measure([True] * 40, [True] * 10 + [False] * 30, Wilson(two_sided=True))
    expected = stats.binomtest(10, 40).proportion_ci(0.95, method="wilson")
    assert (got.precision_lower, got.precision_upper) == pytest.approx(expected)


def test_copies_of_a_row_in_one_group_are_no_more_evidence_than_the_row():
    rng = np.random.default_rng(0)
    fired, positive = rng.random(300) < 0.3, rng.random(300) < 0.4
    copied = measure(fired.repeat(5), positive.repeat(5), group=np.arange(300).repeat(5))
    assert copied.precision_lower == pytest.approx(measure(fired, positive).precision_lower)
    assert copied.support == 5 * fired.sum()


def test_weights_change_rates_and_shrink_the_sample():
    weight = np.array([1.0, 3.0] * 20)
    got = measure([True] * 40, [True, False] * 20, weight=weight)
    # Kish's size is 80 squared over 200, which is 32.
    expected = stats.binomtest(8, 32).proportion_ci(0.9, method="wilson")
    assert (got.tp, got.precision) == (20, 0.25)
    assert (got.precision_lower, got.precision_upper) == pytest.approx(expected)


@pytest.mark.parametrize("labels_stick", [True, False])
def test_customers_on_both_sides_are_evidence_only_if_their_labels_do_not_stick(labels_stick):
    people, rng = tables.customers(300)
    X = people.loc[np.tile(people.index, 10)]
    y = (
        np.tile(rng.random(300) < 0.3, 10)
        if labels_stick
        else rng.random(3000) < np.where(X.age > 0.7, 0.6, 0.1)
    )
    case = tables.halves(X.reset_index(drop=True), y)
    case = case._replace(
        X=case.X.assign(customer=X.index[:1500]), X_test=case.X_test.assign(customer=X.index[1500:])
    )
    ruleset = case.extract({"group_column": "customer"})
    assert ruleset.rules[0].test.lift > 2
    assert ruleset.rules[0].holds_up == ("too_few_rows" if labels_stick else "holds_up")
    assert any("tends to keep its label" in note for note in ruleset.notes) == labels_stick
