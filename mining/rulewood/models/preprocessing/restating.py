"""From an Ensemble on prepared columns to one that stands alone on the user's columns."""

from dataclasses import replace
from typing import Any

import numpy as np

from rulewood.arrays import Ints
from rulewood.errors import UnreadableModelError
from rulewood.frames.features import Feature
from rulewood.hashing import content_hash
from rulewood.models.ensemble import Ensemble
from rulewood.models.preprocessing.columns import Column, Source
from rulewood.models.preprocessing.preparation import Preparation
from rulewood.models.preprocessing.reshaping import Branch, reshaped
from rulewood.models.preprocessing.sparse import skips_zeros, sparse_thresholds
from rulewood.models.preprocessing.splits import (
    LabelSplits,
    NumberSplits,
    joint_condition,
    known_labels,
    number_splits,
)
from rulewood.models.tree import LEAF, NO_TEST
from rulewood.rules import Condition, InSet, Interval, InTuples, Marker, Missing


def restate(inner: Ensemble, preparation: Preparation) -> Ensemble:
    zero_is_missing = preparation.made.sparse and skips_zeros(inner.library)
    if preparation.made.sparse:
        inner = replace(inner, threshold=sparse_thresholds(inner.threshold, inner.library))
    columns, sources = preparation.made.columns, preparation.sources
    for column, feature in zip(columns, inner.features, strict=True):
        _note_model_labels(column, feature)
    pairs = list(zip(columns, inner.features, strict=True))
    measured = {c.source for c, f in pairs if f.kind == "number" and not (c.is_encoded or c.is_indicator)}
    labelled = {source for source in sources if source.labels and source not in measured}
    nodes, by_number = _Nodes(inner), dict[Source, list[tuple[Ints, NumberSplits]]]()
    for entries in _entries_by_feature(inner):
        column, feature = pairs[inner.feature[entries[0]]]
        skipped = _skipped(feature, zero_is_missing)
        if zero_is_missing and column.stores_zeros:
            raise UnreadableModelError(
                f"The pipeline imputes 0 in column {column.source.name!r} of a sparse matrix, where XGBoost "
                "tells such zeros from the others. Impute before the output becomes sparse."
            )
        if column.is_encoded or feature.kind == "label" or column.source in labelled:
            nodes.by_labels(entries, LabelSplits(column, skipped))
        else:
            splits = number_splits(column, inner.threshold[entries], inner.missing_left[entries], skipped)
            by_number.setdefault(column.source, []).append((entries, splits))
    nodes.by_several(dict(zip(inner.feature_names, columns, strict=True)))
    features = tuple(
        Feature(source.name, "label", known_labels(source))
        if source in labelled
        else Feature(source.name, marker=nodes.by_numbers(source.name, by_number.get(source, [])))
        for source in sources
    )
    position = {source: at for at, source in enumerate(sources)}
    ensemble = replace(
        inner,
        features=features,
        feature=np.array([*(position[c.source] for c in columns), -1], dtype=np.int32)[inner.feature],
        threshold=nodes.threshold,
        missing_left=nodes.missing_left,
        test=nodes.test,
        tests=tuple(nodes.tests),
        by_name=preparation.names is not None,
    )
    ensemble = reshaped(ensemble, nodes.only_side, nodes.missing_side)
    recipe = [repr(features), repr(columns), [position[c.source] for c in columns], repr(ensemble.tests)]
    return replace(ensemble, digest=content_hash(inner.digest, recipe, ensemble.threshold, zero_is_missing))


def _note_model_labels(column: Column, feature: Feature) -> None:
    if feature.kind == "label" and not (column.is_encoded or column.is_indicator):
        if not column.keeps_values:
            raise UnreadableModelError(
                f"The pipeline scales column {column.source.name!r}, which the model reads as categories. "
                "Pass that column through unchanged."
            )
        column.source.labels.update(dict.fromkeys(feature.labels))


def _skipped(feature: Feature, zero_is_missing: bool) -> Marker | None:
    if zero_is_missing and feature.marker and feature.marker.value != 0:
        raise UnreadableModelError(
            f"The model reads {feature.marker.value} as missing, and so the zeros of the pipeline's sparse "
            "output too. Fit it with the default missing, or make the output dense."
        )
    return feature.marker or (Marker(0.0, 0.0, 0.0) if zero_is_missing else None)


def _entries_by_feature(inner: Ensemble) -> list[Ints]:
    """The splits on one column, for each column that has any."""
    on_one = np.array([*(not isinstance(test, InTuples) for test in inner.tests), True])[inner.test]
    entries = np.flatnonzero((inner.left != LEAF) & on_one)
    entries = entries[np.argsort(inner.feature[entries], kind="stable")]
    parts = np.split(entries, np.flatnonzero(np.diff(inner.feature[entries])) + 1)
    return [part for part in parts if len(part)]


class _Nodes:
    """The arrays of the new Ensemble, filled in a column at a time."""

    def __init__(self, inner: Ensemble) -> None:
        self._inner, size = inner, len(inner.left)
        self.threshold = np.full(size, np.nan)
        self.missing_left = np.zeros(size, dtype=np.bool_)
        self.test = np.full(size, NO_TEST, dtype=np.int32)
        self.tests: dict[Condition, int] = {}
        self.only_side = np.full(size, Branch.NEITHER, dtype=np.int8)
        self.missing_side = np.full(size, Branch.NEITHER, dtype=np.int8)

    def by_labels(self, entries: Ints, splits: LabelSplits) -> None:
        inner = self._inner
        keys = [inner.test[entries], np.nan_to_num(inner.threshold[entries]), inner.missing_left[entries]]
        _, first, which = np.unique(np.stack(keys), axis=1, return_index=True, return_inverse=True)
        for key, entry in enumerate(entries[first].tolist()):
            self._set(entries[which.ravel() == key], splits.condition(inner.split(entry)))

    def by_several(self, columns: dict[str, Column]) -> None:
        for position, test in enumerate(self._inner.tests):
            if isinstance(test, InTuples):
                condition = joint_condition(test, columns)
                self.test[self._inner.test == position] = self.tests.setdefault(condition, len(self.tests))

    def by_numbers(self, name: str, groups: list[tuple[Ints, NumberSplits]]) -> Marker | None:
        """Returns the column's marker, where marked numbers go with the missing ones at every split."""
        markers = {splits.marker for _, splits in groups}
        with_missing = all((splits.marker_left == splits.missing_left).all() for _, splits in groups)
        shared = markers.pop() if len(markers) == 1 and with_missing else None
        for entries, splits in groups:
            self.threshold[entries], self.missing_left[entries] = splits.bounds, splits.missing_left
            marked = splits.marker_matters
            special = ~(splits.bounds < np.inf) if shared else ~(splits.bounds < np.inf) | marked
            for at in np.flatnonzero(special).tolist():
                marker = splits.marker if marked[at] else None
                missing_left = bool(splits.marker_left[at] if marker else splits.missing_left[at])
                self._set(
                    entries[at], _at_most(name, float(splits.bounds[at]), missing_left, marker or shared)
                )
                if missing_left != splits.missing_left[at]:
                    self.missing_side[entries[at]] = Branch.RIGHT if missing_left else Branch.LEFT
        return shared

    def _set(self, entries: Any, condition: InSet | Interval | Missing) -> None:
        self.threshold[entries], self.missing_left[entries] = np.nan, condition.missing
        if isinstance(condition, InSet) and not condition.labels and not condition.approximate:
            if condition.negated == condition.missing:
                self.only_side[entries] = Branch.LEFT if condition.missing else Branch.RIGHT
                return
            condition = Missing(condition.column, negated=condition.negated)
        self.test[entries] = self.tests.setdefault(condition, len(self.tests))


def _at_most(name: str, bound: float, missing: bool, marker: Marker | None) -> InSet | Interval | Missing:
    if bound < np.inf:
        return Interval(name, high=bound, missing=missing, marker=marker)
    numbers_pass = bound == np.inf
    if numbers_pass == missing:
        return InSet(name, (), negated=missing, missing=missing)
    return Missing(name, negated=numbers_pass, marker=marker, of_numbers=True)
