"""Judging each rule on Test: whether it holds up alone, and whether it adds anything to its set."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from rulewood.arrays import Bools
from rulewood.config import RulesConfig
from rulewood.rules import Label, Rule, RuleSet
from rulewood.rules.ruleset import first_fired
from rulewood.scoring.conditional import points_p_values
from rulewood.scoring.metrics import Scorer
from rulewood.scoring.significance import fisher_p_value, verdict
from rulewood.scoring.tally import Tally


def with_verdicts(ruleset: RuleSet, evidence: Tally) -> RuleSet:
    """Add verdicts and unadjusted p-values to a set that has its Test numbers."""
    config = ruleset.config

    @cache
    def scorer(label: Label) -> Scorer:
        code = evidence.classes.index(label) if ruleset.covers_all_classes else 1
        return Scorer(evidence, evidence.label == code, config.wilson, with_value=False)

    def judged(rule: Rule, fired: Bools) -> Rule:
        labels, against = scorer(rule.target_class), rule.speaks_against
        p_value = _p_value(labels, fired, against=against)
        return replace(
            rule, p_value=p_value, holds_up=verdict(labels.measure(fired), p_value, config, against=against)
        )

    fired = evidence.fired[:, : len(ruleset)]
    p_added: list[float | None] = [None] * len(ruleset)
    if ruleset.shape == "scorecard":
        p_added = [*points_p_values(evidence, [rule.speaks_against for rule in ruleset])]
    elif ruleset.shape == "first_match":
        first = first_fired(fired)
        # Some Test rows may be no evidence, and the rows that a rule adds must beat the base rate with them too.
        p_added = [
            _p_value(scorer(rule.target_class), first == position, against=rule.speaks_against)
            if _beats_base(rule)
            else 1.0
            for position, rule in enumerate(ruleset)
        ]
    spare_columns, rules = iter(evidence.fired.T[len(ruleset) :]), []
    for rule, column, p_value in zip(ruleset, fired.T, p_added, strict=True):
        rule = replace(
            rule, alternatives=tuple(judged(other, next(spare_columns)) for other in rule.alternatives)
        )
        if rule.conditions:
            unconfirmed = p_value is not None and p_value > config.wilson.alpha
            rule = replace(judged(rule, column), p_added=p_value, may_add_nothing=unconfirmed)
        rules.append(rule)
    return replace(ruleset, rules=tuple(rules))


def with_share_verdict(rule: Rule, tallies: Sequence[Tally], config: RulesConfig) -> Rule:
    """Have a judged rule pass one more test: that it fires on a larger share of its class than of the rest.

    The tallies count this rule on the same rows, each under another grouping, and the least favourable one decides.
    """
    assert rule.test is not None and rule.p_value is not None
    p_value, n_rows = rule.p_value, int(tallies[0].rows[tallies[0].fired[:, 0]].sum())
    n_groups = n_rows
    for tally in tallies:
        fired = tally.fired[:, 0]
        # With firing as the outcome, groups that fire as one count as one, even if all are of one class.
        p_value = max(p_value, _p_value(Scorer(tally, fired, config.wilson), tally.label == 1))
        if tally.group is not None:
            n_groups = min(n_groups, len(np.unique(tally.group[fired])))
    if rule.holds_up != "holds_up":
        return replace(rule, p_value=p_value)
    # So few groups can pass, but their failing does not speak against the rule.
    support = n_rows if p_value <= config.wilson.alpha else n_groups
    return replace(
        rule, p_value=p_value, holds_up=verdict(replace(rule.test, support=support), p_value, config)
    )


def _p_value(labels: Scorer, selected: Bools, *, against: bool = False) -> float:
    """Test that the selected rows are richer in the class than the base rate, or if `against`, poorer."""
    step = -1 if against else 1
    covered, rest = labels.effective_table(selected)
    return fisher_p_value(covered[::step], rest[::step])


def _beats_base(rule: Rule) -> bool:
    if rule.test_cascade is None or (lift := rule.test_cascade.lift) is None:
        return False
    return lift < 1 if rule.speaks_against else lift > 1
