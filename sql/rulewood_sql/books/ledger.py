"""How much of some labelled rows' worth as evidence is spent: the rules tried on them, and a look at their labels.

A record is named by the rows' content, so it outlasts any model. It changes under a lock of its own, which keeps
a query from waiting for a publication.
"""

from collections.abc import Iterator, Set
from contextlib import contextmanager

from filelock import FileLock
from pydantic import BaseModel

from rulewood.durable import write_durably
from rulewood.errors import RulewoodError
from rulewood_sql.store.folder import Store


class Spent(BaseModel, frozen=True):
    tried: frozenset[str] = frozenset()
    """A hash of each distinct rule that was judged on the rows, all before their labels were read."""
    read: bool = False
    versions: frozenset[str] = frozenset()
    """A hash of each distinct version of a whole set that was measured on the rows."""


class Ledger:
    def __init__(self, store: Store) -> None:
        self._folder = store.folder / "ledger"

    def spent(self, rows_key: str) -> Spent:
        file = self._folder / f"{rows_key}.json"
        try:
            return Spent.model_validate_json(file.read_bytes())
        except FileNotFoundError:
            return Spent()
        except (OSError, ValueError):
            # Starting again from zero would make the next rule look better than it is.
            return Spent(read=True)

    def admit(self, rows_key: str, rule_keys: Set[str]) -> frozenset[str]:
        """Count rules as tried, unless the labels have been read. Returns all the rules that are counted."""
        with self._changing():
            spent = self.spent(rows_key)
            if spent.read or rule_keys <= spent.tried:
                return spent.tried
            self._write(rows_key, spent := spent.model_copy(update={"tried": spent.tried | rule_keys}))
            return spent.tried

    def count_version(self, rows_key: str, version_key: str) -> int | None:
        """Count a set's version as tried, and return how many are. None if it is new and the labels were read."""
        with self._changing():
            spent = self.spent(rows_key)
            if version_key in spent.versions:
                return len(spent.versions)
            if spent.read:
                return None
            self._write(rows_key, spent.model_copy(update={"versions": spent.versions | {version_key}}))
            return len(spent.versions) + 1

    def mark_read(self, rows_key: str) -> bool:
        """Says whether this is the first time."""
        if self.spent(rows_key).read:
            return False
        with self._changing():
            self._write(rows_key, self.spent(rows_key).model_copy(update={"read": True}))
        return True

    def _write(self, rows_key: str, spent: Spent) -> None:
        write_durably(self._folder / f"{rows_key}.json", spent.model_dump_json().encode())

    @contextmanager
    def _changing(self) -> Iterator[None]:
        try:
            self._folder.mkdir(exist_ok=True)
            with FileLock(self._folder / "ledger.lock"):
                yield
        except OSError as error:
            raise RulewoodError(
                f"This uses held-out labels, which must be recorded, but {self._folder} cannot be written: "
                f"{error}. Make it writable, or query the Train rows alone."
            ) from error
