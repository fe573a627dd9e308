"""What every engine is given, and what it gives back."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from rulewood.arrays import Bools, Floats, Ints, Map
from rulewood.config import RulesConfig
from rulewood.dataset import Dataset
from rulewood.engines.limits import Limits
from rulewood.frames.features import Feature
from rulewood.frames.targets import NO_LABEL
from rulewood.rules import Condition, Label, Metrics, Rule
from rulewood.rules.readable import with_readable_bounds
from rulewood.rules.ruleset import StopReason, fire_rules
from rulewood.scoring.metrics import Scorer
from rulewood.scoring.tally import tally_rows
from rulewood.scoring.truth import Side, decision_threshold, hit_values
from rulewood.search.encoding import Literals, Vocabulary, encode
from rulewood.search.kernels import Encoded
from rulewood.search.sample import Sample, draw_class_sample, draw_sample
from rulewood.search.search import Search
from rulewood.search.splits import SplitPool, choose_splits


@dataclass(frozen=True)
class Proposal:
    """An engine's rules in rank order, without numbers."""

    rules: tuple[Rule, ...]
    ordered: bool
    stopped: StopReason | None = None
    empty_reason: str | None = None
    score_cutoff: int | None = None
    score_bands: tuple[int, ...] = ()


class NothingToSearch(Exception):
    """No rule can exist, for the reason given. That is a result, not a failure."""


class Job:
    """The Train rows for one class, or with None for all, prepared once for the engines of a call.

    It holds no Test row.
    """

    def __init__(
        self, dataset: Dataset, config: RulesConfig, target_class: Label | None, each: Map = map
    ) -> None:
        self.config, self.target_class, self.classes, self.each = config, target_class, dataset.classes, each
        self.train = Side.of(dataset, dataset.train, target_class)
        # A threshold that the caller gives is on the model's own output.
        turned = self.train.orient() if config.score_threshold is None else ()
        self.threshold, notes = decision_threshold(self.train, config)
        self.notes = turned + notes
        self.truth = self.train.truth(config, self.threshold)
        self._ensemble = dataset.ensemble
        ids = dataset.train.row_ids
        self.row_ids: Ints = np.arange(len(dataset.train.frame)) if ids is None else ids
        """Each Train row's `row_id` in a workspace, or else its position."""

    @property
    def features(self) -> tuple[Feature, ...]:
        """The columns that rules may use. Sampling weights often tell the class, so never theirs."""
        barred = {*self.config.exclude_columns, self.config.value.weight_column}
        return tuple(each for each in self._ensemble.features if each.name not in barred)

    @property
    def plain_features(self) -> tuple[Feature, ...]:
        """The features that are no series, for an engine that cannot read one."""
        self._check_not_only_series()
        return tuple(each for each in self.features if each.kind != "series")

    def _check_not_only_series(self) -> None:
        if {each.kind for each in self.features} == {"series"}:
            raise NothingToSearch("Every feature is a series, which only the engine 'stump_tree' reads.")

    @cached_property
    def outcome(self) -> Ints:
        """What the rules are to find: the labels, or for kind `model` the model's decisions."""
        truth = self.truth
        return truth.label if truth.decided is None else np.where(truth.labelled, truth.decided, NO_LABEL)

    @cached_property
    def sample(self) -> Sample:
        weight, growth = self.truth.weight, self.config.growth
        learn_from_model = self.truth.decided is None and self.train.has_probabilities
        probabilities = partial(self.train.scores_at, each=self.each) if learn_from_model else None
        if self.target_class is None:
            return draw_class_sample(self.outcome, len(self.classes), weight, probabilities, growth)
        counted = self.outcome if weight is None else self.outcome[weight > 0]
        if not (counted == 1).any() or not (counted == 0).any():
            verb = "has the class" if self.truth.decided is None else "is flagged by the model as"
            raise NothingToSearch(
                f"{'Every' if 1 in counted else 'No'} Train row {verb} {self.target_class!r}."
            )
        return draw_sample(self.outcome, weight, probabilities, growth)

    @property
    def mass(self) -> Floats:
        """Each search row's weight, in Train rows."""
        return self.sample.stands_for

    @property
    def seeks_value(self) -> bool:
        return (
            self.config.value.has_money
            and self.config.value.maximise_value
            and self.config.kind == "business"
        )

    @cached_property
    def worth(self) -> Floats:
        """What flagging each search row is expected to bring: its target, or money when value is sought."""
        target, value = self.sample.target, self.config.value
        if not self.seeks_value:
            return target
        if_positive = hit_values(self.train.columns, self.truth.label, value)[self.sample.positions]
        worth = target * if_positive - (1 - target) * value.cost_per_fp
        if not (worth > 0).any():
            raise NothingToSearch("No Train row is worth more than flagging it costs.")
        return worth

    @cached_property
    def limits(self) -> Limits:
        return Limits(self.config.value, self.truth)

    @cached_property
    def _pool(self) -> SplitPool:
        self._check_not_only_series()
        config = self.config
        pool = choose_splits(
            self._ensemble, config.max_trees, config.exclude_columns, config.max_conditions, self.target_class
        )
        if not pool.axes:
            outside = " outside exclude_columns" if config.exclude_columns else ""
            raise NothingToSearch(f"The model's trees have no split{outside} to build a rule from.")
        return pool

    @cached_property
    def _encoding(self) -> tuple[Encoded, Vocabulary]:
        return encode(self._ensemble, self._pool, self.train.columns, self.sample, self.each)

    def deadline(self) -> float:
        """When, by `time.monotonic`, an engine that starts now must stop."""
        return time.monotonic() + (self.config.budget.time_budget_s or np.inf)

    @property
    def rules_before_default(self) -> int:
        """The default counts as one of a list's rules, but never as its only one."""
        return max(self.config.max_rules - 1, 1)

    def rows_behind(self, sampled_labels: Ints) -> Floats:
        """How many Train rows each row of a sample by class stands for, whatever their weights."""
        counted = self.outcome[self.truth.full_weight > 0]
        return np.asarray(np.bincount(counted)[sampled_labels] / np.bincount(sampled_labels)[sampled_labels])

    def start_search(self) -> Search:
        """A search with its own random numbers and budgets, so that no engine depends on another."""
        deadline = self.deadline()
        return Search(self._encoding[0], self._pool.paths, self.config, deadline, self.each)

    def rule(self, literals: Literals, label: Label | None = None) -> Rule:
        """The rule for some literals, with the model's bounds. Only a job for all classes needs the `label`."""
        label = self.target_class if label is None else label
        assert label is not None
        return Rule(self._encoding[1].conditions(literals), label)

    def fires(self, rules: Sequence[Rule]) -> Bools:
        """Where the rules fire among all the labelled Train rows, shaped (rows, rules)."""
        return fire_rules(rules, self.train.columns, self.each) & self.truth.labelled[:, None]

    def readable(self, condition: Condition) -> Condition:
        return condition if self.config.exact_bounds else with_readable_bounds(condition, self.train.columns)

    def measure(self, fired: Bools) -> Metrics:
        """Exact numbers against the outcome, on all Train rows."""
        tally = tally_rows(fired[:, None], self.truth)
        return Scorer(tally, tally.outcome == 1, self.config.wilson).measure(tally.fired[:, 0])
