"""Computed columns as one SELECT over the raw table."""

from collections.abc import Sequence

from rulewood.errors import RulewoodError
from rulewood_sql.computed.definitions import Computed, ComputedColumn, HistoryColumn, RowColumn
from rulewood_sql.computed.durations import DAY, HOUR, MICROSECONDS, MINUTE
from rulewood_sql.computed.row_sql import row_sql
from rulewood_sql.sqltext.dialects import Dialect, dialect_named

OWN_PREFIX = "_rw_"
"""Starts the names of the working columns."""
COMPUTED = f"{OWN_PREFIX}computed"
LARGEST_SUMMED = 9e12
"""Values are summed as 64-bit counts of millionths, which is exact in any order."""
_TIME, _LABEL = f"{OWN_PREFIX}time", f"{OWN_PREFIX}label"


def select_sql(
    computed: Computed,
    table_sql: str,
    dialect: Dialect | str,
    *,
    time_sql: str | None = None,
    positive_sql: str | None = None,
    column_names: Sequence[str] | None = None,
) -> str:
    """Write a SELECT of the table's `column_names`, then the computed columns.

    `time_sql` gives a row's time as whole microseconds since 1970. `positive_sql` gives 1 or true,
    0 or false, or NULL for an unknown label. Without `column_names`, all of the table's columns are kept,
    and so are working columns whose names start with OWN_PREFIX.
    """
    dialect = dialect_named(dialect) if isinstance(dialect, str) else dialect
    kept = (
        ["*"] if column_names is None else map(dialect.quote, dict.fromkeys([*column_names, *computed.names]))
    )
    steps = with_steps(computed, table_sql, dialect, time_sql, positive_sql)
    return f"{steps}\nSELECT {', '.join(kept)} FROM {COMPUTED}"


def with_steps(
    computed: Computed, table_sql: str, dialect: Dialect, time_sql: str | None, positive_sql: str | None
) -> str:
    """A WITH clause whose last step, COMPUTED, has the table's columns, the computed ones and working columns.

    The steps follow one another, since SQLite cannot parse more than about a dozen nested SELECTs.
    """
    layers = [_time_and_label(computed, time_sql, positive_sql)]
    for number, columns in enumerate(_stages(computed)):
        stage = _Stage(f"{OWN_PREFIX}{number}_", dialect, computed.label_delay)
        results = {stage.sql(column) + f" AS {dialect.quote(column.name)}": None for column in columns}
        layers += [_aliased(stage.inputs), _aliased(stage.aggregates), list(results)]
    source, steps = table_sql, []
    for number, layer in enumerate(filter(None, layers)):
        added, name = ",\n  ".join(layer), f"{OWN_PREFIX}step_{number}"
        steps.append(f"{name} AS (SELECT *,\n  {added}\nFROM {source}{dialect.events.step_end})")
        source = name
    return "WITH " + ",\n".join([*steps, f"{COMPUTED} AS (SELECT * FROM {source})"])


def _time_and_label(computed: Computed, time_sql: str | None, positive_sql: str | None) -> list[str]:
    if not computed.history:
        return []
    if time_sql is None:
        raise RulewoodError("History columns need the time of each row.")
    time = f"CAST({time_sql} AS BIGINT) AS {_TIME}"
    if not computed.reads_labels:
        return [time]
    if positive_sql is None or computed.label_delay is None:
        raise RulewoodError("Label history needs the labels, and label_delay.")
    return [time, f"CAST({positive_sql} AS INTEGER) AS {_LABEL}"]


def _stages(computed: Computed) -> list[list[ComputedColumn]]:
    """Group the columns so that each reads only those of earlier groups."""
    depths: dict[str, int] = {}
    for column in computed.columns:
        depths[column.name] = 1 + max((depths.get(name, 0) for name in column.reads), default=0)
    return [
        [column for column in computed.columns if depths[column.name] == depth]
        for depth in sorted(set(depths.values()))
    ]


def _aliased(names: dict[str, str]) -> list[str]:
    return [f"{sql} AS {name}" for sql, name in names.items()]


class _Stage:
    """Writes columns, and collects the cleaned inputs and the window aggregates that they share."""

    def __init__(self, prefix: str, dialect: Dialect, label_delay: int | None) -> None:
        self.prefix, self.dialect, self.label_delay = prefix, dialect, label_delay or 0
        self.inputs: dict[str, str] = {}
        self.aggregates: dict[str, str] = {}

    def sql(self, column: ComputedColumn) -> str:
        if isinstance(column, RowColumn):
            return row_sql(column, self.dialect)
        day = DAY * MICROSECONDS
        remainder = self.dialect.events.remainder.format
        since_midnight = remainder(f"({remainder(_TIME, day)} + {day})", day)
        if column.measure == "hour":
            return f"CAST(FLOOR({self._in_units(since_midnight, HOUR)}) AS INTEGER)"
        if column.measure == "weekday":
            days = f"CAST({self._in_units(f'{_TIME} - {since_midnight}', DAY)} AS INTEGER)"
            # 1970 began on a Thursday.
            return remainder(f"({remainder(days, 7)} + 10)", 7) + " + 1"
        known = " AND ".join(f"{each} IS NOT NULL" for each in (_TIME, *map(self._key, column.entities)))
        measure = self._of_labels(column) if column.reads_labels else self._of_events(column)
        return f"CASE WHEN {known} THEN {measure} END"

    def _of_events(self, column: HistoryColumn) -> str:
        match column.measure:
            case "count":
                return self._over("COUNT(*)", column)
            case "sum":
                return f"COALESCE({self._sum(self._millionths(column), column)}, 0) / 1e6"
            case "mean":
                return self._mean(self._millionths(column), column)
            case "max":
                return self._over(f"MAX({self._number(column)})", column)
            case "over_mean":
                return f"{self._number(column)} / NULLIF({self._mean(self._millionths(column), column)}, 0)"
            case "time_since":
                return self._in_units(f"{_TIME} - {self._over(f'MAX({_TIME})', column)}", MINUTE)
            case "first_seen":
                first = self._over(f"MIN({_TIME})", column)
                return self._in_units(f"{_TIME} - COALESCE({first}, {_TIME})", DAY)
            case _:
                return self._distinct(column)

    def _of_labels(self, column: HistoryColumn) -> str:
        def positives() -> str:
            return self._over(f"COUNT(NULLIF({_LABEL}, 0))", column)

        def latest(label: int) -> str:
            return self._over(f"MAX(CASE WHEN {_LABEL} = {label} THEN {_TIME} END)", column)

        match column.measure:
            case "label_count":
                return positives()
            case "label_rate":
                known = self._over(f"COUNT({_LABEL})", column)
                return f"{self.dialect.as_double(positives())} / NULLIF({known}, 0)"
            case "last_label":
                # Of labels with the same time, a positive counts as the last.
                is_positive = f"{latest(1)} >= COALESCE({latest(0)}, {latest(1)})"
                return f"CASE WHEN {is_positive} THEN 1 WHEN {latest(0)} IS NOT NULL THEN 0 END"
            case "time_since_positive" | "time_since_negative":
                return self._in_units(
                    f"{_TIME} - {latest(int(column.measure == 'time_since_positive'))}", DAY
                )
            case _:
                negatives = f"CASE WHEN {_LABEL} = 0 THEN {self._millionths(column)} END"
                return f"{self._number(column)} / NULLIF({self._mean(negatives, column)}, 0)"

    def _distinct(self, column: HistoryColumn) -> str:
        events, key = self.dialect.events, self._key(str(column.column))
        return events.distinct.format(self._over(events.gather.format(key), column))

    def _over(self, aggregate: str, column: HistoryColumn) -> str:
        """Name the aggregate over the entity's window, which always ends before the row's own time."""
        delay = self.label_delay * MICROSECONDS if column.reads_labels else 0
        start = "UNBOUNDED" if column.window is None else delay + column.window * MICROSECONDS
        window = (
            f"PARTITION BY {', '.join(map(self._key, column.entities))}"
            f"{self.dialect.events.by_time.format(_TIME)} "
            f"RANGE BETWEEN {start} PRECEDING AND {max(delay, 1)} PRECEDING"
        )
        name = f"{self.prefix}past_{len(self.aggregates)}"
        return self.aggregates.setdefault(f"{aggregate} OVER ({window})", name)

    def _input(self, sql: str) -> str:
        return self.inputs.setdefault(sql, f"{self.prefix}input_{len(self.inputs)}")

    def _key(self, name: str) -> str:
        """An entity, or NULL for blank text and NaN."""
        cell = self.dialect.quote(name)
        text, key = self.dialect.as_text.format(cell), self.dialect.events.key.format(cell)
        is_nan = self.dialect.holds_nan.format(cell)
        return self._input(f"CASE WHEN TRIM({text}) <> '' AND NOT {is_nan} THEN {key} END")

    def _finite(self, column: HistoryColumn) -> str:
        number = self.dialect.number.format(self.dialect.quote(str(column.column)))
        # In no engine is NaN less than infinity.
        return f"CASE WHEN ABS({number}) < {self.dialect.double(float('inf'))} THEN {number} END"

    def _number(self, column: HistoryColumn) -> str:
        return self._input(self._finite(column))

    def _millionths(self, column: HistoryColumn) -> str:
        whole = f"CAST(FLOOR({self._finite(column)} * 1e6 + 5e-1) AS BIGINT)"
        return self._input(self.dialect.events.summed.format(whole))

    def _sum(self, millionths: str, column: HistoryColumn) -> str:
        return self.dialect.as_double(self._over(f"SUM({millionths})", column))

    def _mean(self, millionths: str, column: HistoryColumn) -> str:
        count = self._over(f"COUNT({millionths})", column)
        return f"{self._sum(millionths, column)} / NULLIF({count}, 0) / 1e6"

    def _in_units(self, microseconds: str, seconds: int) -> str:
        return f"{self.dialect.as_double(microseconds)} / {seconds}e6"
