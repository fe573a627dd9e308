"""What every source of rows offers, whether the rows are in memory, in Parquet files or in Spark."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from rulewood.rules import Label, RuleSet
from rulewood.scoring.evaluate import Counts
from rulewood_sql.arguments import AddModelSpec


@dataclass(frozen=True)
class SplitSpec:
    """Which rows are Test. The first field that is set decides; with none, a seeded half of the rows is."""

    has_holdout: bool = False
    split_column: str | None = None
    test_value: Label | None = None
    """The value of `split_column` on the Test rows."""
    time_column: str | None = None
    group_column: str | None = None

    @classmethod
    def of(cls, request: AddModelSpec, group_column: str | None) -> "SplitSpec":
        """`group_column` is the one that was asked for, or else an id that repeats."""
        has_holdout = request.holdout is not None
        return cls(has_holdout, request.split_column, request.test_value, request.time_column, group_column)

    @property
    def is_by_row(self) -> bool:
        """Whether rows are dealt out one by one, so that copies of a row could land on both sides."""
        return not self.has_holdout and {self.split_column, self.time_column, self.group_column} == {None}


@dataclass(frozen=True)
class SourceRow:
    cells: dict[str, Any]
    """Python values under the user's column names, with None for a missing one."""
    split: str
    label: Label | None


class RowSource(Protocol):
    """All the Train and Test rows of a model, also where the workspace stores only a sample of them."""

    def count(self, rulesets: Sequence[RuleSet]) -> list[Counts]:
        """Count where each set's rules fire, for `evaluate`. The sets share their kind, weights and values."""

    def row(self, row_id: int, columns: Collection[str]) -> SourceRow:
        """Read one row, whose id must be below the number of rows."""
