"""How rules behave on a batch against the Test rows, and which changes are both certain and large."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rulewood.arrays import Bools, Ints
from rulewood.frames.splits import group_numbers
from rulewood.rules import Columns, Label, RuleSet
from rulewood.rules.ruleset import first_fired
from rulewood.scoring.metrics import Scorer
from rulewood.scoring.significance import fisher_p_value
from rulewood.scoring.tally import Tally, Truth, tally_rows
from rulewood_sql.results.replies import Change, Shift, rounded
from rulewood_sql.store.catalog import Entry

# With enough rows any difference is certain. One that matters reaches either of these.
LEAST_POINTS = 0.05
LEAST_SHARE_OF_TEST = 0.2


@dataclass(frozen=True, eq=False)
class Sample:
    columns: Columns
    labels: Ints
    """Positions in the classes, or NO_LABEL."""
    group_column: str | None = None

    @cached_property
    def groups(self) -> Ints | None:
        if self.group_column is None:
            return None
        return group_numbers(self.columns.series(self.group_column))

    def tally(self, ruleset: RuleSet) -> Tally:
        # Codes go up by one, so that the tally keeps the rows with no label, which coverage counts.
        return tally_rows(ruleset.fires(self.columns), Truth(self.labels + 1, group=self.groups))


@dataclass(frozen=True)
class Counted:
    """Rows that a database has counted, by ruleset_id."""

    tallies: Mapping[str, Tally]

    def tally(self, ruleset: RuleSet) -> Tally:
        return self.tallies[ruleset.ruleset_id]


@dataclass(frozen=True)
class _Share:
    hits: int
    rows: int
    evidence: tuple[int, int]
    """Hits and misses as so many independent rows, which is fewer when rows share groups."""


def changes(
    entry: Entry,
    rulesets: Sequence[RuleSet],
    classes: Sequence[Label],
    test: Sample | Counted,
    batch: Sample | Counted,
) -> list[Change]:
    """Each set as a whole, followed by its rules."""
    measured = [
        (ruleset, position, before, after)
        for ruleset in rulesets
        if ruleset.rules
        for position, (before, after) in enumerate(
            zip(
                _shares(ruleset, classes, test.tally(ruleset)),
                _shares(ruleset, classes, batch.tally(ruleset)),
                strict=True,
            ),
            -1,
        )
    ]
    n_tests = sum(
        bool(old.rows and new.rows)
        for *_, before, after in measured
        for old, new in zip(before, after, strict=True)
    )
    found = []
    for ruleset, position, before, after in measured:
        rule = ruleset.rules[position] if position >= 0 else None
        alpha = ruleset.config.wilson.alpha
        coverage, precision = (
            _shift(old, new, n_tests, alpha) for old, new in zip(before, after, strict=True)
        )
        found.append(
            Change(
                ruleset_id=None if rule else ruleset.ruleset_id,
                engine=None if rule else ruleset.engine,
                target_class=None if rule else ruleset.target_class,
                rule_id=entry.rule_id(ruleset.ruleset_id, position) if rule else None,
                text=rule.text if rule else None,
                rows=after[0].hits,
                coverage=coverage,
                labelled_rows=after[1].rows or None,
                precision=precision if after[1].rows else None,
            )
        )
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
    return Shift(test=rounded(before), batch=rounded(after), drifted=drifted)
