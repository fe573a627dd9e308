"""A time with a zone in an export, which may run in a session whose zone is not UTC."""

import re
from collections.abc import Iterable

from rulewood_sql.sqltext.dialects import DUCKDB, Dialect

# All that can tell a time with a zone from its UTC clock: a change of zone, its text, or a literal with a zone.
_NEEDS_ZONE = re.compile(
    r"\bat\s+time\s+zone\b|\btimezone\w*\s*\(|%z|(::|\bas\s)\s*(varchar|text|string)\b"
    r"|\d-\d\d?[ T]\d\d?:[\d:.]+\s*[-+a-z][\w:/]*\s*'",
    re.IGNORECASE,
)


def zoned_time_sql(cell: str, expressions: Iterable[str], sql: Dialect) -> str | None:
    """The cell in a form that gives these expressions their meaning in UTC. None if the dialect has no such form."""
    if any(map(_NEEDS_ZONE.search, expressions)):
        return f"CAST({cell} AS TIMESTAMPTZ)" if sql is DUCKDB else None
    # Its hour would otherwise be that of the session's zone.
    return None if sql.events.in_utc is None else f"({sql.events.in_utc.format(cell)})"
