"""The terms that a fuzzy tree chooses from: fixed partitions of a column, and learned ramps."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

import numpy as np

from rulewood.arrays import Floats, Ints
from rulewood.config.fuzzy import Fuzzy as FuzzySettings
from rulewood.engines.fuzzy.kernels import gini_cuts
from rulewood.frames.features import Feature
from rulewood.rules import Columns, Fuzzy, FuzzyLabel, Label
from rulewood.rules.columns import plain_label
from rulewood.search.data_splits import common_labels
from rulewood.search.mdlp import mdlp_cuts

Term = Fuzzy | FuzzyLabel
Edge = tuple[float, float]
"""Where one term fades out while the next fades in."""

_MOST_CRISP_VALUES = 5
_MOST_LABELS = 32
_LEAST_HALF_WIDTH = 0.001  # Of the column's range.
_NAMES = {
    2: ("low", "high"),
    3: ("low", "medium", "high"),
    4: ("very low", "low", "high", "very high"),
    5: ("very low", "low", "medium", "high", "very high"),
}


def partition(feature: Feature, columns: Columns, labels: Ints, settings: FuzzySettings) -> tuple[Term, ...]:
    """A column's fixed terms. A column with a single value has none."""
    if order := columns.order(feature.name):
        return _bands(feature.name, order, columns.ranks(feature.name), labels)
    if feature.kind == "label":
        return _label_terms(feature.name, columns)
    numbers = columns.numbers(feature.name)
    values = np.sort(numbers[np.isfinite(numbers)])
    distinct = np.unique(values)
    if len(distinct) < 2:
        return ()
    if len(distinct) <= _MOST_CRISP_VALUES and (distinct == np.rint(distinct)).all():
        edges = list(zip(distinct[:-1].tolist(), distinct[1:].tolist(), strict=True))
        return _trapezoids(feature.name, edges, [f"{value:.0f}" for value in distinct])
    if settings.partition == "quantile":
        corners = np.quantile(values, np.linspace(0, 1, 2 * settings.n_partitions)[1:-1]).reshape(-1, 2)
    else:
        cuts = mdlp_cuts(numbers, labels)
        cuts = cuts if len(cuts) else np.array([np.median(values)])
        bins = np.diff(np.r_[values[0], cuts, values[-1]])
        half = settings.overlap_frac / 2 * np.minimum(bins[:-1], bins[1:])
        corners = np.column_stack([cuts - half, cuts + half])
    edges = _separate(corners, distinct)
    n_terms = len(edges) + 1
    names = _NAMES.get(n_terms) or [f"level {place + 1} of {n_terms}" for place in range(n_terms)]
    return _trapezoids(feature.name, edges, names)


def _separate(corners: Floats, distinct: Floats) -> list[Edge]:
    """Edges in order, each with a width. Tied quantiles would leave a column of mostly zeros without a use."""
    edges: list[Edge] = []
    for low, high in corners.tolist():
        if low >= high:
            above = min(int(np.searchsorted(distinct, low, side="right")), len(distinct) - 1)
            low, high = distinct[above - 1 : above + 1].tolist()
        else:
            low, high = _rounded(low, high)
        low = max(low, edges[-1][1]) if edges else low
        if low < high:
            edges.append((low, high))
    return edges


def _rounded(low: float, high: float) -> Edge:
    """Readable corners, each moved by at most 0.5% of the width."""
    digits = 2 - math.floor(math.log10(min(high - low, 1e308)))
    return round(low, digits), round(high, digits)


def _trapezoids(column: str, edges: Sequence[Edge], names: Sequence[str]) -> tuple[Fuzzy, ...]:
    sides = [(-math.inf, -math.inf), *edges, (math.inf, math.inf)]
    return tuple(
        Fuzzy(column, name, (*sides[place], *sides[place + 1]), 1 / len(names))
        for place, name in enumerate(names)
    )


def _label_terms(column: str, columns: Columns) -> tuple[FuzzyLabel, ...]:
    labels, kept = columns.labels(column)[1], common_labels(columns, column, _MOST_LABELS)
    if len(kept) < 2:
        return ()
    return tuple(FuzzyLabel(column, (plain_label(labels[code]),), 1 / len(kept)) for code in kept)


def _bands(column: str, order: tuple[Label, ...], ranks: Floats, labels: Ints) -> tuple[FuzzyLabel, ...]:
    """An ordered category in runs, lowest first: cut where the classes change, or else at the median."""
    seen = ranks[~np.isnan(ranks)]
    if len(np.unique(seen)) < 2:
        return ()
    cuts = mdlp_cuts(ranks, labels).tolist() or [min(float(np.median(seen)), seen.max() - 1)]
    ends = pairwise([0, *(math.floor(cut) + 1 for cut in cuts), len(order)])
    return tuple(
        FuzzyLabel(column, order[start:stop], 1 / (len(cuts) + 1), order=order) for start, stop in ends
    )


def label_pairs(terms: Sequence[FuzzyLabel]) -> list[Term]:
    """For a learned split on text: each label, or all up to an ordered band, followed by all the others."""
    labels, sides = [label for term in terms for label in term.labels], [term.labels for term in terms]
    return [
        replace(terms[0], labels=side, unobserved=0.5)
        for chosen in (accumulate(sides[:-1]) if terms[0].order else sides)
        for side in (chosen, tuple(label for label in labels if label not in chosen))
    ]


def ramps(
    column: str, values: Floats, labels: Ints, mass: Floats, draws: Floats, settings: FuzzySettings
) -> tuple[Fuzzy, ...]:
    """The two sides of a node's best cut in a column, from its rows' `mass` and resamples of them; or none."""
    finite = np.flatnonzero(np.isfinite(values))
    order = finite[np.argsort(values[finite])]
    cuts = gini_cuts(values, order, labels, draws, int(labels.max()) + 1)
    cuts = cuts[~np.isnan(cuts)]
    if not len(cuts):
        return ()
    if settings.learned_width == "bootstrap":
        half = cuts.std()
    else:
        seen, weight = values[finite], mass[finite]
        variance = np.average((seen - np.average(seen, weights=weight)) ** 2, weights=weight)
        half = settings.learned_width * np.sqrt(variance)
    half = max(half, _LEAST_HALF_WIDTH * (values[order[-1]] - values[order[0]]))
    low, high = float(cuts.mean() - half), float(cuts.mean() + half)
    if not 0 < high - low < math.inf:
        return ()
    return _trapezoids(column, [_rounded(low, high)], ("below", "above"))
