"""The search for a set of rules that is judged as a whole: add the best rule, then keep replacing each."""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

from rulewood.search.kernels import Goal
from rulewood.search.pool import Literals
from rulewood.search.search import Search

_PASSES = 3
_FRESH_STARTS = 2
_STRICTNESS = (0.0, 0.6, 0.85, 0.95)
_SHAKES = 24
_MOST_SHAKEN_RULES = 3

Member = TypeVar("Member")
Step = Callable[[list[Member], Member | None, int], list[Member]]
"""Given the other rules, the rule just taken out if any, and a number of fresh starts: the best set with one
rule added, or the others as they are if no rule earns its place."""


class Objective(Protocol):
    condition_cost: float

    def goal(self, others: Sequence[Literals], strictness: float = 0.0) -> Goal:
        """The goal that scores a rule by the worth of the set that it makes with `others`.

        As `strictness` goes from 0 to 1, the goal asks for more precise rules than are best.
        """


def refine(
    search: Search, step: Step[Member], rules: Sequence[Member], max_rules: int, passes: int = _PASSES
) -> list[Member]:
    """Fill the set up to `max_rules`; then in each pass take each rule out and put the best one back."""
    rules = _filled(search, step, list(rules), max_rules)
    for _ in range(passes * search.config.growth.effort):
        for rule in rules:
            if not search.has_budget():
                return rules
            rules = step([other for other in rules if other != rule], rule, _FRESH_STARTS)
        rules = _filled(search, step, rules, max_rules)
    return rules


def _filled(search: Search, step: Step[Member], rules: list[Member], max_rules: int) -> list[Member]:
    # Even with no budget left there is one step, so that a stopped search has something to show.
    while len(rules) < max_rules and (search.has_budget() or not rules):
        longer = step(rules, None, 1)
        if len(longer) == len(rules):
            break
        rules = longer
    return rules


def search_set(
    search: Search, objective: Objective, start: Sequence[Literals], passes: int, strictness: float = 0.0
) -> list[Literals]:
    """Up to `max_rules` rules in order, each worth more to the objective than its conditions cost."""

    def step(others: list[Literals], taken_out: Literals | None, fresh: int) -> list[Literals]:
        goal = objective.goal(others, strictness)
        worth_without = search.worth_without(goal)
        for found in search.improve(goal, [taken_out or ()], fresh):
            if found.score > worth_without and found.literals not in others:
                return [*others[: found.place], found.literals, *others[found.place :]]
        return others

    return refine(search, step, start, search.config.most_rules("sequential"), passes)


def best_set(search: Search, objective: Objective) -> list[Literals]:
    """The best of several searches, which start from nothing and then from parts of the best so far.

    One broad rule often beats each of the narrow ones that together would beat it, and no single change gets from
    the one to the others. So a search first fills the set under a stricter goal.
    """

    def worth(rules: list[Literals]) -> float:
        return search.worth_without(objective.goal(rules)) - objective.condition_cost * sum(
            map(search.length, rules)
        )

    def attempt(start: list[Literals], strictness: float) -> list[Literals]:
        return search_set(search, objective, search_set(search, objective, start, 0, strictness), 1)

    rng, best = search.rng, max((attempt([], strictness) for strictness in _STRICTNESS), key=worth)
    for _ in range(_SHAKES * search.config.growth.effort):
        if not search.has_budget():
            break
        kept = [best[place] for place in rng.permutation(len(best))[rng.integers(_MOST_SHAKEN_RULES) + 1 :]]
        best = max(best, attempt(kept, rng.choice(_STRICTNESS[:-1])), key=worth)
    return search_set(search, objective, best, 1)


def best_first(search: Search, objective: Objective, rules: Sequence[Literals]) -> list[Literals]:
    """Where order cannot change what a set covers, each place goes to the rule that then adds most."""
    ordered: list[Literals] = []
    while left := [rule for rule in rules if rule not in ordered]:
        ordered.append(
            max(search.score(objective.goal(ordered), left), key=lambda found: found.score).literals
        )
    return ordered
