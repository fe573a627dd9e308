"""Finding the conditions of a set that tell a protected group from the other Train rows."""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from rulewood.arrays import Bools, Floats, Ints
from rulewood.rules import Columns, Condition, Rule, RuleSet
from rulewood.rules.display import sql_text
from rulewood.rules.expression import answer_together
from rulewood.rules.fairness import FEW_ROWS, Group, StandIn
from rulewood.scoring.tally import Truth

# Over all conditions and groups of a column.
_ALPHA = 0.01
# Large: the shares are this far apart, and their odds differ by this factor.
_LEAST_GAP, _LEAST_ODDS_RATIO = 0.1, 2.0
_MOST_KEPT = 20


def stand_ins(
    ruleset: RuleSet, train: Columns, truth: Truth, groups: Sequence[Group], codes: Ints
) -> tuple[StandIn, ...]:
    """`codes` has each row's place among the `groups`. A condition is named once, with the group that it fits best."""
    ranks: dict[Condition, list[int]] = {}
    for rank, rule in enumerate(ruleset, 1):
        for condition in rule.conditions:
            ranks.setdefault(condition, []).append(rank)
    weight = truth.full_weight
    inside = np.bincount(codes, weight, len(groups))
    outside, rows = inside.sum() - inside, np.bincount(codes[truth.labelled], minlength=len(groups))
    judged = np.flatnonzero((np.minimum(rows, rows.sum() - rows) >= FEW_ROWS) & (inside > 0) & (outside > 0))
    if not ranks or not len(judged):
        return ()
    squares = _squared_weights(truth, codes, len(groups))
    spread = squares[judged] / inside[judged] ** 2 + (squares.sum() - squares[judged]) / outside[judged] ** 2
    least_z = NormalDist().inv_cdf(1 - _ALPHA / (2 * len(ranks) * len(judged)))
    answer_together(ranks, train)
    found = []
    for condition, own in ranks.items():
        holds = Rule((condition,), ruleset.rules[0].target_class).fires(train)
        passing = np.bincount(codes, weight * holds, len(groups))
        here, elsewhere = (
            passing[judged] / inside[judged],
            (passing.sum() - passing[judged]) / outside[judged],
        )
        overall = passing.sum() / inside.sum()
        z = (here - elsewhere) / np.sqrt(max(overall * (1 - overall), 1e-12) * spread)
        if len(telling := np.flatnonzero((np.abs(z) >= least_z) & _is_large(here, elsewhere))):
            # It reads best for a group in which it is common.
            best = max(telling, key=lambda at: (z[at] > 0, abs(z[at])))
            text, group = sql_text(condition.text), groups[judged[best]].name
            found.append(
                (abs(z[best]), StandIn(text, tuple(own), group, float(here[best]), float(elsewhere[best])))
            )
    return tuple(each for _, each in sorted(found, key=lambda pair: -pair[0])[:_MOST_KEPT])


def _squared_weights(truth: Truth, codes: Ints, n_groups: int) -> Floats:
    """For Kish's size of each protected group. Rows of one customer count as one, to be safe."""
    if truth.group is None:
        return np.bincount(codes, truth.full_weight**2, n_groups).astype(np.float64)
    keys, unit = np.unique(truth.group.astype(np.int64) * n_groups + codes, return_inverse=True)
    return np.bincount(keys % n_groups, np.bincount(unit, truth.full_weight) ** 2, n_groups).astype(
        np.float64
    )


def _is_large(here: Floats, elsewhere: Floats) -> Bools:
    high, low = np.maximum(here, elsewhere), np.minimum(here, elsewhere)
    return np.asarray((high - low >= _LEAST_GAP) & (high * (1 - low) >= _LEAST_ODDS_RATIO * low * (1 - high)))
