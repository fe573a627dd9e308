"""Settings of the engine `ripper`."""

from typing import Literal

from pydantic import Field

from rulewood.config.base import Settings

Measure = Literal["foil_gain", "accuracy", "laplace", "m_estimate"]


class Ripper(Settings):
    """How `ripper` grows, prunes and revises its rules."""

    engines_reading = ("ripper",)

    grow_measure: Measure = "foil_gain"
    """What chooses a rule's next condition."""
    beam_width: int = Field(1, ge=1, le=100)
    """The partial rules that are kept at each step."""
    prior_rows: float = Field(10, ge=0)
    """The m of `m_estimate`: how many rows the class's share counts for."""
    reduced_error_pruning: bool = True
    """False gives plain sequential covering: no pruning, optimisation or description length."""
    optimisation_passes: int = Field(2, ge=0, le=20)
    """How many times each rule is grown again and revised."""
    slack_bits: float = Field(64, ge=0)
    """A class gets no more rules once its description is this much longer than the shortest so far."""
    grow_thresholds: int = Field(64, ge=1, le=1024)
    """The most thresholds tried on a number."""
