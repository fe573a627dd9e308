"""Running an engine for one class, and measuring what it proposes."""

import logging
from dataclasses import replace
from functools import cached_property, partial

from rulewood.arrays import Map
from rulewood.base_set import Base
from rulewood.cache import ID_DIGITS, Task
from rulewood.config import DESCRIBING_KINDS, LEARNER_ENGINES, RulesConfig
from rulewood.dataset import Dataset
from rulewood.engines import Job, Proposal, run_engine
from rulewood.engines.directions import held_to
from rulewood.engines.impact.engine import within_impact_limit
from rulewood.engines.trade_off import rerun, trade_off
from rulewood.fairness.measure import favourable_outcome, probe, with_figures, with_groups
from rulewood.hashing import content_hash
from rulewood.model_errors import error_search_config
from rulewood.review.changes import measure_changes
from rulewood.rules import Label, Rule, RuleSet
from rulewood.rules.fairness import LimitCost
from rulewood.scoring.additions import evaluate_on_top, followed_by
from rulewood.scoring.evaluate import RowCounter, evaluate
from rulewood.scoring.truth import Side

_log = logging.getLogger(__name__)


def with_days(ruleset: RuleSet, dataset: Dataset) -> RuleSet:
    if dataset.train.days is None:
        return ruleset
    train = ruleset.train and replace(ruleset.train, days=dataset.train.days)
    test = ruleset.test and replace(ruleset.test, days=dataset.test.days if dataset.test else None)
    return replace(ruleset, train=train, test=test)


def _mention_exclusions(reason: str | None, task: Task) -> str | None:
    if reason is None or not task.config.exclude_columns or task.engine in LEARNER_ENGINES:
        return reason
    return (
        f"{reason} The trees may lean on an excluded column, and then hold no splits for what stands in for it: "
        "fit or add the model without that column."
    )


class ClassMiner:
    """Runs the engines of one class, which share the prepared rows."""

    def __init__(
        self,
        dataset: Dataset,
        config: RulesConfig,
        target_class: Label | None,
        each: Map,
        base: Base | None = None,
    ) -> None:
        self._base = base
        if config.kind == "errors":
            config = error_search_config(config, dataset.train.labels)
        if config.kind in DESCRIBING_KINDS:
            # To an engine, the outcome is a label like any other.
            config = config.model_copy(update={"kind": "business"})
        self._dataset, self._config, self._target_class, self._each = dataset, config, target_class, each

    @cached_property
    def job(self) -> Job:
        return Job(self._dataset, self._config, self._target_class, self._each, self._base)

    @cached_property
    def _counter(self) -> RowCounter:
        dataset, job = self._dataset, self.job
        # The job of a set on top of another sees only the rows that are left, and other scores.
        train = (
            job.train
            if self._base is None
            else Side(dataset.train, self._target_class, dataset.classes, dataset.group_column).oriented()
        )
        test = None if dataset.test is None else train.on(dataset.test)
        return RowCounter(train, test, self._config, dataset.feature_names, job.threshold)

    def try_task(self, task: Task) -> RuleSet | Exception:
        try:
            proposal, limit = self._proposed(task)
            # How far a search gets in its time depends on the machine.
            found = self.measure(task, proposal, follows_from_task=proposal.stopped != "time_budget")
            found = self.constrained(self._by_group(found, limit))
            # A sample's lines would be estimates, and each line under a limit would take a search for it.
            if self._dataset.recount or limit or not (run := rerun(task.engine, proposal)):
                return found
            measure = partial(self.measure, task, follows_from_task=True)
            return replace(found, trade_off=trade_off(self.job, found, run, measure))
        except Exception as error:
            _log.debug("%s failed", task.engine, exc_info=True)
            return error

    def constrained(self, found: RuleSet) -> RuleSet:
        """Check a lender's set against its constraints, and note where a blank can help."""
        if not found.config.constraints and not found.scale:
            return found
        return held_to(found, self.job.constraints, self.job.train.columns, self._base)

    def _proposed(self, task: Task) -> tuple[Proposal, LimitCost | None]:
        """Run the engine. Under `min_impact_ratio`, its own answer becomes what the cost is measured against."""
        job, dataset, run = self.job, self._dataset, partial(run_engine, task.engine)
        proposal = run(job)
        if (least := job.config.min_impact_ratio) is None or task.target_class is None:
            return proposal, None
        favourable = favourable_outcome(
            job.config, task.target_class, dataset.default_class, len(dataset.classes)
        )
        rules = tuple(map(self._rank_and_round, enumerate(proposal.rules, start=1)))
        limited = within_impact_limit(job, proposal, run, dataset.protected_columns, favourable)
        return limited, LimitCost(least, rules, proposal.score_cutoff)

    def measure(self, task: Task, proposal: Proposal, *, follows_from_task: bool) -> RuleSet:
        """Rank and measure the rules. Unless the task alone decides them, they get an id of their own."""
        job = self.job
        ranked = enumerate(proposal.rules, start=1)
        if proposal.origins is None:
            rules = tuple(self._each(self._rank_and_round, ranked))
        else:
            # A book's bounds stay as their author wrote them.
            rules = tuple(replace(rule, rank=rank) for rank, rule in ranked)
        ruleset_id = task.ruleset_id
        if not follows_from_task:
            texts = [repr(rule.conditions) + repr(rule.points) for rule in rules]
            ruleset_id = content_hash(ruleset_id, texts)[:ID_DIGITS]
        found = RuleSet(
            ruleset_id=ruleset_id,
            kind=task.config.kind,
            engine=task.engine,
            target_class=task.target_class,
            rules=rules,
            ordered=proposal.ordered,
            config=task.config,
            feature_columns=self._dataset.feature_names,
            number_formats=tuple(
                (each.name, each.written) for each in self._dataset.features if each.written
            ),
            fingerprint=self._dataset.fingerprint,
            holdout_basis=self._dataset.holdout_basis,
            score_cutoff=proposal.score_cutoff,
            score_bands=proposal.score_bands,
            score_threshold=job.threshold,
            score_sign=job.train.score_sign,
            group_column=self._dataset.group_column,
            groups_recur=self._dataset.groups_recur,
            stopped=proposal.stopped,
            purpose=self._base.purpose if self._base else "",
            scope=self._dataset.scope,
            route=None if task.engine in LEARNER_ENGINES else job.route,
            empty_reason=_mention_exclusions(proposal.empty_reason, task),
            notes=self._dataset.notes + job.notes,
        )
        measured = with_days(self._evaluated(found), self._dataset)
        if self._base is None or proposal.origins is None:
            return measured
        changes = measure_changes(
            self._base, measured, proposal.origins, self._counter, by_value=job.seeks_value
        )
        return replace(measured, improvement=changes)

    def _by_group(self, found: RuleSet, limit: LimitCost | None) -> RuleSet:
        dataset, counter = self._dataset, self._counter
        if not dataset.protected_columns or found.describes:
            return found
        found = with_groups(
            found,
            dataset.protected_columns,
            *counter.train_rows,
            dataset.classes,
            dataset.default_class,
            limit,
        )
        if found.fairness is None:
            return found
        in_force = self._base.ruleset if self._base and self._base.purpose == "on_top_of" else None
        return with_figures(found, counter.count(probe(found, in_force), self._each), in_force)

    def _evaluated(self, found: RuleSet) -> RuleSet:
        if self._base is None or self._base.purpose != "on_top_of":
            return evaluate(found, self._counter.count(found, self._each))
        in_force = self._base.ruleset
        counts = self._counter.count(followed_by(found, in_force), self._each)
        return evaluate_on_top(replace(found, on_top_of=self._base.reference), in_force, counts)

    def _rank_and_round(self, ranked: tuple[int | None, Rule]) -> Rule:
        rank, rule = ranked
        conditions = tuple(self.job.readable(condition) for condition in rule.conditions)
        alternatives = tuple(self._rank_and_round((None, other)) for other in rule.alternatives)
        return replace(rule, conditions=conditions, rank=rank, alternatives=alternatives)
