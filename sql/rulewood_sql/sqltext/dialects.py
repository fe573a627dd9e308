"""What differs between SQL engines: a small table for each, which fills the leaves of one expression tree.

sqlglot translates syntax, but not what a cast accepts, how NaN compares or how a literal is rounded.
"""

from collections.abc import Callable
from dataclasses import dataclass

from rulewood.errors import RulewoodError, listing, suggestion
from rulewood_sql.sqltext import literals


@dataclass(frozen=True)
class Events:
    """What computed columns need. In each template, `{0}` is a value."""

    microseconds: str
    """Since 1970, of a time without a zone. Like the next, it does not depend on the session's zone."""
    zoned_microseconds: str | None = None
    in_utc: str | None = None
    """A time with a zone, as one whose date parts are those of UTC."""
    time_text: str = "{0}"
    """Text like 2024-01-31T13:05:00, in a form that can be cast to a time."""
    time_type: str | None = "TIMESTAMP"
    """Of a time without a zone. None where times are text."""
    weekday: str | None = None
    """From 1 for Monday."""
    remainder: str = "({0} % {1})"
    summed: str = "{0}"
    """A 64-bit integer in a type whose sum does not overflow."""
    key: str = "{0}"
    """A value of any type, as one that a window can be partitioned by."""
    by_time: str = " ORDER BY {0} NULLS LAST"
    """Follows a window's keys, and keeps rows that have no time out of all other rows' past."""
    gather: str = "ARRAY_AGG({0})"
    """The window aggregate that `distinct` reads."""
    distinct: str = "{0}"
    """How many different values `gather` met, apart from NULL."""
    step_end: str = ""
    """Ends the SELECT of each step, to keep the engine from merging it into the next."""


@dataclass(frozen=True)
class Dialect:
    """In each template, `{0}` is a column or a value."""

    name: str
    """Ours, and sqlglot's."""
    number: str
    """A column of any type as a double; NULL for blank text."""
    nan_to_null: str
    holds_nan: str
    """Whether a column of any type holds NaN. In a text column, "nan" is a label like any other."""
    double: Callable[[float], str]
    events: Events
    double_type: str = "DOUBLE"
    text: Callable[[str], str] = literals.standard_text
    identifier: Callable[[str], str] = literals.standard_name
    number_among_words: str | None = None
    """In place of `number`, if that fails on a word."""
    bound: Callable[[float], str] | None = None
    """A plainer `double`, for use beside a column."""
    booleans: tuple[str, str] = ("FALSE", "TRUE")
    as_text: str = "CAST({0} AS VARCHAR)"
    is_not_text: str = "TYPEOF({0}) NOT LIKE '%char%'"
    trim: str = "TRIM({0}, {1})"
    """`{1}` holds the characters to take off."""
    text_number: str | None = None
    """A shorter `number`, for text."""
    any_nan_to_null: str | None = None
    """In place of `nan_to_null`, if that fails on integers or decimals."""
    days: str | None = None
    """The length of a duration."""
    letter_case: str = "keep"
    """What becomes of a name that is written without quotes, where names then match by case."""
    enforces_types: bool = True

    def quote(self, name: str) -> str:
        if not name or "\0" in name:
            raise RulewoodError(f"SQL cannot name a column {name!r}. Rename it.")
        return self.identifier(name)

    def as_double(self, sql: str) -> str:
        return f"CAST({sql} AS {self.double_type})"


_AT_UTC = "CAST({0} AS TIMESTAMPTZ) AT TIME ZONE 'UTC'"
_COUNT_UNNESTED = "(SELECT COUNT(DISTINCT _rw_value) FROM UNNEST({0}) AS _rw_value)"


def _trino_microseconds(time: str, epoch: str) -> str:
    # DATE_DIFF stops at milliseconds, and TO_UNIXTIME rounds to a double.
    seconds = f"DATE_DIFF('second', TIMESTAMP '{epoch}', DATE_TRUNC('second', {time}))"
    return f"{seconds} * 1000000 + CAST(SUBSTR(CAST({time} AS VARCHAR), 21, 6) AS BIGINT)"


DUCKDB = Dialect(
    "duckdb",
    # A plain cast fails on the blank cells that turn a column of numbers into text.
    number="TRY_CAST({0} AS DOUBLE)",
    nan_to_null="NULLIF({0}, 'NaN')",
    holds_nan="(TYPEOF({0}) IN ('FLOAT', 'DOUBLE') AND ISNAN(TRY_CAST({0} AS DOUBLE)))",
    double=literals.with_exponent,
    bound=literals.duckdb_bound,
    is_not_text="TYPEOF({0}) NOT SIMILAR TO 'VARCHAR|ENUM.*'",
    any_nan_to_null="NULLIF({0}, 'NaN'::DOUBLE)",
    days="EPOCH_US({0}) / 864e8",
    events=Events(
        "EPOCH_US(CAST({0} AS TIMESTAMP))",
        "EPOCH_US(CAST({0} AS TIMESTAMPTZ))",
        in_utc=_AT_UTC,
        gather="COUNT(DISTINCT {0})",
    ),
)
_SPARK = Dialect(
    "spark",
    number="TRY_CAST({0} AS DOUBLE)",
    nan_to_null="NANVL({0}, NULL)",
    holds_nan="(TYPEOF({0}) IN ('float', 'double') AND CAST({0} AS STRING) = 'NaN')",
    double=literals.with_exponent,
    text=literals.escaped_text,
    identifier=literals.spark_name,
    as_text="CAST({0} AS STRING)",
    is_not_text="TYPEOF({0}) NOT RLIKE 'string|char'",
    trim="BTRIM({0}, {1})",
    days="CAST(CAST({0} AS DECIMAL(24, 6)) * 1000000 AS DOUBLE) / 864e8",
    events=Events(
        "UNIX_MICROS(CAST(CONCAT(CAST(CAST({0} AS TIMESTAMP_NTZ) AS STRING), 'Z') AS TIMESTAMP))",
        "UNIX_MICROS(CAST({0} AS TIMESTAMP))",
        # It reads a zone only after seconds.
        time_text="REGEXP_REPLACE({0}, '([ T][0-9][0-9]:[0-9][0-9])([-+Z])', '$1:00$2')",
        weekday="(WEEKDAY({0}) + 1)",
        summed="CAST({0} AS DECIMAL(28, 0))",
        gather="COLLECT_SET({0})",
        distinct="SIZE({0})",
        time_type="TIMESTAMP_NTZ",
    ),
)
_POSTGRES = Dialect(
    "postgres",
    # Every branch must compile for every type, and only text can be cast from all of them.
    number="CASE PG_TYPEOF({0}) WHEN 'real'::REGTYPE THEN {0}::TEXT::REAL "
    "WHEN 'boolean'::REGTYPE THEN {0}::TEXT::BOOLEAN::INT ELSE NULLIF(TRIM({0}::TEXT), '')::FLOAT8 END",
    number_among_words="SUBSTRING({0}::TEXT FROM '^-?[0-9]+(?:[.][0-9]+)?(?:e[-+]?[0-9]+)?$')::FLOAT8",
    nan_to_null="NULLIF({0}, 'NaN')",
    holds_nan="(PG_TYPEOF({0})::TEXT IN ('real', 'double precision', 'numeric') AND {0}::TEXT = 'NaN')",
    double=literals.postgres_double,
    text=literals.postgres_text,
    is_not_text="PG_TYPEOF({0})::TEXT NOT IN ('text', 'character varying', 'character')",
    trim="BTRIM({0}, {1})",
    text_number="NULLIF({0}, '')::FLOAT8",
    any_nan_to_null="NULLIF({0}, 'NaN'::FLOAT8)",
    days="(EXTRACT(EPOCH FROM {0}) * 1000000)::FLOAT8 / 864e8",
    letter_case="lower",
    double_type="FLOAT8",
    events=Events(
        "EXTRACT(EPOCH FROM CAST({0} AS TIMESTAMP)) * 1000000",
        "EXTRACT(EPOCH FROM CAST({0} AS TIMESTAMPTZ)) * 1000000",
        in_utc=_AT_UTC,
        weekday="EXTRACT(ISODOW FROM {0})",
        distinct=_COUNT_UNNESTED,
    ),
)
_SQLITE = Dialect(
    "sqlite",
    # A cast alone makes 0 of any text. The comparison converts only text that spells a number.
    number="CASE WHEN {0} = CAST({0} AS NUMERIC) THEN CAST({0} AS REAL) END",
    # SQLite makes NULL of every NaN.
    nan_to_null="{0}",
    holds_nan="0",
    double=literals.sqlite_double,
    text=literals.sqlite_text,
    # In double quotes, the name of an absent column is read as text, with no error.
    identifier=literals.backticked_name,
    # TRUE would mean a column of that name.
    booleans=("0", "1"),
    as_text="CAST({0} AS TEXT)",
    is_not_text="TYPEOF({0}) <> 'text'",
    # Any column may hold text, which is greater than every number.
    enforces_types=False,
    events=Events(
        # STRFTIME would round the fraction of a second.
        "STRFTIME('%s', SUBSTR({0}, 1, 19)) * 1000000 + SUBSTR(SUBSTR({0}, 21) || '000000', 1, 6)",
        # QUOTE keeps every digit of a double, which JSON would not.
        gather="JSON_GROUP_ARRAY(QUOTE({0}))",
        distinct="(SELECT COUNT(DISTINCT value) FROM JSON_EACH({0}) WHERE value <> 'NULL')",
        time_type=None,
        # Merged steps would repeat a column's SQL at each use, and so double in size with every step.
        step_end=" LIMIT -1 OFFSET 0",
    ),
)
_BIGQUERY = Dialect(
    "bigquery",
    # Not even SAFE_CAST compiles from BOOL to FLOAT64.
    number="CASE CAST({0} AS STRING) WHEN 'true' THEN 1e0 WHEN 'false' THEN 0e0 "
    "ELSE SAFE_CAST(CAST({0} AS STRING) AS FLOAT64) END",
    nan_to_null="IF(IS_NAN({0}), NULL, {0})",
    holds_nan="({0} <> {0})",
    double=literals.bigquery_double,
    text=literals.escaped_text,
    identifier=literals.bigquery_name,
    as_text="CAST({0} AS STRING)",
    is_not_text="TYPEOF({0}) <> 'STRING'",
    text_number="SAFE_CAST({0} AS FLOAT64)",
    double_type="FLOAT64",
    events=Events(
        "UNIX_MICROS(TIMESTAMP(CAST({0} AS DATETIME), 'UTC'))",
        "UNIX_MICROS(CAST({0} AS TIMESTAMP))",
        in_utc="DATETIME(CAST({0} AS TIMESTAMP), 'UTC')",
        weekday="CAST(FORMAT_DATE('%u', CAST({0} AS DATE)) AS INT64)",
        remainder="MOD({0}, {1})",
        summed="CAST({0} AS NUMERIC)",
        # A FLOAT64 cannot be a key.
        key="CAST({0} AS STRING)",
        # A RANGE frame takes no NULLS LAST.
        by_time=", {0} IS NULL ORDER BY {0}",
        distinct=_COUNT_UNNESTED,
        time_type="DATETIME",
    ),
)
_SNOWFLAKE = Dialect(
    "snowflake",
    # TRY_CAST takes only text, and a double loses digits as text. A VARIANT keeps them, and takes booleans.
    number="IFF(TRIM(TO_VARCHAR({0})) = '', NULL, TO_DOUBLE(TO_VARIANT({0})))",
    number_among_words="TRY_TO_DOUBLE(TO_VARCHAR({0}))",
    nan_to_null="NULLIF({0}, 'NaN'::DOUBLE)",
    holds_nan="(TYPEOF(TO_VARIANT({0})) = 'DOUBLE' AND TO_VARCHAR({0}) = 'NaN')",
    double=literals.snowflake_double,
    is_not_text="TYPEOF(TO_VARIANT({0})) <> 'VARCHAR'",
    text_number="TRY_TO_DOUBLE({0})",
    letter_case="upper",
    text=literals.escaped_text,
    events=Events(
        "DATE_PART(EPOCH_MICROSECOND, CAST({0} AS TIMESTAMP_NTZ))",
        "DATE_PART(EPOCH_MICROSECOND, CAST({0} AS TIMESTAMP_TZ))",
        in_utc="CONVERT_TIMEZONE('UTC', CAST({0} AS TIMESTAMP_TZ))",
        # DAYOFWEEK follows the session's WEEK_START.
        weekday="DAYOFWEEKISO({0})",
        # Its ARRAY_AGG leaves NULL out.
        distinct="COALESCE(ARRAY_SIZE(ARRAY_DISTINCT({0})), 0)",
        time_type="TIMESTAMP_NTZ",
    ),
)
_TRINO = Dialect(
    "trino",
    number="TRY_CAST({0} AS DOUBLE)",
    nan_to_null="IF(IS_NAN({0}), NULL, {0})",
    holds_nan="({0} <> {0})",
    double=literals.trino_double,
    days="TO_MILLISECONDS({0}) / 864e5",
    events=Events(
        _trino_microseconds("CAST({0} AS TIMESTAMP(9))", "1970-01-01 00:00:00"),
        _trino_microseconds("CAST({0} AS TIMESTAMP(9) WITH TIME ZONE)", "1970-01-01 00:00:00 UTC"),
        in_utc="CAST({0} AS TIMESTAMP(9) WITH TIME ZONE) AT TIME ZONE 'UTC'",
        time_text="REPLACE({0}, 'T', ' ')",
        weekday="DAY_OF_WEEK({0})",
        summed="CAST({0} AS DECIMAL(28, 0))",
        distinct="COALESCE(CARDINALITY(ARRAY_DISTINCT(FILTER({0}, _rw_value -> _rw_value IS NOT NULL))), 0)",
        time_type="TIMESTAMP(6)",
    ),
)

DIALECTS = {each.name: each for each in (DUCKDB, _SPARK, _POSTGRES, _SQLITE, _BIGQUERY, _SNOWFLAKE, _TRINO)}
_OTHER_NAMES = {"postgresql": "postgres", "databricks": "spark"}


def dialect_named(name: str) -> Dialect:
    plain = str(name).lower()
    if found := DIALECTS.get(_OTHER_NAMES.get(plain, plain)):
        return found
    raise RulewoodError(
        f"There is no SQL dialect {name!r}.{suggestion(plain, DIALECTS)} Use {listing(DIALECTS)}."
    )
