"""What a node's conditions leave of each column."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from rulewood.frames.features import Feature
from rulewood.rules import Condition, InSet, Interval, Label, Missing


@dataclass(frozen=True)
class Range:
    """The cells of one column that can reach a node. The defaults let every cell through."""

    low: float = -math.inf
    high: float = math.inf
    low_closed: bool = True
    high_closed: bool = True
    labels: tuple[Label, ...] | None = None
    """The only labels that pass; None when any does that is not in `excluded`."""
    excluded: tuple[Label, ...] = ()
    missing: bool = True
    """Whether a missing value passes."""
    joint: tuple[Condition, ...] = ()
    """Conditions on this column together with others. They narrow it beyond what the other fields say."""

    @property
    def missing_only(self) -> bool:
        return self.missing and self.labels == ()


def column_ranges(features: Sequence[Feature], merged: Sequence[Condition]) -> dict[str, Range]:
    """`merged` comes from `merge_conditions`, so a column has at most one interval and one set."""
    ranges = dict.fromkeys((feature.name for feature in features), Range())
    for condition in merged:
        for name in condition.columns:
            ranges[name] = _narrowed(ranges[name], condition)
    return ranges


def is_joint(condition: Condition) -> bool:
    """Whether it tests several things at once, and so is no plain side of a box."""
    return not isinstance(condition, Interval | InSet | Missing)


def _narrowed(wide: Range, condition: Condition) -> Range:
    if not isinstance(condition, Interval | InSet | Missing):
        return replace(wide, joint=(*wide.joint, condition))
    narrow = replace(wide, missing=wide.missing and condition.missing)
    if isinstance(condition, Missing):
        return narrow if condition.negated else replace(narrow, labels=())
    if isinstance(condition, InSet):
        if condition.negated:
            return replace(narrow, excluded=condition.labels)
        return replace(narrow, labels=condition.labels)
    if condition.low is not None:
        narrow = replace(narrow, low=condition.low, low_closed=condition.low_closed)
    if condition.high is not None:
        narrow = replace(narrow, high=condition.high, high_closed=condition.high_closed)
    return narrow
