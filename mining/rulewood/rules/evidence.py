"""Dempster's rule over fuzzy rules: how far they support each class, and how much they leave open."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rulewood.arrays import Floats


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
