"""What a reader must know of protected columns before any figure."""

from collections.abc import Sequence

from rulewood.errors import listing
from rulewood.notes import MODEL_READS_PROTECTED, Note


def protected_model_note(columns: Sequence[str], *, is_followed: bool) -> Note:
    """Say that the user's model reads protected columns. It `is_followed` where its splits and scores are mined."""
    then = (
        "No rule does, so rules that mirror it can differ from it, or use what stands in for them."
        if is_followed
        else "No rule does, and the splits come from our own LightGBM, trained without them."
    )
    return Note(f"Your model reads protected columns: {listing(columns, 4)}. {then}", MODEL_READS_PROTECTED)
