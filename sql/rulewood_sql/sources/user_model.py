"""Opening the user's model, of whatever kind, on the rows as they were given."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from rulewood.errors import RulewoodError, UnreadableModelError, listing
from rulewood.frames.align import match_columns, renamed_like
from rulewood.frames.cells import file_labels
from rulewood.frames.features import Feature
from rulewood.frames.spellings import unified
from rulewood.models import AnyModel, FittedModel, load_model_file, open_any_model, open_model
from rulewood.models.calling import input_names, scoring_method
from rulewood.models.fitted import unnamed_column_count
from rulewood.models.opening import from_trees
from rulewood.numerals.parsing import is_text
from rulewood.rules import Label
from rulewood_sql.sources.checked_spec import CheckedSpec
from rulewood_sql.sources.files.reading import Source
from rulewood_sql.sources.outputs import Outputs
from rulewood_sql.sqltext.targets import condition_labels


@dataclass(frozen=True, eq=False)
class UserModel:
    opened: AnyModel | None = None
    """None if there is no model, or if a score column speaks for one whose trees cannot be read."""
    rows: pd.DataFrame | None = None
    """What it was opened on."""
    true_classes: tuple[Label, ...] | None = None
    """Its classes that meet the target, if that is a condition on the column that it predicts."""
    reads: tuple[str, ...] | None = None
    """The columns that it is known to read."""
    derived: pd.DataFrame | None = None
    """The data's `derive` columns, if it reads any."""

    @property
    def source_features(self) -> tuple[Feature, ...]:
        """The columns of its trees, other than derived ones."""
        features = self.trees.ensemble.features if self.trees else ()
        if self.derived is None:
            return features
        return tuple(each for each in features if each.name not in self.derived.columns)

    @property
    def trees(self) -> FittedModel | None:
        return self.opened.trees if self.opened else None

    def outputs(self, holdout: tuple[Source, pd.DataFrame] | None) -> Outputs | None:
        """Collect what it says of every row, unless its trees say all. The holdout comes as given and as read."""
        if self.opened is None or self.rows is None or self.opened.is_trees_alone:
            return None
        parts = [(self.opened.scores, len(self.rows))]
        if holdout:
            parts.append((self.opened.score(_like(self.rows, *holdout)), len(holdout[1])))
        return Outputs(
            self.opened.classes,
            np.concatenate([scores.at(np.arange(n_rows)) for scores, n_rows in parts]),
            np.concatenate([scores.predicted(n_rows) for scores, n_rows in parts])
            if self.opened.classes
            else None,
        )


def _like(rows: pd.DataFrame, source: Source, read: pd.DataFrame) -> pd.DataFrame:
    """The holdout in the form in which the model got the data: with its columns, and its labels untrimmed."""
    given = renamed_like(source.frame, list(rows.columns))
    names = [name for name in rows.columns if name in given.columns]
    if not source.is_text_file:
        return given[names]
    read = renamed_like(read, names)
    return pd.DataFrame(
        {name: file_labels(given[name]) if is_text(rows[name]) else read[name] for name in names}
    )


def with_columns(source: Source, read: pd.DataFrame, added: pd.DataFrame) -> tuple[Source, pd.DataFrame]:
    """Put columns beside some rows, both as they were given and as they were read."""
    given, read = (frame.join(added.set_axis(frame.index)) for frame in (source.frame, read))
    return replace(source, frame=given), read


def open_user_model(
    request: CheckedSpec,
    data: Source,
    typed: pd.DataFrame,
    tidied: pd.DataFrame,
    derive: Callable[[], pd.DataFrame],
) -> UserModel:
    """Open the user's model on the data's own columns or, if it needs more, on those that `derive` gives too."""
    model = request.model
    if request.model_file is not None:
        model = load_model_file(request.model_file, allow_pickle=request.allow_pickle)
    if model is None:
        return UserModel()
    try:
        return _open_on(request, model, data, typed, tidied)
    except RulewoodError:
        if not request.derive or _reads_by_position(model, request):
            raise
    derived = derive()
    return replace(_open_on(request, model, *with_columns(data, typed, derived), tidied), derived=derived)


def _reads_by_position(model: Any, request: CheckedSpec) -> bool:
    """Nothing would tell where among its columns a derived one belongs."""
    try:
        return unnamed_column_count(model, request.missing_value) is not None
    except UnreadableModelError:
        return hasattr(model, "n_features_in_") and not input_names(model)


def _open_on(
    request: CheckedSpec, model: Any, data: Source, typed: pd.DataFrame, tidied: pd.DataFrame
) -> UserModel:
    """Open the model on untrimmed labels, since it may have trained on those and know only their hashes."""
    frame = typed.copy(deep=False)
    for name in request.target_columns:
        frame[name] = tidied[name]
    try:
        count = unnamed_column_count(model, request.missing_value)
    except UnreadableModelError:
        # Its own steps prepare the cells, so it gets them unconverted.
        return _open(request, model, frame, frame if data.is_text_file else data.frame, is_tree_model=False)
    rows = frame if count is None else _by_position(frame, count, request)
    try:
        return _open(request, model, frame, rows)
    except RulewoodError:
        if request.target not in frame.columns or frame[request.target].equals(typed[request.target]):
            raise
    frame[request.target] = unified(typed[request.target], trim=False)
    return _open(request, model, frame, rows)


def _open(
    request: CheckedSpec, model: Any, frame: pd.DataFrame, rows: pd.DataFrame, *, is_tree_model: bool = True
) -> UserModel:
    """Open the model on `rows`, and name its classes by the labels in `frame`."""
    opened = partial(_opened, request, model, rows)
    if not request.has_labels:
        return opened(None, None)
    if request.condition is None or len(request.condition.columns) > 1:
        return opened(request.labels(frame), request.target)
    (name,) = request.condition.columns

    def are_its_values(classes: Sequence[Label]) -> bool:
        return bool(frame[name].isin(classes).any()) and (len(classes) == 2 or frame[name].nunique() > 2)

    # A classifier may predict the column, or the condition itself. Any other fault recurs in the second try.
    # To open a model without trees is to call it, so that is tried only where its own classes fit.
    if is_tree_model or are_its_values(request.class_labels or list(getattr(model, "classes_", ()))):
        with suppress(RulewoodError):
            found = opened(frame[name], name)
            classes = found.opened.classes if found.opened else ()
            if not classes:
                return found
            if are_its_values(classes):
                meets = condition_labels(request.condition, pd.DataFrame({name: classes})).fillna(False)
                return replace(found, true_classes=tuple(compress(classes, meets)))
    return opened(request.labels(frame), name)


def _opened(request: CheckedSpec, model: Any, rows: pd.DataFrame, y: Any, target: str | None) -> UserModel:
    options = {
        "y": y,
        "target": target,
        "class_labels": request.class_labels,
        "missing_value": request.missing_value,
    }
    if request.score_column is None:
        opened = open_any_model(model, rows, ignored=request.set_aside, **options)
        return UserModel(opened, rows, reads=tuple(feature.name for feature in opened.features))
    # The column speaks for the model, which is not called.
    try:
        return UserModel(from_trees(open_model(model, rows, **options), rows), rows)
    except UnreadableModelError:
        if scoring_method(model) is None and not isinstance(model, Mapping | list | tuple):
            raise
    names = input_names(model)
    return UserModel(reads=tuple(match_columns(names, list(rows.columns))) if names else None)


def _by_position(frame: pd.DataFrame, n_features: int, request: CheckedSpec) -> pd.DataFrame:
    """Pick the columns of a model without names: all but the target, less those set aside if they are too many."""
    rows = frame.drop(columns=request.target, errors="ignore")
    for spare in (request.condition.columns if request.condition else (), request.set_aside):
        if rows.shape[1] > n_features:
            rows = rows.drop(columns=list(spare), errors="ignore")
    if rows.shape[1] != n_features:
        raise RulewoodError(
            f"The model has no column names and reads {n_features} columns by position, but the data offers "
            f"{rows.shape[1]}: {listing(rows.columns, 30)}. Keep its columns in the order it was trained on, and "
            "name all others in exclude_columns."
        )
    return rows
