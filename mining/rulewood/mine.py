"""Mining a `Dataset`: checking the settings, reading the cache, and sharing out the tasks that are left."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby

import joblib
import numpy as np

from rulewood.base_set import Base
from rulewood.blas import one_blas_thread
from rulewood.cache import RuleCache, Task, plan_tasks
from rulewood.change.evidence import ChangeDataset
from rulewood.change.search import changed_segments, search_config
from rulewood.class_miner import ClassMiner, with_days
from rulewood.config import LEARNER_ENGINES, RulesConfig
from rulewood.dataset import Dataset
from rulewood.engines import Job, Proposal
from rulewood.engines.directions import check_directions
from rulewood.errors import RulewoodError, is_out_of_memory, listing, suggestion
from rulewood.fairness.groups import codes_in, groups_of
from rulewood.mining_result import MiningResult, Outcome
from rulewood.rules import Columns, RuleSet
from rulewood.scoring.significance import adjust_p_values

Progress = Callable[[str, float], None]
"""Told what is being done, and the share of the work that is finished."""

# With fewer rows a task takes about as long as handing it to a thread.
_THREADS_FROM_ROWS = 20_000


@one_blas_thread()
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
    check_directions(dataset, config, None)
    [task] = plan_tasks(dataset.fingerprint, dataset.classes, dataset.default_class, config)
    miner = ClassMiner(dataset, config, task.target_class, map)
    return miner.constrained(miner.measure(task, propose(miner.job), follows_from_task=False))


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
    if not (protected := dataset.protected_columns):
        raise RulewoodError(
            "min_impact_ratio needs groups to compare. Name their column in protected_columns."
        )
    columns = Columns(dataset.train.frame)
    groups = filter(None, (groups_of(columns, name) for name in protected))
    if not any(np.ptp(codes_in(columns, each)) for each in groups):
        raise RulewoodError(
            f"min_impact_ratio needs groups to compare, but the Train rows have no two in {listing(protected)}. "
            "Protect a column whose labels or numbers vary, such as an age in place of a date of birth."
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
            miner = ClassMiner(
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
    assert isinstance(dataset, ChangeDataset)
    config = search_config(config, dataset.train.labels)
    miners = {direction: ClassMiner(dataset, config, direction, map) for direction in dataset.classes}
    jobs = {direction: miner.job for direction, miner in miners.items()}
    for engine in dict.fromkeys(task.engine for task in tasks):
        for direction, proposal in changed_segments(engine, jobs, dataset.clumps).items():
            for task in tasks:
                if (task.engine, task.target_class) == (engine, direction):
                    is_whole = proposal.stopped != "time_budget"
                    found = miners[direction].measure(task, proposal, follows_from_task=is_whole)
                    finish(task, dataset.judged(found))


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
        finish(task, with_days(next(counted), dataset) if isinstance(result, RuleSet) else result)


def _outcome(task: Task, result: RuleSet | Exception) -> Outcome:
    if isinstance(result, RuleSet):
        return Outcome(task.engine, task.target_class, len(result), result.stopped, result.empty_reason)
    failure = (
        "It ran out of memory." if is_out_of_memory(result) else f"It failed with {type(result).__name__}."
    )
    reason = str(result) if isinstance(result, RulewoodError) else failure
    return Outcome(task.engine, task.target_class, reason=reason, failed=True)
