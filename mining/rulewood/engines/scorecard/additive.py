"""The search for rules whose weights add up to the log-odds of the target."""

from collections.abc import Mapping, Sequence

import numpy as np

from rulewood.arrays import Floats, Ints
from rulewood.engines.scorecard.kernels import RIDGE, residuals, segments
from rulewood.engines.scorecard.logistic import Cells, beats, sigmoid
from rulewood.search import kernels
from rulewood.search.lists import refine
from rulewood.search.pool import Literals
from rulewood.search.search import Amounts, Search

# What a literal must add to stay, in log-likelihood: a little in any table, and so much for each positive.
_LEAST_LITERAL_COST = 0.45
_LITERAL_COST_PER_POSITIVE = 0.0018
# Readers look for risk factors, so a rule with minus points is proposed less readily, and costs more literals.
_MINUS_FACTOR, _MINUS_COST = 0.75, 1.0
# Users act on the top of the ranking, so rows count in proportion to their risk, within these bounds.
_LEAST_FOCUS, _MOST_FOCUS = 0.1, 10.0
_FOCUS_PASSES = 2
# A classic card has single conditions that point one way. Among so few, chance gains far less.
_CHANCE_IN_A_CLASSIC_CARD = 0.4
# Each shake costs about a pass, so a smaller card gets more of them. It needs them: it is more often stuck.
_SHAKEN_RULES = 40
_RULES_PER_SHAKE = 3


class AdditiveSearch:
    """Newton gains on the residuals propose rules. A refit of all the weights decides between them."""

    def __init__(
        self, search: Search, target: Floats, mass: Floats, by_sign: Mapping[int, Search] | None = None
    ) -> None:
        """Under constraints, `by_sign` has the search that is left to rules with plus points, and with minus."""
        self._by_sign = by_sign
        self._search, self._target, self._max_rules = search, target, search.config.most_rules("scorecard")
        self._weigh(mass, mass)
        self._base_rate = float(np.average(target, weights=mass))
        is_classic = search.config.max_conditions == 1 and search.config.monotone
        self.chance = _CHANCE_IN_A_CLASSIC_CARD if is_classic else 1.0
        """What a rule gains by chance, against one of a free card."""
        self.literal_cost = self.chance * (
            _LEAST_LITERAL_COST + _LITERAL_COST_PER_POSITIVE * float(mass @ target)
        )
        self._intercept = float(np.log(self._base_rate / (1 - self._base_rate)))
        self._weight_of: dict[Literals, float] = {}
        self._sign_of: dict[Literals, int] = {}

    def run(self) -> tuple[list[Literals], Floats]:
        """The rules, and the intercept followed by the weight of each."""
        search, max_rules = self._search, self._max_rules
        rules = refine(search, self._step, [], max_rules, passes=0)
        for _ in range(_FOCUS_PASSES):
            self._focus(rules)
            rules = refine(search, self._step, rules, max_rules, passes=1)
        for _ in range(_SHAKEN_RULES * search.config.growth.effort // max_rules):
            rules = self._shaken(rules) if search.has_budget() else rules
        rules = [rule for rule in rules if self._weight_of[rule]]
        return rules, self._weights(rules)

    def cells(self, rules: Sequence[Literals]) -> tuple[Cells, Ints]:
        """The rows grouped by the rules that they fire, and each row's cell."""
        return self.cells_of([self._search.bitset(rule) for rule in rules])

    def cells_of(self, bitsets: Sequence[kernels.Bitset]) -> tuple[Cells, Ints]:
        """As `cells`, for rules that cover these rows."""
        covers = np.array([self._search.all_rows, *bitsets])
        cell, columns = kernels.group_by_rules(covers[1:], self._search.n_rows)
        return Cells(columns.T, kernels.cell_sums(covers[0], cell, columns.shape[1], self._amounts)), cell

    def _weigh(self, fitted_mass: Floats, ranked_mass: Floats) -> None:
        self._fitted_gain, self.fitted_mass, self._ranked_mass = (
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

    def _shaken(self, rules: list[Literals]) -> list[Literals]:
        """Replace several rules at once, which can leave an optimum that no single change does."""

        def worth(rules: Sequence[Literals]) -> float:
            weights, score = self._judged(self.cells(rules)[0], self._weights(rules), rules)
            return score - sum(map(self._cost, rules, weights[1:]))

        before, fitted = worth(rules), (self._intercept, self._weight_of)
        kept = [rules[position] for position in self._search.rng.permutation(len(rules))[_RULES_PER_SHAKE:]]
        tried = refine(self._search, self._step, kept, self._max_rules, passes=0)
        for rule in tried if set(tried) != set(rules) else []:
            tried = self._step([other for other in tried if other != rule], rule, 0)
        if beats(worth(tried), before):
            return tried
        self._intercept, self._weight_of = fitted
        return rules

    def _step(self, others: list[Literals], taken_out: Literals | None, fresh: int) -> list[Literals]:
        cells, cell = self.cells(others)
        weights, best = self._judged(cells, self._weights(others), others)
        start, rules = np.append(weights, 0.0), others
        found = [
            each
            for sign, search in (self._by_sign or {1: self._search}).items()
            for each in search.improve(
                self._goal(cells, cell, weights, sign),
                [taken_out if taken_out and search.allows(taken_out) else ()],
                fresh,
            )
        ]
        for rule in dict.fromkeys([*([taken_out] if taken_out else []), *(each.literals for each in found)]):
            inside = kernels.cell_sums(self._search.bitset(rule), cell, len(cells.sums), self._amounts)
            if rule in others or inside[:, 3].sum() < self._search.config.acceptance.min_support:
                continue
            tried, score = self._judged(cells.split(inside), start, [*others, rule])
            if beats(score := score - self._cost(rule, tried[-1]), best):
                rules, weights, best = [*others, rule], tried, score
        self._intercept = float(weights[0])
        self._weight_of = dict(zip(rules, weights[1:].tolist(), strict=True))
        return rules

    def _judged(self, cells: Cells, weights: Floats, rules: Sequence[Literals]) -> tuple[Floats, float]:
        """Refitted weights and their worth. Average precision is what counts, but likelihood is steadier."""
        weights, likelihood = cells.fit_signed(weights, self._signs(rules))
        return weights, likelihood / 2 + cells.ranking_gain(cells.design @ weights)

    def _signs(self, rules: Sequence[Literals]) -> Ints | None:
        """The sign that the constraints leave to each rule's weight, or 0 for either."""
        if self._by_sign is None:
            return None
        for rule in set(rules) - self._sign_of.keys():
            self._sign_of[rule] = sum(sign for sign, search in self._by_sign.items() if search.allows(rule))
        return np.array([self._sign_of[rule] for rule in rules], dtype=np.int64)

    def _weights(self, rules: Sequence[Literals]) -> Floats:
        return np.array([self._intercept, *(self._weight_of[rule] for rule in rules)])

    def _cost(self, rule: Literals, weight: float) -> float:
        return self.literal_cost * (self._search.length(rule) + _MINUS_COST * (weight < 0))

    def _goal(self, cells: Cells, cell: Ints, weights: Floats, sign: int) -> kernels.Goal:
        """Under constraints, only a rule whose weight would have this sign gains anything."""
        expected = sigmoid(cells.design @ weights)
        curvature = cells.sums[:, 1] * (expected * (1 - expected))
        segment, described = segments(cells.design.T, curvature, np.argsort(-curvature, kind="stable"))
        return self._search.goal(
            kernels.NEWTON,
            Amounts.of(*residuals(self._fitted_gain, self.fitted_mass, cell, expected, sign)),
            np.append([RIDGE, 0.0 if self._by_sign else _MINUS_FACTOR], described),
            min_mass=0,
            condition_cost=self.literal_cost,
            segments=(segment.take(cell), described.shape[1]),
        )
