"""What a validator asks of a set besides its rules: the data, the reasons given, the calibration and the settings."""

import json
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, cast

from rulewood.config import GROUP_OF, Engine, RulesConfig
from rulewood.rules import Columns, RuleSet
from rulewood.rules.numbers import ScoreBand
from rulewood.rules.reasons import Reason

HELD_OUT = {
    "provided": "Test rows were given by the user.",
    "split": "Test rows were split off here, and neither the search nor its model saw them.",
    "split_model_may_have_seen": "Test rows were split off here, but the model may have trained on them.",
    "none": "There are no Test rows.",
}
ROUTES = {
    "model_trees": "The search starts from the splits of the model that was given.",
    "fitted_to_scores": "The search starts from the splits of a LightGBM fitted to the model's Train scores.",
    "fitted_to_labels": "The search starts from the splits of a LightGBM fitted to the Train labels.",
}


@dataclass(frozen=True)
class ReasonCounts:
    """How often each reason is given to the rows that a set flags."""

    flagged: int
    first: Counter[Reason]
    anywhere: Counter[Reason]


@dataclass(frozen=True)
class DataUsed:
    """What only the holder of the rows can say."""

    facts: Mapping[str, str] = field(default_factory=dict)
    left_out: Mapping[str, str] = field(default_factory=dict)
    """The reason, by column."""
    reasons: Mapping[str, ReasonCounts] = field(default_factory=dict)
    """By ruleset_id, on the Test rows."""


def gives_reasons(ruleset: RuleSet) -> bool:
    """Whether it decides on one class of the model's own rows, so that a flagged row is owed its reasons."""
    return not (ruleset.covers_all_classes or ruleset.scope) and bool(ruleset.possible_reasons)


def count_reasons(ruleset: RuleSet, rows: Any) -> ReasonCounts:
    columns = Columns.of(rows, ruleset.feature_columns, ruleset.number_formats)
    given = ruleset.reasons(columns.take(ruleset.flags(columns).nonzero()[0]))
    return ReasonCounts(
        len(given),
        Counter(reasons[0] for reasons in given if reasons),
        Counter(reason for reasons in given for reason in reasons),
    )


def reasons_in_order(ruleset: RuleSet, counts: ReasonCounts | None) -> list[Reason]:
    """List every reason, and first those that are most often the first."""
    return sorted(ruleset.possible_reasons, key=lambda reason: -counts.first[reason] if counts else 0)


def free_columns(ruleset: RuleSet) -> list[str]:
    """List the columns that rules read and that are held to no direction."""
    read = dict.fromkeys(name for rule in ruleset for name in rule.columns)
    return [name for name in read if name not in ruleset.directions]


def score_range(ruleset: RuleSet, band: ScoreBand) -> str:
    """Write a band's scores, on the lender's scale if there is one."""
    low, high = sorted(map(ruleset.scale.scaled if ruleset.scale else int, (band.low, band.high)))
    return str(low) if low == high else f"{low} to {high}"


def calibration_top(bands: list[ScoreBand]) -> float:
    """Choose where both axes of the calibration chart end, so that a rare class is not lost in one corner."""
    highest = max(max(band.probability or 0, band.metrics.precision_upper or 0) for band in bands)
    step = 10.0 ** math.floor(math.log10(highest or 1))
    return min(1.0, max(1, math.ceil(highest / step)) * step)


def settings(ruleset: RuleSet) -> list[tuple[str, str, bool]]:
    """List each setting that can shape the set, its value as JSON, and whether it differs from the default."""
    defaults = dict(_flat(RulesConfig().settings_of(ruleset.engine)))
    # Mining fills this one in.
    defaults["max_rules"] = RulesConfig().most_rules(cast(Engine, ruleset.engine))
    listed = [
        (name, json.dumps(value, ensure_ascii=False), value not in (None, defaults.get(name)))
        for name, value in _flat(ruleset.config.settings_of(ruleset.engine))
    ]
    return sorted(listed, key=lambda each: (not each[2], each[0]))


def _flat(grouped: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in grouped.items():
        yield from value.items() if name in GROUP_OF.values() else [(name, value)]
