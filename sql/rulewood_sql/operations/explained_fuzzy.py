"""What fuzzy rules add to an explanation."""

import math

from rulewood.rules import Columns, Condition, Rule, RuleSet
from rulewood.rules.evidence import rule_evidence
from rulewood.rules.fuzzy import FIRING_STRENGTH, membership_of
from rulewood_sql.results.explanation import ClassEvidence, RowEvidence
from rulewood_sql.results.replies import rounded

_MOST_CLASSES = 10


def membership(condition: Condition, row: Columns) -> float:
    return float(membership_of(condition, row)[0])


def failing(rule: Rule, row: Columns) -> list[int]:
    """The places of the fewest conditions that must hold fully for the rule to fire."""
    if not rule.is_fuzzy:
        return [place for place, condition in enumerate(rule.conditions) if not condition.mask(row)[0]]
    degrees, failed = [membership(condition, row) for condition in rule.conditions], []
    while math.prod(degrees) < FIRING_STRENGTH:
        failed.append(degrees.index(min(degrees)))
        degrees[failed[-1]] = 1.0
    return failed


def row_evidence(ruleset: RuleSet, row: Columns) -> RowEvidence | None:
    if not any(rule.class_shares for rule in ruleset):
        return None
    labels, evidence = rule_evidence(ruleset.rules, row)
    classes = [
        ClassEvidence(label=label, belief=rounded(belief) or 0, plausibility=rounded(plausibility) or 0)
        for label, belief, plausibility in zip(
            labels, evidence.belief[0], evidence.plausibility[0], strict=True
        )
    ]
    classes.sort(key=lambda each: -each.belief)
    return RowEvidence(ignorance=rounded(evidence.ignorance[0]) or 0, classes=classes[:_MOST_CLASSES])
