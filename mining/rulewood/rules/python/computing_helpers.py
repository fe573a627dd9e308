"""How an exported module computes a column as SQL does, with None for NULL. The functions are copied into it."""

from typing import Any

from rulewood.rules.python.python_helpers import _is_missing, _number


def _strict(function: Any, *values: Any) -> Any:
    return None if any(value is None for value in values) else function(*values)


def _all(*tests: Any) -> Any:
    return False if False in tests else None if None in tests else True


def _any(*tests: Any) -> Any:
    return True if True in tests else None if None in tests else False


def _coalesce(*values: Any) -> Any:
    return next((value for value in values if value is not None), None)


def _divided(a: float, b: float) -> float:
    """Dividing by zero gives an infinity of the right sign, or NaN."""
    from math import copysign, inf

    return a / b if b else a * copysign(inf, b)


def _ordered(number: Any) -> Any:
    """To SQL, NaN equals itself and is above every number."""
    return (1, 0) if number != number else (0, number)


def _as_float(cell: Any) -> Any:
    return None if _is_missing(number := _number(cell)) else number


def _as_whole(cell: Any) -> Any:
    return int(cell) if hasattr(cell, "__index__") else _as_float(cell)


def _as_time(cell: Any) -> Any:
    from datetime import datetime, timezone

    if _is_missing(cell) or not str(cell).strip():
        return None
    time = datetime.fromisoformat(str(cell).strip())
    return time.astimezone(timezone.utc) if time.tzinfo else time  # noqa: UP017


def _lower(text: str) -> str:
    return "".join(letter.lower()[0] for letter in text)


def _like(text: str, pattern: str) -> bool:
    from fnmatch import fnmatchcase

    signs = {"%": "*", "_": "?", "*": "[*]", "?": "[?]", "[": "[[]"}
    return fnmatchcase(text, "".join(signs.get(letter, letter) for letter in pattern))
