"""How a rule, a set or a column differs between Test and a batch."""

from typing import Literal, get_args

from rulewood_sql.results.replies import Result, Sparse
from rulewood_sql.store.catalog import Label

GapCause = Literal["labels_missing", "days_missing"]


class Shift(Result):
    """A figure on the Test rows and on a batch."""

    test: float | None
    batch: float | None
    drifted: bool | None
    """Whether the change is both large and beyond chance. None if either side has no rows to judge by."""


class ValueShift(Shift):
    """The share of the positives' value that a set does not flag."""

    batch_amount: float


class DailyShift(Shift):
    """Alerts a day. `test` is over all of Test, as `get_rules` gives it, and `batch` over the batch's whole days."""

    expected: float | None
    """What Test raised on the batch's weekdays. The batch is judged against this."""


class ColumnCard(Result):
    """A column that differs between the Test rows and a batch."""

    column: str
    change: str
    psi: float
    in_rules: bool
    """Whether a rule reads it, or a column that is computed from it."""
    sentence: str

    @property
    def is_incomplete(self) -> bool:
        """Whether a `HistoryGap` accounts for the change."""
        return self.change in get_args(GapCause)

    @property
    def is_broken(self) -> bool:
        """New labels and shifts come with new customers and attacks too. The other changes point to the feed."""
        return self.change not in ("shifted", "new_labels") and not self.is_incomplete


class HistoryGap(Result):
    """Labels or events that the history columns of a batch need, and that are not stored."""

    cause: GapCause
    start: str
    end: str
    """Both in UTC. Several stretches may lie between them."""
    columns: list[str]
    """Those that it leaves incomplete, with `_score` if the model reads one."""


class Change(Result):
    """One rule on a batch, or the rows that one set flags."""

    ruleset_id: Sparse[str | None] = None
    engine: Sparse[str | None] = None
    name: Sparse[str | None] = None
    """Of a book. Its rules have their names in their text."""
    mined_on: Sparse[str | None] = None
    """The batch that a set was mined on. Its `test` figures are those of that batch's Test rows."""
    on_top_of: Sparse[str | None] = None
    """The set that this one adds to. The figures are of this set alone."""
    target_class: Sparse[Label | None] = None
    rule_id: Sparse[str | None] = None
    text: Sparse[str | None] = None
    incomplete_columns: Sparse[list[str]] = []
    """Those that it reads and that a `HistoryGap` leaves incomplete. Its figures may change once that is filled."""
    rows: int
    """The batch's rows that it covers."""
    coverage: Shift
    labelled_rows: Sparse[int | None] = None
    precision: Sparse[Shift | None] = None
    recall: Sparse[Shift | None] = None
    """This and the figures below are those of a whole set that is about one class."""
    base_rate: Sparse[Shift | None] = None
    value_missed: Sparse[ValueShift | None] = None
    alerts_per_day: Sparse[DailyShift | None] = None

    @property
    def drifted(self) -> bool:
        return any(shift.drifted for _, shift in self if isinstance(shift, Shift))
