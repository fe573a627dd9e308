"""From a reader's raw trees to an Ensemble: checked, without dead nodes, and in the user's labels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from pydantic_core import to_json

from rulewood.arrays import Bools, Ints
from rulewood.errors import RulewoodError
from rulewood.frames.features import Feature
from rulewood.frames.targets import MAX_CLASSES
from rulewood.hashing import content_hash
from rulewood.models.ensemble import Ensemble
from rulewood.models.reader import NO_SET, Coding, RawTrees, Reader, damaged, starts
from rulewood.models.tree import LEAF, NO_TEST
from rulewood.rules import Condition, InSet, InTuples, Label

MAX_TREES = 200_000
MAX_NODES = 50_000_000

_PER_NODE = (
    *("left", "right", "feature", "threshold", "missing_left"),
    *("value", "weight", "code_set", "leaf_class", "library_id", "test"),
)


def build_ensemble(reader: Reader, names: Sequence[str], codings: Sequence[Coding]) -> Ensemble:
    """The model's trees on the columns `names`. Its classes are the model's own, or else 0, 1, ..."""
    check_size(classes=reader.n_classes)
    raw = _without_dead_nodes(reader.trees, reachable_nodes(reader.trees, reader.n_features))
    features = tuple(_feature(name, coding) for name, coding in zip(names, codings, strict=True))
    inner = raw.left != LEAF
    if not np.isfinite(raw.value[~inner]).all():
        raise RulewoodError(
            "A leaf of the model holds nan or infinity, so it gives no scores. Its training diverged, or its "
            "file is damaged. Fit or save it again."
        )
    feature = np.where(inner, raw.feature, -1).astype(np.int32, copy=False)
    is_ready = inner & (raw.test is not None and raw.test != NO_TEST)
    test, tests = _label_tests(raw, np.where(is_ready, -1, feature), features, codings)
    if raw.test is not None and raw.make_tests is not None:
        wanted, which = np.unique(raw.test[is_ready], return_inverse=True)
        position = {condition: at for at, condition in enumerate(tests)}
        places = [position.setdefault(one, len(position)) for one in raw.make_tests(names, wanted.tolist())]
        test[is_ready], tests = np.array(places, dtype=np.int32)[which], tuple(position)
    ensemble = Ensemble(
        library=reader.library,
        task=reader.task,
        features=features,
        classes=reader.classes or tuple(range(reader.n_classes)),
        digest="",
        tree_start=raw.tree_start,
        tree_round=raw.tree_round.astype(np.int32),
        tree_class=raw.tree_class.astype(np.int32),
        left=raw.left.astype(np.int32, copy=False),
        right=np.where(inner, raw.right, LEAF).astype(np.int32, copy=False),
        feature=feature,
        threshold=np.where(inner & (test == NO_TEST), raw.threshold, np.nan),
        missing_left=raw.missing_left & inner,
        test=test,
        value=raw.value,
        weight=raw.weight,
        tests=tests,
        by_name=reader.names is not None,
        leaf_class=raw.leaf_class,
        library_id=raw.library_id,
    )
    return replace(ensemble, digest=_digest(ensemble, raw))


def check_size(*, classes: int = 0, trees: int = 0, nodes: int = 0) -> None:
    counts = (classes, MAX_CLASSES, "classes"), (trees, MAX_TREES, "trees"), (nodes, MAX_NODES, "nodes")
    for count, limit, what in counts:
        if count > limit:
            raise RulewoodError(
                f"The model has {count:,} {what}, and the limit is {limit:,}. Fit one with fewer {what}."
            )


def reachable_nodes(raw: RawTrees, n_features: int) -> Bools:
    """Which nodes a root leads to. Raises unless these form trees that a library can walk safely."""
    sizes = np.diff(raw.tree_start)
    if not len(sizes):
        raise RulewoodError("The model has no trees. Fit it for at least one round.")
    check_size(trees=len(sizes), nodes=len(raw.left))
    arrays = (getattr(raw, name) for name in _PER_NODE)
    if sizes.min() < 1 or any(array is not None and len(array) != raw.tree_start[-1] for array in arrays):
        raise damaged("its trees do not have the number of nodes that they state")
    seen = np.zeros(len(raw.left), dtype=np.bool_)
    tree, entry, visits = np.arange(len(sizes)), raw.tree_start[:-1], 0
    while len(entry) and visits <= len(seen):
        seen[entry] = True
        visits += len(entry)
        inner = raw.left[entry] != LEAF
        tree, entry = tree[inner], entry[inner]
        children = np.stack([raw.left[entry], raw.right[entry]], axis=1)
        feature = raw.feature[entry]
        wrong = (feature < 0) | (feature >= n_features) | (raw.code_set[entry] >= len(raw.code_sets))
        for child in children.T:
            wrong |= (child < 1) | (child >= sizes[tree])
        if wrong.any():
            raise damaged(f"a split of tree {tree[wrong][0]} points to a wrong node, column or category set")
        tree, entry = np.repeat(tree, 2), (children + raw.tree_start[tree, None]).ravel()
    if visits != np.count_nonzero(seen):
        raise damaged("a tree reaches one of its nodes twice")
    return seen


def _without_dead_nodes(raw: RawTrees, alive: Bools) -> RawTrees:
    if alive.all():
        return raw
    root = np.repeat(raw.tree_start[:-1], np.diff(raw.tree_start))
    if raw.library_id is None:
        raw = replace(raw, library_id=(np.arange(len(alive)) - root).astype(np.int32))
    kept = {name: array[alive] for name in _PER_NODE if (array := getattr(raw, name)) is not None}
    before, root, inner = starts(alive.astype(np.int64)), root[alive], kept["left"] != LEAF
    for side in ("left", "right"):
        kept[side] = np.where(inner, before[root + kept[side] * inner] - before[root], LEAF)
    return replace(raw, tree_start=before[raw.tree_start], **kept)


def _feature(name: str, coding: Coding) -> Feature:
    if coding.table is not None:
        return Feature(name, "label", coding.table)
    if coding.own_codes:
        return Feature(name, "label", coding.own_codes)
    return Feature(name, marker=coding.marker)


def _label_tests(
    raw: RawTrees, feature: Ints, features: Sequence[Feature], codings: Sequence[Coding]
) -> tuple[Ints, tuple[Condition, ...]]:
    """A condition for each distinct split on a label column, and each node's position among them."""
    test = np.full(len(feature), NO_TEST, dtype=np.int32)
    on_labels = np.array([*(one.kind == "label" for one in features), False])[feature]
    if ((raw.code_set != NO_SET) & (feature >= 0) & ~on_labels).any():
        raise damaged("it splits a number column by category")
    entries = np.flatnonzero(on_labels)
    # Ordered labels are split by a threshold, which stands for the set of the first so many codes.
    most = max(len(one.labels) for one in features)
    n_first = np.clip(np.floor(np.nan_to_num(raw.threshold[entries])) + 1, 0, most).astype(np.int64)
    choice = np.where(raw.code_set[entries] == NO_SET, len(raw.code_sets) + n_first, raw.code_set[entries])
    shape = (len(raw.code_sets) + most + 1, len(features), 2)
    keys, key_of_entry = np.unique(
        np.ravel_multi_index((choice, feature[entries], raw.missing_left[entries]), shape),
        return_inverse=True,
    )
    position: dict[Condition, int] = {}
    test_of_key = []
    for chosen, column, missing_left in np.transpose(np.unravel_index(keys, shape)).tolist():
        if chosen < len(raw.code_sets):
            codes, go_left = raw.code_sets[chosen], raw.sets_go_left
        else:
            codes, go_left = range(chosen - len(raw.code_sets)), True
        condition = _in_set(features[column].name, codings[column], set(codes), go_left, bool(missing_left))
        test_of_key.append(position.setdefault(condition, len(position)))
    test[entries] = np.array(test_of_key, dtype=np.int32)[key_of_entry]
    return test, tuple(position)


def _in_set(name: str, coding: Coding, codes: set[int], go_left: bool, missing_left: bool) -> InSet:
    """The condition for going left. It lists the labels that part from the unseen ones."""
    if coding.marker and coding.marker.value.is_integer():
        (codes.add if missing_left == go_left else codes.discard)(int(coding.marker.value))
    labels: list[Label]
    if coding.table is None:
        labels, unseen_left = list(codes), not go_left
    else:
        unseen_left, table = missing_left, coding.table
        listed = set(range(len(table))) - codes if go_left == unseen_left else codes
        labels = [table[code] for code in listed if 0 <= code < len(table)]
    return InSet(name, tuple(labels), unseen_left, missing_left, approximate=coding.approximate)


def _digest(ensemble: Ensemble, raw: RawTrees) -> str:
    arrays = ("tree_start", "tree_round", "tree_class", "left", "right", "feature", "threshold")
    return content_hash(
        [ensemble.library, ensemble.task, repr(ensemble.features)],
        *(getattr(ensemble, name) for name in (*arrays, "missing_left", "test", "value")),
        [(test.column, test.labels, test.negated) for test in ensemble.tests if isinstance(test, InSet)],
        *(
            to_json([repr(test.parts), test.tuples, test.negated])
            for test in ensemble.tests
            if isinstance(test, InTuples)
        ),
        *raw.scoring,
    )
