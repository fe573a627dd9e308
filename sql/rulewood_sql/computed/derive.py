"""Reading `derive`: SQL expressions on the row, and the short way to ask for a history column."""

import re
from collections.abc import Collection, Mapping, Sequence

import sqlglot
from sqlglot import exp

from rulewood.errors import Keyword, RulewoodError, listing
from rulewood.rules.sql_checks import NotSql, columns_read, resolved
from rulewood_sql.computed.definitions import WORDINGS, ComputedColumn, HistoryColumn, Measure, RowColumn
from rulewood_sql.computed.durations import parse_duration
from rulewood_sql.computed.rendering import OWN_PREFIX

MAX_COLUMNS = 100
MAX_CHARS = 10_000
_NAME = r'(?:"(?:[^"]|"")+"|[^\s,()"\']+)'
_HISTORY = re.compile(
    rf"(?P<measure>\w+)\s*(?:\(\s*(?P<distinct>distinct\s+)?(?:(?P<column>{_NAME})\s*)?\)\s*|\s)"
    rf"by\s+(?P<entities>{_NAME}(?:\s*,\s*{_NAME})*)(?:\s+over\s+(?P<window>.+))?",
    re.IGNORECASE,
)
_MEASURES: dict[str, Measure] = {name: name for name, words in WORDINGS.items() if "{entity}" in words.name}
_OTHER_NAMES: dict[str, Measure] = {"avg": "mean", "maximum": "max", "count_distinct": "distinct"}


def parse_derive(
    derive: Mapping[str, str],
    columns: Sequence[str],
    *,
    target_columns: Collection[str] = (),
    score_column: str | None = None,
    time_column: str | None = None,
    label_delay: int | None = None,
) -> tuple[ComputedColumn, ...]:
    """Check each definition, which may read the table's `columns` and the definitions before it.

    None may read the `target_columns` or the `score_column`. Raises RulewoodError with the name and the reason.
    """
    if len(derive) > MAX_COLUMNS:
        raise RulewoodError(f"derive has {len(derive):,} columns, and takes at most {MAX_COLUMNS}.")
    known = [str(name) for name in columns]
    parsed: list[ComputedColumn] = []
    for name, text in derive.items():
        if not name.strip() or name.lower().startswith(OWN_PREFIX):
            raise RulewoodError(f"derive cannot name a column {name!r}. Choose another name.")
        if name.lower() in map(str.lower, known):
            raise RulewoodError(f"derive names {name!r}, which is already a column. Choose another name.")
        try:
            column = _column(name, text.strip(), known)
            if score_column in column.reads:
                raise RulewoodError(f"reads the score column {score_column!r}, which no rule may use.")
            _check_inputs(column, target_columns, time_column, label_delay)
        except RulewoodError as error:
            raise RulewoodError(f"derive's {name!r} ", *error.parts) from None
        except RecursionError:
            raise RulewoodError(f"derive's {name!r} is nested too deeply. Split it in two.") from None
        parsed.append(column)
        known.append(name)
    return tuple(parsed)


def _column(name: str, text: str, known: list[str]) -> ComputedColumn:
    if len(text) > MAX_CHARS or "\0" in text:
        raise RulewoodError(f"holds a NUL, or is over {MAX_CHARS:,} characters long.")
    if found := _HISTORY.fullmatch(text):
        return _history_column(name, found, known)
    # The user's own text first, for errors in the user's words; then the text that will run.
    try:
        columns_read(text)
    except NotSql as error:
        raise RulewoodError(
            f"is neither a SQL expression nor history such as 'sum(amount) by card over 7d': {error.reason}"
        ) from None
    expression = _with_safe_division(text)
    reads = dict.fromkeys(resolved(each.name, known) for each in columns_read(expression))
    if not reads:
        raise RulewoodError("reads no column. Put a column's name in double quotes, and text in single ones.")
    return RowColumn(name=name, expression=expression, reads=tuple(reads))


def _check_inputs(
    column: ComputedColumn, targets: Collection[str], time_column: str | None, label_delay: int | None
) -> None:
    if read := [name for name in column.reads if name in targets]:
        raise RulewoodError(
            f"reads the target {read[0]!r}, which is not known when a rule runs. For earlier labels, give ",
            Keyword("label_delay", "7d"),
            " and write for example 'label_rate by card over 30d'.",
        )
    if isinstance(column, HistoryColumn) and time_column is None:
        raise RulewoodError("reads earlier rows, so it needs ", Keyword("time_column", "..."), ".")
    if isinstance(column, HistoryColumn) and column.reads_labels and label_delay is None:
        raise RulewoodError(
            "reads earlier labels. Say how long one takes to be known, as in ",
            Keyword("label_delay", "7d"),
            ".",
        )


def _history_column(name: str, found: re.Match[str], known: list[str]) -> HistoryColumn:
    word = found["measure"].lower() + ("_distinct" if found["distinct"] else "")
    if (measure := (_MEASURES | _OTHER_NAMES).get(word)) is None:
        raise RulewoodError(f"asks for the measure {word!r}. Use {listing(_MEASURES, len(_MEASURES))}.")
    column = None if found["column"] in (None, "*") else resolved(_unquoted(found["column"]), known)
    if (column is None) == ("{column}" in WORDINGS[measure].name):
        call = measure if column else f"{measure}(COLUMN)"
        raise RulewoodError(f"should be written '{call} by {found['entities']} over 7d'.")
    window = parse_duration(found["window"], "has a window that cannot be read:") if found["window"] else None
    if window == 0:
        raise RulewoodError("has a window of no length. Leave out 'over' to read all the past.")
    entities = dict.fromkeys(
        resolved(_unquoted(each), known) for each in re.findall(_NAME, found["entities"])
    )
    return HistoryColumn(name=name, measure=measure, entities=tuple(entities), window=window, column=column)


def _unquoted(name: str) -> str:
    return name[1:-1].replace('""', '"') if name.startswith('"') else name


def _with_safe_division(text: str) -> str:
    """Make a division by zero missing, where engines would give infinity or an error."""
    try:
        tree = sqlglot.parse_one(text, read="duckdb")
    except sqlglot.errors.SqlglotError:
        raise RulewoodError("is not an expression that can be exported. Write it more plainly.") from None
    tree = exp.Paren(this=tree)
    # Whole numbers with gaps are held as doubles, of which DuckDB's // would keep the fraction.
    for whole in reversed(list(tree.find_all(exp.IntDiv))):
        quotient = exp.Div(this=whole.this, expression=whole.expression)
        whole.replace(exp.Anonymous(this="TRUNC", expressions=[quotient]))
    for division in list(tree.find_all(exp.Div)):
        divisor = division.expression
        if not isinstance(divisor, exp.Nullif) and not (divisor.is_number and float(divisor.to_py())):
            division.set("expression", exp.Nullif(this=divisor, expression=exp.Literal.number(0)))
    return str(tree.this.sql("duckdb", comments=False))
