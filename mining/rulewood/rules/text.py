"""How names, numbers and labels are spelled in a rule's text. Nothing here rounds."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from rulewood.config import Text
from rulewood.rules.columns import Label

DEFAULT_TEXT = Text()

_Member = TypeVar("_Member")

_PLAIN_NAME = re.compile(r"\w([\w ./%-]*[\w%])?")
_KEYWORD = re.compile(r" (and|or|in|is|not)( |$)", re.IGNORECASE)


class ColumnWords(NamedTuple):
    """What a condition says of one column, where more is known of it than its name."""

    missing: str | None = None
    """Why a value is missing, such as "no earlier event"."""
    zero_and_one: tuple[str, str] | None = None
    """For a column with no other values, such as ("is false", "is true")."""


class WordedText(Text):
    """A style that has words for some columns. They are no setting, and are not stored."""

    columns: Mapping[str, ColumnWords]


def worded(style: Text, columns: Mapping[str, ColumnWords]) -> Text:
    return WordedText(**dict(style), columns=columns) if columns else style


def words_of(column: str, style: Text) -> ColumnWords:
    return style.columns.get(column, ColumnWords()) if isinstance(style, WordedText) else ColumnWords()


def missing_text(column: str, style: Text) -> str:
    return words_of(column, style).missing or "missing"


def quote(text: str) -> str:
    """Text in double quotes, with everything that cannot be seen escaped."""
    quoted = json.dumps(text, ensure_ascii=False)
    if quoted.isprintable():
        return quoted
    return "".join(char if char.isprintable() else json.dumps(char)[1:-1] for char in quoted)


def name_text(name: str) -> str:
    """A column or class name, quoted when it could be mistaken for part of the rule."""
    return name if _PLAIN_NAME.fullmatch(name) and not _KEYWORD.search(name) else quote(name)


def number_text(number: float) -> str:
    """The shortest spelling that reads back as the same float64."""
    return repr(float(number) + 0.0).removesuffix(".0")


def label_text(label: Label) -> str:
    if isinstance(label, str):
        return quote(label)
    return number_text(label) if isinstance(label, float) else str(label)


def set_text(members: Sequence[_Member], spell: Callable[[_Member], str], style: Text) -> str:
    """Members in braces; a long set shows its first few and counts the rest."""
    if len(members) > max(style.max_labels, style.shown_labels):
        texts = [
            *map(spell, members[: style.shown_labels]),
            f"... {len(members) - style.shown_labels:,} more",
        ]
    else:
        texts = [*map(spell, members)]
    return "{" + ", ".join(texts) + "}"
