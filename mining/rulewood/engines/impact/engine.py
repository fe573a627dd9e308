"""Finding the best list or scorecard that keeps `min_impact_ratio` on Train.

The engine runs again on targets that count the burdened groups' positives for less, which replaces the rules that
stand in for those groups. Each list is then narrowed, or each scorecard's cutoff moved, until it keeps the limit.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from rulewood.arrays import Bools, Floats
from rulewood.engines.impact.judge import Judge
from rulewood.engines.impact.narrowing import Narrowing
from rulewood.engines.job import Job, Proposal
from rulewood.rules import Rule
from rulewood.rules.fairness import Favourable

_ROUNDS = 8
# A round leans by half of what a group lacks, within these.
_LEAST_STEP, _LARGEST_STEP, _MOST_TILT = 0.05, 0.2, 0.95
_MOST_CHECKED = 40


def within_impact_limit(
    job: Job,
    unlimited: Proposal,
    run: Callable[[Job], Proposal],
    protected: Sequence[str],
    favourable: Favourable,
) -> Proposal:
    """`run` is the engine that gave `unlimited`, which is returned if it keeps the limit."""
    if not unlimited.rules:
        return unlimited
    judge = Judge(job, protected, favourable, flagged := _flags(job, unlimited))
    if not judge.shortfalls(judge.sums(flagged)).any():
        return unlimited
    starts = [unlimited, *_tilted(job, judge, unlimited, run)]
    stopped = next((each.stopped for each in starts if each.stopped == "time_budget"), unlimited.stopped)
    starts = list(dict.fromkeys(each for each in starts if each.rules))
    if best := (_best_list if unlimited.ordered else _best_card)(job, judge, starts):
        return replace(best, stopped=stopped)
    reason = (
        f"No set was found that keeps min_impact_ratio={job.config.min_impact_ratio:g} on Train and flags better "
        "than chance. Lower the limit, or allow more conditions."
    )
    return Proposal((), unlimited.ordered, stopped, reason)


def _scores(job: Job, card: Proposal) -> Floats:
    return np.asarray(
        job.fires(card.rules) @ np.array([rule.points for rule in card.rules], dtype=np.float64)
    )


def _flags(job: Job, proposal: Proposal) -> Bools:
    if proposal.score_cutoff is None:
        return job.flags(proposal.rules)
    return (_scores(job, proposal) >= proposal.score_cutoff) & job.truth.labelled


def _tilted(job: Job, judge: Judge, proposal: Proposal, run: Callable[[Job], Proposal]) -> Iterator[Proposal]:
    """Search again, each time leaning further for the groups that are still under the limit."""
    tilts = np.zeros(judge.n_groups)
    for _ in range(_ROUNDS):
        if not proposal.rules or proposal.stopped == "time_budget":
            return
        if not (lacking := judge.shortfalls(judge.sums(_flags(job, proposal)))).any():
            return
        tilts = np.minimum(
            tilts + (lacking > 0) * np.clip(lacking / 2, _LEAST_STEP, _LARGEST_STEP), _MOST_TILT
        )
        tilt = 1 - np.prod([1 - tilts[codes[job.sample.positions]] for codes in judge.codes], axis=0)
        # Where a flag is the good outcome, it is the passes of those groups that count for less.
        bad = job.target if judge.favourable == "pass" else 1 - job.target
        room = (1 - bad) * (tilt == 0)
        moved = float(job.mass @ (bad * tilt)) / (float(job.mass @ room) or 1)
        bad = bad * (1 - tilt) + room * min(moved, 0.5)
        yield (proposal := run(job.with_target(bad if judge.favourable == "pass" else 1 - bad)))


def _best_list(job: Job, judge: Judge, starts: Sequence[Proposal]) -> Proposal | None:
    spare = list(dict.fromkeys(each for start in starts for rule in start.rules for each in rule.conditions))
    best, most = None, 0.0
    for start in starts:
        found = sorted(Narrowing(job, judge, start.rules, spare).lists(), key=lambda pair: -pair[0])
        for worth, rules in found[:_MOST_CHECKED]:
            if worth <= most:
                break
            if kept := _standing_out(job, rules):
                sums = judge.sums(job.flags(kept))
                worth += judge.merit(sums) - judge.merit(judge.sums(job.flags(rules)))
                if judge.allows(sums) and worth > most:
                    best, most = Proposal(kept, ordered=True), worth
    return best


def _standing_out(job: Job, rules: Sequence[Rule]) -> tuple[Rule, ...]:
    """Put first the rule that adds the most precise rows, and drop those that fail the engine's gate."""
    waiting, kept = dict(enumerate(job.fires(rules).T)), list[Rule]()
    flagged, weight = np.zeros(len(job.outcome), dtype=np.bool_), job.truth.full_weight
    hit_weight = weight * (job.outcome == 1)
    while waiting:
        added = {place: fired & ~flagged for place, fired in waiting.items()}
        place = max(added, key=lambda at: (hit_weight @ added[at]) / (weight @ added[at] + 2 * weight.mean()))
        del waiting[place]
        if job.stands_out(added[place], is_first=not kept):
            kept.append(rules[place])
            flagged |= added[place]
    return tuple(kept)


def _best_card(job: Job, judge: Judge, starts: Sequence[Proposal]) -> Proposal | None:
    """Only the cutoff is moved, so whatever the engine guarantees of the points still holds."""
    best, most = None, 0.0
    labelled = np.flatnonzero(job.truth.labelled)
    for card in starts:
        scores = _scores(job, card)[labelled]
        order = np.argsort(-scores, kind="stable")
        levels, firsts = np.unique(-scores[order], return_index=True)
        sums = np.cumsum([judge.sums(rows) for rows in np.split(labelled[order], firsts[1:])], axis=0)
        # The lowest score flags every row, which decides nothing.
        for level, flagged in zip(levels[:-1], sums, strict=False):
            if judge.merit(flagged) > most and judge.allows(flagged):
                cutoff, most = int(-level), judge.merit(flagged)
                bands = tuple(sorted({*card.score_bands, cutoff}, reverse=True))
                best = replace(card, score_cutoff=cutoff, score_bands=bands)
    return best
