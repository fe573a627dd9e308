"""The text under which CatBoost knows each label of a category column."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from rulewood.arrays import Floats, Ints
from rulewood.frames.align import label_meaning
from rulewood.models.reader import Coding
from rulewood.models.readers.catboost_files import label_hashes
from rulewood.models.readers.catboost_splits import Element, Hashes, key_terms
from rulewood.rules import Columns, Label
from rulewood.rules.columns import label_order, plain_label

# CatBoost refuses a missing category, so it is given a label that no model was trained on.
_NEVER_SEEN = "\x1fmissing, so unseen\x1f"


def _as_catboost(label: Label) -> str:
    return str(int(label)) if not isinstance(label, str) and label % 1 == 0 else str(label)


def _by_meaning(label: Label) -> str:
    return _as_catboost(label_meaning(label))


def _as_decimal(label: Label) -> str:
    return label if isinstance(label, str) else str(float(label))


def _in_lower_case(label: Label) -> str:
    return label if isinstance(label, str) else str(label).lower()


# Users turn columns into text for CatBoost, and a CSV file turns them back: "1.0" into 1, "true" into True.
_SPELLINGS: tuple[Callable[[Label], str], ...] = (_as_catboost, str, _as_decimal, _in_lower_case)


@dataclass(frozen=True, eq=False)
class TextCoding(Coding):
    """Codes that stand for texts, so that the library also gets the labels that are not in `table`."""

    spell: Callable[[Label], str] = _as_catboost
    texts: dict[float, str] = field(default_factory=dict)

    def encode(self, columns: Columns, name: str) -> Floats:
        codes, labels = columns.comparable_labels(name, self.table or ())
        texts = [self.spell(label) for label in labels]
        # Made from the text alone, a code is the same whichever thread meets the label first.
        numbers = [float(hash(text) % 2**53) for text in texts]
        self.texts.update(zip(numbers, texts, strict=True))
        return np.array([*numbers, np.nan])[codes]

    def decode(self, encoded: Floats) -> pd.Categorical:
        codes, numbers = pd.factorize(encoded, use_na_sentinel=False)
        texts = [self.texts.get(number, _NEVER_SEEN) for number in numbers.tolist()]
        return pd.Categorical.from_codes(codes, pd.Index(texts, dtype=object))


def read_labels(
    names: Sequence[str], rows: Columns | None, known_keys: Sequence[Hashes]
) -> list[tuple[TextCoding, Element]]:
    """Each column's labels, spelled in the way that matches most of the keys that the model has for it."""
    held = [_held_labels(name, rows) for name in names]
    ways = [
        (_as_catboost, _by_meaning) if all(isinstance(label, str) for label in labels) else _SPELLINGS
        for labels, _ in held
    ]
    spelled = [
        [list(map(spell, labels)) for spell in spellings]
        for (labels, _), spellings in zip(held, ways, strict=True)
    ]
    hash_of = label_hashes(text for column in spelled for texts in column for text in texts)
    read = []
    for at, (labels, codes) in enumerate(held):
        hashes = [np.array([hash_of[text] for text in texts], dtype=np.int64) for texts in spelled[at]]
        best = int(np.argmax([np.isin(known_keys[at], key_terms(one)).sum() for one in hashes]))
        read.append(
            (TextCoding(labels, spell=ways[at][best]), Element(names[at], labels, hashes[best], codes))
        )
    return read


def _held_labels(name: str, rows: Columns | None) -> tuple[tuple[Label, ...], Ints]:
    """The column's labels in order, and each row's position among them."""
    if rows is None:
        return (), np.empty(0, dtype=np.int64)
    codes, cells = rows.labels(name)
    # One missing cell turns a column of integer codes into floats.
    labels = [
        int(cell) if isinstance(cell, float) and cell.is_integer() else plain_label(cell) for cell in cells
    ]
    position = {label: at for at, label in enumerate(sorted(set(labels), key=label_order))}
    return tuple(position), np.array([*map(position.__getitem__, labels), -1], dtype=np.int32)[codes]
