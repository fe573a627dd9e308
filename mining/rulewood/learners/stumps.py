"""The stumps of stump trees, and the parts from which to make another."""

from rulewood.engines.stumps.axis import AxisStumpClassifier, AxisStumpRegressor, XGBoostStumpRegressor
from rulewood.engines.stumps.base import Candidate, ColumnMaker, Node, Stump
from rulewood.engines.stumps.fair import FairStumpRegressor, balance
from rulewood.engines.stumps.hyperplanes import ObliqueStumpClassifier, ObliqueStumpRegressor
from rulewood.engines.stumps.prototypes import (
    MultipleObliquePivotStumpClassifier,
    MultiplePivotStumpClassifier,
    ObliquePivotStumpClassifier,
    PartialPivotStumpClassifier,
    PartialProximityStumpClassifier,
    PivotStumpClassifier,
    PivotStumpRegressor,
)
from rulewood.engines.stumps.splitter import Splitter
from rulewood.engines.stumps.windows import (
    ProximityStumpClassifier,
    ProximityStumpRegressor,
    ShapeletStumpClassifier,
    ShapeletStumpRegressor,
)

__all__ = [
    "AxisStumpClassifier",
    "AxisStumpRegressor",
    "Candidate",
    "ColumnMaker",
    "FairStumpRegressor",
    "MultipleObliquePivotStumpClassifier",
    "MultiplePivotStumpClassifier",
    "Node",
    "ObliquePivotStumpClassifier",
    "ObliqueStumpClassifier",
    "ObliqueStumpRegressor",
    "PartialPivotStumpClassifier",
    "PartialProximityStumpClassifier",
    "PivotStumpClassifier",
    "PivotStumpRegressor",
    "ProximityStumpClassifier",
    "ProximityStumpRegressor",
    "ShapeletStumpClassifier",
    "ShapeletStumpRegressor",
    "Splitter",
    "Stump",
    "XGBoostStumpRegressor",
    "balance",
]
