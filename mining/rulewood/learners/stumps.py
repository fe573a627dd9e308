"""The stumps of stump trees, and the parts from which to make another."""

from rulewood.engines.stumps.axis import AxisStumpClassifier, AxisStumpRegressor, XGBoostStumpRegressor
from rulewood.engines.stumps.base import Candidate, ColumnMaker, Node, Stump
from rulewood.engines.stumps.fair import FairStumpRegressor, balance
from rulewood.engines.stumps.splitter import Splitter

__all__ = [
    "AxisStumpClassifier",
    "AxisStumpRegressor",
    "Candidate",
    "ColumnMaker",
    "FairStumpRegressor",
    "Node",
    "Splitter",
    "Stump",
    "XGBoostStumpRegressor",
    "balance",
]
