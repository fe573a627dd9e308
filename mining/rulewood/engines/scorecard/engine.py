"""The `scorecard` engine: a few rules with whole-number points that add up to a score."""

from dataclasses import replace

import numpy as np

from rulewood.arrays import Floats, Ints
from rulewood.engines.bounds import Stakes
from rulewood.engines.job import Job, Proposal
from rulewood.engines.scorecard.additive import AdditiveSearch
from rulewood.rules import Rule
from rulewood.rules.ruleset import fire_rules
from rulewood.rules.scaling import log_odds_per_point
from rulewood.scoring.calibration import fit_calibration
from rulewood.scoring.tally import Tally, tally_rows
from rulewood.search.constraints import with_safe_blank
from rulewood.search.kernels import Bitset
from rulewood.search.search import Search, as_bitset

_MOST_BANDS = 12
# In log-likelihood: what a rule adds that tells most of the story, and for each condition what any rule must add,
# what one picked by chance adds, and what is rarely chance even as the best of thousands.
_STRONG_RULE = 50.0
_LEAST_EVIDENCE, _CHANCE_EVIDENCE, _CLEAR_EVIDENCE = 0.3, 3.0, 7.0


def run_scorecard(job: Job) -> Proposal:
    search, least = job.start_search(), job.config.acceptance.min_support
    additive = AdditiveSearch(search, job.target, job.mass, _searches_by_sign(job, search))
    found, weights = additive.run()
    signs = np.sign(weights[1:]).astype(np.int64)
    rules = [job.rule(literals, sign=sign) for literals, sign in zip(found, signs.tolist(), strict=True)]
    # Without constraints, a refit may turn a rule round.
    signs *= bool(job.constraints)
    if job.follows_the_rows:
        rules = _settled(job, additive, rules, weights)
    # The search sees support through its sample, so the gate is applied again on all the rows.
    fired = job.fires(rules)
    covers = [as_bitset(column) for column in fire_rules(rules, job.search_rows).T]
    support = np.array([np.count_nonzero(column) for column in fired.T], dtype=np.int64)
    parts_enough = np.minimum(support, np.count_nonzero(job.truth.labelled) - support) >= least
    # Rounding can bring two rules to the same rows, and one then takes the weight of both.
    distinct = {covers[position].tobytes(): position for position in np.flatnonzero(parts_enough)}
    kept = _borne_out(job, search, covers, np.array([*distinct.values()], dtype=np.intp), rules, signs)
    if not len(kept):
        reason = f"No rule that covers min_support={least} Train rows stands out from chance."
        return Proposal((), ordered=False, stopped=search.stopped, empty_reason=reason)

    points = np.zeros(len(rules), dtype=np.int64)
    cells, _ = additive.cells_of([covers[position] for position in kept])
    weights, _ = cells.fit_signed(np.append(weights[0], weights[1:][kept]), signs[kept])
    points[kept] = cells.whole_points(weights[1:], job.config.scorecard.max_points)
    order = [position for position in np.argsort(-points, kind="stable") if points[position]]
    scored = tuple(replace(rules[position], points=int(points[position])) for position in order)
    tally = tally_rows(fired.T[order].T, job.truth)
    card = Proposal(_on_scale(job, scored, tally), ordered=False, stopped=search.stopped)
    return with_cutoff(job, card, tally)


def _on_scale(job: Job, rules: tuple[Rule, ...], tally: Tally) -> tuple[Rule, ...]:
    """Restate the points in the units of the scale, if there is one, before a cutoff is chosen.

    A second set of rounded points would rank some rows otherwise than the first. Every rule keeps its sign.
    """
    if (scale := job.config.scorecard.scale) is None or not rules:
        return rules
    points = np.array([rule.points for rule in rules], dtype=np.float64)
    slope = fit_calibration(tally, tally.fired @ points, sum(len(rule.conditions) for rule in rules)).slope
    sizes = np.maximum(np.rint(np.abs(points) * slope / log_odds_per_point(scale[2])), 1)
    scaled = zip(rules, np.sign(points) * sizes, strict=True)
    return tuple(_wary_of_new_blanks(job, replace(rule, points=int(each))) for rule, each in scaled)


def _wary_of_new_blanks(job: Job, rule: Rule) -> Rule:
    """A lender gives no credit for a blank in a field that every Train row has filled in."""
    if not job.follows_the_rows:
        return rule
    columns, conditions = job.train.columns, []
    for condition in rule.conditions:
        wary = with_safe_blank(condition, -1 if rule.speaks_against else 1)
        is_new = not any(columns.is_missing(name).any() for name in condition.columns)
        conditions.append(
            wary if is_new and np.array_equal(wary.mask(columns), condition.mask(columns)) else condition
        )
    return replace(rule, conditions=tuple(conditions))


def _searches_by_sign(job: Job, search: Search) -> dict[int, Search] | None:
    if not job.constraints:
        return None
    # Minus points on one condition say no more than plus points on its opposite.
    signs = (1,) if job.config.max_conditions == 1 else (1, -1)
    return {sign: job.constrained(search, sign) for sign in signs}


def with_cutoff(job: Job, card: Proposal, tally: Tally | None = None, *, for_rarer: bool = False) -> Proposal:
    """Choose the cutoff and the bands, which are all of a scorecard that depends on the limits.

    `for_rarer` judges by the F1 of the rarer outcome, as a classifier must whose class may be the commoner.
    """
    points = np.array([rule.points for rule in card.rules], dtype=np.int64)
    tally = tally or tally_rows(job.fires(card.rules), job.truth)
    levels = _Levels(tally, tally.fired @ points)
    cutoff = levels.cutoff_for_rarer(job) if for_rarer else levels.best_cutoff(job)
    return replace(card, score_cutoff=cutoff, score_bands=levels.bands(cutoff, int(points[points < 0].sum())))


def _settled(job: Job, additive: AdditiveSearch, rules: list[Rule], weights: Floats) -> list[Rule]:
    """Each rule is settled by the log-likelihood that its weight adds, given the others."""
    fired, label, target = fire_rules(rules, job.search_rows), job.sample.label, job.target
    log_odds = weights[0] + fired @ weights[1:]
    for place, weight in enumerate(weights[1:]):
        without = log_odds - weight * fired[:, place]
        if_miss = -np.log1p(np.expm1(weight) / (1 + np.exp(-without)))
        stakes = Stakes.of(if_miss + weight * label, if_miss + weight * target, if_miss * (if_miss + weight))
        stakes = stakes.times(additive.fitted_mass / additive.literal_cost)
        rules[place] = job.settled(rules[place], stakes)
        log_odds = without + weight * rules[place].fires(job.search_rows)
    return rules


def _borne_out(
    job: Job, search: Search, covers: list[Bitset], kept: Ints, rules: list[Rule], signs: Ints
) -> Ints:
    """The rules that the labels themselves bear out, given the others. The weakest goes first.

    Where evidence fades gradually, many weak rules together still rank new rows better. But where a few strong ones
    are followed by what chance would give, the rest is clutter.
    """
    by_labels = AdditiveSearch(search, job.sample.label.astype(np.float64), job.mass)
    lengths, weights = np.array([len(rule.conditions) for rule in rules]), np.zeros(len(kept) + 1)
    least = _LEAST_EVIDENCE
    while len(kept):
        cells, _ = by_labels.cells_of([covers[position] for position in kept])
        weights, _ = cells.fit_signed(weights, signs[kept])
        evidence = cells.evidence(weights)
        each, weak = evidence / lengths[kept], evidence < _STRONG_RULE
        if 0 < weak.sum() < len(kept) and np.median(each[weak]) < by_labels.chance * _CHANCE_EVIDENCE:
            least = _CLEAR_EVIDENCE
        if each.min() >= least:
            break
        kept, weights = np.delete(kept, each.argmin()), np.delete(weights, each.argmin() + 1)
    return kept


class _Levels:
    """The distinct Train scores, highest first."""

    def __init__(self, tally: Tally, scores: Ints) -> None:
        self._tally = tally
        negated, self._level = np.unique(-scores, return_inverse=True)
        self._scores = -negated
        self._flagged = self._down_to(tally.weight)
        self._found = self._down_to(tally.weight * (tally.outcome == 1))

    def _down_to(self, amounts: Floats) -> Floats:
        return np.cumsum(np.bincount(self._level, amounts))

    def best_cutoff(self, job: Job) -> int:
        """Within the limits: the most net value if that is sought, else the most positives, or the best F1."""
        tally, value = self._tally, job.config.value
        if job.seeks_value and tally.net_value is not None and (value.has_limits or value.cost_per_fp):
            merit = self._down_to(tally.net_value)
        else:
            merit = self._found if value.has_limits else self._found / (self._flagged + self._found[-1])
        merit = merit * job.limits.allow(self._flagged, self._down_to(tally.weight * (tally.label == 1)))
        if not value.cost_per_fp:
            # The lowest score flags every row, which decides nothing, though with weak rules it has the best F1.
            merit[-1] = 0
        # With no cutoff that is allowed and pays, no Train row is flagged.
        return int(self._scores[merit.argmax()] if merit.max() > 0 else self._scores[0] + 1)

    def cutoff_for_rarer(self, job: Job) -> int:
        total, hits = self._flagged[-1], self._found[-1]
        if 2 * hits <= total:
            return self.best_cutoff(job)
        left = total - self._flagged
        return int(self._scores[((left - (hits - self._found)) / (left + total - hits)).argmax()])

    def bands(self, cutoff: int, lowest: int) -> tuple[int, ...]:
        """Where each band starts. Rows and positives share the say, so that the rare high scores stay apart."""
        starts = self._scores
        if len(starts) > _MOST_BANDS:
            passed = self._flagged / self._flagged[-1] + self._found / self._found[-1]
            starts = starts[np.searchsorted(passed, np.linspace(0, 2, _MOST_BANDS)[1:-1])]
        # The last band reaches down to the lowest score there can be, so that every new row has a band.
        inner = {int(start) for start in [*starts, cutoff] if self._scores[-1] < start <= self._scores[0]}
        return (*sorted(inner, reverse=True), lowest)
