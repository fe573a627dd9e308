"""The directions of `monotone`: checking those that are given, taking others from Train, and reporting on them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rulewood.arrays import Floats
from rulewood.base_set import Base
from rulewood.config import Direction, RulesConfig
from rulewood.dataset import Dataset
from rulewood.errors import RulewoodError, listing, suggestion
from rulewood.frames.features import Feature
from rulewood.notes import BLANK_HELPS, DIRECTIONS_CHOSEN, UNCONSTRAINED_BASE, Note
from rulewood.rules import Columns, Label, RuleSet
from rulewood.rules.ruleset import fire_rules
from rulewood.rules.text import name_text
from rulewood.scoring.metrics import falling_rates
from rulewood.search.constraints import Constraints

_BINS = 20
_MOST_NAMED = 12


def check_directions(dataset: Dataset, config: RulesConfig, base: Base | None) -> None:
    """Refuse a direction that means nothing for these rows."""
    if not isinstance(config.monotone, dict):
        return
    names, columns = list(dataset.train.frame.columns), Columns.of(dataset.train.frame)
    features = {feature.name: feature for feature in dataset.features}
    for name in config.monotone:
        if name not in names:
            raise RulewoodError(
                f"monotone names {name!r}, which is not a column.{suggestion(name, names)} "
                f"The model's columns are {listing(dataset.feature_names)}."
            )
        if name in features and not _can_rise(features[name], columns):
            raise RulewoodError(
                f"monotone names {name!r}, whose values have no order. Leave it out, or give its labels an "
                "order: by ordered_columns for a file, or as an ordered category in a frame."
            )
    mines_each_class = dataset.default_class is None and config.target_class is None and base is None
    if mines_each_class and set(config.monotone.values()) != {"auto"}:
        raise RulewoodError(
            f"A direction in monotone is about one class. Set target_class to one of {listing(dataset.classes)}."
        )


def constraints_of(
    config: RulesConfig, features: Sequence[Feature], columns: Columns, hit: Floats, weight: Floats
) -> Constraints:
    """Resolve the settings on the Train rows. `hit` is 1 on those with the outcome."""
    directions: dict[str, Direction] = {}
    orders: dict[str, tuple[Label, ...]] = {}
    for feature in features if config.monotone else ():
        name = feature.name
        given = config.monotone.get(name) if isinstance(config.monotone, dict) else "auto"
        if given and _can_rise(feature, columns):
            if order := _order(feature, columns):
                orders[name] = order
            directions[name] = _trend(_values(feature, columns), hit, weight) if given == "auto" else given
    return Constraints(directions, orders, config.missing_never_helps)


def _order(feature: Feature, columns: Columns) -> tuple[Label, ...] | None:
    if feature.kind != "label":
        return None
    is_flag = all(isinstance(label, bool | np.bool_) for label in columns.labels(feature.name)[1])
    return columns.order(feature.name) or ((False, True) if is_flag else None)


def _can_rise(feature: Feature, columns: Columns) -> bool:
    return feature.kind == "number" or _order(feature, columns) is not None


def _values(feature: Feature, columns: Columns) -> Floats:
    if order := _order(feature, columns):
        codes, labels = columns.labels(feature.name)
        place = {label: place for place, label in enumerate(order)}
        return np.array([*(place[label] for label in labels), np.nan])[codes]
    values, marker = columns.numbers(feature.name), feature.marker
    return np.where(marker.mask(values), np.nan, values) if marker and marker.value else values


def _trend(values: Floats, hit: Floats, weight: Floats) -> Direction:
    """The direction of the staircase that explains more of the outcome, from this column alone."""
    known = ~np.isnan(values) & (weight > 0)
    values, hit, weight = values[known], hit[known], weight[known]
    if not hit.any():
        return "up"
    # The positives' own quantiles reach a pocket in the tail.
    shares = np.arange(_BINS) / _BINS
    edges = np.unique([np.quantile(some, shares, method="lower") for some in (values, values[hit > 0])])
    bins = np.searchsorted(edges, values)
    mass, hits = np.bincount(bins, weight).astype(np.float64), np.bincount(bins, weight * hit)
    mass, rates = mass[mass > 0], hits[mass > 0] / mass[mass > 0]
    down, up = falling_rates(rates, mass), falling_rates(rates[::-1], mass[::-1])[::-1]
    return "up" if mass @ up**2 >= mass @ down**2 else "down"


def held_to(ruleset: RuleSet, constraints: Constraints, columns: Columns, base: Base | None) -> RuleSet:
    """Check a finished set against its constraints, and add its directions and what a reader must know of them."""
    if broken := constraints.broken_by(ruleset.with_alternatives):
        raise RulewoodError(
            f"The rules found break the constraints on {listing(broken)}, so they are withheld."
        )
    monotone = ruleset.config.monotone
    asked = monotone if isinstance(monotone, dict) else {}
    used = {name for rule in ruleset.with_alternatives for name in rule.columns}
    directions = {name: way for name, way in constraints.directions.items() if name in used or name in asked}
    notes = []
    if chosen := {name: way for name, way in directions.items() if asked.get(name, "auto") == "auto"}:
        notes.append(Note(_chosen_text(chosen, ruleset), DIRECTIONS_CHOSEN))
    if not constraints.missing_never_helps and (helping := _helping_blanks(ruleset, columns)):
        text = (
            f"A blank in {_named(helping)} can lower a row's score in the {ruleset.engine} set. "
            "The setting missing_never_helps rules that out."
        )
        notes.append(Note(text, BLANK_HELPS))
    if base and (broken := constraints.broken_by(base.ruleset)):
        text = (
            f"Only the new rules are constrained: {base.reference} may move either way on {_named(broken)}."
        )
        notes.append(Note(text, UNCONSTRAINED_BASE))
    return replace(ruleset, directions=directions, notes=(*ruleset.notes, *notes))


def _chosen_text(chosen: dict[str, Direction], ruleset: RuleSet) -> str:
    clauses = [
        f"{way} with {_named(names)}"
        for way in ("up", "down")
        if (names := [name for name in chosen if chosen[name] == way])
    ]
    return (
        f"By the trends on Train, the {ruleset.engine} score for class {ruleset.target_class!r} only goes "
        f"{', and '.join(clauses)}."
    )


def _named(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(map(name_text, names[:_MOST_NAMED])) + (f" and {more} more" if more > 0 else "")


def _helping_blanks(ruleset: RuleSet, columns: Columns) -> list[str]:
    """The columns whose blanking lowers the score of some Train row, or unflags it. The worst comes first."""
    fired = fire_rules(ruleset.rules, columns)
    scores, flags, lowered = ruleset.scores_of(fired), ruleset.flags_of(fired), {}
    for name in dict.fromkeys(name for rule in ruleset for name in rule.columns):
        blanked = fired.copy(order="K")
        for place, rule in enumerate(ruleset):
            if own := [each for each in rule.conditions if name in each.columns]:
                rest = replace(rule, conditions=tuple(each for each in rule.conditions if each not in own))
                blanked[:, place] = all(getattr(each, "missing", False) for each in own) and rest.fires(
                    columns
                )
        helped = (ruleset.scores_of(blanked) < scores) | (flags & ~ruleset.flags_of(blanked))
        lowered[name] = np.count_nonzero(helped)
    return sorted((name for name in lowered if lowered[name]), key=lambda name: -lowered[name])
