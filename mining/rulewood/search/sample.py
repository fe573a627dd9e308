"""The weighted rows that a search runs on, and the target that it fits."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rulewood.arrays import Bools, Floats, Ints
from rulewood.config import Growth

# Below this, thinning saves too little time to be worth any noise.
_THIN_FROM_ROWS = 5_000
_LEAST_KEEP_CHANCE = 0.1


@dataclass(frozen=True, eq=False)
class Sample:
    positions: Ints
    """Among the Train rows."""
    stands_for: Floats
    """How many Train rows each one stands for."""
    positive: Bools
    target: Floats
    """The label, blended with the model's probability: the same on average, and far less noisy."""


def draw_sample(
    positive: Bools, labelled: Bools, probabilities: Callable[[Ints], Floats] | None, growth: Growth
) -> Sample:
    """Sample the labelled rows, keeping rare positives and the negatives that resemble them."""
    rng = np.random.default_rng(growth.seed)
    positions, stands_for = _stratified(positive, labelled, growth.max_search_rows, rng)
    label = positive[positions]
    if probabilities is None or not growth.model_trust:
        return Sample(positions, stands_for, label, label.astype(np.float64))

    base_rate = float(np.average(label, weights=stands_for))
    belief = _shifted_to(base_rate, probabilities(positions), stands_for)
    target = growth.model_trust * belief + (1 - growth.model_trust) * label
    if len(positions) < _THIN_FROM_ROWS:
        return Sample(positions, stands_for, label, target)

    # Few good rules cover the rows that the model is sure of, so a share of them can stand for all.
    chance = np.where(label, 1, np.clip(belief * stands_for / base_rate, _LEAST_KEEP_CHANCE, 1))
    kept = np.diff(np.floor(np.cumsum(chance) + rng.random()), prepend=0) > 0
    return Sample(positions[kept], (stands_for / chance)[kept], label[kept], target[kept])


def _stratified(positive: Bools, labelled: Bools, most: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
    rarer, commoner = sorted([np.flatnonzero(positive), np.flatnonzero(labelled & ~positive)], key=len)
    if len(rarer) + len(commoner) <= most:
        positions = np.flatnonzero(labelled)
        return positions, np.ones(len(positions))
    n_rarer = min(len(rarer), most // 2)
    drawn = [rng.choice(rarer, n_rarer, replace=False), rng.choice(commoner, most - n_rarer, replace=False)]
    stands_for = np.repeat([len(rarer) / max(n_rarer, 1), len(commoner) / (most - n_rarer)], [n_rarer, most - n_rarer])
    order = np.argsort(np.concatenate(drawn))
    return np.concatenate(drawn)[order], stands_for[order]


def _shifted_to(base_rate: float, probability: Floats, weight: Floats) -> Floats:
    """Scale the odds until their mean is the base rate, which undoes a model's class weights."""
    probability = np.clip(probability, 1e-6, 1 - 1e-6)
    for _ in range(20):
        mean = float(np.average(probability, weights=weight))
        if abs(mean - base_rate) < 0.01 * base_rate * (1 - base_rate):
            break
        factor = base_rate / (1 - base_rate) * (1 - mean) / mean
        probability = probability * factor / (probability * factor + 1 - probability)
    return probability
