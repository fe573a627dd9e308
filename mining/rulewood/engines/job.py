"""What every engine is given, and what it gives back."""

import copy
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from rulewood.arrays import Bools, Floats, Ints, Map
from rulewood.base_set import Base
from rulewood.config import RulesConfig, Value, Wilson
from rulewood.dataset import Dataset
from rulewood.engines.bounds import Stakes, settled
from rulewood.engines.directions import constraints_of
from rulewood.engines.limits import Limits
from rulewood.engines.missing_evidence import needs_evidence
from rulewood.engines.rows_left import rows_left
from rulewood.engines.worth import Worth
from rulewood.frames.features import Feature
from rulewood.frames.targets import NO_LABEL
from rulewood.rules import Columns, Condition, Interval, Label, Metrics, Rule, RuleSet
from rulewood.rules.readable import with_readable_bounds
from rulewood.rules.ruleset import StopReason, fire_rules
from rulewood.scoring.metrics import Scorer
from rulewood.scoring.tally import tally_rows
from rulewood.scoring.truth import Side, decision_threshold, hit_values
from rulewood.search.business_splits import business_splits
from rulewood.search.constraints import Constraints
from rulewood.search.encoding import encode
from rulewood.search.kernels import Encoded
from rulewood.search.pool import Literals, SplitPool
from rulewood.search.sample import Sample, draw_class_sample, draw_sample
from rulewood.search.search import Search
from rulewood.search.splits import choose_splits
from rulewood.search.teacher import can_teach, taught_risk

# A model's decisions hold no noise, so they need less steadying than labels.
_TEACHER_SHARE = {"business": 0.7, "model": 0.55}
# Three standard errors. A later rule is the best of thousands on the rows that are left, so less is often chance.
_LATER_RULES = Wilson(alpha=0.00135)


@dataclass(frozen=True)
class Proposal:
    """An engine's rules in rank order, without numbers."""

    rules: tuple[Rule, ...]
    ordered: bool
    stopped: StopReason | None = None
    empty_reason: str | None = None
    score_cutoff: int | None = None
    score_bands: tuple[int, ...] = ()
    origins: tuple[int | None, ...] | None = None
    """For an improved book: each rule's place in the old one, or None if it is added."""


class NothingToSearch(Exception):
    """No rule can exist, for the reason given. That is a result, not a failure."""


class Job:
    """The Train rows for one class, or with None for all, prepared once for the engines of a call.

    It holds no Test row.
    """

    def __init__(
        self,
        dataset: Dataset,
        config: RulesConfig,
        target_class: Label | None,
        each: Map = map,
        base: Base | None = None,
    ) -> None:
        self.base, self._days, self._whole = base, dataset.train.days, None
        if base and base.purpose == "on_top_of":
            self._whole = Side(dataset.train, target_class, dataset.classes).truth(config, None)
            dataset = rows_left(dataset, config, base.ruleset)
        self.route, self._dataset = dataset.route, replace(dataset, test=None)
        self.config, self.target_class, self.classes, self.each = config, target_class, dataset.classes, each
        train = Side(dataset.train, target_class, dataset.classes, dataset.group_column)
        self.train = train.oriented()
        turned = (f"The model's output is lower on {target_class!r}, so its score is minus that output.",)
        self.threshold, notes = decision_threshold(self.train, config)
        self.notes = turned + notes if self.train.score_sign < 0 else notes
        self.truth = self.train.truth(config, self.threshold)
        self._features, self._split_source = dataset.features, dataset.split_source
        ids = dataset.train.row_ids
        self.row_ids: Ints = np.arange(len(dataset.train.frame)) if ids is None else ids
        """Each Train row's `row_id` in a workspace, or else its position."""

    @property
    def features(self) -> tuple[Feature, ...]:
        """The columns that rules may use. Sampling weights often tell the class, so never theirs."""
        barred = {*self.config.exclude_columns, self.config.value.weight_column}
        return tuple(each for each in self._features if each.name not in barred)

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
            left = "" if self._whole is None else " that the set in force leaves"
            raise NothingToSearch(
                f"{'Every' if 1 in counted else 'No'} Train row{left} {verb} {self.target_class!r}."
            )
        return draw_sample(self.outcome, weight, probabilities, growth)

    @cached_property
    def search_rows(self) -> Columns:
        return self.train.columns.take(self.sample.positions)

    @cached_property
    def target(self) -> Floats:
        """What the search fits: the sample's target, steadied by a teacher where one of two classes has few rows."""
        sample = self.sample
        is_binary = sample.target.ndim == 1 or len(self.classes) == 2
        # On what a set leaves, the teacher would take a small new pocket for noise.
        smooths = self.config.growth.smooth and self._whole is None
        if not (smooths and is_binary and can_teach(sample.label)):
            return sample.target
        risk = taught_risk(self.start_search(), sample.label, self.mass)
        risk = risk if sample.target.ndim == 1 else np.column_stack([1 - risk, risk])
        return sample.target + _TEACHER_SHARE[self.config.kind] * (risk - sample.target)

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
    def worth(self) -> Worth:
        """What flagging each search row brings: a positive, or money when value is sought."""
        label, value = self.sample.label, self.config.value
        if not self.seeks_value:
            return Worth.of(self.target, label, self.mass)
        if_positive = hit_values(self.train.columns, self.truth.label, value)[self.sample.positions]
        worth = Worth.of(self.target, label, self.mass, if_positive, value.cost_per_fp)
        if not (worth.expected > 0).any() or not (worth.observed > 0).any():
            raise NothingToSearch("No Train row is worth more than flagging it costs.")
        return worth

    @cached_property
    def limits(self) -> Limits:
        return Limits(self.config.value, self.truth, self._days, self._whole)

    def with_value(self, value: Value) -> "Job":
        """The same job under other limits. It shares all that has been prepared so far."""
        return self.with_config(self.config.model_copy(update={"value": value}))

    def with_config(self, config: RulesConfig) -> "Job":
        """The same job under settings that differ only in their limits and gates."""
        other = copy.copy(self)
        other.config = config
        vars(other).pop("limits", None)
        return other

    def with_target(self, target: Floats) -> "Job":
        """The same job with another target for the search. Its gates and constraints still read the labels."""
        other = copy.copy(self)
        vars(other)["target"] = target
        vars(other).pop("worth", None)
        return other

    def on_top_of(self, in_force: RuleSet) -> "Job":
        """A job with the same settings, on the rows that a set leaves."""
        return Job(self._dataset, self.config, self.target_class, self.each, Base("on_top_of", in_force))

    @property
    def follows_the_rows(self) -> bool:
        """Whether bounds and the side for a missing value come from the Train rows, and not from the model."""
        return needs_evidence(self.config)

    @cached_property
    def _pool(self) -> SplitPool:
        self._check_not_only_series()
        config = self.config
        if self._split_source is None:
            return self._pool_of_rows()
        pool = choose_splits(
            self._split_source,
            config.max_trees,
            config.exclude_columns,
            config.max_conditions,
            self.target_class,
        )
        if self.follows_the_rows:
            least = config.acceptance.min_support
            pool = business_splits(pool, self.plain_features, self.search_rows, self.sample, least, self.each)
        if not pool.axes:
            outside = " outside exclude_columns" if config.exclude_columns else ""
            raise NothingToSearch(f"The model's trees have no split{outside} to build a rule from.")
        return pool

    def _pool_of_rows(self) -> SplitPool:
        least = self.config.acceptance.min_support
        pool = business_splits(None, self.plain_features, self.search_rows, self.sample, least, self.each)
        if not pool.axes:
            raise NothingToSearch("No column that a rule may read varies among these rows.")
        return pool

    @cached_property
    def _encoded(self) -> Encoded:
        return encode(self._pool, self.search_rows, self.each)

    def deadline(self) -> float:
        """Give the `time.monotonic` at which an engine that starts now must stop."""
        return time.monotonic() + (self.config.budget.time_budget_s or np.inf)

    @property
    def rules_before_default(self) -> int:
        """The default counts as one of a list's rules, but never as its only one."""
        return max(self.config.most_rules("all_class") - 1, 1)

    def rows_behind(self, sampled_labels: Ints) -> Floats:
        """How many Train rows each row of a sample by class stands for, whatever their weights."""
        counted = self.outcome[self.truth.full_weight > 0]
        return np.asarray(np.bincount(counted)[sampled_labels] / np.bincount(sampled_labels)[sampled_labels])

    def start_search(self) -> Search:
        """Start a search with its own random numbers and budgets, so that no engine depends on another."""
        deadline = self.deadline()
        return Search(self._encoded, self._pool.paths, self.config, deadline)

    @cached_property
    def constraints(self) -> Constraints:
        """What `monotone` and `missing_never_helps` ask. Trends are of all Train rows, whatever set is in force."""
        truth = self._whole or self.truth
        hit = (truth.label if truth.decided is None else truth.decided) == 1
        return constraints_of(self.config, self.features, self.train.columns, hit * 1.0, truth.full_weight)

    def constrained(self, search: Search, sign: int = 1) -> Search:
        """The search among the literals that the constraints leave to a rule for the class, or with -1 against."""
        if not self.constraints:
            return search
        least = self.config.acceptance.min_support
        return search.only(
            self.constraints.allowed_literals(self._pool, self.search_rows, self.mass, least, sign)
        )

    def rule(self, literals: Literals, label: Label | None = None, *, sign: int = 1) -> Rule:
        """Turn literals into a rule. Only a job for all classes needs the `label`."""
        label = self.target_class if label is None else label
        assert label is not None
        rule = Rule(self._pool.conditions(literals), label)
        return self.constraints.with_safe_blanks(rule, sign) if self.config.missing_never_helps else rule

    def settled(self, rule: Rule, stakes: Stakes, allowed: Callable[[Rule], bool] | None = None) -> Rule:
        """The rule settled on the search rows, within the constraints."""
        return settled(rule, self.search_rows, stakes, allowed, keep_missing=self.config.missing_never_helps)

    def fires(self, rules: Sequence[Rule]) -> Bools:
        """Mark where the rules fire among all the labelled Train rows, shaped (rows, rules)."""
        return fire_rules(rules, self.train.columns, self.each) & self.truth.labelled[:, None]

    def flags(self, rules: Sequence[Rule]) -> Bools:
        """Mark the labelled Train rows on which any of the rules fires."""
        return np.asarray(self.fires(rules).any(axis=1))

    def readable(self, condition: Condition) -> Condition:
        if self.config.exact_bounds:
            return condition
        condition = with_readable_bounds(condition, self.train.columns)
        if self.follows_the_rows and isinstance(condition, Interval):
            return replace(condition, model_low=None, model_high=None)
        return condition

    def stands_out(self, added: Bools, *, is_first: bool) -> bool:
        """Whether a rule adds `min_support` Train rows, which have the outcome clearly more often than all do."""
        is_strict = not is_first and self.config.kind == "business"
        metrics = self.measure(added, _LATER_RULES if is_strict else None)
        enough = metrics.support >= self.config.acceptance.min_support
        return enough and (metrics.precision_lower or 0) > (metrics.base_rate or 0)

    def measure(self, fired: Bools, wilson: Wilson | None = None) -> Metrics:
        """Measure the fired rows against the outcome, on all Train rows."""
        tally = tally_rows(fired[:, None], self.truth)
        return Scorer(tally, tally.outcome == 1, wilson or self.config.wilson).measure(tally.fired[:, 0])
