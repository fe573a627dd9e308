"""Any rules as a classifier: who wins where they disagree, how much they cover, and whether they overlap."""

from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulewood.arrays import Bools, Ints
from rulewood.errors import RulewoodError, listing
from rulewood.rules.columns import Columns, Label
from rulewood.rules.conditions import InSet, Interval, Missing
from rulewood.rules.merging import merge_conditions
from rulewood.rules.rule import Rule
from rulewood.rules.ruleset import fire_rules, first_fired

Conflicts = Literal["rule_order", "class_order", "vote"]


def predict_with_rules(
    rules: Iterable[Rule],
    X: Any,
    *,
    conflicts: Conflicts = "rule_order",
    default: Label | None = None,
    class_order: Sequence[Label] | None = None,
    accuracies: Sequence[float] | None = None,
) -> NDArray[Any]:
    """A class for each row. Where no rule fires it is `default`, or else that of a rule without conditions.

    "rule_order": the first rule that fires wins.
    "class_order": the first class of `class_order` wins; by default, classes rank as their first rules do.
    "vote": the class with most firing rules wins. A tie goes to the most accurate of their rules, by
    `accuracies` or else Train precision, and then to the earliest.
    """
    rules = list(rules)
    _check(rules, conflicts, class_order, accuracies)
    if default is None:
        default = next((rule.target_class for rule in rules if not rule.conditions), None)
    if default is None:
        raise RulewoodError("These rules have no default. Pass `default`, the class where no rule fires.")
    places = [place for place, rule in enumerate(rules) if rule.conditions]
    if conflicts == "vote":
        if accuracies is None:
            accuracies = [(rule.train and rule.train.precision) or 0.0 for rule in rules]
        places.sort(key=(-np.asarray(accuracies, dtype=np.float64)).__getitem__)
    elif conflicts == "class_order":
        order = [rules[place].target_class for place in places] if class_order is None else list(class_order)
        places.sort(key=lambda place: order.index(rules[place].target_class))
    ranked = [rules[place] for place in places]
    fired = _fired(ranked, X, rules)
    if conflicts == "vote":
        fired = _of_leading_classes(fired, np.array(pd.factorize(_labels(ranked, default))[0][:-1]))
    return _labels(ranked, default)[first_fired(fired)]


def set_coverage(rules: Iterable[Rule], X: Any) -> float:
    """The share of the rows on which any rule fires. A default rule covers nothing."""
    rules = list(rules)
    fired = _fired([rule for rule in rules if rule.conditions], X, rules)
    if not len(fired):
        raise RulewoodError("Coverage is a share of rows, and there are none. Pass at least one.")
    return float(fired.any(axis=1).mean())


def mutually_exclusive(rules: Iterable[Rule], X: Any = None) -> bool | None:
    """Whether no two rules, defaults aside, fire on the same row of `X`.

    Without `X`, on any row at all. None then means that the conditions do not settle it.
    """
    rules = list(rules)
    proper = [rule for rule in rules if rule.conditions]
    if X is not None:
        return bool((_fired(proper, X, rules).sum(axis=1) <= 1).all())
    answer: bool | None = True
    for first, second in combinations(proper, 2):
        if (apart := _never_together(first, second)) is False:
            return False
        answer = answer and apart
    return answer


def _never_together(first: Rule, second: Rule) -> bool | None:
    both = merge_conditions(first.conditions + second.conditions)
    if any(isinstance(each, InSet) and not (each.labels or each.negated or each.missing) for each in both):
        return True
    # One plain condition to a column can each be met, whatever the others ask.
    plain = all(
        isinstance(each, InSet) or (isinstance(each, Interval | Missing) and not each.marker) for each in both
    )
    return False if plain and len({each.columns for each in both}) == len(both) else None


def _check(
    rules: list[Rule], conflicts: str, class_order: Sequence[Label] | None, accuracies: Sequence[float] | None
) -> None:
    if conflicts not in get_args(Conflicts):
        raise RulewoodError(f"conflicts={conflicts!r} is unknown. Use one of {listing(get_args(Conflicts))}.")
    if any(rule.points is not None for rule in rules):
        raise RulewoodError("A scorecard's rules add points and name no class. Use its `flags` or `score`.")
    if accuracies is not None and (conflicts != "vote" or len(accuracies) != len(rules)):
        raise RulewoodError(
            f"`accuracies` needs conflicts='vote' and {len(rules)} numbers, one for each rule."
        )
    if class_order is not None:
        named = dict.fromkeys(rule.target_class for rule in rules if rule.conditions)
        if conflicts != "class_order" or not set(named) <= set(class_order):
            raise RulewoodError(f"`class_order` needs conflicts='class_order' and all of {listing(named)}.")


def _fired(rules: list[Rule], X: Any, whole: list[Rule]) -> Bools:
    names = {rule.array_columns for rule in whole if rule.array_columns}
    if len(names) > 1 and not (isinstance(X, pd.DataFrame) or hasattr(X, "to_pandas")):
        raise RulewoodError("These rules come from tables with different columns. Pass a DataFrame.")
    formats = tuple(pair for rule in whole for pair in rule.number_formats)
    return fire_rules(rules, Columns.of(X, next(iter(names), ()), formats))


def _labels(rules: list[Rule], default: Label) -> NDArray[Any]:
    """Each rule's class, then the default. Mixed types stay objects, or NumPy would turn 1 into "1"."""
    labels = [*(rule.target_class for rule in rules), default]
    kinds = {np.asarray(label).dtype.kind for label in labels}
    return np.array(labels, dtype=None if len(kinds) == 1 else object)


def _of_leading_classes(fired: Bools, codes: Ints) -> Bools:
    """Keep only the firings for a class that has the most votes on that row."""
    votes = np.zeros((len(fired), codes.max(initial=0) + 1), dtype=np.int32)
    for column, code in zip(fired.T, codes, strict=True):
        votes[:, code] += column
    leads: Bools = votes == votes.max(axis=1, keepdims=True)
    return fired & leads[:, codes]
