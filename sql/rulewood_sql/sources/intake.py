"""From a user's data, holdout and model to one typed table of rows, aligned with that model."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from rulewood.arrays import Floats, Ints
from rulewood.errors import Keyword, RulewoodError, listing, suggestion
from rulewood.frames.align import align_frame, column_named, match_columns, renamed_like
from rulewood.frames.cells import check_percent_scale, file_labels, plain
from rulewood.frames.features import Feature
from rulewood.frames.identifiers import loses_spelling
from rulewood.frames.orders import (
    check_all_listed,
    check_orders,
    number_column_error,
    spelled_order,
    typed_orders,
)
from rulewood.frames.reading_notes import reading_notes
from rulewood.frames.schema import (
    Conversions,
    TableSchema,
    find_conversions,
    infer_column,
    read_model_labels,
    text_model_labels,
    tidy_labels,
)
from rulewood.frames.spellings import lookalike_notes, respelled, unseen_notes
from rulewood.models import FittedModel
from rulewood.models.fitted import duration_error
from rulewood.numerals.parsing import is_text
from rulewood.numerals.written_numbers import NumberFormat
from rulewood.rules import Label
from rulewood.rules.columns import is_duration
from rulewood.rules.series import is_series
from rulewood_sql.arguments import AddModelSpec
from rulewood_sql.sources.checked_spec import MODEL_DECISION, CheckedSpec
from rulewood_sql.sources.files.reading import Source, read_source
from rulewood_sql.sources.outputs import Outputs, above_half, check_decides_at_half, read_scores
from rulewood_sql.sources.user_model import UserModel, open_user_model
from rulewood_sql.sqltext.targets import looks_like_condition, read_condition


@dataclass(frozen=True, eq=False)
class Intake:
    request: CheckedSpec
    frame: pd.DataFrame
    """The data's rows, then the holdout's."""
    n_data_rows: int
    categories: frozenset[str]
    """The columns that the user typed as categories."""
    schema: TableSchema
    """Of `frame`, which is not itself typed by the orders of its labels."""
    holdout_columns: tuple[str, ...] | None
    model: UserModel
    notes: tuple[str, ...]
    scores: Floats | None = None
    """Those of the score column."""
    outputs: Outputs | None = None
    """Those of a model that is more than its trees."""

    @property
    def imported(self) -> FittedModel | None:
        return self.model.trees

    @property
    def has_model(self) -> bool:
        """Whether the user gave a model, or its scores."""
        return self.request.has_model or self.scores is not None

    @property
    def gives_test_rows(self) -> bool:
        return self.holdout_columns is not None or self.request.split_column is not None

    @property
    def parts(self) -> list[pd.DataFrame]:
        both = self.frame.iloc[: self.n_data_rows], self.frame.iloc[self.n_data_rows :]
        return [part for part in both if len(part)]


def take_in(spec: AddModelSpec, row_ids: Ints | None = None, *, keeps_text: bool = False) -> Intake:
    """Read and type the data and any holdout, and open the user's model on them. A sample has `row_ids`.

    With `keeps_text`, text such as `$12` stays labels, since SQL will read those cells as they are stored.
    """
    data = read_source(spec.data, "data")
    request = checked_request(spec, list(data.frame.columns))
    as_given, number_formats = _infer(data, request, keeps_text)
    _check_no_series(request, as_given)
    frame = _tidy(as_given, data, request)
    if request.target not in (*frame.columns, MODEL_DECISION):
        if request.score_column and request.cuts_at_half:
            check_decides_at_half(
                request.score_column, read_scores(frame[request.score_column], "data", row_ids)
            )
        request = replace(request, condition=read_condition(request.target, frame))
    _check_roles(request)
    model = open_user_model(request, data, as_given, frame)
    imported = model.trees
    features = imported.ensemble.features if imported else ()
    if model.opened and request.target in frame.columns:
        frame[request.target] = respelled(frame[request.target], model.opened.classes)
    rows, notes, holdout_columns = _for_model(frame, data, features), data.notes, None
    conversions = {
        name: find_conversions(
            data.frame[given], rows[name], number_formats[given], is_text_file=data.form.is_text_file
        )
        for given, name in zip(frame.columns, rows.columns, strict=True)
    }
    unread = {request.target, *request.set_aside, *request.ordered_columns, *request.label_columns}
    unread |= {feature.name for feature in features if feature.kind == "label"}
    notes += (*reading_notes(rows, {name: each for name, each in conversions.items() if name not in unread}),)
    held_out = None
    if request.holdout is not None:
        source = read_source(request.holdout, "holdout")
        holdout = _read_holdout(request, source, rows, features, conversions)
        rows, holdout_columns = _stack(rows, holdout, features), tuple(holdout.columns)
        notes, held_out = notes + source.notes, (source, holdout)
    notes += (*unseen_notes(features, rows), *lookalike_notes(features))
    orders = _orders(request, data.frame, rows, features)
    schema = TableSchema.of(rows, features, request.keys, orders, conversions)
    # A column with an order, or of labels, is meant as a feature, however much it looks like an id or a date.
    meant = [
        name for name in (*request.ordered_columns, *request.label_columns) if name not in request.set_aside
    ]
    request = replace(request, feature_columns=[*request.feature_columns, *meant])
    categories = frozenset([*frame.select_dtypes("category").columns, *request.label_columns])
    scores, outputs = _column_scores(request, rows, len(frame), row_ids), model.outputs(held_out)
    return Intake(
        request, rows, len(frame), categories, schema, holdout_columns, model, notes, scores, outputs
    )


def _column_scores(
    request: CheckedSpec, rows: pd.DataFrame, n_data_rows: int, row_ids: Ints | None
) -> Floats | None:
    if request.score_column is None:
        return None
    cells, parts = (
        rows[request.score_column],
        {"data": slice(n_data_rows), "holdout": slice(n_data_rows, None)},
    )
    scores = np.concatenate(
        [
            read_scores(cells.iloc[at], role, None if row_ids is None else row_ids[at])
            for role, at in parts.items()
        ]
    )
    if np.ptp(scores[:n_data_rows]) == 0:
        raise RulewoodError(
            f"The score column {cells.name!r} is {scores[0]:g} on every row, so it tells none apart. Name the "
            "column that holds the model's score."
        )
    return scores


def _stack(data: pd.DataFrame, holdout: pd.DataFrame, features: Sequence[Feature]) -> pd.DataFrame:
    rows = pd.concat([data, holdout], ignore_index=True)
    for name, dtype in rows.dtypes.items():
        # Parts that differ in a column's type leave it as objects.
        if pd.api.types.is_object_dtype(dtype):
            rows[name] = plain(rows[name])
    return align_frame(rows, features)


def _orders(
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


def checked_request(request: AddModelSpec, columns: list[str]) -> CheckedSpec:
    """Refuse arguments that clash or name no column, and spell each name as the data does."""
    target = MODEL_DECISION if request.target is None else request.target
    request = CheckedSpec(**{**vars(request), "target": target})
    _check_model_arguments(request)
    _check_split_arguments(request)
    _check_event_arguments(request)
    check_orders(request.ordered_columns)
    request = _with_names_of(request, columns)
    _check_columns(request, columns)
    if request.target == MODEL_DECISION and request.score_column is not None:
        return replace(request, target=above_half(request.score_column))
    return request


def check_holdout_columns(columns: Sequence[str], needed: Collection[str | None]) -> None:
    if absent := [name for name in needed if name is not None and name not in columns]:
        raise RulewoodError(
            f"The holdout lacks {listing(absent)}. It has {listing(columns)}."
            f"{suggestion(absent[0], columns)} Give it the same columns as the data."
        )


def _check_model_arguments(request: CheckedSpec) -> None:
    if request.model is not None and request.model_file is not None:
        raise RulewoodError("Both model and model_file were given. Give one.")
    if not request.has_model:
        if request.target == MODEL_DECISION and request.score_column is None:
            raise RulewoodError(
                "There is nothing to find rules for. Name the labels with ",
                Keyword("target", "COLUMN"),
                ", or give a model to mirror, or its scores with ",
                Keyword("score_column", "COLUMN"),
                ".",
            )
        for argument in ("class_labels", "missing_value"):
            if getattr(request, argument) is not None:
                raise RulewoodError(f"{argument} describes your own model. Give that model, or leave it out.")


def _check_split_arguments(request: CheckedSpec) -> None:
    given = [
        name for name in ("holdout", "split_column", "time_column") if getattr(request, name) is not None
    ]
    if len(given) > 1:
        raise RulewoodError(
            f"{' and '.join(given)} each say which rows are Test. Give one; to keep a column out of the rules, "
            "name it in exclude_columns."
        )
    if request.split_column is None:
        if request.test_value is not None:
            raise RulewoodError(
                "test_value is the mark of the Test rows in split_column. Name that column too."
            )
    elif request.split_column in (request.id_column, request.group_column):
        raise RulewoodError(
            f"{request.split_column!r} is the split column, so it cannot be the id or the group too."
        )


def _check_event_arguments(request: CheckedSpec) -> None:
    if request.event_arguments and request.time_column is None:
        raise RulewoodError(
            f"{request.event_arguments[0]} needs the time of each row. Name it with ",
            Keyword("time_column", "COLUMN"),
            ".",
        )
    if (request.entity_columns or request.derive) and (request.has_model or request.score_column):
        raise RulewoodError(
            "entity_columns and derive make columns that your model has not seen, so they cannot go with a model "
            "or score_column. Leave out one or the other."
        )


def _with_names_of(request: CheckedSpec, columns: list[str]) -> CheckedSpec:
    def named(name: str | None) -> str | None:
        return name and column_named(name, columns)

    return replace(
        request,
        target=column_named(request.target, columns),
        id_column=named(request.id_column),
        group_column=named(request.group_column),
        time_column=named(request.time_column),
        split_column=named(request.split_column),
        score_column=named(request.score_column),
        entity_columns=list(dict.fromkeys(column_named(name, columns) for name in request.entity_columns)),
        feature_columns=[column_named(name, columns) for name in request.feature_columns],
        label_columns=[column_named(name, columns) for name in request.label_columns],
        exclude_columns=[column_named(name, columns) for name in request.exclude_columns],
        ordered_columns={
            column_named(name, columns): list(labels) for name, labels in request.ordered_columns.items()
        },
    )


def _check_columns(request: CheckedSpec, columns: list[str]) -> None:
    named: dict[str, Sequence[str | None]] = {
        "target": [] if looks_like_condition(request.target) else request.target_columns,
        "score_column": [request.score_column],
        "id_column": [request.id_column],
        "group_column": [request.group_column],
        "time_column": [request.time_column],
        "entity_columns": request.entity_columns,
        "split_column": [request.split_column],
        "feature_columns": request.feature_columns,
        "label_columns": request.label_columns,
        "exclude_columns": [name for name in request.exclude_columns if name not in request.derive],
        "ordered_columns": list(request.ordered_columns),
    }
    for argument, names in named.items():
        for name in names:
            if name is not None and name not in columns:
                raise RulewoodError(
                    f"{argument} names {name!r}, which is not a column of the data."
                    f"{suggestion(str(name), columns)} Use one of {listing(columns, 30)}."
                )


def _check_roles(request: CheckedSpec) -> None:
    roles = request.set_aside
    if request.condition and request.split_column in request.condition.columns:
        raise RulewoodError(f"The target reads {request.split_column!r}, so that cannot split the rows too.")
    if request.target in (*roles, *request.feature_columns, *request.label_columns, *request.ordered_columns):
        raise RulewoodError(f"{request.target!r} is the target, so it can have no other role. Name it once.")
    if request.score_column in {*request.keys, request.time_column, request.split_column} - {None}:
        raise RulewoodError(
            f"{request.score_column!r} is the score column, so it can have no other role. Name it once."
        )
    if request.time_column in request.entity_columns:
        raise RulewoodError(f"{request.time_column!r} is the time column, so it cannot be an entity too.")
    if both := [name for name in request.feature_columns if name in roles]:
        raise RulewoodError(
            f"{both[0]!r} is in feature_columns but is also {roles[both[0]]}. Choose one role."
        )


def _check_no_series(request: CheckedSpec, frame: pd.DataFrame) -> None:
    for role in ("target", "id_column", "group_column", "time_column", "split_column"):
        if (name := getattr(request, role)) in frame.columns and is_series(frame[name]):
            raise RulewoodError(
                f"The {role} {name!r} holds lists. Name a column with one value in each cell."
            )
    if lists := [name for name in request.entity_columns if is_series(frame[name])]:
        raise RulewoodError(
            f"The entity {lists[0]!r} holds lists. Name a column with one value in each cell."
        )


def _infer(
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
        is_parsed = name in request.label_columns and is_text(cells) and columns[name].dtype.kind in "iuf"
        if is_parsed and loses_spelling(cells, columns[name]):
            columns[name], formats[name] = file_labels(cells) if source.is_text_file else plain(cells), None
    return pd.DataFrame(columns, copy=False), formats


def _tidy(frame: pd.DataFrame, source: Source, request: CheckedSpec) -> pd.DataFrame:
    if not source.is_text_file:
        return frame
    return pd.DataFrame(
        {name: tidy_labels(cells, is_key=name in request.keys) for name, cells in frame.items()}, copy=False
    )


def _for_model(frame: pd.DataFrame, source: Source, features: Sequence[Feature]) -> pd.DataFrame:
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


def _read_holdout(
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
        if name in unread and not holds_text:
            continue
        try:
            columns[name] = schema.read(given[name], source.form)
        except RulewoodError as error:
            # The split names a target that is spelled another way, with the labels of both parts.
            if not holds_text or name not in (*unread, request.target):
                raise RulewoodError(f"The holdout differs from the data. {error}") from None
    rest = replace(source, frame=given.drop(columns=list(columns)))
    inferred = _tidy(_infer(rest, request)[0], rest, request)
    holdout = {name: columns[name] if name in columns else inferred[name] for name in given.columns}
    return align_frame(pd.DataFrame(holdout, copy=False), features)
