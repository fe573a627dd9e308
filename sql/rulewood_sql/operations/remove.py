"""The operations that delete: a model, one of its books, or what the cache holds unpublished."""

from collections.abc import Iterator
from pathlib import Path

from rulewood.cache import ID_DIGITS, RuleCache
from rulewood.errors import Keyword, NotFoundError, RulewoodError, listing
from rulewood.rules import RuleSet
from rulewood_sql.operations.publishing import publish
from rulewood_sql.results.replies import Pruning, Removal
from rulewood_sql.store.catalog import Catalog, Entry
from rulewood_sql.store.folder import Store
from rulewood_sql.store.mined_rows import mined_rows_files

__all__ = ["Pruning", "Removal", "prune_cache", "remove_book", "remove_model"]


def remove_model(store: Store, name: str, *, confirm: bool) -> Removal:
    with store.locked() as catalog:
        entry = catalog.entry(name)
        if (additions := entry.additions) and not confirm:
            added = [*(b.name for b in entry.books if not b.is_manual), *(b.name for b in entry.batches)]
            names = f" ({listing(added, 6)})" if added else ""
            raise RulewoodError(
                f"Removing {entry.name!r} would also delete its {additions}{names}, which mining cannot bring "
                "back. Nothing was removed. Pass ",
                Keyword("confirm"),
                " to go ahead.",
            )
        rest = catalog.model_copy(update={"models": tuple(held for held in catalog.models if held != entry)})
        only_its = _fingerprints(store, entry) - _fingerprints(store, *rest.models)
        has_tables = _publish_without(store, catalog, rest)
        of_books = {each for book in entry.books for version in book.versions for each in version.ids}
        for path, ruleset in _unpublished(store, rest):
            is_its = ruleset is not None and (
                not any(held.holds(ruleset.scope) for held in rest.models)
                if ruleset.scope
                else ruleset.fingerprint in only_its
            )
            if is_its or path.stem in of_books:
                path.unlink(missing_ok=True)
        for path in _unused_mined_rows(store):
            path.unlink(missing_ok=True)
    return Removal(
        message=f"Removed {entry.name!r} and its tables{f', with its {additions}' if additions else ''}."
        + ("" if has_tables else " The disk has no room yet for the other models' tables. Free more space."),
        model=entry.name,
        n_books=sum(not book.is_manual for book in entry.books),
        n_batches=len(entry.batches),
        n_manual_rules=entry.n_manual_rules,
    )


def remove_book(store: Store, model: str, name: str, *, confirm: bool) -> Removal:
    """Delete every version of a book, with its reviews and any proposal to improve it. Its tries still count."""
    with store.locked() as catalog:
        entry = catalog.entry(model)
        if (book := entry.book(name)) is None:
            known = f" Its books are {listing([each.name for each in entry.books])}." if entry.books else ""
            raise NotFoundError(f"{entry.name!r} has no book {name!r}. Nothing was removed.{known}")
        what = (
            f"the book {book.name!r}, with its {len(book.versions):,} version{'s' * (len(book.versions) > 1)}"
        )
        if not confirm:
            raise RulewoodError(
                f"This would delete {what}. Nothing was removed. Pass ", Keyword("confirm"), " to go ahead."
            )
        gone = {each for version in book.versions for each in version.ids}
        for held in entry.published:
            ruleset = RuleCache(store.cache).get(held.ruleset_id)
            if ruleset and ruleset.improvement and ruleset.improvement.base.startswith(f"{book.name}@"):
                gone.add(held.ruleset_id)
        staying = {
            "books": tuple(each for each in entry.books if each is not book),
            "published": tuple(held for held in entry.published if held.ruleset_id not in gone),
            "reviews": tuple(held for held in entry.reviews if gone.isdisjoint(held.subject.split())),
        }
        publish(store, catalog, rest := catalog.with_entry(entry.model_copy(update=staying)))
        for path, _ in _unpublished(store, rest):
            if path.stem in gone:
                path.unlink(missing_ok=True)
    return Removal(
        message=f"Removed {what}. The model {entry.name!r} stays.",
        model=entry.name,
        n_books=int(not book.is_manual),
        n_batches=0,
        n_manual_rules=entry.n_manual_rules * book.is_manual,
    )


def _publish_without(store: Store, catalog: Catalog, rest: Catalog) -> bool:
    """Make `rest` the workspace's state, also on a full disk. Says whether there was room for its tables."""
    try:
        publish(store, catalog, rest)
    except OSError:
        store.shrink_to(rest)
        try:
            publish(store, rest, rest)
        except OSError:
            return False
    return True


def prune_cache(store: Store) -> Pruning:
    """A miner that has yet to publish a pruned set still holds it, and writes it again under the lock."""
    sizes = []
    with store.locked() as catalog:
        for path, _ in _unpublished(store, catalog):
            sizes.append(path.stat().st_size)
            path.unlink()
        kept, n_bytes = len(_cached_files(store)), sum(sizes)
        for path in _unused_mined_rows(store):
            n_bytes += path.stat().st_size
            path.unlink()
    return Pruning(
        message=f"Rule sets deleted: {len(sizes):,} ({n_bytes:,} bytes). Published, and kept: {kept:,}.",
        n_removed=len(sizes),
        n_kept=kept,
        bytes_freed=n_bytes,
    )


def _fingerprints(store: Store, *entries: Entry) -> set[str]:
    records = filter(None, (store.intact_record(entry.content_id) for entry in entries))
    return {kind.fingerprint for record in records for kind in record.kinds.values()}


def _cached_files(store: Store) -> list[Path]:
    return list(store.cache.glob("[0-9a-f]" * ID_DIGITS + ".json"))


def _unused_mined_rows(store: Store) -> list[Path]:
    """The records of Train and Test rows that no cached set rests on."""
    files, cache = mined_rows_files(store), RuleCache(store.cache)
    for path in _cached_files(store) if files else ():
        if (ruleset := cache.get(path.stem)) is not None:
            files.pop(ruleset.fingerprint, None)
    return list(files.values())


def _unpublished(store: Store, catalog: Catalog) -> Iterator[tuple[Path, RuleSet | None]]:
    """Each cached file that no model publishes, with its set unless it is damaged."""
    published = {held.ruleset_id for entry in catalog.models for held in entry.published}
    for path in _cached_files(store):
        if path.stem not in published:
            yield path, RuleCache(store.cache).get(path.stem)
