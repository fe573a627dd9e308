"""Settings of the engines `c45rules` and `cba`."""

from typing import Literal

from pydantic import Field

from rulewood.config.base import Settings


class C45(Settings):
    """How `c45rules` grows its tree and prunes its rules."""

    engines_reading = ("c45rules",)

    confidence_factor: float = Field(0.25, gt=0, le=0.5)
    """The chance that a rule's error is above its estimate. Lower prunes more."""
    tree_leaves: int = Field(256, ge=2, le=4096)
    """The most leaves of the tree whose paths become rules."""


class Association(Settings):
    """Which association rules `cba` starts from."""

    engines_reading = ("cba",)

    min_class_support: float = Field(0.01, gt=0, le=1)
    """The least share of its class's rows that an association rule covers."""
    min_rule_confidence: float = Field(0.5, ge=0, le=1)
    """The least share of an association rule's rows that have its class."""
    intervals: Literal["mdlp", "quantile"] = "mdlp"
    """Cut numbers where the classes change, or into equal shares of the rows."""
    n_intervals: int = Field(3, ge=2, le=64)
    """Per column, for quantile intervals."""
