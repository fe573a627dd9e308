"""The numbers that a rule or a set of rules has on one set of rows. An undefined ratio is None."""

import math
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from rulewood.rules.columns import Label


@dataclass(frozen=True)
class Metrics:
    """What a selection of rows holds. Counts are rows; rates and value follow the row weights."""

    support: int
    tp: int
    fp: int
    coverage: float | None
    precision: float | None
    recall: float | None
    lift: float | None
    precision_lower: float | None
    precision_upper: float | None
    base_rate: float | None
    """The class's share of all the rows that were measured."""
    net_value: float | None = None

    @property
    def confidence(self) -> float | None:
        return self.precision

    @property
    def f1(self) -> float | None:
        if self.recall is None or (self.precision is None and self.support):
            return None
        return 2 / (1 / self.precision + 1 / self.recall) if self.precision and self.recall else 0.0

    def laplace(self, n_classes: int = 2) -> float:
        """Precision, pulled towards an even share by one imagined row of each class."""
        return (self.tp + 1) / (self.support + n_classes)

    def m_estimate(self, m: float = 2.0) -> float | None:
        """Precision, pulled towards the base rate by `m` imagined rows."""
        if self.base_rate is None or self.support + m == 0:
            return None
        return (self.tp + m * self.base_rate) / (self.support + m)

    def foil_gain(self, before: "Metrics | None" = None) -> float | None:
        """Bits gained on the covered positives over a more general rule, or over all rows."""
        rate_before = before.precision if before else self.base_rate
        if self.precision is None or not rate_before:
            return None
        return self.tp * math.log2(self.precision / rate_before) if self.precision else 0.0


@dataclass(frozen=True)
class ScoreBand:
    """A line of a scorecard's table: the rows that score from `low` to `high`, both included."""

    low: int
    high: int
    metrics: Metrics
    probability: float | None = None
    """The mean calibrated probability of these rows, to set against `metrics.precision`."""


@dataclass(frozen=True)
class Estimate:
    """A number with its two-sided interval, at a confidence of 1 - alpha."""

    value: float
    lower: float
    upper: float


ESTIMATES = ("auc", "gini", "ks", "brier", "calibration_slope")
"""The numbers of a `Ranking` that have an interval."""


@dataclass(frozen=True)
class Ranking:
    """How well a scorecard's score ranks rows, and how true its probabilities are."""

    auc: Estimate
    ks: Estimate
    """The widest gap between the distributions of the score in the class and outside it."""
    brier: Estimate | None = None
    """The mean squared error of the probabilities."""
    calibration_slope: Estimate | None = None
    """1 if the probabilities are as extreme as they should be, and less if they are overconfident."""
    mean_probability: float | None = None
    """To set against the base rate."""

    @property
    def gini(self) -> Estimate:
        return Estimate(2 * self.auc.value - 1, 2 * self.auc.lower - 1, 2 * self.auc.upper - 1)


@dataclass(frozen=True)
class ClassMetrics:
    """The rows that a list over all classes predicts as one class."""

    label: Label
    metrics: Metrics


@dataclass(frozen=True)
class Addition:
    """What rules add to a set that stays in force."""

    before: Metrics
    """The rows that the set in force flags."""
    added: Metrics
    """The rows that it leaves and the new rules flag. `base_rate` and `lift` are of the rows that it leaves."""
    by_rule: tuple[Metrics, ...] = ()
    """The same for each new rule; in a list, after the new rules before it."""

    @property
    def recall_after(self) -> float | None:
        return None if self.before.recall is None else self.before.recall + (self.added.recall or 0)


@dataclass(frozen=True)
class BudgetLine:
    """The set that one budget buys. On top of another set, its numbers are those of the added rows."""

    budget: float | None
    """None for a set that was mined with no budget."""
    n_rules: int
    train: Metrics
    test: Metrics | None


@dataclass(frozen=True)
class TradeOff:
    setting: str
    """The name of the budget that the lines vary."""
    lines: tuple[BudgetLine, ...]


@dataclass(frozen=True)
class SetMetrics:
    """A rule set as a whole.

    In a list over all classes, `flagged` and `curve` count the rows that a rule other than the default decides,
    a hit is a row whose class is predicted rightly, and precision, recall and F1 are means over the classes.
    """

    rows: int
    """Labelled rows. The others are counted in `unlabelled_rows` and are in no other number."""
    positives: int
    unlabelled_rows: int
    flagged: Metrics
    """The rows that the set flags, each counted once."""
    overlap: float | None
    """The share of covered rows on which more than one rule fires, leaving out `allow` rules and their rows."""
    curve: tuple[Metrics, ...]
    """The rows covered by the first rule, the first two, and so on. For a scorecard, in the top band, and so on."""
    average_precision: float | None
    """Of the ranking that the set gives, with every score taken from Train."""
    model_average_precision: float | None = None
    agreement: Metrics | None = None
    """Kind `model`: the flagged rows measured against the model's decisions."""
    score_table: tuple[ScoreBand, ...] = ()
    """Scorecards only: the highest scores first."""
    classes: tuple[ClassMetrics, ...] = ()
    """Lists over all classes only, as are the next two."""
    accuracy: float | None = None
    accuracy_against_model: float | None = None
    total_weight: Annotated[float | None, Field(exclude_if=lambda total: total is None)] = None
    """With a weight_column: its sum over the labelled rows."""
    days: Annotated[float | None, Field(exclude_if=lambda days: days is None)] = None
    """With alerts_per_day: how many days the labelled rows stand for."""
    addition: Annotated[Addition | None, Field(exclude_if=lambda addition: addition is None)] = None
    """For a set that was mined on top of another."""
    ranking: Annotated[Ranking | None, Field(exclude_if=lambda ranking: ranking is None)] = None
    """Scorecards only, and only if the rows hold both outcomes."""
    column_bands: Annotated[tuple[Metrics, ...], Field(exclude_if=lambda bands: not bands)] = ()
    """The rows in each of `RuleSet.column_bands`."""

    @property
    def alerts(self) -> Metrics:
        """The rows that a budget counts: those that the set flags, or on top of another, those that it adds."""
        return self.addition.added if self.addition else self.flagged

    def weight_of(self, selected: Metrics) -> float:
        """How many rows some of these rows stand for."""
        return selected.support if self.total_weight is None else (selected.coverage or 0) * self.total_weight

    def per_day(self, selected: Metrics) -> float | None:
        return self.weight_of(selected) / self.days if self.days else None

    def false_positive_rate(self, selected: Metrics) -> float | None:
        """The share of the other classes' rows that are among the selected."""
        if self.base_rate is None or self.base_rate == 1:
            return None
        return (selected.coverage or 0) * (1 - (selected.precision or 0)) / (1 - self.base_rate)

    @property
    def base_rate(self) -> float | None:
        return self.flagged.base_rate

    @property
    def coverage(self) -> float | None:
        return self.flagged.coverage

    @property
    def precision(self) -> float | None:
        return self._overall("precision")

    @property
    def recall(self) -> float | None:
        return self._overall("recall")

    @property
    def f1(self) -> float | None:
        return self._overall("f1")

    def _overall(self, name: str) -> float | None:
        # A class that is neither present nor predicted has no say; one that is only one of the two scores 0.
        counted = [each.metrics for each in self.classes if each.metrics.support or each.metrics.base_rate]
        if not counted:
            rate: float | None = getattr(self.flagged, name)
            return rate
        return sum(getattr(metrics, name) or 0.0 for metrics in counted) / len(counted)

    @property
    def average_precision_kept(self) -> float | None:
        """The set's average precision as a share of the model's."""
        if self.average_precision is None or not self.model_average_precision:
            return None
        return self.average_precision / self.model_average_precision
