"""The history columns that a model hands on to one of the same name, whose recipe may choose others."""

from contextlib import suppress

from rulewood.errors import RulewoodError
from rulewood_sql.computed.definitions import HistoryColumn
from rulewood_sql.store.book_files import rule_of, stored_rules
from rulewood_sql.store.catalog import Entry
from rulewood_sql.store.folder import Store


def history_to_keep(store: Store, name: str, *, replacing: bool) -> tuple[HistoryColumn, ...]:
    """Those that any version of its books reads, in the model's own order."""
    holder = store.catalog().find(name)
    record = store.unchecked_record(holder.content_id) if holder else None
    if holder is None or record is None or record.computed is None:
        return ()
    wanted = _read_by_books(store, holder)
    if not replacing:
        # The same call must still find the model unchanged once the book that a column was kept for is gone.
        wanted |= {
            each.name
            for each in record.computed.history
            if each == HistoryColumn.named(each.measure, each.entities, each.window, each.column)
        }
    return record.computed.needed_by(wanted).history


def _read_by_books(store: Store, entry: Entry) -> set[str]:
    names: set[str] = set()
    for book in entry.books:
        for number in range(1, len(book.versions) + 1):
            # A damaged version is for its own calls to report.
            with suppress(RulewoodError):
                for rule in stored_rules(store, book, number):
                    amounts = filter(None, [rule.value.weight_column, rule.value.value_column])
                    names.update(rule_of(rule).columns, amounts)
    return names
