"""The stumps that the engine knows by name."""

from collections.abc import Callable

from rulewood.config.stumps import Stumps
from rulewood.engines.stumps.axis import AxisStumpClassifier
from rulewood.engines.stumps.base import Stump
from rulewood.engines.stumps.hyperplanes import ObliqueStumpClassifier
from rulewood.engines.stumps.prototypes import (
    MultipleObliquePivotStumpClassifier,
    MultiplePivotStumpClassifier,
    ObliquePivotStumpClassifier,
    PartialPivotStumpClassifier,
    PartialProximityStumpClassifier,
    PivotStumpClassifier,
)
from rulewood.engines.stumps.windows import ProximityStumpClassifier, ShapeletStumpClassifier

# Each makes a classification stump from the settings. The names are those of `config.stumps.StumpName`.
STUMPS: dict[str, Callable[[Stumps], Stump]] = {
    "axis": lambda settings: AxisStumpClassifier(),
    "oblique": lambda settings: ObliqueStumpClassifier(),
    "householder": lambda settings: ObliqueStumpClassifier("householder"),
    "bivariate": lambda settings: ObliqueStumpClassifier("bivariate"),
    "pivot": lambda settings: PivotStumpClassifier(distance_measure=settings.distance_metric),
    "multiple_pivot": lambda settings: MultiplePivotStumpClassifier(
        distance_measure=settings.distance_metric
    ),
    "oblique_pivot": lambda settings: ObliquePivotStumpClassifier(distance_measure=settings.distance_metric),
    "multiple_oblique_pivot": lambda settings: MultipleObliquePivotStumpClassifier(
        distance_measure=settings.distance_metric
    ),
    "partial_pivot": lambda settings: PartialPivotStumpClassifier(distance_measure=settings.distance_metric),
    "partial_proximity": lambda settings: PartialProximityStumpClassifier(
        distance_measure=settings.distance_metric
    ),
    "shapelet": lambda settings: ShapeletStumpClassifier(),
    "proximity": lambda settings: ProximityStumpClassifier(),
}
