"""A steadier estimate of each row's risk than its label, for the search to follow.

On the rows that it was fitted to, a model's probabilities are close to the labels, noise and all. So small boosters
are fitted on the search's own literals, one for each fold that is held out: first with single splits, then with
deeper and deeper trees, each for only as long as the held-out folds improve. The table itself thus decides how
deep its interactions go, and a condition that only fits noise gains nothing.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulewood.arrays import Floats, Ints
from rulewood.compiling import inner_kernel, kernel
from rulewood.search.instructions import add_pair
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


class _Room(NamedTuple):
    """The arrays that a booster works in."""

    gradient: Sums
    node: NDArray[np.uint32]
    """Per row. The root is node 1, and node `n` has the children `2 * n` on the right and `2 * n + 1` on the left."""
    rows: NDArray[np.uint32]
    """The rows to count next."""
    histogram: Sums
    """Shaped (nodes, bins + 1), which ends in the total."""
    running: Sums
    gains: Floats
    """Per axis, the gain of its best split. Then come that split, and the sums of its left side."""
    splits: Ints
    lefts: Sums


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
    goal = search.goal(
        NEWTON, amounts, [_RIDGE, 1.0, 0.0], min_mass=0, condition_cost=_CHANCE_GAIN_PER_LITERAL
    )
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
        # Each level of each tree shifts these numbers down by another amount.
        eligible = np.flatnonzero(rng.random(2 * n_splits) < max(share, 4 / n_splits))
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
def _boost(encoded: Encoded, hit: Floats, masses: Floats, odds: Floats, eligible: Ints, starts: Ints) -> None:
    """Give each booster one more tree, or a few stumps, with a level for each of its `starts`."""
    n_rows, n_axes = encoded.bins.shape
    room = _Room(
        np.empty(n_rows, np.complex128),
        np.empty(n_rows, np.uint32),
        np.empty(n_rows, np.uint32),
        np.empty((1 << starts.shape[1], encoded.n_bins + 1), np.complex128),
        np.zeros(len(encoded.step_bin) + 1, np.complex128),
        np.zeros(n_axes),
        np.zeros(n_axes, np.int64),
        np.zeros(n_axes, np.complex128),
    )
    gradient, node, rows = room.gradient, room.node, room.rows
    for booster in range(len(odds)):
        own, mass, count = odds[booster], masses[booster], 0
        for row in range(n_rows):
            risk = own[row] / (1 + own[row])
            gradient[row] = complex((hit[row] - risk) * mass[row], risk * (1 - risk) * mass[row])
        for row in range(n_rows):
            node[row], rows[np.uint64(count)] = 1, row
            count += gradient[row].imag != 0
        _count(encoded, room, count, np.int64(1))
        if starts.shape[1] == 1:
            _add_stumps(encoded, room, own, eligible, starts[booster, 0])
        else:
            _add_tree(encoded, room, own, eligible, starts[booster])


@inner_kernel
def _add_stumps(encoded: Encoded, room: _Room, odds: Floats, eligible: Ints, start: int) -> None:
    _best_splits(encoded, room, room.histogram[1], eligible, start)
    for _ in range(_STUMPS_A_ROUND):
        axis = _best_axis(room.gains)
        if room.gains[axis] > 0:
            room.gains[axis], goes_left = 0, encoded.bitsets[2 * room.splits[axis]]
            steps = _step(room.histogram[1, -1] - room.lefts[axis]), _step(room.lefts[axis])
            for row in range(len(odds)):
                odds[row] *= steps[(np.int64(goes_left[np.uint64(row >> 6)]) >> (row & 63)) & 1]


@kernel
def _add_tree(encoded: Encoded, room: _Room, odds: Floats, eligible: Ints, starts: Ints) -> None:
    n_leaves, bitsets = 1 << len(starts), encoded.bitsets
    histogram, node, rows, gradient = room.histogram, room.node, room.rows, room.gradient
    literal_of, totals = np.zeros(n_leaves, np.uint64), np.zeros(2 * n_leaves, np.complex128)
    # Only the lighter of two children is counted. The other has what is left of its parent.
    counted = np.zeros(2 * n_leaves, np.bool_)
    counted[1] = True
    for level in range(len(starts)):
        for at in range(1 << level, 2 << level):
            if not counted[at]:
                own, parent, sibling = histogram[at], histogram[at // 2], histogram[at ^ 1]
                for position in range(len(own)):
                    own[position] = parent[position] - sibling[position]
            _best_splits(encoded, room, histogram[at], eligible, starts[level])
            axis, total = _best_axis(room.gains), histogram[at, -1]
            literal_of[at], left = 2 * room.splits[axis], room.lefts[axis]
            # Where no split gains, both children take the node's own step.
            left, right = (left, total - left) if room.gains[axis] > 0 else (total, total)
            totals[2 * at + 1], totals[2 * at] = left, right
            counted[2 * at + (left.imag < right.imag)] = True
        count = 0
        for row in range(len(odds)):
            word = np.int64(bitsets[literal_of[node[row]], np.uint64(row >> 6)])
            child = np.uint32(2 * node[row] + ((word >> (row & 63)) & 1))
            node[row], rows[np.uint64(count)] = child, row
            count += counted[child] & (gradient[row].imag != 0)
        if level + 1 < len(starts):
            _count(encoded, room, count, 2 << level)
    steps = np.ones(2 * n_leaves)
    for leaf in range(n_leaves, 2 * n_leaves):
        steps[leaf] = _step(totals[leaf])
    for row in range(len(odds)):
        odds[row] *= steps[node[row]]


@inner_kernel
def _count(encoded: Encoded, room: _Room, count: int, first_node: int | np.int64) -> None:
    """Make the histograms of a level from the listed rows."""
    for at in range(first_node, 2 * first_node):
        sums = room.histogram[at]
        for position in range(len(sums)):
            sums[position] = 0
    for position in range(count):
        row = room.rows[position]
        sums, amount, bins = room.histogram[room.node[row]], room.gradient[row], encoded.bins[row]
        for axis in range(len(bins)):
            add_pair(sums, bins[axis], amount)
        add_pair(sums, encoded.n_bins, amount)


@inner_kernel
def _best_splits(encoded: Encoded, room: _Room, histogram: Sums, eligible: Ints, start: int) -> None:
    """Find each axis's best split among those that are `eligible` less `start`."""
    gains, running, total, left = room.gains, room.running, histogram[-1], 0j
    for axis in range(len(gains)):
        gains[axis] = room.splits[axis] = 0
    if total.imag <= 1e-6:
        return
    for step in range(len(encoded.step_bin)):
        left = left + histogram[encoded.step_bin[step]] if encoded.step_keep[step] else 0j
        running[step + 1] = left
    unsplit = _gain(total)
    for shifted in eligible:
        split = np.uint64(shifted - start)
        if split < np.uint64(len(encoded.split_end)):
            left = running[encoded.split_end[split]]
            gain, on = _gain(left) + _gain(total - left) - unsplit, np.uint64(encoded.axis[split + split])
            if gain > gains[on]:
                gains[on], room.splits[on], room.lefts[on] = gain, split, left


@inner_kernel
def _best_axis(gains: Floats) -> int:
    best = 0
    for axis in range(len(gains)):
        best = axis if gains[axis] > gains[best] else best
    return best


@inner_kernel
def _gain(sums: complex) -> float:
    return sums.real**2 / (sums.imag + _RIDGE)


@inner_kernel
def _step(sums: complex) -> float:
    """The factor on a leaf's odds. It is capped, since a rare class has a tiny hessian."""
    return math.exp(_LEARNING_RATE * min(max(sums.real / (sums.imag + _RIDGE), -8.0), 8.0))
