"""Finding any version of a book by its name or by an id that it has had."""

import re
from dataclasses import replace

from rulewood.cache import RuleCache
from rulewood.errors import NotFoundError, RulewoodError
from rulewood.rules import Label, RuleSet
from rulewood_sql.store.book_records import Book
from rulewood_sql.store.catalog import Entry
from rulewood_sql.store.model import StoredModel


def find_version(entry: Entry, reference: str) -> tuple[Book, int, Label | None] | None:
    """Find the book and the version number that `name`, `name@3` or an id stands for, and for an id its class."""
    named = re.fullmatch(r"(.*?)(?:@v?([0-9]{1,9}))?", reference.strip(), re.DOTALL)
    if named and (book := entry.book(named[1])):
        last = len(book.versions)
        if not 1 <= (number := int(named[2] or last)) <= last:
            raise NotFoundError(f"The book {book.name!r} has no version {number}. Its latest is {last}.")
        return book, number, None
    for book in entry.books:
        for number, version in reversed([*enumerate(book.versions, 1)]):
            if reference.lower() in version.ids:
                return book, number, version.ids[reference.lower()]
    return None


class ModelWithBooks(StoredModel):
    """A stored model whose sets include every version of its books."""

    def rulesets(self, ruleset_id: str | None = None) -> list[RuleSet]:
        if ruleset_id is None or (found := find_version(self.entry, ruleset_id)) is None:
            return super().rulesets(ruleset_id)
        book, number, label = found
        shown = [each for each in self.published() if each.name == book.name and number == len(book.versions)]
        if sets := [
            each for each in shown or self._measured(book, number) if label in (None, each.target_class)
        ]:
            return sets
        raise RulewoodError(f"No rule of {book.name}@{number} fits the model. {' '.join(book.problems[:3])}")

    def _measured(self, book: Book, number: int) -> list[RuleSet]:
        """Give an unpublished version its numbers on the model's present rows, under the last id that it had."""
        from rulewood_sql.books.evidence import Evidence
        from rulewood_sql.books.judging import book_fingerprint, without_verdicts
        from rulewood_sql.books.sets import measure_version

        ids = {label: ruleset_id for ruleset_id, label in book.versions[number - 1].ids.items()}
        cached = [each for each in map(RuleCache(self.store.cache).get, ids.values()) if each is not None]
        if 0 < len(cached) == len(ids) and all(each.fingerprint == book_fingerprint(self) for each in cached):
            sets = cached
        else:
            with self.reading():
                measured, _ = measure_version(Evidence(self), book, number)
            sets = [
                replace(each.ruleset, ruleset_id=ids.get(each.label) or each.content_id) for each in measured
            ]
        note = f"{book.name}@{number} is not the published version, so its rules have no verdicts."
        return [self.worded(replace(without_verdicts(each), version=number, notes=(note,))) for each in sets]
