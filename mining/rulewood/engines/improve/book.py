"""The book that is to be improved, as the Train rows see it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rulewood.arrays import Bools, Floats, Ints
from rulewood.engines.improve.selection import Candidate, Ledger
from rulewood.engines.job import Job
from rulewood.rules import Rule, RuleSet

# In standard errors.
_Z_CLEAR = 2.0
# An estimate of risk cannot see a rule with fewer rows, such as one for a single id.
_FEWEST_ESTIMATED = 20


class Book:
    """Since `allow` rules stay in place, a book flags each row that a rule matches before any of them does."""

    def __init__(self, job: Job, base: RuleSet) -> None:
        self.rules, self._job = base.rules, job
        truth = job.truth
        self.open_places = [n for n, rule in enumerate(base) if not (rule.exempts or rule.locked)]
        self.fixed_rules = replace(base, rules=tuple(rule for rule in base if rule.exempts or rule.locked))
        self._first_allow = np.full(len(truth.label), len(base) + 1)
        for place in reversed([n for n, rule in enumerate(base) if rule.exempts]):
            self._first_allow[self.rules[place].fires(job.train.columns)] = place
        self.fixed: Bools = np.zeros(len(truth.label), dtype=np.bool_)
        """The rows that locked rules flag."""
        for place, rule in enumerate(base):
            if rule.locked and not rule.exempts:
                self.fixed[self.rows_of(rule, place)] = True
        self.rows = {place: self.rows_of(self.rules[place], place) for place in self.open_places}
        self.flagged = self._union(list(self.rows.values()))
        self.hit_weight: Floats = truth.full_weight * (truth.label == 1)
        self.observed: Floats = self.hit_weight
        """What flagging each row brings by its label: a catch, or money when value is sought."""
        if job.seeks_value and truth.net_value is not None:
            self.observed = truth.full_weight * truth.net_value

    def open_to(self, place: int | None) -> Bools:
        """The labelled rows that a rule at this place, or at the end, can add to the fixed ones."""
        place = len(self.rules) if place is None else place
        return np.asarray(self._job.truth.labelled & (self._first_allow > place) & ~self.fixed)

    def may_widen(self, place: int) -> bool:
        """Ahead of an `allow` rule, a wider rule would flag rows that are exempt today."""
        return not any(rule.exempts for rule in self.rules[place:])

    def rows_of(self, rule: Rule, place: int | None) -> Ints:
        return np.flatnonzero(rule.fires(self._job.train.columns) & self.open_to(place))

    def flags(self, chosen: Sequence[Candidate]) -> Bools:
        return self._union([each.rows for each in chosen])

    def _union(self, parts: Sequence[Ints]) -> Bools:
        flagged = self.fixed.copy()
        for rows in parts:
            flagged[rows] = True
        return flagged

    def ledger(self) -> Ledger:
        """Rows count by their estimated risk, unless an old rule knows of them what that estimate cannot."""
        job, weight = self._job, self._job.truth.full_weight
        surprise = np.zeros(len(weight))
        unit = weight.sum() / np.count_nonzero(weight)
        surprise[job.sample.positions] = unit * job.mass * (job.worth.observed - job.worth.expected)
        known = {feature.name for feature in job.features}
        by_labels = np.zeros(len(weight), dtype=np.bool_)
        for place, rows in self.rows.items():
            is_unseen = len(rows) < _FEWEST_ESTIMATED or not known.issuperset(self.rules[place].columns)
            by_labels[rows] |= is_unseen or _is_clear(surprise[rows])
        return Ledger(self.observed - surprise * ~by_labels, weight, self.hit_weight)

    def clearly_beats(self, one: Bools, other: Bools, by_share: float = 0.0) -> bool:
        """Whether `one` brings more on Train than `other`, beyond chance and by this share of what it brings."""
        difference = self.observed * one - self.observed * other
        return _is_clear(difference) and bool(difference.sum() > by_share * abs(self.observed @ one))


def _is_clear(differences: Floats) -> bool:
    return bool(differences.sum() > _Z_CLEAR * np.sqrt(differences @ differences))
