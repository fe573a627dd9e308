"""Opening a model and publishing a catalog, with the manual sets brought up to date first."""

from contextlib import suppress

from rulewood.cache import RuleCache
from rulewood.errors import RulewoodError
from rulewood_sql.store.catalog import Catalog, Entry
from rulewood_sql.store.folder import Store
from rulewood_sql.store.model import StoredModel


def open_model(store: Store, name: str) -> StoredModel:
    return StoredModel(store, _with_lost_manual_sets(store, store.catalog().entry(name)))


def publish(store: Store, current: Catalog, wanted: Catalog, *, rebuild: bool = False) -> None:
    """Make `wanted` the workspace's state. The caller holds the lock, under which it read `current`."""
    from rulewood_sql.tables.publish import swap_in

    models = tuple(_with_lost_manual_sets(store, entry) for entry in wanted.models)
    wanted = wanted.model_copy(update={"models": models})
    if any(entry.manual for entry in models):
        from rulewood_sql.books.sets import with_current_p_values

        wanted = with_current_p_values(store, wanted)
    swap_in(store, current, wanted, rebuild=rebuild)


def with_manual_rules(store: Store, entry: Entry) -> Entry:
    """Build the entry's manual sets anew, if it has manual rules."""
    if not entry.manual:
        return entry
    from rulewood_sql.books.sets import with_manual_sets

    return with_manual_sets(StoredModel(store, entry))


def with_batch_verdicts(store: Store, before: Entry, entry: Entry) -> Entry:
    """Judge kept rules again if the batch that `entry` has just gained or replaced can change a verdict."""
    verdicts_on = {kept.judged_on for kept in entry.manual} - {"test"}
    is_replaced = len(entry.batches) == len(before.batches)
    if (is_replaced and verdicts_on) or (None in verdicts_on and entry.batches[-1].n_labelled):
        return with_manual_rules(store, entry)
    return entry


def _with_lost_manual_sets(store: Store, entry: Entry) -> Entry:
    """Mining cannot bring back a manual set, but the entry's own record of its rules can."""
    cache = RuleCache(store.cache)
    if any(held.engine == "manual" and cache.get(held.ruleset_id) is None for held in entry.published):
        # One damaged model must not keep the others from being published.
        with suppress(RulewoodError):
            return with_manual_rules(store, entry)
    return entry
