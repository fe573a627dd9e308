"""Dempster's rule over fuzzy rules: how far they support each class, and how much they leave open."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rulewood.arrays import Floats
from rulewood.rules.columns import Columns, Label
from rulewood.rules.rule import Rule


class Evidence(NamedTuple):
    """Each is shaped (rows, classes), but `ignorance`, which has a number per row."""

    pignistic: Floats
    belief: Floats
    plausibility: Floats
    ignorance: Floats


def combine_evidence(strengths: ArrayLike, shares: ArrayLike, discount: ArrayLike | None = None) -> Evidence:
    """Combine rules that each put strength * share on a class, and the rest on "any class".

    `strengths` is (rows, rules), `shares` is (rules, classes), and `discount` a factor on each rule's strength.
    Where certain rules contradict each other, Dempster's rule is undefined: that row's ignorance is 1.
    """
    firing, shares = np.asarray(strengths, dtype=np.float64), np.asarray(shares, dtype=np.float64)
    factors = np.broadcast_to(1.0 if discount is None else np.asarray(discount), len(shares))
    n_classes = shares.shape[1]
    # Rows run along the last axis, where NumPy is quick.
    singles, anything = np.zeros((n_classes, len(firing))), np.ones(len(firing))
    for strength, share, factor in zip(firing.T, shares, factors, strict=True):
        weight = strength * factor
        given, left = share[:, None] * weight, 1 - weight
        singles = singles * (left + given) + anything * given
        anything *= left
        # Scaled at each rule, since the closed form's products underflow when many rules disagree.
        total = anything + singles.sum(axis=0)
        total[total == 0] = 1
        singles /= total
        anything /= total
    anything[~singles.any(axis=0)] = 1
    belief, ignorance = singles.T, anything[:, None]
    return Evidence(belief + ignorance / n_classes, belief, np.minimum(belief + ignorance, 1), anything)


def rule_evidence(rules: Sequence[Rule], columns: Columns) -> tuple[list[Label], Evidence]:
    """The classes that the rules' `class_shares` name, and the evidence for them.

    A default rule is left out: it holds fully on every row, so it would leave no ignorance.
    """
    labels = list(dict.fromkeys(label for rule in rules for label, _ in rule.class_shares))
    speaking = [rule for rule in rules if rule.conditions and rule.class_shares]
    strengths = np.reshape([rule.strength(columns) for rule in speaking], (len(speaking), len(columns)))
    shares = [
        [given.get(label, 0) for label in labels] for given in (dict(rule.class_shares) for rule in speaking)
    ]
    return labels, combine_evidence(strengths.T, np.reshape(shares, (len(speaking), len(labels))))
