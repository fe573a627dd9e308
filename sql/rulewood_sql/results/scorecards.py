"""The parts of a card that only a scorecard has: its points table, its scale, and how well it ranks."""

from typing import TYPE_CHECKING, Self

from pydantic import BaseModel

from rulewood.formatting import PointsLine, shortened

if TYPE_CHECKING:
    from rulewood.rules.numbers import Estimate


class PointsTable(BaseModel, defer_build=True):
    """A row's score is the sum of one line for each column. Lines are lists, to save a reader's tokens."""

    fields: tuple[str, ...] = PointsLine._fields
    lines: list[PointsLine]


class ScaleCard(BaseModel, defer_build=True):
    """A row's scaled score is `base_points` less its score. Odds are good to bad, so higher is safer."""

    base_score: int
    base_odds: float
    points_to_double_odds: float
    base_points: int
    flagged_up_to: int
    """The cutoff on the scale."""


class EstimateCard(BaseModel, defer_build=True):
    value: float
    lower: float
    upper: float

    @classmethod
    def of(cls, estimate: "Estimate") -> Self:
        printed = "{0:.3f} {0:.3g}".format
        return cls(**{name: shortened(number, printed) for name, number in vars(estimate).items()})


class RankingCard(BaseModel, defer_build=True):
    """Each number with its two-sided interval at this `confidence`."""

    confidence: float
    auc: EstimateCard
    gini: EstimateCard
    ks: EstimateCard
    brier: EstimateCard | None = None
    calibration_slope: EstimateCard | None = None
    mean_probability: float | None = None
