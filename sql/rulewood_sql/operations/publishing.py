"""Opening a model and publishing a catalog, each after rebuilding any manual set whose cached file is lost."""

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
    swap_in(store, current, wanted.model_copy(update={"models": models}), rebuild=rebuild)


def with_manual_rules(store: Store, entry: Entry) -> Entry:
    """Build the entry's manual sets anew, if it has manual rules."""
    if not entry.manual:
        return entry
    from rulewood_sql.manual.sets import with_manual_sets

    return with_manual_sets(StoredModel(store, entry))


def _with_lost_manual_sets(store: Store, entry: Entry) -> Entry:
    """Mining cannot bring back a manual set, but the entry's own record of its rules can."""
    cache = RuleCache(store.cache)
    if any(held.engine == "manual" and cache.get(held.ruleset_id) is None for held in entry.published):
        # One damaged model must not keep the others from being published.
        with suppress(RulewoodError):
            return with_manual_rules(store, entry)
    return entry
