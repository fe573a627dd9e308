"""Reading `derive`, and computing early the columns of it that the split or the user's model needs."""

from typing import Any

import numpy as np
import pandas as pd

from rulewood.arrays import Bools, Ints
from rulewood.errors import Keyword, RulewoodError
from rulewood.frames.cells import without_blanks
from rulewood.frames.targets import NO_LABEL, default_class, encode_labels, find_class
from rulewood.frames.times import read_times
from rulewood.rules import Label
from rulewood_sql.computed.definitions import Computed, RowColumn
from rulewood_sql.sources.checked_spec import CheckedSpec
from rulewood_sql.sources.timeline import label_delay_of, split_by_time, without_unripe

# The modules that compute are imported on use, since most tables need neither DuckDB nor a SQL parser here.


def asked_columns(request: CheckedSpec, frame: pd.DataFrame) -> Computed:
    """Check the definitions in `derive`."""
    asked = Computed(time_column=request.time_column, label_delay=label_delay_of(request))
    if not request.derive:
        return asked
    from rulewood_sql.computed.derive import parse_derive

    columns = parse_derive(
        request.derive,
        list(frame.columns),
        target_columns=request.target_columns,
        score_column=request.score_column,
        time_column=asked.time_column,
        label_delay=asked.label_delay,
    )
    asked = asked.model_copy(update={"columns": columns})
    if asked.reads_labels and not request.has_labels:
        raise RulewoodError("derive reads earlier labels. Name them with ", Keyword("target", "COLUMN"), ".")
    return asked


def derived_time(
    request: CheckedSpec, frame: pd.DataFrame
) -> tuple[RowColumn | None, dict[str, "pd.Series[Any]"]]:
    """The definition that `time_column` names, if any, and its values under its name."""
    if request.time_definition is None:
        return None, {}
    from rulewood_sql.computed.derive import parse_derive
    from rulewood_sql.computed.times import derived_times

    name = str(request.time_column)
    (column,) = parse_derive(
        {name: request.time_definition},
        list(frame.columns),
        target_columns=request.target_columns,
        score_column=request.score_column,
        time_column=name,
    )
    if not isinstance(column, RowColumn):
        raise RulewoodError(f"time_column {name!r} must be an expression on the row, and not history.")
    return column, {name: derived_times(column, frame)}


def derived_columns(request: CheckedSpec, frame: pd.DataFrame) -> pd.DataFrame:
    """Compute `derive` as the plan will, for a model that reads some of its columns."""
    from rulewood_sql.computed.computing import compute

    asked, times, is_positive = asked_columns(request, frame), None, None
    if asked.history:
        times = read_times(without_blanks(frame[str(request.time_column)]))
    if asked.reads_labels:
        classes, (labels,) = encode_labels(request.labels(frame))
        sides = split_by_time(request, frame, labels)
        positive = positive_class(request, classes, labels[sides.is_train])
        code = None if positive is None else classes.index(positive)
        is_positive = positive_rows(asked, without_unripe(sides, labels, code)[1], code, sides.is_train)
    return compute(asked, frame, times, is_positive)


def positive_class(request: CheckedSpec, classes: tuple[Label, ...], train_labels: Ints) -> Label | None:
    if request.positive_label is None:
        return default_class(classes, train_labels)
    return find_class(request.positive_label, classes)


def positive_rows(asked: Computed, labels: Ints, positive: int | None, is_train: Bools) -> "pd.Series[bool]":
    """True, false, or missing for a row with no label. With no positive class, all but the commonest are true."""
    if positive is not None:
        is_positive = labels == positive
    elif asked.reads_labels:
        raise RulewoodError(
            "Label history counts one positive class, and this target has more than two. Name it with ",
            Keyword("positive_label", "CLASS"),
            ".",
        )
    else:
        is_positive = labels != np.bincount(labels[is_train & (labels != NO_LABEL)], minlength=1).argmax()
    return pd.Series(is_positive, dtype="boolean").mask(labels == NO_LABEL)
