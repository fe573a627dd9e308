"""The arguments of `add_model`, with the role that they give each column."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from rulewood_sql.arguments import AddModelSpec
from rulewood_sql.sources.outputs import above_half
from rulewood_sql.sqltext.parsing import Where
from rulewood_sql.sqltext.targets import condition_labels

MODEL_DECISION = "(the model's decision)"
"""The target of a model that came with none."""


@dataclass(frozen=True)
class CheckedSpec(AddModelSpec):
    """The arguments of `add_model`, checked against the data's columns."""

    target: str = MODEL_DECISION
    condition: Where | None = None
    """The target as a condition. `take_in` fills it in, once it knows the columns."""

    @property
    def has_model(self) -> bool:
        return self.model is not None or self.model_file is not None

    @property
    def has_labels(self) -> bool:
        """False when the target only says what the model decides."""
        cuts_score = self.condition is not None and set(self.condition.columns) == {self.score_column}
        return self.target != MODEL_DECISION and not cuts_score

    @property
    def cuts_at_half(self) -> bool:
        return self.score_column is not None and self.target == above_half(self.score_column)

    @property
    def target_columns(self) -> tuple[str, ...]:
        if self.condition:
            return tuple(self.condition.columns)
        return () if self.target == MODEL_DECISION else (self.target,)

    @property
    def set_aside(self) -> dict[str, str]:
        """The columns that the user keeps out of every rule, each with its role."""
        roles = dict.fromkeys(self.exclude_columns, "excluded")
        roles |= dict.fromkeys(self.condition.columns if self.condition else (), "read by the target")
        roles |= dict.fromkeys(self.entity_columns, "an entity column")
        named = {
            self.group_column: "the group column",
            self.id_column: "the id column",
            self.time_column: "the time column",
            self.split_column: "the split column",
            self.score_column: "the score column",
        }
        return roles | {name: role for name, role in named.items() if name is not None}

    @property
    def keys(self) -> tuple[str | None, ...]:
        return self.id_column, self.group_column, *self.entity_columns

    def labels(self, frame: pd.DataFrame) -> "pd.Series[Any]":
        return frame[self.target] if self.condition is None else condition_labels(self.condition, frame)
