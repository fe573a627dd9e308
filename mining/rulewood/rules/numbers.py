"""The numbers that a rule or a set of rules has on one set of rows. An undefined ratio is None."""

import math
from dataclasses import dataclass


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
class SetMetrics:
    """A rule set as a whole."""

    rows: int
    """Labelled rows. The others are counted in `unlabelled_rows` and are in no other number."""
    positives: int
    unlabelled_rows: int
    flagged: Metrics
    """The rows that the set flags, each counted once."""
    overlap: float | None
    """The share of covered rows on which more than one rule fires."""
    curve: tuple[Metrics, ...]
    """The rows covered by the first rule, the first two, and so on."""
    average_precision: float | None
    """Of the ranking that the set gives, with every score taken from Train."""
    model_average_precision: float | None = None
    agreement: Metrics | None = None
    """Kind `model`: the flagged rows measured against the model's decisions."""

    @property
    def base_rate(self) -> float | None:
        return self.flagged.base_rate

    @property
    def coverage(self) -> float | None:
        return self.flagged.coverage

    @property
    def precision(self) -> float | None:
        return self.flagged.precision

    @property
    def recall(self) -> float | None:
        return self.flagged.recall

    @property
    def f1(self) -> float | None:
        return self.flagged.f1

    @property
    def average_precision_kept(self) -> float | None:
        """The set's average precision as a share of the model's."""
        if self.average_precision is None or not self.model_average_precision:
            return None
        return self.average_precision / self.model_average_precision
