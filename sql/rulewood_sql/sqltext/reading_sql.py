"""A column's conversions as SQL, which holds whether the engine loaded it as text or guessed a type for it."""

from collections.abc import Iterable, Sequence

from rulewood.errors import RulewoodError
from rulewood.rules.reading import (
    BooleanReading,
    DurationReading,
    LabelReading,
    NumberReading,
    Reading,
    TimeReading,
    ZonedTimeReading,
)
from rulewood_sql.sqltext.dialects import Dialect


def reading_sql(reading: Reading, column: str, sql: Dialect) -> str:
    """Text for labels and zoned times, a time for others, or else a number that is never NaN. `column` is quoted."""
    match reading:
        case LabelReading():
            return _label(reading, column, sql)
        case NumberReading():
            return _number(reading, column, sql)
        case BooleanReading():
            text = f"LOWER({_trimmed(sql.as_text.format(column), reading.spaces, sql)})"
            true, false = (
                _among(text, words, sql) for words in (("true", "1", "1.0"), ("false", "0", "0.0"))
            )
            return _first_of([(true, "1"), (false, "0")], "NULL")
        case TimeReading():
            text = _trimmed(sql.as_text.format(column), reading.spaces, sql)
            for word in reading.missing:
                text = f"NULLIF({text}, {sql.text(word)})"
            text, kind = sql.events.time_text.format(text), sql.events.time_type
            return f"CAST({text} AS {kind})" if kind and not isinstance(reading, ZonedTimeReading) else text
        case DurationReading():
            if sql.days is None:
                raise RulewoodError(
                    f"The column {column} holds durations, which have no {sql.name} form. Add the model with "
                    "that column as a number, or use the python export."
                )
            return sql.days.format(column)


def _label(reading: LabelReading, column: str, sql: Dialect) -> str:
    cell = sql.as_text.format(column)
    text = _trimmed(cell, reading.spaces, sql)
    lookup = [(sql.text(word), "NULL") for word in reading.missing]
    lookup += [(sql.text(spelling), sql.text(label)) for spelling, label in reading.spellings.items()]
    label = _first_of(lookup, text, subject=f" {text}")
    return _first_of([(_among(cell, reading.kept, sql), cell)], label) if reading.kept else label


def _number(reading: NumberReading, column: str, sql: Dialect) -> str:
    # With no cast, a column that was loaded as numbers is a type error, and not a wrong number.
    bare = text = _trimmed(column if reading.needs_text else sql.as_text.format(column), reading.spaces, sql)
    branches = []
    if not reading.needs_text and (reading.percent or (",", ".") in reading.replacements):
        # The text of a number would be changed by the steps below.
        branches.append((sql.is_not_text.format(column), sql.number.format(column)))
    if reading.missing:
        branches.append((_among(text, reading.missing, sql), "NULL"))
    if reading.zeros:
        branches.append((_among(text, reading.zeros, sql), "0"))
    for old, new in reading.replacements:
        bare = f"REPLACE({bare}, {sql.text(old)}, {sql.text(new)})"
    if reading.minus_last:
        bare = _first_of([(f"{bare} LIKE '%-'", f"'-' || REPLACE({bare}, '-', '')")], bare)
    if reading.percent:
        # A division would round twice.
        bare = f"(NULLIF({bare}, '') || 'e-2')"
    return sql.nan_to_null.format(_first_of(branches, (sql.text_number or sql.number).format(bare)))


def _trimmed(text: str, spaces: str, sql: Dialect) -> str:
    if spaces == " ":
        return f"TRIM({text})"
    return sql.trim.format(text, sql.text(spaces)) if spaces else text


def _among(text: str, words: Iterable[str], sql: Dialect) -> str:
    return f"{text} IN ({', '.join(map(sql.text, words))})"


def _first_of(branches: Sequence[tuple[str, str]], otherwise: str, subject: str = "") -> str:
    whens = "".join(f" WHEN {test} THEN {value}" for test, value in branches)
    return f"CASE{subject}{whens} ELSE {otherwise} END" if branches else otherwise
