"""Pruning a list down to what the rows give evidence for.

Average precision rises with any split of a segment, even one by chance, so the search ends with conditions
that only fit noise. Likelihood says how much evidence a condition has, on one scale for any table.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from rulewood.arrays import Floats
from rulewood.search.encoding import Literals
from rulewood.search.judges import Ranking
from rulewood.search.search import Search, shorter_rules

# In log-likelihood. A literal that adds this much is rarely chance, even as the best of thousands tried.
CLEAR_EVIDENCE = 7.0
_LEAST_EVIDENCE = 1.0
# About the most that a whole rule adds by chance.
_CHANCE_RULE = 20.0
_CLIFF = 0.2


def prune_list(search: Search, rules: list[Literals], target: Floats, mass: Floats) -> list[Literals]:
    """Drop rules and conditions, and reshape rules, for as long as the evidence for the list improves."""
    pruner = _Pruner(search, Ranking(search, target, mass))
    lightly = pruner.prune(rules, _LEAST_EVIDENCE)
    clear = pruner.prune(lightly, CLEAR_EVIDENCE)
    whole = pruner.likelihood(clear)
    added = [whole - pruner.likelihood([other for other in clear if other != rule]) for rule in clear]
    return clear if ends_in_cliff(added) else lightly


def ends_in_cliff(added: Sequence[float]) -> bool:
    """Whether rules that add these log-likelihoods are a few strong ones and then nothing but chance.

    The strong ones are then the whole story, and a weak condition is clutter. Where evidence fades
    gradually, many weak conditions together still rank new rows better.
    """
    strong = [gain for gain in added if gain > 1.5 * _CHANCE_RULE]
    return bool(strong) and _CLIFF * min(strong) > _CHANCE_RULE


class _Pruner:
    def __init__(self, search: Search, ranking: Ranking) -> None:
        self._search, self._ranking = search, ranking

    def likelihood(self, rules: list[Literals]) -> float:
        amounts = self._ranking.amounts
        gains, masses = amounts.unpack(self._search.segments(amounts, rules)[1])
        rates = (gains + 0.5) / (np.maximum(gains, masses) + 1)
        return float(gains @ np.log(rates) + (masses - gains) @ np.log1p(-rates))

    def prune(self, rules: list[Literals], price: float) -> list[Literals]:
        """Change one rule at a time while that raises the likelihood, less `price` for each literal."""

        def evidence(rules: list[Literals]) -> float:
            return self.likelihood(rules) - price * _length(rules)

        current, unsettled = evidence(rules), list(rules)
        while unsettled:
            variants = self._variants(rules, rules.index(unsettled.pop(0)))
            score, best = max(((evidence(variant) - margin, variant) for variant, margin in variants))
            if score > current:
                rules, current = best, evidence(best)
                waiting = [rule for rule in unsettled if rule in rules]
                unsettled = waiting + [rule for rule in rules if rule not in waiting]
        return rules

    def _variants(self, rules: list[Literals], place: int) -> Iterator[tuple[list[Literals], float]]:
        """The list with one rule dropped, shortened or reshaped, and the margin by which each must win."""
        rule, others = rules[place], rules[:place] + rules[place + 1 :]
        yield others, 0.0
        goal = self._ranking.goal(others)
        worth_without = self._search.worth_without(goal)
        tried = [(found, 0.0) for found in self._search.score(goal, shorter_rules(rule))]
        # The search may have run on blurred rows, which rounds off an edge that these rows show to be sharp.
        tried += [(found, CLEAR_EVIDENCE) for found in self._search.improve(goal, [rule])]
        for found, margin in tried:
            if found.score > worth_without:
                yield [*others[: found.place], found.literals, *others[found.place :]], margin


def _length(rules: list[Literals]) -> int:
    return sum(map(len, rules))
