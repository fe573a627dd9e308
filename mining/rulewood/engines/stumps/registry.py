"""The stumps that the engine knows by name."""

from collections.abc import Callable

from rulewood.config.stumps import Stumps
from rulewood.engines.stumps.axis import AxisStumpClassifier
from rulewood.engines.stumps.base import Stump

# Each makes a classification stump from the settings. The names are those of `config.stumps.StumpName`.
STUMPS: dict[str, Callable[[Stumps], Stump]] = {
    "axis": lambda settings: AxisStumpClassifier(),
}
