"""The compiled sums of a logistic regression on cells. A card refits it thousands of times, on few weights.

`columns` is the design turned round, shaped (weights, cells), so that the inner loops run along the cells.
"""

import math

import numpy as np
from numpy.typing import NDArray

from rulewood.arrays import Floats, Ints
from rulewood.compiling import inner_kernel, kernel, summing_kernel

RIDGE = 1.0
_NEWTON_STEPS = 12
_PRIOR_ROWS = 15.0
_MOST_SEGMENTS = 12


@kernel
def split(columns: Floats, sums: Floats, inside: Floats) -> tuple[Floats, Floats]:
    """The columns and the sums with one more rule, which covers the part `inside` of each cell's sums."""
    parts, origin = np.empty((2 * len(sums), 4)), np.empty(2 * len(sums), np.uint32)
    count = n_outside = 0
    for fires in range(2):
        n_outside = count
        for cell in range(len(sums)):
            for amount in range(4):
                part = inside[cell, amount]
                parts[count, amount] = part if fires else sums[cell, amount] - part
            origin[count] = cell
            count += parts[count, 3] > 1e-9
    longer = np.empty((len(columns) + 1, count))
    for column in range(len(columns)):
        for cell in range(count):
            longer[column, cell] = columns[column, origin[cell]]
    for cell in range(count):
        longer[-1, cell] = cell >= n_outside
    return longer, parts[:count]


@kernel
def fit(columns: Floats, sums: Floats, start: Floats) -> tuple[Floats, float]:
    """Newton's method from `start`. Returns the best weights and their penalised log-likelihood."""
    weights, penalty = start.copy(), np.full(len(start), RIDGE)
    penalty[0] = 1e-6
    step, residual, curvature = np.empty(len(weights)), np.empty(len(sums)), np.empty(len(sums))
    for _ in range(_NEWTON_STEPS):
        odds = _odds(columns, weights)
        for cell in range(len(sums)):
            expected = odds[cell] / (1 + odds[cell])
            curvature[cell] = sums[cell, 1] * expected * (1 - expected)
            residual[cell] = sums[cell, 0] - sums[cell, 1] * expected
        for column in range(len(weights)):
            step[column] = _dot(residual, columns[column]) - penalty[column] * weights[column]
        lower = _factored_hessian(columns, curvature, penalty)
        _solve_lower(lower, step)
        decrement, longest = _dot(step, step), 0.0
        for column in range(len(step) - 1, -1, -1):
            for later in range(column + 1, len(step)):
                step[column] -= lower[later, column] * step[later]
            step[column] /= lower[column, column]
            longest = max(longest, abs(step[column]))
        for column in range(len(weights)):
            # Far from the optimum, a full step overshoots.
            weights[column] += step[column] * min(1.0, 2 / (longest + 1e-12))
        if decrement < 0.5:
            break
    odds, likelihood = _odds(columns, weights), 0.0
    for cell in range(len(sums)):
        residual[cell] = sums[cell, 0]
        likelihood -= sums[cell, 1] * math.log(1 + odds[cell])
    for column in range(len(weights)):
        likelihood += weights[column] * (
            _dot(residual, columns[column]) - penalty[column] * weights[column] / 2
        )
    return weights, likelihood


@kernel
def _odds(columns: Floats, weights: Floats) -> Floats:
    odds = np.ones(columns.shape[1])
    for column in range(len(weights)):
        factor = math.exp(weights[column])
        for cell in range(len(odds)):
            odds[cell] *= factor if columns[column, cell] else 1.0
    return odds


@kernel
def ranking_gain(scores: Floats, order: NDArray[np.intp], sums: Floats) -> float:
    """The smoothed average precision of a score per cell, times the positives. `order` has the scores rising."""
    gain = mass = 0.0
    for cell in order:
        gain, mass = gain + sums[cell, 2], mass + sums[cell, 3]
    prior_gain = _PRIOR_ROWS * gain / mass
    gain = mass = counted = total = 0.0
    for place in range(len(order) - 1, -1, -1):
        gain, mass = gain + sums[order[place], 2], mass + sums[order[place], 3]
        if place == 0 or scores[order[place - 1]] != scores[order[place]]:
            total += (gain - counted) * (gain + prior_gain) / (mass + _PRIOR_ROWS)
            counted = gain
    return total


@kernel
def segments(
    columns: Floats, curvature: Floats, heaviest_first: NDArray[np.intp]
) -> tuple[NDArray[np.uint8], Floats]:
    """Give each heavy cell a segment, and each light one that of the heavy cell most like it.

    Returns each cell's segment, and a column for each segment: one over its curvature, then the coordinates of its
    mean design in an orthonormal basis of the rules.
    """
    heavy, (n_weights, n_cells) = heaviest_first[:_MOST_SEGMENTS], columns.shape
    segment, alike, most = np.zeros(n_cells, np.uint8), np.empty(n_cells), np.full(n_cells, -np.inf)
    for place, other in enumerate(heavy):
        for cell in range(n_cells):
            alike[cell] = 0
        for column in range(n_weights):
            if columns[column, other]:
                for cell in range(n_cells):
                    alike[cell] += 2 * columns[column, cell] - 1
        for cell in range(n_cells):
            segment[cell] = place if alike[cell] > most[cell] else segment[cell]
            most[cell] = max(most[cell], alike[cell])
    means = np.zeros((len(heavy), n_weights))
    for cell in range(n_cells):
        for column in range(n_weights):
            means[segment[cell], column] += (curvature[cell] + 1e-12) * columns[column, cell]
    lower = _factored_hessian(columns, curvature, np.full(n_weights, RIDGE))
    described = np.empty((1 + n_weights, len(heavy)))
    for place in range(len(heavy)):
        # The intercept's column holds the segment's curvature.
        described[0, place] = 1 / max(means[place, 0], 1e-12)
        _solve_lower(lower, means[place])
        for column in range(n_weights):
            described[1 + column, place] = means[place, column] * described[0, place]
    return segment, described


@kernel
def residuals(gain: Floats, mass: Floats, cell: Ints, expected: Floats, sign: int) -> tuple[Floats, Floats]:
    """Each row's gradient, times the sign, and its hessian."""
    gradient, hessian = np.empty(len(cell)), np.empty(len(cell))
    for row in range(len(cell)):
        risk = expected[cell[row]]
        gradient[row], hessian[row] = sign * (gain[row] - mass[row] * risk), mass[row] * (risk * (1 - risk))
    return gradient, hessian


@kernel
def _factored_hessian(columns: Floats, curvature: Floats, penalty: Floats) -> Floats:
    """The lower triangle of Cholesky's factor."""
    lower, weighed = np.zeros((len(penalty), len(penalty))), np.empty(len(curvature))
    for row in range(len(penalty)):
        for cell in range(len(curvature)):
            weighed[cell] = curvature[cell] * columns[row, cell]
        for column in range(row + 1):
            rest = _dot(weighed, columns[column]) - _dot(lower[row, :column], lower[column])
            # Rounding must not take a pivot below its penalty.
            is_pivot = column == row
            lower[row, column] = (
                math.sqrt(max(rest, 0.0) + penalty[row]) if is_pivot else rest / lower[column, column]
            )
    return lower


@inner_kernel
def _solve_lower(lower: Floats, values: Floats) -> None:
    for row in range(len(values)):
        values[row] = (values[row] - _dot(lower[row, :row], values)) / lower[row, row]


@summing_kernel
def _dot(first: Floats, second: Floats) -> float:
    """Over the length of the first."""
    total = 0.0
    for place in range(len(first)):
        total += first[place] * second[place]
    return total
