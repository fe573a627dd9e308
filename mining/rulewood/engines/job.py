"""What every engine is given, and what it gives back."""

import time
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rulewood.arrays import Bools, Floats
from rulewood.config import RulesConfig
from rulewood.dataset import Dataset
from rulewood.rules import Condition, Label, Metrics, Rule
from rulewood.rules.readable import with_readable_bounds
from rulewood.rules.ruleset import StopReason
from rulewood.scoring.metrics import Scorer
from rulewood.scoring.tally import tally_rows
from rulewood.scoring.truth import Side, decision_threshold
from rulewood.search.encoding import Literals, Vocabulary, encode
from rulewood.search.kernels import Encoded
from rulewood.search.sample import Sample, draw_sample
from rulewood.search.search import Map, Search
from rulewood.search.splits import SplitPool, choose_splits


@dataclass(frozen=True)
class Proposal:
    """An engine's rules in rank order, without numbers."""

    rules: tuple[Rule, ...]
    ordered: bool
    stopped: StopReason | None = None
    empty_reason: str | None = None


class NothingToSearch(Exception):
    """No rule can exist, for the reason given. That is a result, not a failure."""


class Job:
    """The Train rows of one class, prepared once for all the engines of a call. It holds no Test row."""

    def __init__(self, dataset: Dataset, config: RulesConfig, target_class: Label, each: Map = map) -> None:
        self.config, self.target_class, self.each = config, target_class, each
        self.train = Side(dataset, dataset.train, target_class)
        self.threshold, self.notes = decision_threshold(self.train, config)
        self.truth = self.train.truth(config, self.threshold)
        self._ensemble = dataset.ensemble

    @property
    def outcome(self) -> Bools:
        """What the rules are to find: the class, or for kind `model` the model's decisions."""
        return self.truth.positive if self.truth.decided is None else self.truth.decided & self.truth.labelled

    @cached_property
    def sample(self) -> Sample:
        found = int(self.outcome.sum())
        if found in (0, int(self.truth.labelled.sum())):
            verb = "has the class" if self.truth.decided is None else "is flagged by the model as"
            raise NothingToSearch(f"{'Every' if found else 'No'} Train row {verb} {self.target_class!r}.")
        learn_from_model = self.truth.decided is None and self.train.has_probabilities
        probabilities = self.train.scores_at if learn_from_model else None
        return draw_sample(self.outcome, self.truth.labelled, probabilities, self.config.growth)

    @cached_property
    def mass(self) -> Floats:
        """Each search row's weight, in Train rows."""
        return self.sample.stands_for

    @cached_property
    def base_rate(self) -> float:
        return float(np.average(self.sample.target, weights=self.mass))

    @cached_property
    def _pool(self) -> SplitPool:
        config = self.config
        pool = choose_splits(self._ensemble, config.max_trees, config.exclude_columns, config.max_conditions)
        if not pool.axes:
            outside = " outside exclude_columns" if config.exclude_columns else ""
            raise NothingToSearch(f"The model's trees have no split{outside} to build a rule from.")
        return pool

    @cached_property
    def _encoding(self) -> tuple[Encoded, Vocabulary]:
        return encode(self._ensemble, self._pool, self.train.columns, self.sample, self.each)

    def start_search(self) -> Search:
        """A search with its own random numbers and budgets, so that no engine depends on another."""
        seconds = self.config.budget.time_budget_s
        deadline = time.monotonic() + (np.inf if seconds is None else seconds)
        return Search(self._encoding[0], self._pool.paths, self.config, deadline, self.each)

    def rule(self, literals: Literals) -> Rule:
        """The rule for some literals, with the model's bounds."""
        return Rule(self._encoding[1].conditions(literals), self.target_class)

    def readable(self, condition: Condition) -> Condition:
        return condition if self.config.exact_bounds else with_readable_bounds(condition, self.train.columns)

    def measure(self, fired: Bools) -> Metrics:
        """Exact numbers against the outcome, on all Train rows."""
        tally = tally_rows(fired[:, None], self.truth)
        outcome = tally.positive if tally.decided is None else tally.decided
        return Scorer(tally, outcome, self.config.wilson).measure(tally.fired[:, 0])
