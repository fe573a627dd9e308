"""The search for a first-match list with a class for each rule, and a default class."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array

from rulewood.arrays import Floats, Ints
from rulewood.config import Classifier
from rulewood.search import kernels
from rulewood.search.lists import refine
from rulewood.search.pool import Literals
from rulewood.search.search import Amounts, Search

# What a condition must add to stay: in the metric, and in a small table so many rows' worth of it.
_CONDITION_COST = 4e-4
_CONDITION_COST_IN_ROWS = 0.3
_CLASSES_TRIED = 2
_TINY = 1e-12


class ListedRule(NamedTuple):
    literals: Literals
    code: int
    """The position of its class."""


class _State(NamedTuple):
    segment: Ints
    held: Floats
    """Shaped (segments, classes): the mass of each class that each rule, and last the default, decides."""
    predicted: Ints
    metric: float


class ClassListSearch:
    """A straight-line approximation of the metric proposes rules. The metric itself decides between them."""

    def __init__(self, search: Search, target: Floats, mass: Floats, label: Ints) -> None:
        self._search, self._target, self._mass, self._label = search, target, mass, label
        self._settings: Classifier = search.config.classifier
        self._totals: Floats = mass @ target
        self._present = np.bincount(label, minlength=target.shape[1]) > 0
        self._least_mass = max(search.config.acceptance.min_support, self._settings.min_coverage * mass.sum())
        self._cost = _CONDITION_COST + _CONDITION_COST_IN_ROWS / mass.sum()

    def run(self, max_rules: int) -> tuple[list[ListedRule], int]:
        """The rules in order, and the default class."""
        visited: list[list[ListedRule]] = []

        def step(others: list[ListedRule], taken_out: ListedRule | None, fresh: int) -> list[ListedRule]:
            visited.append(self._step(others, taken_out, fresh))
            return visited[-1]

        refine(self._search, step, [], max_rules)
        # Taking a rule out can turn the default to its class, and then the search may not find it again.
        rules = max(map(list, dict.fromkeys(map(tuple, reversed(visited)))), key=self._worth)
        return rules, int(self._state(rules).predicted[-1])

    def _worth(self, rules: Sequence[ListedRule]) -> float:
        """The metric less the cost of the conditions. A list that breaks a floor is worth least."""
        state = self._state(rules)
        cost = self._cost * sum(self._search.length(rule.literals) for rule in rules)
        return float(state.metric - cost) if self._is_confident(state) else -np.inf

    def gains(self, rules: Sequence[ListedRule], place: int, fallback: Ints, target: Floats) -> Floats:
        """What each row gains, in conditions' cost, when a rule decides it in place of its `fallback` class."""
        worth, price = self._slopes(*self._outcome(self._state(rules)))
        code = rules[place].code
        earned = worth[fallback] * target[np.arange(len(target)), fallback] - price[fallback]
        return np.asarray((worth[code] * target[:, code] - price[code] - earned) / self._cost)

    def _state(self, rules: Sequence[ListedRule]) -> _State:
        segment = self._search.first_matches([rule.literals for rule in rules])
        membership = csc_array(
            (self._mass, segment, np.arange(len(segment) + 1)), (len(rules) + 1, len(segment))
        )
        held = membership @ self._target
        codes, n_classes = np.array([rule.code for rule in rules], dtype=np.intp), len(self._totals)
        # Row d of these two is the outcome with class d as the default.
        hits = _sum_by(codes, held[np.arange(len(rules)), codes], n_classes) + np.diag(held[-1])
        claimed = _sum_by(codes, held[:-1].sum(axis=1), n_classes) + np.eye(n_classes) * held[-1].sum()
        metrics = np.where(self._present, self._metric(hits, claimed), -1)
        return _State(segment, held, np.append(codes, metrics.argmax()), float(metrics.max()))

    def _metric(self, hits: Floats, claimed: Floats) -> Floats:
        worth, _ = self._slopes(hits, claimed)
        metric: Floats = (worth * hits).sum(axis=-1)
        return metric

    def _slopes(self, hits: Floats, claimed: Floats) -> tuple[Floats, Floats]:
        """For each class, what the metric gains by one more hit, and loses by one more row predicted."""
        share = self._present / self._present.sum()
        if self._settings.metric == "macro_f1":
            worth = 2 * share / (claimed + self._totals + _TINY)
            return worth, worth * hits / (claimed + self._totals + _TINY)
        if self._settings.metric == "balanced_accuracy":
            return share / (self._totals + _TINY), np.zeros_like(share)
        return self._present / self._totals.sum(), np.zeros_like(share)

    def _step(self, others: list[ListedRule], taken_out: ListedRule | None, fresh: int) -> list[ListedRule]:
        state = self._state(others)
        hits, claimed = self._outcome(state)
        worth, price = self._slopes(hits, claimed)
        if self._settings.metric == "macro_f1":
            # A class with no rule has no price on its rows, so its first rule would take them all. Guess one.
            price = np.where(claimed > 0, price, worth * np.sqrt(self._totals / self._totals.sum()) / 2)
        missed = worth * (self._totals - hits) * self._search.rng.uniform(0.5, 1, len(hits))
        starts = [
            ListedRule((), int(code)) for code in np.argsort(-missed)[: 1 if taken_out else _CLASSES_TRIED]
        ]
        best, rules, chosen, priced = state.metric, others, None, state
        for start in [*([taken_out] if taken_out else []), *starts, None]:
            if start is None:
                if chosen is None or self._settings.metric != "macro_f1":
                    break
                # F1's slopes depend on the rule itself, so the winner climbs once more on its own.
                start, fresh, (worth, price) = chosen, 0, self._slopes(*self._outcome(priced))
            for rule, place in dict.fromkeys(self._proposals(state, worth, price, start, min(fresh, 1))):
                tried = [*others[:place], rule, *others[place:]]
                after = self._state(tried)
                score = after.metric - self._cost * self._search.length(rule.literals)
                if score > best and rule not in others and self._is_confident(after):
                    best, rules, chosen, priced = score, tried, rule, after
        return rules

    def _outcome(self, state: _State) -> tuple[Floats, Floats]:
        """For each class, the mass that is rightly predicted as it, and all that is."""
        right = state.held[np.arange(len(state.held)), state.predicted]
        n_classes = len(self._totals)
        return _sum_by(state.predicted, right, n_classes), _sum_by(
            state.predicted, state.held.sum(axis=1), n_classes
        )

    def _proposals(
        self, state: _State, worth: Floats, price: Floats, start: ListedRule, fresh: int
    ) -> Iterator[tuple[ListedRule, int]]:
        now, of_class = state.predicted[state.segment], self._target[:, start.code]
        earned = worth[now] * self._target[np.arange(len(now)), now] - price[now]
        gain = worth[start.code] * of_class - price[start.code] - earned
        for pull in (0, 3) if self._settings.min_confidence else (0,):
            # Rows below the confidence floor count against a rule, which steers it to pass.
            steered = gain + pull * worth[start.code] * (of_class - self._settings.min_confidence)
            goal = self._search.goal(
                kernels.LIST_GAIN,
                Amounts.of(self._mass * steered, self._mass),
                [0.0],
                min_mass=self._least_mass,
                condition_cost=self._cost,
                segments=(state.segment.astype(np.uint8), len(state.held)),
            )
            kept = self._search.score(goal, [start.literals]) if start.literals else []
            for found in [*kept, *self._search.improve(goal, [start.literals], fresh)]:
                yield ListedRule(found.literals, start.code), found.place

    def _is_confident(self, state: _State) -> bool:
        """Whether every rule but the default keeps both floors on the rows that it decides."""
        decided = state.held[:-1].sum(axis=1)
        if not self._settings.min_confidence:
            return bool((decided >= self._least_mass * 0.999).all())
        right = _sum_by(
            state.segment, self._mass * (state.predicted[state.segment] == self._label), len(state.held)
        )
        return bool(
            (
                (decided >= self._least_mass * 0.999)
                & (right[:-1] >= self._settings.min_confidence * decided)
            ).all()
        )


def _sum_by(group: Ints, amounts: Floats, n_groups: int) -> Floats:
    return np.asarray(np.bincount(group, amounts, n_groups), dtype=np.float64)
