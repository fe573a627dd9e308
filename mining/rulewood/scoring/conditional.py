"""Testing each rule of a scorecard given the others, by the likelihood ratio of two logistic regressions."""

import math
from collections.abc import Sequence

import numpy as np

from rulewood.arrays import Floats
from rulewood.scoring.logistic import fit_logistic, log_loss
from rulewood.scoring.tally import Tally

# Just enough of a ridge to keep a coefficient finite when a rule covers one class alone.
_RIDGE = 0.01
_NO_INFORMATION = 1e-9


def points_p_values(tally: Tally, against: Sequence[bool]) -> list[float]:
    """For each rule, the one-sided p-value that it moves the log-odds as its points say, given the other rules.

    The other rules' effects are fitted anew on these rows, so a rule gets no credit for making up for their points.
    """
    if not against or not all(tally.weight[tally.label == code].any() for code in (0, 1)):
        return [1.0] * len(against)
    regression = _Regression(tally, len(against))
    coefficients, log_odds = regression.fit(regression.design, np.zeros(1 + len(against)))
    best = regression.deviance(log_odds)
    p_values = []
    for column, is_against in enumerate(against, start=1):
        others = np.delete(regression.design, column, axis=1)
        _, without = regression.fit(others, np.delete(coefficients, column))
        inflation = regression.design_effect(regression.design[:, column], others, without)
        z = math.sqrt(max(regression.deviance(without) - best, 0.0) / inflation)
        as_its_points_say = (coefficients[column] < 0) == is_against
        p_values.append(math.erfc(z / math.sqrt(2)) / 2 if z and as_its_points_say else 1.0)
    return p_values


class _Regression:
    """The label on the rules, with one line for each pattern of fired rules and label."""

    def __init__(self, tally: Tally, n_rules: int) -> None:
        cells = np.column_stack([tally.fired[:, :n_rules], tally.label == 1])
        packed = np.ascontiguousarray(np.packbits(cells, axis=1))
        _, example, self._line = np.unique(
            packed.view(f"V{packed.shape[1]}").ravel(), return_index=True, return_inverse=True
        )
        self.design: Floats = np.column_stack([np.ones(len(example)), cells[example, :-1]])
        self._positive = cells[example, -1].astype(np.float64)
        # The ridge is set for weights that average one.
        scale = tally.rows.sum() / tally.weight.sum()
        self._group, self._cell_weight = tally.group, tally.weight * scale
        self._weight = np.bincount(self._line, self._cell_weight).astype(np.float64)
        self._squared_weight = np.bincount(self._line, tally.squared_weight * scale**2)

    def fit(self, design: Floats, start: Floats) -> tuple[Floats, Floats]:
        """Return the coefficients, and the log-odds of each line."""
        fitted = fit_logistic(design, self._positive, self._weight, start, ridge=_RIDGE)
        return fitted, design @ fitted

    def deviance(self, log_odds: Floats) -> float:
        return 2 * log_loss(log_odds, self._positive, self._weight)

    def design_effect(self, rule: Floats, others: Floats, log_odds: Floats) -> float:
        """Rao and Scott's correction: how far weights and groups inflate the variance of the rule's score."""
        rate = np.exp(-np.logaddexp(0, -log_odds))
        root = np.sqrt(self._weight * rate * (1 - rate))
        own_part = rule - others @ np.linalg.lstsq(others * root[:, None], rule * root, rcond=None)[0]
        score = own_part * (self._positive - rate)
        if_independent = float(self._weight @ score**2)
        if if_independent < _NO_INFORMATION:
            return math.inf
        variance = float(self._squared_weight @ score**2)
        if self._group is not None:
            by_group = np.bincount(self._group, self._cell_weight * score[self._line])
            variance = max(variance, float(by_group @ by_group))
        return variance / if_independent
