"""Everything that mining reads besides its settings: labelled rows, features, scores and a source of splits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from rulewood.arrays import Bools, Floats, Ints
from rulewood.config import RulesConfig
from rulewood.errors import RulewoodError, listing, suggestion
from rulewood.frames.align import align_frame, label_meaning
from rulewood.frames.features import Feature
from rulewood.frames.identifiers import is_date
from rulewood.frames.reading_notes import frame_notes
from rulewood.frames.repeats import count_repeats, repeats_note
from rulewood.frames.targets import default_class, encode_labels
from rulewood.hashing import content_hash
from rulewood.models import AnyModel, Ensemble, FittedModel, open_any_model
from rulewood.models import Scores as Scores
from rulewood.models.doubts import near_chance_note, out_of_range_note
from rulewood.models.opening import from_trees, own_features
from rulewood.models.training import fit_to_scores, train_model
from rulewood.models.unlabelled import NO_LABELS_NOTE, decided_labels, flagged_class
from rulewood.notes import MODEL_READS_PROTECTED, Note, code_of, protected_model_note
from rulewood.rules import Columns, Label, RuleSet
from rulewood.rules.columns import as_frame
from rulewood.rules.ruleset import HoldoutBasis, Route
from rulewood.rules.series import is_series
from rulewood.scope import Scope

_ROUTE_NOTES = {
    "fitted_to_scores": "The splits come from a LightGBM fitted to the model's Train scores, not from trees of its "
    "own. Agreement and the model's average precision are those of the model itself.",
    "fitted_to_labels": "No model was given, so a LightGBM was trained on the Train rows.",
}


@dataclass(frozen=True, eq=False)
class Rows:
    """The Train rows or the Test rows."""

    frame: pd.DataFrame
    """Aligned with the features; other columns are carried along."""
    labels: Ints
    """Each row's position in `Dataset.classes`, or NO_LABEL."""
    scores: Scores | None = None
    row_ids: Ints | None = None
    """What a workspace calls each row. Without them, a row is known by its position."""
    weights: Floats | None = None
    """In a sample, how many rows each row stands for."""
    has_labels: bool = True
    """False where `labels` are the model's decisions, for want of real ones."""
    days: float | None = None
    """How many days the labelled rows stand for, if a budget needs that."""

    def taken(self, chosen: Bools) -> "Rows":
        """Some of the rows, with their scores and ids."""
        at, scores = np.flatnonzero(chosen), self.scores
        if scores is not None:
            values, decided = scores.at(at), scores.decisions()
            own = None if decided is None else decided[at]
            scores = Scores(scores.classes, values.__getitem__, decisions=lambda: own)
        return replace(
            self,
            frame=self.frame.take(at).reset_index(drop=True),
            labels=self.labels[at],
            scores=scores,
            row_ids=None if self.row_ids is None else self.row_ids[at],
            weights=None if self.weights is None else self.weights[at],
        )


@dataclass(frozen=True, eq=False)
class Dataset:
    features: tuple[Feature, ...]
    """The columns that rules may read."""
    split_source: Ensemble | None
    """The trees whose splits the search starts from. They need not be the model that scored the rows."""
    classes: tuple[Label, ...]
    """Every label of the Train and Test rows."""
    default_class: Label | None
    """The class mined when the config names none; None to mine each class."""
    train: Rows
    test: Rows | None
    holdout_basis: HoldoutBasis
    fingerprint: str
    """A hash of the content of all the other fields."""
    group_column: str | None = None
    """Test rows that share its value are not independent, which widens bounds and raises p-values."""
    notes: tuple[str, ...] = ()
    """What a reader of the rules should know about these rows; every rule set repeats them."""
    recount: Callable[[Sequence[RuleSet]], Sequence[RuleSet]] | None = None
    """When the rows are a sample: measures the sets that were found on it again, on all rows."""
    route: Route | None = None
    """Where `split_source` came from."""
    scope: Scope | None = None
    protected_columns: tuple[str, ...] = ()
    """In the frames, and barred by the config. Sets that predict are measured by their groups."""
    groups_recur: bool = False
    """Every rule set repeats it."""

    @property
    def feature_names(self) -> tuple[str, ...]:
        return tuple(feature.name for feature in self.features)


def build_dataset(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    X_holdout: Any = None,
    y_holdout: Any = None,
    scores: Any = None,
    scores_holdout: Any = None,
    group_column: str | None = None,
    class_labels: Sequence[Label] | None = None,
    missing_value: float | None = None,
    label_columns: Sequence[str] = (),
    protected_columns: Sequence[str] = (),
    config: RulesConfig | None = None,
) -> Dataset:
    """Build a dataset from any model, its scores or neither, the rows to mine, and any rows that it never saw.

    Our LightGBM is fitted where `config` needs trees that no model supplies.
    """
    if config is not None and config.kind == "change":
        raise RulewoodError(f"Kind {config.kind!r} needs a model in a workspace. Use Workspace.get_rules.")
    has_model = model is not None or scores is not None
    _check_arguments(has_model and config is not None and config.kind == "model", y, X_holdout, y_holdout)
    if (scores is not None and X_holdout is not None) != (scores_holdout is not None):
        raise RulewoodError("With X_holdout, scores and scores_holdout go together. Pass all three.")
    for rows, per_row in ((X, y), (X_holdout, y_holdout), (X, scores), (X_holdout, scores_holdout)):
        check_same_order(rows, per_row)
    given = [(X, y)] if X_holdout is None else [(X, y), (X_holdout, y_holdout)]
    if not has_model:
        frame = as_frame(X)
        features = own_features(frame, [group_column, *protected_columns])
        features = _with_label_columns(features, frame, label_columns, [group_column, *protected_columns])
        dataset = dataset_of(features, given, group_column)
        dataset = _with_protected(with_reading_notes(dataset, frame), protected_columns, config)
        return dataset if config is None else with_own_trees(dataset, config)
    opened = open_any_model(
        model,
        X,
        y=y,
        scores=scores,
        ignored=[group_column, *protected_columns],
        class_labels=class_labels,
        missing_value=missing_value,
    )
    if label_columns:
        opened = _model_with_label_columns(opened, X, label_columns, [group_column, *protected_columns])
    dataset = dataset_of(opened, given, group_column, scores_holdout, config)
    test = dataset.test or dataset.train
    doubts = model_doubts(opened, dataset.train, test, dataset.classes)
    dataset = _with_protected(replace(dataset, notes=doubts + dataset.notes), protected_columns, config)
    return with_own_trees(dataset, config or RulesConfig())


def _with_label_columns(
    features: Sequence[Feature], frame: pd.DataFrame, names: Sequence[str], ignored: Sequence[str | None]
) -> tuple[Feature, ...]:
    """Make these columns labels, even those that were left out because they look like ids."""
    by_name = {each.name: each for each in features}
    for name in names:
        column = Columns(frame).series(name)
        if is_series(column) or is_date(column):
            raise RulewoodError(f"Column {name!r} holds times or lists. Take it out of label_columns.")
        if name not in ignored:
            by_name[name] = Feature(name, "label")
    return tuple(by_name.values())


def _model_with_label_columns(
    model: AnyModel, X: Any, names: Sequence[str], ignored: Sequence[str | None]
) -> AnyModel:
    """A model's own trees settle how each column is read, so with trees the names are only checked."""
    features = _with_label_columns(model.features, model.align(X), names, ignored)
    if model.trees is None:
        return replace(model, features=features)
    if numbers := [each.name for each in model.features if each.name in names and each.kind == "number"]:
        raise RulewoodError(
            f"The model reads {numbers[0]!r} as a number, so its rules must too. Train it with that column as a "
            "category, or take it out of label_columns."
        )
    return model


def _with_protected(dataset: Dataset, names: Sequence[str], config: RulesConfig | None) -> Dataset:
    """Name the protected columns, which `config` must exclude. Kind `business` follows no model that reads one."""
    if not names:
        return dataset
    for side, rows in (("X", dataset.train), ("X_holdout", dataset.test)):
        columns = list(rows.frame.columns) if rows else names
        if unknown := [name for name in names if name not in columns]:
            raise RulewoodError(
                f"protected_columns names {unknown[0]!r}, which is not a column of {side}."
                f"{suggestion(str(unknown[0]), columns)}"
            )
    dataset = replace(
        dataset,
        protected_columns=tuple(names),
        fingerprint=content_hash(dataset.fingerprint, "protected", names),
    )
    if not (read := [name for name in names if name in dataset.feature_names]):
        return dataset
    is_followed = config is None or config.kind != "business"
    dataset = replace(dataset, notes=(*dataset.notes, protected_model_note(read, is_followed=is_followed)))
    if is_followed:
        return dataset
    return replace(dataset, split_source=None, route=None, train=replace(dataset.train, scores=None))


def with_reading_notes(dataset: Dataset, given: pd.DataFrame) -> Dataset:
    """Add the notes on how the text of a frame was read, where no model chose the features."""
    if not (notes := frame_notes(given, dataset.features)):
        return dataset
    # A cached rule set holds its notes, so a clean twin of the frame must not share it.
    return replace(dataset, notes=notes + dataset.notes, fingerprint=content_hash(dataset.fingerprint, notes))


def _check_arguments(mirrors_model: bool, y: Any, X_holdout: Any, y_holdout: Any) -> None:
    if y is None and not mirrors_model:
        raise RulewoodError("Only kind 'model', with a model or its scores, needs no labels. Pass y.")
    if y is None and y_holdout is not None:
        raise RulewoodError("y and y_holdout go together. Pass both, or neither.")
    if y is not None and (X_holdout is None) != (y_holdout is None):
        raise RulewoodError("X_holdout and y_holdout go together. Pass both, or neither.")


def model_doubts(model: AnyModel, train: Rows, test: Rows, classes: Sequence[Label]) -> tuple[str, ...]:
    """The notes that open a message when a model does not seem to belong to its rows."""
    assert test.scores is not None
    chance = near_chance_note(test.scores, test.labels, classes) if test.has_labels else ()
    return chance + (out_of_range_note(model.trees.ensemble, train.frame) if model.trees else ())


def with_own_trees(dataset: Dataset, config: RulesConfig) -> Dataset:
    """Fit our LightGBM on the Train rows if trees are needed: to the model's scores, or with none to the labels."""
    train, barred = dataset.train, {*config.exclude_columns, config.value.weight_column}
    features = [each for each in dataset.features if each.kind != "series" and each.name not in barred]
    lacks_scores = config.kind == "model" and train.scores is None
    lacks_splits = dataset.split_source is None and config.needs_trees
    if not features or not (lacks_scores or lacks_splits):
        return dataset
    route: Route = "fitted_to_labels" if train.scores is None else "fitted_to_scores"
    if train.scores is None:
        fitted = train_model(train.frame, features, train.labels, dataset.classes)
    else:
        fitted = fit_to_scores(train.frame, features, train.scores)

    def on_trees(rows: Rows) -> Rows:
        frame = fitted.align(rows.frame)
        return replace(rows, frame=frame, scores=rows.scores or from_trees(fitted, frame).scores)

    read = {each.name: each for each in fitted.ensemble.features}
    return replace(
        dataset,
        # The trees saw plain numbers, and do not know how the user writes them.
        features=tuple(replace(read.get(each.name, each), written=each.written) for each in dataset.features),
        split_source=fitted.ensemble,
        train=on_trees(train),
        test=dataset.test and on_trees(dataset.test),
        fingerprint=content_hash(dataset.fingerprint, fitted.ensemble.digest),
        notes=(*dataset.notes, *_route_note(dataset, route)),
        route=route,
    )


def _route_note(dataset: Dataset, route: Route) -> tuple[Note, ...]:
    is_said = route == "fitted_to_labels" and MODEL_READS_PROTECTED in map(code_of, dataset.notes)
    return () if is_said else (Note(_ROUTE_NOTES[route], route),)


def dataset_of(
    source: AnyModel | FittedModel | Sequence[Feature],
    given: Sequence[tuple[Any, Any]],
    group_column: str | None = None,
    scores_holdout: Any = None,
    config: RulesConfig | None = None,
) -> Dataset:
    """Build a dataset on a model that is already open, or on features alone.

    `given` holds rows and their labels: Train, which the model was opened on, then any Test. Where the labels are
    None, the model's decisions under `config` stand in for them.
    """
    model = from_trees(source, given[0][0]) if isinstance(source, FittedModel) else source
    tables, targets = [rows for rows, _ in given], [target for _, target in given]
    scores: Sequence[Scores | None] = [None] * len(given)
    has_labels, flagged, trees = targets[0] is not None, None, None
    if isinstance(model, AnyModel):
        features, trees = model.features, model.trees.ensemble if model.trees else None
        frames, scored = scored_frames(model, tables, scores_holdout)
        scores, digest = scored, model_digest(model, frames, scored)
        if not has_labels:
            assert config is not None
            flagged = flagged_class(model.scores, len(frames[0]), config.target_class, config.score_threshold)
            targets = [
                decided_labels(each, len(frame), flagged, config.score_threshold)
                for frame, each in zip(frames, scored, strict=True)
            ]
    else:
        features, digest = tuple(model), features_digest(model)
        frames = [align_frame(rows, features) for rows in tables]
    classes, labels = encode_labels(*targets)
    sides = [labelled_rows(*each, has_labels) for each in zip(frames, labels, scores, strict=True)]
    train, test = sides[0], sides[1] if len(sides) > 1 else None
    if group_column is not None:
        for rows in sides:
            Columns(rows.frame).series(group_column)
    content = [part for rows in sides for part in (rows.frame, rows.labels)] + ["unlabelled"] * (
        not has_labels
    )
    return Dataset(
        features=features,
        split_source=trees,
        classes=classes,
        default_class=default_class(classes, train.labels) if flagged is None else flagged,
        train=train,
        test=test,
        holdout_basis="none" if test is None else "provided",
        fingerprint=content_hash(digest, classes, group_column, *content),
        group_column=group_column,
        notes=(() if has_labels else (NO_LABELS_NOTE,)) + _compare_sides(train, test, features, classes),
        route=None if trees is None else "model_trees",
    )


def _compare_sides(
    train: Rows, test: Rows | None, features: Sequence[Feature], classes: Sequence[Label]
) -> tuple[str, ...]:
    """Check that Test spells its labels as Train does, and note the rows that it repeats."""
    if test is None:
        return ()
    check_spelling(
        *([classes[code] for code in np.unique(rows.labels) if code >= 0] for rows in (train, test))
    )
    repeats = count_repeats(train.frame, test.frame, [each.name for each in features])
    return repeats_note(repeats, len(test.frame))


def scored_frames(
    model: AnyModel, tables: Sequence[Any], other_scores: Any = None
) -> tuple[list[pd.DataFrame], list[Scores]]:
    """Align and score the table that a model was opened on, and any other, whose scores may be given."""
    frames = [model.align(rows) for rows in tables]
    if model.is_trees_alone:
        return frames, [model.score(frame) for frame in frames]
    if other_scores is not None and len(other_scores) != len(frames[1]):
        raise RulewoodError(
            f"There are {len(frames[1]):,} rows but {len(other_scores):,} scores. Give one for each row."
        )
    others = [model.score(rows if other_scores is None else other_scores) for rows in tables[1:]]
    return frames, [model.scores, *others]


def model_digest(model: AnyModel, frames: Sequence[pd.DataFrame], scores: Sequence[Scores]) -> str:
    """Hash a model: by its trees, and where they do not settle its answers, by those too."""
    digest = model.trees.ensemble.digest if model.trees else features_digest(model.features)
    if model.is_trees_alone:
        return digest
    pairs = zip(frames, scores, strict=True)
    answers = [part for frame, each in pairs for part in (each.at(np.arange(len(frame))), each.decisions())]
    return content_hash(digest, model.classes, *answers)


def features_digest(features: Sequence[Feature]) -> str:
    """Hash the features, for a fingerprint that has no model's digest to hold."""
    return content_hash(repr(tuple(features)))


def check_spelling(own: Sequence[Label], found: Sequence[Label]) -> None:
    """Refuse held-out labels that spell a class otherwise, such as "yes" or 1 for "Yes". A class may be absent."""
    meanings = {str(label_meaning(label)).casefold() for label in found}
    for label in own:
        other_type = bool(found) and isinstance(label, str) != isinstance(found[0], str)
        if label not in found and (other_type or str(label_meaning(label)).casefold() in meanings):
            raise RulewoodError(
                f"The mining rows have the class {label!r}, but the held-out labels are {listing(found)}. "
                "Spell the labels as they were for mining."
            )


def check_same_order(rows: Any, labels: Any) -> None:
    """Refuse rows and labels whose indexes pair them otherwise than their positions do."""
    if not isinstance(rows, pd.DataFrame) or not isinstance(labels, pd.Series | pd.DataFrame):
        return
    ours, theirs = rows.index, labels.index
    if (
        len(ours) == len(theirs)
        and not ours.equals(theirs)
        and ours.is_unique
        and theirs.is_unique
        and ours.isin(theirs).all()
    ):
        raise RulewoodError(
            "The rows and their labels have the same index in another order. Pass y.loc[X.index] to pair them "
            "by index, or y.to_numpy() to pair them by position."
        )


def check_label_count(frame: pd.DataFrame, labels: Ints) -> None:
    if len(frame) != len(labels):
        raise RulewoodError(
            f"There are {len(frame):,} rows but {len(labels):,} labels. Pass one label per row."
        )


def labelled_rows(frame: pd.DataFrame, labels: Ints, scores: Scores | None, has_labels: bool = True) -> Rows:
    check_label_count(frame, labels)
    return Rows(frame, labels, scores, has_labels=has_labels)
