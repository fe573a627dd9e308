"""Opening a model and publishing a catalog, with the sets of its books brought up to date first."""

from collections.abc import Collection
from contextlib import suppress

from rulewood.cache import RuleCache
from rulewood.errors import RulewoodError
from rulewood_sql.books.versions import ModelWithBooks
from rulewood_sql.store.book_records import AS_MINED
from rulewood_sql.store.catalog import Catalog, Entry
from rulewood_sql.store.folder import Store
from rulewood_sql.store.model import StoredModel


def open_model(store: Store, name: str, *, locked: Catalog | None = None) -> StoredModel:
    """Open a model, whose `rulesets` then finds every version of its books. `locked` is the lock holder's catalog."""
    entry = (locked or store.catalog()).entry(name)
    mended = _with_lost_sets(store, entry)
    if locked is None and mended.books != entry.books:
        # A set that is built again may get a new id, which must be on record before anyone is told it.
        with suppress(RulewoodError), store.locked() as catalog:
            if catalog.entry(name) == entry:
                publish(store, catalog, catalog.with_entry(mended))
    return ModelWithBooks(store, mended)


def publish(store: Store, current: Catalog, wanted: Catalog, *, rebuild: bool = False) -> None:
    """Make `wanted` the workspace's state. The caller holds the lock, under which it read `current`."""
    from rulewood_sql.tables.publish import swap_in

    models = tuple(_with_lost_sets(store, entry.without_outdated_sets()) for entry in wanted.models)
    wanted = wanted.model_copy(update={"models": models})
    if any(entry.books for entry in models):
        from rulewood_sql.books.sets import with_current_p_values

        wanted = with_current_p_values(store, wanted)
    swap_in(store, current, wanted, rebuild=rebuild)


def with_books(store: Store, entry: Entry, names: Collection[str] | None = None) -> Entry:
    """Build the sets of the named books anew, by default of all."""
    names = [book.name for book in entry.books] if names is None else names
    if not names:
        return entry
    from rulewood_sql.books.evidence import Evidence
    from rulewood_sql.books.sets import with_book_sets

    return with_book_sets(Evidence(StoredModel(store, entry)), entry, names)


def with_batch_verdicts(store: Store, before: Entry, entry: Entry) -> Entry:
    """Judge a book again if the batch that `entry` has just gained or replaced can change a verdict."""
    is_replaced = len(entry.batches) == len(before.batches)
    names = [
        book.name
        for book in entry.books
        for rows in [set(book.judged_on.values()) - {AS_MINED}]
        if (is_replaced and rows) or (None in rows and entry.batches[-1].n_labelled)
    ]
    return with_books(store, entry, names)


def _with_lost_sets(store: Store, entry: Entry) -> Entry:
    """Mining cannot bring back a book's set, but its stored rules can."""
    cache = RuleCache(store.cache)
    lost = {held.name for held in entry.published if held.name and cache.get(held.ruleset_id) is None}
    # One damaged model must not keep the others from being published.
    with suppress(RulewoodError):
        return with_books(store, entry, lost)
    return entry
