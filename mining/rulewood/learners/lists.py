"""What every classifier that is a first-match list shares."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulewood.arrays import Floats, Ints
from rulewood.learners.base import RuleClassifier
from rulewood.rules import Label


class ListClassifier(RuleClassifier):
    """The first rule of `ruleset_` that fires gives a row its class. The last rule is a default.

    Once fitted, `class_counts_` holds the classes of the Train rows that each rule decides, shaped
    (rules, classes), under any weights.
    """

    def _count_classes(
        self, X: Any, classes: tuple[Label, ...], labels: Ints, weights: Floats | None
    ) -> None:
        """The last step of `fit`, once `ruleset_` is set."""
        self._predicted = np.array([classes.index(rule.target_class) for rule in self.rules_])
        shape = len(self.rules_), len(classes)
        cells = np.ravel_multi_index((self._deciding(X), labels), shape)
        self.class_counts_ = np.bincount(cells, weights, shape[0] * shape[1]).reshape(shape)
        self._shares = np.array(list(map(shares_led_by, self.class_counts_, self._predicted)))

    def predict(self, X: Any) -> NDArray[Any]:
        deciding = self._deciding(X)
        return np.asarray(self.classes_[self._predicted[deciding]])

    def predict_proba(self, X: Any) -> Floats:
        """The Train class shares of each row's rule, levelled where the rule's class is not the commonest."""
        deciding = self._deciding(X)
        return np.asarray(self._shares[deciding])

    def _deciding(self, X: Any) -> Ints:
        rows = self._rows(X)
        return self.ruleset_.first_match(rows)


def shares_led_by(counts: Ints | Floats, leader: int) -> Floats:
    """The shares nearest to the observed ones in which `leader` is the largest.

    A metric that favours rare classes gives them rules where they are outnumbered. The leader is then pooled
    with the classes above it, as in isotonic regression.
    """
    shares = counts.astype(np.float64) if counts.any() else np.ones(len(counts))
    pool = [leader]
    for other in np.argsort(-shares):
        if other != leader and shares[other] > shares[pool].mean():
            pool.append(other)
    shares[pool] = shares[pool].mean()
    if np.count_nonzero(shares >= shares[leader]) > 1:
        shares[leader] *= 1 + 1e-9
    return np.asarray(shares / shares.sum())
