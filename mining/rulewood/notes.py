"""Notes for the reader that the program can tell apart without reading them.

A note is a string, and its wording may change at any time: never hash or match one. A note that the program must
act on is a `Note`, which also has a code.
"""

from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import Self

NEAR_CHANCE, SPLITS_OUT_OF_RANGE = "near_chance", "splits_out_of_range"
NO_LABELS, NO_TEST_LABELS = "no_labels", "no_test_labels"
ERRORS_DEFINED = "errors_defined"
DIRECTIONS_CHOSEN, BLANK_HELPS, UNCONSTRAINED_BASE = "directions_chosen", "blank_helps", "unconstrained_base"
CONSTRAINED_AS_COMPUTED = "constrained_as_computed"
MODEL_READS_PROTECTED = "model_reads_protected"

# They change what every number means.
_SAID_FIRST = {
    NEAR_CHANCE,
    SPLITS_OUT_OF_RANGE,
    NO_LABELS,
    NO_TEST_LABELS,
    ERRORS_DEFINED,
    MODEL_READS_PROTECTED,
    CONSTRAINED_AS_COMPUTED,
    UNCONSTRAINED_BASE,
}
# A stored note without a code may say anything, so it is not kept beside other Test rows.
_ABOUT_TEST_ROWS = {
    "split",
    "repeated_rows",
    "shared_groups",
    "group_leakage",
    "test_only_labels",
    "unknown",
    NEAR_CHANCE,
    NO_TEST_LABELS,
}
_ROW_COUNTS = {"repeated_rows", "shared_groups", "unlabelled_rows", "unseen_labels"}
_SAMPLED = "sampled_"


class Note(str):
    """A sentence with a code that says what it is about. Codes are stored, so they never change."""

    code: str

    def __new__(cls, text: str, code: str = "") -> Self:
        note = super().__new__(cls, text)
        note.code = code
        return note


def code_of(note: str) -> str:
    """A note's code; empty for a plain string."""
    return note.code if isinstance(note, Note) else ""


def with_codes(texts: Sequence[str], codes: Sequence[str]) -> tuple[Note, ...]:
    """Rebuild notes from their stored texts and codes."""
    return tuple(Note(*pair) for pair in zip_longest(texts, codes[: len(texts)], fillvalue="unknown"))


def said_first(notes: Iterable[str]) -> tuple[str, ...]:
    """The notes that open a message, each once."""
    return tuple(dict.fromkeys(note for note in notes if code_of(note) in _SAID_FIRST))


def without_test_notes(notes: Iterable[str]) -> tuple[str, ...]:
    """The notes that still hold when other rows become Test."""
    return tuple(note for note in notes if code_of(note).removeprefix(_SAMPLED) not in _ABOUT_TEST_ROWS)


def of_sample(notes: Iterable[str]) -> tuple[str, ...]:
    """Mark the notes that count rows as counting only a sample's. A note is marked once."""
    return tuple(
        Note(f"In the sample: {note}", _SAMPLED + code_of(note)) if code_of(note) in _ROW_COUNTS else note
        for note in notes
    )


def protected_model_note(columns: Sequence[str], *, is_followed: bool) -> Note:
    """Say that the user's model reads protected columns. It `is_followed` where its splits and scores are mined."""
    then = (
        "No rule does, so rules that mirror it can differ from it, or use what stands in for them."
        if is_followed
        else "No rule does, and the splits come from our own LightGBM, trained without them."
    )
    return Note(
        f"Your model takes protected columns as input: {', '.join(map(repr, columns))}. {then}",
        MODEL_READS_PROTECTED,
    )
