"""What a review finds. Counts are of rows; rates and values are weighted where a weight column is set."""

from dataclasses import dataclass
from datetime import date
from typing import Literal

from rulewood.rules import Rule, RuleSet
from rulewood.rules.changes import Outcome

Advice = Literal["keep", "retune", "retire"]
Period = Literal["day", "week", "month"]


@dataclass(frozen=True)
class Totals:
    """Some labelled rows of Train or Test."""

    alerts: int
    catches: int
    precision: float | None
    recall: float | None
    net_value: float | None


@dataclass(frozen=True)
class Sided:
    train: Totals
    test: Totals | None


@dataclass(frozen=True)
class RuleReview:
    rule: Rule
    position: int
    fired: Sided
    """All the rows that it fires on."""
    own: Sided
    """The rows whose flag changes when it alone is taken out. `allow` and minus points keep theirs unflagged."""
    covered_by: tuple[tuple[int, float], ...]
    """The positions of the rules that fire on most of its Train rows, each with that share."""
    advice: Advice
    reason: str
    change: str | None
    """For a retune: the SQL condition to add with AND, if one was found."""
    at_stake: Sided
    """The rows that the advice is about once all of it is followed: those kept, or else those given up."""
    test_agrees: bool | None
    """Whether those rows would have led to the same advice on Test. None where Test cannot tell."""
    new_where: str | None = None
    """The rule's whole SQL with `change` made, where the caller can write it."""


@dataclass(frozen=True)
class Series:
    """A set or a rule in each period of a backtest, by plain counts of rows."""

    alerts: tuple[int, ...]
    """With or without a label."""
    labelled: tuple[int, ...]
    """The alerts whose label is known."""
    catches: tuple[int, ...]
    precision: tuple[float | None, ...]
    recall: tuple[float | None, ...]
    p_decay: float | None
    """Of a falling trend; for a rule, adjusted over the rules. None if it cannot be tested."""
    decaying: bool


@dataclass(frozen=True)
class Backtest:
    period: Period
    starts: tuple[date, ...]
    """The first day of each period that has rows. Weeks start on Monday."""
    rows: tuple[int, ...]
    labelled: tuple[int, ...]
    positives: tuple[int, ...]
    train_rows: tuple[int, ...]
    """Of the labelled rows, those in Train."""
    whole: Series
    rules: tuple[Series, ...]


@dataclass(frozen=True)
class PairedTest:
    outcome: Outcome
    extra_catches: float
    """The catches gained beyond what the old set gets at as many alerts, if rows are added or dropped at random."""
    p_value: float
    """Two-sided, of `extra_catches`; or of the change in net value, where that decides."""
    p_adjusted: float | None
    """Multiplied by `tries`."""
    tries: int | None


@dataclass(frozen=True)
class Comparison:
    against: RuleSet
    old: Sided
    both: Sided
    swapped_in: Sided
    """Flagged by the reviewed set alone."""
    swapped_out: Sided
    paired: PairedTest | None
    """None without Test rows."""


@dataclass(frozen=True)
class Review:
    ruleset: RuleSet
    rows: Sided
    """All the labelled rows, as if each were an alert."""
    whole: Sided
    advised: Sided
    """The set once every retirement and every stated change is made."""
    rules: tuple[RuleReview, ...]
    """In the set's order."""
    backtest: Backtest | None = None
    comparison: Comparison | None = None
    notes: tuple[str, ...] = ()
