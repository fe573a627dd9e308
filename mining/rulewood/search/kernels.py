"""The compiled core of every search: improve one rule, by a goal that depends on two sums over its rows.

Each row carries a gain and a mass, packed into one int64 so that a histogram costs one exact addition a cell.
One histogram of a rule's rows then scores every literal that could be added to it.

Kernels that call each other are all in this file, because numba's cache notices a change only in the file of
the function that it stores.
"""

import math
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from rulewood.arrays import Floats, Ints
from rulewood.compiling import kernel

Bitset = NDArray[np.uint64]

LIST_GAIN, UNION_VALUE, UNION_F1, DENSITY, NEWTON = range(5)
REFUSED = -1e30
# Gains are scaled to at most 1 in all, so this outweighs any of them.
OUTSIDE_LIMITS = 10.0
MASS_BITS = 32
_MASS_MASK = (1 << MASS_BITS) - 1
_TINY = 1e-12


class Encoded(NamedTuple):
    """The search rows. Bins are numbered on through all the axes."""

    bins: Ints
    """Shaped (rows, axes)."""
    n_bins: int
    step_bin: Ints
    step_keep: Ints
    split_end: Ints
    """A running sum over `step_bin`, zeroed where `step_keep` is 0, is a split's left side at its end."""
    bitsets: Bitset
    """Shaped (literals, words): the rows on which each literal holds."""
    axis: Ints
    cost: Floats
    width: Ints
    """Per literal, how many conditions its axis counts for: one for each column."""


class Goal(NamedTuple):
    """What a rule is worth, given the other rules of its set."""

    kind: int
    packed: Ints
    """Per row, gain << MASS_BITS | mass, both in whole units."""
    gain_unit: float
    mass_unit: float
    active: Bitset
    """The rows that count."""
    segment: NDArray[np.uint8]
    """Per row; sums are taken per segment."""
    gains: Floats
    """Per segment, the total of its rows."""
    masses: Floats
    settings: Floats
    """As the kind's scoring function names them."""
    min_mass: float
    condition_cost: float
    max_conditions: int


@kernel
def literal_bitsets(bins: Ints, n_bins: int, step_bin: Ints, step_keep: Ints, split_end: Ints) -> Bitset:
    n_words = (len(bins) + 63) // 64
    of_bin = np.zeros((n_bins, n_words), np.uint64)
    for row in range(len(bins)):
        for axis in range(bins.shape[1]):
            of_bin[bins[row, axis], row >> 6] |= np.uint64(1) << np.uint64(row & 63)
    bitsets = np.zeros((2 * len(split_end), n_words), np.uint64)
    left = np.zeros(n_words, np.uint64)
    step = 0
    for split in range(len(split_end)):
        while step < split_end[split]:
            added, keep = of_bin[step_bin[step]], np.uint64(step_keep[step])
            for word in range(n_words):
                left[word] = (left[word] | added[word]) & keep
            step += 1
        # Bits past the last row are set on the right side; `Goal.active` clears them.
        for word in range(n_words):
            bitsets[2 * split, word] = left[word]
            bitsets[2 * split + 1, word] = ~left[word]
    return bitsets


@kernel
def _cover(bitsets: Bitset, active: Bitset, literals: Ints, covered: Bitset) -> None:
    for word in range(len(covered)):
        covered[word] = active[word]
    for literal in literals:
        if literal >= 0:
            holds = bitsets[literal]
            for word in range(len(covered)):
                covered[word] &= holds[word]


@kernel
def _list_rows(covered: Bitset, rows: NDArray[np.uint32]) -> int:
    count = 0
    for word in range(len(covered)):
        bits = covered[word]
        while bits:
            rows[count] = 64 * word + np.int64(trailing_zeros(bits))
            bits &= bits - np.uint64(1)
            count += 1
    return count


@kernel
def _score(goal: Goal, sums: Ints, scores: Floats, places: Ints) -> None:
    """Score candidates from their packed sums, shaped (segments, candidates), and give each its list place."""
    if goal.kind == LIST_GAIN:
        _score_gain_in_list(goal, sums, scores, places)
    elif goal.kind == UNION_VALUE:
        _score_value(goal, sums, scores)
    elif goal.kind == NEWTON:
        _score_newton(goal, sums, scores)
    else:
        _score_alone(goal, sums, scores)


@kernel
def _score_alone(goal: Goal, sums: Ints, scores: Floats) -> None:
    settings = goal.settings
    for candidate in range(len(scores)):
        gain = (sums[0, candidate] >> MASS_BITS) * goal.gain_unit
        mass = (sums[0, candidate] & _MASS_MASK) * goal.mass_unit
        if goal.kind == UNION_F1:
            score = _union_f1(gain, mass, settings[0], settings[1], settings[2])
            score = score if gain >= settings[3] * mass else REFUSED
        else:
            score = _density(gain, mass, settings[0], settings[1], settings[2])
        scores[candidate] = score if mass >= goal.min_mass else REFUSED


@kernel
def _union_f1(gain: float, mass: float, hits_so_far: float, mass_so_far: float, positives: float) -> float:
    return 2 * (hits_so_far + gain) / (mass_so_far + mass + positives)


@kernel
def _density(gain: float, mass: float, base_rate: float, prior_mass: float, most_mass: float) -> float:
    """The positives that a rule holds times the square of its precision above the base rate, as a logarithm.

    Beyond `most_mass`, the larger a rule is the fewer of its positives count.
    """
    excess = (gain - base_rate * mass) / (mass + prior_mass)
    return math.log(gain * (excess * min(1.0, most_mass / mass)) ** 2) if excess > 0 else REFUSED


@kernel
def _score_newton(goal: Goal, sums: Ints, scores: Floats) -> None:
    """The log-likelihood that one Newton step on all the weights wins, with each candidate added.

    Gains are gradients and masses hessians. The settings are the ridge, the factor on a rule that would lower the
    score, then for each segment its coordinates in an orthonormal basis of the other rules. What that basis spans
    of a candidate is nothing new.
    """
    n_segments, n_candidates = sums.shape
    n_basis = (len(goal.settings) - 2) // n_segments
    total, spanned = np.zeros(n_candidates, np.int64), np.zeros((n_basis, n_candidates))
    for segment in range(n_segments):
        of_segment = sums[segment]
        for candidate in range(n_candidates):
            total[candidate] += of_segment[candidate]
            scores[candidate] = (of_segment[candidate] & _MASS_MASK) * goal.mass_unit
        for direction in range(n_basis):
            coordinate, along = goal.settings[2 + segment * n_basis + direction], spanned[direction]
            for candidate in range(n_candidates):
                along[candidate] += coordinate * scores[candidate]
    for candidate in range(n_candidates):
        gain, mass = (
            (total[candidate] >> MASS_BITS) * goal.gain_unit,
            (total[candidate] & _MASS_MASK) * goal.mass_unit,
        )
        new = mass
        for direction in range(n_basis):
            new -= spanned[direction, candidate] ** 2
        won = 0.5 * gain * gain / (max(new, 0.0) + goal.settings[0]) * (1.0 if gain > 0 else goal.settings[1])
        scores[candidate] = won if mass > 0 else REFUSED


@kernel
def _score_value(goal: Goal, sums: Ints, scores: Floats) -> None:
    """The gain of a set with each candidate added, less a price on its mass. Segment 1 holds the positives.

    A set outside its limits scores below all sets within them, and the lower the further outside it is.
    """
    gain_so_far, mass_so_far, hits_so_far = goal.settings[0], goal.settings[1], goal.settings[2]
    price, most_mass, least_precision = goal.settings[3], goal.settings[4], goal.settings[5]
    for candidate in range(len(scores)):
        both = sums[0, candidate] + sums[1, candidate]
        added = (both & _MASS_MASK) * goal.mass_unit
        gain, mass = gain_so_far + (both >> MASS_BITS) * goal.gain_unit, mass_so_far + added
        added_hits = (sums[1, candidate] & _MASS_MASK) * goal.mass_unit
        hits = hits_so_far + added_hits
        outside = max(mass / most_mass - 1, 0.0) + max(least_precision - hits / (mass + _TINY) - 1e-6, 0.0)
        score = gain - price * mass - (OUTSIDE_LIMITS * (1 + outside) if outside > 0 else 0.0)
        adds_enough = added >= goal.min_mass and added_hits >= goal.settings[6] * added
        scores[candidate] = score if adds_enough else REFUSED


@kernel
def _score_gain_in_list(goal: Goal, sums: Ints, scores: Floats, places: Ints) -> None:
    """The gain of the rows that each candidate would decide, at its best place in a list."""
    for candidate in range(len(scores)):
        taken, scores[candidate], places[candidate] = 0, REFUSED, 0
        for k in range(len(sums) - 1, -1, -1):
            taken += sums[k, candidate]
            gain = (taken >> MASS_BITS) * goal.gain_unit
            if gain > scores[candidate] and (taken & _MASS_MASK) * goal.mass_unit >= goal.min_mass:
                scores[candidate], places[candidate] = gain, k


@kernel
def _length_cost(encoded: Encoded, literals: Ints, on_axis: Ints) -> tuple[float, int]:
    """The cost of a rule's literals and the width of its axes. Counts its literals per axis into `on_axis`."""
    for axis in range(len(on_axis)):
        on_axis[axis] = 0
    cost, n_axes = 0.0, 0
    for literal in literals:
        if literal >= 0:
            cost += encoded.cost[literal]
            n_axes += encoded.width[literal] * (on_axis[encoded.axis[literal]] == 0)
            on_axis[encoded.axis[literal]] += 1
    return cost, n_axes


@kernel
def score_rules(encoded: Encoded, goal: Goal, rules: Ints) -> tuple[Floats, Ints]:
    """The score and list place of each rule. `rules` holds a rule per row, padded with negative numbers."""
    covered, rows = np.zeros(len(goal.active), np.uint64), np.empty(len(goal.packed), np.uint32)
    sums = np.zeros((len(goal.gains), len(rules)), np.int64)
    for rule in range(len(rules)):
        _cover(encoded.bitsets, goal.active, rules[rule], covered)
        for position in range(_list_rows(covered, rows)):
            row = rows[position]
            sums[goal.segment[row], rule] += goal.packed[row]
    scores, places = np.zeros(len(rules)), np.zeros(len(rules), np.int64)
    _score(goal, sums, scores, places)
    on_axis = np.zeros(encoded.bins.shape[1], np.int64)
    for rule in range(len(rules)):
        scores[rule] -= goal.condition_cost * _length_cost(encoded, rules[rule], on_axis)[0]
    return scores, places


@kernel
def first_matches(
    encoded: Encoded, active: Bitset, packed: Ints, rules: Ints
) -> tuple[NDArray[np.uint8], Ints]:
    """Each active row's first rule, or the number of rules if none covers it, and the packed sum of each."""
    segment, sums = np.zeros(len(packed), np.uint8), np.zeros(len(rules) + 1, np.int64)
    covered, left = np.zeros(len(active), np.uint64), active.copy()
    rows = np.empty(len(packed), np.uint32)
    for rule in range(len(rules) + 1):
        if rule < len(rules):
            _cover(encoded.bitsets, left, rules[rule], covered)
        else:
            covered = left
        total = 0
        for position in range(_list_rows(covered, rows)):
            segment[rows[position]] = rule
            total += packed[rows[position]]
        sums[rule] = total
        for word in range(len(left)):
            left[word] &= ~covered[word]
    return segment, sums


@kernel
def group_by_rules(covers: Bitset, n_rows: int) -> tuple[Ints, Ints]:
    """Number the rows' combinations of rules, given each rule's bitset. Returns each row's, and a row for each."""
    cell, rows = np.zeros(n_rows, np.int64), np.empty(n_rows, np.uint32)
    n_cells = 1
    for rule in range(len(covers)):
        moves_to = np.zeros(n_cells, np.int64)
        for position in range(_list_rows(covers[rule], rows)):
            old = cell[rows[position]]
            if not moves_to[old]:
                moves_to[old] = n_cells
                n_cells += 1
            cell[rows[position]] = moves_to[old]
    # A cell whose rows have all moved on is left empty, so the cells are numbered again.
    number, example = np.zeros(n_cells, np.int64), np.zeros(n_cells, np.int64)
    n_cells = 0
    for row in range(n_rows):
        if not number[cell[row]]:
            example[n_cells] = row
            n_cells += 1
            number[cell[row]] = n_cells
        cell[row] = number[cell[row]] - 1
    return cell, example[:n_cells]


@kernel
def cell_sums(covered: Bitset, cell: Ints, n_cells: int, amounts: Floats) -> Floats:
    """Per cell, the sums of the covered rows' four amounts."""
    sums, rows = np.zeros((n_cells, 4)), np.empty(len(cell), np.uint32)
    for position in range(_list_rows(covered, rows)):
        row = rows[position]
        for amount in range(4):
            sums[cell[row], amount] += amounts[row, amount]
    return sums


@kernel
def _list_difference(these: Bitset, without: Bitset, spare: Bitset, rows: NDArray[np.uint32]) -> int:
    for word in range(len(these)):
        spare[word] = these[word] & ~without[word]
    return _list_rows(spare, rows)


@kernel
def _add_rows(encoded: Encoded, goal: Goal, rows: NDArray[np.uint32], count: int, histogram: Ints) -> None:
    """Add rows to a histogram shaped (segments, bins + 1), whose last column is the total."""
    bins, segments, packed = encoded.bins, goal.segment, goal.packed
    for position in range(count):
        row = rows[position]
        segment, amount = segments[row], packed[row]
        for axis in range(bins.shape[1]):
            histogram[segment, bins[row, axis]] += amount
        histogram[segment, np.uint64(encoded.n_bins)] += amount


@kernel
def _set_scaled(target: Ints, source: Ints, factor: np.int64) -> None:
    for segment in range(len(target)):
        into, outof = target[segment], source[segment]
        for position in range(len(into)):
            into[position] = outof[position] * factor


@kernel
def _literal_sums(encoded: Encoded, histogram: Ints, running: Ints, sums: Ints) -> None:
    """Per segment, the sums of the histogram's rows on which each literal holds, and last of all of them."""
    step_bin, step_keep, split_end = encoded.step_bin, encoded.step_keep, encoded.split_end
    for segment in range(len(histogram)):
        counts, out = histogram[segment], sums[segment]
        total, so_far = counts[-1], 0
        if total == 0:
            for literal in range(len(out)):
                out[literal] = 0
            continue
        for step in range(len(step_bin)):
            so_far = (so_far + counts[step_bin[step]]) & step_keep[step]
            running[step + 1] = so_far
        for split in range(len(split_end)):
            left = running[split_end[split]]
            out[2 * split], out[2 * split + 1] = left, total - left
        out[-1] = total


@kernel
def climb(encoded: Encoded, goal: Goal, literals: Ints) -> tuple[float, int]:
    """Change `literals` in place, one at a time, until no drop, swap or addition helps.

    Negative entries are free slots. Returns the rule's score and its list place.
    """
    n_literals, n_segments, n_words = len(encoded.axis), len(goal.gains), len(goal.active)
    rows = np.empty(len(goal.packed), np.uint32)
    covered, counted = np.zeros(n_words, np.uint64), np.zeros(n_words, np.uint64)
    spare = np.zeros(n_words, np.uint64)
    # Every wider rule tried holds the rule's own rows, so those are counted once, into `of_rule`.
    of_rule = np.zeros((n_segments, encoded.n_bins + 1), np.int64)
    histogram = np.zeros((n_segments, encoded.n_bins + 1), np.int64)
    running = np.zeros(len(encoded.step_bin) + 1, np.int64)
    sums = np.zeros((n_segments, n_literals + 1), np.int64)
    scores, places = np.zeros(n_literals + 1), np.zeros(n_literals + 1, np.int64)
    on_axis = np.zeros(encoded.bins.shape[1], np.int64)

    best, place = REFUSED, 0
    slot, slots_unchanged, tried_free_slot, moved = 0, 0, False, True
    while slots_unchanged < len(literals):
        held = literals[slot]
        if held >= 0 or not tried_free_slot:
            if moved:
                _cover(encoded.bitsets, goal.active, literals, covered)
                if _list_difference(counted, covered, spare, rows):
                    _set_scaled(of_rule, of_rule, np.int64(0))
                    counted[:] = 0
                _add_rows(encoded, goal, rows, _list_difference(covered, counted, spare, rows), of_rule)
                covered, counted, moved = counted, covered, False
            literals[slot] = -1
            _cover(encoded.bitsets, goal.active, literals, covered)
            _set_scaled(histogram, of_rule, np.int64(1))
            _add_rows(encoded, goal, rows, _list_difference(covered, counted, spare, rows), histogram)
            _literal_sums(encoded, histogram, running, sums)
            _score(goal, sums, scores, places)
            cost, n_axes = _length_cost(encoded, literals, on_axis)

            # The slot left empty comes first, so that a tie goes to the shorter rule.
            choice, top = -1, scores[-1] if n_axes else REFUSED
            for literal in range(n_literals):
                score = scores[literal] - goal.condition_cost * encoded.cost[literal]
                if score > top and (
                    n_axes + encoded.width[literal] <= goal.max_conditions or on_axis[encoded.axis[literal]]
                ):
                    choice, top = literal, score
            top -= goal.condition_cost * cost
            tried_free_slot |= held < 0
            if top > best + _TINY:
                best, place = top, places[choice]
                if choice != held:
                    held, slots_unchanged, tried_free_slot, moved = choice, 0, choice < 0, True
            literals[slot] = held
        slots_unchanged += 1
        slot = (slot + 1) % len(literals)
    return best, place


@kernel
def sums_by_literal(encoded: Encoded, goal: Goal, covered: Bitset) -> Ints:
    """Per segment, the packed sums of the covered rows on which each literal holds, and last of them all."""
    rows = np.empty(len(goal.packed), np.uint32)
    histogram = np.zeros((len(goal.gains), encoded.n_bins + 1), np.int64)
    _add_rows(encoded, goal, rows, _list_rows(covered, rows), histogram)
    sums = np.zeros((len(goal.gains), len(encoded.axis) + 1), np.int64)
    _literal_sums(encoded, histogram, np.zeros(len(encoded.step_bin) + 1, np.int64), sums)
    return sums


@kernel
def sums_by_cover(goal: Goal, covers: Bitset) -> Ints:
    """Per segment, the packed sum of each bitset's rows."""
    rows, sums = np.empty(len(goal.packed), np.uint32), np.zeros((len(goal.gains), len(covers)), np.int64)
    for cover in range(len(covers)):
        for position in range(_list_rows(covers[cover], rows)):
            sums[goal.segment[rows[position]], cover] += goal.packed[rows[position]]
    return sums
