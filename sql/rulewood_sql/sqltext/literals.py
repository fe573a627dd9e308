"""Numbers, text and names, spelled so that each SQL engine reads back the very same value."""

import math
import re
from decimal import Decimal

from rulewood.errors import RulewoodError
from rulewood.rules.text import number_text

# A double holds every whole number of this many digits.
_EXACT_DIGITS = 15
# The largest power of two that is a 64-bit integer.
_LARGEST_SHIFT = 62


def with_exponent(number: float, infinity: str = "CAST('{}' AS DOUBLE)") -> str:
    """The exponent makes it a DOUBLE, where a bare literal is a DECIMAL."""
    spelled = number_text(number)
    if not math.isfinite(number):
        return infinity.format(spelled)
    return spelled if "e" in spelled else f"{spelled}e0"


def duckdb_bound(number: float) -> str:
    """Beside a DOUBLE, a short DECIMAL becomes the nearest double, and is easier to read."""
    spelled = number_text(number)
    is_short = math.isfinite(number) and sum(map(str.isdigit, spelled)) <= _EXACT_DIGITS
    return spelled if is_short else with_exponent(number)


def bigquery_double(number: float) -> str:
    return with_exponent(number, "CAST('{}' AS FLOAT64)")


def trino_double(number: float) -> str:
    return with_exponent(number, "-INFINITY()" if number < 0 else "INFINITY()")


def postgres_double(number: float) -> str:
    """From text, since even a literal with an exponent is a NUMERIC."""
    return f"'{number_text(number).replace('inf', 'Infinity')}'::FLOAT8"


def snowflake_double(number: float) -> str:
    """From text, since a literal is a NUMBER of at most 38 digits."""
    return f"'{number_text(number)}'::DOUBLE"


def sqlite_double(number: float) -> str:
    """SQLite may read a decimal as the neighbouring double, so it gets arithmetic on whole numbers."""
    if math.isinf(number):
        return "-9e999" if number < 0 else "9e999"
    decimal = Decimal(number_text(number))
    places = -int(decimal.as_tuple().exponent)
    if 0 <= places <= _EXACT_DIGITS and abs(digits := int(decimal.scaleb(places))) < 10**_EXACT_DIGITS:
        # Both sides are exact, so the division rounds as a correct parser would.
        return f"({digits} / {10**places}.0)" if places else f"{digits}.0"
    fraction, exponent = math.frexp(number)
    whole, rest = divmod(abs(exponent - 53), _LARGEST_SHIFT)
    operator = "*" if exponent > 53 else "/"
    scaling = "".join(f" {operator} (1 << {shift})" for shift in [rest, *[_LARGEST_SHIFT] * whole])
    return f"(CAST({int(math.ldexp(fraction, 53))} AS REAL){scaling})"


def standard_text(text: str) -> str:
    """A NUL would end the statement, so it is spliced in as a character code."""
    return _spliced(text, "CHR(0)")


def sqlite_text(text: str) -> str:
    return _spliced(text, "CHAR(0)")


def postgres_text(text: str) -> str:
    if "\0" in text:
        raise RulewoodError(f"PostgreSQL cannot hold the NUL in the label {text!r}. Remove it from the data.")
    # An E string means the same whatever standard_conforming_strings says.
    return "E" + _doubled(text.replace("\\", "\\\\"), "'") if "\\" in text else _doubled(text, "'")


def escaped_text(text: str, mark: str = "'") -> str:
    """For engines that read backslashes. Spark would also put a setting in place of `${name}`."""
    escaped = text.replace("\\", "\\\\").replace(mark, f"\\{mark}")
    return mark + re.sub(r"[\x00-\x1f]|(?<=\$)\{", lambda found: f"\\u{ord(found[0]):04x}", escaped) + mark


def standard_name(name: str) -> str:
    return _doubled(name, '"')


def backticked_name(name: str) -> str:
    return _doubled(name, "`")


def spark_name(name: str) -> str:
    """Backticks have no escape for `${`, but a string has."""
    return f"IDENTIFIER({escaped_text(backticked_name(name))})" if "${" in name else backticked_name(name)


def bigquery_name(name: str) -> str:
    return escaped_text(name, "`")


def _doubled(text: str, mark: str) -> str:
    return mark + text.replace(mark, mark * 2) + mark


def _spliced(text: str, nul: str) -> str:
    parts = [_doubled(part, "'") for part in text.split("\0")]
    return parts[0] if len(parts) == 1 else "(" + f" || {nul} || ".join(parts) + ")"
