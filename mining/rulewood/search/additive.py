"""The search for rules whose weights add up to the log-odds of the target."""

from collections.abc import Sequence

import numpy as np

from rulewood.arrays import Floats, Ints
from rulewood.search import kernels
from rulewood.search.encoding import Literals
from rulewood.search.lists import refine
from rulewood.search.logistic import RIDGE, Cells, sigmoid
from rulewood.search.pruning import CLEAR_EVIDENCE, ends_in_cliff
from rulewood.search.search import Amounts, Search

# What a literal must add to stay: in log-likelihood, or in a large table so much for each positive.
_LEAST_LITERAL_COST = 0.25
_LITERAL_COST_PER_POSITIVE = 5e-5
# Users act on the top of the ranking, so rows count in proportion to their risk, within these bounds.
_LEAST_FOCUS, _MOST_FOCUS = 0.1, 10.0
_FOCUS_PASSES = 2
_MOST_SEGMENTS = 12
# Each shake costs about a pass, so a smaller card gets more of them. It needs them: it is more often stuck.
_SHAKEN_RULES = 30
_RULES_PER_SHAKE = 3


class AdditiveSearch:
    """Newton gains on the residuals propose rules. A refit of all the weights decides between them."""

    def __init__(self, search: Search, target: Floats, mass: Floats) -> None:
        self._search, self._target = search, target
        self._weigh(mass, mass)
        self._base_rate = float(np.average(target, weights=mass))
        self._literal_cost = max(_LEAST_LITERAL_COST, _LITERAL_COST_PER_POSITIVE * float(mass @ target))
        self._intercept = float(np.log(self._base_rate / (1 - self._base_rate)))
        self._weight_of: dict[Literals, float] = {}

    def run(self, sharp_mass: Floats) -> tuple[list[Literals], Floats]:
        """The rules, and the weight of each. `sharp_mass` is the rows' mass without their blurred copies."""
        search, max_rules = self._search, self._search.config.max_rules
        rules = refine(search, self._step, [], max_rules, passes=0)
        if ends_in_cliff(self._added_in_turn(rules)):
            self._literal_cost = CLEAR_EVIDENCE
            self._weigh(sharp_mass, sharp_mass)
            rules = refine(search, self._step, rules, max_rules)
        else:
            for _ in range(_FOCUS_PASSES):
                self._focus(rules)
                rules = refine(search, self._step, rules, max_rules, passes=1)
            for _ in range(_SHAKEN_RULES * search.config.growth.effort // max_rules):
                rules = self._shaken(rules) if search.has_budget() else rules
        return rules, self._weights(rules)[1:]

    def cells(self, rules: Sequence[Literals]) -> tuple[Cells, Ints]:
        """The rows grouped by the rules that they fire, and each row's cell."""
        covers = np.array([self._search.all_rows, *map(self._search.bitset, rules)])
        cell, example = kernels.group_by_rules(covers[1:], self._search.n_rows)
        design = (covers[:, example >> 6] >> (example & 63).astype(np.uint64) & np.uint64(1)).T.astype(
            np.float64
        )
        return Cells(design, kernels.cell_sums(covers[0], cell, len(example), self._amounts)), cell

    def _weigh(self, fitted_mass: Floats, ranked_mass: Floats) -> None:
        self._fitted_gain, self._fitted_mass, self._ranked_mass = (
            fitted_mass * self._target,
            fitted_mass,
            ranked_mass,
        )
        self._amounts = np.column_stack(
            [self._fitted_gain, fitted_mass, ranked_mass * self._target, ranked_mass]
        )

    def _focus(self, rules: Sequence[Literals]) -> None:
        cells, cell = self.cells(rules)
        risk = sigmoid(cells.design @ self._weights(rules)) / self._base_rate
        mass = self._ranked_mass * np.clip(risk, _LEAST_FOCUS, _MOST_FOCUS)[cell]
        self._weigh(mass * (self._ranked_mass @ self._target) / (mass @ self._target), self._ranked_mass)

    def _added_in_turn(self, rules: Sequence[Literals]) -> list[float]:
        firsts = [rules[:count] for count in range(len(rules) + 1)]
        return [*np.diff([self.cells(first)[0].fit(self._weights(first))[1] for first in firsts])]

    def _shaken(self, rules: list[Literals]) -> list[Literals]:
        """Replace several rules at once, which can leave an optimum that no single change does."""

        def worth(rules: Sequence[Literals]) -> float:
            return self._judged(self.cells(rules)[0], self._weights(rules))[1] - sum(map(self._cost, rules))

        before, fitted = worth(rules), (self._intercept, self._weight_of)
        kept = [rules[position] for position in self._search.rng.permutation(len(rules))[_RULES_PER_SHAKE:]]
        tried = refine(self._search, self._step, kept, self._search.config.max_rules, passes=0)
        for rule in tried if set(tried) != set(rules) else []:
            tried = self._step([other for other in tried if other != rule], rule, 0)
        if worth(tried) > before:
            return tried
        self._intercept, self._weight_of = fitted
        return rules

    def _step(self, others: list[Literals], taken_out: Literals | None, fresh: int) -> list[Literals]:
        cells, cell = self.cells(others)
        weights, best = self._judged(cells, self._weights(others))
        start, rules = np.append(weights, 0.0), others
        found = self._search.improve(self._goal(cells, cell, weights), [taken_out or ()], fresh)
        for rule in dict.fromkeys([*([taken_out] if taken_out else []), *(each.literals for each in found)]):
            inside = kernels.cell_sums(self._search.bitset(rule), cell, len(cells.sums), self._amounts)
            if rule in others or inside[:, 3].sum() < self._search.config.acceptance.min_support:
                continue
            tried, score = self._judged(cells.split(inside), start)
            if score - self._cost(rule) > best:
                rules, weights, best = [*others, rule], tried, score - self._cost(rule)
        self._intercept = float(weights[0])
        self._weight_of = dict(zip(rules, weights[1:].tolist(), strict=True))
        return rules

    def _judged(self, cells: Cells, weights: Floats) -> tuple[Floats, float]:
        """Refitted weights and their worth. Average precision is what counts, but likelihood is steadier."""
        weights, likelihood = cells.fit(weights)
        return weights, likelihood / 2 + cells.ranking_gain(cells.design @ weights)

    def _weights(self, rules: Sequence[Literals]) -> Floats:
        return np.array([self._intercept, *(self._weight_of[rule] for rule in rules)])

    def _cost(self, rule: Literals) -> float:
        return self._literal_cost * float(self._search.encoded.cost[list(rule)].sum())

    def _goal(self, cells: Cells, cell: Ints, weights: Floats) -> kernels.Goal:
        expected = sigmoid(cells.design @ weights)
        variance = expected * (1 - expected)
        curvature = cells.sums[:, 1] * variance
        segment, design = _merged(cells.design, curvature)
        hessian = (cells.design.T * curvature) @ cells.design + RIDGE * np.eye(len(weights))
        basis = np.linalg.solve(np.linalg.cholesky(hessian), design.T).T
        return self._search.goal(
            kernels.NEWTON,
            Amounts.of(
                self._fitted_gain - self._fitted_mass * expected[cell], self._fitted_mass * variance[cell]
            ),
            [RIDGE, *basis.ravel().tolist()],
            min_mass=0,
            condition_cost=self._literal_cost,
            segments=(segment.astype(np.uint8)[cell], np.zeros(len(design), dtype=np.int64)),
        )


def _merged(design: Floats, curvature: Floats) -> tuple[Ints, Floats]:
    """Each cell's segment, and each segment's mean design. Light cells join the heavy cell most like them."""
    heavy = design[np.argsort(-curvature, kind="stable")[:_MOST_SEGMENTS]]
    segment = (2 * design @ heavy.T - heavy.sum(axis=1)).argmax(axis=1)
    members = (segment == np.arange(len(heavy))[:, None]) * (curvature + 1e-12)
    return segment, members @ design / members.sum(axis=1, keepdims=True)
