"""Everything that mining reads besides its settings: labelled rows, features, scores and a source of splits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from rulewood.arrays import Floats, Ints
from rulewood.errors import RulewoodError, listing
from rulewood.frames.align import align_frame, label_meaning
from rulewood.frames.features import Feature
from rulewood.frames.identifiers import is_date, is_id_like
from rulewood.frames.reading_notes import frame_notes
from rulewood.frames.repeats import count_repeats, repeats_note
from rulewood.frames.schema import infer_feature
from rulewood.frames.targets import default_class, encode_labels
from rulewood.hashing import content_hash
from rulewood.models import Ensemble, FittedModel, open_model
from rulewood.models import Scores as Scores
from rulewood.models.opening import from_trees
from rulewood.rules import Columns, Label, RuleSet
from rulewood.rules.columns import as_frame, converted_table
from rulewood.rules.ruleset import HoldoutBasis, Route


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

    @property
    def feature_names(self) -> tuple[str, ...]:
        return tuple(feature.name for feature in self.features)


def build_dataset(
    model: Any,
    X: Any,
    y: Any,
    *,
    X_holdout: Any = None,
    y_holdout: Any = None,
    group_column: str | None = None,
    class_labels: Sequence[Label] | None = None,
    missing_value: float | None = None,
) -> Dataset:
    """Build a dataset from a live model or None, the rows to mine, and any rows that the model never trained on."""
    if (X_holdout is None) != (y_holdout is None):
        raise RulewoodError("X_holdout and y_holdout go together. Pass both, or neither.")
    check_same_order(X, y)
    check_same_order(X_holdout, y_holdout)
    source: FittedModel | list[Feature]
    if model is None:
        X = converted_table(X)
        source = _own_features(as_frame(X), group_column)
    else:
        source = open_model(model, X, y=y, class_labels=class_labels, missing_value=missing_value)
    given = [(X, y)] if X_holdout is None else [(X, y), (X_holdout, y_holdout)]
    dataset = dataset_of(source, given, group_column)
    return with_reading_notes(dataset, as_frame(X)) if model is None else dataset


def with_reading_notes(dataset: Dataset, given: pd.DataFrame) -> Dataset:
    """Add the notes on how the text of a frame was read, where no model chose the features."""
    if not (notes := frame_notes(given, dataset.features)):
        return dataset
    # A cached rule set holds its notes, so a clean twin of the frame must not share it.
    return replace(dataset, notes=notes + dataset.notes, fingerprint=content_hash(dataset.fingerprint, notes))


def _own_features(frame: pd.DataFrame, group_column: str | None) -> list[Feature]:
    """The columns that rules may read when no model chooses them: all but the group, ids and dates."""
    features = [infer_feature(column) for name, column in frame.items() if name != group_column]
    aligned = align_frame(frame, [each for each in features if each.kind == "number"])
    return [
        each for each in features if not is_id_like(aligned[each.name]) and not is_date(aligned[each.name])
    ]


def dataset_of(
    source: FittedModel | Sequence[Feature], given: Sequence[tuple[Any, Any]], group_column: str | None = None
) -> Dataset:
    """Build a dataset on a model that is already read, or on features alone.

    `given` holds rows and their labels: Train, then any Test.
    """
    classes, labels = encode_labels(*(target for _, target in given))
    pairs = [(rows, codes) for (rows, _), codes in zip(given, labels, strict=True)]
    if isinstance(source, FittedModel):
        trees, features, digest = source.ensemble, source.ensemble.features, source.ensemble.digest
        train, *held_out = [scored_rows(source, rows, codes) for rows, codes in pairs]
    else:
        trees, features, digest = None, tuple(source), features_digest(source)
        train, *held_out = [unscored_rows(align_frame(rows, features), codes) for rows, codes in pairs]
    test = held_out[0] if held_out else None
    if test is not None:
        check_spelling(
            *([classes[code] for code in np.unique(rows.labels) if code >= 0] for rows in (train, test))
        )
    if group_column is not None:
        for rows in (train, *held_out):
            Columns(rows.frame).series(group_column)
    notes: tuple[str, ...] = ()
    if test is not None:
        notes = repeats_note(
            count_repeats(train.frame, test.frame, [each.name for each in features]), len(test.frame)
        )
    content = [part for rows in (train, *held_out) for part in (rows.frame, rows.labels)]
    return Dataset(
        features=features,
        split_source=trees,
        classes=classes,
        default_class=default_class(classes, train.labels),
        train=train,
        test=test,
        holdout_basis="none" if test is None else "provided",
        fingerprint=content_hash(digest, classes, group_column, *content),
        group_column=group_column,
        notes=notes,
    )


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


def unscored_rows(frame: pd.DataFrame, labels: Ints) -> Rows:
    check_label_count(frame, labels)
    return Rows(frame, labels)


def scored_rows(fitted: FittedModel, rows: Any, labels: Ints) -> Rows:
    """Align the rows with a model, which scores them when asked."""
    frame = fitted.align(rows)
    check_label_count(frame, labels)

    return Rows(frame, labels, from_trees(fitted, frame).scores)
