"""`query`: one read-only statement on the published tables, with notes on what it counted and read."""

from typing import Any

from rulewood_sql.operations.label_reads import record_reads
from rulewood_sql.operations.sandbox import run_query
from rulewood_sql.results.replies import QueryResult
from rulewood_sql.store.catalog import Catalog
from rulewood_sql.store.folder import Store
from rulewood_sql.tables.query_notes import query_notes


def query(store: Store, catalog: Catalog, sql: str, max_rows: int) -> QueryResult:
    """Run `sql` on the database, which must show `catalog`."""
    reads: list[str] = []

    def record(statement: dict[str, Any]) -> None:
        # The tables that it read are those of either catalog, if another process published meanwhile.
        for state in (catalog, store.catalog()):
            reads.extend(record_reads(store, state, sql, statement))

    result = run_query(store.database, sql, max_rows, on_run=record)
    result.notes += query_notes(store, catalog, sql) + reads
    for entry in catalog.models:
        if entry.table("").lower() in sql.lower():
            result.notes += store.damage_notes(entry)
    return result
