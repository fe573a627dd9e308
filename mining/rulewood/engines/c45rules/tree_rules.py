"""C4.5rules (Quinlan, 1993): a tree's paths, made general, thinned out and grouped by class."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv, gammaln

from rulewood.arrays import Floats
from rulewood.config import RulesConfig
from rulewood.frames.features import Feature
from rulewood.rules import Condition, InSet, Interval, Label, Missing
from rulewood.rules.columns import plain_label
from rulewood.search.data_splits import common_labels, midpoints, missing_test
from rulewood.search.items import ROUNDING, ClassRule, Items, LabelledRows
from rulewood.search.search import shorter_rules

Sides = Callable[[float, bool], tuple[Condition, Condition]]
"""The left and right conditions of a split, from its threshold and whether missing values go left."""

# Quinlan's allowance for the redundancy among conditions.
_THEORY_WEIGHT = 0.5
# Each takes a dense column of the tree's input.
_MOST_LABELS = 64


def tree_paths(
    rows: LabelledRows, features: Sequence[Feature], config: RulesConfig, most_leaves: int
) -> tuple[Items, list[ClassRule]]:
    """Grow a tree by information gain, and give the path to each leaf as a rule."""
    from sklearn.tree import DecisionTreeClassifier

    inputs = [each for feature in features for each in _tree_inputs(rows, feature)]
    if not inputs or most_leaves < 2:
        return Items(rows, ()), []
    model = DecisionTreeClassifier(
        criterion="entropy",
        max_leaf_nodes=most_leaves,
        min_samples_leaf=max(int(config.acceptance.min_support / rows.stands_for.max()), 1),
        random_state=config.growth.seed % 2**32,
    )
    model.fit(np.array([values for values, _ in inputs], dtype=np.float32).T, rows.label, rows.mass)
    tree = model.tree_
    item_of: dict[Condition, int] = {}
    paths: list[ClassRule] = []
    pending: list[tuple[int, tuple[int, ...]]] = [(0, ())]
    while pending:
        node, path = pending.pop()
        if tree.children_left[node] >= 0:
            sides = inputs[tree.feature[node]][1](tree.threshold[node], bool(tree.missing_go_to_left[node]))
            for child, side in zip((tree.children_left[node], tree.children_right[node]), sides, strict=True):
                pending.append((child, (*path, item_of.setdefault(side, len(item_of)))))
        elif path:
            paths.append(ClassRule(path, int(model.classes_[tree.value[node].argmax()])))
    return Items(rows, list(item_of)), paths


def _tree_inputs(rows: LabelledRows, feature: Feature) -> Iterator[tuple[NDArray[np.generic], Sides]]:
    """Numbers and ordered labels go in as ranks, which float32 holds exactly, and any other as a yes or no."""
    name = feature.name
    absent = missing_test(feature)
    is_absent = absent.mask(rows.columns)
    order = rows.columns.order(name)
    if feature.kind == "number" or order:
        distinct, rank = np.unique(rows.columns.ranks(name)[~is_absent], return_inverse=True)
        ranks = np.full(len(is_absent), np.nan, dtype=np.float32)
        ranks[~is_absent] = rank
        if len(distinct):
            yield ranks, partial(_number_sides, absent, order, distinct, bool(is_absent.any()))
        return
    codes, labels = rows.columns.labels(name)
    for code in common_labels(rows.columns, name, _MOST_LABELS):
        label = (plain_label(labels[code]),)
        others = InSet(name, label, negated=True, missing=bool(is_absent.any()))
        yield codes == code, partial(_fixed_sides, (others, InSet(name, label)))
    if is_absent.any():
        yield is_absent, partial(_fixed_sides, (absent.negate(), absent))


def _fixed_sides(sides: tuple[Condition, Condition], *_: object) -> tuple[Condition, Condition]:
    return sides


def _number_sides(
    absent: Missing,
    order: tuple[Label, ...] | None,
    distinct: Floats,
    has_missing: bool,
    rank: float,
    missing_left: bool,
) -> tuple[Condition, Condition]:
    if rank >= len(distinct) - 1:
        return absent.negate(), absent
    cut = float(midpoints(distinct[int(rank)], distinct[int(rank) + 1]))
    below = Interval(absent.column, high=cut, missing=has_missing and missing_left, marker=absent.marker)
    above = Interval(absent.column, low=cut, missing=has_missing and not missing_left, marker=absent.marker)
    return below.on_ranks(order), above.on_ranks(order)


def estimated_error(right: Floats, covered: Floats, confidence_factor: float) -> Floats:
    """The binomial upper limit of the error rate."""
    limit = betaincinv(np.maximum(covered - right, 0) + 1, np.maximum(right, ROUNDING), 1 - confidence_factor)
    return np.asarray(limit)


def generalised(items: Items, rule: ClassRule, config: RulesConfig) -> ClassRule:
    """Drop conditions while that does not raise the estimated error, or while there are too many."""
    while len(rule.items) > 1:
        options = [rule, *(ClassRule(shorter, rule.code) for shorter in shorter_rules(rule.items))]
        errors = estimated_error(*items.hits(options), config.c45.confidence_factor)
        best = 1 + int(errors[1:].argmin())
        n_columns = len({items.conditions[item].columns for item in rule.items})
        if errors[best] > errors[0] + ROUNDING and n_columns <= config.max_conditions:
            break
        rule = options[best]
    return ClassRule(tuple(sorted(rule.items)), rule.code)


def undominated(items: Items, rules: Sequence[ClassRule], confidence_factor: float) -> list[ClassRule]:
    """Best first, without any rule whose rows are all covered by one of its class that errs no more."""
    errors = estimated_error(*items.hits(rules), confidence_factor)
    kept: list[ClassRule] = []
    outside = np.empty((len(rules), len(items.all_rows)), dtype=np.uint64)
    for index in np.lexsort((np.array([len(rule.items) for rule in rules]), errors)):
        rule, covered = rules[index], items.cover(rules[index].items)
        rivals = outside[[place for place, other in enumerate(kept) if other.code == rule.code]]
        if (rivals & covered).any(axis=1).all():
            outside[len(kept)] = ~covered
            kept.append(rule)
    return kept


def by_class(items: Items, rules: Sequence[ClassRule], min_support: int) -> list[ClassRule]:
    """Each class's shortest description. The class with the fewest false positives among the rest goes next."""
    groups = {
        code: _shortest_description(items, [rule for rule in rules if rule.code == code])
        for code in sorted({rule.code for rule in rules})
    }
    listed: list[ClassRule] = []
    left = items.all_rows

    def false_positives(code: int) -> float:
        covers = [items.cover(rule.items) for rule in groups[code]]
        flagged = np.bitwise_or.reduce([np.zeros_like(left), *covers]) & left
        return float(np.delete(items.count([()], flagged)[0][0], code).sum())

    while groups:
        for rule in groups.pop(min(groups, key=false_positives)):
            if items.count([rule.items], left)[1][0] >= min_support - ROUNDING:
                listed.append(rule)
                left = left & ~items.cover(rule.items)
    return listed


def _shortest_description(items: Items, rules: list[ClassRule]) -> list[ClassRule]:
    """Add rules of one class while each saves more bits on the exceptions than it takes to state."""
    positives, total = items.class_mass[rules[0].code], items.class_mass.sum()
    lengths = np.array([len(rule.items) for rule in rules])
    stating = _THEORY_WEIGHT * (lengths * math.log(len(items.conditions)) - gammaln(lengths + 1))
    chosen: list[int] = []
    left, right, covered = items.all_rows, 0.0, 0.0
    exceptions = _log_choices(np.array(total), np.array(positives))
    while True:
        more_right, more_covered = items.hits(rules, left)
        hits, flagged = right + more_right, covered + more_covered
        after = _log_choices(flagged, hits) + _log_choices(total - flagged, positives - hits)
        # Rows of the wrong class shorten the description too, and must not count.
        saved = np.where(2 * more_right > more_covered, exceptions - after - stating, 0)
        best = int(saved.argmax())
        if saved[best] <= ROUNDING:
            return [rules[index] for index in sorted(chosen)]
        chosen.append(best)
        right, covered, exceptions = hits[best], flagged[best], after[best]
        left = left & ~items.cover(rules[best].items)


def _log_choices(n: Floats, k: Floats) -> Floats:
    return np.asarray(gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1))
