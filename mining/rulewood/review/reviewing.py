"""Reviewing a set, and comparing it with another, on the Train and Test cells of one tally."""

from dataclasses import replace

import numpy as np

from rulewood.arrays import Bools, Ints
from rulewood.review.advice import Adviser
from rulewood.review.findings import Comparison, Review, RuleReview
from rulewood.review.firing import TEST, TRAIN, Counter, Votes, only_flags
from rulewood.review.kernels import Bits, members
from rulewood.review.paired import fair_paired_test
from rulewood.review.tightening import Numbers
from rulewood.rules import RuleSet

_MOST_COVERING = 3
_LEAST_COVER = 0.1


def review_set(ruleset: RuleSet, fired: Bits, counter: Counter, numbers: Numbers | None = None) -> Review:
    """Review a set about one class. A retune names a bound only if `numbers` is given."""
    votes = Votes(ruleset, fired, len(counter.sides))
    whole = counter.totals(np.flatnonzero(votes.flags))
    totals = [counter.totals(members(bits)) for bits in fired]
    own = [counter.totals(votes.own(position)) for position in range(len(ruleset))]
    shared = counter.shared_train_rows(fired) * np.array([only_flags(rule) for rule in ruleset], dtype=bool)
    names = np.array([rule.name or rule.text for rule in ruleset], dtype=object)
    by_name = np.argsort(names, kind="stable")
    advice = Adviser(votes, counter, totals, numbers).advise()
    rules = tuple(
        RuleReview(
            rule,
            at,
            totals[at],
            own[at],
            _covering(shared[at], totals[at].train.alerts, by_name),
            **vars(advice[at]),
        )
        for at, rule in enumerate(ruleset)
    )
    return Review(ruleset, counter.everything(), whole, counter.totals(np.flatnonzero(votes.flags)), rules)


def _covering(shared: Ints, alerts: int, by_name: Ints) -> tuple[tuple[int, float], ...]:
    most = by_name[np.argsort(-shared[by_name], kind="stable")[:_MOST_COVERING]].tolist()
    return tuple((at, int(shared[at]) / alerts) for at in most if shared[at] >= max(1, _LEAST_COVER * alerts))


def compare(
    against: RuleSet,
    counter: Counter,
    new: Bools,
    old: Bools,
    *,
    alpha: float,
    tries: int | None,
    by_value: bool,
) -> Comparison:
    """Compare the cells that two sets flag."""
    theirs, both, swapped_in, swapped_out = (
        counter.totals(np.flatnonzero(cells)) for cells in (old, new & old, new & ~old, old & ~new)
    )
    paired = None
    if theirs.test is not None:
        tally = replace(counter.tally, fired=np.column_stack([new, old]))
        sides = tally.of_slice(TRAIN), tally.of_slice(TEST)
        paired = fair_paired_test(
            *sides, alpha=alpha, tries=tries, by_value=by_value, groups_recur=against.groups_recur
        )
    return Comparison(against, theirs, both, swapped_in, swapped_out, paired)
