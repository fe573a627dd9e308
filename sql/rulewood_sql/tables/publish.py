"""Swapping in a new catalog together with the rules.duckdb that shows it."""

import os
import shutil
from pathlib import Path

import duckdb

from rulewood.durable import move_into_place, sync
from rulewood_sql.store.catalog import FORMAT_VERSION, TABLES_VERSION, Catalog, Entry
from rulewood_sql.store.folder import NotWritable, Store, stamp
from rulewood_sql.tables.database import copy_without, edit_database

_WRITE_FAILURES = (duckdb.IOException, duckdb.FatalException, duckdb.TransactionException)


def swap_in(store: Store, current: Catalog, wanted: Catalog, *, rebuild: bool = False) -> None:
    """Make `wanted` the workspace's state. The caller holds the lock, under which it read `current`.

    The catalog is renamed last. A crash just before leaves a database that does not match the old catalog's
    stamp, and such a file is rebuilt.
    """
    if wanted == current and store.shows(current) and not rebuild:
        return
    database, wanted = _built(store, None if rebuild or not store.shows(current) else current, wanted)
    # A read-write session would lose its changes at the next swap. Windows cannot replace a read-only file.
    if os.name != "nt":
        database.chmod(0o444)
    catalog_file = database.with_name(store.catalog_file.name)
    stamped = wanted.model_copy(update={"database_stamp": stamp(database), "tables_version": TABLES_VERSION})
    catalog_file.write_bytes(stamped.as_stored())
    sync(catalog_file)
    try:
        # Left by someone who wrote to the old file, it would make the new one unopenable.
        _log_file(store).unlink(missing_ok=True)
        move_into_place(database, store.database)
    except PermissionError as error:
        # Not an OSError, which `remove_model` takes for a full disk and answers by deleting first.
        raise NotWritable(
            f"{store.database} cannot be replaced ({error.strerror}). Windows refuses that while a program has "
            "the file open. Close it in any DuckDB session, notebook or SQL client, or let a running query "
            "end, and call again. The models and tables are as they were."
        ) from error
    move_into_place(catalog_file, store.catalog_file)


def _built(store: Store, shown: Catalog | None, wanted: Catalog) -> tuple[Path, Catalog]:
    """A new database: a copy of the one that shows `shown`, edited, or else one built from nothing."""
    file = store.new_scratch() / store.database.name
    try:
        copied = _copy(store, shown, wanted, file) if shown else ()
        if copied and copied == wanted.models:
            return file, wanted
        return file, edit_database(file, store, Catalog(format_version=FORMAT_VERSION, models=copied), wanted)
    except duckdb.Error as error:
        if shown is None and isinstance(error, _WRITE_FAILURES):
            raise OSError(str(error)) from error
        if shown is None:
            raise
    # The copy may have been damaged within, which its stamp cannot show.
    file.unlink(missing_ok=True)
    return _built(store, None, wanted)


def _copy(store: Store, shown: Catalog, wanted: Catalog, file: Path) -> tuple[Entry, ...]:
    """Start `file` from the published database, and return the models that it then shows."""
    staying = tuple(entry for entry in shown.models if wanted.find(entry.name))
    removed = [entry for entry in shown.models if not wanted.find(entry.name)]
    # DuckDB would read a stranger's log along with the file.
    if not staying or (removed and _log_file(store).exists()):
        return ()
    if removed:
        copy_without(store.database, file, removed)
    else:
        shutil.copyfile(store.database, file)
    return staying


def _log_file(store: Store) -> Path:
    return Path(f"{store.database}.wal")
