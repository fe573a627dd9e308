"""The search for a set of rules that is judged as a whole: add the best rule, then keep replacing each."""

from collections.abc import Sequence
from typing import Protocol

from rulewood.search.encoding import Literals
from rulewood.search.search import Found, Search

import os
_PASSES = int(os.environ.get("PASSES", 3))
FRESH = int(os.environ.get("FRESH", 2))
FRESH0 = int(os.environ.get("FRESH0", 1))
_TIE = 1e-9


class Judge(Protocol):
    """Says what a whole set is worth."""

    def candidates(self, others: Sequence[Literals], starts: Sequence[Literals], fresh: int) -> list[Found]:
        """Rules that beat `others` alone, each with the worth of the set that it makes. The best comes first."""


def search_set(search: Search, judge: Judge, max_rules: int) -> list[Literals]:
    """Up to `max_rules` rules in order. Each is worth more than its conditions cost."""
    rules: list[Literals] = []
    _fill(search, judge, rules, max_rules)
    for _ in range(_PASSES * search.config.growth.effort):
        for rule in list(rules):
            if not search.has_budget():
                return rules
            rules.remove(rule)
            _insert_best(rules, judge.candidates(rules, [rule], fresh=FRESH))
        _fill(search, judge, rules, max_rules)
    return rules


def _fill(search: Search, judge: Judge, rules: list[Literals], max_rules: int) -> None:
    # Even with no budget left there is one step, so that a stopped search has something to show.
    while len(rules) < max_rules and (search.has_budget() or not rules):
        if not _insert_best(rules, judge.candidates(rules, [()], fresh=FRESH0)):
            return


def _insert_best(rules: list[Literals], candidates: list[Found]) -> bool:
    best = next((found for found in candidates if found.literals not in rules), None)
    if best:
        rules.insert(best.place, best.literals)
    return best is not None
