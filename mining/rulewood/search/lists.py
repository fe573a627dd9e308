"""The search for a set of rules that is judged as a whole: add the best rule, then keep replacing each."""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

from rulewood.search.encoding import Literals
from rulewood.search.kernels import Goal
from rulewood.search.search import Search

_PASSES = 3
_FRESH_STARTS = 2

Member = TypeVar("Member")
Step = Callable[[list[Member], Member | None, int], list[Member]]
"""Given the other rules, the rule just taken out if any, and a number of fresh starts: the best set with one
rule added, or the others as they are if no rule earns its place."""


class Judge(Protocol):
    def goal(self, others: Sequence[Literals]) -> Goal:
        """The goal that scores a rule by the worth of the set that it makes with `others`."""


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
    search: Search, judge: Judge, start: Sequence[Literals] = (), passes: int = _PASSES
) -> list[Literals]:
    """Up to `max_rules` rules in order, each worth more to the judge than its conditions cost."""

    def step(others: list[Literals], taken_out: Literals | None, fresh: int) -> list[Literals]:
        goal = judge.goal(others)
        worth_without = search.worth_without(goal)
        for found in search.improve(goal, [taken_out or ()], fresh):
            if found.score > worth_without and found.literals not in others:
                return [*others[: found.place], found.literals, *others[found.place :]]
        return others

    return refine(search, step, start, search.config.max_rules, passes)


def best_first(search: Search, judge: Judge, rules: Sequence[Literals]) -> list[Literals]:
    """Where order cannot change what a set covers, each place goes to the rule that then adds most."""
    ordered: list[Literals] = []
    while left := [rule for rule in rules if rule not in ordered]:
        ordered.append(max(search.score(judge.goal(ordered), left), key=lambda found: found.score).literals)
    return ordered
