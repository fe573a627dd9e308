"""scikit-learn's decision trees and the models made of them, read from each tree's arrays."""

from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble._forest import BaseForest
from sklearn.tree import BaseDecisionTree

from rulewood.arrays import Floats, Ints
from rulewood.errors import RulewoodError, UnreadableModelError
from rulewood.hashing import content_hash
from rulewood.models.float32 import FLOAT32_MAX, bound_at_most
from rulewood.models.reader import NO_SET, RawTrees, damaged, starts
from rulewood.models.readers.sklearn_shared import EstimatorReader
from rulewood.models.tree import LEAF
from rulewood.rules import Label

# Values of `split_kind`, since version 1.10.
_BY_BITSET, _BY_HASH = 1, 2
_CELLS_PER_BLOCK = 1 << 22


class SklearnReader(EstimatorReader):
    def __init__(self, model: Any) -> None:
        self._members = _members(model)
        if any(member.n_outputs_ > 1 for member, _ in self._members):
            raise RulewoodError(f"The {type(model).__name__} predicts several targets. Fit one for each.")
        super().__init__(model, getattr(model, "_categorical_encoder", None))
        self._is_boosted = hasattr(model, "init_")
        if self._is_boosted:
            # Any other first estimator has its own idea of a missing value, or none.
            self.accepts_missing = isinstance(model.init_, str | DummyClassifier | DummyRegressor)
        self.trees = self._read_trees()

    def _read_trees(self) -> RawTrees:
        model, is_boosted = self._model, self._is_boosted
        trees = [member.tree_ for member, _ in self._members]
        if any(tree.node_count > tree.capacity for tree in trees):
            raise damaged("its trees do not have the number of nodes that they state")
        per_round = model.estimators_.shape[1] if is_boosted else 1
        tree_round, tree_class = np.divmod(np.arange(len(trees)), per_round)
        if per_round == 1:
            tree_class[:] = 1 if is_boosted and self.classes else -1
        tree_start = starts([tree.node_count for tree in trees])
        dtypes = {"left": np.int32, "right": np.int32, "feature": np.int32, "missing_left": np.bool_}
        dtypes |= dict.fromkeys(("threshold", "value", "weight"), np.float64)
        if self.classes and not is_boosted:
            dtypes["leaf_class"] = np.int32
        nodes: dict[str, Any] = {name: np.empty(tree_start[-1], dtype) for name, dtype in dtypes.items()}
        # A tree at a time, since its arrays then stay in the processor's cache.
        for (member, columns), start in zip(self._members, tree_start.tolist(), strict=False):
            tree = member.tree_
            for name, array in _node_arrays(tree, columns, "leaf_class" in nodes).items():
                nodes[name][start : start + tree.node_count] = array
        scoring: list[Any] = [content_hash(*(tree.value for tree in trees))] if self.n_classes > 2 else []
        if is_boosted:
            nodes["value"] *= model.learning_rate
            scoring += [model.loss, _state(model.init_)]
        if hasattr(model, "estimator_weights_"):
            scoring.append(content_hash(model.estimator_weights_))
        code_set, code_sets = self._code_sets(trees, nodes["feature"])
        return RawTrees(
            tree_start,
            tree_round,
            tree_class,
            code_set=code_set,
            code_sets=code_sets,
            scoring=(scoring,),
            **nodes,
        )

    def _code_sets(self, trees: list[Any], feature: Ints) -> tuple[Ints, list[list[int]]]:
        code_set = np.full(len(feature), NO_SET, dtype=np.int32)
        code_sets: list[list[int]] = []
        if not self._tables:
            return code_set, code_sets
        kind = np.concatenate([tree.split_kind for tree in trees])
        entries = np.flatnonzero(kind >= _BY_BITSET)
        words = np.concatenate(
            [tree.__getstate__()["nodes"]["left_cat_bitset"][tree.split_kind >= _BY_BITSET] for tree in trees]
        )
        for position, table in self._tables.items():
            chosen = np.flatnonzero(feature[entries] == position)
            if not len(chosen):
                continue
            blocks = np.array_split(chosen, 1 + len(chosen) * len(table) // _CELLS_PER_BLOCK)
            packed = np.concatenate(
                [_left_codes(words[one], kind[entries[one]], len(table)) for one in blocks]
            )
            distinct, which = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_inverse=True)
            code_set[entries[chosen]] = len(code_sets) + which
            bits = distinct.view(np.uint8).reshape(len(distinct), -1)
            code_sets += [np.flatnonzero(np.unpackbits(row)).tolist() for row in bits]
        return code_set, code_sets

    def scores(self, encoded: Floats) -> Floats:
        # The library refuses infinities. The largest number that it takes goes the same way at every split.
        finite = np.clip(encoded, -FLOAT32_MAX, FLOAT32_MAX)
        # Some models refuse missing values, though their trees store a side for them.
        with config_context(assume_finite=True):
            if self._is_boosted and np.isnan(finite).any():
                return self._boosted_scores(finite.astype(np.float32))
            return self._predict(self._model, self._as_input(finite))

    def _boosted_scores(self, rows: Any) -> Floats:
        """Gradient boosting's sum, taken a tree at a time, since its own loop ignores the missing side."""
        model = self._model
        margins: Floats = model._raw_predict_init(rows)
        for (_, column), member in np.ndenumerate(model.estimators_):
            margins[:, column] += model.learning_rate * member.predict(rows, check_input=False)
        return np.asarray(model._loss.predict_proba(margins)) if self.classes else margins

    def leaves(self, encoded: Floats) -> Ints:
        with config_context(assume_finite=True):
            if isinstance(self._model, BaseDecisionTree | BaseForest):
                return np.asarray(self._model.apply(self._as_input(encoded)), dtype=np.int64)
            reached = [
                member.apply(encoded if columns is None else encoded[:, columns])
                for member, columns in self._members
            ]
        return np.array(reached, dtype=np.int64).T


def _members(model: Any) -> list[tuple[Any, Ints | None]]:
    """Each decision tree, with the model's columns that it reads if it is given only some."""
    if isinstance(model, BaseDecisionTree):
        return [(model, None)]
    if isinstance(model, BaseForest):
        return [(member, None) for member in model.estimators_]
    if hasattr(model, "init_"):
        return [(member, None) for member in model.estimators_.flat]
    subsets = getattr(model, "estimators_features_", [None] * len(model.estimators_))
    members: list[tuple[Any, Ints | None]] = []
    for member, columns in zip(model.estimators_, subsets, strict=True):
        if not isinstance(member, BaseDecisionTree | BaseForest):
            raise UnreadableModelError(
                f"The {type(model).__name__} is made of {type(member).__name__} models, which cannot be read "
                "there. Fit it with a decision tree or a forest as its estimator."
            )
        if getattr(member, "_categorical_encoder", None) is not None:
            raise UnreadableModelError(
                f"Each member of the {type(model).__name__} codes categories in its own way. Leave out "
                "categorical_features and encode those columns in a Pipeline, or fit a forest."
            )
        members += [(tree, columns) for tree, _ in _members(member)]
    return members


def _node_arrays(tree: Any, columns: Ints | None, scores_classes: bool) -> dict[str, Any]:
    outputs, left = tree.value[:, 0, :], tree.children_left
    inner = np.flatnonzero(left != LEAF)
    threshold = np.full(len(left), np.nan)
    threshold[inner] = bound_at_most(tree.threshold[inner])
    feature = tree.feature if columns is None else np.append(columns, -1)[tree.feature.clip(-1, len(columns))]
    arrays = {
        # Clipped, so that an index too large for our arrays stays a wrong one.
        "left": left.clip(-2, len(left)),
        "right": tree.children_right.clip(-2, len(left)),
        "feature": feature.clip(-2, np.iinfo(np.int32).max),
        "threshold": threshold,
        "missing_left": tree.missing_go_to_left,
        "value": outputs[:, -1] if outputs.shape[1] <= 2 else outputs.max(axis=1),
        "weight": tree.weighted_n_node_samples,
    }
    return arrays | {"leaf_class": outputs.argmax(axis=1)} if scores_classes else arrays


def _left_codes(words: Ints, kind: Ints, n_codes: int) -> Any:
    """For each split, a packed bit per code that says whether it goes left."""
    codes = np.arange(max(n_codes, 1), dtype=np.uint32)
    # Extra trees keep a seed, and send a code left by the last bit of the lowbias32 hash of the two.
    mixed = words[:, :1] ^ codes
    mixed = (mixed ^ (mixed >> 16)) * np.uint32(0x7FEB352D)
    mixed = (mixed ^ (mixed >> 15)) * np.uint32(0x846CA68B)
    listed = words.take(codes // 32, axis=1, mode="clip") >> (codes % 32)
    return np.packbits(np.where(kind[:, None] == _BY_HASH, mixed ^ (mixed >> 16), listed) & 1, axis=1)


def _state(value: Any) -> Any:
    """The content of gradient boosting's first estimator, which may be any model, as JSON values."""
    if isinstance(value, np.ndarray):
        if value.dtype.names:  # Padding between the fields is not content.
            return [_state(value[name]) for name in value.dtype.names]
        return _state(value.tolist()) if value.dtype == object else content_hash(value)
    if isinstance(value, dict):
        return {str(key): _state(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_state(item) for item in value]
    if value is None or isinstance(value, Label | np.generic | bytes | bytearray):
        return repr(value)
    if callable(value):
        return getattr(value, "__qualname__", type(value).__name__)
    return [type(value).__name__, _state(value.__getstate__())]


read = SklearnReader
