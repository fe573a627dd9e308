"""Sequential covering and RIPPER as classifiers."""

from typing import ClassVar

from rulewood.learners.base import DEFAULTS
from rulewood.learners.lists import ListClassifier


class SequentialCoveringClassifier(ListClassifier):
    """For each class from the rarest up: learn a rule, remove its rows, and repeat. Nothing is pruned.

    Args:
        grow_measure, beam_width, prior_rows, grow_thresholds, max_rules, max_conditions: The settings of these
            names.
        min_support, max_search_rows, weigh_up_rare_classes: The settings of these names.
        random_state: The seed of the search.

    Example:
        >>> from rulewood.learners import SequentialCoveringClassifier
        >>> SequentialCoveringClassifier(min_support=50).fit(X_train, y_train).score(X_test, y_test) > 0.87
        True
    """

    _fixed: ClassVar = {"engine": "ripper", "reduced_error_pruning": False}

    def __init__(
        self,
        *,
        grow_measure: str = DEFAULTS.ripper.grow_measure,
        beam_width: int = DEFAULTS.ripper.beam_width,
        prior_rows: float = DEFAULTS.ripper.prior_rows,
        grow_thresholds: int = DEFAULTS.ripper.grow_thresholds,
        # Unpruned rules are small, and as few as the engine allows would miss most of a class.
        max_rules: int = 200,
        max_conditions: int = DEFAULTS.max_conditions,
        min_support: int = DEFAULTS.acceptance.min_support,
        max_search_rows: int = DEFAULTS.growth.max_search_rows,
        weigh_up_rare_classes: bool = DEFAULTS.growth.weigh_up_rare_classes,
        random_state: int = DEFAULTS.growth.seed,
    ) -> None:
        self.grow_measure = grow_measure
        self.beam_width = beam_width
        self.prior_rows = prior_rows
        self.grow_thresholds = grow_thresholds
        self.max_rules = max_rules
        self.max_conditions = max_conditions
        self.min_support = min_support
        self.max_search_rows = max_search_rows
        self.weigh_up_rare_classes = weigh_up_rare_classes
        self.random_state = random_state


class RipperClassifier(ListClassifier):
    """Cohen's RIPPER: each rule grows on two thirds of the rows left, and is pruned on the others.

    Args:
        optimisation_passes, slack_bits, grow_thresholds, max_rules, max_conditions: The settings of these names.
        min_support, max_search_rows, weigh_up_rare_classes: The settings of these names.
        random_state: The seed of the search.

    Example:
        >>> from rulewood.learners import RipperClassifier
        >>> RipperClassifier().fit(X_train, y_train).score(X_test, y_test) > 0.87
        True
    """

    _fixed: ClassVar = {"engine": "ripper", "reduced_error_pruning": True}

    def __init__(
        self,
        *,
        optimisation_passes: int = DEFAULTS.ripper.optimisation_passes,
        slack_bits: float = DEFAULTS.ripper.slack_bits,
        grow_thresholds: int = DEFAULTS.ripper.grow_thresholds,
        max_rules: int | None = DEFAULTS.max_rules,
        max_conditions: int = DEFAULTS.max_conditions,
        min_support: int = DEFAULTS.acceptance.min_support,
        max_search_rows: int = DEFAULTS.growth.max_search_rows,
        weigh_up_rare_classes: bool = DEFAULTS.growth.weigh_up_rare_classes,
        random_state: int = DEFAULTS.growth.seed,
    ) -> None:
        self.optimisation_passes = optimisation_passes
        self.slack_bits = slack_bits
        self.grow_thresholds = grow_thresholds
        self.max_rules = max_rules
        self.max_conditions = max_conditions
        self.min_support = min_support
        self.max_search_rows = max_search_rows
        self.weigh_up_rare_classes = weigh_up_rare_classes
        self.random_state = random_state
