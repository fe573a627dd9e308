"""Editing a private copy of rules.duckdb, from what one catalog shows to what another does."""

from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from rulewood.arrays import Bools, Floats
from rulewood.rules import Columns, RuleSet
from rulewood.rules.ruleset import first_fired
from rulewood_sql.sqltext.predicates import text_literal
from rulewood_sql.store.catalog import Batch, Catalog, Entry
from rulewood_sql.store.checksums import is_whole
from rulewood_sql.store.folder import Store
from rulewood_sql.store.model import StoredModel
from rulewood_sql.store.rows import RowsFolder
from rulewood_sql.tables import schema
from rulewood_sql.tables.set_tables import set_tables

# Newer formats do not open in the DuckDB 1.x that analysts' tools embed.
STORAGE_VERSION = "v1.0.0"

Connection = duckdb.DuckDBPyConnection


def edit_database(file: Path, store: Store, shown: Catalog, wanted: Catalog) -> Catalog:
    """Rewrite what differs between the catalogs. Returns `wanted` less any set whose cached file is lost."""
    settings: dict[str, Any] = {
        "temp_directory": str(file.parent / "spill"),
        "autoinstall_known_extensions": False,
    }
    with duckdb.connect(config=settings) as connection:
        connection.execute(
            f"ATTACH {text_literal(str(file))} AS edited (STORAGE_VERSION '{STORAGE_VERSION}')"
        )
        connection.execute("USE edited")
        kept = {}
        for entry in shown.models:
            if (successor := wanted.find(entry.name)) and _has_same_rows_table(entry, successor):
                kept[entry.name] = entry
            else:
                # The checkpoint frees the old tables' blocks, so that their successors can take them.
                _run(connection, [*schema.drop(entry), "CHECKPOINT edited"])
        connection.begin()
        for entry in wanted.models:
            if entry != kept.get(entry.name) and (record := store.intact_record(entry.content_id)):
                model = StoredModel(store, entry, record)
                wanted = wanted.with_entry(_edit_model(connection, model, kept.get(entry.name)))
        connection.commit()
        connection.execute("CHECKPOINT edited")
    return wanted


def _has_same_rows_table(one: Entry, other: Entry) -> bool:
    return (one.content_id, one.fractional_columns) == (other.content_id, other.fractional_columns)


def _edit_model(connection: Connection, model: StoredModel, shown: Entry | None) -> Entry:
    entry, record = model.entry, model.record
    if shown is None:
        _run(connection, schema.create_table(entry, record, "rows") + schema.create_train_view(entry, record))
        _insert(connection, entry.table("rows"), model.row_batches())
        _run(connection, schema.create_table(entry, record, "rules_fired"))
    rulesets = model.published()
    ids = {ruleset.ruleset_id for ruleset in rulesets}
    entry = entry.model_copy(
        update={"published": tuple(held for held in entry.published if held.ruleset_id in ids)}
    )

    _run(connection, schema.drop(entry, "decisions"))
    for suffix, rows in set_tables(entry, rulesets, record.renamed_columns).items():
        _run(connection, schema.drop(entry, suffix) + schema.create_table(entry, record, suffix))
        if rows:
            columns = {name: [row.get(name) for row in rows] for name in schema.column_names(suffix)}
            _insert(connection, entry.table(suffix), pa.table(columns))

    shown_ids = {held.ruleset_id for held in shown.published} if shown else set()
    for stale in shown_ids - ids:
        connection.execute(f"DELETE FROM {entry.table('rules_fired')} WHERE ruleset_id = ?", [stale])
    unfired = [each for each in rulesets if each.ruleset_id not in shown_ids]
    _insert_fired(connection, entry, model, unfired, None)
    _edit_batches(connection, model, shown.batches if shown else (), rulesets, unfired)
    _run(connection, schema.create_decisions_view(entry, record))
    return entry


def _edit_batches(
    connection: Connection,
    model: StoredModel,
    shown: tuple[Batch, ...],
    rulesets: list[RuleSet],
    unfired: list[RuleSet],
) -> None:
    """A new batch gets every set, and one that is in the tables those that are not. A damaged one gets none."""
    entry = model.entry
    for gone in set(shown) - set(entry.batches):
        connection.execute(f"DELETE FROM {entry.table('rows')} WHERE _split = ?", [gone.name])
        connection.execute(f"DELETE FROM {entry.table('rules_fired')} WHERE split = ?", [gone.name])
    for batch in entry.batches:
        folder = RowsFolder(model.store.batches / batch.content_id, model.record)
        if not is_whole(folder.path):
            if batch in shown and unfired:
                raise model.damaged(batch)
            continue
        if batch not in shown:
            columns = "row_id + ?, ?, _label, NULL, NULL, * EXCLUDE (row_id, _label)"
            _insert(
                connection,
                entry.table("rows"),
                folder.row_batches(),
                columns,
                [batch.first_row_id, batch.name],
            )
        _insert_fired(connection, entry, folder, unfired if batch in shown else rulesets, batch)


def _insert_fired(
    connection: Connection, entry: Entry, folder: RowsFolder, rulesets: list[RuleSet], batch: Batch | None
) -> None:
    rulesets = [ruleset for ruleset in rulesets if ruleset.rules]
    if not rulesets:
        return
    columns = Columns(
        folder.frame({name for ruleset in rulesets for rule in ruleset for name in rule.columns})
    )
    row_ids = folder.row_ids()
    splits = (
        folder.splits()
        if batch is None
        else pa.DictionaryArray.from_arrays(np.zeros(batch.n_rows, dtype=np.int8), [batch.name])
    )
    for ruleset in rulesets:
        fired = ruleset.fires(columns)
        positions, rows = np.nonzero(fired.T)
        rule_ids = [entry.rule_id(ruleset.ruleset_id, position) for position in range(len(ruleset))]
        pairs = {
            "row_id": row_ids[rows] + (batch.first_row_id if batch else 0),
            "rule_id": pa.DictionaryArray.from_arrays(positions.astype(np.int32), rule_ids),
            "target_class": pa.DictionaryArray.from_arrays(
                positions.astype(np.int32), [rule.target_class for rule in ruleset]
            ),
            "split": splits.take(rows),
            "is_first": first_fired(fired)[rows] == positions if ruleset.ordered else pa.nulls(len(rows)),
            "strength": _fired_strengths(ruleset, columns, fired),
        }
        _insert(
            connection,
            entry.table("rules_fired"),
            pa.table(pairs),
            "row_id, rule_id, ?, ?, ?, target_class, split, is_first, strength",
            [ruleset.ruleset_id, ruleset.kind, ruleset.engine],
        )


def _fired_strengths(ruleset: RuleSet, columns: Columns, fired: Bools) -> Floats:
    """Rule by rule, the strength on each row that it fires on."""
    return np.concatenate(
        [
            rule.strength(columns)[rows] if rule.is_fuzzy else np.ones(np.count_nonzero(rows))
            for rule, rows in zip(ruleset, fired.T, strict=True)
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
