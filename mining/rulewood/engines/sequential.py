"""The `sequential` engine: a short first-match list, chosen as a whole, then pruned."""

import math

import numpy as np

from rulewood.engines.job import Job, Proposal
from rulewood.rules import Rule
from rulewood.rules.ruleset import first_fired
from rulewood.search.encoding import Literals
from rulewood.search.judges import VALUE_CONDITION_COST, Earnings, Mirror, Ranking, Terms
from rulewood.search.lists import best_first, search_set
from rulewood.search.pruning import prune_list
from rulewood.search.search import Search

_PRICE_TRIALS = 8
_CORRECTIONS = 3


def sequential(job: Job) -> Proposal:
    search = job.start_search()
    rules = _passing_gates(job, [job.rule(literals) for literals in _search_list(job, search)])
    wanted = "is worth more than it costs" if job.seeks_value else "stands out from chance"
    within = f" within {job.limits.text}" if job.limits.text else ""
    reason = (
        f"No rule that covers min_support={job.config.acceptance.min_support} Train rows{within} {wanted}."
    )
    return Proposal(rules, ordered=True, stopped=search.stopped, empty_reason=None if rules else reason)


def _search_list(job: Job, search: Search) -> list[Literals]:
    sample, value = job.sample, job.config.value
    if value.has_limits or (job.seeks_value and value.cost_per_fp):
        found = _most_worth(job, search)
        gain = np.maximum(job.worth, 0)
        return best_first(search, Mirror(search, gain / gain.max(), job.mass), found)
    if job.seeks_value:
        # When flagging is free and unlimited, flagging every row earns most. So rank the rows by value.
        gain = np.maximum(job.worth, 0)
        scale = np.average(gain, weights=job.mass * sample.target)
        return search_set(search, Ranking(search, gain / scale, job.mass, VALUE_CONDITION_COST))
    if job.config.kind == "model":
        mirror = Mirror(search, sample.target, job.mass)
        return best_first(search, mirror, search_set(search, mirror))
    found = search_set(search, Ranking(search, sample.target, job.mass))
    return prune_list(search, found, sample.target, sample.sharp_stands_for)


def _most_worth(job: Job, search: Search) -> list[Literals]:
    """The set that earns most within the limits."""
    label = job.truth.label[job.sample.positions]
    limits = job.limits
    judge = Earnings(search, job.worth, job.mass, label, min(limits.most_share, 1.0))
    if not limits.text:
        return search_set(search, judge)
    terms = Terms(0.0, limits.most_share, limits.least_precision)
    rules = _priced_to_fit(search, judge, terms)
    # The sample's shares are estimates, so its limits are moved by however much all the rows differ from it.
    for _ in range(_CORRECTIONS):
        flagged = first_fired(job.fires([job.rule(literals) for literals in rules])) >= 0
        if terms is judge.terms and limits.allow_rows(flagged):
            break
        (share, precision), seen = limits.share_and_precision(flagged), judge.share_and_precision(rules)
        most_share = limits.most_share * (seen[0] / share if share else 1)
        least_precision = limits.least_precision and limits.least_precision + seen[1] - precision
        if terms is judge.terms:
            most_share, least_precision = most_share * 0.995, least_precision * 1.002
        judge.terms = terms = Terms(0.0, most_share, min(least_precision, 1.0))
        rules = search_set(search, judge, rules, passes=2)
    return rules


def _priced_to_fit(search: Search, judge: Earnings, limits: Terms) -> list[Literals]:
    """A set that about fills the limits, found by bisecting a price on each flagged row.

    Under the bare limits, the first rule would spend the whole budget, and no single change could win it back.
    """
    too_low, enough = judge.price_range
    rules: list[Literals] = []
    fitting = rules
    for _ in range(_PRICE_TRIALS):
        price = math.sqrt(too_low * enough)
        judge.terms = Terms(price)
        rules = search_set(search, judge, rules, passes=1)
        share, precision = judge.share_and_precision(rules)
        if share <= limits.most_share and precision >= limits.least_precision:
            fitting, enough = rules, price
        else:
            too_low = price
    return fitting or rules


def _passing_gates(job: Job, rules: list[Rule]) -> tuple[Rule, ...]:
    """The search sees rows through its sample, so support and limits are checked again on all of them."""
    kept, flagged = [], np.zeros(len(job.outcome), dtype=np.bool_)
    fired = job.fires(rules)
    # A list may pass its floor as a whole although its first rules alone do not.
    fits = job.limits.allow_rows(first_fired(fired) >= 0)
    for rule, column in zip(rules, fired.T, strict=True):
        adds_enough = np.count_nonzero(column & ~flagged) >= job.config.acceptance.min_support
        if adds_enough and (fits or job.limits.allow_rows(flagged | column)):
            kept.append(rule)
            flagged |= column
    return tuple(kept) if len(kept) == len(rules) or not fits else _passing_gates(job, kept)
