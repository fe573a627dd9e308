"""LightGBM, read from its model text, which is the quickest form and the only one with exact thresholds."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from rulewood.arrays import Bools, Floats, Ints
from rulewood.errors import RulewoodError, UnreadableModelError
from rulewood.models.ensemble import Task
from rulewood.models.reader import NO_SET, Coding, RawTrees, class_columns, damaged, starts
from rulewood.models.readers.lightgbm_tables import is_categorical, place_tables
from rulewood.models.tree import LEAF
from rulewood.rules import Columns, Label, Marker
from rulewood.rules.columns import plain_label
from rulewood.rules.conditions import LIGHTGBM_ZERO

# The bits of `decision_type`, and the kinds of missing value in the two bits above them.
_CATEGORICAL, _DEFAULT_LEFT = 1, 2
_NOTHING_MISSING, _ZERO_MISSING, _NAN_MISSING = 0, 1, 2

# Of rows and trees. After less work than this, idle threads spin for longer than they helped.
_THREADS_FROM_PAIRS = 2_000_000

_TASKS: dict[str, Task] = {
    **dict.fromkeys(("binary", "multiclass", "multiclassova"), "classifier"),
    **dict.fromkeys(("lambdarank", "rank_xendcg"), "ranker"),
}


class ModelText:
    """The parts of a model's text, parsed without LightGBM."""

    def __init__(self, text: str) -> None:
        head, _, rest = text.partition("\nTree=")
        self._trees, ended, tail = (rest or head).partition("\nend of trees")
        if not ended:
            raise damaged("its text ends before the last tree does")
        self._by_key: dict[str, list[str]] = defaultdict(list)
        for line in self._trees.split("\n")[1:]:
            key, has_value, value = line.partition("=")
            if has_value:
                self._by_key[key].append(value)
        self.header = {key: value for key, _, value in (line.partition("=") for line in head.split("\n"))}
        try:
            self.n_features = int(self.header["max_feature_idx"]) + 1
            self.names = tuple(self.header["feature_names"].split(" "))
            self.infos = self.header["feature_infos"].split(" ")
            self.per_round = int(self.header["num_tree_per_iteration"])
            self.tables = json.loads(tail.partition("\npandas_categorical:")[2] or "null") or []
            self.trees = self._parse_trees()
        except (KeyError, ValueError, IndexError, OverflowError) as error:
            raise damaged(f"its text cannot be parsed ({error})") from None

    def _lines(self, key: str) -> list[str]:
        return self._by_key[key]

    def _numbers(self, key: str, dtype: type = np.int64) -> Any:
        return np.fromstring(" ".join(filter(None, self._lines(key))), dtype=dtype, sep=" ")

    def _parse_trees(self) -> RawTrees:
        """A tree's splits keep their numbers, and its leaves follow them."""
        n_splits = self._numbers("num_leaves") - 1
        if 2 * n_splits.sum() > len(self._trees):
            raise ValueError("it states more leaves than it holds")
        tree_start = starts(2 * n_splits + 1)
        tree = np.repeat(np.arange(len(n_splits)), 2 * n_splits + 1)
        leaf_number = np.arange(len(tree)) - tree_start[tree] - n_splits[tree]
        inner = leaf_number < 0

        def spread(values: Any, fill: Any, where: Bools = inner) -> Any:
            if len(values) != np.count_nonzero(where):
                raise ValueError("a tree does not have the number of nodes that it states")
            nodes = np.full(len(where), fill, dtype=values.dtype)
            nodes[where] = values
            return nodes

        def children(key: str) -> Any:
            child, first_leaf = spread(self._numbers(key), 0), n_splits[tree]
            # A split number past the last split becomes the root, which the builder refuses as a child.
            node = np.where(child < 0, first_leaf + ~child, np.where(child < first_leaf, child, 0))
            return np.where(inner, node, LEAF)

        decision = spread(self._numbers("decision_type"), 0)
        threshold = spread(self._numbers("threshold", np.float64), np.nan)
        by_set = (decision & _CATEGORICAL) > 0
        self.missing_kind = np.where(inner & ~by_set, (decision >> 2) & 3, -1)
        default_left = np.where(
            self.missing_kind == _NOTHING_MISSING, threshold >= 0, decision & _DEFAULT_LEFT
        )
        code_set, code_sets = self._code_sets(tree[by_set], threshold[by_set].astype(np.int64))
        weight = spread(self._numbers("internal_count", np.float64), np.nan)
        # LightGBM 4.3 gives no count for the leaf of a tree without splits.
        counts = " ".join(line or "nan" for line in self._lines("leaf_count"))
        weight[~inner] = np.fromstring(counts, dtype=np.float64, sep=" ")
        numbers = np.arange(len(n_splits))
        linear = "\nis_linear=1" in self._trees
        return RawTrees(
            tree_start=tree_start,
            tree_round=numbers // max(self.per_round, 1),
            tree_class=numbers % max(self.per_round, 1),
            left=children("left_child"),
            right=children("right_child"),
            feature=spread(self._numbers("split_feature"), -1),
            threshold=_around_zero(threshold),
            missing_left=(default_left > 0) & ~by_set,
            value=spread(self._numbers("leaf_value", np.float64), np.nan, ~inner),
            weight=weight,
            code_set=spread(code_set, NO_SET, by_set),
            code_sets=code_sets,
            library_id=np.where(inner, -1, leaf_number).astype(np.int32),
            scoring=(
                [self.header.get("objective"), "average_output" in self.header],
                [self._lines(key) for key in ("leaf_const", "leaf_features", "leaf_coeff") if linear],
            ),
        )

    def _code_sets(self, tree: Ints, index: Ints) -> tuple[Ints, list[list[int]]]:
        """The distinct sets, and the one of each categorical split, given its tree and its index there."""
        if not len(tree):
            return index, []
        n_sets = self._numbers("num_cat")
        bounds, words = self._numbers("cat_boundaries"), self._numbers("cat_threshold")
        # Each tree's bounds start again at 0, which shows as a step down.
        last_bounds = np.cumsum(n_sets[n_sets > 0] + 1) - 1
        sizes = np.delete(np.diff(bounds), last_bounds[:-1])
        if ((index < 0) | (index >= n_sets[tree])).any() or sizes.min() < 0 or sizes.sum() != len(words):
            raise ValueError("a split points to a wrong category set")
        bits = np.flatnonzero(np.unpackbits(words.astype("<u4").view(np.uint8), bitorder="little"))
        first_bits = starts(sizes) * 32
        edges = np.searchsorted(bits, first_bits)
        codes, ends = (bits - np.repeat(first_bits[:-1], np.diff(edges))).tolist(), edges.tolist()
        position: dict[tuple[int, ...], int] = {}
        distinct = [position.setdefault(tuple(codes[a:b]), len(position)) for a, b in pairwise(ends)]
        return np.array(distinct)[starts(n_sets)[tree] + index], [list(one) for one in position]


def _around_zero(threshold: Floats) -> Floats:
    """Thresholds that route a number as LightGBM does after it has rounded tiny ones to zero."""
    below = np.where(
        (threshold >= -LIGHTGBM_ZERO) & (threshold < 0), np.nextafter(-LIGHTGBM_ZERO, -1), threshold
    )
    return np.where((threshold >= 0) & (threshold < LIGHTGBM_ZERO), LIGHTGBM_ZERO, below)


class LightGBMReader:
    library = "lightgbm"
    accepts_missing = True

    def __init__(self, model: Any) -> None:
        self._booster = getattr(model, "booster_", model)
        # Like predict, this stops at the best iteration.
        self._text = text = ModelText(self._booster.model_to_string())
        objective = text.header.get("objective", "custom").partition(" ")[0]
        self._gives_margins = objective == "custom"
        self.classes: tuple[Label, ...] | None = None
        self.task: Task = _TASKS.get(objective, "classifier" if text.per_round > 1 else "regressor")
        if hasattr(model, "classes_"):
            self.task, self.classes = "classifier", tuple(map(plain_label, model.classes_))
        self.n_classes = max(text.per_round, 2) if self.task == "classifier" else 0
        if self.classes is not None and len(self.classes) != self.n_classes:
            raise RulewoodError(
                f"The model was fitted on {len(self.classes)} classes but scores {self.n_classes}. "
                "Fit it on at least two classes, with an objective for that many."
            )
        self.n_features = text.n_features
        unnamed = text.names == tuple(f"Column_{position}" for position in range(text.n_features))
        self.names = None if unnamed else text.names
        self.trees = text.trees
        if text.per_round == 1:
            self.trees.tree_class[:] = 1 if self.task == "classifier" else -1

    def codings(self, names: Sequence[str], rows: Columns | None) -> list[Coding]:
        text, feature = self._text, self.trees.feature
        tables = place_tables(text.tables, text.infos, names, rows)
        zero_missing = set(feature[text.missing_kind == _ZERO_MISSING].tolist())
        if mixed := zero_missing.intersection(feature[text.missing_kind == _NAN_MISSING].tolist()):
            raise UnreadableModelError(
                f"Only some trees read 0 as missing in column {names[min(mixed)]!r}. "
                "Train all rounds with the same zero_as_missing."
            )
        codings = []
        for position, info in enumerate(text.infos):
            own_codes: tuple[int, ...] = ()
            if is_categorical(info) and position not in tables:
                own_codes = tuple(sorted({int(code) for code in re.findall(r"(?<![-\d])\d+", info)})) or (0,)
            marker = Marker(0.0, -LIGHTGBM_ZERO, LIGHTGBM_ZERO) if position in zero_missing else None
            codings.append(Coding(tables.get(position), own_codes, marker))
        return codings

    def scores(self, encoded: Floats) -> Floats:
        threads = (
            {"num_threads": 1} if len(encoded) * len(self.trees.tree_round) < _THREADS_FROM_PAIRS else {}
        )
        return class_columns(self._booster.predict(encoded, **threads), self.task, self._gives_margins)

    def leaves(self, encoded: Floats) -> Ints:
        return np.asarray(self._booster.predict(encoded, pred_leaf=True, num_threads=1))


read = LightGBMReader
