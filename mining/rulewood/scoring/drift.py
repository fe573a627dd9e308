"""How rules behave on a batch against the Test rows, and which changes are both certain and large."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from rulewood.arrays import Bools, Ints
from rulewood.frames.splits import group_numbers
from rulewood.frames.targets import NO_LABEL
from rulewood.rules import Label, RuleSet
from rulewood.rules.ruleset import first_fired
from rulewood.scoring.metrics import Scorer
from rulewood.scoring.significance import fisher_p_value
from rulewood.scoring.tally import Tally, Truth

# With enough rows any difference is certain. One that matters reaches either of these.
LEAST_POINTS = 0.05
LEAST_SHARE_OF_TEST = 0.2
# Each family of comparisons has its own part of alpha, so that hundreds of rules take no power from their set.
# The parts add up to less than 1, since some of the tests are approximate.
ALPHA_PARTS = {"sets": 0.3, "base_rates": 0.1, "values": 0.05, "volumes": 0.05, "rules": 0.2, "columns": 0.2}


@dataclass(frozen=True)
class Shift:
    """A figure on the Test rows and on a batch."""

    test: float | None
    batch: float | None
    drifted: bool | None
    """Whether the change is both large and beyond chance. None if either side has no rows to judge by."""


@dataclass(frozen=True)
class Drift:
    """One rule on a batch, or the rows that one set flags."""

    ruleset: RuleSet
    position: int | None
    """None for the set as a whole."""
    rows: int
    labelled_rows: int
    coverage: Shift
    precision: Shift
    recall: Shift | None = None
    """This and `base_rate` are those of a whole set that is about one class."""
    base_rate: Shift | None = None


class Share(NamedTuple):
    hits: float
    total: float
    evidence: Callable[[], tuple[int, int]]
    """Gives hits and misses as so many independent rows. It may read every cell, so it waits until it is needed."""

    @property
    def rate(self) -> float | None:
        return self.hits / self.total if self.total else None


class Settled(NamedTuple):
    """The part of a batch whose labels have had time to arrive."""

    tallies: Sequence[Tally]
    rest_is_partly_labelled: bool
    """If so, the labels that came first may be of one class, and no rise in a rate can be trusted either."""


def with_new_classes(labels: Ints, is_new: Bools, n_classes: int) -> Ints:
    """Give labels that are none of the classes a code past them, which makes them a miss for every rule.

    If no row has a known class, the column is more likely another thing altogether, and they stay unlabelled.
    """
    return np.where(is_new, n_classes, labels) if (labels != NO_LABEL).any() else labels


def drift_truth(rows: pd.DataFrame, labels: Ints, group_column: str | None = None) -> Truth:
    """What a tally for drift counts by. Codes go up by one, so that it keeps unlabelled rows for coverage."""
    return Truth(labels + 1, group=None if group_column is None else group_numbers(rows[group_column]))


def level(ruleset: RuleSet, family: str, n_tests: int) -> float:
    """The p-value at which one of a family's comparisons is beyond chance, by Bonferroni's method."""
    return ruleset.config.wilson.alpha * ALPHA_PARTS[family] / max(n_tests, 1)


def measure_drift(
    rulesets: Sequence[RuleSet],
    classes: Sequence[Label],
    test: Sequence[Tally],
    batch: Sequence[Tally],
    settled: Settled | None = None,
) -> list[Drift]:
    """Compare each set as a whole, and then its rules. The tallies count by `drift_truth`."""
    has_labels = any(tally.label.any() for tally in batch)
    n_tests = {
        "sets": len(rulesets) * (3 if has_labels else 1),
        "rules": sum(map(len, rulesets)) * (2 if has_labels else 1),
        "base_rates": len({ruleset.target_class for ruleset in rulesets}),
    }
    found = []
    for at, ruleset in enumerate(rulesets):
        if ruleset.rules:
            sides = [test[at], batch[at], *([settled.tallies[at]] if settled else [])]
            levels = {family: level(ruleset, family, count) for family, count in n_tests.items()}
            shares = [_Shares(ruleset, classes, tally) for tally in sides]
            found += _compare(shares, levels, bool(settled and settled.rest_is_partly_labelled))
    return found


class _Shares:
    """One set's shares on one side, of its flagged rows (position None) or of one rule."""

    def __init__(self, ruleset: RuleSet, classes: Sequence[Label], tally: Tally) -> None:
        self.ruleset, self._tally = ruleset, tally
        self._codes = np.array([classes.index(rule.target_class) + 1 for rule in ruleset])
        self._flagged, self._labelled = ruleset.flags_of(tally.fired), tally.label > 0
        predicted = self._codes[first_fired(tally.fired) if ruleset.covers_all_classes else 0]
        self._right = tally.label == predicted
        self._n_rows = int(tally.rows.sum())

    def coverage_and_precision(self, position: int | None) -> tuple[Share, Share]:
        """One pass finds the covered cells, and only those are read."""
        tally, wilson = self._tally, self.ruleset.config.wilson
        covered = self._flagged if position is None else tally.fired[:, position]
        cells = np.flatnonzero(covered)
        rows = tally.rows[cells]

        def right(among: Ints | slice) -> Bools:
            hit = self._right[among] if position is None else tally.label[among] == self._codes[position]
            return np.asarray(hit)

        def coverage() -> tuple[int, int]:
            return Scorer(tally, covered, wilson).effective_counts(np.ones_like(covered))

        def precision() -> tuple[int, int]:
            return Scorer(tally, right(slice(None)), wilson).effective_counts(covered & self._labelled)

        return (
            self._share(rows.sum(), self._n_rows, coverage),
            self._share(rows[right(cells)].sum(), rows[self._labelled[cells]].sum(), precision),
        )

    def recall(self) -> Share:
        return self._among(self._right, self._flagged)

    def base_rate(self) -> Share:
        return self._among(self._labelled, self._right)

    def _among(self, among: Bools, hit: Bools) -> Share:
        scorer, rows = Scorer(self._tally, hit, self.ruleset.config.wilson), self._tally.rows
        return self._share(
            rows[among & hit].sum(), rows[among].sum(), partial(scorer.effective_counts, among)
        )

    def _share(self, hits: int, total: int, grouped: Callable[[], tuple[int, int]]) -> Share:
        plain = int(hits), int(total - hits)
        return Share(int(hits), int(total), grouped if self._tally.group is not None else lambda: plain)


def _compare(sides: Sequence[_Shares], levels: dict[str, float], distrust_rises: bool) -> list[Drift]:
    """`sides` are Test, the batch, and perhaps the batch's settled part."""

    def of_labels(shares: Sequence[Share], at_level: float) -> Shift:
        test, batch, *settled = shares
        if not settled or not (distrust_rises or (batch.rate or 0) < (test.rate or 0)):
            return shift(test, batch, at_level)
        return shift(test, settled[0], at_level) if settled[0].total else Shift(test.rate, batch.rate, None)

    ruleset, found = sides[0].ruleset, []
    for position in [None, *range(len(ruleset))]:
        at_level = levels["sets" if position is None else "rules"]
        covered, right = zip(*(side.coverage_and_precision(position) for side in sides), strict=True)
        recall = base_rate = None
        if position is None and not ruleset.covers_all_classes:
            recall = shift(sides[0].recall(), sides[1].recall(), at_level)
            base_rate = of_labels([side.base_rate() for side in sides], levels["base_rates"])
        shifts = shift(covered[0], covered[1], at_level), of_labels(right, at_level), recall, base_rate
        found.append(Drift(ruleset, position, int(covered[1].hits), int(right[1].total), *shifts))
    return found


def is_large(before: float, after: float) -> bool:
    """Whether a change in a share is large enough to matter."""
    return after != before and abs(after - before) >= min(LEAST_POINTS, LEAST_SHARE_OF_TEST * before)


def shift(test: Share, batch: Share, at_level: float) -> Shift:
    before, after = test.rate, batch.rate
    if before is None or after is None:
        return Shift(before, after, None)
    higher, lower = (batch, test) if after > before else (test, batch)
    # Twice the one-sided p, as either direction counts.
    drifted = is_large(before, after) and 2 * fisher_p_value(higher.evidence(), lower.evidence()) <= at_level
    return Shift(before, after, drifted)
