"""CatBoost, read from the JSON that it exports."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from rulewood.arrays import Floats, Ints
from rulewood.errors import RulewoodError, UnreadableModelError, listing
from rulewood.models.ensemble import Task
from rulewood.models.float32 import bound_at_most
from rulewood.models.reader import NO_SET, Coding, RawTrees, class_columns, starts
from rulewood.models.readers.catboost_files import Json, exported
from rulewood.models.readers.catboost_labels import TextCoding, read_labels
from rulewood.models.readers.catboost_splits import (
    CtrTable,
    DecodedTable,
    Element,
    Hashes,
    equals,
    key_terms,
    yes_or_no,
)
from rulewood.models.readers.catboost_trees import Nodes, nested_tree, symmetric_tree
from rulewood.models.tree import LEAF, NO_TEST
from rulewood.rules import Columns, Condition, Interval, Label
from rulewood.rules.columns import plain_label

_MULTICLASS = ("MultiClass", "MultiClassOneVsAll")
_CLASSIFYING = ("Logloss", "CrossEntropy", "Focal", *_MULTICLASS)
_RANKING = ("PairLogit", "YetiRank", "Query", "Stochastic", "LambdaMart", "GroupQuantile")
_ON_LOG_SCALE = ("Poisson", "Tweedie")


class CatBoostReader:
    library = "catboost"
    accepts_missing = True

    def __init__(self, model: Any) -> None:
        self._model, self._own_names = model, tuple(model.feature_names_)
        if unread := [*model.get_text_feature_indices(), *model.get_embedding_feature_indices()]:
            raise UnreadableModelError(
                f"This CatBoost model reads {listing(self._own_names[at] for at in unread)} as text or "
                "embedding features, whose splits no rule can state. Fit it without them."
            )
        content = exported(model)
        self._loss = content["model_info"].get("params", {}).get("loss_function", {}).get("type", "")
        n_outputs = len(content["scale_and_bias"][1]) or 1
        if n_outputs > 1 and self._loss not in _MULTICLASS:
            raise RulewoodError(
                "This CatBoost model predicts several targets. Fit one model for each target."
            )
        own_classes = () if model.classes_ is None else tuple(map(plain_label, model.classes_))
        self.task: Task = "ranker" if self._loss.startswith(_RANKING) else "regressor"
        if self._loss in _CLASSIFYING or (own_classes and self.task != "ranker"):
            self.task = "classifier"
        self.n_classes = max(n_outputs, 2) if self.task == "classifier" else 0
        self.classes: tuple[Label, ...] | None = (
            own_classes if 0 < len(own_classes) == self.n_classes else None
        )
        self.n_features = len(self._own_names)
        is_named = any(name not in ("", str(at)) for at, name in enumerate(self._own_names))
        self.names = self._own_names if is_named else None

        info = content["features_info"]
        self._floats = {one["feature_index"]: one for one in info.get("float_features", ())}
        self._categories = {one["feature_index"]: one for one in info.get("categorical_features", ())}
        self._ctrs = info.get("ctrs", ())
        self._tables = {name: CtrTable(stored) for name, stored in content.get("ctr_data", {}).items()}
        # CatBoost numbers its splits in this order: float borders, one-hot values, CTR borders.
        self._tested = [
            (one, value) for one in self._categories.values() for value in one.get("values") or ()
        ]
        self._tested += [(ctr, border) for ctr in self._ctrs for border in ctr["borders"]]
        self._codings: dict[int, TextCoding] = {}
        self._labels: dict[int, Element] = {}
        self.trees = self._parse_trees(content, n_outputs)

    def _parse_trees(self, content: Json, n_outputs: int) -> RawTrees:
        trees = [symmetric_tree(tree) for tree in content.get("oblivious_trees", ())]
        trees += [
            nested_tree(tree, self._model, at, n_outputs) for at, tree in enumerate(content.get("trees", ()))
        ]
        if not trees:
            raise RulewoodError("The model has no trees. Fit it for at least one round.")
        nodes = Nodes._make(np.concatenate(arrays) for arrays in zip(*trees, strict=True))
        floats = [(one, border) for one in self._floats.values() for border in one.get("borders") or ()]
        others = len(self._tested) + 1  # A leaf's split, -1, picks the last entry.
        feature = [one["flat_feature_index"] for one, _ in floats]
        feature += [self._first_column(one) for one, _ in self._tested]
        threshold = _bounds([border for _, border in floats] + [np.nan] * others)
        missing_left = np.array([not _missing_goes_right(one) for one, _ in floats] + [False] * others)
        outputs = nodes.outputs * content["scale_and_bias"][0]
        return RawTrees(
            tree_start=starts([len(tree.left) for tree in trees]),
            tree_round=np.arange(len(trees)),
            tree_class=np.full(len(trees), 1 if self.task == "classifier" and n_outputs == 1 else -1),
            left=nodes.left,
            right=nodes.right,
            feature=np.array([*feature, -1])[nodes.split],
            threshold=threshold[nodes.split],
            missing_left=missing_left[nodes.split],
            value=outputs[:, 1] if n_outputs == 2 else outputs.max(axis=1),
            weight=nodes.weight,
            code_set=np.full(len(nodes.left), NO_SET),
            leaf_class=outputs.argmax(axis=1).astype(np.int32) if n_outputs > 1 else None,
            library_id=nodes.library_id.astype(np.int32),
            scoring=([self._loss, content["scale_and_bias"]], outputs[nodes.left == LEAF].ravel()),
            test=np.where(nodes.split >= len(floats), nodes.split - len(floats), NO_TEST),
            make_tests=self._conditions,
        )

    def _first_column(self, split_on: Json) -> int:
        if "elements" in split_on:
            split_on = self._categories[split_on["elements"][0]["cat_feature_index"]]
        return int(split_on["flat_feature_index"])

    def codings(self, names: Sequence[str], rows: Columns | None) -> list[Coding]:
        positions = [one["flat_feature_index"] for one in self._categories.values()]
        known = [self._known_keys(index) for index in self._categories]
        read = read_labels([names[at] for at in positions], rows, known)
        self._codings = {at: coding for at, (coding, _) in zip(positions, read, strict=True)}
        self._labels = {index: element for index, (_, element) in zip(self._categories, read, strict=True)}
        return [self._codings.get(at, Coding()) for at in range(len(names))]

    def _known_keys(self, index: int) -> Hashes:
        """The keys of the labels that the model holds for one category column by itself."""
        alone = [{"cat_feature_index": index, "combination_element": "cat_feature_value"}]
        tables = {ctr["identifier"] for ctr in self._ctrs if ctr["elements"] == alone}
        one_hot = key_terms(np.array(self._categories[index].get("values") or (), dtype=np.int64))
        return np.concatenate([one_hot, *(self._tables[name].keys for name in tables)])

    def _conditions(self, names: Sequence[str], wanted: Sequence[int]) -> list[Condition]:
        decoded: dict[str, DecodedTable] = {}
        conditions: list[Condition] = []
        for split_on, border in (self._tested[at] for at in wanted):
            if "elements" not in split_on:
                conditions.append(equals(self._labels[split_on["feature_index"]], border).negate())
                continue
            if (table := split_on["identifier"]) not in decoded:
                elements = [self._element(one, names) for one in split_on["elements"]]
                decoded[table] = DecodedTable(self._tables[table], elements)
            conditions.append(decoded[table].goes_left(split_on, border))
        return conditions

    def _element(self, stored: Json, names: Sequence[str]) -> Element:
        if "float_feature_index" in stored:
            column = self._floats[stored["float_feature_index"]]
            bound = float(_bounds([stored["border"]])[0])
            name = names[column["flat_feature_index"]]
            return yes_or_no(Interval(name, low=bound, missing=_missing_goes_right(column)))
        labels = self._labels[stored["cat_feature_index"]]
        return yes_or_no(equals(labels, stored["value"])) if "value" in stored else labels

    def scores(self, encoded: Floats) -> Floats:
        kind = "Exponent" if self._loss in _ON_LOG_SCALE else "RawFormulaVal"
        # The wrappers' own predict methods differ in what they accept.
        from catboost import CatBoost

        kind = "Probability" if self.task == "classifier" else kind
        return class_columns(CatBoost.predict(self._model, self._pool(encoded), kind), self.task)

    def leaves(self, encoded: Floats) -> Ints:
        return np.asarray(self._model.calc_leaf_indexes(self._pool(encoded)), dtype=np.int64)

    @np.errstate(over="ignore")
    def _pool(self, encoded: Floats) -> Any:
        from catboost import Pool

        columns = {
            name or str(at): self._codings[at].decode(cells)
            if at in self._codings
            else cells.astype(np.float32)
            for at, (name, cells) in enumerate(zip(self._own_names, encoded.T, strict=True))
        }
        return Pool(pd.DataFrame(columns), cat_features=list(self._codings))


def _bounds(borders: Sequence[float]) -> Floats:
    return bound_at_most(np.array(borders, dtype=np.float32).astype(np.float64))


def _missing_goes_right(column: Json) -> bool:
    return bool(column["has_nans"] and column["nan_value_treatment"] == "AsTrue")


read = CatBoostReader
