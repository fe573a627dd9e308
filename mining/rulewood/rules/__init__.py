"""Conditions, rules and rule sets: typed data, from which text, masks and JSON are rendered."""

from rulewood.rules.columns import Columns, Label
from rulewood.rules.conditions import Condition, InSet, Interval, Marker, Missing
from rulewood.rules.merging import merge_conditions
from rulewood.rules.numbers import Metrics, SetMetrics
from rulewood.rules.rule import Rule
from rulewood.rules.ruleset import RuleSet

__all__ = [
    "Columns",
    "Condition",
    "InSet",
    "Interval",
    "Label",
    "Marker",
    "Metrics",
    "Missing",
    "Rule",
    "RuleSet",
    "SetMetrics",
    "merge_conditions",
]
