"""Editing a private copy of rules.duckdb, from what one catalog shows to what another does."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from rulewood.arrays import Floats, Ints
from rulewood.databases import connect
from rulewood.rules import Columns, RuleSet
from rulewood.rules.ruleset import first_fired
from rulewood_sql.sqltext.predicates import text_literal
from rulewood_sql.store.catalog import Batch, Catalog, Entry
from rulewood_sql.store.checksums import is_whole
from rulewood_sql.store.folder import Store
from rulewood_sql.store.mined_rows import read_mined_rows
from rulewood_sql.store.model import StoredModel
from rulewood_sql.tables import schema
from rulewood_sql.tables.fairness_table import fairness_rows
from rulewood_sql.tables.review_tables import drop_reviews, write_reviews
from rulewood_sql.tables.set_tables import set_tables
from rulewood_sql.tables.statements import create, drop

# Newer formats do not open in the DuckDB 1.x that analysts' tools embed.
STORAGE_VERSION = "v1.0.0"
_ROWS_AT_ONCE = 500_000

Connection = duckdb.DuckDBPyConnection


@contextmanager
def _editing(file: Path) -> Iterator[Connection]:
    settings = {"temp_directory": str(file.parent / "spill"), "autoinstall_known_extensions": False}
    with connect(settings) as connection:
        connection.execute(
            f"ATTACH {text_literal(str(file))} AS edited (STORAGE_VERSION '{STORAGE_VERSION}'); USE edited"
        )
        yield connection
        connection.execute("CHECKPOINT edited")


def copy_without(source: Path, file: Path, removed: Sequence[Entry]) -> None:
    """Copy the other models' tables to a new file. Dropped from a copy, the rows would stay in its free blocks."""
    with _editing(file) as connection:
        connection.execute(f"ATTACH {text_literal(str(source))} AS source (READ_ONLY)")
        connection.begin()
        connection.execute("COPY FROM DATABASE source TO edited (SCHEMA)")
        for entry in removed:
            _run(connection, [*drop(entry), *drop_reviews(entry)])
        filled = connection.execute(
            "SELECT table_name FROM duckdb_tables() WHERE database_name = 'edited' INTERSECT "
            "SELECT table_name FROM duckdb_tables() WHERE database_name = 'source' AND estimated_size > 0"
        )
        _run(connection, [f"INSERT INTO {name} FROM source.{name}" for (name,) in filled.fetchall()])
        connection.commit()


def edit_database(file: Path, store: Store, shown: Catalog, wanted: Catalog) -> Catalog:
    """Rewrite what differs between the catalogs. Returns `wanted` less any set whose cached file is lost."""
    with _editing(file) as connection:
        kept = {}
        for entry in shown.models:
            if (successor := wanted.find(entry.name)) and _has_same_rows_table(entry, successor):
                kept[entry.name] = entry
            else:
                # The checkpoint frees the old tables' blocks, so that their successors can take them.
                _run(connection, [*drop(entry), *drop_reviews(entry), "CHECKPOINT edited"])
        connection.begin()
        for entry in wanted.models:
            if entry != kept.get(entry.name) and (record := store.intact_record(entry.content_id)):
                model = StoredModel(store, entry, record)
                wanted = wanted.with_entry(_edit_model(connection, model, kept.get(entry.name)))
        connection.commit()
    return wanted


def _has_same_rows_table(one: Entry, other: Entry) -> bool:
    return (one.content_id, one.fractional_columns) == (other.content_id, other.fractional_columns)


def _edit_model(connection: Connection, model: StoredModel, shown: Entry | None) -> Entry:
    entry, record = model.entry, model.record
    if shown is None or (shown.reviews, shown.current_reviews) != (entry.reviews, entry.current_reviews):
        write_reviews(connection, model.store, entry)
    if shown is not None and entry.model_copy(update={"reviews": shown.reviews}) == shown:
        return entry
    if shown is None:
        _run(connection, create(entry, record))
        _insert(connection, entry.table("rows"), model.row_batches())
    rulesets = model.published()
    _write_mined_rows(connection, model, rulesets)
    ids = {ruleset.ruleset_id for ruleset in rulesets}
    entry = entry.model_copy(
        update={"published": tuple(held for held in entry.published if held.ruleset_id in ids)}
    )

    if shown is None or (shown.published, shown.books) != (entry.published, entry.books):
        _write_sets(connection, model, rulesets)

    shown_ids = {held.ruleset_id for held in shown.published} if shown else set()
    for stale in shown_ids - ids:
        connection.execute(f"DELETE FROM {entry.table('rules_fired')} WHERE ruleset_id = ?", [stale])
    unfired = [each for each in rulesets if each.ruleset_id not in shown_ids]
    if any(unfired):
        cells = Columns(model.frame(_columns_read(unfired)))
        _insert_fired(connection, entry, unfired, cells, model.row_ids(), model.splits())
    _edit_batches(connection, model, set(shown.batches if shown else ()), rulesets, unfired)
    return entry


def _write_sets(connection: Connection, model: StoredModel, rulesets: list[RuleSet]) -> None:
    """Refill the small tables. To create them anew, with a comment on each column, would cost more than all else."""
    entry, record = model.entry, model.record
    by_group = {"fairness": list(fairness_rows(rulesets))} if record.protected_columns else {}
    for suffix, rows in (set_tables(entry, rulesets, record.renamed_columns) | by_group).items():
        connection.execute(f"DELETE FROM {entry.table(suffix)}")
        if rows:
            columns = {name: [row.get(name) for row in rows] for name in schema.column_names(suffix)}
            _insert(connection, entry.table(suffix), pa.table(columns))


def _write_mined_rows(connection: Connection, model: StoredModel, rulesets: list[RuleSet]) -> None:
    table = model.entry.table("mined_rows")
    scoped = {each.ruleset_id: each for each in rulesets if each.scope}
    listed = {row[0] for row in connection.execute(f"SELECT DISTINCT ruleset_id FROM {table}").fetchall()}
    for stale in listed - scoped.keys():
        connection.execute(f"DELETE FROM {table} WHERE ruleset_id = ?", [stale])
    for ruleset in (each for each in scoped.values() if each.ruleset_id not in listed):
        if (rows := read_mined_rows(model.store, ruleset.fingerprint)) is not None:
            outcome = None if ruleset.covers_all_classes else str(ruleset.target_class)
            columns = "row_id, ?, if(is_test, 'test', 'train'), outcome = ?"
            _insert(connection, table, rows, columns, [ruleset.ruleset_id, outcome])


def _edit_batches(
    connection: Connection,
    model: StoredModel,
    shown: set[Batch],
    rulesets: list[RuleSet],
    unfired: list[RuleSet],
) -> None:
    """A new batch gets every set, and one that is in the tables those that are not. A damaged one gets none."""
    entry = model.entry
    for gone in shown - set(entry.batches):
        connection.execute(f"DELETE FROM {entry.table('rows')} WHERE _split = ?", [gone.name])
        connection.execute(f"DELETE FROM {entry.table('rules_fired')} WHERE split = ?", [gone.name])
    new = [
        batch
        for batch in entry.batches
        if batch not in shown and is_whole(model.store.batches / batch.content_id)
    ]
    for batch in new:
        with model.batch(batch) as folder:
            cells = folder.row_batches().read_all()
            for name, output in folder.outputs().items():
                cells = cells.append_column(name, output)
            columns = (
                "row_id + ?, ?, _label, _predicted, _score, * EXCLUDE (row_id, _label, _predicted, _score)"
            )
            values = [batch.first_row_id, batch.name]
            _insert(connection, entry.table("rows"), cells, columns, values)
    for batches, sets in (([each for each in entry.batches if each in shown], unfired), (new, rulesets)):
        for group in _groups(batches) if any(sets) else ():
            for batch in group:
                model.check_batch_holds(batch, _columns_read(sets))
            frame = model.batches_frame(group, _columns_read(sets))
            row_ids = np.concatenate([np.arange(each.n_rows) + each.first_row_id for each in group])
            places = np.repeat(np.arange(len(group), dtype=np.int32), [each.n_rows for each in group])
            splits = pa.DictionaryArray.from_arrays(places, [each.name for each in group])
            _insert_fired(connection, entry, sets, Columns(frame), row_ids, splits)


def _groups(batches: list[Batch]) -> list[list[Batch]]:
    """Group batches to fire rules on together: small ones, whose columns have the same types."""
    ends = accumulate(batch.n_rows for batch in batches)
    groups = defaultdict(list)
    for batch, end in zip(batches, ends, strict=True):
        groups[batch.fractional_columns, end // _ROWS_AT_ONCE].append(batch)
    return list(groups.values())


def _columns_read(rulesets: list[RuleSet]) -> set[str]:
    return {name for ruleset in rulesets for rule in ruleset for name in rule.columns}


def _insert_fired(
    connection: Connection,
    entry: Entry,
    rulesets: list[RuleSet],
    columns: Columns,
    row_ids: Ints,
    splits: pa.Array,
) -> None:
    for ruleset in filter(len, rulesets):
        fired = ruleset.fires(columns)
        # NumPy finds the true cells of one column several times as fast as those of a matrix.
        by_rule = [np.flatnonzero(own) for own in fired.T]
        rows = np.concatenate(by_rule)
        positions = np.repeat(np.arange(len(ruleset), dtype=np.int32), list(map(len, by_rule)))
        rule_ids = [entry.rule_id(ruleset.ruleset_id, position) for position in range(len(ruleset))]
        pairs = {
            "row_id": row_ids[rows],
            "rule_id": pa.DictionaryArray.from_arrays(positions, rule_ids),
            "target_class": pa.nulls(len(rows))
            if ruleset.describes
            else pa.DictionaryArray.from_arrays(positions, [rule.target_class for rule in ruleset]),
            "split": splits.take(rows),
            "is_first": first_fired(fired)[rows] == positions if ruleset.ordered else pa.nulls(len(rows)),
            "strength": _fired_strengths(ruleset, columns, by_rule),
        }
        _insert(
            connection,
            entry.table("rules_fired"),
            pa.table(pairs),
            "row_id, rule_id, ?, ?, ?, target_class, split, is_first, strength",
            [ruleset.ruleset_id, ruleset.kind, ruleset.engine],
        )


def _fired_strengths(ruleset: RuleSet, columns: Columns, by_rule: Sequence[Ints]) -> Floats:
    """Rule by rule, the strength on each row that it fires on."""
    return np.concatenate(
        [
            rule.strength(columns)[rows] if rule.is_fuzzy else np.ones(len(rows))
            for rule, rows in zip(ruleset, by_rule, strict=True)
        ]
    )


def _insert(
    connection: Connection, table: str, rows: Any, columns: str = "*", values: list[Any] | None = None
) -> None:
    connection.register("incoming", rows)
    connection.execute(f"INSERT INTO {table} SELECT {columns} FROM incoming", values)
    connection.unregister("incoming")


def _run(connection: Connection, statements: list[str]) -> None:
    connection.execute(";\n".join(statements))
