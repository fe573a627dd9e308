"""Typing the cells of the data and of a holdout, by themselves and by the model that reads them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import pandas as pd

from rulewood.errors import RulewoodError, listing, suggestion
from rulewood.frames.align import align_frame, column_named, match_columns, renamed_like
from rulewood.frames.cells import check_percent_scale, file_labels, plain, without_blanks
from rulewood.frames.features import Feature
from rulewood.frames.identifiers import loses_spelling
from rulewood.frames.orders import (
    check_all_listed,
    number_column_error,
    spelled_order,
    typed_orders,
)
from rulewood.frames.schema import (
    Conversions,
    TableSchema,
    infer_column,
    read_model_labels,
    text_model_labels,
    tidy_labels,
)
from rulewood.frames.times import iso_times
from rulewood.frames.zones import zoned_times
from rulewood.models.fitted import duration_error
from rulewood.numerals.parsing import is_text
from rulewood.numerals.written_numbers import NumberFormat
from rulewood.rules import Label
from rulewood.rules.columns import is_duration
from rulewood_sql.sources.checked_spec import CheckedSpec
from rulewood_sql.sources.files.reading import Source


def infer_columns(
    source: Source, request: CheckedSpec, keeps_text: bool = False
) -> tuple[pd.DataFrame, dict[str, NumberFormat | None]]:
    """Type each column by its own cells, and say how any numbers were written."""
    columns, formats, set_aside = {}, {}, request.set_aside
    declared = {*request.ordered_columns, *request.label_columns}
    for name in source.frame.columns:
        cells, is_feature = source.frame[name], name != request.target and name not in set_aside
        try:
            columns[name], formats[name] = infer_column(
                cells,
                source.form,
                is_feature=is_feature,
                may_be_labels=keeps_text or request.has_model or name in declared,
            )
        except RulewoodError:
            # Numbers that could be read two ways do no harm as the text of a column that no rule reads.
            if name not in (*set_aside, *request.label_columns) or not is_text(cells):
                raise
            columns[name], formats[name] = file_labels(cells), None
        if name == request.time_column and source.is_text_file and is_text(columns[name]):
            # But for `with_zoned_times`, other spellings stay text, since an export could not read them as we do.
            times = iso_times(without_blanks(columns[name]))
            columns[name] = columns[name] if times is None else times
        is_code = name in request.label_columns or name in request.entity_columns
        is_parsed = is_code and is_text(cells) and columns[name].dtype.kind in "iuf"
        if is_parsed and loses_spelling(cells, columns[name]):
            columns[name], formats[name] = file_labels(cells) if source.is_text_file else plain(cells), None
    return pd.DataFrame(columns, copy=False), formats


def tidied(frame: pd.DataFrame, source: Source, request: CheckedSpec) -> pd.DataFrame:
    if not source.is_text_file:
        return frame
    return pd.DataFrame(
        {name: tidy_labels(cells, is_key=name in request.keys) for name, cells in frame.items()}, copy=False
    )


def with_zoned_times(frame: pd.DataFrame, source: Source, request: CheckedSpec) -> pd.DataFrame:
    """Make times of text with a zone: in the time column, and in any column of a text file, as a loader would.

    As text it would be compared letter by letter, and a cast would give its local hour.
    """
    labels = {*request.target_columns, *request.keys, request.split_column, *request.protected_columns}
    labels |= {*request.feature_columns, *request.ordered_columns, *request.label_columns}
    frame = frame.copy(deep=False)
    for name in frame.columns:
        may_be_time = (source.is_text_file or name == request.time_column) and name not in labels
        if may_be_time and is_text(frame[name]) and (times := zoned_times(frame[name])) is not None:
            frame[name] = times
    return frame


def read_for_model(frame: pd.DataFrame, source: Source, features: Sequence[Feature]) -> pd.DataFrame:
    """Read a model's text labels from the cells as they were given, whatever they look like."""
    frame = frame.copy(deep=False)
    found = match_columns([feature.name for feature in features], list(frame.columns))
    for name, feature in zip(found, features, strict=True):
        if labels := text_model_labels(feature):
            frame[name] = read_model_labels(source.frame[name], labels, source.form)
        elif is_duration(source.frame[name]):
            raise duration_error(name)
        else:
            check_percent_scale(source.frame[name], frame[name], None)
    return align_frame(frame, features)


def read_holdout(
    request: CheckedSpec,
    source: Source,
    data: pd.DataFrame,
    features: Sequence[Feature],
    conversions: Mapping[str, Conversions],
) -> pd.DataFrame:
    """Read the holdout by the data's schema, so that labels stay labels where it has only digits in them."""
    given = renamed_like(source.frame, list(data.columns))
    read = [*request.target_columns, *(each.name for each in features)]
    check_holdout_columns(list(given.columns), [*read, *request.keys, request.score_column])
    schema = TableSchema.of(data, features, request.keys, conversions=conversions)
    unread = request.set_aside.keys() - set(read)
    columns = {}
    for name in given.columns.intersection(data.columns):
        holds_text = schema.columns[name].kind == "text"
        # Ids that are numbers in the data may be codes here, and then both parts become text.
        if name in unread and not holds_text and not schema.columns[name].is_written_time:
            continue
        try:
            columns[name] = schema.read(given[name], source.form)
        except RulewoodError as error:
            # The split names a target that is spelled another way, with the labels of both parts.
            if not holds_text or name not in (*unread, request.target):
                raise RulewoodError(f"The holdout differs from the data. {error}") from None
        if schema.columns[name].is_written_time:
            columns[name] = columns[name].dt.tz_localize(data[name].dt.tz)
    rest = replace(source, frame=given.drop(columns=list(columns)))
    inferred = tidied(infer_columns(rest, request)[0], rest, request)
    holdout = {name: columns[name] if name in columns else inferred[name] for name in given.columns}
    return align_frame(pd.DataFrame(holdout, copy=False), features)


def check_holdout_columns(columns: Sequence[str], needed: Collection[str | None]) -> None:
    if absent := [name for name in needed if name is not None and name not in columns]:
        raise RulewoodError(
            f"The holdout lacks {listing(absent)}. It has {listing(columns)}."
            f"{suggestion(absent[0], columns)} Give it the same columns as the data."
        )


def stacked(data: pd.DataFrame, holdout: pd.DataFrame, features: Sequence[Feature]) -> pd.DataFrame:
    rows = pd.concat([data, holdout], ignore_index=True)
    for name, dtype in rows.dtypes.items():
        # Parts that differ in a column's type leave it as objects.
        if pd.api.types.is_object_dtype(dtype):
            rows[name] = plain(rows[name])
    return align_frame(rows, features)


def label_orders(
    request: CheckedSpec, given: pd.DataFrame, rows: pd.DataFrame, features: Sequence[Feature]
) -> dict[str, tuple[Label, ...]]:
    """Collect the orders that were asked for or that the data's types declare, in the spelling of `rows`."""
    kinds = {feature.name: feature.kind for feature in features}
    orders = {}
    for given_name, listed in {**typed_orders(given), **request.ordered_columns}.items():
        name, is_asked = column_named(given_name, list(rows.columns)), given_name in request.ordered_columns
        is_label = is_text(rows[name]) or isinstance(given[given_name].dtype, pd.CategoricalDtype)
        is_label = kinds[name] == "label" if name in kinds else is_label
        if is_asked and not is_label:
            raise number_column_error(given_name)
        if is_asked or (is_label and given_name not in (request.target, *request.set_aside)):
            orders[name] = spelled_order(given_name, listed, rows[name])
        if is_asked:
            check_all_listed(given_name, orders[name], rows[name])
    return orders
