"""CBA (Liu, Hsu and Ma, 1998): class association rules by Apriori, and the list that is built from them."""

import time
from collections.abc import Iterator, Sequence
from itertools import combinations, pairwise

import numpy as np

from rulewood.arrays import Floats
from rulewood.config import RulesConfig
from rulewood.frames.features import Feature
from rulewood.rules import Condition, InSet, Interval
from rulewood.rules.columns import plain_label
from rulewood.rules.ruleset import StopReason
from rulewood.search.data_splits import MOST_LABELS, common_labels, missing_test
from rulewood.search.items import ROUNDING, ClassRule, Items, LabelledRows
from rulewood.search.mdlp import mdlp_cuts
from rulewood.search.pool import Literals


def association_items(rows: LabelledRows, features: Sequence[Feature], config: RulesConfig) -> Items:
    """An item for each interval or label of each column, and for its missing values."""
    return Items(rows, [item for feature in features for item in _column_items(rows, feature, config)])


def _column_items(rows: LabelledRows, feature: Feature, config: RulesConfig) -> Iterator[Condition]:
    name, marker = feature.name, feature.marker
    absent = missing_test(feature)
    is_absent = absent.mask(rows.columns)
    if is_absent.any() and not is_absent.all():
        yield absent
    order = rows.columns.order(name)
    if feature.kind == "label" and order is None:
        labels = rows.columns.labels(name)[1]
        yield from (
            InSet(name, (plain_label(labels[code]),))
            for code in common_labels(rows.columns, name, MOST_LABELS)
        )
        return
    values = rows.columns.ranks(name)
    usable = np.isfinite(values) & ~is_absent
    if config.association.intervals == "mdlp":
        cuts = mdlp_cuts(values[usable], rows.label[usable])
    else:
        cuts = _quantile_cuts(values[usable], rows.mass[usable], config.association.n_intervals)
    if len(cuts):
        bounds = pairwise([None, *cuts.tolist(), None])
        yield from (Interval(name, low, high, marker=marker).on_ranks(order) for low, high in bounds)
    elif is_absent.any() and not is_absent.all():
        yield absent.negate()


def _quantile_cuts(values: Floats, mass: Floats, n_intervals: int) -> Floats:
    distinct, place = np.unique(values, return_inverse=True)
    if len(distinct) < 2:
        return np.empty(0)
    reach = np.cumsum(np.bincount(place, mass))
    below = np.searchsorted(reach, reach[-1] * np.arange(1, n_intervals) / n_intervals)
    # A cut at the highest value would part nothing, as in a column that is mostly 1.
    return np.asarray(distinct[np.unique(np.minimum(below, len(distinct) - 2))])


class Apriori:
    """Finds the frequent sets of items, the short ones first.

    A set that holds one class alone is not extended, since a longer rule could only rank below it.
    """

    def __init__(self, items: Items, config: RulesConfig, deadline: float) -> None:
        self._items, self._config, self._deadline = items, config, deadline
        self._least = np.maximum(config.association.min_class_support * items.class_mass - ROUNDING, ROUNDING)
        self._room = config.budget.max_candidates or np.inf
        self._ranked: list[tuple[float, float, int, ClassRule]] = []
        self.stopped: StopReason | None = None

    def run(self) -> list[ClassRule]:
        """The rules by confidence, then support, then brevity."""
        level = self._frequent([(item,) for item in range(len(self._items.conditions))])
        # Sets grow in this order, so that a budget cuts off the least confident.
        order = [item for (item,) in sorted(level, key=lambda items: -level[items])]
        for _ in range(self._config.max_conditions - 1):
            level = self._next_level(level, order)
        return [entry[-1] for entry in sorted(self._ranked)]

    def _next_level(self, level: dict[Literals, float], order: list[int]) -> dict[Literals, float]:
        place = {item: position for position, item in enumerate(order)}
        endings: dict[Literals, list[int]] = {}
        for items in level:
            endings.setdefault(items[:-1], []).append(items[-1])
        longer: dict[Literals, float] = {}
        for items in sorted(level, key=lambda items: -level[items]):
            if time.monotonic() > self._deadline:
                self.stopped = self.stopped or "time_budget"
            if self.stopped:
                break
            joined = [(*items, last) for last in endings[items[:-1]] if place[last] > place[items[-1]]]
            longer |= self._frequent(
                [each for each in joined if all(part in level for part in combinations(each, len(items)))]
            )
        return longer

    def _frequent(self, candidates: list[Literals]) -> dict[Literals, float]:
        """Record the candidates' rules. Returns those worth extending, each with its confidence."""
        if not candidates:
            return {}
        masses, n_rows = self._items.count(candidates)
        supported = np.where(masses >= self._least, masses, 0)
        right, covered = supported.max(axis=1), masses.sum(axis=1)
        found = np.flatnonzero((right > 0) & (n_rows >= self._config.acceptance.min_support - ROUNDING))
        if len(found) > self._room:
            self.stopped = "max_candidates"
            found = found[np.argsort(-right[found] / covered[found], kind="stable")[: int(self._room)]]
        self._room -= len(found)
        extensible = {}
        for index, code in zip(found.tolist(), supported[found].argmax(axis=1).tolist(), strict=True):
            items, confidence = candidates[index], float(right[index] / covered[index])
            if confidence >= self._config.association.min_rule_confidence:
                self._ranked.append((-confidence, -float(right[index]), len(items), ClassRule(items, code)))
            if confidence < 1:
                extensible[items] = confidence
        return extensible


def covering_list(items: Items, ranked: Sequence[ClassRule], min_support: int) -> list[ClassRule]:
    """Keep each rule that gets a remaining row right, and cut the list where it errs least with its default."""
    kept: list[ClassRule] = []
    left, remaining = items.all_rows, items.class_mass
    right, most_right, length = 0.0, remaining.max(), 0
    for rule in ranked:
        (masses,), (n_rows,) = items.count([rule.items], left)
        if not masses[rule.code] or n_rows < min_support - ROUNDING:
            continue
        kept.append(rule)
        left, remaining, right = (
            left & ~items.cover(rule.items),
            remaining - masses,
            right + masses[rule.code],
        )
        if right + remaining.max() > most_right + ROUNDING:
            most_right, length = right + remaining.max(), len(kept)
        if not left.any():
            break
    return kept[:length]
