"""`get_rules`: from the cache or the miner, into the tables, and back as a page of cards."""

from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError

from rulewood.cache import RuleCache, plan_tasks
from rulewood.config import RulesConfig
from rulewood.errors import RulewoodError, listing, suggestion
from rulewood.rules import RuleSet
from rulewood.scoring.significance import adjust_p_values
from rulewood_sql.cards import Answer, Failure, rules_page
from rulewood_sql.catalog import Entry, ModelRecord
from rulewood_sql.published import as_published
from rulewood_sql.results import Progress, RulesResult
from rulewood_sql.store import Store


def with_settings(config: RulesConfig | None, settings: dict[str, Any]) -> RulesConfig:
    if config is not None and not settings:
        return config
    try:
        return RulesConfig.model_validate({**(config.model_dump() if config else {}), **settings})
    except ValidationError as error:
        problem = error.errors()[0]
        setting = f"{problem['loc'][-1]}: " if problem["loc"] else ""
        raise RulewoodError(setting + problem["msg"].removeprefix("Value error, ")) from None


def published_rules(store: Store, model: str, config: RulesConfig, page: int) -> RulesResult | None:
    """The answer, if nothing has to be mined or published for it."""
    if page < 1:
        raise RulewoodError(f"There is no page {page}. Pages count from 1.")
    catalog = store.catalog()
    entry = catalog.entry(model)
    record = store.record(entry)
    rulesets = _cached(store, record, _for_model(config, record))
    if rulesets is None or _with_sets(entry, rulesets) != entry or not store.shows(catalog):
        return None
    return rules_page(Answer(entry, rulesets, cached=True), page)


def get_rules(store: Store, model: str, config: RulesConfig, page: int, progress: Progress) -> RulesResult:
    if (result := published_rules(store, model, config, page)) is not None:
        return result
    from rulewood_sql.publishing import publish

    entry = store.catalog().entry(model)
    record = store.record(entry)
    config = _for_model(config, record)
    rulesets = _cached(store, record, config)
    answer = (
        _mined(store, entry, record, config, progress)
        if rulesets is None
        else Answer(entry, rulesets, cached=True)
    )
    progress("Publishing the rules", 0.9)
    with store.locked() as catalog:
        current = catalog.entry(model)
        if (current.name, current.content_id) != (entry.name, entry.content_id):
            raise RulewoodError(
                f"The model {entry.name!r} was replaced while its rules were mined. Call again."
            )
        updated = _with_sets(current, answer.rulesets)
        staying = {held.ruleset_id for held in updated.published}
        # The page comes first, so that a wrong page number changes no table.
        result = rules_page(
            answer, page, [held.ruleset_id for held in current.published if held.ruleset_id not in staying]
        )
        publish(store, catalog, catalog.with_entry(updated))
    progress("Published", 1.0)
    return result


def _for_model(config: RulesConfig, record: ModelRecord) -> RulesConfig:
    """The config with just the features to exclude, in one order, so that equal wishes share a cache key."""
    source = record.kinds[config.kind]
    for name in config.exclude_columns:
        if name not in record.renamed_columns and name not in record.column_types:
            raise RulewoodError(
                f"exclude_columns names {name!r}, which is not a column.{suggestion(name, source.features)} "
                f"The model's columns are {listing(source.features)}."
            )
    source_name = {stored: name for name, stored in record.renamed_columns.items()}
    excluded = {*source.barred_columns, *(source_name.get(name, name) for name in config.exclude_columns)}
    return config.model_copy(
        update={"exclude_columns": tuple(sorted(excluded.intersection(source.features)))}
    )


def _cached(store: Store, record: ModelRecord, config: RulesConfig) -> list[RuleSet] | None:
    cache = RuleCache(store.cache)
    tasks = plan_tasks(record.kinds[config.kind].fingerprint, record.labels, record.positive_label, config)
    rulesets = [ruleset for task in tasks if (ruleset := cache.get(task.ruleset_id)) is not None]
    return adjust_p_values(rulesets) if len(rulesets) == len(tasks) else None


def _mined(
    store: Store, entry: Entry, record: ModelRecord, config: RulesConfig, progress: Progress
) -> Answer:
    from rulewood.mine import mine_dataset
    from rulewood_sql.model_folder import ModelFolder

    progress("Loading the rows", 0.0)
    try:
        dataset = ModelFolder(store.models / entry.content_id, record).dataset(config.kind)
    except OSError:
        store.record(entry)  # Explains a folder that another process has just replaced.
        raise
    mined = mine_dataset(
        dataset,
        config,
        cache=RuleCache(store.cache),
        progress=lambda step, done: progress(step, 0.1 + 0.8 * done),
    )
    failures = [
        Failure(each.engine, each.target_class, each.reason) for each in mined.outcomes if each.failed
    ]
    return Answer(entry, mined.rulesets, cached=mined.cached, failures=failures)


def _with_sets(entry: Entry, rulesets: Sequence[RuleSet]) -> Entry:
    by_slot = {held.slot: held for held in (*entry.published, *map(as_published, rulesets))}
    return entry.model_copy(update={"published": tuple(by_slot.values())})
