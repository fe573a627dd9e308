"""Reading new rows as a model's own rows were read: its schema decides what each cell means."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from rulewood.arrays import Bools, Ints
from rulewood.errors import RulewoodError, listing
from rulewood.frames.align import label_meaning, match_columns, renamed_like
from rulewood.frames.cells import (
    means_missing,
    plain,
)
from rulewood.frames.repeats import row_hashes
from rulewood.frames.schema import CellFormat, TableSchema
from rulewood.frames.spellings import respelled, unseen_notes
from rulewood.frames.targets import NO_LABEL, find_class
from rulewood.rules import Columns, Label
from rulewood.scoring.drift import with_new_classes
from rulewood_sql.computed.definitions import Computed
from rulewood_sql.sources.columns import to_arrow, to_frame
from rulewood_sql.sources.files.reading import Source
from rulewood_sql.sqltext.names import named_columns
from rulewood_sql.sqltext.parsing import Where
from rulewood_sql.sqltext.targets import condition_labels, read_condition
from rulewood_sql.store.catalog import ModelRecord
from rulewood_sql.store.events import Span, event_times, time_span
from rulewood_sql.store.model import StoredModel


@dataclass(frozen=True, eq=False)
class ReadBatch:
    rows: pa.Table
    """`row_id` from 0, `_label`, and every source column of the model, under its name in the tables.

    Computed columns are still null.
    """
    fractional_columns: tuple[str, ...]
    """Those in which the model's rows have only whole numbers, and these rows do not."""
    labels: Ints
    """Each row's position among the classes, as drift counts it: see `with_new_classes`."""
    unseen_target_labels: dict[str, int]
    notes: tuple[str, ...]
    time_span: Span | None
    lacking: tuple[str, ...]

    def frame(self, record: ModelRecord) -> pd.DataFrame:
        """The source columns, under the user's names."""
        return to_frame(self.rows.drop_columns(["row_id", "_label"])).rename(columns=record.source_name)

    def labels_in_order_of(self, stored: pa.Table, record: ModelRecord) -> Ints:
        """`labels` for a stored copy of these rows, which may hold them in another order.

        Its own `_label` would not do, as that is null for a target that is none of the classes.
        """
        computed = record.computed.names if record.computed else ()
        left_out = ["row_id", *map(record.stored_name, computed)]
        given, held = (np.argsort(table_hashes(each.drop_columns(left_out))) for each in (self.rows, stored))
        labels = np.empty_like(self.labels)
        labels[held] = self.labels[given]
        return labels


def read_batch(model: StoredModel, source: Source) -> ReadBatch:
    """Read a batch into the model's stored columns. One that no rule or role needs is null if it does not fit."""
    record, computed = model.record, model.record.computed or Computed()
    features = {name: each for name, each in model.features.items() if name not in computed.names}
    time = record.derived_time
    made = [*computed.names, *([time.name] if time else [])]
    read = [*features, *computed.source_columns]
    read += time.reads if time and time.name in read else ()
    required = [name for name in dict.fromkeys(read) if name not in made]
    given = source.frame.drop(columns=made, errors="ignore")
    found = match_columns(required, list(given.columns))
    given = given.rename(columns=dict(zip(found, required, strict=True)))
    condition = target_condition(model)
    needed = {*required, *(condition.columns if condition else ()), record.id_column, record.group_column}
    types = model.source_types()
    given = renamed_like(given, list(types))
    schema, columns, unreadable = model.schema(), {}, []
    for name, kind in types.items():
        columns[name] = pa.nulls(len(given), kind)
        if name not in given.columns or name in made:
            continue
        try:
            columns[name] = _read_column(schema, given[name], kind, source.form)
        except RulewoodError as error:
            if name in needed:
                raise RulewoodError(f"The batch differs from the model's rows. {error}") from None
            unreadable.append(name)
    if time:
        from rulewood_sql.computed.times import derived_times

        inputs = to_frame(pa.table({name: columns[name] for name in time.reads}))
        columns[time.name] = to_arrow(derived_times(time, inputs))
    codes, is_new, unseen = _label_codes(model, condition, given, columns)
    labels = pa.array(record.labels).take(pa.array(codes, mask=codes == NO_LABEL))
    if record.target_column in unreadable:
        columns[record.target_column] = labels.cast(types[record.target_column])
        unreadable.remove(record.target_column)
    stored = {record.renamed_columns.get(name, name): column for name, column in columns.items()}
    return ReadBatch(
        rows=pa.table({"row_id": np.arange(len(given)), "_label": labels} | stored),
        fractional_columns=tuple(
            stored_name
            for stored_name, name in zip(stored, types, strict=True)
            if columns[name].type != types[name]
        ),
        labels=with_new_classes(codes, is_new, len(record.labels)),
        unseen_target_labels=unseen,
        notes=(
            *source.notes,
            *_column_notes(types, [*given.columns, *made], unreadable),
            *unseen_notes(features.values(), to_frame(pa.table({name: columns[name] for name in features}))),
        ),
        time_span=_time_span(model, columns) if computed.history else None,
        lacking=(*(name for name in types if name not in given.columns and name not in made), *unreadable),
    )


def _time_span(model: StoredModel, columns: dict[str, pa.Array]) -> Span | None:
    name = str(model.record.time_column)
    return time_span(event_times(columns[name], name, model.date_order))


def table_hashes(table: pa.Table) -> np.ndarray:
    """A hash of each row's cells."""
    frame = to_frame(table)
    for name in (field.name for field in table.schema if pa.types.is_list(field.type)):
        frame[name] = row_hashes(Columns(frame), [name])
    return pd.util.hash_pandas_object(frame, index=False).to_numpy()


def target_condition(model: StoredModel) -> Where | None:
    """Parse the model's target, if it is a condition."""
    record = model.record
    if record.target_column is not None:
        return None
    return read_condition(record.target, model.frame(named_columns(record.target, record.source_columns)))


def _read_column(
    schema: TableSchema, cells: "pd.Series[Any]", kind: pa.DataType, form: CellFormat
) -> pa.Array:
    """Read cells into the stored type, except that fractions are never cut to fit a column of whole numbers."""
    if cells.isna().all():
        return pa.nulls(len(cells), kind)
    values = to_arrow(schema.read(cells, form))
    try:
        return values.cast(kind)
    except pa.ArrowException:
        if schema.columns[str(cells.name)].kind == "number":
            return values.cast(pa.float64(), safe=False)
        raise RulewoodError(f"Column {cells.name!r} must hold values of type {kind}.") from None


def _label_codes(
    model: StoredModel, condition: Where | None, given: pd.DataFrame, columns: dict[str, pa.Array]
) -> tuple[Ints, Bools, dict[str, int]]:
    """Each row's position in the model's classes, whether its label is none of them, and the count of each such."""
    record = model.record
    read = condition.columns if condition else (record.target,)
    if not set(read) <= set(given.columns):
        return np.full(len(given), NO_LABEL), np.zeros(len(given), dtype=np.bool_), {}
    if condition:
        labels = condition_labels(condition, to_frame(pa.table({name: columns[name] for name in read})))
    else:
        labels = respelled(plain(given[record.target]), record.labels)
    positions, distinct = pd.factorize(labels)
    cells = [cell if isinstance(cell, Label) else str(cell) for cell in distinct.tolist()]
    codes = [_class_code(cell, record.labels) for cell in cells]
    counts = np.bincount(positions + 1, minlength=len(cells) + 1)[1:].tolist()
    unseen = {
        str(cell): count
        for cell, code, count in zip(cells, codes, counts, strict=True)
        if code == NO_LABEL and not means_missing(str(cell))
    }
    is_new = np.array([*(str(cell) in unseen for cell in cells), False])
    return np.array([*codes, NO_LABEL])[positions], is_new[positions], unseen


def _class_code(cell: Label, classes: tuple[Label, ...]) -> int:
    try:
        return classes.index(find_class(cell, classes))
    except RulewoodError:
        meanings, meaning = [label_meaning(label) for label in classes], label_meaning(cell)
        return meanings.index(meaning) if meanings.count(meaning) == 1 else NO_LABEL


def _column_notes(stored: Collection[str], given: list[str], unreadable: list[str]) -> list[str]:
    present = set(given)
    cases = {
        "The model's rows have no such column, so the tables leave out": [
            name for name in given if name not in stored
        ],
        "Null in the tables, as the batch lacks them:": [name for name in stored if name not in present],
        "Null in the tables, as their cells do not fit the stored type:": unreadable,
    }
    return [f"{opening} {listing(names, 6)}." for opening, names in cases.items() if names]
