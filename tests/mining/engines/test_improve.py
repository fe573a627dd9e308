from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

from rulewood import RulesConfig, RulewoodError, extract_rules, measure_holdout
from rulewood.rules import Interval, Rule, RuleSet


@pytest.fixture(scope="module", autouse=True)
def without_trade_offs():
    """They would repeat every search here. They are tested with the other budgets."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("rulewood.class_miner.rerun", lambda *_: None)
        yield


def rows(seed, n=4000):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.random((n, 4)), columns=list("abcd"))
    X["amount"], X["account"] = np.where((X.b > 0.9) & (X.d < 0.9), 100.0, 10.0), rng.integers(400, size=n)
    risk = np.where((X.a > 0.9) | (X.b > 0.9) | (X.c > 0.95), 0.8, 0.02)
    return X, pd.Series(rng.random(n) < risk).astype(int)


def above(column, bound, name, **more):
    return Rule((Interval(column, low=bound),), 1, name=name, where=f"{column} > {bound}", **more)


def book(*rules):
    return RuleSet(
        "0" * 12, "business", "book", 1, rules, any(r.action for r in rules), name="old", version=2
    )


(X, y), (X_test, y_test) = rows(0), rows(1)
PATCHED = book(
    above("a", 0.7, "loose", action="block"),
    above("d", 0.9, "vip", action="allow"),
    Rule((Interval("d", high=0.01),), 1, name="law", action="block", locked=True),
    above("c", 0.9500123, "good", action="review"),
    above("c", 0.99, "covered", action="review"),
    Rule((Interval("d", 0.4, 0.5),), 1, name="noise", action="review"),
)


def improved(base, y=y, y_test=y_test, **settings):
    model = DecisionTreeClassifier(max_depth=5, random_state=0).fit(X[list("abcd")], y)
    config = RulesConfig(**settings)
    return extract_rules(model, X, y, X_holdout=X_test, y_holdout=y_test, improve=base, config=config)


@pytest.fixture(scope="module")
def better():
    return improved(PATCHED, value_column="amount", cost_per_fp=2)


def test_it_retires_retunes_and_adds_and_leaves_the_rest_as_written(better):
    changes = [(change.kind, change.name) for change in better.improvement.changes]
    assert changes == [("add", "new_b"), ("retune", "loose"), ("retire", "covered"), ("retire", "noise")]
    assert [(rule.name, rule.action) for rule in better] == [
        *((rule.name, rule.action) for rule in PATCHED.rules[:4]),
        ("new_b", "review"),
    ]
    for old, new in zip(PATCHED.rules[1:4], better.rules[1:4], strict=True):
        assert (new.conditions, new.where, new.locked) == (old.conditions, old.where, old.locked)
    assert better.rules[0].where is None and better.rules[0].conditions[0].low == pytest.approx(0.9, abs=0.01)
    assert better.flags(X).sum() <= PATCHED.flags(X).sum()
    assert better.improvement.verdict == "better" and "Test confirms the gain" in str(better)


@pytest.mark.parametrize("side", ["train", "test"])
def test_each_effect_is_that_of_making_the_change(better, side):
    frame, label = (X, y) if side == "train" else (X_test, y_test)

    def totals(rules):
        flagged = book(*rules.values()).flags(frame)
        return np.array(
            [flagged.sum(), label[flagged].sum(), np.where(label, frame.amount, -2)[flagged].sum()]
        )

    rules, new = {rule.name: rule for rule in PATCHED}, {rule.name: rule for rule in better}
    whole = getattr(better.improvement, side)
    assert list(vars(whole.old).values()) == pytest.approx(totals(rules))
    for change in better.improvement.changes:
        before = totals(rules)
        if change.kind == "retire":
            del rules[change.name]
        else:
            rules[change.name] = new[change.name]
        assert list(vars(getattr(change, side)).values()) == pytest.approx(totals(rules) - before)
    assert list(vars(whole.new).values()) == pytest.approx(totals(rules)) == totals(new)


def test_the_changes_are_stored_and_other_test_rows_void_the_claim(better):
    assert RuleSet.from_json(better.to_json()).improvement == better.improvement
    again = measure_holdout(better, *rows(2, 300)).improvement
    assert (again.verdict, again.test, again.train) == ("no_verdict", None, better.improvement.train)


def test_test_labels_touch_no_choice_and_shuffled_ones_confirm_no_gain(better):
    shuffled = pd.Series(np.random.default_rng(0).permutation(y_test))
    other = improved(PATCHED, y_test=shuffled, value_column="amount", cost_per_fp=2)
    assert [rule.conditions for rule in other] == [rule.conditions for rule in better]
    assert improved(PATCHED, y_test=shuffled).improvement.verdict != "better"


def test_a_book_that_is_right_comes_back_unchanged():
    right = book(above("a", 0.9, "a"), above("b", 0.9, "b"), above("c", 0.95, "c"))
    same = improved(right)
    assert not same.improvement.changes and "it is unchanged" in str(same)
    assert [rule.where for rule in same] == [rule.where for rule in right]


def test_many_narrow_good_rules_stay_unless_max_rules_is_given():
    y, y_test = ((frame.account % 6 == 0).astype(int) for frame in (X, X_test))
    ids = book(*(Rule((Interval("account", n - 1, n),), 1, name=f"id_{n}") for n in [*range(0, 400, 6), 1]))
    kept = improved(ids, y, y_test)
    assert [(change.kind, change.name) for change in kept.improvement.changes] == [("retire", "id_1")]
    assert len(improved(ids, y, y_test, max_rules=10)) == 10


def test_a_budget_takes_the_place_of_the_old_alerts():
    assert 200 < improved(PATCHED, alert_budget=300).flags(X).sum() <= 300
    small = book(above("a", 0.99, "a"))
    assert (
        improved(small).flags(X).sum()
        <= small.flags(X).sum()
        < improved(small, alert_budget=0.2).flags(X).sum()
    )


@pytest.mark.parametrize(
    ("base", "settings", "message"),
    [
        (PATCHED, {"alert_budget": 5}, "locked rules alone"),
        (PATCHED, {"engine": "scorecard"}, "Leave out engine"),
        (replace(PATCHED, score_cutoff=1), {}, "scorecard's points"),
    ],
)
def test_what_cannot_be_improved_is_refused(base, settings, message):
    with pytest.raises(RulewoodError, match=message):
        improved(base, **settings)
