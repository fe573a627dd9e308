"""What makes a rule reliable, and what an answer says first, on sets that are written by hand."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

from rulewood import RulesConfig, measure_holdout
from rulewood.rules import Columns, Interval, Rule, RuleSet
from rulewood.rules.summary import _rows_beside, headline
from rulewood.scoring.conditional import points_p_values
from rulewood.scoring.evaluate import Counts, evaluate
from rulewood.scoring.significance import adjust_p_values
from rulewood.scoring.tally import Truth, tally_rows, tally_set


def over(column, bound, label=1, points=None):
    return Rule((Interval(column, low=bound),), label, points=points)


def table(seed, rate, n=4000):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(rng.random((n, 3)), columns=list("abc"))
    return rows.assign(y=(rng.random(n) < rate(rows)).astype(int))


def judged(rules, train, test, engine="sequential", target=1, **settings):
    ruleset = RuleSet(
        "0" * 12,
        "business",
        engine,
        target,
        tuple(rules),
        engine in ("sequential", "all_class"),
        RulesConfig(**settings),
        tuple("abc"),
        "provided",
        score_cutoff=1 if engine == "scorecard" else None,
    )
    classes = () if target is not None else tuple(sorted(set(train.y)))
    tallies = [
        tally_set(
            ruleset,
            Columns(rows),
            Truth(rows.y.to_numpy(), weight=rows.w.to_numpy() if "w" in rows else None, classes=classes),
        )
        for rows in (train, test)
    ]
    return adjust_p_values([evaluate(ruleset, Counts(*tallies))])[0]


def high_a(rows):
    return np.where(rows.a > 0.8, 0.8, 0.1)


def test_a_list_rule_that_lives_off_an_earlier_one_is_not_reliable():
    rows, rules = table(0, high_a), [over("a", 0.8), over("a", 0.6)]
    listed = judged(rules, rows, rows)
    assert [(rule.holds_up, rule.reliable) for rule in listed] == [("holds_up", True), ("holds_up", False)]
    assert "holds up, may add nothing" in str(listed)
    assert RuleSet.from_json(listed.to_json()) == listed
    assert [rule.reliable for rule in judged(rules, rows, rows, "positive_miner")] == [True, True]


def test_the_rows_that_a_rule_adds_get_fishers_test():
    rows = table(1, lambda rows: np.where(rows.a > 0.9, 0.8, np.where(rows.b > 0.9, 0.35, 0.1)))
    second = judged([over("a", 0.9), over("b", 0.9)], rows, rows).rules[1]
    added = (rows.b > 0.9) & (rows.a <= 0.9)
    expected = stats.fisher_exact(pd.crosstab(added, rows.y), "greater").pvalue
    assert second.p_added == pytest.approx(expected) and second.reliable


def test_a_list_over_all_classes_judges_added_rows_by_their_own_class():
    rows = table(2, high_a).pipe(lambda rows: rows.assign(y=np.where(rows.b > 0.7, 2, rows.y)))
    rules = [over("b", 0.7, 2), over("a", 0.8, 1), over("b", 0.6, 2), Rule((), 0)]
    listed = judged(rules, rows, rows, "all_class", None)
    assert [rule.reliable for rule in listed] == [True, True, False, None]
    accuracy = (listed.predict(rows) == rows.y).mean()
    assert f"right on {accuracy:.1%} of 4,000 rows" in headline([listed])
    assert "averaged over the classes" in headline([listed])


def test_a_rule_on_too_few_rows_is_not_reliable_however_small_its_p_value():
    rows = table(3, lambda rows: np.where(rows.a > 0.997, 1, 0.01))
    [rule] = judged([over("a", 0.997)], rows, rows)
    assert rule.p_adjusted < 1e-6 and (rule.holds_up, rule.reliable) == ("too_few_rows", False)


def test_a_scorecard_rule_is_judged_given_the_others():
    rows = table(4, lambda rows: special.expit(-2 + 3 * (rows.a > 0.8) - 1.5 * (rows.b > 0.5)))
    rules = [over("a", 0.8, points=9), over("a", 0.7, points=1), over("b", 0.5, points=-4)]
    card = judged(rules, rows, rows, "scorecard")
    assert [rule.holds_up for rule in card] == ["holds_up"] * 3
    assert [rule.reliable for rule in card] == [True, False, True]
    assert [rule.text.split(" -> ")[1] for rule in card] == ["+9 points", "+1 point", "-4 points"]
    assert str(card).count("+9 points") == 1
    twins = judged([rules[0], rules[0]], rows, rows, "scorecard")
    assert [rule.reliable for rule in twins] == [False, False]


def test_the_conditional_test_is_the_likelihood_ratio_and_counts_copies_once():
    rows = table(5, lambda rows: special.expit(-1 + (rows.a > 0.5) + 0.4 * (rows.b > 0.5)), n=800)
    fired, y = (rows[["a", "b"]] > 0.5).to_numpy(), rows.y.to_numpy()

    def deviance(columns):
        x = np.column_stack([np.ones(len(y)), columns])
        loss = lambda beta: 2 * (np.logaddexp(0, x @ beta) - y * (x @ beta)).sum()  # noqa: E731
        return optimize.minimize(loss, np.zeros(x.shape[1])).fun

    expected = stats.norm.sf(np.sqrt(deviance(fired[:, :1]) - deviance(fired)))
    copy = np.repeat(np.arange(len(y)), 6)
    for tally in (
        tally_rows(fired, Truth(y)),
        tally_rows(fired, Truth(y, weight=np.full(len(y), 1000.0))),
        tally_rows(fired[copy], Truth(y[copy], group=copy)),
    ):
        assert points_p_values(tally, [False, False])[1] == pytest.approx(expected, rel=0.01)
        assert points_p_values(tally, [False, True])[1] == 1


@pytest.mark.parametrize("design", ["plain", "rare", "heavy positives", "heavy negatives", "groups"])
def test_a_needless_scorecard_rule_passes_about_as_often_as_alpha(design):
    passed = 0
    for seed in range(100):
        rng = np.random.default_rng(seed)
        a = rng.random(600)
        y = (rng.random(600) < np.where(a > 0.8, 0.6, 0.15) / (10 if design == "rare" else 1)).astype(int)
        group = np.repeat(np.arange(600), rng.geometric(0.3, 600) if design == "groups" else 1)
        weight = np.where(y == ("positives" in design), 10.0, 1.0) if "heavy" in design else None
        truth = Truth(y[group], weight=weight, group=group if design == "groups" else None)
        fired = np.column_stack([a > 0.8, a > 0.6])[group]
        passed += points_p_values(tally_rows(fired, truth), [False, False])[1] <= 0.05
    assert passed <= 11  # A true rate of 5% exceeds this in under 1 of 200 trials.


def first_sentence(*rulesets):
    return headline(rulesets).split(". ")[0]


def test_the_first_sentence_gives_the_decision_of_the_list():
    train, test = table(6, high_a), table(7, high_a)
    sets = judged([over("a", 0.5)], train, test, "positive_miner"), judged([over("a", 0.8)], train, test)
    flagged = test.a > 0.8
    assert first_sentence(*sets) == (
        f"On Test, the sequential list for class 1 flags {flagged.mean():.1%} of 4,000 rows, with precision "
        f"{test.y[flagged].mean():.1%} against a base rate of {test.y.mean():.1%}, and recall "
        f"{test.y[flagged].sum() / test.y.sum():.1%}"
    )
    assert first_sentence(sets[1]) in str(sets[1])


@pytest.mark.parametrize(
    ("on_test", "n", "named"),
    [(0.3, 4000, True), (0.88, 40_000, False), (0.6, 25, False)],
    ids=["far", "beyond chance but slight", "far but may be chance"],
)
def test_a_rule_that_falls_far_is_named(on_test, n, named):
    train = table(8, lambda rows: np.where(rows.a > 0.8, 0.96, 0.05), n)
    test = table(9, lambda rows: np.where(rows.a > 0.8, on_test, 0.05), n)
    listed = judged([over("a", 0.8)], train, test)
    assert listed.rules[0].test.precision < listed.rules[0].train.precision
    assert ("rule 1 of the sequential list falls from 9" in first_sentence(listed)) == named
    assert ("falls" in headline([listed])) == named


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"alert_budget": 0.15}, "overruns alert_budget"),
        ({"alert_budget": 0.25}, None),
        ({"alert_budget": 600}, "against 15%"),
        ({"alert_budget": 1000}, None),
        ({"alert_budget": 1200, "weight_column": "w"}, "against 15%"),
        ({"precision_floor": 0.9}, "misses precision_floor"),
        ({"precision_floor": 0.7}, None),
    ],
)
def test_a_limit_that_test_overruns_is_named(settings, words):
    train, test = table(10, high_a), table(11, high_a, n=2000)
    if "weight_column" in settings:
        train, test = train.assign(w=2.0), test.assign(w=2.0)
    sentence = first_sentence(judged([over("a", 0.8)], train, test, **settings))
    assert words in sentence if words else "; but" not in sentence


def test_a_later_holdout_finds_remembered_groups_when_given_the_train_rows():
    customers = table(12, high_a, n=600).assign(customer=range(600))
    customers["y"] = np.where(customers.b > 0.5, 1 - customers.y, customers.y)
    ruleset = judged([over("b", 0.5)], customers, customers)
    test = customers.sample(frac=1, random_state=0)
    given = {"group_column": "customer", "X_train": customers, "y_train": customers.y}
    checked = measure_holdout(ruleset, test, test.y, **given)
    assert checked.rules[0].holds_up == "too_few_rows" and "keep its label" in checked.notes[0]


def test_a_count_just_over_its_limit_does_not_read_as_equal():
    assert _rows_beside(3.004, 3) == "3.004 against 3"
