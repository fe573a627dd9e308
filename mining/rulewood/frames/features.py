"""The columns that a model reads."""

from dataclasses import dataclass
from typing import Literal

from rulewood.rules import Label, Marker


@dataclass(frozen=True)
class Feature:
    """One of the user's columns, under the user's name for it."""

    name: str
    kind: Literal["number", "label", "series"] = "number"
    labels: tuple[Label, ...] = ()
    """For kind `label`, the labels that the model is known to have seen."""
    marker: Marker | None = None
    """For kind `number`, a finite value that the model reads as missing."""
