"""`list_models`: what the workspace holds, in an answer that stays short however much that is."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from rulewood.errors import RulewoodError
from rulewood_sql.results.model_info import BatchInfo, BookInfo, ModelInfo, PublishedSet
from rulewood_sql.results.model_list import ModelList
from rulewood_sql.results.paging import COLUMNS_BYTES, LIST_BYTES, fit, pack
from rulewood_sql.results.replies import rounded
from rulewood_sql.store.book_records import MANUAL, Book
from rulewood_sql.store.catalog import Entry, ModelRecord
from rulewood_sql.store.folder import Store

TABLE_SUFFIXES = (
    "rules",
    "rules_fired",
    "decisions",
    "rows",
    "train",
    "rulesets",
    "curve",
    "points",
    "alternatives",
)

_MOST_CLASSES = 50
_MOST_LISTED = 20
_MOST_ADDITIONS = 8
_MOST_PROBLEMS = 3
_WHERE_CHARS = 80
_COPIED_FIELDS = {
    *("target", "library", "imported", "positive_label", "score_column"),
    *("train_rows", "test_rows", "id_column", "group_column", "time_column", "split_column"),
}


def list_models(store: Store, name: str | None) -> ModelList:
    catalog = store.catalog()
    if name is not None:
        entry = catalog.entry(name)
        model = describe_model(store, entry, store.record(entry), detailed=True)
        return ModelList(models=[model], database=str(store.database))
    damaged = []

    def described() -> Iterator[ModelInfo]:
        for entry in catalog.models:
            if record := store.intact_record(entry.content_id):
                # Only a lone model's columns and classes are sure to fit.
                yield describe_model(store, entry, record, detailed=len(catalog.models) == 1)
            else:
                damaged.append(entry.name)

    models = next(pack(described(), LIST_BYTES)).items
    unlisted = [entry.name for entry in catalog.models if entry.name not in damaged][len(models) :]
    notes = [f"The stored files of {name!r} are missing or damaged. Add it again." for name in damaged]
    if unlisted:
        notes.append(f"Ask by name for the other models: {', '.join(unlisted)}.")
    return ModelList(models=models, database=str(store.database), notes=notes)


def describe_model(store: Store, entry: Entry, record: ModelRecord, *, detailed: bool) -> ModelInfo:
    rulesets = [
        PublishedSet(
            **held.model_dump(exclude={"p_adjusted", "reliable"}),
            n_rules=len(held.reliable),
            n_reliable=held.reliable.count(True),
        )
        for held in entry.published[:_MOST_LISTED]
    ]
    info = ModelInfo(
        name=entry.name,
        **record.model_dump(include=_COPIED_FIELDS),
        gap_rows=record.gap_rows or None,
        protected_columns=list(record.protected_columns),
        entity_columns=list(record.event_log.entity_columns) if record.event_log else [],
        holdout_basis={kind: source.holdout_basis for kind, source in record.kinds.items()},
        route={kind: record.route(kind) for kind in record.kinds},
        tables=[entry.table(suffix) for suffix in TABLE_SUFFIXES]
        + [entry.table("fairness")] * bool(record.protected_columns)
        + [entry.table("mined_rows")] * any(held.scope for held in entry.published),
        rulesets=rulesets,
        test_average_precision=rounded(record.test_average_precision),
        test_base_rate=rounded(record.test_base_rate),
        batches=[BatchInfo(**batch.model_dump()) for batch in entry.batches[-_MOST_ADDITIONS:]],
        books=[_book_info(entry, book) for book in entry.books[-_MOST_LISTED:]],
        manual_rules=_manual_rules(store, entry),
        notes=[
            *_cut_note(len(entry.published), _MOST_LISTED, "rule sets", entry.table("rules")),
            *_cut_note(len(entry.batches), _MOST_ADDITIONS, "batches", entry.table("rows")),
            *[book.problems[0] for book in entry.books if book.problems][:_MOST_PROBLEMS],
            *_cut_note(len(entry.books), _MOST_LISTED, "books", entry.table("rulesets")),
            *_cut_note(entry.n_manual_rules, _MOST_ADDITIONS, "manual rules", entry.table("rules")),
        ],
    )
    if not detailed:
        return info
    orders = list(record.ordered_columns.items())
    n_orders = len(fit(orders, COLUMNS_BYTES).items)
    notes = [
        *record.notes,
        *info.notes,
        *_cut_note(len(record.classes), _MOST_CLASSES, "classes", entry.table("rows")),
        *_cut_note(len(record.unused_columns), _MOST_LISTED, "unused columns", None),
        *_cut_note(len(orders), n_orders, "ordered columns", None),
        *_cut_note(len(record.renamed_columns), _MOST_LISTED, "renamed columns", "duckdb_columns()"),
    ]
    n_listed = len(fit(record.column_types.items(), COLUMNS_BYTES).items)
    details = {
        "classes": list(record.classes[:_MOST_CLASSES]),
        "ordered_columns": {name: list(order) for name, order in orders[:n_orders]},
        "columns": dict(islice(record.column_types.items(), n_listed)),
        "more_columns": len(record.column_types) - n_listed or None,
        "unused_columns": dict(islice(record.unused_columns.items(), _MOST_LISTED)),
        "renamed_columns": dict(islice(record.renamed_columns.items(), _MOST_LISTED)),
        "notes": notes,
    }
    return info.model_copy(update=details)


def _book_info(entry: Entry, book: Book) -> BookInfo:
    ruleset_id = next((held.ruleset_id for held in entry.published if held.name == book.name), None)
    return BookInfo(
        name=book.name, version=len(book.versions), n_rules=book.latest.n_rules, ruleset_id=ruleset_id
    )


def _manual_rules(store: Store, entry: Entry) -> list[str]:
    if (book := entry.book(MANUAL)) is None:
        return []
    from rulewood_sql.store.book_files import stored_rules

    # A damaged file is for the calls that need the rules to report.
    with suppress(RulewoodError):
        kept = stored_rules(store, book)[-_MOST_ADDITIONS:]
        return [rule.where[:_WHERE_CHARS] + "..." * (len(rule.where) > _WHERE_CHARS) for rule in kept]
    return []


def _cut_note(count: int, shown: int, what: str, table: str | None) -> list[str]:
    rest = f" Query {table} for the rest." if table else ""
    return [f"Only {shown} of {count:,} {what} are listed.{rest}"] if count > shown else []
