"""Computed columns as typed data: what each reads, how far back it looks, and how it is said."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from pydantic import BaseModel

from rulewood_sql.computed.durations import duration_words, in_largest_unit, short_duration

Measure = Literal[
    "count",
    "sum",
    "mean",
    "max",
    "distinct",
    "over_mean",
    "time_since",
    "first_seen",
    "label_count",
    "label_rate",
    "last_label",
    "time_since_positive",
    "time_since_negative",
    "over_negative_mean",
    "hour",
    "weekday",
]


class Wording(NamedTuple):
    """Templates of a measure's column name, its sentence, and what a missing value means."""

    name: str
    sentence: str
    missing: str = "no {entity} or no time"
    reads_labels: bool = False


_NO_VALUE = "no earlier {column}{within}"
_NO_LABEL = "no known label{within}"
WORDINGS: dict[Measure, Wording] = {
    "count": Wording("{entity}_count", "number of this {entity}'s earlier events{within}"),
    "sum": Wording("{entity}_{column}_sum", "total {column} of this {entity}'s earlier events{within}"),
    "mean": Wording("{entity}_{column}_mean", "this {entity}'s {long} mean {column}", _NO_VALUE),
    "max": Wording("{entity}_{column}_max", "this {entity}'s {long} highest {column}", _NO_VALUE),
    "distinct": Wording(
        "{entity}_distinct_{column}",
        "number of different {column} values in this {entity}'s earlier events{within}",
    ),
    "over_mean": Wording(
        "{column}_over_{entity}_mean",
        "{column} over this {entity}'s {long} mean",
        "no {column}, or no earlier mean to compare it with",
    ),
    "time_since": Wording(
        "{entity}_minutes_since_last",
        "minutes since this {entity}'s last event{within}",
        "no earlier event{within}",
    ),
    "first_seen": Wording(
        "{entity}_days_since_first", "days since this {entity} was first seen{within} (0 if it is new)"
    ),
    "label_count": Wording(
        "{entity}_positives", "number of this {entity}'s known positives{within}", reads_labels=True
    ),
    "label_rate": Wording(
        "{entity}_positive_rate",
        "share of positives in this {entity}'s known labels{within}",
        _NO_LABEL,
        True,
    ),
    "last_label": Wording(
        "{entity}_last_label", "this {entity}'s last known label{within} (1 is positive)", _NO_LABEL, True
    ),
    "time_since_positive": Wording(
        "{entity}_days_since_positive",
        "days since this {entity}'s last known positive{within}",
        "no known positive{within}",
        True,
    ),
    "time_since_negative": Wording(
        "{entity}_days_since_negative",
        "days since this {entity}'s last known negative{within}",
        "no known negative{within}",
        True,
    ),
    "over_negative_mean": Wording(
        "{column}_over_{entity}_negative_mean",
        "{column} over the mean of this {entity}'s known negatives{within}",
        "no {column}, or no known negative to compare it with",
        True,
    ),
    "hour": Wording("hour_of_day", "hour of the day (0 to 23)", "no time"),
    "weekday": Wording("day_of_week", "day of the week (1 is Monday, 7 is Sunday)", "no time"),
}
CALENDAR_MEASURES = ("hour", "weekday")


class RowColumn(BaseModel, frozen=True, defer_build=True):
    """A column computed from its own row."""

    kind: Literal["row"] = "row"
    name: str
    expression: str
    """In DuckDB's SQL, as `parse_derive` checked it."""
    reads: tuple[str, ...]

    @property
    def sentence(self) -> str:
        return self.expression

    @property
    def missing_words(self) -> str:
        return "missing"


class HistoryColumn(BaseModel, frozen=True, defer_build=True):
    """A column computed from the row's time and the strictly earlier rows of its entity."""

    kind: Literal["history"] = "history"
    name: str
    measure: Measure
    entities: tuple[str, ...] = ()
    """Rows share a history if they agree on all of these. Empty for the hour and the weekday."""
    window: int | None = None
    """In seconds; None is all the past. A window of labels ends `label_delay` before the row."""
    column: str | None = None

    @classmethod
    def named(
        cls,
        measure: Measure,
        entities: tuple[str, ...] = (),
        window: int | None = None,
        column: str | None = None,
    ) -> "HistoryColumn":
        """Make a column under its usual name, such as `amount_over_card_mean_30d`."""
        name = WORDINGS[measure].name.format(entity="_".join(entities), column=column)
        name += f"_{short_duration(window)}" if window else ""
        return cls(name=name, measure=measure, entities=entities, window=window, column=column)

    @property
    def reads(self) -> tuple[str, ...]:
        """Beside the time and the labels."""
        return self.entities if self.column is None else (*self.entities, self.column)

    @property
    def reads_labels(self) -> bool:
        return WORDINGS[self.measure].reads_labels

    @property
    def sentence(self) -> str:
        return self._filled(WORDINGS[self.measure].sentence)

    @property
    def missing_words(self) -> str:
        """What a missing value means, such as "no earlier event"."""
        return self._filled(WORDINGS[self.measure].missing)

    def _filled(self, template: str) -> str:
        within, long = "", "all-time"
        if self.window:
            span = duration_words(self.window).removeprefix("1 ")
            within = f" in the last {span}" + (" of known labels" if self.reads_labels else "")
            long = "{}-{}".format(*in_largest_unit(self.window))
        template = template.replace("known labels{within}", "labels{within}") if within else template
        return template.format(
            entity=" and ".join(self.entities), column=self.column, within=within, long=long
        )


ComputedColumn = RowColumn | HistoryColumn


class Computed(BaseModel, frozen=True, defer_build=True):
    """A table's computed columns. Each may read those before it."""

    time_column: str | None = None
    label_delay: int | None = None
    """In seconds. A label is known once it is this old."""
    columns: tuple[ComputedColumn, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @property
    def history(self) -> tuple[HistoryColumn, ...]:
        return tuple(column for column in self.columns if isinstance(column, HistoryColumn))

    @property
    def reads_labels(self) -> bool:
        return any(column.reads_labels for column in self.history)

    def needed_by(self, names: Iterable[str]) -> "Computed":
        """Keep the columns among `names`, and those that they read."""
        needed = set(names)
        for column in reversed(self.columns):
            if column.name in needed:
                needed.update(column.reads)
        return self.model_copy(update={"columns": tuple(c for c in self.columns if c.name in needed)})

    @property
    def source_columns(self) -> tuple[str, ...]:
        """The table's own columns that are read, with the time if history needs it. Never the target."""
        read = [self.time_column] if self.history and self.time_column else []
        read += [name for column in self.columns for name in column.reads if name not in self.names]
        return tuple(dict.fromkeys(read))

    @property
    def look_back(self) -> int | None:
        """How many seconds before a row can change its columns; None if all the past can."""
        reach: dict[str, int] = {}
        for column in self.columns:
            reach[column.name] = max((reach.get(name, 0) for name in column.reads), default=0)
            if isinstance(column, HistoryColumn) and column.measure not in CALENDAR_MEASURES:
                if column.window is None:
                    return None
                reach[column.name] += column.window + (self.label_delay or 0) * column.reads_labels
        return max(reach.values(), default=0)
