"""Conditions, rules and rule sets: typed data, from which text, masks and JSON are rendered."""

from rulewood.rules.columns import Columns, Label
from rulewood.rules.conditions import InSet, Interval, Marker, Missing
from rulewood.rules.fuzzy import Fuzzy, FuzzyLabel
from rulewood.rules.kinds import Condition
from rulewood.rules.merging import merge_conditions
from rulewood.rules.numbers import Metrics, SetMetrics
from rulewood.rules.rule import Rule
from rulewood.rules.ruleset import RuleSet
from rulewood.rules.tuples import InTuples

__all__ = [
    "Columns",
    "Condition",
    "Fuzzy",
    "FuzzyLabel",
    "InSet",
    "InTuples",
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
