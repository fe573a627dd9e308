"""What some flagged Train rows are worth, and how far they are from the limit."""

from collections.abc import Sequence

import numpy as np

from rulewood.arrays import Bools, Floats, Ints
from rulewood.engines.job import Job
from rulewood.fairness.groups import codes_in, groups_of
from rulewood.fairness.ratios import may_be_reference
from rulewood.rules.fairness import FEW_ROWS, Favourable

_WEIGHT, _HITS, _MERIT, _N_TOTALS = range(4)
_ROUNDING = 1e-12


class Judge:
    """Rows come down to `sums`: their weight, their catches, their merit, and their weight in each group."""

    def __init__(self, job: Job, protected: Sequence[str], favourable: Favourable, unlimited: Bools) -> None:
        """`unlimited` are the rows that the set flags without the limit."""
        assert job.config.min_impact_ratio is not None
        self._job, self._limit, self.favourable = job, job.config.min_impact_ratio, favourable
        columns, truth = job.train.columns, job.truth
        weight, hit = truth.full_weight, job.outcome == 1
        # A flagged row must bring more than one drawn at random, or flagging many would always catch most.
        worth = truth.net_value if job.seeks_value and truth.net_value is not None else hit * 1.0
        price = 0.0 if job.seeks_value and job.config.value.cost_per_fp else np.average(worth, weights=weight)
        self._amounts = weight, weight * (truth.label == 1), weight * (worth - price)
        self.codes: list[Ints] = []
        """For each column, each row's group, numbered on through all the columns."""
        self._spans: list[slice] = []
        self.n_groups = 0
        for name in protected:
            if groups := groups_of(columns, name):
                self.codes.append(codes_in(columns, groups) + self.n_groups)
                self._spans.append(slice(self.n_groups, self.n_groups + len(groups)))
                self.n_groups += len(groups)
        self._whole = self.sums(truth.labelled)[_N_TOTALS:]
        rows = np.zeros(self.n_groups, dtype=np.int64)
        for codes in self.codes:
            rows += np.bincount(codes[truth.labelled], minlength=self.n_groups)
        self._binding = (rows >= FEW_ROWS) & (self._whole > 0)
        self._references = [may_be_reference(rows[span], self._whole[span]) for span in self._spans]
        # A ratio of passes could be bought by flagging more of the favoured group, which helps nobody.
        is_capped = favourable == "pass" and not job.config.value.budgets
        self._most_weight = float(weight @ unlimited) * (1 + _ROUNDING) if is_capped else np.inf

    def sums(self, rows: Bools | Ints) -> Floats:
        weight, *others = (amounts[rows] for amounts in self._amounts)
        by_group = np.zeros(self.n_groups)
        for codes in self.codes:
            by_group += np.bincount(codes[rows], weight, self.n_groups)
        return np.concatenate([[weight.sum(), *(each.sum() for each in others)], by_group])

    def merit(self, sums: Floats) -> float:
        return float(sums[_MERIT])

    def shortfalls(self, sums: Floats) -> Floats:
        """For each group, how far its impact ratio is under the limit; 0 if it is not, or the group is tiny."""
        rates = sums[_N_TOTALS:] / np.where(self._whole > 0, self._whole, 1)
        rates = rates if self.favourable == "flag" else 1 - rates
        ratios = np.ones(self.n_groups)
        for span, eligible in zip(self._spans, self._references, strict=True):
            if (best := rates[span][eligible].max()) > _ROUNDING:
                ratios[span] = rates[span] / best
        return np.where(self._binding & (ratios < self._limit - _ROUNDING), self._limit - ratios, 0)

    def distance(self, sums: Floats) -> float:
        """0 only for rows that keep the limit and are no more than the set flags without it."""
        return float(self.shortfalls(sums).sum() + max(sums[_WEIGHT] / self._most_weight - 1, 0))

    def allows(self, sums: Floats) -> bool:
        within_budgets = self._job.limits.allow(sums[_WEIGHT], sums[_HITS])
        return bool(within_budgets) and not self.distance(sums) and self.merit(sums) > 0
