"""The search for a set of rules that is judged as a whole: add the best rule, then keep replacing each."""

from collections.abc import Sequence
from typing import Protocol

from rulewood.search.encoding import Literals
from rulewood.search.kernels import Goal
from rulewood.search.search import Search

_PASSES = 3
_FRESH_STARTS = 2


class Judge(Protocol):
    def goal(self, others: Sequence[Literals]) -> tuple[Goal, float]:
        """The goal that scores a rule by the worth of the set it makes with `others`, and their worth alone."""


def search_set(search: Search, judge: Judge) -> list[Literals]:
    """Up to `max_rules` rules in order, each worth more than its conditions cost."""
    rules: list[Literals] = []
    _fill(search, judge, rules)
    for _ in range(_PASSES * search.config.growth.effort):
        for rule in list(rules):
            if not search.has_budget():
                return rules
            rules.remove(rule)
            _insert_best(search, judge, rules, rule, _FRESH_STARTS)
        _fill(search, judge, rules)
    return rules


def _fill(search: Search, judge: Judge, rules: list[Literals]) -> None:
    # Even with no budget left there is one step, so that a stopped search has something to show.
    while len(rules) < search.config.max_rules and (search.has_budget() or not rules):
        if not _insert_best(search, judge, rules, (), fresh=1):
            return


def _insert_best(search: Search, judge: Judge, rules: list[Literals], start: Literals, fresh: int) -> bool:
    goal, worth_without = judge.goal(rules)
    for found in search.improve(goal, [start], fresh):
        if found.score > worth_without and found.literals not in rules:
            rules.insert(found.place, found.literals)
            return True
    return False
