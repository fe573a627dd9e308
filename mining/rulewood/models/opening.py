"""Opening any model: its features, classes, scores and decisions, and its trees where they can be read."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from rulewood.arrays import Bools, Floats, Ints, Map
from rulewood.errors import RulewoodError, UnreadableModelError, listing
from rulewood.frames.align import align_frame, match_columns
from rulewood.frames.features import Feature
from rulewood.frames.identifiers import is_date, is_id_like
from rulewood.frames.schema import infer_feature
from rulewood.models.calling import Output, call, called_scores, input_names, model_input, scoring_method
from rulewood.models.classes import name_classes
from rulewood.models.fitted import FittedModel, check_not_input
from rulewood.models.members import open_trees
from rulewood.models.preprocessing.steps import is_a
from rulewood.models.preprocessing.wrappers import is_wrapped
from rulewood.models.readers import can_read
from rulewood.models.scores import Scores
from rulewood.models.selfcheck import decides_otherwise, own_decisions
from rulewood.rules import Columns, Label
from rulewood.rules.columns import as_frame

# With fewer rows, the library predicts in about the time that it takes to set up.
_SUMMED_FROM_ROWS = 6_000
# In scores. Samples of a larger table seldom share rows, and room for them all would be wasted.
_MOST_KEPT_FOR_A_SAMPLE = 1 << 19
_LIBRARIES = ("sklearn", "imblearn", "lightgbm", "xgboost", "catboost")


@dataclass(frozen=True, eq=False)
class AnyModel:
    """A model of any kind, opened on some rows."""

    features: tuple[Feature, ...]
    """The columns that rules may read."""
    trees: FittedModel | None
    """Its own trees, if they can be read. Take scores from `scores`: a wrapper may change those of the trees."""
    scores: Scores
    """Of the rows that it was opened on."""
    score: Callable[[Any], Scores]
    """Scores other rows, in the user's own form. If it was opened with `scores`, it takes their scores instead."""
    is_trees_alone: bool = False
    """Whether the trees' digest settles every score and decision."""

    @property
    def classes(self) -> tuple[Label, ...]:
        return self.scores.classes

    def align(self, rows: Any) -> pd.DataFrame:
        """The rows as rules read them."""
        return self.trees.align(rows) if self.trees else align_frame(rows, self.features)


def open_any_model(
    model: Any,
    X: Any,
    *,
    y: Any = None,
    scores: Any = None,
    target: str | None = None,
    ignored: Collection[str | None] = (),
    class_labels: Sequence[Label] | None = None,
    missing_value: float | None = None,
) -> AnyModel:
    """Open a tree model, anything that predicts, a function, a list or dict of fold models, or `scores` alone.

    `scores` are those of the rows `X`, and replace the model's. `ignored` columns, such as a group, are no
    features unless the model names them. A model whose trees are not read scores all of `X` here, once.
    The other arguments are those of `open_model`.
    """
    ignored = {*ignored, target}
    trees = None
    if isinstance(model, Mapping | list | tuple):
        if scores is None:
            options: dict[str, Any] = {"class_labels": class_labels, "missing_value": missing_value}
            members = model.values() if isinstance(model, Mapping) else model
            opened = [open_any_model(m, X, y=y, target=target, ignored=ignored, **options) for m in members]
            return _mean(opened, _count(model_input(X, None)))
    elif model is not None:
        try:
            trees = open_trees(
                model, X, y=y, target=target, class_labels=class_labels, missing_value=missing_value
            )
        except UnreadableModelError:
            if isinstance(model, str | PathLike):
                raise
            if scoring_method(model) is None:
                raise RulewoodError(
                    f"This {type(model).__name__} is not a model that can be read or called. Pass one that has "
                    "predict_proba, decision_function or predict, or a function of the rows."
                ) from None
    if trees and scores is None and _predicts_as_its_trees(model):
        return _as_served(from_trees(trees, X, _catboost_threshold(model)), model, X)
    names = input_names(model)
    check_not_input(target, names or ())
    frame = as_frame(X, trees.ensemble.feature_names if trees else names or ())
    if y is not None and len(y) != len(frame):
        raise RulewoodError(f"There are {len(frame):,} rows but {len(y):,} labels. Pass one label per row.")
    if trees:
        features = trees.ensemble.features
    elif names:
        features = own_features(frame[match_columns(names, list(frame.columns))])
    else:
        features = own_features(frame, ignored)
    if scores is not None:
        return AnyModel(features, trees, *_given(scores, len(frame), y, class_labels))
    kept = [name for name in frame.columns if name not in ignored]
    if names is None and getattr(model, "n_features_in_", None) == len(kept):
        names = kept
    elif names is None and target in frame.columns:
        names = [name for name in frame.columns if name != target]
    return AnyModel(features, trees, *_called(model, X, names, y, class_labels))


def own_features(frame: pd.DataFrame, ignored: Collection[str | None] = ()) -> tuple[Feature, ...]:
    """The columns that rules may read when no trees choose them: all but the `ignored`, ids and dates."""
    features = [infer_feature(column) for name, column in frame.items() if name not in ignored]
    aligned = align_frame(frame, [each for each in features if each.kind == "number"])
    return tuple(
        each for each in features if not is_id_like(aligned[each.name]) and not is_date(aligned[each.name])
    )


def from_trees(trees: FittedModel, X: Any, threshold: float | None = None) -> AnyModel:
    """A model that is nothing but its trees, and perhaps a probability above which it picks its second class."""

    def score(rows: Any) -> Scores:
        aligned = cache(lambda: trees.align(rows))
        scores = _tree_scores(trees, aligned)
        if threshold is None:
            return scores
        return replace(
            scores,
            decisions=lambda: (scores.at(np.arange(len(aligned())))[:, 1] > threshold).astype(np.int64),
        )

    return AnyModel(trees.ensemble.features, trees, score(X), score, is_trees_alone=threshold is None)


def _as_served(opened: AnyModel, model: Any, X: Any) -> AnyModel:
    """Take the decisions from the model's `predict`, if a sample shows that they are not those of its trees."""
    if not decides_otherwise(model, X, opened.score):
        return opened

    def score(rows: Any) -> Scores:
        return replace(opened.score(rows), decisions=cache(lambda: own_decisions(model, rows)))

    return replace(opened, scores=score(X), score=score, is_trees_alone=False)


def _tree_scores(trees: FittedModel, aligned: Callable[[], pd.DataFrame]) -> Scores:
    n_columns = len(trees.ensemble.classes) or 1

    @cache
    def kept() -> tuple[Floats, Bools]:
        return np.empty((len(aligned()), n_columns)), np.zeros(len(aligned()), dtype=np.bool_)

    def scores(positions: Ints) -> Floats:
        size = len(aligned())
        if size * n_columns > _MOST_KEPT_FOR_A_SAMPLE and 2 * len(positions) <= size:
            return trees.scores(aligned().take(positions))
        # The checks, the search and each class ask for many of the same rows, so none is predicted twice.
        values, is_known = kept()
        if len(new := positions[~is_known[positions]]):
            is_whole = len(new) == len(values) and (new[1:] > new[:-1]).all()
            values[new] = trees.scores(aligned() if is_whole else aligned().take(new))
            is_known[new] = True
        return values[positions]

    def estimates(positions: Ints, each: Map) -> Floats:
        summed = None
        if len(positions) >= _SUMMED_FROM_ROWS:
            from rulewood.models.summing import summed_scores  # It imports numba.

            frame = aligned()
            rows = Columns(frame).take(positions)
            summed = summed_scores(
                trees.ensemble, rows, lambda some: trees.scores(frame.take(positions[some])), each
            )
        return scores(positions) if summed is None else summed

    return Scores(trees.ensemble.classes, scores, estimates)


def _called(
    model: Any, X: Any, names: Sequence[str] | None, y: Any, class_labels: Sequence[Label] | None
) -> tuple[Scores, Callable[[Any], Scores]]:
    method = scoring_method(model)
    assert method is not None
    first = model_input(X, names)
    answer = call(model, method, first)
    output = Output.of(answer, model, method, y)
    values = output.read(answer, _count(first))
    classes = name_classes(output.own, y, class_labels, values.__getitem__)

    def score(rows: Any) -> Scores:
        rows = model_input(rows, names)
        return called_scores(
            model, rows, output.read(call(model, method, rows), _count(rows)), output, classes
        )

    return called_scores(model, first, values, output, classes), score


def _given(
    scores: Any, n_rows: int, y: Any, class_labels: Sequence[Label] | None
) -> tuple[Scores, Callable[[Any], Scores]]:
    output = Output.of(scores, None, None, y)
    values = output.read(scores, n_rows)
    classes = name_classes(output.own, y, class_labels, values.__getitem__)
    return (
        Scores(classes, values.__getitem__),
        lambda others: Scores(classes, output.read(others, len(others)).__getitem__),
    )


def _mean(members: Sequence[AnyModel], n_rows: int) -> AnyModel:
    """Fold models as one, whose score is the mean of theirs."""
    if not members:
        raise RulewoodError("The list of models is empty. Pass at least one fitted model.")
    if len(members) == 1:
        return members[0]
    classes = members[0].classes
    if other := next((each for each in members if set(each.classes) != set(classes)), None):
        raise RulewoodError(
            f"One model has the classes {listing(classes) or 'none'} and another "
            f"{listing(other.classes) or 'none'}, so their scores have no mean. Pass models of one target."
        )

    def mean(parts: Sequence[Scores], n_rows: int) -> Scores:
        every = np.arange(n_rows)
        columns = [part.at(every)[:, [*map(part.classes.index, classes)] or [0]] for part in parts]
        return Scores(classes, np.mean(columns, axis=0).__getitem__)

    def score(rows: Any) -> Scores:
        return mean([each.score(rows) for each in members], _count(model_input(rows, None)))

    features = {feature.name: feature for each in members for feature in each.features}
    return AnyModel(tuple(features.values()), None, mean([each.scores for each in members], n_rows), score)


def _count(rows: Any) -> int:
    return int(rows.shape[0]) if hasattr(rows, "shape") else len(rows)


def _layers(model: Any) -> list[Any]:
    """A model and what it hands `predict` on to unchanged, outermost first."""
    if is_a(model, "Pipeline"):
        return [model, *_layers(model.steps[-1][1])]
    if is_a(model, "BaseSearchCV"):
        return [model, *_layers(model.best_estimator_)]
    return [model, *_layers(model.estimator)] if is_a(model, "FrozenEstimator") else [model]


def _predicts_as_its_trees(model: Any) -> bool:
    """Whether no wrapper or subclass stands between the trees and the model's answers."""
    layers = _layers(model)
    overridden = any(
        kind.__module__.partition(".")[0] not in _LIBRARIES
        and vars(kind).keys() & {"predict", "predict_proba"}
        for layer in layers
        for kind in type(layer).__mro__
    )
    return can_read(layers[-1]) and not is_wrapped(model) and not overridden


def _catboost_threshold(model: Any) -> float | None:
    final = _layers(model)[-1]
    stated = (
        final.get_metadata().get("binclass_probability_threshold") if hasattr(final, "get_metadata") else None
    )
    return None if stated is None or float(stated) == 0.5 else float(stated)
