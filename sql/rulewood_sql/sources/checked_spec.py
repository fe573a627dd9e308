"""The arguments of `add_model`, with the role that they give each column."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from rulewood.errors import Keyword, RulewoodError, listing, suggestion
from rulewood.frames.align import column_named
from rulewood.frames.orders import check_orders
from rulewood.rules.series import is_series
from rulewood_sql.arguments import AddModelSpec
from rulewood_sql.computed.definitions import HistoryColumn
from rulewood_sql.sources.outputs import above_half
from rulewood_sql.sqltext.parsing import Where
from rulewood_sql.sqltext.targets import condition_labels, looks_like_condition

MODEL_DECISION = "(the model's decision)"
"""The target of a model that came with none."""


@dataclass(frozen=True)
class CheckedSpec(AddModelSpec):
    """The arguments of `add_model`, checked against the data's columns."""

    target: str = MODEL_DECISION
    condition: Where | None = None
    """The target as a condition. `take_in` fills it in, once it knows the columns."""
    time_definition: str | None = None
    """The entry of `derive` that `time_column` names. It is no longer in `derive`, as it is computed first."""
    reading_protected: tuple[str, ...] = ()
    """The entries of `derive` that read a protected column, at any remove. `take_in` fills it in."""
    id_repeats: float | None = None
    """For a sample, the share of all its source's ids that repeat an earlier row's."""
    earlier_history: tuple[HistoryColumn, ...] = ()
    """Columns of the model that has this name now, to keep beside those that the recipe chooses."""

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
        roles |= {name: role for name, role in named.items() if name is not None}
        roles |= dict.fromkeys(self.reading_protected, "computed from a protected column")
        return roles | dict.fromkeys(self.protected_columns, "protected")

    @property
    def keys(self) -> tuple[str | None, ...]:
        return self.id_column, self.group_column, *self.entity_columns

    def labels(self, frame: pd.DataFrame) -> "pd.Series[Any]":
        return frame[self.target] if self.condition is None else condition_labels(self.condition, frame)


def checked_request(request: AddModelSpec, columns: list[str]) -> CheckedSpec:
    """Refuse arguments that clash or name no column, and spell each name as the data does."""
    target = MODEL_DECISION if request.target is None else request.target
    request = CheckedSpec(**{**vars(request), "target": target})
    _check_model_arguments(request)
    _check_split_arguments(request)
    _check_event_arguments(request)
    check_orders(request.ordered_columns)
    if request.time_column is not None and request.time_column in request.derive:
        derive = dict(request.derive)
        request = replace(request, time_definition=derive.pop(request.time_column), derive=derive)
        columns = [*columns, str(request.time_column)]
    request = _with_names_of(request, columns)
    _check_columns(request, columns)
    if request.target == MODEL_DECISION and request.score_column is not None:
        return replace(request, target=above_half(request.score_column))
    return request


def _check_model_arguments(request: CheckedSpec) -> None:
    if request.model is not None and request.model_file is not None:
        raise RulewoodError("Both model and model_file were given. Give one.")
    if not request.has_model:
        if request.target == MODEL_DECISION and request.score_column is None:
            raise RulewoodError(
                "There is nothing to find rules for. Name the labels with ",
                Keyword("target", "COLUMN"),
                ", or give a model to mirror, or its scores with ",
                Keyword("score_column", "COLUMN"),
                ".",
            )
        for argument in ("class_labels", "missing_value"):
            if getattr(request, argument) is not None:
                raise RulewoodError(f"{argument} describes your own model. Give that model, or leave it out.")


def _check_split_arguments(request: CheckedSpec) -> None:
    given = [
        name for name in ("holdout", "split_column", "time_column") if getattr(request, name) is not None
    ]
    if len(given) > 1:
        raise RulewoodError(
            f"{' and '.join(given)} each say which rows are Test. Give one; to keep a column out of the rules, "
            "name it in exclude_columns."
        )
    if request.split_column is None:
        if request.test_value is not None:
            raise RulewoodError(
                "test_value is the mark of the Test rows in split_column. Name that column too."
            )
    elif request.split_column in (request.id_column, request.group_column):
        raise RulewoodError(
            f"{request.split_column!r} is the split column, so it cannot be the id or the group too."
        )


def _check_event_arguments(request: CheckedSpec) -> None:
    if request.event_arguments and request.time_column is None:
        raise RulewoodError(
            f"{request.event_arguments[0]} needs the time of each row. Name it with ",
            Keyword("time_column", "COLUMN"),
            ".",
        )


def _with_names_of(request: CheckedSpec, columns: list[str]) -> CheckedSpec:
    def named(name: str | None) -> str | None:
        return name and column_named(name, columns)

    return replace(
        request,
        target=column_named(request.target, columns),
        id_column=named(request.id_column),
        group_column=named(request.group_column),
        time_column=named(request.time_column),
        split_column=named(request.split_column),
        score_column=named(request.score_column),
        entity_columns=list(dict.fromkeys(column_named(name, columns) for name in request.entity_columns)),
        feature_columns=[column_named(name, columns) for name in request.feature_columns],
        label_columns=[column_named(name, columns) for name in request.label_columns],
        exclude_columns=[column_named(name, columns) for name in request.exclude_columns],
        protected_columns=list(
            dict.fromkeys(column_named(name, columns) for name in request.protected_columns)
        ),
        ordered_columns={
            column_named(name, columns): list(labels) for name, labels in request.ordered_columns.items()
        },
    )


def _check_columns(request: CheckedSpec, columns: list[str]) -> None:
    named: dict[str, Sequence[str | None]] = {
        "target": [] if looks_like_condition(request.target) else request.target_columns,
        "score_column": [request.score_column],
        "id_column": [request.id_column],
        "group_column": [request.group_column],
        "time_column": [request.time_column],
        "entity_columns": request.entity_columns,
        "split_column": [request.split_column],
        "feature_columns": request.feature_columns,
        "label_columns": request.label_columns,
        "exclude_columns": [name for name in request.exclude_columns if name not in request.derive],
        "protected_columns": [name for name in request.protected_columns if name not in request.derive],
        "ordered_columns": list(request.ordered_columns),
    }
    for argument, names in named.items():
        for name in names:
            if name is not None and name not in columns:
                raise RulewoodError(
                    f"{argument} names {name!r}, which is not a column of the data."
                    f"{suggestion(str(name), columns)} Use one of {listing(columns, 30)}."
                )


def check_roles(request: CheckedSpec) -> None:
    roles = request.set_aside
    if request.condition and request.split_column in request.condition.columns:
        raise RulewoodError(f"The target reads {request.split_column!r}, so that cannot split the rows too.")
    if request.target in (*roles, *request.feature_columns, *request.label_columns, *request.ordered_columns):
        raise RulewoodError(f"{request.target!r} is the target, so it can have no other role. Name it once.")
    if request.score_column in {*request.keys, request.time_column, request.split_column} - {None}:
        raise RulewoodError(
            f"{request.score_column!r} is the score column, so it can have no other role. Name it once."
        )
    read_anyway = (request.score_column, request.time_column, *request.entity_columns)
    if clash := [name for name in request.protected_columns if name in read_anyway]:
        raise RulewoodError(
            f"{clash[0]!r} is protected, so it cannot be the score, the time or an entity too. Name it once."
        )
    if request.time_column in request.entity_columns:
        raise RulewoodError(f"{request.time_column!r} is the time column, so it cannot be an entity too.")
    if both := [name for name in request.feature_columns if name in roles]:
        raise RulewoodError(
            f"{both[0]!r} is in feature_columns but is also {roles[both[0]]}. Choose one role."
        )


def check_no_series(request: CheckedSpec, frame: pd.DataFrame) -> None:
    for role in ("target", "id_column", "group_column", "time_column", "split_column"):
        if (name := getattr(request, role)) in frame.columns and is_series(frame[name]):
            raise RulewoodError(
                f"The {role} {name!r} holds lists. Name a column with one value in each cell."
            )
    if lists := [name for name in request.entity_columns if is_series(frame[name])]:
        raise RulewoodError(
            f"The entity {lists[0]!r} holds lists. Name a column with one value in each cell."
        )
