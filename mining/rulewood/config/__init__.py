"""Settings for mining. A wrong name or value fails when the config is built."""

from typing import Any, Literal, Self, get_args

from pydantic import Field, field_validator, model_validator

from rulewood.config.association import C45, Association
from rulewood.config.base import Settings
from rulewood.config.covering import Ripper
from rulewood.config.fuzzy import Fuzzy
from rulewood.config.groups import (
    Acceptance,
    Budget,
    Classifier,
    Duplicates,
    Growth,
    Scorecard,
    Text,
    Value,
    Wilson,
)
from rulewood.config.stumps import Stumps
from rulewood.errors import listing, suggestion

__all__ = [
    "ALL_CLASS_ENGINES",
    "DESCRIBING_KINDS",
    "ENGINES",
    "GROUP_OF",
    "LEARNER_ENGINES",
    "Classifier",
    "Direction",
    "Engine",
    "Growth",
    "Kind",
    "RulesConfig",
    "Settings",
    "Text",
    "Value",
    "Wilson",
    "settings_read_by",
]

Kind = Literal["business", "model", "errors", "change"]
# Their rules describe rows, and are no alerts: the outcome that they find is not the label.
DESCRIBING_KINDS: frozenset[Kind] = frozenset({"errors", "change"})
Engine = Literal[
    "positive_miner",
    "sequential",
    "scorecard",
    "all_class",
    "ripper",
    "c45rules",
    "cba",
    "ferl",
    "stump_tree",
]
Direction = Literal["up", "down"]
"""How the class's score may move as a column rises."""
ENGINES: tuple[Engine, ...] = get_args(Engine)
# These learn from the rows alone, and read no tree of the model.
LEARNER_ENGINES: frozenset[Engine] = frozenset({"ripper", "c45rules", "cba", "ferl", "stump_tree"})
# These give one first-match list over all the classes; the others, a set for each class.
ALL_CLASS_ENGINES: frozenset[Engine] = LEARNER_ENGINES | {"all_class"}


class RulesConfig(Settings):
    """Settings for mining, kept together so that you can use them again. It cannot be changed once built.

    Args:
        settings: Any setting by name. One of a group can also be given in its group, as in `wilson={"alpha":
            0.01}`, and is read from there.

    Raises:
        pydantic.ValidationError: A name or value is wrong, or two settings cannot go together. It is a
            `ValueError`.

    Example:
        >>> from rulewood import RulesConfig
        >>> config = RulesConfig(engine="sequential", max_rules=3, alpha=0.01)
        >>> config.max_rules, config.wilson.alpha
        (3, 0.01)
    """

    engine: Literal["all"] | Engine | tuple[Engine, ...] = "all"
    """One engine or several. `all` is `positive_miner` and `sequential`, or for kind `errors` the first."""
    kind: Kind = "business"
    """`business` finds what predicts the label; `model` mirrors the model's decisions; `errors` finds where it is
    wrong. In a workspace, `change` finds what sets a batch apart from Train."""
    target_class: bool | int | float | str | None = None
    """The class to mine. By default the positive class of two, or each class of more."""
    max_rules: int | None = Field(None, ge=1, le=200)
    """The most rules in a set. By default 10, or 20 for a scorecard, most of whose rules are a single condition."""
    max_conditions: int = Field(4, ge=1, le=12)
    """The greatest length, or depth, of a rule."""
    max_trees: int | None = Field(100, ge=1)
    """How many of the model's rounds to read splits and paths from. It never limits the model's predictions."""
    exclude_columns: tuple[str, ...] = ()
    """Columns that no rule may use, nor anything computed from them."""
    # These two are left out when unset, so that the ids of sets mined without them stay as they are.
    monotone: Literal["auto"] | dict[str, Literal["up", "down", "auto"]] | None = Field(
        None, exclude_if=lambda given: given is None
    )
    """How the class's score may move as a column rises, as `{column: direction}`. A direction is `up`, `down`,
    or `auto` to take it from Train. `auto` alone does that for every column."""
    missing_never_helps: bool = Field(False, exclude_if=lambda given: not given)
    """Blanking a field never lowers a row's score for the class, or unflags it."""
    min_impact_ratio: float | None = Field(None, gt=0, lt=1, exclude_if=lambda given: given is None)
    """The least impact ratio on Train of any protected group, for a list or a scorecard."""
    favourable: Literal["pass", "flag"] | None = Field(None, exclude_if=lambda given: given is None)
    """Which outcome a person wants, for the impact ratio. By default, not to be flagged as the positive class."""
    exact_bounds: bool = False
    """Keep to the model's own splits, with its bounds and its side for a missing value."""
    score_threshold: float | None = None
    """Kinds `model` and `errors`: the model decides by `score >= threshold`, in place of the predicted class."""
    min_test_rows: int = Field(20, ge=1)
    """A rule that covers fewer Test rows gets the verdict `too_few_rows`."""
    class_workers: int = Field(4, ge=1, le=64)
    """The most threads. It never changes the rules."""

    growth: Growth = Growth()
    acceptance: Acceptance = Acceptance()
    duplicates: Duplicates = Duplicates()
    wilson: Wilson = Wilson()
    value: Value = Value()
    scorecard: Scorecard = Scorecard()
    classifier: Classifier = Classifier()
    ripper: Ripper = Ripper()
    c45: C45 = C45()
    association: Association = Association()
    fuzzy: Fuzzy = Fuzzy()
    stumps: Stumps = Stumps()
    budget: Budget = Budget()
    text: Text = Text()

    @property
    def engines(self) -> tuple[Engine, ...]:
        """The engines that will run, with `all` spelled out."""
        if self.engine == "all" and self.min_impact_ratio is not None:
            return ("sequential",)
        if self.engine == "all":
            return ("positive_miner",) if self.kind == "errors" else ("positive_miner", "sequential")
        return (self.engine,) if isinstance(self.engine, str) else self.engine

    @property
    def needs_trees(self) -> bool:
        """Whether the search starts from a tree model's splits, and not from the rows alone."""
        return self.kind != "errors" and not LEARNER_ENGINES.issuperset(self.engines)

    @property
    def constraints(self) -> list[str]:
        """The names of the settings, if any are set, that say how a score may move."""
        return [name for name in ("monotone", "missing_never_helps") if getattr(self, name)]

    def most_rules(self, engine: Engine) -> int:
        """Give the most rules that a set of this engine may have.

        Args:
            engine: An engine's name.

        Returns:
            `max_rules`, or else the engine's default.

        Example:
            >>> card.config.most_rules("scorecard")
            20
        """
        return self.max_rules or (20 if engine == "scorecard" else 10)

    def settings_of(self, engine: str) -> dict[str, Any]:
        """Give the settings that can shape a set of this engine.

        Args:
            engine: An engine's name.

        Returns:
            A dict of JSON values, with a dict for each group.

        Example:
            >>> card.config.settings_of("scorecard")["scorecard"]["base_score"]
            600
        """
        return self.model_dump(mode="json", include=settings_read_by(engine))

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
            if isinstance(held := settings.get(group, {}), dict | Settings):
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

    @field_validator("exclude_columns", mode="before")
    @classmethod
    def _take_one_name(cls, names: Any) -> Any:
        return (names,) if isinstance(names, str) else names

    @field_validator("monotone", mode="before")
    @classmethod
    def _check_directions(cls, given: Any) -> Any:
        """Columns are put in one order, so that the same directions give the same set."""
        if given is None or given == "auto":
            return given
        if not isinstance(given, dict):
            raise ValueError(
                f"{given!r} is neither 'auto' nor directions by column, such as {{'debt': 'up'}}."
            )
        for name, direction in given.items():
            if not isinstance(name, str):
                raise ValueError(f"{name!r} is no column name. An array's columns are 'x0', 'x1' and so on.")
            if direction not in ("up", "down", "auto"):
                raise ValueError(f"The direction of {name!r} is {direction!r}. Use 'up', 'down' or 'auto'.")
        return dict(sorted(given.items(), key=str)) or None

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        if self.score_threshold is not None and self.kind not in ("model", "errors"):
            raise ValueError(
                "score_threshold sets the decisions that kind 'model' mirrors. Add kind='model'."
            )
        if self.scorecard.scale and "scorecard" not in self.engines:
            raise ValueError(
                "base_score, base_odds and points_to_double_odds scale a scorecard. Add engine='scorecard'."
            )
        if self.scorecard.scale and self.favourable == "flag":
            raise ValueError(
                "On a lender's scale a flag is a decline, so it cannot be favourable. Set target_class to the bad "
                "outcome, and leave out favourable."
            )
        if self.min_impact_ratio is not None:
            if self.kind in DESCRIBING_KINDS:
                raise ValueError(f"Kind {self.kind!r} only describes rows, so leave out min_impact_ratio.")
            if others := set(self.engines) - {"sequential", "scorecard"}:
                raise ValueError(
                    f"{listing(sorted(others))} cannot keep min_impact_ratio. Use 'sequential' or 'scorecard'."
                )
        of_one_class = self.score_threshold is not None or self.value.has_money or self.value.has_limits
        if of_one_class and (engines := ALL_CLASS_ENGINES.intersection(self.engines)):
            raise ValueError(
                f"{listing(engines)} covers all classes, but a score threshold, value, alert budget or "
                "precision floor is about one. Use 'sequential' or 'scorecard' for those."
            )
        for name in self.constraints:
            if engines := ALL_CLASS_ENGINES.intersection(self.engines):
                raise ValueError(
                    f"{listing(engines)} cannot keep {name}. Use 'sequential', 'positive_miner' or 'scorecard'."
                )
            if self.kind in DESCRIBING_KINDS:
                raise ValueError(f"Kind {self.kind!r} describes rows and gives no score. Leave out {name}.")
        return self


def settings_read_by(engine: str) -> set[str]:
    """The fields of `RulesConfig` that can shape a set of this engine. Written rules are only measured."""
    if engine not in ENGINES:
        return {"min_test_rows", "wilson", "value", "text"}
    return {
        name
        for name, described in RulesConfig.model_fields.items()
        if name != "class_workers"
        and engine in (getattr(described.default, "engines_reading", ()) or ENGINES)
    }


GROUP_OF = {
    setting: group
    for group, described in RulesConfig.model_fields.items()
    if isinstance(described.default, Settings)
    for setting in type(described.default).model_fields
}
