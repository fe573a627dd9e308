"""From a user's data, holdout and model to one typed table of rows, aligned with that model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from rulewood.arrays import Floats, Ints
from rulewood.errors import RulewoodError
from rulewood.frames.features import Feature
from rulewood.frames.reading_notes import reading_notes
from rulewood.frames.schema import (
    Conversions,
    TableSchema,
    find_conversions,
)
from rulewood.frames.spellings import lookalike_notes, respelled, unseen_notes
from rulewood.models import FittedModel
from rulewood_sql.arguments import AddModelSpec
from rulewood_sql.computed.definitions import RowColumn
from rulewood_sql.sources.cell_types import (
    check_holdout_columns,
    infer_columns,
    label_orders,
    read_for_model,
    read_holdout,
    stacked,
    tidied,
    with_zoned_times,
)
from rulewood_sql.sources.checked_spec import (
    MODEL_DECISION,
    CheckedSpec,
    check_no_series,
    check_roles,
    checked_request,
)
from rulewood_sql.sources.derived import asked_columns, derived_columns, derived_time
from rulewood_sql.sources.files.reading import read_source
from rulewood_sql.sources.outputs import Outputs, check_decides_at_half, read_scores
from rulewood_sql.sources.user_model import UserModel, open_user_model, with_columns
from rulewood_sql.sqltext.targets import read_condition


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
    derived_time: RowColumn | None = None
    """What gave the frame's time column, if the source has none."""
    derived: pd.DataFrame | None = None
    """The columns of `derive`, if the model reads any and they are not in `frame` yet."""

    @property
    def model_rows(self) -> pd.DataFrame:
        return self.frame if self.derived is None else self.frame.join(self.derived)

    @property
    def imported(self) -> FittedModel | None:
        return self.model.trees

    @property
    def model_columns(self) -> tuple[str, ...] | None:
        """Those that the user's model is known to read."""
        return tuple(self.imported.ensemble.feature_names) if self.imported else self.model.reads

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


def take_in(
    spec: AddModelSpec,
    row_ids: Ints | None = None,
    *,
    keeps_text: bool = False,
    precomputed: pd.DataFrame | None = None,
) -> Intake:
    """Read and type the data and any holdout, and open the user's model on them. A sample has `row_ids`.

    With `keeps_text`, text such as `$12` stays labels, since SQL will read those cells as they are stored.
    A sample's history is not its source's, so it brings its `precomputed` columns.
    """
    data = read_source(spec.data, "data")
    request = checked_request(spec, list(data.frame.columns))
    as_given, number_formats = infer_columns(data, request, keeps_text)
    check_no_series(request, as_given)
    frame = tidied(as_given, data, request)
    request = _with_condition(request, frame, row_ids)
    check_roles(request)
    # The user's model still gets the text, from which it may take the local hour.
    frame = with_zoned_times(frame, data, request)
    time, times = derived_time(request, frame)
    request = _with_protected_readers(request, frame.assign(**times), time)

    def derive(rows: pd.DataFrame) -> pd.DataFrame:
        if precomputed is None:
            return derived_columns(request, rows.assign(**times))
        return precomputed[list(request.derive)].iloc[: len(rows)].set_axis(rows.index)

    model = open_user_model(request, data, as_given, frame, lambda: derive(frame))
    features = model.source_features
    if model.opened and request.target in frame.columns:
        frame[request.target] = respelled(frame[request.target], model.opened.classes)
    rows, notes, holdout_columns = read_for_model(frame, data, features), data.notes, None
    conversions = {
        name: find_conversions(
            data.frame[given], rows[name], number_formats[given], is_text_file=data.form.is_text_file
        )
        for given, name in zip(frame.columns, rows.columns, strict=True)
    }
    notes += _reading_notes(request, rows, features, conversions)
    held_out = None
    if request.holdout is not None:
        source = read_source(request.holdout, "holdout")
        holdout = read_holdout(request, source, rows, features, conversions)
        rows, holdout_columns = stacked(rows, holdout, features), tuple(holdout.columns)
        notes, held_out = notes + source.notes, (source, holdout)
    if times:
        rows, conversions = rows.assign(**times), conversions | dict.fromkeys(times, Conversions())
    derived = model.derived
    if held_out and derived is not None:
        check_holdout_columns(list(holdout.columns), asked_columns(request, rows).source_columns)
        derived = derive(rows)
        held_out = with_columns(*held_out, derived.iloc[len(frame) :])
    notes += (*unseen_notes(features, rows), *lookalike_notes(features))
    orders = label_orders(request, data.frame, rows, features)
    schema = TableSchema.of(rows, features, request.keys, orders, conversions)
    request = _with_meant_features(request)
    categories = frozenset([*frame.select_dtypes("category").columns, *request.label_columns])
    scores, outputs = _column_scores(request, rows, len(frame), row_ids), model.outputs(held_out)
    return Intake(
        request,
        rows,
        len(frame),
        categories,
        schema,
        holdout_columns,
        model,
        notes,
        scores,
        outputs,
        time,
        derived,
    )


def _with_condition(request: CheckedSpec, frame: pd.DataFrame, row_ids: Ints | None) -> CheckedSpec:
    """Read a target that names no column as a condition."""
    if request.target in (*frame.columns, MODEL_DECISION):
        return request
    if request.score_column and request.cuts_at_half:
        check_decides_at_half(request.score_column, read_scores(frame[request.score_column], "data", row_ids))
    return replace(request, condition=read_condition(request.target, frame))


def _with_protected_readers(request: CheckedSpec, frame: pd.DataFrame, time: RowColumn | None) -> CheckedSpec:
    """Set aside what `derive` computes from a protected column."""
    if not request.protected_columns:
        return request
    if time and (read := [name for name in time.reads if name in request.protected_columns]):
        raise RulewoodError(
            f"time_column {time.name!r} reads {read[0]!r}, which is protected. Use another time."
        )
    readers = asked_columns(request, frame).computed_from(request.protected_columns)
    return replace(request, reading_protected=tuple(readers))


def _reading_notes(
    request: CheckedSpec,
    rows: pd.DataFrame,
    features: Sequence[Feature],
    conversions: Mapping[str, Conversions],
) -> tuple[str, ...]:
    unread = {request.target, *request.set_aside, *request.ordered_columns, *request.label_columns}
    unread |= {feature.name for feature in features if feature.kind == "label" or feature.marker}
    return (*reading_notes(rows, {name: each for name, each in conversions.items() if name not in unread}),)


def _with_meant_features(request: CheckedSpec) -> CheckedSpec:
    """A column with an order, or of labels, is meant as a feature, however much it looks like an id or a date."""
    meant = [
        name for name in (*request.ordered_columns, *request.label_columns) if name not in request.set_aside
    ]
    return replace(request, feature_columns=[*request.feature_columns, *meant])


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
