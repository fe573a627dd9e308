"""Bin edges as a decision tree that agrees with `numpy.digitize`."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from rulewood.arrays import Floats, Ints
from rulewood.errors import RulewoodError
from rulewood.frames.features import Feature
from rulewood.hashing import content_hash
from rulewood.models.ensemble import Ensemble
from rulewood.models.tree import LEAF, NO_TEST, Tree
from rulewood.rules import Interval


class BinsTree(Tree):
    """A tree on one column, whose leaf values are bin numbers."""

    def predict(self, values: ArrayLike) -> Ints:
        """The bin of each value, in the shape of `values`."""
        numbers = _numbers(values, "values")
        return (
            self.ensemble.value[self.leaf_of(numbers.reshape(-1, 1))].astype(np.intp).reshape(numbers.shape)
        )

    @cached_property
    def _alone(self) -> Ensemble:
        # The tests only spell `x < edge` for the reader; the thresholds say the same, and are far quicker.
        return replace(self.ensemble, tests=())


def bins_to_tree(bins: ArrayLike, right: bool = False, *, column: str = "x") -> BinsTree:
    """Build a balanced tree that puts numbers into bins, with the edges and the numbers read as float64.

    Args:
        bins: The edges, rising or falling.
        right: Whether each bin includes its right edge, in place of its left.
        column: The name of the column that the tree reads.

    Returns:
        A `Tree` whose `predict(x)` equals `numpy.digitize(x, bins, right)`.

    Raises:
        RulewoodError: The edges are not a flat list of numbers in order, or one is NaN.

    Example:
        >>> bins_to_tree([10, 20, 30]).predict([5, 10, 25]).tolist()
        [0, 1, 2]
    """
    edges = _monotonic(bins)
    rising = np.sort(edges)
    # Nothing is below minus infinity. Above infinity there is NaN, so that cut stays.
    cuts = np.unique(rising if right else rising[rising > -np.inf])
    edges_below = np.append(np.searchsorted(rising, cuts), len(edges))
    bin_numbers = len(edges) - edges_below if len(edges) and edges[0] > edges[-1] else edges_below
    first, last, left = _halvings(len(cuts))
    inner = left != LEAF
    cut = np.where(inner, (first + last) // 2, NO_TEST)
    with np.errstate(over="ignore"):
        thresholds = cuts if right else np.nextafter(cuts, -np.inf)
    ensemble = Ensemble(
        library="bins",
        task="regressor",
        features=(Feature(column),),
        classes=(),
        digest=content_hash(["bins", column, bool(right)], edges),
        tree_start=np.array([0, len(left)]),
        tree_round=np.array([0]),
        tree_class=np.array([-1]),
        left=left,
        right=np.where(inner, left + 1, LEAF),
        feature=np.where(inner, 0, -1),
        threshold=np.append(thresholds, np.nan)[cut],
        missing_left=np.zeros(len(left), dtype=np.bool_),
        test=np.full(len(left), NO_TEST) if right else cut,
        value=np.where(inner, np.nan, bin_numbers[first]),
        weight=np.full(len(left), np.nan),
        tests=() if right else tuple(Interval(column, high=one, high_closed=False) for one in cuts.tolist()),
        by_name=False,
    )
    return BinsTree(ensemble, 0)


def _halvings(n_cuts: int) -> tuple[Ints, Ints, Ints]:
    """For each node, the first and the last gap between cuts that it spans, and its left child."""
    spans, left = [(0, n_cuts)], []
    for first, last in spans:
        left.append(LEAF if first == last else len(spans))
        if first < last:
            middle = (first + last) // 2
            spans += [(first, middle), (middle + 1, last)]
    firsts, lasts = np.array(spans).T
    return firsts, lasts, np.array(left)


def _monotonic(bins: ArrayLike) -> Floats:
    edges = _numbers(bins, "bins")
    if edges.ndim != 1:
        raise RulewoodError(f"The bins must be a flat list of edges, but their shape is {edges.shape}.")
    if np.isnan(edges).any():
        raise RulewoodError("The bins hold NaN, which is no edge. Remove it, or use numpy.nanquantile.")
    if (edges[1:] < edges[:-1]).any() and (edges[1:] > edges[:-1]).any():
        raise RulewoodError("The bins both rise and fall. Sort them.")
    return edges


def _numbers(given: ArrayLike, what: str) -> Floats:
    try:
        return np.asarray(given, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise RulewoodError(f"The {what} must be numbers: {error}.") from None
