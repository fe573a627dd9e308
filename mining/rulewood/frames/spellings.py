"""One label under several spellings: `Yes`, `yes` and `Yes `."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from typing import Any

import pandas as pd

from rulewood.errors import listing
from rulewood.frames.features import Feature
from rulewood.notes import Note
from rulewood.rules import Label
from rulewood.text import TEXT

# With more values a column holds codes or prose, in which letter case may matter.
MOST_LABELS = 1000
_ANSWERS = {"y", "n", "t", "f", "m"}


def respelled(column: "pd.Series[Any]", known: Iterable[Label]) -> "pd.Series[Any]":
    """A cell that differs from just one known label, by letter case or outer spaces, becomes that label."""
    labels = {label for label in known if isinstance(label, str)}
    if not labels:
        return column
    if isinstance(column.dtype, pd.CategoricalDtype):
        cells = column.cat.categories
    elif isinstance(column.dtype, pd.StringDtype):
        cells = pd.Index(column.dropna().unique())
    else:
        return column
    strangers = [cell for cell in cells.tolist() if isinstance(cell, str) and cell not in labels]
    changes: dict[str, str] = {}
    # The closer likeness comes last, and wins.
    for key in (_folded, _spaced, _trimmed) if strangers else ():
        alike: dict[str, list[str]] = {}
        for label in labels:
            alike.setdefault(key(label), []).append(label)
        changes |= {cell: alike[key(cell)][0] for cell in strangers if len(alike.get(key(cell), ())) == 1}
    return _replaced(column, changes)


def unified(column: "pd.Series[Any]", *, trim: bool = True) -> "pd.Series[Any]":
    """A file's text with each label in its commonest spelling, and by default without outer spaces."""
    if not isinstance(column.dtype, pd.StringDtype):
        return column
    if trim:
        column = column.str.strip()
    if column[: 2 * MOST_LABELS].nunique() > MOST_LABELS:
        return column
    counts = column.value_counts()
    if len(counts) > MOST_LABELS:
        return column
    cells = sorted(map(str, counts.index), key=lambda cell: (-counts[cell], cell))
    are_answers = set(map(_folded, cells)) <= _ANSWERS
    commonest: dict[str, str] = {}
    changes = {}
    for cell in cells:
        key = _folded(cell) if are_answers or _is_words(cell) else _spaced(cell)
        if (usual := commonest.setdefault(key, _trimmed(cell) if trim else cell)) != cell:
            changes[cell] = usual
    return _replaced(column, changes)


def unseen_notes(features: Collection[Feature], frame: pd.DataFrame) -> list[str]:
    found = []
    for feature in features:
        if feature.kind == "label" and feature.labels:
            counts = frame[feature.name].value_counts()
            counts = counts[(counts > 0) & ~counts.index.isin(feature.labels)]
            if len(counts):
                examples = [
                    label[:40] if isinstance(label, str) else label for label in counts.index.tolist()
                ]
                found.append((int(counts.sum()), feature.name, listing(examples, 3)))
    notes: list[str] = [
        Note(
            f"{count:,} rows have a label in {name!r} that the model never saw: {examples}.", "unseen_labels"
        )
        for count, name, examples in sorted(found, reverse=True)
    ]
    return notes[:5] + [f"{len(notes) - 5:,} more columns have unseen labels."] * (len(notes) > 5)


def lookalike_notes(features: Collection[Feature]) -> list[str]:
    """A model that keeps no list of its labels gets the rows' own, so a slip cannot be told from a label."""
    notes = []
    for feature in features:
        labels = pd.Series([label for label in feature.labels if isinstance(label, str)], dtype=TEXT)
        keys = labels.map(_folded)
        if (twins := keys.duplicated()).any():
            notes.append(
                f"In {feature.name!r}, {listing(labels[keys == keys[twins].iloc[0]], 3)} are different labels "
                "to the model. If it was trained on only one of them, spell them all that way."
            )
    return notes[:5]


def _replaced(column: "pd.Series[Any]", changes: dict[str, str]) -> "pd.Series[Any]":
    if not changes:
        return column
    text = column.astype(TEXT)
    text = text.mask(text.isin(changes), text.map(changes))
    return text.astype("category") if isinstance(column.dtype, pd.CategoricalDtype) else text


def _is_words(cell: str) -> bool:
    """Letter case tells `a` from `A` and `xQ7` from `Xq7`, but not `Yes` from `YES`."""
    words = re.findall(r"[^\W\d_]+", _trimmed(cell))
    return len("".join(words)) > 1 and all(
        word.islower() or word.isupper() or word.istitle() for word in words
    )


def _trimmed(cell: str) -> str:
    return unicodedata.normalize("NFC", cell).strip()


def _spaced(cell: str) -> str:
    """With a plain space for each no-break space."""
    return re.sub("[\xa0\u2007\u202f]", " ", _trimmed(cell))


def _folded(cell: str) -> str:
    return _spaced(cell).lower()
