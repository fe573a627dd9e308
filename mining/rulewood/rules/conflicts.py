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
    """Use any rules as a classifier, and choose who wins where they disagree.

    See docs/learners.md#when-rules-disagree.

    Args:
        rules: A `RuleSet`, or any list of rules.
        X: The rows to classify.
        conflicts: With `rule_order`, the first rule that fires wins. With `class_order`, the first class wins.
            With `vote`, the class with most firing rules wins, and a tie goes to the most accurate rule and then
            to the earliest.
        default: The class where no rule fires. Without it, that is the class of a rule with no conditions.
        class_order: The classes from first to last. By default they rank as their first rules do.
        accuracies: A number for each rule, to break a tied vote. By default it is the Train precision.

    Returns:
        An array with a class for each row.

    Raises:
        RulewoodError: There is no default, the rules are a scorecard's, or an argument does not suit `conflicts`.

    Example:
        >>> import pandas as pd
        >>> from rulewood import predict_with_rules
        >>> predict_with_rules(rules, pd.DataFrame([loyal, restless]), default="no").tolist()
        ['no', 'yes']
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
    """Measure how much of a table some rules cover. A default rule covers nothing.

    Args:
        rules: A `RuleSet`, or any list of rules.
        X: The rows to count.

    Returns:
        The share of the rows on which any rule fires.

    Raises:
        RulewoodError: There are no rows, or they lack a column that a rule reads.

    Example:
        >>> import pandas as pd
        >>> from rulewood import set_coverage
        >>> set_coverage(rules, pd.DataFrame([loyal, restless]))
        0.5
    """
    rules = list(rules)
    fired = _fired([rule for rule in rules if rule.conditions], X, rules)
    if not len(fired):
        raise RulewoodError("Coverage is a share of rows, and there are none. Pass at least one.")
    return float(fired.any(axis=1).mean())


def mutually_exclusive(rules: Iterable[Rule], X: Any = None) -> bool | None:
    """Tell whether no two rules, defaults aside, fire on the same row.

    Args:
        rules: A `RuleSet`, or any list of rules.
        X: The rows to try. Without them, the answer is about every possible row.

    Returns:
        True or False, or None if there are no rows and the conditions do not settle it.

    Raises:
        RulewoodError: The rows lack a column that a rule reads.

    Example:
        >>> from rulewood import mutually_exclusive
        >>> mutually_exclusive(tree.ensemble.leaf_rules(0)), mutually_exclusive(rules, X)
        (True, False)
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
