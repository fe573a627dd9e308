"""The value and weight columns of a stored model, which must not give the outcome away to its rules."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from rulewood.config import RulesConfig
from rulewood.errors import Keyword, RulewoodError
from rulewood.frames.targets import NO_LABEL
from rulewood.rules import Columns, RuleSet
from rulewood_sql.store.catalog import KindRecord

if TYPE_CHECKING:
    from rulewood.dataset import Dataset


def amount_columns(config: RulesConfig) -> dict[str, str]:
    """The columns that the config names, by setting."""
    return config.value.model_dump(include={"value_column", "weight_column"}, exclude_none=True)


def refuse_telltale_amounts(dataset: "Dataset", config: RulesConfig, source: KindRecord) -> None:
    """A loss that only frauds have, or a sampling weight per class, leaves our model nothing else to learn."""
    labels = dataset.train.labels
    for setting, name in amount_columns(config).items():
        if source.trees != "own" or name not in source.features:
            continue
        amounts = np.nan_to_num(Columns(dataset.train.frame).numbers(name))
        for code, label in enumerate(dataset.classes):
            inside, outside = amounts[labels == code], amounts[(labels != code) & (labels != NO_LABEL)]
            if (
                len(inside)
                and len(outside)
                and outside.min() == outside.max()
                and np.mean(inside != outside[0]) > 0.5
            ):
                raise RulewoodError(
                    f"{setting} {name!r} gives the outcome away: it has one value, or none, on every Train row "
                    f"that is not {label!r}, and the model was trained on it. Add the model again with ",
                    Keyword("exclude_columns", [name]),
                    " and ",
                    Keyword("replace"),
                    f". It can then still be the {setting}.",
                )


def amount_notes(rulesets: Sequence[RuleSet], source: KindRecord) -> list[str]:
    notes = []
    for setting, name in amount_columns(rulesets[0].config).items():
        used = any(name in rule.columns for ruleset in rulesets for rule in ruleset.with_alternatives)
        if used or (source.trees == "own" and name in source.features):
            users = "rules use" if used else "no rule uses"
            notes.append(
                f"The {setting} {name!r} is also a feature of the model, and {users} it. "
                "If it is known only after the outcome, add the model again with it in exclude_columns."
            )
    return notes
