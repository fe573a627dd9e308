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

from rulewood.arrays import Bools, Floats, Ints
from rulewood.compiling import inner_kernel, kernel
from rulewood.search.instructions import masked_sum, prefetch

Bitset = NDArray[np.uint64]

LIST_GAIN, UNION_VALUE, UNION_F1, DENSITY, NEWTON = range(5)
REFUSED = -1e30
# Gains are scaled to at most 1 in all, so this outweighs any of them.
OUTSIDE_LIMITS = 10.0
MASS_BITS = 32
_MASS_MASK = (1 << MASS_BITS) - 1
_TINY = 1e-12
_RECENT = 2
_ROWS_AHEAD = 12
_LISTED_AT_ONCE = 8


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
    n_segments: int
    settings: Floats
    """As the kind's scoring function names them."""
    min_mass: float
    condition_cost: float
    max_conditions: int


class Counted(NamedTuple):
    """Histograms that are kept for as long as the rows' amounts and segments stay the same.

    A search keeps returning to much the same rows, so a histogram is made from the nearest of these.
    """

    covers: Bitset
    """Shaped (entries, words): the rows of each histogram."""
    histograms: Ints
    """Shaped (entries, segments, bins + 1). The last column is the total."""
    sketches: Bitset
    """A few evenly spaced words of each cover."""
    is_filled: Bools


class _Room(NamedTuple):
    """The arrays that a climb works in."""

    rows: NDArray[np.uint32]
    covered: Bitset
    spare: Bitset
    sketch: Bitset
    recent: Ints
    """The entries of `Counted` that were last used."""
    running: Ints
    sums: Ints
    scores: Floats
    places: Ints
    costs: Floats
    on_axis: Ints


@kernel
def pack(gain: Floats, mass: Floats, gain_unit: float, mass_unit: float) -> Ints:
    packed = np.empty(len(gain), np.int64)
    for row in range(len(gain)):
        whole_gain = np.int64(np.rint(gain[row] / gain_unit))
        packed[row] = (whole_gain << MASS_BITS) + np.int64(np.rint(mass[row] / mass_unit))
    return packed


@kernel
def edges_below(edges: Floats, values: Floats) -> NDArray[np.uint32]:
    """How many of the rising edges lie below each value. All values take each step together, without a branch."""
    below, size = np.zeros(len(values), np.uint32), len(edges)
    while size:
        # The last step only judges the edge that is left.
        half = max(size >> 1, 1)
        ahead = edges[half - 1 :]
        for row in range(len(values)):
            below[row] += half * (ahead[below[row]] < values[row])
        size -= half
    return below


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


@inner_kernel
def _cover(bitsets: Bitset, active: Bitset, literals: Ints, covered: Bitset) -> None:
    for word in range(len(covered)):
        covered[word] = active[word]
    for literal in literals:
        if literal >= 0:
            holds = bitsets[literal]
            for word in range(len(covered)):
                covered[word] &= holds[word]


@inner_kernel
def _list_rows(covered: Bitset, rows: NDArray[np.uint32]) -> int:
    """`rows` needs 64 places for each word. Listing past a word's last row spares a branch that no one can predict."""
    count = 0
    for word in range(len(covered)):
        bits, place = covered[word], count
        count += _count_bits(bits)
        while bits:
            for ahead in range(_LISTED_AT_ONCE):
                rows[np.uint64(place + ahead)] = 64 * word + np.int64(trailing_zeros(bits))
                bits &= bits - np.uint64(1)
            place += _LISTED_AT_ONCE
    return count


@inner_kernel
def _count_bits(bits: np.uint64) -> int:
    """The compiler knows this loop, and makes one instruction of it."""
    count = 0
    while bits:
        bits &= bits - np.uint64(1)
        count += 1
    return count


@inner_kernel
def _sum_rows(covered: Bitset, packed: Ints) -> int:
    """Masking every row's amount is done several rows at a time, and so is quicker than listing the rows."""
    total, n_whole = 0, len(packed) >> 6
    for word in range(n_whole):
        total += masked_sum(packed, 64 * word, covered[word])
    for row in range(64 * n_whole, len(packed)):
        total += packed[row] * ((np.int64(covered[n_whole]) >> (row & 63)) & 1)
    return total


@inner_kernel
def _score(goal: Goal, sums: Ints, scores: Floats, places: Ints, costs: Floats, floor: float) -> None:
    """Score candidates from their packed sums, shaped (segments, candidates), and give each its list place.

    Unless `floor` is minus infinity, only the best score less its cost is wanted, and only above that floor.
    """
    if goal.kind == LIST_GAIN:
        _score_gain_in_list(goal, sums, scores, places)
    elif goal.kind == UNION_VALUE:
        _score_value(goal, sums, scores)
    elif goal.kind == NEWTON:
        _score_newton(goal, sums, scores, places, costs, floor)
    elif goal.kind == UNION_F1:
        _score_union_f1(goal, sums[0], scores)
    else:
        _score_density(goal, sums[0], scores)


@inner_kernel
def _score_union_f1(goal: Goal, sums: Ints, scores: Floats) -> None:
    hits_so_far, mass_so_far = goal.settings[0], goal.settings[1]
    positives, least_rate = goal.settings[2], goal.settings[3]
    for candidate in range(len(scores)):
        gain = (sums[candidate] >> MASS_BITS) * goal.gain_unit
        mass = (sums[candidate] & _MASS_MASK) * goal.mass_unit
        f1 = 2 * (hits_so_far + gain) / (mass_so_far + mass + positives)
        scores[candidate] = f1 if (gain >= least_rate * mass) & (mass >= goal.min_mass) else REFUSED


@inner_kernel
def _score_density(goal: Goal, sums: Ints, scores: Floats) -> None:
    """The positives that a rule holds times the square of its precision above the base rate, as a logarithm.

    Beyond `most_mass`, the larger a rule is the fewer of its positives count.
    """
    base_rate, prior_mass, most_mass = goal.settings[0], goal.settings[1], goal.settings[2]
    for candidate in range(len(scores)):
        gain = (sums[candidate] >> MASS_BITS) * goal.gain_unit
        mass = (sums[candidate] & _MASS_MASK) * goal.mass_unit
        excess = (gain - base_rate * mass) / (mass + prior_mass)
        scores[candidate] = REFUSED
        if excess > 0 and mass >= goal.min_mass:
            scores[candidate] = math.log(gain * (excess * min(1.0, most_mass / mass)) ** 2)


@inner_kernel
def _score_newton(goal: Goal, sums: Ints, scores: Floats, total: Ints, costs: Floats, floor: float) -> None:
    """The log-likelihood that one Newton step on all the weights wins, with each candidate added.

    Gains are gradients and masses hessians. The settings are the ridge, the factor on a rule that would lower the
    score, one over each segment's mass, then for each direction of an orthonormal basis of the other rules, each
    segment's coordinate. What that basis spans of a candidate is nothing new.

    The segments span all that the basis does, which gives a quick bound. Few candidates get past it.
    """
    n_segments, n_candidates = sums.shape
    ridge, against, basis = goal.settings[0], goal.settings[1], goal.settings[2 + n_segments :]
    for candidate in range(n_candidates):
        total[candidate], scores[candidate] = 0, 0.0
    for segment in range(n_segments):
        of_segment, share = sums[segment], goal.settings[2 + segment] * goal.mass_unit**2
        for candidate in range(n_candidates):
            total[candidate] += of_segment[candidate]
            scores[candidate] += share * float(of_segment[candidate] & _MASS_MASK) ** 2
    for candidate in range(n_candidates):
        gain = (total[candidate] >> MASS_BITS) * goal.gain_unit
        new = (total[candidate] & _MASS_MASK) * goal.mass_unit
        won = 0.5 * gain * gain * (1.0 if gain > 0 else against)
        may_win = new > 0 and won * 1.001 >= (floor + costs[candidate]) * (
            max(new - scores[candidate], 0.0) + ridge
        )
        scores[candidate], total[candidate] = REFUSED, 0
        if may_win:
            for direction in range(len(basis) // n_segments):
                along = 0.0
                for segment in range(n_segments):
                    coordinate = basis[np.uint64(direction * n_segments + segment)]
                    along += coordinate * (sums[segment, candidate] & _MASS_MASK)
                new -= (along * goal.mass_unit) ** 2
            scores[candidate] = won / (max(new, 0.0) + ridge)
            if floor > -np.inf:
                floor = max(floor, scores[candidate] - costs[candidate])


@inner_kernel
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


@inner_kernel
def _score_gain_in_list(goal: Goal, sums: Ints, scores: Floats, places: Ints) -> None:
    """The gain of the rows that each candidate would decide, at its best place in a list."""
    for candidate in range(len(scores)):
        taken, scores[candidate], places[candidate] = 0, REFUSED, 0
        for k in range(len(sums) - 1, -1, -1):
            taken += sums[k, candidate]
            gain = (taken >> MASS_BITS) * goal.gain_unit
            if gain > scores[candidate] and (taken & _MASS_MASK) * goal.mass_unit >= goal.min_mass:
                scores[candidate], places[candidate] = gain, k


@inner_kernel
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


@inner_kernel
def _sum_by_segment(goal: Goal, covered: Bitset, rows: NDArray[np.uint32], sums: Ints, column: int) -> None:
    if goal.n_segments == 1:
        sums[0, column] = _sum_rows(covered, goal.packed)
        return
    for position in range(_list_rows(covered, rows)):
        sums[goal.segment[rows[position]], np.uint64(column)] += goal.packed[rows[position]]


@kernel
def score_rules(encoded: Encoded, goal: Goal, rules: Ints) -> tuple[Floats, Ints]:
    """The score and list place of each rule. `rules` holds a rule per row, padded with negative numbers."""
    covered, rows = np.zeros(len(goal.active), np.uint64), np.empty(64 * len(goal.active), np.uint32)
    sums = np.zeros((goal.n_segments, len(rules)), np.int64)
    for rule in range(len(rules)):
        _cover(encoded.bitsets, goal.active, rules[rule], covered)
        _sum_by_segment(goal, covered, rows, sums, rule)
    scores, places = np.zeros(len(rules)), np.zeros(len(rules), np.int64)
    _score(goal, sums, scores, places, np.zeros(len(rules)), -np.inf)
    on_axis = np.zeros(encoded.bins.shape[1], np.int64)
    for rule in range(len(rules)):
        scores[rule] -= goal.condition_cost * _length_cost(encoded, rules[rule], on_axis)[0]
    return scores, places


@kernel
def score_of_nothing(goal: Goal) -> float:
    scores, sums = np.zeros(1), np.zeros((goal.n_segments, 1), np.int64)
    _score(goal, sums, scores, np.zeros(1, np.int64), np.zeros(1), -np.inf)
    return float(scores[0])


@kernel
def left_by(bitsets: Bitset, active: Bitset, packed: Ints, rules: Ints) -> tuple[Bitset, Ints]:
    """The active rows that no rule covers, and the packed sum of the rows that each is the first to cover."""
    covered, left, sums = np.zeros(len(active), np.uint64), active.copy(), np.zeros(len(rules), np.int64)
    for rule in range(len(rules)):
        _cover(bitsets, left, rules[rule], covered)
        sums[rule] = _sum_rows(covered, packed)
        for word in range(len(left)):
            left[word] &= ~covered[word]
    return left, sums


@kernel
def first_matches(bitsets: Bitset, active: Bitset, n_rows: int, rules: Ints) -> Ints:
    """Each active row's first rule, or the number of rules if none covers it."""
    first = np.full(n_rows, len(rules))
    covered, rows = np.zeros(len(active), np.uint64), np.empty(64 * len(active), np.uint32)
    for rule in range(len(rules) - 1, -1, -1):
        _cover(bitsets, active, rules[rule], covered)
        for position in range(_list_rows(covered, rows)):
            first[rows[position]] = rule
    return first


@kernel
def group_by_rules(covers: Bitset, n_rows: int) -> tuple[NDArray[np.uint32], Floats]:
    """Number the rows' combinations of rules, given each rule's bitset.

    Returns each row's cell, and shaped (1 + rules, cells), a row of ones and then the cells that each rule covers.
    """
    cell, rows = np.zeros(n_rows, np.uint32), np.empty(64 * covers.shape[1], np.uint32)
    n_cells = 1
    for rule in range(len(covers)):
        moves_to = np.zeros(n_cells, np.uint32)
        for position in range(_list_rows(covers[rule], rows)):
            old = cell[rows[position]]
            if not moves_to[old]:
                moves_to[old] = n_cells
                n_cells += 1
            cell[rows[position]] = moves_to[old]
    # A cell whose rows have all moved on is left empty, so the cells are numbered again.
    number, example = np.zeros(n_cells, np.uint32), np.zeros(n_cells, np.int64)
    n_cells = 0
    for row in range(n_rows):
        if not number[cell[row]]:
            example[n_cells] = row
            n_cells += 1
            number[cell[row]] = n_cells
        cell[row] = number[cell[row]] - 1
    columns = np.ones((1 + len(covers), n_cells))
    for rule in range(len(covers)):
        for at in range(n_cells):
            columns[1 + rule, at] = (np.int64(covers[rule, example[at] >> 6]) >> (example[at] & 63)) & 1
    return cell, columns


@kernel
def cell_sums(covered: Bitset, cell: Ints, n_cells: int, amounts: Floats) -> Floats:
    """Per cell, the sums of the covered rows' four amounts."""
    sums, rows = np.zeros((n_cells, 4)), np.empty(64 * len(covered), np.uint32)
    for position in range(_list_rows(covered, rows)):
        row = rows[position]
        at = cell[row]
        first, second, third, fourth = amounts[row, 0], amounts[row, 1], amounts[row, 2], amounts[row, 3]
        sums[at, 0], sums[at, 1], sums[at, 2], sums[at, 3] = (
            sums[at, 0] + first,
            sums[at, 1] + second,
            sums[at, 2] + third,
            sums[at, 3] + fourth,
        )
    return sums


@inner_kernel
def _list_difference(these: Bitset, without: Bitset, spare: Bitset, rows: NDArray[np.uint32]) -> int:
    for word in range(len(these)):
        spare[word] = these[word] & ~without[word]
    return _list_rows(spare, rows)


@inner_kernel
def _add_rows(
    encoded: Encoded, goal: Goal, rows: NDArray[np.uint32], count: int, sign: np.int64, histogram: Ints
) -> None:
    """Add rows to a histogram shaped (segments, bins + 1), whose last column is the total, or take them off."""
    bins, segments, packed = encoded.bins, goal.segment, goal.packed
    for position in range(count):
        # The rows lie scattered, and waiting for each would take longer than counting it.
        row, soon = rows[position], np.int64(rows[np.uint64(min(position + _ROWS_AHEAD, count - 1))])
        prefetch(bins, soon * bins.shape[1])
        prefetch(bins, (soon + 1) * bins.shape[1] - 1)
        prefetch(packed, soon)
        counts, amount, of_row = histogram[segments[row]], sign * packed[row], bins[row]
        for axis in range(len(of_row)):
            counts[of_row[axis]] += amount
        counts[np.uint64(encoded.n_bins)] += amount


@inner_kernel
def _distance(these: Bitset, those: Bitset) -> int:
    count = 0
    for word in range(len(these)):
        count += _count_bits(these[word] ^ those[word])
    return count


@inner_kernel
def _most_alike(sketch: Bitset, counted: Counted) -> int:
    nearest, least = 0, 64 * len(sketch)
    for entry in range(len(counted.sketches)):
        apart = _distance(sketch, counted.sketches[entry])
        if apart < least and counted.is_filled[entry]:
            nearest, least = entry, apart
    return nearest


@inner_kernel
def _count_rule(encoded: Encoded, goal: Goal, literals: Ints, counted: Counted, room: _Room) -> int:
    """Put the histogram of a rule's rows in the entry that the rule hashes to, and return that entry."""
    covered, key, least = room.covered, 0, 0
    _cover(encoded.bitsets, goal.active, literals, covered)
    for literal in literals:
        key += (literal + 1) * (literal + 7919) * 40503 >> 5
    for bits in covered:
        least += _count_bits(bits)
    entry, nearest = key % len(counted.covers), -1
    sketch, stride = room.sketch, len(covered) // len(room.sketch)
    for word in range(len(sketch)):
        sketch[word] = covered[word * stride]
    for place in range(_RECENT + 2):
        other = room.recent[place - 1] if 0 < place <= _RECENT else entry
        # Going through all the sketches pays only where many rows are still to be counted.
        if place > _RECENT and least * encoded.bins.shape[1] > counted.sketches.size:
            other = _most_alike(sketch, counted)
        if least and counted.is_filled[other] and (other != entry or not place):
            apart = _distance(covered, counted.covers[other])
            if apart < least:
                nearest, least = other, apart
    histogram, held = counted.histograms[entry], counted.covers[entry]
    if nearest != entry:
        # No histogram may be nearer than an empty one.
        source, keep = (entry, 0) if nearest < 0 else (nearest, -1)
        for word in range(len(held)):
            held[word] = counted.covers[source, word] & np.uint64(keep)
        for segment in range(len(histogram)):
            into, outof = histogram[segment], counted.histograms[source, segment]
            if keep:
                for position in range(len(into)):
                    into[position] = outof[position]
            else:
                for position in range(len(into)):
                    into[position] = 0
    if least:
        _add_rows(
            encoded,
            goal,
            room.rows,
            _list_difference(covered, held, room.spare, room.rows),
            np.int64(1),
            histogram,
        )
        _add_rows(
            encoded,
            goal,
            room.rows,
            _list_difference(held, covered, room.spare, room.rows),
            np.int64(-1),
            histogram,
        )
    for word in range(len(held)):
        held[word] = covered[word]
    for word in range(len(sketch)):
        counted.sketches[entry, word] = sketch[word]
    counted.is_filled[entry] = True
    for place in range(_RECENT - 1, 0, -1):
        room.recent[place] = room.recent[place - 1]
    room.recent[0] = entry
    return entry


@inner_kernel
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
def climb_from(
    encoded: Encoded, goal: Goal, counted: Counted, starts: Ints, choices: Ints
) -> tuple[Ints, Floats, Ints]:
    """Climb from each start, then from the best of each group in `choices`, shaped (groups, rules, literals).

    Returns the rules that the climbs end on, with their scores and list places.
    """
    n_literals, n_words = len(encoded.axis), len(goal.active)
    room = _Room(
        np.empty(64 * len(goal.active), np.uint32),
        np.zeros(n_words, np.uint64),
        np.zeros(n_words, np.uint64),
        np.zeros(counted.sketches.shape[1], np.uint64),
        np.zeros(_RECENT, np.int64),
        np.zeros(len(encoded.step_bin) + 1, np.int64),
        np.empty((goal.n_segments, n_literals + 1), np.int64),
        np.zeros(n_literals + 1),
        np.zeros(n_literals + 1, np.int64),
        np.zeros(n_literals + 1),
        np.zeros(encoded.bins.shape[1], np.int64),
    )
    rules = np.full((len(starts) + len(choices), starts.shape[1]), -1, np.int32)
    scores, places = np.zeros(len(rules)), np.zeros(len(rules), np.int64)
    for rule in range(len(rules)):
        group = starts[rule : rule + 1] if rule < len(starts) else choices[rule - len(starts)]
        screened = score_rules(encoded, goal, group)[0]
        start = group[screened.argmax()]
        for slot in range(len(start)):
            rules[rule, slot] = start[slot]
        # A climb ends no lower than it starts, unless it starts from nothing.
        floor = screened.max() - 1e-6 if start[0] >= 0 else REFUSED
        scores[rule], places[rule] = _climb(encoded, goal, counted, room, rules[rule], floor, rules[:rule])
    return rules, scores, places


@inner_kernel
def _climb(
    encoded: Encoded, goal: Goal, counted: Counted, room: _Room, literals: Ints, floor: float, ends: Ints
) -> tuple[float, int]:
    """Change `literals` in place, one at a time, until no drop, swap or addition helps.

    Negative entries are free slots. From the `ends` of other climbs, nothing is known to help.
    Returns the rule's score and its list place.
    """
    scores, costs, on_axis = room.scores, room.costs, room.on_axis
    best, place = REFUSED, 0
    slot, slots_unchanged, tried_free_slot, moved = 0, 0, False, True
    while slots_unchanged < len(literals):
        held = literals[slot]
        if held >= 0 or not tried_free_slot:
            if moved:
                if best > REFUSED and _is_among(literals, ends):
                    break
                # Every wider rule that is tried holds the rule's own rows, so those are counted first.
                _count_rule(encoded, goal, literals, counted, room)
                moved = False
            literals[slot] = -1
            histogram = counted.histograms[_count_rule(encoded, goal, literals, counted, room)]
            _literal_sums(encoded, histogram, room.running, room.sums)
            cost, n_axes = _length_cost(encoded, literals, on_axis)
            _literal_costs(encoded, goal, n_axes, on_axis, costs)
            _score(goal, room.sums, scores, room.places, costs, max(best, floor) + goal.condition_cost * cost)

            # The slot left empty comes first, so that a tie goes to the shorter rule.
            choice, top = -1, scores[-1] if n_axes else REFUSED
            for literal in range(len(encoded.axis)):
                if scores[literal] - costs[literal] > top:
                    choice, top = literal, scores[literal] - costs[literal]
            top -= goal.condition_cost * cost
            tried_free_slot |= held < 0
            if top > best + _TINY:
                best, place = top, room.places[choice]
                if choice != held:
                    held, slots_unchanged, tried_free_slot, moved = choice, 0, choice < 0, True
            literals[slot] = held
        slots_unchanged += 1
        slot = (slot + 1) % len(literals)
    return best, place


@inner_kernel
def _literal_costs(encoded: Encoded, goal: Goal, n_axes: int, on_axis: Ints, costs: Floats) -> None:
    """What adding each literal to a rule costs, and last what adding none does. It is infinite if not allowed."""
    spare, widest = goal.max_conditions - n_axes, 0
    for literal in range(len(encoded.axis)):
        costs[literal], widest = (
            goal.condition_cost * encoded.cost[literal],
            max(widest, encoded.width[literal]),
        )
    for literal in range(len(encoded.axis) if widest > spare else 0):
        if encoded.width[literal] > spare and not on_axis[np.uint64(encoded.axis[literal])]:
            costs[literal] = np.inf
    costs[-1] = 0.0 if n_axes else np.inf


@inner_kernel
def _is_among(literals: Ints, rules: Ints) -> bool:
    is_found = False
    for rule in range(len(rules)):
        is_found |= _is_within(literals, rules[rule]) and _is_within(rules[rule], literals)
    return is_found


@inner_kernel
def _is_within(these: Ints, those: Ints) -> bool:
    for this in these:
        is_found = this < 0
        for that in those:
            is_found |= this == that
        if not is_found:
            return False
    return True


@kernel
def sums_by_literal(encoded: Encoded, goal: Goal, covered: Bitset) -> Ints:
    """Per segment, the packed sums of the covered rows on which each literal holds, and last of them all."""
    rows = np.empty(64 * len(goal.active), np.uint32)
    histogram = np.zeros((goal.n_segments, encoded.n_bins + 1), np.int64)
    _add_rows(encoded, goal, rows, _list_rows(covered, rows), np.int64(1), histogram)
    sums = np.zeros((goal.n_segments, len(encoded.axis) + 1), np.int64)
    _literal_sums(encoded, histogram, np.zeros(len(encoded.step_bin) + 1, np.int64), sums)
    return sums


@kernel
def sums_by_cover(goal: Goal, covers: Bitset) -> Ints:
    """Per segment, the packed sum of each bitset's rows."""
    rows, sums = (
        np.empty(64 * len(goal.active), np.uint32),
        np.zeros((goal.n_segments, len(covers)), np.int64),
    )
    for cover in range(len(covers)):
        _sum_by_segment(goal, covers[cover], rows, sums, cover)
    return sums
