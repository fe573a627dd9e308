"""Giving a set its figures by group, in two steps.

`with_groups` settles on Train rows in memory what is to be counted. `probe` is then a set with a rule for each
group, so that whatever counts rules, in memory or in a database, counts the groups too, for `with_figures`.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rulewood.arrays import Bools, Ints
from rulewood.config import RulesConfig, Wilson
from rulewood.errors import listing
from rulewood.fairness.groups import codes_in, group_codes, groups_of
from rulewood.fairness.ratios import complement, may_be_reference, ratio
from rulewood.fairness.stand_ins import stand_ins
from rulewood.notes import NO_LABELS, NO_TEST_LABELS
from rulewood.rules import Columns, Label, Metrics, Rule, RuleSet
from rulewood.rules.fairness import ColumnFairness, Estimate, Fairness, Favourable, GroupFigures, LimitCost
from rulewood.rules.ruleset import first_fired
from rulewood.scoring.evaluate import Counts
from rulewood.scoring.metrics import Scorer
from rulewood.scoring.tally import Tally, Truth


def favourable_outcome(
    config: RulesConfig, flagged: Label, positive: Label | None, n_classes: int
) -> Favourable:
    """Unless it is said, the positive class is the bad one. So to be flagged as the other of two is good.

    A lender's scale says that the flagged class is the bad one.
    """
    is_good = n_classes == 2 and positive is not None and flagged != positive and not config.scorecard.scale
    return config.favourable or ("flag" if is_good else "pass")


def with_groups(
    ruleset: RuleSet,
    protected: Sequence[str],
    train: Columns,
    truth: Truth,
    classes: Sequence[Label],
    positive: Label | None,
    limit: LimitCost | None = None,
) -> RuleSet:
    """Divide each protected column into groups, and find its stand-ins. There are no figures yet."""
    columns, undivided = [], []
    for name in protected:
        if groups := groups_of(train, name):
            found = stand_ins(ruleset, train, truth, groups, codes_in(train, groups))
            columns.append(ColumnFairness(name, groups, "", (), (), found))
        else:
            undivided.append(name)
    if undivided:
        note = f"There are no figures by {listing(undivided)}, as times and lists form no groups."
        ruleset = replace(ruleset, notes=(*(each for each in ruleset.notes if each != note), note))
    flagged = positive if ruleset.target_class is None else ruleset.target_class
    if flagged is None:
        sizes = np.bincount(truth.label[truth.labelled], minlength=len(classes))
        flagged = classes[int(np.where(sizes > 0, sizes, np.inf).argmin())]
    favourable = favourable_outcome(ruleset.config, flagged, positive, len(classes))
    return replace(
        ruleset, fairness=Fairness(flagged, favourable, tuple(columns), limit=limit) if columns else None
    )


def probe(ruleset: RuleSet, in_force: RuleSet | None = None) -> RuleSet:
    """A set that serves only to count: its own rules, those in force, those without the limit, and the groups."""
    fairness = ruleset.fairness
    assert fairness is not None
    conditions = (group.condition for column in fairness.columns for group in column.groups)
    groups = [Rule((each,), fairness.flagged_class) for each in conditions if each is not None]
    rules = (
        *ruleset,
        *(in_force or ()),
        *(fairness.limit.unlimited_rules if fairness.limit else ()),
        *groups,
    )
    return replace(ruleset, rules=tuple(replace(rule, alternatives=()) for rule in rules), fairness=None)


def with_figures(ruleset: RuleSet, counts: Counts, in_force: RuleSet | None = None) -> RuleSet:
    """Fill in the figures from the counts of the set's `probe`. With no Train counts, those figures stay."""
    fairness = ruleset.fairness
    assert fairness is not None

    def sides(*, is_unlimited: bool) -> list[_Cells | None]:
        tallies = counts.train, counts.test
        return [
            _Cells(ruleset, each, in_force, is_unlimited=is_unlimited) if each else None for each in tallies
        ]

    measured = replace(_counted(fairness, *sides(is_unlimited=False)), with_set_in_force=in_force is not None)
    if limit := fairness.limit:
        train, test = sides(is_unlimited=True)
        free = _counted(fairness, train, test)
        if train:
            limit = replace(
                limit,
                unlimited_train=train.flagged(),
                unlimited_train_ratio=free.lowest_ratio("Train"),
            )
        limit = replace(
            limit,
            unlimited_test=test.flagged() if test else None,
            unlimited_test_ratio=free.lowest_ratio("Test"),
        )
    return replace(ruleset, fairness=replace(measured, limit=limit))


def _counted(fairness: Fairness, train: "_Cells | None", test: "_Cells | None") -> Fairness:
    columns = []
    for position, column in enumerate(fairness.columns):
        if train:
            column = replace(column, reference=train.reference(position))
            column = replace(column, train=train.figures(position, column.reference))
        columns.append(replace(column, test=test.figures(position, column.reference) if test else ()))
    return replace(fairness, columns=tuple(columns))


class _Cells:
    """One side's tally of a probe, taken apart."""

    def __init__(
        self, ruleset: RuleSet, tally: Tally, in_force: RuleSet | None, *, is_unlimited: bool
    ) -> None:
        """With `is_unlimited`, the flags are those of the set found without `min_impact_ratio`."""
        assert ruleset.fairness is not None
        self._ruleset, self._tally, self._fairness = ruleset, tally, ruleset.fairness
        limit, label = self._fairness.limit, self._fairness.flagged_class
        sizes = [len(ruleset), len(in_force or ()), len(limit.unlimited_rules) if limit else 0]
        sizes += [len(column.groups) - 1 for column in self._fairness.columns]
        own, theirs, unlimited, *groups = np.split(tally.fired, np.cumsum(sizes)[:-1], axis=1)
        self._codes: list[Ints] = [group_codes(list(members.T)) for members in groups]
        self._positive: Bools = tally.label == (
            tally.classes.index(label) if ruleset.covers_all_classes else 1
        )
        if limit and is_unlimited:
            free = replace(ruleset, rules=limit.unlimited_rules, score_cutoff=limit.unlimited_cutoff)
            flagged = free.flags_of(unlimited)
        elif ruleset.covers_all_classes:
            flagged = np.array([*(rule.target_class == label for rule in ruleset), False])[first_fired(own)]
        else:
            flagged = ruleset.flags_of(own)
        self._flagged = (
            flagged
            if in_force is None
            else np.where(in_force.decides_of(theirs), in_force.flags_of(theirs), flagged)
        )
        self._scorer = Scorer(tally, self._flagged, Wilson(alpha=ruleset.config.wilson.alpha, two_sided=True))

    def reference(self, position: int) -> str:
        groups, codes, tally = self._fairness.columns[position].groups, self._codes[position], self._tally
        rows, weight = (np.bincount(codes, each, len(groups)) for each in (tally.rows, tally.weight))
        favoured = np.bincount(
            codes, tally.weight * (self._flagged == (self._fairness.favourable == "flag")), len(groups)
        )
        eligible = np.flatnonzero(may_be_reference(rows, weight.astype(np.float64)))
        return groups[max(eligible, key=lambda at: (favoured[at] / (weight[at] or 1), weight[at]))].name

    def figures(self, position: int, reference: str) -> tuple[GroupFigures, ...]:
        """The figures of each group that has rows here."""
        groups, codes = self._fairness.columns[position].groups, self._codes[position]
        members = {group.name: codes == code for code, group in enumerate(groups)}
        has_labels = {NO_LABELS, NO_TEST_LABELS}.isdisjoint(self._ruleset.note_codes)
        of_reference, figures = self._rate(members[reference]), []
        for name, cells in members.items():
            if not cells.any():
                continue
            rate, other = self._rate(cells), None if name == reference else of_reference
            ratios = ratio(complement(rate), complement(other)), ratio(rate, other)
            figures.append(
                GroupFigures(
                    name,
                    int(self._tally.rows[cells].sum()),
                    int(self._tally.rows[cells & self._flagged].sum()),
                    rate,
                    self._rate(cells & ~self._positive) if has_labels else None,
                    complement(self._rate(cells & self._positive)) if has_labels else None,
                    *(ratios if self._fairness.favourable == "pass" else ratios[::-1]),
                )
            )
        return tuple(figures)

    def flagged(self) -> Metrics:
        return Scorer(self._tally, self._positive, self._ruleset.config.wilson).measure(self._flagged)

    def _rate(self, cells: Bools) -> Estimate | None:
        """The share of these cells that is flagged."""
        found = self._scorer.measure(cells)
        if found.precision is None:
            return None
        return Estimate(found.precision, found.precision_lower or 0.0, found.precision_upper)
