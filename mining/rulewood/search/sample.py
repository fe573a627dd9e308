"""The weighted rows that a search runs on, and the target that it fits."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rulewood.arrays import Floats, Ints
from rulewood.config import Growth
from rulewood.frames.splits import class_quotas
from rulewood.frames.targets import NO_LABEL

Scores = Callable[[Ints], Floats]
"""The model's probabilities for the Train rows at some positions."""

_DOUBTFUL_ROWS = 3_000
_LEAST_KEEP_CHANCE = 0.1


@dataclass(frozen=True, eq=False)
class Sample:
    positions: Ints
    """Among the Train rows."""
    stands_for: Floats
    """How many Train rows each one stands for. Weights are scaled to the evidence that the rows hold."""
    label: Ints
    target: Floats
    """The label, blended with the model's probability: the same on average, and far less noisy."""


def draw_class_sample(
    label: Ints, n_classes: int, weight: Floats | None, probabilities: Scores | None, growth: Growth
) -> Sample:
    """Sample the labelled rows for a search over all classes. The target has a column for each."""
    positions, stands_for = stratified(
        label, weight, growth.max_search_rows, np.random.default_rng(growth.seed)
    )
    target = np.eye(n_classes)[label[positions]]
    if probabilities is not None and growth.model_trust:
        belief = probabilities(positions) + 1e-9
        # Scaling each class to its true share undoes a model's class weights.
        for _ in range(3):
            belief *= (stands_for @ target) / (stands_for @ belief + 1e-9)
            belief /= belief.sum(axis=1, keepdims=True)
        target += growth.model_trust * (belief - target)
    return Sample(positions, stands_for, label[positions], target)


def draw_sample(coded: Ints, weight: Floats | None, probabilities: Scores | None, growth: Growth) -> Sample:
    """Sample the rows labelled 1 and 0, keeping rare positives and the negatives that resemble them."""
    rng = np.random.default_rng(growth.seed)
    positions, stands_for = stratified(coded, weight, growth.max_search_rows, rng)
    label = coded[positions]
    if probabilities is None or not growth.model_trust:
        return Sample(positions, stands_for, label, label.astype(np.float64))

    belief = _shifted_to(float(np.average(label, weights=stands_for)), probabilities(positions), stands_for)
    target = growth.model_trust * belief + (1 - growth.model_trust) * label
    # Ranks say which negatives are doubtful: an overfitted model's probabilities are near zero for all.
    doubt_rank = np.zeros(len(positions))
    negatives = np.flatnonzero(label == 0)
    doubt_rank[negatives[np.argsort(-belief[negatives], kind="stable")]] = np.arange(1, len(negatives) + 1)

    # Few good rules cover the negatives that the model is surest of, so a share of those can stand for all.
    n_positives = len(positions) - len(negatives)
    chance = np.clip(max(_DOUBTFUL_ROWS, n_positives / 2) / np.maximum(doubt_rank, 1), _LEAST_KEEP_CHANCE, 1)
    kept = np.diff(np.floor(np.cumsum(chance) + rng.random()), prepend=0) > 0
    return Sample(positions[kept], (stands_for / chance)[kept], label[kept], target[kept])


def stratified(
    label: Ints, weight: Floats | None, most: int, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """Draw at most `most` labelled rows, shared evenly among the classes as far as each has rows."""
    if weight is not None:
        label = np.where(weight > 0, label, NO_LABEL)
        positions, stands_for = stratified(label, None, most, rng)
        weight = weight / weight[counted := label != NO_LABEL].mean()
        return positions, stands_for * weight[positions] * _rows_a_unit(label[counted], weight[counted])
    if (n_labelled := np.count_nonzero(label != NO_LABEL)) <= most:
        return np.flatnonzero(label != NO_LABEL), np.ones(n_labelled)
    members = [np.flatnonzero(label == code) for code in range(int(label.max()) + 1)]
    counts = np.array([*map(len, members)])
    sizes = np.array(class_quotas(counts.tolist(), most), dtype=np.intp)
    rarest_first = np.argsort(counts, kind="stable")
    drawn = [rng.choice(members[code], sizes[code], replace=False) for code in rarest_first]
    stands_for = counts / np.maximum(sizes, 1)
    positions = np.sort(np.concatenate(drawn))
    return positions, stands_for[label[positions]]


def _rows_a_unit(label: Ints, weight: Floats) -> float:
    """How many rows of evidence a unit of weight is worth, so that engines can read weight as rows.

    Log-odds have the variance 1/positives + 1/negatives, and this makes the weights give what the rows do. By
    the mean weight alone, 200 positives beside negatives that each stand for 50 would count as 4.
    """
    mass, rows = np.bincount(label, weight), np.bincount(label)
    return float((1 / mass[rows > 0]).sum() / (1 / rows[rows > 0]).sum())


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
