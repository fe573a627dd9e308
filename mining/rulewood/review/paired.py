"""The paired test of two sets on the same rows.

More alerts catch more even at random, so the old set is first brought to the new one's number of alerts: padded
with random rows of those it leaves, or thinned at random. The test is of what the new set catches beyond that.
"""

import math
from dataclasses import replace

import numpy as np

from rulewood.arrays import Bools, Floats
from rulewood.review.findings import PairedTest
from rulewood.rules.changes import Outcome
from rulewood.scoring.leaks import leaking_group_cells
from rulewood.scoring.tally import Tally


def fair_paired_test(
    train: Tally, test: Tally, *, alpha: float, tries: int | None, by_value: bool, groups_recur: bool
) -> PairedTest:
    """Compare on Test, where as for a rule's verdict, groups that leak from Train are no evidence.

    The two columns of each tally's `fired` are the flags of the new set and of the old.
    """
    new, old = test.fired.T
    differ = test.rows[new != old].any()
    if not groups_recur and (leaking := leaking_group_cells(train, test, 2)) is not None:
        value = None if test.net_value is None else test.net_value * ~leaking
        test = replace(test.without(leaking), net_value=value)
    paired = paired_test(test, new, old, alpha=alpha, tries=tries, by_value=by_value)
    return replace(paired, outcome="no_verdict") if differ and paired.outcome == "same" else paired


def paired_test(
    tally: Tally,
    new: Bools,
    old: Bools,
    *,
    alpha: float = 0.05,
    tries: int | None = 1,
    by_value: bool = False,
) -> PairedTest:
    """Compare the cells that two sets flag. `tries` is None if the rows can give no verdict.

    `by_value` lets net value decide. The rows of a cell must then be of equal value.
    """
    change, positive = new.astype(np.float64) - old, (tally.label == 1).astype(np.float64)
    extra = float((_beyond_chance(tally, new, old) * tally.weight) @ positive)
    outcome = positive
    if by_value and tally.net_value is not None:
        outcome = np.divide(tally.net_value, tally.weight, out=np.zeros(len(new)), where=tally.weight > 0)
    p_gain, p_loss = (
        _p_above_zero(tally, _beyond_chance(tally, *pair), outcome) for pair in ((new, old), (old, new))
    )
    if outcome is positive:
        gains, loses = _dominates(tally, new, old), _dominates(tally, old, new)
    else:
        p_gain = max(p_gain, _p_above_zero(tally, change, outcome, centred=False))
        p_loss = max(p_loss, _p_above_zero(tally, -change, outcome, centred=False))
        gains = loses = True
    p_value = min(1.0, 2 * min(p_gain, p_loss))
    p_adjusted = None if tries is None else min(1.0, p_value * tries)
    found: Outcome = "trade_off"
    if not tally.rows[new != old].any():
        found = "same"
    elif tries is None:
        found = "no_verdict"
    elif p_value * tries > alpha:
        found = "no_clear_difference"
    elif gains and 2 * p_gain * tries <= alpha:
        found = "better"
    elif loses and 2 * p_loss * tries <= alpha:
        found = "worse"
    return PairedTest(found, extra, p_value, p_adjusted, tries)


def _beyond_chance(tally: Tally, new: Bools, old: Bools) -> Floats:
    """Give each cell the new set's flag, less its chance of a flag in the old set at as many alerts."""
    change = new.astype(np.float64) - old
    more = float(change @ tally.weight)
    pool = ~old if more > 0 else old
    return change - pool * (more / tally.weight[pool].sum()) if more else change


def _dominates(tally: Tally, one: Bools, other: Bools) -> bool:
    """Whether a set has no fewer catches than another, no lower precision and no lower value."""
    catches, their_catches = (tally.weight[flags & (tally.label == 1)].sum() for flags in (one, other))
    if tally.net_value is not None and tally.net_value[one].sum() < tally.net_value[other].sum():
        return False
    is_as_precise = catches * tally.weight[other].sum() >= their_catches * tally.weight[one].sum()
    return bool(catches >= their_catches and is_as_precise)


def _p_above_zero(tally: Tally, contrast: Floats, outcome: Floats, *, centred: bool = True) -> float:
    """Test that a weighted sum of outcomes is above zero, with the largest of three estimates of its variance.

    One pools the rows, one takes each row's own residual, and one adds up the residuals of each group.
    """
    say = np.abs(contrast) * tally.weight
    if not say.sum() > 0:
        return 1.0
    residual = outcome - centred * np.average(outcome, weights=say)
    squares = contrast**2 * tally.squared_weight
    variance = max(squares @ residual**2, squares.sum() * np.average(residual**2, weights=say))
    terms = contrast * tally.weight * residual
    if tally.group is not None:
        variance = max(variance, (np.bincount(tally.group, terms) ** 2).sum())
    # Catches come in whole steps, which the normal curve overlooks.
    caught = (tally.label == 1) & (say > 0)
    step = np.abs(outcome * tally.weight)[caught].sum() / max(tally.rows[caught].sum(), 1)
    return math.erfc((terms.sum() - step / 2) / math.sqrt(2 * variance)) / 2 if variance > 0 else 1.0
