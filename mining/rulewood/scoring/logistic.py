"""A weighted logistic regression on a few columns, for calibration and for the tests of a scorecard's rules."""

import numpy as np

from rulewood.arrays import Floats
from rulewood.rules.scaling import logistic

_MOST_STEPS = 100


def fit_logistic(
    design: Floats,
    rates: Floats,
    weight: Floats,
    start: Floats,
    offset: Floats | float = 0.0,
    ridge: float = 0.0,
) -> Floats:
    """Fit by Newton's method, halving any step that overshoots. The first column is free of the `ridge`."""
    penalty = ridge * (np.arange(len(start)) > 0)

    def loss(coefficients: Floats) -> float:
        return log_loss(offset + design @ coefficients, rates, weight) + float(penalty @ coefficients**2) / 2

    fitted, lowest = start, loss(start)
    for _ in range(_MOST_STEPS):
        predicted = logistic(offset + design @ fitted)
        curvature = design.T * (weight * predicted * (1 - predicted)) @ design + np.diag(penalty)
        gradient = design.T @ (weight * (rates - predicted)) - penalty * fitted
        # Without a ridge, columns may repeat each other.
        step = np.linalg.solve(curvature, gradient) if ridge else np.linalg.pinv(curvature) @ gradient
        # The loss cannot tell so small a step from rounding.
        if np.abs(design @ step).max(initial=0) < 1e-6:
            return np.asarray(fitted + step)
        while (tried := loss(fitted + step)) > lowest:
            step /= 2
        fitted, lowest = fitted + step, tried
        if np.abs(design @ step).max(initial=0) < 1e-9:
            break
    return fitted


def log_loss(log_odds: Floats, rates: Floats, weight: Floats) -> float:
    return float(weight @ (np.logaddexp(0, log_odds) - rates * log_odds))
