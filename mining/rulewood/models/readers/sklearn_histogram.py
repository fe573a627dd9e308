"""scikit-learn's histogram gradient boosting, read from the node records of its predictors."""

from copy import copy
from typing import Any

import numpy as np

from rulewood.arrays import Floats, Ints
from rulewood.models.reader import NO_SET, RawTrees, damaged, starts
from rulewood.models.readers.sklearn_shared import EstimatorReader
from rulewood.models.tree import LEAF

_WORDS_PER_SET = 8


class HistogramReader(EstimatorReader):
    def __init__(self, model: Any) -> None:
        steps = model._preprocessor
        super().__init__(model, None if steps is None else steps.named_transformers_["encoder"])
        # The trees number the category columns first.
        self._order = np.argsort([one not in self._tables for one in range(self.n_features)], kind="stable")
        if model._bin_mapper.is_categorical_.tolist() != [one in self._tables for one in self._order]:
            raise damaged("its category columns are not those that it states")
        # Early stopping keeps the rounds after the best, and predicts with them.
        self._predictors = [predictor for one_round in model._predictors for predictor in one_round]
        self.trees = self._read_trees()

    def _read_trees(self) -> RawTrees:
        model, predictors = self._model, self._predictors
        tree_start = starts([len(predictor.nodes) for predictor in predictors])
        nodes = np.concatenate([predictor.nodes for predictor in predictors])
        inner = nodes["is_leaf"] == 0
        tree_round, tree_class = np.divmod(np.arange(len(predictors)), model.n_trees_per_iteration_)
        if model.n_trees_per_iteration_ == 1:
            tree_class[:] = 1 if self.classes else -1
        code_set, code_sets = self._code_sets(nodes, tree_start)
        return RawTrees(
            tree_start=tree_start,
            tree_round=tree_round,
            tree_class=tree_class,
            left=np.where(inner, nodes["left"].astype(np.int64), LEAF),
            right=nodes["right"].astype(np.int64),
            feature=np.append(self._order, -1)[nodes["feature_idx"].clip(-1, self.n_features)],
            threshold=nodes["num_threshold"],
            missing_left=nodes["missing_go_to_left"] > 0,
            value=np.where(inner, np.nan, nodes["value"]),
            weight=nodes["count"].astype(np.float64),
            code_set=code_set,
            code_sets=code_sets,
            scoring=(type(model._loss.link).__name__, model._baseline_prediction),
        )

    def _code_sets(self, nodes: Any, tree_start: Ints) -> tuple[Ints, list[list[int]]]:
        code_set = np.full(len(nodes), NO_SET, dtype=np.int32)
        entries = np.flatnonzero((nodes["is_categorical"] > 0) & (nodes["is_leaf"] == 0))
        if not len(entries):
            return code_set, []
        per_tree = [predictor.raw_left_cat_bitsets for predictor in self._predictors]
        words, first = np.concatenate(per_tree), starts([len(sets) for sets in per_tree])
        tree = np.searchsorted(tree_start, entries, side="right") - 1
        chosen = first[tree] + nodes["bitset_idx"][entries]
        if words.shape[1] != _WORDS_PER_SET or (chosen >= first[tree + 1]).any():
            raise damaged("a split points to a wrong category set")
        distinct, code_set[entries] = np.unique(
            words[chosen].astype("<u4").view(f"V{4 * _WORDS_PER_SET}").ravel(), return_inverse=True
        )
        bits = np.unpackbits(distinct.view(np.uint8).reshape(len(distinct), -1), axis=1, bitorder="little")
        return code_set, [np.flatnonzero(row).tolist() for row in bits]

    def scores(self, encoded: Floats) -> Floats:
        # The rows hold codes already, so a copy of the model takes them without its encoder.
        bare = copy(self._model)
        bare._preprocessor = None
        vars(bare).pop("feature_names_in_", None)
        return self._predict(bare, encoded[:, self._order])

    def leaves(self, encoded: Floats) -> Ints:
        """The library has no `apply`, so copies of its trees predict their own node numbers."""
        rows = self._model._preprocess_X(self._as_input(encoded), reset=False)
        if rows.shape != encoded.shape:
            raise damaged("its encoder gives another number of columns than its trees read")
        known_codes = self._model._bin_mapper.make_known_categories_bitsets()
        reached = []
        for predictor in map(copy, self._predictors):
            predictor.nodes = predictor.nodes.copy()
            predictor.nodes["value"] = np.arange(len(predictor.nodes))
            reached.append(predictor.predict(rows, *known_codes, n_threads=1))
        return np.array(reached, dtype=np.int64).T


read = HistogramReader
