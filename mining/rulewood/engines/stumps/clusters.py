"""Growing a tree without a target: stumps predict principal components, and the BIC says when to stop."""

from dataclasses import dataclass

import numpy as np

from rulewood.arrays import Bools, Floats, Ints
from rulewood.engines.stumps.axis import axis_columns
from rulewood.engines.stumps.base import Categories, Node, moments
from rulewood.engines.stumps.splitter import Target
from rulewood.engines.stumps.tree import Found, Grower

_MOST_LABELS = 20
_MOST_DIMENSIONS = 10


@dataclass(eq=False)
class ClusterGrower(Grower):
    """Splits the largest leaf first. A `bic_eps` of None never refuses a split."""

    bic_eps: float | None = 0.0

    def urgency(self, found: Found) -> float:
        return len(found.left)

    def find(self, rows: Ints) -> Found | None:
        node = Node(self.table, rows, self.target.take(rows), self.rng)
        numbers, labels = _described(node)
        # As in the factor analysis of mixed data, an indicator is scaled by the root of its share.
        indicators = [np.eye(codes.max() + 1)[codes] for codes in labels]
        scaled = [(each - each.mean(axis=0)) / np.sqrt(each.mean(axis=0)) for each in indicators]
        share = len(rows) / len(self.target.y)
        components = _components(np.column_stack([numbers, *scaled]), 2)
        # With unit variance, a gain is in proportion to R squared.
        tried = [self.best_for(rows, Target(y / y.std(), node.weights, share=share)) for y in components.T]
        mixture = _Mixture(numbers, labels)
        unsplit = mixture.bic(np.ones(len(rows), dtype=np.bool_))
        for first in sorted(filter(None, tried), key=lambda found: -found.gain):
            found = self._refined(first, rows, share, mixture)
            if self.bic_eps is None or mixture.bic(found.left) <= unsplit + self.bic_eps * abs(unsplit):
                return found
        return None

    def _refined(self, found: Found, rows: Ints, share: float, mixture: "_Mixture") -> Found:
        """A component carries noise, so its best cut often clips a group. Refit to each row's likelier side."""
        if found.discount < 1:
            return found  # The BIC knows nothing of fairness, and would trade it away.
        side = mixture.log_density(found.left) > mixture.log_density(~found.left)
        if np.array_equal(side, found.left):
            return found
        again = self.best_for(rows, Target(side.astype(np.float64), self.target.weights[rows], share=share))
        is_better = again and again.discount == 1 and mixture.bic(again.left) < mixture.bic(found.left)
        return again if again and is_better else found


def _described(node: Node) -> tuple[Floats, list[Ints]]:
    """The columns that vary: numbers, standardised with 0 for missing, and labels as codes from 0."""
    numbers, labels = [], []
    for column in axis_columns(node):
        if isinstance(column, Categories):
            labels.append(_commonest(column.codes))
            continue
        values = np.where(np.isinf(column.values), np.nan, column.values)
        distinct, codes = np.unique(values, return_inverse=True)
        if np.count_nonzero(~np.isnan(distinct)) > 2:
            numbers.append(values)
        else:
            labels.append(codes)
    matrix = np.array(numbers).reshape(len(numbers), len(node)).T
    means, scales = moments(matrix)
    return np.nan_to_num((matrix - means) / scales), [codes for codes in labels if codes.any()]


def _commonest(codes: Ints) -> Ints:
    """Codes by falling count, with the rarest labels pooled."""
    _, codes, counts = np.unique(codes, return_inverse=True, return_counts=True)
    return np.asarray(np.minimum((-counts).argsort(kind="stable").argsort(), _MOST_LABELS)[codes])


def _components(centred: Floats, most: int) -> Floats:
    """The leading principal components that vary."""
    if len(centred) < centred.shape[1]:
        variances, axes = np.linalg.eigh(centred @ centred.T)
        axes = centred.T @ axes / np.sqrt(variances.clip(min=1e-12))
    else:
        variances, axes = np.linalg.eigh(centred.T @ centred)
    return np.asarray(centred @ axes[:, variances > 1e-9 * len(centred)][:, ::-1][:, :most])


class _Mixture:
    """Describes groups of rows, each by a Gaussian for the numbers and by shares for the labels."""

    def __init__(self, numbers: Floats, labels: list[Ints]) -> None:
        # A full covariance of many columns costs more parameters than any split repays.
        is_wide = numbers.shape[1] > _MOST_DIMENSIONS
        self.numbers, self.labels = _components(numbers, _MOST_DIMENSIONS) if is_wide else numbers, labels
        # Rounded values are no more exact than their step, so a side that shares one is not infinitely likely.
        steps = [np.diff(np.unique(values)).min(initial=1.0) for values in self.numbers.T]
        self.floor = np.diag(np.square(steps) / 12 + 1e-6)

    def bic(self, left: Bools) -> float:
        """Of the two sides, or of one group if every row is on the left."""
        densities = [self.log_density(members) for members in (left, ~left) if members.any()]
        width = self.numbers.shape[1]
        each = width * (width + 3) / 2 + sum(int(codes.max()) for codes in self.labels) + 1
        return float(
            -2 * np.logaddexp.reduce(densities).sum() + (len(densities) * each - 1) * np.log(len(left))
        )

    def log_density(self, members: Bools) -> Floats:
        """Of every row in the members' group, times that group's share."""
        size = np.count_nonzero(members)
        centred = self.numbers - self.numbers[members].mean(axis=0)
        covariance = centred[members].T @ centred[members] / size + self.floor
        distances = ((centred @ np.linalg.inv(covariance)) * centred).sum(axis=1)
        density = np.log(size / len(members)) - (distances + np.linalg.slogdet(2 * np.pi * covariance)[1]) / 2
        for codes in self.labels:
            counts = np.bincount(codes[members], minlength=codes.max() + 1) + 0.5
            density += np.log(counts / counts.sum())[codes]
        return np.asarray(density)
