"""A missing value fires a learner's rule only where the Train rows that it lets in support the rule."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rulewood.arrays import Bools, Ints
from rulewood.config import RulesConfig
from rulewood.rules import (
    Columns,
    Condition,
    Expression,
    Fuzzy,
    FuzzyLabel,
    InSet,
    InTuples,
    Label,
    Missing,
    Rule,
)
from rulewood.rules.fuzzy import FIRING_STRENGTH
from rulewood.scoring.metrics import wilson_bounds

_LEAST_MISSING_ROWS = 10
_Z = 1.96
# Of the rule's precision. Below it, the missing rows ride on the others.
_LEAST_PRECISION_SHARE = 0.5


def needs_evidence(config: RulesConfig) -> bool:
    """Rules that describe a model, or keep their exact bounds, keep their routing too."""
    return config.kind == "business" and not config.exact_bounds


def on_evidence(
    rules: Sequence[Rule], columns: Columns, labels: Ints, classes: Sequence[Label]
) -> list[Rule]:
    """A first-match list without its unsupported `or missing`, or rules with an unsupported `is missing`.

    `labels` are positions in `classes`. A row with a negative one is not counted.
    """
    left, kept = labels >= 0, []
    base_rates = np.bincount(labels[left], minlength=len(classes)) / left.sum()
    for rule in rules:
        code = classes.index(rule.target_class)
        while (
            place := _first_unsupported(rule, columns, left, labels == code, base_rates[code])
        ) is not None:
            rule = _closed_at(rule, place)
        if (fired := rule.fires(columns)).any():
            kept.append(rule)
            left = left & ~fired
    return kept


def _first_unsupported(
    rule: Rule, columns: Columns, left: Bools, right: Bools, base_rate: float
) -> int | None:
    """The place of a condition whose missing rows, among those `left` to the rule, are too few or too wrong."""
    for place, condition in enumerate(rule.conditions):
        if not _passes_missing(condition):
            continue
        decided = rule.fires(columns) & left
        let_in = decided & ~_closed_at(rule, place).fires(columns)
        if (n_rows := int(let_in.sum())) < _LEAST_MISSING_ROWS:
            return place
        precision = float(right[let_in].mean())
        # A class that most rows have cannot beat its base rate by much. Being right on most is enough.
        beats_chance = wilson_bounds(precision, n_rows, _Z)[0] > min(base_rate, 0.5)
        if not beats_chance or precision < _LEAST_PRECISION_SHARE * right[decided].mean():
            return place
    return None


def _passes_missing(condition: Condition) -> bool:
    if isinstance(condition, Fuzzy | FuzzyLabel):
        return condition.unobserved >= FIRING_STRENGTH
    return not isinstance(condition, InTuples | Expression) and condition.missing


def _closed_at(rule: Rule, place: int) -> Rule:
    """The rule with one condition closed to missing values."""
    condition = rule.conditions[place]
    assert not isinstance(condition, InTuples | Expression)
    if isinstance(condition, Fuzzy | FuzzyLabel):
        condition = replace(condition, unobserved=0.0)
    elif isinstance(condition, Missing):
        condition = InSet(condition.column, ())
    else:
        condition = replace(condition, missing=False)
    return replace(rule, conditions=(*rule.conditions[:place], condition, *rule.conditions[place + 1 :]))
