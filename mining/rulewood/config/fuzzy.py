"""Settings of the engine `ferl`."""

from typing import Literal

from pydantic import Field, PositiveFloat

from rulewood.config.base import Settings


class Fuzzy(Settings):
    """How `ferl` makes its terms and grows its tree."""

    engines_reading = ("ferl",)

    split_mode: Literal["fixed", "learned"] = "fixed"
    """Choose among fixed terms such as low and high, or learn a pair of ramps for each split."""
    partition: Literal["quantile", "mdlp"] = "mdlp"
    """Where fixed terms lie: at even quantiles, or at cuts that follow the labels and so can find a rare class."""
    n_partitions: int = Field(3, ge=2, le=20)
    """Terms for each column, with `quantile`."""
    overlap_frac: float = Field(0.8, gt=0, le=1)
    """With `mdlp`: the width over which two terms cross, as a share of the narrower bin."""
    learned_width: Literal["bootstrap"] | PositiveFloat = "bootstrap"
    """Half a ramp's width: the spread of bootstrapped cuts, or this many standard deviations of the column."""
    learned_n_boot: int = Field(25, ge=2, le=200)
    """The bootstrap samples behind a learned width."""
    min_improvement: float = Field(0.01, ge=0)
    """A step whose relative gain in accuracy is no larger counts as stalled."""
    patience: int = Field(3, ge=1)
    """Growth ends at this many stalled steps."""
    ccp_alpha: float = Field(0, ge=0)
    """A branch is pruned unless it adds this much Train accuracy for each of its nodes."""
