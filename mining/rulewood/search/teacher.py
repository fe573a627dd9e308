"""A steadier estimate of each row's risk than its label, for the search to follow.

On the rows that it was fitted to, a model's probabilities are close to the labels, noise and all. So small boosters
are fitted on the search's own literals, one for each fold that is held out: first with single splits, then with
deeper and deeper trees, each for only as long as the held-out folds improve. The table itself thus decides how
deep its interactions go, and a condition that only fits noise gains nothing.
"""

import math

import numpy as np
from numpy.typing import NDArray

from rulewood.arrays import Bools, Floats, Ints
from rulewood.compiling import kernel
from rulewood.search.kernels import NEWTON, Encoded
from rulewood.search.search import Amounts, Search

Sums = NDArray[np.complex128]
"""A gradient as the real part and a hessian as the imaginary, so that one addition serves both."""

_FEWEST_OF_A_CLASS, _MOST_OF_THE_RARER_CLASS, _MOST_ROWS = 20, 2_500, 30_000
_FOLDS = 4
# Depth, most rounds, and the share of splits that a level may choose from, which spreads the steps over a slope.
_STAGES = ((1, 12, 0.25), (2, 20, 0.15), (5, 100, 0.15))
_STUMPS_A_ROUND = 4
_LEARNING_RATE = 0.27
_RIDGE = 3.0
# A stage ends after this many rounds that together lower the held-out loss by less than this share.
_PATIENCE, _LEAST_PROGRESS = 6, 5e-4
# In log-likelihood: about the most that the best of all rules gains by chance, for itself and for each literal.
_CHANCE_GAIN, _CHANCE_GAIN_PER_LITERAL = 8.0, 4.0
_MOST_MISSED_RULES = 10


def can_teach(label: Ints) -> bool:
    """Whether these rows of two classes are enough to learn from, and few enough to need it."""
    rarer = min(np.bincount(label, minlength=2))
    return bool(_FEWEST_OF_A_CLASS <= rarer <= _MOST_OF_THE_RARER_CLASS and len(label) <= _MOST_ROWS)


def taught_risk(search: Search, label: Ints, mass: Floats) -> Floats:
    """Each search row's probability of the label 1."""
    risk = _boosted(search, label, mass)
    for _ in range(_MOST_MISSED_RULES):
        if (mended := _with_missed_rule(search, label, mass, risk)) is None:
            break
        risk = mended
    return risk


def _with_missed_rule(search: Search, label: Ints, mass: Floats, risk: Floats) -> Floats | None:
    """Greedy trees can miss a small pocket or a pure interaction, to which one of the model's paths leads."""
    amounts = Amounts.of(mass * (label - risk), mass * risk * (1 - risk))
    goal = search.goal(NEWTON, amounts, [_RIDGE, 1.0], min_mass=0, condition_cost=_CHANCE_GAIN_PER_LITERAL)
    for found in search.improve(goal, [], fresh=4)[:1]:
        rows = search.mask(found.literals)
        # A Newton step misjudges a large shift, so a range of them is tried.
        factors = np.exp(np.arange(-8, 8.1, 0.25))[:, None]
        shifted = risk[rows] * factors / (risk[rows] * factors + 1 - risk[rows])
        likelihood = np.log(np.where(label[rows], shifted, 1 - shifted) + 1e-12) @ mass[rows]
        gain = likelihood.max() - likelihood[len(factors) // 2]
        if gain > _CHANCE_GAIN + _CHANCE_GAIN_PER_LITERAL * search.length(found.literals):
            risk = risk.copy()
            risk[rows] = shifted[likelihood.argmax()]
            return risk
    return None


def _boosted(search: Search, label: Ints, mass: Floats) -> Floats:
    """The mean of the boosters' probabilities."""
    encoded, rng = search.encoded, search.rng
    shuffled, fold = rng.permutation(len(label)), np.empty(len(label), dtype=np.int64)
    fold[shuffled[np.argsort(label[shuffled], kind="stable")]] = np.arange(len(label)) % _FOLDS
    hit, masses = label.astype(np.float64), mass * (fold != np.arange(_FOLDS)[:, None])
    best = np.full((_FOLDS, len(label)), (mass @ hit) / (mass @ (1 - hit)))
    lowest = _held_out_loss(best, fold, hit, mass)
    n_splits = len(encoded.split_end)
    for depth, most_rounds, share in _STAGES:
        odds, mark, idle = best.copy(), lowest, 0
        # Each level of each tree reads this mask from another place.
        eligible = rng.random(2 * n_splits) < max(share, 4 / n_splits)
        for starts in rng.integers(n_splits, size=(most_rounds, _FOLDS, depth)):
            if idle >= _PATIENCE:
                break
            _boost(encoded, hit, masses, odds, eligible, starts)
            loss = _held_out_loss(odds, fold, hit, mass)
            if loss < lowest:
                best, lowest = odds.copy(), loss
            mark, idle = (loss, 0) if loss < mark * (1 - _LEAST_PROGRESS) else (mark, idle + 1)
    return np.asarray((best / (1 + best)).mean(axis=0))


@kernel
def _held_out_loss(odds: Floats, fold: Ints, hit: Floats, mass: Floats) -> float:
    loss = 0.0
    for row in range(len(hit)):
        own = odds[fold[row], row]
        loss += mass[row] * math.log(1 + (1 / own if hit[row] else own))
    return loss


@kernel
def _boost(
    encoded: Encoded, hit: Floats, masses: Floats, odds: Floats, eligible: Bools, starts: Ints
) -> None:
    """Give each booster one more tree, or a few stumps, with a level for each of its `starts`."""
    gradient = np.zeros(len(hit), np.complex128)
    for booster in range(len(odds)):
        own = odds[booster]
        for row in range(len(hit)):
            risk = own[row] / (1 + own[row])
            gradient[row] = complex(hit[row] - risk, risk * (1 - risk)) * masses[booster, row]
        if starts.shape[1] == 1:
            _add_stumps(encoded, gradient, own, eligible[starts[booster, 0] :])
        else:
            _add_tree(encoded, gradient, own, eligible, starts[booster])


@kernel
def _add_stumps(encoded: Encoded, gradient: Sums, odds: Floats, eligible: Bools) -> None:
    histogram = np.zeros((1, encoded.n_bins + 1), np.complex128)
    _count(encoded, gradient, np.zeros(len(odds), np.int64), np.ones(1, np.bool_), histogram)
    gains, splits, lefts = _best_splits(encoded, histogram[0], eligible)
    for _ in range(_STUMPS_A_ROUND):
        axis = gains.argmax()
        if gains[axis] > 0:
            gains[axis] = 0
            left, right = _step(lefts[axis]), _step(histogram[0, -1] - lefts[axis])
            for row in range(len(odds)):
                odds[row] *= left if _goes_left(encoded, splits[axis], row) else right


@kernel
def _add_tree(encoded: Encoded, gradient: Sums, odds: Floats, eligible: Bools, starts: Ints) -> None:
    """The root is node 1, and node `n` has the children `2 * n` on the right and `2 * n + 1` on the left."""
    n_leaves = 1 << len(starts)
    node, split_of = np.ones(len(odds), np.int64), np.zeros(n_leaves, np.int64)
    totals, histogram = (
        np.zeros(2 * n_leaves, np.complex128),
        np.zeros((n_leaves, encoded.n_bins + 1), np.complex128),
    )
    # Only the lighter of two children is counted. The other has what is left of its parent.
    counted = np.zeros(2 * n_leaves, np.bool_)
    counted[1] = True
    for level in range(len(starts)):
        _count(encoded, gradient, node, counted, histogram)
        for at in range(1 << level, 2 << level):
            for position in range(0 if counted[at] else encoded.n_bins + 1):
                histogram[at, position] = histogram[at // 2, position] - histogram[at ^ 1, position]
            gains, splits, lefts = _best_splits(encoded, histogram[at], eligible[starts[level] :])
            axis, total = gains.argmax(), histogram[at, -1]
            split_of[at] = splits[axis]
            # Where no split gains, both children take the node's own step.
            left, right = (lefts[axis], total - lefts[axis]) if gains[axis] > 0 else (total, total)
            totals[2 * at + 1], totals[2 * at] = left, right
            counted[2 * at + (left.imag < right.imag)] = True
        for row in range(len(odds)):
            node[row] = 2 * node[row] + _goes_left(encoded, split_of[node[row]], row)
    steps = np.ones(2 * n_leaves)
    for leaf in range(n_leaves, 2 * n_leaves):
        steps[leaf] = _step(totals[leaf])
    for row in range(len(odds)):
        odds[row] *= steps[node[row]]


@kernel
def _count(encoded: Encoded, gradient: Sums, node: Ints, counted: Bools, histogram: Sums) -> None:
    """Add the rows of the `counted` nodes to a histogram shaped (nodes, bins + 1), which ends in the total."""
    bins = encoded.bins
    for row in range(len(gradient)):
        at, amount = node[row], gradient[row]
        if counted[at] and amount.imag:
            for axis in range(bins.shape[1]):
                histogram[at, bins[row, axis]] += amount
            histogram[at, encoded.n_bins] += amount


@kernel
def _best_splits(encoded: Encoded, histogram: Sums, eligible: Bools) -> tuple[Floats, Ints, Sums]:
    """For each axis, the gain of its best eligible split, that split, and the sums of its left side."""
    n_axes, total = encoded.bins.shape[1], histogram[-1]
    gains, splits, lefts = np.zeros(n_axes), np.zeros(n_axes, np.int64), np.zeros(n_axes, np.complex128)
    left, step, unsplit = 0j, 0, _gain(total)
    for split in range(len(encoded.split_end) if total.imag > 1e-6 else 0):
        while step < encoded.split_end[split]:
            left = left + histogram[encoded.step_bin[step]] if encoded.step_keep[step] else 0j
            step += 1
        if eligible[split]:
            gain, axis = _gain(left) + _gain(total - left) - unsplit, encoded.axis[2 * split]
            if gain > gains[axis]:
                gains[axis], splits[axis], lefts[axis] = gain, split, left
    return gains, splits, lefts


@kernel
def _gain(sums: complex) -> float:
    return sums.real**2 / (sums.imag + _RIDGE)


@kernel
def _step(sums: complex) -> float:
    """The factor on a leaf's odds. It is capped, since a rare class has a tiny hessian."""
    return math.exp(_LEARNING_RATE * min(max(sums.real / (sums.imag + _RIDGE), -8.0), 8.0))


@kernel
def _goes_left(encoded: Encoded, split: int, row: int) -> int:
    return np.int64((encoded.bitsets[2 * split, row >> 6] >> np.uint64(row & 63)) & np.uint64(1))  # type: ignore[return-value]
