"""The paired test, the advice and the test for decay, on labels that hold nothing to find."""

import numpy as np
import pandas as pd
import pytest

from rulewood.review.backtest import DatedRows, backtest
from rulewood.review.firing import Counter, packed, row_tally
from rulewood.review.paired import paired_test
from rulewood.review.reviewing import review_set
from rulewood.rules import Interval, Rule, RuleSet
from rulewood.scoring.tally import Truth


def tally_of(positive, **more):
    return row_tally(Truth(positive.astype(np.int8), slice=np.ones(len(positive), dtype=int), **more))


@pytest.mark.parametrize(
    ("rate", "new_share", "old_share", "by_value", "group_size"),
    [
        (0.3, 0.5, 0.1, False, 1),
        (0.01, 0.01, 0.01, False, 1),
        (0.2, 0.4, 0.1, True, 1),
        (0.2, 0.2, 0.2, False, 20),
    ],
)
def test_no_gain_is_claimed_on_noise(rate, new_share, old_share, by_value, group_size):
    random, claims = np.random.default_rng(0), 0
    group = np.arange(2000) // group_size
    for _ in range(200):
        positive, new, old = ((random.random(2000) < share)[group] for share in (rate, new_share, old_share))
        value = np.where(positive, random.lognormal(3, 1.5, 2000), -1) if by_value else None
        tally = tally_of(positive, net_value=value, group=group if group_size > 1 else None)
        claims += paired_test(tally, new, old, by_value=by_value).outcome in ("better", "trade_off")
    assert claims <= 10


def test_more_alerts_are_a_trade_and_better_ones_a_gain():
    random = np.random.default_rng(0)
    risk = random.random(4000)
    tally, sharp = tally_of(random.random(4000) < risk**3), risk > 0.9
    blunt = risk + random.normal(0, 0.5, 4000) > 1.3
    assert paired_test(tally, risk > 0.6, sharp).outcome == "trade_off"
    assert paired_test(tally, sharp, blunt).outcome == "better"
    assert paired_test(tally, blunt, sharp).outcome == "worse"


def test_a_mined_rules_step_from_train_is_no_decay():
    random, size = np.random.default_rng(0), 20_000
    days = np.datetime64("2024-01-01") + np.arange(size) // 200 * np.timedelta64(1, "D")
    is_train, masks = np.arange(size) < size // 2, random.random((30, size)) < 0.1
    ruleset = RuleSet("", "business", "sequential", 1, (Rule((Interval("x", 0),), 1),) * 30, False)

    def decaying(risk, mined):
        rows = DatedRows(packed(masks, 30, size), days, (random.random(size) < risk).astype(int), is_train)
        return [each.decaying for each in backtest(ruleset, [rows], "week", [mined] * 30).rules]

    step = 0.1 + 0.3 * (masks[0] & is_train)
    assert decaying(step, mined=False)[0] and not any(decaying(step, mined=True))
    assert decaying(0.1 + masks[0] * np.linspace(0.6, 0, size), mined=True)[0]
    assert sum(any(decaying(0.1, mined=False)) for _ in range(40)) <= 2


def rules_of(size):
    rules = tuple(Rule((Interval("x", at),), 1, name=f"r{at}") for at in range(size))
    return RuleSet("", "business", "book", 1, rules, False)


def test_runs_of_one_entity_are_no_decay():
    random, size = np.random.default_rng(0), 20_000
    day, terminal = np.arange(size) // 200, random.integers(0, 200, size)
    fired, entities = packed([np.ones(size, bool)], 1, size), pd.DataFrame({"terminal": terminal})

    def decays(positive, entities):
        rows = DatedRows(
            fired,
            np.datetime64("2024-01-01") + day * np.timedelta64(1, "D"),
            positive.astype(int),
            day < 0,
            entities,
        )
        return backtest(rules_of(1), [rows], "week", [False]).rules[0].decaying

    starts = [random.uniform(-40, 300, 200)[terminal] for _ in range(60)]
    runs = [(day >= start) & (day < start + 40) for start in starts]
    assert sum(decays(each, None) for each in runs) >= 10 > 4 >= sum(decays(each, entities) for each in runs)
    fading = random.random(size) < np.linspace(0.3, 0.2, size)
    assert decays(fading, entities) and decays(fading, entities * 0)


def advice_on(masks, positive):
    counter = Counter(row_tally(Truth(positive.astype(np.int8), slice=np.zeros(len(positive), dtype=int))))
    review = review_set(rules_of(len(masks)), packed(masks, *masks.shape), counter)
    return [each.advice for each in review.rules]


@pytest.mark.parametrize("share", [0.001, 0.01])
def test_luck_keeps_few_of_many_rules(share):
    random = np.random.default_rng(0)
    masks = random.random((480, 20_000)) < share
    advice = advice_on(masks, random.random(20_000) < 0.02 + 0.6 * masks[:5].any(axis=0))
    assert advice[:5] == ["keep"] * 5 and advice.count("retire") >= 473


def test_many_narrow_good_rules_stay():
    rows = np.arange(20_000)
    masks = rows // 2 == np.arange(300)[:, None]
    assert set(advice_on(masks, (rows < 600) | (rows % 20 == 0))) == {"keep"}


def test_alerts_far_richer_than_unflagged_rows_are_not_weak():
    rows = np.arange(100_000)
    masks = np.array([rows < 2000, rows // 2000 == 1, rows // 10_000 == 1])
    every = np.select(masks, [1, 30, 200], 500)
    assert advice_on(masks, rows % every == 0) == ["keep", "keep", "retune"]
