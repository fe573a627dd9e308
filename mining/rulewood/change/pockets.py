"""Screening for small segments, which no column shows alone, and which the engines take for noise."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from rulewood.arrays import Bools, Floats, Ints
from rulewood.change.segments import deviance, round_edges
from rulewood.compiling import kernel
from rulewood.engines.job import Job
from rulewood.frames.features import Feature
from rulewood.rules import Columns, Condition, InSet, Interval, Missing, Rule, merge_conditions
from rulewood.rules.columns import plain_label

_TAILS = np.array([0.015, 0.05, 0.12, 0.3])
_MOST_LABELS = 15
_MOST_CONDITIONS = 400
# How many rules of each length are kept to extend. A pocket's parts stand out but little.
_FIRST_BEAM, _BEAMS = 80, (300, 30, 4)
_KEPT_OF_EACH_LENGTH = 4


def pocket_rules(job: Job, features: Sequence[Feature], cells: Ints) -> list[Rule]:
    """Combine tails and labels by a wide beam search, for rows that stand out among those of their `cells`."""
    assert job.target_class is not None
    own, cells = job.sample.label == 1, cells[job.sample.positions]
    expected = (np.bincount(cells, own) / np.maximum(np.bincount(cells), 1))[cells]
    amounts = np.stack([np.ones(len(own)), own, expected]).astype(np.float32)
    least = job.config.acceptance.min_support
    conditions, masks = _best_conditions(job, features, amounts)
    by_row = np.ascontiguousarray(masks.T)
    beam: list[tuple[int, ...]] = [(each,) for each in range(min(_FIRST_BEAM, len(conditions)))]
    found = beam[:_KEPT_OF_EACH_LENGTH]
    for width in _BEAMS[: job.config.max_conditions - 1]:
        evidence = np.zeros((len(beam), len(conditions)))
        for place, rule in enumerate(beam):
            rows = np.flatnonzero(masks[list(rule)].all(axis=0))
            sums = _sums(amounts, by_row.view(np.uint8), rows)
            # A condition that narrows the rule but little would fill the beam with copies.
            evidence[place] = _evidence(sums, least) * (sums[0] < 0.8 * len(rows))
        best = np.argsort(-evidence, axis=None, kind="stable")[: min(3 * width, np.count_nonzero(evidence))]
        longer = (sorted((*beam[each // len(conditions)], each % len(conditions))) for each in best.tolist())
        beam = list(dict.fromkeys(map(tuple, longer)))[:width]
        found += beam[:_KEPT_OF_EACH_LENGTH]
    return [Rule(merge_conditions(conditions[each] for each in rule), job.target_class) for rule in found]


@kernel
def _sums(amounts: NDArray[np.float32], by_row: NDArray[np.uint8], rows: Ints) -> Floats:
    """`amounts[:, rows] @ by_row[rows]`, for which NumPy would first copy the masks as floats."""
    sums = np.zeros((len(amounts), by_row.shape[1]))
    for row in rows:
        for kind in range(len(amounts)):
            amount = amounts[kind, row]
            if amount != 0:
                for condition in range(by_row.shape[1]):
                    sums[kind, condition] += amount * by_row[row, condition]
    return sums


def _best_conditions(
    job: Job, features: Sequence[Feature], amounts: NDArray[np.float32]
) -> tuple[list[Condition], Bools]:
    """The conditions to combine, those that stand out most alone first, with masks shaped (conditions, rows)."""
    rows = job.search_rows
    conditions = [each for feature in features for each in _conditions(feature, rows, amounts[1] > 0)]
    excess = []
    for condition in conditions:
        n_rows, hits, expected = amounts @ condition.mask(rows)
        excess.append((hits - expected) / np.sqrt(n_rows + 1))
    best = [conditions[each] for each in np.argsort(-np.array(excess), kind="stable")[:_MOST_CONDITIONS]]
    return best, np.array([each.mask(rows) for each in best], dtype=np.bool_)


def _conditions(feature: Feature, rows: Columns, own: Bools) -> Iterator[Condition]:
    name = feature.name
    if Missing(name).mask(rows).any():
        yield Missing(name)
    if feature.kind == "label":
        codes, labels = rows.labels(name)
        counts = np.bincount(codes[own] + 1, minlength=len(labels) + 1)[1:]
        commonest = np.argsort(-counts, kind="stable")[:_MOST_LABELS]
        yield from (InSet(name, (plain_label(labels[code]),)) for code in commonest if counts[code])
    elif len(values := (numbers := rows.numbers(name))[np.isfinite(numbers)]):
        yield from (Interval(name, high=edge) for edge in round_edges(values, _TAILS).tolist())
        yield from (Interval(name, low=edge) for edge in round_edges(values, 1 - _TAILS).tolist())


def _evidence(sums: Floats, least_rows: int) -> Floats:
    rows, hits, expected = sums
    rate = np.clip(expected / np.maximum(rows, 1), 1e-6, 1 - 1e-6)
    return np.where((hits > expected + 0.5) & (rows >= least_rows), deviance(hits, rows, rate), 0)
