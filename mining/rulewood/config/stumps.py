"""Settings of the engine `stump_tree`."""

from typing import Any, Literal

from pydantic import Field, field_validator

from rulewood.config.base import Settings

StumpName = Literal[
    "axis",
    "oblique",
    "householder",
    "bivariate",
    "pivot",
    "multiple_pivot",
    "oblique_pivot",
    "multiple_oblique_pivot",
    "partial_pivot",
    "partial_proximity",
    "shapelet",
    "proximity",
]


class Stumps(Settings):
    """Which splits `stump_tree` may use."""

    engines_reading = ("stump_tree",)

    base_stumps: tuple[StumpName, ...] = Field(("axis",), min_length=1)
    """The kinds of split that a node may use."""
    stump_selection: Literal["best", "random"] = "best"
    """Try every stump at each node, or draw one."""
    distance_metric: str = "euclidean"
    """For the pivot stumps. It must have a SQL form."""

    @field_validator("base_stumps", mode="before")
    @classmethod
    def _allow_one_name(cls, names: Any) -> Any:
        return (names,) if isinstance(names, str) else names
