"""A fitted fuzzy tree: how its nodes fire and vote, and its rules as a list."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from rulewood.arrays import Bools, Floats, Ints
from rulewood.engines.fuzzy.terms import Term
from rulewood.engines.missing_evidence import on_evidence
from rulewood.rules import Columns, Label, Rule
from rulewood.rules.ruleset import fire_rules

Path = tuple[Term, ...]


@dataclass(frozen=True, eq=False)
class FuzzyTree:
    paths: tuple[Path, ...]
    """Every node but the root, depth first."""
    shares: Floats
    """The class shares of each node, shaped (nodes, classes)."""
    sizes: Floats
    """Each node's fuzzy count of Train rows."""
    prior: Floats
    precedence: Ints
    """The classes in the order in which they win ties: the commonest first, then the first seen."""
    partitions: dict[str, tuple[Term, ...]]
    learned: bool
    out_of_time: bool

    @property
    def is_leaf(self) -> Bools:
        parents = {path[:-1] for path in self.paths}
        return np.array([path not in parents for path in self.paths], dtype=np.bool_)

    def evidence_nodes(self, leaves_only: bool | None = None) -> Ints:
        """Choose the nodes that give evidence. Learned splits nest so closely that by default only leaves do."""
        leaves_only = self.learned if leaves_only is None else leaves_only
        return np.flatnonzero(self.is_leaf | (not leaves_only))

    def probabilities(self, columns: Columns) -> Floats:
        """The normalised vote of all nodes, or the prior where none fires."""
        votes = np.zeros((len(columns), len(self.prior)))
        for strength, shares in zip(strengths(self.paths, columns).T, self.shares, strict=True):
            votes += strength[:, None] * shares
        votes[~votes.any(axis=1)] = self.prior
        votes /= votes[:, self.precedence].sum(axis=1, keepdims=True)
        # The last bit breaks ties, so that the largest probability is always that of the predicted class.
        winners = self.winner(votes)
        tied = np.flatnonzero(votes.argmax(axis=1) != winners)
        votes[tied, winners[tied]] = np.nextafter(votes[tied, winners[tied]], 1)
        return votes

    def winner(self, votes: Floats) -> Ints:
        return np.asarray(self.precedence[votes[..., self.precedence].argmax(axis=-1)])

    def rule(self, path: Path, shares: Floats, classes: Sequence[Label]) -> Rule:
        named = tuple(zip(classes, shares.tolist(), strict=True))
        return Rule(path, classes[int(self.winner(shares))], class_shares=named)

    def rule_list(
        self,
        columns: Columns,
        labels: Ints,
        weight: Floats,
        classes: Sequence[Label],
        needs_evidence: bool = True,
    ) -> tuple[Rule, ...]:
        """List the evidence nodes that fire on these rows, the most precise first, then a default for the rest.

        With `needs_evidence`, a missing value fires a rule only where these rows support that.
        """
        ranked = []
        for node in self.evidence_nodes():
            rule = self.rule(self.paths[node], self.shares[node], classes)
            fired = rule.fires(columns)
            if not fired.any():
                continue
            if needs_evidence and (supported := on_evidence([rule], columns, labels, classes)) != [rule]:
                if not supported:
                    continue
                mass = np.bincount(labels, weight * supported[0].strength(columns), len(classes))
                rule = self.rule(cast(Path, supported[0].conditions), mass / mass.sum(), classes)
                fired = rule.fires(columns)
            counts = np.bincount(labels[fired], weight[fired], len(classes))
            right = counts[classes.index(rule.target_class)]
            ranked.append((right / counts.sum() if right else 0.0, right, rule))
        ranked.sort(key=lambda entry: entry[:2], reverse=True)
        rules = [rule for *_, rule in ranked]
        left = ~fire_rules(rules, columns).any(axis=1)
        counts = np.bincount(labels[left], weight[left], len(classes))
        default = self.rule((), counts / counts.sum() if counts.any() else self.prior, classes)
        return (*rules, default)


def strengths(paths: Sequence[Path], columns: Columns) -> Floats:
    """How strongly each node fires, shaped (rows, nodes). Parents must come before their children."""
    matrix = np.empty((len(paths), len(columns)))
    places = {path: place for place, path in enumerate(paths)}
    for place, path in enumerate(paths):
        matrix[place] = path[-1].membership(columns)
        if len(path) > 1:
            matrix[place] *= matrix[places[path[:-1]]]
    return matrix.T
