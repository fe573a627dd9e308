"""The settings that `mine` and `rules` both take as options."""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from rulewood.errors import RulewoodError

if TYPE_CHECKING:
    from rulewood.config import RulesConfig

EngineOption = Annotated[
    list[str] | None, Option(metavar="NAME", help="An engine; may be repeated. Default: all.")
]
ClassOption = Annotated[str | None, Option("--class", help="The class to find rules for.")]
MaxRulesOption = Annotated[int | None, Option(help="In each rule set.")]
MaxConditionsOption = Annotated[int | None, Option(help="In each rule.")]
ExcludeOption = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="A column that no rule may use; may be repeated.")
]
MonotoneOption = Annotated[
    list[str] | None,
    Option(
        metavar="COLUMN=up|down|auto",
        help="How the score may move as a column rises; may be repeated. Or auto, for all columns.",
    ),
]
BudgetOption = Annotated[
    float | None, Option(help="The most Train rows that a set may flag: a share such as 0.02, or a count.")
]
PerDayOption = Annotated[float | None, Option(help="The most rows to flag in a day; needs a time column.")]
FalseRateOption = Annotated[float | None, Option(help="The largest share of the Train negatives to flag.")]
SettingsOption = Annotated[
    list[str] | None,
    Option("--set", metavar="NAME=VALUE", help="Any other setting, as JSON or else text; may be repeated."),
]

_AS_GIVEN = (
    "kind",
    "target_class",
    "max_rules",
    "max_conditions",
    "value_column",
    "alert_budget",
    "alerts_per_day",
    "max_false_positive_rate",
)


def config_of(options: Mapping[str, Any]) -> "RulesConfig":
    """Gather the settings from a command's parameters, by name."""
    from rulewood_server.runtime.validation import rules_config

    engines = options["engine"] or []
    common = {name: options[name] for name in _AS_GIVEN} | {
        "engine": engines[0] if len(engines) == 1 else engines or None,
        "exclude_columns": options["exclude"] or None,
        "monotone": _directions(options["monotone"] or []),
    }
    return rules_config(common, dict(map(_setting, options["settings"] or ())))


def _directions(assignments: list[str]) -> str | dict[str, str] | None:
    if assignments == ["auto"]:
        return "auto"
    directions: dict[str, str] = {}
    for assignment in assignments:
        name, equals, direction = (part.strip() for part in assignment.rpartition("="))
        if not equals:
            raise RulewoodError(
                f"--monotone takes COLUMN=DIRECTION, such as debt=up, or auto alone, but got {assignment!r}."
            )
        if directions.setdefault(name, direction) != direction:
            raise RulewoodError(f"--monotone gives {name!r} two directions. Give it one.")
    return directions or None


def _setting(assignment: str) -> tuple[str, Any]:
    name, equals, value = assignment.partition("=")
    if not equals:
        raise RulewoodError(f"--set takes NAME=VALUE, such as min_support=50, but got {assignment!r}.")
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value
