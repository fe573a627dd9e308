"""The loops of the fuzzy tree. Memberships come as a sparse matrix in CSR form, shaped (rows, terms)."""

import numpy as np

from rulewood.arrays import Floats, Ints
from rulewood.compiling import kernel


@kernel
def class_masses(
    matrix: tuple[Ints, Ints, Floats], rows: Ints, mass: Floats, labels: Ints, shape: tuple[int, int]
) -> Floats:
    """The mass of `rows` in each term and class. `mass` and `labels` are by row of the matrix."""
    starts, terms, memberships = matrix
    masses = np.zeros(shape)
    for row in rows:
        for entry in range(starts[row], starts[row + 1]):
            masses[terms[entry], labels[row]] += mass[row] * memberships[entry]
    return masses


@kernel
def vote_gains(
    matrix: tuple[Ints, Ints, Floats],
    rows: Ints,
    strength: Floats,
    shares: Floats,
    votes: Floats,
    labels: Ints,
    weight: Floats,
) -> Floats:
    """For each term, the change in rightly voted weight if it became a child of the node with `strength`."""
    starts, terms, memberships = matrix
    gains = np.zeros(len(shares))
    for row in rows:
        label, leader = labels[row], np.argmax(votes[row])
        was_right = leader == label
        if was_right and _lead(votes[row], leader) > strength[row]:
            continue  # No child's vote is large enough to turn this row.
        for entry in range(starts[row], starts[row + 1]):
            term, firing = terms[entry], strength[row] * memberships[entry]
            winner, most = 0, -1.0
            for code in range(votes.shape[1]):
                vote = votes[row, code] + firing * shares[term, code]
                winner, most = (code, vote) if vote > most else (winner, most)
            gains[term] += weight[row] * (int(winner == label) - int(was_right))
    return gains


@kernel
def _lead(votes: Floats, leader: int | np.intp) -> float:
    second = 0.0
    for code in range(len(votes)):
        if code != leader:
            second = max(second, votes[code])
    return float(votes[leader] - second)


@kernel
def gini_cuts(values: Floats, order: Ints, labels: Ints, draws: Floats, n_classes: int) -> Floats:
    """The best cut under each row of weights in `draws`, or NaN. `order` sorts the finite values."""
    cuts = np.full(len(draws), np.nan)
    for draw, weight in enumerate(draws):
        below, above = np.zeros(n_classes), np.zeros(n_classes)
        for row in order:
            above[labels[row]] += weight[row]
        size_below, size_above, squares_below, squares_above = 0.0, above.sum(), 0.0, (above**2).sum()
        best, previous, least = -1.0, np.inf, size_above * 1e-6
        for row in order:
            moved, label = weight[row], labels[row]
            if moved == 0:
                continue
            # A side far lighter than the whole would be scored on rounding errors.
            if values[row] > previous and size_above > least:
                purity = squares_below / size_below + squares_above / size_above
                if purity > best:
                    best, cuts[draw] = purity, previous / 2 + values[row] / 2
            squares_below += moved * (2 * below[label] + moved)
            squares_above -= moved * (2 * above[label] - moved)
            below[label] += moved
            above[label] -= moved
            size_below, size_above, previous = size_below + moved, size_above - moved, values[row]
    return cuts
