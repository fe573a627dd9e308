"""XGBoost, read from the JSON that it saves."""

import math
from collections.abc import Sequence
from itertools import accumulate, chain, pairwise
from typing import Any

import numpy as np
from pydantic_core import from_json

from rulewood.arrays import Floats, Ints
from rulewood.errors import RulewoodError, UnreadableModelError, listing
from rulewood.frames.align import label_meaning
from rulewood.models.ensemble import Task
from rulewood.models.float32 import bound_below, marker_for
from rulewood.models.reader import NO_SET, Coding, RawTrees, class_columns, starts
from rulewood.models.tree import LEAF
from rulewood.rules import Columns, Label
from rulewood.rules.columns import label_order, plain_label

Json = dict[str, Any]

_TASKS: dict[str, Task] = {"binary": "classifier", "multi": "classifier", "rank": "ranker"}
# Objectives whose plain predictions are not probabilities.
_NEED_MARGINS = ("multi:softmax", "binary:logitraw")
_UNSEEN = "XGBoost refuses labels that it never saw, and here they count as missing"


class XGBoostReader:
    library = "xgboost"
    accepts_missing = True
    classes: tuple[Label, ...] | None = None

    def __init__(self, model: Any, missing_value: float | None = None) -> None:
        is_wrapper = hasattr(model, "get_booster")
        self._booster = model.get_booster() if is_wrapper else model
        self._missing = _missing_value(getattr(model, "missing", None), missing_value)
        learner = from_json(self._booster.save_raw("json"))["learner"]
        booster, shape = learner["gradient_booster"], learner["learner_model_param"]
        if booster["name"] == "gblinear":
            raise UnreadableModelError(
                "This XGBoost model is linear and has no trees. Fit it with booster='gbtree'."
            )
        if int(shape.get("num_target", 1)) > 1:
            raise RulewoodError("This XGBoost model predicts several targets. Fit one model for each target.")
        self._model = booster.get("gbtree", booster)["model"]
        self._objective = learner["objective"]["name"]
        # A wrapper stops at its best iteration, and marks the files that it saves. A Booster uses every tree.
        attributes, self._rounds = learner["attributes"], len(self._model["iteration_indptr"]) - 1
        if (is_wrapper or "scikit_learn" in attributes) and "best_iteration" in attributes:
            self._rounds = min(self._rounds, int(attributes["best_iteration"]) + 1)
        is_classifier = hasattr(model, "predict_proba") or "classifier" in attributes.get("scikit_learn", "")
        # A Booster trained with a function of the user's keeps the default objective, whatever its classes.
        has_classes = int(shape["num_class"]) > 1
        self._gives_margins = self._objective in _NEED_MARGINS or (
            has_classes and self._objective != "multi:softprob"
        )
        self.task: Task = _TASKS.get(
            self._objective.partition(":")[0], "classifier" if is_classifier or has_classes else "regressor"
        )
        self.n_classes = max(int(shape["num_class"]), 2) if self.task == "classifier" else 0
        self.n_features = int(shape["num_feature"])
        self.names = tuple(learner["feature_names"]) or None
        self._types = learner["feature_types"]
        dropped = booster.get("weight_drop", self._model.get("weight_drop"))
        self.trees = self._parse_trees(
            int(shape["num_class"]), [self._objective, shape["base_score"], dropped]
        )

    def _parse_trees(self, n_outputs: int, scoring: list[Any]) -> RawTrees:
        round_start = self._model["iteration_indptr"][: self._rounds + 1]
        trees = self._model["trees"][: round_start[-1]]
        tree_start = starts([len(tree["left_children"]) for tree in trees])

        def joined(key: str, dtype: type) -> Any:
            return np.fromiter(chain.from_iterable(tree.get(key, ()) for tree in trees), dtype=dtype)

        left, right = joined("left_children", np.int32), joined("right_children", np.int32)
        # The JSON holds the shortest decimal of each float32, and a leaf's value in place of a threshold.
        stored = joined("split_conditions", np.float32).astype(np.float64)
        value, leaf_class = np.where(left == LEAF, stored, np.nan), None
        tree_class = np.array(self._model["tree_info"][: len(trees)], dtype=np.int32)
        if n_outputs < 2:
            tree_class[:] = 1 if self.task == "classifier" else -1
        elif trees and int(trees[0]["tree_param"]["size_leaf_vector"]) > 1:
            outputs = np.concatenate([_node_vectors(tree, n_outputs) for tree in trees])
            value = np.where(left == LEAF, outputs[:, 1] if n_outputs == 2 else outputs.max(axis=1), np.nan)
            leaf_class, tree_class[:] = outputs.argmax(axis=1).astype(np.int32), -1
            scoring.append([tree.get("leaf_weights", tree["base_weights"]) for tree in trees])
        weight = joined("sum_hessian", np.float64)
        code_set, code_sets = _code_sets(trees, tree_start)
        return RawTrees(
            tree_start=tree_start,
            tree_round=np.repeat(np.arange(self._rounds), np.diff(round_start)),
            tree_class=tree_class,
            left=left,
            right=right,
            feature=joined("split_indices", np.int64),
            threshold=bound_below(stored),
            missing_left=joined("default_left", np.bool_),
            value=value,
            weight=weight if len(weight) == len(left) else np.full(len(left), np.nan),
            code_set=code_set,
            code_sets=code_sets,
            sets_go_left=False,
            leaf_class=leaf_class,
            scoring=(scoring,),
        )

    def codings(self, names: Sequence[str], rows: Columns | None) -> list[Coding]:
        marker = None if math.isnan(self._missing) else marker_for(self._missing)
        stored = self._model.get("cats", {}).get("enc", [])
        by_set = (self.trees.code_set != NO_SET) & (self.trees.left != LEAF)
        split_on = set(self.trees.feature[by_set].tolist())
        codings = []
        for position, name in enumerate(names):
            if position < len(stored) and (stored[position].get("values") or stored[position].get("offsets")):
                held = [] if rows is None else rows.labels(name)[1]
                table = _stored_table(stored[position], name, held)
                known = {label_meaning(label) for label in table}
                unseen = [code for code, label in enumerate(held) if label_meaning(label) not in known]
                has_unseen = rows is not None and unseen and np.isin(rows.labels(name)[0], unseen).any()
                codings.append(Coding(table, marker=marker, approximate=_UNSEEN if has_unseen else None))
            elif position in split_on or self._types[position : position + 1] == ["c"]:
                used = np.unique(self.trees.code_set[by_set & (self.trees.feature == position)])
                codes = tuple(sorted({code for one in used for code in self.trees.code_sets[one]}))
                table_of_rows = None if rows is None else _table_of_rows(rows, name, codes)
                codings.append(Coding(table_of_rows, () if table_of_rows else codes, marker))
            else:
                codings.append(Coding(marker=marker))
        return codings

    @np.errstate(over="ignore")
    def scores(self, encoded: Floats) -> Floats:
        margins = self._gives_margins
        scores = self._booster.inplace_predict(
            np.ascontiguousarray(encoded, dtype=np.float32),
            iteration_range=(0, self._rounds),
            predict_type="margin" if margins else "value",
            missing=self._missing,
            validate_features=False,
        )
        return class_columns(scores, self.task, margins)

    def leaves(self, encoded: Floats) -> Ints:
        import xgboost

        matrix = xgboost.DMatrix(np.ascontiguousarray(encoded), missing=self._missing, nthread=1)
        leaves = self._booster.predict(
            matrix, pred_leaf=True, iteration_range=(0, self._rounds), validate_features=False
        )
        return np.asarray(leaves, dtype=np.int64)


def _missing_value(own: float | None, given: float | None) -> float:
    stated = {float(value) for value in (own, given) if value is not None and not math.isnan(value)}
    if len(stated) > 1:
        raise RulewoodError(f"The model reads {own} as missing, not {given}. Leave out missing_value.")
    return stated.pop() if stated else math.nan


def _node_vectors(tree: Json, n_outputs: int) -> Floats:
    """A row for each node of a tree whose leaves score every class. Only the leaves' rows have a meaning."""
    if "leaf_weights" not in tree:
        # Older versions store the scores for every node.
        return np.reshape(tree["base_weights"], (-1, n_outputs))
    # A leaf holds the position of its scores in place of a right child.
    position = np.where(np.equal(tree["left_children"], LEAF), tree["right_children"], 0)
    return np.reshape(tree["leaf_weights"], (-1, n_outputs))[position]


def _code_sets(trees: list[Json], tree_start: Ints) -> tuple[Ints, list[tuple[int, ...]]]:
    position: dict[tuple[int, ...], int] = {}
    code_set = np.full(tree_start[-1], NO_SET, dtype=np.int32)
    for tree, start in zip(trees, tree_start.tolist(), strict=False):
        if nodes := tree.get("categories_nodes"):
            parts = zip(tree["categories_segments"], tree["categories_sizes"], strict=True)
            sets = (tuple(tree["categories"][first : first + size]) for first, size in parts)
            code_set[np.add(nodes, start)] = [position.setdefault(codes, len(position)) for codes in sets]
    return code_set, list(position)


def _stored_table(stored: Json, name: str, held: Sequence[Label]) -> tuple[Label, ...]:
    """A column's labels by code. `held` are the labels of the user's column."""
    if "offsets" not in stored:
        return tuple(stored["values"])
    # Before version 3.5 the bytes were signed, and named "values".
    data = bytes(byte & 0xFF for byte in stored["utf8_bytes" if "utf8_bytes" in stored else "values"])
    offsets = stored["offsets"]
    if data.isascii():
        return tuple(data[first:last].decode() for first, last in pairwise(offsets))
    # XGBoost 3.2 counts characters where it should count bytes, which cuts the labels in the wrong places
    # and loses the end of them. The user's labels are the right ones if they give the same wreck.
    texts = [label for label in held if isinstance(label, str)]
    for labels in (texts, sorted(texts, key=label_order)):
        if [0, *accumulate(map(len, labels))] == offsets and "".join(labels).encode().startswith(data):
            return tuple(labels)
    try:
        table = tuple(data[first:last].decode() for first, last in pairwise(offsets))
    except UnicodeDecodeError:
        table = ()
    # A wreck can be valid text, but it then holds the start of a label, or parts of two.
    cut = [label for label in texts if label not in table and not label.isascii()]
    if not table or any(_is_wreck_of(label, data, offsets) for label in cut):
        raise RulewoodError(
            f"XGBoost stored the non-ASCII labels of column {name!r} garbled. Pass that column as a pandas "
            "Categorical with all the categories of training, or fit the model with XGBoost 3.4 or newer."
        )
    return table


def _is_wreck_of(label: str, data: bytes, offsets: Sequence[int]) -> bool:
    """Whether the table holds this label if its offsets are read as counting characters."""
    text = data.decode(errors="ignore")
    pieces = ((text[first:last], last - first) for first, last in pairwise(offsets))
    return any(
        not piece.isascii() and len(label) == size and label.startswith(piece) for piece, size in pieces
    )


def _table_of_rows(rows: Columns, name: str, codes: Sequence[int]) -> tuple[Label, ...] | None:
    """The labels of a column for which the model has only codes: a Categorical's, as XGBoost takes them."""
    held = rows.labels(name)[1]
    if rows.series(name).dtype == "category":
        if codes and codes[-1] >= len(held):
            raise RulewoodError(
                f"The model knows at least {codes[-1] + 1} categories of column {name!r} by position, but "
                f"the column has {len(held)}. Give it all the categories of training, in the same order."
            )
        return tuple(map(plain_label, held))
    if words := [label for label in map(label_meaning, held) if isinstance(label, str) and label.strip()]:
        raise RulewoodError(
            f"The model has only codes for column {name!r}, which holds {listing(words, 3)}. Pass those "
            "codes, or a pandas Categorical with the categories of training in the same order."
        )
    return None


read = XGBoostReader
