"""Conditions, rules and rule sets: typed data, from which text, masks and JSON are rendered."""

from rulewood.rules.columns import Columns, Label
from rulewood.rules.conditions import InSet, Interval, Marker, Missing
from rulewood.rules.expression import Expression
from rulewood.rules.fuzzy import Fuzzy, FuzzyLabel
from rulewood.rules.kinds import Condition
from rulewood.rules.linear import SQL_METRICS, Distance, Element, Linear, Shapelet, Term, Value
from rulewood.rules.merging import merge_conditions
from rulewood.rules.numbers import Metrics, SetMetrics
from rulewood.rules.reasons import Reason
from rulewood.rules.rule import Rule
from rulewood.rules.ruleset import RuleSet
from rulewood.rules.tuples import InTuples

__all__ = [
    "SQL_METRICS",
    "Columns",
    "Condition",
    "Distance",
    "Element",
    "Expression",
    "Fuzzy",
    "FuzzyLabel",
    "InSet",
    "InTuples",
    "Interval",
    "Label",
    "Linear",
    "Marker",
    "Metrics",
    "Missing",
    "Reason",
    "Rule",
    "RuleSet",
    "SetMetrics",
    "Shapelet",
    "Term",
    "Value",
    "merge_conditions",
]
