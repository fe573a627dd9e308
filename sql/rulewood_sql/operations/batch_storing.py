"""Putting a batch into a model's entry, and carrying batches over to the model that replaces it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from rulewood.errors import Keyword, RulewoodError
from rulewood.frames.cells import plain
from rulewood.frames.repeats import row_hashes
from rulewood.hashing import content_hash
from rulewood.rules import Columns
from rulewood_sql.operations.batch_reading import ReadBatch, read_batch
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
        hashes = _row_hashes(rows.drop_columns("row_id"))
        layout = [(field.name, str(field.type)) for field in rows.schema]
        return Batch(
            name="",
            content_id=content_hash(layout, hashes),
            first_row_id=0,
            n_rows=len(rows),
            n_labelled=len(rows) - rows["_label"].null_count,
            source_id=content_hash(
                self.source.is_text_file,
                self.source.decimal,
                self.cells.column_names,
                _row_hashes(self.cells),
            ),
            rows_id=content_hash(np.sort(hashes)),
            fractional_columns=self.read.fractional_columns,
        )

    def write(self, store: Store) -> None:
        """The caller holds the lock."""
        for folder, table in ((self.batch.content_id, self.read.rows), (self.batch.source_id, self.cells)):
            _write(store, store.batches / folder, table)


def _row_hashes(table: pa.Table) -> np.ndarray:
    frame = to_frame(table)
    for name in (field.name for field in table.schema if pa.types.is_list(field.type)):
        frame[name] = row_hashes(Columns(frame), [name])
    return pd.util.hash_pandas_object(frame, index=False).to_numpy()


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


def with_batches_of(store: Store, old: Entry, entry: Entry) -> Entry:
    """`entry` with the batches of the model that it replaces. They keep their ids unless its rows take those."""
    model = StoredModel(store, entry)
    entry = entry.model_copy(update={"next_row_id": old.next_row_id})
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
        batch = incoming.batch.model_copy(update={"name": held.name, "first_row_id": held.first_row_id})
        if held.first_row_id < model.record.n_rows:
            entry = with_batch(entry, model, batch)
        else:
            entry = entry.model_copy(update={"batches": (*entry.batches, batch)})
    return entry


def _stored_source(store: Store, batch: Batch) -> Source:
    folder = store.batches / batch.source_id
    if not is_whole(folder):
        raise RulewoodError("Its stored cells are missing or damaged.")
    with pq.ParquetFile(folder / ROWS_FILE) as file:
        table = file.read()
    about = table.schema.metadata
    return Source(to_frame(table), bool(about[_IS_TEXT_FILE]), about.get(_DECIMAL, b"unknown").decode())
