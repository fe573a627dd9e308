"""The computed columns that an export's rules read, as SQL on the user's raw table."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import pyarrow.compute as pc
import sqlglot
from sqlglot import exp

from rulewood.errors import RulewoodError
from rulewood.frames.times import ISO_TIME, unix_unit
from rulewood.rules import InSet, Label, Rule
from rulewood.rules.reading import BooleanReading, TimeReading
from rulewood_sql.computed.definitions import Computed, ComputedColumn, RowColumn
from rulewood_sql.computed.rendering import OWN_PREFIX, with_steps
from rulewood_sql.computed.times import derived_time_sql, unix_time_sql
from rulewood_sql.exports.own_table import OwnTable
from rulewood_sql.sqltext.parsing import Where
from rulewood_sql.sqltext.predicates import condition_expression
from rulewood_sql.sqltext.reading_sql import reading_sql
from rulewood_sql.sqltext.zones import zoned_time_sql
from rulewood_sql.store.model import StoredModel

_ISO_TIME_WITH_ZONE = r"^\s*(\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(\.\d{1,6})?(Z|[-+]\d\d(:\d\d)?))?\s*$"
_HAS_ZONE = (
    "The times in {!r} have a zone, which this {} export cannot read. Add the model with that column in UTC, "
    "without a zone."
)


@dataclass(frozen=True)
class Computing:
    """Some of a model's computed columns, with the table that they are computed from."""

    model: StoredModel
    computed: Computed
    own: OwnTable
    condition: Where | None
    """The target, if it is a condition."""

    def steps(self, table: str) -> str:
        """The WITH clause that adds the computed columns to the table."""
        read = dict.fromkeys(name for column in self.computed.columns for name in column.reads)
        names = {name: self.own.column_names[name] for name in self.computed.names}
        raw = {name: f"{OWN_PREFIX}cell_{at}" for at, name in enumerate(read) if name not in names}
        cells = "".join(f",\n  {self._cell(name)} AS {alias}" for name, alias in raw.items())
        columns = tuple(_renamed(column, names | raw) for column in self.computed.columns)
        return with_steps(
            self.computed.model_copy(update={"columns": columns}),
            f"(SELECT *{cells}\nFROM {table}) AS {OWN_PREFIX}raw",
            self.own.sql,
            time_sql=self._time() if self.computed.history else None,
            positive_sql=self._positive() if self.computed.reads_labels else None,
        )

    def _cell(self, name: str) -> str:
        """A column's cells as the workspace holds them."""
        sql, value = self.own.sql, self.own.value(name)
        if (time := self.model.record.derived_time) and name == time.name:
            if sql.name != "duckdb":
                raise RulewoodError(
                    f"A computed column reads the computed time {name!r}, which is written only for duckdb. "
                    "Export for that, or compute the time in the table itself."
                )
            return f"MAKE_TIMESTAMP({derived_time_sql(time, sql, self._cell)})"
        if isinstance(self.own.readings.get(name), BooleanReading):
            return f"{value} = 1"
        kind = self.model.record.source_columns[name]
        if kind == "TIMESTAMPTZ":
            return self._zoned(name, value)
        if name in self.own.readings:
            return value
        if kind == "DOUBLE":
            return sql.nan_to_null.format(sql.number.format(value))
        if kind == "BIGINT" and not sql.enforces_types:
            # They may have been loaded as text, and a double would round a long id.
            return f"CASE WHEN {value} = CAST({value} AS NUMERIC) THEN CAST({value} AS NUMERIC) END"
        return value

    def _zoned(self, name: str, value: str) -> str:
        columns = (self.model.record.derived_time, *self.computed.columns)
        readers = [each.expression for each in columns if isinstance(each, RowColumn) and name in each.reads]
        if (time := zoned_time_sql(value, readers, self.own.sql)) is None:
            raise RulewoodError(_HAS_ZONE.format(name, self.own.sql.name))
        return time

    def _time(self) -> str:
        sql, name = self.own.sql, str(self.computed.time_column)
        if time := self.model.record.derived_time:
            return derived_time_sql(time, sql, self._cell)
        if self.model.record.source_columns[name] in ("BIGINT", "UBIGINT", "DOUBLE"):
            unit = unix_unit(self.model.frame([name])[name])
            return unix_time_sql(self._cell(name), unit, sql)
        cell, kind = sql.quote(self.own.column_names[name]), self.model.record.source_columns[name]
        if kind == "TIMESTAMP_NS" and sql.name == "duckdb":
            # A cast to microseconds would round.
            return f"EPOCH_NS(CAST({cell} AS TIMESTAMP_NS)) // 1000"
        has_zone = kind == "TIMESTAMPTZ"
        if isinstance(reading := self.own.readings.get(name), TimeReading):
            cell = reading_sql(reading, cell, sql)
        elif kind == "VARCHAR":
            cell = sql.events.time_text.format(f"NULLIF(TRIM({sql.as_text.format(cell)}), '')")
            has_zone = self._text_has_zone(name)
        if (template := sql.events.zoned_microseconds if has_zone else sql.events.microseconds) is None:
            raise RulewoodError(_HAS_ZONE.format(name, sql.name))
        return template.format(cell)

    def _text_has_zone(self, name: str) -> bool:
        cells = self.model.table([name]).column(1).cast("large_string")
        for has_zone, pattern in enumerate((ISO_TIME, _ISO_TIME_WITH_ZONE)):
            if pc.all(pc.match_substring_regex(cells, pattern)).as_py():
                return bool(has_zone)
        raise RulewoodError(
            f"SQL may misread the times in {name!r} as they are written. Add the model with that column as a "
            "timestamp, or as text like 2024-01-31 13:05:00."
        )

    def _positive(self) -> str:
        record, sql = self.model.record, self.own.sql
        if self.condition:
            return self._passes(self.condition)

        def among(is_wanted: Callable[[Label], bool]) -> str:
            labels = InSet(record.target, tuple(filter(is_wanted, record.labels)))
            return condition_expression(labels, self.own.value, sql).sql(sql.name)

        positive = record.positive_label
        return (
            f"CASE WHEN {among(lambda label: label == positive)} THEN 1 "
            f"WHEN {among(lambda label: label != positive)} THEN 0 END"
        )

    def _passes(self, condition: Where) -> str:
        record, sql = self.model.record, self.own.sql
        if any(record.source_columns[name].startswith(("DATE", "TIMESTAMP")) for name in condition.columns):
            raise RulewoodError(
                f"These rules read earlier labels, and the sql export cannot tell them from {record.target!r}. Add "
                "that to the data as a column, and name it as the target."
            )
        texts = (sql.as_text.format(self._cell(name).join("()")) for name in condition.undecided)
        unknown = "".join(f"WHEN COALESCE(TRIM({text}), '') = '' THEN NULL " for text in texts)
        passes, is_positive = (
            self.own.predicate(Rule(condition.conditions, True)),
            bool(record.positive_label),
        )
        return f"CASE {unknown}WHEN {passes} THEN {int(is_positive)} ELSE {int(not is_positive)} END"


def _renamed(column: ComputedColumn, names: Mapping[str, str]) -> ComputedColumn:
    changes: dict[str, object] = {"name": names[column.name]}
    if isinstance(column, RowColumn):
        tree = exp.Paren(this=sqlglot.parse_one(column.expression, read="duckdb"))
        spelled = {name.lower(): names[name] for name in column.reads}
        for node in list(tree.find_all(exp.Column)):
            node.replace(exp.column(spelled[node.name.lower()], quoted=True))
        changes |= {"expression": tree.this.sql("duckdb"), "reads": tuple(spelled.values())}
    else:
        changes["entities"] = tuple(names[name] for name in column.entities)
        changes["column"] = column.column and names[column.column]
    return column.model_copy(update=changes)
