"""A binary model's probabilities from the sum of its leaves, several times quicker than from its library.

The search learns from them, and asking the library would take a third of its time.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import expit, logit

from rulewood.arrays import Bools, Floats, Ints, Map
from rulewood.compiling import kernel
from rulewood.models.ensemble import Ensemble
from rulewood.models.tree import LEAF, NO_TEST
from rulewood.rules import Columns, InSet

_CHECKED_ROWS = 64
_TOLERANCE = 1e-5
_ROWS_PER_BLOCK = 4096
_ROWS_PER_TASK = 60_000


def summed_scores(
    ensemble: Ensemble, rows: Columns, scores_at: Callable[[Ints], Floats], each: Map = map
) -> Floats | None:
    """A probability per row and class, or None unless some rows show the library's to follow from that sum."""
    tests = label_tests(ensemble)
    # In large trees few rows reach each node, and the library's walk is as quick.
    if len(ensemble.classes) != 2 or tests is None or len(ensemble.left) > 256 * ensemble.n_trees:
        return None
    parts = np.array_split(np.arange(len(rows)), len(rows) // _ROWS_PER_TASK + 1)
    sums = np.concatenate(
        list(each(lambda part: compiled_leaf_sums(ensemble, tests, rows.take(part)), parts))
    )
    checked = np.linspace(0, len(rows) - 1, _CHECKED_ROWS).astype(np.intp)
    expected = scores_at(checked)[:, 1]
    if not np.isfinite(sums).all() or len(np.unique(expected)) < _CHECKED_ROWS // 8:
        return None
    # Boosters add up log-odds, and forests probabilities.
    for link, inverse in ((logit, expit), (np.asarray, np.asarray)):
        linked = link(expected.clip(1e-12, 1 - 1e-12))
        slope, intercept = np.polyfit(sums[checked], linked, 1, w=expected * (1 - expected) + 1e-9)
        chance = inverse(slope * sums + intercept)
        if np.abs(chance[checked] - expected).max() < _TOLERANCE:
            return np.column_stack([1 - chance, chance])
    return None


def label_tests(ensemble: Ensemble) -> list[InSet] | None:
    """The splits that are no thresholds, or None unless each is a set of labels, as the kernel needs."""
    tests = [test for test in ensemble.tests if isinstance(test, InSet)]
    by_labels = {feature.name for feature in ensemble.features if feature.kind == "label"}
    is_plain = len(tests) == len(ensemble.tests) and all(test.column in by_labels for test in tests)
    return tests if is_plain else None


def compiled_leaf_sums(ensemble: Ensemble, tests: list[InSet], rows: Columns) -> Floats:
    used = np.unique(ensemble.feature[ensemble.feature >= 0])
    values = np.empty((len(used), len(rows)))
    examples: dict[str, Columns] = {}
    for slot, feature in enumerate(ensemble.features[position] for position in used):
        if feature.kind == "label":
            codes, labels = rows.labels(feature.name)
            values[slot] = codes + 1
            example = np.zeros(len(labels) + 1, dtype=np.intp)
            example[codes + 1] = np.arange(len(rows))
            examples[feature.name] = rows.take(example)
        else:
            values[slot] = rows.numbers(feature.name)
            if feature.marker:
                values[slot, feature.marker.mask(values[slot])] = np.nan
    passes = [test.mask(examples[test.column]) for test in tests]
    first_code = np.cumsum([0, *map(len, passes)])
    nodes = (ensemble.left, ensemble.right, np.searchsorted(used, ensemble.feature), ensemble.test)
    return _add_leaves(
        values,
        ensemble.tree_start.astype(np.int64),
        np.array(nodes, dtype=np.int64),
        np.array([ensemble.threshold, ensemble.missing_left, ensemble.value], dtype=np.float64),
        np.concatenate([np.zeros(0, dtype=np.bool_), *passes]),
        first_code,
    )


@kernel
def _add_leaves(
    values: Floats, tree_start: Ints, links: Ints, numbers: Floats, passes: Bools, first_code: Ints
) -> Floats:
    """Each node deals its rows out to its children without a branch, which walking row by row cannot avoid."""
    left, right, column, test = links[0], links[1], links[2], links[3]
    threshold, missing_left, leaf_value = numbers[0], numbers[1], numbers[2]
    sums = np.zeros(values.shape[1])
    # A node's rows are a stretch of one of two lists. Its children get the same stretch of the other.
    lists, pending = np.empty((2, _ROWS_PER_BLOCK), np.uint32), np.empty((len(left) + 1, 4), np.int64)
    for block in range(0, len(sums), _ROWS_PER_BLOCK):
        size = min(_ROWS_PER_BLOCK, len(sums) - block)
        for root in tree_start[:-1]:
            for position in range(size):
                lists[0, position] = block + position
            pending[0, 0], pending[0, 1], pending[0, 2], pending[0, 3] = root, 0, size, 0
            waiting = 1
            while waiting:
                waiting -= 1
                node, start, end, side = (
                    pending[waiting, 0],
                    pending[waiting, 1],
                    pending[waiting, 2],
                    pending[waiting, 3],
                )
                rows, dealt = lists[side, start:end], lists[1 - side, start:end]
                if left[node] == LEAF:
                    for row in rows:
                        sums[row] += leaf_value[node]
                    continue
                of_column, bound, when_missing = values[column[node]], threshold[node], missing_left[node] > 0
                by_label, by_code = test[node] != NO_TEST, passes[first_code[test[node]] :]
                low, high = np.uint64(0), np.uint64(len(rows))
                for row in rows:
                    value = of_column[row]
                    goes_left = (
                        by_code[np.uint32(value)]
                        if by_label
                        else (value <= bound) | (when_missing & (value != value))
                    )
                    dealt[low] = dealt[high - np.uint64(1)] = row
                    low += np.uint64(goes_left)
                    high -= np.uint64(not goes_left)
                middle = start + np.int64(low)
                for child, first, last in ((left[node], start, middle), (right[node], middle, end)):
                    pending[waiting, 0], pending[waiting, 1] = root + child, first
                    pending[waiting, 2], pending[waiting, 3] = last, 1 - side
                    waiting += first < last
    return sums
