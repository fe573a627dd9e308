"""scikit-learn's decision trees, forests and gradient boosting, read from each tree's arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.utils import get_tags

from rulewood.arrays import Floats, Ints
from rulewood.errors import RulewoodError
from rulewood.hashing import content_hash
from rulewood.models.ensemble import LEAF, Task
from rulewood.models.float32 import FLOAT32_MAX, bound_at_most
from rulewood.models.reader import NO_SET, Coding, RawTrees, starts
from rulewood.rules import Columns, Label
from rulewood.rules.columns import plain_label

# Values of `split_kind`, since version 1.10.
_BY_BITSET, _BY_HASH = 1, 2
_CELLS_PER_BLOCK = 1 << 22


class SklearnReader:
    library = "sklearn"

    def __init__(self, model: Any) -> None:
        if getattr(model, "n_outputs_", 1) > 1:
            raise RulewoodError(f"The {type(model).__name__} predicts several targets. Fit one for each.")
        self._model = model
        self.task: Task = "classifier" if is_classifier(model) else "regressor"
        self.classes = tuple(map(plain_label, model.classes_)) if is_classifier(model) else None
        self.n_classes = len(self.classes or ())
        self.n_features = int(model.n_features_in_)
        self.names = tuple(model.feature_names_in_) if hasattr(model, "feature_names_in_") else None
        self.accepts_missing = bool(get_tags(model).input_tags.allow_nan)
        self._tables = _category_tables(model)
        self.trees = self._read_trees()

    def _read_trees(self) -> RawTrees:
        model = self._model
        is_boosted = hasattr(model, "init_")
        members = model.estimators_.ravel() if is_boosted else getattr(model, "estimators_", [model])
        trees = [member.tree_ for member in members]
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
        for tree, start in zip(trees, tree_start.tolist(), strict=False):
            for name, array in _node_arrays(tree, "leaf_class" in nodes).items():
                nodes[name][start : start + tree.node_count] = array
        scoring: list[Any] = [content_hash(*(tree.value for tree in trees))] if self.n_classes > 2 else []
        if is_boosted:
            nodes["value"] *= model.learning_rate
            scoring += [model.loss, _state(model.init_)]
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

    def codings(self, names: Sequence[str], rows: Columns | None) -> list[Coding]:
        return [Coding(self._tables.get(position)) for position in range(self.n_features)]

    def scores(self, encoded: Floats) -> Floats:
        # The library refuses infinities. The largest number that it takes goes the same way at every split.
        rows = self._as_input(np.clip(encoded, -FLOAT32_MAX, FLOAT32_MAX))
        with np.errstate(over="ignore", invalid="ignore"):  # It sums the rows to look for infinities.
            scores = self._model.predict_proba(rows) if self.classes else self._model.predict(rows)
        return np.asarray(scores, dtype=np.float64).reshape(len(encoded), -1)

    def leaves(self, encoded: Floats) -> Ints:
        # Gradient boosting's `apply` hands the rows to a member that was fitted without names.
        rows = encoded if hasattr(self._model, "init_") else self._as_input(encoded)
        with np.errstate(over="ignore", invalid="ignore"):
            return np.asarray(self._model.apply(rows), dtype=np.int64)

    def _as_input(self, encoded: Floats) -> Any:
        """Rows as the model was fitted on them: with its names, and labels in place of codes."""
        if self.names is None and not self._tables:
            return encoded
        frame = pd.DataFrame(encoded, columns=self.names, copy=False)
        for position, table in self._tables.items():
            codes = np.nan_to_num(encoded[:, position], nan=-1).astype(np.int64)
            is_text = any(isinstance(label, str) for label in table)
            labels = np.array([*table, np.nan], dtype=object if is_text else np.float64)[codes]
            frame[frame.columns[position]] = pd.Series(labels, dtype=labels.dtype)
        return frame


def _category_tables(model: Any) -> dict[int, tuple[Label, ...]]:
    if getattr(model, "_categorical_encoder", None) is None:
        return {}
    # NaN, when it was seen, comes last and has no code.
    tables = [
        tuple(plain_label(label) for label in labels.tolist() if label == label)
        for labels in model._categorical_encoder.categories_
    ]
    return dict(zip(np.flatnonzero(model.is_categorical_).tolist(), tables, strict=True))


def _node_arrays(tree: Any, scores_classes: bool) -> dict[str, Any]:
    outputs, left = tree.value[:, 0, :], tree.children_left
    inner = np.flatnonzero(left != LEAF)
    threshold = np.full(len(left), np.nan)
    threshold[inner] = bound_at_most(tree.threshold[inner])
    arrays = {
        # Clipped, so that an index too large for our arrays stays a wrong one.
        "left": left.clip(-2, len(left)),
        "right": tree.children_right.clip(-2, len(left)),
        "feature": tree.feature.clip(-2, np.iinfo(np.int32).max),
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
