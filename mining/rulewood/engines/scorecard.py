"""The `scorecard` engine: a few rules with whole-number points that add up to a score."""

from dataclasses import replace

import numpy as np

from rulewood.arrays import Floats, Ints
from rulewood.engines.job import Job, Proposal
from rulewood.scoring.tally import Tally, tally_rows
from rulewood.search.additive import AdditiveSearch

_MOST_BANDS = 12


def scorecard(job: Job) -> Proposal:
    search, least = job.start_search(), job.config.acceptance.min_support
    additive = AdditiveSearch(search, job.sample.target, job.mass)
    found, weights = additive.run(job.sample.sharp_stands_for)
    # The search sees support through its sample, so the gate is applied again on all the rows.
    fired = job.fires([job.rule(literals) for literals in found])
    kept = np.flatnonzero(np.count_nonzero(fired, axis=0) >= least)
    if not len(kept):
        reason = f"No rule that covers min_support={least} Train rows stands out from chance."
        return Proposal((), ordered=False, stopped=search.stopped, empty_reason=reason)

    points = np.zeros(len(found), dtype=np.int64)
    cells, _ = additive.cells([found[position] for position in kept])
    points[kept] = cells.whole_points(weights[kept], job.config.scorecard.max_points)
    tally = tally_rows(fired, job.truth)
    levels = _Levels(tally, tally.fired @ points)
    cutoff = levels.best_cutoff(job)
    order = [position for position in np.argsort(-points, kind="stable") if points[position]]
    return Proposal(
        tuple(replace(job.rule(found[position]), points=int(points[position])) for position in order),
        ordered=False,
        stopped=search.stopped,
        score_cutoff=cutoff,
        score_bands=levels.bands(cutoff, lowest=int(points[points < 0].sum())),
    )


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
        # With no cutoff that is allowed and pays, no Train row is flagged.
        return int(self._scores[merit.argmax()] if merit.max() > 0 else self._scores[0] + 1)

    def bands(self, cutoff: int, lowest: int) -> tuple[int, ...]:
        """Where each band starts. Rows and positives share the say, so that the rare high scores stay apart."""
        starts = self._scores
        if len(starts) > _MOST_BANDS:
            passed = self._flagged / self._flagged[-1] + self._found / self._found[-1]
            starts = starts[np.searchsorted(passed, np.linspace(0, 2, _MOST_BANDS)[1:-1])]
        # The last band reaches down to the lowest score there can be, so that every new row has a band.
        inner = {int(start) for start in [*starts, cutoff] if self._scores[-1] < start <= self._scores[0]}
        return (*sorted(inner, reverse=True), lowest)
