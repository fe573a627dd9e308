"""A `SplitSpec` as SQL that is true of the Test rows, and finding copied rows in a table of any size."""

from collections.abc import Sequence

import pandas as pd

from rulewood.errors import RulewoodError
from rulewood.frames.repeats import copy_groups
from rulewood.frames.split_values import find_test_rows
from rulewood.notes import Note
from rulewood.rules import Columns, Label
from rulewood.text import TEXT
from rulewood_sql.sources.base import SplitSpec
from rulewood_sql.sources.sql_table import SqlTable

SqlSplit = tuple[str, tuple[str, ...]]
"""A condition that is true of the Test rows, and what a reader should know of how they were chosen."""

_MOST_SPLIT_VALUES = 10_000
_TIMES_FOR_MEDIAN = 1_000_000
_ROWS_CHECKED_FOR_COPIES = 50_000


def split_sql(table: SqlTable, spec: SplitSpec) -> SqlSplit:
    if spec.has_holdout:
        return table.is_holdout, ()
    if spec.split_column is not None:
        return _by_values(table, spec.split_column, spec.test_value)
    if spec.time_column is not None:
        return _by_time(table, spec.time_column)
    by_row = table.hash("row_id")
    if spec.group_column is None:
        return f"{by_row} % 2 = 1", ()
    group = table.as_text(table.known(spec.group_column))
    return f"CASE WHEN {group} IS NULL THEN {by_row} ELSE {table.hash(group)} END % 2 = 1", ()


def split_by_copies(table: SqlTable, features: Sequence[str]) -> SqlSplit:
    """Split so that rows that are equal in all the features land on one side."""
    note = (
        "Many rows are copies of others. Copies stay on one side of the split, and count as one in Test "
        "bounds and p-values."
    )
    return f"{table.row_hash(features)} % 2 = 1", (Note(note, "split"),)


def has_copies(table: SqlTable, features: Sequence[str], label_sql: str, among: str, n_rows: int) -> bool:
    """Whether many of the `n_rows` rows that meet `among` are copies, by the test of `copy_groups`.

    A random sample would seldom hold two copies of one row. So rows are drawn by a hash of their cells, which
    brings each with all of its copies, wherever they lie.
    """
    columns = [table.column(name) for name in features]
    step = n_rows // _ROWS_CHECKED_FOR_COPIES + 1
    found = table.fetch(
        f"{', '.join(columns)}, {label_sql} AS _label, count(*) AS _score",
        f"WHERE ({among}) AND {table.hash(table.row_hash(features))} % {step} = 0 GROUP BY ALL",
    )
    if found.empty:
        return False
    counts, labels = found.pop("_score").to_numpy(), pd.factorize(found.pop("_label"))[0]
    return copy_groups(Columns(found), list(found.columns), labels, counts, n_rows) is not None


def _by_values(table: SqlTable, name: str, test_value: Label | None) -> SqlSplit:
    value = table.known(name)
    found = table.ask(
        f"{table.as_text(value)}, count(*)",
        f"GROUP BY 1 ORDER BY 1 NULLS LAST LIMIT {_MOST_SPLIT_VALUES + 1}",
    )
    if len(found) > _MOST_SPLIT_VALUES:
        raise RulewoodError(
            f"split_column {name!r} has over {_MOST_SPLIT_VALUES:,} values. Mark rows train or test."
        )
    values = pd.Series([text for text, _ in found], name=name, dtype=TEXT)
    chosen = values[find_test_rows(values, test_value, dict(found).get(None))].tolist()
    note = f"By {name!r}, Test is {', '.join(map(repr, chosen))}; Train is the rest."
    return f"({table.lookup(value, dict.fromkeys(chosen, 1))}) IS NOT NULL", (Note(note, "split"),)


def _by_time(table: SqlTable, name: str) -> SqlSplit:
    time, kind = table.known(name), table.type_of(name)
    if table.is_text(name):
        raise RulewoodError(
            f"time_column {name!r} is text. In a large table, store it as a date, time or number."
        )
    median = table.syntax.median.format(time)
    text = table.syntax.timestamp_text.format(median) if kind == "TIMESTAMP" else table.as_text(median)
    step = table.n_rows // _TIMES_FOR_MEDIAN + 1
    ((middle, has_later),) = table.ask(
        f"{text}, {median} < max({time})", f"WHERE {table.hash('row_id')} % {step} = 0"
    )
    if middle is None:
        raise RulewoodError(f"time_column {name!r} is empty. Name another, or leave it out.")
    sign, words = (">", "after") if has_later else (">=", "from")
    note = f"Test is the rows with {name!r} {words} {middle[:40]}. Rows with no time are Train."
    return f"coalesce({time} {sign} CAST({table.literal(middle)} AS {kind}), false)", (Note(note, "split"),)
