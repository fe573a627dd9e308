"""Long runs of one operator, written so that every engine can parse them."""

from collections.abc import Sequence

# Each operator is a level, and SQLite and DuckDB refuse an expression that is over 1,000 deep.
_JOINED_AT_ONCE = 100


def chained(parts: Sequence[str], operator: str) -> str:
    """The parts joined by an associative operator, in brackets of a hundred if there are more."""
    if len(parts) <= _JOINED_AT_ONCE:
        return f" {operator} ".join(parts)
    groups = (parts[at : at + _JOINED_AT_ONCE] for at in range(0, len(parts), _JOINED_AT_ONCE))
    return chained([f"({chained(group, operator)})" for group in groups], operator)
