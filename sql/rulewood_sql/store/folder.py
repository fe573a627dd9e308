"""A workspace's folder: where each file is, and the lock under which they change."""

import json
import re
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from rulewood.durable import PARTIAL_SUFFIX, file_stamp, matches_checksum, move_into_place, write_durably
from rulewood.errors import RulewoodError
from rulewood_sql.store.catalog import FORMAT_VERSION, TABLES_VERSION, Catalog, Entry, ModelRecord
from rulewood_sql.store.checksums import is_whole, seal

RECORD_FILE = "model.json"

# The user may keep files of their own here, so only names of this shape are ever deleted.
_OUR_NAME = re.compile(r"[0-9a-f]{32}")
# Rule sets are written without the lock, so a half-written one is only known to be abandoned by its age.
_ABANDONED_AFTER_S = 3600


class NotWritable(RulewoodError):
    """The workspace's folder is read-only, its disk is full, or a program holds its database open."""


class Store:
    def __init__(self, folder: Path, spark_address: str | None = None) -> None:
        self.folder = folder
        # It may hold a token, so it is never written or shown.
        self.spark_address = spark_address
        self.database = folder / "rules.duckdb"
        self.catalog_file = folder / "catalog.json"
        self.models = folder / "models"
        self.batches = folder / "batches"
        self.books = folder / "books"
        self.fired = folder / "fired"
        self.reviews = folder / "reviews"
        self.cache = folder / "cache"
        self._scratch = folder / "tmp"

    def create(self) -> None:
        """Start an empty workspace, unless the folder holds one."""
        if self.catalog_file.exists():
            return
        with self._writing(), self._lock():
            if self.catalog_file.exists():
                return
            if self.database.exists() or _our_folders(self.models):
                raise RulewoodError(
                    f"{self.folder} holds rules.duckdb or stored models, but no catalog.json that lists them. "
                    "Restore that file, or use another folder."
                )
            for folder in (self.models, self.cache, self._scratch):
                folder.mkdir(exist_ok=True)
            write_durably(self.catalog_file, Catalog(format_version=FORMAT_VERSION).as_stored())

    def refuse_unreadable(self) -> None:
        """Raise, with nothing touched, if the folder holds a workspace that is damaged or of a newer format."""
        if self.catalog_file.exists():
            self.catalog()

    def catalog(self) -> Catalog:
        try:
            stored = json.loads(content := self.catalog_file.read_bytes())
            if stored["format_version"] <= FORMAT_VERSION:
                # One wrong digit of a content id would have the sweep delete that model's folder.
                if not matches_checksum(content):
                    raise ValueError("wrong checksum")
                return Catalog.model_validate(stored)
        except (OSError, ValueError, KeyError, TypeError):
            raise RulewoodError(
                f"{self.catalog_file} cannot be read as a workspace's catalog: it is damaged, or was edited. "
                "Restore it, or use another folder."
            ) from None
        raise RulewoodError(
            f"The workspace {self.folder} has format {stored['format_version']}, and this version of Rulewood "
            f"reads format {FORMAT_VERSION}. Upgrade Rulewood, or use another folder."
        )

    def intact_record(self, content_id: str) -> ModelRecord | None:
        """A model's record, if its folder is there with every file whole."""
        return self.unchecked_record(content_id) if is_whole(self.models / content_id) else None

    def unchecked_record(self, content_id: str) -> ModelRecord | None:
        """A model's record, if it can be parsed, whatever the state of its folder."""
        with suppress(OSError, ValueError):
            return ModelRecord.model_validate_json((self.models / content_id / RECORD_FILE).read_bytes())
        return None

    def record(self, entry: Entry) -> ModelRecord:
        if record := self.intact_record(entry.content_id):
            return record
        raise RulewoodError(
            f"The stored files of model {entry.name!r} are missing or damaged, or it was just replaced. "
            "Call again; if this stays, add the model again."
        )

    def damage_notes(self, entry: Entry) -> list[str]:
        """A database that is built anew leaves a damaged batch out, so a count on it needs this warning."""
        return [
            f"The stored rows of batch {batch.name!r} of {entry.name!r} are damaged, and the tables may lack "
            "them. Give score_data its file again."
            for batch in entry.batches
            if not is_whole(self.batches / batch.content_id)
        ]

    def shows(self, catalog: Catalog) -> bool:
        """Whether rules.duckdb is the very file that was built for this catalog, with today's tables."""
        return catalog.database_stamp == stamp(self.database) and catalog.tables_version == TABLES_VERSION

    @contextmanager
    def locked(self) -> Iterator[Catalog]:
        """The right to change the workspace. Whatever the catalog does not name at the end is removed."""
        self.refuse_unreadable()
        with self._writing(), self._lock():
            catalog = self.catalog()
            try:
                yield catalog
            finally:
                self._sweep(self.catalog())

    @contextmanager
    def mining(self, key: str) -> Iterator[None]:
        """Wait for any other process that mines the same request, so that its sets are found in the cache."""
        file = self._scratch / f"{key}.lock"
        with self._writing():
            try:
                with FileLock(file):
                    yield
            finally:
                # At worst, deleting it under a waiter has the same sets mined twice.
                with suppress(OSError):
                    file.unlink()

    def new_scratch(self) -> Path:
        """An empty folder that lasts while the lock is held."""
        folder = self._scratch / uuid.uuid4().hex
        folder.mkdir(parents=True)
        return folder

    def put_in_place(self, written: Path, target: Path) -> None:
        """Give a finished scratch folder its lasting name, in place of a damaged folder if there is one."""
        seal(written)
        if target.exists():
            target.replace(self.new_scratch() / "damaged")
        target.parent.mkdir(exist_ok=True)
        move_into_place(written, target)

    def has_leftovers(self, catalog: Catalog) -> bool:
        return bool(self._leftovers(catalog) or self._leftover_books(catalog) or self._mining_locks())

    def shrink_to(self, catalog: Catalog) -> None:
        """Delete the database and all that `catalog` does not name, and only then write, as a full disk needs.

        The caller holds the lock. A crash half way leaves what was to be removed listed, as damaged.
        """
        self.database.unlink(missing_ok=True)
        self._sweep(catalog)
        write_durably(self.catalog_file, catalog.as_stored())

    def _mining_locks(self) -> list[Path]:
        return [file for file in self._scratch.glob("*.lock") if _OUR_NAME.fullmatch(file.stem)]

    def _leftovers(self, catalog: Catalog) -> list[Path]:
        named = {name for entry in catalog.models for name in (entry.content_id, entry.fired_id)}
        for entry in catalog.models:
            named.update(name for batch in entry.batches for name in (batch.content_id, batch.source_id))
            named.update(held.content_id for held in entry.current_reviews)
        parents = (self.models, self.batches, self.fired, self.reviews)
        stored = [folder for parent in parents for folder in _our_folders(parent)]
        return _our_folders(self._scratch) + [path for path in stored if path.name not in named]

    def _leftover_books(self, catalog: Catalog) -> list[Path]:
        """The files of versions that the catalog does not name, and any that is half written."""
        versions = (version for entry in catalog.models for book in entry.books for version in book.versions)
        named = {f"{each.definition}.json" for each in versions if isinstance(each.definition, str)}
        files = (*self.books.glob("*.json"), *self.books.glob(f"*.json.*{PARTIAL_SUFFIX}"))
        return [f for f in files if _OUR_NAME.fullmatch(f.name.partition(".")[0]) and f.name not in named]

    def _sweep(self, catalog: Catalog) -> None:
        for file in self._leftover_books(catalog):
            with suppress(OSError):
                file.unlink()
        for folder in self._leftovers(catalog):
            shutil.rmtree(folder, ignore_errors=True)
        for file in self._mining_locks():
            # A lock that can be taken has no miner: one that was killed left it.
            with suppress(OSError), FileLock(file, timeout=0):
                file.unlink()
        for partial in self.cache.glob(f"*.json.*{PARTIAL_SUFFIX}"):
            with suppress(OSError):
                if time.time() - partial.stat().st_mtime > _ABANDONED_AFTER_S:
                    partial.unlink()

    def _lock(self) -> FileLock:
        self.folder.mkdir(parents=True, exist_ok=True)
        return FileLock(self.folder / "catalog.lock")

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise NotWritable(
                f"The workspace {self.folder} cannot be written: {error}. Check that it is a writable folder "
                "with free space, and call again."
            ) from error


def stamp(file: Path) -> tuple[int, int] | None:
    """Without the inode, which differs between a host and a container that share the folder."""
    return (whole := file_stamp(file)) and (whole.size, whole.modified_ns)


def _our_folders(parent: Path) -> list[Path]:
    return [path for path in parent.glob("*") if _OUR_NAME.fullmatch(path.name)]
