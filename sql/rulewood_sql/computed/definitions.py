"""Computed columns as typed data: what each reads, how far back it looks, and how it is said."""

from collections.abc import Callable, Collection, Iterable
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
    missing: str = "unknown {entity} or time"
    reads_labels: bool = False


_NO_VALUE = "no earlier {column}{within}"
_NO_RATIO = "no {column} to compare"
_NO_LABEL = "no label{within}"
WORDINGS: dict[Measure, Wording] = {
    "count": Wording("{entity}_count", "number of this {entity}'s earlier events{within}"),
    "sum": Wording("{entity}_{column}_sum", "this {entity}'s {long} total {column}"),
    "mean": Wording("{entity}_{column}_mean", "this {entity}'s {long} mean {column}", _NO_VALUE),
    "max": Wording("{entity}_{column}_max", "this {entity}'s {long} highest {column}", _NO_VALUE),
    "distinct": Wording(
        "{entity}_distinct_{column}", "this {entity}'s {long} count of different {column} values"
    ),
    "over_mean": Wording(
        "{column}_over_{entity}_mean", "{column} over this {entity}'s {long} mean", _NO_RATIO
    ),
    "time_since": Wording(
        "{entity}_minutes_since_last", "minutes since this {entity}'s last event", "no earlier event{within}"
    ),
    "first_seen": Wording(
        "{entity}_days_since_first", "days since this {entity}'s first event{within} (0 if new)"
    ),
    "label_count": Wording(
        "{entity}_positives", "number of this {entity}'s positives{within}", reads_labels=True
    ),
    "label_rate": Wording(
        "{entity}_positive_rate", "this {entity}'s share of positives{within}", _NO_LABEL, True
    ),
    "last_label": Wording(
        "{entity}_last_label", "this {entity}'s last label{within} (1 is positive)", _NO_LABEL, True
    ),
    "time_since_positive": Wording(
        "{entity}_days_since_positive",
        "days since this {entity}'s last positive{within}",
        "no positive{within}",
        True,
    ),
    "time_since_negative": Wording(
        "{entity}_days_since_negative",
        "days since this {entity}'s last negative{within}",
        "no negative{within}",
        True,
    ),
    "over_negative_mean": Wording(
        "{column}_over_{entity}_negative_mean",
        "{column} over the mean of this {entity}'s negatives{within}",
        _NO_RATIO,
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

    def in_words(self, template: str, label_delay: int | None, spell: Callable[[str], str] = str) -> str:
        """Fill one of the measure's templates."""
        return template.format(
            entity=" and ".join(map(spell, self.entities)),
            column=spell(self.column or ""),
            within=_period(self.window, (label_delay or 0) * self.reads_labels),
            long="{}-{}".format(*in_largest_unit(self.window)) if self.window else "all-time",
        )


def _period(window: int | None, delay: int) -> str:
    """Such as " in the last 7 days", or " from 2 to 9 days ago" for a window that ends 2 days before the row."""
    if not delay:
        return f" in the last {duration_words(window).removeprefix('1 ')}" if window else ""
    if not window:
        return f" from at least {duration_words(delay)} ago"
    count, unit = in_largest_unit(delay)
    end = count if unit == in_largest_unit(delay + window)[1] else duration_words(delay)
    return f" from {end} to {duration_words(delay + window)} ago"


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

    @property
    def sentences(self) -> dict[str, str]:
        """What each column is, such as "amount over this card's 30-day mean"."""
        return {
            column.name: column.expression
            if isinstance(column, RowColumn)
            else column.in_words(WORDINGS[column.measure].sentence, self.label_delay)
            for column in self.columns
        }

    def missing_words(self, spell: Callable[[str], str] = str) -> dict[str, str]:
        """What each history column's missing value means, such as "no earlier event". `spell` writes names."""
        return {
            column.name: column.in_words(WORDINGS[column.measure].missing, self.label_delay, spell)
            for column in self.history
        }

    def needed_by(self, names: Iterable[str]) -> "Computed":
        """Keep the columns among `names`, and those that they read."""
        needed = set(names)
        for column in reversed(self.columns):
            if column.name in needed:
                needed.update(column.reads)
        return self.model_copy(update={"columns": tuple(c for c in self.columns if c.name in needed)})

    def computed_from(self, names: Iterable[str]) -> list[str]:
        """Name the columns that read any of `names`, at any remove. Of history, only the calendar reads the time."""
        sources, found = set(names), []
        for column in self.columns:
            is_calendar = isinstance(column, HistoryColumn) and column.measure in CALENDAR_MEASURES
            if not sources.isdisjoint([self.time_column] if is_calendar else column.reads):
                sources.add(column.name)
                found.append(column.name)
        return found

    def with_readers(self, names: Collection[str]) -> list[str]:
        """Name the computed columns that are among `names` or read one, in their own order."""
        found = {*names, *self.computed_from(names)}
        return [name for name in self.names if name in found]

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
