"""Growing a fuzzy tree: each step adds the child that most raises the accuracy of the whole tree's vote."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.sparse import csc_array

from rulewood.arrays import Bools, Floats, Ints
from rulewood.config import RulesConfig
from rulewood.engines.fuzzy.kernels import class_masses, vote_gains
from rulewood.engines.fuzzy.terms import Term, label_pairs, partition, ramps
from rulewood.engines.fuzzy.tree import FuzzyTree, Path, strengths
from rulewood.frames.features import Feature
from rulewood.rules import Columns, FuzzyLabel

_MOST_SEARCH_ROWS = 50_000
# Every row's membership in every term is held at once, so a wide table is searched on fewer rows.
_MOST_SEARCH_CELLS = 5_000_000
_LEAST_SEARCH_ROWS = 2_000
# Up to this many leaves a step may lose accuracy, since a first rule often needs a second to answer it.
_LEAVES_ON_CREDIT = 3


def fit_tree(
    features: Sequence[Feature],
    columns: Columns,
    labels: Ints,
    weight: Floats,
    n_classes: int,
    config: RulesConfig,
    deadline: float,
    given: Mapping[str, tuple[Term, ...]] | None = None,
    most_rules: float = math.inf,
) -> FuzzyTree:
    """Fit rows that all have a label and a positive weight. `given` replaces those columns' partitions."""
    totals = np.bincount(labels, weight, n_classes)
    first_seen = np.full(n_classes, len(labels))
    np.minimum.at(first_seen, labels, np.arange(len(labels)))
    precedence = np.lexsort((first_seen, -totals))
    random = np.random.default_rng(config.growth.seed)
    picked = np.arange(len(labels))
    most_rows = min(_MOST_SEARCH_ROWS, max(_MOST_SEARCH_CELLS // max(len(features), 1), _LEAST_SEARCH_ROWS))
    if len(labels) > most_rows:
        picked = np.sort(random.choice(len(labels), most_rows, replace=False))
    # Coded by precedence, the search is the same whatever the classes are called, and a row with no vote
    # goes to the commonest class, as it does in prediction.
    sample, codes = columns.take(picked), np.argsort(precedence)[labels[picked]]
    partitions = {
        feature.name: (given or {}).get(feature.name) or partition(feature, sample, codes, config.fuzzy)
        for feature in features
    }
    grower = _Grower(partitions, sample, codes, weight[picked], n_classes, config, random)
    out_of_time = grower.grow(most_rules, deadline)
    grower.prune()
    paths = tuple(node.path for node in grower.root.descendants())
    fired = strengths(paths, columns)
    masses = np.array([np.bincount(labels, node * weight, n_classes) for node in fired.T])
    masses = masses.reshape(len(paths), n_classes)
    shares = masses / masses[:, precedence].sum(axis=1, keepdims=True)
    prior = totals / weight.sum()
    return FuzzyTree(
        paths, shares, fired.sum(axis=0), prior, precedence, partitions, grower.learned, out_of_time
    )


@dataclass(eq=False)
class _Candidates:
    """A node's possible children. All of this is independent of the votes, so it cannot go stale."""

    terms: list[Term]
    matrix: tuple[Ints, Ints, Floats]
    rows: Ints
    shares: Floats
    gini: Floats
    open: Bools


@dataclass(eq=False)
class _Node:
    path: Path
    strength: Floats
    shares: Floats
    children: list["_Node"] = field(default_factory=list)
    candidates: _Candidates | None = None

    def descendants(self) -> list["_Node"]:
        return [node for child in self.children for node in (child, *child.descendants())]

    @property
    def vote(self) -> Floats:
        return self.strength[:, None] * self.shares


class _Grower:
    def __init__(
        self,
        partitions: Mapping[str, tuple[Term, ...]],
        columns: Columns,
        labels: Ints,
        weight: Floats,
        n_classes: int,
        config: RulesConfig,
        random: np.random.Generator,
    ) -> None:
        self._partitions, self._columns, self._labels, self._weight = partitions, columns, labels, weight
        self._config, self._settings, self._random = config, config.fuzzy, random
        self.learned = config.fuzzy.split_mode == "learned"
        self.root = _Node((), np.ones(len(labels)), np.zeros(n_classes))
        self._votes = self.root.vote

    def grow(self, most_rules: float, deadline: float) -> bool:
        """Add children until a limit is met. True if that was the time."""
        stalled_steps = 0
        while True:
            nodes = self.root.descendants()
            n_leaves = sum(not node.children for node in nodes)
            after = max(n_leaves + 1, 1 + self.learned)
            n_rules = after if self.learned else len(nodes) + 1
            if after > self._config.most_rules("ferl") or n_rules > most_rules:
                return False
            options = []
            for node in (self.root, *nodes):
                if time.monotonic() > deadline:
                    return True
                if (option := self._best_child(node)) is not None:
                    options.append((*option, node))
            if not options:
                return False
            gain, _, place, parent = max(options, key=lambda option: option[:2])
            score = gain / (self._accuracy(self._votes) or 1)
            stalled_steps += score <= self._settings.min_improvement
            if stalled_steps >= self._settings.patience or (score < 0 and n_leaves > _LEAVES_ON_CREDIT):
                return False
            self._add(parent, place)

    def prune(self) -> None:
        """Cut the branch that adds least accuracy for each of its nodes, while that is below `ccp_alpha`."""
        while self._settings.ccp_alpha and self.root.children:
            nodes = [self.root, *self.root.descendants()]
            votes = sum((node.vote for node in nodes[1:]), self.root.vote)
            accuracy, options = self._accuracy(votes), []
            for parent in nodes:
                # Ramps come and go in pairs.
                for cut in [parent.children] if self.learned else [[child] for child in parent.children]:
                    if gone := {node for child in cut for node in (child, *child.descendants())}:
                        rest = votes - sum(node.vote for node in nodes if node in gone)
                        # What subtraction leaves of a removed vote is noise, and must not count as one.
                        loss = accuracy - self._accuracy(rest.round(12))
                        options.append((loss / len(gone), parent, cut))
            worth, parent, cut = min(options, key=lambda option: option[0])
            if worth >= self._settings.ccp_alpha:
                return
            parent.children = [child for child in parent.children if child not in cut]

    def _accuracy(self, votes: Floats) -> float:
        return float(self._weight @ (votes.argmax(axis=1) == self._labels) / self._weight.sum())

    def _best_child(self, node: _Node) -> tuple[float, float, int] | None:
        """Its gain in accuracy, its purity, and its place among the node's candidates."""
        if len(node.path) >= self._config.max_conditions or (self.learned and node.children):
            return None
        found = node.candidates = node.candidates or self._candidates(node)
        places = np.flatnonzero(found.open)
        if not len(places):
            return None
        gains = vote_gains(
            found.matrix, found.rows, node.strength, found.shares, self._votes, self._labels, self._weight
        )
        gains = (gains / self._weight.sum()).round(12)
        best = int(places[np.lexsort((found.gini[places], -gains[places]))[0]])
        return gains[best], -found.gini[best], best

    def _add(self, parent: _Node, place: int) -> None:
        found = parent.candidates
        assert found is not None
        for side in sorted((place, place ^ 1)) if self.learned else (place,):
            term = found.terms[side]
            strength = parent.strength * term.membership(self._columns)
            parent.children.append(_Node((*parent.path, term), strength, found.shares[side]))
            self._votes += parent.children[-1].vote
            found.open[side] = False
        if self.learned:
            parent.candidates = None

    def _candidates(self, node: _Node) -> _Candidates:
        mass = node.strength * self._weight
        rows = np.flatnonzero(mass)
        if self.learned:
            terms = self._learned_terms(rows, mass[rows])
            matrix = self._memberships(terms, rows)
        elif self.root.candidates:
            terms, matrix = self.root.candidates.terms, self.root.candidates.matrix
        else:
            terms = [term for of_column in self._partitions.values() for term in of_column]
            matrix = self._memberships(terms, rows)
        masses = class_masses(matrix, rows, mass, self._labels, (len(terms), len(node.shares)))
        sizes = masses.sum(axis=1)
        shares = masses / np.where(sizes > 0, sizes, 1)[:, None]
        is_open = (sizes > 0) & np.array([term not in node.path for term in terms], dtype=np.bool_)
        gini = 1 - (shares**2).sum(axis=1)
        if self.learned:
            is_open = is_open.reshape(-1, 2).all(axis=1).repeat(2)
            # Both sides are added, so a tie goes to the split that lowers the tree's impurity most.
            before = 1 - ((np.bincount(self._labels, mass) / mass.sum()) ** 2).sum()
            gini = (sizes * (gini - before)).reshape(-1, 2).sum(axis=1).repeat(2) / self._weight.sum()
        return _Candidates(terms, matrix, rows, shares, gini.round(12), is_open)

    def _learned_terms(self, rows: Ints, mass: Floats) -> list[Term]:
        """The two sides of each split, next to each other."""
        labels, settings = self._labels[rows], self._settings
        if (labels == labels[0]).all():
            return []
        draws = mass[None]
        if settings.learned_width == "bootstrap":
            counts = self._random.multinomial(len(rows), mass / mass.sum(), settings.learned_n_boot)
            draws = counts.astype(np.float64)
        terms: list[Term] = []
        for name, fixed in self._partitions.items():
            if crisp := [term for term in fixed if isinstance(term, FuzzyLabel)]:
                terms += label_pairs(crisp)
            elif fixed:
                terms += ramps(name, self._columns.numbers(name)[rows], labels, mass, draws, settings)
        return terms

    def _memberships(self, terms: Sequence[Term], rows: Ints) -> tuple[Ints, Ints, Floats]:
        columns = self._columns if len(rows) == len(self._labels) else self._columns.take(rows)
        members, degrees = [rows[:0]], [np.empty(0)]
        for term in terms:
            membership = term.membership(columns)
            inside = np.flatnonzero(membership > 0)
            members.append(rows[inside])
            degrees.append(membership[inside])
        by_term = np.concatenate(degrees), np.concatenate(members), np.cumsum([len(part) for part in members])
        matrix = csc_array(by_term, shape=(len(self._labels), len(terms))).tocsr()
        return matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32), matrix.data
