"""Fast evidential rule learning, as a classifier."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from rulewood.arrays import Bools, Floats
from rulewood.engines import Job, Proposal
from rulewood.engines.fuzzy.engine import tree_and_list
from rulewood.engines.fuzzy.terms import Term
from rulewood.engines.fuzzy.tree import strengths
from rulewood.errors import RulewoodError, listing
from rulewood.learners.base import DEFAULTS, RuleClassifier
from rulewood.learners.weights import weighted, with_weights
from rulewood.mine import mine_with
from rulewood.rules import Columns, Fuzzy, Rule
from rulewood.rules.evidence import Evidence, combine_evidence


class FERLClassifier(RuleClassifier):
    """A greedy tree of fuzzy rules, which vote for a class and say how much they do not know.

    In every method a missing value, or a False in `observed_mask`, is unobserved. Once it is fitted, `nodes_`
    holds a rule for each node, and `ruleset_` the rules as a first-match list.

    Args:
        max_rules: The most rules in `ruleset_`.
        max_depth: The most conditions in a rule.
        fuzzy_partitions: Your own terms, as `{column: {term: the four corners of a trapezoid}}`.
        discount: The k by which a rule of s rows keeps s / (s + k) of its evidence.
        split_mode, partition, n_partitions, overlap_frac, learned_width, learned_n_boot: The settings of these
            names.
        min_improvement, patience, ccp_alpha, weigh_up_rare_classes: The settings of these names.
        random_state: The seed of the search.

    Example:
        >>> from rulewood.learners import FERLClassifier
        >>> model = FERLClassifier(discount=5).fit(X_train, y_train)
        >>> pignistic, belief, plausibility, ignorance = model.predict_credal(X_test)
        >>> belief.shape, bool((belief < plausibility).all())
        ((3000, 2), True)
    """

    _setting_of = (("max_depth", "max_conditions"), ("fuzzy_partitions", None), ("discount", None))

    def __init__(
        self,
        *,
        max_rules: int | None = DEFAULTS.max_rules,
        max_depth: int = DEFAULTS.max_conditions,
        split_mode: str = DEFAULTS.fuzzy.split_mode,
        partition: str = DEFAULTS.fuzzy.partition,
        n_partitions: int = DEFAULTS.fuzzy.n_partitions,
        overlap_frac: float = DEFAULTS.fuzzy.overlap_frac,
        fuzzy_partitions: Mapping[str, Mapping[str, Sequence[float]]] | None = None,
        learned_width: str | float = DEFAULTS.fuzzy.learned_width,
        learned_n_boot: int = DEFAULTS.fuzzy.learned_n_boot,
        min_improvement: float = DEFAULTS.fuzzy.min_improvement,
        patience: int = DEFAULTS.fuzzy.patience,
        ccp_alpha: float = DEFAULTS.fuzzy.ccp_alpha,
        discount: float = 0.0,
        weigh_up_rare_classes: bool = DEFAULTS.growth.weigh_up_rare_classes,
        random_state: int = DEFAULTS.growth.seed,
    ) -> None:
        self.max_rules = max_rules
        self.max_depth = max_depth
        self.split_mode = split_mode
        self.partition = partition
        self.n_partitions = n_partitions
        self.overlap_frac = overlap_frac
        self.fuzzy_partitions = fuzzy_partitions
        self.learned_width = learned_width
        self.learned_n_boot = learned_n_boot
        self.min_improvement = min_improvement
        self.patience = patience
        self.ccp_alpha = ccp_alpha
        self.discount = discount
        self.weigh_up_rare_classes = weigh_up_rare_classes
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the fuzzy tree from a table or array `X`, its classes `y` and any weights of its rows."""
        X, y, weights = weighted(X, y, sample_weight)
        frame = self._fit_rows(X)
        classes, labels = self._fit_labels(frame, y)
        config = self._config(engine="ferl")
        _check_discount(self.discount)

        def propose(job: Job) -> Proposal:
            self.tree_, proposal = tree_and_list(job, self._given_terms())
            return proposal

        self.ruleset_ = mine_with(*with_weights(self._dataset(frame, labels), config, weights), propose)
        tree, self.fuzzy_partitions_ = self.tree_, self.tree_.partitions
        names = tuple(self._columns)
        self.nodes_: tuple[Rule, ...] = tuple(
            replace(tree.rule(path, shares, classes), array_columns=names)
            for path, shares in zip(tree.paths, tree.shares, strict=True)
        )
        return self

    def predict(self, X: Any, observed_mask: Any = None) -> NDArray[Any]:
        """The class with the largest share of `predict_proba`."""
        probabilities = self.predict_proba(X, observed_mask)
        return np.asarray(self.classes_[probabilities.argmax(axis=1)])

    def predict_proba(self, X: Any, observed_mask: Any = None) -> Floats:
        """The soft vote of all nodes, or the Train class shares where none fires."""
        columns = self._observed(X, observed_mask)
        return self.tree_.probabilities(columns)

    def predict_ds(
        self,
        X: Any,
        observed_mask: Any = None,
        leaves_only: bool | None = False,
        discount: float | None = None,
    ) -> Evidence:
        """Dempster's combination of the nodes. `discount` replaces the estimator's own."""
        fired, shares = self.node_activation_matrix(X, observed_mask)
        discount = self.discount if discount is None else discount
        _check_discount(discount)
        nodes = self.tree_.evidence_nodes(leaves_only)
        sizes = self.tree_.sizes[nodes]
        return combine_evidence(fired[:, nodes], shares[nodes], sizes / (sizes + discount))

    def predict_credal(self, X: Any, observed_mask: Any = None, leaves_only: bool | None = None) -> Evidence:
        """Pignistic probability, belief, plausibility and ignorance. Learned splits default to leaves only."""
        return self.predict_ds(X, observed_mask, leaves_only)

    def predict_set(self, X: Any, observed_mask: Any = None, leaves_only: bool | None = None) -> Bools:
        """For each row and class, whether its plausibility reaches the largest belief."""
        evidence = self.predict_credal(X, observed_mask, leaves_only)
        return np.asarray(evidence.plausibility >= evidence.belief.max(axis=1, keepdims=True) - 1e-12)

    def node_activation_matrix(self, X: Any, observed_mask: Any = None) -> tuple[Floats, Floats]:
        """The strengths of `nodes_`, shaped (rows, nodes), and their class shares, (nodes, classes)."""
        columns = self._observed(X, observed_mask)
        return strengths(self.tree_.paths, columns), self.tree_.shares.copy()

    def n_rules(self) -> int:
        """The number of leaves."""
        check_is_fitted(self)
        return int(self.tree_.is_leaf.sum())

    def get_tree_stats(self) -> dict[str, int]:
        """Counts of the tree's parts. The root, which has no condition, is not among them."""
        n_leaves, paths = self.n_rules(), self.tree_.paths
        return {
            "n_nodes": len(paths),
            "n_leaves": n_leaves,
            "n_internal": len(paths) - n_leaves,
            "depth": max(map(len, paths), default=0),
            "n_columns": len({path[-1].column for path in paths}),
        }

    def print_tree(self) -> str:
        """The tree as text, a node a line."""
        check_is_fitted(self)
        return "\n".join(self._lines())

    def _lines(self) -> list[str]:
        return ["(all rows)"] + [
            f"{'  ' * len(node.conditions)}{node.conditions[-1]} -> {node.target_class} "
            f"({shares.max():.0%} of {size:,.1f} rows)"
            for node, shares, size in zip(self.nodes_, self.tree_.shares, self.tree_.sizes, strict=True)
        ]

    def _observed(self, X: Any, observed_mask: Any) -> Columns:
        frame = self._rows(X)
        if observed_mask is None:
            return Columns(frame)
        names = getattr(observed_mask, "columns", self._columns)
        mask = np.asarray(observed_mask)
        if mask.shape != frame.shape or not np.isin(mask, (0, 1)).all():
            raise RulewoodError(f"observed_mask must hold True or False in the shape of X, {frame.shape}.")
        if hasattr(self, "feature_names_in_") and list(names) != self._columns:
            raise RulewoodError(f"observed_mask must have the columns {listing(self._columns)}, in order.")
        return Columns(frame[self._columns].where(mask.astype(np.bool_)))

    def _given_terms(self) -> dict[str, tuple[Term, ...]]:
        if self.fuzzy_partitions is None:
            return {}
        if self.split_mode == "learned":
            raise RulewoodError("Learned splits make their own terms. Use split_mode='fixed' with yours.")
        numeric = [feature.name for feature in self._features if feature.kind == "number"]
        try:
            given: dict[str, tuple[Term, ...]] = {
                column: tuple(Fuzzy(column, name, _corners(at), 1 / len(terms)) for name, at in terms.items())
                for column, terms in self.fuzzy_partitions.items()
            }
        except (AttributeError, TypeError, ValueError):
            raise RulewoodError(
                "fuzzy_partitions must map columns to terms, each with four rising corners, "
                "such as {'age': {'young': (-inf, -inf, 25, 40)}}."
            ) from None
        if unknown := [column for column in given if column not in numeric]:
            raise RulewoodError(
                f"fuzzy_partitions names {listing(unknown)}, but the columns of numbers are {listing(numeric)}."
            )
        return given


def _corners(given: Sequence[float]) -> tuple[float, float, float, float]:
    a, b, c, d = map(float, given)
    if not a <= b <= c <= d:
        raise ValueError(given)
    return a, b, c, d


def _check_discount(discount: Any) -> None:
    if not isinstance(discount, int | float | np.number) or not 0 <= discount < np.inf:
        raise RulewoodError(f"discount={discount!r} is not allowed. Give a number of rows, 0 or more.")
