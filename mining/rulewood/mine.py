"""Mining: from a model and rows, through the engines and the scorer, to rule sets."""

import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import groupby
from pathlib import Path
from typing import Any, Unpack

import joblib

from rulewood.arrays import Map
from rulewood.base_set import Base, one_base
from rulewood.cache import ID_DIGITS, RuleCache, Task, plan_tasks
from rulewood.change.search import changed_segments, search_config
from rulewood.config import ALL_CLASS_ENGINES, DESCRIBING_KINDS, LEARNER_ENGINES, RulesConfig
from rulewood.config.keywords import SettingKeywords, checks_keywords, with_settings
from rulewood.dataset import Dataset, build_dataset
from rulewood.engines import Job, Proposal, run_engine
from rulewood.engines.directions import check_directions, held_to
from rulewood.engines.impact.engine import within_impact_limit
from rulewood.engines.trade_off import rerun, trade_off
from rulewood.error_settings import of_outcomes
from rulewood.errors import RulewoodError, is_out_of_memory, listing, suggestion
from rulewood.fairness.groups import groups_of
from rulewood.fairness.measure import favourable_outcome, probe, with_figures, with_groups
from rulewood.formatting import TextTable, reading_order, set_title, tables_html, tables_text
from rulewood.frames.leakage import find_leakage, leakage_warning
from rulewood.hashing import content_hash
from rulewood.model_errors import error_search_config, held_out_errors
from rulewood.notes import Note
from rulewood.review.changes import measure_changes
from rulewood.rules import Columns, Label, Rule, RuleSet
from rulewood.rules.display import improvement_tables, ruleset_tables
from rulewood.rules.fairness import LimitCost
from rulewood.rules.fairness_text import fairness_tables
from rulewood.rules.ruleset import StopReason
from rulewood.rules.summary import headline
from rulewood.scoring.additions import evaluate_on_top, followed_by
from rulewood.scoring.evaluate import RowCounter, evaluate
from rulewood.scoring.significance import adjust_p_values
from rulewood.scoring.truth import Side

Progress = Callable[[str, float], None]
"""Told what is being done, and the share of the work that is finished."""

# With fewer rows a task takes about as long as handing it to a thread.
_THREADS_FROM_ROWS = 20_000

_DATASET_OPTIONS = (
    "X_holdout",
    "y_holdout",
    "scores",
    "scores_holdout",
    "group_column",
    "class_labels",
    "missing_value",
)

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    """How one engine fared on one class."""

    engine: str
    target_class: Label | None
    n_rules: int = 0
    stopped: StopReason | None = None
    reason: str | None = None
    """Why there are no rules; never empty when there are none."""
    failed: bool = False


@dataclass(frozen=True)
class MiningResult:
    """What `mine_rules` found. Print it to see every set with its numbers.

    Attributes:
        rulesets: A `RuleSet` for each engine and class, with p-values adjusted over all their rules.
        outcomes: How each engine fared on each class. One that `failed` has a `reason` here, and no set.
        cached: Whether every set came from the cache.

    Example:
        >>> from rulewood import mine_rules
        >>> result = mine_rules(None, X_train, y_train, engine="sequential")
        >>> [(outcome.engine, outcome.failed) for outcome in result.outcomes]
        [('sequential', False)]
    """

    rulesets: tuple[RuleSet, ...]
    """With p-values adjusted over all their rules. An engine that failed has an outcome and no set."""
    outcomes: tuple[Outcome, ...]
    cached: bool

    @classmethod
    def joined(cls, results: Sequence["MiningResult"]) -> "MiningResult":
        """Make one result of several, with p-values adjusted over them all.

        Args:
            results: The results to join.

        Returns:
            A `MiningResult`.

        Example:
            >>> from rulewood import MiningResult
            >>> first, second = (MiningResult((ruleset,), (), False) for ruleset in (rules, card))
            >>> [ruleset.engine for ruleset in MiningResult.joined([first, second]).rulesets]
            ['sequential', 'scorecard']
        """
        rulesets = adjust_p_values([ruleset for each in results for ruleset in each.rulesets])
        outcomes = tuple(outcome for each in results for outcome in each.outcomes)
        return cls(tuple(rulesets), outcomes, all(each.cached for each in results))

    @property
    def message(self) -> str:
        """What acting on the rules does, what went wrong on Test, and how many rules are reliable."""
        return headline(self.rulesets)

    def __str__(self) -> str:
        return tables_text(self._tables())

    def _repr_html_(self) -> str:
        return tables_html(self._tables())

    def _tables(self) -> list[TextTable]:
        failures = [
            TextTable(set_title(outcome.engine, outcome.target_class, "failed"), [], [outcome.reason or ""])
            for outcome in self.outcomes
            if outcome.failed
        ]
        rulesets = sorted(self.rulesets, key=lambda ruleset: reading_order(ruleset.engine))
        sets = [
            table for each in rulesets for table in (*ruleset_tables(each), *fairness_tables(each.fairness))
        ]
        changes = [table for ruleset in rulesets for table in improvement_tables(ruleset)]
        return [TextTable(self.message, []), *sets, *changes, *failures]


@checks_keywords
def extract_rules(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    X_holdout: Any = None,
    y_holdout: Any = None,
    scores: Any = None,
    scores_holdout: Any = None,
    group_column: str | None = None,
    label_columns: Sequence[str] | None = None,
    protected_columns: Sequence[str] | None = None,
    class_labels: Sequence[Label] | None = None,
    missing_value: float | None = None,
    on_top_of: RuleSet | None = None,
    improve: RuleSet | None = None,
    cache_dir: str | Path | None = None,
    progress: Progress | None = None,
    config: RulesConfig | None = None,
    **settings: Unpack[SettingKeywords],
) -> RuleSet:
    """Mine one set of rules, by one engine for one class, from any fitted model and rows.

    The engine is `positive_miner` unless you name another. Rules get Test numbers and verdicts only if you give a
    holdout.

    Args:
        model: Any fitted model, pipeline or function of the rows. With None and no `scores`, a LightGBM is
            trained. See docs/models.md#any-model.
        X: The Train rows, as a DataFrame or an array.
        y: Their labels. Kind `model` needs none.
        X_holdout: The Test rows, on which the model must not have trained.
        y_holdout: The labels of the Test rows.
        scores: A model's output for `X`, in place of the model or of its own scores.
        scores_holdout: The same output for `X_holdout`.
        group_column: A column whose value is shared by rows that belong together. No rule uses it, and the
            verdicts allow for the groups.
        label_columns, protected_columns, class_labels, missing_value: As in `add_model`.
        on_top_of: A `RuleSet` that stays in force. The rules are then those that add most to it.
        improve: A `RuleSet` to make better. The new set's `improvement` lists the changes.
        cache_dir: A folder in which sets are kept, and from which the same question is answered again.
        progress: A function to call with each step's name and the share of the work that is done.
        config: A `RulesConfig` to start from. Settings given as keywords override it.
        settings: Any setting by name, such as `max_rules=3`.

    Returns:
        A `RuleSet`. If it has no rules, its `empty_reason` says why.

    Raises:
        RulewoodError: The model, rows and labels do not fit each other, an argument or setting is wrong, or the
            question has several sets for an answer, and so needs `mine_rules`.

    Example:
        >>> best = extract_rules(None, X_train, y_train, X_holdout=X_test, y_holdout=y_test, max_rules=2)
        >>> [rule.holds_up for rule in best]
        ['holds_up', 'holds_up']
    """
    options = _dataset_options(locals())
    config = with_settings(config, settings)
    if config.kind == "errors":
        raise RulewoodError("extract_rules gives one set, and kind 'errors' has two. Call mine_rules.")
    if isinstance(config.engine, tuple):
        raise RulewoodError("extract_rules runs one engine. Name one, or call mine_rules for several.")
    base = _base_of(on_top_of, improve)
    config = (
        base.with_own_amounts(config) if base else config.model_copy(update={"engine": config.engines[0]})
    )
    config = _with_protection(config, options["protected_columns"], base)
    dataset = build_dataset(model, X, y, config=config, **options)
    if (
        base is None
        and dataset.default_class is None
        and config.target_class is None
        and config.engine not in ALL_CLASS_ENGINES
    ):
        raise RulewoodError(
            f"extract_rules mines one class. Set target_class to one of {listing(dataset.classes)}, "
            "or call mine_rules for all."
        )
    return _mine_and_warn(dataset, config, base, cache_dir, progress).rulesets[0]


@checks_keywords
def mine_rules(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    X_holdout: Any = None,
    y_holdout: Any = None,
    scores: Any = None,
    scores_holdout: Any = None,
    group_column: str | None = None,
    label_columns: Sequence[str] | None = None,
    protected_columns: Sequence[str] | None = None,
    class_labels: Sequence[Label] | None = None,
    missing_value: float | None = None,
    on_top_of: RuleSet | None = None,
    improve: RuleSet | None = None,
    cache_dir: str | Path | None = None,
    progress: Progress | None = None,
    config: RulesConfig | None = None,
    **settings: Unpack[SettingKeywords],
) -> MiningResult:
    """Mine a set for each engine and class, from any fitted model and rows.

    By default the engines are `positive_miner` and `sequential`. Kind `errors` searches one half of the holdout,
    and checks its rules on the other.

    Args:
        model, X, y, X_holdout, y_holdout, scores, scores_holdout, group_column: As in `extract_rules`.
        label_columns, protected_columns, class_labels, missing_value: As in `extract_rules`.
        on_top_of, improve, cache_dir, progress, config, settings: As in `extract_rules`.

    Returns:
        A `MiningResult`.

    Raises:
        RulewoodError: The model, rows and labels do not fit each other, or an argument or setting is wrong.

    Example:
        >>> from rulewood import mine_rules
        >>> result = mine_rules(None, X_train, y_train, X_holdout=X_test, y_holdout=y_test, max_rules=3)
        >>> [ruleset.engine for ruleset in result.rulesets]
        ['positive_miner', 'sequential']
    """
    options = _dataset_options(locals())
    config = with_settings(config, settings)
    if base := _base_of(on_top_of, improve):
        config = base.with_own_amounts(config)
    config = _with_protection(config, options["protected_columns"], base)
    if config.kind == "errors":
        datasets = _error_datasets(model, X, y, config, options)
        cache = None if cache_dir is None else RuleCache(cache_dir)
        mine = partial(mine_dataset, config=of_outcomes(config), base=base, cache=cache, progress=progress)
        return MiningResult.joined([mine(dataset) for dataset in datasets])
    dataset = build_dataset(model, X, y, config=config, **options)
    return _mine_and_warn(dataset, config, base, cache_dir, progress)


def _dataset_options(arguments: dict[str, Any]) -> dict[str, Any]:
    """Pick the keywords of `build_dataset` from a call's arguments. One column name stands for a list of one."""
    options = {name: arguments[name] for name in _DATASET_OPTIONS}
    for name in ("label_columns", "protected_columns"):
        given = arguments[name]
        names = {given} if isinstance(given, str) else set(map(str, () if given is None else given))
        options[name] = sorted(names)
    return options


def _with_protection(config: RulesConfig, names: Sequence[str], base: Base | None) -> RulesConfig:
    """Bar the protected columns from every rule and from our LightGBM."""
    if base and (read := [name for rule in base.ruleset for name in rule.columns if name in names]):
        raise RulewoodError(
            f"The set of {base.purpose} reads {read[0]!r}, which is protected. Take that rule out."
        )
    if names:
        config = config.model_copy(
            update={"exclude_columns": tuple(sorted({*config.exclude_columns, *names}))}
        )
    return config


def _error_datasets(
    model: Any, X: Any, y: Any, config: RulesConfig, options: dict[str, Any]
) -> list[Dataset]:
    if y is None or options.get("X_holdout") is None:
        raise RulewoodError(
            "Kind 'errors' needs labelled rows that the model did not train on. Pass them as X_holdout and "
            "y_holdout, beside X and y."
        )
    has_model = model is not None or options.get("scores") is not None
    # Kind `model` has our LightGBM trained where no model is given.
    reading = config if has_model else config.model_copy(update={"kind": "model"})
    return [*held_out_errors(build_dataset(model, X, y, config=reading, **options), config).values()]


def _base_of(on_top_of: RuleSet | None, improve: RuleSet | None) -> Base | None:
    if (given := one_base(on_top_of, improve)) is None:
        return None
    purpose, ruleset = given
    if not isinstance(ruleset, RuleSet):
        raise RulewoodError(f"{purpose} takes a RuleSet, not a {type(ruleset).__name__}.")
    return Base(purpose, ruleset)


def _mine_and_warn(
    dataset: Dataset,
    config: RulesConfig,
    base: Base | None,
    cache_dir: str | Path | None,
    progress: Progress | None,
) -> MiningResult:
    """Mine, and put a note on each set that uses a leaking column. A workspace warns when a model is added."""
    cache = None if cache_dir is None else RuleCache(cache_dir)
    result = mine_dataset(dataset, config, base=base, cache=cache, progress=progress)
    if not dataset.train.has_labels:
        return result
    used = [{name for rule in ruleset for name in rule.columns} for ruleset in result.rulesets]
    judged = [each.name for each in dataset.features if each.kind != "series"]
    judged = [name for name in judged if any(name in names for names in used)]
    found = find_leakage(dataset.train.frame, judged, dataset.train.labels, dataset.classes)

    def with_warning(ruleset: RuleSet, names: set[str]) -> RuleSet:
        if not (leaking := {name: reason for name, reason in found.items() if name in names}):
            return ruleset
        warning = leakage_warning(leaking, "Train rows", "train the model again without it")
        return replace(ruleset, notes=(Note(warning, "target_leakage"), *ruleset.notes))

    return replace(result, rulesets=tuple(map(with_warning, result.rulesets, used)))


def mine_dataset(
    dataset: Dataset,
    config: RulesConfig,
    *,
    base: Base | None = None,
    cache: RuleCache | None = None,
    progress: Progress | None = None,
) -> MiningResult:
    """Mine what the cache lacks. One task's failure is an outcome; it is raised only when every task fails."""
    if base and base.purpose == "improve" and dataset.recount:
        raise RulewoodError(
            f"{base.purpose} needs all the rows in the workspace, but this model holds only a sample of a "
            "folder or Spark table. Add a part of it as one file, and use that."
        )
    _check_config(dataset, config)
    _check_impact_limit(dataset, config, base)
    check_directions(dataset, config, base)
    tasks = plan_tasks(dataset.fingerprint, dataset.classes, dataset.default_class, config, base)
    results: dict[str, RuleSet | Exception] = {}
    for task in tasks:
        if cache and (stored := cache.get(task.ruleset_id)) is not None:
            results[task.ruleset_id] = stored
    missing = [task for task in tasks if task.ruleset_id not in results]

    def finish(task: Task, result: RuleSet | Exception) -> None:
        if cache and isinstance(result, RuleSet):
            cache.put(result)
        results[task.ruleset_id] = result
        if progress:
            progress(f"Mined {len(results)} of {len(tasks)} rule sets", len(results) / len(tasks))

    if missing:
        if progress:
            progress("Mining rules", len(results) / len(tasks))
        if config.kind == "change":
            _run_changes(dataset, config, missing, finish)
        else:
            (_run_on_sample if dataset.recount else _run_tasks)(dataset, config, base, missing, finish)
    in_order = [results[task.ruleset_id] for task in tasks]
    rulesets = [result for result in in_order if isinstance(result, RuleSet)]
    if not rulesets and isinstance(in_order[0], Exception):
        raise in_order[0]
    outcomes = tuple(_outcome(task, result) for task, result in zip(tasks, in_order, strict=True))
    return MiningResult(tuple(adjust_p_values(rulesets)), outcomes, cached=not missing)


def mine_with(dataset: Dataset, config: RulesConfig, propose: Callable[[Job], Proposal]) -> RuleSet:
    """Make and measure one set from a caller's own search, such as a learner's that keeps its fitted tree."""
    [task] = plan_tasks(dataset.fingerprint, dataset.classes, dataset.default_class, config)
    miner = _ClassMiner(dataset, config, task.target_class, map)
    return miner.measure(task, propose(miner.job), follows_from_task=False)


def _check_config(dataset: Dataset, config: RulesConfig) -> None:
    # On series alone there can be no model, and each engine says so for itself.
    only_series = {feature.kind for feature in dataset.features} == {"series"}
    lacks_splits = dataset.split_source is None and config.needs_trees and not only_series
    if lacks_splits or (config.kind == "model" and dataset.train.scores is None):
        raise RulewoodError(
            f"With no model, use kind 'business' and one of the engines {listing(sorted(LEARNER_ENGINES))}. "
            "The others mine a fitted tree model."
        )
    if config.value.alerts_per_day is not None and dataset.train.days is None:
        raise RulewoodError(
            "alerts_per_day needs a workspace's model with a time_column. Here, multiply it by the days that "
            "the Train rows span, and give that as alert_budget."
        )
    columns = list(dataset.train.frame.columns)
    for name in config.exclude_columns:
        if name not in columns:
            raise RulewoodError(
                f"exclude_columns names {name!r}, which is not a column.{suggestion(name, columns)} "
                f"The model's columns are {listing(dataset.feature_names)}."
            )


def _check_impact_limit(dataset: Dataset, config: RulesConfig, base: Base | None) -> None:
    if config.min_impact_ratio is None:
        return
    if not any(groups_of(Columns(dataset.train.frame), name) for name in dataset.protected_columns):
        raise RulewoodError(
            "min_impact_ratio needs groups to compare. Name their column in protected_columns."
        )
    if base:
        raise RulewoodError(
            f"min_impact_ratio is kept only for a new set, so leave out that or {base.purpose}."
        )


def _run_tasks(
    dataset: Dataset,
    config: RulesConfig,
    base: Base | None,
    tasks: Sequence[Task],
    finish: Callable[[Task, RuleSet | Exception], None],
) -> None:
    """Use the cores for classes when there are several, and else within the one class."""
    by_class = [list(group) for _, group in groupby(tasks, key=lambda task: task.target_class)]
    n_threads = min(joblib.cpu_count(), config.class_workers)
    with ThreadPoolExecutor(n_threads) as threads:
        within_class = len(by_class) == 1 and n_threads > 1 and len(dataset.train.frame) >= _THREADS_FROM_ROWS

        def mine_class(of_class: list[Task]) -> list[RuleSet | Exception]:
            miner = _ClassMiner(
                dataset, config, of_class[0].target_class, threads.map if within_class else map, base
            )
            return [miner.try_task(task) for task in of_class]

        mined = map(mine_class, by_class) if len(by_class) == 1 else threads.map(mine_class, by_class)
        for of_class, results in zip(by_class, mined, strict=True):
            for task, result in zip(of_class, results, strict=True):
                finish(task, result)


def _run_changes(
    dataset: Dataset,
    config: RulesConfig,
    tasks: Sequence[Task],
    finish: Callable[[Task, RuleSet | Exception], None],
) -> None:
    """Both directions are searched whichever is asked for, since a segment of one can explain the other's."""
    config = search_config(config, dataset.train.labels)
    miners = {direction: _ClassMiner(dataset, config, direction, map) for direction in dataset.classes}
    jobs = {direction: miner.job for direction, miner in miners.items()}
    for engine in dict.fromkeys(task.engine for task in tasks):
        for direction, proposal in changed_segments(engine, jobs).items():
            for task in tasks:
                if (task.engine, task.target_class) == (engine, direction):
                    is_whole = proposal.stopped != "time_budget"
                    finish(task, miners[direction].measure(task, proposal, follows_from_task=is_whole))


def _run_on_sample(
    dataset: Dataset,
    config: RulesConfig,
    base: Base | None,
    tasks: Sequence[Task],
    finish: Callable[[Task, RuleSet | Exception], None],
) -> None:
    """No set is finished, and so cached, before one pass over all rows has counted them all."""
    assert dataset.recount is not None
    found: list[tuple[Task, RuleSet | Exception]] = []
    _run_tasks(dataset, config, base, tasks, lambda task, result: found.append((task, result)))
    rulesets = [result for _, result in found if isinstance(result, RuleSet)]
    counted = iter(dataset.recount(rulesets) if rulesets else ())
    for task, result in found:
        finish(task, _with_days(next(counted), dataset) if isinstance(result, RuleSet) else result)


def _with_days(ruleset: RuleSet, dataset: Dataset) -> RuleSet:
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


def _outcome(task: Task, result: RuleSet | Exception) -> Outcome:
    if isinstance(result, RuleSet):
        return Outcome(task.engine, task.target_class, len(result), result.stopped, result.empty_reason)
    failure = (
        "It ran out of memory." if is_out_of_memory(result) else f"It failed with {type(result).__name__}."
    )
    reason = str(result) if isinstance(result, RulewoodError) else failure
    return Outcome(task.engine, task.target_class, reason=reason, failed=True)


class _ClassMiner:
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
            found = self._by_group(found, limit)
            if task.config.constraints:
                found = held_to(found, self.job.constraints, self.job.train.columns, self._base)
            # A sample's lines would be estimates, and each line under a limit would take a search for it.
            if self._dataset.recount or limit or not (run := rerun(task.engine, proposal)):
                return found
            measure = partial(self.measure, task, follows_from_task=True)
            return replace(found, trade_off=trade_off(self.job, found, run, measure))
        except Exception as error:
            _log.debug("%s failed", task.engine, exc_info=True)
            return error

    def _proposed(self, task: Task) -> tuple[Proposal, LimitCost | None]:
        """Run the engine. Under `min_impact_ratio`, its own answer becomes what the cost is measured against."""
        job, dataset, run = self.job, self._dataset, partial(run_engine, task.engine)
        proposal = run(job)
        if (least := job.config.min_impact_ratio) is None or task.target_class is None:
            return proposal, None
        favourable = favourable_outcome(
            job.config.favourable, task.target_class, dataset.default_class, len(dataset.classes)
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
        measured = _with_days(self._evaluated(found), self._dataset)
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
