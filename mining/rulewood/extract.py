"""The library's way in: from a user's model, rows and keywords to mined sets."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from rulewood.base_set import Base, one_base
from rulewood.cache import RuleCache
from rulewood.config import ALL_CLASS_ENGINES, RulesConfig
from rulewood.config.keywords import SettingKeywords, checks_keywords, with_settings
from rulewood.dataset import Dataset, build_dataset
from rulewood.error_settings import of_outcomes
from rulewood.errors import RulewoodError, listing
from rulewood.frames.leakage import find_leakage, leakage_warning
from rulewood.mine import Progress, mine_dataset
from rulewood.mining_result import MiningResult
from rulewood.model_errors import held_out_errors
from rulewood.notes import Note
from rulewood.rules import Label, RuleSet

_DATASET_OPTIONS = (
    "X_holdout",
    "y_holdout",
    "scores",
    "scores_holdout",
    "group_column",
    "class_labels",
    "missing_value",
)


@checks_keywords
def extract_rules(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    X_holdout: Any = None,
    y_holdout: Any = None,
    scores: Any = None,
    scores_holdout: Any = None,
    group_column: str | None = None,
    label_columns: Sequence[str] | None = None,
    protected_columns: Sequence[str] | None = None,
    class_labels: Sequence[Label] | None = None,
    missing_value: float | None = None,
    on_top_of: RuleSet | None = None,
    improve: RuleSet | None = None,
    cache_dir: str | Path | None = None,
    progress: Progress | None = None,
    config: RulesConfig | None = None,
    **settings: Unpack[SettingKeywords],
) -> RuleSet:
    """Mine one set of rules, by one engine for one class, from any fitted model and rows.

    The engine is `positive_miner` unless you name another. Rules get Test numbers and verdicts only if you give a
    holdout.

    Args:
        model: Any fitted model, pipeline or function of the rows. With None and no `scores`, a LightGBM is
            trained. See docs/models.md#any-model.
        X: The Train rows, as a DataFrame or an array.
        y: Their labels. Kind `model` needs none.
        X_holdout: The Test rows, on which the model must not have trained.
        y_holdout: The labels of the Test rows.
        scores: A model's output for `X`, in place of the model or of its own scores.
        scores_holdout: The same output for `X_holdout`.
        group_column: A column whose value is shared by rows that belong together. No rule uses it, and the
            verdicts allow for the groups.
        label_columns, protected_columns, class_labels, missing_value: As in `add_model`.
        on_top_of: A `RuleSet` that stays in force. The rules are then those that add most to it.
        improve: A `RuleSet` to make better. The new set's `improvement` lists the changes.
        cache_dir: A folder in which sets are kept, and from which the same question is answered again.
        progress: A function to call with each step's name and the share of the work that is done.
        config: A `RulesConfig` to start from. Settings given as keywords override it.
        settings: Any setting by name, such as `max_rules=3`.

    Returns:
        A `RuleSet`. If it has no rules, its `empty_reason` says why.

    Raises:
        RulewoodError: The model, rows and labels do not fit each other, an argument or setting is wrong, or the
            question has several sets for an answer, and so needs `mine_rules`.

    Example:
        >>> best = extract_rules(None, X_train, y_train, X_holdout=X_test, y_holdout=y_test, max_rules=2)
        >>> [rule.holds_up for rule in best]
        ['holds_up', 'holds_up']
    """
    options = _dataset_options(locals())
    config = with_settings(config, settings)
    if config.kind == "errors":
        raise RulewoodError("extract_rules gives one set, and kind 'errors' has two. Call mine_rules.")
    if isinstance(config.engine, tuple):
        raise RulewoodError("extract_rules runs one engine. Name one, or call mine_rules for several.")
    base = _base_of(on_top_of, improve)
    config = (
        base.with_own_amounts(config) if base else config.model_copy(update={"engine": config.engines[0]})
    )
    config = _with_protection(config, options["protected_columns"], base)
    dataset = build_dataset(model, X, y, config=config, **options)
    if (
        base is None
        and dataset.default_class is None
        and config.target_class is None
        and config.engine not in ALL_CLASS_ENGINES
    ):
        raise RulewoodError(
            f"extract_rules mines one class. Set target_class to one of {listing(dataset.classes)}, "
            "or call mine_rules for all."
        )
    return _mine_and_warn(dataset, config, base, cache_dir, progress).rulesets[0]


@checks_keywords
def mine_rules(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    X_holdout: Any = None,
    y_holdout: Any = None,
    scores: Any = None,
    scores_holdout: Any = None,
    group_column: str | None = None,
    label_columns: Sequence[str] | None = None,
    protected_columns: Sequence[str] | None = None,
    class_labels: Sequence[Label] | None = None,
    missing_value: float | None = None,
    on_top_of: RuleSet | None = None,
    improve: RuleSet | None = None,
    cache_dir: str | Path | None = None,
    progress: Progress | None = None,
    config: RulesConfig | None = None,
    **settings: Unpack[SettingKeywords],
) -> MiningResult:
    """Mine a set for each engine and class, from any fitted model and rows.

    By default the engines are `positive_miner` and `sequential`. Kind `errors` searches one half of the holdout,
    and checks its rules on the other.

    Args:
        model, X, y, X_holdout, y_holdout, scores, scores_holdout, group_column: As in `extract_rules`.
        label_columns, protected_columns, class_labels, missing_value: As in `extract_rules`.
        on_top_of, improve, cache_dir, progress, config, settings: As in `extract_rules`.

    Returns:
        A `MiningResult`.

    Raises:
        RulewoodError: The model, rows and labels do not fit each other, or an argument or setting is wrong.

    Example:
        >>> from rulewood import mine_rules
        >>> result = mine_rules(None, X_train, y_train, X_holdout=X_test, y_holdout=y_test, max_rules=3)
        >>> [ruleset.engine for ruleset in result.rulesets]
        ['positive_miner', 'sequential']
    """
    options = _dataset_options(locals())
    config = with_settings(config, settings)
    if base := _base_of(on_top_of, improve):
        config = base.with_own_amounts(config)
    config = _with_protection(config, options["protected_columns"], base)
    if config.kind == "errors":
        datasets = _error_datasets(model, X, y, config, options)
        cache = None if cache_dir is None else RuleCache(cache_dir)
        mine = partial(mine_dataset, config=of_outcomes(config), base=base, cache=cache, progress=progress)
        return MiningResult.joined([mine(dataset) for dataset in datasets])
    dataset = build_dataset(model, X, y, config=config, **options)
    return _mine_and_warn(dataset, config, base, cache_dir, progress)


def _dataset_options(arguments: dict[str, Any]) -> dict[str, Any]:
    """Pick the keywords of `build_dataset` from a call's arguments. One column name stands for a list of one."""
    options = {name: arguments[name] for name in _DATASET_OPTIONS}
    for name in ("label_columns", "protected_columns"):
        given = arguments[name]
        names = {given} if isinstance(given, str) else set(map(str, () if given is None else given))
        options[name] = sorted(names)
    return options


def _with_protection(config: RulesConfig, names: Sequence[str], base: Base | None) -> RulesConfig:
    """Bar the protected columns from every rule and from our LightGBM."""
    if base and (read := [name for rule in base.ruleset for name in rule.columns if name in names]):
        raise RulewoodError(
            f"The set of {base.purpose} reads {read[0]!r}, which is protected. Take that rule out."
        )
    if names:
        config = config.model_copy(
            update={"exclude_columns": tuple(sorted({*config.exclude_columns, *names}))}
        )
    return config


def _error_datasets(
    model: Any, X: Any, y: Any, config: RulesConfig, options: dict[str, Any]
) -> list[Dataset]:
    if y is None or options.get("X_holdout") is None:
        raise RulewoodError(
            "Kind 'errors' needs labelled rows that the model did not train on. Pass them as X_holdout and "
            "y_holdout, beside X and y."
        )
    has_model = model is not None or options.get("scores") is not None
    # Kind `model` has our LightGBM trained where no model is given.
    reading = config if has_model else config.model_copy(update={"kind": "model"})
    return [*held_out_errors(build_dataset(model, X, y, config=reading, **options), config).values()]


def _base_of(on_top_of: RuleSet | None, improve: RuleSet | None) -> Base | None:
    if (given := one_base(on_top_of, improve)) is None:
        return None
    purpose, ruleset = given
    if not isinstance(ruleset, RuleSet):
        raise RulewoodError(f"{purpose} takes a RuleSet, not a {type(ruleset).__name__}.")
    return Base(purpose, ruleset)


def _mine_and_warn(
    dataset: Dataset,
    config: RulesConfig,
    base: Base | None,
    cache_dir: str | Path | None,
    progress: Progress | None,
) -> MiningResult:
    """Mine, and put a note on each set that uses a leaking column. A workspace warns when a model is added."""
    cache = None if cache_dir is None else RuleCache(cache_dir)
    result = mine_dataset(dataset, config, base=base, cache=cache, progress=progress)
    if not dataset.train.has_labels:
        return result
    used = [{name for rule in ruleset for name in rule.columns} for ruleset in result.rulesets]
    judged = [each.name for each in dataset.features if each.kind != "series"]
    judged = [name for name in judged if any(name in names for names in used)]
    found = find_leakage(dataset.train.frame, judged, dataset.train.labels, dataset.classes)

    def with_warning(ruleset: RuleSet, names: set[str]) -> RuleSet:
        if not (leaking := {name: reason for name, reason in found.items() if name in names}):
            return ruleset
        warning = leakage_warning(leaking, "Train rows", "train the model again without it")
        return replace(ruleset, notes=(Note(warning, "target_leakage"), *ruleset.notes))

    return replace(result, rulesets=tuple(map(with_warning, result.rulesets, used)))
