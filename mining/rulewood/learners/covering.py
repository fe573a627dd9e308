"""Sequential covering and RIPPER as classifiers."""

from typing import Any, ClassVar, Self

from rulewood.learners.lists import ListClassifier


class _CoveringClassifier(ListClassifier):
    _prunes: ClassVar[bool]

    def fit(self, X: Any, y: Any) -> Self:
        frame = self._fit_rows(X)
        classes, labels = self._fit_labels(frame, y)
        config = self._config(
            engine="ripper",
            reduced_error_pruning=self._prunes,
            max_candidates=None,
            weigh_up_rare_classes=False,
        )
        self.ruleset_ = self._learn(frame, labels, config)
        self._count_classes(X, classes, labels)
        return self


class SequentialCoveringClassifier(_CoveringClassifier):
    """For each class from the rarest up: learn a rule, remove its rows, and repeat. Nothing is pruned.

    A rule grows by `grow_measure`: "foil_gain", "accuracy", "laplace", or "m_estimate" with `prior_rows` as
    its m. The best `beam_width` partial rules are kept at each step.
    """

    _prunes = False

    def __init__(
        self,
        *,
        grow_measure: str = "foil_gain",
        beam_width: int = 1,
        prior_rows: float = 10.0,
        grow_thresholds: int = 64,
        max_rules: int = 200,
        max_conditions: int = 12,
        min_support: int = 1,
        max_search_rows: int = 100_000,
        random_state: int = 0,
    ) -> None:
        self.grow_measure = grow_measure
        self.beam_width = beam_width
        self.prior_rows = prior_rows
        self.grow_thresholds = grow_thresholds
        self.max_rules = max_rules
        self.max_conditions = max_conditions
        self.min_support = min_support
        self.max_search_rows = max_search_rows
        self.random_state = random_state


class RipperClassifier(_CoveringClassifier):
    """Cohen's RIPPER: each rule grows on two thirds of the rows left, and is pruned on the others.

    A class gets rules until its description is `slack_bits` longer than the shortest so far. Each of
    `optimisation_passes` then tries a replacement and a revision of every rule.
    """

    _prunes = True

    def __init__(
        self,
        *,
        optimisation_passes: int = 2,
        slack_bits: float = 64.0,
        grow_thresholds: int = 64,
        max_rules: int = 200,
        max_conditions: int = 12,
        min_support: int = 1,
        max_search_rows: int = 100_000,
        random_state: int = 0,
    ) -> None:
        self.optimisation_passes = optimisation_passes
        self.slack_bits = slack_bits
        self.grow_thresholds = grow_thresholds
        self.max_rules = max_rules
        self.max_conditions = max_conditions
        self.min_support = min_support
        self.max_search_rows = max_search_rows
        self.random_state = random_state
