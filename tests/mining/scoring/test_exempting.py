"""The numbers of a list with `allow` rules, against a recount row by row."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

from rulewood.config import Wilson
from rulewood.rules import Columns, Interval, Rule, RuleSet
from rulewood.scoring.evaluate import Counts, evaluate
from rulewood.scoring.metrics import Scorer
from rulewood.scoring.significance import adjust_p_values
from rulewood.scoring.tally import Truth, tally_rows, tally_set

ACTIONS = {"a": "block", "safe": "allow", "b": "review", "unsafe": "allow", "c": "review"}


@pytest.fixture(scope="module")
def judged():
    random = np.random.default_rng(0)
    rows = pd.DataFrame({name: random.random(4000) < 0.2 for name in ACTIONS}).astype(int)
    risk = (0.05 + 0.3 * (rows.a + rows.b + rows.c + rows.unsafe)) * (1 - 0.9 * rows.safe)
    label = (random.random(len(rows)) < risk).to_numpy()
    rules = tuple(
        Rule((Interval(name, low=0.5),), 1, name=name, action=action, where=f"{name}  =\n 1")
        for name, action in ACTIONS.items()
    )
    book = RuleSet("id", "business", "book", 1, rules, True, name="live", version=3)
    tally = tally_set(book, Columns(rows), Truth(label.astype(np.int8)))
    (book,) = adjust_p_values([evaluate(book, Counts(tally, tally))])
    first = rows.idxmax(axis=1).where(rows.any(axis=1))
    return book, rows, label, first, first.map(ACTIONS).isin(["block", "review"]).to_numpy()


def test_the_curve_and_the_overlap_leave_exempted_rows_out(judged):
    book, rows, label, first, flagged = judged
    for step, numbers in enumerate(book.test.curve, 1):
        so_far = flagged & first.isin(list(ACTIONS)[:step])
        assert (numbers.support, numbers.tp) == (so_far.sum(), label[so_far].sum())
    assert book.test.flagged.support == flagged.sum()
    assert book.test.overlap == pytest.approx((rows[["a", "b", "c"]].sum(axis=1)[flagged] > 1).mean())


def test_exempted_rows_rank_with_the_rows_that_no_rule_matches(judged):
    book, rows, label, first, flagged = judged
    scores = pd.Series(label).groupby(first.where(flagged, "rest")).transform("mean")
    assert book.score(rows) == pytest.approx(scores.to_numpy())
    assert book.test.average_precision == pytest.approx(average_precision_score(label, scores))


def test_an_allow_rule_holds_up_only_if_its_rows_are_poorer(judged):
    book = judged[0]
    assert {rule.name: rule.reliable for rule in book} == {name: name != "unsafe" for name in ACTIONS}
    assert "On Test, the book live@3 for class 1 flags" in str(book)
    assert book.rules[1].text == "safe: safe  = 1 -> allow"


def test_long_sql_is_shortened_and_a_comment_keeps_its_end():
    def text(where):
        return Rule((Interval("a"),), 1, name="n", where=where).text

    assert text("a -- why\n OR b") == "n: a -- why \\n OR b -> [1]"
    shown = text(f"id IN {tuple(range(5000))} AND a")
    assert len(shown) < 220
    assert shown.endswith("4999) AND a -> [1]")


def test_hundreds_of_rules_share_a_cell_only_where_all_agree():
    random = np.random.default_rng(1)
    fired = (random.random((400, 200)) < 0.01)[random.integers(0, 400, 3000)]
    label = random.integers(0, 2, 3000)
    tally = tally_rows(fired, Truth(label))
    cells, rows = np.unique(np.column_stack([label, fired]), axis=0, return_counts=True)
    assert np.array_equal(np.column_stack([tally.label, tally.fired]), cells)
    assert np.array_equal(tally.rows, rows)


def test_sums_that_are_added_or_subtracted_equal_those_counted_afresh():
    random = np.random.default_rng(2)
    group, part = random.integers(0, 60, 900), random.integers(0, 6, 900)
    label = random.random(900) < group / 70
    truth = Truth(label.astype(int), weight=random.random(900), net_value=random.random(900), group=group)
    scorer = Scorer(tally_rows(np.zeros((900, 0), dtype=bool), truth), label, Wilson())
    for step, grown in enumerate(scorer.measure_growing(part == each for each in range(5))):
        so_far = part <= step
        assert vars(grown) == pytest.approx(vars(scorer.measure(so_far)))
        assert scorer.effective_table(so_far) == tuple(map(scorer.effective_counts, (so_far, ~so_far)))
