"""The base of every answer, and the cards of rules and sets. The server lists its tools from the answers, so they
import nothing heavy.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, Field

from rulewood.formatting import TextTable, percent, shortened, tables_html, tables_text
from rulewood_sql.results.scorecards import PointsTable, RankingCard, ScaleCard
from rulewood_sql.store.catalog import ClassCount as ClassCount
from rulewood_sql.store.catalog import Label as Label

if TYPE_CHECKING:
    from rulewood.rules import Metrics

BOUNDS = ("precision_lower", "precision_upper")

Status = Literal["done", "running"]
Progress = Callable[[str, float], None]
"""Told what is being done, and the share of the work that is finished."""

_T = TypeVar("_T")
# A field that applies to some answers only. The others leave it out of their JSON, to save a reader's tokens.
Sparse = Annotated[_T, Field(exclude_if=lambda value: value is None or value == [] or value == {})]


def rounded(rate: float | None) -> float | None:
    """Four significant digits, or more where a rate would print differently. The tables keep every digit."""
    if rate is None:
        return None
    return shortened(rate, percent if 0 <= rate <= 1 else lambda _: None)


def rounded_amount(amount: float | None) -> float | None:
    """Round to the cent, or to four digits where that says more."""
    return rounded(amount) if amount is None or abs(amount) < 100 else round(amount, 2)


class Result(BaseModel, defer_build=True):
    """Built on first use, since the server imports these before it lists its tools."""


class Answer(Result):
    """What an operation returns. Python, a notebook and the command line all show its `tables`."""

    def tables(self) -> list[TextTable]:
        return [TextTable("", notes=[getattr(self, "message", "")])]

    def __str__(self) -> str:
        return tables_text(self.tables())

    def _repr_html_(self) -> str:
        return tables_html(self.tables())


class Numbers(Result):
    """A rule on the Train or the Test rows, against the true labels. Beside Test, Train is given in brief."""

    support: int
    tp: int
    precision: float | None
    elsewhere: Sparse[float | None] = None
    """Kind `errors`: the error rate outside the segment, as `precision` is that inside."""
    precision_lower: Sparse[float | None] = None
    precision_upper: Sparse[float | None] = None
    recall: Sparse[float | None] = None
    lift: Sparse[float | None] = None
    net_value: Sparse[float | None] = None
    agreement: Sparse[float | None] = None
    """Kind `model`: the share of the covered rows on which the model decides likewise."""
    cascade_precision: Sparse[float | None] = None
    """Ordered lists: precision on the rows that earlier rules leave."""
    cascade_support: Sparse[int | None] = None
    """Those rows, if they are fewer than `support`. So too the next."""
    cascade_tp: Sparse[int | None] = None
    cumulative_precision: Sparse[float | None] = None
    """Lists for one class: of this rule and the earlier ones together, as is the next."""
    cumulative_recall: Sparse[float | None] = None

    @classmethod
    def of(
        cls,
        metrics: "Metrics | None",
        rates: Sequence[str] = (*BOUNDS, "recall", "lift"),
        **others: float | None,
    ) -> Self | None:
        """Copy the counts, precision, value and the named `rates` of `metrics`. All rates are rounded."""
        if metrics is None:
            return None
        shown = {name: getattr(metrics, name) for name in ("precision", *rates)} | others
        return cls(
            support=metrics.support,
            tp=metrics.tp,
            net_value=rounded_amount(metrics.net_value),
            **{name: rounded(rate) for name, rate in shown.items()},
        )


class Added(Result):
    """The labelled rows that new rules flag and a set leaves, and the set's recall without and with them."""

    support: int
    tp: int
    precision: float | None
    recall_before: float | None
    recall_after: float | None
    net_value: Sparse[float | None] = None
    alerts_per_day: Sparse[float | None] = None
    false_positive_rate: Sparse[float | None] = None

    @classmethod
    def of(cls, added: "Metrics", recall_before: float | None, **others: float | None) -> Self:
        return cls(
            support=added.support,
            tp=added.tp,
            precision=rounded(added.precision),
            recall_before=rounded(recall_before),
            recall_after=None if recall_before is None else rounded(recall_before + (added.recall or 0)),
            net_value=rounded_amount(added.net_value),
            **others,
        )


class Adds(Result):
    train: Added
    test: Sparse[Added | None] = None


class Bought(Result):
    """The rows that a set flags. On top of another set, those that it adds."""

    alerts: int
    catches: int
    precision: float | None
    recall: Sparse[float | None] = None
    recall_after: Sparse[float | None] = None
    """On top of another set, in place of `recall`: that of both together."""
    net_value: Sparse[float | None] = None
    alerts_per_day: Sparse[float | None] = None
    false_positive_rate: Sparse[float | None] = None


class BudgetCard(Result):
    """The set that the same call returns with this budget. With None, it is the set that had no limit."""

    budget: float | None
    n_rules: int
    train: Bought
    test: Sparse[Bought | None] = None


class SharesCard(Result):
    """A segment among all the rows of Train, and among all those of a batch."""

    change: str
    train_share: float | None
    batch_share: float | None
    train_rows: int
    batch_rows: int


class RuleCard(Result):
    rule_id: str
    text: str
    points: Sparse[int | None] = None
    holds_up: str | None
    reliable: bool | None
    may_add_nothing: Sparse[bool | None] = None
    """True when Test does not confirm what the rule adds to its list or scorecard."""
    train: Numbers | None
    test: Numbers | None
    shares: Sparse[SharesCard | None] = None
    """Kind `change`: in place of the Train and Test numbers."""
    adds: Sparse[Adds | None] = None
    """On top of a set: what the rule adds to it, in a list after the rules before. The verdict rests on this."""
    n_alternatives: Sparse[int | None] = None
    alternatives: Sparse[list[str]] = []
    """Rules that cover nearly the same rows, when the answer has room. `NAME__alternatives` has them all."""


class SetNumbers(Result):
    """A rule set as a whole, with each flagged row counted once. Over all classes, rates are macro means."""

    rows: int
    base_rate: Sparse[float | None] = None
    flagged: int
    coverage: float | None
    precision: float | None
    recall: float | None
    net_value: Sparse[float | None] = None
    alerts_per_day: Sparse[float | None] = None
    false_positive_rate: Sparse[float | None] = None
    average_precision: Sparse[float | None] = None
    model_average_precision: Sparse[float | None] = None
    average_precision_kept: Sparse[float | None] = None
    accuracy: Sparse[float | None] = None
    macro_f1: Sparse[float | None] = None
    agreement_f1: Sparse[float | None] = None
    agreement_accuracy: Sparse[float | None] = None
    ranking: Sparse[RankingCard | None] = None
    """Scorecards, on Test."""


class BandCard(Result):
    """The rows that score from `min_score` to `max_score`, and the class's rate among them."""

    min_score: int
    max_score: int
    scaled: Sparse[tuple[int, int] | None] = None
    """The lowest and the highest scaled score."""
    probability: Sparse[float | None] = None
    """The mean calibrated probability of the Train rows."""
    train_rows: int
    train_rate: float | None
    test_rows: int | None
    test_rate: float | None


class GroupCard(Result):
    """One protected group. Each rate and ratio is its value, then the two ends of its interval."""

    group: str
    rows: int
    flag_rate: Sparse[list[float | None]] = []
    false_positive_rate: Sparse[list[float | None]] = []
    false_negative_rate: Sparse[list[float | None]] = []
    impact_ratio: Sparse[list[float | None]] = []
    """Its rate of the favourable outcome over the reference group's."""
    adverse_ratio: Sparse[list[float | None]] = []
    """The same for the other outcome."""


class FairnessCard(Result):
    column: str
    on: str
    """Which rows and flags are counted."""
    flagged_class: Label
    favourable: Literal["pass", "flag"]
    reference: str
    groups: list[GroupCard]
    more_groups: Sparse[int | None] = None
    stand_ins: Sparse[list[str]] = []


class LimitCard(Result):
    """The lowest impact ratios under a limit, and what it cost on Test, or without Test rows on Train."""

    min_impact_ratio: float
    train_ratio: float | None
    test_ratio: float | None
    unlimited_ratio: float | None
    catches_lost: int
    unlimited_catches: int
    unlimited_precision: float | None


class RuleSetCard(Result):
    ruleset_id: str | None
    """None when the search failed."""
    kind: str
    engine: str
    target_class: Label | None
    """None for a list over all classes."""
    holdout_basis: str
    n_rules: int
    """In the whole set; `rules` holds those on this page, in rank order."""
    stopped: Sparse[str | None] = None
    reason: Sparse[str | None] = None
    """Why there are no rules."""
    train: Sparse[SetNumbers | None] = None
    test: Sparse[SetNumbers | None] = None
    score_cutoff: Sparse[int | None] = None
    """Scorecards: a row is flagged when its points add up to this or more."""
    scale: Sparse[ScaleCard | None] = None
    points_table: Sparse[PointsTable | None] = None
    """For a scorecard with `max_conditions=1`: the lines on this page."""
    score_table: Sparse[list[BandCard]] = []
    mined_on: Sparse[str | None] = None
    """The rows that its numbers rest on, unless they are the model's Train and Test rows."""
    on_top_of: Sparse[str | None] = None
    adds: Sparse[Adds | None] = None
    """What the whole set adds to the one that it is on top of."""
    trade_off_by: Sparse[str | None] = None
    """The setting whose values are the budgets of `trade_off`."""
    trade_off: Sparse[list[BudgetCard]] = []
    fairness: Sparse[list[FairnessCard]] = []
    impact_limit: Sparse[LimitCard | None] = None
    rules: list[RuleCard] = []


class ClassCard(Result):
    """One class in brief, when there are too many for a page of their sets. Later pages have those."""

    target_class: Label | None
    n_rules: int
    n_reliable: int
    best_rule: Sparse[str | None] = None
    test_precision: Sparse[float | None] = None
    holds_up: Sparse[str | None] = None
    reason: Sparse[str | None] = None
    """Why one of its searches stopped, failed or found nothing."""


class QueryResult(Answer):
    columns: list[str]
    rows: list[list[Any]]
    truncated: bool = False
    notes: list[str] = []

    def cells(self) -> list[list[str]]:
        return [["NULL" if value is None else str(value) for value in row] for row in self.rows]

    def tables(self) -> list[TextTable]:
        # A table would leave out a column of empty cells.
        rows = [dict(zip(self.columns, (cell or " " for cell in row), strict=True)) for row in self.cells()]
        return [TextTable("", rows, [] if rows else ["No rows."], self.notes)]


class Removal(Answer):
    message: str
    status: Status = "done"
    model: str
    n_batches: int
    n_manual_rules: int
    n_books: int = 0


class Pruning(Answer):
    message: str
    n_removed: int
    n_kept: int
    bytes_freed: int
