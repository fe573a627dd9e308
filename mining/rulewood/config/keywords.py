"""Settings as keyword arguments of the public functions, and the error for a misspelt keyword."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any, Literal, ParamSpec, TypedDict, TypeVar

from pydantic import ValidationError

from rulewood.config import GROUP_OF, Engine, Kind, RulesConfig
from rulewood.config.covering import Measure
from rulewood.config.stumps import StumpName
from rulewood.errors import RulewoodError, UnknownKeywordError, suggestion

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class SettingKeywords(TypedDict, total=False):
    """Every setting of `RulesConfig` by its own name, for editors and type checkers. A test keeps it in step."""

    engine: Literal["all"] | Engine | Sequence[Engine]
    kind: Kind
    target_class: bool | int | float | str | None
    max_rules: int | None
    max_conditions: int
    max_trees: int | None
    exclude_columns: Sequence[str]
    monotone: Literal["auto"] | dict[str, Literal["up", "down", "auto"]] | None
    missing_never_helps: bool
    min_impact_ratio: float | None
    favourable: Literal["pass", "flag"] | None
    exact_bounds: bool
    score_threshold: float | None
    min_test_rows: int
    class_workers: int
    effort: int
    model_trust: float
    smooth: bool
    weigh_up_rare_classes: bool
    max_search_rows: int
    seed: int
    min_support: int
    min_lift: float
    min_precision_lower: float | None
    max_overlap: float
    max_alternatives: int
    alpha: float
    two_sided: bool
    rank_by: Literal["precision_lower", "precision"]
    value_column: str | None
    gain_per_tp: float
    cost_per_fp: float
    maximise_value: bool
    weight_column: str | None
    alert_budget: float | None
    alerts_per_day: float | None
    max_false_positive_rate: float | None
    precision_floor: float | None
    max_points: int
    base_score: int | None
    base_odds: float | None
    points_to_double_odds: float | None
    metric: Literal["macro_f1", "accuracy", "balanced_accuracy"]
    min_confidence: float
    min_coverage: float
    grow_measure: Measure
    beam_width: int
    prior_rows: float
    reduced_error_pruning: bool
    optimisation_passes: int
    slack_bits: float
    grow_thresholds: int
    confidence_factor: float
    tree_leaves: int
    min_class_support: float
    min_rule_confidence: float
    intervals: Literal["mdlp", "quantile"]
    n_intervals: int
    split_mode: Literal["fixed", "learned"]
    partition: Literal["quantile", "mdlp"]
    n_partitions: int
    overlap_frac: float
    learned_width: Literal["bootstrap"] | float
    learned_n_boot: int
    min_improvement: float
    patience: int
    ccp_alpha: float
    base_stumps: StumpName | Sequence[StumpName]
    stump_selection: Literal["best", "random"]
    distance_metric: str
    max_candidates: int | None
    time_budget_s: float | None
    max_labels: int
    shown_labels: int


def with_settings(config: RulesConfig | None, settings: Mapping[str, Any]) -> RulesConfig:
    """Return `config`, or the defaults, with these settings changed."""
    if config is not None and not isinstance(config, RulesConfig):
        raise RulewoodError(
            f"config takes a RulesConfig, not a {type(config).__name__}. Settings can also be given as keywords."
        )
    if config is not None and not settings:
        return config
    try:
        return RulesConfig.model_validate({**(config.model_dump() if config else {}), **settings})
    except ValidationError as error:
        problem = error.errors()[0]
        setting = f"{problem['loc'][-1]}: " if problem["loc"] else ""
        raise RulewoodError(setting + problem["msg"].removeprefix("Value error, ")) from None


def checks_keywords(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Refuse a keyword that the function lacks, naming the nearest that it has. `**settings` counts as each one."""

    @wraps(function)
    def checked(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        refuse_unknown_keywords(function, kwargs)
        return function(*args, **kwargs)

    return checked


def refuse_unknown_keywords(function: Callable[..., Any], given: Mapping[str, Any]) -> None:
    known, what = list(inspect.signature(function).parameters), "argument"
    if known[-1] == "settings":
        known, what = [*known[:-1], *RulesConfig.model_fields, *GROUP_OF], "argument or setting"
    for name in given:
        if name not in known:
            raise UnknownKeywordError(f"{function.__name__} has no {what} {name!r}.{suggestion(name, known)}")
