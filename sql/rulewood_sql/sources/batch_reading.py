"""Reading new rows as a model's own rows were read: its stored types and labels decide what each cell means."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from rulewood.arrays import Ints
from rulewood.errors import RulewoodError, listing
from rulewood.frames.align import align_frame, label_meaning, match_columns, renamed_like
from rulewood.frames.cells import (
    check_percent_scale,
    file_labels,
    is_text,
    means_missing,
    parsed,
    plain,
    without_blanks,
)
from rulewood.frames.features import Feature
from rulewood.frames.spellings import respelled, unified, unseen_notes
from rulewood.frames.targets import NO_LABEL, find_class
from rulewood.frames.written_numbers import DecimalMark, first_percentage
from rulewood.rules import Label
from rulewood.rules.columns import as_numbers
from rulewood.rules.series import SERIES_TYPE, checked_lists, is_series
from rulewood_sql.sources.files.reading import Source
from rulewood_sql.sqltext.parsing import Where
from rulewood_sql.sqltext.targets import mask_labels, read_mask
from rulewood_sql.store.columns import to_arrow, to_frame
from rulewood_sql.store.model import StoredModel


@dataclass(frozen=True, eq=False)
class ReadBatch:
    rows: pa.Table
    """`row_id` from 0, `_label`, and every source column of the model, under its name in the tables."""
    fractional_columns: tuple[str, ...]
    """Those in which the model's rows have only whole numbers, and these rows do not."""
    unseen_target_labels: dict[str, int]
    notes: tuple[str, ...]


def read_batch(model: StoredModel, source: Source) -> ReadBatch:
    record, features = model.record, model.features()
    given = source.frame
    found = match_columns(list(features), list(given.columns))
    given = given.rename(columns=dict(zip(found, features, strict=True)))
    mask = target_mask(model)
    needed = {*features, *(mask.columns if mask else ()), record.id_column, record.group_column}
    types = model.source_types()
    given = renamed_like(given, list(types))
    columns, unreadable = {}, []
    for name, kind in types.items():
        columns[name] = pa.nulls(len(given), kind)
        if name not in given.columns:
            continue
        try:
            columns[name] = _column(model, given[name], kind, features.get(name), source)
        except RulewoodError as error:
            if name in needed:
                raise RulewoodError(f"The batch differs from the model's rows. {error}") from None
            unreadable.append(name)
    codes, unseen = _label_codes(model, mask, given, columns)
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
        unseen_target_labels=unseen,
        notes=(
            *source.notes,
            *_column_notes(types, list(given.columns), unreadable),
            *unseen_notes(features.values(), to_frame(pa.table({name: columns[name] for name in features}))),
        ),
    )


def target_mask(model: StoredModel) -> Where | None:
    record = model.record
    if record.target_column is not None:
        return None
    named = [
        name for name in model.source_types() if name.lower().replace('"', '""') in record.target.lower()
    ]
    return read_mask(record.target, model.frame(named))


def _column(
    model: StoredModel, cells: "pd.Series[Any]", kind: pa.DataType, feature: Feature | None, source: Source
) -> pa.Array:
    if cells.isna().all():
        return pa.nulls(len(cells), kind)
    if isinstance(cells.dtype, pd.CategoricalDtype):
        cells = cells.astype(object)
    if kind == SERIES_TYPE:
        return checked_lists(cells.mask(cells == "") if is_text(cells) else cells)
    if is_series(cells):
        raise RulewoodError(f"Column {cells.name!r} must hold one value in each cell, but it holds lists.")
    cells = plain(cells)
    if kind == pa.large_string():
        return _text(model, cells, feature, source.is_text_file)
    if pa.types.is_boolean(kind) or pa.types.is_integer(kind) or pa.types.is_floating(kind):
        numbers = _numbers(cells, kind, source.decimal)
        if first_percentage(cells):
            name = str(cells.name)
            check_percent_scale(cells, numbers.to_pandas(), model.frame([name])[name])
        return numbers
    try:
        return to_arrow(without_blanks(cells)).cast(kind)
    except pa.ArrowException:
        raise RulewoodError(f"Column {cells.name!r} must hold values of type {kind}.") from None


def _text(model: StoredModel, cells: "pd.Series[Any]", feature: Feature | None, from_file: bool) -> pa.Array:
    name = str(cells.name)
    record = model.record
    # An imported model decides whether `NA` is a label. To our own it always is.
    known = feature.labels if feature and record.imported else None
    if known is not None:
        cells = file_labels(cells, known) if from_file else respelled(cells, known)
    elif name in (record.id_column, record.group_column):
        cells = file_labels(cells).str.strip() if from_file else cells
    else:
        stored = model.frame([name])[name].dropna().unique().tolist()
        cells = respelled(file_labels(cells) if from_file else cells, stored)
        if from_file:
            cells = cells.where(cells.isin(stored), unified(cells))
    if feature is not None:
        cells = align_frame(cells.to_frame(), [feature])[name]
    return to_arrow(cells).cast(pa.large_string())


def _numbers(cells: "pd.Series[Any]", kind: pa.DataType, decimal: DecimalMark) -> pa.Array:
    """In the stored type, except that fractions are never cut to fit a column of whole numbers."""
    if cells.dtype.kind in "Mm":
        raise RulewoodError(f"Column {cells.name!r} must hold numbers, but it holds times.")
    typed = parsed(cells, from_file=True, decimal=decimal)
    if not pd.api.types.is_numeric_dtype(typed):
        typed = pd.Series(as_numbers(without_blanks(typed)))
    values = to_arrow(typed)
    if pa.types.is_boolean(kind) and not typed.dropna().astype("float64").isin([0, 1]).all():
        raise RulewoodError(
            f"Column {cells.name!r} must hold true or false, or 1 or 0. Correct the other cells."
        )
    try:
        return values.cast(kind)
    except pa.ArrowInvalid:
        return values.cast(pa.float64(), safe=False)


def _label_codes(
    model: StoredModel, mask: Where | None, given: pd.DataFrame, columns: dict[str, pa.Array]
) -> tuple[Ints, dict[str, int]]:
    """Each row's position in the model's classes, and the count of each label that is none of them."""
    record = model.record
    read = mask.columns if mask else (record.target,)
    if not set(read) <= set(given.columns):
        return np.full(len(given), NO_LABEL), {}
    if mask:
        labels = mask_labels(mask, to_frame(pa.table({name: columns[name] for name in read})))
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
    return np.array([*codes, NO_LABEL])[positions], unseen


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
