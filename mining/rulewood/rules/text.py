"""How names, numbers and labels are spelled in a rule's text. Nothing here rounds."""

import json
import re
from collections.abc import Callable, Sequence
from typing import TypeVar

from rulewood.config import Text
from rulewood.rules.columns import Label

DEFAULT_TEXT = Text()

_Member = TypeVar("_Member")

_PLAIN_NAME = re.compile(r"\w([\w ./%-]*[\w%])?")
_KEYWORD = re.compile(r" (and|or|in|is|not)( |$)", re.IGNORECASE)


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
