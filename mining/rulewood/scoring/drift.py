"""How rules behave on a batch against the Test rows, and which changes are both certain and large."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rulewood.arrays import Bools, Ints
from rulewood.frames.splits import group_numbers
from rulewood.frames.targets import NO_LABEL
from rulewood.rules import Columns, Label, RuleSet
from rulewood.rules.ruleset import first_fired
from rulewood.scoring.metrics import Scorer
from rulewood.scoring.significance import fisher_p_value
from rulewood.scoring.tally import Tally, Truth, tally_rows

# With enough rows any difference is certain. One that matters reaches either of these.
LEAST_POINTS = 0.05
LEAST_SHARE_OF_TEST = 0.2


@dataclass(frozen=True)
class Shift:
    """A share on the Test rows and on a batch."""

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


@dataclass(frozen=True)
class _Share:
    hits: int
    rows: int
    evidence: tuple[int, int]
    """Hits and misses as so many independent rows, which is fewer when rows share groups."""


def with_new_classes(labels: Ints, is_new: Bools, n_classes: int) -> Ints:
    """Give labels that are none of the classes a code past them, which makes them a miss for every rule.

    If no row has a known class, the column is more likely another thing altogether, and they stay unlabelled.
    """
    return np.where(is_new, n_classes, labels) if (labels != NO_LABEL).any() else labels


def tally_for_drift(
    rulesets: Sequence[RuleSet], rows: pd.DataFrame, labels: Ints, group_column: str | None = None
) -> list[Tally]:
    """Count each set without weights. Codes go up by one, so that a tally keeps unlabelled rows for coverage."""
    columns = Columns(rows)
    truth = Truth(labels + 1, group=None if group_column is None else group_numbers(rows[group_column]))
    return [tally_rows(ruleset.fires(columns), truth) for ruleset in rulesets]


def measure_drift(
    rulesets: Sequence[RuleSet], classes: Sequence[Label], test: Sequence[Tally], batch: Sequence[Tally]
) -> list[Drift]:
    """Compare each set as a whole, and then its rules. The tallies are those of `tally_for_drift`."""
    measured = [
        (ruleset, position, before, after)
        for ruleset, *tallies in zip(rulesets, test, batch, strict=True)
        if ruleset.rules
        for position, before, after in zip(
            [None, *range(len(ruleset))],
            *(_shares(ruleset, classes, tally) for tally in tallies),
            strict=True,
        )
    ]
    n_tests = sum(
        bool(old.rows and new.rows)
        for *_, before, after in measured
        for old, new in zip(before, after, strict=True)
    )
    found = []
    for ruleset, position, before, after in measured:
        alpha = ruleset.config.wilson.alpha
        coverage, precision = (
            _shift(old, new, n_tests, alpha) for old, new in zip(before, after, strict=True)
        )
        found.append(Drift(ruleset, position, after[0].hits, after[1].rows, coverage, precision))
    return found


def _shares(ruleset: RuleSet, classes: Sequence[Label], tally: Tally) -> Iterator[tuple[_Share, _Share]]:
    """Coverage and precision: of the flagged rows, and then of each rule."""
    codes = np.array([classes.index(rule.target_class) + 1 for rule in ruleset])
    predicted = codes[first_fired(tally.fired)] if ruleset.covers_all_classes else codes[0]

    def share(among: Bools, hit: Bools) -> _Share:
        evidence = Scorer(tally, hit, ruleset.config.wilson).effective_counts(among)
        return _Share(int(tally.rows[among & hit].sum()), int(tally.rows[among].sum()), evidence)

    every = np.ones(len(tally.rows), dtype=np.bool_)
    for covered, code in [
        (ruleset.flags_of(tally.fired), predicted),
        *zip(tally.fired.T, codes, strict=True),
    ]:
        yield share(every, covered), share(covered & (tally.label > 0), tally.label == code)


def _shift(test: _Share, batch: _Share, n_tests: int, alpha: float) -> Shift:
    before, after = (side.hits / side.rows if side.rows else None for side in (test, batch))
    drifted = None
    if before is not None and after is not None:
        matters = after != before and abs(after - before) >= min(LEAST_POINTS, LEAST_SHARE_OF_TEST * before)
        higher, lower = (batch, test) if after > before else (test, batch)
        # Twice the one-sided p, as either direction counts, times the number of comparisons (Bonferroni).
        drifted = matters and 2 * n_tests * fisher_p_value(higher.evidence, lower.evidence) <= alpha
    return Shift(before, after, drifted)
