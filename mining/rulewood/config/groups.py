"""The groups of settings for scoring, and for the engines that mine a model."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from rulewood.config.base import Settings


class Growth(Settings):
    """How hard the search looks, and what it learns from."""

    effort: int = Field(1, ge=1, le=100)
    """Multiplies the rounds of refinement, and about as much the time."""
    model_trust: float = Field(0.7, ge=0, le=1)
    """How far the search follows the model's probability in place of the label."""
    smooth: bool = True
    """With few positives, follow a cross-validated estimate of each row's risk, so that rules fit less noise."""
    weigh_up_rare_classes: bool = True
    """Engines that learn from the rows aim at accuracy, and without this may give a rare class no rule."""
    max_search_rows: int = Field(100_000, ge=1_000)
    """A larger table is searched on a weighted sample. Numbers always come from all rows."""
    seed: int = Field(0, ge=0)
    """The random state of the sample and the search."""


class Acceptance(Settings):
    """What a rule must reach on Train to be kept."""

    min_support: int = Field(10, ge=1)
    """The fewest Train rows that a rule covers."""
    min_lift: float = Field(1.2, ge=0)
    """For `positive_miner`, the least precision of a rule, as a multiple of the base rate."""
    min_precision_lower: float | None = Field(None, ge=0, le=1)
    """For `positive_miner`, the least lower bound on precision. By default it must be above the base rate."""


class Duplicates(Settings):
    """When `positive_miner` folds one rule into another."""

    engines_reading = ("positive_miner",)

    max_overlap: float = Field(0.6, gt=0, le=1)
    """Rules are near copies from this share of common rows among the rows that either covers."""
    max_alternatives: int = Field(3, ge=0, le=20)
    """The most near copies to keep on a rule as its alternatives."""


class Wilson(Settings):
    """The bounds on precision, for mining, Train, Test and the verdict alike."""

    alpha: float = Field(0.05, gt=0, lt=0.5)
    """The significance level of the confidence bounds and the verdict."""
    two_sided: bool = False
    """Split alpha between the two bounds."""
    rank_by: Literal["precision_lower", "precision"] = "precision_lower"
    """What `positive_miner` ranks on. It never changes the verdict's test."""


class Value(Settings):
    """Money, row weights, and limits on what a set may flag."""

    value_column: str | None = None
    """What catching each positive row is worth."""
    gain_per_tp: float = Field(0, ge=0)
    """Gained for each positive row that is flagged, on top of `value_column`."""
    cost_per_fp: float = Field(0, ge=0)
    """Lost for each other row that is flagged."""
    maximise_value: bool = True
    """False reports net value without letting it steer the search."""
    weight_column: str | None = None
    """How many rows each row stands for."""
    alert_budget: float | None = Field(None, gt=0)
    """The most Train rows that a set may flag: a share if below 1, else a count."""
    # Left out when unset, so that the ids of sets mined without them stay as they are.
    alerts_per_day: float | None = Field(None, gt=0, exclude_if=lambda budget: budget is None)
    """The most rows that a set may flag in an average day of Train. The model needs a time column."""
    max_false_positive_rate: float | None = Field(None, gt=0, lt=1, exclude_if=lambda budget: budget is None)
    """The largest share of the Train rows of other classes that a set may flag."""
    precision_floor: float | None = Field(None, gt=0, le=1)
    """The least Train precision of all the rows that a set flags."""

    @property
    def has_money(self) -> bool:
        return self.value_column is not None or self.gain_per_tp > 0

    @property
    def amounts(self) -> dict[str, Any]:
        """The weights and values that are set, by name."""
        names = {"weight_column", "value_column", "gain_per_tp", "cost_per_fp"}
        return self.model_dump(include=names, exclude_defaults=True)

    @property
    def budgets(self) -> dict[str, float]:
        """The limits on the number of alerts that are set, by name."""
        names = ("alerts_per_day", "alert_budget", "max_false_positive_rate")
        return {name: budget for name in names if (budget := getattr(self, name)) is not None}

    @property
    def has_limits(self) -> bool:
        return bool(self.budgets) or self.precision_floor is not None

    @model_validator(mode="after")
    def _check_amounts(self) -> Self:
        if self.cost_per_fp and not self.has_money:
            raise ValueError("cost_per_fp needs something to gain. Add value_column or gain_per_tp.")
        if self.alert_budget is not None and self.alert_budget >= 1 and self.alert_budget % 1:
            raise ValueError(
                "alert_budget is a share below 1, such as 0.02 for 2%, or a whole number of rows."
            )
        return self


class Scorecard(Settings):
    """The points of `scorecard`, and their scale."""

    engines_reading = ("scorecard",)

    max_points: int = Field(100, ge=1, le=1000)
    """The most points, plus or minus, of one rule. A scale sets the points instead."""
    base_score: int | None = Field(None, ge=-100_000, le=100_000, exclude_if=lambda given: given is None)
    """The scaled score at which the odds are `base_odds`. Any of these three sets a scale; this is then 600."""
    base_odds: float | None = Field(None, gt=0, exclude_if=lambda given: given is None)
    """Other rows to one row of the class, or good to bad, at `base_score`. 50 unless given."""
    points_to_double_odds: float | None = Field(None, ge=5, le=1000, exclude_if=lambda given: given is None)
    """The rise in the scaled score that doubles those odds. 20 unless given."""

    @property
    def scale(self) -> tuple[int, float, float] | None:
        """The base score, the base odds and the points to double them, if any of them is given."""
        if self.base_score is None and self.base_odds is None and self.points_to_double_odds is None:
            return None
        base_score = 600 if self.base_score is None else self.base_score
        return base_score, self.base_odds or 50.0, self.points_to_double_odds or 20.0


class Classifier(Settings):
    """What `all_class` aims for."""

    engines_reading = ("all_class",)

    metric: Literal["macro_f1", "accuracy", "balanced_accuracy"] = "macro_f1"
    """The score that the list maximises."""
    min_confidence: float = Field(0, ge=0, le=1)
    """The least Train precision of a rule, on the rows that it decides."""
    min_coverage: float = Field(0, ge=0, lt=1)
    """The least share of the Train rows that a rule decides."""


class Budget(Settings):
    """Limits on one search. None lifts a limit."""

    max_candidates: int | None = Field(20_000, ge=1)
    """The most candidate rules to hold in memory."""
    time_budget_s: float | None = Field(600, gt=0)
    """The timeout of one search, in seconds."""


class Text(Settings):
    """How long sets of labels are shown. Evaluation, JSON and SQL always use the whole set."""

    max_labels: int = Field(15, ge=1)
    """A larger set of labels is shortened."""
    shown_labels: int = Field(5, ge=1)
    """The labels that a shortened set shows."""
