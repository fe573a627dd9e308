"""What a stored model knows of the user's own table: each column's type, and how its cells must be converted."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from rulewood.frames.schema import Conversions, TableSchema
from rulewood.rules.reading import (
    BooleanReading,
    DurationReading,
    LabelReading,
    NumberReading,
    Reading,
    TimeReading,
    ZonedTimeReading,
)
from rulewood_sql.sqltext.plain import ColumnType
from rulewood_sql.store.model import StoredModel

_TRUE, _FALSE = {"true", "t", "yes", "y"}, {"false", "f", "no", "n"}
_NUMERAL = re.compile(r"[-+]?[0-9]{1,18}(\.[0-9]+)?")
_SIGNS = {"\u2212": "-", "\u2013": "-", "(": "-", ")": "", " ": "", "'": "", "\u2019": ""}


@dataclass(frozen=True)
class OwnColumns:
    """By the user's name for each column. One that is in neither mapping may have any type."""

    readings: dict[str, Reading] = field(default_factory=dict)
    types: dict[str, ColumnType] = field(default_factory=dict)
    is_recorded: bool = True
    """False for a model that was stored without its conversions."""


def own_columns(model: StoredModel, names: Iterable[str]) -> OwnColumns:
    """Describe the named columns as the user's table holds them."""
    schema, stored_types = model.schema(), model.record.source_columns
    computed = model.record.computed.names if model.record.computed else ()
    given = [column for name, column in schema.columns.items() if name not in computed]
    own = OwnColumns(is_recorded=all(column.conversions for column in given))
    for name in names:
        if name not in stored_types:
            continue
        has_gaps = model.table([name]).column(1).null_count > 0
        if name in computed:
            if stored_types[name] in ("BIGINT", "DOUBLE"):
                own.types[name] = "float"
        elif reading := _reading(schema, name, stored_types[name], has_gaps):
            own.readings[name] = reading
        elif own.is_recorded and schema.columns[name].kind == "text":
            own.types[name] = "text"
        elif own.is_recorded and schema.columns[name].kind == "number":
            # pandas loads whole numbers with gaps as floats, with NaN.
            own.types[name] = "float" if has_gaps or stored_types[name] == "DOUBLE" else "number"
    return own


def _reading(schema: TableSchema, name: str, sql_type: str, has_gaps: bool) -> Reading | None:
    column = schema.columns[name]
    made = column.conversions if column.conversions and column.conversions.is_needed else Conversions()
    if column.is_written_time:
        kind = ZonedTimeReading if sql_type == "TIMESTAMPTZ" else TimeReading
        return kind(" " + made.other_spaces, tuple(sorted({"", *made.missing_words})))
    if made.from_duration:
        return DurationReading()
    if column.kind == "boolean":
        return BooleanReading(" " + made.other_spaces)
    if column.kind == "text" and all(isinstance(label, str) for label in column.model_labels):
        return _label_reading(made, schema.labels(name), has_gaps)
    return _number_reading(made) if column.kind == "number" and made.is_needed else None


def _label_reading(made: Conversions, labels: Collection[str], has_gaps: bool) -> LabelReading | None:
    guessed = _guessed_spellings(labels)
    missing = {*made.missing_words, *([""] if has_gaps and "" not in labels else [])}
    if not made.is_needed and not missing and guessed is None:
        return None
    return LabelReading(
        spaces=" " + made.other_spaces if made.is_needed else "",
        kept=tuple(sorted(label for label in labels if made.is_needed and label != label.strip())),
        missing=tuple(sorted(missing)),
        spellings={**(guessed or {}), **made.respelled},
    )


def _guessed_spellings(labels: Collection[str]) -> dict[str, str] | None:
    """The label for each text that a boolean or a number gives. None if no loader would take them for those."""
    if all(label.lower() in _TRUE | _FALSE for label in labels):
        pairs = [
            (text, label)
            for label in labels
            for text in (("true", "1") if label.lower() in _TRUE else ("false", "0"))
        ]
    elif all(_NUMERAL.fullmatch(label) for label in labels):
        pairs = [(text, label) for label in labels for text in _number_texts(label)]
    else:
        return None
    counts = Counter(text for text, _ in pairs)
    return {text: label for text, label in sorted(pairs) if counts[text] == 1 and text not in labels}


def _number_texts(label: str) -> set[str]:
    text = repr(float(label)) if "." in label else f"{int(label)}.0"
    return {text, text.removesuffix(".0")}


def _number_reading(made: Conversions) -> NumberReading:
    spaces, written = " " + made.other_spaces, made.number_format
    if written is None:
        return NumberReading(spaces, made.missing_words)
    has_comma = written.decimal == ","
    words = sorted(filter(None, [*written.words, written.unit]), key=len, reverse=True)
    plain = {mark: unicodedata.normalize("NFKC", mark) for mark in made.marks}
    replacements = [
        *((word, "") for word in words),
        *((mark, usual) for mark, usual in plain.items() if mark != usual),
        *((mark, sign) for mark, sign in _SIGNS.items() if mark in plain.values()),
        # A full-width sign is the unit only now.
        *([(written.unit, "")] if any(m != usual == written.unit for m, usual in plain.items()) else []),
        *([(".", ""), (",", ".")] if has_comma else [(",", "")]),
    ]
    return NumberReading(
        spaces,
        tuple(sorted({*made.missing_words, *written.blanks})),
        written.zeros,
        tuple(replacements),
        minus_last=made.minus_last,
        percent=written.is_percent,
        needs_text=has_comma and "." in made.marks and set(made.marks) <= set(".-+"),
    )
