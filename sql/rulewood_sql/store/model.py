"""One model's immutable folder: its record, its rows, and each ensemble with its scores."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from rulewood.arrays import Bools, Floats, Ints
from rulewood.config import Kind
from rulewood.dataset import Dataset, Rows
from rulewood.frames.align import align_frame
from rulewood.frames.features import Feature
from rulewood.frames.orders import Orders, with_orders
from rulewood.frames.targets import NO_LABEL
from rulewood.models import load_ensemble, save_ensemble
from rulewood.models.ensemble import Ensemble
from rulewood.notes import with_codes
from rulewood.rules import Label
from rulewood_sql.store.catalog import ModelRecord, Trees
from rulewood_sql.store.columns import SERIES_SQL_TYPE, to_frame
from rulewood_sql.store.folder import RECORD_FILE

ROWS_FILE = "rows.parquet"
# DuckDB stores rows in groups of this size, and takes whole groups twice as fast as it merges parts.
_DUCKDB_GROUP_ROWS = 122_880
_WEIGHTS_FILE = "weights.npy"


@dataclass(frozen=True, eq=False)
class Scored:
    """An ensemble with its whole model's scores for every stored row."""

    ensemble: Ensemble
    scores: Floats
    classes: tuple[Label, ...]
    """The label of each column of scores; none for a regressor or ranker."""
    notes: tuple[str, ...] = ()
    """How the scores differ from the model's own."""


def write_rows(folder: Path, rows: pa.Table) -> None:
    # Floats seldom repeat, and trying a dictionary on them triples the time.
    repeating = [field.name for field in rows.schema if not pa.types.is_floating(field.type)]
    # Small row groups let one row be read without the rest.
    pq.write_table(
        rows, folder / ROWS_FILE, compression="zstd", row_group_size=16_384, use_dictionary=repeating
    )


def write_model(
    path: Path,
    record: ModelRecord,
    rows: pa.Table,
    trees: Mapping[Trees, Scored],
    weights: Floats | None = None,
) -> None:
    """`rows` is the table `NAME__rows`."""
    write_rows(path, rows)
    if weights is not None:
        np.save(path / _WEIGHTS_FILE, weights)
    for role, scored in trees.items():
        save_ensemble(scored.ensemble, path / f"{role}.ensemble")
        scores = {str(position): column for position, column in enumerate(scored.scores.T)}
        pq.write_table(pa.table(scores), path / f"{role}.scores.parquet", use_dictionary=False)
    (path / RECORD_FILE).write_bytes(record.model_dump_json().encode())


@dataclass(frozen=True)
class RowsFolder:
    """The stored rows of a model, or of one of its batches."""

    path: Path
    record: ModelRecord

    def row_batches(self) -> pa.RecordBatchReader:
        """The rows, streamed. DuckDB's own reader would take a `*` or `[` in the path as a glob."""
        file = pq.ParquetFile(self.path / ROWS_FILE)
        return pa.RecordBatchReader.from_batches(file.schema_arrow, file.iter_batches(_DUCKDB_GROUP_ROWS))

    def frame(self, names: Collection[str]) -> pd.DataFrame:
        """Some source columns of every row, under the user's names."""
        stored = [self.record.renamed_columns.get(name, name) for name in names]
        # With no column at all, the frame would lose its length.
        table = self._read(["row_id", *stored], as_dictionaries=True)
        return to_frame(table).iloc[:, 1:].set_axis(list(names), axis="columns")

    def splits(self) -> pa.Array:
        """Of a model's own rows only: a batch is stored without its name."""
        return self._read(["_split"], as_dictionaries=True).column(0).combine_chunks()

    def row_ids(self) -> Ints:
        """Positions, except in the sample of a large source. A batch's count from 0."""
        return np.asarray(self._read(["row_id"]).column(0))

    def label_codes(self) -> Ints:
        labels = self._read(["_label"]).column(0)
        codes = pc.index_in(labels, pa.array(self.record.labels, labels.type))
        return np.asarray(codes.fill_null(NO_LABEL), dtype=np.int16)

    def _read(self, names: list[str], *, as_dictionaries: bool = False) -> pa.Table:
        """Text columns read as dictionaries become categories, which need no hashing to be compared."""
        flat = [name for name in names if self.record.column_types.get(name) != SERIES_SQL_TYPE]
        with pq.ParquetFile(self.path / ROWS_FILE, read_dictionary=flat if as_dictionaries else None) as file:
            return file.read(names).select(names)


class ModelFolder(RowsFolder):
    def features(self) -> dict[str, Feature]:
        """The columns that rules may read. Where two ensembles share one, the imported model describes it."""
        found: dict[str, Feature] = {}
        kinds = {kind.trees: kind for kind in self.record.kinds.values()}
        for trees, kind in sorted(kinds.items(), reverse=True):
            features = load_ensemble(self.path / f"{trees}.ensemble").features
            found |= {each.name: each for each in features if each.name not in kind.barred_columns}
        return found

    def source_types(self) -> dict[str, pa.DataType]:
        """The stored type of each source column, under the user's name."""
        own_name = {stored: own for own, stored in self.record.renamed_columns.items()}
        schema = pq.read_schema(self.path / ROWS_FILE)
        return {own_name.get(name, name): schema.field(name).type for name in self.record.column_types}

    def dataset(self, kind: Kind, carried: Collection[str] = ()) -> Dataset:
        """The rows with the model's features, the group column and the `carried` source columns."""
        record, source = self.record, self.record.kinds[kind]
        ensemble = load_ensemble(self.path / f"{source.trees}.ensemble")
        groups = [] if record.group_column is None else [record.group_column]
        frame = align_frame(
            self.frame(dict.fromkeys([*ensemble.feature_names, *groups, *carried])), ensemble.features
        )
        with pq.ParquetFile(self.path / f"{source.trees}.scores.parquet") as file:
            scores = np.column_stack([column.to_numpy() for column in file.read().columns])
        labels = self.label_codes()
        is_test = np.asarray(self.splits().to_pandas() == "test")
        row_ids = self.row_ids()
        weights = np.load(self.path / _WEIGHTS_FILE) if record.large else None

        def side(chosen: Bools, orders: Orders) -> Rows:
            rows = with_orders(frame[chosen].reset_index(drop=True), orders)
            return Rows(
                rows,
                labels[chosen],
                scores[chosen].__getitem__,
                row_ids[chosen],
                None if weights is None else weights[chosen],
            )

        return Dataset(
            ensemble=replace(ensemble, classes=source.score_classes),
            classes=record.labels,
            default_class=record.positive_label,
            train=side(~is_test, record.ordered_columns),
            # Only the search needs an order, and a holdout may have labels outside it.
            test=side(is_test, {}) if is_test.any() else None,
            holdout_basis=source.holdout_basis,
            fingerprint=source.fingerprint,
            group_column=record.group_column,
            notes=with_codes(source.notes, source.note_codes),
        )
