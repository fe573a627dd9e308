"""Settings for mining. A wrong name or value fails when the config is built."""

from typing import Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from rulewood.errors import listing, suggestion

Kind = Literal["business", "model"]
Engine = Literal["positive_miner", "sequential", "scorecard", "all_class"]
ENGINES: tuple[Engine, ...] = get_args(Engine)
# These give one first-match list over all the classes; the others, a set for each class.
ALL_CLASS_ENGINES: frozenset[Engine] = frozenset({"all_class"})


class _Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


class Growth(_Settings):
    """How hard the search looks, and what it learns from."""

    effort: int = Field(1, ge=1, le=100)
    """Multiplies the rounds of refinement, and about as much the time."""
    model_trust: float = Field(0.7, ge=0, le=1)
    """The share of the search's target that is the model's probability; the rest is the label."""
    smooth: bool = True
    """With few positives, search on slightly moved copies of the rows, so that bounds fit less noise."""
    max_search_rows: int = Field(100_000, ge=1_000)
    """A larger table is searched on a weighted sample. Numbers always come from all rows."""
    seed: int = Field(0, ge=0)


class Acceptance(_Settings):
    """What a rule must reach on Train to be kept."""

    min_support: int = Field(10, ge=1)
    """Rows covered."""
    min_lift: float = Field(1.2, ge=0)
    """`positive_miner`: precision over the base rate."""
    min_precision_lower: float | None = Field(None, ge=0, le=1)
    """`positive_miner`: the lower Wilson bound. None means above the base rate."""


class Duplicates(_Settings):
    """When `positive_miner` folds one rule into another."""

    max_overlap: float = Field(0.6, gt=0, le=1)
    """Rules are near copies from this share of common rows among the rows that either covers."""
    max_alternatives: int = Field(3, ge=0, le=20)


class Wilson(_Settings):
    """The bounds on precision, for mining, Train, Test and the verdict alike."""

    alpha: float = Field(0.05, gt=0, lt=0.5)
    two_sided: bool = False
    """Split alpha between the two bounds."""
    rank_by: Literal["precision_lower", "precision"] = "precision_lower"
    """What `positive_miner` ranks on. It never changes the verdict's test."""


class Value(_Settings):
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
    precision_floor: float | None = Field(None, gt=0, le=1)
    """The least Train precision of all the rows that a set flags."""

    @property
    def has_money(self) -> bool:
        return self.value_column is not None or self.gain_per_tp > 0

    @property
    def has_limits(self) -> bool:
        return self.alert_budget is not None or self.precision_floor is not None

    @model_validator(mode="after")
    def _check_amounts(self) -> Self:
        if self.cost_per_fp and not self.has_money:
            raise ValueError("cost_per_fp needs something to gain. Add value_column or gain_per_tp.")
        if self.alert_budget is not None and self.alert_budget >= 1 and self.alert_budget % 1:
            raise ValueError(
                "alert_budget is a share below 1, such as 0.02 for 2%, or a whole number of rows."
            )
        return self


class Scorecard(_Settings):
    max_points: int = Field(100, ge=1, le=1000)
    """The most points, plus or minus, of one rule."""


class Classifier(_Settings):
    """What `all_class` aims for."""

    metric: Literal["macro_f1", "accuracy", "balanced_accuracy"] = "macro_f1"
    min_confidence: float = Field(0, ge=0, le=1)
    """The least Train precision of a rule, on the rows that it decides."""
    min_coverage: float = Field(0, ge=0, lt=1)
    """The least share of the Train rows that a rule decides."""


class Budget(_Settings):
    """Limits on one search. None lifts a limit."""

    max_candidates: int | None = Field(20_000, ge=1)
    """Rules held in memory."""
    time_budget_s: float | None = Field(600, gt=0)


class Text(_Settings):
    """How long sets of labels are shown. Evaluation, JSON and SQL always use the whole set."""

    max_labels: int = Field(15, ge=1)
    """A larger set is shortened."""
    shown_labels: int = Field(5, ge=1)


class RulesConfig(_Settings):
    """What to mine, and how. A setting of a group can also be given by its own name: `alpha=0.01`."""

    engine: Literal["all"] | Engine | tuple[Engine, ...] = "all"
    kind: Kind = "business"
    target_class: bool | int | float | str | None = None
    """By default the positive class of two, or each class of more."""
    max_rules: int = Field(10, ge=1, le=200)
    max_conditions: int = Field(4, ge=1, le=12)
    max_trees: int | None = Field(100, ge=1)
    """The rounds whose splits and paths are read. It never limits the model's predictions."""
    exclude_columns: tuple[str, ...] = ()
    exact_bounds: bool = False
    """Keep the model's bounds in place of readable ones."""
    score_threshold: float | None = None
    """Kind `model`: mirror `score >= threshold` in place of the predicted class."""
    min_test_rows: int = Field(20, ge=1)
    """A rule that covers fewer Test rows gets the verdict `too_few_rows`."""
    class_workers: int = Field(4, ge=1, le=64)

    growth: Growth = Growth()
    acceptance: Acceptance = Acceptance()
    duplicates: Duplicates = Duplicates()
    wilson: Wilson = Wilson()
    value: Value = Value()
    scorecard: Scorecard = Scorecard()
    classifier: Classifier = Classifier()
    budget: Budget = Budget()
    text: Text = Text()

    @property
    def engines(self) -> tuple[Engine, ...]:
        if self.engine == "all":
            return ("positive_miner", "sequential")
        return (self.engine,) if isinstance(self.engine, str) else self.engine

    @model_validator(mode="before")
    @classmethod
    def _move_settings_into_groups(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        settings = {name: value for name, value in given.items() if name in cls.model_fields}
        for name in given.keys() - settings.keys():
            if name not in GROUP_OF:
                hint = suggestion(str(name), [*cls.model_fields, *GROUP_OF])
                raise ValueError(f"There is no setting {name!r}.{hint}")
            group = GROUP_OF[name]
            # Anything else is left for the group's own field to refuse.
            if isinstance(held := settings.get(group, {}), dict | _Settings):
                settings[group] = {**dict(held), name: given[name]}
        return settings

    @field_validator("engine", mode="before")
    @classmethod
    def _check_engine_names(cls, engine: Any) -> Any:
        names = list(engine) if isinstance(engine, list | tuple) else [engine]
        if engine != "all" and (not names or any(name not in ENGINES for name in names)):
            raise ValueError(f"{engine!r} is not an engine. Use 'all', or one or more of {listing(ENGINES)}.")
        if len(set(names)) < len(names):
            raise ValueError(f"{engine!r} repeats an engine. Name each once.")
        return engine

    @field_validator("target_class", mode="before")
    @classmethod
    def _unwrap_numpy_label(cls, label: Any) -> Any:
        return label.item() if hasattr(label, "item") else label

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        if self.score_threshold is not None and self.kind != "model":
            raise ValueError(
                "score_threshold sets the decisions that kind 'model' mirrors. Add kind='model'."
            )
        of_one_class = self.score_threshold is not None or self.value.has_money or self.value.has_limits
        if of_one_class and (engines := ALL_CLASS_ENGINES.intersection(self.engines)):
            raise ValueError(
                f"{listing(engines)} covers all classes, but a score threshold, value, alert budget or "
                "precision floor is about one. Use 'sequential' or 'scorecard' for those."
            )
        return self


GROUP_OF = {
    setting: group
    for group, described in RulesConfig.model_fields.items()
    if isinstance(described.default, _Settings)
    for setting in type(described.default).model_fields
}
