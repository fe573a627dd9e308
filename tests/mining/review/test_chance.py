"""The paired test and the test for decay, on labels that hold nothing to find."""

import numpy as np
import pytest

from rulewood.review.backtest import DatedRows, backtest
from rulewood.review.firing import packed, row_tally
from rulewood.review.paired import paired_test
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
    days = np.datetime64("2024-01-01") + np.arange(size) // 200
    is_train, masks = np.arange(size) < size // 2, random.random((30, size)) < 0.1
    ruleset = RuleSet("", "business", "sequential", 1, (Rule((Interval("x", 0),), 1),) * 30, False)

    def decaying(risk, mined):
        rows = DatedRows(packed(masks, 30, size), days, (random.random(size) < risk).astype(int), is_train)
        return [each.decaying for each in backtest(ruleset, [rows], "week", [mined] * 30).rules]

    step = 0.1 + 0.3 * (masks[0] & is_train)
    assert decaying(step, mined=False)[0] and not any(decaying(step, mined=True))
    assert decaying(0.1 + masks[0] * np.linspace(0.6, 0, size), mined=True)[0]
    assert sum(any(decaying(0.1, mined=False)) for _ in range(40)) <= 2
