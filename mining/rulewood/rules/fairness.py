"""How a set treats the groups of each protected column."""

from dataclasses import dataclass
from typing import Literal

from rulewood.rules.kinds import Condition
from rulewood.rules.numbers import Metrics
from rulewood.rules.rule import Rule

FOUR_FIFTHS = 0.8
FEW_ROWS = 30
"""A smaller group is shown, but raises no alarm and binds no limit."""

Favourable = Literal["pass", "flag"]


@dataclass(frozen=True)
class Estimate:
    """A rate or a ratio, with its two-sided interval."""

    value: float
    lower: float
    upper: float | None
    """None for a ratio whose interval has no upper end."""


@dataclass(frozen=True)
class Group:
    name: str
    condition: Condition | None
    """None for the rows that are in no other group."""


@dataclass(frozen=True)
class GroupFigures:
    """The labelled rows of one group, on Train or on Test. A rate of no rows is None."""

    group: str
    rows: int
    flagged: int
    flag_rate: Estimate | None
    false_positive_rate: Estimate | None
    false_negative_rate: Estimate | None
    impact_ratio: Estimate | None
    """Its rate of the favourable outcome over the reference group's. None for that group itself."""
    adverse_ratio: Estimate | None
    """The same for the other outcome. Where flags are rare, only this one shows a gap."""

    @property
    def is_clearly_under(self) -> bool:
        """Whether the whole interval of the impact ratio is under four fifths."""
        upper = self.impact_ratio.upper if self.impact_ratio else None
        return self.rows >= FEW_ROWS and upper is not None and upper < FOUR_FIFTHS

    @property
    def is_clearly_burdened(self) -> bool:
        """Whether the whole interval of the adverse ratio is over five fourths."""
        lower = self.adverse_ratio.lower if self.adverse_ratio else 0
        return self.rows >= FEW_ROWS and lower > 1 / FOUR_FIFTHS

    @property
    def fares_worse(self) -> bool:
        """Whether it clearly has the good outcome less often, and by a margin on one of the two ratios."""
        impact, adverse = self.impact_ratio, self.adverse_ratio
        if self.rows < FEW_ROWS or impact is None or impact.upper is None or impact.upper >= 1:
            return False
        # With no adverse ratio, the reference group never has the bad outcome.
        return impact.value < FOUR_FIFTHS or adverse is None or self.is_clearly_burdened


@dataclass(frozen=True)
class StandIn:
    """A condition that tells a group from the other Train rows."""

    condition: str
    ranks: tuple[int, ...]
    """Of the rules that have it."""
    group: str
    share_in_group: float
    share_elsewhere: float


@dataclass(frozen=True)
class ColumnFairness:
    column: str
    groups: tuple[Group, ...]
    reference: str
    """Of the groups that are large enough, the one with the favourable outcome most often on Train."""
    train: tuple[GroupFigures, ...]
    test: tuple[GroupFigures, ...]
    stand_ins: tuple[StandIn, ...]
    """The strongest first."""

    @property
    def shown(self) -> tuple[GroupFigures, ...]:
        """Test, or Train where there are no Test rows."""
        return self.test or self.train


@dataclass(frozen=True)
class LimitCost:
    """What the same search flags without `min_impact_ratio`."""

    min_impact_ratio: float
    unlimited_rules: tuple[Rule, ...]
    unlimited_cutoff: int | None
    unlimited_train: Metrics | None = None
    unlimited_test: Metrics | None = None
    unlimited_train_ratio: float | None = None
    """The lowest impact ratio of any group, as is the next."""
    unlimited_test_ratio: float | None = None

    @property
    def unlimited_ratio(self) -> float | None:
        """On Test, or on Train where there are no Test rows."""
        return self.unlimited_test_ratio if self.unlimited_test else self.unlimited_train_ratio


@dataclass(frozen=True)
class Fairness:
    flagged_class: bool | int | float | str
    """A row counts as flagged when the set gives it this class."""
    favourable: Favourable
    columns: tuple[ColumnFairness, ...]
    with_set_in_force: bool = False
    """Whether the flags include those of the set that this one is on top of."""
    limit: LimitCost | None = None

    @property
    def side(self) -> str:
        """Which rows the `shown` figures count."""
        return "Test" if any(each.test for each in self.columns) else "Train"

    def lowest_ratio(self, side: str) -> float | None:
        """The lowest impact ratio on `Train` or `Test`, over all columns and their groups with enough rows."""
        worst = (lowest(each.test if side == "Test" else each.train) for each in self.columns)
        return min((each.impact_ratio.value for each in worst if each and each.impact_ratio), default=None)


def lowest(figures: tuple[GroupFigures, ...]) -> GroupFigures | None:
    """Find the group with the lowest impact ratio, of those with enough rows."""
    rated = [(each.impact_ratio.value, at) for at, each in enumerate(figures) if each.impact_ratio]
    large = [pair for pair in rated if figures[pair[1]].rows >= FEW_ROWS]
    return figures[min(large)[1]] if large else None
