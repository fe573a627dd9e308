"""Putting a batch into a model's entry, and carrying batches over to the model that replaces it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from rulewood.errors import Keyword, RulewoodError
from rulewood.frames.cells import plain
from rulewood.hashing import content_hash
from rulewood_sql.operations.batch_history import History
from rulewood_sql.operations.batch_reading import ReadBatch, read_batch, table_hashes
from rulewood_sql.sources.columns import to_arrow, to_frame
from rulewood_sql.sources.files.reading import Source
from rulewood_sql.store.catalog import Batch, Entry
from rulewood_sql.store.checksums import is_whole
from rulewood_sql.store.folder import Store
from rulewood_sql.store.model import StoredModel
from rulewood_sql.store.rows import ROWS_FILE, write_rows

_IS_TEXT_FILE = b"is_text_file"
_DECIMAL = b"decimal"


@dataclass(frozen=True, eq=False)
class Incoming:
    """A batch that is read, and not yet stored."""

    source: Source
    read: ReadBatch

    @cached_property
    def cells(self) -> pa.Table:
        """As they were given: a later model may read other columns, or read these another way."""
        columns = {str(name): to_arrow(plain(column)) for name, column in self.source.frame.items()}
        about = {_IS_TEXT_FILE: "1" if self.source.is_text_file else "", _DECIMAL: self.source.decimal}
        return pa.table(columns, metadata=about)

    @cached_property
    def batch(self) -> Batch:
        """Its record, still without a name or a place."""
        rows = self.read.rows
        hashes = table_hashes(rows.drop_columns("row_id"))
        return Batch(
            name="",
            content_id=_content_id(rows, hashes),
            first_row_id=0,
            n_rows=len(rows),
            n_labelled=len(rows) - rows["_label"].null_count,
            source_id=content_hash(
                self.source.is_text_file,
                self.source.decimal,
                self.cells.column_names,
                table_hashes(self.cells),
            ),
            rows_id=content_hash(np.sort(hashes)),
            fractional_columns=self.read.fractional_columns,
            time_span=self.read.time_span,
            lacking=self.read.lacking,
        )

    def write(self, store: Store) -> None:
        """The caller holds the lock."""
        for folder, table in ((self.batch.content_id, self.read.rows), (self.batch.source_id, self.cells)):
            _write(store, store.batches / folder, table)


def _content_id(rows: pa.Table, hashes: np.ndarray) -> str:
    return content_hash([(field.name, str(field.type)) for field in rows.schema], hashes)


def _write(store: Store, target: Path, table: pa.Table) -> None:
    if not is_whole(target):
        written = store.new_scratch()
        write_rows(written, table)
        store.put_in_place(written, target)


def with_batch(entry: Entry, model: StoredModel, batch: Batch) -> Entry:
    """The entry with the batch in place of any of its name, under ids that no row has had."""
    first = max(entry.next_row_id, model.record.n_rows)
    others = [held for held in entry.batches if held != entry.batch(batch.name)]
    placed = batch.model_copy(update={"first_row_id": first})
    return entry.model_copy(update={"batches": (*others, placed), "next_row_id": placed.row_ids.stop})


def with_computed_columns(model: StoredModel, new: Sequence[Batch], gone: Batch | None = None) -> Entry:
    """The model's entry, with the columns computed for its `new` batches and for all that the change reaches.

    Every batch keeps its row ids. The caller holds the lock.
    """
    if model.record.computed is None:
        return model.entry
    history, types = History(model, model.record.computed), model.source_types()
    changes = [batch.time_span for batch in (*new, gone) if batch]

    def computed(batch: Batch) -> Batch:
        if batch not in new and not any(history.reaches(change, batch.time_span) for change in changes):
            return batch
        rows = history.computed_rows(batch)
        content_id = _content_id(rows, table_hashes(rows.drop_columns("row_id")))
        _write(model.store, model.store.batches / content_id, rows)
        stored = {model.record.stored_name(name): kind for name, kind in types.items()}
        fractional = tuple(name for name, kind in stored.items() if rows[name].type != kind)
        return batch.model_copy(update={"content_id": content_id, "fractional_columns": fractional})

    return model.entry.model_copy(update={"batches": tuple(map(computed, model.entry.batches))})


def with_batches_of(store: Store, old: Entry, entry: Entry) -> Entry:
    """`entry` with the batches of the model that it replaces. They keep their ids unless its rows take those."""
    model = StoredModel(store, entry)
    entry = entry.model_copy(update={"next_row_id": old.next_row_id})
    if model.record.gap_rows and old.batch("gap"):
        raise RulewoodError(
            "Nothing was replaced: a stored batch is named 'gap', as some of the new model's own rows are. Add the "
            "model under another name, or call remove_model first."
        )
    for held in old.batches:
        try:
            source = _stored_source(store, held)
            incoming = Incoming(source, read_batch(model, source))
        except RulewoodError as error:
            raise RulewoodError(
                f"Nothing was replaced: the new model cannot read the stored batch {held.name!r}. {error} "
                "To go on, add the model under another name; or first give score_data a file that suits both "
                "models, under that batch's name and with ",
                Keyword("replace"),
                "; or call remove_model first.",
            ) from None
        incoming.write(store)
        batch = incoming.batch.model_copy(
            update={"name": held.name, "first_row_id": held.first_row_id, "predates_model": True}
        )
        if held.first_row_id < model.record.n_rows:
            entry = with_batch(entry, model, batch)
        else:
            entry = entry.model_copy(update={"batches": (*entry.batches, batch)})
    return with_computed_columns(model.with_entry(entry), entry.batches)


def _stored_source(store: Store, batch: Batch) -> Source:
    folder = store.batches / batch.source_id
    if not is_whole(folder):
        raise RulewoodError("Its stored cells are missing or damaged.")
    with pq.ParquetFile(folder / ROWS_FILE) as file:
        table = file.read()
    about = table.schema.metadata
    return Source(to_frame(table), bool(about[_IS_TEXT_FILE]), about.get(_DECIMAL, b"unknown").decode())
